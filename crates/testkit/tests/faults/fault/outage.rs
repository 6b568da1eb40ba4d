//! Faults in which the API server refuses much, or is gone.

use std::time::{Duration, Instant};

use http::{Method, StatusCode, request::Parts};
use testkit::{Result, Verdict, ensure, eventually};
use tokio::time::sleep;

use crate::harness::{Clean, Replica, Run};

/// Long enough for the delay between lists to reach its cap.
const OUTAGE: Duration = Duration::from_secs(12);
const CATCH_UP: Duration = Duration::from_secs(10);

/// The methods that the scenario needs.
pub(super) fn methods(clean: &Clean) -> Vec<Method> {
    let is_used = |method: &Method| {
        clean.exchanges.iter().any(|it| it.method == method && Replica::is_write(&Method::PATCH, &it.target))
    };
    [Method::GET, Method::POST, Method::PATCH, Method::DELETE].into_iter().filter(is_used).collect()
}

/// One method is forbidden until the log has said so.
pub(super) async fn forbid(run: &mut Run<'_>, position: usize) -> Result {
    let method = methods(run.clean).swap_remove(position);
    refuse(run, StatusCode::FORBIDDEN, move |request| {
        request.method == method && Replica::is_write(&Method::PATCH, request.uri.path())
    });
    run.rig.solo.controller.process().restart()?;
    let named = run.play_until(|rig| rig.solo.log().contains("403 Forbidden").then_some(())).await?;
    ensure!(named.is_some(), "the log does not name the refusal");
    run.rig.solo.proxy.heal();
    run.finish().await
}

pub(super) async fn refuse_events(run: &mut Run<'_>) -> Result {
    refuse(run, StatusCode::INTERNAL_SERVER_ERROR, |request| request.uri.path().ends_with("/events"));
    run.start().await?;
    run.finish().await
}

/// A kind is not served until `/readyz` has said so.
pub(super) async fn hide_kind(run: &mut Run<'_>, position: usize) -> Result {
    let kind = run.rig.scenario.kinds[position];
    refuse(run, StatusCode::NOT_FOUND, move |request| kind.name_in(request.uri.path()).is_some());
    run.rig.solo.controller.process().restart()?;
    run.begin_step().await?;
    let plural = kind.resource().plural;
    eventually(async || {
        let (_, answer) = run.rig.solo.controller.probe("/readyz").await?;
        let names_it = |line: &str| line.contains(&plural) && line.contains("install its CRD");
        ensure!(answer.lines().any(names_it), "/readyz does not name {plural}: {answer}");
        Ok(())
    })
    .await?;
    run.rig.solo.proxy.heal();
    run.finish().await
}

/// Every connection is reset for a while, during which a step happens.
pub(super) async fn refuse_all(run: &mut Run<'_>) -> Result {
    run.start().await?;
    run.play_to(1).await?;
    run.rig.solo.proxy.intercept(|_| Verdict::Reset);
    run.rig.solo.proxy.cut_watches();
    run.begin_step().await?;
    sit_out(run).await?;
    run.rig.solo.proxy.heal();
    catch_up(run, Instant::now()).await
}

/// The API server is killed, and a step happens as soon as it is back.
pub(super) async fn restart_server(run: &mut Run<'_>) -> Result {
    run.start().await?;
    run.play_to(1).await?;
    run.rig.cluster.stop_api_server();
    sit_out(run).await?;
    run.rig.cluster.restart_api_server().await?;
    let returned = Instant::now();
    run.begin_step().await?;
    if !run.rig.scenario.children.is_empty() {
        // The garbage collector's own watches can take much longer to come back.
        run.rig.cluster.start_controller_manager()?;
    }
    catch_up(run, returned).await
}

async fn sit_out(run: &Run<'_>) -> Result {
    sleep(OUTAGE).await;
    for probe in ["/healthz", "/readyz"] {
        let (status, answer) = run.rig.solo.controller.probe(probe).await?;
        ensure!(status == 200, "{probe} fails during an outage: {answer}");
    }
    Ok(())
}

async fn catch_up(run: &mut Run<'_>, returned: Instant) -> Result {
    run.converge().await?;
    let took = returned.elapsed();
    println!("{}: caught up in {took:.1?}", run.rig.scenario.controller);
    ensure!(took <= CATCH_UP, "it took {took:?} to catch up");
    run.finish().await
}

fn refuse(run: &Run<'_>, code: StatusCode, picks: impl Fn(&Parts) -> bool + Send + 'static) {
    run.rig.solo.proxy.intercept(move |request| if picks(request) { Verdict::Refuse(code) } else { Verdict::Pass });
}
