//! Decides whether a request's sender may publish its events.

use std::{
    collections::{BTreeSet, HashSet},
    sync::Arc,
    time::Duration,
};

use http::{HeaderMap, StatusCode, header::AUTHORIZATION};
use parking_lot::Mutex;
use reconcile_core::{
    runtime::Counters,
    service::{Service, tls::Authentication},
};
use tokio::time::Instant;
use tracing::warn;

use super::{
    access::{AccessReviews, Caller},
    reply::Problem,
    security::SecurityArgs,
};

const MAX_TOKEN_BYTES: usize = 16 << 10;
/// What every request can meet is logged once in this time.
pub(super) const LOG_PAUSE: Duration = Duration::from_secs(10);

pub(super) struct Callers {
    mode: Authentication,
    reviews: AccessReviews,
    audited: Counters,
    /// The subjects that have been logged, and since when. A request without a valid token has none.
    logged: Mutex<(Instant, HashSet<Option<String>>)>,
}

impl Callers {
    /// The right to publish is looked for in `namespace`.
    pub(super) fn new(service: &Service, args: &SecurityArgs, namespace: &str) -> Self {
        let help = "Requests that only audit mode has let in";
        Self {
            mode: args.authentication,
            reviews: AccessReviews::new(service.client(), &args.publish_audience, namespace),
            audited: service.metrics().register("publisher_requests_audited", help, Counters::default()),
            logged: Mutex::new((Instant::now(), HashSet::new())),
        }
    }

    /// Who sent a request. `None` if there is nothing more to check: authentication is off, or audit mode lets it in.
    pub(super) async fn identify(&self, headers: &HeaderMap) -> Result<Option<Arc<Caller>>, Problem> {
        if self.mode == Authentication::Off {
            return Ok(None);
        }
        let unauthorized = |cause| {
            let audience = &self.reviews.audience;
            let need = format!("send a ServiceAccount token for the audience {audience} as `Authorization: Bearer`");
            Problem::new(StatusCode::UNAUTHORIZED, format!("{cause}; {need}"))
        };
        let problem = match bearer(headers) {
            Some(token) => match self.reviews.caller(token).await {
                Ok(Some(caller)) => return Ok(Some(caller)),
                Ok(None) => unauthorized("the token is not valid, has expired or is for another audience"),
                Err(cause) => Problem::unavailable(format!("cannot check the token: {cause}")),
            },
            None => unauthorized("a bearer token is required"),
        };
        self.refuse(None, problem).map(|()| None)
    }

    /// Checks that a caller may publish as each of `sources`.
    pub(super) async fn authorize(&self, caller: &Arc<Caller>, sources: BTreeSet<&str>) -> Result<(), Problem> {
        let (subject, audience) = (&caller.subject, &self.reviews.audience);
        for source in sources {
            let problem = match self.reviews.allows(caller, source).await {
                Ok(true) => continue,
                Ok(false) => Problem::new(
                    StatusCode::FORBIDDEN,
                    format!(
                        "{subject} may not publish as {:?}; besides its token for the audience {audience}, it needs \
                         an entry under that source in the chart's security.publishers",
                        format!("{source:.256}")
                    ),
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

fn bearer(headers: &HeaderMap) -> Option<&str> {
    let (scheme, token) = headers.get(AUTHORIZATION)?.to_str().ok()?.split_once(' ')?;
    let token = token.trim();
    (scheme.eq_ignore_ascii_case("Bearer") && (1..=MAX_TOKEN_BYTES).contains(&token.len())).then_some(token)
}
