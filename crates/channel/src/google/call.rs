//! Building Google's clients, and making sense of their errors.

use std::{error::Error, fmt::Display, time::Duration};

use anyhow::Chain;
use google_cloud_gax::error::{Error as GaxError, rpc::Code};
use reconcile_core::ApiError;
use tokio::time::timeout;

use crate::model::storage::broker::BrokerError;

/// How long one call may take, with its retries.
pub(crate) const DEADLINE: Duration = Duration::from_secs(10);

/// Builds a client from its builder. Every client is built here: one that is not given both would
/// look for default credentials, and dial Google whatever the settings say.
macro_rules! connect {
    ($builder:expr, $endpoint:expr, $credentials:expr) => {
        async {
            let built = $builder.with_endpoint($endpoint).with_credentials($credentials).build().await;
            built.map_err(|error| $crate::google::call::unavailable("set up a client for Google Cloud", &error))
        }
    };
}
pub(crate) use connect;

/// A failed call.
#[derive(Debug)]
pub(crate) struct CallError {
    /// `None` if Google did not answer.
    pub code: Option<Code>,
    pub cause: String,
}

impl CallError {
    pub(crate) fn is(&self, code: Code) -> bool {
        self.code == Some(code)
    }

    /// The error of an attempt to do `what`.
    pub(crate) fn doing(&self, what: impl Display) -> BrokerError {
        use Code::{
            AlreadyExists, FailedPrecondition, InvalidArgument, NotFound, OutOfRange, PermissionDenied,
            Unauthenticated, Unimplemented,
        };

        let message = format!("cannot {what}: {}", self.cause);
        match self.code {
            // A failed sign-in has one message whichever call meets it, so that it is not reported as a new fault.
            Some(Unauthenticated) => BrokerError::Refused(format!("cannot sign in to Google Cloud: {}", self.cause)),
            Some(
                AlreadyExists | FailedPrecondition | InvalidArgument | NotFound | OutOfRange | PermissionDenied
                | Unimplemented,
            ) => BrokerError::Refused(message),
            _ => BrokerError::Unavailable(message),
        }
    }

    pub(crate) fn timed_out() -> Self {
        Self { code: None, cause: format!("no answer within {DEADLINE:?}") }
    }
}

impl From<&GaxError> for CallError {
    fn from(error: &GaxError) -> Self {
        // When retries run out, the last answer is the source.
        match Chain::new(error).find_map(|error| error.downcast_ref::<GaxError>()?.status()) {
            Some(status) => {
                // Later sentences can hold an id of the request, which would change a status on every try.
                let sentence = status.message.split(". ").next().unwrap_or_default();
                Self { code: Some(status.code), cause: format!("{}: {sentence:.300}", status.code) }
            }
            None => Self { code: None, cause: format!("{:.300}", root_cause(error).to_string()) },
        }
    }
}

/// Makes a call within the [`DEADLINE`].
pub(crate) async fn call<T>(request: impl Future<Output = Result<T, GaxError>>) -> Result<T, CallError> {
    let answer = timeout(DEADLINE, Box::pin(request)).await.map_err(|_| CallError::timed_out())?;
    answer.map_err(|error| CallError::from(&error))
}

pub(crate) fn unavailable(what: &str, error: &(dyn Error + 'static)) -> BrokerError {
    BrokerError::Unavailable(format!("cannot {what}: {}", root_cause(error)))
}

/// The innermost error. Google's outer ones quote each other, and say only which layer has failed.
fn root_cause<'a>(error: &'a (dyn Error + 'static)) -> &'a dyn Error {
    Chain::new(error).last().unwrap_or(error)
}

/// A failed call to the API server, made on the way to a credential.
pub(crate) fn from_cluster(verb: &'static str, subject: String, error: &kube::Error) -> BrokerError {
    let error = ApiError::new(verb, subject, error);
    match error.code().map(|code| code.as_u16()) {
        Some(403) => BrokerError::Refused(format!("{error}; the chart grants this only where its values say so")),
        Some(404) => BrokerError::Refused(error.to_string()),
        _ => BrokerError::Unavailable(error.to_string()),
    }
}

#[cfg(test)]
mod tests {
    use google_cloud_gax::error::rpc::Status;

    use super::*;

    #[test]
    fn an_answer_is_classed_by_its_code_and_loses_what_differs_between_tries() {
        let answer = |code| GaxError::service(Status::default().set_code(code).set_message("Not now. See request 17."));
        let read = |error: GaxError| CallError::from(&error).doing("ask");
        let refused = BrokerError::Refused("cannot ask: PERMISSION_DENIED: Not now".to_owned());
        assert_eq!(read(answer(Code::PermissionDenied)), refused);
        let unavailable = BrokerError::Unavailable("cannot ask: INTERNAL: Not now".to_owned());
        assert_eq!(read(GaxError::exhausted(answer(Code::Internal))), unavailable);
    }

    #[test]
    fn only_the_codes_that_a_retry_cannot_cure_are_refusals() {
        let is_refusal = |&code: &i32| {
            let error = CallError { code: Some(Code::from(code)), cause: String::new() };
            matches!(error.doing("ask"), BrokerError::Refused(_))
        };
        let refusals: Vec<_> = (1..=16).filter(is_refusal).map(|code| Code::from(code).to_string()).collect();
        let expected = "INVALID_ARGUMENT NOT_FOUND ALREADY_EXISTS PERMISSION_DENIED FAILED_PRECONDITION OUT_OF_RANGE \
                        UNIMPLEMENTED UNAUTHENTICATED";
        assert_eq!(refusals.join(" "), expected);
    }
}
