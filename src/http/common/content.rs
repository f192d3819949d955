//! A request's body as a file's content, with all that the request says of it.

use std::sync::{Arc, OnceLock};

use axum::{
    body::Body,
    http::{HeaderMap, StatusCode, Version, header},
};
use futures_util::{StreamExt, stream};
use http_body::Body as _;
use http_body_util::BodyExt;

use super::{FileRequest, Problem, body::body_error, digests, media};
use crate::{ByteStream, Digest, Error, ErrorKind, Expected, Result};

/// Media types of bodies that wrap the content, or patch it.
const WRAPPERS: [&str; 6] = [
    "multipart/form-data",
    "multipart/byteranges",
    "multipart/msdavextprefixencoded",
    "message/byterange",
    "application/partial-upload",
    "application/x-sabredav-partialupdate",
];

const USE_A_HEADER: &str = "a trailer can carry only the SHA-256 of a whole file; \
                            send this digest as a header";

/// What a body is of its file.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum BodyKind {
    WholeFile,
    Append,
}

pub(crate) fn content(
    req: &FileRequest,
    body: Body,
    kind: BodyKind,
) -> Result<(ByteStream, Expected), Problem> {
    let headers = &req.parts.headers;
    require_length(req)?;
    refuse_wrappers(req)?;
    let is_announced = digests::are_announced(headers);
    if is_announced && kind == BodyKind::Append {
        return Err(Problem::bad_request(USE_A_HEADER));
    }
    let may_have_trailers =
        headers.contains_key(header::TRANSFER_ENCODING) || req.parts.version >= Version::HTTP_2;
    let expected = Expected {
        size: size(req, &body, kind)?,
        digests: digests::stated(headers)?,
        late_digest: (may_have_trailers && kind == BodyKind::WholeFile).then(Arc::default),
        expect_continue: headers.contains_key(header::EXPECT),
        ..Expected::default()
    };
    let trailers = Trailers { late_digest: expected.late_digest.clone(), is_announced };
    Ok((trailers.after(body), expected))
}

/// A body that ends in an error if its sender breaks off, or if a digest follows it.
pub(crate) fn byte_stream(body: Body) -> ByteStream {
    Trailers::default().after(body)
}

#[derive(Default)]
struct Trailers {
    late_digest: Option<Arc<OnceLock<Digest>>>,
    is_announced: bool,
}

impl Trailers {
    fn after(self, body: Body) -> ByteStream {
        let chunks = stream::try_unfold((body, self), |(mut body, trailers)| async {
            let frame = body.frame().await.transpose().map_err(body_error)?;
            match frame.map(|frame| frame.into_data()) {
                Some(Ok(data)) => Ok(Some((data, (body, trailers)))),
                Some(Err(last)) => trailers.accept(last.trailers_ref()).map(|()| None),
                None => trailers.accept(None).map(|()| None),
            }
        });
        chunks.boxed()
    }

    /// The other hashes would slow every upload down, for the rare one that wants them afterwards.
    fn accept(&self, fields: Option<&HeaderMap>) -> Result<()> {
        let refusal = |cause: &str| Error::new(ErrorKind::DigestMismatch, cause);
        let stated = digests::stated(fields.into_iter().flatten());
        match (&stated.map_err(|problem| refusal(problem.detail()))?[..], &self.late_digest) {
            ([], _) if self.is_announced => Err(refusal("the announced trailer did not come")),
            ([], _) => Ok(()),
            ([digest @ Digest::Sha256(_)], Some(late)) => {
                late.get_or_init(|| digest.clone());
                Ok(())
            }
            _ => Err(refusal(USE_A_HEADER)),
        }
    }
}

/// hyper takes a request without a length for one without a body, which would empty the file.
/// Only HTTP/1.1 allows that reading, and not if the sender expects 100 Continue.
fn require_length(req: &FileRequest) -> Result<(), Problem> {
    let (version, has) = (req.parts.version, |name| req.parts.headers.contains_key(name));
    let needs_one =
        version == Version::HTTP_10 || version == Version::HTTP_11 && has(header::EXPECT);
    if needs_one && !has(header::CONTENT_LENGTH) && !has(header::TRANSFER_ENCODING) {
        let detail = "the body has no Content-Length; send one, which for an empty file is 0";
        return Err(Problem::new(StatusCode::LENGTH_REQUIRED, detail));
    }
    Ok(())
}

fn refuse_wrappers(req: &FileRequest) -> Result<(), Problem> {
    let essence = media::essence(req.header(header::CONTENT_TYPE)?.unwrap_or_default());
    if WRAPPERS.iter().any(|wrapper| wrapper.eq_ignore_ascii_case(essence)) {
        let detail =
            format!("the body is {essence}; send the file's own bytes, as `curl -T FILE` does");
        return Err(Problem::new(StatusCode::UNSUPPORTED_MEDIA_TYPE, detail));
    }
    Ok(())
}

fn size(req: &FileRequest, body: &Body, kind: BodyKind) -> Result<Option<u64>, Problem> {
    let stated = |name: &str| {
        let bad = |text| Problem::bad_request(format!("{name} is {text:?}, not a length"));
        req.header(name)?.map(|text| text.parse::<u64>().map_err(|_| bad(text))).transpose()
    };
    let of_file = |name| if kind == BodyKind::WholeFile { stated(name) } else { Ok(None) };
    let sizes = [
        body.size_hint().exact(),
        // Finder sends its bodies in chunks, and their length in a header of its own.
        stated("X-Expected-Entity-Length")?,
        of_file("OC-Total-Length")?,
        of_file("Upload-Length")?,
        whole_range_size(req)?,
    ];
    let mut sizes = sizes.into_iter().flatten();
    let size = sizes.next();
    if let (Some(one), Some(other)) = (size, sizes.find(|&other| Some(other) != size)) {
        return Err(Problem::bad_request(format!(
            "the headers give the body two lengths, {one} and {other}"
        )));
    }
    Ok(size)
}

/// `curl -C -` sends a whole file with a range that says so. Any other range is only a part,
/// which must not replace the file.
fn whole_range_size(req: &FileRequest) -> Result<Option<u64>, Problem> {
    let Some(text) = req.header(header::CONTENT_RANGE)? else { return Ok(None) };
    let size = text.rsplit_once('/').and_then(|(_, size)| size.parse::<u64>().ok());
    match size {
        Some(size) if text == format!("bytes 0-{}/{size}", i128::from(size) - 1) => Ok(Some(size)),
        _ => Err(Problem::bad_request(format!(
            "Content-Range is {text:?}, but PUT takes whole files; to add to one, append to it"
        ))),
    }
}
