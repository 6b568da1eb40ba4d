//! Carries a W3C trace from one HTTP hop to the next. With tracing off, headers pass as they came.

use http::{HeaderMap, HeaderValue};
use opentelemetry::{propagation::TextMapPropagator, trace::TraceContextExt};
use opentelemetry_http::{HeaderExtractor, HeaderInjector};
use opentelemetry_sdk::propagation::TraceContextPropagator;
use tracing::{Span, field, trace_span};
use tracing_opentelemetry::OpenTelemetrySpanExt;

/// The target of the spans of [`hop`]. Only the exporter enables it, so without one they cost nothing.
pub(crate) const TARGET: &str = module_path!();

/// Starts a span in the trace that `headers` carry, and makes it the parent that they name.
pub fn hop(name: &'static str, headers: &mut HeaderMap) -> Span {
    let span = trace_span!(target: TARGET, "hop", otel.name = name);
    let propagator = TraceContextPropagator::new();
    // Setting the parent fails when only the log has enabled the span.
    if !span.is_disabled() && span.set_parent(propagator.extract(&HeaderExtractor(headers))).is_ok() {
        propagator.inject_context(&span.context(), &mut HeaderInjector(headers));
        if headers.get("tracestate").is_some_and(HeaderValue::is_empty) {
            headers.remove("tracestate");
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
