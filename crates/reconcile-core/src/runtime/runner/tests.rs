//! The runner with scripted reconciles, on a paused clock.

use parking_lot::Mutex;
use tokio::time::sleep;

use super::*;
use crate::runtime::{
    cache::{
        Cache,
        tests::{offline, put},
    },
    events::tests::recorder,
};

const SECOND: Duration = Duration::from_secs(1);
const ERRORS: &str = "controller_runtime_reconcile_errors_total";

/// A runner with two workers, a deadline of 30 s, and retries after 10 s to 80 s.
struct Rig {
    queue: Queue,
    cache: Cache,
    metrics: Metrics,
    recovered: watch::Sender<()>,
    /// The name and the second of each reconcile that has begun.
    calls: Arc<Mutex<Vec<(String, u64)>>>,
    notices: Box<dyn FnMut() -> Vec<Notice>>,
}

impl Rig {
    /// `script` gets the number of earlier reconciles.
    async fn start<Fut>(script: impl Fn(usize) -> Fut + Send + Sync + 'static) -> Self
    where
        Fut: Future<Output = Outcome> + Send + 'static,
    {
        let (queue, cache, metrics, calls) =
            (Queue::default(), offline(), Metrics::new(), Arc::<Mutex<Vec<_>>>::default());
        let ((events, notices), (recovered, recoveries)) = (recorder(), watch::channel(()));
        let (log, started) = (Arc::clone(&calls), Instant::now());
        let reconcile = Box::new(move |key: Key| {
            let earlier = log.lock().len();
            log.lock().push((key.name, started.elapsed().as_secs()));
            script(earlier).boxed()
        });
        queue.follow(&cache);
        let (backoff, families) = (Backoff { min: 10 * SECOND, max: 80 * SECOND }, RunnerFamilies::register(&metrics));
        let config = RunnerConfig { workers: 2, deadline: 30 * SECOND, backoff, families, events };
        let runner = Runner::new("test", queue.clone(), reconcile, config);
        let runners: Arc<[Runner]> = Arc::new([runner]);
        Runner::register_gauges(&runners, &metrics);
        tokio::spawn(async move { runners[0].run(&CancellationToken::new(), recoveries).await });
        tokio::task::yield_now().await;
        Self { queue, cache, metrics, recovered, calls, notices: Box::new(notices) }
    }

    fn add(&self, names: &[&str]) {
        for &name in names {
            self.queue.add(Key::cluster(name));
        }
    }

    fn seconds(&self) -> Vec<u64> {
        self.calls.lock().iter().map(|&(_, second)| second).collect()
    }

    /// The value of the only series of that name, without its fraction.
    fn metric(&self, name: &str) -> u64 {
        let text = self.metrics.encode().unwrap();
        let line = text.lines().find(|line| line.starts_with(&format!("{name}{{"))).unwrap();
        line.rsplit(' ').next().unwrap().split('.').next().unwrap().parse().unwrap()
    }
}

fn conflict() -> Failure {
    Failure::Stale("the webhook says no".to_owned())
}

async fn slow(_: usize) -> Outcome {
    sleep(5 * SECOND).await;
    Ok(Next::OnChange)
}

#[tokio::test(start_paused = true)]
async fn a_key_never_runs_beside_itself_and_its_repeats_run_once() {
    let rig = Rig::start(slow).await;
    rig.add(&["a", "a"]);
    sleep(SECOND).await;
    rig.add(&["a", "a"]);
    sleep(60 * SECOND).await;
    assert_eq!(rig.seconds(), [0, 5]);
}

#[tokio::test(start_paused = true)]
async fn keys_beyond_the_workers_wait_and_are_measured() {
    let rig = Rig::start(slow).await;
    rig.add(&["a", "b", "c", "d", "e"]);
    sleep(SECOND).await;
    assert_eq!([rig.metric("controller_runtime_active_workers"), rig.metric("workqueue_depth")], [2, 3]);

    sleep(60 * SECOND).await;
    assert_eq!(rig.seconds(), [0, 0, 5, 5, 10]);
    assert_eq!([rig.metric("controller_runtime_active_workers"), rig.metric("workqueue_depth")], [0, 0]);
    assert_eq!(["count", "sum"].map(|part| rig.metric(&format!("workqueue_queue_duration_seconds_{part}"))), [5, 20]);
}

#[tokio::test(start_paused = true)]
async fn retries_slow_down_until_a_watch_recovers() {
    let rig = Rig::start(async |_| Err(Failure::Transient("down".to_owned()))).await;
    rig.add(&["a"]);
    sleep(75 * SECOND).await;
    let seconds = rig.seconds();
    assert!(matches!(seconds[..], [0, 8..=10, 24..=30, 56..=70]), "{seconds:?}");

    rig.recovered.send_replace(());
    sleep(11 * SECOND).await;
    let seconds = rig.seconds();
    assert!(matches!(seconds[4..], [75, 83..=85]), "{seconds:?}");
}

#[tokio::test(start_paused = true)]
async fn a_panic_and_a_missed_deadline_are_retried_and_an_invalid_object_is_not() {
    let rig = Rig::start(async |earlier| match earlier {
        0 => panic!("on purpose"),
        1 => std::future::pending().await,
        _ => Err(Failure::Invalid("typo".to_owned())),
    })
    .await;
    rig.add(&["a"]);
    sleep(3600 * SECOND).await;
    let counts =
        ["panics", "timeouts", "errors"].map(|it| rig.metric(&format!("controller_runtime_reconcile_{it}_total")));
    assert_eq!((rig.seconds().len(), counts), (3, [1, 1, 3]));
}

#[tokio::test(start_paused = true)]
async fn conflicts_that_pass_are_no_failure_even_many_quick_ones_or_a_few_slow_ones() {
    for (conflicts, pause) in [(7, Duration::ZERO), (4, 10 * SECOND)] {
        let mut rig = Rig::start(move |earlier| async move {
            sleep(pause).await;
            if earlier < conflicts { Err(conflict()) } else { Ok(Next::OnChange) }
        })
        .await;
        put(&rig.cache, "a", 1, Some("a"));
        sleep(3600 * SECOND).await;
        assert_eq!((rig.seconds().len(), rig.metric(ERRORS), (rig.notices)()), (conflicts + 1, 0, vec![]));
    }
}

#[tokio::test(start_paused = true)]
async fn conflicts_that_go_on_are_counted_and_reported_once_for_each_time_that_they_arise() {
    let mut rig = Rig::start(async |earlier| if earlier == 12 { Ok(Next::OnChange) } else { Err(conflict()) }).await;
    for team in ["a", "b"] {
        let before = rig.metric(ERRORS);
        put(&rig.cache, "a", 1, Some(team));
        sleep(6 * SECOND).await;
        assert_eq!(rig.metric(ERRORS), before + 1);
        sleep(120 * SECOND).await;
        assert_eq!((rig.notices)(), [Notice::warning("PersistentConflict", "the webhook says no")]);
    }
}
