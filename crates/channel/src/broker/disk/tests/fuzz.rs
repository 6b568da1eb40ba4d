//! Fuzz targets for the chunks and the pages in the file.

use std::time::SystemTime;

use testkit::{Result, fuzz};

use crate::{
    broker::disk::{
        format::Entry,
        pages::{PAGE_BYTES, Pages, Widths},
    },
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

#[test]
fn a_row_found_in_a_damaged_page_is_where_the_scan_says() -> Result {
    let leaf = [&[1, 0, 2, 0, 17, 0, 0, 0, 20, 0, 0, 0][..], b"k1k2", b"a", b"bcd"].concat();
    fuzz(&[leaf], |page| {
        let file = [&[0; PAGE_BYTES], page].concat();
        let at = |offset: u64, len: usize| &file[usize::try_from(offset).unwrap()..][..len];
        let read_at = |offset, bytes: &mut [u8]| {
            bytes.copy_from_slice(at(offset, bytes.len()));
            Ok(())
        };
        let (pages, mut found) = (Pages { read_at: &read_at, len: file.len() as u64 }, None);
        let scanned = pages.scan(Widths { key: Some(2), value: None }, &mut |row| {
            assert_eq!(row.value, at(row.offset, row.value.len()));
            found = Some(());
            true
        });
        scanned.unwrap();
        found
    })
}
