//! Identifies a write, so that a repeat of it can be recognised.

use crate::{
    api::{Labels, Partition},
    plan::{Create, Plan, Update},
};

/// One write for a set. A Partition is known by its `matchLabels`, because kcp's controller gives it
/// a new name each time.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Write {
    Create(Option<Labels>),
    Update(Option<Labels>),
    Delete(Option<Labels>),
    Status,
}

impl Write {
    pub(crate) fn create(create: &Create) -> Self {
        Self::Create(create.selector.match_labels.clone())
    }

    pub(crate) fn update(update: &Update) -> Self {
        Self::Update(update.selector.match_labels.clone())
    }

    pub(crate) fn delete(partition: &Partition) -> Self {
        Self::Delete(partition.spec.as_ref().ok().and_then(|spec| spec.selector.match_labels.clone()))
    }

    /// Every write of `plan`.
    pub(crate) fn all(plan: &Plan) -> impl Iterator<Item = Self> {
        let deletes = plan.duplicates.iter().chain(&plan.obsolete).map(|partition| Self::delete(partition));
        plan.creates.iter().map(Self::create).chain(plan.updates.iter().map(Self::update)).chain(deletes)
    }
}
