//! What releases have promised, one line for each promise, in `released/surface`.
//!
//! Commands, flags, chart values and CRD fields are listed from today's build and compared with the record.
//! Metrics and routes cannot be listed, so each recorded one is looked for.

mod chart;
mod flags;
mod routes;

use std::{collections::BTreeSet, fs, path::PathBuf};

use anyhow::{Context, Result, ensure};
use testkit::workspace_root;

use self::routes::Prober;
use crate::{Controller, cargo, source::Modules};

const HEADER: &str = "# Released, and so kept. CONTRIBUTING.md says how this file is written and checked.\n";

/// Fails if a recorded line no longer holds. What the record lacks is free to change.
pub(crate) async fn check(controllers: &[Controller]) -> Result<()> {
    cargo::build(controllers).await?;
    let (prober, core) = (Prober::start().await?, modules_of("reconcile-core")?);
    let mut broken = Vec::new();
    for &controller in controllers {
        let (listed, own) = (list(controller).await?, modules_of(controller.name())?);
        let running = prober.run(controller).await?;
        for line in recorded(controller)? {
            let holds = match line.split_once(' ') {
                // A family without series is not served, so the name is looked for in the code.
                Some(("metric", name)) => {
                    // A counter is registered without its suffix.
                    let names = [name, name.trim_end_matches("_total")];
                    names.iter().any(|name| own.has_string(name) || core.has_string(name))
                }
                Some(("route", route)) => routes::is_served(&running, route).await?,
                _ => listed.contains(&line),
            };
            if !holds {
                broken.push(format!("{controller}: {line}"));
            }
        }
    }
    ensure!(broken.is_empty(), "these were released, and are gone or have changed:\n{}", broken.join("\n"));
    Ok(())
}

/// Adds today's commands, flags, values and fields to the record. Nothing is taken out.
pub(crate) async fn record(controller: Controller) -> Result<()> {
    let mut lines = recorded(controller)?;
    lines.extend(list(controller).await?);
    Ok(fs::write(record_file(controller), format!("{HEADER}{}\n", Vec::from_iter(lines).join("\n")))?)
}

async fn list(controller: Controller) -> Result<BTreeSet<String>> {
    let chart = controller.chart();
    let lines = [flags::list(controller).await?, chart::values(&chart)?, chart::crd_fields(&chart)?];
    Ok(lines.into_iter().flatten().collect())
}

fn recorded(controller: Controller) -> Result<BTreeSet<String>> {
    let file = record_file(controller);
    let text = fs::read_to_string(&file).with_context(|| format!("cannot read {}", file.display()))?;
    Ok(text.lines().filter(|line| !line.is_empty() && !line.starts_with('#')).map(str::to_owned).collect())
}

fn record_file(controller: Controller) -> PathBuf {
    workspace_root().join(format!("released/surface/{controller}.txt"))
}

fn modules_of(name: &str) -> Result<Modules> {
    Modules::read(&workspace_root().join(format!("crates/{name}/src/lib.rs")))
}
