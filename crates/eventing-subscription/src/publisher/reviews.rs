//! Remembers the API server's answers to one kind of review, and limits how often it is asked.

use std::{hash::Hash, time::Duration};

use quick_cache::sync::Cache;
use reconcile_core::ApiError;
use tokio::{
    sync::Mutex,
    time::{Instant, Interval, MissedTickBehavior, interval, timeout},
};

/// How long a yes and a no stand before the API server is asked again.
const ALLOWED_FOR: Duration = Duration::from_secs(30);
const DENIED_FOR: Duration = Duration::from_secs(2);
/// How long an answer stands while the API server gives no other.
const KEPT_IN_OUTAGE: Duration = Duration::from_hours(1);
const MAX_ANSWERS: usize = 4096;
/// The least time between two reviews. Any caller can cause one, with a new token or a new source.
const REVIEW_INTERVAL: Duration = Duration::from_millis(10);
const DEADLINE: Duration = Duration::from_secs(3);

#[derive(Clone)]
struct Answer<Granted> {
    /// `None` is a refusal.
    granted: Option<Granted>,
    given: Instant,
    asked: Instant,
}

pub(super) struct Reviews<Question, Granted> {
    answers: Cache<Question, Answer<Granted>>,
    rate_limit: Mutex<Interval>,
}

impl<Question: Clone + Eq + Hash, Granted: Clone> Reviews<Question, Granted> {
    pub(super) fn new() -> Self {
        let mut rate_limit = interval(REVIEW_INTERVAL);
        rate_limit.set_missed_tick_behavior(MissedTickBehavior::Delay);
        Self { answers: Cache::new(MAX_ANSWERS), rate_limit: Mutex::new(rate_limit) }
    }

    /// The answer to `question`, or why it is not known. Only one caller renews an answer that is due, with `review`,
    /// and the others go by the old answer meanwhile.
    pub(super) async fn get<Review: Future<Output = Result<Option<Granted>, ApiError>>>(
        &self,
        question: &Question,
        review: impl FnOnce() -> Review,
    ) -> Result<Option<Granted>, String> {
        let now = Instant::now();
        let known = self.answers.get(question).filter(|answer| now - answer.given < KEPT_IN_OUTAGE);
        if let Some(answer) = known.clone() {
            if now - answer.asked < if answer.granted.is_some() { ALLOWED_FOR } else { DENIED_FOR } {
                return Ok(answer.granted);
            }
            self.answers.insert(question.clone(), Answer { asked: now, ..answer });
        }
        let ask = async {
            self.rate_limit.lock().await.tick().await;
            // Another request may have brought the answer during the wait.
            if let Some(answer) = self.answers.get(question).filter(|answer| answer.given > now) {
                return Ok(answer.granted);
            }
            let (granted, given) = (review().await.map_err(|error| error.to_string())?, Instant::now());
            self.answers.insert(question.clone(), Answer { granted: granted.clone(), given, asked: given });
            Ok(granted)
        };
        let answer = Box::pin(timeout(DEADLINE, ask)).await;
        let answer = answer.unwrap_or_else(|_| Err("no answer from the API server".to_owned()));
        answer.or_else(|cause| known.map(|answer| answer.granted).ok_or(cause))
    }
}

#[cfg(test)]
mod tests {
    use std::future::{pending, ready};

    use tokio::time::advance;

    use super::*;

    #[tokio::test(start_paused = true)]
    async fn an_answer_stands_for_a_while_and_through_an_outage() {
        let reviews = Reviews::new();
        let ask = async |question: u8, answer: Option<u8>| reviews.get(&question, || ready(Ok(answer))).await;
        assert_eq!((ask(1, Some(7)).await, ask(2, None).await), (Ok(Some(7)), Ok(None)));
        assert_eq!((ask(1, None).await, ask(2, Some(7)).await), (Ok(Some(7)), Ok(None)));

        advance(DENIED_FOR).await;
        assert_eq!((ask(1, None).await, ask(2, Some(8)).await), (Ok(Some(7)), Ok(Some(8))));
        advance(ALLOWED_FOR).await;
        assert_eq!(ask(1, None).await, Ok(None));

        assert_eq!(reviews.get(&2, pending).await, Ok(Some(8)));
        assert!(reviews.get(&3, pending).await.is_err());
        advance(KEPT_IN_OUTAGE).await;
        assert!(reviews.get(&2, pending).await.is_err());
    }

    #[tokio::test(start_paused = true)]
    async fn new_questions_are_paced_and_push_out_no_answer_that_is_in_use() {
        let (reviews, started) = (Reviews::new(), Instant::now());
        for stranger in 1..=2 * MAX_ANSWERS {
            assert_eq!(reviews.get(&0, || ready(Ok(Some(())))).await, Ok(Some(())));
            assert_eq!(reviews.get(&stranger, || ready(Ok(None))).await, Ok(None));
            assert!(reviews.answers.peek(&0).is_some());
        }
        assert!(started.elapsed() >= REVIEW_INTERVAL * u32::try_from(2 * MAX_ANSWERS).unwrap());
    }
}
