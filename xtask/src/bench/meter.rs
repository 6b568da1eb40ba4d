//! The CPU time and memory of a process, as the kernel accounts for them.

use std::{
    fs,
    pin::pin,
    time::{Duration, Instant},
};

use anyhow::{Context, Result, ensure};
use testkit::Process;
use tokio::time::{sleep, timeout};

const POLL: Duration = Duration::from_millis(50);
/// More CPU time than this between two polls is work, not a timer's tick.
const BUSY: Duration = Duration::from_micros(300);
/// Longer than any controller gathers changes.
const QUIET: Duration = Duration::from_millis(1200);
const DEADLINE: Duration = Duration::from_mins(15);

#[derive(Clone, Copy)]
pub(super) struct Meter {
    pid: u32,
}

impl Meter {
    pub(super) fn of(process: &Process) -> Self {
        Self { pid: process.id() }
    }

    pub(super) fn own() -> Self {
        Self { pid: std::process::id() }
    }

    /// User and system time since the process started.
    pub(super) fn cpu(self) -> Result<Duration> {
        let ticks = cpu_ticks(&self.read("stat")?).context("the kernel's stat file is not as expected")?;
        Ok(Duration::from_millis(ticks * 1000 / rustix::param::clock_ticks_per_second()))
    }

    /// Resident memory now, in KiB.
    pub(super) fn memory(self) -> Result<usize> {
        kibibytes(&self.read("status")?, "VmRSS:").context("the process has ended")
    }

    /// The most resident memory so far, in KiB.
    pub(super) fn peak_memory(self) -> Result<usize> {
        kibibytes(&self.read("status")?, "VmHWM:").context("the process has ended")
    }

    /// Runs `work`, and also returns the most files that the process was seen to have open meanwhile.
    pub(super) async fn peak_files<T>(self, work: impl Future<Output = Result<T>>) -> Result<(T, usize)> {
        let (mut work, mut peak) = (pin!(work), 0);
        loop {
            peak = peak.max(fs::read_dir(format!("/proc/{}/fd", self.pid))?.count());
            if let Ok(result) = timeout(2 * POLL, &mut work).await {
                return Ok((result?, peak));
            }
        }
    }

    /// Waits until the process has finished what a load has left it to do.
    pub(super) async fn rest(self) -> Result<()> {
        let (started, mut before) = (Instant::now(), Duration::ZERO);
        loop {
            let now = self.running_time()?;
            if now.saturating_sub(std::mem::replace(&mut before, now)) < POLL / 20 {
                return Ok(());
            }
            ensure!(started.elapsed() < DEADLINE, "it still works after {DEADLINE:?}");
            sleep(POLL).await;
        }
    }

    /// Finer than [`Self::cpu`], but it forgets threads that have ended.
    fn running_time(self) -> Result<Duration> {
        let threads = fs::read_dir(format!("/proc/{}/task", self.pid))?.flatten();
        let files = threads.filter_map(|thread| fs::read_to_string(thread.path().join("schedstat")).ok());
        let times = files.filter_map(|text| text.split(' ').next()?.parse().ok()).map(Duration::from_nanos);
        times.reduce(|sum, time| sum + time).context("the kernel keeps no scheduler statistics")
    }

    fn read(self, file: &str) -> Result<String> {
        fs::read_to_string(format!("/proc/{}/{file}", self.pid)).context("the process has ended")
    }
}

/// Waits until the processes are quiet and `check` passes, and returns when they last worked.
///
/// Polling the API server instead would take CPU time from the work that is being timed.
pub(super) async fn settle(meters: &[Meter], check: impl AsyncFn() -> Result<()>) -> Result<Instant> {
    let running_time = || meters.iter().map(|meter| meter.running_time()).sum::<Result<Duration>>();
    let started = Instant::now();
    let (mut worked, mut before) = (started, running_time()?);
    let mut unfinished = "it never rests".to_owned();
    loop {
        sleep(POLL).await;
        let now = running_time()?;
        if now.saturating_sub(before) > BUSY {
            worked = Instant::now();
        }
        before = now;
        ensure!(started.elapsed() < DEADLINE, "not done after {DEADLINE:?}: {unfinished}");
        if worked.elapsed() >= QUIET {
            // A process that has died is quiet too.
            meters.iter().try_for_each(|meter| meter.memory().map(drop))?;
            match check().await {
                Ok(()) => return Ok(worked),
                Err(error) => (worked, unfinished) = (Instant::now(), format!("{error:#}")),
            }
            eprintln!("  quiet, but {unfinished}");
        }
    }
}

fn cpu_ticks(stat: &str) -> Option<u64> {
    // The fields follow the program's name, which may hold anything.
    let mut fields = stat.rsplit_once(") ")?.1.split(' ').skip(11).map(str::parse::<u64>);
    Some(fields.next()?.ok()? + fields.next()?.ok()?)
}

fn kibibytes(status: &str, field: &str) -> Option<usize> {
    status.lines().find_map(|line| line.strip_prefix(field))?.trim().strip_suffix(" kB")?.parse().ok()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn cpu_time_is_user_plus_system_whatever_the_programs_name() {
        assert_eq!(cpu_ticks("7 (a) b) S 1 7 7 0 -1 4194560 900 0 2 0 120 34 5 6 20 0 1 0"), Some(154));
        assert_eq!(cpu_ticks("7 (a) S 1"), None);
    }

    #[test]
    fn a_process_that_has_ended_has_no_memory_to_report() {
        assert_eq!(kibibytes("VmHWM:\t    2048 kB\nVmRSS:\t    1024 kB\n", "VmRSS:"), Some(1024));
        assert_eq!(kibibytes("State:\tZ (zombie)\n", "VmRSS:"), None);
    }
}
