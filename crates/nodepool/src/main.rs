//! The `nodepool` executable.

use std::process::ExitCode;

use clap::Parser;

fn main() -> ExitCode {
    reconcile_core::service::run_main(nodepool::Cli::parse().run())
}
