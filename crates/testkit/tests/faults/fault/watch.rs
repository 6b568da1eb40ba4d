//! Faults that leave a controller's caches behind, or empty.

use std::{
    collections::BTreeMap,
    time::{Duration, Instant},
};

use http::{Method, StatusCode};
use testkit::{CancellationToken, Context, Result, Verdict, ensure, eventually};
use tokio::time::{sleep, timeout};

use crate::harness::{Kind, Rigor, Run};

/// Longer than a write waits for its echo, so that the controller goes on with an old view.
const WATCH_DELAY: Duration = Duration::from_millis(2500);
const LIST_DELAY: Duration = Duration::from_millis(400);
/// Time enough to act on half a list.
const PAGE_DELAY: Duration = Duration::from_millis(80);

/// One kind's events are held back during one step.
pub(super) async fn slow_watch(run: &mut Run<'_>, position: usize) -> Result {
    let kinds = run.rig.scenario.kinds;
    run.start().await?;
    run.play_to(position / kinds.len()).await?;
    let path = watch_path(run, kinds[position % kinds.len()]).await?;
    run.rig.solo.proxy.pause_watches(&path);
    run.begin_step().await?;
    drop(timeout(WATCH_DELAY, run.converge()).await);
    run.rig.solo.proxy.heal();
    run.finish().await
}

/// A new process finds everything in place, but one kind's first list is late.
pub(super) async fn slow_list(run: &mut Run<'_>, position: usize) -> Result {
    let (kind, listed) = (run.rig.scenario.kinds[position], CancellationToken::new());
    run.start().await?;
    run.play_to(2).await?;

    let solo = &mut run.rig.solo;
    solo.controller.kill();
    let hold = Verdict::HoldUntil(listed.clone());
    solo.proxy.intercept(move |request| {
        if request.method == Method::GET && kind.name_in(request.uri.path()) == Some("") {
            hold.clone()
        } else {
            Verdict::Pass
        }
    });
    let since = Instant::now();
    solo.controller.process().restart()?;
    eventually(async || solo.controller.probe("/healthz").await).await?;
    sleep(LIST_DELAY).await;
    ensure!(solo.controller.probe("/readyz").await?.0 != 200, "it is ready before it has listed {}", kind.name);
    listed.cancel();
    solo.controller.wait_until_ready().await?;
    solo.check_silence(since).await?;
    run.finish().await
}

/// `count` steps happen while no controller runs.
pub(super) async fn downtime(run: &mut Run<'_>, step: usize, count: usize) -> Result {
    run.start().await?;
    run.play_to(step).await?;
    run.rig.solo.controller.kill();
    for _ in 0..count {
        run.begin_step().await?;
    }
    if count > 1 {
        run.rigor = Rigor::Shortcut;
    }
    run.start().await?;
    run.finish().await
}

/// The watches stay open and say nothing, until the controller gives one up.
pub(super) async fn silence(run: &mut Run<'_>) -> Result {
    begin_unseen(run, 0).await?;
    let (proxy, path) = (&run.rig.solo.proxy, watch_path(run, run.rig.scenario.kinds[0]).await?);
    eventually(async || {
        let watches =
            proxy.exchanges().into_iter().filter(|it| it.target.starts_with(&path) && it.target.contains("watch=true"));
        ensure!(watches.count() > 1, "it still waits on the silent watch");
        Ok(())
    })
    .await?;
    proxy.heal();
    run.finish().await
}

pub(super) async fn cut(run: &mut Run<'_>, step: usize) -> Result {
    begin_unseen(run, step).await?;
    run.rig.solo.proxy.cut_watches();
    run.rig.solo.proxy.heal();
    run.finish().await
}

/// A step is seen only through new lists, which come slowly and one object at a time.
pub(super) async fn expire(run: &mut Run<'_>, step: usize) -> Result {
    relist(run, step, |_| {
        let turned = CancellationToken::new();
        let guard = turned.clone().drop_guard();
        tokio::spawn(async move {
            sleep(PAGE_DELAY).await;
            drop(guard);
        });
        Verdict::HoldUntil(turned)
    })
    .await
}

/// As [`expire`], but the second page of each kind's list fails, and has expired when it is tried again.
pub(super) async fn fail_page(run: &mut Run<'_>, step: usize) -> Result {
    let mut failures = BTreeMap::new();
    relist(run, step, move |path| {
        let left = failures.entry(path.to_owned()).or_insert(vec![StatusCode::GONE, StatusCode::INTERNAL_SERVER_ERROR]);
        left.pop().map_or(Verdict::Pass, Verdict::Refuse)
    })
    .await
}

async fn relist(
    run: &mut Run<'_>,
    step: usize,
    mut later_page: impl FnMut(&str) -> Verdict + Send + 'static,
) -> Result {
    begin_unseen(run, step).await?;
    let proxy = &run.rig.solo.proxy;
    proxy.expire_watches();
    proxy.heal();
    proxy.limit_pages(1);
    proxy.intercept(move |request| match request.uri.query() {
        Some(query) if query.contains("continue=") => later_page(request.uri.path()),
        _ => Verdict::Pass,
    });
    // A step that needs nothing of the controller is over at once, and must not outrun the fault.
    let since = Instant::now();
    let has_paged = || proxy.exchanges().into_iter().find(|it| it.arrived > since && it.target.contains("continue="));
    run.rig.wait(|| has_paged().context("no list has reached its second page")).await?;
    run.finish().await
}

/// Begins `step` with every watch open and silent.
async fn begin_unseen(run: &mut Run<'_>, step: usize) -> Result {
    run.start().await?;
    run.play_to(step).await?;
    for &kind in run.rig.scenario.kinds {
        watch_path(run, kind).await?;
    }
    run.rig.solo.proxy.pause_watches("/");
    run.begin_step().await
}

/// Waits until the controller watches `kind`, and returns the text that picks out that watch.
async fn watch_path(run: &Run<'_>, kind: Kind) -> Result<String> {
    let find = || {
        let mut targets = run.rig.solo.proxy.exchanges().into_iter().map(|exchange| exchange.target);
        let watch = targets.find(|target| target.contains("watch=true") && kind.name_in(target).is_some())?;
        watch.split_inclusive('?').next().map(str::to_owned)
    };
    run.rig.wait(|| find().with_context(|| format!("{} is not watched", kind.name))).await
}
