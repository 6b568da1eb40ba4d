//! Input past a stated limit is refused by a process under a memory cap, which goes on serving.

use rustix::process::{Pid, Resource, Rlimit, getrlimit, prlimit, setrlimit};
use serde_json::json;
use testkit::{Cluster, Context, Controller, Result, Sink, ensure, eventually, http_client};
use tokio::{
    io::{AsyncBufReadExt, AsyncWriteExt, BufReader},
    net::TcpStream,
};

/// A quarter of what the endless body below would take, if it were kept.
const MEMORY_CAP: u64 = 256 << 20;
const CHUNK: usize = 1 << 20;
const CHUNKS: usize = 1024;
const EXTRA_CONNECTIONS: u32 = 400;
const EVENT: &str = r#""specversion":"1.0","id":"1","source":"shop","type":"created""#;

/// A port that takes events.
struct Door<'a> {
    controller: &'a Controller,
    address: String,
    path: String,
    token: String,
    max_connections: u32,
}

#[tokio::test]
async fn input_past_a_limit_is_refused_under_a_memory_cap() -> Result {
    // Each connection is a file here and in the controller, which inherits this.
    let files = getrlimit(Resource::Nofile).maximum;
    setrlimit(Resource::Nofile, Rlimit { current: files, maximum: files })?;

    let (cluster, sink) = (Cluster::start().await?, Sink::start().await?);
    let channel = cluster.controller("channel").set("bindSubscriptions=true").set("allowLoopbackDestinations=true");
    let bus =
        cluster.controller("eventing-subscription").helm("--values=deploy/values/eventing-subscription-channel.yaml");
    let bus = bus.set("security.publishers.shop={quintet/producer}");
    // The allocator would reserve a gigabyte before the cap is set, and the cap would not limit its use.
    let [channel, bus] = [channel, bus].map(|launcher| launcher.env("MIMALLOC_ARENA_RESERVE", "32MiB"));
    let (mut channel, mut bus) = (channel.start().await?, bus.start().await?);
    let name = subscribe(&cluster, &sink).await?;

    let for_channel =
        cluster.token("quintet", "producer", &format!("messaging.cloud.google.com/channel/quintet/{name}")).await?;
    let for_bus = cluster.token("quintet", "producer", "eventing.kyma-project.io/publisher").await?;
    let doors = [
        Door::of(&mut channel, "--ingress-bind-address", &format!("/quintet/{name}"), for_channel, 2048)?,
        Door::of(&mut bus, "--publish-bind-address", "/publish", for_bus, 4096)?,
    ];
    for door in doors {
        door.refuses_excess().await.with_context(|| format!("at {}", door.path))?;
        door.bounds_connections().await.with_context(|| format!("at {}", door.path))?;
        let before = sink.received().len();
        eventually(async || door.expect(202, &format!("{{{EVENT}}}")).await).await?;
        sink.expect(before + 1).await?;
    }
    Ok(())
}

/// Returns the name of the channel.
async fn subscribe(cluster: &Cluster, sink: &Sink) -> Result<String> {
    let activations =
        cluster.objects("applicationconnector.kyma-project.io/v1alpha1", "EventActivation").within("default");
    activations.create(json!({ "metadata": { "name": "shop" }, "spec": { "sourceId": "shop" } })).await?;
    let subscriptions = cluster.objects("eventing.kyma-project.io/v1alpha1", "Subscription").within("default");
    let spec =
        json!({ "source_id": "shop", "event_type": "created", "event_type_version": "v1", "endpoint": sink.url() });
    subscriptions.create(json!({ "metadata": { "name": "orders" }, "spec": spec })).await?;
    subscriptions.expect_condition("orders", "is-ready", "True").await?;
    cluster.objects("messaging.cloud.google.com/v1beta1", "Channel").names().await?.pop().context("there is no channel")
}

impl<'a> Door<'a> {
    /// Caps the controller's memory too.
    fn of(controller: &'a mut Controller, flag: &str, path: &str, token: String, max_connections: u32) -> Result<Self> {
        let cap = Rlimit { current: Some(MEMORY_CAP), maximum: Some(MEMORY_CAP) };
        prlimit(Pid::from_raw(controller.process().id().cast_signed()), Resource::Data, cap)?;
        Ok(Self {
            address: controller.flag(flag)?.to_owned(),
            path: path.to_owned(),
            token,
            max_connections,
            controller,
        })
    }

    async fn refuses_excess(&self) -> Result {
        let declared = self.open(&format!("content-length: {}", 1_u64 << 40)).await?;
        ensure!(status(declared).await? == 413, "a body of a terabyte was not refused before it was sent");

        let mut endless = self.open("transfer-encoding: chunked").await?;
        let chunk = format!("{CHUNK:x}\r\n{}\r\n", " ".repeat(CHUNK));
        let mut sent = 0;
        while sent < CHUNKS && endless.write_all(chunk.as_bytes()).await.is_ok() {
            sent += 1;
        }
        ensure!(sent < CHUNKS, "a body without an end was read on and on");

        let nested = format!("{}{}", "[".repeat(400_000), "]".repeat(400_000));
        self.expect(400, &nested).await?;
        self.expect(400, &format!(r#"{{{EVENT},"data":{}}}"#, "[".repeat(800_000))).await?;

        let headers: Vec<_> = (0..200).map(|number| format!("ce-x{number}: 1")).collect();
        ensure!(status(self.open(&headers.join("\r\n")).await?).await? == 431, "200 headers were not refused");

        Ok(())
    }

    async fn bounds_connections(&self) -> Result {
        let mut idle = Vec::new();
        for _ in 0..self.max_connections + EXTRA_CONNECTIONS {
            idle.push(TcpStream::connect(&self.address).await?);
        }
        // Connections are accepted in order, so once this one is over, all have been.
        drop(status(self.open("content-length: 0").await?).await);
        let files = self.controller.metric("process_open_fds").await?.context("open files are not counted")?;
        let bound = f64::from(self.max_connections + EXTRA_CONNECTIONS / 2);
        ensure!(files < bound, "it holds {files} files, with a limit of {} connections", self.max_connections);
        Ok(())
    }

    /// Sends the head of a request.
    async fn open(&self, headers: &str) -> Result<TcpStream> {
        let mut stream = TcpStream::connect(&self.address).await?;
        let start = format!("POST {} HTTP/1.1\r\nhost: test\r\ncontent-type: application/cloudevents+json", self.path);
        stream
            .write_all(format!("{start}\r\nauthorization: Bearer {}\r\n{headers}\r\n\r\n", self.token).as_bytes())
            .await?;
        Ok(stream)
    }

    async fn expect(&self, status: u16, body: &str) -> Result {
        let request = http_client()?.post(format!("http://{}{}", self.address, self.path)).body(body.to_owned());
        let response =
            request.bearer_auth(&self.token).header("content-type", "application/cloudevents+json").send().await?;
        ensure!(response.status() == status, "the answer was {}, not {status}", response.status());
        Ok(())
    }
}

async fn status(stream: TcpStream) -> Result<u16> {
    let mut line = String::new();
    BufReader::new(stream).read_line(&mut line).await?;
    Ok(line.split(' ').nth(1).context("the connection ended without an answer")?.parse()?)
}
