//! Opens connections, but only to the addresses that the egress policy allows.

use std::{error::Error, net::SocketAddr, sync::Arc, time::Duration};

use futures::{
    FutureExt,
    future::{self, BoxFuture},
};
use http::Uri;
use hyper_rustls::{HttpsConnector, MaybeHttpsStream};
use hyper_util::{
    client::legacy::connect::{HttpConnector, dns::Name},
    rt::TokioIo,
};
use rustls::ClientConfig;
use tokio::net::TcpStream;
use tower::{ServiceExt, service_fn};

use crate::{
    model::delivery::egress::{EgressPolicy, Scope},
    security::{dns, trust::Trust},
};

const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);

pub(super) type Stream = MaybeHttpsStream<TokioIo<TcpStream>>;
pub(super) type SendError = Box<dyn Error + Send + Sync>;

pub(super) struct Connector {
    egress: Arc<EgressPolicy>,
    tls: Result<Arc<ClientConfig>, rustls::Error>,
}

impl Connector {
    pub(super) fn new(egress: &Arc<EgressPolicy>, trust: Trust) -> Self {
        Self { egress: Arc::clone(egress), tls: trust.client_config().map(Arc::new) }
    }

    /// The policy is the resolver, so it judges the very addresses that are dialled. An address in the URL is not
    /// looked up, and was judged with its endpoint.
    pub(super) fn connect(&self, uri: &Uri, scope: &Scope) -> BoxFuture<'static, Result<Stream, SendError>> {
        let (egress, scope) = (Arc::clone(&self.egress), scope.clone());
        let resolver = service_fn(move |name: Name| {
            let (egress, scope) = (Arc::clone(&egress), scope.clone());
            async move {
                let found = dns::lookup(name.as_str()).await?;
                let allowed = egress.filter(&scope, &found.canonical_name, &found.addresses)?;
                Ok::<_, SendError>(
                    allowed.into_iter().map(|address| SocketAddr::new(address, 0)).collect::<Vec<_>>().into_iter(),
                )
            }
            .boxed()
        });
        let mut tcp = HttpConnector::new_with_resolver(resolver);
        tcp.enforce_http(false);
        tcp.set_nodelay(true);
        tcp.set_connect_timeout(Some(CONNECT_TIMEOUT));
        match self.tls.clone() {
            Ok(tls) => HttpsConnector::from((tcp, tls)).oneshot(uri.clone()).boxed(),
            Err(error) => future::err(error.into()).boxed(),
        }
    }
}

#[cfg(test)]
mod tests {
    use tokio::net::TcpListener;

    use super::*;
    use crate::model::delivery::egress::tests::policy;

    #[tokio::test]
    async fn a_name_is_judged_by_what_it_resolves_to() {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let uri = format!("http://localhost:{}", listener.local_addr().unwrap().port()).parse().unwrap();
        let connect = |allow_loopback| {
            let egress = Arc::new(EgressPolicy { allow_loopback, ..policy(&["*"]) });
            Connector::new(&egress, Trust::default()).connect(&uri, &Scope::Published)
        };
        let refusal = anyhow::Error::from_boxed(connect(false).await.unwrap_err());
        assert!(refusal.root_cause().to_string().contains("loopback"), "{refusal:#}");
        connect(true).await.unwrap();
    }
}
