//! `cargo xtask soak`: all five controllers under steady churn and event load, watched for leaks.

mod load;
mod usage;

use std::time::Duration;

use anyhow::{Result, ensure};
use testkit::Cluster;
use tokio::time::{Instant, sleep};

use self::{load::Load, usage::Usage};
use crate::{Controller, cargo};

const SAMPLE_PERIOD: Duration = Duration::from_secs(5);

#[derive(clap::Args)]
pub(crate) struct Args {
    /// How long to keep up the load. The first half is for warming up.
    #[arg(long, default_value_t = 20, value_parser = clap::value_parser!(u64).range(1..=1440))]
    minutes: u64,
    /// Uses the binaries that are beside xtask's own, as they are.
    #[arg(long)]
    no_build: bool,
}

pub(crate) async fn run(Args { minutes, no_build }: Args) -> Result<()> {
    if !no_build {
        cargo::build(Controller::all()).await?;
    }
    let cluster = Cluster::start().await?;
    let (mut running, mut publisher) = (Vec::new(), String::new());
    for &controller in Controller::all() {
        let started = load::launcher(&cluster, controller).start().await?;
        if controller == Controller::EventingSubscription {
            publisher = started.url("--publish-bind-address")?;
        }
        running.push((controller, started, Vec::new()));
    }
    cluster.start_controller_manager()?;
    let load = Load::prepare(&cluster, &publisher).await?;

    println!("Soaking for {minutes} minutes");
    let end = Instant::now() + Duration::from_mins(minutes);
    let sample = async {
        while Instant::now() < end {
            sleep(SAMPLE_PERIOD).await;
            for (_, process, samples) in &mut running {
                samples.push(Usage::of(process).await?);
            }
        }
        Ok(())
    };
    let (rounds, events, ()) = tokio::try_join!(load.churn(end), load.publish(end), sample)?;
    println!("{rounds} rounds of churn; {events} events published, and each delivered\n");

    println!("The median of each quarter of the run:");
    let leaks: Vec<_> =
        running.iter().flat_map(|(controller, _, samples)| usage::report(*controller, samples)).collect();
    ensure!(leaks.is_empty(), "still growing: {}", leaks.join(", "));
    Ok(())
}
