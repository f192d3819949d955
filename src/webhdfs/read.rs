//! A file's bytes.

use axum::{http::header, response::IntoResponse};
use serde_json::json;

use super::{Answer, Request, exceptions::past_the_end, redirect, reply};
use crate::{
    Error, ErrorKind, File, OpenOptions, Result,
    http::{Call, content_body},
};

pub(super) async fn open(request: &Request) -> Answer {
    let Request { call, parameters, .. } = request;
    let offset: u64 = parameters.count("offset")?.unwrap_or(0);
    let length: Option<u64> = parameters.count("length")?;
    let pinned = parameters.text("etag")?;
    let file = match pinned {
        Some(etag) => version(call, etag).await?,
        None => file(call).await?,
    };
    let size = file.entry.size;
    // A stream that seeks past its own version's end just finds nothing there. After an error, the
    // Java client would take every later read for the end of the file.
    if offset > size && pinned != Some(&file.entry.etag) {
        let detail = format!("the offset {offset} is past the {size} bytes of {}", call.path);
        return Err(past_the_end(detail));
    }
    // Only the Java client sends this header. It would drop a direct answer and ask again, and it
    // keeps the URL that it is sent to for all its seeks, which can so stay with one version.
    let is_java = call.parts.headers.contains_key("x-hadoop-accept-ez");
    if redirect::is_first_step(request)? && (is_java || parameters.flag("noredirect")?) {
        return redirect::to_second_step(request, Some(&file.entry.etag));
    }

    let length = length.unwrap_or(u64::MAX).min(size.saturating_sub(offset));
    let body = content_body(&file.entry, file.read(offset..offset + length), length).await?;
    // Whatever the file holds, a browser only saves it.
    let inert = [
        (header::CONTENT_TYPE, "application/octet-stream"),
        (header::CONTENT_DISPOSITION, "attachment"),
        (header::CONTENT_SECURITY_POLICY, "sandbox"),
    ];
    Ok((inert, [(header::CONTENT_LENGTH, length)], body).into_response())
}

/// Every byte is equally far from every client, so a file is one block.
pub(super) async fn block_locations(Request { call, parameters, .. }: &Request) -> Answer {
    let offset: u64 = parameters.count("offset")?.unwrap_or(0);
    let size = file(call).await?.entry.size;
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

pub(super) async fn file(call: &Call) -> Result<File> {
    let file = call.files.open(&call.path, OpenOptions::default()).await?;
    if file.entry.directory {
        return Err(Error::new(ErrorKind::NotFound, format!("{} is not a file", call.path)));
    }
    Ok(file)
}

/// The content that had this ETag if history keeps it, and else the present one, as after an
/// append. A refusal would not help: the Java client would silently open the path afresh.
async fn version(call: &Call, etag: &str) -> Result<File> {
    let present = match file(call).await {
        Ok(file) if file.entry.etag == etag => return Ok(file),
        Err(error) if error.kind() != ErrorKind::NotFound => return Err(error),
        present => present,
    };
    let versions = match call.files.versions(&call.path).await {
        Err(error) if error.kind() == ErrorKind::NotFound => return present,
        versions => versions?,
    };
    match versions.into_iter().find(|it| it.entry.etag == etag && !it.entry.directory) {
        Some(kept) => call.files.open(&call.path, OpenOptions { version: Some(kept.id) }).await,
        None => present,
    }
}
