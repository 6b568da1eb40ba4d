//! Deliveries to gunicorn, Node and nginx.

use std::{fs, path::Path, process::Command};

use http::StatusCode;
use serde_json::json;
use testkit::{Context, Output, Port, Process, Result, Sink, ensure, eventually};
use tokio::net::TcpStream;

use crate::world::{World, address, arrival, expect_status};

const SIZE: usize = 1_000_000;

/// Runs `line` in `directory`, and waits until it listens on `port`.
async fn serve(directory: &Path, line: &str, port: &Port) -> Result<Process> {
    let mut words = line.split(' ');
    let program = words.next().context("no program")?;
    let mut command = Command::new(program);
    command.args(words).current_dir(directory);
    let mut process = Process::spawn(command, &directory.join(format!("{program}.log")))?;
    process.wait_until(async || Ok(TcpStream::connect(port.to_string()).await.map(drop)?)).await?;
    Ok(process)
}

/// Has openssl write `<name>.crt` and `<name>.key`.
async fn certify(directory: &Path, name: &str, options: &str) -> Result {
    let mut openssl = Command::new("openssl");
    let request = format!("req -x509 -nodes {options} -keyout {name}.key -out {name}.crt");
    openssl.args(request.split(' ')).current_dir(directory);
    Output::of(openssl).await.map(drop)
}

#[tokio::test]
async fn each_gets_every_event_whole_at_the_first_attempt() -> Result {
    let (world, sink) = (World::start().await?, Sink::start().await?);
    let (directory, [gunicorn, node, nginx]) =
        (world.cluster.path(), [Port::reserve()?, Port::reserve()?, Port::reserve()?]);
    let [p521, p256] = [Port::reserve()?, Port::reserve()?];
    let configuration = include_str!("nginx.conf").replace("LISTEN", &nginx.to_string()).replace("SINK", sink.url());
    let configuration = configuration.replace("P521_PORT", &p521.to_string()).replace("P256_PORT", &p256.to_string());
    fs::write(directory.join("nginx.conf"), configuration)?;
    fs::write(directory.join("app.py"), include_str!("app.py"))?;
    fs::write(directory.join("app.js"), include_str!("app.js"))?;
    certify(directory, "nginx", "-newkey rsa:2048 -subj /CN=localhost").await?;
    certify(directory, "authority", "-newkey ec -pkeyopt ec_paramgen_curve:P-521 -subj /CN=authority").await?;
    for (curve, hash) in [("P-521", "sha256"), ("P-256", "sha512")] {
        let options = format!(
            "-newkey ec -pkeyopt ec_paramgen_curve:{curve} -{hash} -subj /CN=localhost -CA authority.crt \
             -CAkey authority.key -addext subjectAltName=DNS:localhost -addext basicConstraints=CA:FALSE"
        );
        certify(directory, curve, &options).await?;
    }
    let _servers = [
        serve(directory, &format!("gunicorn --bind={gunicorn} --threads=2 --keep-alive=1 app:app"), &gunicorn).await?,
        serve(directory, &format!("node app.js {}", node.number()), &node).await?,
        serve(directory, "nginx -p . -c nginx.conf -e stderr", &nginx).await?,
    ];

    let controller = world.launcher().start().await?;
    let delivery = json!({ "deadLetterSink": { "uri": format!("{}/dead", sink.url()) } });
    let authority = fs::read_to_string(directory.join("authority.crt"))?;
    let subscribers = json!([
        { "uid": "gunicorn", "subscriberUri": format!("{}/in", gunicorn.url()), "replyUri": format!("{}/replies", sink.url()) },
        { "uid": "node", "subscriberUri": node.url() },
        {
            "uid": "nginx", "subscriberUri": format!("https://localhost:{}/in", nginx.number()),
            "subscriberCACerts": fs::read_to_string(directory.join("nginx.crt"))?,
        },
        { "uid": "p521", "subscriberUri": format!("https://localhost:{}/p521", p521.number()), "subscriberCACerts": authority },
        { "uid": "p256", "subscriberUri": format!("https://localhost:{}/p256", p256.number()), "subscriberCACerts": authority },
    ]);
    let url = address(&world.channel("orders", json!({ "subscribers": subscribers, "delivery": delivery })).await?)?;

    for id in ["1", "2", "3"] {
        expect_status(world.event(&url, id).body(vec![7; SIZE]), StatusCode::ACCEPTED).await?;
        assert_eq!(arrival(&sink, "/replies", id).await?.body, SIZE.to_string());
        for path in ["/in/", "/p521", "/p256"] {
            assert_eq!(arrival(&sink, path, id).await?.body.len(), SIZE);
        }
        eventually(async || {
            let read = fs::read_to_string(directory.join(format!("node-{id}")))?;
            ensure!(read == SIZE.to_string(), "Node read {read} bytes");
            Ok(())
        })
        .await?;
    }
    controller.expect_metric("channel_events_delivered_total", 15).await?;
    controller.expect_metric("channel_events_dead_lettered_total", 0).await
}
