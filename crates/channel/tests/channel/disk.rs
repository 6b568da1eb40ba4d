//! The disk broker as an operator meets it: its directory, a damaged file, and topics that several objects share.

use std::{fs, path::PathBuf, process::Command};

use http::StatusCode;
use jiff::Timestamp;
use serde_json::json;
use testkit::{Chart, Context, Output, Result, Sink, binary, ensure, eventually};

use crate::world::{Switched, World, address, door, expect_status, ids, requests, subscriber};

const PAGE_BYTES: usize = 4096;

#[tokio::test]
async fn outside_the_chart_the_file_is_in_the_users_state_directory() -> Result {
    let world = World::start().await?;
    let state = world.cluster.path().join("state");
    let launcher = world.launcher().set("broker=memory").arg("--broker=disk");

    let _controller = launcher.env("XDG_STATE_HOME", state.to_string_lossy()).start().await?;

    assert!(state.join("quintet/channel/events.redb").exists());
    Ok(())
}

/// Runs the command of the chart's Job on `directory`.
async fn salvage(directory: &str, more: &[&str]) -> Result<Output> {
    let chart =
        Chart::render("channel", "channel", "quintet", &["--set=broker=disk,disk.salvage=true,replicaCount=0"])?;
    let pod = &chart.all("Job").next().context("there is no Job")?["spec"]["template"]["spec"];
    assert_eq!(pod["volumes"][0]["persistentVolumeClaim"]["claimName"], "channel");
    let container = &pod["containers"][0];
    let mount = container["volumeMounts"][0]["mountPath"].as_str().context("nothing is mounted")?;
    let arguments: Vec<String> = serde_json::from_value(container["args"].clone())?;
    let mut command = Command::new(binary("channel")?);
    command.env_clear().args(arguments.iter().map(|argument| argument.replace(mount, directory))).args(more);
    Output::of(command).await
}

#[tokio::test]
async fn a_damaged_page_makes_channels_not_ready_and_a_salvage_loses_only_its_event() -> Result {
    let (world, down) = (World::start().await?, Switched::start().await?);
    let mut controller = world.launcher().set("broker=disk").start().await?;
    for name in ["orders", "other"] {
        world.channel(name, json!({ "subscribers": [subscriber(name, &down.sink)] })).await?;
        for id in ids(20) {
            let event = world.event(&door(&controller, name)?, &id).body(format!("{name} {id} {:20000}", ""));
            expect_status(event, StatusCode::ACCEPTED).await?;
        }
    }
    controller.stop().await?;
    let directory = controller.flag("--disk-path")?.to_owned();
    let file = PathBuf::from(&directory).join("events.redb");
    let mut content = fs::read(&file)?;
    for page in content.chunks_mut(PAGE_BYTES).filter(|page| page.windows(10).any(|bytes| bytes == b"orders 12 ")) {
        page[..16].fill(0);
    }
    fs::write(&file, content)?;

    down.set_up(true);
    controller.restart().await?;
    for name in ["orders", "other"] {
        let ready = world.channels.expect_condition(name, "Ready", "False").await?;
        assert!(ready["message"].to_string().contains("channel salvage"), "{ready}");
        expect_status(world.event(&door(&controller, name)?, "refused"), StatusCode::SERVICE_UNAVAILABLE).await?;
    }
    controller.stop().await?;

    let report = salvage(&directory, &[]).await?;
    assert!(report.code == Some(0) && report.stdout.contains("events saved, 1 lost"), "{report:?}");

    controller.restart().await?;
    down.expect_taken("/other", &ids(20)).await?;
    down.expect_taken("/orders", &ids(20).into_iter().filter(|id| id != "12").collect::<Vec<_>>()).await?;
    controller.expect_metric(r#"channel_events_dropped_total{reason="undecodable"}"#, 1).await?;
    world.channels.expect_condition("orders", "Ready", "True").await?;
    world.send(&door(&controller, "orders")?, "new").await?;
    down.expect_taken("/orders", &["new".to_owned()]).await?;

    for deleted in [1, 0] {
        let output = salvage(&directory, &["--delete-damaged"]).await?;
        assert_eq!(output.stdout, format!("Damaged files deleted: {deleted}\n"));
    }
    let mistyped = salvage(&format!("{directory}-typo"), &[]).await?;
    assert!(mistyped.code == Some(2) && mistyped.stderr.contains("there is no events.redb"), "{mistyped:?}");
    Ok(())
}

#[tokio::test]
async fn objects_that_share_a_topic_keep_each_others_replay_window_and_size() -> Result {
    let (world, sink) = (World::start().await?, Sink::start().await?);
    let _controller = world.launcher().set("broker=disk").start().await?;
    let start = Timestamp::now();
    let spec = json!({ "replayWindow": "1h", "subscribers": [subscriber("reader", &sink)] });
    let channel = world.channel("orders", spec).await?;
    world.send(&address(&channel)?, "kept").await?;
    let expect_arrivals = async |count| {
        eventually(async || {
            let arrivals = requests(&sink, "/reader", "kept").len();
            ensure!(arrivals == count, "it has arrived {arrivals} times");
            Ok(())
        })
        .await
    };
    expect_arrivals(1).await?;

    let alias = json!({ "metadata": { "name": "alias" }, "spec": { "topic": channel["status"]["topicId"], "maxSize": "100k" } });
    world.topics.create(alias).await?;
    world.topics.expect_condition("alias", "Ready", "True").await?;

    world.channels.patch("orders", json!({ "spec": { "subscriberOptions": [{ "replayFrom": start }] } })).await?;
    expect_arrivals(2).await?;

    let expect_answer = async |status| {
        eventually(async || {
            expect_status(world.event(&address(&channel)?, "large").body(vec![0; 200_000]), status).await
        })
        .await
    };
    expect_answer(StatusCode::PAYLOAD_TOO_LARGE).await?;
    world.topics.delete("alias").await?;
    expect_answer(StatusCode::ACCEPTED).await.map(drop)
}
