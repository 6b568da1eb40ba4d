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
pub(crate) enum Rejection {
    #[error("events must be sent with POST")]
    Method,
    #[error("there is no channel at this address")]
    NotFound,
    #[error("this port takes no events; see the channel's status for its address")]
    WrongPort,
    /// Each has the audience of the address.
    #[error("{0}; send a ServiceAccount token for the audience {1} as `Authorization: Bearer`")]
    Unauthenticated(Unauthenticated, String),
    #[error("{0} (the audience is {1})")]
    Denied(Denied, String),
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
    #[error("{}{}", BrokerError::Full, .0.as_ref().map(|holder| format!("; {holder} holds the space")).unwrap_or_default())]
    Full(Option<String>),
    #[error("the channel has no subscriber, and would discard this dead letter")]
    NoSubscriber,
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
            Self::Unauthenticated(..) => StatusCode::UNAUTHORIZED,
            Self::Denied(..) => StatusCode::FORBIDDEN,
            // Senders retry a 404, so they lose nothing while the address changes.
            Self::NotFound | Self::WrongPort => StatusCode::NOT_FOUND,
            Self::PolicyMissing => StatusCode::INTERNAL_SERVER_ERROR,
            Self::Method => StatusCode::METHOD_NOT_ALLOWED,
            Self::TooSlow => StatusCode::REQUEST_TIMEOUT,
            Self::Busy | Self::Full(_) => StatusCode::TOO_MANY_REQUESTS,
            Self::NotReady | Self::NoSubscriber | Self::Unknown | Self::Broker => StatusCode::SERVICE_UNAVAILABLE,
        }
    }
}

impl IntoResponse for Rejection {
    fn into_response(self) -> Response {
        let mut response = (self.status(), format!("{self}\n")).into_response();
        let cause = if let Self::InBatch(_, cause) = &self { &**cause } else { &self };
        let challenge = match cause {
            Self::Unauthenticated(Unauthenticated::Missing, audience) => Some(format!(r#"Bearer realm="{audience}""#)),
            Self::Unauthenticated(_, audience) => Some(format!(r#"Bearer realm="{audience}", error="invalid_token""#)),
            Self::Denied(_, audience) => Some(format!(r#"Bearer realm="{audience}", error="insufficient_scope""#)),
            _ => None,
        };
        response
            .headers_mut()
            .extend(challenge.and_then(|text| Some((header::WWW_AUTHENTICATE, text.try_into().ok()?))));
        let may_pass = matches!(
            cause,
            Self::Unauthenticated(Unauthenticated::KeysUnavailable, _) | Self::Denied(Denied::PolicyUnusable, _)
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
