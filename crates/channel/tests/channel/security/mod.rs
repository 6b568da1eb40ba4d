//! TLS, tokens and EventPolicies.

mod knative;
mod rotation;
mod tenants;

use std::path::{Path, PathBuf};

use data_encoding::BASE64URL_NOPAD;
use serde_json::{Value, json};
use testkit::{Authority, Context, Launcher, Objects, Received, Result, ensure, eventually};

use crate::world::{CHANNEL_API, World};

const POLICY_API: &str = "eventing.knative.dev/v1alpha1";

fn audience(namespace: &str, channel: &str) -> String {
    format!("messaging.cloud.google.com/channel/{namespace}/{channel}")
}

fn subject(namespace: &str, account: &str) -> String {
    format!("system:serviceaccount:{namespace}:{account}")
}

/// A policy for one Channel.
fn policy(name: &str, channel: &str, from: &Value, filters: &Value) -> Value {
    let to = json!([{ "ref": { "apiVersion": CHANNEL_API, "kind": "Channel", "name": channel } }]);
    json!({ "metadata": { "name": name }, "spec": { "to": to, "from": from, "filters": filters } })
}

/// The claims of the token that a request came with.
fn claims(request: &Received) -> Result<Value> {
    let token = request.header("authorization").and_then(|value| value.strip_prefix("Bearer ")).context("no token")?;
    Ok(serde_json::from_slice(&BASE64URL_NOPAD.decode(token.split('.').nth(1).context("no JWT")?.as_bytes())?)?)
}

/// Has the chart mount a certificate, and the process read it from `directory`.
fn with_certificate<'a>(launcher: Launcher<'a>, directory: &Path) -> Launcher<'a> {
    launcher.set("ingress.tls.secret=tls").arg(format!("--ingress-tls-directory={}", directory.display()))
}

impl World {
    /// Writes a new certificate, which the producer then trusts.
    fn new_certificate(&mut self) -> Result<(Authority, PathBuf)> {
        let (authority, directory) = (Authority::generate()?, self.cluster.path().join("tls"));
        authority.write_to(&directory)?;
        self.http = testkit::https_client(&authority.ca)?;
        Ok((authority, directory))
    }

    fn policies(&self, namespace: &str) -> Objects {
        self.cluster.objects(POLICY_API, "EventPolicy").within(namespace)
    }

    /// The status and text of the answer to an event. An empty `token` is left out.
    async fn answer(&self, url: &str, id: &str, token: &str) -> Result<(u16, String)> {
        let request = self.event(url, id);
        let response = if token.is_empty() { request } else { request.bearer_auth(token) }.send().await?;
        Ok((response.status().as_u16(), response.text().await?))
    }

    /// Posts an event until the answer has `status`, and `text` in its body.
    async fn expect_answer(&self, url: &str, id: &str, token: &str, status: u16, text: &str) -> Result {
        eventually(async || {
            let answer = self.answer(url, id, token).await?;
            ensure!(answer.0 == status && answer.1.contains(text), "{id} got {answer:?}, not {status} {text}");
            Ok(())
        })
        .await
    }
}
