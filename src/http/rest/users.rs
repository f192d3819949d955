//! `/-/users`.

use axum::{body::Body, http::Method};
use serde::Deserialize;
use serde_json::json;

use super::{
    documents::{self, Secret, given},
    json,
};
use crate::{
    auth::{GrantTable, UserChange, UserView, grant_list},
    http::common::{FileRequest, HttpResult, Problem, read_body},
};

const PAGE: usize = 1000;
const MAX_FILE_BYTES: usize = 8 << 20;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct UserBody {
    #[serde(default, deserialize_with = "given")]
    password: Option<Option<Secret>>,
    groups: Option<Vec<String>>,
    grants: Option<GrantTable>,
    disabled: Option<bool>,
    #[serde(default, deserialize_with = "given")]
    subject: Option<Option<String>>,
    hand_over_to: Option<String>,
}

pub(crate) async fn list(req: &FileRequest) -> HttpResult {
    let (users, next) = page(req, PAGE).await?;
    Ok(json::document(&json!({ "users": users, "next": next })))
}

/// The users that the query asks for, and the name to go on after.
pub(crate) async fn page(
    req: &FileRequest,
    size: usize,
) -> Result<(Vec<UserView>, Option<String>), Problem> {
    let [text, after] =
        [req.query.value("find")?, req.query.value("after")?].map(Option::unwrap_or_default);
    let mut users = req.accounts().users(text, after, size + 1).await?;
    let has_more = users.drain(size.min(users.len())..).count() > 0;
    let next = users.last().filter(|_| has_more).map(|user| user.name.clone());
    Ok((users, next))
}

pub(crate) async fn get(req: &FileRequest) -> HttpResult {
    Ok(json::document(&req.accounts().user(req.path.name()).await?))
}

/// A PUT replaces the groups and the grants even if it gives none. Nobody can read a password back,
/// and nobody is enabled by an oversight, so the rest stays unless it is given.
pub(crate) async fn change(req: FileRequest, body: Body) -> HttpResult {
    let body: UserBody = documents::read(&req, body, "user").await?;
    let creates = req.parts.method == Method::PUT;
    let change = UserChange {
        creates,
        must_be_new: req.header("if-none-match")? == Some("*"),
        password: body.password.map(|it| it.map(|Secret(plain)| plain)),
        groups: body.groups.or(creates.then(Vec::new)),
        grants: body.grants.as_ref().map(grant_list).transpose()?.or(creates.then(Vec::new)),
        disabled: body.disabled,
        subject: body.subject,
        hand_over_to: body.hand_over_to,
    };
    Ok(documents::written(req.accounts().change_user(req.path.name(), change).await?))
}

pub(crate) async fn delete(req: FileRequest, _: Body) -> HttpResult {
    req.query.refuse_unknown()?;
    req.accounts().delete_user(req.path.name()).await?;
    Ok(documents::written(false))
}

pub(crate) async fn import(req: FileRequest, body: Body) -> HttpResult {
    req.query.refuse_unknown()?;
    // So that nobody else can have so large a body read.
    req.accounts().users("", "", 0).await?;
    let body = read_body(&req.parts.headers, body, MAX_FILE_BYTES).await?;
    let text =
        str::from_utf8(&body).map_err(|_| Problem::bad_request("a users file must be UTF-8"))?;
    Ok(json::document(&req.accounts().import(text).await?))
}
