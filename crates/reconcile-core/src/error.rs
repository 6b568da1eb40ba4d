//! The errors of API calls and of the process.

use std::{error::Error, time::Duration};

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
            kube::Error::Service(error) => (None, format!("no answer from the API server: {}", causes(&**error))),
            error => (None, causes(error)),
        };
        Self { verb, subject: subject.into(), code, cause }
    }

    pub(crate) fn stopped(subject: String) -> Self {
        Self { verb: "watch", subject, code: None, cause: "the watch was stopped".to_owned() }
    }

    pub(crate) fn missing_kind(subject: String) -> Self {
        let cause = "the API server does not serve this kind; install its CRD".to_owned();
        Self { verb: "list", subject, code: Some(StatusCode::NOT_FOUND), cause }
    }

    /// The server's own words, or why it was not reached.
    pub fn cause(&self) -> &str {
        &self.cause
    }

    /// What an administrator can do about it, where the cause does not say.
    pub(crate) fn remedy(&self) -> Option<&'static str> {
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

/// Gives `call` a deadline, past which it fails as a call without an answer does.
pub(crate) async fn within<T>(deadline: Duration, call: impl Future<Output = kube::Result<T>>) -> kube::Result<T> {
    tokio::time::timeout(deadline, call).await.unwrap_or_else(|elapsed| Err(kube::Error::Service(elapsed.into())))
}

/// Ends the process with a message for the person who started it.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct Fatal(String);

impl Fatal {
    /// An error that `message` explains in full.
    pub fn new(message: impl Into<String>) -> Self {
        Self(message.into())
    }

    /// What failed, followed by why.
    pub fn because(what: impl AsRef<str>, cause: &dyn Error) -> Self {
        Self(format!("{}: {}", what.as_ref(), causes(cause)))
    }
}

impl From<ApiError> for Fatal {
    fn from(error: ApiError) -> Self {
        Self(error.to_string())
    }
}

/// An error and its sources on one line. Many errors already quote their source; it is not repeated.
pub fn causes(error: &dyn Error) -> String {
    let mut line = error.to_string();
    for source in std::iter::successors(error.source(), |&error| error.source()) {
        let text = source.to_string();
        if !line.contains(&text) {
            line = format!("{line}: {text}");
        }
    }
    line
}
