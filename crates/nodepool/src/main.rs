//! The `nodepool` executable.

use std::process::ExitCode;

use clap::Parser;

fn main() -> ExitCode {
    reconcile_core::cli::run_main(nodepool::Cli::parse().run())
}
