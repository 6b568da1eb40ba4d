//! A rule's `where`: comparisons of a Node's resources and versions.

use std::collections::BTreeMap;

use serde::{Deserialize, Deserializer};

use super::{
    range::{Quantity, Range, Version},
    section::not_empty,
};
use crate::api::{Field, Node, Resources};

type ResourceRanges = BTreeMap<String, Range<Quantity>>;

/// Comparisons that must all hold. The default has none.
#[derive(Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
pub(super) struct Conditions {
    #[serde(deserialize_with = "not_empty")]
    capacity: ResourceRanges,
    #[serde(deserialize_with = "not_empty")]
    allocatable: ResourceRanges,
    #[serde(deserialize_with = "not_null")]
    kubelet_version: Option<Range<Version>>,
    #[serde(deserialize_with = "not_null")]
    kernel_version: Option<Range<Version>>,
    #[serde(deserialize_with = "not_null")]
    container_runtime_version: Option<Range<Version>>,
}

impl Conditions {
    pub(super) fn is_empty(&self) -> bool {
        !self.reads_resources() && self.versions().next().is_none()
    }

    pub(super) fn reads_resources(&self) -> bool {
        !self.capacity.is_empty() || !self.allocatable.is_empty()
    }

    /// Whether all hold. What a Node does not report is in no range, so a misspelt resource matches nothing.
    pub(super) fn hold_for(&self, node: &Node) -> bool {
        let version_holds = |(field, range): (Field, &Range<Version>)| {
            Version::find_in(field.of(node)).is_some_and(|version| range.contains(|bound| version.compare(bound)))
        };
        self.versions().all(version_holds)
            && resources_hold(&self.capacity, &node.status.capacity)
            && resources_hold(&self.allocatable, &node.status.allocatable)
    }

    fn versions(&self) -> impl Iterator<Item = (Field, &Range<Version>)> {
        let ranges = [
            (Field::KubeletVersion, &self.kubelet_version),
            (Field::KernelVersion, &self.kernel_version),
            (Field::ContainerRuntimeVersion, &self.container_runtime_version),
        ];
        ranges.into_iter().filter_map(|(field, range)| Some((field, range.as_ref()?)))
    }
}

fn resources_hold(ranges: &ResourceRanges, resources: &Resources) -> bool {
    ranges.iter().all(|(name, range)| {
        let quantity = resources.get(name).and_then(|text| text.parse::<Quantity>().ok());
        quantity.is_some_and(|quantity| range.contains(|bound| quantity.cmp(bound)))
    })
}

/// Refuses a key without a value, which `Option` would read as no condition.
fn not_null<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Option<Range<Version>>, D::Error> {
    Range::deserialize(deserializer).map(Some)
}
