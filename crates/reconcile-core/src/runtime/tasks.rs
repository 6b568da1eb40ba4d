//! Owns every long-lived task, so that none can die unseen.

use std::sync::{Arc, OnceLock};
use std::{panic::AssertUnwindSafe, time::Duration};

use anyhow::anyhow;
use futures::{FutureExt, Stream, StreamExt, stream};
use tokio::signal::unix::{SignalKind, signal};
use tokio::{task::AbortHandle, time::sleep};
use tokio_util::{sync::CancellationToken, task::TaskTracker};
use tracing::{info, warn};

/// Starts supervised tasks. If one panics, or ends before shutdown, the process exits with an error.
#[derive(Clone, Debug)]
pub struct Tasks {
    stopping: CancellationToken,
    graceful: TaskTracker,
    /// The name of the first task that died.
    died: Arc<OnceLock<&'static str>>,
}

impl Tasks {
    pub(crate) fn new() -> Self {
        Self { stopping: CancellationToken::new(), graceful: TaskTracker::new(), died: Arc::default() }
    }

    /// A token that is cancelled when the process begins to shut down.
    pub fn stopping(&self) -> CancellationToken {
        self.stopping.clone()
    }

    /// Runs `task` until the process exits.
    pub fn spawn(&self, name: &'static str, task: impl Future<Output = ()> + Send + 'static) {
        self.abortable(name, task);
    }

    /// Runs a `task` that ends by itself after [`Self::stopping`]. The process waits for it.
    pub fn spawn_graceful(&self, name: &'static str, task: impl Future<Output = ()> + Send + 'static) {
        self.graceful.spawn(self.clone().supervised(name, task));
    }

    /// As [`Self::spawn`], but the task may be aborted.
    pub(super) fn abortable(&self, name: &'static str, task: impl Future<Output = ()> + Send + 'static) -> AbortHandle {
        tokio::spawn(self.clone().supervised(name, task)).abort_handle()
    }

    /// Waits for a signal or for a task to die, then drains. A signal during the drain ends the process.
    pub(crate) async fn supervise(&self, mut signals: Signals, drain_timeout: Duration) -> anyhow::Result<()> {
        self.stopping.run_until_cancelled(signals.next()).await;
        info!("shutting down");
        self.stopping.cancel();
        self.graceful.close();
        tokio::select! {
            () = self.graceful.wait() => {}
            () = sleep(drain_timeout) => warn!("drain timed out"),
            _ = signals.next() => std::process::exit(1),
        }
        self.died.get().map_or(Ok(()), |name| Err(anyhow!("the {name} task died")))
    }

    async fn supervised(self, name: &'static str, task: impl Future<Output = ()>) {
        let panicked = AssertUnwindSafe(task).catch_unwind().await.is_err();
        if panicked || !self.stopping.is_cancelled() {
            self.died.get_or_init(|| name);
            self.stopping.cancel();
        }
    }
}

pub(crate) type Signals = Box<dyn Stream<Item = ()> + Send + Sync + Unpin>;

/// Starts to listen for SIGTERM and SIGINT.
pub(crate) fn signals() -> anyhow::Result<Signals> {
    let listen = |kind| match signal(kind) {
        Ok(mut signal) => Ok(stream::poll_fn(move |context| signal.poll_recv(context))),
        Err(error) => Err(anyhow::Error::from(error).context("cannot listen for signals")),
    };
    Ok(Box::new(stream::select(listen(SignalKind::terminate())?, listen(SignalKind::interrupt())?)))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test]
    async fn a_task_that_ends_or_panics_fails_the_process_after_the_others_have_drained() {
        for panics in [false, true] {
            let tasks = Tasks::new();
            let (stopping, drained) = (tasks.stopping(), CancellationToken::new());
            tasks.spawn_graceful("server", {
                let drained = drained.clone();
                async move {
                    stopping.cancelled().await;
                    drained.cancel();
                }
            });
            tasks.spawn("watch", async move { assert!(!panics) });

            let error = tasks.supervise(signals().unwrap(), Duration::from_mins(1)).await.unwrap_err();
            assert_eq!(error.to_string(), "the watch task died");
            assert!(drained.is_cancelled());
        }
    }
}
