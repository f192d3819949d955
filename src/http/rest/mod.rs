//! The REST routes, and the verbs that they share with WebDAV.

mod archive;
mod changes;
mod download;
mod json;
mod listing;
mod modified;
mod patch;
mod ranges;
mod read;
mod rules;
pub(crate) mod shares;
mod tree;
mod write;

use axum::{
    body::Body,
    http::{StatusCode, header},
    response::Response,
};

pub(crate) use self::{
    changes::changes,
    listing::{cursor, parse_cursor},
    patch::patch,
    read::{allow_only, get},
    rules::in_units,
    tree::{copy, delete, rename},
    write::put,
};
use crate::{
    Entry,
    http::common::{FileRequest, HttpResult, Problem, header_value, tags},
};

pub(crate) async fn post(req: FileRequest, body: Body) -> HttpResult {
    req.query.refuse_unknown()?;
    match (req.query.flag("append")?, req.query.value("restore")?, req.query.flag("zip")?) {
        (true, None, false) => write::append(&req, body).await,
        (false, Some(version), false) => tree::restore(&req, version, body).await,
        (false, None, true) => archive::post(&req, body).await,
        _ => Err(Problem::bad_request(
            "POST takes one of ?append, ?restore=VERSION and ?zip; to upload a file, use PUT",
        )),
    }
}

/// The answer to a write that made or replaced an entry.
fn write_response(entry: &Entry, created: bool) -> Response {
    let mut response = Response::default();
    *response.status_mut() = if created { StatusCode::CREATED } else { StatusCode::NO_CONTENT };
    response.headers_mut().insert(header::ETAG, header_value(tags::quoted(entry)));
    response
}
