//! The reference tables, checked against the binaries.

use std::{collections::BTreeSet, fs, path::Path, process::Command};

use testkit::{Output, Result, binary, workspace_root};

use crate::CONTROLLERS;

/// Flags that a pod has no use for, or that the chart passes in another way.
const NOT_VALUES: [&str; 5] = ["--help", "--version", "--kubeconfig", "--leader-election-namespace", "--node-labels"];

/// The text of every file in and below `path`.
pub(crate) fn text_under(path: &Path) -> Result<String> {
    if path.is_file() {
        return Ok(fs::read_to_string(path)?);
    }
    fs::read_dir(path)?.map(|entry| text_under(&entry?.path())).collect()
}

fn flags_in(text: &str) -> BTreeSet<&str> {
    let words = text.split(|c: char| !c.is_ascii_lowercase() && c != '-');
    words.filter(|word| word.strip_prefix("--").is_some_and(|name| name.starts_with(char::is_alphabetic))).collect()
}

#[tokio::test]
async fn every_flag_is_in_the_docs_and_in_the_chart() -> Result {
    let docs = text_under(&workspace_root().join("docs"))?;
    for controller in CONTROLLERS {
        let mut command = Command::new(binary(controller)?);
        command.arg("--help");
        let help = Output::of(command).await?.stdout;
        let flags = flags_in(&help);
        assert!(flags.contains("--leader-elect"), "{help}");

        let undocumented = &(&flags - &flags_in(&docs)) - &BTreeSet::from(["--help"]);
        assert_eq!(undocumented, BTreeSet::new(), "flags of {controller} that the docs lack");
        let templates = text_under(&workspace_root().join("charts").join(controller).join("templates"))?;
        let unreachable = &(&flags - &flags_in(&templates)) - &BTreeSet::from(NOT_VALUES);
        assert_eq!(unreachable, BTreeSet::new(), "flags of {controller} that no value sets");
    }
    Ok(())
}

#[test]
fn every_link_between_the_docs_leads_to_a_file() -> Result {
    let pages = fs::read_dir(workspace_root().join("docs"))?.chain(fs::read_dir(workspace_root())?).flatten();
    for page in pages.map(|entry| entry.path()).filter(|path| path.extension().is_some_and(|kind| kind == "md")) {
        for link in fs::read_to_string(&page)?.split("](").skip(1) {
            let target = link.split([')', '#']).next().unwrap_or_default();
            let exists = target.is_empty() || target.contains("://") || page.with_file_name(target).exists();
            assert!(exists, "{} links to {target}", page.display());
        }
    }
    Ok(())
}
