//! Clients that present kcp's workspaces as namespaces.
//!
//! Caches, indexes, the queue and Events all key an object by namespace and name, and our kinds have no
//! namespace. So an object from a shard is given its workspace as one, and equal names never meet. On
//! the way out, these clients turn the namespace back into kcp's `/clusters/<workspace>` prefix.

use http::Request;
use k8s_openapi::api::events::v1::Event;
use kube::{Client, client::Body};
use reconcile_core::Meta;
use tower::{BoxError, service_fn};

/// The annotation in which kcp names an object's workspace.
pub(crate) const ANNOTATION: &str = "kcp.io/cluster";
/// Where a workspace keeps the Events about its cluster-scoped objects.
const EVENTS: &str = "namespaces/default/events";

/// Gives an object from kcp its workspace as its namespace, if that name is safe in a URL.
pub(crate) fn set_namespace(meta: &mut Meta) {
    let is_safe = |name: &&str| !name.is_empty() && name.chars().all(|c| c.is_ascii_alphanumeric() || "-:".contains(c));
    meta.namespace = meta.annotation(ANNOTATION).filter(is_safe).map(str::to_owned);
}

/// Wraps a client whose URL is the part before `/clusters`.
pub(super) fn routed(client: Client) -> Client {
    let service = service_fn(move |request: Request<Body>| {
        let client = client.clone();
        async move {
            let (mut head, mut body) = request.into_parts();
            head.uri = route(&head.uri.to_string()).parse()?;
            if head.uri.path().ends_with(EVENTS) {
                body = about_cluster_scoped_object(body).await?;
            }
            Ok::<_, BoxError>(client.send(Request::from_parts(head, body)).await?)
        }
    });
    Client::new(service, "default")
}

/// kcp's form of a path. A path in no namespace is for all workspaces.
fn route(path: &str) -> String {
    match path.splitn(7, '/').collect::<Vec<_>>()[..] {
        ["", "apis", group, version, "namespaces", workspace, rest] => match rest.strip_prefix("events") {
            Some(query) => format!("/clusters/{workspace}/apis/{group}/{version}/{EVENTS}{query}"),
            None => format!("/clusters/{workspace}/apis/{group}/{version}/{rest}"),
        },
        _ => format!("/clusters/*{path}"),
    }
}

/// Takes the workspace out of an Event's reference to its object.
async fn about_cluster_scoped_object(body: Body) -> Result<Body, BoxError> {
    let mut event: Event = serde_json::from_slice(&body.collect_bytes().await?)?;
    if let Some(regarding) = &mut event.regarding {
        regarding.namespace = None;
    }
    Ok(serde_json::to_vec(&event)?.into())
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::api::Labels;

    #[test]
    fn a_namespace_becomes_a_workspace_and_none_becomes_all_of_them() {
        for (path, routed) in [
            ("/apis/g/v/partitions?watch=true", "/clusters/*/apis/g/v/partitions?watch=true"),
            ("/apis/g/v/namespaces/2x8/partitions?", "/clusters/2x8/apis/g/v/partitions?"),
            ("/apis/g/v/namespaces/2x8/sets/namespaces/status", "/clusters/2x8/apis/g/v/sets/namespaces/status"),
            ("/apis/g/v/namespaces/events/sets/events", "/clusters/events/apis/g/v/sets/events"),
            ("/apis/g/v/namespaces/2x8/events?", "/clusters/2x8/apis/g/v/namespaces/default/events?"),
        ] {
            assert_eq!(route(path), routed);
        }
    }

    #[test]
    fn a_workspace_name_cannot_change_the_meaning_of_a_path() {
        for (name, is_taken) in [("2x8fq1", true), ("root", true), ("", false), ("*", false), ("a/../b", false)] {
            let annotations = Labels::from([(ANNOTATION.to_owned(), name.to_owned())]).into();
            let mut meta = Meta { annotations, ..Meta::default() };
            set_namespace(&mut meta);
            assert_eq!(meta.namespace.as_deref(), is_taken.then_some(name));
        }
    }
}
