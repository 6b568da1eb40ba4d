//! A pool's rollout settings: its annotations, over the installation's flags.

use std::{fmt, time::Duration};

use reconcile_core::{
    Meta,
    batch::BatchSize,
    service::{Switch, parse_duration, parse_wait},
};

use super::window::Window;
use crate::api::SETTINGS_PREFIX;

/// The names of a pool's annotations under [`SETTINGS_PREFIX`].
const NAMES: [&str; 8] = [
    "rollout-batch",
    "rollout-interval",
    "rollout-paused",
    "rollout-drain",
    "rollout-drain-timeout",
    "rollout-max-pending",
    "rollout-window",
    "set-once-taints",
];

/// How a change of labels and taints reaches a pool's Nodes.
#[derive(Clone, Debug, PartialEq, Eq, clap::Args)]
#[command(next_help_heading = "Rollouts, unless a pool's annotations say otherwise", about = None, long_about = None)]
pub(crate) struct Settings {
    /// How many Nodes have their turn at a time: a count, or a percentage. Pools that set none also share this budget.
    #[arg(long = "rollout-batch", global = true, default_value = "10%", value_name = "SIZE")]
    pub(crate) batch: BatchSize,

    /// How long a Node still counts against the batch after its turn.
    #[arg(long = "rollout-interval", global = true, default_value = "30s", value_name = "DURATION", value_parser = parse_wait)]
    pub(crate) interval: Duration,

    /// Give no Node a turn.
    #[arg(long = "rollout-paused", global = true, default_value_t = false, switch = ())]
    pub(crate) paused: bool,

    /// First evict the pods that a Node's new state would remove, through the Eviction API.
    #[arg(long = "rollout-drain", global = true, default_value_t = true, switch = ())]
    pub(crate) drain: bool,

    /// How long a drain may take. The Node is then opened for as long, and tried after the others.
    #[arg(long = "rollout-drain-timeout", global = true, default_value = "15m", value_name = "DURATION", value_parser = parse_duration)]
    pub(crate) drain_timeout: Duration,

    /// Give no Node a turn while more replacements of evicted pods than this are Pending.
    #[arg(long = "rollout-max-pending", global = true, default_value_t = 0, value_name = "COUNT")]
    pub(crate) max_pending: usize,

    /// When a turn may begin, such as "Sat 02:00-06:00 Europe/Berlin".
    #[arg(long = "rollout-window", global = true, default_value = "always", value_name = "WINDOW")]
    pub(crate) window: Window,
}

/// An annotation that is no setting, or has a value that cannot be read.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("the annotation {key}={value:?} cannot be used: {cause}")]
pub(crate) struct InvalidSetting {
    key: String,
    value: String,
    cause: String,
}

/// Whether a pool sets its own batch, and so does not share the flag's budget.
pub(crate) fn has_own_batch(pool: &Meta) -> bool {
    annotations(pool).any(|(name, _)| name == "rollout-batch")
}

/// Whether a pool has an annotation under our prefix that is no setting.
pub(crate) fn has_unknown_setting(pool: &Meta) -> bool {
    annotations(pool).any(|(name, _)| !NAMES.contains(&name))
}

fn annotations(pool: &Meta) -> impl Iterator<Item = (&str, &str)> {
    pool.annotations.iter().filter_map(|(key, value)| Some((key.strip_prefix(SETTINGS_PREFIX)?, value)))
}

impl Settings {
    /// These defaults, overridden by the annotations of `pool`. An unknown key is refused, because a
    /// misspelt one would lift a limit.
    pub(crate) fn for_pool(&self, pool: &Meta) -> Result<Self, InvalidSetting> {
        let mut settings = self.clone();
        for (name, value) in annotations(pool) {
            let invalid =
                |cause| InvalidSetting { key: format!("{SETTINGS_PREFIX}{name}"), value: value.to_owned(), cause };
            settings.set(name, value.trim()).map_err(invalid)?;
        }
        Ok(settings)
    }

    fn set(&mut self, name: &str, value: &str) -> Result<(), String> {
        let boolean = || value.to_ascii_lowercase().parse::<bool>().map_err(|_| "expected true or false");
        match name {
            "rollout-batch" => self.batch = value.parse()?,
            "rollout-interval" => self.interval = parse_wait(value)?,
            "rollout-paused" => self.paused = boolean()?,
            "rollout-drain" => self.drain = boolean()?,
            "rollout-drain-timeout" => self.drain_timeout = parse_duration(value)?,
            "rollout-max-pending" => self.max_pending = value.parse().map_err(|_| "expected a count of pods")?,
            "rollout-window" => self.window = value.parse()?,
            "set-once-taints" => {}
            _ => return Err(format!("the settings are {}", NAMES.join(", "))),
        }
        Ok(())
    }
}

impl fmt::Display for Settings {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "in batches of {}, {:?} apart", self.batch, self.interval)?;
        if self.drain {
            f.write_str(", each drained first")?;
        }
        if !self.window.is_always_open() {
            write!(f, ", during {}", self.window)?;
        }
        f.write_str(if self.paused { " (paused)" } else { "" })
    }
}

#[cfg(test)]
impl Settings {
    /// The default flags, overridden by annotations written `name=value,name=value`.
    pub(crate) fn parse(annotations: &str) -> Result<Self, InvalidSetting> {
        use clap::Parser;

        #[derive(Parser)]
        struct Cli {
            #[command(flatten)]
            settings: Settings,
        }
        let pairs = annotations.split(',').filter_map(|pair| pair.split_once('='));
        let annotations: std::collections::BTreeMap<_, _> =
            pairs.map(|(name, value)| (format!("{SETTINGS_PREFIX}{name}"), value.to_owned())).collect();
        Cli::parse_from(["test"]).settings.for_pool(&Meta { annotations: annotations.into(), ..Meta::default() })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_defaults_pace_and_drain_and_each_annotation_overrides_its_flag() {
        let defaults = Settings::parse("set-once-taints=a").unwrap();
        assert_eq!(defaults.to_string(), "in batches of 10%, 30s apart, each drained first");
        assert_eq!((defaults.drain_timeout, defaults.max_pending), (Duration::from_mins(15), 0));

        let own = "rollout-batch=3,rollout-interval=0,rollout-paused= True\n,rollout-drain=false,\
                   rollout-drain-timeout=1h,rollout-max-pending=5,rollout-window=Sat 02:00-06:00";
        let own = Settings::parse(own).unwrap();
        assert_eq!(own.to_string(), "in batches of 3, 0ns apart, during Sat 02:00-06:00 (paused)");
        assert_eq!((own.drain_timeout, own.max_pending), (Duration::from_hours(1), 5));
    }

    #[test]
    fn a_mistake_is_named() {
        for (annotation, cause) in [
            ("rollout-batch=0", "above zero"),
            ("rollout-batch=", "above zero"),
            ("rollout-batch=0.1", "above zero"),
            ("rollout-batch=101%", "1% to 100%"),
            ("rollout-interval=5", "such as"),
            ("rollout-paused=yes", "true or false"),
            ("rollout-drain-timeout=0s", "above zero"),
            ("rollout-max-pending=-1", "a count of pods"),
            ("rollout-window=weekends", "expected always"),
            ("rollout-bach=1", "the settings are"),
        ] {
            let error = Settings::parse(annotation).unwrap_err().to_string();
            assert!(error.contains(cause) && error.contains(annotation.split('=').next().unwrap()), "{error}");
        }
    }
}
