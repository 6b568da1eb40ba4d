//! Status conditions. Each API keeps its own wire shape and implements [`Condition`] for it.

use jiff::Timestamp;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// Whether a condition holds.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize, JsonSchema)]
#[expect(missing_docs, reason = "variant docs would turn the schema's enum into a oneOf")]
pub enum ConditionStatus {
    True,
    False,
    #[default]
    Unknown,
}

impl From<bool> for ConditionStatus {
    fn from(holds: bool) -> Self {
        if holds { Self::True } else { Self::False }
    }
}

/// What every API's condition has in common.
pub trait Condition {
    /// The condition's type, such as `Ready`.
    fn type_(&self) -> &str;
    /// Whether it holds.
    fn status(&self) -> ConditionStatus;
    /// When its status last changed.
    fn transition_time(&self) -> Option<&Time>;
    /// Records when its status last changed.
    fn set_transition_time(&mut self, time: Time);
}

/// The condition of the given type.
pub fn find<'a, C: Condition>(conditions: &'a [C], type_: &str) -> Option<&'a C> {
    conditions.iter().find(|condition| condition.type_() == type_)
}

/// Whether the condition of the given type is there and `True`.
pub fn is_true<C: Condition>(conditions: &[C], type_: &str) -> bool {
    find(conditions, type_).is_some_and(|condition| condition.status() == ConditionStatus::True)
}

/// Gives each of `wanted` its transition time: the one in `current` while the status is the same,
/// else `now`. An unchanged status then equals the stored one, and needs no write.
pub fn stamped<C: Condition>(wanted: impl IntoIterator<Item = C>, current: &[C], now: Timestamp) -> Vec<C> {
    // The API stores whole seconds.
    let now = Time(Timestamp::from_second(now.as_second()).unwrap_or(now));
    wanted
        .into_iter()
        .map(|mut condition| {
            let since = find(current, condition.type_())
                .filter(|old| old.status() == condition.status())
                .and_then(Condition::transition_time);
            condition.set_transition_time(since.unwrap_or(&now).clone());
            condition
        })
        .collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    struct Plain(&'static str, bool, Option<Time>);

    impl Condition for Plain {
        fn type_(&self) -> &str {
            self.0
        }
        fn status(&self) -> ConditionStatus {
            self.1.into()
        }
        fn transition_time(&self) -> Option<&Time> {
            self.2.as_ref()
        }
        fn set_transition_time(&mut self, time: Time) {
            self.2 = Some(time);
        }
    }

    #[test]
    fn the_time_moves_only_with_the_status_and_has_whole_seconds() {
        let at = |second| Some(Time(Timestamp::from_second(second).unwrap()));
        let current = [Plain("Same", true, at(1)), Plain("Flipped", true, at(1)), Plain("Untimed", true, None)];
        let wanted = [("Same", true), ("Flipped", false), ("Untimed", true), ("New", true)];

        let now = Timestamp::from_millisecond(9_500).unwrap();
        let conditions = stamped(wanted.map(|(type_, holds)| Plain(type_, holds, None)), &current, now);

        let times: Vec<_> = conditions.into_iter().map(|condition| condition.2).collect();
        assert_eq!(times, [at(1), at(9), at(9), at(9)]);
    }
}
