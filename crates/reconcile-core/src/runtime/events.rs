//! Kubernetes Events. They are sent in the background, so they never slow or fail a reconcile.
//!
//! kube's recorder merges repeats whatever their note, and overruns the limits on names and notes.

use std::collections::HashMap;

use jiff::Timestamp;
use k8s_openapi::api::{core::v1::ObjectReference, events::v1::Event};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::MicroTime;
use kube::api::{ObjectMeta, PostParams};
use kube::{Api, Client};
use parking_lot::Mutex;
use tokio::sync::mpsc;
use tracing::{info, warn};
use uuid::Uuid;

use super::tasks::Tasks;
use crate::{error::ApiError, object::Key};

const MAX_WAITING: usize = 10_000;
const MAX_NOTE_BYTES: usize = 1024;
const MAX_INSTANCE_BYTES: usize = 128;
/// How much of the object's name goes into an Event's name. The rest is for a dot and a UUID.
const MAX_NAME_PREFIX_BYTES: usize = 200;

/// What an Event says.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Notice {
    /// Whether its type is `Warning`, not `Normal`.
    pub warning: bool,
    /// One word in PascalCase.
    pub reason: &'static str,
    /// The text for people. It is cut to the API's limit when sent.
    pub note: String,
}

impl Notice {
    /// A notice of type `Normal`.
    pub fn normal(reason: &'static str, note: impl Into<String>) -> Self {
        Self { warning: false, reason, note: note.into() }
    }

    /// A notice of type `Warning`.
    pub fn warning(reason: &'static str, note: impl Into<String>) -> Self {
        Self { warning: true, reason, note: note.into() }
    }
}

/// Records Events about the objects of one kind.
pub struct Events {
    reporter: &'static str,
    sender: mpsc::Sender<QueuedEvent>,
    reported: Mutex<HashMap<Key, Reported>>,
}

/// The UID of an object, and what was last reported of it.
type Reported = (Option<String>, Vec<Notice>);

impl Events {
    /// Starts the task that sends Events.
    pub fn start(reporter: &'static str, client: &Client, tasks: &Tasks) -> Self {
        let (sender, mut receiver) = mpsc::channel::<QueuedEvent>(MAX_WAITING);
        let (client, instance) = (client.clone(), instance_name());
        tasks.spawn("events", async move {
            while let Some(queued) = receiver.recv().await {
                // The API files Events about cluster-scoped objects under `default`.
                let api = Api::namespaced(client.clone(), queued.regarding.namespace.as_deref().unwrap_or("default"));
                if let Err(error) = api.create(&PostParams::default(), &queued.into_event(&instance)).await {
                    warn!(error = %ApiError::new("create", "an Event", &error), "Event was not recorded");
                }
            }
        });
        Self { reporter, sender, reported: Mutex::default() }
    }

    /// Another recorder that shares this one's task.
    pub(crate) fn with_reporter(&self, reporter: &'static str) -> Self {
        Self { reporter, sender: self.sender.clone(), reported: Mutex::default() }
    }

    /// Logs and records something that has just happened.
    pub fn publish(&self, regarding: ObjectReference, notice: Notice) {
        if notice.warning {
            warn!(reason = notice.reason, note = notice.note, "event");
        } else {
            info!(reason = notice.reason, note = notice.note, "event");
        }
        let event = QueuedEvent { reporter: self.reporter, regarding, notice, at: Timestamp::now() };
        if self.sender.try_send(event).is_err() {
            warn!("too many Events are waiting; dropped one");
        }
    }

    /// Declares all that is now wrong with an object, and records only what was not so last time.
    pub fn report(&self, regarding: &ObjectReference, notices: Vec<Notice>) {
        let key = Key { namespace: regarding.namespace.clone(), name: regarding.name.clone().unwrap_or_default() };
        let mut reported = self.reported.lock();
        let (_, known) = reported.remove(&key).filter(|(uid, _)| *uid == regarding.uid).unwrap_or_default();
        for notice in notices.iter().filter(|notice| !known.contains(notice)) {
            self.publish(regarding.clone(), notice.clone());
        }
        if !notices.is_empty() {
            reported.insert(key, (regarding.uid.clone(), notices));
        }
    }

    /// Drops what was reported of an object that is gone.
    pub fn forget(&self, key: &Key) {
        self.reported.lock().remove(key);
    }
}

struct QueuedEvent {
    reporter: &'static str,
    regarding: ObjectReference,
    notice: Notice,
    at: Timestamp,
}

impl QueuedEvent {
    fn into_event(self, instance: &str) -> Event {
        let subject = truncate(self.regarding.name.as_deref().unwrap_or(self.reporter), MAX_NAME_PREFIX_BYTES);
        let name = format!("{}.{}", subject.trim_end_matches(['.', '-']), Uuid::new_v4().simple());
        Event {
            metadata: ObjectMeta { name: Some(name), ..ObjectMeta::default() },
            type_: Some(if self.notice.warning { "Warning" } else { "Normal" }.to_owned()),
            reason: Some(self.notice.reason.to_owned()),
            note: Some(truncate(&self.notice.note, MAX_NOTE_BYTES).to_owned()),
            action: Some("Reconciling".to_owned()),
            event_time: Some(MicroTime(self.at)),
            regarding: Some(self.regarding),
            reporting_controller: Some(self.reporter.to_owned()),
            reporting_instance: Some(truncate(instance, MAX_INSTANCE_BYTES).to_owned()),
            ..Event::default()
        }
    }
}

fn truncate(text: &str, bytes: usize) -> &str {
    &text[..text.floor_char_boundary(bytes)]
}

/// The pod's name, or outside a pod the host's.
pub(crate) fn instance_name() -> String {
    std::env::var("POD_NAME").unwrap_or_else(|_| rustix::system::uname().nodename().to_string_lossy().into_owned())
}

#[cfg(test)]
pub(crate) mod tests {
    use super::*;
    use crate::labels::is_dns_subdomain;

    /// A recorder, and a function that takes the notices which it has queued.
    pub(crate) fn recorder() -> (Events, impl FnMut() -> Vec<Notice>) {
        let (sender, mut sent) = mpsc::channel::<QueuedEvent>(100);
        let take = move || std::iter::from_fn(|| sent.try_recv().ok()).map(|queued| queued.notice).collect();
        (Events { reporter: "test", sender, reported: Mutex::default() }, take)
    }

    fn object(name: &str, uid: &str) -> ObjectReference {
        ObjectReference { name: Some(name.to_owned()), uid: Some(uid.to_owned()), ..ObjectReference::default() }
    }

    #[test]
    fn a_standing_fault_is_recorded_once_for_each_time_it_arises() {
        let (events, mut sent) = recorder();
        let reports: [(&str, &[&str]); 6] =
            [("1", &["a"]), ("1", &["a"]), ("1", &["a", "b"]), ("1", &[]), ("1", &["a"]), ("2", &["a"])];
        for (uid, notes) in reports {
            events.report(&object("x", uid), notes.iter().map(|&note| Notice::warning("Bad", note)).collect());
        }
        let notes: Vec<_> = sent().into_iter().map(|notice| notice.note).collect();
        assert_eq!(notes, ["a", "b", "a", "a"]);
    }

    #[test]
    fn long_names_and_notes_are_cut_to_what_the_api_takes() {
        let regarding = object(&format!("{}.{}", "a".repeat(199), "b".repeat(53)), "1");
        let notice = Notice::warning("Bad", format!("a{}", "é".repeat(600)));
        let event = QueuedEvent { reporter: "test", regarding, notice, at: Timestamp::UNIX_EPOCH }.into_event("pod");
        assert!(is_dns_subdomain(&event.metadata.name.unwrap()));
        assert_eq!(event.note.unwrap().len(), 1023);
    }
}
