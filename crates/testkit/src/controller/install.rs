//! Puts a chart's objects into a cluster, and gets the credentials that its pod would have.

use k8s_openapi::api::{
    authentication::v1::{TokenRequest, TokenRequestSpec},
    authorization::v1::{ResourceAttributes, SubjectAccessReview, SubjectAccessReviewSpec},
    core::v1::ServiceAccount,
    rbac::v1::PolicyRule,
};
use kube::{Api, api::PostParams};
use serde::Deserialize;
use serde_json::Value;

use super::Chart;
use crate::{Cluster, Context, Result, ensure, eventually};

const TOKEN_LIFETIME_SECONDS: i64 = 7 * 24 * 3600;

/// The service account that a controller runs as.
pub(super) struct Identity {
    pub(super) username: String,
    pub(super) token: String,
}

pub(super) async fn install(cluster: &Cluster, chart: &Chart, namespace: &str) -> Result<Identity> {
    cluster.namespace(namespace).await?;
    for manifest in &chart.manifests {
        cluster
            .apply_object(manifest.clone())
            .await
            .with_context(|| format!("cannot apply the chart's {}", manifest["kind"]))?;
    }

    let account = chart.pod()?.service_account_name.context("the chart's pod has no service account")?;
    let username = format!("system:serviceaccount:{namespace}:{account}");
    for binding in chart.all("ClusterRoleBinding").chain(chart.all("RoleBinding")) {
        wait_until_in_force(cluster, chart, binding).await?;
    }

    let spec = TokenRequestSpec { expiration_seconds: Some(TOKEN_LIFETIME_SECONDS), ..TokenRequestSpec::default() };
    let request = TokenRequest { spec, ..TokenRequest::default() };
    let accounts = Api::<ServiceAccount>::namespaced(cluster.client(), namespace);
    let issued = accounts.create_token_request(&account, &PostParams::default(), &request).await?;
    Ok(Identity { username, token: issued.status.context("no token was issued")?.token })
}

/// The authorizer learns of roles through watches, so a new one takes a moment to count.
async fn wait_until_in_force(cluster: &Cluster, chart: &Chart, binding: &Value) -> Result {
    let reference = &binding["roleRef"];
    let role = chart
        .all(reference["kind"].as_str().unwrap_or_default())
        .find(|role| role["metadata"]["name"] == reference["name"]);
    let Some(granted) = role.and_then(|role| PolicyRule::deserialize(&role["rules"][0]).ok()) else { return Ok(()) };

    let first = |values: Option<Vec<String>>| values?.into_iter().next();
    let attributes = ResourceAttributes {
        namespace: binding["metadata"]["namespace"].as_str().map(str::to_owned),
        group: first(granted.api_groups),
        resource: first(granted.resources),
        name: first(granted.resource_names),
        verb: first(Some(granted.verbs)),
        ..ResourceAttributes::default()
    };
    let of_subject = |field: &str| binding["subjects"][0][field].as_str().unwrap_or_default();
    let spec = SubjectAccessReviewSpec {
        user: Some(format!("system:serviceaccount:{}:{}", of_subject("namespace"), of_subject("name"))),
        resource_attributes: Some(attributes),
        ..SubjectAccessReviewSpec::default()
    };
    let review = SubjectAccessReview { spec, ..SubjectAccessReview::default() };
    eventually(async || {
        let answer = Api::all(cluster.client()).create(&PostParams::default(), &review).await?;
        ensure!(answer.status.is_some_and(|status| status.allowed), "{} is not in force", binding["metadata"]["name"]);
        Ok(())
    })
    .await
}
