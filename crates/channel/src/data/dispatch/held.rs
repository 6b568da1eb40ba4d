//! An event that is leased from the broker, and is in memory only while that is of use.

use std::time::{Duration, SystemTime};

use tokio_util::task::task_tracker::TaskTrackerToken;

use super::{
    concurrency::RequestPermit,
    limits::MemoryPermit,
    subscriber::{EventName, Subscriber},
    waiting::{Stage, Wake},
};
use crate::{
    broker::Receipt,
    model::{
        delivery::retry::Progress,
        event::{Event, hops},
        storage::broker::BrokerError,
    },
};

pub(super) struct HeldEvent {
    pub published: SystemTime,
    pub size: usize,
    content: Content,
    /// The permit for the event's bytes. Without it the event must be admitted before it is sent or read again.
    memory: Option<MemoryPermit>,
    receipt: Box<dyn Receipt>,
}

enum Content {
    Loaded(Event),
    Released(Box<Released>),
}

/// What is kept of an event whose bytes are not in memory.
struct Released {
    name: EventName,
    hops: u32,
    _permit: MemoryPermit,
}

impl Content {
    fn released(event: &Event, permit: MemoryPermit) -> Self {
        Self::Released(Box::new(Released { name: EventName::of(event), hops: hops::of(event), _permit: permit }))
    }
}

/// What an event may do next.
pub(super) enum Admission {
    Send(RequestPermit),
    Shed(TaskTrackerToken),
}

impl HeldEvent {
    pub(super) fn new(event: Event, published: SystemTime, receipt: Box<dyn Receipt>) -> Self {
        Self { published, size: event.size(), content: Content::Loaded(event), memory: None, receipt }
    }

    /// Waits for the event's memory, and then for a request permit. Every event takes the two in this order.
    pub(super) async fn admit(&mut self, subscriber: &Subscriber, stage: Stage) -> Admission {
        let limiter = subscriber.limiter(stage);
        let mut _first_in_line = None;
        if self.memory.is_none() && stage != Stage::Reply {
            _first_in_line = Some(limiter.admission.lock().await);
            self.memory = Some(subscriber.limits.acquire(self.size).await);
        }
        if stage == Stage::DeadLetter {
            return Admission::Send(limiter.acquire().await);
        }
        if let Some(token) = subscriber.waiting.try_shed() {
            return Admission::Shed(token);
        }
        if let Some(permit) = limiter.try_acquire() {
            return Admission::Send(permit);
        }
        tokio::select! {
            biased;
            permit = limiter.acquire() => Admission::Send(permit),
            Wake::Shed(token) = subscriber.waiting.wait(self.published, self.size, None) => Admission::Shed(token),
        }
    }

    /// The event, read again if it was released. `None` if the broker no longer has it.
    pub(super) async fn load(&mut self) -> Result<Option<Event>, BrokerError> {
        if let Content::Loaded(event) = &self.content {
            return Ok(Some(event.clone()));
        }
        let event = self.receipt.reread().await?;
        if let Some(event) = &event {
            self.content = Content::Loaded(event.clone());
        }
        Ok(event)
    }

    /// Frees the event's memory for other events, if it can be read again.
    pub(super) fn release(&mut self, subscriber: &Subscriber) {
        if let Content::Loaded(event) = &self.content {
            if !self.receipt.can_reread() {
                return;
            }
            let Some(permit) = subscriber.limits.try_acquire_released() else { return };
            self.content = Content::released(event, permit);
        }
        self.memory = None;
    }

    /// Waits until there is room for the event to queue behind others of its key. It may be cancelled.
    pub(super) async fn queue(&mut self, subscriber: &Subscriber) {
        let limits = &subscriber.limits;
        if limits.has_room_to_queue(self.size) || !self.receipt.can_reread() {
            self.memory = Some(limits.acquire_queued(self.size).await);
            return;
        }
        let permit = limits.acquire_queued(0).await;
        if let Content::Loaded(event) = &self.content {
            self.content = Content::released(event, permit);
        }
    }

    pub(super) fn loaded(&self) -> Option<&Event> {
        match &self.content {
            Content::Loaded(event) => Some(event),
            Content::Released(_) => None,
        }
    }

    pub(super) fn has_memory(&self) -> bool {
        self.memory.is_some()
    }

    pub(super) fn name(&self) -> EventName {
        match &self.content {
            Content::Loaded(event) => EventName::of(event),
            Content::Released(released) => released.name.clone(),
        }
    }

    pub(super) fn hops(&self) -> u32 {
        match &self.content {
            Content::Loaded(event) => hops::of(event),
            Content::Released(released) => released.hops,
        }
    }

    pub(super) fn age(&self) -> Duration {
        self.published.elapsed().unwrap_or_default()
    }

    pub(super) fn save(&mut self, progress: Progress) {
        self.receipt.save(progress);
    }

    /// The retries that `stage` has made before. Only those at the subscriber are saved.
    pub(super) fn saved(&self, stage: Stage) -> Option<Progress> {
        self.receipt.saved().filter(|_| stage == Stage::Subscriber)
    }

    pub(super) fn ack(self) {
        self.receipt.ack();
    }
}
