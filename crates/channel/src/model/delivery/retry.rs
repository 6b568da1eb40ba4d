//! When a failed request is made again. All of it is pure.

use std::time::{Duration, SystemTime};

use http::StatusCode;
use jiff::{Span, SpanRelativeTo, Timestamp, fmt::rfc2822::DateTimeParser};
use reconcile_core::backoff::Backoff;

use crate::api::Delivery;

const DEFAULT_DELAY: Duration = Duration::from_secs(1);
const DEFAULT_TIMEOUT: Duration = Duration::from_mins(10);
const DEFAULT_RETRY_AFTER_MAX: Duration = Duration::from_mins(5);
/// The bounds on waits when retries have no end. They must neither spin nor leave a recovered subscriber waiting.
const ENDLESS: Backoff = Backoff { min: Duration::from_millis(100), max: Duration::from_mins(5) };
/// The longest wait when retries are counted. It is longer, as a count is often chosen for the time that it spans.
const COUNTED_MAX_DELAY: Duration = Duration::from_hours(1);
/// How often an answer such as 400 is retried where no count is set. It is the event's fault, which time does not mend.
const CLIENT_ERROR_RETRIES: u32 = 10;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct RetryPolicy {
    /// How many retries are made. `None` for as many as retention allows.
    retries: Option<u32>,
    linear: bool,
    delay: Duration,
    pub timeout: Duration,
    retry_after_max: Duration,
}

impl Default for RetryPolicy {
    fn default() -> Self {
        Self {
            retries: None,
            linear: false,
            delay: DEFAULT_DELAY,
            timeout: DEFAULT_TIMEOUT,
            retry_after_max: Duration::ZERO,
        }
    }
}

impl RetryPolicy {
    pub(crate) fn of(delivery: Option<&Delivery>) -> Result<Self, String> {
        let unset = Delivery::default();
        let Delivery { retry, backoff_policy, backoff_delay, timeout, retry_after_max, .. } =
            delivery.unwrap_or(&unset);
        let retries = retry.map(u32::try_from).transpose().map_err(|_| "delivery.retry must not be negative")?;
        let timeout = duration("timeout", timeout.as_deref())?.unwrap_or(DEFAULT_TIMEOUT);
        if timeout.is_zero() {
            return Err("delivery.timeout must not be zero".to_owned());
        }
        Ok(Self {
            // Whoever names a dead-letter sink and no retries expects failures there, not in a week.
            retries: retries.or(Delivery::sink_of(delivery).map(|_| 0)),
            linear: match backoff_policy.as_deref() {
                None | Some("exponential") => false,
                Some("linear") => true,
                Some(_) => return Err("delivery.backoffPolicy must be exponential or linear".to_owned()),
            },
            delay: duration("backoffDelay", backoff_delay.as_deref())?.unwrap_or(DEFAULT_DELAY),
            timeout,
            retry_after_max: duration("retryAfterMax", retry_after_max.as_deref())?.unwrap_or(DEFAULT_RETRY_AFTER_MAX),
        })
    }

    /// This policy without a limit on the number of retries.
    pub(crate) fn endless(self) -> Self {
        Self { retries: None, ..self }
    }

    /// The wait that follows `earlier` earlier waits.
    fn backoff(&self, earlier: u32) -> Duration {
        let (first, cap) = match self.retries {
            Some(_) => (self.delay, COUNTED_MAX_DELAY),
            None => (self.delay.max(ENDLESS.min), ENDLESS.max),
        };
        let max = cap.max(first);
        if self.linear {
            first.saturating_mul(earlier.saturating_add(1)).min(max)
        } else {
            Backoff { min: first, max }.delay(earlier)
        }
    }

    /// The part of a `Retry-After` that is obeyed.
    pub(crate) fn obeyed(&self, retry_after: Option<Duration>) -> Duration {
        retry_after.unwrap_or_default().min(self.retry_after_max)
    }
}

/// A request that failed and may be made again.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct FailedAttempt {
    /// How long was left of the event's wait, if an edit or a probe caused the request early.
    pub early_by: Option<Duration>,
    /// Whether the answer was 429 from a destination that is taking other events.
    pub was_throttled: bool,
    /// Whether the answer was one such as 400, which only `retryClientErrors` retries.
    pub was_client_error: bool,
    pub retry_after: Option<Duration>,
}

/// One event's retries at one destination. Only an attempt that was due, was not throttled and has a limit uses one up.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct Retries {
    pub used: u32,
    pub waits: u32,
}

/// How far an event's retries at its subscriber have come. A broker may keep it over a restart.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Progress {
    pub retries: Retries,
    /// When the next attempt is due.
    pub due: SystemTime,
}

impl Retries {
    /// The wait until the next attempt is due, or `None` if the retries are used up. `jitter`, from 0 to 1, lengthens
    /// a wait by up to a fifth, so that events which failed together spread out.
    pub(crate) fn next_wait(&mut self, policy: &RetryPolicy, attempt: FailedAttempt, jitter: f64) -> Option<Duration> {
        let jittered = |wait: Duration| wait.saturating_add((wait / 5).mul_f64(jitter));
        let obeyed = policy.obeyed(attempt.retry_after);
        if let Some(left) = attempt.early_by {
            // The edit may have shortened the backoff.
            return Some(left.min(jittered(policy.backoff(self.waits.saturating_sub(1)))).max(obeyed));
        }
        let mut backoff = policy.backoff(self.waits);
        if attempt.was_throttled {
            backoff = backoff.max(ENDLESS.min);
        } else if let Some(limit) = policy.retries.or(attempt.was_client_error.then_some(CLIENT_ERROR_RETRIES)) {
            if self.used >= limit {
                return None;
            }
            self.used += 1;
        }
        self.waits = self.waits.saturating_add(1);
        Some(jittered(backoff).max(obeyed))
    }
}

/// Whether the same request may succeed later.
pub(crate) fn is_retryable(status: StatusCode) -> bool {
    status.is_server_error() || matches!(status.as_u16(), 404 | 408 | 409 | 429)
}

/// The wait that a response asks for.
pub(crate) fn retry_after(status: StatusCode, header: &str, now: Timestamp) -> Option<Duration> {
    if !matches!(status, StatusCode::TOO_MANY_REQUESTS | StatusCode::SERVICE_UNAVAILABLE) {
        return None;
    }
    let until = |date| DateTimeParser::new().parse_timestamp(date).ok()?.duration_since(now).try_into().ok();
    header.trim().parse().ok().map(Duration::from_secs).or_else(|| until(header.trim()))
}

fn duration(field: &str, text: Option<&str>) -> Result<Option<Duration>, String> {
    let parse = |text: &str| {
        let signed = text.trim().parse::<Span>().ok()?.to_duration(SpanRelativeTo::days_are_24_hours()).ok()?;
        Duration::try_from(signed).ok()
    };
    let invalid = || format!("delivery.{field} must be an ISO 8601 duration without months or years, such as PT0.5S");
    text.map(|text| parse(text).ok_or_else(invalid)).transpose()
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use serde_json::{Value, json};

    use super::*;
    use crate::api::fixture;

    fn policy(delivery: &Value) -> Result<RetryPolicy, String> {
        RetryPolicy::of(fixture::<Option<Delivery>>(delivery).as_ref())
    }

    impl RetryPolicy {
        /// The wait, without jitter, after a due attempt that follows `made` retries.
        fn wait(&self, made: u32, retry_after: Option<Duration>) -> Option<Duration> {
            Retries { used: made, waits: made }.next_wait(
                self,
                FailedAttempt { retry_after, ..FailedAttempt::default() },
                0.0,
            )
        }
    }

    #[test]
    fn early_and_throttled_attempts_use_up_no_retry() {
        let (policy, mut retries) =
            (policy(&json!({ "retry": 1, "backoffDelay": "PT10S" })).unwrap(), Retries::default());
        let early =
            |seconds| FailedAttempt { early_by: Some(Duration::from_secs(seconds)), ..FailedAttempt::default() };
        let (due, throttled) =
            (FailedAttempt::default(), FailedAttempt { was_throttled: true, ..FailedAttempt::default() });
        let waits =
            [due, early(7), early(3600), throttled, due].map(|attempt| retries.next_wait(&policy, attempt, 1.0));
        assert_eq!(waits.map(|wait| wait.map(|wait| wait.as_secs())), [Some(12), Some(7), Some(12), Some(24), None]);
    }

    fn waits(delivery: &Value) -> Vec<u128> {
        let policy = policy(delivery).unwrap();
        (0..11).map_while(|made| policy.wait(made, None)).map(|wait| wait.as_millis()).collect()
    }

    #[test]
    fn without_delivery_waits_double_from_a_second_to_five_minutes_and_never_end() {
        let seconds = [1, 2, 4, 8, 16, 32, 64, 128, 256, 300, 300];
        assert_eq!(waits(&Value::Null), seconds.map(|wait| wait * 1000));
        assert_eq!(policy(&Value::Null).unwrap().wait(u32::MAX, None), Some(Duration::from_mins(5)));
    }

    #[test]
    fn each_setting_has_its_own_default() {
        let sink = json!({ "uri": "http://sink" });
        let cases: [(Value, &[u128]); 7] = [
            (json!({ "retry": 0 }), &[]),
            (json!({ "deadLetterSink": sink }), &[]),
            (json!({ "retry": 3, "deadLetterSink": sink }), &[1000, 2000, 4000]),
            (json!({ "retry": 3, "backoffPolicy": "linear" }), &[1000, 2000, 3000]),
            (json!({ "retry": 3, "backoffDelay": "PT0.2S" }), &[200, 400, 800]),
            (json!({ "retry": 3, "backoffDelay": "PT20M" }), &[1_200_000, 2_400_000, 3_600_000]),
            (json!({ "retry": 2, "backoffDelay": "P1D" }), &[86_400_000, 86_400_000]),
        ];
        for (delivery, expected) in cases {
            assert_eq!(waits(&delivery), expected, "{delivery}");
        }
        assert_eq!(waits(&json!({ "backoffDelay": "PT0S" }))[..2], [100, 200], "endless retries must not spin");
    }

    #[test]
    fn retry_after_counts_only_up_to_its_maximum_and_never_shortens_the_wait() {
        for (max, asked, wait) in [
            (None, 30, 30),
            (None, 3600, 300),
            (Some("PT0S"), 9, 2),
            (Some("PT5S"), 9, 5),
            (Some("PT5S"), 3, 3),
            (Some("PT5S"), 1, 2),
        ] {
            let policy = policy(&json!({ "backoffDelay": "PT2S", "retryAfterMax": max })).unwrap();
            assert_eq!(policy.wait(0, Some(Duration::from_secs(asked))), Some(Duration::from_secs(wait)));
        }
    }

    #[test]
    fn retry_after_is_seconds_or_a_date_on_429_and_503_only() {
        let now = "2015-10-21T07:28:00Z".parse().unwrap();
        let cases = [
            (429, " 120", Some(120)),
            (503, "Wed, 21 Oct 2015 07:28:30 GMT", Some(30)),
            (503, "Wed, 21 Oct 2015 07:00:00 GMT", None),
            (503, "soon", None),
            (429, "-1", None),
            (500, "120", None),
        ];
        for (status, header, seconds) in cases {
            let wait = retry_after(StatusCode::from_u16(status).unwrap(), header, now);
            assert_eq!(wait, seconds.map(Duration::from_secs), "{status} {header}");
        }
    }

    #[test]
    fn only_answers_that_may_change_are_retried() {
        let retried = (100..500).filter(|&code| is_retryable(StatusCode::from_u16(code).unwrap()));
        assert_eq!(retried.collect::<Vec<_>>(), [404, 408, 409, 429]);
        assert!((500..600).all(|code| is_retryable(StatusCode::from_u16(code).unwrap())));
    }

    #[test]
    fn a_bad_setting_is_named() {
        let cases = [
            ("retry", json!(-1)),
            ("timeout", json!("PT0S")),
            ("timeout", json!("P1M")),
            ("backoffDelay", json!("-PT1S")),
            ("backoffPolicy", json!("random")),
            ("retryAfterMax", json!("5")),
        ];
        for (field, value) in cases {
            assert!(
                policy(&json!({ field: value })).unwrap_err().starts_with(&format!("delivery.{field} ")),
                "{field}"
            );
        }
    }

    proptest! {
        #![proptest_config(testkit::seeded())]

        #[test]
        fn waits_never_shrink_or_overflow(delay in "PT?[0-9]{1,12}[WDHMS]", linear: bool, made in 0..u32::MAX) {
            let kind = if linear { "linear" } else { "exponential" };
            if let Ok(policy) = policy(&json!({ "backoffDelay": delay, "backoffPolicy": kind })) {
                prop_assert!(policy.wait(made, None) <= policy.wait(made + 1, None));
                prop_assert!(policy.wait(made, None) >= Some(policy.delay));
            }
        }
    }
}
