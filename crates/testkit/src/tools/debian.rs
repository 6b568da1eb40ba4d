//! A program from the distribution's own package, unpacked into the cache. That needs no root, and
//! starts no system service.

use std::{
    fs,
    path::{Path, PathBuf},
    process::Command,
};

use super::cached;
use crate::{Context, Result, process::output_of};

/// The directory that holds the program that `package` is named after.
pub(super) fn install(package: &str) -> Result<PathBuf> {
    let root = cached(package, |directory| unpack(package, directory))?;
    let mut directories = ["usr/bin", "usr/sbin"].into_iter().map(|directory| root.join(directory));
    directories.find(|directory| directory.join(package).is_file()).context("the package lacks the program")
}

fn unpack(package: &str, directory: &Path) -> Result {
    // Private package lists, as the system's may be missing and only root can refresh them.
    let scratch = tempfile::tempdir()?;
    fs::create_dir_all(scratch.path().join("lists/partial"))?;
    let apt = |arguments: &[&str]| {
        let mut command = Command::new("apt-get");
        for (setting, name) in [("Dir::State::Lists", "lists"), ("Dir::Cache", "cache")] {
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
