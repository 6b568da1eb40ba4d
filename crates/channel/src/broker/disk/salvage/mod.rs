//! `channel salvage`: copies all that can be read of a damaged file into a new one.
//!
//! `remains` reads the old file and its journal, and `rebuild` writes the new one. The old file is never written to.

mod rebuild;
mod remains;

use std::{
    fmt,
    fs::{self, File},
    io,
    os::unix::fs::FileExt,
    path::{Path, PathBuf},
};

use anyhow::{Context, bail};
use clap::Args;
use jiff::Timestamp;
use reconcile_core::cli::print;

use self::remains::Remains;
use super::{
    DiskArgs,
    backend::plain_file,
    error::DiskError,
    journal::{JOURNAL_BYTES, JOURNAL_NAME},
    pages::{PAGE_BYTES, Pages},
    store::{self, FILE_NAME, Store},
    volume::Volume,
};
use crate::model::storage::broker::TopicName;

/// The start of the name under which a file is kept once it has been salvaged. The time follows.
const KEPT_PREFIX: &str = "events.damaged-";

#[derive(Debug, Args)]
pub(crate) struct SalvageArgs {
    /// Salvage nothing, and delete the damaged files that earlier runs have kept. The broker may be running.
    #[arg(long)]
    delete_damaged: bool,
}

impl SalvageArgs {
    pub(crate) async fn run(self, disk: &DiskArgs) -> anyhow::Result<()> {
        let directory = disk.directory()?;
        let failed = || format!("cannot salvage --disk-path {}", directory.display());
        if !directory.join(FILE_NAME).try_exists().with_context(failed)? {
            bail!("there is no {FILE_NAME} in --disk-path {}", directory.display());
        }
        if self.delete_damaged {
            let deleted = delete_kept(&directory).context("cannot delete the damaged files")?;
            return print(&format!("Damaged files deleted: {deleted}\n"));
        }
        let _volume = Volume::wait_for_lock(&directory).await.with_context(failed)?;
        match salvage(&directory) {
            Err(DiskError::VolumeFull) => bail!("{}: there is no room for the copy; grow the volume", failed()),
            report => print(&report.with_context(failed)?.to_string()),
        }
    }
}

/// What a salvage found.
#[derive(Debug, Default)]
pub(super) struct Report {
    pub backlogs: Vec<Backlog>,
    /// How many intact events were left out, as nothing tells which topic they belong to.
    pub without_topic: u64,
    /// Whether the records of some topics or subscriptions may be lost.
    pub may_lack_records: bool,
    /// Where the old file is now.
    pub kept: PathBuf,
}

/// What the new file has for one subscription.
#[derive(Debug)]
pub(super) struct Backlog {
    pub topic: TopicName,
    pub subscription: String,
    pub saved: u64,
    pub lost: u64,
    /// How many of the saved events it may have had already, as the record of that is lost.
    pub maybe_repeated: u64,
}

/// Replaces the file in a locked directory with a copy of what can be read.
pub(super) fn salvage(directory: &Path) -> Result<Report, DiskError> {
    let (original, copy) = (directory.join(FILE_NAME), directory.join("events.salvaged"));
    let journal = read_journal(&directory.join(JOURNAL_NAME))?;
    let report = write_copy(&File::open(&original)?, &journal, &copy).inspect_err(|_| drop(fs::remove_file(&copy)))?;
    // With a link in place of a second rename, no crash can leave the directory without a file, which would look empty.
    let kept = directory.join(format!("{KEPT_PREFIX}{}", Timestamp::now().strftime("%Y%m%dT%H%M%S%.3fZ")));
    fs::hard_link(&original, &kept)?;
    store::rename(&copy, &original)?;
    Ok(Report { kept, ..report })
}

/// Fills `bytes`. A sector that cannot be read counts as zeroed, which the checksums then show.
fn read_or_zero(file: &File, offset: u64, bytes: &mut [u8]) {
    if file.read_exact_at(bytes, offset).is_err() {
        for (offset, page) in (offset..).step_by(PAGE_BYTES).zip(bytes.chunks_mut(PAGE_BYTES)) {
            file.read_exact_at(page, offset).unwrap_or_else(|_| page.fill(0));
        }
    }
}

fn read_journal(path: &Path) -> io::Result<Vec<u8>> {
    let mut content = Vec::new();
    if path.try_exists()? {
        let file = File::open(path)?;
        content.resize(usize::try_from(file.metadata()?.len()).unwrap_or(JOURNAL_BYTES).min(JOURNAL_BYTES), 0);
        read_or_zero(&file, 0, &mut content);
    }
    Ok(content)
}

fn write_copy(original: &File, journal: &[u8], copy: &Path) -> Result<Report, DiskError> {
    let read_at = |offset: u64, bytes: &mut [u8]| {
        read_or_zero(original, offset, bytes);
        Ok(())
    };
    let pages = Pages { read_at: &read_at, len: original.metadata()?.len() };
    let remains = Remains::read(&pages, journal)?;
    store::create(copy)?;
    let store = Store::new(copy.to_owned(), None, plain_file());
    store.open()?;
    let report = rebuild::write(&pages, &remains, &store)?;
    store.close()?;
    Ok(report)
}

fn delete_kept(directory: &Path) -> io::Result<usize> {
    let mut deleted = 0;
    for entry in fs::read_dir(directory)? {
        let entry = entry?;
        if entry.file_name().to_string_lossy().starts_with(KEPT_PREFIX) {
            fs::remove_file(entry.path())?;
            deleted += 1;
        }
    }
    Ok(deleted)
}

impl fmt::Display for Report {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        for Backlog { topic: TopicName { namespace, id }, subscription, saved, lost, maybe_repeated } in &self.backlogs
        {
            if saved + lost > 0 {
                write!(f, "{namespace}/{} {subscription}: {saved} events saved, {lost} lost", id.escape_debug())?;
                if *maybe_repeated > 0 {
                    write!(f, "; it may have had {maybe_repeated} of them before")?;
                }
                writeln!(f)?;
            }
        }
        let sum = |count: fn(&Backlog) -> u64| self.backlogs.iter().map(count).sum::<u64>();
        writeln!(f, "In all, {} deliveries are saved and {} are lost.", sum(|it| it.saved), sum(|it| it.lost))?;
        if self.may_lack_records {
            writeln!(f, "The file was searched for its topics and subscriptions, so the list may be incomplete.")?;
        }
        if self.without_topic > 0 {
            writeln!(f, "{} events were left out, as their topic is deleted or unknown.", self.without_topic)?;
        }
        writeln!(f, "The old file is now {}. `channel salvage --delete-damaged` frees its space.", self.kept.display())
    }
}
