//! The keys of a Node's labels and taints that belong to Kubernetes, the cloud or an autoscaler.

use crate::labels::{InvalidLabel, NODE_IDENTITY_KEYS, check_key};

const CONTROL_PLANE_ROLES: &str = "node-role.kubernetes.io/control-plane node-role.kubernetes.io/master";
const KUBERNETES_TAINTS: &str = "node.kubernetes.io/ node.cloudprovider.kubernetes.io/";
const PROVIDER_KEYS: &str = "topology.kubernetes.io/ failure-domain.beta.kubernetes.io/ \
    node.kubernetes.io/instance-type beta.kubernetes.io/instance-type \
    amazonaws.com/ k8s.aws/ csi.aws.com/ eksctl.io/ cloud.google.com/ gke.io/ azure.com/ agentpool \
    karpenter.sh/ cluster.x-k8s.io/ kops.k8s.io/ ToBeDeletedByClusterAutoscaler DeletionCandidateOfClusterAutoscaler";

/// What a controller may do with a key.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Access {
    /// It may set, overwrite and remove it.
    Free,
    /// The key is the cloud's or an autoscaler's. A value that the controller did not set is left alone.
    IfAbsent,
    /// Kubernetes acts on the key, so a pool or rule that names it is invalid.
    Refused,
}

/// Decides which keys are reserved. The default allows no exception.
#[derive(Clone, Debug, Default, clap::Args)]
#[command(about = None, long_about = None)]
pub struct ReservedKeys {
    /// Keys of Kubernetes, the cloud or an autoscaler that may be set and overwritten like any other.
    #[arg(long, global = true, value_delimiter = ',', value_name = "KEYS", value_parser = parse_key)]
    pub allow_reserved_keys: Vec<String>,
}

impl ReservedKeys {
    /// The access to a label. No flag frees the kubelet's [`NODE_IDENTITY_KEYS`].
    pub fn label(&self, key: &str) -> Access {
        if NODE_IDENTITY_KEYS.contains(&key) { Access::Refused } else { self.access(key, "") }
    }

    /// The access to a taint.
    pub fn taint(&self, key: &str) -> Access {
        self.access(key, KUBERNETES_TAINTS)
    }

    fn access(&self, key: &str, also_refused: &str) -> Access {
        match key {
            _ if self.allow_reserved_keys.iter().any(|allowed| allowed == key) => Access::Free,
            _ if lists(CONTROL_PLANE_ROLES, key) || lists(also_refused, key) => Access::Refused,
            _ if lists(PROVIDER_KEYS, key) => Access::IfAbsent,
            _ => Access::Free,
        }
    }
}

/// Whether one of the words of `list` is `key`, or is `<domain>/` for its domain or one above that.
pub fn lists(list: &str, key: &str) -> bool {
    let domain = key.find('/').map_or("", |slash| &key[..=slash]);
    let covers = |word| domain.strip_suffix(word).is_some_and(|rest| rest.is_empty() || rest.ends_with('.'));
    list.split_whitespace().any(|word| word == key || covers(word))
}

fn parse_key(text: &str) -> Result<String, InvalidLabel> {
    check_key(text.trim()).map(|()| text.trim().to_owned())
}

#[cfg(test)]
mod tests {
    use super::{Access::*, *};

    #[test]
    fn keys_are_classed_by_name_or_domain_and_the_flag_frees_all_but_the_kubelets() {
        for (key, label, taint) in [
            ("node-role.kubernetes.io/control-plane", Refused, Refused),
            ("node-role.kubernetes.io/worker", Free, Free),
            ("node.kubernetes.io/out-of-service", Free, Refused),
            ("node.kubernetes.io/instance-type", IfAbsent, Refused),
            ("topology.kubernetes.io/zone", IfAbsent, IfAbsent),
            ("karpenter.sh/nodepool", IfAbsent, IfAbsent),
            ("eks.amazonaws.com/nodegroup", IfAbsent, IfAbsent),
            ("notkarpenter.sh/nodepool", Free, Free),
            ("karpenter.sh", Free, Free),
            ("example.com/agentpool", Free, Free),
        ] {
            let (default, allowing) = (ReservedKeys::default(), ReservedKeys { allow_reserved_keys: vec![key.into()] });
            assert_eq!((default.label(key), default.taint(key)), (label, taint), "{key}");
            assert_eq!((allowing.label(key), allowing.taint(key)), (Free, Free), "{key}");
        }
        let allowing = ReservedKeys { allow_reserved_keys: vec!["kubernetes.io/os".into()] };
        assert_eq!(allowing.label("kubernetes.io/os"), Refused);
    }
}
