//! How Google knows this cluster's ServiceAccounts. It comes from the flags, never from a tenant.

use std::str::FromStr;

use super::project::check_project;

/// A workload identity pool, and this cluster's place in it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum Pool {
    /// The pool that GKE keeps for a project, and the cluster's resource name.
    Gke { pool: String, cluster: String },
    /// A pool's resource name, and the id of a provider in it that maps `google.subject` to `assertion.sub`.
    Federated { pool: String, provider: String },
}

impl Pool {
    /// The audience of a ServiceAccount's token.
    pub(super) fn token_audience(&self) -> String {
        match self {
            Self::Gke { pool, .. } => pool.clone(),
            Self::Federated { .. } => self.exchange_audience(),
        }
    }

    /// The audience to name when exchanging that token.
    pub(super) fn exchange_audience(&self) -> String {
        match self {
            Self::Gke { pool, cluster } => {
                format!("identitynamespace:{pool}:https://container.googleapis.com/v1/{cluster}")
            }
            Self::Federated { pool, provider } => format!("//iam.googleapis.com/{pool}/providers/{provider}"),
        }
    }

    /// A ServiceAccount as a member of an IAM policy.
    pub(crate) fn member(&self, namespace: &str, name: &str) -> String {
        match self {
            Self::Gke { pool, .. } => format!("serviceAccount:{pool}[{namespace}/{name}]"),
            Self::Federated { pool, .. } => {
                format!("principal://iam.googleapis.com/{pool}/subject/system:serviceaccount:{namespace}:{name}")
            }
        }
    }
}

impl FromStr for Pool {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let name = text.trim().trim_start_matches("//iam.googleapis.com/");
        let parts: Vec<_> = name.split('/').collect();
        match parts[..] {
            _ if parts.contains(&"") => {}
            ["projects", project, "locations", _, "clusters", _] => {
                return Ok(Self::Gke {
                    pool: format!("{}.svc.id.goog", check_project(project)?),
                    cluster: name.into(),
                });
            }
            ["projects", _, "locations", "global", "workloadIdentityPools", _, "providers", provider] => {
                return Ok(Self::Federated { pool: parts[..6].join("/"), provider: provider.to_owned() });
            }
            _ => {}
        }
        Err("expected the resource name of a GKE cluster or of a workload identity provider".to_owned())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn names(text: &str) -> [String; 3] {
        let pool: Pool = text.parse().unwrap();
        [pool.token_audience(), pool.exchange_audience(), pool.member("shop", "orders")]
    }

    #[test]
    fn on_gke_the_pool_is_that_of_the_clusters_project() {
        let exchange =
            "identitynamespace:p.svc.id.goog:https://container.googleapis.com/v1/projects/p/locations/l/clusters/c";
        assert_eq!(
            names("projects/p/locations/l/clusters/c"),
            ["p.svc.id.goog", exchange, "serviceAccount:p.svc.id.goog[shop/orders]"]
        );
    }

    #[test]
    fn elsewhere_the_provider_is_the_audience() {
        let pool = "//iam.googleapis.com/projects/7/locations/global/workloadIdentityPools/k8s";
        let provider = format!("{pool}/providers/c");
        let member = format!("principal:{pool}/subject/system:serviceaccount:shop:orders");
        assert_eq!(names(&provider), [provider.clone(), provider, member]);
    }

    #[test]
    fn other_names_are_refused() {
        for text in ["p.svc.id.goog", "projects/p/locations//clusters/c", "projects/p/zones/z/clusters/c"] {
            assert!(text.parse::<Pool>().is_err(), "{text}");
        }
    }
}
