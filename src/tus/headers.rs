//! The headers of tus, but for the metadata.

use axum::{
    body::Body,
    http::{HeaderName, StatusCode, header},
    response::{IntoResponse, Response},
};
use base64::{Engine, engine::general_purpose::STANDARD_PAD_INDIFFERENT};
use http_body::Body as _;

use crate::{
    Digest, Expected,
    http::{Call, Problem, refuse_codings},
    service::Upload,
};

pub(super) const VERSION: &str = "1.0.0";
pub(super) const CHECKSUMS: &str = "sha1,sha256,sha512,md5";
const PART_TYPE: &str = "application/offset+octet-stream";

pub(super) const RESUMABLE: HeaderName = HeaderName::from_static("tus-resumable");
pub(super) const VERSIONS: HeaderName = HeaderName::from_static("tus-version");
pub(super) const OFFSET: HeaderName = HeaderName::from_static("upload-offset");
pub(super) const LENGTH: HeaderName = HeaderName::from_static("upload-length");
pub(super) const DEFER_LENGTH: HeaderName = HeaderName::from_static("upload-defer-length");
pub(super) const METADATA: HeaderName = HeaderName::from_static("upload-metadata");
const EXPIRES: HeaderName = HeaderName::from_static("upload-expires");

pub(super) fn number(call: &Call, name: HeaderName) -> Result<Option<u64>, Problem> {
    let parse = |text: &str| {
        text.parse().ok().filter(|_| !text.starts_with('+')).ok_or_else(|| {
            Problem::bad_request(format!("{name} is {text:?}, not a number of bytes"))
        })
    };
    call.header(&name)?.map(parse).transpose()
}

pub(super) fn is_part(call: &Call) -> Result<bool, Problem> {
    let stated = call.header(header::CONTENT_TYPE)?.unwrap_or_default();
    Ok(stated.split(';').next().is_some_and(|it| it.trim().eq_ignore_ascii_case(PART_TYPE)))
}

/// What a request says of the part in its body.
pub(super) fn expected(call: &Call, body: &Body) -> Result<Expected, Problem> {
    if !is_part(call)? {
        let detail = format!("a part of an upload takes Content-Type: {PART_TYPE}");
        return Err(Problem::new(StatusCode::UNSUPPORTED_MEDIA_TYPE, detail));
    }
    refuse_codings(call)?;
    let trailers = call.header(header::TRAILER)?.unwrap_or_default();
    if trailers.to_ascii_lowercase().contains("upload-checksum") {
        return Err(Problem::bad_request("send Upload-Checksum as a header, not as a trailer"));
    }
    let digest = call.header("upload-checksum")?.map(checksum).transpose()?;
    let digests = digest.into_iter().collect();
    Ok(Expected { size: body.size_hint().exact(), digests, ..Expected::default() })
}

fn checksum(text: &str) -> Result<Digest, Problem> {
    let parse = || {
        let (algorithm, value) = text.split_once(' ')?;
        let value = STANDARD_PAD_INDIFFERENT.decode(value.trim()).ok()?;
        match &*algorithm.to_ascii_lowercase() {
            "sha1" => value.try_into().ok().map(Digest::Sha1),
            "sha256" => value.try_into().ok().map(Digest::Sha256),
            "sha512" => value.try_into().ok().map(Digest::Sha512),
            "md5" => value.try_into().ok().map(Digest::Md5),
            _ => None,
        }
    };
    parse().ok_or_else(|| {
        Problem::bad_request(format!(
            "Upload-Checksum is {text:?}; write one of {CHECKSUMS}, a space, and the digest in base64"
        ))
    })
}

/// An answer that tells how far an upload has come.
pub(super) fn progress(status: StatusCode, upload: &Upload) -> Response {
    let headers = [
        (OFFSET, upload.offset.to_string()),
        (EXPIRES, httpdate::fmt_http_date(upload.expires)),
        (header::CACHE_CONTROL, "no-store".to_owned()),
    ];
    (status, headers).into_response()
}
