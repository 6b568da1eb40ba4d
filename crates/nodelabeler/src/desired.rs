//! Which labels a Node should have.

use reconcile_core::labels::{InvalidLabel, check_value};

use crate::{
    api::{Labels, Node},
    config::Config,
    distribution,
    record::{Owner, Record},
};

#[derive(Debug, Default)]
pub(crate) struct Desired {
    pub(crate) labels: Labels,
    /// Keys to remove, whoever set them.
    pub(crate) remove: Vec<String>,
    /// The Node's image, if nothing gives it a distribution.
    pub(crate) unknown_image: Option<String>,
    /// Labels that were left out, as a rule captured text that no label can hold.
    pub(crate) invalid_values: Vec<InvalidValue>,
}

#[derive(Debug, PartialEq, Eq)]
pub(crate) struct InvalidValue {
    pub(crate) rule_line: u64,
    pub(crate) key: String,
    pub(crate) cause: InvalidLabel,
}

/// The labels that `node` should have. Later sources win: the distribution, the static labels, each rule.
///
/// Selectors see what has been decided so far over what others have set, never our earlier writes.
/// So applying the result cannot change it.
pub(crate) fn labels_for(config: &Config, node: &Node, record: &Record, others: &[(Owner, Record)]) -> Desired {
    let set_by_others = |key: &str| {
        let value = node.meta.label(key)?;
        let lists_it = |record: &Record| record.labels.get(key).is_some_and(|recorded| recorded == value);
        let is_held = others.iter().any(|(owner, record)| *owner != Owner::FormerPool && lists_it(record));
        (is_held || !(lists_it(record) || config.remove.contains(key))).then_some(value)
    };
    let mut desired = Desired::default();
    if !config.node_selector.matches(set_by_others) {
        return desired;
    }

    let image = node.status.node_info.os_image.trim();
    // An empty image has not been reported yet, which says nothing against what was.
    let distribution = match image {
        "" => record.labels.get(distribution::LABEL).cloned(),
        image => distribution::detect(image, &config.distributions),
    };
    desired.labels.extend(distribution.map(|value| (distribution::LABEL.to_owned(), value)));
    desired.labels.extend(config.labels.clone());

    for rule in &config.rules {
        if !rule.selector.matches(|key| desired.labels.get(key).map(String::as_str).or_else(|| set_by_others(key))) {
            continue;
        }
        for (key, value) in rule.labels_for(node) {
            match check_value(&value) {
                Ok(()) => drop(desired.labels.insert(key.to_owned(), value)),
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
    fn a_capture_that_is_no_label_value_is_reported_and_blocks_nothing_else() {
        let yaml = "rules:\n- match: {kubeletVersion: .+}\n  labels: {version: $0, team: a}";
        let desired = desired(&[], yaml, &node("n", "", ""));
        assert_eq!(desired.labels, pairs("team=a"));
        let cause = InvalidLabel::Value("v1.31.5+k3s1".to_owned());
        assert_eq!(desired.invalid_values, [InvalidValue { rule_line: 2, key: "version".to_owned(), cause }]);
    }
}
