//! Which objects a cache holds, and where they come from.

use std::{fmt, sync::Arc};

use kube::core::{ApiResource, GroupVersionKind};
use kube::error::DiscoveryError::{MissingApiGroup, MissingKind};
use kube::{Client, Resource, discovery};

use crate::{error::ApiError, object::Meta};

/// A kind on an API server, and the part of it to cache.
#[derive(Clone)]
pub struct Source {
    pub(super) client: Client,
    pub(super) namespace: Option<String>,
    pub(super) field_selector: Option<String>,
    pub(super) metadata_only: bool,
    /// The resource as far as it is known before discovery.
    pub(super) resource: ApiResource,
    discover: Discover,
    pub(super) trim: Arc<dyn Fn(&mut Meta) + Send + Sync>,
}

/// What the API server's discovery must find before a list.
#[derive(Clone, Copy)]
enum Discover {
    Nothing,
    Plural,
    VersionAndKind,
}

impl Source {
    /// A kind that is known at compile time.
    pub fn of<K: Resource<DynamicType = ()>>(client: &Client) -> Self {
        Self::new(client, ApiResource::erase::<K>(&()), Discover::Nothing)
    }

    /// A kind as an object reference names it. Discovery finds its plural.
    pub fn named(client: &Client, kind: &GroupVersionKind) -> Self {
        Self::new(client, ApiResource::from_gvk(kind), Discover::Plural)
    }

    /// A resource in the version that the server prefers. The core group is `""`.
    pub fn preferred(client: &Client, group: &str, plural: &str) -> Self {
        let guess = ApiResource::from_gvk_with_plural(&GroupVersionKind::gvk(group, "v1", ""), plural);
        Self::new(client, guess, Discover::VersionAndKind)
    }

    fn new(client: &Client, resource: ApiResource, discover: Discover) -> Self {
        let (client, trim) = (client.clone(), Arc::new(|_: &mut Meta| ()));
        Self { client, namespace: None, field_selector: None, metadata_only: false, resource, discover, trim }
    }

    /// Only the objects of one namespace.
    pub fn in_namespace(self, namespace: &str) -> Self {
        Self { namespace: Some(namespace.to_owned()), ..self }
    }

    /// Only the object of this name.
    pub fn only(self, name: &str) -> Self {
        Self { field_selector: Some(format!("metadata.name={name}")), ..self }
    }

    /// Has the server leave out spec and status.
    pub fn metadata_only(self) -> Self {
        Self { metadata_only: true, ..self }
    }

    /// Drops metadata that is never read. That saves memory, and its changes wake no one.
    pub fn trimmed(self, trim: impl Fn(&mut Meta) + Send + Sync + 'static) -> Self {
        Self { trim: Arc::new(trim), ..self }
    }

    pub(super) async fn discover(&self) -> Result<ApiResource, ApiError> {
        let ApiResource { group, version, kind, plural, .. } = &self.resource;
        let found = match self.discover {
            Discover::Nothing => return Ok(self.resource.clone()),
            Discover::Plural => {
                let found = discovery::pinned_kind(&self.client, &GroupVersionKind::gvk(group, version, kind)).await;
                found.map(|(resource, _)| Some(resource))
            }
            // The group's preferred version need not hold this resource, so all versions are searched.
            Discover::VersionAndKind => discovery::group(&self.client, group).await.map(|group| {
                let mut resources = group.resources_by_stability().into_iter().map(|(resource, _)| resource);
                resources.find(|resource| resource.plural == *plural)
            }),
        };
        found.map_err(|error| self.list_error(&error))?.ok_or_else(|| ApiError::missing_kind(self.to_string()))
    }

    pub(super) fn list_error(&self, error: &kube::Error) -> ApiError {
        match error {
            kube::Error::Api(status) if status.code == 404 => ApiError::missing_kind(self.to_string()),
            kube::Error::Discovery(MissingKind(_) | MissingApiGroup(_)) => ApiError::missing_kind(self.to_string()),
            error => ApiError::new("list", self.to_string(), error),
        }
    }
}

/// A source is written as `<plural>.<group>`, which is also the name of its CRD.
impl fmt::Display for Source {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let ApiResource { plural, group, .. } = &self.resource;
        if group.is_empty() { f.write_str(plural) } else { write!(f, "{plural}.{group}") }
    }
}
