//! `/-/hooks`.

use axum::body::Body;
use serde::Deserialize;
use serde_json::{Value, json};

use super::{documents, json};
use crate::{
    api::{Hook, HookState, Op},
    auth::NewHook,
    http::common::{FileRequest, HttpResult},
};

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct HookBody {
    path: String,
    url: String,
    ops: Option<Vec<Op>>,
}

pub(crate) async fn list(req: &FileRequest) -> HttpResult {
    let hooks = req.accounts().hooks().await?;
    let hooks = Vec::from_iter(hooks.iter().map(|(hook, state)| describe(hook, state)));
    Ok(json::document(&json!({ "hooks": hooks })))
}

pub(crate) async fn create(req: FileRequest, body: Body) -> HttpResult {
    let HookBody { path, url, ops } = documents::read(&req, body, "hook").await?;
    let NewHook { hook, secret } = req.accounts().make_hook(path.parse()?, &url, ops).await?;
    let mut document = describe(&hook, &HookState::default());
    document["secret"] = secret.into();
    Ok(documents::created(&document))
}

pub(crate) async fn delete(req: FileRequest, _: Body) -> HttpResult {
    req.query.refuse_unknown()?;
    req.accounts().delete_hook(req.path.name()).await?;
    Ok(documents::written(false))
}

pub(crate) async fn test(req: FileRequest, _: Body) -> HttpResult {
    req.query.refuse_unknown()?;
    let error = req.accounts().test_hook(req.path.names().next().unwrap_or_default()).await?;
    Ok(json::document(&json!({ "delivered": error.is_none(), "error": error })))
}

pub(crate) fn state_word(state: &HookState) -> &'static str {
    match state.failures {
        _ if state.is_disabled => "disabled",
        0 => "ok",
        _ => "failing",
    }
}

/// Without its password.
pub(crate) fn shown_url(hook: &Hook) -> String {
    let Ok(mut url) = url::Url::parse(&hook.url) else { return String::new() };
    _ = url.set_password(url.password().map(|_| "hidden"));
    url.into()
}

fn describe(hook: &Hook, state: &HookState) -> Value {
    let is_waiting = state.failures > 0 && !state.is_disabled && state.next_attempt > 0;
    json!({
        "id": hook.id,
        "path": hook.path,
        "url": shown_url(hook),
        "ops": hook.ops,
        "creator": hook.creator,
        "created": documents::time(hook.created),
        "state": state_word(state),
        "failures": state.failures,
        "last_success": state.last_success.map(documents::time),
        "last_failure": state.last_error.as_ref().map(|it| documents::time(it.0)),
        "last_error": state.last_error.as_ref().map(|it| &it.1),
        "next_attempt": is_waiting.then(|| documents::time(state.next_attempt)),
    })
}
