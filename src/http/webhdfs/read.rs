//! A file's bytes.

use axum::{
    http::{StatusCode, header},
    response::IntoResponse,
};
use serde_json::json;

use super::{HdfsRequest, redirect, reply};
use crate::{
    Entry, Error, ErrorKind, File, OpenOptions, Result,
    http::common::{FileRequest, HttpResult, Problem, content_body, media},
};

pub(super) async fn open(hdfs: &HdfsRequest) -> HttpResult {
    let HdfsRequest { req, parameters, .. } = hdfs;
    let offset: u64 = parameters.count("offset")?.unwrap_or(0);
    let length: Option<u64> = parameters.count("length")?;
    let pinned = parameters.text("etag")?;
    let file = match pinned {
        Some(pin) => version(req, pin).await?,
        None => file(req).await?,
    };
    req.require_unchanged(&file.entry).await?;
    let size = file.entry.size;
    // Only the Java client sends this header.
    let is_java = req.parts.headers.contains_key("x-hadoop-accept-ez");
    let is_first_step = hdfs.is_first_step()?;
    // When its URL fails, the Java client silently opens the path again, and only then gives an
    // offset in a first step. Nothing in that request tells which file the stream began with.
    if is_java && is_first_step && parameters.text("offset")?.is_some() && !file.entry.is_first {
        return Err(changed(req).into());
    }
    // A stream that seeks past its own version's end just finds nothing there. After an error, the
    // Java client would take every later read for the end of the file.
    if offset > size && pinned.is_none() {
        let detail = format!("the offset {offset} is past the {size} bytes of {}", req.path);
        return Err(Problem::new(StatusCode::RANGE_NOT_SATISFIABLE, detail));
    }
    // It would drop a direct answer and ask again, and it keeps the URL that it is sent to for all
    // its seeks, which can so stay with one version.
    if is_first_step && (is_java || parameters.flag("noredirect")?) {
        return redirect::to_second_step(hdfs, Some(&pin_of(&file.entry)));
    }

    let length = length.unwrap_or(u64::MAX).min(size.saturating_sub(offset));
    let body = content_body(&file.entry, file.read(offset..offset + length), length).await?;
    // Whatever the file holds, a browser only saves it.
    let inert = [
        (header::CONTENT_TYPE, "application/octet-stream"),
        (header::CONTENT_SECURITY_POLICY, "sandbox"),
    ];
    let name = [(header::CONTENT_DISPOSITION, media::disposition("attachment", req.path.name()))];
    Ok((inert, name, [(header::CONTENT_LENGTH, length)], body).into_response())
}

/// Every byte is equally far from every client, so a file is one block.
pub(super) async fn block_locations(
    HdfsRequest { req, parameters, .. }: &HdfsRequest,
) -> HttpResult {
    let offset: u64 = parameters.count("offset")?.unwrap_or(0);
    let size = file(req).await?.entry.size;
    let block = (offset < size).then(|| {
        json!({
            "offset": 0,
            "length": size,
            "corrupt": false,
            // What Hadoop's own file systems without locality answer.
            "hosts": ["localhost"],
            "names": ["localhost:9866"],
            "topologyPaths": [],
            "cachedHosts": [],
            "storageTypes": [],
        })
    });
    reply(json!({ "BlockLocations": { "BlockLocation": block.as_slice() } }))
}

pub(super) async fn file(req: &FileRequest) -> Result<File> {
    let file = req.files.open(&req.path, OpenOptions::default()).await?;
    if file.entry.directory {
        return Err(Error::new(ErrorKind::NotFound, format!("{} is not a file", req.path)));
    }
    Ok(file)
}

/// It stays through appends, which change no byte that a reader has seen.
fn pin_of(file: &Entry) -> String {
    format!("{:016x}", file.stem)
}

/// The content with this pin, at the path or in its history.
async fn version(req: &FileRequest, pin: &str) -> Result<File> {
    let missing = match file(req).await {
        Ok(file) if pin_of(&file.entry) == pin => return Ok(file),
        Ok(_) => changed(req),
        Err(error) if error.kind() == ErrorKind::NotFound => error,
        Err(error) => return Err(error),
    };
    let versions = match req.files.history(&req.path).await {
        Err(error) if matches!(error.kind(), ErrorKind::NotFound | ErrorKind::Denied) => Vec::new(),
        versions => versions?,
    };
    let kept = versions.into_iter().find(|it| pin_of(&it.entry) == pin && !it.entry.directory);
    req.files
        .open(&req.path, OpenOptions { at: None, version: Some(kept.ok_or(missing)?.id) })
        .await
}

fn changed(req: &FileRequest) -> Error {
    let message = format!("{} may not be the file that was opened; open it again", req.path);
    Error::new(ErrorKind::Conflict, message)
}
