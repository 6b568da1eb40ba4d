//! A report as a table for people. All of it is pure.

use jiff::{SignedDuration, Timestamp};

use super::report::{ParkedEvent, Report, SubscriberReport};

const NONE: &str = "-";
const UNKNOWN: &str = "?";

pub(super) fn render(report: &Report, now: Timestamp) -> String {
    match report {
        Report::Subscribers(subscribers) => aligned(
            ["SUBSCRIBER", "STATE", "BACKLOG", "OLDEST", "PARKED", "DROPPED", "LAST FAILURE"],
            subscribers.iter().map(|subscriber| subscriber_row(subscriber, now)),
        ),
        Report::Parked(events) => {
            aligned(["PARKED AT", "ID", "SOURCE", "TYPE", "CAUSE"], events.iter().map(parked_row))
        }
    }
}

fn subscriber_row(report: &SubscriberReport, now: Timestamp) -> [String; 7] {
    let count = |count: Option<u64>| count.map_or(UNKNOWN.to_owned(), |count| count.to_string());
    let oldest = match report.oldest {
        Some(oldest) => age(oldest, now),
        None if report.backlog == Some(0) => NONE.to_owned(),
        None => UNKNOWN.to_owned(),
    };
    let failure = match (&report.last_failure, report.last_failure_time) {
        (Some(cause), Some(time)) => format!("{} ago: {cause}", age(time, now)),
        (cause, _) => cause.as_deref().unwrap_or(NONE).to_owned(),
    };
    [
        report.name.clone(),
        format!("{:?}", report.state),
        count(report.backlog),
        oldest,
        count(report.parked),
        report.dropped.to_string(),
        failure,
    ]
}

fn parked_row(ParkedEvent { parked_at, id, source, type_, cause }: &ParkedEvent) -> [String; 5] {
    [format!("{parked_at:.0}"), id.clone(), source.clone(), type_.clone(), cause.clone()]
}

fn age(since: Timestamp, now: Timestamp) -> String {
    format!("{:#}", SignedDuration::from_secs(now.duration_since(since).as_secs().max(0))).replace(' ', "")
}

fn aligned<const N: usize>(header: [&str; N], rows: impl Iterator<Item = [String; N]>) -> String {
    // Producers choose this text, and it goes to a terminal.
    let printable = |row: [String; N]| row.map(|cell| cell.replace(char::is_control, "\u{fffd}"));
    let rows: Vec<_> = [header.map(str::to_owned)].into_iter().chain(rows.map(printable)).collect();
    let widths: [usize; N] = std::array::from_fn(|n| rows.iter().map(|row| row[n].chars().count()).max().unwrap_or(0));
    let line = |row: &[String; N]| {
        let cells: Vec<_> = row.iter().zip(widths).map(|(cell, width)| format!("{cell:width$}")).collect();
        format!("{}\n", cells.join("   ").trim_end())
    };
    rows.iter().map(line).collect()
}

#[cfg(test)]
mod tests {
    use super::{super::report::SubscriberState, *};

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
        };
        let unknown = SubscriberReport { name: "audit".to_owned(), ..SubscriberReport::default() };
        assert_eq!(
            render(&Report::Subscribers(vec![failing, unknown]), now),
            "SUBSCRIBER   STATE      BACKLOG   OLDEST   PARKED   DROPPED   LAST FAILURE\n\
             billing      Failing    1200      12m34s   3        2         0s ago: billing answered\u{fffd}503\n\
             audit        NotReady   ?         ?        ?        0         -\n"
        );
    }
}
