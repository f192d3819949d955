//! Hadoop's delegation token, the one credential that the Java client can send.
//!
//! Hadoop's form is four fields in base64, each after its length: identifier, password, kind and
//! service. The password is signed for the user's token, so no replica has anything to remember.

use std::{collections::BTreeSet, time::Duration};

use axum::http::{HeaderValue, header, request::Parts};
use base64::{
    Engine,
    engine::general_purpose::{URL_SAFE_NO_PAD, URL_SAFE_PAD_INDIFFERENT},
};
use serde_json::json;

use super::{HdfsRequest, Parameters, reply};
use crate::{
    Error, ErrorKind, Path,
    auth::Delegation,
    http::common::{HttpResult, Problem},
};

/// The first byte of a length of one byte, and of two. One below 128 needs none.
const ONE_BYTE: u8 = 0x8f;
const TWO_BYTES: u8 = 0x8e;

const WHOLE_PORT: &str = "webhdfs";
/// A client sends its content at once.
const CREATE_SPAN: Duration = Duration::from_secs(15 * 60);
/// A stream keeps its URL for all its seeks or appends.
const STREAM_SPAN: Duration = Duration::from_secs(24 * 3600);

/// Puts what `delegation` holds, bare or in Hadoop's form, where authentication looks for credentials.
pub(crate) fn apply_delegation(
    parameters: &Parameters,
    path: &Path,
    request: &mut Parts,
) -> Result<(), Problem> {
    let Some(given) = given(parameters) else { return Ok(()) };
    let token = password(given).unwrap_or_else(|| given.into());
    // A first step would hand out a fresh token.
    let is_second_step = parameters.flag("data")?;
    let scopes = || {
        let own = is_second_step.then(|| scope(path, parameters.pairs()));
        own.into_iter().chain([WHOLE_PORT.to_owned()]).collect()
    };
    if let Some(delegation) = Delegation::new(&token, scopes) {
        request.extensions.insert(delegation);
        return Ok(());
    }
    let value = HeaderValue::from_bytes(&[b"Bearer ", &token[..]].concat())
        .map_err(|_| Problem::bad_request("the parameter delegation holds no token"))?;
    request.headers.entry(header::AUTHORIZATION).or_insert(value);
    Ok(())
}

/// Some clients add their own token to a URL that has one.
fn given(parameters: &Parameters) -> Option<&str> {
    parameters.pairs().filter(|(name, _)| *name == "delegation").last().map(|(_, token)| token)
}

/// For a caller whose token was in the URL, one that is good only for the request with `pairs`.
pub(super) fn for_second_step(hdfs: &HdfsRequest, pairs: &[(&str, &str)]) -> Option<String> {
    given(&hdfs.parameters)?;
    let creates = |(name, op): &(&str, &str)| *name == "op" && op.eq_ignore_ascii_case("CREATE");
    let span = if pairs.iter().any(creates) { CREATE_SPAN } else { STREAM_SPAN };
    hdfs.req.principal.delegate(&scope(&hdfs.req.path, pairs.iter().copied()), span)
}

/// All of a second step that its client does not vary.
fn scope<'a>(path: &Path, pairs: impl Iterator<Item = (&'a str, &'a str)>) -> String {
    const FREE: [&str; 6] = ["data", "delegation", "offset", "length", "buffersize", "user.name"];
    let fixed: BTreeSet<_> = pairs.filter(|(name, _)| !FREE.contains(name)).collect();
    json!([path, fixed]).to_string()
}

/// One that is good on this port for as long as the caller's own token, and does not give that away.
pub(super) fn issue(hdfs: &HdfsRequest) -> HttpResult {
    let HdfsRequest { req, parameters, access, .. } = hdfs;
    if !access.has_users() {
        return reply(json!({ "Token": null }));
    }
    let credentials = req.header(header::AUTHORIZATION)?.and_then(|it| it.split_once(' '));
    let by_token = credentials.is_none_or(|(scheme, _)| scheme.eq_ignore_ascii_case("bearer"));
    let principal = Some(&req.principal).filter(|_| by_token);
    let Some(token) = principal.and_then(|principal| principal.delegate(WHOLE_PORT, Duration::MAX))
    else {
        let message = "ask with Authorization: Bearer and a token that this server knows";
        return Err(Error::new(ErrorKind::Denied, message).into());
    };
    let kind = if hdfs.is_https() { "SWEBHDFS delegation" } else { "WEBHDFS delegation" };
    let authority = hdfs.authority()?;
    let service = parameters.text("service")?.unwrap_or(authority.as_str());
    let wrapped = encode(["", &token, kind, service])
        .ok_or_else(|| Problem::bad_request("the token or its service is too long"))?;
    reply(json!({ "Token": { "urlString": wrapped } }))
}

fn encode(fields: [&str; 4]) -> Option<String> {
    let mut bytes = Vec::new();
    for field in fields {
        match u16::try_from(field.len()).ok()?.to_be_bytes() {
            [0, low @ ..0x80] => bytes.push(low),
            [0, low] => bytes.extend([ONE_BYTE, low]),
            [high, low] => bytes.extend([TWO_BYTES, high, low]),
        }
        bytes.extend(field.as_bytes());
    }
    Some(URL_SAFE_NO_PAD.encode(bytes))
}

/// `None` unless `text` is in Hadoop's form.
fn password(text: &str) -> Option<Vec<u8>> {
    let bytes = URL_SAFE_PAD_INDIFFERENT.decode(text).ok()?;
    let mut rest = &bytes[..];
    let mut field = || {
        let (length, after) = match rest {
            [ONE_BYTE, low, after @ ..] => ([0, *low], after),
            [TWO_BYTES, high, low, after @ ..] => ([*high, *low], after),
            [low @ ..0x80, after @ ..] => ([0, *low], after),
            _ => return None,
        };
        let (field, after) = after.split_at_checked(u16::from_be_bytes(length).into())?;
        rest = after;
        Some(field)
    };
    let [_, password, _, _] = [field()?, field()?, field()?, field()?];
    rest.is_empty().then(|| password.to_vec())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_token_of_any_length_comes_back_unless_it_is_cut_short() {
        for length in [1, 127, 128, 255, 256, 65_535] {
            let token = "t".repeat(length);
            let wrapped = encode(["", &token, "kind", &token]).unwrap();
            assert_eq!(password(&wrapped).unwrap(), token.as_bytes());
            assert_eq!(password(&wrapped[..wrapped.len() - 4]), None);
        }
    }
}
