//! Entering and leaving the process.

use std::{
    error::Error,
    io::{self, Write},
    process::ExitCode,
};

use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use tokio::runtime::Builder;

/// Ends the process with a message for the person who started it.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct Fatal(String);

impl Fatal {
    /// An error that `message` explains in full.
    pub fn new(message: impl Into<String>) -> Self {
        Self(message.into())
    }

    /// What failed, followed by why.
    pub fn because(what: impl AsRef<str>, cause: &dyn Error) -> Self {
        Self(format!("{}: {}", what.as_ref(), causes(cause)))
    }
}

impl From<crate::ApiError> for Fatal {
    fn from(error: crate::ApiError) -> Self {
        Self(error.to_string())
    }
}

/// An error and its sources on one line. Many errors already quote their source; it is not repeated.
pub fn causes(error: &dyn Error) -> String {
    let mut line = error.to_string();
    for source in std::iter::successors(error.source(), |&error| error.source()) {
        let text = source.to_string();
        if !line.contains(&text) {
            line = format!("{line}: {text}");
        }
    }
    line
}

/// Writes to standard output. A reader that has left, such as `head`, is no error.
pub fn print(text: &str) -> Result<(), Fatal> {
    match io::stdout().lock().write_all(text.as_bytes()) {
        Err(error) if error.kind() != io::ErrorKind::BrokenPipe => Err(Fatal::because("cannot print", &error)),
        _ => Ok(()),
    }
}

/// Runs a controller's `main` on one thread. An error is printed and exits with 2.
pub fn run_main(main: impl Future<Output = Result<ExitCode, Fatal>>) -> ExitCode {
    // TLS clients panic without a provider. This fails only if one is installed already.
    #[expect(deprecated, reason = "the alternative provider needs a large C build")]
    let _ = rustls::crypto::ring::default_provider().install_default();

    // As Go programs do. Container runtimes may start us at 1,024 files, far fewer than our connections.
    let files = getrlimit(Resource::Nofile);
    let _ = setrlimit(Resource::Nofile, Rlimit { current: files.maximum, ..files });

    let runtime = Builder::new_current_thread().enable_all().build();
    let result = runtime.map_err(|error| Fatal::because("cannot start the runtime", &error)).and_then(|runtime| {
        let result = runtime.block_on(main);
        // A DNS look-up that hangs must not hold up the exit.
        runtime.shutdown_background();
        result
    });
    result.unwrap_or_else(|error| {
        eprintln!("error: {error}");
        ExitCode::from(2)
    })
}
