//! The names, settings and errors that all brokers share.

use std::{fmt, time::Duration};

use reconcile_core::Meta;

use crate::{
    api::{GoogleAccess, Mode},
    model::event::{fingerprint::Fingerprint, order::Order},
};

/// Where events are kept.
#[derive(Clone, Copy, Debug, PartialEq, Eq, clap::ValueEnum)]
pub(crate) enum BrokerKind {
    /// In this process. Not durable, and for one replica only.
    Memory,
    /// In a file under --disk-path. Durable, and for one replica only.
    Disk,
    /// In NATS JetStream.
    Nats,
    /// In Google Cloud Pub/Sub.
    #[value(name = "pubsub")]
    PubSub,
}

impl BrokerKind {
    /// The name that flags and statuses use.
    pub(crate) fn name(self) -> &'static str {
        match self {
            Self::Memory => "memory",
            Self::Disk => "disk",
            Self::Nats => "nats",
            Self::PubSub => "pubsub",
        }
    }

    /// Whether topics have a size limit, and the broker tells how much they and their subscriptions hold.
    pub(crate) fn is_bounded(self) -> bool {
        self != Self::PubSub
    }

    /// Whether delivered events can be kept and sent again. Pub/Sub's own seek is not used, because it acknowledges the
    /// older events that are still waiting.
    pub(crate) fn can_replay(self) -> bool {
        !matches!(self, Self::Memory | Self::PubSub)
    }

    /// Whether a producer's repeats can be left out. Pub/Sub gives every message an id of its own.
    pub(crate) fn can_deduplicate(self) -> bool {
        self != Self::PubSub
    }

    /// Whether objects may name a Google project and credentials.
    pub(crate) fn is_google(self) -> bool {
        match self {
            Self::Memory | Self::Disk | Self::Nats => false,
            Self::PubSub => true,
        }
    }
}

/// The broker that this process runs with.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Running {
    pub kind: BrokerKind,
    /// Whether it takes over the objects of the disk broker, and delivers their events.
    pub drains_disk: bool,
}

impl From<BrokerKind> for Running {
    fn from(kind: BrokerKind) -> Self {
        Self { kind, drains_disk: false }
    }
}

/// A topic, and as whom to reach it.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub(crate) struct BrokerTopic {
    /// The namespace of the object that names it. Without credentials of its own, a namespace must
    /// not reach the topics of another.
    pub namespace: String,
    /// The topic's id. It is a tenant's text, and may hold any character.
    pub id: String,
    /// The broker id of the object that it is made for. Where others make topics too, only its own are deleted.
    pub owner: String,
    /// Whether `owner` comes from an annotation, which a tenant can write, and not from a UID.
    pub restored: bool,
    pub access: GoogleAccess,
    /// The size limit that its object asks for.
    pub max_size: Option<u64>,
    /// Which of its events must stay in order, for a broker that does not keep them all so.
    pub order: Option<Order>,
    /// How long acknowledged events are kept for a replay. They are the first to go when space is short.
    pub replay_window: Option<Duration>,
    /// How long a producer's repeats of an event are left out.
    pub deduplication_window: Option<Duration>,
}

impl BrokerTopic {
    /// The most that it may hold on a broker that allows each topic `brokers_limit`.
    pub(crate) fn limit(&self, brokers_limit: u64) -> u64 {
        self.max_size.map_or(brokers_limit, |own| own.min(brokers_limit))
    }
}

impl fmt::Display for BrokerTopic {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}/{}", self.namespace, self.id)
    }
}

/// A broker's topic as the objects of one namespace name it.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) struct TopicName {
    pub namespace: String,
    pub id: String,
}

impl TopicName {
    pub(crate) fn new(object: &Meta, id: &str) -> Self {
        Self { namespace: object.namespace.clone().unwrap_or_default(), id: id.to_owned() }
    }
}

impl From<&BrokerTopic> for TopicName {
    fn from(topic: &BrokerTopic) -> Self {
        Self { namespace: topic.namespace.clone(), id: topic.id.clone() }
    }
}

/// One reader's position in a topic. It gets every event published after it was made.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct BrokerSubscription {
    pub topic: BrokerTopic,
    /// The subscription's id, which is made from an object's broker id.
    pub id: String,
}

/// The settings of a subscription, which may change while it exists.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct SubscriptionSettings {
    /// How soon a message is redelivered once its lease is no longer renewed.
    pub ack_deadline: Duration,
    /// How long an undelivered message is wanted. The dispatcher enforces it; a broker may too.
    pub retention: Duration,
    /// Whether acknowledged messages are kept as well, on a broker that can replay them.
    pub retain_acked: bool,
    /// The shape of the events that are made of other messages, on a broker that does so.
    pub mode: Mode,
    /// Whether its messages must come in the order in which they were stored.
    pub ordered: bool,
}

impl Default for SubscriptionSettings {
    fn default() -> Self {
        Self {
            ack_deadline: Duration::from_secs(30),
            retention: Duration::from_hours(7 * 24),
            retain_acked: false,
            mode: Mode::default(),
            ordered: false,
        }
    }
}

/// A topic or subscription that now exists.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(crate) struct Provisioned {
    /// Whether this call made it. If it was there before, the events that it held are lost.
    pub created: bool,
    /// The Google project that holds it.
    pub project: Option<String>,
}

/// The terms on which a topic takes an event.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Admission {
    /// If it fits.
    Plain,
    /// Unless an event with this fingerprint was stored within this time.
    Unique(Fingerprint, Duration),
    /// Even a little past the limits, as it replaces an event that is acknowledged once this one is stored. A full channel
    /// that replies to itself would otherwise wait for room that only it can free.
    Replacement,
}

impl Admission {
    /// How much a topic with this `limit` may hold with an event of `cost` bytes.
    pub(crate) fn limit(self, limit: u64, cost: u64) -> u64 {
        /// The disk broker frees the space of small events only in runs.
        const FREED_LATE: u64 = 64 << 10;
        match self {
            Self::Replacement if cost <= limit => limit.saturating_add((limit / 4).max(cost + FREED_LATE)),
            _ => limit,
        }
    }
}

/// What a broker has done with an event that it has accepted.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Published {
    Stored,
    /// It was left out, as it repeats one that is stored.
    Duplicate,
}

/// How full a topic is, in bytes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Usage {
    pub used: u64,
    pub limit: u64,
}

impl Usage {
    pub(crate) fn reaches(self, percent: u8) -> bool {
        u128::from(self.used) * 100 >= u128::from(self.limit) * u128::from(percent)
    }
}

/// Why a call failed, classed by what the caller does next.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub(crate) enum BrokerError {
    #[error("the topic does not exist on the broker")]
    TopicMissing,
    #[error("the subscription does not exist on the broker")]
    SubscriptionMissing,
    /// There is no room until subscribers catch up.
    #[error("the channel is full")]
    Full,
    /// The broker can never take this event.
    #[error("the event is too large for the broker")]
    TooLarge,
    /// The broker refuses this event for what it holds, as a topic with a schema does.
    #[error("the broker refuses this event: {0}")]
    InvalidEvent(String),
    /// The broker answered, and said no. An edit or an administrator has to help.
    #[error("{0}")]
    Refused(String),
    /// The broker did not answer. The call may have taken effect.
    #[error("{0}")]
    Unavailable(String),
}
