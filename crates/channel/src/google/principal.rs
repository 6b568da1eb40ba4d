//! The identities as which an object can act in Google Cloud.

use std::{fmt, str::FromStr};

use reconcile_core::{Key, labels::is_dns_subdomain};

/// The address of a Google service account. It is safe to put into a URL.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Account(String);

impl Account {
    /// The ServiceAccount annotation that names the account which it stands for.
    pub(crate) const ANNOTATION: &str = "iam.gke.io/gcp-service-account";

    pub(crate) fn as_str(&self) -> &str {
        &self.0
    }

    /// The name of the Kubernetes ServiceAccount that stands for it.
    pub(crate) fn service_account_name(&self) -> &str {
        self.0.split('@').next().unwrap_or_default()
    }

    pub(crate) fn resource_name(&self) -> String {
        format!("projects/-/serviceAccounts/{self}")
    }
}

impl FromStr for Account {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let is_id = |id: &str| (6..=30).contains(&id.len()) && !id.contains('.') && is_dns_subdomain(id);
        match text.strip_suffix(".iam.gserviceaccount.com").and_then(|rest| rest.split_once('@')) {
            Some((name, project)) if is_id(name) && is_id(project) => Ok(Self(text.to_owned())),
            _ => Err(format!("\"{text:.100}\" is no Google service account: NAME@PROJECT.iam.gserviceaccount.com")),
        }
    }
}

impl fmt::Display for Account {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

/// Where a credential comes from. Objects with the same principal share one.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Principal {
    /// A key in a Secret. With `or_controller`, the process's own identity stands in if there is none to read.
    Key { secret: Key, key: String, or_controller: bool },
    /// A Google service account, through its ServiceAccount in this namespace.
    Workload { namespace: String, account: Account },
    /// The process itself.
    Controller,
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;
    use crate::api::fixture;
    use crate::{google::GoogleArgs, model::storage::broker::BrokerError};

    const ORDERS: &str = "orders@my-shop.iam.gserviceaccount.com";

    fn principal(namespace: &str, project: &str, access: &Value) -> Result<Principal, BrokerError> {
        let args = GoogleArgs::from_flags(&[
            &format!("--allow-google-service-account=shop={ORDERS}"),
            "--allow-controller-identity=shop=shared,blog=other",
            "--workload-identity-provider=projects/p/locations/l/clusters/c",
        ]);
        args.unwrap().principal(namespace, project, &fixture(access))
    }

    #[test]
    fn only_the_namespace_that_an_administrator_lists_may_act_as_an_account() {
        let access = json!({ "googleServiceAccount": ORDERS, "secret": { "name": "ignored", "key": "k" } });
        let workload = Principal::Workload { namespace: "shop".to_owned(), account: ORDERS.parse().unwrap() };
        assert_eq!(principal("shop", "any", &access), Ok(workload));
        assert!(principal("blog", "any", &access).is_err());
        assert!(principal("shop", "any", &json!({ "googleServiceAccount": ORDERS.replace("shop", "bank") })).is_err());
    }

    #[test]
    fn the_controller_stands_in_only_for_the_default_secret_of_an_allowed_namespace_and_project() {
        let (none, own) = (json!({}), json!({ "secret": { "name": "own", "key": "key.json" } }));
        let default = json!({ "secret": { "name": "google-cloud-key", "key": "key.json" } });
        let cases = [
            ("shop", "shared", &none, true),
            ("shop", "shared", &default, true),
            ("shop", "shared", &own, false),
            ("shop", "other", &none, false),
            ("blog", "shared", &none, false),
        ];
        for (namespace, project, access, expected) in cases {
            let Ok(Principal::Key { secret, or_controller, .. }) = principal(namespace, project, access) else {
                panic!("{access} names no key");
            };
            assert_eq!((secret.namespace.as_deref(), or_controller), (Some(namespace), expected), "{project} {access}");
        }
    }

    #[test]
    fn a_secrets_name_cannot_lead_out_of_its_namespace() {
        assert!(principal("shop", "p", &json!({ "secret": { "name": "../../blog/secrets/a", "key": "k" } })).is_err());
    }

    #[test]
    fn an_address_needs_real_dots_and_legal_ids() {
        assert_eq!(ORDERS.parse::<Account>().unwrap().service_account_name(), "orders");
        for text in [ORDERS.replace(".iam", "-iam"), ORDERS.replace("orders", "a/b/cd"), ORDERS.replace("orders", "a")]
        {
            assert!(text.parse::<Account>().is_err(), "{text}");
        }
    }
}
