//! The REST routes, and the verbs that they share with WebDAV.

mod archive;
pub(crate) mod audit;
pub(crate) mod backups;
mod changes;
mod cursors;
mod documents;
mod download;
pub(crate) mod groups;
pub(crate) mod hooks;
mod json;
mod listing;
pub(crate) mod locks;
pub(crate) mod me;
mod modified;
mod patch;
mod read;
pub(crate) mod rewinds;
mod rules;
pub(crate) mod shares;
mod tree;
pub(crate) mod users;
mod write;

use axum::{
    body::Body,
    http::{HeaderValue, StatusCode, header},
    response::Response,
};

pub(crate) use self::{
    changes::changes,
    cursors::{cursor, parse_cursor, resumed, trash_cursor},
    documents::expiry,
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
    let query = &req.query;
    match (query.flag("append")?, query.value("restore")?, query.flag("zip")?, req.time("rewind")?)
    {
        (true, None, false, None) => write::append(&req, body).await,
        (false, Some(version), false, None) => tree::restore(&req, version, body).await,
        (false, None, true, None) => archive::post(&req, body).await,
        (false, None, false, Some(time)) => rewinds::start(&req, time, body).await,
        _ => Err(Problem::bad_request(
            "POST takes one of ?append, ?restore=VERSION, ?rewind=TIME and ?zip; to upload a file, use PUT",
        )),
    }
}

/// Says so if an answer about the past is not exactly what was there.
fn with_exactness(mut response: Response, entry: &Entry) -> Response {
    if !entry.exact {
        response.headers_mut().insert("x-cassdav-exact", HeaderValue::from_static("false"));
    }
    response
}

/// The answer to a write that made or replaced an entry.
fn write_response(entry: &Entry, created: bool) -> Response {
    let mut response = Response::default();
    *response.status_mut() = if created { StatusCode::CREATED } else { StatusCode::NO_CONTENT };
    response.headers_mut().insert(header::ETAG, header_value(tags::quoted(entry)));
    response
}
