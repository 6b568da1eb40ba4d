//! The command's own side.

use std::{
    io::{self, Write},
    path::PathBuf,
};

use anyhow::Context;
use clap::{Args, ValueEnum};
use jiff::Timestamp;
use tokio::{
    io::{AsyncReadExt, AsyncWriteExt},
    net::UnixStream,
};

use super::{Request, report::Report, table};

#[derive(Debug, Args)]
pub(crate) struct InspectArgs {
    /// The Channel.
    #[arg(value_name = "NAMESPACE/NAME", value_parser = parse_channel)]
    channel: (String, String),

    /// List the parked events of this subscriber, oldest first, with their causes.
    #[arg(long, value_name = "SUBSCRIBER")]
    parked: Option<String>,

    /// The most parked events to list, up to 10000.
    #[arg(long, default_value_t = 100, value_name = "COUNT", value_parser = clap::value_parser!(u16).range(1..=10_000))]
    limit: u16,

    /// How to print.
    #[arg(short, long, value_enum, default_value_t = Output::Table)]
    output: Output,

    /// The controller's --inspect-socket. The default is the chart's.
    #[arg(long, default_value = "/run/quintet/inspect", value_name = "PATH")]
    socket: PathBuf,
}

#[derive(Clone, Copy, Debug, ValueEnum)]
enum Output {
    Table,
    Json,
}

impl InspectArgs {
    pub(crate) async fn run(self) -> anyhow::Result<()> {
        let answer = self.ask().await.map_err(|error| {
            let socket = self.socket.display();
            anyhow::Error::from(error).context(format!("cannot ask the controller at {socket}; run this in its pod"))
        })?;
        let report = answer.map_err(anyhow::Error::msg)?;
        let mut out = io::stdout();
        let written = match self.output {
            Output::Table => out.write_all(table::render(&report, Timestamp::now()).as_bytes()),
            Output::Json => {
                serde_json::to_writer_pretty(&out, &report).map_err(Into::into).and_then(|()| writeln!(out))
            }
        };
        written.context("cannot print the report")
    }

    async fn ask(&self) -> io::Result<Result<Report, String>> {
        let (namespace, channel) = self.channel.clone();
        let parked = self.parked.clone().map(|subscriber| (subscriber, self.limit.into()));
        let mut stream = UnixStream::connect(&self.socket).await?;
        stream.write_all(&serde_json::to_vec(&Request { namespace, channel, parked })?).await?;
        stream.shutdown().await?;
        let mut answer = Vec::new();
        stream.read_to_end(&mut answer).await?;
        Ok(serde_json::from_slice(&answer)?)
    }
}

fn parse_channel(text: &str) -> Result<(String, String), &'static str> {
    let (namespace, name) = text.trim().split_once('/').ok_or("expected NAMESPACE/NAME, such as shop/orders")?;
    Ok((namespace.to_owned(), name.to_owned()))
}
