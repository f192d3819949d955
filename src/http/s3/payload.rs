//! A request's body, held to every digest and checksum that comes with it.

use std::{
    ops::RangeInclusive,
    sync::{Arc, OnceLock},
};

use axum::{
    body::Body,
    http::{StatusCode, Version},
};
use base64::{Engine, engine::general_purpose::STANDARD};
use bytes::Bytes;
use futures_util::{StreamExt, TryStreamExt, stream};
use http_body::Body as _;
use md5::{Digest as _, Md5};
use sha2::Sha256;

use super::{
    checksums::{self, Hasher},
    chunked::{Decoder, Frames},
    errors::{
        access_denied, bad_request, invalid_argument, invalid_request, not_implemented, refusal,
    },
    request::S3Request,
    signature::v4::{CONTENT_SHA256, UNSIGNED_PAYLOAD},
    xml,
};
use crate::{
    ByteStream, Digest, Error, ErrorKind, Expected,
    api::{Algorithm, ObjectChecksums},
    http::common::{self, Problem, byte_stream, declares_encoding},
    memory,
};

/// A list of 10,000 parts with the longest checksum.
const MAX_XML_BYTES: usize = 3 << 20;
/// What a body of XML can come to, as text and as a tree.
const PARSED_GROWTH: usize = 8;

/// A body as it came, or the file in a browser's form.
pub(crate) struct RawBody {
    pub(super) content: ByteStream,
    pub(super) size: Option<u64>,
    /// What the form's policy allows.
    pub(super) sizes: RangeInclusive<u64>,
}

impl RawBody {
    pub(super) fn of(body: Body) -> Self {
        Self { size: body.size_hint().exact(), content: byte_stream(body), sizes: 0..=u64::MAX }
    }
}

/// What the `x-amz-checksum-` headers are of.
#[derive(Clone, Copy)]
pub(super) enum Checksummed {
    /// The body, which gets one of this kind whether it came with one or not.
    Body(Option<Algorithm>),
    /// The object that the request completes.
    Object,
}

pub(super) struct Payload {
    reader: Reader,
    expected: Expected,
}

/// What becomes known of a payload as it is read.
#[derive(Clone, Default)]
pub(super) struct Outcome {
    checksums: Arc<OnceLock<ObjectChecksums>>,
    /// The file system's errors have no room for S3's codes.
    fault: Arc<OnceLock<Problem>>,
}

enum Source {
    Plain(Frames),
    Chunked(Box<Decoder>),
}

struct Reader {
    source: Source,
    received: u64,
    size: Option<u64>,
    sizes: RangeInclusive<u64>,
    md5: Md5,
    stated_md5: Option<[u8; 16]>,
    chosen: Option<Hasher>,
    stated: Option<String>,
    /// The name of the field that the trailer must have.
    trailer: Option<String>,
    outcome: Outcome,
}

impl Payload {
    pub fn new(req: &S3Request, body: RawBody, checksummed: Checksummed) -> Result<Self, Problem> {
        let (head, outcome) = (&req.head, Outcome::default());
        let broke_off = |error: Error| match error.kind() {
            ErrorKind::InvalidInput => bad_request("IncompleteBody", error.to_string()),
            _ => invalid_request(error.to_string()),
        };
        let frames = body.content.map_err(broke_off).fuse().boxed();
        let mode = head.header(CONTENT_SHA256)?.unwrap_or(UNSIGNED_PAYLOAD);
        let chunked = |frames, signer| Source::Chunked(Box::new(Decoder::new(frames, signer)));
        let (source, sha256) = match mode {
            UNSIGNED_PAYLOAD => (Source::Plain(frames), None),
            "STREAMING-UNSIGNED-PAYLOAD-TRAILER" => (chunked(frames, None), None),
            "STREAMING-AWS4-HMAC-SHA256-PAYLOAD" | "STREAMING-AWS4-HMAC-SHA256-PAYLOAD-TRAILER" => {
                let unsigned = || access_denied("signed chunks need a request signed by version 4");
                (chunked(frames, Some(req.chunk_signer.clone().ok_or_else(unsigned)?)), None)
            }
            _ if mode.starts_with("STREAMING-") => {
                return Err(not_implemented(format!("{mode:.80}")));
            }
            _ => {
                let unfit = |_| invalid_argument(format!("{CONTENT_SHA256} is no SHA-256 in hex"));
                (Source::Plain(frames), Some(hex::decode_to_array(mode).map_err(unfit)?))
            }
        };
        let is_chunked = matches!(source, Source::Chunked(_));
        let trailer = head.header("x-amz-trailer")?.map(str::to_ascii_lowercase);
        // Its framing would be stored as if it were the content.
        let looks_chunked = trailer.is_some() || head.has_header("x-amz-decoded-content-length");
        if looks_chunked && !is_chunked {
            return Err(invalid_request(format!("a body in chunks says so in {CONTENT_SHA256}")));
        }
        if head
            .parts
            .headers
            .get_all("transfer-encoding")
            .iter()
            .any(|it| declares_encoding("transfer-encoding", it))
        {
            return Err(not_implemented("this Transfer-Encoding"));
        }
        let size = if is_chunked {
            head.numeric_header("x-amz-decoded-content-length")?
        } else {
            body.size
        };
        let (algorithm, stated) = chosen_checksum(req, trailer.as_deref(), checksummed)?;
        let unfit = || bad_request("InvalidDigest", "Content-MD5 is no MD5 in base64");
        let parse =
            |text| STANDARD.decode(text).ok().and_then(|it| it.try_into().ok()).ok_or_else(unfit);
        let expected = Expected {
            size,
            digests: sha256.map(Digest::Sha256).into_iter().collect(),
            object_checksums: Some(outcome.checksums.clone()),
            expect_continue: head.has_header("expect"),
            ..Expected::default()
        };
        let reader = Reader {
            source,
            received: 0,
            size,
            sizes: body.sizes,
            md5: Md5::new(),
            stated_md5: head.header("content-md5")?.map(parse).transpose()?,
            chosen: algorithm.map(Hasher::new),
            stated,
            trailer,
            outcome,
        };
        Ok(Self { reader, expected })
    }

    /// For a body that is a file's content. Without a length it would pass for an empty one.
    pub fn of_content(
        req: &S3Request,
        body: RawBody,
        wanted: Option<Algorithm>,
    ) -> Result<Self, Problem> {
        let has = |name| req.head.has_header(name);
        if req.head.parts.version < Version::HTTP_2
            && !has("content-length")
            && !has("transfer-encoding")
        {
            let detail = "the body has no Content-Length; send one, which for an empty object is 0";
            return Err(refusal(StatusCode::LENGTH_REQUIRED, "MissingContentLength", detail));
        }
        Self::new(req, body, Checksummed::Body(wanted))
    }

    /// For bytes that the server has read itself.
    pub fn of_copy(content: ByteStream, size: u64, wanted: Option<Algorithm>) -> Self {
        let outcome = Outcome::default();
        let object_checksums = Some(outcome.checksums.clone());
        let reader = Reader {
            source: Source::Plain(content.map_err(Problem::from).boxed()),
            received: 0,
            size: Some(size),
            sizes: 0..=u64::MAX,
            md5: Md5::new(),
            stated_md5: None,
            chosen: wanted.map(Hasher::new),
            stated: None,
            trailer: None,
            outcome,
        };
        Self { reader, expected: Expected { size: Some(size), object_checksums, ..<_>::default() } }
    }

    pub fn size(&self) -> Option<u64> {
        self.expected.size
    }

    pub fn into_stream(self) -> (ByteStream, Expected, Outcome) {
        let outcome = self.reader.outcome.clone();
        let content = stream::try_unfold(Box::new(self.reader), |mut reader| async {
            match reader.next().await {
                Ok(data) => Ok(data.map(|data| (data, reader))),
                Err(fault) => {
                    Err(Error::invalid(reader.outcome.fault.get_or_init(|| fault).detail()))
                }
            }
        });
        (content.boxed(), self.expected, outcome)
    }

    /// `None` if it has more than `limit` bytes.
    pub async fn whole(mut self, limit: usize) -> Result<Option<Vec<u8>>, Problem> {
        let mut whole = Vec::new();
        if self.expected.size.is_some_and(|size| size > limit as u64) {
            return Ok(None);
        }
        while let Some(data) = self.reader.next().await? {
            if whole.len() + data.len() > limit {
                return Ok(None);
            }
            memory::grow_to(PARSED_GROWTH * (whole.len() + data.len()))?;
            whole.extend_from_slice(&data);
        }
        if self
            .expected
            .digests
            .iter()
            .any(|it| *it != Digest::Sha256(Sha256::digest(&whole).into()))
        {
            let detail = format!("the body does not have the digest in {CONTENT_SHA256}");
            return Err(Error::new(ErrorKind::DigestMismatch, detail).into());
        }
        Ok(Some(whole))
    }

    pub async fn text(self) -> Result<String, Problem> {
        let detail = || format!("this request's body may have {MAX_XML_BYTES} bytes at most");
        let whole = self.whole(MAX_XML_BYTES).await?;
        let whole = whole.ok_or_else(|| bad_request("MaxMessageLengthExceeded", detail()))?;
        common::xml::decode(&whole).map_err(|error| xml::malformed(error.to_string()))
    }
}

/// The body of a request that configures something.
pub(super) async fn text(req: &S3Request, body: RawBody) -> Result<String, Problem> {
    Payload::new(req, body, Checksummed::Body(None))?.text().await
}

impl Outcome {
    pub fn explain(&self, error: Error) -> Problem {
        self.fault.get().cloned().unwrap_or_else(|| error.into())
    }

    pub fn checksums(&self) -> Option<&ObjectChecksums> {
        self.checksums.get()
    }
}

/// With its value, unless that is in the trailer or is left to the server.
fn chosen_checksum(
    req: &S3Request,
    trailer: Option<&str>,
    checksummed: Checksummed,
) -> Result<(Option<Algorithm>, Option<String>), Problem> {
    let unknown = || invalid_request("x-amz-trailer must name one checksum");
    let in_trailer =
        trailer.map(|name| checksums::named_by_header(name).ok_or_else(unknown)).transpose()?;
    let Checksummed::Body(wanted) = checksummed else { return Ok((in_trailer, None)) };
    let (in_header, stated) = checksums::stated(&req.head.parts.headers)?.unzip();
    let mut named = vec![in_header, in_trailer, wanted];
    for header in ["x-amz-sdk-checksum-algorithm", checksums::ALGORITHM_HEADER] {
        named.push(req.head.header(header)?.map(checksums::named).transpose()?);
    }
    let mut named = named.into_iter().flatten();
    let algorithm = named.next();
    if let Some((one, other)) = algorithm.zip(named.find(|&other| Some(other) != algorithm)) {
        let (one, other) = (checksums::name(one), checksums::name(other));
        return Err(invalid_request(format!("the checksum is {one}, where {other} is expected")));
    }
    Ok((algorithm, stated))
}

impl Reader {
    async fn next(&mut self) -> Result<Option<Bytes>, Problem> {
        let data = match &mut self.source {
            Source::Plain(frames) => frames.try_next().await?,
            Source::Chunked(decoder) => decoder.next().await?,
        };
        let Some(data) = data else { return self.finish().await.map(|()| None) };
        self.received += data.len() as u64;
        if self.received > *self.sizes.end() {
            return Err(bad_request("EntityTooLarge", "the file is larger than the policy allows"));
        } else if self.size.is_some_and(|size| self.received > size) {
            return Err(wrong_size());
        }
        self.md5.update(&data);
        self.chosen.iter_mut().for_each(|hasher| hasher.update(&data));
        Ok(Some(data))
    }

    async fn finish(&mut self) -> Result<(), Problem> {
        let fields = match &mut self.source {
            Source::Plain(_) => Vec::new(),
            Source::Chunked(decoder) => decoder.trailer().await?,
        };
        if !fields.iter().map(|(name, _)| name).eq(&self.trailer) {
            let detail = "the trailer does not have just the field that x-amz-trailer names";
            return Err(bad_request("MalformedTrailerError", detail));
        } else if self.size.is_some_and(|size| self.received < size) {
            return Err(wrong_size());
        } else if self.received < *self.sizes.start() {
            return Err(bad_request(
                "EntityTooSmall",
                "the file is smaller than the policy allows",
            ));
        }
        let md5: [u8; 16] = self.md5.clone().finalize().into();
        if self.stated_md5.is_some_and(|stated| stated != md5) {
            let detail = "the body does not have the digest in Content-MD5; nothing was changed";
            return Err(bad_request("BadDigest", detail));
        }
        let chosen = self.chosen.take().map(Hasher::finish);
        for stated in self.stated.iter().chain(fields.iter().map(|(_, value)| value)) {
            chosen.iter().try_for_each(|actual| checksums::require_equal(actual, 0, stated))?;
        }
        self.outcome.checksums.get_or_init(|| ObjectChecksums { md5, parts: 0, chosen });
        Ok(())
    }
}

fn wrong_size() -> Problem {
    bad_request("IncompleteBody", "the body does not have the length that was stated")
}
