//! An event bus on Knative's messaging API, for Kyma's Subscriptions.
//!
//! ```text
//! EventActivation --allows--> Subscription --1:n--> Knative Subscription --n:1--> channel
//! `-------- the user's namespace --------'          `------ the channel namespace -----'
//!
//! producer --> publisher --> channel --> endpoints
//! ```
//!
//! Both of Kyma's APIs are read into one `ParsedSpec`, whose topics each get a Knative Subscription.
//!
//! It watches all four kinds, and Services. It writes finalizers on the first two, the status and one annotation
//! of Subscriptions, and the Knative objects. Three reconcilers share the work:
//!
//! - `subscription` makes or adopts the channel, and keeps the Knative Subscription and the status.
//! - `channel` deletes the channels that nobody has wanted for a while.
//! - `activation` holds a deleted EventActivation until delivery has stopped.
//!
//! They run on the leader. The `publisher` runs on every replica.

mod api;
mod cli;
mod control;
#[cfg(test)]
mod fixtures;
mod model;
mod publisher;
mod state;
mod topic;

use std::{process::ExitCode, sync::Arc};

use reconcile_core::service::{Service, ServiceArgs};

pub use self::cli::Cli;
use self::{
    api::kyma,
    cli::{Command, Flags, NAME},
    state::{bus::Bus, metrics},
};

impl Cli {
    /// Does what the arguments ask.
    pub async fn run(self) -> anyhow::Result<ExitCode> {
        let Self { flags, service, command } = self;
        match command {
            None => serve(flags, service).await?,
            Some(Command::Crds) => reconcile_core::cli::print_crds(&kyma::crds())?,
        }
        Ok(ExitCode::SUCCESS)
    }
}

async fn serve(flags: Flags, args: ServiceArgs) -> anyhow::Result<()> {
    flags.check()?;
    let mut service = Service::new(NAME, env!("CARGO_PKG_VERSION"), args).await?;
    let bus = Arc::new(Bus::watch(&mut service, flags.settings()));
    control::start(&mut service, &bus);
    metrics::register_gauges(service.metrics(), &bus);
    if let Some(server) = flags.publish_bind_address.bind("--publish-bind-address").await? {
        publisher::start(&service, &bus, server, flags.publisher_settings(), &flags.security).await?;
    }
    service.run().await
}
