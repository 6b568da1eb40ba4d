//! The dashboard and the alerts on a real Prometheus, and one trace across the event bus.

use std::{collections::BTreeSet, fs, process::Command};

use http::StatusCode;
use reqwest::RequestBuilder;
use serde_json::{Value, json};
use testkit::{
    Chart, Cluster, Context, Controller, Port, Process, Result, Sink, Tool, ensure, eventually, example, http_client,
    workspace_root,
};

use crate::{CONTROLLERS, docs::text_under};

const TRACE_ID: u128 = 0x0af7_6519_16cd_43dd_8448_eb21_1c80_319c;

/// All five controllers at work on their examples.
struct System {
    controllers: Vec<Controller>,
    subscriber: Sink,
    collector: Sink,
    cluster: Cluster,
}

impl System {
    async fn start() -> Result<Self> {
        let (cluster, subscriber, collector) = (Cluster::start().await?, Sink::start().await?, Sink::start().await?);
        let mut controllers = Vec::new();
        let ingress = Port::reserve()?;
        for name in CONTROLLERS {
            let launcher = cluster
                .controller(name)
                .set(&format!("leaderElection.enabled=true,tracing.endpoint={}", collector.url()));
            let launcher = match name {
                "nodelabeler" => launcher.set("labels.team=labelers"),
                "partitionset" => launcher.helm("--values=deploy/values/partitionset-nodes.yaml"),
                "channel" => launcher
                    .set(&format!(
                        "bindSubscriptions=true,allowLoopbackDestinations=true,backlogInterval=1s,ingress.url={}",
                        ingress.url()
                    ))
                    .set("disk.channelSize=2Mi")
                    .arg(format!("--ingress-bind-address={ingress}")),
                "eventing-subscription" => launcher
                    .helm("--values=deploy/values/eventing-subscription-channel.yaml")
                    .set("delivery.sinkHost=127.0.0.1,security.publishers.shop={default/producer}"),
                _ => launcher,
            };
            controllers.push(launcher.start().await?);
            cluster
                .apply(&example(name)?.replace("cluster.local:8080", &format!("cluster.local:{}", subscriber.port())))
                .await?;
        }
        let subscriptions = cluster.objects("eventing.kyma-project.io/v1alpha2", "Subscription");
        for namespace in ["billing", "shipping"] {
            subscriptions.within(namespace).expect_condition("orders", "Subscription active", "True").await?;
        }
        Ok(Self { controllers, subscriber, collector, cluster })
    }

    /// A request with an event of the shop's, and a producer's token for `audience`.
    async fn event(&self, url: &str, audience: &str, type_: &str) -> Result<RequestBuilder> {
        let request = http_client()?.post(url).bearer_auth(self.cluster.token("default", "producer", audience).await?);
        let headers = [("ce-specversion", "1.0"), ("ce-id", "1"), ("ce-source", "shop"), ("ce-type", type_)];
        Ok(headers.into_iter().fold(request, |request, (name, value)| request.header(name, value)))
    }

    async fn publish(&self, type_: &str) -> Result {
        let publisher = self.controllers.last().context("no publisher")?.url("--publish-bind-address")?;
        let traceparent = format!("00-{TRACE_ID:032x}-b7ad6b7169203331-01");
        let request = self.event(&(publisher + "/publish"), "eventing.kyma-project.io/publisher", type_).await?;
        request.header("traceparent", traceparent).json(&1).send().await?.error_for_status()?;
        Ok(())
    }

    /// Makes a Channel with these subscribers, and posts events that take over half of its space.
    async fn fill_channel(&self, name: &str, uids: &[&str]) -> Result {
        let entry =
            |uid| json!({ "uid": uid, "name": uid, "subscriberUri": format!("{}/{uid}", self.subscriber.url()) });
        let spec = json!({ "subscribers": uids.iter().map(entry).collect::<Vec<_>>() });
        let channels = self.cluster.objects("messaging.cloud.google.com/v1beta1", "Channel").within("default");
        channels.create(json!({ "metadata": { "name": name }, "spec": spec })).await?;
        for position in 0..uids.len() {
            channels.expect(name, &format!("/status/subscribers/{position}/ready"), "True").await?;
        }
        channels.expect_condition(name, "Ready", "True").await?;
        let url = format!("{}/default/{name}", self.controllers[3].url("--ingress-bind-address")?);
        for _ in 0..2 {
            let request =
                self.event(&url, &format!("messaging.cloud.google.com/channel/default/{name}"), "large").await?;
            request.body(vec![b' '; 600 << 10]).send().await?.error_for_status()?;
        }
        Ok(())
    }

    /// Gives a series to the metrics that have one only while something is wrong.
    async fn cause_trouble(&self) -> Result {
        let pool = json!({ "metadata": { "name": "rival" }, "spec": { "labels": { "team": "pools" } } });
        self.cluster.objects("apps.openyurt.io/v1beta2", "NodePool").create(pool).await?;
        let nodes = self.cluster.objects("v1", "Node");
        nodes.patch("web-01", json!({ "metadata": { "labels": { "apps.openyurt.io/nodepool": "rival" } } })).await?;
        for _ in 0..4 {
            nodes.expect("web-01", "/metadata/labels/team", "pools").await?;
            nodes.patch("web-01", json!({ "metadata": { "labels": { "team": "third" } } })).await?;
        }
        let pod = json!({
            "metadata": { "name": "stubborn", "annotations": { "karpenter.sh/do-not-disrupt": "true" } },
            "spec": { "nodeName": "web-01", "containers": [{ "name": "c", "image": "none" }] },
        });
        self.cluster.objects("v1", "Pod").within("default").create(pod).await?;
        let drain = json!({
            "metadata": { "annotations": { "quintet.internal/rollout-drain-timeout": "1s" } },
            "spec": { "taints": [{ "key": "k", "effect": "NoExecute" }] },
        });
        self.cluster.objects("apps.openyurt.io/v1beta2", "NodePool").patch("rival", drain).await?;
        let options = json!([{ "filters": [{ "exact": { "type": "a" } }] }]);
        let subscribers = json!([{ "uid": "picky", "subscriberUri": self.subscriber.url() }]);
        let channel = json!({ "metadata": { "name": "picky" }, "spec": { "subscribers": subscribers, "subscriberOptions": options } });
        self.cluster.objects("messaging.cloud.google.com/v1beta1", "Channel").within("default").create(channel).await?;
        let ingress = self.controllers[3].url("--ingress-bind-address")?;
        http_client()?.post(ingress + "/no/channel").send().await?;
        self.subscriber.respond(async |request| match request.uri.path() {
            "/down" => StatusCode::SERVICE_UNAVAILABLE,
            "/rejecting" => StatusCode::BAD_REQUEST,
            _ => StatusCode::OK,
        });
        self.fill_channel("crowded", &["down", "rejecting"]).await?;
        self.fill_channel("unheard", &[]).await?;
        self.publish("order.unheard.v1").await
    }
}

struct Prometheus {
    port: Port,
    _process: Process,
}

impl Prometheus {
    /// Scrapes as the charts' ServiceMonitors would, with the charts' rules loaded.
    async fn start(system: &System, groups: &[Value]) -> Result<Self> {
        let mut jobs = Vec::new();
        for (name, controller) in CONTROLLERS.iter().zip(&system.controllers) {
            let chart = Chart::render(name, name, "quintet", &["--set=serviceMonitor.enabled=true"])?;
            let endpoint = &chart.all("ServiceMonitor").next().context("no ServiceMonitor")?["spec"]["endpoints"][0];
            jobs.push(json!({
                "job_name": endpoint["relabelings"][0]["replacement"],
                "honor_labels": endpoint["honorLabels"],
                "static_configs": [{ "targets": [controller.flag("--metrics-bind-address")?] }],
            }));
        }
        let global = json!({ "scrape_interval": "1s", "evaluation_interval": "1s" });
        let config = json!({ "global": global, "rule_files": ["rules.yml"], "scrape_configs": jobs });
        let directory = system.cluster.path();
        fs::write(directory.join("prometheus.yml"), config.to_string())?;
        fs::write(directory.join("rules.yml"), json!({ "groups": groups }).to_string())?;

        let port = Port::reserve()?;
        let mut command: Command = Tool::Prometheus.command()?;
        command.current_dir(directory).env_clear().arg(format!("--web.listen-address={port}"));
        command.args(["--config.file=prometheus.yml", "--storage.tsdb.path=prometheus"]);
        let mut process = Process::spawn(command, &directory.join("prometheus.log"))?;
        process
            .wait_until(async || {
                http_client()?.get(port.url() + "/-/ready").send().await?.error_for_status()?;
                Ok(())
            })
            .await?;
        Ok(Self { port, _process: process })
    }

    /// Waits until `query` gives at least one series.
    async fn expect_series(&self, query: &str) -> Result {
        let url = reqwest::Url::parse_with_params(&(self.port.url() + "/api/v1/query"), [("query", query)])?;
        eventually(async || {
            let answer: Value = http_client()?.get(url.clone()).send().await?.json().await?;
            ensure!(answer["data"]["result"][0].is_object(), "{query} gives {answer}");
            Ok(())
        })
        .await
    }
}

/// The selectors of a query, cut down to the metric's name and the job.
fn selectors(query: &str) -> impl Iterator<Item = String> {
    query.match_indices("{job=").map(|(at, _)| {
        let name = query[..at].rsplit(|c: char| !c.is_alphanumeric() && c != '_').next().unwrap_or_default();
        format!("{name}{}}}", query[at..].split([',', '}']).next().unwrap_or_default())
    })
}

fn items(list: &Value) -> impl Iterator<Item = &Value> {
    list.as_array().into_iter().flatten()
}

#[tokio::test]
async fn the_dashboard_and_alerts_read_metrics_that_exist_and_the_docs_name_them_all() -> Result {
    let mut system = System::start().await?;
    let mut groups = Vec::new();
    for name in CONTROLLERS {
        let chart = Chart::render(name, name, "quintet", &["--set=prometheusRule.enabled=true"])?;
        groups.extend(chart.all("PrometheusRule").flat_map(|rule| items(&rule["spec"]["groups"])).cloned());
    }
    let prometheus = Prometheus::start(&system, &groups).await?;
    system.publish("order.created.v1").await?;
    system.cause_trouble().await?;

    let dashboard: Value = serde_json::from_str(&fs::read_to_string(workspace_root().join("deploy/dashboard.json"))?)?;
    let expression = |holder: &Value| holder["expr"].as_str().unwrap_or_default().to_owned();
    for query in items(&dashboard["panels"]).flat_map(|panel| items(&panel["targets"])).map(expression) {
        prometheus.expect_series(&query.replace("$job", ".+").replace("$__rate_interval", "1m")).await?;
    }
    for alert in groups.iter().flat_map(|group| items(&group["rules"])).map(expression) {
        ensure!(selectors(&alert).count() > 0, "{alert} is not limited to its release");
        for selector in selectors(&alert) {
            prometheus.expect_series(&selector).await?;
        }
    }

    for alert in [
        r#"alertname="QuintetChannelFillingUp",channel="crowded",holder="Subscription default/down""#,
        r#"alertname="QuintetChannelEventsParked",subscriber="rejecting""#,
        r#"alertname="QuintetChannelParkedFillingUp",subscriber="rejecting""#,
        r#"alertname="QuintetChannelHasNoSubscriber",channel="unheard""#,
        r#"alertname="EventsHaveNoSubscriber""#,
    ] {
        prometheus.expect_series(&format!("ALERTS{{{alert}}}")).await?;
    }

    let docs = text_under(&workspace_root().join("docs"))?;
    let mut undocumented = BTreeSet::new();
    for controller in &system.controllers {
        let metrics = controller.metrics().await?;
        let names = metrics.lines().filter_map(|line| line.strip_prefix("# TYPE ")?.split(' ').next());
        undocumented.extend(names.filter(|name| !docs.contains(name)).map(str::to_owned));
    }
    assert_eq!(undocumented, BTreeSet::new());

    prometheus.expect_series(r#"ALERTS{alertname="QuintetNodeLabelContested",key="team"}"#).await?;
    prometheus
        .expect_series(r#"ALERTS{alertname="QuintetNodePoolDrainTimedOut",blocking_pod="default/stubborn"}"#)
        .await?;
    system.controllers[1].kill();
    prometheus.expect_series(r#"ALERTS{alertname="QuintetControllerDown",job="quintet/nodepool"}"#).await
}

#[tokio::test]
async fn one_trace_follows_an_event_from_publisher_to_subscriber() -> Result {
    let mut system = System::start().await?;
    system.publish("order.created.v1").await?;
    for delivery in system.subscriber.expect(2).await? {
        let traceparent = delivery.header("traceparent").context("no traceparent")?;
        assert!(traceparent.starts_with(&format!("00-{TRACE_ID:032x}-")), "{traceparent}");
    }

    // Stopping exports what is left.
    for controller in system.controllers.iter_mut().rev() {
        controller.stop().await?;
    }
    let holds = |body: &[u8], part: &[u8]| body.windows(part.len()).any(|window| window == part);
    let exports = system.collector.received();
    let traced: Vec<_> = exports.iter().filter(|export| holds(&export.body, &TRACE_ID.to_be_bytes())).collect();
    for service in ["eventing-subscription", "channel"] {
        // The attribute as protobuf has it: its key, then its value with two lengths.
        let length = u8::try_from(service.len())?;
        let attribute = [b"service.name", &[0x12, length + 2, 0x0a, length][..], service.as_bytes()].concat();
        assert!(traced.iter().any(|export| holds(&export.body, &attribute)), "{service} has no span in the trace");
    }
    Ok(())
}
