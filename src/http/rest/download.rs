//! A file's bytes, with conditions and ranges.

use std::ops::Range;

use axum::{
    http::{HeaderMap, HeaderName, HeaderValue, Method, StatusCode, header},
    response::Response,
};
use bytes::Bytes;
use futures_util::{StreamExt, TryStreamExt, future::ready, stream};

use crate::{
    ByteStream, Entry, File,
    http::common::{
        FileRequest, HttpResult, Problem, content_body, dates, digests, header_value, media,
        ranges::{self, content_range},
        tags,
    },
};

pub(super) async fn respond(req: &FileRequest, file: &File) -> HttpResult {
    let entry = &file.entry;
    let mut response = Response::default();
    let headers = response.headers_mut();
    headers.reserve(12);
    headers.insert(header::ETAG, header_value(tags::quoted(entry)));
    headers.insert(header::LAST_MODIFIED, header_value(dates::format(entry.modified).to_string()));
    // `no-transform`, since a proxy that compresses breaks the ETag and the digest.
    let caching = HeaderValue::from_static("private, no-cache, no-transform");
    headers.insert(header::CACHE_CONTROL, caching);
    // In the order of RFC 9110, section 13.2.2.
    req.require_unchanged(entry).await?;
    if req.is_cached(entry).await? {
        // Left out, it would be given as 0, which a cache may take for the file's length.
        headers.insert(header::CONTENT_LENGTH, entry.size.into());
        *response.status_mut() = StatusCode::NOT_MODIFIED;
        return Ok(response);
    }

    let ranges = requested_ranges(req, entry).await?;
    let is_whole = ranges.is_empty() && req.parts.method != Method::HEAD;
    let mut whole = is_whole.then(|| file.read_all());
    let media_type = media::content_type(entry);
    let first_bytes = match (entry.size > 0 && media::lacks_charset(entry, media_type), &mut whole)
    {
        (false, _) => None,
        (true, Some(content)) => content.try_next().await?,
        (true, None) => file.read(0..media::SNIFF_BYTES as u64).try_next().await?,
    };
    let media_type =
        media::with_charset(entry, media_type, first_bytes.as_deref().unwrap_or_default());
    describe(entry, &media_type, headers);

    let (length, content) = match &*ranges {
        [] => match first_bytes {
            Some(first_bytes) => {
                (entry.size, whole.map(|rest| once(first_bytes).chain(rest).boxed()))
            }
            None => (entry.size, whole),
        },
        [range] => {
            headers.insert(header::CONTENT_RANGE, header_value(content_range(range, entry.size)));
            (range.end - range.start, Some(file.read(range.clone())))
        }
        _ => {
            let (length, content) =
                Box::pin(multipart(file, &media_type, &ranges, headers)).await?;
            (length, Some(content))
        }
    };
    headers.insert(header::CONTENT_LENGTH, length.into());
    if let Some(content) = content {
        *response.body_mut() = content_body(entry, content, length).await?;
    }
    if !ranges.is_empty() {
        *response.status_mut() = StatusCode::PARTIAL_CONTENT;
    }
    Ok(response)
}

fn describe(entry: &Entry, media_type: &str, headers: &mut HeaderMap) {
    headers.extend(HeaderValue::from_str(media_type).map(|value| (header::CONTENT_TYPE, value)));
    if !media::is_inert(media_type) {
        headers.insert(header::CONTENT_SECURITY_POLICY, HeaderValue::from_static("sandbox"));
    }
    headers.insert(header::CONTENT_DISPOSITION, media::disposition("inline", entry.path.name()));
    headers.insert(header::ACCEPT_RANGES, HeaderValue::from_static("bytes"));
    if let Some(sha256) = &entry.sha256 {
        const REPR_DIGEST: HeaderName = HeaderName::from_static("repr-digest");
        headers.insert(REPR_DIGEST, header_value(digests::field(sha256)));
    }
}

async fn requested_ranges(req: &FileRequest, entry: &Entry) -> Result<Vec<Range<u64>>, Problem> {
    let Some(ranges) = req.header(header::RANGE)? else { return Ok(Vec::new()) };
    if req.parts.method != Method::GET || !req.is_resumable(entry).await? {
        return Ok(Vec::new());
    }
    ranges::select(ranges, entry.size).map_err(|detail| {
        Problem::new(StatusCode::RANGE_NOT_SATISFIABLE, detail)
            .with_header(header::CONTENT_RANGE, header_value(format!("bytes */{}", entry.size)))
    })
}

/// Several ranges as `multipart/byteranges`, and the length of that.
async fn multipart(
    file: &File,
    part_type: &str,
    ranges: &[Range<u64>],
    headers: &mut HeaderMap,
) -> crate::Result<(u64, ByteStream)> {
    let boundary = format!("{:032x}", fastrand::u128(..));
    let media_type = format!("multipart/byteranges; boundary={boundary}");
    headers.insert(header::CONTENT_TYPE, header_value(media_type));

    let end = format!("\r\n--{boundary}--\r\n");
    let mut length = end.len() as u64;
    let mut parts = Vec::new();
    for range in ranges {
        let head = format!(
            "\r\n--{boundary}\r\nContent-Type: {part_type}\r\nContent-Range: {}\r\n\r\n",
            content_range(range, file.entry.size),
        );
        length += head.len() as u64 + (range.end - range.start);
        parts.push((head, range.clone()));
    }
    // The first chunk of this body is ours, so it would not show that the store fails.
    file.read(ranges[0].start..ranges[0].start + 1).try_next().await?;
    let file = file.clone();
    let parts =
        stream::iter(parts).flat_map(move |(head, range)| once(head).chain(file.read(range)));
    Ok((length, parts.chain(once(end)).boxed()))
}

fn once(bytes: impl Into<Bytes>) -> impl futures_util::Stream<Item = crate::Result<Bytes>> {
    stream::once(ready(Ok(bytes.into())))
}
