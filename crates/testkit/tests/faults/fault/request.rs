//! Faults that strike one request.

use http::{Method, StatusCode};
use serde_json::{Value, json};
use testkit::{Context, Result, Verdict, ensure, eventually};

use super::{
    Reach,
    trap::{self, Prey, Trap},
};
use crate::{
    harness::{FOREIGN_KEY, Key, Rigor, Run},
    scenario::{at, items},
};

/// SIGKILL between a write's commit and its reply. Nothing that the process sends after it arrives.
pub(super) async fn crash(run: &mut Run<'_>, position: usize) -> Result<Reach> {
    let trap = Trap::set(&run.rig.solo.proxy, Prey::Write, position, Verdict::LoseReply, Verdict::Reset);
    run.start().await?;
    let Some(_) = run.play_until(|_| trap.caught()).await? else { return Ok(Reach::Missed) };
    trap::ended(&run.rig.solo.proxy).await?;
    run.rig.solo.controller.kill();
    run.rig.solo.proxy.heal();
    run.start().await?;
    run.finish().await.map(|()| Reach::Struck)
}

pub(super) async fn lose_reply(run: &mut Run<'_>, position: usize) -> Result<Reach> {
    strike_once(run, Prey::Write, position, Verdict::LoseReply).await
}

/// The four ways to fail take turns.
pub(super) async fn fail(run: &mut Run<'_>, position: usize) -> Result<Reach> {
    let codes = [StatusCode::INTERNAL_SERVER_ERROR, StatusCode::SERVICE_UNAVAILABLE, StatusCode::TOO_MANY_REQUESTS];
    let verdict = codes.get(position % 4).copied().map_or(Verdict::Reset, Verdict::Refuse);
    strike_once(run, Prey::Request, position, verdict).await
}

async fn strike_once(run: &mut Run<'_>, prey: Prey, position: usize, verdict: Verdict) -> Result<Reach> {
    let trap = Trap::set(&run.rig.solo.proxy, prey, position, verdict, Verdict::Pass);
    run.start().await?;
    run.finish().await?;
    Ok(trap.caught().map_or(Reach::Missed, |_| Reach::Struck))
}

/// The first write, or the first read, is never answered.
pub(super) async fn hang(run: &mut Run<'_>, position: usize) -> Result {
    let trap = Trap::hold(&run.rig.solo.proxy, if position == 0 { Prey::Write } else { Prey::Request }, 0);
    run.rig.solo.controller.process().restart()?;
    run.begin_step().await?;
    run.rig.wait(|| trap.caught().context("no request has come")).await?;
    let (status, _) = eventually(async || run.rig.solo.controller.probe("/healthz").await).await?;
    ensure!(status == 200, "/healthz says {status} while a request hangs");
    run.finish().await
}

/// While a write is on its way, another writer adds a label, a finalizer and, to a Node, a taint.
pub(super) async fn edit_in_flight(run: &mut Run<'_>, position: usize) -> Result<Reach> {
    let trap = Trap::hold(&run.rig.solo.proxy, Prey::Change, position);
    run.start().await?;
    let Some(caught) = run.play_until(|_| trap.caught()).await? else { return Ok(Reach::Missed) };
    let key = caught.object(run.rig.scenario.kinds)?;
    let edited = edit(run, &key, |object| {
        let mut patch = json!({ "metadata": { "labels": { FOREIGN_KEY: "" } } });
        // An object that is being deleted takes no new finalizer.
        if object["metadata"]["deletionTimestamp"].is_null() {
            patch["metadata"]["finalizers"] = with(&object["metadata"]["finalizers"], FOREIGN_KEY.into());
        }
        if key.0.name == "Node" {
            let taint = json!({ "key": FOREIGN_KEY, "effect": "NoSchedule" });
            patch["spec"]["taints"] = with(&object["spec"]["taints"], taint);
        }
        patch
    });
    let Some(edited) = edited.await? else { return Ok(Reach::Missed) };
    trap.release(&run.rig.solo.proxy).await?;

    let objects = key.0.on(&run.rig.cluster);
    let check_survival = async |fields: &[&str]| {
        let now = objects.find(&key.1).await?.filter(|now| now["metadata"]["uid"] == edited["metadata"]["uid"]);
        let has_edit = |object, field| at(object, field).contains(FOREIGN_KEY);
        let lost = now.as_ref().and_then(|now| fields.iter().find(|it| has_edit(&edited, it) && !has_edit(now, it)));
        lost.map_or(Ok(()), |field| testkit::bail!("{} {} undid an edit of {field}", caught.method, caught.path))
    };
    check_survival(&["/metadata/finalizers", "/metadata/labels", "/spec/taints"]).await?;
    let release = |object: &Value| {
        let others: Vec<_> = items(&object["metadata"]["finalizers"]).filter(|it| *it != FOREIGN_KEY).collect();
        json!({ "metadata": { "finalizers": others } })
    };
    edit(run, &key, release).await?;
    run.converge().await?;
    check_survival(&["/metadata/labels", "/spec/taints"]).await?;
    run.finish().await.map(|()| Reach::Struck)
}

/// While a write is on its way, its object is deleted and another takes the name.
pub(super) async fn replace_in_flight(run: &mut Run<'_>, position: usize) -> Result<Reach> {
    let trap = Trap::hold(&run.rig.solo.proxy, Prey::Change, position);
    run.start().await?;
    let Some(caught) = run.play_until(|_| trap.caught()).await? else { return Ok(Reach::Missed) };
    let key = caught.object(run.rig.scenario.kinds)?;
    let objects = key.0.on(&run.rig.cluster);
    let Some(mut twin) = objects.find(&key.1).await? else { return Ok(Reach::Missed) };

    let old = twin["metadata"].take();
    let was_going = caught.method == Method::DELETE || old["deletionTimestamp"].is_string();
    if !was_going {
        for field in ["labels", "annotations", "ownerReferences"] {
            twin["metadata"][field] = old[field].clone();
        }
    }
    run.rigor = Rigor::Outcome;
    run.rig.replace(&key, twin).await?;
    let status = trap.release(&run.rig.solo.proxy).await?.status;
    ensure!(
        status.is_none_or(|status| status.is_client_error()),
        "{} {} was meant for the old object, and reached the new one",
        caught.method,
        caught.path
    );
    if was_going {
        // The controller may be first, where it takes the twin for the work of its predecessor.
        eventually(async || if objects.find(&key.1).await?.is_some() { objects.delete(&key.1).await } else { Ok(()) })
            .await?;
    }
    run.finish().await.map(|()| Reach::Struck)
}

/// Patches an object without undoing a write of the controller's. `None` if it is gone.
async fn edit(run: &Run<'_>, (kind, name): &Key, patch: impl Fn(&Value) -> Value) -> Result<Option<Value>> {
    let objects = kind.on(&run.rig.cluster);
    eventually(async || {
        let Some(object) = objects.find(name).await? else { return Ok(None) };
        let mut patch = patch(&object);
        patch["metadata"]["resourceVersion"] = object["metadata"]["resourceVersion"].clone();
        objects.patch(name, patch).await.map(Some)
    })
    .await
}

fn with(list: &Value, item: Value) -> Value {
    items(list).cloned().chain([item]).collect()
}
