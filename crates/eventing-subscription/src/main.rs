//! The `eventing-subscription` executable.

use std::process::ExitCode;

use clap::Parser;
use mimalloc::MiMalloc;

/// The allocator is replaced because glibc's takes an eighth of the CPU that an event costs.
#[global_allocator]
static ALLOCATOR: MiMalloc = MiMalloc;

fn main() -> ExitCode {
    reconcile_core::cli::run_main(eventing_subscription::Cli::parse().run())
}
