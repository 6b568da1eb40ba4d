//! A binary's commands and flags, read from its help.

use anyhow::Result;
use tokio::process::Command;

use crate::{Controller, cargo};

/// clap indents a command or flag by at most this much, and the rest of its text by more.
const MAX_ENTRY_INDENT: usize = 6;

pub(super) async fn list(controller: Controller) -> Result<Vec<String>> {
    let help = async |command: Option<&str>| {
        cargo::output(Command::new(testkit::binary(controller.name())?).env_clear().args(command).arg("-h")).await
    };
    let top = help(None).await?;
    let mut lines = flags(&top, "flag");
    for command in commands(&top) {
        lines.push(format!("command {command}"));
        lines.extend(flags(&help(Some(&command)).await?, &format!("command {command}")));
    }
    Ok(lines)
}

/// Each command or flag with its description, on one line.
fn entries(help: &str) -> Vec<String> {
    let mut entries = Vec::<String>::new();
    for line in help.lines() {
        let text = line.trim_start();
        match (line.len() - text.len(), entries.last_mut()) {
            (0, _) => {}
            (indent, Some(entry)) if indent > MAX_ENTRY_INDENT => entry.extend([" ", text]),
            _ => entries.push(text.to_owned()),
        }
    }
    entries
}

fn commands(help: &str) -> Vec<String> {
    let entries = entries(help);
    let names = entries.iter().filter_map(|entry| entry.split(' ').next());
    names.filter(|name| !name.starts_with('-') && *name != "help").map(str::to_owned).collect()
}

fn flags(help: &str, prefix: &str) -> Vec<String> {
    let mut lines = Vec::new();
    for entry in entries(help) {
        let note = |label: &str| Some(entry.split_once(&format!("[{label}: "))?.1.split_once(']')?.0);
        let words = entry.split_whitespace().take_while(|word| word.starts_with('-'));
        for name in words.filter_map(|word| word.split([',', '[', '=']).next()) {
            lines.push(match note("default") {
                Some(default) => format!("{prefix} {name} = {default}"),
                None => format!("{prefix} {name}"),
            });
            if let Some(variable) = note("env") {
                lines.push(format!("{prefix} {name} reads {}", variable.trim_end_matches('=')));
            }
            for value in note("possible values").into_iter().flat_map(|values| values.split(", ")) {
                lines.push(format!("{prefix} {name} takes {value}"));
            }
        }
    }
    lines
}

#[cfg(test)]
mod tests {
    use super::*;

    const HELP: &str = "\
Usage: tool [OPTIONS] [COMMAND]

Commands:
  plan  Prints what it would do, unless
        --quiet is set
  help  Print this message

Options:
  -o, --output <FORMAT>
          The form [default:
          text] [possible values: text, json]
      --elect[=<BOOL>]  Elect [env: ELECT=]
";

    #[test]
    fn wrapped_help_gives_each_name_default_variable_and_value() {
        assert_eq!(commands(HELP), ["plan"]);
        let expected = [
            "flag -o = text",
            "flag -o takes text",
            "flag -o takes json",
            "flag --output = text",
            "flag --output takes text",
            "flag --output takes json",
            "flag --elect",
            "flag --elect reads ELECT",
        ];
        assert_eq!(flags(HELP, "flag"), expected);
    }
}
