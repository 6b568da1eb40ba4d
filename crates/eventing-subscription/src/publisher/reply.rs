//! What producers are told, in Kyma's shapes.

use axum::{
    Json,
    response::{IntoResponse, Response},
};
use http::{
    StatusCode,
    header::{RETRY_AFTER, WWW_AUTHENTICATE},
};
use serde_json::{Value, json};

/// What became of an event that was taken.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum PublishOutcome {
    Published,
    /// None of its topics has a channel.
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

/// Today's Kyma leaves the status and the reason empty.
pub(super) fn application_receipt(event_id: &str) -> Json<Value> {
    Json(json!({ "event-id": event_id, "status": "", "reason": "" }))
}

pub(super) fn batch_receipt(published: usize, ignored: usize) -> Response {
    let status = if published > 0 { StatusCode::ACCEPTED } else { StatusCode::OK };
    (status, Json(json!({ "published": published, "ignored": ignored }))).into_response()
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
            StatusCode::UNAUTHORIZED => "unauthorized",
            StatusCode::FORBIDDEN => "forbidden",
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

    /// Names the event at fault by its index in a batch, and by its id.
    pub(super) fn in_batch(self, index: usize, id: Option<&str>) -> Self {
        let id = id.map(|id| format!(", with the id {:?}", &id[..id.floor_char_boundary(128)])).unwrap_or_default();
        Self { message: format!("event {index} of the batch{id}: {}", self.message), ..self }
    }

    /// The answer as today's Kyma writes it, without empty members.
    pub(super) fn into_terse_response(self) -> Response {
        let mut body = json!({ "status": self.status.as_u16(), "type": self.type_, "message": self.message });
        if let Some((field, type_)) = self.detail {
            body["details"] = json!([{ "field": field, "type": type_, "message": self.message }]);
        }
        respond(self.status, body)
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
        respond(status, body)
    }
}

fn respond(status: StatusCode, body: Value) -> Response {
    let passes = matches!(status, StatusCode::TOO_MANY_REQUESTS | StatusCode::SERVICE_UNAVAILABLE);
    let challenge = match status {
        StatusCode::UNAUTHORIZED => Some([(WWW_AUTHENTICATE, "Bearer")]),
        StatusCode::FORBIDDEN => Some([(WWW_AUTHENTICATE, r#"Bearer error="insufficient_scope""#)]),
        _ => None,
    };
    (status, passes.then_some([(RETRY_AFTER, "1")]), challenge, Json(body)).into_response()
}
