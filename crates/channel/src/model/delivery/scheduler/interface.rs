//! What the scheduler is told, and what it asks for.

use std::{
    num::NonZeroU32,
    time::{Duration, SystemTime},
};

use jiff::Timestamp;
use tokio::time::Instant;

use crate::model::{
    delivery::{
        flow::{MAX_REQUESTS, Signal},
        retry::{Progress, RetryPolicy},
    },
    event::filter::Verdict,
};

/// Names an event while it is held. Later arrivals have higher numbers.
pub(crate) type Id = u64;

/// Both clocks. Waits go by the first, and the second only gives the age of what a broker has stored.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Now {
    pub instant: Instant,
    pub wall: SystemTime,
}

/// Where an event was read.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Origin {
    Channel,
    Parked,
}

/// Why the parked events are read.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum PassKind {
    /// To learn which keys are parked.
    Keys,
    Discard,
    /// To send those that have not failed themselves, as no redrive is needed for them.
    Release,
    /// To send those as well that were parked before this time, and that `only` selects.
    Redrive(Timestamp),
}

impl PassKind {
    pub(crate) fn sends(self) -> bool {
        matches!(self, Self::Release | Self::Redrive(_))
    }

    /// Whether it sends a parked event. One that `is_due` follows those before it, or its key would never be free.
    pub(crate) fn asks_for(self, is_due: bool, is_selected: impl FnOnce() -> bool) -> bool {
        if is_due { self.sends() } else { matches!(self, Self::Redrive(_)) && is_selected() }
    }
}

/// How often a held event has failed at its subscriber, and when it is tried next.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Attempts {
    pub failed: u32,
    pub due: Option<SystemTime>,
}

/// Who a request goes to.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Stage {
    /// The transformer if there is one, else the sink.
    Subscriber,
    /// The sink behind a transformer.
    Reply,
    DeadLetter,
}

impl Stage {
    pub(crate) const ALL: [Self; 3] = [Self::Subscriber, Self::Reply, Self::DeadLetter];
}

/// Which events wait for the one before them. It stays the same for as long as any event is held.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) enum Sequence {
    #[default]
    Free,
    ByKey,
    Total,
}

/// A subscriber's settings, as far as they decide when an event goes where.
#[derive(Clone, Copy, Debug)]
#[expect(clippy::struct_excessive_bools, reason = "the options are independent")]
pub(crate) struct Rules {
    /// False while the subscriber is paused, or a destination or setting is unknown or wrong.
    pub can_send: bool,
    pub policy: RetryPolicy,
    pub retention: Duration,
    pub max_concurrency: usize,
    pub max_rate: Option<NonZeroU32>,
    pub sequence: Sequence,
    pub retry_client_errors: bool,
    pub park: bool,
    pub has_reply_url: bool,
    pub has_dead_letter_sink: bool,
    pub is_subscriber_a_channel: bool,
    /// Whether the events that were stored before these rules came may be replayed ones.
    pub is_replayed: bool,
    /// After how long without a delivery events may be shed, if at all.
    pub shed_after: Option<Duration>,
}

impl Default for Rules {
    fn default() -> Self {
        Self {
            can_send: false,
            policy: RetryPolicy::default(),
            retention: Duration::MAX,
            max_concurrency: MAX_REQUESTS,
            max_rate: None,
            sequence: Sequence::Free,
            retry_client_errors: false,
            park: true,
            has_reply_url: false,
            has_dead_letter_sink: false,
            is_subscriber_a_channel: false,
            is_replayed: false,
            shed_after: None,
        }
    }
}

/// An event that has just been read, and is in memory.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Arrival {
    pub origin: Origin,
    /// Its place in its topic.
    pub position: u64,
    pub published: SystemTime,
    pub size: usize,
    /// The hash of its ordering key.
    pub key: Option<u64>,
    /// What the filters say of it. A parked one also fails unless the redrive asks for it.
    pub verdict: Verdict,
    /// Whether it has made the most hops that are allowed.
    pub is_looping: bool,
    pub can_reread: bool,
    /// Whether it can stay parked only as a new copy, as the broker sends nothing that is behind a held event.
    pub must_move: bool,
    pub saved: Option<Progress>,
}

#[derive(Clone, Copy, Debug)]
pub(crate) enum Input {
    Edited {
        rules: Rules,
        has_new_filters: bool,
        has_new_destinations: bool,
    },
    Read(Id, Arrival),
    Done(Id, Outcome),
    /// The answer to [`Action::CheckSpace`]: how many events must give way.
    Shed(usize),
    /// Whether a discard is looking for events. They are then read as far as the budget allows, even in a pause.
    Discarding(bool),
    /// A discard takes this event, which has no job or whose job has just ended without finishing it. No job starts
    /// until the next input of another kind, so that all such events can be named first.
    Discard(Id),
    /// The parked events are about to be read from the first.
    PassBegan,
    /// They have all been read and finished.
    PassEnded,
    /// All events of this origin have gone back to the broker, and their jobs have been dropped.
    GivenBack(Origin),
    /// No further job may start.
    Stop,
    Tick,
}

/// Why an event is given up.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Reason {
    Rejected,
    Exhausted,
    Expired,
    Overflow,
    Loop,
    /// The filters could not be evaluated for it.
    Filter,
}

/// One piece of I/O for one event. It reads the event again if that was unloaded.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Job {
    Deliver,
    Reply,
    DeadLetter(Reason),
    /// Without a reason, the event is parked behind an earlier one of its key.
    Park(Option<Reason>),
    /// Applies filters that have changed since the event was read.
    Filter,
}

impl Job {
    pub(crate) fn stage(self) -> Option<Stage> {
        match self {
            Self::Deliver => Some(Stage::Subscriber),
            Self::Reply => Some(Stage::Reply),
            Self::DeadLetter(_) => Some(Stage::DeadLetter),
            Self::Park(_) | Self::Filter => None,
        }
    }
}

/// How a job ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Outcome {
    /// The destination took the event, or it was parked.
    Succeeded,
    /// The subscriber took the event, and answered with another.
    Replied,
    Failed(Refusal),
    /// The answer to [`Job::Filter`].
    Evaluated(Verdict),
    /// The parked events have no room for it.
    NoRoom,
    /// The job was cancelled, or lacked a token or the broker. That is no fault of the event's, and uses up no retry.
    Postponed(Duration),
    /// The broker no longer has the event.
    Lost,
}

/// What a failed request says about the next.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Refusal {
    /// `None` if a retry would not change the answer.
    pub retry: Option<Signal>,
    pub retry_after: Option<Duration>,
    /// Whether we refused to dial the destination's address.
    pub is_forbidden: bool,
}

/// How an event leaves the scheduler. All but the last two are acknowledged.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Fate {
    Delivered,
    DeadLettered,
    Parked,
    Filtered,
    Dropped(Reason),
    Discarded,
    /// It stays parked where it is, and goes back to the broker when the pass ends.
    Kept,
    Lost,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Action {
    /// Run a job, and answer with [`Input::Done`].
    Start(Id, Job),
    /// End the event's job early. It still gets its answer.
    Cancel(Id),
    /// Free the event's bytes.
    Unload(Id),
    /// The event's request will be made again. The broker should keep the progress, if there is any.
    Retry(Id, Option<Progress>),
    Finish(Id, Fate),
    /// Find out how many events must give way, and answer with [`Input::Shed`].
    CheckSpace,
}
