//! Asks Kubernetes whose a token is, and who may publish as which source.

use std::sync::Arc;

use k8s_openapi::api::{
    authentication::v1::{TokenReview, TokenReviewSpec},
    authorization::v1::{ResourceAttributes, SubjectAccessReview, SubjectAccessReviewSpec},
};
use kube::{Api, Client, api::PostParams};
use reconcile_core::ApiError;
use sha2::{Digest, Sha256};

use super::reviews::Reviews;

/// No role is asked about a longer source, which keeps the remembered answers small.
const MAX_SOURCE_BYTES: usize = 1024;

/// Whom the API server takes a token for.
#[derive(Debug, PartialEq, Eq, Hash)]
pub(super) struct Caller {
    pub(super) subject: String,
    groups: Vec<String>,
}

pub(super) struct AccessReviews {
    client: Client,
    pub(super) audience: String,
    /// Where the right must be granted. It is not the caller's namespace, whose owners could grant it to themselves.
    namespace: String,
    /// The callers by the hash of their token, so that no token is kept.
    tokens: Reviews<[u8; 32], Arc<Caller>>,
    rights: Reviews<(Arc<Caller>, String), ()>,
}

impl AccessReviews {
    pub(super) fn new(client: &Client, audience: &str, namespace: &str) -> Self {
        let (client, audience, namespace) = (client.clone(), audience.to_owned(), namespace.to_owned());
        Self { client, audience, namespace, tokens: Reviews::new(), rights: Reviews::new() }
    }

    /// The caller behind `token`, if it is valid for our audience, or why that is not known.
    pub(super) async fn caller(&self, token: &str) -> Result<Option<Arc<Caller>>, String> {
        self.tokens.get(&Sha256::digest(token).into(), || self.review_token(token)).await
    }

    /// Whether `caller` may publish as `source`, or why that is not known.
    pub(super) async fn allows(&self, caller: &Arc<Caller>, source: &str) -> Result<bool, String> {
        if source.len() > MAX_SOURCE_BYTES {
            return Ok(false);
        }
        let question = (Arc::clone(caller), source.to_owned());
        Ok(self.rights.get(&question, || self.review_right(caller, source)).await?.is_some())
    }

    async fn review_token(&self, token: &str) -> Result<Option<Arc<Caller>>, ApiError> {
        let spec = TokenReviewSpec { token: Some(token.to_owned()), audiences: Some(vec![self.audience.clone()]) };
        let review = TokenReview { spec, ..TokenReview::default() };
        let reviewed = Api::all(self.client.clone()).create(&PostParams::default(), &review).await;
        let status = reviewed.map_err(|error| ApiError::new("create", "a TokenReview", &error))?.status;
        // An authenticator that knows no audiences accepts any token of its own, and names none.
        let valid = status.filter(|status| {
            status.authenticated == Some(true) && status.audiences.iter().flatten().any(|it| *it == self.audience)
        });
        let user = valid.and_then(|status| status.user);
        Ok(user.and_then(|user| Some(Arc::new(Caller { subject: user.username?, groups: user.groups? }))))
    }

    async fn review_right(&self, caller: &Caller, source: &str) -> Result<Option<()>, ApiError> {
        let spec = SubjectAccessReviewSpec {
            user: Some(caller.subject.clone()),
            groups: Some(caller.groups.clone()),
            resource_attributes: Some(ResourceAttributes {
                verb: Some("publish".to_owned()),
                group: Some("eventing.kyma-project.io".to_owned()),
                resource: Some("sources".to_owned()),
                name: Some(source.to_owned()),
                namespace: Some(self.namespace.clone()),
                ..ResourceAttributes::default()
            }),
            ..SubjectAccessReviewSpec::default()
        };
        let review = SubjectAccessReview { spec, ..SubjectAccessReview::default() };
        let reviewed = Api::all(self.client.clone()).create(&PostParams::default(), &review).await;
        let status = reviewed.map_err(|error| ApiError::new("create", "a SubjectAccessReview", &error))?.status;
        Ok(status.is_some_and(|status| status.allowed).then_some(()))
    }
}
