//! A topic's replay window: acknowledged events that stay, and moving a subscription back among them.

use std::time::{Duration, SystemTime};

use super::{
    error::DiskError,
    format::{Entry, SubscriptionRecord, WindowRecord},
    topic::StoredTopic,
    transaction::{StoredChunk, Transaction},
};

impl StoredTopic {
    /// Sets how long acknowledged events stay.
    pub(super) fn set_window(&mut self, length: Option<Duration>) {
        // The events before the slowest subscription have gaps, so a new window begins there.
        let from = self.record.window.map_or(self.unread_from().min(self.record.end), |window| window.from);
        self.record.window = length.map(|length| WindowRecord { length, from });
        if length.is_none() {
            self.sweep_all();
        }
    }

    /// Ends the window for the events that are too old, and for more until `excess` bytes are freed. It reads about
    /// `budget` bytes at most, and subtracts them.
    pub(super) fn move_window(
        &mut self,
        transaction: &mut Transaction<'_>,
        excess: u64,
        budget: &mut u64,
    ) -> Result<(), DiskError> {
        let wanted_bytes = self.record.bytes.saturating_sub(excess);
        while *budget > 0
            && let Some(window) = self.record.window
            && let Some(chunk) = transaction.chunk((self.number, window.from))?
        {
            let is_current = published(&chunk).is_some_and(|time| time.elapsed().unwrap_or_default() < window.length);
            // Passing a chunk that is still to be read would free nothing.
            if chunk.key.1 >= self.unread_from() || (is_current && self.record.bytes <= wanted_bytes) {
                break;
            }
            self.record.window = Some(WindowRecord { from: chunk.key.1 + 1, ..window });
            *budget = budget.saturating_sub(chunk.bytes());
            self.shrink(transaction, &chunk)?;
        }
        Ok(())
    }

    /// Moves a subscription back to the first event that the window has kept since `to`. It never moves one forward.
    ///
    /// The subscription gets a new number, so that its earlier leases can no longer acknowledge anything.
    pub(super) fn seek(
        &mut self,
        transaction: &mut Transaction<'_>,
        number: u64,
        to: SystemTime,
    ) -> Result<(), DiskError> {
        let next = self.first_kept_since(transaction, to)?;
        let Some(old) = self.subscriptions.get(&number).filter(|old| next < old.record.next) else { return Ok(()) };
        let record = SubscriptionRecord { next, ..old.record.clone() };
        let still_pending = old.pending.range(..next).map(|(&sequence, &progress)| (sequence, progress)).collect();
        self.unsubscribe(transaction, number);
        self.add_subscription(transaction, record, still_pending)
    }

    fn first_kept_since(&self, transaction: &Transaction<'_>, to: SystemTime) -> Result<u64, DiskError> {
        let mut high = self.record.end;
        let mut low = self.record.window.map_or(high, |window| window.from);
        // Stored times are rounded down to microseconds.
        let is_earlier = |time: SystemTime| time + Duration::from_micros(1) <= to;
        while low < high {
            let middle = low.midpoint(high);
            match transaction.chunk((self.number, middle))? {
                Some(chunk) if published(&chunk).is_some_and(is_earlier) => low = chunk.key.1 + 1,
                _ => high = middle,
            }
        }
        Ok(low)
    }
}

/// The time that all events of a chunk share, unless it is damaged.
fn published(chunk: &StoredChunk) -> Option<SystemTime> {
    Some(Entry::read_all(chunk.content()?).next()?.published)
}
