//! Google's Pub/Sub emulator. No package registry has it, so it is the one tool that is not installed for you.

mod gateway;
mod relay;

use std::{
    env, fs,
    path::PathBuf,
    process::Command,
    sync::{Arc, Weak},
};

use http::{Method, StatusCode};
use serde_json::Value;
use tempfile::TempDir;
use tokio::sync::Mutex;
use uuid::Uuid;

pub use self::relay::Relay;
pub(crate) use self::{
    gateway::{Gateway, serve},
    relay::relay,
};
use crate::{Context, Port, Process, Result, ensure, http_client, process::output_of};

/// The emulator's jar, if it is in none of the usual places.
const JAR: &str = "QUINTET_PUBSUB_EMULATOR";
const SDK_ROOTS: [&str; 5] = [
    "/usr/lib/google-cloud-sdk",
    "/usr/lib64/google-cloud-sdk",
    "/opt/google-cloud-sdk",
    "/opt/homebrew/share/google-cloud-sdk",
    "/usr/local/share/google-cloud-sdk",
];
const HOW_TO_GET: &str = "install Java and Google's package google-cloud-cli-pubsub-emulator, \
                          or run `gcloud components install pubsub-emulator`";

/// One emulator on loopback. It keeps everything in memory, and checks no credentials.
#[derive(Debug)]
pub struct Emulator {
    _process: Process,
    host: String,
    _port: Port,
    _directory: TempDir,
}

impl Emulator {
    /// The module that every test which needs the emulator is in, so that they can be left out together.
    pub const TESTS: &str = "on_emulator::";

    /// Where its jar is. The error says how to get it.
    pub fn find() -> Result<PathBuf> {
        let jar = match env::var_os(JAR).filter(|path| !path.is_empty()) {
            Some(path) => Some(PathBuf::from(path)).filter(|path| path.is_file()),
            None => installed(),
        };
        let jar =
            jar.with_context(|| format!("the Pub/Sub emulator is missing: {HOW_TO_GET}, or set {JAR} to its jar"))?;
        output_of(Command::new("java").arg("-version")).context("the Pub/Sub emulator needs Java: install it")?;
        Ok(jar)
    }

    /// The emulator that other tests of this process are using, or else a new one. A start costs seconds.
    pub async fn shared() -> Result<Arc<Self>> {
        static RUNNING: Mutex<Weak<Emulator>> = Mutex::const_new(Weak::new());

        let mut running = RUNNING.lock().await;
        if let Some(emulator) = running.upgrade() {
            return Ok(emulator);
        }
        let emulator = Arc::new(Self::start().await?);
        *running = Arc::downgrade(&emulator);
        Ok(emulator)
    }

    async fn start() -> Result<Self> {
        let (port, directory) = (Port::reserve()?, tempfile::Builder::new().prefix("quintet-pubsub-").tempdir()?);
        let mut command = Command::new("java");
        // The optimising compiler costs more than it gains in so short a life.
        command.args(["-XX:TieredStopAtLevel=1", "-XX:+UseSerialGC", "-XX:-UsePerfData", "-jar"]).arg(Self::find()?);
        command.args(["--host=127.0.0.1", &format!("--port={}", port.number())]);
        let mut process = Process::spawn(command, &directory.path().join("log"))?;
        let http = http_client()?;
        let answers = async || Ok(http.get(port.url()).send().await?.error_for_status().map(drop)?);
        process.wait_until(answers).await?;
        Ok(Self { _process: process, host: port.to_string(), _port: port, _directory: directory })
    }

    /// `127.0.0.1:<port>`, as `PUBSUB_EMULATOR_HOST` takes it.
    pub fn host(&self) -> &str {
        &self.host
    }

    /// The id of a project that no other test uses.
    pub fn new_project() -> String {
        format!("test-{:.12}", Uuid::new_v4().simple().to_string())
    }

    /// Calls Pub/Sub's REST API at a path such as `projects/p/topics/t`. `None` if there is nothing there.
    pub async fn call(&self, method: Method, path: &str, body: Option<Value>) -> Result<Option<Value>> {
        let request = http_client()?.request(method, format!("http://{}/v1/{path}", self.host));
        let response = body.iter().fold(request, reqwest::RequestBuilder::json).send().await?;
        let (status, text) = (response.status(), response.text().await?);
        if status == StatusCode::NOT_FOUND {
            return Ok(None);
        }
        ensure!(status.is_success(), "the emulator answered {status} for {path}: {text}");
        Ok(Some(serde_json::from_str(&text)?))
    }
}

fn installed() -> Option<PathBuf> {
    let own = [
        env::var_os("CLOUDSDK_ROOT_DIR").map(PathBuf::from),
        env::home_dir().map(|home| home.join("google-cloud-sdk")),
    ];
    let roots = own.into_iter().flatten().chain(SDK_ROOTS.map(PathBuf::from));
    let files = roots.filter_map(|root| fs::read_dir(root.join("platform/pubsub-emulator/lib")).ok()).flatten();
    files
        .filter_map(|file| Some(file.ok()?.path()))
        .find(|path| path.extension().is_some_and(|extension| extension == "jar"))
}
