//! Shaping CustomResourceDefinitions.

use k8s_openapi::apiextensions_apiserver::pkg::apis::apiextensions::v1::{
    CustomResourceDefinition, CustomResourceDefinitionVersion,
};

/// Also serves the stored version's schema under `versions`. Without a conversion webhook every
/// version needs the same fields, or a write through one would prune those of another.
pub fn also_serving(mut crd: CustomResourceDefinition, versions: &[&str]) -> CustomResourceDefinition {
    if let Some(stored) = crd.spec.versions.iter().find(|version| version.storage).cloned() {
        crd.spec.versions.extend(versions.iter().map(|&name| CustomResourceDefinitionVersion {
            name: name.to_owned(),
            storage: false,
            ..stored.clone()
        }));
    }
    crd
}
