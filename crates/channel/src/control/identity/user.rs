//! The objects that workload identity is set up for, and what their statuses say of it.

use jiff::Timestamp;
use reconcile_core::{Meta, runtime::Notice};

use crate::{
    api::{ChannelObject, Check, Condition, GoogleAccess, NotReady, PullSubscriptionObject, TopicObject},
    model::storage::child::owning_channel,
};

pub(super) const FAILED: &str = "WorkloadIdentityReconcileFailed";

/// What a Channel, a Topic and a PullSubscription have in common here.
pub(crate) struct User<'a> {
    pub(super) meta: &'a Meta,
    /// The object's Google settings. `None` if its spec cannot be read, or if a Channel manages its identity.
    pub(super) access: Option<&'a GoogleAccess>,
    pub(super) conditions: &'a [Condition],
    /// The ServiceAccount that its status names.
    pub(super) service_account: Option<&'a str>,
    /// Whether we have ever provisioned it.
    pub(super) provisioned: bool,
}

macro_rules! user_from {
    ($($object:ty),+) => {$(
        impl<'a> From<&'a $object> for User<'a> {
            fn from(object: &'a $object) -> Self {
                let spec = object.spec.as_ref().ok().filter(|_| owning_channel(&object.meta).is_none());
                Self {
                    meta: &object.meta,
                    access: spec.map(|spec| &spec.google),
                    conditions: &object.status.conditions,
                    service_account: object.status.service_account_name.as_deref(),
                    provisioned: object.status.broker.is_some(),
                }
            }
        }
    )+};
}
user_from!(ChannelObject, TopicObject, PullSubscriptionObject);

impl User<'_> {
    pub(super) fn namespace(&self) -> &str {
        self.meta.namespace.as_deref().unwrap_or_default()
    }

    /// The Google service account that it names.
    pub(super) fn wanted(&self) -> Option<&str> {
        self.access?.google_service_account.as_deref().filter(|account| !account.is_empty())
    }

    /// The account to which knative-gcp made a grant for it. We name no ServiceAccount before a broker.
    pub(super) fn inherited(&self) -> Option<&str> {
        self.wanted().filter(|_| self.service_account.is_some() && !self.provisioned)
    }
}

/// How setting up an object's workload identity went.
#[derive(Debug, PartialEq)]
pub(crate) enum Identity {
    Unused,
    /// Workload identity works, through the ServiceAccount of this name.
    Configured(String),
    Failed(NotReady),
}

impl Identity {
    /// The identity's part in the Ready condition.
    pub(crate) fn check(&self) -> Check {
        match self {
            Self::Failed(not_ready) => {
                Err(NotReady { reason: "WorkloadIdentityFailed".to_owned(), ..not_ready.clone() })
            }
            _ => Ok(()),
        }
    }

    /// An object's warnings, with this one's in place of those that only repeat it.
    pub(crate) fn warnings(&self, mut others: Vec<Notice>) -> Vec<Notice> {
        if let Self::Failed(not_ready) = self {
            others.retain(|other| other.note != not_ready.message);
            others.push(Notice::warning(FAILED, &not_ready.message));
        }
        others
    }

    /// Records the identity in a new status. `earlier` are the conditions of the previous status.
    pub(crate) fn record<'a>(&self, status: impl Into<StatusFields<'a>>, earlier: &[Condition]) {
        let status = status.into();
        let check = match self {
            // The name stays until the object is provisioned, as it is the only record of a grant that
            // knative-gcp made.
            Self::Unused => {
                if status.provisioned {
                    *status.service_account_name = None;
                }
                return;
            }
            Self::Configured(name) => {
                *status.service_account_name = Some(name.clone()).filter(|_| status.provisioned);
                Ok(())
            }
            Self::Failed(not_ready) => Err(not_ready.clone()),
        };
        status.conditions.extend(Condition::informative(
            "WorkloadIdentityConfigured",
            check,
            earlier,
            Timestamp::now(),
        ));
    }
}

/// The parts of a status that concern workload identity.
pub(crate) struct StatusFields<'a> {
    conditions: &'a mut Vec<Condition>,
    service_account_name: &'a mut Option<String>,
    provisioned: bool,
}

macro_rules! fields_from {
    ($($status:ident),+) => {$(
        impl<'a> From<&'a mut crate::api::$status> for StatusFields<'a> {
            fn from(status: &'a mut crate::api::$status) -> Self {
                let provisioned = status.broker.is_some();
                Self { conditions: &mut status.conditions, service_account_name: &mut status.service_account_name, provisioned }
            }
        }
    )+};
}
fields_from!(ChannelStatus, TopicStatus, PullSubscriptionStatus);
