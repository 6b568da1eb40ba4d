//! The two commands: their flags, and what they print.

use std::{
    io::{self, BufWriter, IsTerminal, Write},
    path::PathBuf,
};

use anyhow::bail;
use clap::{Args, ValueEnum};
use jiff::Timestamp;
use reconcile_core::service::parse_duration;
use serde::Deserialize;
use serde_json::json;

use super::{
    client::Answers,
    protocol::{Answer, EventState, FoundEvent, Name, Query, Request},
    table::{self, Table, escape_json, printable},
};
use crate::api::Filter;

/// Moves a terminal's cursor to the start of its line, and erases that.
const ERASE_LINE: &str = "\r\x1b[K";

#[derive(Debug, Args)]
pub(crate) struct InspectArgs {
    /// A Channel or a Kyma Subscription. Without one, every Channel is listed, worst first.
    #[arg(value_name = "NAMESPACE/NAME", value_parser = parse_name)]
    name: Option<Name>,

    /// List the parked events of this subscriber, oldest first, with their causes.
    #[arg(long, value_name = "SUBSCRIBER", requires = "name")]
    parked: Option<String>,

    /// The most parked events to list, up to 10000.
    #[arg(long, default_value_t = 100, value_name = "COUNT", value_parser = clap::value_parser!(u16).range(1..=10_000))]
    limit: u16,

    #[command(flatten)]
    common: Common,
}

#[derive(Debug, Args)]
pub(crate) struct EventsArgs {
    /// A Channel or a Kyma Subscription.
    #[arg(value_name = "NAMESPACE/NAME", value_parser = parse_name)]
    name: Name,

    /// Only the events with this id.
    #[arg(long, allow_hyphen_values = true)]
    id: Option<String>,

    /// Only the events with this subject.
    #[arg(long)]
    subject: Option<String>,

    /// Only the events of this type.
    #[arg(long = "type", value_name = "TYPE")]
    type_: Option<String>,

    /// Only this subscriber.
    #[arg(long, value_name = "NAME")]
    subscriber: Option<String>,

    /// Only these states.
    #[arg(long, value_enum, value_delimiter = ',', ignore_case = true)]
    state: Vec<EventState>,

    /// Only the events that were stored since this time, or this long ago, such as 90m.
    #[arg(long, value_name = "TIME", value_parser = parse_since)]
    since: Option<Timestamp>,

    /// Only the events that pass this filter or list of filters, as YAML or JSON. It may be repeated.
    #[arg(long, allow_hyphen_values = true, value_parser = parse_filters)]
    filter: Vec<Vec<Filter>>,

    /// Show each event's data too. JSON always has it.
    #[arg(long)]
    data: bool,

    #[command(flatten)]
    common: Common,
}

#[derive(Debug, Args)]
struct Common {
    /// How to print.
    #[arg(short, long, value_enum, ignore_case = true, default_value_t = Output::Table)]
    output: Output,

    /// The controller's --inspect-socket. The default is the chart's.
    #[arg(long, default_value = "/run/quintet/inspect", value_name = "PATH")]
    socket: PathBuf,
}

#[derive(Clone, Copy, Debug, PartialEq, ValueEnum)]
enum Output {
    Table,
    Json,
}

impl InspectArgs {
    pub(crate) fn run(self) -> anyhow::Result<()> {
        let (field, request) = match (self.name.clone(), self.parked.clone()) {
            (Some(name), Some(subscriber)) => return self.list_parked(name, subscriber),
            (Some(name), None) => ("subscribers", Request::Subscribers(name)),
            (None, _) => ("channels", Request::Channels),
        };
        let Some(Answer::Subscribers(reports)) = Answers::to(&request, &self.common.socket)?.next()? else {
            bail!("the controller has sent no report");
        };
        let asked = self.name.map(|(namespace, name)| format!("{namespace}/{name}"));
        self.common.print(&json!({ field: reports }), &table::subscribers(&reports, asked.as_deref(), Timestamp::now()))
    }

    fn list_parked(&self, name: Name, subscriber: String) -> anyhow::Result<()> {
        let query = Query { subscriber: Some(subscriber), states: vec![EventState::Parked], ..Query::default() };
        let mut answers = Answers::to(&Request::Events(name, query), &self.common.socket)?;
        let (mut table, mut objects) = (Table::new(&["PARKED AT", "ID", "SOURCE", "TYPE", "CAUSE"]), Vec::new());
        while objects.len() < self.limit.into() {
            match answers.next()? {
                Some(Answer::Event(event)) => {
                    let FoundEvent { id, source, type_, mut deliveries, .. } = *event;
                    let parked = deliveries.pop().unwrap_or_default();
                    let (at, cause) = (parked.parked_at.unwrap_or_default(), parked.cause);
                    objects.push(json!({ "parkedAt": at, "id": id, "source": source, "type": type_, "cause": cause }));
                    table.push([format!("{at:.0}"), id, source, type_, cause]);
                }
                Some(Answer::Unsearched(what)) => eprintln!("not searched: {}", printable(&what)),
                Some(_) => {}
                None => break,
            }
        }
        self.common.print(&json!({ "parked": objects }), &table.take())
    }
}

impl Common {
    fn print(&self, json: &serde_json::Value, table: &str) -> anyhow::Result<()> {
        let written = match self.output {
            Output::Table => write!(io::stdout(), "{table}"),
            Output::Json => writeln!(io::stdout(), "{}", escape_json(&format!("{json:#}"))),
        };
        until_the_pipe_closes(written.map_err(Into::into))
    }
}

impl EventsArgs {
    pub(crate) fn run(self) -> anyhow::Result<()> {
        let attributes = [("id", &self.id), ("subject", &self.subject), ("type", &self.type_)];
        let exact = |(name, value): (&str, &Option<String>)| {
            Some(Filter([("exact".to_owned(), json!({ name: value.as_ref()? }))].into()))
        };
        let query = Query {
            filters: self.filter.concat().into_iter().chain(attributes.into_iter().filter_map(exact)).collect(),
            subscriber: self.subscriber,
            states: self.state,
            since: self.since,
            wants_whole_events: self.data || self.common.output == Output::Json,
        };
        let answers = Answers::to(&Request::Events(self.name, query), &self.common.socket)?;
        until_the_pipe_closes(print_events(answers, self.common.output))
    }
}

/// Prints events as they come. Standard error gets the progress, what was not searched, and the counts.
fn print_events(mut answers: Answers, output: Output) -> anyhow::Result<()> {
    let (mut out, mut table) = (BufWriter::new(io::stdout().lock()), Table::new(&table::EVENT_COLUMNS));
    let (mut found, mut searched, mut unsearched) = (0, 0, Vec::new());
    let erase = if io::stderr().is_terminal() { ERASE_LINE } else { "" };
    while let Some(answer) = answers.next()? {
        eprint!("{erase}");
        match (answer, output) {
            (Answer::Event(event), Output::Table) => {
                table.push_event(*event, Timestamp::now());
                found += 1;
            }
            (Answer::Event(event), Output::Json) => {
                let Some(whole) = event.whole else { continue };
                // Line ends can stand only between JSON's tokens.
                let line = escape_json(&whole.json.replace(['\r', '\n', '\t'], " "));
                write!(out, "{}\n{line}", if found == 0 { '[' } else { ',' })?;
                found += 1;
            }
            (Answer::Progress(count), _) => {
                searched = count;
                if found > 0 && output == Output::Table {
                    write!(out, "{}", table.take()).and_then(|()| out.flush())?;
                }
                if !erase.is_empty() {
                    eprint!("events searched: {searched}");
                }
            }
            (Answer::Unsearched(what), _) => unsearched.push(what),
            _ => {}
        }
        if table.is_long() {
            write!(out, "{}", table.take())?;
        }
    }
    if output == Output::Json {
        writeln!(out, "{}", if found == 0 { "[]" } else { "\n]" })?;
    }
    out.flush()?;
    eprintln!("{erase}events searched: {searched}{}", if found == 0 { "; none was found" } else { "" });
    for what in unsearched {
        eprintln!("not searched: {}", printable(&what));
    }
    Ok(())
}

/// A reader such as `head` may close its end early, which is no failure.
fn until_the_pipe_closes(printed: anyhow::Result<()>) -> anyhow::Result<()> {
    match printed {
        Err(error) if error.downcast_ref().map(io::Error::kind) == Some(io::ErrorKind::BrokenPipe) => Ok(()),
        printed => printed,
    }
}

fn parse_name(text: &str) -> Result<Name, &'static str> {
    let (namespace, name) = text.trim().split_once('/').ok_or("expected NAMESPACE/NAME, such as shop/orders")?;
    Ok((namespace.to_owned(), name.to_owned()))
}

fn parse_since(text: &str) -> Result<Timestamp, &'static str> {
    let ago = || Timestamp::now().checked_sub(parse_duration(text).ok()?).ok();
    let time = text.trim().parse().ok().or_else(ago);
    time.ok_or("expected a duration such as 90m, or a time with its zone, such as 2026-12-01T08:00:00Z")
}

fn parse_filters(text: &str) -> Result<Vec<Filter>, String> {
    #[derive(Deserialize)]
    #[serde(untagged, expecting = "expected a filter such as 'prefix: {type: order.}', or a list of them")]
    enum Written {
        One(Filter),
        List(Vec<Filter>),
    }
    match serde_saphyr::from_str(text).map_err(|error| error.without_snippet().to_string())? {
        Written::One(filter) => Ok(vec![filter]),
        Written::List(filters) => Ok(filters),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_filter_is_one_or_a_list_in_yaml_or_json() {
        for text in ["exact: {id: 7}", "[exact: {id: 7}]", "- exact:\r\n    id: 7\r\n", r#"{"exact":{"id":7}}"#] {
            assert_eq!(json!(parse_filters(text).unwrap()), json!([{ "exact": { "id": 7 } }]), "{text}");
        }
        assert!(parse_filters("type = 'a'").unwrap_err().contains("expected a filter"));
    }

    #[test]
    fn since_is_a_duration_or_a_time_with_its_zone() {
        assert_eq!(parse_since(" 1970-01-01T01:00:00+01:00"), Ok(Timestamp::UNIX_EPOCH));
        assert!(parse_since("90m").unwrap() < parse_since("1h").unwrap());
        assert!(parse_since("2026-12-01 08:00").is_err());
    }
}
