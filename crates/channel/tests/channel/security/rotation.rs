//! Certificates, signing keys and rights change while events flow.

use std::{
    cell::Cell,
    fs,
    time::{Duration, Instant},
};

use futures::future::try_join_all;
use serde_json::{Value, json};
use testkit::{Authority, Cluster, Context, Output, Result, Tool, ensure, eventually, https_client};

use super::{audience, with_certificate};
use crate::world::{World, address, text};

#[tokio::test]
async fn a_certificate_rotates_under_load_with_no_refusal() -> Result {
    let mut world = World::start().await?;
    let ((old, directory), new) = (world.new_certificate()?, Authority::generate()?);
    world.http = https_client(&format!("{}{}", old.ca, new.ca))?;
    let controller =
        with_certificate(world.launcher().set("security.transportEncryption=strict"), &directory).start().await?;
    let url = address(&world.channel("orders", json!({})).await?)?;

    let is_rotated = Cell::new(false);
    // Two producers keep their connections, and two make a handshake for each event.
    let producers = ["keep-alive", "close"].repeat(2).into_iter().map(async |connection| {
        let mut accepted = 0;
        while !is_rotated.get() {
            let status = world.event(&url, "id").header("connection", connection).send().await?.status();
            ensure!(status == 202, "the answer was {status}");
            accepted += 1;
        }
        Ok(accepted)
    });
    let rotate = async {
        fs::write(directory.join("tls.key"), &new.key)?;
        controller.expect_log("keeping the last certificate").await?;
        new.write_to(&directory)?;
        world.channels.expect("orders", "/status/address/CACerts", &new.ca).await?;
        eventually(async || Ok(https_client(&new.ca)?.get(&url).send().await?)).await?;
        is_rotated.set(true);
        Ok(())
    };
    let (accepted, ()) = tokio::try_join!(try_join_all(producers), rotate)?;
    assert!(accepted.iter().all(|&count| count > 0), "{accepted:?}");
    assert!(https_client(&old.ca)?.get(&url).send().await.is_err(), "the old certificate is still served");
    Ok(())
}

/// An RSA key, as most clusters sign with. Helm is the one tool at hand that makes them.
async fn rsa_key() -> Result<String> {
    let directory = tempfile::tempdir()?;
    let scratch = directory.path();
    fs::create_dir(scratch.join("templates"))?;
    fs::write(scratch.join("Chart.yaml"), "{apiVersion: v2, name: key, version: 0.1.0}")?;
    fs::write(scratch.join("templates/key.yaml"), r#"key: {{ (genCA "key" 1).Key | toJson }}"#)?;
    let mut helm = Tool::Helm.command()?;
    helm.env_clear().env("KUBECONFIG", "/dev/null").arg("template").arg(scratch);
    let rendered: Value = serde_saphyr::from_str(&Output::of(helm).await?.stdout)?;
    text(&rendered["key"])
}

#[tokio::test]
async fn tokens_are_checked_while_the_api_server_is_down_and_a_new_signing_key_is_picked_up() -> Result {
    let scratch = tempfile::tempdir()?;
    let (old, new) = (rsa_key().await?, rsa_key().await?);
    let (signing, accepted) = (scratch.path().join("signing.pem"), scratch.path().join("accepted.pem"));
    let use_keys =
        |first: &str, second: &str| fs::write(&signing, first).and(fs::write(&accepted, [first, second].concat()));
    use_keys(&old, "")?;
    let flags = [
        format!("--service-account-signing-key-file={}", signing.display()),
        format!("--service-account-key-file={}", accepted.display()),
    ];
    let mut world = World::on(Cluster::start_with(&[&flags[0], &flags[1]]).await?)?;
    // The kind EventPolicy is not installed.
    let _controller = world.launcher().set("security.authentication=required").start().await?;
    let (url, audience) = (address(&world.channel("orders", json!({})).await?)?, audience("default", "orders"));
    let (unseen, other) = (
        world.cluster.token("default", "till", &audience).await?,
        world.cluster.token("default", "till", "other").await?,
    );

    world.cluster.stop_api_server();
    assert_eq!([world.answer(&url, "1", &unseen).await?.0, world.answer(&url, "2", &other).await?.0], [202, 401]);

    use_keys(&new, &old)?;
    world.cluster.restart_api_server().await?;
    let rotated = world.cluster.token("default", "till", &audience).await?;
    assert!(rotated.starts_with("eyJhbGciOiJSUzI1Ni"), "the token is not signed with RS256");
    assert_eq!([world.answer(&url, "3", &rotated).await?.0, world.answer(&url, "4", &unseen).await?.0], [202, 202]);

    let (signed, _) = rotated.rsplit_once('.').unwrap_or_default();
    let another = world.cluster.token("default", "other", &audience).await?;
    let (_, signature) = another.rsplit_once('.').unwrap_or_default();
    world.expect_answer(&url, "5", &format!("{signed}.{signature}"), 401, "not signed by").await
}

#[tokio::test]
async fn the_right_to_list_policies_must_stay_away_before_events_are_refused() -> Result {
    let world = World::start().await?;
    // The kind EventPolicy is not installed, so the controller keeps asking for it.
    let controller = world.launcher().set("security.authentication=required").start().await?;
    let url = address(&world.channel("orders", json!({})).await?)?;
    let token = world.cluster.token("default", "till", &audience("default", "orders")).await?;
    let cluster_roles = world.cluster.objects("rbac.authorization.k8s.io/v1", "ClusterRole");
    let of_the_chart = cluster_roles.select("app.kubernetes.io/name=channel").await?;
    let role = of_the_chart.iter().find(|role| role["rules"].to_string().contains("eventpolicies"));
    let role = role.context("no role grants the right")?;
    let (name, rules) = (text(&role["metadata"]["name"])?, &role["rules"]);
    let without: Value = serde_json::from_str(&rules.to_string().replace("eventpolicies", "others"))?;

    cluster_roles.patch(&name, json!({ "rules": without })).await?;
    controller.expect_log("eventpolicies.eventing.knative.dev is forbidden").await?;
    let forbidden = Instant::now();
    world.expect_answer(&url, "1", &token, 503, "").await?;
    assert!(forbidden.elapsed() > Duration::from_secs(5), "events were refused at the first 403");
    let ready = world.channels.expect_condition("orders", "Ready", "False").await?;
    assert!(ready.to_string().contains("EventPoliciesUnreadable"), "{ready}");

    cluster_roles.patch(&name, json!({ "rules": rules })).await?;
    world.expect_answer(&url, "2", &token, 202, "").await
}
