//! The `nodelabeler` binary.

use std::process::ExitCode;

fn main() -> ExitCode {
    reconcile_core::cli::run_main(nodelabeler::Cli::from_command_line().run())
}
