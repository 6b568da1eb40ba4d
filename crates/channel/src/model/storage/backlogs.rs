//! A Channel's record of which subscription on the broker holds each subscriber's backlog.
//!
//! A recorded backlog belongs to the Channel and not to a PullSubscription. It therefore outlasts a deleted child, an
//! entry that goes and returns, and a restore in any order. A deleted Channel leaves the record on a Topic, which keeps
//! the backlogs for a successor of the same name, and goes with its namespace.

use std::{collections::BTreeMap, time::Duration};

use jiff::Timestamp;
use reconcile_core::Meta;
use serde::{Deserialize, Serialize};

use super::broker_id::{self, TOPIC_PREFIX};
use crate::api::{ChannelObject, TopicObject};

pub(crate) const ANNOTATION: &str = "quintet.internal/backlogs";
/// The annotation of such a Topic that names the deleted Channel.
pub(crate) const DELETED_CHANNEL_ANNOTATION: &str = "quintet.internal/deleted-channel";
/// How long a backlog is kept for a successor even when space is short. The outage that took the space is often ended
/// by an edit, and under Knative an edit can remove an entry and add it again.
const GRACE_WHEN_FULL: Duration = Duration::from_secs(10);
/// Half of what Kubernetes allows for all the annotations of an object.
const MAX_BYTES: usize = 128 << 10;

/// One subscriber's backlog.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Backlog {
    /// The broker id of its subscription.
    pub id: String,
    /// The subscriber's name, by which a successor finds the backlog.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub name: Option<String>,
    /// When the subscriber was found to have left the spec.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub removed_at: Option<Timestamp>,
    /// The time from which it was last replayed, so that a new child does not replay it again.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub replayed_from: Option<String>,
    /// The time up to which its events were last discarded, for the same reason.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub discarded_before: Option<String>,
}

/// Backlogs by the UID of their subscriber.
pub(crate) type Backlogs = BTreeMap<String, Backlog>;

#[derive(Serialize, Deserialize)]
struct Record {
    /// The Channel's broker id. A copy of the Channel has another, and so ignores the record.
    channel: String,
    subscribers: Backlogs,
}

/// The backlogs that `channel` has recorded.
pub(crate) fn of(channel: &ChannelObject) -> Backlogs {
    read(&channel.meta, broker_id::of_channel(channel))
}

/// The backlogs that `topic` keeps for a deleted Channel.
pub(crate) fn kept_by(topic: &TopicObject) -> Backlogs {
    deleted_channel(topic).map(|(_, id)| read(&topic.meta, id)).unwrap_or_default()
}

/// The name and the broker id of the deleted Channel whose backlogs `topic` keeps, if it keeps any's.
pub(crate) fn deleted_channel(topic: &TopicObject) -> Option<(&str, &str)> {
    let id = topic.spec.as_ref().ok()?.topic.strip_prefix(TOPIC_PREFIX).filter(|id| broker_id::is_valid(id))?;
    Some((topic.meta.annotation(DELETED_CHANNEL_ANNOTATION)?, id))
}

/// How much longer a backlog is kept whose subscriber or Channel was removed at `removed_at`.
pub(crate) fn grace_left(removed_at: Timestamp, grace: Duration, is_short_of_space: bool, now: Timestamp) -> Duration {
    let grace = if is_short_of_space { grace.min(GRACE_WHEN_FULL) } else { grace };
    grace.saturating_sub(now.duration_since(removed_at).try_into().unwrap_or_default())
}

fn read(object: &Meta, channel_id: &str) -> Backlogs {
    let record = object.annotation(ANNOTATION).and_then(|text| serde_json::from_str::<Record>(text).ok());
    match record {
        Some(mut record) if record.channel == channel_id => {
            record.subscribers.retain(|_, backlog| broker_id::is_valid(&backlog.id));
            record.subscribers
        }
        _ => Backlogs::new(),
    }
}

/// The value of [`ANNOTATION`], or `None` if there is nothing to record.
pub(crate) fn annotation(channel: &ChannelObject, backlogs: &Backlogs) -> Option<String> {
    let record = Record { channel: broker_id::of_channel(channel).to_owned(), subscribers: backlogs.clone() };
    serde_json::to_string(&record).ok().filter(|_| !backlogs.is_empty())
}

/// Removes the backlogs that do not fit into the annotation, and returns whether all of them did.
pub(crate) fn truncate(backlogs: &mut Backlogs) -> bool {
    let (count, mut bytes) = (backlogs.len(), 0);
    backlogs.retain(|uid, backlog| {
        bytes += serde_json::to_string(&(uid, backlog)).map_or(0, |text| text.len());
        bytes <= MAX_BYTES
    });
    backlogs.len() == count
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_shortage_of_space_shortens_the_grace() {
        let (removed_at, grace) = (Timestamp::UNIX_EPOCH, Duration::from_mins(2));
        let left = |is_short| grace_left(removed_at, grace, is_short, removed_at + Duration::from_secs(4)).as_secs();
        assert_eq!([left(false), left(true)], [116, 6]);
    }
}
