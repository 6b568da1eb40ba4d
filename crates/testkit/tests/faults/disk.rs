//! The disk broker in the built binary: kills under load, a large backlog, a full volume, and unusable directories.
//!
//! With `QUINTET_FAULTS=all` the backlog is 1 GiB, and there are 50 kills.

use std::{
    collections::BTreeSet,
    env, fs,
    future::IntoFuture,
    net::Ipv4Addr,
    path::{Path, PathBuf},
    process::Command,
    sync::{
        Arc,
        atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed},
    },
    time::Duration,
};

use axum::{Router, routing::post};
use bytes::Bytes;
use futures::future::try_join_all;
use http::{HeaderMap, StatusCode};
use parking_lot::Mutex;
use rustix::fs::{FallocateFlags, fallocate, statvfs};
use serde_json::json;
use testkit::{
    CancellationToken, Cluster, Context, Controller, Launcher, Process, Result, ensure, eventually, eventually_within,
};
use tokio::{
    net::TcpListener,
    time::{Instant, sleep},
    try_join,
};
use tokio_util::task::AbortOnDropHandle;

const EVENT_BYTES: usize = 16 << 10;
const PRODUCERS: usize = 16;
const DEADLINE: Duration = Duration::from_mins(10);
/// The memory that `deploy/values/channel-disk.yaml` requests.
const MEMORY_BOUND: usize = 256 << 20;

fn body(number: usize) -> Vec<u8> {
    number.to_le_bytes().repeat(EVENT_BYTES / size_of::<usize>())
}

/// A subscriber that keeps only the numbers of the intact events that it has taken.
struct Subscriber {
    url: String,
    is_up: Arc<AtomicBool>,
    taken: Arc<Mutex<BTreeSet<usize>>>,
    _server: AbortOnDropHandle<std::io::Result<()>>,
}

impl Subscriber {
    async fn start(is_up: bool) -> Result<Self> {
        let (is_up, taken) = (Arc::new(AtomicBool::new(is_up)), Arc::<Mutex<BTreeSet<_>>>::default());
        let take = {
            let (is_up, taken) = (Arc::clone(&is_up), Arc::clone(&taken));
            async move |headers: HeaderMap, data: Bytes| {
                let number = headers.get("ce-id").and_then(|id| id.to_str().ok()?.parse().ok());
                match number.filter(|&number| is_up.load(Relaxed) && data == body(number)) {
                    Some(number) => drop(taken.lock().insert(number)),
                    None => return StatusCode::SERVICE_UNAVAILABLE,
                }
                StatusCode::OK
            }
        };
        let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).await?;
        let url = format!("http://{}", listener.local_addr()?);
        let server = tokio::spawn(axum::serve(listener, Router::new().route("/", post(take))).into_future());
        Ok(Self { url, is_up, taken, _server: AbortOnDropHandle::new(server) })
    }

    /// Switches it on, and waits until it has every accepted event.
    async fn expect_all(&self, producer: &Producer) -> Result {
        self.is_up.store(true, Relaxed);
        eventually_within(DEADLINE, async || {
            let missing = producer.accepted.lock().difference(&self.taken.lock()).count();
            ensure!(missing == 0, "{missing} events are missing");
            Ok(())
        })
        .await
    }
}

struct Producer {
    http: reqwest::Client,
    url: String,
    next: AtomicUsize,
    accepted: Mutex<BTreeSet<usize>>,
}

impl Producer {
    /// Makes a Channel for these subscribers.
    async fn of_new_channel(cluster: &Cluster, controller: &Controller, subscribers: &[&Subscriber]) -> Result<Self> {
        Self::of_channel("orders", cluster, controller, subscribers).await
    }

    async fn of_channel(
        name: &str,
        cluster: &Cluster,
        controller: &Controller,
        subscribers: &[&Subscriber],
    ) -> Result<Self> {
        let entry =
            |(uid, it): (usize, &&Subscriber)| json!({ "uid": format!("{name}-{uid}"), "subscriberUri": it.url });
        let entries: Vec<_> = subscribers.iter().enumerate().map(entry).collect();
        let channels = cluster.objects("messaging.cloud.google.com/v1beta1", "Channel").within("default");
        channels.create(json!({ "metadata": { "name": name }, "spec": { "subscribers": entries } })).await?;
        for position in 0..subscribers.len() {
            channels.expect(name, &format!("/status/subscribers/{position}/ready"), "True").await?;
        }
        channels.expect_condition(name, "Ready", "True").await?;
        let url = controller.url("--ingress-bind-address")? + "/default/" + name;
        Ok(Self { http: testkit::http_client()?, url, next: AtomicUsize::new(0), accepted: Mutex::default() })
    }

    async fn send(&self) -> Result<StatusCode> {
        let number = self.next.fetch_add(1, Relaxed);
        let attributes = [("ce-specversion", "1.0"), ("ce-source", "tests"), ("ce-type", "test")];
        let request = self.http.post(&self.url).header("ce-id", number).body(body(number));
        let request = attributes.into_iter().fold(request, |request, (name, value)| request.header(name, value));
        let status = request.send().await?.status();
        if status == StatusCode::ACCEPTED {
            self.accepted.lock().insert(number);
        }
        Ok(status)
    }

    fn count(&self) -> usize {
        self.accepted.lock().len()
    }

    /// Sends until `count` events have been accepted in all, or each producer has been refused. Returns the refusals.
    async fn send_up_to(&self, count: usize) -> Result<BTreeSet<StatusCode>> {
        let produce = async || {
            while self.count() < count {
                match self.send().await? {
                    StatusCode::ACCEPTED => {}
                    refusal => return Result::Ok(Some(refusal)),
                }
            }
            Ok(None)
        };
        Ok(try_join_all((0..PRODUCERS).map(|_| produce())).await?.into_iter().flatten().collect())
    }

    async fn send_until_accepted(&self) -> Result {
        eventually(async || (self.send().await? == StatusCode::ACCEPTED).then_some(()).context("it is refused")).await
    }
}

fn launcher(cluster: &Cluster) -> Launcher<'_> {
    cluster
        .controller("channel")
        .set("security.authentication=off,allowLoopbackDestinations=true,backlogInterval=200ms")
}

fn peak_memory(controller: &mut Controller) -> Result<usize> {
    let status = fs::read_to_string(format!("/proc/{}/status", controller.process().id()))?;
    let kibibytes = status.lines().find_map(|line| line.strip_prefix("VmHWM:")?.split_whitespace().next());
    Ok(kibibytes.context("no peak is given")?.parse::<usize>()? << 10)
}

#[tokio::test]
async fn channel_loses_nothing_to_kills_under_load_with_a_large_backlog() -> Result {
    let is_full_run = env::var("QUINTET_FAULTS").is_ok_and(|faults| faults == "all");
    let (backlog, kills) = if is_full_run { (1 << 30, 50) } else { (24 << 20, 5) };
    let (cluster, live, down) = try_join!(Cluster::start(), Subscriber::start(true), Subscriber::start(false))?;
    let mut controller = launcher(&cluster).set("disk.channelSize=3Gi").start().await?;
    let producer = Producer::of_new_channel(&cluster, &controller, &[&live, &down]).await?;
    assert_eq!(producer.send_up_to(backlog / EVENT_BYTES).await?, BTreeSet::new());
    let peak_while_filling = peak_memory(&mut controller)?;

    let done = CancellationToken::new();
    let produce = async || {
        while !done.is_cancelled() {
            if !matches!(producer.send().await, Ok(StatusCode::ACCEPTED)) {
                sleep(Duration::from_millis(20)).await;
            }
        }
        Result::Ok(())
    };
    let kill = async {
        let (_stop_producing, mut longest_gap) = (done.clone().drop_guard(), Duration::ZERO);
        for round in 0..kills {
            let wanted = producer.count() + 20 + round * 37 % 100;
            eventually(async || (producer.count() >= wanted).then_some(()).context("no events are accepted")).await?;
            let killed = Instant::now();
            controller.restart().await?;
            producer.send_until_accepted().await?;
            longest_gap = longest_gap.max(killed.elapsed());
        }
        Ok(longest_gap)
    };
    let (_, longest_gap) = try_join!(try_join_all((0..PRODUCERS).map(|_| produce())), kill)?;
    let file = fs::metadata(Path::new(controller.flag("--disk-path")?).join("events.redb"))?;

    try_join!(live.expect_all(&producer), down.expect_all(&producer))?;
    controller.expect_metric("channel_storage_used_bytes", 0).await?;
    ensure!(!controller.log().contains("dropped a"), "events were dropped");
    let peak = peak_while_filling.max(peak_memory(&mut controller)?);
    ensure!(peak < MEMORY_BOUND, "the process took {peak} bytes");
    eprintln!(
        "{} events, {} MiB on the volume, {kills} kills, none lost; served again within {longest_gap:.1?}; peak memory {} MiB",
        producer.count(),
        std::os::unix::fs::MetadataExt::blocks(&file) >> 11,
        peak >> 20,
    );
    Ok(())
}

/// A small file system in a mount namespace of its own, which ends with the process that holds it.
struct Volume {
    path: PathBuf,
    mount_point: PathBuf,
    holder: Process,
}

impl Volume {
    async fn mount(cluster: &Cluster, name: &str, options: &str) -> Result<Self> {
        let mount_point = cluster.path().join(name);
        fs::create_dir(&mount_point)?;
        let mut command = Command::new("unshare");
        let script = r#"mount -t tmpfs -o "$1" tmpfs "$2" && echo mounted && exec sleep 3600"#;
        command.args(["--mount", "--map-root-user", "sh", "-c", script, "sh", options]).arg(&mount_point);
        let log = mount_point.with_extension("log");
        let mut holder = Process::spawn(command, &log)?;
        holder
            .wait_until(async || fs::read_to_string(&log)?.starts_with("mounted").then_some(()).context("not yet"))
            .await?;
        Ok(Self { path: format!("/proc/{}/root{}", holder.id(), mount_point.display()).into(), mount_point, holder })
    }

    fn resize(&self, size: &str) -> Result {
        let mut command = Command::new("nsenter");
        command.args(["--mount", "--user", "--preserve-credentials", &format!("--target={}", self.holder.id())]);
        command.args(["mount", "-o", &format!("remount,size={size}")]).arg(&self.mount_point);
        ensure!(command.status()?.success(), "cannot resize the volume");
        Ok(())
    }

    /// Has another program take all but this much of the volume.
    fn leave(&self, bytes: u64) -> Result {
        let (volume, file) = (statvfs(&self.path)?, fs::File::create(self.path.join("taken"))?);
        Ok(fallocate(file, FallocateFlags::empty(), 0, volume.f_bavail * volume.f_frsize - bytes)?)
    }

    fn flag(&self) -> String {
        format!("--disk-path={}", self.path.display())
    }
}

#[tokio::test]
async fn channel_refuses_events_on_a_full_volume_delivers_the_rest_and_recovers() -> Result {
    let (cluster, subscriber) = try_join!(Cluster::start(), Subscriber::start(false))?;
    let volume = Volume::mount(&cluster, "small", "size=256m").await?;
    volume.leave(64 << 20)?;
    let mut controller = launcher(&cluster).arg(volume.flag()).start().await?;
    let producer = Producer::of_new_channel(&cluster, &controller, &[&subscriber]).await?;
    let fill = async || {
        subscriber.is_up.store(false, Relaxed);
        let before = producer.count();
        assert_eq!(producer.send_up_to(before + 10_000).await?, BTreeSet::from([StatusCode::SERVICE_UNAVAILABLE]));
        Result::Ok(producer.count() - before)
    };

    let channels = cluster.objects("messaging.cloud.google.com/v1beta1", "Channel").within("default");

    // Its own events fill the volume, twice. The second time it must also start on the full volume.
    for restarts in [false, true] {
        ensure!(fill().await? * EVENT_BYTES > 16 << 20, "the volume filled early");
        controller.expect_log("the volume is full").await?;
        let ready = channels.expect_condition("orders", "Ready", "False").await?;
        assert!(ready["message"].to_string().contains("the volume is full"), "{ready}");
        if restarts {
            controller.restart().await?;
        }
        subscriber.expect_all(&producer).await?;
        producer.send_until_accepted().await?;
        eventually(async || volume.path.join("reserve").exists().then_some(()).context("there is no reserve")).await?;
        channels.expect_condition("orders", "Ready", "True").await?;
    }

    // Something else fills it.
    let foreign = volume.path.join("foreign");
    ensure!(fs::write(&foreign, vec![1; 64 << 20]).is_err(), "the volume has no limit");
    fill().await?;
    subscriber.expect_all(&producer).await?;
    controller.expect_metric("channel_storage_used_bytes", 0).await?;
    fs::remove_file(foreign)?;
    producer.send_until_accepted().await?;
    subscriber.expect_all(&producer).await
}

#[tokio::test]
async fn channel_accepts_events_after_a_restart_on_a_volume_that_its_partly_emptied_file_fills() -> Result {
    let (cluster, staying, leaving) = try_join!(Cluster::start(), Subscriber::start(false), Subscriber::start(false))?;
    let volume = Volume::mount(&cluster, "small", "size=512m").await?;
    volume.leave(160 << 20)?;
    let mut controller = launcher(&cluster).arg(volume.flag()).start().await?;
    let stays = Producer::of_channel("stays", &cluster, &controller, &[&staying]).await?;
    let leaves = Producer::of_channel("leaves", &cluster, &controller, &[&leaving]).await?;
    assert_eq!(stays.send_up_to(23_000_000 / EVENT_BYTES).await?, BTreeSet::new());
    assert_eq!(leaves.send_up_to(20_000).await?, BTreeSet::from([StatusCode::SERVICE_UNAVAILABLE]));
    leaving.expect_all(&leaves).await?;
    controller.expect_metric(r#"channel_storage_used_bytes{channel="leaves"}"#, 0).await?;

    controller.restart().await?;

    leaves.send_until_accepted().await?;
    assert_eq!(leaves.send_up_to(leaves.count() + 200).await?, BTreeSet::new());
    staying.expect_all(&stays).await
}

#[tokio::test]
async fn channel_follows_the_size_of_its_volume_and_refuses_a_total_that_cannot_fit() -> Result {
    let (cluster, subscriber) = try_join!(Cluster::start(), Subscriber::start(false))?;
    let volume = Volume::mount(&cluster, "small", "size=64m").await?;
    let refusal = launcher(&cluster).arg(volume.flag()).set("disk.totalSize=1Gi").run(&[]).await?;
    assert!(refusal.code == Some(2) && refusal.stderr.contains("64Mi holds at most 16Mi"), "{refusal:?}");
    let controller = launcher(&cluster).arg(volume.flag()).start().await?;
    let producer = Producer::of_new_channel(&cluster, &controller, &[&subscriber]).await?;
    let mebibytes_when_full = async || {
        producer.send_until_accepted().await?;
        assert_eq!(producer.send_up_to(10_000).await?, BTreeSet::from([StatusCode::TOO_MANY_REQUESTS]));
        Result::Ok((producer.count() * EVENT_BYTES) >> 20)
    };

    assert_eq!(mebibytes_when_full().await?, 11);
    volume.resize("128m")?;
    assert_eq!(mebibytes_when_full().await?, 22);

    subscriber.expect_all(&producer).await
}

#[tokio::test]
async fn channel_names_the_cause_when_its_directory_cannot_be_used() -> Result {
    let (cluster, subscriber) = try_join!(Cluster::start(), Subscriber::start(false))?;
    let mut controller = launcher(&cluster).start().await?;
    let producer = Producer::of_new_channel(&cluster, &controller, &[&subscriber]).await?;
    producer.send_until_accepted().await?;
    let expect_refusal = async |launcher: Launcher<'_>, cause: &str| {
        let output = launcher.run(&[]).await?;
        ensure!(output.code == Some(2) && output.stderr.contains(cause), "{output:?} lacks {cause:?}");
        Ok(())
    };

    let read_only = Volume::mount(&cluster, "read-only", "ro").await?;
    expect_refusal(launcher(&cluster).arg(read_only.flag()), "Read-only file system").await?;
    let damaged = cluster.path().join("damaged");
    fs::create_dir(&damaged)?;
    fs::write(damaged.join("events.redb"), "notes")?;
    expect_refusal(launcher(&cluster).arg(format!("--disk-path={}", damaged.display())), "is damaged").await?;
    assert_eq!(fs::read_to_string(damaged.join("events.redb"))?, "notes");
    expect_refusal(launcher(&cluster), "another process is using it").await?;

    controller.restart().await?;
    subscriber.expect_all(&producer).await
}
