//! Carries a W3C trace from one HTTP hop to the next. With tracing off, headers pass as they came.

use std::collections::HashMap;

use http::{HeaderMap, HeaderName, HeaderValue};
use opentelemetry::{propagation::TextMapPropagator, trace::TraceContextExt};
use opentelemetry_sdk::propagation::TraceContextPropagator;
use tracing::{Span, field, trace_span};
use tracing_opentelemetry::OpenTelemetrySpanExt;

/// The target of the spans of [`hop`]. Only the exporter enables it, so without one they cost nothing.
pub(crate) const TARGET: &str = "reconcile_core::service::trace";

const HEADERS: [&str; 2] = ["traceparent", "tracestate"];

/// Starts a span in the trace that `headers` carry, and makes it the parent that they name.
pub fn hop(name: &'static str, headers: &mut HeaderMap) -> Span {
    let span = trace_span!(target: TARGET, "hop", otel.name = name);
    if span.is_disabled() {
        return span;
    }
    let propagator = TraceContextPropagator::new();
    let text = |name: &str| Some((name.to_owned(), headers.get(name)?.to_str().ok()?.to_owned()));
    let incoming: HashMap<_, _> = HEADERS.into_iter().filter_map(text).collect();
    // Setting the parent fails when only the log has enabled the span.
    if span.set_parent(propagator.extract(&incoming)).is_ok() {
        let mut outgoing = HashMap::new();
        propagator.inject_context(&span.context(), &mut outgoing);
        for (name, value) in outgoing.into_iter().filter(|(_, value)| !value.is_empty()) {
            if let (Ok(name), Ok(value)) = (HeaderName::try_from(name), HeaderValue::try_from(value)) {
                headers.insert(name, value);
            }
        }
    }
    span
}

/// Fills in the span's `trace_id` field, which links its log lines to the trace.
pub(super) fn record_trace_id(span: &Span) {
    let context = span.context();
    let traced = context.span();
    if traced.span_context().is_valid() {
        span.record("trace_id", field::display(traced.span_context().trace_id()));
    }
}
