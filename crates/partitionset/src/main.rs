//! The `partitionset` executable.

use std::process::ExitCode;

use clap::Parser;

fn main() -> ExitCode {
    reconcile_core::cli::run_main(partitionset::Cli::parse().run())
}
