//! Signature version 4, in a header or in a presigned URL.

use std::time::{Duration, SystemTime};

use axum::http::header;
use percent_encoding::percent_decode_str;
use sha2::{Digest, Sha256};

use super::{MAX_SKEW, Scope, Signature, expired, require_recent, undated};
use crate::{
    api::time::parse_http_date,
    http::{
        common::{Problem, percent_encode},
        s3::{
            errors::{access_denied, bad_request, invalid_argument, invalid_request},
            head::Head,
            key::encode_key,
        },
    },
};

pub const ALGORITHM: &str = "AWS4-HMAC-SHA256";
pub const OPTIONS: [&str; 6] = [
    "X-Amz-Algorithm",
    "X-Amz-Credential",
    "X-Amz-Date",
    "X-Amz-Expires",
    "X-Amz-SignedHeaders",
    "X-Amz-Signature",
];
pub const CONTENT_SHA256: &str = "x-amz-content-sha256";
pub const UNSIGNED_PAYLOAD: &str = "UNSIGNED-PAYLOAD";
const MAX_EXPIRES: u64 = 7 * 24 * 3600;
const TIME_FORMAT: &str = "%Y%m%dT%H%M%SZ";

/// What either form states.
struct Stated<'a> {
    credential: &'a str,
    time: String,
    signed_headers: &'a str,
    signature: &'a str,
    payload: &'a str,
}

/// `None` if the request has no signature of this version.
pub fn read(head: &Head) -> Result<Option<Signature>, Problem> {
    let authorization = head.header("authorization")?.filter(|text| !text.is_empty());
    let is_presigned = OPTIONS.iter().any(|name| head.option(name).is_some());
    let stated = match (authorization, is_presigned) {
        (Some(_), true) => return Err(invalid_argument("sign a request in one way only")),
        (None, true) => in_query(head)?,
        (Some(text), false) if text.starts_with(ALGORITHM) => in_header(head, text)?,
        _ => return Ok(None),
    };
    let (access_key_id, scope) = split_credential(stated.credential, &stated.time)?;
    let rest = canonical_rest(head, &stated)?;
    let sent = head.parts.uri.path();
    let mut paths = vec![encode_key(&percent_decode_str(sent).decode_utf8_lossy())];
    paths.extend((paths[0] != sent).then(|| sent.to_owned()));
    let text = |path| {
        let request = Sha256::new_with_prefix(format!("{}\n{path}\n", head.parts.method));
        let hash = hex::encode(request.chain_update(&rest).finalize());
        format!("{ALGORITHM}\n{}\n{}\n{hash}", scope.time, scope.text)
    };
    let (texts, stated) = (paths.into_iter().map(text).collect(), stated.signature.to_owned());
    Ok(Some(Signature { access_key_id, stated, texts, scope: Some(scope) }))
}

/// Any region will do.
pub(super) fn split_credential(credential: &str, time: &str) -> Result<(String, Scope), Problem> {
    let (id, scope) = credential.split_once('/').unwrap_or_default();
    match scope.split('/').collect::<Vec<_>>()[..] {
        [day, _, "s3", "aws4_request"] if time.get(..8) == Some(day) => {
            Ok((id.to_owned(), Scope { time: time.to_owned(), text: scope.to_owned() }))
        }
        _ => Err(malformed(
            "the credential must be KEY/DAY/REGION/s3/aws4_request, with the request's day",
        )),
    }
}

fn in_header<'a>(head: &'a Head, authorization: &'a str) -> Result<Stated<'a>, Problem> {
    let part = |name: &str| {
        let mut parts = authorization[ALGORITHM.len()..].split(',').map(str::trim);
        let found = parts.find_map(|part| part.strip_prefix(name)?.strip_prefix('='));
        found.ok_or_else(|| malformed(format!("the Authorization header has no {name}")))
    };
    let (credential, signed_headers) = (part("Credential")?, part("SignedHeaders")?);
    let date = head.header("x-amz-date")?.or(head.header("date")?).ok_or_else(undated)?;
    let time = parse_time(date).or_else(|| parse_http_date(date)).ok_or_else(undated)?;
    require_recent(time)?;
    let time = jiff::Timestamp::try_from(time).map_err(|_| undated())?.strftime(TIME_FORMAT);
    let has_body = head.has_header("transfer-encoding")
        || head.header("content-length")?.is_some_and(|length| length != "0");
    let payload = match head.header(CONTENT_SHA256)? {
        Some(payload) => payload,
        // Older versions of curl leave it out. The digest is that of nothing.
        None if !has_body && head.parts.method.is_safe() => {
            "e3b0c44298fc1c149afbf4c8996fb92427ae41e4649b934ca495991b7852b855"
        }
        None => {
            return Err(invalid_request(format!(
                "a signed write needs the header {CONTENT_SHA256}"
            )));
        }
    };
    let (time, signature) = (time.to_string(), part("Signature")?);
    Ok(Stated { credential, time, signed_headers, signature, payload })
}

fn in_query(head: &Head) -> Result<Stated<'_>, Problem> {
    let unfit = |detail: String| bad_request("AuthorizationQueryParametersError", detail);
    let [
        Some(ALGORITHM),
        Some(credential),
        Some(time),
        Some(expires),
        Some(signed_headers),
        Some(signature),
    ] = OPTIONS.map(|name| head.option(name))
    else {
        return Err(unfit(format!(
            "a presigned URL needs {}, and {ALGORITHM}",
            OPTIONS.join(", ")
        )));
    };
    let start = parse_time(time).ok_or_else(|| unfit("X-Amz-Date is malformed".to_owned()))?;
    let span = expires.parse().ok().filter(|&seconds| seconds <= MAX_EXPIRES);
    let span =
        span.ok_or_else(|| unfit(format!("X-Amz-Expires must be 0 to {MAX_EXPIRES} seconds")))?;
    let now = SystemTime::now();
    if start > now + MAX_SKEW {
        return Err(access_denied("Request is not valid yet"));
    } else if now >= start + Duration::from_secs(span) {
        return Err(expired());
    }
    let in_query = head.query.iter().find(|(name, _)| name.eq_ignore_ascii_case(CONTENT_SHA256));
    let is_signed = signed_headers.split(';').any(|name| name == CONTENT_SHA256);
    let payload =
        in_query.map(|(_, value)| &**value).or(head.header(CONTENT_SHA256)?.filter(|_| is_signed));
    let (time, payload) = (time.to_owned(), payload.unwrap_or(UNSIGNED_PAYLOAD));
    Ok(Stated { credential, time, signed_headers, signature, payload })
}

/// The canonical request after its path.
fn canonical_rest(head: &Head, stated: &Stated) -> Result<Vec<u8>, Problem> {
    let (headers, signed) = (&head.parts.headers, Vec::from_iter(stated.signed_headers.split(';')));
    // Or a URL for one upload would, with x-amz-copy-source, read whatever its signer may.
    let mut needed =
        headers.keys().map(|name| name.as_str()).filter(|name| name.starts_with("x-amz-"));
    let unsigned = needed.find(|name| *name != CONTENT_SHA256 && !signed.contains(name));
    if let Some(name) = unsigned.or((!signed.contains(&"host")).then_some("host")) {
        return Err(access_denied(format!("the header {name} is not signed")));
    }
    let options = head.query.iter().filter(|(name, _)| name != "X-Amz-Signature");
    let encode = |text| percent_encode(text).to_string();
    let mut options: Vec<_> = options.map(|(name, value)| (encode(name), encode(value))).collect();
    options.sort();
    let options: Vec<_> = options.iter().map(|(name, value)| format!("{name}={value}")).collect();
    let mut text = (options.join("&") + "\n").into_bytes();
    if !signed.is_sorted_by(|one, next| one < next)
        || stated.signed_headers.contains(char::is_uppercase)
    {
        return Err(malformed(
            "SignedHeaders must be in lower case and in order, and name each header once",
        ));
    }
    for name in signed {
        let mut values: Vec<_> =
            headers.get_all(name).iter().map(|it| squeezed(it.as_bytes())).collect();
        if name == header::HOST && values.is_empty() {
            values.extend(head.parts.uri.authority().map(|it| it.as_str().into()));
        }
        text.extend([name.as_bytes(), b":", &values.join(&b','), b"\n"].concat());
    }
    text.extend(format!("\n{}\n{}", stated.signed_headers, stated.payload).bytes());
    Ok(text)
}

fn squeezed(value: &[u8]) -> Vec<u8> {
    let words = value.split(u8::is_ascii_whitespace).filter(|word| !word.is_empty());
    words.collect::<Vec<_>>().join(&b' ')
}

fn parse_time(text: &str) -> Option<SystemTime> {
    let time = jiff::civil::DateTime::strptime(TIME_FORMAT, text).ok()?;
    jiff::tz::Offset::UTC.to_timestamp(time).ok()?.try_into().ok()
}

fn malformed(detail: impl Into<String>) -> Problem {
    bad_request("AuthorizationHeaderMalformed", detail)
}
