//! Picks one request out of a run.

use std::sync::{Arc, OnceLock};

use http::Method;
use testkit::{CancellationToken, Context, Exchange, Proxy, Result, Verdict, eventually};

use crate::harness::{Clean, Key, Kind, Replica};

/// The requests that a trap counts. None counts Events or the Lease.
#[derive(Clone, Copy)]
pub(super) enum Prey {
    Request,
    Write,
    /// A write to an object that exists.
    Change,
}

impl Prey {
    pub(super) fn count(self, clean: &Clean) -> usize {
        clean.exchanges.iter().filter(|it| self.includes(&it.method, &it.target)).count()
    }

    fn includes(self, method: &Method, target: &str) -> bool {
        match self {
            Self::Request => Replica::is_write(&Method::PATCH, target),
            Self::Write => Replica::is_write(method, target),
            Self::Change => Replica::is_write(method, target) && method != Method::POST,
        }
    }
}

#[derive(Clone)]
pub(super) struct Caught {
    pub(super) method: Method,
    pub(super) path: String,
}

impl Caught {
    pub(super) fn object(&self, kinds: &[Kind]) -> Result<Key> {
        let key = kinds.iter().find_map(|&kind| Some((kind, kind.name_in(&self.path)?.to_owned())));
        key.with_context(|| format!("{} is of no kind of the scenario", self.path))
    }
}

pub(super) struct Trap {
    caught: Arc<OnceLock<Caught>>,
    released: CancellationToken,
}

impl Trap {
    /// Gives the request at `position` the `verdict`, and all after it the verdict `afterwards`.
    pub(super) fn set(proxy: &Proxy, prey: Prey, position: usize, verdict: Verdict, afterwards: Verdict) -> Self {
        let (caught, mut passed) = (Arc::new(OnceLock::new()), 0);
        let trap = Self { caught: Arc::clone(&caught), released: CancellationToken::new() };
        proxy.intercept(move |request| {
            if caught.get().is_some() {
                return afterwards.clone();
            }
            passed += usize::from(prey.includes(&request.method, request.uri.path()));
            if passed <= position {
                return Verdict::Pass;
            }
            caught.get_or_init(|| Caught { method: request.method.clone(), path: request.uri.path().to_owned() });
            verdict.clone()
        });
        trap
    }

    /// Holds the request at `position` until [`Self::release`].
    pub(super) fn hold(proxy: &Proxy, prey: Prey, position: usize) -> Self {
        let released = CancellationToken::new();
        let trap = Self::set(proxy, prey, position, Verdict::HoldUntil(released.clone()), Verdict::Pass);
        Self { released, ..trap }
    }

    pub(super) fn caught(&self) -> Option<Caught> {
        self.caught.get().cloned()
    }

    /// Lets the held request go on, and waits for its end.
    pub(super) async fn release(&self, proxy: &Proxy) -> Result<Exchange> {
        self.released.cancel();
        ended(proxy).await
    }
}

/// Waits until the request that was held, or whose reply was lost, is over.
pub(super) async fn ended(proxy: &Proxy) -> Result<Exchange> {
    let was_trapped = |it: &Exchange| matches!(it.verdict, Verdict::HoldUntil(_) | Verdict::LoseReply);
    eventually(async || proxy.exchanges().into_iter().find(was_trapped).context("the request is still under way")).await
}
