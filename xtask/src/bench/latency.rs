//! The time from a producer to a subscriber at a low rate. Both are bare sockets, as nginx's log has only milliseconds.

use std::{
    io::{self, BufRead, BufReader, Write},
    net::{Ipv4Addr, TcpListener, TcpStream},
    sync::mpsc::{Receiver, Sender, channel},
    thread,
    time::{Duration, Instant},
};

use anyhow::{Context, Result, ensure};
use http::Uri;

use super::{producer::Producers, report::Column};

/// Events a second.
pub(super) const RATE: u32 = 250;
const ROUND_SECONDS: u32 = 3;
/// The last byte of each event's data, which no header has.
const END: u8 = 0;
const DEADLINE: Duration = Duration::from_secs(10);

/// Answers 202, and tells when each event has arrived.
pub(super) struct Subscriber {
    pub(super) address: String,
    arrivals: Receiver<Instant>,
}

impl Subscriber {
    pub(super) fn start() -> Result<Self> {
        let (listener, (sender, arrivals)) = (TcpListener::bind((Ipv4Addr::LOCALHOST, 0))?, channel());
        let address = listener.local_addr()?.to_string();
        thread::spawn(move || {
            for stream in listener.incoming().flatten() {
                let sender = sender.clone();
                thread::spawn(move || serve(&stream, &sender));
            }
        });
        Ok(Self { address, arrivals })
    }
}

fn serve(mut stream: &TcpStream, arrivals: &Sender<Instant>) -> io::Result<()> {
    let mut reader = BufReader::new(stream);
    while reader.skip_until(END)? > 0 && arrivals.send(Instant::now()).is_ok() {
        stream.write_all(b"HTTP/1.1 202 Accepted\r\ncontent-length: 0\r\n\r\n")?;
    }
    Ok(())
}

/// Gives each way this many rounds in turn. It blocks.
pub(super) fn alternate<const N: usize>(
    rounds: usize,
    subscriber: &Subscriber,
    ways: [(&str, Producers); N],
) -> Result<[Column; N]> {
    let mut waits = [(); N].map(|()| Vec::new());
    for _ in 0..rounds {
        for ((name, producers), waits) in ways.iter().zip(&mut waits) {
            waits.extend(round(producers, subscriber).with_context(|| format!("through {name}"))?);
        }
    }
    let mut columns = ways.map(|(name, _)| Column::new(name));
    for (column, waits) in columns.iter_mut().zip(waits) {
        column.latencies("From producer to subscriber", waits);
    }
    Ok(columns)
}

fn round(Producers { url, token, bytes, .. }: &Producers, subscriber: &Subscriber) -> Result<Vec<Duration>> {
    let url: Uri = url.parse()?;
    let host = url.authority().context("the URL has no host")?.as_str();
    let authorization = token.as_ref().map(|token| format!("authorization: Bearer {token}\r\n")).unwrap_or_default();
    let request = format!(
        "POST {} HTTP/1.1\r\nhost: {host}\r\n{authorization}ce-specversion: 1.0\r\nce-id: 1\r\nce-source: bench\r\n\
         ce-type: com.example.bench\r\ncontent-length: {bytes}\r\n\r\n{}{}",
        url.path(),
        "x".repeat(bytes - 1),
        char::from(END),
    );
    let stream = TcpStream::connect(host)?;
    stream.set_read_timeout(Some(DEADLINE))?;
    let (mut lines, started, mut waits) = (BufReader::new(&stream).lines(), Instant::now(), Vec::new());
    for number in 0..RATE * ROUND_SECONDS {
        thread::sleep((Duration::from_secs(1) * number / RATE).saturating_sub(started.elapsed()));
        let sent = Instant::now();
        (&stream).write_all(request.as_bytes())?;
        let status = lines.next().context("the connection was closed")??;
        ensure!(status.contains(" 202 "), "the answer was {status}");
        while lines.next().transpose()?.is_some_and(|header| !header.is_empty()) {}
        waits.push(subscriber.arrivals.recv_timeout(DEADLINE).context("an event was not delivered")? - sent);
    }
    Ok(waits)
}
