//! PUT and append.

use axum::{
    body::Body,
    http::{StatusCode, header},
};
use mime_guess::{Mime, mime};

use super::{modified, write_response};
use crate::{
    AppendOptions, CreateOptions, ErrorKind,
    http::common::{BodyKind, FileRequest, HttpResult, Problem, content},
};

pub(crate) async fn put(req: FileRequest, body: Body) -> HttpResult {
    const NAME_THE_FILE: &str = "put the file's name at the end of the URL";
    if req.parts.uri.path().ends_with('/') {
        let problem = Problem::new(StatusCode::METHOD_NOT_ALLOWED, "this URL names a folder");
        return Err(problem.with_hint(NAME_THE_FILE).with_hint("to make a folder, use MKCOL"));
    }
    req.query.refuse_unknown()?;
    let modified = modified::stated(&req)?;
    let headers = &req.parts.headers;
    let (body, expected) = content(&req, body, BodyKind::WholeFile)?;
    let options = CreateOptions {
        conditions: req.overwrite_conditions()?,
        expected,
        parents: req.query.flag("parents")?,
        content_type: media_type(&req)?,
        modified,
        // Clients that speak ownCloud's dialect compare files by SHA-1 or MD5.
        legacy_checksums: modified.is_some() || headers.contains_key("oc-checksum"),
        ..CreateOptions::default()
    };
    let written = req.files.create(&req.path, body, options).await;
    let written = written.map_err(|error| match error.kind() {
        ErrorKind::ParentMissing => {
            Problem::from(error).with_hint("?parents makes missing folders")
        }
        ErrorKind::IsDirectory => Problem::from(error).with_hint(NAME_THE_FILE),
        _ => error.into(),
    })?;
    Ok(modified::confirm(write_response(&written.entry, written.created), modified))
}

pub(super) async fn append(req: &FileRequest, body: Body) -> HttpResult {
    let (body, expected) = content(req, body, BodyKind::Append)?;
    let options = AppendOptions { conditions: req.conditions()?, expected };
    Ok(write_response(&req.files.append(&req.path, body, options).await?, false))
}

/// `None` leaves the type to the file's extension.
fn media_type(req: &FileRequest) -> Result<Option<String>, Problem> {
    // The upload links of npm's `webdav` have it in the URL.
    let stated = req.header(header::CONTENT_TYPE)?.or(req.query.value("Content-Type")?);
    let Some(text) = stated else { return Ok(None) };
    let Ok(parsed) = text.parse::<Mime>() else { return Ok(None) };
    match (parsed.type_(), parsed.subtype()) {
        // What curl says of any body.
        (mime::APPLICATION, mime::WWW_FORM_URLENCODED) => Ok(None),
        _ => Ok(Some(text.to_owned())),
    }
}
