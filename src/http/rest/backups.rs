//! What `cassdav backup` asks of a server.

use axum::{
    body::Body,
    http::{HeaderValue, StatusCode, header},
    response::IntoResponse,
};

use super::json;
use crate::http::common::{
    FileRequest, HttpResult, Problem, content_body, header_value, refuse_body,
};

pub(crate) async fn begin(req: FileRequest, body: Body) -> HttpResult {
    req.query.refuse_unknown()?;
    refuse_body(&req, body).await?;
    let number = req.files.begin_backup(<_>::default()).await?;
    let location = header_value(format!("{}-/backups/{number}", req.base.root_href()));
    let document = json::document(&serde_json::json!({ "number": number }));
    Ok((StatusCode::CREATED, [(header::LOCATION, location)], document).into_response())
}

pub(crate) async fn renew(req: FileRequest, body: Body) -> HttpResult {
    req.query.refuse_unknown()?;
    refuse_body(&req, body).await?;
    req.files.renew_backup(number(&req)?).await?;
    Ok(StatusCode::NO_CONTENT.into_response())
}

pub(crate) async fn end(req: FileRequest, _: Body) -> HttpResult {
    req.query.refuse_unknown()?;
    req.files.end_backup(number(&req)?).await?;
    Ok(StatusCode::NO_CONTENT.into_response())
}

/// A part of the manifest, or one file's content.
pub(crate) async fn read(req: FileRequest, _: Body) -> HttpResult {
    let (query, number) = (&req.query, number(&req)?);
    let uncached = (header::CACHE_CONTROL, "no-store, no-transform");
    match (query.value("directory")?.map(str::parse), query.value("name")?, query.value("after")?) {
        (None, None, after) => {
            let page = req.files.backup_page(number, after.filter(|text| !text.is_empty())).await?;
            let mut response =
                ([(header::CONTENT_TYPE, "application/x-ndjson"), uncached], page.lines)
                    .into_response();
            // Always there, so that a proxy which drops it cannot cut a backup short.
            let next = page.next.map_or(HeaderValue::from_static("end"), header_value);
            response.headers_mut().insert("x-cassdav-next", next);
            Ok(response)
        }
        (Some(Ok(directory)), Some(name), None) => {
            let file = req.files.backup_file(number, directory, name).await?;
            let body = content_body(&file.entry, file.read_all(), file.entry.size).await?;
            let length = [(header::CONTENT_LENGTH, HeaderValue::from(file.entry.size))];
            Ok(([(header::CONTENT_TYPE, "application/octet-stream"), uncached], length, body)
                .into_response())
        }
        _ => Err(Problem::bad_request(
            "give ?after for the manifest, or a folder's id in ?directory with ?name",
        )),
    }
}

fn number(req: &FileRequest) -> Result<u64, Problem> {
    req.path
        .name()
        .parse()
        .map_err(|_| Problem::new(StatusCode::NOT_FOUND, "that is no backup's number"))
}
