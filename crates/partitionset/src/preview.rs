//! The `plan` subcommand: one pass over every set, shown and not written.

use std::collections::{BTreeMap, BTreeSet};

use jiff::Timestamp;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::LabelSelector;
use reconcile_core::{
    Cache, Key, ServiceArgs, Source,
    preview::{Action, FieldChange, ObjectChange, Preview},
    service::Fatal,
};

use crate::{
    api::{self, Partition, PartitionSetSpec, PartitionSetStatus, PartitionSpec},
    cli::{Flags, NAME},
    grouping::Grouping,
    plan::{Observed, Plan},
    shards::MISSING_KIND_HINT,
    slices::plan_with_references,
    spec::ValidatedSpec,
    status::{self, SyncResult, WriteErrors},
};

/// An object as the values that a diff shows, by field and key.
type Fields = BTreeMap<(&'static str, String), String>;

pub(crate) async fn of_cluster(flags: &Flags, args: &ServiceArgs) -> Result<Preview, Fatal> {
    let client = args.connect(NAME, None).await?;
    let shards_client = args.connect(NAME, flags.shards_kubeconfig.as_deref()).await?;
    let sets: Cache<PartitionSetSpec, PartitionSetStatus> =
        Cache::snapshot(Source::of::<api::PartitionSetKind>(&client)).await?;
    let partitions: Cache<PartitionSpec> = Cache::snapshot(Source::of::<api::PartitionKind>(&client)).await?;
    let shards: Cache = Cache::snapshot(flags.shard_resource.source(&shards_client)).await.map_err(|error| {
        if error.is_not_found() { Fatal::new(format!("{error} ({MISSING_KIND_HINT})")) } else { error.into() }
    })?;
    let (shards, owned) = (shards.all(), partitions.index(api::owner_uids));
    let exists = |name: &str| partitions.get(&Key::cluster(name)).is_some();

    let mut preview = Preview::default();
    for set in sets.all().iter().filter(|set| !set.meta.is_terminating()) {
        let name = &set.meta.name;
        let (result, warning) = match ValidatedSpec::of(set) {
            Err(invalid) => (SyncResult::Invalid(invalid.clone()), Some(invalid.to_string())),
            Ok(spec) => {
                let grouping = Grouping::new(spec, shards.iter().map(|shard| &shard.meta.labels));
                let owned = owned.get(&set.meta.uid);
                let observed = Observed { set: name, grouping: &grouping, owned: &owned, exists: &exists };
                let plan = plan_with_references(&client, observed).await?;
                preview.changes.extend(partition_changes(&plan));
                let result = SyncResult::Applied { wanted: plan.wanted(), failures: WriteErrors::default() };
                (result, grouping.why_empty().or_else(|| grouping.why_skipped()))
            }
        };
        preview.warnings.extend(warning.map(|warning| format!("PartitionSet {name}: {warning}")));
        preview.changes.extend(status::changed(set, &result, Timestamp::now()).map(|status| ObjectChange {
            action: Action::Update,
            kind: "PartitionSet",
            name: name.clone(),
            fields: diff(&status_fields(&set.status), &status_fields(&status)),
        }));
    }
    Ok(preview)
}

fn partition_changes(plan: &Plan) -> Vec<ObjectChange> {
    let change = |action, name, old: Option<&Partition>, new: Option<&LabelSelector>| {
        let old = old.and_then(|partition| partition.spec.as_ref().ok()).map(|spec| &spec.selector);
        let [old, new] = [old, new].map(|selector| selector.map(selector_fields).unwrap_or_default());
        ObjectChange { action, kind: "Partition", name, fields: diff(&old, &new) }
    };
    let creates =
        plan.creates.iter().map(|new| change(Action::Create, new.name.to_string(), None, Some(&new.selector)));
    let updates = plan.updates.iter().map(|update| {
        change(Action::Update, update.partition.meta.name.clone(), Some(&update.partition), Some(&update.selector))
    });
    let deletes = plan
        .duplicates
        .iter()
        .chain(&plan.obsolete)
        .map(|old| change(Action::Delete, old.meta.name.clone(), Some(old), None));
    creates.chain(updates).chain(deletes).collect()
}

fn selector_fields(selector: &LabelSelector) -> Fields {
    let labels = selector.match_labels.iter().flatten();
    let mut fields: Fields = labels.map(|(key, value)| (("matchLabels", key.clone()), value.clone())).collect();
    for expression in selector.match_expressions.iter().flatten() {
        let values = expression.values.as_ref().map(|values| format!("({})", values.join(","))).unwrap_or_default();
        let text = format!("{}{values}", expression.operator);
        let field = fields.entry(("matchExpressions", expression.key.clone()));
        field.and_modify(|earlier| *earlier = format!("{earlier} {text}")).or_insert(text);
    }
    fields
}

fn status_fields(status: &PartitionSetStatus) -> Fields {
    let numbers = [("count", status.count), ("observedGeneration", status.observed_generation)];
    let numbers =
        numbers.into_iter().filter_map(|(key, number)| Some((("status", key.to_owned()), number?.to_string())));
    let conditions = status.conditions.iter().map(|condition| {
        let causes = [&condition.reason, &condition.message].into_iter().flatten();
        let text = causes.fold(format!("{:?}", condition.status), |text, cause| format!("{text}: {cause}"));
        (("condition", condition.type_.clone()), text)
    });
    numbers.chain(conditions).collect()
}

fn diff(old: &Fields, new: &Fields) -> Vec<FieldChange> {
    let ids: BTreeSet<_> = old.keys().chain(new.keys()).collect();
    let changes = ids.into_iter().map(|id @ (field, key)| FieldChange {
        field,
        key: key.clone(),
        from: old.get(id).cloned(),
        to: new.get(id).cloned(),
    });
    changes.filter(|change| change.from != change.to).collect()
}
