//! `cargo xtask image`: what `deploy/Dockerfile` builds, without Docker.

mod oci;

use std::{
    fs,
    path::{Path, PathBuf},
};

use anyhow::{Context, Result};
use tokio::process::Command;

use crate::{Controller, cargo};

pub(crate) const DEFAULT_REPOSITORY: &str = "localhost/quintet";
const ENTRYPOINT: &str = "/controller";
const CA_BUNDLE: &str = "/etc/ssl/certs/ca-certificates.crt";
/// Where Debian and Fedora keep theirs.
const HOST_CA_BUNDLES: [&str; 2] = [CA_BUNDLE, "/etc/pki/tls/certs/ca-bundle.crt"];

#[derive(clap::Args)]
pub(crate) struct Args {
    /// Builds only this controller's image.
    controller: Option<Controller>,
    /// An image is named `<repository>/<controller>:<version>`.
    #[arg(long, default_value = DEFAULT_REPOSITORY)]
    repository: String,
    /// Packs debug binaries, which build much sooner.
    #[arg(long)]
    debug: bool,
}

pub(crate) async fn run(Args { controller, repository, debug }: Args) -> Result<()> {
    let controllers = Controller::one_or_all(controller);
    let binaries = if debug {
        cargo::build(&controllers).await?;
        cargo::target_directory()?.join("debug")
    } else {
        cargo::build_release(&controllers).await?
    };
    let directory = cargo::target_directory()?.join("images");
    for controller in controllers {
        let name = name(controller, &repository).await?;
        let archive = directory.join(format!("{controller}.tar"));
        pack(&binaries.join(controller.name()), &name, &archive).await?;
        let tenths = fs::metadata(&archive)?.len() * 10 / (1 << 20);
        println!("{name}  {}.{} MiB  {}", tenths / 10, tenths % 10, archive.display());
    }
    Ok(())
}

pub(crate) async fn name(controller: Controller, repository: &str) -> Result<String> {
    Ok(format!("{repository}/{controller}:{}", cargo::package(controller).await?.version))
}

/// Writes an image that holds `program`, the libraries that it loads and the CA certificates.
pub(crate) async fn pack(program: &Path, name: &str, archive: &Path) -> Result<()> {
    let bundle = HOST_CA_BUNDLES.iter().map(Path::new).find(|bundle| bundle.exists());
    let bundle = bundle.context("this machine has no CA bundle; install ca-certificates")?;
    let mut files = vec![(PathBuf::from(ENTRYPOINT), program.to_owned()), (CA_BUNDLE.into(), bundle.to_owned())];

    // ldd fails on a static program, which needs nothing.
    let linked = Command::new("ldd").arg(program).output().await.context("cannot run ldd")?.stdout;
    let linked = String::from_utf8(linked)?;
    let libraries = linked.split_whitespace().filter(|word| word.starts_with('/'));
    files.extend(libraries.map(|library| (library.into(), library.into())));

    archive.parent().map(fs::create_dir_all).transpose()?;
    oci::write(archive, name, ENTRYPOINT, &files).with_context(|| format!("cannot write {}", archive.display()))
}
