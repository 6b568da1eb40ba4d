//! Which labels a Node should have.

use std::fmt;

use reconcile_core::{
    PackedMap,
    labels::{InvalidLabel, check_value},
    reserved::Access,
};

use crate::{
    api::{Labels, Node, POOL_LABEL},
    config::Config,
    distribution,
    record::{self, Owner, Record},
};

#[derive(Debug, Default)]
pub(crate) struct Desired {
    pub(crate) labels: Labels,
    /// Every value that was given to a label, weakest first.
    pub(crate) assignments: Vec<Assignment>,
    /// Whether `--node-selector` matches the Node.
    pub(crate) is_selected: bool,
    /// The numbers of the rules that match the Node, counted from 1.
    pub(crate) matched_rules: Vec<usize>,
    /// Keys to remove, whoever set them.
    pub(crate) remove: Vec<String>,
    /// The Node's image, if nothing gives it a distribution.
    pub(crate) unknown_image: Option<String>,
    /// Labels that were left out, as a rule captured text that no label can hold.
    pub(crate) invalid_values: Vec<InvalidValue>,
    /// Whether the labels of the Node's pool were ignored, because they would move it out of that pool.
    pub(crate) has_pool_loop: bool,
    /// Whether the recorded labels are kept, because the configuration that set them is missing.
    pub(crate) keeps_record: bool,
}

#[derive(Debug, PartialEq, Eq)]
pub(crate) struct InvalidValue {
    pub(crate) rule_line: u64,
    pub(crate) key: String,
    pub(crate) cause: InvalidLabel,
}

/// A value that one part of the configuration gives a label.
#[derive(Debug)]
pub(crate) struct Assignment {
    pub(crate) key: String,
    pub(crate) value: String,
    pub(crate) source: Source,
}

#[derive(Clone, Copy, Debug)]
pub(crate) enum Source {
    Image,
    Static,
    Rule { number: usize, line: u64 },
}

impl Desired {
    fn assign(&mut self, view: View, key: &str, value: String, source: Source) {
        if view.config.reserved.label(key) == Access::IfAbsent && view.get(key).is_some() {
            return;
        }
        self.labels.insert(key.to_owned(), value.clone());
        self.assignments.push(Assignment { key: key.to_owned(), value, source });
    }
}

impl fmt::Display for Source {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Image => f.write_str("the OS image"),
            Self::Static => f.write_str("the static labels"),
            Self::Rule { number, line } => write!(f, "rule {number} (line {line})"),
        }
    }
}

/// A Node's labels as selectors see them: without our own writes, so that applying a plan cannot
/// change the next one.
#[derive(Clone, Copy)]
struct View<'a> {
    config: &'a Config,
    labels: &'a PackedMap,
    record: &'a Record,
    others: &'a [(Owner, Record)],
}

impl<'a> View<'a> {
    fn get(self, key: &str) -> Option<&'a str> {
        let value = self.labels.get(key)?;
        if self.others.iter().any(|(owner, record)| *owner != Owner::FormerPool && record.lists(key, value)) {
            Some(value)
        } else if self.config.remove.contains(key) {
            None
        } else if self.record.lists(key, value) {
            self.record.earlier.get(key).map(String::as_str)
        } else {
            Some(value)
        }
    }
}

/// The labels that `node` should have.
pub(crate) fn labels_for(config: &Config, node: &Node, record: &Record, others: &[(Owner, Record)]) -> Desired {
    let view = View { config, labels: &node.meta.labels, record, others };
    let desired = evaluate(node, view);
    let pool_after =
        |desired: &Desired| desired.labels.get(POOL_LABEL).cloned().or_else(|| view.get(POOL_LABEL).map(str::to_owned));
    if !config.writes(POOL_LABEL) || pool_after(&desired).as_deref() == node.meta.label(POOL_LABEL) {
        return desired;
    }

    // The Node would change pools. If only its pool's own labels cause that, it would be sent back
    // as soon as they are gone, so they are left out of the decision.
    let Some(labels) = record::labels_without_pool(&node.meta) else { return desired };
    let installations: Vec<_> =
        others.iter().filter(|(owner, _)| matches!(owner, Owner::Installation(_))).cloned().collect();
    let without_pool = evaluate(node, View { labels: &labels.into(), others: &installations, ..view });
    if pool_after(&without_pool) == pool_after(&desired) {
        desired
    } else {
        Desired { has_pool_loop: true, ..without_pool }
    }
}

/// Applies the configuration. Later sources win: the distribution, the static labels, then each rule,
/// whose selector also sees what has been decided before it.
fn evaluate(node: &Node, view: View) -> Desired {
    let (config, mut desired) = (view.config, Desired::default());
    if !config.node_selector.matches(|key| view.get(key)) {
        return desired;
    }
    desired.is_selected = true;

    let image = node.status.node_info.os_image.trim();
    // An empty image has not been reported yet, which says nothing against what was.
    let distribution = match image {
        "" => view.record.labels.get(distribution::LABEL).cloned(),
        image => distribution::detect(image, &config.distributions),
    };
    if let Some(value) = distribution {
        desired.assign(view, distribution::LABEL, value, Source::Image);
    }
    if config.is_missing {
        let kept = || view.record.labels.iter().filter(|&(key, _)| !config.remove.contains(key));
        // The distribution alone is what an installation without a configuration sets.
        desired.keeps_record = kept().any(|(key, _)| key != distribution::LABEL);
        if desired.keeps_record {
            desired.labels.extend(kept().map(|(key, value)| (key.clone(), value.clone())));
        }
    }
    for (key, value) in &config.labels {
        desired.assign(view, key, value.clone(), Source::Static);
    }

    for (number, rule) in (1..).zip(&config.rules) {
        if !rule.selector.matches(|key| desired.labels.get(key).map(String::as_str).or_else(|| view.get(key))) {
            continue;
        }
        let Some(labels) = rule.labels_for(node) else { continue };
        desired.matched_rules.push(number);
        for (key, value) in labels {
            match check_value(&value) {
                Ok(()) => desired.assign(view, key, value, Source::Rule { number, line: rule.line }),
                Err(cause) => {
                    desired.invalid_values.push(InvalidValue { rule_line: rule.line, key: key.to_owned(), cause });
                }
            }
        }
    }

    desired.remove = config.remove.iter().filter(|&key| !desired.labels.contains_key(key)).cloned().collect();
    desired.unknown_image =
        (!image.is_empty() && !desired.labels.contains_key(distribution::LABEL)).then(|| image.to_owned());
    desired
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{
        api::fixtures::{node, pairs},
        config::fixtures::config,
    };

    const DISTRIBUTION: &str = distribution::LABEL;

    fn desired(arguments: &[&str], yaml: &str, node: &Node) -> Desired {
        labels_for(&config(arguments, yaml), node, &Record::default(), &[])
    }

    #[test]
    fn static_labels_apply_whatever_the_os() {
        for (image, unknown) in [("Plan 9", Some("Plan 9")), ("", None)] {
            let desired = desired(&["--node-labels=team=a"], "{}", &node("n", image, ""));
            assert_eq!((desired.labels, desired.unknown_image.as_deref()), (pairs("team=a"), unknown));
        }
    }

    #[test]
    fn the_users_own_distributions_win_over_the_built_in_ones() {
        let yaml = "distributions: [{contains: Hardened, value: acme}, {contains: harden, value: second}]";
        let desired = desired(&[], yaml, &node("n", "Ubuntu 24.04 (HARDENED)", ""));
        assert_eq!(desired.labels[DISTRIBUTION], "acme");
    }

    #[test]
    fn a_static_distribution_overrides_the_detected_one() {
        for image in ["Ubuntu 24.04", "Plan 9"] {
            let desired = desired(&[&format!("--node-labels={DISTRIBUTION}=acme")], "{}", &node("n", image, ""));
            assert_eq!((desired.labels[DISTRIBUTION].as_str(), desired.unknown_image), ("acme", None));
        }
    }

    #[test]
    fn the_flag_wins_over_the_file_and_later_rules_over_all() {
        let yaml =
            "{labels: {a: file, b: file, c: file, d: file}, rules: [{labels: {c: one, d: one}}, {labels: {d: two}}]}";
        let desired = desired(&["--node-labels=b=flag,c=flag,d=flag"], yaml, &node("n", "", ""));
        assert_eq!(desired.labels, pairs("a=file,b=flag,c=one,d=two"));
    }

    #[test]
    fn a_rule_needs_its_selector_and_all_its_patterns_and_fills_in_captures() {
        let yaml = r"
            rules:
              - selector: {matchLabels: {gpu: true}, matchExpressions: [{key: env, operator: NotIn, values: [dev]}]}
                match: {name: '^(?<kind>[a-z]+)-r(\d+)', kubeletVersion: '^v(?<minor>\d+\.\d+)'}
                labels: {rack: 'r${2}', tag: $kind-$minor}
              - selector: rack=r7
                labels: {power: low}";
        for (name, labels, expected) in [
            ("gpu-r7-01", "gpu=true", "rack=r7,tag=gpu-1.31,power=low"),
            ("gpu-r8-01", "gpu=true,rack=r7", "rack=r8,tag=gpu-1.31"),
            ("gpu-r7-01", "gpu=true,env=dev", ""),
            ("master", "gpu=true", ""),
            ("master", "rack=r7", "power=low"),
        ] {
            assert_eq!(desired(&[], yaml, &node(name, "", labels)).labels, pairs(expected), "{name} {labels}");
        }
    }

    #[test]
    fn a_rule_can_read_the_provider_id_the_resources_and_the_versions() {
        for (condition, matches) in [
            ("match: {providerID: '^aws:', architecture: ^arm64$, systemUUID: ^uuid$}", true),
            ("match: {providerID: '^gce:'}", false),
            ("where: {capacity: {cpu: 8, memory: '>16Gi'}, kubeletVersion: '>=1.30 <1.32'}", true),
            ("where: {allocatable: {cpu: '>=8'}}", false),
            ("where: {capacity: {memroy: '<1Ti'}}", false),
            ("where: {kubeletVersion: 1.31}", true),
            ("where: {kubeletVersion: 1.30}", false),
            ("where: {kernelVersion: '<9'}", false),
        ] {
            let yaml = format!("rules: [{{{condition}, labels: {{a: b}}}}]");
            assert_eq!(desired(&[], &yaml, &node("n", "", "")).labels.contains_key("a"), matches, "{condition}");
        }
    }

    #[test]
    fn a_key_of_the_cloud_is_set_only_where_it_is_absent_and_later_rules_see_the_clouds_value() {
        const ZONE: &str = "topology.kubernetes.io/zone";
        let yaml = format!("{{labels: {{{ZONE}: ours}}, rules: [{{selector: {ZONE}=cloud, labels: {{a: b}}}}]}}");
        let (bare, zoned) = (node("n", "", ""), node("n", "", &format!("{ZONE}=cloud")));
        let ours = pairs(&format!("{ZONE}=ours"));
        assert_eq!(desired(&[], &yaml, &bare).labels, ours);
        assert_eq!(desired(&[], &yaml, &zoned).labels, pairs("a=b"));
        assert_eq!(desired(&["--allow-reserved-keys", ZONE], &yaml, &zoned).labels, ours);
    }

    #[test]
    fn a_capture_that_is_no_label_value_is_reported_and_blocks_nothing_else() {
        let yaml = "rules:\n- match: {kubeletVersion: .+}\n  labels: {version: $0, team: a}";
        let desired = desired(&[], yaml, &node("n", "", ""));
        assert_eq!(desired.labels, pairs("team=a"));
        let cause = InvalidLabel::Value("v1.31.5+k3s1".to_owned());
        assert_eq!(desired.invalid_values, [InvalidValue { rule_line: 2, key: "version".to_owned(), cause }]);
    }
}
