//! `/-/me`: the caller's own account, password, tokens and sessions.

use axum::{body::Body, response::Response};
use serde::Deserialize;
use serde_json::{Value, json};

use super::{
    documents::{self, Secret, expiry, time},
    json,
};
use crate::{
    api::AppToken,
    auth::{GrantTable, SessionView, TokenRequest, grant_list, grant_table},
    http::common::{FileRequest, HttpResult, auth_request, cookies},
};

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct PasswordBody {
    old: Secret,
    new: Secret,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct TokenBody {
    name: String,
    expires: Option<String>,
    grants: Option<GrantTable>,
}

pub(crate) async fn get(FileRequest { caller, .. }: &FileRequest) -> HttpResult {
    Ok(json::document(&json!({
        "name": caller.name(),
        "groups": caller.groups(),
        "grants": grant_table(&caller.grants()),
        "home": caller.home(),
    })))
}

pub(crate) async fn change_password(req: FileRequest, body: Body) -> HttpResult {
    let PasswordBody { old, new } = documents::read(&req, body, "change of password").await?;
    with_new_password(&req, &old.0, &new.0, documents::written(false)).await
}

/// Changes the password, and keeps the browser that asked for it signed in.
pub(crate) async fn with_new_password(
    req: &FileRequest,
    old: &str,
    new: &str,
    mut response: Response,
) -> HttpResult {
    if let Some(session) =
        req.accounts().change_password(old, new, auth_request(&req.parts)?).await?
    {
        cookies::set(&mut response, &req.parts, cookies::of_user(&req.base, session));
    }
    Ok(response)
}

pub(crate) async fn tokens(req: FileRequest, _: Body) -> HttpResult {
    let tokens: Vec<_> = req.accounts().tokens().await?.iter().map(describe).collect();
    Ok(json::document(&json!({ "tokens": tokens })))
}

pub(crate) async fn make_token(req: FileRequest, body: Body) -> HttpResult {
    let TokenBody { name, expires, grants } = documents::read(&req, body, "token").await?;
    let expires = expires.as_deref().map(expiry).transpose()?;
    let grants = grants.as_ref().map(grant_list).transpose()?;
    let made = req.accounts().make_token(TokenRequest { name, expires, grants }).await?;
    let mut answer = describe(&made.stored);
    answer["token"] = made.token.into();
    answer["s3"] =
        json!({ "access_key_id": made.access_key.id, "secret_access_key": made.access_key.secret });
    Ok(documents::created(&answer))
}

pub(crate) async fn revoke_token(req: FileRequest, _: Body) -> HttpResult {
    req.query.refuse_unknown()?;
    req.accounts().revoke_token(req.path.name()).await?;
    Ok(documents::written(false))
}

pub(crate) async fn sessions(req: FileRequest, _: Body) -> HttpResult {
    let describe = |SessionView { session, created, is_current }| {
        json!({
            "id": session.id,
            "created": time(created),
            "expires": time(session.expires),
            "address": session.address,
            "agent": session.agent,
            "current": is_current,
        })
    };
    let sessions: Vec<_> = req.accounts().sessions().await?.into_iter().map(describe).collect();
    Ok(json::document(&json!({ "sessions": sessions })))
}

pub(crate) async fn end_session(req: FileRequest, _: Body) -> HttpResult {
    req.query.refuse_unknown()?;
    req.accounts().end_session(req.path.name()).await?;
    Ok(documents::written(false))
}

fn describe(token: &AppToken) -> Value {
    json!({
        "id": token.id,
        "name": token.name,
        "created": time(token.created),
        "expires": token.expires.map(time),
        "last_used": token.last_used.map(time),
        "grants": token.grants.as_ref().map(grant_table),
    })
}
