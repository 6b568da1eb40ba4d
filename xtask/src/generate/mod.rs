//! `cargo xtask generate`: the files of a chart that come from somewhere else.

mod schema;

use std::{
    collections::BTreeMap,
    fs,
    path::{Path, PathBuf},
};

use anyhow::{Context, Result, ensure};
use serde::Deserialize;
use testkit::workspace_root;
use tokio::process::Command;

use crate::{Controller, cargo};

const NOTICE: &str = "Written by `cargo xtask generate`; do not edit.";
const VALUES_MARKER: &str = "# The values below are the same in every chart. `cargo xtask generate` writes them.\n";
/// Directories of a chart that hold nothing but generated files.
const GENERATED_DIRECTORIES: [&str; 2] = ["templates/shared", "files/crds"];

/// The content that each file should have. `None` is a file that should not be there.
type Files = BTreeMap<PathBuf, Option<String>>;

pub(crate) async fn write(controllers: &[Controller]) -> Result<()> {
    for (path, content) in stale_files(controllers).await? {
        eprintln!("Updating {}", relative(&path));
        match content {
            Some(content) => {
                path.parent().map(fs::create_dir_all).transpose()?;
                fs::write(path, content)?;
            }
            None => fs::remove_file(path)?,
        }
    }
    Ok(())
}

pub(crate) async fn check(controllers: &[Controller]) -> Result<()> {
    let stale: Vec<_> = stale_files(controllers).await?.keys().map(|path| relative(path)).collect();
    ensure!(stale.is_empty(), "run `cargo xtask generate`; these are stale:\n{}", stale.join("\n"));
    Ok(())
}

async fn stale_files(controllers: &[Controller]) -> Result<Files> {
    cargo::build(controllers).await?;
    let mut files = Files::new();
    for &controller in controllers {
        let chart = controller.chart();
        for directory in GENERATED_DIRECTORIES {
            files.extend(files_in(&chart.join(directory)).map(|path| (path, None)));
        }
        let generated = chart_files(controller).await.with_context(|| format!("in the {controller} chart"))?;
        files.extend(generated.into_iter().map(|(name, content)| (chart.join(name), Some(content))));
    }
    files.retain(|path, content| fs::read_to_string(path).ok() != *content);
    Ok(files)
}

async fn chart_files(controller: Controller) -> Result<Vec<(String, String)>> {
    let source = workspace_root().join("xtask/chart");
    let shared = |path: &Path| anyhow::Ok(fs::read_to_string(path)?.replace("CHART", controller.name()));

    let current = fs::read_to_string(controller.chart().join("values.yaml"))?;
    let own = current.split(VALUES_MARKER).next().unwrap_or_default().trim_end();
    let values = format!("{own}\n\n{VALUES_MARKER}\n{}", shared(&source.join("values.yaml"))?);

    let mut files = vec![
        ("Chart.yaml".to_owned(), chart_yaml(controller).await?),
        ("values.schema.json".to_owned(), format!("{:#}\n", schema::of_values(&values)?)),
        ("values.yaml".to_owned(), values),
    ];
    for template in files_in(&source.join("templates")) {
        let name = template.file_name().unwrap_or_default().display();
        files.push((format!("templates/shared/{name}"), format!("{{{{- /* {NOTICE} */}}}}\n{}", shared(&template)?)));
    }
    files.extend(crds(controller).await?);
    Ok(files)
}

async fn chart_yaml(controller: Controller) -> Result<String> {
    let cargo::Package { version, description, .. } = cargo::package(controller).await?;
    Ok(format!(
        "# {NOTICE}\n\
         apiVersion: v2\n\
         name: {controller}\n\
         description: {description}\n\
         version: {version}\n\
         appVersion: {version}\n\
         kubeVersion: \">=1.30.0-0\"\n"
    ))
}

async fn crds(controller: Controller) -> Result<Vec<(String, String)>> {
    #[derive(Deserialize)]
    struct Crd {
        metadata: Metadata,
    }
    #[derive(Deserialize)]
    struct Metadata {
        name: String,
    }

    let mut command = Command::new(testkit::binary(controller.name())?);
    // The chart holds every CRD that its values can ask for.
    command.arg("crds").args((controller == Controller::Channel).then_some("--bind-subscriptions"));
    let stream = format!("\n{}", cargo::output(&mut command).await?);
    let documents = stream.split("\n---\n").map(str::trim).filter(|document| !document.is_empty());
    documents
        .map(|document| {
            let Crd { metadata } = serde_saphyr::from_str(document)?;
            Ok((format!("files/crds/{}.yaml", metadata.name), format!("# {NOTICE}\n{document}\n")))
        })
        .collect()
}

fn files_in(directory: &Path) -> impl Iterator<Item = PathBuf> + use<> {
    fs::read_dir(directory).into_iter().flatten().flatten().map(|entry| entry.path())
}

fn relative(path: &Path) -> String {
    path.strip_prefix(workspace_root()).unwrap_or(path).display().to_string()
}
