//! PATCH: a JSON merge patch (RFC 7396) of an entry's metadata.

use axum::{
    body::Body,
    http::{HeaderName, HeaderValue, StatusCode, header},
};
use mime_guess::Mime;
use serde_json::{Map, Value};

use super::{json, rules};
use crate::{
    Patch,
    api::time::{is_in_range, parse_rfc3339},
    http::common::{FileRequest, HttpResult, Problem, read_body},
};

const MAX_PATCH_BYTES: usize = 256 * 1024;
const MERGE_PATCH: &str = "application/merge-patch+json";

pub(crate) async fn patch(req: FileRequest, body: Body) -> HttpResult {
    req.query.refuse_unknown()?;
    require_json(&req)?;
    let conditions = req.conditions()?;
    let patch = Patch {
        conditions,
        ..parse(&read_body(&req.parts.headers, body, MAX_PATCH_BYTES).await?)?
    };
    let is_dry_run = req.query.flag("dry_run")?;
    // Counted first, since the removing begins as soon as the rules are set.
    let removes = match is_dry_run || patch.rules.can_remove() {
        true => Some(Box::pin(req.files.removal(&req.path, patch.rules)).await?),
        false => None,
    };
    let entry = match is_dry_run {
        true => req.files.stat(&req.path).await?,
        false => req.files.update(&req.path, patch).await?,
    };
    Ok(json::patched(&entry, removes))
}

fn require_json(req: &FileRequest) -> Result<(), Problem> {
    // The last is what `curl -d` says of any body.
    let accepted = [MERGE_PATCH, "application/json", "application/x-www-form-urlencoded"];
    let stated = req.header(header::CONTENT_TYPE)?.unwrap_or(MERGE_PATCH);
    if stated.parse().is_ok_and(|stated: Mime| accepted.contains(&stated.essence_str())) {
        return Ok(());
    }
    let detail = format!("PATCH takes {MERGE_PATCH}, not {stated:?}");
    Err(Problem::new(StatusCode::UNSUPPORTED_MEDIA_TYPE, detail).with_header(
        HeaderName::from_static("accept-patch"),
        HeaderValue::from_static(MERGE_PATCH),
    ))
}

fn parse(body: &[u8]) -> Result<Patch, Problem> {
    let body = json::without_bom(body);
    let members: Map<String, Value> = serde_json::from_slice(body).map_err(|error| {
        Problem::bad_request(format!("the body is not a JSON object in UTF-8: {error}"))
    })?;
    let mut patch = Patch::default();
    for (name, value) in members {
        set(&mut patch, &name, value)
            .map_err(|rule| Problem::bad_request(format!("the member {name:?} {rule}")))?;
    }
    Ok(patch)
}

/// An error is the rule that the member breaks.
fn set(patch: &mut Patch, name: &str, value: Value) -> Result<(), &'static str> {
    match (name, value) {
        ("owner", value) => patch.owner = Some(line(value)?),
        ("group", value) => patch.group = Some(line(value)?),
        ("hidden", Value::Bool(hidden)) => patch.hidden = Some(hidden),
        ("hidden", Value::Null) => patch.hidden = Some(false),
        ("hidden", _) => return Err("must be true or false"),
        ("modified", value) => {
            let rule = "must be a time from 1601 on, such as \"2026-03-05T08:00:00Z\"";
            let time = value.as_str().and_then(parse_rfc3339).filter(|&time| is_in_range(time));
            patch.modified = Some(time.ok_or(rule)?);
        }
        ("content_type", value) => {
            let stated = line(value)?;
            if stated.as_ref().is_some_and(|text| text.parse::<Mime>().is_err()) {
                return Err("must be a media type, such as \"text/plain\"");
            }
            patch.content_type = Some(stated);
        }
        ("rules", value) => patch.rules = rules::parse(value)?,
        ("attributes", Value::Null) => patch.clear_attributes = true,
        ("attributes", value) => {
            patch.attributes = serde_json::from_value(value)
                .map_err(|_| "must be an object whose values are strings or null")?;
        }
        _ => {
            return Err("cannot be set; those that can are owner, group, hidden, modified, \
                        content_type, attributes and rules");
        }
    }
    Ok(())
}

fn line(value: Value) -> Result<Option<String>, &'static str> {
    match value {
        Value::Null => Ok(None),
        Value::String(text) if !text.contains(char::is_control) => Ok(Some(text)),
        _ => Err("must be one line of text, or null"),
    }
}
