//! What producers are told, in Kyma's shapes.

use axum::{
    Json,
    response::{IntoResponse, Response},
};
use http::{StatusCode, header::RETRY_AFTER};
use serde_json::{Value, json};

/// What became of an event that was taken.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum PublishOutcome {
    Published,
    /// Its topic has no channel.
    Ignored,
}

impl PublishOutcome {
    pub(super) fn status(self) -> &'static str {
        match self {
            Self::Published => "published",
            Self::Ignored => "ignored",
        }
    }

    pub(super) fn receipt(self, event_id: &str) -> Json<Value> {
        let reason = match self {
            Self::Published => "Message successfully published to the channel",
            Self::Ignored => "Event was ignored as there are no subscriptions or consumers configured for this event",
        };
        Json(json!({ "event-id": event_id, "status": self.status(), "reason": reason }))
    }
}

/// Why an event was not taken.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{message}")]
pub(super) struct Problem {
    pub(super) status: StatusCode,
    pub(super) type_: &'static str,
    message: String,
    /// The field at fault.
    pub(super) detail: Option<(String, Violation)>,
}

/// What is wrong with a field.
#[derive(Clone, Copy, Debug, PartialEq, Eq, serde::Serialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum Violation {
    MissingField,
    #[serde(rename = "missing_field/missing_header")]
    MissingFieldOrHeader,
    InvalidField,
    InvalidHeader,
    InvalidFieldLength,
}

impl Problem {
    pub(super) fn new(status: StatusCode, message: impl Into<String>) -> Self {
        let type_ = match status {
            StatusCode::PAYLOAD_TOO_LARGE => "request_body_too_large",
            StatusCode::TOO_MANY_REQUESTS => "too_many_requests",
            StatusCode::SERVICE_UNAVAILABLE => "service_unavailable",
            _ if status.is_client_error() => "bad_request",
            _ => "internal_server_error",
        };
        Self { status, type_, message: message.into(), detail: None }
    }

    /// The producer should try again.
    pub(super) fn unavailable(message: impl Into<String>) -> Self {
        Self::new(StatusCode::SERVICE_UNAVAILABLE, message)
    }

    pub(super) fn bad_syntax(message: impl Into<String>) -> Self {
        Self { type_: "bad_payload_syntax", ..Self::new(StatusCode::BAD_REQUEST, message) }
    }

    pub(super) fn violation(field: &str, violation: Violation, message: impl Into<String>) -> Self {
        let detail = Some((field.to_owned(), violation));
        Self { type_: "validation_violation", detail, ..Self::new(StatusCode::BAD_REQUEST, message) }
    }

    pub(super) fn missing(field: &str) -> Self {
        Self::violation(field, Violation::MissingField, format!("{field} is required"))
    }

    pub(super) fn invalid(field: &str, rule: &str) -> Self {
        Self::violation(field, Violation::InvalidField, format!("{field} must {rule}"))
    }
}

impl IntoResponse for Problem {
    fn into_response(self) -> Response {
        let Self { status, type_, message, detail } = self;
        let detail =
            detail.map(|(field, type_)| json!({ "field": field, "type": type_, "message": message, "moreInfo": "" }));
        let body = json!({
            "status": status.as_u16(),
            "type": type_,
            "message": message,
            "moreInfo": "",
            "details": detail.as_slice(),
        });
        let passes = matches!(status, StatusCode::TOO_MANY_REQUESTS | StatusCode::SERVICE_UNAVAILABLE);
        (status, passes.then_some([(RETRY_AFTER, "1")]), Json(body)).into_response()
    }
}
