//! One request to a subscriber, a reply URL or a dead-letter sink.

use std::{collections::BTreeMap, sync::Arc, time::Duration};

use anyhow::Chain;
use axum::response::IntoResponse;
use data_encoding::BASE64;
use http::{HeaderMap, HeaderName, HeaderValue, Method, Request, StatusCode, Uri, header, response::Parts};
use http_body_util::Full;
use jiff::Timestamp;
use reconcile_core::runtime::trace;
use tokio::time::{Instant, timeout, timeout_at};
use tracing::Instrument;
use url::Url;

use super::{
    connector::SendError,
    pool::ResponseBody,
    replies::{MemoryPermit, NamespaceQuota},
    subscriber::DispatchContext,
    tokens::note_refusal,
};
use crate::{
    data::ingress::Unread,
    model::{
        access::ingress_url::IngressTarget,
        delivery::{
            broker_filter,
            egress::Forbidden,
            endpoint::Endpoint,
            flow::Signal,
            retry::{is_retryable, retry_after},
            scheduler::Stage,
        },
        event::{Event, hops},
    },
    security::tokens::Bearer,
};

/// In base64 this gives the 1,024 characters that Knative allows `knativeerrordata`.
const MAX_ERROR_BYTES: usize = 768;
/// A body that nobody needs is read up to this much and for this long, to keep the connection.
const MAX_IGNORED_BYTES: usize = 64 * 1024;
const MAX_IGNORED_TIME: Duration = Duration::from_secs(1);
/// How long a reply waits for memory. The wait is short, as its request holds memory that another reply may need to be sent.
const REPLY_MEMORY_WAIT: Duration = Duration::from_secs(2);
const MAX_REDIRECTS: usize = 5;

const USER_AGENT: HeaderValue = HeaderValue::from_static(concat!("quintet-channel/", env!("CARGO_PKG_VERSION")));
const HOPS: HeaderName = HeaderName::from_static(hops::HEADER);
const PREFER: HeaderName = HeaderName::from_static("prefer");
const NAMESPACE: HeaderName = HeaderName::from_static("kn-namespace");

pub(super) struct Attempt<'a> {
    pub endpoint: &'a Endpoint,
    pub bearer: Option<&'a Bearer>,
    pub event: &'a Event,
    pub namespace: &'a HeaderValue,
    pub timeout: Duration,
    /// The hop count to send, in place of the event's own.
    pub hops: Option<u32>,
    pub stage: Stage,
    /// The subject as which the event goes to one of our own Channels.
    pub identity: &'a str,
    /// How large a reply may be, if one is of any use.
    pub reply_limit: Option<usize>,
    pub reply_memory: &'a NamespaceQuota,
}

/// A subscriber's answer, with the permit for the memory that it uses.
pub(super) struct Reply {
    pub event: Event,
    #[expect(dead_code, reason = "it is held to be dropped with the reply")]
    pub memory: MemoryPermit,
}

/// Why a request failed.
#[derive(Debug)]
pub(super) struct Failure {
    destination: Uri,
    /// The URL of `destination` as it was written, or that of the subscriber to which it only passed the event on.
    failed_url: Arc<str>,
    /// `None` if there was no answer, or none that could be used.
    status: Option<StatusCode>,
    /// The start of the answer's body, or else the error. It holds nothing of a webhook's answer.
    detail: Vec<u8>,
    /// What the failure says about the destination. `None` if a retry would not change it.
    pub retry: Option<Signal>,
    pub retry_after: Option<Duration>,
    /// Whether nothing was sent, because the destination resolves to an address that is not allowed.
    pub is_forbidden: bool,
}

impl Failure {
    /// A failure for which there is no status to show.
    pub(super) fn local(endpoint: &Endpoint, cause: &str, retry: Option<Signal>) -> Box<Self> {
        let mut detail = format!("dispatch error: {cause}").into_bytes();
        detail.truncate(MAX_ERROR_BYTES);
        Box::new(Self {
            destination: endpoint.uri.clone(),
            failed_url: Arc::clone(&endpoint.written),
            status: None,
            detail,
            retry,
            retry_after: None,
            is_forbidden: false,
        })
    }

    /// The attributes that tell a dead-letter sink the cause.
    pub(super) fn extensions(&self) -> BTreeMap<String, String> {
        let code = self.status.unwrap_or(StatusCode::INTERNAL_SERVER_ERROR);
        BTreeMap::from([
            ("knativeerrordest".to_owned(), self.failed_url.to_string()),
            ("knativeerrorcode".to_owned(), code.as_str().to_owned()),
            ("knativeerrordata".to_owned(), BASE64.encode(&self.detail)),
        ])
    }

    /// The start of the answer's body, if there was an answer.
    pub(super) fn answer(&self) -> &[u8] {
        if self.status.is_some() { &self.detail } else { &[] }
    }

    /// The failure as one line for the log. It omits the URL's path and the answer's body, which may hold secrets.
    pub(super) fn summary(&self) -> String {
        let host = self.destination.authority().map_or("", |authority| authority.as_str());
        match self.status {
            Some(status) => format!("{host} answered {status}"),
            None => format!("{host}: {}", String::from_utf8_lossy(&self.detail)),
        }
    }
}

impl Attempt<'_> {
    /// Sends the event, and returns the reply if one was wanted and given.
    pub(super) async fn make(&self, dispatch: &DispatchContext) -> Result<Option<Reply>, Box<Failure>> {
        if let Some(target) = &self.endpoint.own_target {
            return Box::pin(self.store_directly(dispatch, target)).await.map(|()| None);
        }
        let deadline = Instant::now() + self.timeout;
        let failed = |cause: &str, retry| Failure::local(self.endpoint, cause, retry);
        let timed_out = |_| failed(&format!("no answer within {:?}", self.timeout), Some(Signal::Overloaded));

        let mut request = self.request();
        let span = trace::hop("deliver", request.headers_mut());
        let response = timeout_at(deadline, self.send(dispatch, &request)).instrument(span).await;
        let (head, mut body) = response.map_err(timed_out)?.map_err(|error| {
            let mut causes = Chain::new(&*error);
            let forbidden = causes.find_map(|cause| cause.downcast_ref::<Forbidden>()).map(ToString::to_string);
            let is_forbidden = forbidden.is_some();
            let cause = forbidden.unwrap_or_else(|| format!("{:#}", anyhow::Error::from_boxed(error)));
            Box::new(Failure { is_forbidden, ..*failed(&cause, Some(Signal::Overloaded)) })
        })?;
        let unread = |_| {
            let cause = format!("it answered, but did not read the event within {:?}", self.timeout);
            failed(&cause, Some(Signal::Overloaded))
        };
        let may_be_reply = head.status.is_success() && head.status != StatusCode::ACCEPTED;
        let reply_limit = self.reply_limit.filter(|_| may_be_reply && Event::is_announced(&head.headers));
        if let Some(limit) = reply_limit {
            let announced = body.size().and_then(|size| usize::try_from(size).ok());
            let memory =
                timeout(REPLY_MEMORY_WAIT, Box::pin(self.reply_memory.acquire(announced.unwrap_or(limit).min(limit))))
                    .await;
            let mut memory = memory.map_err(|_| failed("too many replies are waiting", Some(Signal::Overloaded)))?;
            let mut bytes = Vec::new();
            let read = timeout_at(deadline, body.read(limit, &mut bytes)).await;
            read.map_err(timed_out)?
                .map_err(|error| failed(&format!("{:#}", anyhow::Error::from(error)), Some(Signal::Overloaded)))?;
            if bytes.len() > limit {
                return Err(failed(&format!("the reply is over the limit of {limit} bytes"), None));
            }
            memory.shrink_to(bytes.len());
            timeout_at(deadline, body.finish_request()).await.map_err(unread)?;
            let reply = Event::from_http(&head.headers, &bytes).map(|event| Reply { event, memory });
            return reply.map(Some).map_err(|error| {
                let cause = self.quotable(error.to_string().into_bytes());
                failed(&format!("the reply is invalid: {}", String::from_utf8_lossy(&cause)), None)
            });
        }

        let mut detail = Vec::new();
        if body.size() != Some(0) {
            // Errors in the body are ignored, as the status alone decides the result.
            let soon = deadline.min(Instant::now() + MAX_IGNORED_TIME);
            let _ = timeout_at(soon, body.read(MAX_IGNORED_BYTES, &mut detail)).await;
        }
        if head.status.is_success() {
            return timeout_at(deadline, body.finish_request()).await.map(|()| None).map_err(unread);
        }
        Err(self.refused(dispatch, &head, detail))
    }

    /// Sends `request`, and again wherever a redirect that may be followed points.
    async fn send(
        &self,
        dispatch: &DispatchContext,
        request: &Request<Full<bytes::Bytes>>,
    ) -> Result<(Parts, ResponseBody), SendError> {
        let (mut moved, mut redirects) = (None, 0);
        loop {
            let uri = moved.as_ref().unwrap_or(&self.endpoint.uri);
            let (head, body) =
                dispatch.clients.pool_for(self.endpoint).send(uri, &self.endpoint.scope, request).await?;
            let is_covered = |next: &Uri| self.endpoint.webhook.as_ref().is_none_or(|it| it.covers(&next.to_string()));
            match redirect(uri, head.status, &head.headers).filter(is_covered) {
                Some(next) if redirects < MAX_REDIRECTS => (moved, redirects) = (Some(next), redirects + 1),
                _ => return Ok((head, body)),
            }
        }
    }

    async fn store_directly(&self, dispatch: &DispatchContext, target: &IngressTarget) -> Result<(), Box<Failure>> {
        let counted = self.hops.map(|count| self.event.with_header(hops::HEADER, Some(&count.to_string())));
        let unread = if self.stage == Stage::DeadLetter { Unread::Refuse } else { Unread::Discard };
        let stored =
            dispatch.ingress.store_directly(target, self.identity, counted.as_ref().unwrap_or(self.event), unread);
        stored.await.map_err(|rejection| {
            let detail = rejection.to_string().into_bytes();
            self.refused(dispatch, &rejection.into_response().into_parts().0, detail)
        })
    }

    /// What a [`Failure`] may keep of text that comes from an answer. All such text passes through here, because a
    /// webhook's answer may echo the values of its Secret.
    fn quotable(&self, text: Vec<u8>) -> Vec<u8> {
        if self.endpoint.webhook.is_some() { b"the answer of a webhook is not kept".into() } else { text }
    }

    /// The failure that an answer other than 2xx stands for.
    fn refused(&self, dispatch: &DispatchContext, head: &Parts, detail: Vec<u8>) -> Box<Failure> {
        let detail = self.quotable(detail);
        let asked = head.headers.get(header::RETRY_AFTER).and_then(|value| value.to_str().ok());
        let (failed_url, detail) = match broker_filter::subscriber_failure(&self.endpoint.uri, &detail) {
            Some(failure) => (failure.destination.to_string().into(), failure.body),
            None => (Arc::clone(&self.endpoint.written), detail),
        };
        let uses_tokens =
            || dispatch.context.state.security.known_features().is_some_and(|features| features.uses_tokens());
        let may_pass = is_retryable(head.status) || (uses_tokens() && note_refusal(head, self.bearer));
        Box::new(Failure {
            destination: self.endpoint.uri.clone(),
            failed_url,
            status: Some(head.status),
            detail: detail.into_iter().take(MAX_ERROR_BYTES).collect::<Box<[_]>>().into(),
            retry: may_pass.then_some(match head.status {
                StatusCode::TOO_MANY_REQUESTS => Signal::Throttled,
                StatusCode::SERVICE_UNAVAILABLE => Signal::Overloaded,
                _ => Signal::Failed,
            }),
            retry_after: asked.and_then(|asked| retry_after(head.status, asked, Timestamp::now())),
            is_forbidden: false,
        })
    }

    fn request(&self) -> Request<Full<bytes::Bytes>> {
        let mut headers = HeaderMap::with_capacity(12);
        headers.insert(header::HOST, self.endpoint.host.clone());
        headers.insert(header::USER_AGENT, USER_AGENT);
        if let Some(credentials) = &self.endpoint.credentials {
            headers.insert(header::AUTHORIZATION, credentials.clone());
        }
        self.event.write_headers(&mut headers);
        headers.insert(NAMESPACE, self.namespace.clone());
        if let Some(bearer) = self.bearer {
            headers.insert(header::AUTHORIZATION, bearer.token.authorization().clone());
        }
        if let Some(webhook) = &self.endpoint.webhook {
            webhook.write_headers(self.event, Timestamp::now(), &mut headers);
        }
        if let Some(count) = self.hops {
            headers.insert(HOPS, count.into());
        }
        if self.stage == Stage::Subscriber {
            headers.insert(PREFER, HeaderValue::from_static("reply"));
        }
        if self.event.body().is_empty() {
            // hyper omits the length of an empty body, and some servers then answer 411.
            headers.insert(header::CONTENT_LENGTH, HeaderValue::from_static("0"));
        }
        let mut request = Request::new(Full::new(self.event.body().clone()));
        *request.method_mut() = Method::POST;
        *request.headers_mut() = headers;
        request
    }
}

/// Where an answer redirects a POST to, if that is on the same origin. Another origin has not been judged by the egress
/// policy, and must not get this one's credentials. The other redirects would turn the POST into a GET.
fn redirect(from: &Uri, status: StatusCode, headers: &HeaderMap) -> Option<Uri> {
    if !matches!(status, StatusCode::TEMPORARY_REDIRECT | StatusCode::PERMANENT_REDIRECT) {
        return None;
    }
    let from = Url::parse(&from.to_string()).ok()?;
    let to = from.join(headers.get(header::LOCATION)?.to_str().ok()?).ok()?;
    (to.origin() == from.origin() && to.authority() == from.authority()).then(|| to.as_str().parse().ok())?
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_307_and_308_on_the_same_origin_are_followed() {
        for (status, location, followed) in [
            (307, "/in/", Some("https://sink/in/")),
            (308, "https://SINK:443/new?a#b", Some("https://sink/new?a")),
            (307, "next", Some("https://sink/next")),
            (301, "/in/", None),
            (303, "/in/", None),
            (307, "http://sink/in/", None),
            (307, "https://sink:8443/in", None),
            (307, "//other/in", None),
            (307, "https://sink@other/in", None),
            (307, "https://me:secret@sink/in", None),
        ] {
            let headers = HeaderMap::from_iter([(header::LOCATION, HeaderValue::from_static(location))]);
            let to = redirect(&Uri::from_static("https://sink/in"), status.try_into().unwrap(), &headers);
            assert_eq!(to.map(|uri| uri.to_string()).as_deref(), followed, "{status} {location}");
        }
    }
}
