//! Messages that are no CloudEvents, as the events that knative-gcp v0.14 made of them.

use std::collections::BTreeMap;

use data_encoding::BASE64;
use google_cloud_pubsub::model::Message;
use serde_json::json;

use super::headers::{self, Headers};
use crate::{
    api::Mode,
    model::event::{Event, InvalidEvent, check_extension_name},
};

const EVENT_TYPE: &str = "com.google.cloud.pubsub.topic.publish";
/// The attribute that becomes `dataschema`.
const SCHEMA: &str = "schema";

/// Where a message comes from, and how its PullSubscription wants it.
pub(super) struct Origin {
    /// The topic's resource name.
    pub topic: String,
    /// The subscription's id.
    pub subscription: String,
    pub mode: Mode,
}

pub(super) fn event(message: &Message, origin: &Origin) -> Result<Event, InvalidEvent> {
    let mut attributes: BTreeMap<_, _> = message.attributes.iter().map(|(key, value)| (&**key, &**value)).collect();
    let (schema, time) = (attributes.remove(SCHEMA), message.publish_time.map(String::from));
    let (mode, content_type) = match origin.mode {
        Mode::CloudEventsBinary => ("binary", "application/octet-stream"),
        Mode::CloudEventsStructured => ("structured", "application/octet-stream"),
        Mode::PushCompatible => ("push", "application/json"),
    };

    let mut headers = Headers::new();
    let body = if origin.mode == Mode::PushCompatible {
        let pushed = json!({
            "messageId": message.message_id,
            "data": BASE64.encode(&message.data),
            "attributes": attributes,
            "publishTime": time,
        });
        json!({ "subscription": origin.subscription, "message": pushed }).to_string().into()
    } else {
        let extensions = attributes.into_iter().map(|(key, value)| (key.to_ascii_lowercase(), value));
        let extensions = extensions.filter(|(name, _)| check_extension_name(name).is_ok());
        headers.extend(extensions.map(|(name, value)| (format!("ce-{name}").into(), value.into())));
        message.data.clone()
    };
    let source = format!("//pubsub.googleapis.com/{}", origin.topic);
    let own = [
        ("ce-specversion", Some("1.0")),
        ("ce-id", Some(&message.message_id)),
        ("ce-source", Some(&source)),
        ("ce-type", Some(EVENT_TYPE)),
        ("ce-time", time.as_deref()),
        ("ce-dataschema", schema),
        ("ce-knativecemode", Some(mode)),
        ("content-type", Some(content_type)),
    ];
    headers.extend(own.into_iter().filter_map(|(name, value)| Some((name.into(), value?.into()))));
    headers::event(&headers, &body)
}

#[cfg(test)]
mod tests {
    use serde_json::Value;

    use super::*;

    fn converted(mode: Mode) -> Event {
        let message = Message::new()
            .set_message_id("7")
            .set_publish_time(google_cloud_wkt::Timestamp::clamp(60, 0))
            .set_attributes([("Region", "eu"), ("no-name", "x"), ("id", "other"), ("schema", "/order")])
            .set_data("hi");
        event(&message, &Origin { topic: "projects/p/topics/t".to_owned(), subscription: "s".to_owned(), mode })
            .unwrap()
    }

    #[test]
    fn attributes_become_extensions_where_their_names_allow() {
        let event = converted(Mode::CloudEventsBinary);
        let expected = json!({
            "ce-specversion": "1.0",
            "ce-id": "7",
            "ce-source": "//pubsub.googleapis.com/projects/p/topics/t",
            "ce-type": "com.google.cloud.pubsub.topic.publish",
            "ce-time": "1970-01-01T00:01:00Z",
            "ce-dataschema": "/order",
            "ce-knativecemode": "binary",
            "ce-region": "eu",
            "content-type": "application/octet-stream",
        });
        assert_eq!((json!(event.headers().collect::<BTreeMap<_, _>>()), &event.body()[..]), (expected, &b"hi"[..]));
    }

    #[test]
    fn in_push_mode_the_data_is_what_a_push_subscription_would_send() {
        let event = converted(Mode::PushCompatible);
        let attributes = json!({ "Region": "eu", "no-name": "x", "id": "other" });
        let message = json!({ "messageId": "7", "data": "aGk=", "attributes": attributes, "publishTime": "1970-01-01T00:01:00Z" });
        let data: Value = serde_json::from_slice(event.body()).unwrap();
        assert_eq!((data, event.attribute("region")), (json!({ "subscription": "s", "message": message }), None));
    }
}
