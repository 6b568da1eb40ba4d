//! Kyma's metrics under Kyma's names, and a series that joins Subscriptions to `channel`'s metrics.

use std::{collections::BTreeMap, sync::Arc};

use http::StatusCode;
use parking_lot::Mutex;
use reconcile_core::{
    Key,
    runtime::{Labels, Metrics},
};

use super::bus::Bus;
use crate::{
    api::{
        knative::{KnSubscription, is_current},
        kyma::{Subscription, is_ready, topics_of, type_list},
    },
    model::metadata,
    topic::{Topic, names},
};

/// The most series for one status. Producers choose the topics, so without a limit they would set our memory use.
const MAX_TOPICS_PER_STATUS: usize = 2_000;

/// Serves the gauges. Each scrape reads them off the caches.
pub(crate) fn register_gauges(metrics: &Metrics, bus: &Arc<Bus>) {
    let subscriptions = bus.subscriptions.clone();
    metrics.gauge("total_kyma_subscriptions", "1 for each Subscription", move || {
        subscriptions.all().iter().map(|subscription| series(subscription.meta.key(), is_ready(subscription))).collect()
    });

    let kn_subscriptions = bus.kn_subscriptions.clone();
    metrics.gauge(
        "total_knative_subscriptions",
        "1 for each Subscription that has a Knative Subscription",
        move || {
            let mut all_ready = BTreeMap::new();
            for kn_subscription in kn_subscriptions.all() {
                let Some(subscription) = metadata::subscription(&kn_subscription.meta) else { continue };
                *all_ready.entry(subscription).or_insert(true) &= is_current(&kn_subscription)
                    && !kn_subscription.meta.is_terminating()
                    && kn_subscription.status.readiness().is_ok();
            }
            all_ready.into_iter().map(|(subscription, ready)| series(subscription, ready)).collect()
        },
    );

    let kn_subscriptions = bus.kn_subscriptions.clone();
    metrics.gauge("kyma_subscription_info", "The channel and the subscriber that serve each Subscription", move || {
        kn_subscriptions.all().iter().filter_map(|kn_subscription| Some((info_labels(kn_subscription)?, 1))).collect()
    });

    let channels = bus.channels.clone();
    metrics.gauge("total_knative_channels", "1 for each channel that was made or adopted", move || {
        let ours = channels.all().into_iter().filter(|channel| metadata::is_managed(&channel.meta));
        ours.map(|channel| (vec![("name", channel.meta.name.clone())], 1)).collect()
    });
    register_v1alpha2_gauges(metrics, bus);
}

/// The gauges of today's Kyma. They are typed as such, because OpenMetrics would add `_total` to a counter's name.
fn register_v1alpha2_gauges(metrics: &Metrics, bus: &Arc<Bus>) {
    let subscriptions = bus.subscriptions.clone();
    metrics.gauge(
        "eventing_ec_subscription_status",
        "1 for each type of a v1alpha2 Subscription if it is ready",
        move || {
            per_type(&subscriptions.all(), |subscription, topic| {
                let labels =
                    vec![("eventing_backend", "NATS_Jetstream".to_owned()), ("stream_name", names::channel(topic))];
                (labels, is_ready(subscription).into())
            })
        },
    );

    let subscriptions = bus.subscriptions.clone();
    metrics.gauge("eventing_ec_event_type_subscribed_total", "1 for each type of a v1alpha2 Subscription", move || {
        per_type(&subscriptions.all(), |_, topic| (vec![("event_type", topic.type_().to_owned())], 1))
    });

    for name in ["eventing_ec_health", "eventing_epp_health"] {
        let bus = Arc::clone(bus);
        metrics.gauge(name, "1 while the watches are running", move || {
            vec![(Labels::new(), (bus.can_trust_absence() && bus.channels.error().is_none()).into())]
        });
    }
}

fn per_type(
    subscriptions: &[Arc<Subscription>],
    series: impl Fn(&Subscription, &Topic) -> (Labels, usize),
) -> Vec<(Labels, usize)> {
    let mut all = Vec::new();
    for subscription in subscriptions.iter().filter(|subscription| type_list(subscription).is_some()) {
        let key = subscription.meta.key();
        for topic in topics_of(subscription) {
            let (mut labels, value) = series(subscription, topic);
            labels.extend([
                ("subscription_namespace", key.namespace.clone().unwrap_or_default()),
                ("subscription_name", key.name.clone()),
                ("consumer_name", names::consumer(&key, topic)),
            ]);
            all.push((labels, value));
        }
    }
    all
}

/// The first three labels are those of `channel`'s metrics for the same subscriber.
fn info_labels(kn_subscription: &KnSubscription) -> Option<Labels> {
    let subscription = metadata::subscription(&kn_subscription.meta)?;
    Some(vec![
        ("namespace", kn_subscription.meta.namespace.clone()?),
        ("channel", kn_subscription.spec.as_ref().ok()?.channel.name.clone()),
        ("subscriber", kn_subscription.meta.name.clone()),
        ("subscription_namespace", subscription.namespace?),
        ("subscription_name", subscription.name),
    ])
}

fn series(Key { namespace, name }: Key, ready: bool) -> (Labels, usize) {
    (vec![("namespace", namespace.unwrap_or_default()), ("name", name), ("ready", ready.to_string())], 1)
}

/// Counts valid events by what became of them, and by the code that Kyma has for that. Clones share the counts.
#[derive(Clone, Default)]
pub(crate) struct Published(Arc<Mutex<BTreeMap<(&'static str, StatusCode), Counts>>>);

#[derive(Default)]
struct Counts {
    by_topic: BTreeMap<Topic, usize>,
    others: usize,
}

impl Published {
    /// Serves the counts. They are typed as a gauge, because OpenMetrics would add `_total` to a counter's name.
    pub(crate) fn register(metrics: &Metrics, bus: &Bus) -> Self {
        let published = Self::default();
        let (counts, channels) = (published.clone(), bus.channels_by_topic.clone());
        bus.channels.on_change(move |old, new| {
            if let (Some(deleted), None) = (old, new)
                && let Some(topic) = metadata::topic(&deleted.meta)
                && channels.get(&topic).is_empty()
            {
                counts.forget(&topic);
            }
        });

        let (counts, namespace) = (published.clone(), bus.settings.channel_namespace.clone());
        metrics.gauge("total_published_messages", "Valid events posted since the start", move || {
            counts.series(|status, _, [source, type_, version]| {
                let names = ["namespace", "status", "source_id", "event_type", "event_type_version"];
                names.into_iter().zip([&namespace, status, source, type_, version].map(str::to_owned)).collect()
            })
        });
        let counts = published.clone();
        metrics.gauge("eventing_epp_event_type_published_total", "Valid events posted since the start", move || {
            counts.series(|_, code, [source, type_, _]| {
                let names = ["code", "event_source", "event_type"];
                names.into_iter().zip([code.as_str(), source, type_].map(str::to_owned)).collect()
            })
        });
        published
    }

    pub(crate) fn count(&self, status: &'static str, code: StatusCode, topic: Option<&Topic>) {
        let mut statuses = self.0.lock();
        let Counts { by_topic, others } = statuses.entry((status, code)).or_default();
        if let Some(count) = topic.and_then(|topic| by_topic.get_mut(topic)) {
            *count += 1;
        } else if let Some(topic) = topic.filter(|_| by_topic.len() < MAX_TOPICS_PER_STATUS) {
            by_topic.insert(topic.clone(), 1);
        } else {
            *others += 1;
        }
    }

    /// Drops a deleted topic's series, which would otherwise count against the limit for ever.
    fn forget(&self, topic: &Topic) {
        for counts in self.0.lock().values_mut() {
            counts.by_topic.remove(topic);
        }
    }

    /// The counts, summed for each set of labels that `labels` gives for a status, a code and a topic.
    fn series(&self, labels: impl Fn(&str, StatusCode, [&str; 3]) -> Labels) -> Vec<(Labels, usize)> {
        let mut series = BTreeMap::new();
        for (&(status, code), Counts { by_topic, others }) in self.0.lock().iter() {
            let counts = by_topic.iter().map(|(topic, count)| (topic.parts(), *count));
            for (parts, count) in counts.chain((*others > 0).then_some(([""; 3], *others))) {
                *series.entry(labels(status, code, parts)).or_default() += count;
            }
        }
        series.into_iter().collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::fixtures::orders;

    #[test]
    fn made_up_topics_share_one_series_and_do_not_crowd_out_published_ones() {
        let published = Published::default();
        for number in 0..MAX_TOPICS_PER_STATUS + 7 {
            published.count(
                "ignored",
                StatusCode::NO_CONTENT,
                Some(&Topic::new("source", &format!("type{number}"), "v1").unwrap()),
            );
        }
        published.count("published", StatusCode::NO_CONTENT, Some(&orders()));
        published.count("published", StatusCode::NO_CONTENT, Some(&orders()));

        let series = published.series(|_, _, [_, type_, _]| vec![("event_type", type_.to_owned())]);
        let first = series[..2].iter().map(|(labels, count)| (labels[0].1.as_str(), *count));
        assert_eq!(first.collect::<Vec<_>>(), [("", 7), ("order.created", 2)]);
        assert_eq!(series.len(), MAX_TOPICS_PER_STATUS + 2);
    }
}
