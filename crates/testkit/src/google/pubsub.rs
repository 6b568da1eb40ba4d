//! Stands before the emulator, which would serve anyone.

use axum::{
    body::Body,
    response::{IntoResponse, Response},
};
use http::{Request, StatusCode, Version};

use super::{Answer, Call, Refusal, Shared, require};
use crate::emulator::relay;

impl Shared {
    pub(super) async fn pubsub(&self, request: Request<Body>) -> Response {
        let is_grpc = request.version() == Version::HTTP_2;
        match self.admit(&request, is_grpc) {
            Ok(()) => relay(self.gateway.clone(), request).await,
            Err(refusal) => refuse(refusal, is_grpc),
        }
    }

    fn admit(&self, request: &Request<Body>, is_grpc: bool) -> Answer<()> {
        let path = request.uri().path();
        let (method, resource) = if is_grpc {
            let routing = request.headers().get("x-goog-request-params").and_then(|value| value.to_str().ok());
            (path.rsplit('/').next().unwrap_or_default(), routing.unwrap_or_default().replace("%2F", "/"))
        } else {
            (request.method().as_str(), path.to_owned())
        };
        let project = resource.split_once("projects/").and_then(|(_, rest)| rest.split('/').next()).unwrap_or_default();

        let mut state = self.state.lock();
        let caller = state.caller(request.headers(), "https://pubsub.googleapis.com/")?;
        require(state.may(&caller, project), StatusCode::FORBIDDEN, "User not authorized to perform this action")?;
        state.calls.push(Call { caller, method: method.to_owned(), target: project.to_owned() });
        Ok(())
    }
}

fn refuse(refusal: Refusal, is_grpc: bool) -> Response {
    if !is_grpc {
        return refusal.into_response();
    }
    let code = refusal.code().1.to_string();
    [("content-type", "application/grpc"), ("grpc-status", &code), ("grpc-message", &refusal.1)].into_response()
}
