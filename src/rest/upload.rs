//! PUT and append.

use axum::{
    body::Body,
    http::{StatusCode, header},
    response::Response,
};
use http_body::Body as _;
use mime_guess::{Mime, mime};

use super::{acknowledge, digests, modified};
use crate::{
    AppendOptions, CreateOptions, ErrorKind, Expected,
    http::{Call, Problem, byte_stream, refuse_codings},
};

pub(crate) async fn put(call: Call, body: Body) -> Result<Response, Problem> {
    const NAME_THE_FILE: &str = "put the file's name at the end of the URL";
    if call.parts.uri.path().ends_with('/') {
        let problem = Problem::new(StatusCode::METHOD_NOT_ALLOWED, "this URL names a folder");
        return Err(problem.with_hint(NAME_THE_FILE).with_hint("to make a folder, use MKCOL"));
    }
    call.query.refuse_unknown()?;
    let modified = modified::stated(&call)?;
    let headers = &call.parts.headers;
    let options = CreateOptions {
        conditions: call.conditions()?,
        expected: expected(&call, &body)?,
        parents: call.query.flag("parents")?,
        content_type: media_type(&call)?,
        modified,
        // Clients that speak ownCloud's dialect compare files by SHA-1 or MD5.
        legacy_checksums: modified.is_some() || headers.contains_key("oc-checksum"),
    };
    let written = call.files.create(&call.path, byte_stream(body), options).await;
    let written = written.map_err(|error| match error.kind() {
        ErrorKind::ParentMissing => {
            Problem::from(error).with_hint("?parents makes missing folders")
        }
        ErrorKind::IsDirectory => Problem::from(error).with_hint(NAME_THE_FILE),
        _ => error.into(),
    })?;
    Ok(modified::confirm(acknowledge(&written.entry, written.created), modified))
}

pub(super) async fn append(call: &Call, body: Body) -> Result<Response, Problem> {
    if call.parts.headers.contains_key(header::CONTENT_RANGE) {
        return Err(Problem::bad_request(
            "an append takes no Content-Range; use If-Match to be sure where it lands",
        ));
    }
    media_type(call)?;
    let options =
        AppendOptions { conditions: call.conditions()?, expected: expected(call, &body)? };
    Ok(acknowledge(&call.files.append(&call.path, byte_stream(body), options).await?, false))
}

fn expected(call: &Call, body: &Body) -> Result<Expected, Problem> {
    refuse_codings(call)?;
    let sizes = [body.size_hint().exact(), announced_size(call)?, whole_range_size(call)?];
    let mut sizes = sizes.into_iter().flatten();
    let size = sizes.next();
    if let (Some(one), Some(other)) = (size, sizes.find(|&other| Some(other) != size)) {
        return Err(Problem::bad_request(format!(
            "the headers give the body two lengths, {one} and {other}"
        )));
    }
    Ok(Expected {
        size,
        digests: digests::stated(&call.parts.headers)?,
        waits_for_leave: call.parts.headers.contains_key(header::EXPECT),
    })
}

/// Finder sends its bodies in chunks, and their length in a header of its own.
fn announced_size(call: &Call) -> Result<Option<u64>, Problem> {
    let parse = |text: &str| {
        text.parse().map_err(|_| {
            Problem::bad_request(format!("X-Expected-Entity-Length is {text:?}, not a length"))
        })
    };
    call.header("x-expected-entity-length")?.map(parse).transpose()
}

/// `curl -C -` sends a whole file with a range that says so. Any other range is only a part,
/// which must not replace the file.
fn whole_range_size(call: &Call) -> Result<Option<u64>, Problem> {
    let Some(text) = call.header(header::CONTENT_RANGE)? else { return Ok(None) };
    let size = text.rsplit_once('/').and_then(|(_, size)| size.parse::<u64>().ok());
    match size {
        Some(size) if text == format!("bytes 0-{}/{size}", i128::from(size) - 1) => Ok(Some(size)),
        _ => Err(Problem::bad_request(format!(
            "Content-Range is {text:?}, but PUT takes whole files; to add to one, POST to ?append"
        ))),
    }
}

/// `None` leaves the type to the file's extension.
fn media_type(call: &Call) -> Result<Option<String>, Problem> {
    let Some(text) = call.header(header::CONTENT_TYPE)? else { return Ok(None) };
    let Ok(parsed) = text.parse::<Mime>() else { return Ok(None) };
    match (parsed.type_(), parsed.subtype()) {
        (mime::MULTIPART, mime::FORM_DATA) => Err(Problem::new(
            StatusCode::UNSUPPORTED_MEDIA_TYPE,
            "the body is a form; send the file's own bytes, as `curl -T FILE` does",
        )),
        // What curl says of any body.
        (mime::APPLICATION, mime::WWW_FORM_URLENCODED) => Ok(None),
        _ => Ok(Some(text.to_owned())),
    }
}
