//! The keys of the labels and annotations that have a meaning, and the API server's limits.

use reconcile_core::labels::NODE_IDENTITY_KEYS;

/// On a Node: the name of its pool. Other controllers convert a Node when it changes, so it is only read.
pub(crate) const POOL_LABEL: &str = "apps.openyurt.io/nodepool";
/// On a Node: OpenYurt's webhook copies this into the pool label.
pub(crate) const DESIRED_POOL_LABEL: &str = "apps.openyurt.io/desired-nodepool";
/// A label on the members of a `hostNetwork` pool. On a pool, an annotation that stands for that field.
pub(crate) const HOST_NETWORK_KEY: &str = "nodepool.openyurt.io/hostnetwork";
/// On a pool: its type, in lower case.
pub(crate) const TYPE_LABEL: &str = "nodepool.openyurt.io/type";
/// On a Node: what its pool last applied.
pub(crate) const RECORD_ANNOTATION: &str = "nodepool.openyurt.io/previous-attributes";
/// On a Node: what must be remembered and has no field in the record.
pub(crate) const EXTRAS_ANNOTATION: &str = "quintet.internal/nodepool-ledger";
/// On a pool: the keys of the taints that are applied once and never put back.
pub(crate) const SET_ONCE_ANNOTATION: &str = "quintet.internal/set-once-taints";
/// On a pool: the prefix of the annotations that hold its settings.
pub(crate) const SETTINGS_PREFIX: &str = "quintet.internal/";
/// On a Node: the key of the taints that keep new pods off while it is drained.
pub(crate) const DRAINING_TAINT: &str = "quintet.internal/draining";
/// On a Node: it gets no turn in any rollout.
pub(crate) const SKIP_ANNOTATION: &str = "quintet.internal/rollout-skip";
/// On a Node: the prefix of the annotations in which each `nodelabeler` installation lists its labels.
pub(crate) const LABELER_RECORD_PREFIX: &str = "nodelabeler.quintet.internal/";
/// On a Node: its failure domain.
pub(crate) const ZONE_LABEL: &str = "topology.kubernetes.io/zone";
/// On a pod or a Node: Karpenter's request that nothing evicts it, or its pods.
pub(crate) const DO_NOT_DISRUPT_ANNOTATION: &str = "karpenter.sh/do-not-disrupt";
/// Quintet's controllers keep their own state in annotations under this domain and its subdomains.
pub(crate) const INTERNAL_DOMAIN: &str = ".quintet.internal/";

/// The effect that evicts running pods.
pub(crate) const NO_EXECUTE: &str = "NoExecute";
/// The effect that only keeps new pods off.
pub(crate) const NO_SCHEDULE: &str = "NoSchedule";
/// The effect that sends new pods elsewhere if there is room.
pub(crate) const PREFER_NO_SCHEDULE: &str = "PreferNoSchedule";
pub(crate) const TAINT_EFFECTS: [&str; 3] = [NO_SCHEDULE, PREFER_NO_SCHEDULE, NO_EXECUTE];
/// What the API server allows for all the annotations of one object.
pub(crate) const MAX_ANNOTATION_BYTES: usize = 256 * 1024;

/// The labels that a pool's spec may not set.
pub(crate) fn reserved_labels() -> impl Iterator<Item = &'static str> {
    [POOL_LABEL, DESIRED_POOL_LABEL, HOST_NETWORK_KEY].into_iter().chain(NODE_IDENTITY_KEYS)
}
