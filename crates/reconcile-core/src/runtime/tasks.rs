//! Owns every long-lived task, so that none can die unseen.

use std::{panic::AssertUnwindSafe, time::Duration};

use futures::FutureExt;
use tokio::{
    signal::unix::{Signal, SignalKind, signal},
    sync::mpsc,
    time::sleep,
};
use tokio_util::{sync::CancellationToken, task::TaskTracker};
use tracing::{info, warn};

use super::cache::{Cache, Part, Source};
use crate::error::Fatal;

/// Starts supervised tasks. If one panics, or ends before shutdown, the process exits with an error.
#[derive(Clone, Debug)]
pub struct Tasks {
    stopping: CancellationToken,
    graceful: TaskTracker,
    exits: mpsc::UnboundedSender<&'static str>,
}

impl Tasks {
    /// Cancelled by the first SIGTERM or SIGINT.
    pub fn stopping(&self) -> CancellationToken {
        self.stopping.clone()
    }

    /// Runs `task` until the process exits.
    pub fn spawn(&self, name: &'static str, task: impl Future<Output = ()> + Send + 'static) {
        tokio::spawn(self.clone().supervised(name, task));
    }

    /// Runs a `task` that ends by itself after [`Self::stopping`]. The process waits for it.
    pub fn spawn_graceful(&self, name: &'static str, task: impl Future<Output = ()> + Send + 'static) {
        self.graceful.spawn(self.clone().supervised(name, task));
    }

    /// Starts a cache that readiness does not depend on, for a kind that only some objects name.
    /// Ask [`Cache::filled`] before concluding anything from it.
    pub fn watch<Spec: Part, Status: Part + Default>(&self, source: Source) -> Cache<Spec, Status> {
        let cache = Cache::new(source);
        self.spawn("watch", cache.clone().run(tokio::sync::watch::Sender::default()));
        cache
    }

    async fn supervised(self, name: &'static str, task: impl Future<Output = ()>) {
        let panicked = AssertUnwindSafe(task).catch_unwind().await.is_err();
        if panicked || !self.stopping.is_cancelled() {
            // No receiver means that the process is already on its way out.
            let _ = self.exits.send(name);
        }
    }
}

pub(crate) struct Supervisor {
    tasks: Tasks,
    exits: mpsc::UnboundedReceiver<&'static str>,
    signals: Signals,
}

impl Supervisor {
    pub(crate) fn new() -> Result<Self, Fatal> {
        let listen = |kind| signal(kind).map_err(|error| Fatal::because("cannot listen for signals", &error));
        let signals = Signals([listen(SignalKind::terminate())?, listen(SignalKind::interrupt())?]);
        let (sender, exits) = mpsc::unbounded_channel();
        let tasks = Tasks { stopping: CancellationToken::new(), graceful: TaskTracker::new(), exits: sender };
        Ok(Self { tasks, exits, signals })
    }

    pub(crate) fn tasks(&self) -> &Tasks {
        &self.tasks
    }

    /// Waits for a signal or for a task to exit, then drains. A second signal ends the wait.
    pub(crate) async fn run(mut self, drain_timeout: Duration) -> Result<(), Fatal> {
        let exited = tokio::select! {
            exited = self.exits.recv() => exited,
            () = self.signals.next() => None,
        };
        info!("shutting down");
        self.tasks.stopping.cancel();
        self.tasks.graceful.close();
        tokio::select! {
            () = self.tasks.graceful.wait() => {}
            () = sleep(drain_timeout) => warn!("drain timed out"),
            () = self.signals.next() => std::process::exit(1),
        }
        match exited.or_else(|| self.exits.try_recv().ok()) {
            Some(name) => Err(Fatal::new(format!("the {name} task died"))),
            None => Ok(()),
        }
    }
}

struct Signals([Signal; 2]);

impl Signals {
    async fn next(&mut self) {
        let [terminate, interrupt] = &mut self.0;
        tokio::select! {
            _ = terminate.recv() => {}
            _ = interrupt.recv() => {}
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test]
    async fn a_task_that_ends_or_panics_fails_the_process_after_the_others_have_drained() {
        for panics in [false, true] {
            let supervisor = Supervisor::new().unwrap();
            let (stopping, drained) = (supervisor.tasks().stopping(), CancellationToken::new());
            supervisor.tasks().spawn_graceful("server", {
                let drained = drained.clone();
                async move {
                    stopping.cancelled().await;
                    drained.cancel();
                }
            });
            supervisor.tasks().spawn("watch", async move { assert!(!panics) });

            let error = supervisor.run(Duration::from_mins(1)).await.unwrap_err();
            assert_eq!(error.to_string(), "the watch task died");
            assert!(drained.is_cancelled());
        }
    }
}
