//! What a controller holds, and whether that has levelled off.

use anyhow::{Context, Result};

use crate::Controller;

/// One look at a process, through its own metrics.
pub(super) struct Usage {
    memory_kib: f64,
    open_files: f64,
    series: f64,
}

struct Measure {
    name: &'static str,
    of: fn(&Usage) -> f64,
    /// How far the last quarter may lie above the third, for what is in flight and for late first uses.
    slack: f64,
}

const MEASURES: [Measure; 3] = [
    Measure { name: "resident KiB", of: |usage| usage.memory_kib, slack: 512.0 },
    Measure { name: "open files", of: |usage| usage.open_files, slack: 4.0 },
    Measure { name: "metric series", of: |usage| usage.series, slack: 4.0 },
];

impl Usage {
    pub(super) async fn of(controller: &testkit::Controller) -> Result<Self> {
        let text = controller.metrics().await?;
        let value = |name: &str| {
            let found = text.lines().find_map(|line| line.strip_prefix(name)?.trim().parse::<f64>().ok());
            found.with_context(|| format!("there is no metric {name}"))
        };
        Ok(Self {
            memory_kib: value("process_resident_memory_bytes")? / 1024.0,
            open_files: value("process_open_fds")?,
            series: u32::try_from(text.lines().filter(|line| !line.starts_with('#')).count())?.into(),
        })
    }
}

/// Prints a line for each measure, and returns the names of those that are still growing.
pub(super) fn report(controller: Controller, samples: &[Usage]) -> Vec<String> {
    let mut growing = Vec::new();
    for Measure { name, of, slack } in MEASURES {
        let [first, second, third, last] = quarters(&samples.iter().map(of).collect::<Vec<_>>());
        println!("  {controller:<22}{name:<14}{first:>8.0}{second:>8.0}{third:>8.0}{last:>8.0}");
        if last > third + slack {
            growing.push(format!("{controller}'s {name}"));
        }
    }
    growing
}

fn quarters(values: &[f64]) -> [f64; 4] {
    [0, 1, 2, 3].map(|quarter| {
        let mut part = values[values.len() * quarter / 4..values.len() * (quarter + 1) / 4].to_vec();
        part.sort_by(f64::total_cmp);
        part.get(part.len() / 2).copied().unwrap_or_default()
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn steady_growth_is_a_leak_and_a_warm_up_or_a_spike_is_none() {
        let samples: Vec<_> = (0..40)
            .map(|tick| Usage {
                memory_kib: f64::from(tick.min(15)) * 1000.0,
                open_files: f64::from(tick),
                series: if tick == 38 { 900.0 } else { 100.0 },
            })
            .collect();
        assert_eq!(report(Controller::Nodepool, &samples), ["nodepool's open files"]);
    }
}
