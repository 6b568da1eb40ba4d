//! The error of an API call.

use anyhow::Chain;
use http::StatusCode;

/// What was asked of the API server, and why it failed.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("cannot {verb} {subject}: {cause}")]
pub struct ApiError {
    verb: &'static str,
    subject: String,
    code: Option<StatusCode>,
    cause: String,
}

impl ApiError {
    /// Wraps the failure of an attempt to `verb` the `subject`.
    pub fn new(verb: &'static str, subject: impl Into<String>, error: &kube::Error) -> Self {
        let (code, cause) = match error {
            kube::Error::Api(status) => (StatusCode::from_u16(status.code).ok(), status.message.trim().to_owned()),
            kube::Error::Service(error) => {
                let causes: Vec<_> = Chain::new(&**error).map(ToString::to_string).collect();
                (None, format!("no answer from the API server: {}", causes.join(": ")))
            }
            error => (None, error.to_string()),
        };
        Self { verb, subject: subject.into(), code, cause }
    }

    #[cfg(feature = "runtime")]
    pub(crate) fn stopped(subject: String) -> Self {
        Self { verb: "watch", subject, code: None, cause: "the watch was stopped".to_owned() }
    }

    #[cfg(feature = "runtime")]
    pub(crate) fn missing_kind(subject: String) -> Self {
        let cause = "the API server does not serve this kind; install its CRD".to_owned();
        Self { verb: "list", subject, code: Some(StatusCode::NOT_FOUND), cause }
    }

    /// The server's own words, or why it was not reached.
    pub fn cause(&self) -> &str {
        &self.cause
    }

    /// What an administrator can do about it, where the cause does not say.
    pub fn remedy(&self) -> Option<&'static str> {
        match self.code {
            None => Some("check the kubeconfig's server and CA, and any NetworkPolicy"),
            Some(StatusCode::UNAUTHORIZED) => Some("renew the kubeconfig's token or certificate"),
            Some(StatusCode::FORBIDDEN) => Some("grant this account the rights in the chart's roles"),
            Some(_) => None,
        }
    }

    /// The HTTP status, if the server answered.
    pub fn code(&self) -> Option<StatusCode> {
        self.code
    }

    /// Whether the object, its namespace or its kind does not exist.
    pub fn is_not_found(&self) -> bool {
        self.code == Some(StatusCode::NOT_FOUND)
    }

    /// Whether the object was made, changed or removed since the cache saw it.
    pub fn is_stale(&self) -> bool {
        self.code == Some(StatusCode::CONFLICT) || (self.verb == "patch" && self.is_not_found())
    }
}
