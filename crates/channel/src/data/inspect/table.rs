//! Answers as text for a terminal. All of it is pure.

use std::fmt::Write;

use jiff::{SignedDuration, Timestamp};

use super::protocol::{Delivery, EventState, FoundEvent, SubscriberReport};

pub(super) const EVENT_COLUMNS: [&str; 8] =
    ["STORED", "ID", "SOURCE", "TYPE", "SUBJECT", "SUBSCRIBER", "STATE", "DETAIL"];
const SUBSCRIBER_COLUMNS: [&str; 8] =
    ["CHANNEL", "SUBSCRIBER", "STATE", "BACKLOG", "OLDEST", "PARKED", "DROPPED", "LAST FAILURE"];
const NONE: &str = "-";
const UNKNOWN: &str = "?";
/// How much text is lined up before it is printed.
const BLOCK_BYTES: usize = 256 << 10;

/// Lines up its columns block by block, so that any number of rows can be printed.
pub(super) struct Table {
    widths: Vec<usize>,
    rows: Vec<Vec<String>>,
    bytes: usize,
}

impl Table {
    pub(super) fn new(header: &[&str]) -> Self {
        let mut table = Self { widths: vec![0; header.len()], rows: Vec::new(), bytes: 0 };
        table.push(header);
        table
    }

    /// Adds a row. Its last cell may have any width.
    pub(super) fn push(&mut self, cells: impl IntoIterator<Item = impl AsRef<str>>) {
        let row: Vec<_> = cells.into_iter().map(|cell| printable(cell.as_ref())).collect();
        for (width, cell) in self.widths.iter_mut().zip(&row).take(row.len().saturating_sub(1)) {
            *width = cell.chars().count().max(*width);
        }
        self.bytes += row.iter().map(String::len).sum::<usize>();
        self.rows.push(row);
    }

    pub(super) fn push_event(&mut self, event: FoundEvent, now: Timestamp) {
        let FoundEvent { stored, id, source, type_, subject, deliveries, whole } = event;
        let (stored, subject) = (format!("{stored:.0}"), if subject.is_empty() { NONE } else { &subject });
        for delivery in deliveries {
            let state = format!("{:?}", delivery.state).to_lowercase();
            self.push([&stored, &id, &source, &type_, subject, &delivery.subscriber, &state, &detail(&delivery, now)]);
        }
        if let Some(whole) = whole {
            self.push([format!("    {}", whole.data)]);
        }
    }

    pub(super) fn is_long(&self) -> bool {
        self.bytes >= BLOCK_BYTES
    }

    /// The rows that have been added since the last call.
    pub(super) fn take(&mut self) -> String {
        self.bytes = 0;
        let line = |row: Vec<String>| {
            let cells: Vec<_> = row.iter().zip(&self.widths).map(|(cell, &width)| format!("{cell:width$}")).collect();
            format!("{}\n", cells.join("   ").trim_end())
        };
        std::mem::take(&mut self.rows).into_iter().map(line).collect()
    }
}

fn detail(Delivery { state, attempts, due, cause, answer, .. }: &Delivery, now: Timestamp) -> String {
    let next = match due {
        Some(due) if *due > now => format!(", next in {}", span(now, *due)),
        Some(_) => ", next is due".to_owned(),
        None => String::new(),
    };
    match (state, attempts) {
        (EventState::Parked, _) if answer.is_empty() => cause.clone(),
        (EventState::Parked, _) => format!("{cause}: {answer}"),
        (EventState::Waiting, 1) => format!("1 failed attempt{next}"),
        (EventState::Waiting, _) => format!("{attempts} failed attempts{next}"),
        _ => NONE.to_owned(),
    }
}

/// The Channels get a column unless all rows are of the one that was `asked` for.
pub(super) fn subscribers(reports: &[SubscriberReport], asked: Option<&str>, now: Timestamp) -> String {
    let skipped = usize::from(asked.is_some_and(|asked| reports.iter().all(|report| report.channel == asked)));
    let mut table = Table::new(&SUBSCRIBER_COLUMNS[skipped..]);
    for report in reports {
        table.push(&subscriber_row(report, now)[skipped..]);
    }
    for line in reports.iter().filter(|_| asked.is_some()).flat_map(actions) {
        table.push([line]);
    }
    table.take()
}

fn subscriber_row(report: &SubscriberReport, now: Timestamp) -> [String; 8] {
    let count = |count: Option<u64>| count.map_or(UNKNOWN.to_owned(), |count| count.to_string());
    let oldest = match report.oldest {
        Some(oldest) => span(oldest, now),
        None if report.backlog == Some(0) => NONE.to_owned(),
        None => UNKNOWN.to_owned(),
    };
    let failure = match (&report.last_failure, report.last_failure_time) {
        (Some(cause), Some(time)) => format!("{} ago: {cause}", span(time, now)),
        (cause, _) => cause.as_deref().unwrap_or(NONE).to_owned(),
    };
    [
        report.channel.clone(),
        if report.name.is_empty() { NONE } else { &report.name }.to_owned(),
        format!("{:?}", report.state),
        count(report.backlog),
        oldest,
        count(report.parked),
        report.dropped.to_string(),
        failure,
    ]
}

/// A line for the last redrive, replay and discard that has a count.
fn actions(SubscriberReport { name, done, .. }: &SubscriberReport) -> impl Iterator<Item = String> {
    let left = done.still_parked.map(|left| format!(", and left {left} parked")).unwrap_or_default();
    let actions = [
        ("redriveBefore", &done.redriven_before, "sent", done.redriven_events, left),
        ("replayFrom", &done.replayed_from, "selected", done.replayed_events, String::new()),
        ("discardBefore", &done.discarded_before, "dropped", done.discarded_events, String::new()),
    ];
    actions.into_iter().filter_map(move |(option, time, verb, count, rest)| {
        Some(format!("{name}: {option} {} {verb} {}{rest}", time.as_ref()?, count?))
    })
}

fn span(from: Timestamp, to: Timestamp) -> String {
    format!("{:#}", SignedDuration::from_secs(to.duration_since(from).as_secs().max(0))).replace(' ', "")
}

/// Whether a character could move a terminal's cursor, turn its text round, or hide in it.
fn is_unprintable(character: char) -> bool {
    !matches!(character, ' '..='~') && character.escape_debug().len() > 1
}

/// Tenants' text, with what is unprintable escaped as in Rust.
pub(super) fn printable(text: &str) -> String {
    escape(text, |escaped, character| escaped.extend(character.escape_debug()))
}

/// The same for JSON, which stays valid and means the same.
pub(super) fn escape_json(json: &str) -> String {
    escape(json, |escaped, character| match character {
        '\n' => escaped.push(character),
        _ => character.encode_utf16(&mut [0; 2]).iter().for_each(|unit| write!(escaped, "\\u{unit:04x}").unwrap_or(())),
    })
}

fn escape(text: &str, write: impl Fn(&mut String, char)) -> String {
    let mut escaped = String::with_capacity(text.len());
    for character in text.chars() {
        if is_unprintable(character) { write(&mut escaped, character) } else { escaped.push(character) }
    }
    escaped
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::{super::protocol::SubscriberState, *};

    #[test]
    fn columns_line_up_and_what_is_unknown_differs_from_none() {
        let (then, now) = (Timestamp::UNIX_EPOCH, Timestamp::UNIX_EPOCH + SignedDuration::from_millis(754_321));
        let failing = SubscriberReport {
            name: "billing".to_owned(),
            state: SubscriberState::Failing,
            backlog: Some(1200),
            oldest: Some(then),
            parked: Some(3),
            dropped: 2,
            last_failure: Some("billing answered\u{1b}503".to_owned()),
            last_failure_time: Some(now),
            ..SubscriberReport::default()
        };
        let unknown = SubscriberReport { name: "audit".to_owned(), ..SubscriberReport::default() };
        assert_eq!(
            subscribers(&[failing, unknown], Some(""), now),
            "SUBSCRIBER   STATE      BACKLOG   OLDEST   PARKED   DROPPED   LAST FAILURE\n\
             billing      Failing    1200      12m34s   3        2         0s ago: billing answered\\u{1b}503\n\
             audit        NotReady   ?         ?        ?        0         -\n"
        );
    }

    #[test]
    fn only_what_is_unprintable_is_escaped() {
        assert_eq!(printable("größe \"1\"\r\u{9b}\u{202e}"), r#"größe "1"\r\u{9b}\u{202e}"#);
    }

    proptest! {
        #![proptest_config(testkit::seeded())]

        #[test]
        fn escaped_json_means_the_same_and_is_printable(characters in any::<Vec<char>>()) {
            let text = String::from_iter(characters);
            let escaped = escape_json(&serde_json::to_string(&text).unwrap());
            prop_assert!(!escaped.contains(is_unprintable) && !printable(&text).contains(is_unprintable));
            prop_assert_eq!(serde_json::from_str::<String>(&escaped).unwrap(), text);
        }
    }
}
