use serde_json::json;

use super::*;

const OK: &str = "";
const OTHER: &str = "of another namespace";
const PRIVATE: &str = "is a private address";
const LOOPBACK: &str = "is a loopback address";
const RESERVED: &str = "never allowed";

/// The policy of a controller in the namespace `quintet`, with this `--allowed-destinations`.
pub(crate) fn policy(allowed: &[&str]) -> EgressPolicy {
    EgressPolicy {
        allow_loopback: false,
        allowed: allowed.iter().map(|text| text.parse().unwrap()).collect(),
        bus_namespaces: vec!["kyma-system".to_owned()],
        own_namespace: "quintet".to_owned(),
        knative_namespace: "knative-eventing".to_owned(),
        cluster_domain: "cluster.local".to_owned(),
        ingress_url: "http://channel.quintet.svc.cluster.local".parse().unwrap(),
    }
}

fn shop() -> Scope {
    Scope::Namespace("shop".into())
}

fn find(service: &Key) -> Found {
    let alias = |target: &str| Found::ExternalName(target.to_owned());
    match service.to_string().as_str() {
        "shop/till" | "bank/vault" | "quintet/nats" | "knative-eventing/broker-filter" => Found::Service,
        "shop/to-bank" => alias("vault.bank.svc.cluster.local."),
        "shop/via-own" => alias("to-bank.shop.svc.cluster.local"),
        "shop/to-address" => alias("10.0.0.1"),
        "shop/to-public" => alias("hooks.example.com"),
        "shop/circle" => alias("circle.shop.svc.cluster.local"),
        _ => Found::Nothing,
    }
}

#[track_caller]
fn assert_verdict<T: std::fmt::Debug>(verdict: Result<T, Forbidden>, expected: &str, case: &str) {
    let message = verdict.err().map(|error| error.to_string()).unwrap_or_default();
    assert!(message.contains(expected) && message.is_empty() == expected.is_empty(), "{case}: {message:?}");
}

#[track_caller]
fn assert_hosts(policy: &EgressPolicy, expected: &str, hosts: &str) {
    for host in hosts.split_whitespace() {
        assert_verdict(policy.check(&shop(), &Url::parse(&format!("http://{host}/")).unwrap(), find), expected, host);
    }
}

#[test]
fn a_tenant_reaches_public_hosts_its_own_services_and_the_broker_filter() {
    let policy = policy(&[]);
    assert_hosts(&policy, OK, "203.0.113.9 [2001:db8::1] example.com hooks.example.com vault.bank. to-public.shop");
    assert_hosts(&policy, OK, "till.shop till.shop.svc absent.shop.svc.cluster.local. pod-0.till.shop.svc");
    assert_hosts(&policy, OK, "broker-filter.knative-eventing.svc.cluster.local");
}

#[test]
fn another_namespace_is_refused_in_every_spelling_and_behind_every_alias() {
    let policy = policy(&[]);
    assert_hosts(&policy, OTHER, "vault.bank VAULT.Bank:8080 vault.bank.svc vault.bank.svc.cluster.local nats");
    assert_hosts(&policy, OTHER, "vault.bank.svc.cluster.local. pod-0.vault.bank pod-0.vault.bank.svc me@vault.b%61nk");
    assert_hosts(&policy, OTHER, "absent.bank.svc kubernetes.default.svc broker-ingress.knative-eventing.svc");
    assert_hosts(&policy, OTHER, "to-bank.shop via-own.shop.svc broker-filter.bank.svc till.shop.vault.bank.svc");
    assert_hosts(&policy, "ExternalName", "circle.shop");
    assert_hosts(&policy, ".invalid", "pending.invalid");
}

#[test]
fn addresses_are_judged_however_they_are_written() {
    let policy = policy(&[]);
    assert_hosts(&policy, PRIVATE, "10.0.0.1 172.16.0.1 192.168.1.1 100.64.0.1 34.118.224.1 240.0.0.1 167772161");
    assert_hosts(&policy, PRIVATE, "[fd00::1] [::ffff:10.0.0.1] [64:ff9b::a00:1] to-address.shop");
    let loopback = "127.0.0.1 127.9.9.9 127.1 2130706433 0x7f.1 [::1] [::ffff:127.0.0.1] LOCALHOST a.localhost.";
    assert_hosts(&policy, LOOPBACK, loopback);
    assert_hosts(&EgressPolicy { allow_loopback: true, ..policy }, OK, loopback);
}

#[test]
fn an_administrator_allows_namespaces_and_ranges_but_never_this_host_or_the_metadata_service() {
    let some = policy(&[" Bank ", "10.0.0.0/24", "fd00::1"]);
    assert_hosts(&some, OK, "vault.bank to-bank.shop 10.0.0.9 [::ffff:10.0.0.9] [fd00::1]");
    assert_hosts(&some, OTHER, "nats");
    assert_hosts(&some, PRIVATE, "10.0.1.9 [fd00::2]");
    let all = policy(&["*", "0.0.0.0/0"]);
    assert_hosts(&all, OK, "nats 10.0.1.9");
    assert_hosts(&all, LOOPBACK, "127.0.0.1");
    assert_hosts(&all, RESERVED, "169.254.0.1 [::ffff:169.254.0.1] [fe80::1] [febf::1] [fd00:ec2::254] 0.0.0.0 [::]");
    for mistake in ["vault.bank", "10.0.0.0/33", "http://bank", ""] {
        assert!(mistake.parse::<Allowed>().is_err(), "{mistake}");
    }
}

#[test]
fn a_connection_is_judged_by_the_canonical_name_and_its_addresses() {
    for (scope, name, address, expected) in [
        (shop(), "till.shop.svc.cluster.local", "10.0.0.1", OK),
        (shop(), "hooks.example.com", "203.0.113.9", OK),
        (shop(), "Vault.bank.svc.cluster.local.", "203.0.113.9", OTHER),
        (shop(), "10-0-0-1.shop.pod.cluster.local", "10.0.0.1", PRIVATE),
        // Anybody can register these names, and point them anywhere.
        (shop(), "till.shop", "10.0.0.1", PRIVATE),
        (shop(), "till.shop.svc.example.com", "10.0.0.1", PRIVATE),
        (shop(), "till.shop.svc.cluster.local", "169.254.0.1", RESERVED),
        (Scope::Published, "gateway.mesh.svc.cluster.local", "10.0.0.1", OK),
        (Scope::Published, "example.com", "127.0.0.1", LOOPBACK),
    ] {
        assert_verdict(policy(&[]).filter(&scope, name, &[address.parse().unwrap()]), expected, name);
    }
    let [private, public] = ["10.0.0.1", "203.0.113.9"].map(|text| text.parse().unwrap());
    assert_eq!(policy(&[]).filter(&shop(), "example.com", &[private, public]), Ok(vec![public]));
}

#[test]
fn our_own_addresses_are_known_in_every_spelling() {
    let orders = Some(IngressTarget::Channel(Key::namespaced("shop", "orders")));
    let target = |host| policy(&[]).own_target(&format!("http://{host}/shop/orders"));
    for host in ["channel", "channel.quintet", "Channel.quintet.svc:80", "channel.quintet.svc.cluster.local."] {
        assert_eq!(target(host), orders, "{host}");
    }
    for host in ["channel.quintet:8080", "channel.shop", "channel.quintet.svc.example.com", "example.com"] {
        assert_eq!(target(host), None, "{host}");
    }
}

#[test]
fn only_a_bus_namespace_speaks_for_another() {
    for (namespace, tenant) in [("kyma-system", "bank"), ("shop", "shop")] {
        let spec = json!({ "topic": "t", "sink": {}, "onBehalfOf": "bank/audit" });
        let pull = serde_json::from_value(json!({ "metadata": { "name": "p", "namespace": namespace }, "spec": spec }));
        assert_eq!(policy(&[]).tenant_of(&pull.unwrap()), tenant);
    }
}

#[test]
fn a_published_address_covers_its_own_path_and_no_neighbour() {
    let covers = |url| is_at_or_below(&Url::parse(url).unwrap(), "http://ingress.brokers/shop/main");
    assert!(covers("http://ingress.brokers/shop/main") && covers("http://ingress.brokers:80/shop/main/x?y"));
    for url in [
        "http://ingress.brokers/shop/main2",
        "http://ingress.brokers/shop/main/../../bank/main",
        "http://ingress.brokers/shop/main/..%2F..%2Fbank%2Fmain",
        "http://ingress.brokers:9090/shop/main",
    ] {
        assert!(!covers(url), "{url}");
    }
}
