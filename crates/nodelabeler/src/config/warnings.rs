//! What is legal in a configuration, and still may not do what its author expects.

use std::collections::BTreeSet;

use reconcile_core::reserved::{Access, lists};

use super::{Config, Rule};
use crate::api::POOL_LABEL;

/// The labels that keep workloads off a Node which is not trusted.
const RESTRICTED: &str = "node-restriction.kubernetes.io/";
/// The labels that Kubernetes' NodeRestriction admission keeps a kubelet from setting, and that rules select on.
const BEYOND_A_KUBELET: &str = "node-restriction.kubernetes.io/ node-role.kubernetes.io/";

impl Config {
    /// The warnings that follow from the configuration alone.
    pub(crate) fn warnings(&self) -> Vec<String> {
        let (mut warnings, mut claimable) = (Vec::new(), BTreeSet::new());
        let statics = self.labels.keys().map(|key| (key.as_str(), None));
        let ruled = self.rules.iter().flat_map(|rule| rule.keys().map(move |key| (key, Some(rule))));
        for (key, rule) in statics.chain(ruled) {
            let source = rule.map_or_else(|| "a static label".to_owned(), |it| format!("the rule at line {}", it.line));
            if self.reserved.label(key) == Access::IfAbsent {
                warnings.push(format!(
                    "{source} sets {key} only on Nodes that lack it, as the key belongs to the cloud or an \
                     autoscaler; to overwrite it, list it in --allow-reserved-keys"
                ));
            }
            let Some(input) = self.kubelet_input(rule, &claimable) else { continue };
            claimable.insert(key);
            if key == POOL_LABEL || lists(RESTRICTED, key) {
                warnings.push(format!(
                    "{source} sets {key} depending on {input}, which a kubelet can edit, so a Node can claim the \
                     label; match on the Node's name, or select on a label under {RESTRICTED}"
                ));
            }
        }
        warnings
    }

    /// Something that a kubelet can edit, and that decides whether `rule`, or else a static label, applies.
    /// `claimable` holds the keys that earlier rules set from such an input.
    fn kubelet_input(&self, rule: Option<&Rule>, claimable: &BTreeSet<&str>) -> Option<String> {
        if rule.is_some_and(Rule::reads_kubelet_report) {
            return Some("what the Node reports of itself".to_owned());
        }
        let mut selected_on = self.node_selector.keys().chain(rule.into_iter().flat_map(|rule| rule.selector.keys()));
        let editable = selected_on.find(|key| !lists(BEYOND_A_KUBELET, key) || claimable.contains(key));
        editable.map(|key| format!("the label {key}"))
    }
}
