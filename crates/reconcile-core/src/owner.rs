//! Owner references.

use k8s_openapi::apimachinery::pkg::apis::meta::v1::OwnerReference;
use kube::core::ApiResource;

use crate::object::Meta;

impl Meta {
    /// Whether `owner` is among the owners. Names can be reused, so only the UID counts.
    pub fn is_owned_by(&self, owner: &Meta) -> bool {
        self.owner_references.iter().any(|reference| reference.uid == owner.uid)
    }

    /// The owner reference that makes this object, a `resource`, the controller of a child.
    pub fn controller_reference(&self, resource: ApiResource) -> OwnerReference {
        OwnerReference {
            api_version: resource.api_version,
            kind: resource.kind,
            name: self.name.clone(),
            uid: self.uid.clone(),
            controller: Some(true),
            block_owner_deletion: Some(true),
        }
    }
}
