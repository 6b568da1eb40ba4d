//! Many subscribers of one channel on the default path: healthy ones, and ones that hang.

use std::{net::Ipv4Addr, time::Duration};

use anyhow::{Result, ensure};
use serde_json::json;
use tokio::{net::TcpListener, time::sleep};

use super::{
    Bench,
    events::Install,
    nginx::Nginx,
    producer::Producers,
    report::{Column, real},
};

const HANGING: usize = 250;
const HANG: Duration = Duration::from_secs(8);
const MANY: usize = 1000;
const FEW: usize = 10;
const ROUNDS: usize = 3;
/// The deliveries of one round.
const DELIVERIES: usize = 100_000;

pub(super) async fn run(bench: &Bench) -> Result<()> {
    hanging(bench).await?;
    healthy(bench).await
}

async fn hanging(bench: &Bench) -> Result<()> {
    // Nothing accepts on the listener, so no request to it is answered.
    let (silent, count) = (TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).await?, bench.shrunk(HANGING));
    let mut install = Install::start(bench, "").await?;
    let urls = vec![format!("http://{}", silent.local_addr()?); count];
    let producers = Producers { bytes: 100, ..install.channel("hanging", &urls, json!({})).await? };
    let (mut column, meter) = (Column::new("channel"), install.meter());
    column.memory("Memory before", meter.memory()?);

    let load = async {
        producers.post(70).await?;
        sleep(HANG).await;
        Ok(())
    };
    let ((), files) = meter.peak_files(load).await?;
    ensure!(files > count, "{files} open files cannot be a request to each subscriber");
    column.memory("Peak memory", meter.peak_memory()?);
    column.count("Peak open files", files);
    bench.report.add(format!("{count} subscribers that hang, 70 events of 100 bytes"), vec![column], Vec::new())
}

async fn healthy(bench: &Bench) -> Result<()> {
    let (sink, mut sides) = (Nginx::subscribers().await?, Vec::new());
    for count in [bench.shrunk(MANY), FEW] {
        let install = Install::start(bench, "").await?;
        let producers = install.channel("healthy", &sink.urls(count), json!({})).await?;
        sides.push((count, install, producers, Vec::new()));
    }
    for _ in 0..bench.shrunk(ROUNDS) {
        for (count, install, producers, rounds) in &mut sides {
            let meter = install.meter();
            meter.rest().await?;
            let before = meter.cpu()?;
            let load = async {
                producers.post(DELIVERIES / *count).await?;
                sink.take_deliveries(DELIVERIES / *count * *count).await
            };
            let (deliveries, files) = meter.peak_files(load).await?;
            meter.rest().await?;
            rounds.push((meter.cpu()?.saturating_sub(before).as_secs_f64() * 1e6 / real(deliveries.len()), files));
        }
    }
    let mut columns = Vec::new();
    for (count, mut install, _, mut rounds) in sides {
        rounds.sort_by(|one, other| one.0.total_cmp(&other.0));
        let mut column = Column::new(format!("{count} subscribers"));
        column.add("CPU for each delivery", rounds[rounds.len() / 2].0, "µs");
        column.memory("Peak memory", install.meter().peak_memory()?);
        column.count("Peak open files", rounds.iter().map(|&(_, files)| files).max().unwrap_or_default());
        columns.push(column);
    }
    let few = columns.split_off(1);
    bench.report.add("Healthy subscribers of one channel", columns, few)
}
