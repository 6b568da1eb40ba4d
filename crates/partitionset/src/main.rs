//! The `partitionset` executable.

use std::process::ExitCode;

use clap::Parser;

fn main() -> ExitCode {
    reconcile_core::service::run_main(partitionset::Cli::parse().run())
}
