//! Kyma's metrics under Kyma's names, and a series that joins Subscriptions to `channel`'s metrics.

use std::{collections::BTreeMap, sync::Arc};

use parking_lot::Mutex;
use reconcile_core::{
    Key,
    service::{Labels, Metrics},
};

use crate::{
    api::{
        knative::{Binding, is_current},
        kyma::is_ready,
    },
    bus::Bus,
    metadata,
    topic::Topic,
};

/// The most series for one status. Producers choose the topics, so without a limit they would set our memory use.
const MAX_TOPICS_PER_STATUS: usize = 2_000;

/// Serves the gauges. Each scrape reads them off the caches.
pub(crate) fn register_gauges(metrics: &Metrics, bus: &Arc<Bus>) {
    let subscriptions = bus.subscriptions.clone();
    metrics.gauge("total_kyma_subscriptions", "1 for each Subscription", move || {
        subscriptions.all().iter().map(|subscription| series(subscription.meta.key(), is_ready(subscription))).collect()
    });

    let bindings = bus.bindings.clone();
    metrics.gauge(
        "total_knative_subscriptions",
        "1 for each Subscription that has a Knative Subscription",
        move || {
            let bindings = bindings.all().into_iter().filter_map(|binding| {
                let ready =
                    is_current(&binding) && !binding.meta.is_terminating() && binding.status.readiness().is_ok();
                Some(series(metadata::subscription(&binding.meta)?, ready))
            });
            bindings.collect()
        },
    );

    let bindings = bus.bindings.clone();
    metrics.gauge("kyma_subscription_info", "The channel and the subscriber that serve each Subscription", move || {
        bindings.all().iter().filter_map(|binding| Some((info_labels(binding)?, 1))).collect()
    });

    let channels = bus.channels.clone();
    metrics.gauge("total_knative_channels", "1 for each channel that was made or adopted", move || {
        let ours = channels.all().into_iter().filter(|channel| metadata::is_managed(&channel.meta));
        ours.map(|channel| (vec![("name", channel.meta.name.clone())], 1)).collect()
    });
}

/// The first three labels are those of `channel`'s metrics for the same subscriber.
fn info_labels(binding: &Binding) -> Option<Labels> {
    let subscription = metadata::subscription(&binding.meta)?;
    Some(vec![
        ("namespace", binding.meta.namespace.clone()?),
        ("channel", binding.spec.as_ref().ok()?.channel.name.clone()),
        ("subscriber", binding.meta.name.clone()),
        ("subscription_namespace", subscription.namespace?),
        ("subscription_name", subscription.name),
    ])
}

fn series(Key { namespace, name }: Key, ready: bool) -> (Labels, usize) {
    (vec![("namespace", namespace.unwrap_or_default()), ("name", name), ("ready", ready.to_string())], 1)
}

/// Counts valid events by what became of them. Clones share the counts.
#[derive(Clone, Default)]
pub(crate) struct Published(Arc<Mutex<BTreeMap<&'static str, Counts>>>);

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
            counts.series(&namespace)
        });
        published
    }

    pub(crate) fn count(&self, status: &'static str, topic: Option<&Topic>) {
        let mut statuses = self.0.lock();
        let Counts { by_topic, others } = statuses.entry(status).or_default();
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

    fn series(&self, namespace: &str) -> Vec<(Labels, usize)> {
        const LABELS: [&str; 5] = ["namespace", "status", "source_id", "event_type", "event_type_version"];
        let mut series = Vec::new();
        for (status, Counts { by_topic, others }) in self.0.lock().iter() {
            let counts = by_topic.iter().map(|(topic, count)| (topic.parts(), *count));
            for ([source, type_, version], count) in counts.chain((*others > 0).then_some(([""; 3], *others))) {
                let values = [namespace, status, source, type_, version].map(str::to_owned);
                series.push((LABELS.into_iter().zip(values).collect(), count));
            }
        }
        series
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
            published.count("ignored", Some(&Topic::new("source", &format!("type{number}"), "v1").unwrap()));
        }
        published.count("published", Some(&orders()));
        published.count("published", Some(&orders()));

        let series = published.series("bus");
        let last = series[MAX_TOPICS_PER_STATUS..].iter().map(|(labels, count)| (labels[3].1.as_str(), *count));
        assert_eq!(last.collect::<Vec<_>>(), [("", 7), ("order.created", 2)]);
    }
}
