//! The figures, as Markdown tables on standard output and as JSON in a file.

use std::{
    fmt::{self, Display},
    fs,
    path::{Path, PathBuf},
    time::Duration,
};

use anyhow::{Context, Result};
use parking_lot::Mutex;
use serde::Serialize;

pub(super) struct Report {
    json: PathBuf,
    tables: Mutex<Vec<Table>>,
}

/// One workload at one size.
#[derive(Serialize)]
struct Table {
    workload: String,
    ours: Vec<Column>,
    /// Limits and peers, each compared with the first of ours.
    others: Vec<Column>,
}

/// The figures of one process.
#[derive(Clone, Serialize)]
pub(super) struct Column {
    subject: String,
    figures: Vec<Figure>,
}

#[derive(Clone, Serialize)]
struct Figure {
    measure: String,
    value: f64,
    unit: &'static str,
}

impl Report {
    pub(super) fn create(json: &Path) -> Result<Self> {
        let report = Self { json: json.to_owned(), tables: Mutex::default() };
        report.save().map(|()| report)
    }

    /// Prints and saves at once, so that a later failure loses nothing.
    pub(super) fn add(&self, workload: impl Display, ours: Vec<Column>, others: Vec<Column>) -> Result<()> {
        let table = Table { workload: workload.to_string(), ours, others };
        println!("{table}");
        self.tables.lock().push(table);
        self.save()
    }

    fn save(&self) -> Result<()> {
        let json = serde_json::to_string_pretty(&*self.tables.lock())?;
        fs::write(&self.json, json).with_context(|| format!("cannot write {}", self.json.display()))
    }
}

impl Column {
    pub(super) fn new(subject: impl Display) -> Self {
        Self { subject: subject.to_string(), figures: Vec::new() }
    }

    pub(super) fn add(&mut self, measure: impl Display, value: f64, unit: &'static str) {
        self.figures.push(Figure { measure: measure.to_string(), value, unit });
    }

    pub(super) fn count(&mut self, measure: impl Display, count: usize) {
        self.add(measure, real(count), "");
    }

    pub(super) fn seconds(&mut self, measure: impl Display, time: Duration) {
        self.add(measure, time.as_secs_f64(), "s");
    }

    pub(super) fn memory(&mut self, measure: impl Display, kibibytes: usize) {
        self.add(measure, real(kibibytes) / 1024.0, "MiB");
    }

    /// Adds the median and the 99th percentile.
    pub(super) fn latencies(&mut self, measure: &str, mut samples: Vec<Duration>) {
        samples.sort_unstable();
        for percent in [50, 99] {
            if let Some(sample) = samples.get((samples.len() * percent).div_ceil(100).saturating_sub(1)) {
                self.add(format!("{measure}, p{percent}"), sample.as_secs_f64() * 1e3, "ms");
            }
        }
    }

    fn get(&self, measure: &str) -> Option<&Figure> {
        self.figures.iter().find(|figure| figure.measure == measure)
    }
}

#[expect(clippy::cast_precision_loss, reason = "counts stay far below 2^52")]
pub(super) fn real(count: usize) -> f64 {
    count as f64
}

impl Display for Figure {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match (self.unit, self.value) {
            ("", value) => write!(f, "{value:.0}"),
            (unit, value @ 100.0..) => write!(f, "{value:.0} {unit}"),
            (unit, value @ 10.0..) => write!(f, "{value:.1} {unit}"),
            (unit, value) => write!(f, "{value:.2} {unit}"),
        }
    }
}

impl Display for Table {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let columns = || self.ours.iter().chain(&self.others);
        write!(f, "| {} |", self.workload)?;
        columns().try_for_each(|column| write!(f, " {} |", column.subject))?;
        writeln!(f, "\n|---|{}", "--:|".repeat(columns().count()))?;

        for ours in self.ours.first().into_iter().flat_map(|column| &column.figures) {
            write!(f, "| {} |", ours.measure)?;
            for (position, column) in columns().enumerate() {
                match column.get(&ours.measure) {
                    Some(figure) if position >= self.ours.len() && figure.value > 0.0 => {
                        write!(f, " {figure} (ours: {:.2} times) |", ours.value / figure.value)?;
                    }
                    Some(figure) => write!(f, " {figure} |")?,
                    None => f.write_str(" |")?,
                }
            }
            writeln!(f)?;
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_table_has_percentiles_by_nearest_rank_and_ratios_where_the_other_has_a_figure() {
        let (mut ours, mut peer) = (Column::new("ours"), Column::new("peer"));
        ours.memory("Peak", 10 * 1024);
        ours.latencies("Wait", (1..=200).rev().map(Duration::from_millis).collect());
        peer.memory("Peak", 500 * 1024);
        assert_eq!(
            Table { workload: "Work".to_owned(), ours: vec![ours], others: vec![peer] }.to_string(),
            "| Work | ours | peer |\n|---|--:|--:|\n| Peak | 10.0 MiB | 500 MiB (ours: 0.02 times) |\n\
             | Wait, p50 | 100 ms | |\n| Wait, p99 | 198 ms | |\n"
        );
    }
}
