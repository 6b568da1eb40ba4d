//! Flags and chart values, which need no cluster.

use std::process::Command;

use testkit::{Chart, Output, Result};

async fn run(arguments: &[&str]) -> Result<Output> {
    let mut command = Command::new(env!("CARGO_BIN_EXE_channel"));
    command.env_clear().env("HOME", "/nonexistent").args(arguments);
    Output::of(command).await
}

#[tokio::test]
async fn crds_adds_knatives_kinds_only_with_the_binder() -> Result {
    for (arguments, count) in [(&["crds"][..], 3), (&["crds", "--bind-subscriptions"], 5)] {
        let output = run(arguments).await?;
        assert_eq!((output.code, output.stdout.matches("kind: CustomResourceDefinition").count()), (Some(0), count));
    }
    Ok(())
}

#[tokio::test]
async fn a_mistake_in_the_flags_is_named() -> Result {
    let cases: [(&[&str], &str); 9] = [
        (&["--broker=nats"], "--nats-url"),
        (&["--nats-stream-replicas=6"], "--nats-stream-replicas"),
        (&["--nats-token-file=a", "--nats-nkey-file=b"], "cannot be used with"),
        (&["--max-event-size=1Gi"], "at most 32Mi"),
        (&["--ingress-url=channel.quintet"], "http or https URL"),
        (&["--ingress-bind-address=0"], "--ingress-url is needed"),
        (&["--transport-encryption=strict"], "needs --ingress-tls-directory"),
        (&["--ingress-tls-directory=/nonexistent"], "tls.crt is missing"),
        (&["--ingress-tls-directory=.", "--ingress-tls-url=http://channel"], "must be https"),
    ];
    for (arguments, cause) in cases {
        let output = run(arguments).await?;
        assert!(output.code == Some(2) && output.stderr.contains(cause), "{output:?}");
    }
    Ok(())
}

#[test]
fn the_chart_refuses_what_cannot_work() {
    let cases = [
        ("replicaCount=2", "one replica"),
        ("security.transportEncryption=strict", "needs ingress.tls.secret"),
        ("broker=nats", "needs nats.url"),
        ("broker=nats,nats.url=nats://me:secret@nats", "credentials"),
        ("broker=nats,nats.url=nats://nats,nats.auth.method=token", "nats.auth.secret"),
    ];
    for (values, cause) in cases {
        let error = Chart::render("channel", "bus", "events", &["--set", values]).unwrap_err().to_string();
        assert!(error.contains(cause), "{error}");
    }
}

#[tokio::test]
async fn the_binary_takes_the_flags_of_the_nats_values_and_their_files_are_mounted() -> Result {
    for method in ["credentials", "nkey", "token", "password"] {
        let values = format!(
            "--set=nats.auth.method={method},nats.auth.secret=a,nats.tls.caSecret=b,nats.tls.clientSecret=c,\
             nats.stream.maxSize=10000000000"
        );
        let container =
            Chart::render("channel", "bus", "events", &["--values=deploy/values/channel-nats.yaml", &values])?
                .container()?;
        let (arguments, mounts) = (container.args.unwrap_or_default(), container.volume_mounts.unwrap_or_default());

        for (_, file) in arguments.iter().filter_map(|argument| argument.split_once("-file=")) {
            assert!(mounts.iter().any(|mount| file.starts_with(&mount.mount_path)), "{file}");
        }
        assert!(arguments.contains(&"--ingress-url=http://bus-channel.events.svc.cluster.local".to_owned()));
        let output = run(&arguments.iter().map(String::as_str).chain(["crds"]).collect::<Vec<_>>()).await?;
        assert_eq!(output.code, Some(0), "{}", output.stderr);
    }
    Ok(())
}

#[test]
fn the_chart_gives_the_data_plane_the_whole_cores_of_the_cpu_limit() -> Result {
    let cases = [
        ("{}", 1),
        (r#"{"resources":null}"#, 1),
        (r#"{"resources":{"limits":{"cpu":"500m"}}}"#, 1),
        (r#"{"resources":{"limits":{"cpu":"2500m"}}}"#, 2),
        (r#"{"resources":{"limits":{"cpu":4}}}"#, 4),
        (r#"{"resources":{"limits":{"cpu":"3.5"}}}"#, 3),
        (r#"{"resources":{"limits":{"cpu":4}},"dataPlaneThreads":2}"#, 2),
    ];
    for (values, threads) in cases {
        let file = tempfile::NamedTempFile::new()?;
        std::fs::write(&file, values)?;
        let chart = Chart::render("channel", "bus", "events", &[format!("--values={}", file.path().display())])?;
        let arguments = chart.container()?.args.unwrap_or_default();
        assert!(arguments.contains(&format!("--data-plane-threads={threads}")), "{values}: {arguments:?}");
    }
    Ok(())
}
