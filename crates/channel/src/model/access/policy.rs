//! Who may send what to a Channel or a Topic, by its EventPolicies. All of it is pure.

use std::sync::Arc;

use k8s_openapi::apimachinery::pkg::apis::meta::v1::LabelSelector;
use kube::core::Selector;
use reconcile_core::{PackedMap, labels};

use super::{features::DefaultAuthorization, ingress_url::IngressTarget};
use crate::{
    api::{EventPolicyObject, PolicyTarget, TargetReference, is_ready},
    model::event::{Event, filter::Filters},
};

pub(crate) const ACCOUNT_PREFIX: &str = "system:serviceaccount:";

/// The policies that apply to one object.
#[derive(Debug, Default)]
pub(crate) struct Access {
    namespace: String,
    /// Those in force, by name.
    pub rules: Vec<Rule>,
    /// The name of each of the others, and why it admits nobody.
    pub unusable: Vec<(String, String)>,
}

/// A policy that is in force.
#[derive(Debug)]
pub(crate) struct Rule {
    pub name: String,
    subjects: Vec<String>,
    filters: Filters,
}

/// Why a caller with a valid token may not send.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub(crate) enum Denied {
    #[error("the default authorization mode does not admit this caller; it needs an EventPolicy that names it")]
    ByDefault,
    #[error("no EventPolicy admits this caller; it needs one that names it")]
    Subject,
    #[error("no EventPolicy admits this caller, but one is not in force; the channel's status says why")]
    PolicyUnusable,
    #[error("the EventPolicy for this caller does not admit this event")]
    Filter,
    #[error("this Topic belongs to a Channel; send to the Channel")]
    TopicOfChannel,
}

impl Access {
    /// `policies` are those of the object's namespace, in the order of their names.
    pub(crate) fn of(target: &IngressTarget, labels: &PackedMap, policies: &[Arc<EventPolicyObject>]) -> Self {
        let mut access = Self { namespace: target.key().namespace.clone().unwrap_or_default(), ..Self::default() };
        for policy in policies.iter().filter(|policy| applies(policy, target, labels)) {
            let name = policy.meta.name.clone();
            match check(policy).and_then(|filters| check_ready(policy).map(|()| filters)) {
                Ok(filters) => access.rules.push(Rule { name, subjects: policy.status.from.clone(), filters }),
                Err(cause) => access.unusable.push((name, cause)),
            }
        }
        access
    }

    /// Whether a policy of this name applies.
    pub(crate) fn has(&self, name: &str) -> bool {
        self.rules.iter().any(|rule| rule.name == name) || self.unusable.iter().any(|(other, _)| other == name)
    }

    /// Whether `subject` may send at all, or else this `event`. As in Knative, the first policy that names it decides.
    pub(crate) fn admits(
        &self,
        subject: &str,
        event: Option<&Event>,
        default: DefaultAuthorization,
    ) -> Result<(), Denied> {
        match self.rules.iter().find(|rule| rule.subjects.iter().any(|pattern| is_subject(pattern, subject))) {
            Some(rule) if event.is_none_or(|event| rule.filters.evaluate(event) == Ok(true)) => Ok(()),
            Some(_) => Err(Denied::Filter),
            None if !self.unusable.is_empty() => Err(Denied::PolicyUnusable),
            None if !self.rules.is_empty() => Err(Denied::Subject),
            None if self.admits_by_default(subject, default) => Ok(()),
            None => Err(Denied::ByDefault),
        }
    }

    fn admits_by_default(&self, subject: &str, default: DefaultAuthorization) -> bool {
        match default {
            DefaultAuthorization::AllowAll => true,
            DefaultAuthorization::DenyAll => false,
            DefaultAuthorization::AllowSameNamespace => subject
                .strip_prefix(ACCOUNT_PREFIX)
                .and_then(|account| account.split_once(':'))
                .is_some_and(|(namespace, _)| namespace == self.namespace),
        }
    }
}

fn is_subject(pattern: &str, subject: &str) -> bool {
    pattern
        .strip_suffix('*')
        .map_or_else(|| pattern.eq_ignore_ascii_case(subject), |prefix| subject.starts_with(prefix))
}

/// Whether a policy of the object's namespace is for it. One whose targets cannot be read is, so that a mistake opens
/// nothing.
pub(crate) fn applies(policy: &EventPolicyObject, target: &IngressTarget, labels: &PackedMap) -> bool {
    let Ok(spec) = &policy.spec else { return true };
    let (group, kind) = target.group_and_kind();
    let is_kind = |api_version: Option<&str>, named: Option<&str>| {
        api_version.is_none_or(|text| text.split('/').next().is_some_and(|named| named.eq_ignore_ascii_case(group)))
            && named.is_none_or(|named| named.eq_ignore_ascii_case(kind))
    };
    let picks = |to: &PolicyTarget| match (&to.reference, &to.selector) {
        (Some(TargetReference { api_version, kind, name }), None) => {
            is_kind(Some(api_version), Some(kind)) && name.eq_ignore_ascii_case(&target.key().name)
        }
        (None, Some(selector)) => {
            let mut requirements = requirements(to).unwrap_or_default().into_iter();
            is_kind(selector.api_version.as_deref(), selector.kind.as_deref())
                && requirements.all(|requirement| labels::holds(&requirement, |key| labels.get(key)))
        }
        _ => true,
    };
    spec.to.is_empty() || spec.to.iter().any(picks)
}

fn requirements(to: &PolicyTarget) -> Result<Selector, String> {
    match (&to.reference, to.selector.clone()) {
        (Some(_), None) => Ok(Selector::default()),
        (None, Some(selector)) => {
            let (match_labels, match_expressions) = (selector.match_labels, selector.match_expressions);
            Selector::try_from(LabelSelector { match_expressions, match_labels }).map_err(|error| error.to_string())
        }
        _ => Err("set either ref or selector".to_owned()),
    }
}

/// A policy's filters, if all of its spec can be evaluated.
pub(crate) fn check(policy: &EventPolicyObject) -> Result<Filters, String> {
    let spec = policy.spec.as_ref().map_err(ToString::to_string)?;
    for (index, to) in spec.to.iter().enumerate() {
        requirements(to).map_err(|error| format!("to[{index}]: {error}"))?;
    }
    Filters::of_policy(&spec.filters)
}

/// The status of an earlier generation counts, or every edit would refuse all callers for a moment.
fn check_ready(policy: &EventPolicyObject) -> Result<(), String> {
    if is_ready(&policy.status.conditions) {
        return Ok(());
    }
    let cause =
        policy.status.conditions.iter().map(|it| &it.state).find(|it| it.type_ == "Ready" && !it.message.is_empty());
    Err(cause.map_or_else(|| "it is not Ready".to_owned(), |ready| format!("it is not Ready: {}", ready.message)))
}

#[cfg(test)]
mod tests {
    use reconcile_core::Key;
    use serde_json::{Value, json};

    use super::*;
    use crate::api::fixture;

    const CHANNELS: &str = "messaging.cloud.google.com/v1beta1";

    fn policy(name: &str, spec: &Value, from: &[&str], ready: &str) -> Arc<EventPolicyObject> {
        let status = json!({ "from": from, "conditions": [{ "type": "Ready", "status": ready }] });
        Arc::new(fixture(&json!({ "metadata": { "name": name }, "spec": spec, "status": status })))
    }

    fn access(policies: &[Arc<EventPolicyObject>]) -> Access {
        let target = IngressTarget::Channel(Key::namespaced("shop", "orders"));
        Access::of(&target, &fixture(&json!({ "tier": "gold" })), policies)
    }

    #[test]
    fn a_policy_applies_by_name_or_labels_and_one_that_cannot_be_read_closes_the_channel() {
        let named =
            |api_version, kind, name| json!([{ "ref": { "apiVersion": api_version, "kind": kind, "name": name } }]);
        let expression =
            |operator| json!([{ "selector": { "matchExpressions": [{ "key": "tier", "operator": operator }] } }]);
        let cases = [
            (json!([]), (1, 0)),
            (named("Messaging.cloud.google.com/v9", "channel", "Orders"), (1, 0)),
            (named(CHANNELS, "Channel", "other"), (0, 0)),
            (named(CHANNELS, "Topic", "orders"), (0, 0)),
            (named("messaging.knative.dev/v1", "Channel", "orders"), (0, 0)),
            (
                json!([{ "selector": { "apiVersion": CHANNELS, "kind": "Channel", "matchLabels": { "tier": "gold" } } }]),
                (1, 0),
            ),
            (json!([{ "selector": { "kind": "Broker", "matchLabels": { "tier": "gold" } } }]), (0, 0)),
            (json!([{ "selector": { "matchLabels": { "tier": "tin" } } }]), (0, 0)),
            (expression("Exists"), (1, 0)),
            (expression("DoesNotExist"), (0, 0)),
            (expression("Exsits"), (0, 1)),
            (json!([{}]), (0, 1)),
            (json!("all"), (0, 1)),
        ];
        for (to, expected) in cases {
            let access = access(&[policy("a", &json!({ "to": to }), &[], "True")]);
            assert_eq!((access.rules.len(), access.unusable.len()), expected, "{to}");
        }
    }

    #[test]
    fn the_first_policy_that_names_a_caller_decides_by_its_filters() {
        let paid = json!({ "filters": [{ "exact": { "type": "paid" } }] });
        let access =
            access(&[policy("a", &paid, &["Till"], "True"), policy("b", &json!({}), &["till", "Bank:*"], "True")]);
        let admits = |subject, type_: &str| {
            let attributes = [("ce-specversion", "1.0"), ("ce-id", "1"), ("ce-source", "s"), ("ce-type", type_)];
            let event = Event::new(attributes.map(|(name, value)| (name, value.as_bytes())), b"").unwrap();
            access.admits(subject, Some(&event), DefaultAuthorization::AllowAll)
        };
        assert_eq!([admits("till", "paid"), admits("till", "void")], [Ok(()), Err(Denied::Filter)]);
        assert_eq!([admits("Bank:one", "void"), admits("bank:one", "void")], [Ok(()), Err(Denied::Subject)]);
    }

    #[test]
    fn the_default_mode_counts_only_while_no_policy_applies() {
        use DefaultAuthorization::{AllowAll, AllowSameNamespace, DenyAll};
        let admitted = |access: &Access, default| {
            ["shop:a", "shop-2:a", "other:shop"]
                .map(|it| access.admits(&format!("{ACCOUNT_PREFIX}{it}"), None, default).is_ok())
        };
        assert_eq!(admitted(&access(&[]), AllowSameNamespace), [true, false, false]);
        assert_eq!(admitted(&access(&[]), AllowAll), [true; 3]);
        assert_eq!(admitted(&access(&[]), DenyAll), [false; 3]);
        for unusable in [
            policy("a", &json!({}), &["*"], "False"),
            policy("a", &json!({ "filters": [{ "cel": "true" }] }), &["*"], "True"),
        ] {
            assert_eq!(admitted(&access(&[unusable]), AllowAll), [false; 3]);
        }
    }
}
