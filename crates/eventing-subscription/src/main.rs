//! The `eventing-subscription` executable.

use std::process::ExitCode;

use clap::Parser;

fn main() -> ExitCode {
    reconcile_core::service::run_main(eventing_subscription::Cli::parse().run())
}
