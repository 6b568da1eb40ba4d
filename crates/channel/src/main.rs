//! The `channel` binary.

use std::process::ExitCode;

use clap::Parser;

fn main() -> ExitCode {
    reconcile_core::service::run_main(channel::Cli::parse().run())
}
