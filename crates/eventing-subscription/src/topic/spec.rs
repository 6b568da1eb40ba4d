//! What a Subscription asks for, whichever API it is written in.

use std::{num::NonZeroU32, time::Duration};

use super::{Topic, subject};

/// What one Subscription asks for.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct ParsedSpec {
    /// Each gets a Knative Subscription. No two have the same subject.
    pub(crate) topics: Vec<Topic>,
    /// Where the events go.
    pub(crate) endpoint: Result<String, BadEndpoint>,
    /// The most events of one topic that may be on their way to the endpoint.
    pub(crate) max_in_flight: Option<NonZeroU32>,
    /// The deadline of one attempt.
    pub(crate) timeout: Option<Duration>,
    /// Fields that we do not know. Our CRD lets none through, but that of Kyma 1.x kept them.
    pub(crate) unknown_fields: Vec<String>,
    /// `None` for a spec in the shape of `v1alpha1`.
    pub(crate) v1alpha2: Option<Box<TypeList>>,
}

/// Why events have nowhere to go. The text never repeats the URL, which may hold a secret.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub(crate) enum BadEndpoint {
    #[error("spec.endpoint is not set")]
    Missing,
    #[error("spec.endpoint is not an http or https URL with a host")]
    Invalid,
}

/// The types of a `v1alpha2` Subscription, as they were written.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(crate) struct TypeList {
    pub(crate) source: String,
    pub(crate) types: Vec<String>,
    pub(crate) is_exact: bool,
    /// The rules that the spec breaks. Its sink is checked later, against the Subscription's namespace.
    pub(crate) violations: Vec<String>,
}

impl TypeList {
    /// The topic of one of the types, unless no event can match it.
    pub(crate) fn topic(&self, type_: &str) -> Option<Topic> {
        if self.is_exact {
            subject::exact_topic(&self.source, type_)
        } else {
            subject::of_ordinary(&self.source, type_).ok().map(|_| Topic::unversioned(&self.source, type_))
        }
    }
}
