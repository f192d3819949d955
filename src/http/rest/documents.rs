//! The JSON bodies that describe users, tokens, links and the like.

use std::time::SystemTime;

use axum::{
    body::Body,
    http::{StatusCode, header},
    response::{IntoResponse, Response},
};
use serde::{
    Deserialize, Deserializer,
    de::{DeserializeOwned, Error},
};
use serde_json::Value;

use super::json::{self, JsonTime};
use crate::{
    api::{
        limits::MAX_UNIX_SECONDS,
        time::{parse_rfc3339, system_time},
    },
    env::{Millis, millis},
    http::common::{FileRequest, Problem, read_body},
};

const MAX_BODY_BYTES: usize = 64 * 1024;

/// An empty body is an object without members. `what` is what it should describe.
pub(super) async fn read<T: DeserializeOwned>(
    req: &FileRequest,
    body: Body,
    what: &str,
) -> Result<T, Problem> {
    req.query.refuse_unknown()?;
    let body = read_body(&req.parts.headers, body, MAX_BODY_BYTES).await?;
    let text =
        Some(json::without_bom(&body).trim_ascii()).filter(|it| !it.is_empty()).unwrap_or(b"{}");
    let refusal = |cause: &dyn std::fmt::Display| {
        Problem::bad_request(format!("the body describes no {what}: {cause}"))
    };
    // serde would take an array for the members in their order.
    if !text.starts_with(b"{") {
        return Err(refusal(&"it is no JSON object"));
    }
    serde_json::from_slice(text).map_err(|error| refusal(&error))
}

/// A password. An error does not quote it, as serde's own would.
pub(super) struct Secret(pub String);

impl<'de> Deserialize<'de> for Secret {
    fn deserialize<D: Deserializer<'de>>(from: D) -> Result<Self, D::Error> {
        match Value::deserialize(from)? {
            Value::String(text) => Ok(Self(text)),
            _ => Err(D::Error::custom("a password must be a string")),
        }
    }
}

/// For a member whose `null` differs from its absence.
pub(super) fn given<'de, D: Deserializer<'de>, T: Deserialize<'de>>(
    from: D,
) -> Result<Option<T>, D::Error> {
    T::deserialize(from).map(Some)
}

/// For a document with a secret in it.
pub(super) fn created(document: &Value) -> Response {
    (StatusCode::CREATED, [(header::CACHE_CONTROL, "no-store")], json::document(document))
        .into_response()
}

pub(super) fn written(is_new: bool) -> Response {
    if is_new { StatusCode::CREATED } else { StatusCode::NO_CONTENT }.into_response()
}

pub(super) fn time(millis: Millis) -> JsonTime {
    JsonTime(system_time(millis))
}

/// A time, or a span from now.
pub(crate) fn expiry(text: &str) -> Result<Millis, Problem> {
    let from_now = || SystemTime::now().checked_add(humantime::parse_duration(text).ok()?);
    let since_epoch = parse_rfc3339(text).or_else(from_now).and_then(|time| {
        time.duration_since(SystemTime::UNIX_EPOCH)
            .ok()
            .filter(|it| it.as_secs() <= MAX_UNIX_SECONDS)
    });
    since_epoch.map(millis).ok_or_else(|| {
        Problem::bad_request(format!(
            "expires is {text:?}; use a time such as \"2030-03-05T08:00:00Z\" or a span such as \"7d\""
        ))
    })
}
