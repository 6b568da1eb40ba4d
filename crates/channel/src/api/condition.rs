//! Knative's conditions, which all four kinds share.

use internment::ArcIntern;
use jiff::Timestamp;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;
use reconcile_core::{
    Failure, Meta, Next, Outcome,
    condition::{self, ConditionStatus},
    runtime::Notice,
};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

const READY: &str = "Ready";
/// The condition by which kstatus tells a failed object from one that is in progress.
const STALLED: &str = "Stalled";
const DELIVERING: &str = "Delivering";
const WELL_CONFIGURED: &str = "WellConfigured";
const ALL_DELIVERED: &str = "AllDelivered";
const HAS_SPACE: &str = "HasSpace";

/// One aspect of an object's state.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Condition {
    // Healthy objects differ only in their times, so the process holds each distinct state once.
    #[serde(flatten)]
    #[schemars(with = "ConditionState")]
    pub state: ArcIntern<ConditionState>,
    /// When the status last changed.
    #[serde(skip_serializing_if = "Option::is_none")]
    last_transition_time: Option<Time>,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize, JsonSchema)]
pub(crate) struct ConditionState {
    /// The aspect, such as Ready.
    #[serde(rename = "type")]
    pub type_: String,
    /// Whether it holds.
    pub status: ConditionStatus,
    /// Why it does not hold, in one word.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub reason: String,
    /// Why it does not hold, for people.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub message: String,
    /// Info for a condition that Ready does not depend on.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub severity: String,
}

impl Condition {
    fn new(type_: &str, check: Check, severity: &str) -> Self {
        let (status, reason, message) = match check {
            Ok(()) => (ConditionStatus::True, String::new(), String::new()),
            Err(not_ready) => (not_ready.status, not_ready.reason, not_ready.message),
        };
        let (type_, severity) = (type_.to_owned(), severity.to_owned());
        Self { state: ConditionState { type_, status, reason, message, severity }.into(), last_transition_time: None }
    }

    pub(crate) fn edit(&mut self, edit: impl FnOnce(&mut ConditionState)) {
        let mut state = ConditionState::clone(&self.state);
        edit(&mut state);
        self.state = state.into();
    }

    /// A condition that Ready does not depend on, to add to those that [`conditions`] gives.
    pub(crate) fn informative(type_: &str, check: Check, current: &[Self], now: Timestamp) -> Vec<Self> {
        condition::stamped([Self::new(type_, check, "Info")], current, now)
    }

    /// The condition as a finding about an object that depends on this one.
    pub(crate) fn check(&self) -> Check {
        match self.state.status {
            ConditionStatus::True => Ok(()),
            status => Err(NotReady { status, ..NotReady::blocked(&self.state.reason, &self.state.message) }),
        }
    }
}

impl condition::Condition for Condition {
    fn type_(&self) -> &str {
        &self.state.type_
    }
    fn status(&self) -> ConditionStatus {
        self.state.status
    }
    fn transition_time(&self) -> Option<&Time> {
        self.last_transition_time.as_ref()
    }
    fn set_transition_time(&mut self, time: Time) {
        self.last_transition_time = Some(time);
    }
}

/// Whether a condition holds, and why not.
pub(crate) type Check = Result<(), NotReady>;

/// Why a condition does not hold.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct NotReady {
    pub status: ConditionStatus,
    pub reason: String,
    pub message: String,
    pub requeue: Requeue,
}

/// When to reconcile again after a condition was found not to hold, from the latest to the soonest.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Requeue {
    /// Another object changes, and a watch reports it.
    OnChange,
    /// Someone edits this object.
    OnEdit,
    /// The same call is made again.
    WithBackoff,
}

impl NotReady {
    /// Not known yet: something else has to happen first.
    pub(crate) fn pending(reason: &str, message: impl ToString) -> Self {
        Self { status: ConditionStatus::Unknown, ..Self::blocked(reason, message) }
    }

    /// False until another object changes.
    pub(crate) fn blocked(reason: &str, message: impl ToString) -> Self {
        Self::new(Requeue::OnChange, reason, message)
    }

    /// False until this object is edited.
    pub(crate) fn invalid(reason: &str, message: impl ToString) -> Self {
        Self::new(Requeue::OnEdit, reason, message)
    }

    /// False because a call failed.
    pub(crate) fn failed(reason: &str, message: impl ToString) -> Self {
        Self::new(Requeue::WithBackoff, reason, message)
    }

    #[expect(clippy::needless_pass_by_value, reason = "callers pass literals, formatted text and errors alike")]
    pub(crate) fn new(requeue: Requeue, reason: &str, message: impl ToString) -> Self {
        Self { status: ConditionStatus::False, reason: reason.to_owned(), message: message.to_string(), requeue }
    }

    pub(crate) fn is_pending(&self) -> bool {
        self.status == ConditionStatus::Unknown
    }

    /// A Warning under the condition's own reason, if that is one of `reasons`.
    pub(crate) fn warning(&self, reasons: &[&'static str]) -> Option<Notice> {
        reasons.iter().find(|&&reason| reason == self.reason).map(|reason| Notice::warning(reason, &self.message))
    }

    /// How a pass ends that found these faults. Without any, it ends with `next`.
    pub(crate) fn outcome<'a>(faults: impl IntoIterator<Item = &'a Self>, next: Next) -> Outcome {
        match faults.into_iter().max_by_key(|fault| fault.requeue) {
            Some(Self { requeue: Requeue::WithBackoff, message, .. }) => Err(Failure::Transient(message.clone())),
            Some(Self { requeue: Requeue::OnEdit, message, .. }) => Err(Failure::Invalid(message.clone())),
            _ => Ok(next),
        }
    }
}

/// The conditions that tell of trouble without making an object not ready.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Health {
    /// Whether events flow. A failing subscriber and a full channel stop them.
    pub delivering: Check,
    /// Whether the settings look as intended.
    pub well_configured: Check,
    /// Whether no event is parked, and none was dropped lately.
    pub all_delivered: Check,
    /// Whether the channel is less than half full.
    pub has_space: Check,
}

impl Default for Health {
    fn default() -> Self {
        Self::from_fn(|_| Ok(()))
    }
}

impl Health {
    /// The reasons of these conditions that are also the reason of a Warning Event.
    const REASONS: [&str; 11] = [
        "ChannelFillingUp",
        "ChannelFull",
        "SubscriberFailing",
        "DeadLetterSinkHasNoSubscribers",
        "EventsDropped",
        "EventsParked",
        "OrphanedSubscription",
        "SubscriberOptionsUnmatched",
        "SubscriptionMissing",
        "TooManySubscribers",
        "UnknownField",
    ];

    /// Reads the conditions from a status.
    pub(crate) fn of(conditions: &[Condition]) -> Self {
        Self::from_fn(|type_| condition::find(conditions, type_).map_or(Ok(()), Condition::check))
    }

    fn from_fn(check: impl Fn(&str) -> Check) -> Self {
        let [delivering, well_configured, all_delivered, has_space] =
            [DELIVERING, WELL_CONFIGURED, ALL_DELIVERED, HAS_SPACE].map(check);
        Self { delivering, well_configured, all_delivered, has_space }
    }

    /// For each condition its own fault, or else that of `other`.
    pub(crate) fn and(self, other: &Self) -> Self {
        Self {
            delivering: self.delivering.and_then(|()| other.delivering.clone()),
            well_configured: self.well_configured.and_then(|()| other.well_configured.clone()),
            all_delivered: self.all_delivered.and_then(|()| other.all_delivered.clone()),
            has_space: self.has_space.and_then(|()| other.has_space.clone()),
        }
    }

    /// The informative conditions for [`conditions`]. All but Delivering appear only when they do not hold.
    pub(crate) fn conditions(&self) -> Vec<(&'static str, Check)> {
        let others = [
            (WELL_CONFIGURED, &self.well_configured),
            (ALL_DELIVERED, &self.all_delivered),
            (HAS_SPACE, &self.has_space),
        ];
        let shown =
            [(DELIVERING, &self.delivering)].into_iter().chain(others.into_iter().filter(|(_, it)| it.is_err()));
        shown.map(|(type_, check)| (type_, check.clone())).collect()
    }

    pub(crate) fn warnings(&self) -> Vec<Notice> {
        self.conditions().into_iter().filter_map(|(_, check)| check.err()?.warning(&Self::REASONS)).collect()
    }
}

/// The conditions to store, with Ready: it copies the first of `needed` that is False, else the
/// first that is Unknown. Stalled is added if only an edit can make the object ready.
pub(crate) fn conditions(
    needed: Vec<(&str, Check)>,
    informative: Vec<(&str, Check)>,
    current: &[Condition],
    now: Timestamp,
) -> Vec<Condition> {
    let not_ready = needed.iter().filter_map(|(_, check)| check.as_ref().err());
    let ready = not_ready.min_by_key(|not_ready| not_ready.is_pending()).cloned().map_or(Ok(()), Err);
    let stalled = match &ready {
        Err(cause) if cause.requeue == Requeue::OnEdit => {
            let mut stalled = Condition::new(STALLED, ready.clone(), "Info");
            stalled.edit(|state| state.status = ConditionStatus::True);
            Some(stalled)
        }
        _ => None,
    };
    let needed = needed.into_iter().chain([(READY, ready)]).map(|(type_, check)| Condition::new(type_, check, ""));
    let informative = informative.into_iter().map(|(type_, check)| Condition::new(type_, check, "Info"));
    let mut all: Vec<_> = needed.chain(informative).chain(stalled).collect();
    all.sort_by(|a, b| a.state.type_.cmp(&b.state.type_));
    condition::stamped(all, current, now)
}

/// Whether Ready is True, for whichever generation.
pub(crate) fn is_ready(conditions: &[Condition]) -> bool {
    condition::is_true(conditions, READY)
}

/// What Ready says of an object as it is now. `None` while its status describes an earlier spec.
pub(crate) fn current_readiness(meta: &Meta, observed: Option<i64>, conditions: &[Condition]) -> Option<Check> {
    let current = observed == Some(meta.generation) && !meta.is_terminating();
    condition::find(conditions, READY).filter(|_| current).map(Condition::check)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn ready(needed: [Check; 2]) -> (ConditionStatus, String) {
        let informative = vec![("Extra", Err(NotReady::invalid("Ignored", "")))];
        let all = conditions(["A", "B"].into_iter().zip(needed).collect(), informative, &[], Timestamp::UNIX_EPOCH);
        let ready = condition::find(&all, READY).unwrap();
        (ready.state.status, ready.state.reason.clone())
    }

    #[test]
    fn ready_copies_a_false_condition_before_an_unknown_one_and_ignores_informative_ones() {
        let (pending, failed) = (Err(NotReady::pending("Pending", "")), Err(NotReady::failed("Failed", "")));
        assert_eq!(ready([Ok(()), Ok(())]), (ConditionStatus::True, String::new()));
        assert_eq!(ready([Ok(()), pending.clone()]), (ConditionStatus::Unknown, "Pending".to_owned()));
        assert_eq!(ready([pending, failed]), (ConditionStatus::False, "Failed".to_owned()));
    }

    #[test]
    fn only_a_fault_that_needs_an_edit_is_stalled() {
        let stalled = |fault| {
            let all = conditions(vec![("A", Err(fault))], Vec::new(), &[], Timestamp::UNIX_EPOCH);
            condition::is_true(&all, STALLED)
        };
        let faults =
            [NotReady::invalid("", ""), NotReady::blocked("", ""), NotReady::failed("", ""), NotReady::pending("", "")];
        assert_eq!(faults.map(stalled), [true, false, false, false]);
    }

    #[test]
    fn a_failed_call_is_retried_whatever_else_is_wrong() {
        let faults = [NotReady::blocked("", "a"), NotReady::invalid("", "b"), NotReady::failed("", "c")];
        assert_eq!(NotReady::outcome(&faults[..1], Next::OnChange), Ok(Next::OnChange));
        assert_eq!(NotReady::outcome(&faults[..2], Next::OnChange), Err(Failure::Invalid("b".to_owned())));
        assert_eq!(NotReady::outcome(&faults, Next::OnChange), Err(Failure::Transient("c".to_owned())));
    }
}
