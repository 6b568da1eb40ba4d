//! `cargo xtask e2e`: the charts and images on a cluster that runs pods.

mod bus;
mod disk;
mod lifecycle;
mod node;
mod release;
mod sandbox;
mod security;

use std::{
    fs,
    path::{Path, PathBuf},
};

use anyhow::{Context, Result, ensure};
use futures::future::try_join_all;
use testkit::{Admin, Tool, workspace_root};
use tokio::process::Command;

use self::release::Release;
use crate::{
    Controller,
    cargo::{self, cargo},
    image,
};

#[derive(clap::Args)]
pub(crate) struct Args {
    /// A cluster to use in place of our own. It must be one to throw away: its Nodes get labels.
    #[arg(long, env = "QUINTET_E2E_KUBECONFIG", requires = "load", value_name = "FILE")]
    kubeconfig: Option<PathBuf>,
    /// The command that gives that cluster an image archive, such as `kind load image-archive`.
    #[arg(long, env = "QUINTET_E2E_LOAD", requires = "kubeconfig", value_name = "COMMAND")]
    load: Option<String>,
    /// How xtask starts itself inside the sandbox.
    #[arg(long, hide = true)]
    sandboxed: Option<PathBuf>,
}

pub(crate) async fn run(Args { kubeconfig, load, sandboxed }: Args) -> Result<()> {
    if let Some(state) = sandboxed {
        let node = node::Node::start(&state).await?;
        load_images(&state, "ctr --namespace k8s.io images import").await?;
        return test(&node.admin).await.inspect_err(|_| node.print_logs());
    }

    ensure!(
        cfg!(target_os = "linux"),
        "the end-to-end test needs Linux: it makes its images of this machine's binaries"
    );
    if kubeconfig.is_none() {
        sandbox::check_machine()?;
    }
    let state = tempfile::Builder::new().prefix("quintet-e2e-").tempdir()?;
    pack_images(state.path()).await?;
    match kubeconfig.zip(load) {
        Some((kubeconfig, load)) => {
            load_images(state.path(), &load).await?;
            test(&Admin::connect(&std::path::absolute(kubeconfig)?).await?).await
        }
        None => sandbox::run(state.path()).await,
    }
}

async fn pack_images(state: &Path) -> Result<()> {
    cargo::build(Controller::all()).await?;
    cargo::run(&mut cargo(&["build", "--locked", "--workspace", "--bin=event-probe"])).await?;
    println!("Packing the images");
    let mut programs = vec![
        (testkit::binary("event-probe")?, format!("{}/event-probe:e2e", image::DEFAULT_REPOSITORY)),
        (Tool::NatsServer.path()?, format!("{}/nats-server:e2e", image::DEFAULT_REPOSITORY)),
    ];
    for &controller in Controller::all() {
        programs.push((testkit::binary(controller.name())?, image::name(controller, image::DEFAULT_REPOSITORY).await?));
    }
    for (program, name) in programs {
        let archive = state.join("images").join(program.file_name().unwrap_or_default()).with_extension("tar");
        image::pack(&program, &name, &archive).await?;
    }
    Ok(())
}

async fn load_images(state: &Path, loader: &str) -> Result<()> {
    let mut words = loader.split_whitespace();
    let program = words.next().context("--load is empty")?;
    for archive in fs::read_dir(state.join("images"))? {
        cargo::output(Command::new(program).args(words.clone()).arg(archive?.path())).await?;
    }
    Ok(())
}

async fn test(admin: &Admin) -> Result<()> {
    admin.apply(&fs::read_to_string(workspace_root().join("xtask/e2e/workloads.yaml"))?).await?;
    disk::prepare(admin).await?;
    for pod in ["nats", "probe"] {
        admin.objects("v1", "Pod").within("e2e").expect_condition(pod, "Ready", "True").await?;
    }

    let release = |controller| Release::new(admin, controller);
    let standalone =
        [Controller::Nodelabeler, Controller::Nodepool, Controller::Partitionset, Controller::Channel].map(release);
    try_join_all(standalone.iter().map(lifecycle::run)).await?;

    // Installed again, over the CRDs and objects that uninstalling kept.
    try_join_all(standalone.iter().map(lifecycle::install_configured)).await?;
    let publisher = release(Controller::EventingSubscription);
    lifecycle::run(&publisher).await?;

    lifecycle::install_configured(&publisher).await?;
    let [others @ .., channel] = &standalone;
    bus::run(admin, channel, &publisher, others).await?;

    try_join_all(standalone.iter().chain([&publisher]).map(Release::uninstall)).await?;
    bus::run_on_defaults(admin, channel, &publisher).await.context("on the defaults")?;
    disk::run(admin, channel).await.context("on the disk broker")?;
    println!("Every chart passed");
    Ok(())
}
