//! Asks the API server who a bearer token is, and whether they may get `/metrics`.

use http::Method;
use k8s_openapi::api::{
    authentication::v1::{TokenReview, TokenReviewSpec},
    authorization::v1::{NonResourceAttributes, SubjectAccessReview, SubjectAccessReviewSpec},
};
use nfd_metrics::{Access, ReviewFailed, Reviewer};

use super::client::{ApiError, Client, encode};

impl Reviewer for Client {
    async fn review(&self, token: &str) -> Result<Access, ReviewFailed> {
        review(self, token).await.map_err(|error| {
            tracing::warn!(%error, "cannot review a scraper's token");
            ReviewFailed
        })
    }
}

async fn review(client: &Client, token: &str) -> Result<Access, ApiError> {
    let spec = TokenReviewSpec { token: token.to_owned(), audiences: None };
    let question = TokenReview { spec, ..TokenReview::default() };
    let answer: TokenReview =
        client.send(Method::POST, "/apis/authentication.k8s.io/v1/tokenreviews", encode(&question)).await?;
    let Some(user) = answer.status.filter(|status| status.authenticated == Some(true)).and_then(|status| status.user)
    else {
        return Ok(Access::Unauthenticated);
    };
    let spec = SubjectAccessReviewSpec {
        user: user.username,
        uid: user.uid,
        groups: user.groups,
        extra: user.extra,
        non_resource_attributes: Some(NonResourceAttributes {
            path: Some("/metrics".into()),
            verb: Some("get".into()),
        }),
        resource_attributes: None,
    };
    let question = SubjectAccessReview { spec, ..SubjectAccessReview::default() };
    let answer: SubjectAccessReview =
        client.send(Method::POST, "/apis/authorization.k8s.io/v1/subjectaccessreviews", encode(&question)).await?;
    Ok(if answer.status.is_some_and(|status| status.allowed) { Access::Allowed } else { Access::Forbidden })
}
