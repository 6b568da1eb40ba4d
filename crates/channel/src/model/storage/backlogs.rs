//! A Channel's record of which subscription on the broker holds each subscriber's backlog.
//!
//! A recorded backlog belongs to the Channel and not to a PullSubscription. It therefore outlasts a deleted child, an
//! entry that goes and returns, and a restore in any order.

use std::collections::BTreeMap;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::broker_id;
use crate::api::ChannelObject;

pub(crate) const ANNOTATION: &str = "quintet.internal/backlogs";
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
    let record = channel.meta.annotation(ANNOTATION).and_then(|text| serde_json::from_str::<Record>(text).ok());
    match record {
        Some(mut record) if record.channel == broker_id::of_channel(channel) => {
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
