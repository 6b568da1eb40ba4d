//! The controller's end of one connection.

use std::{io, time::Duration};

use tokio::{
    io::{AsyncReadExt, AsyncWriteExt, BufWriter},
    net::UnixStream,
    time::timeout,
};

use super::protocol::{Answer, Request};

const MAX_REQUEST_BYTES: u64 = 1 << 20;
/// How long a client may keep the controller waiting, as one does whose output goes to a pager.
const PATIENCE: Duration = Duration::from_mins(1);

pub(super) struct Answering(BufWriter<UnixStream>);

impl Answering {
    pub(super) async fn accept(mut stream: UnixStream) -> io::Result<(Request, Self)> {
        let mut request = Vec::new();
        timeout(PATIENCE, (&mut stream).take(MAX_REQUEST_BYTES).read_to_end(&mut request)).await??;
        Ok((serde_json::from_slice(&request)?, Self(BufWriter::with_capacity(64 << 10, stream))))
    }

    /// Events are gathered, and go with the next answer of another kind at the latest.
    pub(super) async fn send(&mut self, answer: &Answer) -> io::Result<()> {
        let mut line = serde_json::to_vec(answer)?;
        line.push(b'\n');
        let written = async {
            self.0.write_all(&line).await?;
            if matches!(answer, Answer::Event(_)) { Ok(()) } else { self.0.flush().await }
        };
        timeout(PATIENCE, written).await?
    }
}
