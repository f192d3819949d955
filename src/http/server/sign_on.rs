//! Signing in by the identity provider.

use std::time::Duration;

use axum::{
    http::{HeaderValue, StatusCode, header, request::Parts},
    response::{IntoResponse, Redirect, Response},
};

use super::{
    context::FORM_CHALLENGE,
    sign_in::ReturnUrl,
    state::{AppState, PublicRequest},
};
use crate::{
    ErrorKind,
    auth::{AuthError, Callback, FLOW_LIFETIME, SignOn},
    http::common::{HttpResult, Query, auth_request, cookies, own_origin},
};

pub(super) const CALLBACK_OPTIONS: [&str; 4] = ["code", "state", "error", "iss"];
/// It must fit into a cookie.
const MAX_NEXT_BYTES: usize = 2000;

pub(super) async fn start(PublicRequest { state, parts, .. }: PublicRequest) -> HttpResult {
    let query = Query::parse(parts.uri.query(), &["next"]);
    let next =
        ReturnUrl::parse(&state, query.value("next")?.filter(|it| it.len() <= MAX_NEXT_BYTES));
    let next = if next.secret.is_some() { ReturnUrl::parse(&state, None) } else { next };
    state.wait_for_store().await?;
    let callback = format!("{}{}", own_origin(&parts), callback_path(&state));
    let outcome = state.access.begin_sign_on(callback, next.href.clone()).await;
    respond(&state, &parts, &next, outcome).await
}

pub(super) async fn callback(PublicRequest { state, parts, .. }: PublicRequest) -> HttpResult {
    let query = Query::parse(parts.uri.query(), &CALLBACK_OPTIONS);
    let flow = query.value("state")?.unwrap_or_default();
    let callback = Callback {
        cookie: cookies::get(&parts.headers, &cookie_name(flow)),
        state: flow,
        code: query.value("code")?.ok_or(query.value("error")?.unwrap_or("it sent no code")),
        issuer: query.value("iss")?,
    };
    state.wait_for_store().await?;
    let outcome = state.access.finish_sign_on(callback).await;
    if let Err(error) = &outcome {
        state.access.record_refusal(None, auth_request(&parts)?.client, error);
    }
    let mut response = respond(&state, &parts, &ReturnUrl::parse(&state, None), outcome).await?;
    set_flow(&mut response, &state, &parts, flow, (String::new(), Duration::ZERO));
    Ok(response)
}

/// A failure leads back to the form, which goes on to `next`.
async fn respond(
    state: &AppState,
    request: &Parts,
    next: &ReturnUrl,
    outcome: Result<SignOn, AuthError>,
) -> HttpResult {
    let (status, cause) = match outcome {
        Ok(SignOn::Redirect { url, state: flow, cookie }) => {
            let uncached = [(header::CACHE_CONTROL, HeaderValue::from_static("no-store"))];
            let mut response = (uncached, Redirect::to(&url)).into_response();
            set_flow(&mut response, state, request, &flow, (cookie, FLOW_LIFETIME));
            return Ok(response);
        }
        Ok(SignOn::SignedIn { principal, next }) => {
            return ReturnUrl::parse(state, Some(&next)).enter(state, request, &principal).await;
        }
        Err(AuthError::Failed(error)) if error.kind() == ErrorKind::Unavailable => {
            tracing::warn!(%error, "a sign-in by the identity provider failed");
            (StatusCode::SERVICE_UNAVAILABLE, error.to_string())
        }
        Err(AuthError::Failed(error)) => return Err(error.into()),
        Err(AuthError::Rejected(cause)) => (StatusCode::UNAUTHORIZED, cause),
        Err(_) => (StatusCode::UNAUTHORIZED, "your account here is disabled".to_owned()),
    };
    let page = next.page(state, "", Some(&format!("Single sign-on failed: {cause}.")))?;
    let challenge = (status == StatusCode::UNAUTHORIZED)
        .then_some([(header::WWW_AUTHENTICATE, FORM_CHALLENGE)]);
    Ok((status, challenge, page).into_response())
}

fn set_flow(
    response: &mut Response,
    state: &AppState,
    request: &Parts,
    flow: &str,
    (value, span): (String, Duration),
) {
    let cookie = cookies::private(&cookie_name(flow), value, &callback_path(state), span);
    cookies::set(response, request, cookie);
}

/// Each tab's sign-in has its own.
fn cookie_name(flow: &str) -> String {
    format!("cassdav_oidc_{}", hex::encode(&flow.as_bytes()[..flow.len().min(4)]))
}

fn callback_path(state: &AppState) -> String {
    format!("{}-/oidc/callback", state.base.root_href())
}
