//! The commands' end of the socket.

use std::{
    io::{BufRead, BufReader, Lines, Write},
    net::Shutdown,
    os::unix::net::UnixStream,
    path::Path,
};

use anyhow::{Context, bail};

use super::protocol::{Answer, Request};

/// The answers to one request.
pub(super) struct Answers(Lines<BufReader<UnixStream>>);

impl Answers {
    pub(super) fn to(request: &Request, socket: &Path) -> anyhow::Result<Self> {
        let ask = || {
            let mut stream = UnixStream::connect(socket)?;
            stream.write_all(&serde_json::to_vec(request)?)?;
            stream.shutdown(Shutdown::Write).map(|()| Self(BufReader::new(stream).lines()))
        };
        ask().with_context(|| format!("cannot ask the controller at {}; run this in its pod", socket.display()))
    }

    /// The next answer, which is neither the end nor a failure.
    pub(super) fn next(&mut self) -> anyhow::Result<Option<Answer>> {
        let line = self.0.next().context("the controller has stopped answering, so this is not all")??;
        match serde_json::from_str(&line).context("the controller's answer is cut short")? {
            Answer::End => Ok(None),
            Answer::Failed(cause) => bail!(cause),
            answer => Ok(Some(answer)),
        }
    }
}
