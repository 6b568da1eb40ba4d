//! Log lines as controller-runtime writes them: `ts`, `level`, `msg`, and every field at the top.

use std::fmt;

use jiff::Timestamp;
use serde_json::{Map, Value};
use tracing::{Event, Subscriber};
use tracing_subscriber::fmt::format::{JsonFields, Writer};
use tracing_subscriber::fmt::{FmtContext, FormatEvent, FormatFields, FormattedFields};
use tracing_subscriber::registry::{LookupSpan, Scope};

pub(super) struct JsonLine;

impl<S: Subscriber + for<'a> LookupSpan<'a>> FormatEvent<S, JsonFields> for JsonLine {
    fn format_event(&self, context: &FmtContext<S, JsonFields>, mut writer: Writer, event: &Event) -> fmt::Result {
        let mut line = Map::new();
        let mut merge = |fields: &str| line.extend(serde_json::from_str::<Map<_, _>>(fields).unwrap_or_default());
        for span in context.event_scope().into_iter().flat_map(Scope::from_root) {
            if let Some(fields) = span.extensions().get::<FormattedFields<JsonFields>>() {
                merge(fields);
            }
        }
        let mut own = String::new();
        context.format_fields(Writer::new(&mut own), event)?;
        merge(&own);

        let message = line.remove("message").unwrap_or_default();
        let level = event.metadata().level().as_str().to_ascii_lowercase();
        write!(writer, r#"{{"ts":"{:.3}","level":"{level}","msg":{message}"#, Timestamp::now())?;
        for (name, value) in line {
            write!(writer, ",{}:{value}", Value::String(name))?;
        }
        writeln!(writer, "}}")
    }
}
