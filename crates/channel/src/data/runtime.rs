//! The data plane's own threads, so that events do not wait for a relist and can use more than one core.

use std::{future::pending, num::NonZeroU8, thread};

use anyhow::Context;
use tokio::runtime::{Builder, Handle};
use tokio_util::context::TokioContext;

const THREAD_NAME: &str = "data-plane";

/// A runtime that lasts until the process exits.
pub(crate) struct Runtime(Handle);

impl Runtime {
    pub(crate) fn start(threads: NonZeroU8) -> anyhow::Result<Self> {
        // A single thread needs no work stealing, and is cheaper without it.
        let mut builder = if threads.get() == 1 { Builder::new_current_thread() } else { Builder::new_multi_thread() };
        let started = builder.worker_threads(threads.get().into()).thread_name(THREAD_NAME).enable_all().build();
        let running = started.and_then(|runtime| {
            let handle = runtime.handle().clone();
            thread::Builder::new().name(THREAD_NAME.to_owned()).spawn(move || runtime.block_on(pending::<()>()))?;
            Ok(Self(handle))
        });
        running.context("cannot start the data plane's threads")
    }

    /// Runs `setup` here, but so that the tasks and sockets which it makes belong to this runtime.
    pub(crate) fn enter<F: Future>(&self, setup: F) -> impl Future<Output = F::Output> {
        TokioContext::new(setup, self.0.clone())
    }
}
