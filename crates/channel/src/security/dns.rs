//! DNS look-ups that hold up nothing else when they hang.
//!
//! The system's resolver blocks and cannot be cancelled. On tokio's blocking pool, the attempts to reach one
//! name would soon take every thread. Here they share one look-up, on a thread of its own.

use std::{collections::BTreeMap, io, net::IpAddr, thread};

use dns_lookup::{AddrInfoHints, SockType, getaddrinfo};
use futures::future::{FutureExt, Shared};
use parking_lot::Mutex;
use tokio::sync::oneshot;

/// What a name resolves to.
#[derive(Clone, Debug, Default)]
pub(crate) struct Resolved {
    /// The name at the end of the search path and of every alias.
    pub canonical_name: String,
    pub addresses: Vec<IpAddr>,
}

type Answer = Shared<oneshot::Receiver<Result<Resolved, String>>>;

const MAX_PENDING: usize = 1024;
static PENDING: Mutex<BTreeMap<String, Answer>> = Mutex::new(BTreeMap::new());

pub(crate) async fn lookup(host: &str) -> io::Result<Resolved> {
    let answer = start(host, resolve)?;
    answer.await.map_err(io::Error::other)?.map_err(io::Error::other)
}

fn resolve(host: &str) -> io::Result<Resolved> {
    let hints =
        AddrInfoHints { flags: libc::AI_CANONNAME, socktype: SockType::Stream.into(), ..AddrInfoHints::default() };
    let found: Vec<_> = getaddrinfo(Some(host), None, Some(hints))?.collect::<io::Result<_>>()?;
    let addresses = found.iter().map(|one| one.sockaddr.ip()).collect();
    Ok(Resolved { canonical_name: found.into_iter().find_map(|one| one.canonname).unwrap_or_default(), addresses })
}

/// Joins the look-up of `host` that is under way, or starts one.
fn start(host: &str, resolve: fn(&str) -> io::Result<Resolved>) -> io::Result<Answer> {
    let mut pending = PENDING.lock();
    if let Some(answer) = pending.get(host) {
        return Ok(answer.clone());
    }
    if pending.len() >= MAX_PENDING {
        return Err(io::Error::other(format!("{MAX_PENDING} other names are being looked up")));
    }
    let ((sender, receiver), name) = (oneshot::channel(), host.to_owned());
    thread::Builder::new().spawn(move || {
        let answer = resolve(&name).map_err(|error| error.to_string());
        PENDING.lock().remove(&name);
        drop(sender.send(answer));
    })?;
    Ok(pending.entry(host.to_owned()).or_insert(receiver.shared()).clone())
}

#[cfg(test)]
mod tests {
    use std::sync::{
        Barrier,
        atomic::{AtomicUsize, Ordering},
    };

    use super::*;

    #[tokio::test]
    async fn a_name_that_hangs_takes_one_thread_and_holds_up_no_other() {
        static STARTED: AtomicUsize = AtomicUsize::new(0);
        static RELEASE: Barrier = Barrier::new(2);
        let hang = |_: &str| {
            STARTED.fetch_add(1, Ordering::Relaxed);
            RELEASE.wait();
            Err(io::Error::other("timed out"))
        };
        // Callers give up, as a connect timeout makes them.
        for _ in 0..2000 {
            assert!(start("hangs.invalid", hang).unwrap().now_or_never().is_none());
        }
        let waiting = start("hangs.invalid", hang).unwrap();
        assert!(lookup("localhost").await.unwrap().addresses[0].is_loopback());

        RELEASE.wait();
        assert_eq!(waiting.await.unwrap().unwrap_err(), "timed out");
        assert_eq!(STARTED.load(Ordering::Relaxed), 1);
        let again = start("hangs.invalid", |_| Ok(Resolved::default())).unwrap();
        assert!(again.await.unwrap().is_ok(), "the failure was kept");
    }
}
