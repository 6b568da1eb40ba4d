//! Entering and leaving the process.

use std::io::{self, Write};
use std::process::ExitCode;

use anyhow::Context;
use k8s_openapi::apiextensions_apiserver::pkg::apis::apiextensions::v1::CustomResourceDefinition;
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use tokio::runtime::Builder;

use crate::service::crypto_provider;

/// Writes to standard output. A reader that has left, such as `head`, is no error.
pub fn print(text: &str) -> anyhow::Result<()> {
    match io::stdout().lock().write_all(text.as_bytes()) {
        Err(error) if error.kind() != io::ErrorKind::BrokenPipe => {
            Err(anyhow::Error::from(error).context("cannot print"))
        }
        _ => Ok(()),
    }
}

/// Prints `crds` as a YAML stream.
pub fn print_crds(crds: &[CustomResourceDefinition]) -> anyhow::Result<()> {
    crds.iter().try_for_each(|crd| {
        let yaml = serde_saphyr::to_string(crd).context("cannot write a CRD")?;
        print(&format!("---\n{yaml}"))
    })
}

/// Runs a controller's `main` on one thread. An error is printed and exits with 2.
pub fn run_main(main: impl Future<Output = anyhow::Result<ExitCode>>) -> ExitCode {
    // TLS clients panic without a provider. Installing fails only if there is one already.
    let _ = crypto_provider().install_default();

    // The limit on open files is raised, because a container may start with 1,024: fewer than our connections.
    let files = getrlimit(Resource::Nofile);
    let _ = setrlimit(Resource::Nofile, Rlimit { current: files.maximum, ..files });

    let runtime = Builder::new_current_thread().enable_all().build();
    let result = runtime.context("cannot start the runtime").and_then(|runtime| {
        let result = runtime.block_on(main);
        // A DNS look-up that hangs must not hold up the exit.
        runtime.shutdown_background();
        result
    });
    result.unwrap_or_else(|error| {
        eprintln!("error: {error:#}");
        ExitCode::from(2)
    })
}
