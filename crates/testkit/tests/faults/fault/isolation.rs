//! Faults of one object, which must hold up no other.

use std::time::Duration;

use http::{Method, StatusCode};
use serde_json::{Value, json};
use testkit::{Context, Result, Verdict, ensure, eventually};

use crate::{
    harness::{Kind, Rigor, Run},
    scenario::{Siblings, Variants, at, items},
};

/// From 20 ms, a delay that doubles gets here in seven attempts.
const GROWN_DELAY: Duration = Duration::from_secs(1);
/// Leaves room for the passes that changes to other objects set off.
const MAX_ATTEMPTS: usize = 40;
const UNDECODABLE: &str = "undecodable";

/// Every write to one object fails, until its sibling is served and its own retries have slowed down.
pub(super) async fn refuse_object(run: &mut Run<'_>) -> Result {
    let Siblings { kind, stuck, other } = run.rig.scenario.siblings;
    run.rig.solo.proxy.intercept(move |request| {
        let is_stuck = request.method != Method::GET && kind.name_in(request.uri.path()) == Some(stuck);
        if is_stuck { Verdict::Refuse(StatusCode::INTERNAL_SERVER_ERROR) } else { Verdict::Pass }
    });
    run.start().await?;
    run.begin_step().await?;
    run.rig.wait(|| run.rig.includes_outcome(other)).await?;

    let slowed_down = || {
        let refused = run.rig.solo.writes().into_iter().filter(|it| matches!(it.verdict, Verdict::Refuse(_)));
        let attempts: Vec<_> = refused.map(|it| it.arrived).collect();
        let grown = attempts.windows(2).position(|pair| pair[1].duration_since(pair[0]) >= GROWN_DELAY);
        grown.with_context(|| format!("{} attempts at {stuck} came in quick succession", attempts.len()))
    };
    let attempts = run.rig.wait(slowed_down).await?;
    ensure!(attempts <= MAX_ATTEMPTS, "it took {attempts} attempts at {stuck} to slow down");
    run.rig.solo.proxy.heal();
    run.finish().await
}

/// The first list holds an object that was stored under a laxer CRD.
pub(super) async fn store_undecodable(run: &mut Run<'_>) -> Result {
    let Variants { kind, undecodable, .. } = run.rig.scenario.variants.clone().context("no variants")?;
    store_unchecked(run, kind, json!({ "metadata": { "name": UNDECODABLE }, "spec": undecodable })).await?;
    run.rigor = Rigor::Outcome;
    run.start().await?;
    run.begin_step().await?;
    run.rig.wait(|| run.rig.includes_outcome(run.rig.scenario.steps[0].outcome)).await?;

    let objects = kind.on(&run.rig.cluster);
    eventually(async || {
        let said = at(&objects.get(UNDECODABLE).await?, "/status") + &run.rig.solo.log();
        ensure!(said.contains("the spec cannot be read"), "neither its status nor the log names the cause: {said}");
        Ok(())
    })
    .await?;
    objects.delete(UNDECODABLE).await?;
    run.finish().await
}

/// Creates `object` while its CRD has no schema.
async fn store_unchecked(run: &Run<'_>, kind: Kind, object: Value) -> Result {
    let (crds, resource) =
        (run.rig.cluster.objects("apiextensions.k8s.io/v1", "CustomResourceDefinition"), kind.resource());
    let name = format!("{}.{}", resource.plural, resource.group);
    let strict = crds.get(&name).await?["spec"]["versions"].take();
    let mut lax: Vec<_> = items(&strict).cloned().collect();
    for version in &mut lax {
        version["schema"]["openAPIV3Schema"] =
            json!({ "type": "object", "x-kubernetes-preserve-unknown-fields": true });
    }
    crds.patch(&name, json!({ "spec": { "versions": lax } })).await?;
    let stored = eventually(async || kind.on(&run.rig.cluster).create(object.clone()).await).await;
    crds.patch(&name, json!({ "spec": { "versions": strict } })).await?;
    stored.map(drop)
}
