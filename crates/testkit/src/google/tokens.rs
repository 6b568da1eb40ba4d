//! The Security Token Service, and the service that issues service accounts' tokens.

use std::{collections::BTreeMap, time::Duration};

use axum::{
    Json,
    response::{IntoResponse, Response},
};
use http::{HeaderMap, StatusCode, header};
use k8s_openapi::{
    api::authentication::v1::{TokenReview, TokenReviewSpec},
    jiff::Timestamp,
};
use kube::{Api, api::PostParams};
use serde_json::{Value, json};
use uuid::Uuid;

use super::{Answer, Google, Shared, State, bearer, require};
use crate::{Context, Result, ensure};

pub(super) const POOL: &str = "cluster-project.svc.id.goog";
pub(super) const SCOPE: &str = "https://www.googleapis.com/auth/cloud-platform";
const ACCESS_TOKEN: &str = "urn:ietf:params:oauth:token-type:access_token";
const LIFETIME: Duration = Duration::from_hours(1);

/// Whose a token is.
pub(super) enum Holder {
    /// A Kubernetes ServiceAccount's, which is good only for getting the other kind.
    Member(String),
    Account(String),
}

impl Shared {
    pub(super) async fn exchange(&self, headers: &HeaderMap, form: &[u8]) -> Response {
        match self.member_of(headers, form).await {
            Ok(member) => {
                let token = self.state.lock().issue(Holder::Member(member));
                let (type_, seconds) = ("Bearer", LIFETIME.as_secs());
                let answer = json!({
                    "access_token": token, "issued_token_type": ACCESS_TOKEN, "token_type": type_, "expires_in": seconds,
                });
                Json(answer).into_response()
            }
            Err(error) => {
                let answer = json!({ "error": "invalid_grant", "error_description": error.to_string() });
                (StatusCode::BAD_REQUEST, Json(answer)).into_response()
            }
        }
    }

    async fn member_of(&self, headers: &HeaderMap, form: &[u8]) -> Result<String> {
        let content_type = headers.get(header::CONTENT_TYPE);
        ensure!(content_type.is_some_and(|type_| type_ == "application/x-www-form-urlencoded"), "this is no form");
        let mut form: BTreeMap<_, _> = url::form_urlencoded::parse(form).into_owned().collect();
        let token = form.remove("subject_token").context("there is no subject_token")?;
        let expected = json!({
            "grant_type": "urn:ietf:params:oauth:grant-type:token-exchange",
            "subject_token_type": "urn:ietf:params:oauth:token-type:jwt",
            "requested_token_type": ACCESS_TOKEN,
            "scope": SCOPE,
            "audience": format!("identitynamespace:{POOL}:https://container.googleapis.com/v1/{}", Google::CLUSTER),
        });
        ensure!(json!(form) == expected, "expected {expected}, not {form:?}");

        let spec = TokenReviewSpec { audiences: Some(vec![POOL.to_owned()]), token: token.into() };
        let review = TokenReview { spec, ..TokenReview::default() };
        let review = Api::all(self.cluster.clone()).create(&PostParams::default(), &review).await?;
        let status = review.status.filter(|status| status.authenticated == Some(true));
        let user = status.and_then(|status| status.user?.username).context("the token is not valid for this pool")?;
        let name = user.strip_prefix("system:serviceaccount:").and_then(|rest| rest.split_once(':'));
        name.map(|(namespace, name)| Google::member(namespace, name)).context("the token is no ServiceAccount's")
    }
}

impl State {
    pub(super) fn generate_access_token(&mut self, headers: &HeaderMap, account: &str, body: &Value) -> Answer {
        let holder = bearer(headers).and_then(|token| self.tokens.get(token));
        require(holder.is_some(), StatusCode::UNAUTHORIZED, "The credentials are not valid")?;
        let admitted = matches!((holder, self.policies.get(account)), (Some(Holder::Member(member)), Some(policy)) if policy.admits(member));
        require(admitted, StatusCode::FORBIDDEN, "Permission 'iam.serviceAccounts.getAccessToken' denied")?;
        require(body["scope"] == json!([SCOPE]), StatusCode::BAD_REQUEST, "The scope is wrong")?;
        let token = self.issue(Holder::Account(account.to_owned()));
        Ok(json!({ "accessToken": token, "expireTime": Timestamp::now() + LIFETIME }))
    }

    fn issue(&mut self, holder: Holder) -> String {
        let token = format!("ya29.{}", Uuid::new_v4());
        self.tokens.insert(token.clone(), holder);
        token
    }
}
