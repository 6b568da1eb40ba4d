//! Signing in, and doing without a permission.

use std::fs;

use data_encoding::BASE64URL_NOPAD;
use nkeys::KeyPair;
use serde_json::{Value, json};
use testkit::{Authority, Nats, NatsSetup, Result, Tool};

use super::{client, connected, permissions, reachable, setup};
use crate::{
    broker::suite::Fixture,
    model::{
        event::sample,
        storage::broker::{BrokerError, BrokerSubscription},
    },
};

async fn single(configuration: String) -> Result<Nats> {
    Nats::start_as(&NatsSetup { servers: 1, configuration, ..setup(Tool::NatsServer) }).await
}

async fn assert_locked_out(fixture: &Fixture) {
    let refusal = fixture.broker.ensure_topic(&fixture.topic("orders"), false).await;
    assert!(matches!(refusal, Err(BrokerError::Unavailable(_))), "{refusal:?}");
}

fn jwt(issuer: &KeyPair, subject: &KeyPair, claims: Value) -> Result<String> {
    let encode = |part: Value| BASE64URL_NOPAD.encode(part.to_string().as_bytes());
    let mut body = json!({ "iss": issuer.public_key(), "sub": subject.public_key() });
    body["nats"] = claims;
    body["nats"]["version"] = json!(2);
    let signed = format!("{}.{}", encode(json!({ "typ": "JWT", "alg": "ed25519-nkey" })), encode(body));
    Ok(format!("{signed}.{}", BASE64URL_NOPAD.encode(&issuer.sign(signed.as_bytes())?)))
}

/// The credentials file of a new user of `account`, as saved on Windows.
fn credentials(account: &KeyPair) -> Result<String> {
    let user = KeyPair::new_user();
    let jwt = jwt(account, &user, json!({ "type": "user", "subs": -1, "data": -1, "payload": -1 }))?;
    Ok(format!(
        "-----BEGIN NATS USER JWT-----\r\n{jwt}\r\n------END NATS USER JWT------\r\n\r\nKeep this secret.\r\n\r\n\
         -----BEGIN USER NKEY SEED-----\r\n{}\r\n------END USER NKEY SEED------\r\n\r\n*****\r\n",
        user.seed()?
    ))
}

/// The configuration of a server that trusts `account`.
fn operator_of(account: &KeyPair) -> Result<String> {
    let (operator, system) = (KeyPair::new_operator(), KeyPair::new_account());
    let limits = json!({ "subs": -1, "conn": -1, "data": -1, "payload": -1, "disk_storage": -1, "streams": -1 });
    Ok(format!(
        "operator: {:?}\nsystem_account: {}\nresolver: MEMORY\nresolver_preload: {}",
        jwt(&operator, &operator, json!({ "type": "operator" }))?,
        system.public_key(),
        json!({
            system.public_key(): jwt(&operator, &system, json!({ "type": "account" }))?,
            account.public_key(): jwt(&operator, account, json!({ "type": "account", "limits": limits }))?,
        }),
    ))
}

#[tokio::test]
async fn a_rotated_secret_is_read_again() -> Result {
    let (account, user) = (KeyPair::new_account(), KeyPair::new_user());
    let methods = [
        ("credentials", operator_of(&account)?, credentials(&KeyPair::new_account())?, credentials(&account)?),
        (
            "nkey",
            format!("authorization {{ users: [{{ nkey: {} }}] }}", user.public_key()),
            KeyPair::new_user().seed()?,
            user.seed()?,
        ),
        ("token", "authorization { token: new }".to_owned(), "old".to_owned(), "new".to_owned()),
    ];
    for (method, configuration, old, new) in methods {
        let (nats, file) = (single(configuration).await?, tempfile::NamedTempFile::new()?);
        fs::write(&file, old)?;
        let fixture = client(&nats, &[format!("--nats-{method}-file={}", file.path().display())]).await;
        assert_locked_out(&fixture).await;

        fs::write(&file, new)?;

        reachable(&*fixture.broker).await?;
    }
    Ok(())
}

#[tokio::test]
async fn a_missing_permission_is_named_in_the_servers_words() -> Result {
    for (denied, named) in [
        ("$JS.API.CONSUMER.MSG.NEXT.>", "consumer.msg.next"),
        ("$JS.API.CONSUMER.INFO.>", "consumer.info"),
        ("$JS.ACK.>", "$js.ack"),
        ("quintet.>", "quintet.tests"),
    ] {
        let nats = single(permissions()?.replace("allow: [", &format!("deny: [{denied:?}], allow: ["))).await?;
        let fixture = connected(&nats, &[]).await;
        let subscription = BrokerSubscription { topic: fixture.topic("orders"), id: "reader".to_owned() };
        let use_all = async {
            fixture.broker.ensure_topic(&subscription.topic, true).await?;
            fixture.broker.ensure_subscription(&subscription, fixture.settings).await?;
            fixture.broker.publish(&subscription.topic, &sample("1", b"")).await?;
            let mut receiver = fixture.broker.receive(&subscription, fixture.settings).await?;
            receiver.next().await?.receipt.ack();
            receiver.next().await.map(drop)
        };

        let Err(BrokerError::Refused(words)) = use_all.await else { panic!("{denied} was not reported") };

        assert!(
            words.to_lowercase().contains("permissions violation") && words.to_lowercase().contains(named),
            "{words}"
        );
    }
    Ok(())
}

#[tokio::test]
async fn tls_with_a_client_certificate_and_each_kind_of_shared_secret_work() -> Result {
    let (authority, directory) = (Authority::generate()?, tempfile::tempdir()?);
    let file = |name: &str, text: &str| {
        let path = directory.path().join(name);
        fs::write(&path, text).unwrap();
        path.display().to_string()
    };
    let (ca, certificate, key) =
        (file("ca", &authority.ca), file("crt", &authority.certificate), file("key", &authority.key));
    let tls = format!("tls {{ cert_file: {certificate:?}, key_file: {key:?}, ca_file: {ca:?}, verify: true }}");
    let tls_flags = [
        format!("--nats-ca-file={ca}"),
        format!("--nats-certificate-file={certificate}"),
        format!("--nats-key-file={key}"),
    ];
    let secret = file("secret", "\u{feff}hunter2\r\n");
    let methods = [
        ("token: hunter2", vec![format!("--nats-token-file={secret}")]),
        (
            "user: me, password: hunter2",
            vec![format!("--nats-username-file={}", file("user", "me\n")), format!("--nats-password-file={secret}")],
        ),
    ];
    for (authorization, flags) in methods {
        let nats = single(format!("{tls}\nauthorization {{ {authorization} }}")).await?;

        connected(&nats, &[&tls_flags[..], &flags].concat()).await.subscribed("orders").await;

        for lacking in [&tls_flags[..], &flags] {
            assert_locked_out(&client(&nats, lacking).await).await;
        }
    }
    Ok(())
}
