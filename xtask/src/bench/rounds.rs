//! Loads that take turns, so that a change in the machine's speed meets all of them.

use anyhow::{Context, Result, ensure};

use super::{
    Bench,
    meter::Meter,
    nginx::Nginx,
    producer::Producers,
    report::{Column, real},
};

const SECONDS: usize = 3;

/// One way from producers to subscribers.
pub(super) struct Way<'a> {
    pub(super) name: &'static str,
    pub(super) producers: Producers,
    pub(super) sink: &'a Nginx,
    /// How many subscribers get each event.
    pub(super) subscribers: usize,
    /// All processes on the way, the one that takes the producers' requests first.
    pub(super) meters: Vec<Meter>,
}

struct Round {
    /// The microseconds of CPU that each process took for one event.
    cpu: Vec<f64>,
    rate: f64,
    refused: usize,
}

impl Round {
    fn total_cpu(&self) -> f64 {
        self.cpu.iter().sum()
    }
}

/// Gives each way this many rounds, and returns the figures of its round with the median CPU time.
pub(super) async fn alternate<const N: usize>(bench: &Bench, count: usize, ways: [Way<'_>; N]) -> Result<[Column; N]> {
    let mut rounds = [(); N].map(|()| Vec::new());
    for _ in 0..bench.shrunk(count) {
        for (way, rounds) in ways.iter().zip(&mut rounds) {
            rounds.push(way.round().await.with_context(|| format!("through {}", way.name))?);
        }
    }
    let mut columns = ways.each_ref().map(|way| Column::new(way.name));
    for ((way, mut rounds), column) in ways.iter().zip(rounds).zip(&mut columns) {
        rounds.sort_by(|one, other| one.total_cpu().total_cmp(&other.total_cpu()));
        let median = &rounds[rounds.len() / 2];
        column.add("CPU for each event", median.total_cpu(), "µs");
        if let [first, _, ..] = median.cpu[..] {
            column.add("Of that, in the first process", first, "µs");
        }
        column.add("Events delivered a second", median.rate, "");
        column.count("Events refused", rounds.iter().map(|round| round.refused).sum());
        column.memory("Peak memory", way.meters.iter().map(|meter| meter.peak_memory()).sum::<Result<_>>()?);
    }
    Ok(columns)
}

impl<'a> Way<'a> {
    /// The usual load through nginx, to one subscriber.
    pub(super) fn through_nginx(proxy: &Nginx, sink: &'a Nginx) -> Self {
        let (producers, meters) = (Producers::new(&proxy.urls(1).concat()), vec![Meter::of(&proxy.process)]);
        Self { name: "nginx", producers, sink, subscribers: 1, meters }
    }

    async fn round(&self) -> Result<Round> {
        let cpu = || self.meters.iter().map(|meter| Ok(meter.cpu()?.as_secs_f64())).collect::<Result<Vec<_>>>();
        let before = cpu()?;
        let answers = self.producers.run(SECONDS).await?;
        let deliveries = self.sink.take_deliveries(answers.accepted * self.subscribers).await?;
        for meter in &self.meters {
            meter.rest().await?;
        }
        let events = real(deliveries.len()) / real(self.subscribers);
        let unanswered = 2 * self.producers.count * self.producers.batch.unwrap_or(1);
        ensure!(events <= real(answers.accepted + answers.refused + unanswered), "events went to other subscribers");

        let first = deliveries.iter().map(|delivery| delivery.published).min();
        let last = deliveries.iter().map(|delivery| delivery.arrived).max();
        let (first, last) = first.zip(last).context("no event was accepted")?;
        Ok(Round {
            cpu: cpu()?.iter().zip(before).map(|(after, before)| (after - before) * 1e6 / events).collect(),
            rate: events / last.saturating_sub(first).as_secs_f64(),
            refused: answers.refused,
        })
    }
}
