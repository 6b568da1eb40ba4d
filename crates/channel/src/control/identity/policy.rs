//! One member's place in a Google service account's IAM policy. All of it is pure.
//!
//! Only the binding without a condition is ours to change, and all else stays as it is.

use google_cloud_iam_v1::model::{Binding, Policy};

const ROLE: &str = "roles/iam.workloadIdentityUser";

fn is_plain(binding: &Binding) -> bool {
    binding.role == ROLE && binding.condition.is_none()
}

pub(super) fn grants(policy: &Policy, member: &str) -> bool {
    policy.bindings.iter().any(|binding| is_plain(binding) && binding.members.iter().any(|present| present == member))
}

/// The policy in which `member` has the role or not, as `wanted`. `None` if that is so already.
pub(super) fn changed(mut policy: Policy, member: &str, wanted: bool) -> Option<Policy> {
    if grants(&policy, member) == wanted {
        return None;
    }
    if !wanted {
        let plain = policy.bindings.iter_mut().filter(|binding| is_plain(binding));
        plain.for_each(|binding| binding.members.retain(|present| present != member));
        policy.bindings.retain(|binding| !binding.members.is_empty());
    } else if let Some(binding) = policy.bindings.iter_mut().find(|binding| is_plain(binding)) {
        binding.members.push(member.to_owned());
    } else {
        policy.bindings.push(Binding::new().set_role(ROLE).set_members([member]));
    }
    Some(policy)
}

#[cfg(test)]
mod tests {
    use proptest::{collection, prelude::*};
    use serde_json::json;

    use super::*;
    use crate::api::fixture;

    #[test]
    fn a_conditional_binding_is_neither_counted_nor_touched() {
        let conditional = json!({ "role": ROLE, "members": ["us"], "condition": { "expression": "false" } });
        let policy: Policy = fixture(&json!({ "etag": "AQ==", "bindings": [conditional], "later": 1 }));
        assert_eq!(changed(policy.clone(), "us", false), None);
        let bindings = json!([conditional, { "role": ROLE, "members": ["us"] }]);
        assert_eq!(json!(changed(policy, "us", true)), json!({ "etag": "AQ==", "bindings": bindings, "later": 1 }));
    }

    proptest! {
        #![proptest_config(testkit::seeded())]

        #[test]
        fn granting_is_done_once_and_revoking_undoes_it_exactly(
            bindings in collection::vec((any::<bool>(), any::<bool>(), collection::vec("[a-c]", 1..3)), 0..4),
        ) {
            let bindings = bindings.into_iter().map(|(same_role, conditional, members)| json!({
                "role": if same_role { ROLE } else { "roles/viewer" },
                "members": members,
                "condition": conditional.then(|| json!({ "expression": "true" })),
            }));
            let before: Policy = fixture(&json!({ "bindings": bindings.collect::<Vec<_>>() }));

            let granted = changed(before.clone(), "us", true).unwrap();

            prop_assert_eq!(changed(granted.clone(), "us", true), None);
            prop_assert_eq!(changed(granted, "us", false), Some(before));
        }
    }
}
