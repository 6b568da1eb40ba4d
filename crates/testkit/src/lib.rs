//! A real control plane, and the built controllers running on it, for tests and xtask.
//!
//! ```no_run
//! # async fn example() -> testkit::Result {
//! let cluster = testkit::Cluster::start().await?;
//! let _controller = cluster.controller("nodelabeler").set("labels.team=a").start().await?;
//! cluster.apply("{apiVersion: v1, kind: Node, metadata: {name: one}}").await?;
//! cluster.objects("v1", "Node").expect("one", "/metadata/labels/team", "a").await?;
//! # Ok(()) }
//! ```
//!
//! Everything listens on loopback, and ends when its value is dropped.

mod cluster;
mod controller;
mod emulator;
mod fuzz;
mod google;
mod kcp;
mod nats;
mod port;
mod process;
mod proxy;
mod sink;
mod tools;
mod wait;

use std::path::Path;

pub use anyhow::{Context, anyhow, bail, ensure};
use proptest::test_runner::{Config, RngSeed};
pub use rustix::process::Signal;
pub use tokio_util::sync::CancellationToken;

pub use self::{
    cluster::{Admin, ApiRequest, Authority, Cluster, Objects, RecordedEvent, TokenSigner},
    controller::{Chart, Controller, Launcher, Output, binary},
    emulator::{Emulator, Relay},
    fuzz::{fuzz, http_message},
    google::{Call, Google},
    kcp::{Kcp, KcpRequest, ShardState},
    nats::{Nats, NatsSetup},
    port::Port,
    process::Process,
    proxy::{Exchange, Proxy, Verdict},
    sink::{Received, Sink},
    tools::Tool,
    wait::{eventually, eventually_within},
};

/// What tests return.
pub type Result<T = ()> = anyhow::Result<T>;

/// The root of the checkout.
pub fn workspace_root() -> &'static Path {
    let this_crate = Path::new(env!("CARGO_MANIFEST_DIR"));
    this_crate.ancestors().nth(2).unwrap_or(this_crate)
}

/// The manifests in `deploy/examples/<controller>.yaml`.
pub fn example(controller: &str) -> Result<String> {
    let path = workspace_root().join(format!("deploy/examples/{controller}.yaml"));
    std::fs::read_to_string(&path).with_context(|| format!("cannot read {}", path.display()))
}

/// Settings that make a property test the same on every run. `PROPTEST_RNG_SEED` picks another seed.
pub fn seeded() -> Config {
    let config = Config { failure_persistence: None, ..Config::default() };
    if config.rng_seed == RngSeed::Random { Config { rng_seed: RngSeed::Fixed(5), ..config } } else { config }
}

/// An HTTP client for loopback, which ignores proxy settings.
pub fn http_client() -> Result<reqwest::Client> {
    https_client("")
}

/// As [`http_client`], trusting the authorities in `pem` and no others.
pub fn https_client(pem: &str) -> Result<reqwest::Client> {
    install_tls_provider();
    let authorities = reqwest::Certificate::from_pem_bundle(pem.as_bytes())?;
    Ok(reqwest::Client::builder().no_proxy().tls_certs_only(authorities).timeout(wait::DEADLINE).build()?)
}

/// Does what a controller's `main` does, for code that uses TLS without one.
pub fn install_tls_provider() {
    // This fails only if one is installed already.
    #[expect(deprecated, reason = "the alternative provider needs a large C build")]
    let _ = rustls::crypto::ring::default_provider().install_default();
}
