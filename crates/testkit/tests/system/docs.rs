//! The docs: their flags are checked against the binaries, and their links against each other.

use std::{
    collections::BTreeSet,
    fs,
    path::{Path, PathBuf},
    process::Command,
};

use testkit::{Output, Result, binary, workspace_root};

use crate::CONTROLLERS;

/// Flags that a pod has no use for, or that the chart passes in another way.
const NOT_VALUES: [&str; 5] = ["--help", "--version", "--kubeconfig", "--leader-election-namespace", "--node-labels"];

const MAX_ROW_CHARACTERS: usize = 260;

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

/// The Markdown files in the root and in `docs`.
fn pages() -> Result<impl Iterator<Item = PathBuf>> {
    let files = fs::read_dir(workspace_root().join("docs"))?.chain(fs::read_dir(workspace_root())?).flatten();
    Ok(files.map(|entry| entry.path()).filter(|path| path.extension().is_some_and(|kind| kind == "md")))
}

/// A page without its code blocks.
fn prose(page: &Path) -> Result<String> {
    Ok(fs::read_to_string(page)?.split("```").step_by(2).collect())
}

/// The anchors that GitHub gives a page's headings.
fn anchors(prose: &str) -> BTreeSet<String> {
    let headings = prose.lines().filter_map(|line| line.strip_prefix('#')?.trim_start_matches('#').strip_prefix(' '));
    let is_dropped = |c: char| !c.is_alphanumeric() && !" -_".contains(c);
    headings.map(|heading| heading.to_lowercase().replace(is_dropped, "").replace(' ', "-")).collect()
}

#[test]
fn every_link_between_the_docs_leads_to_a_file_and_a_heading() -> Result {
    let mut broken = Vec::new();
    for page in pages()? {
        let text = prose(&page)?;
        let links = text.split("](").skip(1).filter_map(|rest| rest.split(')').next());
        for link in links.filter(|link| !link.contains("://")) {
            let (file, anchor) = link.split_once('#').unwrap_or((link, ""));
            let target = if file.is_empty() { page.clone() } else { page.with_file_name(file) };
            if !target.exists() || !(anchor.is_empty() || anchors(&prose(&target)?).contains(anchor)) {
                broken.push(format!("{} links to {link}", page.display()));
            }
        }
    }
    assert!(broken.is_empty(), "{broken:#?}");
    Ok(())
}

#[test]
fn no_table_row_in_the_docs_is_a_paragraph() -> Result {
    let mut too_long = Vec::new();
    for page in pages()? {
        let text = prose(&page)?;
        let rows = text.lines().filter(|line| line.starts_with('|') && line.chars().count() > MAX_ROW_CHARACTERS);
        too_long.extend(rows.map(|row| format!("{}: {row:.60}", page.display())));
    }
    assert!(too_long.is_empty(), "these rows have over {MAX_ROW_CHARACTERS} characters: {too_long:#?}");
    Ok(())
}
