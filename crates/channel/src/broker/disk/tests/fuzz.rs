//! A fuzz target for the chunks in the file.

use std::time::SystemTime;

use testkit::{Result, fuzz};

use crate::{
    broker::disk::format::Entry,
    model::event::{Format, sample},
};

#[test]
fn an_event_read_from_a_damaged_chunk_can_be_written_again() -> Result {
    let (event, mut seed) = (sample("1", b"data"), Vec::new());
    Entry::write(&mut seed, 1, SystemTime::UNIX_EPOCH, &event);
    Entry::write(&mut seed, 2, SystemTime::UNIX_EPOCH, &event.in_format(Format::Structured));
    fuzz(&[seed], |chunk| {
        for entry in Entry::read_all(chunk) {
            let (event, mut written) = (entry.event().ok()?, Vec::new());
            Entry::write(&mut written, entry.sequence, entry.published, &event);
            assert_eq!(written.len(), Entry::size_of(&event));
            let again = Entry::read_all(&written).next().unwrap();
            assert_eq!((again.sequence, again.published, again.event()), (entry.sequence, entry.published, Ok(event)));
        }
        Entry::read_all(chunk).next().map(drop)
    })
}
