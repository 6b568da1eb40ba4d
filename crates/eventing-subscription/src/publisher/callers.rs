//! Decides whether a request's sender may publish its events.

use std::{
    collections::{BTreeSet, HashSet},
    sync::Arc,
    time::Duration,
};

use http::{HeaderMap, StatusCode};
use http_security::{Authentication, Caller, Issuer, Unauthenticated, Verifier};
use parking_lot::Mutex;
use reconcile_core::{Service, service::Counters};
use tokio::time::Instant;
use tracing::warn;

use super::{reply::Problem, rights::Rights, security::SecurityArgs};

/// Each subject's refusals are logged once in this time.
const LOG_PAUSE: Duration = Duration::from_secs(10);

pub(super) struct Callers {
    mode: Authentication,
    audience: String,
    verifier: Arc<Verifier>,
    rights: Rights,
    audited: Counters,
    /// The subjects that have been logged, and since when. A request without a valid token has none.
    logged: Mutex<(Instant, HashSet<Option<String>>)>,
}

impl Callers {
    /// The right to publish is looked for in `namespace`.
    pub(super) fn start(service: &Service, args: &SecurityArgs, namespace: &str) -> Self {
        let verifier = Arc::new(Verifier::default());
        if args.authentication != Authentication::Off {
            let (verifier, client) = (Arc::clone(&verifier), service.client().clone());
            service.tasks().spawn("signing keys", async move {
                match verifier.follow(|| Issuer::ApiServer(client.clone())).await {}
            });
        }
        let help = "Requests that only audit mode has let in";
        Self {
            mode: args.authentication,
            audience: args.publish_audience.clone(),
            verifier,
            rights: Rights::new(service.client(), namespace),
            audited: service.metrics().register("publisher_requests_audited", help, Counters::default()),
            logged: Mutex::new((Instant::now(), HashSet::new())),
        }
    }

    /// Who sent a request. `None` if there is nothing more to check: authentication is off, or audit mode lets it in.
    pub(super) async fn identify(&self, headers: &HeaderMap) -> Result<Option<Arc<Caller>>, Problem> {
        if self.mode == Authentication::Off {
            return Ok(None);
        }
        let problem = match self.verifier.verify(headers, &self.audience).await {
            Ok(caller) => return Ok(Some(caller)),
            Err(error @ Unauthenticated::KeysUnavailable) => Problem::unavailable(error.to_string()),
            Err(error) => Problem::new(StatusCode::UNAUTHORIZED, format!("{error}; the audience is {}", self.audience)),
        };
        self.refuse(None, problem).map(|()| None)
    }

    /// Checks that a caller may publish as each of `sources`.
    pub(super) async fn authorize(
        &self,
        Caller { subject, .. }: &Caller,
        sources: BTreeSet<&str>,
    ) -> Result<(), Problem> {
        for source in sources {
            let problem = match self.rights.allows(subject, source).await {
                Ok(true) => continue,
                Ok(false) => Problem::new(
                    StatusCode::FORBIDDEN,
                    format!("{subject} may not publish as {:?}", format!("{source:.256}")),
                ),
                Err(cause) => Problem::unavailable(format!("cannot tell whether {subject} may publish: {cause}")),
            };
            return self.refuse(Some(subject), problem);
        }
        Ok(())
    }

    /// Logs a refusal, and makes it unless authentication is in audit mode.
    fn refuse(&self, subject: Option<&str>, problem: Problem) -> Result<(), Problem> {
        let (is_audit, mut logged) = (self.mode == Authentication::Audit, self.logged.lock());
        if logged.0.elapsed() >= LOG_PAUSE {
            *logged = (Instant::now(), HashSet::new());
        }
        if logged.1.insert(subject.map(str::to_owned)) {
            warn!(subject, cause = %problem, "{}", if is_audit { "would refuse a caller" } else { "refused a caller" });
        }
        if !is_audit {
            return Err(problem);
        }
        self.audited.get_or_create(&vec![("code", problem.status.as_str().to_owned())]).inc();
        Ok(())
    }
}
