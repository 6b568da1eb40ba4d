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

mod activation;
mod api;
mod bus;
mod channel;
mod cli;
#[cfg(test)]
mod fixtures;
mod flags;
mod metadata;
mod metrics;
mod names;
mod precedence;
mod publisher;
mod settings;
mod sink;
mod spec;
mod spellings;
mod subject;
mod subscription;
mod target;
mod topic;
mod uri;

use std::{process::ExitCode, sync::Arc};

use reconcile_core::{Service, ServiceArgs, crd, service::Fatal};

pub use self::cli::Cli;
use self::{
    api::kyma,
    bus::Bus,
    channel::TopicLocks,
    cli::{Command, NAME},
    flags::Flags,
};

impl Cli {
    /// Does what the arguments ask.
    pub async fn run(self) -> Result<ExitCode, Fatal> {
        let Self { flags, service, command } = self;
        match command {
            None => serve(flags, service).await?,
            Some(Command::Crds) => crd::print_all(&kyma::crds())?,
        }
        Ok(ExitCode::SUCCESS)
    }
}

async fn serve(flags: Flags, args: ServiceArgs) -> Result<(), Fatal> {
    flags.check()?;
    let mut service = Service::new(NAME, env!("CARGO_PKG_VERSION"), args).await?;
    let bus = Arc::new(Bus::watch(&mut service, flags.settings()));
    let locks = TopicLocks::default();

    subscription::start(&mut service, &bus, &locks);
    channel::start(&mut service, &bus, &locks);
    activation::start(&mut service, &bus);
    metrics::register_gauges(service.metrics(), &bus);
    if let Some(server) = flags.publish_bind_address.bind("--publish-bind-address").await? {
        publisher::start(&service, &bus, server, flags.publisher_settings(), &flags.security).await?;
    }
    service.run().await
}
