//! Asks the API server about the tokens that its published keys cannot decide.
//!
//! It accepts tokens of several issuers but names only the first, and publishes nothing if that is no https URL.

use k8s_openapi::api::authentication::v1::{TokenReview, TokenReviewSpec};
use kube::{Api, Client, api::PostParams};

/// The user whose token this is, if the API server accepts it for `audience`.
pub(super) async fn user(client: Client, token: &str, audience: &str) -> kube::Result<Option<String>> {
    let spec = TokenReviewSpec { token: Some(token.to_owned()), audiences: Some(vec![audience.to_owned()]) };
    let review =
        Api::all(client).create(&PostParams::default(), &TokenReview { spec, ..TokenReview::default() }).await?;
    let status = review.status.unwrap_or_default();
    let is_accepted =
        status.authenticated == Some(true) && status.audiences.iter().flatten().any(|one| one == audience);
    Ok(status.user.and_then(|user| user.username).filter(|_| is_accepted))
}
