//! Asks Kubernetes who may publish as which source, and remembers the answers.

use std::{collections::HashMap, time::Duration};

use k8s_openapi::api::authorization::v1::{ResourceAttributes, SubjectAccessReview, SubjectAccessReviewSpec};
use kube::{Api, Client, api::PostParams};
use parking_lot::Mutex;
use reconcile_core::ApiError;
use tokio::{
    sync::Semaphore,
    time::{Instant, timeout},
};

/// How long a yes and a no stand before the API server is asked again.
const ALLOWED_FOR: Duration = Duration::from_secs(30);
const DENIED_FOR: Duration = Duration::from_secs(2);
/// How long an answer stands while the API server gives no other.
const KEPT_IN_OUTAGE: Duration = Duration::from_hours(1);
const MAX_ANSWERS: usize = 4096;
/// No role is asked about a longer source, which keeps the remembered answers small.
const MAX_SOURCE_BYTES: usize = 1024;
/// Any ServiceAccount can cause a review by naming a new source.
const MAX_CONCURRENT_REVIEWS: usize = 4;
const DEADLINE: Duration = Duration::from_secs(3);

/// A subject and a source.
type Question = (String, String);

#[derive(Clone, Copy)]
struct Answer {
    is_allowed: bool,
    given: Instant,
    asked: Instant,
}

#[derive(Default)]
struct Answers(HashMap<Question, Answer>);

impl Answers {
    /// The answer, and whether the caller is to ask again. Only one is, and the others go by the old answer meanwhile.
    fn get(&mut self, question: &Question, now: Instant) -> (Option<bool>, bool) {
        let Some(answer) = self.0.get_mut(question).filter(|it| now - it.given < KEPT_IN_OUTAGE) else {
            return (None, true);
        };
        let is_due = now - answer.asked >= if answer.is_allowed { ALLOWED_FOR } else { DENIED_FOR };
        if is_due {
            answer.asked = now;
        }
        (Some(answer.is_allowed), is_due)
    }

    fn insert(&mut self, question: Question, is_allowed: bool, now: Instant) {
        // Refusals go first, so that a caller without rights cannot push out those who have them.
        if self.0.len() >= MAX_ANSWERS {
            self.0.retain(|_, answer| answer.is_allowed);
        }
        if self.0.len() >= MAX_ANSWERS {
            self.0.clear();
        }
        self.0.insert(question, Answer { is_allowed, given: now, asked: now });
    }
}

pub(super) struct Rights {
    reviews: Api<SubjectAccessReview>,
    /// Where the right must be granted. It is not the caller's namespace, whose owners could grant it to themselves.
    namespace: String,
    answers: Mutex<Answers>,
    reviewing: Semaphore,
}

impl Rights {
    pub(super) fn new(client: &Client, namespace: &str) -> Self {
        Self {
            reviews: Api::all(client.clone()),
            namespace: namespace.to_owned(),
            answers: Mutex::default(),
            reviewing: Semaphore::new(MAX_CONCURRENT_REVIEWS),
        }
    }

    /// Whether `subject` may publish as `source`, or why that is not known.
    pub(super) async fn allows(&self, subject: &str, source: &str) -> Result<bool, String> {
        if source.len() > MAX_SOURCE_BYTES {
            return Ok(false);
        }
        let question = (subject.to_owned(), source.to_owned());
        let (known, is_due) = self.answers.lock().get(&question, Instant::now());
        if let (Some(is_allowed), false) = (known, is_due) {
            return Ok(is_allowed);
        }
        let answer = Box::pin(timeout(DEADLINE, self.review(question))).await;
        answer.unwrap_or_else(|_| Err("no answer from the API server".to_owned())).or_else(|cause| known.ok_or(cause))
    }

    async fn review(&self, question: Question) -> Result<bool, String> {
        let _permit = self.reviewing.acquire().await;
        let (subject, source) = question.clone();
        let spec = SubjectAccessReviewSpec {
            groups: Some(groups_of(&subject)),
            user: Some(subject),
            resource_attributes: Some(ResourceAttributes {
                verb: Some("publish".to_owned()),
                group: Some("eventing.kyma-project.io".to_owned()),
                resource: Some("sources".to_owned()),
                name: Some(source),
                namespace: Some(self.namespace.clone()),
                ..ResourceAttributes::default()
            }),
            ..SubjectAccessReviewSpec::default()
        };
        let review = SubjectAccessReview { spec, ..SubjectAccessReview::default() };
        let reviewed = self.reviews.create(&PostParams::default(), &review).await;
        let reviewed =
            reviewed.map_err(|error| ApiError::new("create", "a SubjectAccessReview", &error).to_string())?;
        let is_allowed = reviewed.status.is_some_and(|status| status.allowed);
        self.answers.lock().insert(question, is_allowed, Instant::now());
        Ok(is_allowed)
    }
}

/// The groups that the API server puts a ServiceAccount in.
fn groups_of(subject: &str) -> Vec<String> {
    let mut groups = vec!["system:authenticated".to_owned()];
    if let Some((namespace, _)) = subject.strip_prefix("system:serviceaccount:").and_then(|rest| rest.split_once(':')) {
        groups.extend(["system:serviceaccounts".to_owned(), format!("system:serviceaccounts:{namespace}")]);
    }
    groups
}

#[cfg(test)]
mod tests {
    use super::*;

    fn about(source: impl std::fmt::Display) -> Question {
        ("me".to_owned(), source.to_string())
    }

    #[test]
    fn one_caller_asks_again_when_an_answer_is_due_and_none_stands_for_ever() {
        let (mut answers, start) = (Answers::default(), Instant::now());
        answers.insert(about("yes"), true, start);
        answers.insert(about("no"), false, start);
        for (source, after, expected) in [
            ("yes", DENIED_FOR, (Some(true), false)),
            ("no", DENIED_FOR, (Some(false), true)),
            ("yes", ALLOWED_FOR, (Some(true), true)),
            ("yes", ALLOWED_FOR, (Some(true), false)),
            ("yes", KEPT_IN_OUTAGE, (None, true)),
        ] {
            assert_eq!(answers.get(&about(source), start + after), expected, "{source} after {after:?}");
        }
    }

    #[test]
    fn answers_are_bounded_and_refusals_push_out_no_permission() {
        let (mut answers, now) = (Answers::default(), Instant::now());
        answers.insert(about("yes"), true, now);
        for is_allowed in [false, true] {
            assert_eq!(answers.get(&about("yes"), now).0, Some(true));
            for number in 0..3 * MAX_ANSWERS {
                answers.insert(about(number), is_allowed, now);
                assert!(answers.0.len() <= MAX_ANSWERS);
            }
        }
    }
}
