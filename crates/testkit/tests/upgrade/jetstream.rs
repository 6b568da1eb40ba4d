//! JetStream's streams, consumers and messages as text.

use std::collections::BTreeMap;

use async_nats::{HeaderMap, jetstream};
use serde::{Deserialize, Serialize, de::DeserializeOwned};
use serde_json::{Value, json};
use testkit::{Context, Nats, Result, ensure};

#[derive(Serialize, Deserialize)]
pub(crate) struct Stream {
    config: Value,
    consumers: Vec<Value>,
    messages: Vec<Message>,
}

/// A message has no time here. It is published anew in each run, so no retention can end it.
#[derive(Serialize, Deserialize)]
struct Message {
    subject: String,
    headers: BTreeMap<String, String>,
    payload: String,
}

/// What the server says of a stream or a consumer.
#[derive(Deserialize)]
struct Info {
    config: Value,
    created: String,
}

pub(crate) struct JetStream(jetstream::Context);

impl JetStream {
    pub(crate) async fn connect(nats: &Nats) -> Result<Self> {
        Ok(Self(jetstream::new(async_nats::connect(nats.url()).await?)))
    }

    pub(crate) async fn dump(&self) -> Result<Vec<Stream>> {
        let mut streams = Vec::new();
        for Info { config, .. } in self.streams().await? {
            let stream = self.0.get_stream(name(&config)?).await?;
            let state = &stream.cached_info().state;
            let mut messages = Vec::new();
            for sequence in state.first_sequence..=state.last_sequence {
                let message = stream.get_raw_message(sequence).await?;
                let headers = message.headers.iter().map(|(name, values)| (name.to_string(), values[0].to_string()));
                messages.push(Message {
                    subject: message.subject.to_string(),
                    headers: headers.collect(),
                    payload: String::from_utf8(message.payload.to_vec())?,
                });
            }
            let consumers = self.consumers(&config).await?.into_iter().map(|consumer| consumer.config).collect();
            streams.push(Stream { config, consumers, messages });
        }
        Ok(streams)
    }

    pub(crate) async fn restore(&self, Stream { config, consumers, messages }: &Stream) -> Result {
        let stream = name(config)?;
        self.call::<Info>(format!("STREAM.CREATE.{stream}"), config, "").await?;
        for config in consumers {
            let request = json!({ "stream_name": stream, "config": config });
            self.call::<Info>(format!("CONSUMER.CREATE.{stream}.{}", name(config)?), &request, "").await?;
        }
        for message in messages {
            let mut headers = HeaderMap::new();
            for (name, value) in &message.headers {
                headers.append(name.as_str(), value.as_str());
            }
            self.0
                .publish_with_headers(message.subject.clone(), headers, message.payload.clone().into())
                .await?
                .await?;
        }
        Ok(())
    }

    /// When each stream and consumer was made, by its name.
    pub(crate) async fn creation_times(&self) -> Result<BTreeMap<String, String>> {
        let mut times = BTreeMap::new();
        for stream in self.streams().await? {
            for info in self.consumers(&stream.config).await?.into_iter().chain([stream]) {
                times.insert(name(&info.config)?.to_owned(), info.created);
            }
        }
        Ok(times)
    }

    async fn streams(&self) -> Result<Vec<Info>> {
        self.call("STREAM.LIST".to_owned(), &json!({}), "/streams").await
    }

    async fn consumers(&self, stream: &Value) -> Result<Vec<Info>> {
        self.call(format!("CONSUMER.LIST.{}", name(stream)?), &json!({}), "/consumers").await
    }

    /// Calls JetStream's API, and returns the part of its answer at `pointer`.
    async fn call<T: DeserializeOwned>(&self, subject: String, request: &Value, pointer: &str) -> Result<T> {
        let answer: Value = self.0.request(subject, request).await?;
        ensure!(answer["error"].is_null(), "JetStream answered {answer}");
        Ok(T::deserialize(answer.pointer(pointer).with_context(|| format!("{answer} has no {pointer}"))?)?)
    }
}

fn name(config: &Value) -> Result<&str> {
    config["name"].as_str().with_context(|| format!("{config} has no name"))
}
