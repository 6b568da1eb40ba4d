//! A pool's rollout settings: its annotations, over the installation's flags.

use std::{fmt, num::NonZeroUsize, str::FromStr, time::Duration};

use reconcile_core::{
    Meta,
    service::{Switch, parse_duration},
};

use crate::api::{SET_ONCE_ANNOTATION, SETTINGS_PREFIX};

/// How a new or changed `NoExecute` taint reaches a pool's existing members.
#[derive(Clone, Copy, Debug, PartialEq, Eq, clap::Args)]
#[command(next_help_heading = "Rollouts, unless a pool's annotations say otherwise", about = None, long_about = None)]
pub(crate) struct Settings {
    /// How many members get a new or changed NoExecute taint at a time: a count, or a percentage.
    #[arg(long = "rollout-batch", global = true, default_value = "100%", value_name = "SIZE")]
    pub(crate) batch: BatchSize,

    /// The wait between two batches.
    #[arg(long = "rollout-interval", global = true, default_value = "30s", value_name = "DURATION", value_parser = parse_interval)]
    pub(crate) interval: Duration,

    /// Start no batch.
    #[arg(long = "rollout-paused", global = true, default_value_t = false, switch = ())]
    pub(crate) paused: bool,

    /// Evict a member's pods through the Eviction API before it gets the taint.
    #[arg(long = "rollout-drain", global = true, default_value_t = false, switch = ())]
    pub(crate) drain: bool,
}

/// How many members one batch holds.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum BatchSize {
    Count(NonZeroUsize),
    Percent(NonZeroUsize),
}

/// An annotation that is no setting, or has a value that cannot be read.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("the annotation {key}={value:?} cannot be used: {cause}")]
pub(crate) struct InvalidSetting {
    key: String,
    value: String,
    cause: String,
}

impl Settings {
    /// These defaults, overridden by the annotations of `pool`. An unknown key is refused, because a
    /// misspelt one would let a taint reach every member at once.
    pub(crate) fn for_pool(mut self, pool: &Meta) -> Result<Self, InvalidSetting> {
        for (key, value) in pool.annotations.iter().filter(|&(key, _)| key != SET_ONCE_ANNOTATION) {
            if let Some(name) = key.strip_prefix(SETTINGS_PREFIX) {
                let invalid = |cause| InvalidSetting { key: key.to_owned(), value: value.to_owned(), cause };
                self.set(name, value.trim()).map_err(invalid)?;
            }
        }
        Ok(self)
    }

    /// As [`Self::for_pool`], but settings that cannot be read pause the rollout.
    pub(crate) fn in_force(self, pool: &Meta) -> Self {
        self.for_pool(pool).unwrap_or(Self { paused: true, ..self })
    }

    /// Whether a taint may be held back at all.
    pub(crate) fn is_staged(self) -> bool {
        let is_whole_pool = matches!(self.batch, BatchSize::Percent(percent) if percent.get() == 100);
        self.paused || self.drain || !is_whole_pool
    }

    fn set(&mut self, name: &str, value: &str) -> Result<(), String> {
        let boolean = || value.to_ascii_lowercase().parse::<bool>().map_err(|_| "expected true or false");
        match name {
            "rollout-batch" => self.batch = value.parse()?,
            "rollout-interval" => self.interval = parse_interval(value)?,
            "rollout-paused" => self.paused = boolean()?,
            "rollout-drain" => self.drain = boolean()?,
            _ => {
                let known = "rollout-batch, rollout-interval, rollout-paused, rollout-drain and set-once-taints";
                return Err(format!("the settings are {known}"));
            }
        }
        Ok(())
    }
}

impl fmt::Display for Settings {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.batch {
            BatchSize::Count(count) => write!(f, "in batches of {count}")?,
            BatchSize::Percent(percent) => write!(f, "in batches of {percent}%")?,
        }
        let (drain, paused) =
            (if self.drain { ", each drained first" } else { "" }, if self.paused { " (paused)" } else { "" });
        write!(f, ", {:?} apart{drain}{paused}", self.interval)
    }
}

impl BatchSize {
    /// The size for a pool of that many members. A percentage is rounded up, so that a small pool moves too.
    pub(crate) fn of(self, members: usize) -> usize {
        match self {
            Self::Count(count) => count.get(),
            Self::Percent(percent) => (members * percent.get()).div_ceil(100),
        }
    }
}

impl FromStr for BatchSize {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let size = match text.trim().strip_suffix('%') {
            Some(percent) => percent.trim().parse().ok().filter(|it: &NonZeroUsize| it.get() <= 100).map(Self::Percent),
            None => text.trim().parse().ok().map(Self::Count),
        };
        size.ok_or("expected a count above zero, or a whole percentage from 1% to 100%")
    }
}

fn parse_interval(text: &str) -> Result<Duration, String> {
    if matches!(text.trim(), "0" | "0s") { Ok(Duration::ZERO) } else { parse_duration(text) }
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
    fn only_a_batch_a_pause_or_a_drain_stages_a_rollout() {
        for (annotations, is_staged) in [
            ("", false),
            ("rollout-interval=0s,rollout-paused=false,rollout-batch=100%,set-once-taints=a", false),
            ("rollout-batch=100", true),
            ("rollout-paused= True\n", true),
            ("rollout-drain=true", true),
        ] {
            assert_eq!(Settings::parse(annotations).unwrap().is_staged(), is_staged, "{annotations}");
        }
    }

    #[test]
    fn a_percentage_is_rounded_up() {
        for (text, members, size) in [("10%", 300, 30), (" 10 % ", 11, 2), ("1%", 3, 1), ("7", 3, 7)] {
            assert_eq!(text.parse::<BatchSize>().unwrap().of(members), size, "{text}");
        }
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
            ("rollout-bach=1", "the settings are"),
        ] {
            let error = Settings::parse(annotation).unwrap_err().to_string();
            assert!(error.contains(cause) && error.contains(annotation.split('=').next().unwrap()), "{error}");
        }
    }
}
