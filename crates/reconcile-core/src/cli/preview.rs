//! The output of the `plan` subcommand: what a controller would change.

use std::{collections::BTreeMap, fmt, process::ExitCode};

use anyhow::Context;
use serde::Serialize;

use super::entry::print;

/// How many names a summary gives for one group.
const NAMES_SHOWN: usize = 3;
/// GitHub refuses a comment of more than 65,536 characters.
const MAX_MARKDOWN_BYTES: usize = 60_000;

/// The flags of `plan`.
#[derive(Clone, Debug, clap::Args)]
pub struct PreviewArgs {
    /// How to print the changes.
    #[arg(short, long, value_enum, default_value_t = Format::Diff)]
    output: Format,
    /// Group objects by their change, name the workloads that it touches, and say how long it takes.
    #[arg(long)]
    pub(super) summary: bool,
    /// Exit with 1 only for changes of these kinds.
    #[arg(long, value_enum, value_delimiter = ',', value_name = "KINDS")]
    pub(super) fail_on: Vec<Effect>,
}

#[derive(Clone, Copy, Debug, PartialEq, clap::ValueEnum)]
enum Format {
    Diff,
    Json,
    Markdown,
}

/// A kind of change that can disrupt workloads, the worst first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, clap::ValueEnum)]
#[serde(rename_all = "lowercase")]
pub enum Effect {
    /// A Node gets a NoExecute taint, or no longer suits a DaemonSet that runs on it.
    Evict,
    /// A Node gets a taint that keeps new pods off.
    Close,
    /// A label or taint is removed or gets another value, or an object is deleted.
    Remove,
}

/// Everything that one pass over the cluster would write.
#[derive(Clone, Debug, Default, Serialize)]
pub struct Preview {
    /// One entry for each object that would be written.
    pub changes: Vec<ObjectChange>,
    /// What the user should know before applying. Warnings alone are no change.
    pub warnings: Vec<String>,
    /// The effects that the changes have, each with the workloads that it touches and the number of their pods.
    pub effects: BTreeMap<Effect, BTreeMap<String, usize>>,
    /// How long the changes take.
    pub rollout: Vec<String>,
}

/// The write to one object.
#[derive(Clone, Debug, Serialize)]
pub struct ObjectChange {
    /// What happens to the object.
    pub action: Action,
    /// Its kind, such as `Node`.
    pub kind: &'static str,
    /// Its name.
    pub name: String,
    /// What differs.
    pub fields: Vec<FieldChange>,
}

/// What happens to an object.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Action {
    /// It is made.
    Create,
    /// It is patched.
    Update,
    /// It is removed.
    Delete,
}

/// One value that is added, changed or removed.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
pub struct FieldChange {
    /// The sort of value, such as `label`, `taint` or `status`.
    pub field: &'static str,
    /// Which one.
    pub key: String,
    /// The value now, if there is one.
    pub from: Option<String>,
    /// The value afterwards, if there is one.
    pub to: Option<String>,
}

impl PreviewArgs {
    /// Whether changes are grouped. The records that differ from Node to Node must then be left out.
    pub fn is_summary(&self) -> bool {
        self.output == Format::Markdown || (self.summary && self.output == Format::Diff)
    }
}

impl Preview {
    /// Notes that some change has `effect`.
    pub fn add_effect(&mut self, effect: Effect) {
        self.effects.entry(effect).or_default();
    }

    /// Prints the preview. The exit code is 1 for any change, or with `--fail-on` for one of those kinds.
    pub fn print(&self, args: PreviewArgs) -> anyhow::Result<ExitCode> {
        print(&match args.output {
            Format::Json => serde_json::to_string_pretty(self).context("cannot write JSON")? + "\n",
            Format::Diff if args.summary => format!("{}{}", Summary(self), self.verdict()),
            Format::Diff => self.to_string(),
            Format::Markdown => self.markdown(),
        })?;
        let fails = args.fail_on.is_empty() && !self.changes.is_empty();
        Ok(u8::from(fails || args.fail_on.into_iter().any(|effect| self.effects.contains_key(&effect))).into())
    }

    fn markdown(&self) -> String {
        let summary = Summary(self).to_string().replace("\n    ", "\n");
        let shown = &summary[..summary.floor_char_boundary(MAX_MARKDOWN_BYTES)];
        let cut = if shown.len() < summary.len() { "\n... cut here; --summary prints it all\n" } else { "" };
        // No annotation's text can close a fence that is longer than its backticks.
        let fence = "`".repeat(shown.split(|c| c != '`').map(|run| run.len() + 1).fold(3, usize::max));
        let details = if shown.is_empty() { String::new() } else { format!("\n{fence}diff\n{shown}{cut}{fence}\n") };
        format!("**{}**\n{details}", self.verdict().trim_end())
    }

    fn verdict(&self) -> String {
        let effects = self.effects.keys().map(|effect| format!("{effect:?}").to_lowercase());
        let effects = effects.reduce(|list, effect| format!("{list}, {effect}"));
        format!("{}{}\n", self.count(), effects.map(|list| format!(" Effects: {list}.")).unwrap_or_default())
    }

    fn count(&self) -> String {
        match self.changes.len() {
            0 => "No changes.".to_owned(),
            1 => "1 object would change.".to_owned(),
            count => format!("{count} objects would change."),
        }
    }
}

impl fmt::Display for Preview {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        for ObjectChange { action, kind, name, fields } in &self.changes {
            write_change(f, *action, &format!("{kind} {name}"), fields)?;
        }
        self.warnings.iter().try_for_each(|warning| writeln!(f, "warning: {warning}"))?;
        writeln!(f, "{}", self.count())
    }
}

/// A preview in which objects with the same change, and Nodes with the same warning, share a line.
struct Summary<'a>(&'a Preview);

impl fmt::Display for Summary<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (mut changes, mut warnings) = (BTreeMap::<_, Vec<_>>::new(), BTreeMap::<_, Vec<_>>::new());
        for ObjectChange { action, kind, name, fields } in &self.0.changes {
            changes.entry((kind, action, fields)).or_default().push(name.as_str());
        }
        for ((kind, &action, fields), names) in changes {
            write_change(f, action, &group(kind, &names), fields)?;
        }
        self.0.rollout.iter().try_for_each(|line| writeln!(f, "rollout: {line}"))?;
        for warning in &self.0.warnings {
            match warning.strip_prefix("Node ").and_then(|rest| rest.split_once(": ")) {
                Some((node, text)) => warnings.entry(text).or_default().push(node),
                None => writeln!(f, "warning: {warning}")?,
            }
        }
        warnings.iter().try_for_each(|(text, nodes)| writeln!(f, "warning: {}: {text}", group("Node", nodes)))?;
        for (effect, workloads) in &self.0.effects {
            let verb = if *effect == Effect::Evict { "evicted" } else { "could not be scheduled there again" };
            for (workload, &pods) in workloads {
                writeln!(f, "! {workload}: {pods} {} {verb}", if pods == 1 { "pod" } else { "pods" })?;
            }
        }
        Ok(())
    }
}

fn group(kind: &str, names: &[&str]) -> String {
    let more = if names.len() > NAMES_SHOWN { ", ..." } else { "" };
    match names {
        [name] => format!("{kind} {name}"),
        _ => format!("{} {kind}s ({}{more})", names.len(), names[..names.len().min(NAMES_SHOWN)].join(", ")),
    }
}

fn write_change(f: &mut fmt::Formatter<'_>, action: Action, subject: &str, fields: &[FieldChange]) -> fmt::Result {
    let sign = match action {
        Action::Create => '+',
        Action::Update => '~',
        Action::Delete => '-',
    };
    writeln!(f, "{sign} {subject}")?;
    for FieldChange { field, key, from, to } in fields {
        from.iter().try_for_each(|value| writeln!(f, "    - {field} {key}={value}"))?;
        to.iter().try_for_each(|value| writeln!(f, "    + {field} {key}={value}"))?;
    }
    Ok(())
}
