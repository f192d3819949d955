//! Request bodies.

use axum::{
    body::Body,
    http::{HeaderValue, StatusCode, header},
};
use bytes::Bytes;
use futures_util::{StreamExt, TryStreamExt};
use http_body::Body as _;

use super::{Call, Problem};
use crate::{ByteStream, Error};

/// A body as content, which ends in an error if the sender breaks off.
pub(crate) fn byte_stream(body: Body) -> ByteStream {
    body.into_data_stream()
        .map_err(|error| Error::invalid(format!("the body broke off: {error}")))
        .boxed()
}

/// A compressed body would be stored as it came, and later served as if it were the file.
pub(crate) fn refuse_codings(call: &Call) -> Result<(), Problem> {
    let plain = [(header::CONTENT_ENCODING, "identity"), (header::TRANSFER_ENCODING, "chunked")];
    for (name, plain) in plain {
        if let Some(coding) = call.header(&name)?
            && !(coding.is_empty() || coding.eq_ignore_ascii_case(plain))
        {
            let detail = format!("{name} is {coding:?}; send the file's own bytes");
            return Err(Problem::new(StatusCode::UNSUPPORTED_MEDIA_TYPE, detail)
                .with_header(header::ACCEPT_ENCODING, HeaderValue::from_static("identity")));
        }
    }
    Ok(())
}

/// A whole body of at most `limit` bytes.
pub(crate) async fn read_body(body: Body, limit: usize) -> Result<Bytes, Problem> {
    let too_large = || {
        let detail = format!("this request's body may have {limit} bytes at most");
        Problem::new(StatusCode::PAYLOAD_TOO_LARGE, detail)
    };
    if body.size_hint().lower() > limit as u64 {
        return Err(too_large());
    }
    let mut chunks = byte_stream(body);
    let mut whole = Vec::new();
    while let Some(chunk) = chunks.try_next().await? {
        if whole.len() + chunk.len() > limit {
            return Err(too_large());
        }
        whole.extend_from_slice(&chunk);
    }
    Ok(whole.into())
}
