//! The plain port and the TLS port.

use axum::Router;
use http::StatusCode;
use reconcile_core::service::{Service, http::Server};

use super::{reply::Problem, security::SecurityArgs};

const MAX_CONNECTIONS: usize = 4096;

/// Serves `router` on the ports that `--transport-encryption` opens. The other answers 404, as a channel's does.
pub(super) async fn start(service: &Service, plain: Server, router: Router, args: &SecurityArgs) -> anyhow::Result<()> {
    let closed = Router::new().fallback(async || Problem::new(StatusCode::NOT_FOUND, "this port takes no events"));
    let on_port = |is_tls| if args.transport_encryption.allows(is_tls) { router.clone() } else { closed.clone() };
    let tasks = service.tasks();
    if let Some(certificate) = args.certificate()?
        && let Some(server) = args.publish_tls_bind_address.bind("--publish-tls-bind-address").await?
    {
        tasks.spawn("certificate", certificate.clone().follow());
        let handshake = move |stream| certificate.accept(stream);
        tasks.spawn_graceful(
            "TLS publisher",
            server.serve_over(handshake, on_port(true), MAX_CONNECTIONS, tasks.stopping()),
        );
    }
    tasks.spawn_graceful("publisher", plain.serve(on_port(false), MAX_CONNECTIONS, tasks.stopping()));
    Ok(())
}
