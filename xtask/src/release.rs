//! `cargo xtask release`: the logic of the release workflow, kept where it can be run and tested.

use std::{fs, path::Path, str::FromStr};

use anyhow::{Context, Error, Result, anyhow, ensure};
use clap::{Subcommand, ValueEnum};
use testkit::{Tool, workspace_root};
use tokio::process::Command;

use crate::{Controller, cargo, generate, image::DEFAULT_REPOSITORY};

const OUTPUT: &str = "target/published";

#[derive(Subcommand)]
pub(crate) enum Step {
    /// Checks a tag against the crate and its chart, and prints `controller=` and `version=` lines.
    Describe {
        /// `<controller>/vX.Y.Z`
        tag: Tag,
    },
    /// Joins the pushed images, pushes the chart, signs both, and makes the GitHub release with an SBOM.
    Publish {
        /// `<controller>/vX.Y.Z`
        tag: Tag,
        /// Holds the image `<controller>` and the chart `charts/<controller>`.
        #[arg(long)]
        repository: String,
        /// Packages the chart, and only prints the commands that would publish.
        #[arg(long)]
        dry_run: bool,
    },
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Tag {
    controller: Controller,
    version: String,
}

impl FromStr for Tag {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let (name, version) = text.split_once("/v").context("expected <controller>/vX.Y.Z")?;
        let controller = Controller::from_str(name, false).map_err(|_| anyhow!("there is no controller {name:?}"))?;
        Ok(Self { controller, version: version.to_owned() })
    }
}

impl Step {
    pub(crate) async fn run(self) -> Result<()> {
        let (Self::Describe { tag } | Self::Publish { tag, .. }) = &self;
        let Tag { controller, version } = tag;
        let actual = cargo::package(*controller).await?.version;
        ensure!(actual == *version, "the tag says {version}, but the {controller} crate is at {actual}");
        generate::check(&[*controller]).await?;
        match &self {
            Self::Describe { .. } => println!("controller={controller}\nversion={version}"),
            Self::Publish { repository, dry_run, .. } => publish(tag, repository, *dry_run).await?,
        }
        Ok(())
    }
}

async fn publish(tag: &Tag, repository: &str, dry_run: bool) -> Result<()> {
    let Tag { controller, version } = tag;
    let run = async |line: String| {
        println!("{line}");
        let mut words = line.split(' ');
        let mut command = Command::new(words.next().unwrap_or_default());
        if dry_run { Ok(String::new()) } else { cargo::output(command.args(words).current_dir(workspace_root())).await }
    };
    // A tag can be moved, so signatures name the digest.
    let pinned = async |reference: &str| {
        let digest =
            run(format!("docker buildx imagetools inspect {reference} --format {{{{.Manifest.Digest}}}}")).await?;
        anyhow::Ok(format!("{reference}@{}", digest.trim()))
    };

    let (archive, sbom) = (package_chart(tag, repository).await?, format!("{OUTPUT}/{controller}-{version}.spdx.json"));
    let image = format!("{repository}/{controller}:{version}");
    run(format!("docker buildx imagetools create --tag {image} {image}-amd64 {image}-arm64")).await?;
    run(format!("helm push {archive} oci://{repository}/charts")).await?;
    // A stripped binary does not say which crates are in it, but the lock file does.
    run(format!("syft scan file:Cargo.lock --output spdx-json={sbom}")).await?;

    let (image, chart) = (pinned(&image).await?, pinned(&format!("{repository}/charts/{controller}:{version}")).await?);
    run(format!("cosign sign --yes {image} {chart}")).await?;
    run(format!("cosign attest --yes --type spdxjson --predicate {sbom} {image}")).await?;
    run(format!("gh release create {controller}/v{version} --verify-tag --generate-notes {archive} {sbom}")).await?;
    Ok(())
}

/// Packages the chart with the released image as its default, and returns the archive's path.
async fn package_chart(Tag { controller, version }: &Tag, repository: &str) -> Result<String> {
    let copy = tempfile::tempdir()?;
    cargo::output(Command::new("cp").arg("-R").arg(controller.chart()).arg(copy.path())).await?;
    let chart = copy.path().join(controller.name());
    set_repository(&chart.join("values.yaml"), repository)?;

    let mut helm = Command::from(Tool::Helm.command()?);
    cargo::output(helm.current_dir(workspace_root()).arg("package").arg(chart).args(["--destination", OUTPUT])).await?;
    Ok(format!("{OUTPUT}/{controller}-{version}.tgz"))
}

/// Edits the text, as the comments are the values' documentation.
fn set_repository(values: &Path, repository: &str) -> Result<()> {
    let (text, default) = (fs::read_to_string(values)?, format!("repository: {DEFAULT_REPOSITORY}/"));
    ensure!(text.contains(&default), "the chart's default image is not under {DEFAULT_REPOSITORY}");
    Ok(fs::write(values, text.replace(&default, &format!("repository: {repository}/")))?)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_tag_names_one_controller_and_its_version() {
        let tag = Tag { controller: Controller::EventingSubscription, version: "1.2.3".to_owned() };
        assert_eq!("eventing-subscription/v1.2.3".parse::<Tag>().unwrap(), tag);
        for text in ["v1.2.3", "nodepool/1.2.3", "reconcile-core/v1.2.3"] {
            assert!(text.parse::<Tag>().is_err(), "{text}");
        }
    }
}
