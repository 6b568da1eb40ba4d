//! A child process that does not outlive its owner.

use std::{
    fs::{self, File},
    path::{Path, PathBuf},
    process::{Child, Command, ExitStatus, Stdio},
};

use rustix::process::{Pid, Signal, kill_process};

use crate::{Context, Result, eventually};

/// A running program whose output goes to a file. Dropping it kills the program.
#[derive(Debug)]
pub struct Process {
    command: Command,
    child: Child,
    log: PathBuf,
}

impl Process {
    /// Starts `command`, and appends its output to `log`.
    pub fn spawn(mut command: Command, log: &Path) -> Result<Self> {
        let file = File::options().create(true).append(true).open(log)?;
        command.stdin(Stdio::null()).stdout(file.try_clone()?).stderr(file);
        let child = command.spawn().with_context(|| format!("cannot start {}", command.get_program().display()))?;
        Ok(Self { command, child, log: log.to_owned() })
    }

    /// The process id.
    pub fn id(&self) -> u32 {
        self.child.id()
    }

    /// Sends a signal, such as `TERM` or `STOP`.
    pub fn signal(&self, signal: Signal) -> Result {
        Ok(kill_process(Pid::from_child(&self.child), signal)?)
    }

    /// How the program ended, if it has.
    pub fn status(&mut self) -> Result<Option<ExitStatus>> {
        Ok(self.child.try_wait()?)
    }

    /// Waits for the program to end by itself.
    pub async fn exited(&mut self) -> Result<ExitStatus> {
        eventually(async || self.status()?.context("the process is still running")).await
    }

    /// Waits until `check` passes. Fails at once, with the program's output, if the program ends.
    pub async fn wait_until(&mut self, mut check: impl AsyncFnMut() -> Result) -> Result {
        let ended = eventually(async || match self.status()? {
            None => check().await.map(|()| None),
            ended => Ok(ended),
        });
        let outcome =
            ended.await.and_then(|ended| ended.map_or(Ok(()), |status| crate::bail!("it ended with {status}")));
        outcome.with_context(|| {
            format!("waiting for {}, which wrote:\n{}", self.command.get_program().display(), self.tail())
        })
    }

    /// Ends the program with SIGKILL.
    pub fn kill(&mut self) {
        // Both fail only for a process that is gone already.
        let _ = self.child.kill();
        let _ = self.child.wait();
    }

    /// Kills the program if it still runs, and starts it again.
    pub fn restart(&mut self) -> Result {
        self.kill();
        self.child = self.command.spawn()?;
        Ok(())
    }

    /// All that the program has written, over all its starts.
    pub fn output(&self) -> String {
        String::from_utf8_lossy(&fs::read(&self.log).unwrap_or_default()).into_owned()
    }

    /// The end of [`Self::output`].
    pub fn tail(&self) -> String {
        let output = self.output();
        let lines: Vec<_> = output.lines().collect();
        lines[lines.len().saturating_sub(60)..].join("\n")
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        self.kill();
    }
}

/// Runs `command` to its end and returns its standard output. A failure quotes its standard error.
pub(crate) fn output_of(command: &mut Command) -> Result<String> {
    let program = command.get_program().display().to_string();
    let output = command.stdin(Stdio::null()).output().with_context(|| format!("cannot run {program}"))?;
    crate::ensure!(output.status.success(), "{program} failed: {}", String::from_utf8_lossy(&output.stderr).trim());
    Ok(String::from_utf8(output.stdout)?)
}
