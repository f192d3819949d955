//! The headers of tus, but for the metadata.

use axum::{
    body::Body,
    http::{HeaderName, StatusCode, header},
    response::{IntoResponse, Response},
};

use crate::{
    ByteStream, Digest, Expected,
    api::{Upload, UploadKind},
    http::common::{BodyKind, FileRequest, Problem, content, digests, media},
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
pub(super) const CONCAT: HeaderName = HeaderName::from_static("upload-concat");
const EXPIRES: HeaderName = HeaderName::from_static("upload-expires");

pub(super) fn number(req: &FileRequest, name: HeaderName) -> Result<Option<u64>, Problem> {
    let parse = |text: &str| {
        text.parse().ok().filter(|_| !text.starts_with('+')).ok_or_else(|| {
            Problem::bad_request(format!("{name} is {text:?}, not a number of bytes"))
        })
    };
    req.header(&name)?.map(parse).transpose()
}

pub(super) fn kind(req: &FileRequest) -> Result<UploadKind, Problem> {
    let id = |url: &str| url.rsplit_once("/-/uploads/")?.1.parse().ok();
    let kind = match req.header(CONCAT)? {
        None => Some(UploadKind::Sequential),
        Some("partial") => Some(UploadKind::Partial),
        Some(text) => {
            let ids = text
                .strip_prefix("final;")
                .and_then(|urls| urls.split_whitespace().map(id).collect());
            ids.filter(|ids: &Vec<_>| !ids.is_empty()).map(UploadKind::Final)
        }
    };
    kind.ok_or_else(|| {
        Problem::bad_request(
            "Upload-Concat must be partial, or final; and the URLs of partial uploads",
        )
    })
}

pub(super) fn url(req: &FileRequest, id: uuid::Uuid) -> String {
    format!("{}-/uploads/{id}", req.base.root_href())
}

/// The value of `Upload-Concat`.
pub(super) fn concat(req: &FileRequest, kind: &UploadKind) -> Option<String> {
    match kind {
        UploadKind::Partial => Some("partial".to_owned()),
        UploadKind::Final(ids) => {
            Some(format!("final;{}", Vec::from_iter(ids.iter().map(|&id| url(req, id))).join(" ")))
        }
        UploadKind::Sequential | UploadKind::Multipart => None,
    }
}

pub(super) fn is_part(req: &FileRequest) -> Result<bool, Problem> {
    let stated = req.header(header::CONTENT_TYPE)?.unwrap_or_default();
    Ok(media::essence(stated).eq_ignore_ascii_case(PART_TYPE))
}

/// The part in a request's body, and what the request says of it.
pub(super) fn part(req: &FileRequest, body: Body) -> Result<(ByteStream, Expected), Problem> {
    if !is_part(req)? {
        let detail = format!("a part of an upload takes Content-Type: {PART_TYPE}");
        return Err(Problem::new(StatusCode::UNSUPPORTED_MEDIA_TYPE, detail));
    }
    content(req, body, BodyKind::Append)
}

/// The digests in the request that begins an upload: those of its own body, and those of the file.
pub(super) fn first_digests(req: &FileRequest) -> Result<[Vec<Digest>; 2], Problem> {
    let is_of_body = |name: &str| name.contains("content-") || name == "upload-checksum";
    let (of_body, of_file): (Vec<_>, Vec<_>) =
        req.parts.headers.iter().partition(|(name, _)| is_of_body(name.as_str()));
    Ok([digests::stated(of_body)?, digests::stated(of_file)?])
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
