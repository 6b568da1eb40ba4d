use proptest::prelude::*;
use reconcile_core::labels::{check_key, check_value};

use super::fixtures::{config, try_config};
use crate::api::fixtures::pairs;

fn refusal(arguments: &[&str], yaml: &str) -> String {
    try_config(arguments, yaml).unwrap_err()
}

#[test]
fn the_flag_takes_json_and_pairs() {
    for (flag, labels) in [
        (r#"{"team":"a","role":""}"#, "team=a,role="),
        (r#" { "v": 1.10, "on": true, "role": null } "#, "v=1.10,on=true,role="),
        ("team = a, role=,", "team=a,role="),
        ("", ""),
        ("{}", ""),
        ("null", ""),
    ] {
        assert_eq!(config(&["--node-labels", flag], "{}").labels, pairs(labels), "{flag}");
    }
}

#[test]
fn a_bad_label_in_the_flag_is_named() {
    for (flag, named) in [
        (r#"{"a":"b""#, "bad JSON"),
        (r#"{"a":["b"]}"#, "for a:"),
        ("a=b,team", r#""team" is not key=value"#),
        ("a b=c", r#""a b" is not a valid key"#),
        ("a=b/c", r#"for a: "b/c" is not a valid value"#),
        ("a=1,a=2", "a has two values"),
    ] {
        let error = refusal(&["--node-labels", flag], "{}");
        assert!(error.contains(named), "{flag}: {error}");
    }
}

#[test]
fn the_kubelets_identity_labels_are_refused_everywhere_and_roles_are_allowed() {
    for key in ["kubernetes.io/hostname", "kubernetes.io/os", "kubernetes.io/arch"] {
        for error in [
            refusal(&[&format!("--node-labels={key}=x")], "{}"),
            refusal(&[&format!("--remove-labels={key}")], "{}"),
            refusal(&[], &format!("labels: {{{key}: x}}")),
            refusal(&[], &format!("rules: [{{labels: {{{key}: x}}}}]")),
        ] {
            assert!(error.contains(&format!("{key} belongs to the kubelet")), "{error}");
        }
    }
    let role = config(&[], "labels:\n  node-role.kubernetes.io/worker:\n");
    assert_eq!(role.labels, pairs("node-role.kubernetes.io/worker="));
}

#[test]
fn the_control_planes_role_is_refused_and_so_is_removing_a_key_of_the_cloud_unless_the_flag_allows_it() {
    let (role, pool) = ("node-role.kubernetes.io/control-plane", "karpenter.sh/nodepool");
    for (flag, yaml) in [
        (format!("--node-labels={role}="), "{}".to_owned()),
        (format!("--remove-labels={role}"), "{}".to_owned()),
        (format!("--remove-labels={pool}"), "{}".to_owned()),
        ("--node-labels=".to_owned(), format!("rules: [{{labels: {{{role}: ''}}}}]")),
    ] {
        assert!(refusal(&[&flag], &yaml).contains("is reserved"), "{flag} {yaml}");
        config(&[&flag, &format!("--allow-reserved-keys={role}, {pool}")], &yaml);
    }
}

#[test]
fn a_pool_or_a_restricted_label_that_depends_on_what_a_kubelet_can_edit_is_warned_of() {
    let admin = "{selector: node-role.kubernetes.io/admin, labels: {KEY: a}}";
    let through_a_role = format!("{{selector: gpu, labels: {{node-role.kubernetes.io/admin: ''}}}}, {admin}");
    for (node_selector, rules, input) in [
        ("", "{selector: gpu, labels: {KEY: a}}", Some("the label gpu")),
        ("", "{match: {osImage: a}, labels: {KEY: a}}", Some("what the Node reports")),
        ("", "{where: {capacity: {cpu: 1}}, labels: {KEY: a}}", Some("what the Node reports")),
        ("", &through_a_role, Some("the label node-role.kubernetes.io/admin")),
        ("env=prod", admin, Some("the label env")),
        ("", admin, None),
        ("", "{match: {name: a}, selector: node-restriction.kubernetes.io/b, labels: {KEY: a}}", None),
    ] {
        let warnings = |key| {
            config(&["--node-selector", node_selector], &format!("rules: [{}]", rules.replace("KEY", key))).warnings()
        };
        for key in ["apps.openyurt.io/nodepool", "example.com.node-restriction.kubernetes.io/pci"] {
            let found = warnings(key);
            assert_eq!(found.len(), usize::from(input.is_some()), "{rules}");
            assert!(found.iter().zip(input).all(|(warning, input)| warning.contains(input)), "{found:?}");
        }
        assert_eq!(warnings("team"), [""; 0]);
    }
}

#[test]
fn the_file_reads_alike_however_it_was_saved() {
    let plain = "labels:\n  version: 1.10\n  zone: 007\n  gpu: true\n  country: no\n";
    let utf16 = format!("\u{feff}{plain}").encode_utf16().flat_map(u16::to_le_bytes).collect();
    for bytes in [
        plain.into(),
        format!("\u{feff}{plain}").into_bytes(),
        format!("---\n{plain}---\n# the end\n").into_bytes(),
        plain.replace('\n', "  \r\n").into_bytes(),
        format!("# ours\n---\n{plain}rules:\n  # - none yet\ndistributions:").into_bytes(),
        plain.replace(": ", ":\u{a0}").into_bytes(),
        utf16,
    ] {
        let labels = try_config(&[], &bytes).unwrap().labels;
        assert_eq!(labels, pairs("version=1.10,zone=007,gpu=true,country=no"), "{}", String::from_utf8_lossy(&bytes));
    }
}

#[test]
fn a_mistake_in_the_file_is_named_with_its_line() {
    for (yaml, line, cause) in [
        ("labels:\n  a: b\n lables: c", 3, ""),
        ("labels: {}\nrule: []", 2, "unknown field"),
        ("labels:\n  a: b\n  a: c", 3, "duplicate"),
        ("labels:\n  a: b\n  c d: e", 3, "not a valid key"),
        ("labels:\n  a: b\n  c: d e", 3, "not a valid value"),
        ("distributions:\n- value: a\n  contains: ' '", 3, "every image"),
        ("rules:\n- labels: {}\n  match:\n    kernel: x", 4, "kernelVersion"),
        ("rules:\n- labels: {}\n  match:\n    name: '('", 4, "unclosed group"),
        ("rules:\n- labels: {}\n  selector: a in b", 3, "cannot read"),
        ("rules:\n- labels: {}\n  selector: {matchLabel: {a: b}}", 3, "unknown field"),
        ("labels:\n  a: b\n  c:", 3, "c has no value"),
        ("rules:\n- labels:\n    a: ~", 3, "a has no value"),
        ("distributions:\n- contains: a\n  value: ''", 3, "needs a `value`"),
        ("rules:\n- labels: {}\n  selector: !node-role.kubernetes.io/control-plane", 3, "quote"),
        ("rules:\n- labels: {}\n  selector: !legacy env=prod", 3, "quote"),
        ("rules:\n- labels: {}\n  selector:", 3, "every Node"),
        ("rules:\n- labels: {}\n  selector: ' '", 3, "every Node"),
        ("rules:\n- labels: {}\n  selector: {matchLabels: {}}", 3, "every Node"),
        ("rules:\n- labels: {}\n  selector: {matchLabels: {a: }}", 3, "null"),
        ("rules:\n- labels: {}\n  selector: a=b,", 3, "comma"),
        (
            "rules:\n- labels: {}\n  selector: {matchExpressions: [{key: a, operator: NotIn, values: []}]}",
            3,
            "need values",
        ),
        (
            "rules:\n- labels: {}\n  selector: {matchExpressions: [{key: a, operator: Exists, value: b}]}",
            3,
            "unknown field",
        ),
        ("rules:\n- labels: {}\n  match:", 3, "every Node"),
        ("rules:\n- labels: {}\n  match: {name: ''}", 3, "every Node"),
        ("rules:\n- labels: {}\n  where: {}", 3, "every Node"),
        ("rules:\n- labels: {}\n  where: {capacity: {}, kubeletVersion: '1'}", 3, "every Node"),
        ("rules:\n- labels: {}\n  where: {capacity: {cpu: 1}, kubeletVersion: }", 3, "null"),
        ("rules:\n- labels: {}\n  where: {capacity: {memory: '>256GB'}}", 3, "not a quantity"),
        ("rules:\n- match: {name: a}\n  labels:\n    a: ${rack}", 4, "no pattern"),
        ("rules:\n- match: {name: (a), osImage: (b)}\n  labels:\n    a: $1", 4, "several patterns"),
        ("rules:\n- match: {name: (a)}\n  labels:\n    a: ${1}/b", 4, "never give a label"),
        ("rules:\n- match: {name: (a)}\n  labels:\n    a: ${1", 4, "closing brace"),
    ] {
        let error = refusal(&[], yaml);
        assert!(error.contains(&format!("line {line}")) && error.contains(cause), "{yaml:?}: {error}");
    }
}

#[test]
fn an_empty_file_is_not_taken_for_no_labels() {
    for yaml in ["", "\n", "# labels:\n"] {
        assert!(refusal(&[], yaml).contains("write {}"), "{yaml:?}");
    }
}

#[test]
fn a_selector_that_could_make_a_label_flap_is_refused() {
    let own = refusal(&[], "rules:\n- {selector: '!a', labels: {a: x}}");
    assert!(own.contains("line 2: this rule selects on a, which the rule at line 2 sets"), "{own}");
    let later = refusal(&[], "rules:\n- {selector: '!b', labels: {a: x}}\n- {selector: a, labels: {b: x}}");
    assert!(later.contains("line 2: this rule selects on b, which the rule at line 3 sets"), "{later}");

    for key in ["static", "ruled", "removed", "x-kubernetes.io/distribution"] {
        let arguments = ["--node-labels=static=x", "--remove-labels=removed", &format!("--node-selector=!{key}")];
        let error = refusal(&arguments, "rules: [{labels: {ruled: x}}]");
        assert!(error.contains(&format!("--node-selector reads {key}")), "{error}");
    }
}

proptest! {
    #![proptest_config(testkit::seeded())]

    #[test]
    fn a_damaged_file_is_read_or_refused_with_a_cause(at in 0..90_usize, damage in "[-:,\\[\\]{}$&*!|'\"#( \né]{0,4}") {
        let mut yaml = "labels: {a: b}\nrules:\n- selector: a in (b)\n  match: {name: (?<n>.)}\n  labels:\n    c: x${n}y\n".to_owned();
        yaml.replace_range(at..=at, &damage);
        if let Err(error) = try_config(&[], &yaml) {
            prop_assert!(error.contains("line "), "{:?}: {}", yaml, error);
        }
    }

    #[test]
    fn any_flag_is_refused_or_gives_legal_labels(
        labels in r#"( ?[aZ/._é-]{0,3}=?[a1._é-]{0,2},?){0,3}|\{("[a/. ]{0,3}":("[a\\é ]{0,2}"|1\.0|null|\[\]),?){0,2}\}?"#,
        selector in "(!?[b/é]{0,2}(=|==|!=| in | notin |<)?\\(?[c,]{0,3}\\)?,?){0,2}",
    ) {
        for flag in [format!("--node-labels={labels}"), format!("--node-selector={selector}")] {
            for (key, value) in try_config(&[&flag], "{}").map(|config| config.labels).unwrap_or_default() {
                prop_assert_eq!((check_key(&key), check_value(&value)), (Ok(()), Ok(())), "{}", flag);
            }
        }
    }
}
