//! Makes the emulator's streams behave as Pub/Sub documents.
//!
//! When a stream ends, the emulator goes on leasing messages to it, or sends a key's newer messages to another stream
//! while older ones are still out. It also puts a message that is given back behind the newer ones. Its unary pull and
//! its expired deadlines have none of these faults, so the relay uses those. It holds no messages, and reads none.

use std::time::Duration;

use axum::{
    body::Body,
    response::{IntoResponse, Response},
};
use bytes::{BufMut, Bytes};
use futures::stream;
use http::{HeaderMap, Request, StatusCode, Version, header::CONTENT_TYPE};
use http_body_util::{BodyExt, StreamBody};
use hyper::body::Frame;
use prost::Message;
use tokio::{net::TcpListener, time::sleep};
use tokio_util::task::AbortOnDropHandle;

use super::{Emulator, Gateway, serve};
use crate::{Context, Port, Result};

const SERVICE: &str = "/google.pubsub.v1.Subscriber/";
const GRPC: &str = "application/grpc";
/// A gRPC message starts with a flag for compression, and its length.
const PREFIX_BYTES: usize = 5;
/// As often as the emulator feeds its own streams.
const PULL_INTERVAL: Duration = Duration::from_millis(50);
const OUTAGE: Duration = Duration::from_secs(2);

/// Stands in front of the emulator, for tests in which a reader stops.
pub struct Relay {
    gateway: Gateway,
    port: Port,
    server: Option<AbortOnDropHandle<()>>,
}

#[derive(Message)]
struct StreamingPullRequest {
    #[prost(string, tag = "1")]
    subscription: String,
}

#[derive(Message)]
struct PullRequest {
    #[prost(string, tag = "1")]
    subscription: String,
    #[prost(bool, tag = "2")]
    return_immediately: bool,
    #[prost(int32, tag = "3")]
    max_messages: i32,
}

#[derive(Message)]
struct ModifyAckDeadlineRequest {
    #[prost(string, tag = "1")]
    subscription: String,
    #[prost(int32, tag = "3")]
    ack_deadline_seconds: i32,
    #[prost(string, repeated, tag = "4")]
    ack_ids: Vec<String>,
}

impl Relay {
    /// Starts one.
    pub async fn start(emulator: &Emulator) -> Result<Self> {
        let mut relay = Self { gateway: Gateway::new(emulator), port: Port::reserve()?, server: None };
        relay.listen().await?;
        Ok(relay)
    }

    /// `127.0.0.1:<port>`, as `PUBSUB_EMULATOR_HOST` takes it.
    pub fn host(&self) -> String {
        self.port.to_string()
    }

    /// Closes every connection, and refuses new ones for a while. This is all that a client sees of a restart of
    /// Pub/Sub's servers. The emulator itself would forget its messages.
    pub async fn restart(&mut self) -> Result {
        self.server = None;
        sleep(OUTAGE).await;
        self.listen().await
    }

    async fn listen(&mut self) -> Result {
        let (listener, gateway) = (TcpListener::bind(self.host()).await?, self.gateway.clone());
        self.server = Some(serve(listener, move |request| relay(gateway.clone(), request)));
        Ok(())
    }
}

/// Passes one request on to the emulator.
pub(crate) async fn relay(gateway: Gateway, request: Request<Body>) -> Response {
    let answer = match request.uri().path().strip_prefix(SERVICE) {
        Some("StreamingPull") => streaming_pull(gateway, request.into_body()).await,
        Some("ModifyAckDeadline") => modify_ack_deadline(&gateway, request.into_body()).await,
        _ => gateway.forward(request).await,
    };
    answer.unwrap_or_else(|error| (StatusCode::SERVICE_UNAVAILABLE, error.to_string()).into_response())
}

/// Pulls until the client hangs up. The answer to a pull is, byte for byte, a valid message of a stream.
async fn streaming_pull(gateway: Gateway, mut requests: Body) -> Result<Response> {
    let first = requests.frame().await.context("the stream has no request")??;
    let StreamingPullRequest { subscription } = decode(first.data_ref().context("the stream has no request")?)?;
    let pull = PullRequest { subscription, return_immediately: true, max_messages: 1000 };
    // The requests are held, because dropping them would reset the stream.
    let frames = stream::try_unfold((gateway, pull, requests), async |(gateway, pull, requests)| {
        sleep(PULL_INTERVAL).await;
        let (head, body) = call(&gateway, "Pull", &pull).await?.into_parts();
        let frame = match body.collect().await?.to_bytes() {
            // A failed call has its status in its head, and no body.
            message if message.is_empty() => Frame::trailers(grpc_status(&head.headers)),
            message => Frame::data(message),
        };
        Result::Ok(Some((frame, (gateway, pull, requests))))
    });
    Ok(([(CONTENT_TYPE, GRPC)], Body::new(StreamBody::new(frames))).into_response())
}

/// A deadline of zero gives a message back. It becomes one second, which is the retry policy of our subscriptions.
async fn modify_ack_deadline(gateway: &Gateway, body: Body) -> Result<Response> {
    let mut request: ModifyAckDeadlineRequest = decode(&body.collect().await?.to_bytes())?;
    request.ack_deadline_seconds = request.ack_deadline_seconds.max(1);
    call(gateway, "ModifyAckDeadline", &request).await
}

async fn call(gateway: &Gateway, method: &str, message: &impl Message) -> Result<Response> {
    let mut body = vec![0];
    body.put_u32(message.encoded_len().try_into()?);
    message.encode(&mut body)?;
    let request = Request::post(format!("{SERVICE}{method}")).version(Version::HTTP_2);
    gateway.forward(request.header(CONTENT_TYPE, GRPC).header("te", "trailers").body(body.into())?).await
}

fn decode<T: Message + Default>(framed: &Bytes) -> Result<T> {
    Ok(T::decode(framed.get(PREFIX_BYTES..).context("the message is cut off")?)?)
}

fn grpc_status(headers: &HeaderMap) -> HeaderMap {
    let status = headers.iter().filter(|(name, _)| name.as_str().starts_with("grpc-"));
    status.map(|(name, value)| (name.clone(), value.clone())).collect()
}
