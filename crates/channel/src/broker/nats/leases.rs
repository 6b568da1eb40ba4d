//! Acknowledges messages, and until then keeps JetStream from redelivering them.

use std::{
    collections::HashMap,
    sync::atomic::{AtomicU64, Ordering::Relaxed},
    time::Duration,
};

use async_nats::{Client, Subject, connection::State};
use bytes::Bytes;
use tokio::{
    sync::{mpsc, oneshot},
    time::{Instant, MissedTickBehavior, interval},
};

const ACK: &[u8] = b"+ACK";
/// Gives a message back after 50 ms. At once, it could go to the open pull of the very reader that is ending.
const NAK: &[u8] = br#"-NAK {"delay":50000000}"#;
const IN_PROGRESS: &[u8] = b"+WPI";

/// How often leases are looked over.
const TICK: Duration = Duration::from_millis(200);
/// The shortest ack wait, which leaves time for a renewal that is one tick late.
pub(super) const MIN_ACK_WAIT: Duration = Duration::from_secs(1);

/// A handle to the lease task. Its queue is unbounded, but holds at most two commands for each message in the process.
#[derive(Clone)]
pub(super) struct Leases(mpsc::UnboundedSender<Command>);

/// A command for the lease task. Each lease has a number of its own, since one message can be held twice.
enum Command {
    Hold(u64, Held),
    Settle(u64, &'static [u8]),
    Flush(oneshot::Sender<()>),
    /// Asks for the sequences of the messages whose reply subjects contain this text.
    List(String, oneshot::Sender<Vec<u64>>),
}

struct Held {
    reply: Subject,
    sequence: u64,
    due: Instant,
    period: Duration,
}

impl Leases {
    /// Returns the handle and its task, which never ends and must run for as long as the broker is used.
    pub(super) fn new(client: Client) -> (Self, impl Future<Output = ()> + use<>) {
        let (sender, commands) = mpsc::unbounded_channel();
        (Self(sender), keep(client, commands))
    }

    pub(super) fn hold(&self, reply: Subject, sequence: u64, ack_wait: Duration) -> AckLease {
        static COUNT: AtomicU64 = AtomicU64::new(0);
        let (number, period) = (COUNT.fetch_add(1, Relaxed), ack_wait / 3);
        self.command(Command::Hold(number, Held { reply, sequence, due: Instant::now() + period, period }));
        AckLease { leases: self.clone(), number, payload: NAK }
    }

    /// Waits until every earlier acknowledgement has left the process.
    pub(super) async fn flush(&self) {
        let (done, flushed) = oneshot::channel();
        self.command(Command::Flush(done));
        let _ = flushed.await;
    }

    /// The sequences of the messages of one consumer that this process holds.
    pub(super) async fn held(&self, stream: &str, consumer: &str) -> Vec<u64> {
        let (answer, sequences) = oneshot::channel();
        self.command(Command::List(format!(".{stream}.{consumer}."), answer));
        sequences.await.unwrap_or_default()
    }

    fn command(&self, command: Command) {
        // The task is gone only when the process is, and then every lease runs out by itself.
        let _ = self.0.send(command);
    }
}

/// Keeps one message leased. Dropping it gives the message back.
pub(super) struct AckLease {
    leases: Leases,
    number: u64,
    payload: &'static [u8],
}

impl AckLease {
    pub(super) fn ack(mut self) {
        self.payload = ACK;
    }
}

impl Drop for AckLease {
    fn drop(&mut self) {
        self.leases.command(Command::Settle(self.number, self.payload));
    }
}

async fn keep(client: Client, mut commands: mpsc::UnboundedReceiver<Command>) {
    // Whatever is lost on the way leads to a redelivery, which at-least-once allows.
    let send = async |reply, payload| drop(client.publish(reply, Bytes::from_static(payload)).await);
    let mut held = HashMap::<u64, Held>::new();
    let mut ticks = interval(TICK);
    ticks.set_missed_tick_behavior(MissedTickBehavior::Delay);
    loop {
        tokio::select! {
            biased;
            _ = ticks.tick(), if !held.is_empty() => {
                let (now, connected) = (Instant::now(), client.connection_state() == State::Connected);
                for lease in held.values_mut().filter(|lease| connected && lease.due <= now) {
                    lease.due = now + lease.period;
                    send(lease.reply.clone(), IN_PROGRESS).await;
                }
            }
            command = commands.recv() => match command {
                Some(Command::Hold(number, lease)) => drop(held.insert(number, lease)),
                Some(Command::Settle(number, payload)) => {
                    if let Some(lease) = held.remove(&number) {
                        send(lease.reply, payload).await;
                    }
                }
                Some(Command::Flush(done)) => drop((client.flush().await, done)),
                Some(Command::List(part, answer)) => {
                    let matching = held.values().filter(|lease| lease.reply.contains(&part));
                    let _ = answer.send(matching.map(|lease| lease.sequence).collect());
                }
                None => std::future::pending().await,
            },
        }
    }
}
