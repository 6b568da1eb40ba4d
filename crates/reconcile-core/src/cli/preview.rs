//! The output of the `plan` subcommand: what a controller would change.

use std::{fmt, process::ExitCode};

use anyhow::Context;
use serde::Serialize;

use super::entry::print;

/// The flags of `plan`.
#[derive(Clone, Copy, Debug, clap::Args)]
pub struct PreviewArgs {
    /// How to print the changes.
    #[arg(short, long, value_enum, default_value_t = Format::Diff)]
    output: Format,
}

#[derive(Clone, Copy, Debug, clap::ValueEnum)]
enum Format {
    Diff,
    Json,
}

/// Everything that one pass over the cluster would write.
#[derive(Clone, Debug, Default, Serialize)]
pub struct Preview {
    /// One entry for each object that would be written.
    pub changes: Vec<ObjectChange>,
    /// What the user should know before applying. Warnings alone are no change.
    pub warnings: Vec<String>,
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
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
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
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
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

impl Preview {
    /// Prints the preview. The exit code is 0 if nothing would change, else 1.
    pub fn print(&self, args: PreviewArgs) -> anyhow::Result<ExitCode> {
        let text = match args.output {
            Format::Diff => self.to_string(),
            Format::Json => serde_json::to_string_pretty(self).context("cannot write JSON")? + "\n",
        };
        print(&text)?;
        Ok(ExitCode::from(u8::from(!self.changes.is_empty())))
    }
}

impl fmt::Display for Preview {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        for ObjectChange { action, kind, name, fields } in &self.changes {
            let sign = match action {
                Action::Create => '+',
                Action::Update => '~',
                Action::Delete => '-',
            };
            writeln!(f, "{sign} {kind} {name}")?;
            for FieldChange { field, key, from, to } in fields {
                for (sign, value) in [('-', from), ('+', to)] {
                    if let Some(value) = value {
                        writeln!(f, "    {sign} {field} {key}={value}")?;
                    }
                }
            }
        }
        for warning in &self.warnings {
            writeln!(f, "warning: {warning}")?;
        }
        match self.changes.len() {
            0 => writeln!(f, "No changes."),
            1 => writeln!(f, "1 object would change."),
            count => writeln!(f, "{count} objects would change."),
        }
    }
}
