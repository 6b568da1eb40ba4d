//! `cargo xtask faults`.

use anyhow::Result;

use crate::{Controller, test};

#[derive(clap::Args)]
pub(crate) struct Args {
    /// Runs only these faults, such as `Crash,Outage`. docs/reliability.md has their names.
    #[arg(long, default_value = "all", value_name = "FAULTS")]
    only: String,
    /// Runs only this controller's scenario.
    controller: Option<Controller>,
}

pub(crate) async fn run(Args { only, controller }: Args) -> Result<()> {
    // A run mostly waits, so all scenarios go side by side however few cores there are.
    let mut arguments = ["--test=faults", "--", "--nocapture", "--test-threads=6"].map(str::to_owned).to_vec();
    arguments.extend(controller.map(|controller| controller.name().replace('-', "_")));
    test::run_with(&arguments, &[("QUINTET_FAULTS", &only)]).await
}
