//! `cargo xtask release`: the logic of the release workflow, kept where it can be run and tested.

use std::{fs, path::Path, str::FromStr};

use anyhow::{Context, Error, Result, anyhow, ensure};
use clap::{Subcommand, ValueEnum};
use testkit::Tool;
use tokio::process::Command;

use crate::{Controller, cargo, generate, image::DEFAULT_REPOSITORY};

#[derive(Subcommand)]
pub(crate) enum Step {
    /// Checks a tag against the crate and its chart, and prints `controller=` and `version=` lines.
    Describe {
        /// `<controller>/vX.Y.Z`
        tag: Tag,
    },
    /// Packages the chart with the released image as its default, and prints where it is.
    Chart {
        /// `<controller>/vX.Y.Z`
        tag: Tag,
        /// The image is `<repository>/<controller>`.
        #[arg(long)]
        repository: String,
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
        let (Self::Describe { tag } | Self::Chart { tag, .. }) = &self;
        let Tag { controller, version } = tag;
        let actual = cargo::package(*controller).await?.version;
        ensure!(actual == *version, "the tag says {version}, but the {controller} crate is at {actual}");
        generate::check(&[*controller]).await?;
        match &self {
            Self::Describe { .. } => println!("controller={controller}\nversion={version}"),
            Self::Chart { repository, .. } => package_chart(tag, repository).await?,
        }
        Ok(())
    }
}

async fn package_chart(Tag { controller, version }: &Tag, repository: &str) -> Result<()> {
    let copy = tempfile::tempdir()?;
    cargo::output(Command::new("cp").arg("-R").arg(controller.chart()).arg(copy.path())).await?;
    let chart = copy.path().join(controller.name());
    set_repository(&chart.join("values.yaml"), repository)?;

    let directory = cargo::target_directory()?.join("charts");
    let mut helm = Command::from(Tool::Helm.command()?);
    cargo::output(helm.arg("package").arg(chart).arg("--destination").arg(&directory)).await?;
    println!("{}", directory.join(format!("{controller}-{version}.tgz")).display());
    Ok(())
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
