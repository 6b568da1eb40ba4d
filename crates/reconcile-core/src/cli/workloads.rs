//! The workloads that a change of a Node's labels or taints touches.

use std::{collections::BTreeMap, sync::Arc};

use anyhow::{Context, anyhow};
use k8s_openapi::api::core::v1::{self as core, NodeAffinity, NodeSelectorRequirement, Toleration};
use k8s_openapi::api::policy::v1::{PodDisruptionBudget, PodDisruptionBudgetSpec};
use kube::core::{Selector, SelectorExt};
use serde::Deserialize;

use super::manifests::{BUDGET, Manifests, POD};
use super::preview::{Effect, Preview, PreviewArgs};
use crate::runtime::{Cache, Part, Source};
use crate::{object::Ignored, object::Meta, object::Object, packed::PackedMap};

const NO_PODS: &str = "no pod was found, so no workload is judged; offline, add `kubectl get pods,pdb -A -o json`";

/// The pods that run, by Node, and the PodDisruptionBudgets, by namespace.
#[derive(Default)]
pub struct Workloads {
    pods: BTreeMap<String, Vec<Arc<Object<PodSpec, PodStatus>>>>,
    budgets: BTreeMap<Option<String>, Vec<(String, Selector)>>,
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct PodSpec {
    node_name: String,
    node_selector: PackedMap,
    affinity: Affinity,
    tolerations: Vec<Toleration>,
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(rename_all = "camelCase")]
struct Affinity {
    node_affinity: Option<NodeAffinity>,
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
struct PodStatus {
    phase: Option<String>,
}

impl Workloads {
    /// Reads the cluster if there is a `client`, and else the files, unless `output` has no use for pods.
    pub async fn read(
        client: Option<&kube::Client>,
        files: &Manifests,
        output: &PreviewArgs,
        preview: &mut Preview,
    ) -> anyhow::Result<Self> {
        let (mut this, decides) = (Self::default(), output.fail_on.contains(&Effect::Evict));
        if !(decides || output.summary || output.is_summary()) {
            return Ok(this);
        }
        match this.add_all(client, files).await {
            Err(error) if decides || client.is_none() => return Err(error),
            Err(error) => preview.warnings.push(format!("{error}; workloads are missing from this summary")),
            Ok(()) if this.pods.is_empty() => preview.warnings.push(NO_PODS.to_owned()),
            Ok(()) => {}
        }
        Ok(this)
    }

    async fn add_all(&mut self, client: Option<&kube::Client>, files: &Manifests) -> anyhow::Result<()> {
        for pod in list::<core::Pod, PodSpec, PodStatus>(client, files, POD).await? {
            let is_static = pod.meta.annotation("kubernetes.io/config.mirror").is_some();
            if !is_static && !matches!(pod.status.phase.as_deref(), Some("Succeeded" | "Failed")) {
                let spec = pod.spec.as_ref().map_err(|error| anyhow!("Pod {}: {error}", pod.meta.key()))?;
                self.pods.entry(spec.node_name.clone()).or_default().push(pod);
            }
        }
        for budget in list::<PodDisruptionBudget, PodDisruptionBudgetSpec, Ignored>(client, files, BUDGET).await? {
            let Some(selector) = budget.spec.clone()?.selector else { continue };
            let entry = (format!("PodDisruptionBudget {}", budget.meta.key()), selector.try_into()?);
            self.budgets.entry(budget.meta.namespace.clone()).or_default().push(entry);
        }
        Ok(())
    }

    /// Adds the workloads of a Node that goes from one set of labels to another. `of_taints` tells what the Node's new
    /// taints do to a pod with these tolerations.
    pub fn add_touched(
        &self,
        preview: &mut Preview,
        node: &str,
        [before, after]: [&PackedMap; 2],
        of_taints: impl Fn(&[Toleration]) -> Option<Effect>,
    ) {
        for pod in self.pods.get(node).into_iter().flatten() {
            let (Ok(spec), (kind, name)) = (&pod.spec, workload(&pod.meta)) else { continue };
            // Only a DaemonSet deletes a pod whose Node no longer suits it.
            let of_labels = if kind == "DaemonSet" { Effect::Evict } else { Effect::Remove };
            let of_labels = (spec.selects(before) && !spec.selects(after)).then_some(of_labels);
            let Some(effect) = of_labels.into_iter().chain(of_taints(&spec.tolerations)).min() else { continue };
            let mut names = vec![format!("{kind} {}", pod.meta.key().sibling(name))];
            if let Some(budgets) = self.budgets.get(&pod.meta.namespace).filter(|_| effect == Effect::Evict) {
                let labels = pod.meta.labels.unpack();
                names.extend(budgets.iter().filter(|(_, it)| it.matches(&labels)).map(|(name, _)| name.clone()));
            }
            for name in names {
                *preview.effects.entry(effect).or_default().entry(name).or_default() += 1;
            }
        }
    }
}

async fn list<K: kube::Resource<DynamicType = ()>, Spec: Part, Status: Part + Default>(
    client: Option<&kube::Client>,
    files: &Manifests,
    kind: (&str, &str),
) -> anyhow::Result<Vec<Arc<Object<Spec, Status>>>> {
    if let Some(client) = client {
        return Ok(Cache::snapshot(Source::of::<K>(client)).await?.all());
    }
    files.of_kind(kind).map(|(path, json)| Arc::deserialize(json).with_context(|| path.display().to_string())).collect()
}

/// The kind and name of what runs a pod. A Deployment names its ReplicaSets after itself and a hash.
fn workload(pod: &Meta) -> (&str, &str) {
    let Some(owner) = pod.owner_references.first() else { return ("Pod", &pod.name) };
    let deployment = pod.label("pod-template-hash").and_then(|hash| owner.name.strip_suffix(hash)?.strip_suffix('-'));
    deployment.map_or((&owner.kind, &owner.name), |name| ("Deployment", name))
}

impl PodSpec {
    /// Whether its node selector and its required node affinity allow a Node with these labels.
    fn selects(&self, labels: &PackedMap) -> bool {
        let holds = |NodeSelectorRequirement { key, operator, values }: &NodeSelectorRequirement| {
            let (actual, mut values) = (labels.get(key), values.iter().flatten().map(String::as_str));
            let number = |text: Option<&str>| text?.parse::<i64>().ok();
            match operator.as_str() {
                "In" | "NotIn" => values.any(|value| Some(value) == actual) == (operator == "In"),
                "Exists" | "DoesNotExist" => actual.is_some() == (operator == "Exists"),
                _ => number(actual)
                    .zip(number(values.next()))
                    .is_some_and(|(a, b)| a != b && (a > b) == (operator == "Gt")),
            }
        };
        let affinity = self.affinity.node_affinity.as_ref();
        let required = affinity.and_then(|it| it.required_during_scheduling_ignored_during_execution.as_ref());
        self.node_selector.iter().all(|(key, value)| labels.get(key) == Some(value))
            && required.is_none_or(|it| {
                it.node_selector_terms.iter().any(|term| term.match_expressions.iter().flatten().all(holds))
            })
    }
}
