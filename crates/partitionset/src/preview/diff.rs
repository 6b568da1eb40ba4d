//! Shows a plan and a status as the fields that they change.

use std::collections::{BTreeMap, BTreeSet};

use k8s_openapi::apimachinery::pkg::apis::meta::v1::LabelSelector;
use reconcile_core::{
    Meta,
    cli::preview::{Action, FieldChange, ObjectChange},
};

use crate::{
    api::{Partition, PartitionSet, PartitionSetStatus},
    plan::Plan,
};

/// An object as the values that a diff shows, by field and key.
type Fields = BTreeMap<(&'static str, String), String>;

pub(super) fn partition_changes(set: &Meta, plan: &Plan) -> Vec<ObjectChange> {
    let change = |action, name: &str, old: &Fields, new: &Fields| ObjectChange {
        action,
        kind: "Partition",
        name: set.key().sibling(name).to_string(),
        fields: diff(old, new),
    };
    let mut changes = Vec::new();
    for create in &plan.creates {
        changes.push(change(
            Action::Create,
            &create.name.to_string(),
            &Fields::new(),
            &selector_fields(&create.selector),
        ));
    }
    for update in &plan.updates {
        let mut new = selector_fields(&update.selector);
        if update.adopts {
            new.insert(("owner", "PartitionSet".to_owned()), set.name.clone());
        }
        changes.push(change(Action::Update, &update.partition.meta.name, &partition_fields(&update.partition), &new));
    }
    for partition in plan.duplicates.iter().chain(&plan.obsolete) {
        changes.push(change(Action::Delete, &partition.meta.name, &partition_fields(partition), &Fields::new()));
    }
    changes
}

pub(super) fn deletion(set: &PartitionSet) -> ObjectChange {
    ObjectChange { action: Action::Delete, kind: "PartitionSet", name: set.meta.key().to_string(), fields: Vec::new() }
}

pub(super) fn status_change(set: &PartitionSet, status: &PartitionSetStatus) -> ObjectChange {
    let fields = diff(&status_fields(&set.status), &status_fields(status));
    ObjectChange { action: Action::Update, kind: "PartitionSet", name: set.meta.key().to_string(), fields }
}

fn partition_fields(partition: &Partition) -> Fields {
    partition.spec.as_ref().map(|spec| selector_fields(&spec.selector)).unwrap_or_default()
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
