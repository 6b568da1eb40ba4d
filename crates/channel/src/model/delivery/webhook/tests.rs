use serde_json::json;

use super::*;
use crate::{
    api::fixture,
    model::{
        delivery::egress::tests::policy,
        event::{Format, sample},
    },
};

const URL: (&str, &str) = ("url", "https://pay.example/hooks");
const KEY: &str = "whsec_MDEyMzQ1Njc4OWFiY2RlZmdoaWprbG1u";

fn parse(data: &[(&str, &str)]) -> Result<Webhook, String> {
    Webhook::parse(data.iter().map(|&(key, value)| (key, value.as_bytes())))
}

fn headers(webhook: &Webhook, event: &Event, second: i64) -> HeaderMap {
    let mut headers = HeaderMap::from_iter([(http::header::AUTHORIZATION, HeaderValue::from_static("Basic other"))]);
    webhook.write_headers(event, Timestamp::from_second(second).unwrap(), &mut headers);
    headers
}

#[test]
fn values_are_taken_as_people_save_them_and_never_shown() {
    let webhook =
        parse(&[("url", "\u{feff}HTTPS://Pay.example:443/\r\n"), ("header.AUTHORIZATION", " Bearer a\n")]).unwrap();
    let headers = headers(&webhook, &sample("1", b""), 0);
    assert_eq!((headers.len(), headers["authorization"].to_str().unwrap()), (1, "Bearer a"));
    assert!(webhook.covers("https://pay.example/any"));
    assert_eq!(format!("{webhook:?}"), "Webhook { .. }");
}

/// The signatures are those that the `standardwebhooks` package for Python gives.
#[test]
fn a_request_is_signed_with_every_key() {
    let keys = format!("{KEY},\r\nwhsec_YSBzZWNvbmQga2V5IGZvciByb3RhdGlvbg\n");
    let headers = headers(&parse(&[URL, ("signingKeys", &keys)]).unwrap(), &sample("1", br#"{"a":1}"#), 1_800_000_000);
    assert_eq!(headers["webhook-id"], "msg_85f4634230229075f9d297f61c8f5aeb");
    assert_eq!(headers["webhook-timestamp"], "1800000000");
    assert_eq!(
        headers["webhook-signature"],
        "v1,HUB7NR/m4lO0jD7D8fmuyqD06sc3zB5vfubil6C4QO4= v1,7dJwr8JhLfTQ/D/mM0EJQ6uhy2HZY7fgL4+GeupvI4A="
    );
}

#[test]
fn the_id_follows_the_event_and_not_the_time_or_the_format() {
    let (webhook, event) = (parse(&[URL, ("signingKeys", KEY)]).unwrap(), sample("1.1", b""));
    let id = |event: &Event, second| headers(&webhook, event, second)["webhook-id"].clone();
    assert_eq!(id(&event, 0), id(&event.in_format(Format::Structured), 60));
    assert_ne!(id(&event, 0), id(&sample("1.2", b""), 0));
    assert_ne!(id(&event, 0), id(&event.with_header("ce-source", Some("/other")), 0));
}

#[test]
fn a_mistake_is_named_by_its_key_without_its_value() {
    for (key, value, cause) in [
        ("url", "hidden.example", "is no http or https URL"),
        ("url", "https://me:hidden@pay.example", "has credentials"),
        ("signingKey", "hidden", "is unknown"),
        ("signingKeys", "hiddenhiddenhiddenhiddenhiddenhi", "must hold keys of the form whsec_"),
        ("signingKeys", "whsec_hiddenAA", "must hold keys of the form whsec_"),
        ("signingKeys", ",", "must hold 1 to 8 keys"),
        ("signingKeys", &[KEY; 9].join(" "), "must hold 1 to 8 keys"),
        ("header.", "hidden", "names no valid header"),
        ("header.Host", "hidden", "names a header that cannot"),
        ("header.Ce-Id", "hidden", "names a header that cannot"),
        ("header.Webhook-Id", "hidden", "names a header that cannot"),
        ("header.x-key", "hidden", "names the same header"),
        ("header.A", "hidden\nB: b", "must be one line"),
        ("header.A", "\n", "is empty"),
        ("header.A", &"hidden".repeat(2000), "has more than 8192 bytes"),
    ] {
        let error = parse(&[URL, ("header.X-Key", "a"), (key, value)]).unwrap_err();
        assert!(error.starts_with(&format!("its key {key} {cause}")) && !error.contains("hidden"), "{error}");
    }
    assert_eq!(parse(&[("signingKeys", KEY)]).unwrap_err(), "it has no key url");
    let names: Vec<_> = (0..=MAX_HEADERS).map(|number| format!("header.h{number}")).collect();
    let many: Vec<_> = names.iter().map(|name| (name.as_str(), "a")).chain([URL]).collect();
    assert!(parse(&many).unwrap_err().contains("limit of 32") && parse(&many[1..]).is_ok());
}

#[test]
fn it_covers_one_origin_at_and_below_one_path() {
    let webhook = parse(&[URL]).unwrap();
    for (url, is_covered) in [
        ("https://pay.example/hooks", true),
        ("https://PAY.example:443/hooks/orders?a=b", true),
        ("https://pay.example/hooks2", false),
        ("https://pay.example/hooks/../echo", false),
        ("https://pay.example/hooks/..%2Fecho", false),
        ("http://pay.example/hooks", false),
        ("https://pay.example:8443/hooks", false),
        ("https://pay.example.other.example/hooks", false),
        ("https://pay.example@other.example/hooks", false),
    ] {
        assert_eq!(webhook.covers(url), is_covered, "{url}");
    }
}

#[test]
fn the_secret_is_in_the_namespace_of_the_subscription_that_the_user_wrote() {
    let egress = EgressPolicy { bus_namespaces: vec!["bus".to_owned()], ..policy(&[]) };
    let defaults = SubscriberOptions::parse("webhookSecret: default").unwrap();
    for (namespace, on_behalf_of, name, secret) in [
        ("shop", None, Some("pay"), Ok(Some("shop/pay"))),
        ("shop", None, None, Ok(Some("shop/default"))),
        ("shop", None, Some(""), Ok(None)),
        ("bus", Some("shop/orders"), Some("pay"), Ok(Some("shop/pay"))),
        ("shop", None, Some("bank/pay"), Err("without a namespace")),
        ("shop", Some("bank/orders"), Some("pay"), Err("--bus-namespaces")),
        ("bus", Some("../orders"), Some("pay"), Err("names no namespace")),
    ] {
        let spec =
            json!({ "topic": "t", "sink": {}, "onBehalfOf": on_behalf_of, "options": { "webhookSecret": name } });
        let pull = fixture(&json!({ "metadata": { "namespace": namespace }, "spec": spec }));
        match (secret_of(&pull, &egress, &defaults), secret) {
            (Err(error), Err(cause)) => assert!(error.contains(cause), "{error}"),
            (found, _) => assert_eq!(found.unwrap().map(|key| key.to_string()).as_deref(), secret.unwrap()),
        }
    }
}
