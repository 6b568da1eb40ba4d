//! A program from a Debian package, unpacked into the cache. That needs no root, and starts no system service.

use std::{
    fs,
    path::{Path, PathBuf},
    process::Command,
};

use super::cached;
use crate::{Context, Result, ensure, process::output_of};

const KEYRING: &str = "/usr/share/keyrings/debian-archive-keyring.gpg";

/// The program that `package` is named after, from Debian's `suite` or else from the machine's own distribution.
pub(super) fn install(package: &str, suite: Option<&str>) -> Result<PathBuf> {
    ensure!(cfg!(target_os = "linux"), "Debian's packages run only on Linux");
    let name = suite.map_or_else(|| package.to_owned(), |suite| format!("{package}-{suite}"));
    let root = cached(&name, |directory| unpack(package, suite, directory))?;
    let mut programs = ["usr/bin", "usr/sbin"].into_iter().map(|directory| root.join(directory).join(package));
    programs.find(|program| program.is_file()).context("the package lacks the program")
}

fn unpack(package: &str, suite: Option<&str>, directory: &Path) -> Result {
    // Private package lists, as the system's may be missing and only root can refresh them.
    let scratch = tempfile::tempdir()?;
    fs::create_dir_all(scratch.path().join("lists/partial"))?;
    let mut settings = vec![("Dir::State::Lists", "lists"), ("Dir::Cache", "cache")];
    if let Some(suite) = suite {
        let source = format!("deb [signed-by={KEYRING} target=Packages] {} {suite} main\n", mirror()?);
        fs::write(scratch.path().join("sources.list"), source)?;
        fs::create_dir(scratch.path().join("empty"))?;
        settings.extend([("Dir::Etc::SourceList", "sources.list"), ("Dir::Etc::SourceParts", "empty")]);
    }
    let apt = |arguments: &[&str]| {
        let mut command = Command::new("apt-get");
        for (setting, name) in &settings {
            command.arg("-o").arg(format!("{setting}={}", scratch.path().join(name).display()));
        }
        output_of(command.args(arguments).current_dir(&scratch))
    };
    // One unreachable source fails the update, though the package may come from another.
    let updated = apt(&["update"]);
    apt(&["download", package]).map_err(|error| updated.err().unwrap_or(error))?;

    let mut files = fs::read_dir(&scratch)?.flatten().map(|entry| entry.path());
    let archive = files.find(|path| path.extension().is_some_and(|extension| extension == "deb"));
    output_of(Command::new("dpkg-deb").arg("--extract").arg(archive.context("apt-get fetched nothing")?).arg(directory))
        .map(drop)
}

/// The Debian mirror that this machine uses.
fn mirror() -> Result<String> {
    let sources =
        output_of(Command::new("apt-get").args(["indextargets", "--no-release-info", "--format", "$(REPO_URI)"]))?;
    let mirror = sources.lines().find(|source| source.ends_with("/debian/"));
    mirror.map(str::to_owned).context("this machine's package sources name no Debian mirror")
}
