//! The configuration: the flags and the file, checked and put together.

mod conditions;
mod error;
mod file;
mod flags;
mod range;
mod rule;
mod section;
mod selector;
mod warnings;

use std::collections::BTreeSet;

use reconcile_core::reserved::{Access, ReservedKeys};

pub(crate) use self::{error::ConfigError, file::File, flags::Flags, rule::Rule};
use crate::{
    api::{Labels, POOL_LABEL},
    distribution::{self, DistributionMatch},
    record::Installation,
    selector::Selector,
};

/// What the labels of every Node follow from.
#[derive(Debug)]
pub(crate) struct Config {
    pub(crate) installation: Installation,
    pub(crate) node_selector: Selector,
    pub(crate) distributions: Vec<DistributionMatch>,
    /// The file's static labels, overlaid with the flag's.
    pub(crate) labels: Labels,
    pub(crate) rules: Vec<Rule>,
    pub(crate) remove: BTreeSet<String>,
    pub(crate) reserved: ReservedKeys,
    /// Whether there is neither a file nor `--node-labels`, as after an upgrade that forgot its values.
    pub(crate) is_missing: bool,
}

impl Config {
    /// Merges the flags and the file. A selector that reads a label which is set after it is refused,
    /// because that label could flap.
    pub(crate) fn new(flags: &Flags, file: Option<File>) -> Result<Self, ConfigError> {
        let is_missing = file.is_none() && flags.node_labels.is_none();
        let file = file.unwrap_or_default();
        let mut labels = file.static_labels()?;
        let rules = file.rules.into_iter().map(|rule| Rule::new(rule.referenced.line(), rule.value));
        labels.extend(flags.node_labels.clone().unwrap_or_default());
        let config = Self {
            installation: flags.installation.clone().unwrap_or_default(),
            node_selector: flags.node_selector.clone(),
            rules: rules.collect::<Result<_, _>>()?,
            distributions: file.distributions,
            labels,
            remove: flags.remove_labels.iter().cloned().collect(),
            reserved: flags.reserved.clone(),
            is_missing,
        };

        config.check_reserved_keys()?;
        if let Some(key) = config.node_selector.keys().find(|key| config.writes(key)) {
            return Err(ConfigError::new(format!(
                "--node-selector reads {key}, which this configuration writes; a Node could be selected and \
                 dropped in turn. Select on another label, or use a rule"
            )));
        }
        for (position, rule) in config.rules.iter().enumerate() {
            for key in rule.selector.keys() {
                if let Some(setter) = config.rules[position..].iter().find(|later| later.sets(key)) {
                    let (line, cause) =
                        (setter.line, "a selector may read only what earlier rules set, or the label could flap");
                    return Err(ConfigError::at(
                        rule.line,
                        format!("this rule selects on {key}, which the rule at line {line} sets; {cause}"),
                    ));
                }
            }
        }
        Ok(config)
    }

    fn check_reserved_keys(&self) -> Result<(), ConfigError> {
        let refusal = |key| format!("{key} is reserved; to write it all the same, list it in --allow-reserved-keys");
        let is_refused = |key: &&str| self.reserved.label(key) == Access::Refused;
        for rule in &self.rules {
            if let Some(key) = rule.keys().find(is_refused) {
                return Err(ConfigError::at(rule.line, refusal(key)));
            }
        }
        let removed = self.remove.iter().map(String::as_str).find(|key| self.reserved.label(key) != Access::Free);
        let set = self.labels.keys().map(String::as_str).find(is_refused);
        set.or(removed).map_or(Ok(()), |key| Err(ConfigError::new(refusal(key))))
    }

    /// Whether it reads a part of a Node that is cached only on demand.
    pub(crate) fn reads_details(&self) -> bool {
        self.writes(POOL_LABEL) || self.rules.iter().any(Rule::reads_details)
    }

    pub(crate) fn writes(&self, key: &str) -> bool {
        key == distribution::LABEL
            || self.labels.contains_key(key)
            || self.remove.contains(key)
            || self.rules.iter().any(|rule| rule.sets(key))
    }
}

#[cfg(test)]
pub(crate) mod fixtures {
    use clap::Parser;

    use super::{Config, File, Flags};

    pub(crate) fn try_config(arguments: &[&str], yaml: impl AsRef<[u8]>) -> Result<Config, String> {
        #[derive(Parser)]
        struct Cli {
            #[command(flatten)]
            flags: Flags,
        }
        let Cli { flags } = Cli::try_parse_from([&["test"], arguments].concat()).map_err(|error| error.to_string())?;
        File::parse(yaml.as_ref()).and_then(|file| Config::new(&flags, Some(file))).map_err(|error| error.to_string())
    }

    pub(crate) fn config(arguments: &[&str], yaml: &str) -> Config {
        try_config(arguments, yaml).unwrap()
    }
}

#[cfg(test)]
mod fuzz;
#[cfg(test)]
mod tests;
