//! The answers other than 202.

use crate::security::verify::Unauthenticated;
use axum::response::{IntoResponse, Response};
use http::{HeaderValue, StatusCode, header};

use crate::model::{
    access::policy::Denied,
    event::{InvalidBatch, InvalidEvent},
    storage::broker::BrokerError,
};

pub(super) const ALLOWED_METHODS: &str = "POST, OPTIONS";

/// Why an event was not accepted. The text goes to the producer, who need not be a tenant.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub(super) enum Rejection {
    #[error("events must be sent with POST")]
    Method,
    #[error("there is no channel at this address")]
    NotFound,
    #[error("this port takes no events; see the channel's status for its address")]
    WrongPort,
    #[error(transparent)]
    Unauthenticated(#[from] Unauthenticated),
    #[error(transparent)]
    Denied(#[from] Denied),
    #[error("an EventPolicy that the channel's status lists cannot be found")]
    PolicyMissing,
    #[error("the channel is not ready")]
    NotReady,
    #[error("cannot tell whether there is a channel at this address")]
    Unknown,
    #[error("the body is over the limit of {0} bytes")]
    TooLarge(usize),
    #[error("the body did not arrive in time")]
    TooSlow,
    #[error("the body could not be read")]
    Unreadable,
    #[error("too many large events are arriving at once")]
    Busy,
    #[error(transparent)]
    Invalid(#[from] InvalidEvent),
    #[error(transparent)]
    InvalidBatch(#[from] InvalidBatch),
    /// A valid event of a batch, by its index, was not admitted or not stored.
    #[error("event {0} of the batch: {1}")]
    InBatch(usize, Box<Self>),
    #[error("{}", BrokerError::TooLarge)]
    TooLargeForBroker,
    #[error("the broker refuses this event: {0}")]
    InvalidForBroker(String),
    #[error("{}", BrokerError::Full)]
    Full,
    #[error("the broker cannot store the event now")]
    Broker,
}

impl Rejection {
    /// Every status that [`Self::status`] gives.
    pub(super) const STATUSES: [StatusCode; 11] = [
        StatusCode::BAD_REQUEST,
        StatusCode::UNAUTHORIZED,
        StatusCode::FORBIDDEN,
        StatusCode::NOT_FOUND,
        StatusCode::METHOD_NOT_ALLOWED,
        StatusCode::REQUEST_TIMEOUT,
        StatusCode::PAYLOAD_TOO_LARGE,
        StatusCode::UNSUPPORTED_MEDIA_TYPE,
        StatusCode::TOO_MANY_REQUESTS,
        StatusCode::INTERNAL_SERVER_ERROR,
        StatusCode::SERVICE_UNAVAILABLE,
    ];

    pub(super) fn status(&self) -> StatusCode {
        match self {
            Self::Invalid(InvalidEvent::UnsupportedFormat | InvalidEvent::Encoded) => {
                StatusCode::UNSUPPORTED_MEDIA_TYPE
            }
            Self::InBatch(_, cause) => cause.status(),
            Self::TooLarge(_) | Self::TooLargeForBroker | Self::InvalidBatch(InvalidBatch::TooLong) => {
                StatusCode::PAYLOAD_TOO_LARGE
            }
            Self::Invalid(_) | Self::InvalidBatch(_) | Self::InvalidForBroker(_) | Self::Unreadable => {
                StatusCode::BAD_REQUEST
            }
            Self::Unauthenticated(_) => StatusCode::UNAUTHORIZED,
            Self::Denied(_) => StatusCode::FORBIDDEN,
            // Senders retry a 404, so they lose nothing while the address changes.
            Self::NotFound | Self::WrongPort => StatusCode::NOT_FOUND,
            Self::PolicyMissing => StatusCode::INTERNAL_SERVER_ERROR,
            Self::Method => StatusCode::METHOD_NOT_ALLOWED,
            Self::TooSlow => StatusCode::REQUEST_TIMEOUT,
            Self::Busy | Self::Full => StatusCode::TOO_MANY_REQUESTS,
            Self::NotReady | Self::Unknown | Self::Broker => StatusCode::SERVICE_UNAVAILABLE,
        }
    }
}

impl IntoResponse for Rejection {
    fn into_response(self) -> Response {
        let mut response = (self.status(), format!("{self}\n")).into_response();
        if self.status() == StatusCode::UNAUTHORIZED {
            response.headers_mut().insert(header::WWW_AUTHENTICATE, HeaderValue::from_static("Bearer"));
        }
        let cause = if let Self::InBatch(_, cause) = &self { &**cause } else { &self };
        let may_pass = matches!(
            cause,
            Self::Unauthenticated(Unauthenticated::KeysUnavailable) | Self::Denied(Denied::PolicyUnusable)
        );
        let advice = match self.status() {
            StatusCode::METHOD_NOT_ALLOWED => Some((header::ALLOW, ALLOWED_METHODS)),
            _ if self == Self::Invalid(InvalidEvent::Encoded) => Some((header::ACCEPT_ENCODING, "identity")),
            StatusCode::TOO_MANY_REQUESTS | StatusCode::SERVICE_UNAVAILABLE => Some((header::RETRY_AFTER, "1")),
            _ => may_pass.then_some((header::RETRY_AFTER, "1")),
        };
        response.headers_mut().extend(advice.map(|(name, value)| (name, HeaderValue::from_static(value))));
        response
    }
}
