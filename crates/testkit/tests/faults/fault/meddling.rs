//! Faults that are the doings of users and of other programs.

use std::collections::BTreeMap;

use kube::api::DeleteParams;
use serde_json::{Value, json};
use testkit::{Context, Result, bail, ensure};

use crate::{
    harness::{Key, Kind, Rigor, Run, lines},
    scenario::{BYSTANDER, Drift, Move, TEAM, Variants, at, items},
};

pub(super) async fn drift(run: &mut Run<'_>, position: usize) -> Result {
    let Drift(kind, patch) = run.rig.scenario.drift[position].clone();
    let (key, before) = first_of(run, kind).await?;
    let edited = kind.on(&run.rig.cluster).patch(&key.1, patch).await?;
    ensure!(version(&edited) > version(&before), "the edit changed nothing");
    run.rig
        .wait(|| run.rig.world().get(&key).filter(|now| version(now) > version(&edited)).context("no repair").map(drop))
        .await?;
    run.finish().await
}

pub(super) async fn delete_child(run: &mut Run<'_>, position: usize) -> Result {
    let (key, child) = first_of(run, run.rig.scenario.children[position]).await?;
    run.rigor = Rigor::Outcome;
    key.0.on(&run.rig.cluster).delete(&key.1).await?;
    wait_until_replaced(run, &key, &at(&child, "/metadata/uid")).await?;
    run.finish().await
}

/// A stranger's object takes the place of a child, and leaves again.
pub(super) async fn take_name(run: &mut Run<'_>, position: usize) -> Result {
    let (key, child) = first_of(run, run.rig.scenario.children[position]).await?;
    let mut spec = child["spec"].clone();
    // What makes it look like a child of the controller that this one replaces, or one from a backup.
    for pointer in ["/channel/name", "/selector/matchLabels/region"] {
        if let Some(field) = spec.pointer_mut(pointer) {
            *field = BYSTANDER.into();
        }
    }
    run.rigor = Rigor::Outcome;
    run.rig.solo.controller.kill();
    let objects = key.0.on(&run.rig.cluster);
    let uid = run.rig.replace(&key, json!({ "spec": spec })).await?;
    let stranger = objects.get(&key.1).await?;
    run.start().await?;
    run.rig.settle().await?;

    let now = objects.get(&key.1).await?;
    for field in
        ["/metadata/uid", "/metadata/deletionTimestamp", "/metadata/ownerReferences", "/metadata/labels", "/spec"]
    {
        ensure!(now.pointer(field) == stranger.pointer(field), "{field} of a stranger's object was changed: {now}");
    }
    // It must either have made the child under another name, or say what is in its way.
    let world = run.rig.world();
    let ours = world.keys().filter(|(kind, name)| *kind == key.0 && *name != key.1 && !name.starts_with(BYSTANDER));
    let is_reported =
        world.values().flat_map(|it| items(&it["status"]["conditions"])).any(|it| at(it, "/message").contains(&key.1));
    let has_successor =
        ours.map(|it| &world[it]).any(|it| version(it) > version(&stranger) && it["spec"] == child["spec"]);
    ensure!(is_reported || has_successor, "the stranger is not reported: {:?}", lines(&run.rig.scenario, &world));

    objects.delete(&key.1).await?;
    wait_until_replaced(run, &key, &uid).await?;
    run.finish().await
}

pub(super) async fn delete_in_foreground(run: &mut Run<'_>) -> Result {
    run.start().await?;
    run.play_to(run.rig.scenario.steps.len() - 1).await?;
    for one in run.skip_step()? {
        let Move::Delete(kind, name) = one else { bail!("the last step must only delete") };
        kind.on(&run.rig.cluster).delete_with(&name, &DeleteParams::foreground()).await?;
    }
    run.finish().await
}

pub(super) async fn delete_namespace(run: &mut Run<'_>) -> Result {
    run.start().await?;
    run.play_to(2).await?;
    let (creates, namespaces) = (run.rig.creates(), run.rig.cluster.objects("v1", "Namespace"));
    namespaces.delete(TEAM).await?;
    namespaces.expect_gone(TEAM).await?;
    run.rig.wait(|| run.rig.has_outcome("")).await?;
    ensure!(run.rig.creates() == creates, "a child was made again while its namespace was going");
    Ok(())
}

/// Each spec, reached by an edit of the one before, must end as it does when it is there from the start.
pub(super) async fn vary_spec(run: &mut Run<'_>) -> Result {
    let Variants { kind, name, valid, invalid, .. } = run.rig.scenario.variants.clone().context("no variants")?;
    let mut outcomes = Vec::new();
    for spec in &valid {
        let mut moves = run.rig.scenario.steps[0].moves.clone();
        for one in &mut moves {
            if let Move::Create(of, named, object) = one
                && (*of, named.as_str()) == (kind, name)
            {
                object["spec"] = spec.clone();
            }
        }
        run.rig.make(&moves).await?;
        run.start().await?;
        run.rig.settle().await?;
        outcomes.push(lines(&run.rig.scenario, &run.rig.world()).join("\n"));
        run.rig.reset().await?;
    }

    run.rigor = Rigor::Outcome;
    run.start().await?;
    run.play_to(1).await?;
    let objects = kind.on(&run.rig.cluster);
    let mut current = objects.get(name).await?["spec"].take();
    let original = current.clone();
    let mut set = async |spec: &Value| {
        let patch = replacing(&current, spec);
        current = objects.patch(name, json!({ "spec": patch })).await?["spec"].take();
        Result::Ok(())
    };
    for (spec, outcome) in valid.iter().zip(outcomes) {
        set(spec).await?;
        run.rig.settle().await?;
        run.rig.wait(|| run.rig.has_outcome(&outcome)).await.with_context(|| format!("after an edit to {spec}"))?;
    }
    if let Err(error) = set(&invalid).await {
        ensure!(error.to_string().contains(" is invalid: "), error);
    }
    run.rig.settle().await?;
    set(&original).await?;
    run.finish().await
}

/// The scenario again, with names as long as they may be.
pub(super) async fn lengthen_names(run: &mut Run<'_>) -> Result {
    let names: BTreeMap<_, _> =
        run.rig.scenario.longest_names.iter().map(|&(name, length)| (name, format!("{name:x<length$}"))).collect();
    let lengthen = |text: &str| names.iter().fold(text.to_owned(), |text, (short, long)| text.replace(short, long));
    run.start().await?;
    for mut step in run.rig.scenario.steps.clone() {
        for (name, body) in step.moves.iter_mut().map(Move::name_mut) {
            *name = lengthen(name);
            if let Some(body) = body {
                *body = serde_json::from_str(&lengthen(&body.to_string()))?;
            }
        }
        run.rig.make(&step.moves).await?;
        run.rig.wait(|| run.rig.has_outcome(&lengthen(step.outcome))).await?;
    }
    run.rig.settle().await?;
    run.rig.check_aftermath(true).await
}

/// Plays the first step, and returns the first object of `kind` that is no bystander.
async fn first_of(run: &mut Run<'_>, kind: Kind) -> Result<(Key, Value)> {
    run.start().await?;
    run.play_to(1).await?;
    let found = run.rig.world().into_iter().find(|((of, name), _)| *of == kind && !name.starts_with(BYSTANDER));
    found.with_context(|| format!("the first step gives no {}", kind.name))
}

/// Waits until the test's own watch has seen the object of that UID go.
async fn wait_until_replaced(run: &Run<'_>, key: &Key, uid: &str) -> Result {
    let is_gone = || run.rig.world().get(key).is_none_or(|now| now["metadata"]["uid"] != uid);
    run.rig.wait(|| is_gone().then_some(()).context("the deleted object is still there")).await
}

fn version(object: &Value) -> Option<u64> {
    at(object, "/metadata/resourceVersion").parse().ok()
}

/// The merge patch that turns `old` into `new`.
fn replacing(old: &Value, new: &Value) -> Value {
    let (Some(old_fields), Some(new_fields)) = (old.as_object(), new.as_object()) else { return new.clone() };
    let field = |name: &String| new_fields.get(name).map_or(Value::Null, |field| replacing(&old[name], field));
    old_fields.keys().chain(new_fields.keys()).map(|name| (name.clone(), field(name))).collect()
}
