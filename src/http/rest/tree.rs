//! Changes to what a path names: DELETE, MOVE, COPY and restore.

use axum::{
    body::Body,
    http::{StatusCode, header},
    response::IntoResponse,
};

use super::{allow_only, modified, with_exactness, write_response};
use crate::{
    DeleteOptions, ErrorKind, Path, TransferOptions, Written,
    http::common::{
        Depth, FileRequest, HttpResult, Problem, header_value, refuse_body, require_own_host,
    },
};

pub(crate) async fn delete(req: FileRequest, body: Body) -> HttpResult {
    req.query.refuse_unknown()?;
    refuse_body(&req, body).await?;
    if req.depth()? == Some(Depth::One) {
        return Err(Problem::bad_request("DELETE takes Depth 0 or infinity"));
    }
    if req.query.flag("deleted")? {
        allow_only(&req, "emptying the trash", &["deleted", "recursive"])?;
        if is_shallow(&req)? || req.query.switch("recursive")? == Some(false) {
            return Err(Problem::bad_request("the trash is emptied at every depth"));
        }
        req.files.empty_trash(&req.path, req.conditions()?).await?;
        return Ok(StatusCode::NO_CONTENT.into_response());
    }
    let options = DeleteOptions {
        version: req.query.value("version")?.map(str::to_owned),
        conditions: req.conditions()?,
        only_if_empty: is_shallow(&req)? | (req.query.switch("recursive")? == Some(false)),
        purge: req.query.flag("purge")?,
    };
    req.files.delete(&req.path, options).await?;
    Ok(StatusCode::NO_CONTENT.into_response())
}

pub(crate) async fn rename(req: FileRequest, body: Body) -> HttpResult {
    let (to, options) = transfer(&req, body).await?;
    if options.shallow && req.files.stat(&req.path).await?.directory {
        return Err(Problem::bad_request("a folder moves with all that it holds; leave Depth out"));
    }
    let modified = options.modified;
    let written = req.files.rename(&req.path, &to, options).await;
    Ok(modified::confirm(transfer_response(&req, written)?, modified))
}

pub(crate) async fn copy(req: FileRequest, body: Body) -> HttpResult {
    let (to, options) = transfer(&req, body).await?;
    let (modified, at) = (options.modified, req.time("at")?);
    let written = req.files.copy(&req.path, &to, TransferOptions { at, ..options }).await;
    Ok(modified::confirm(transfer_response(&req, written)?, modified))
}

pub(super) async fn restore(req: &FileRequest, version: &str, body: Body) -> HttpResult {
    refuse_body(req, body).await?;
    let (to, conditions) = (destination(req)?, req.overwrite_conditions()?);
    let Written { entry, created } = match &to {
        Some(to) => req.files.restore_to(&req.path, version, to, conditions).await?,
        None => req.files.restore(&req.path, version, conditions).await?,
    };
    let mut response = write_response(&entry, created);
    let location =
        to.map(|_| (header::LOCATION, header_value(req.base.href(&entry.path, entry.directory))));
    response.headers_mut().extend(location);
    Ok(response)
}

/// WebDAV gives `Depth: 1` no meaning in a MOVE or a COPY. webdavclient3 sends it for a whole folder.
fn is_shallow(req: &FileRequest) -> Result<bool, Problem> {
    Ok(req.depth()? == Some(Depth::Zero))
}

async fn transfer(req: &FileRequest, body: Body) -> Result<(Path, TransferOptions), Problem> {
    req.query.refuse_unknown()?;
    refuse_body(req, body).await?;
    let to = destination(req)?.ok_or_else(|| {
        Problem::bad_request("the header Destination is missing; give it a URL or a path")
    })?;
    let options = TransferOptions {
        conditions: req.conditions()?,
        overwrite: req.overwrites()?,
        shallow: is_shallow(req)?,
        modified: modified::stated(req)?,
        at: None,
    };
    Ok((to, options))
}

fn destination(req: &FileRequest) -> Result<Option<Path>, Problem> {
    let Some(destination) = req.header("destination")? else { return Ok(None) };
    let to = req.base.resolve(destination).map_err(|bad| bad.with_hint("see Destination"))?;
    require_own_host(&req.parts, destination)?;
    to.map(Some).ok_or_else(|| {
        let root = req.base.root_href();
        let detail = format!("the Destination must lie below {root}, and not below {root}-/");
        Problem::new(StatusCode::FORBIDDEN, detail)
    })
}

fn transfer_response(req: &FileRequest, written: crate::Result<Written>) -> HttpResult {
    let Written { entry, created } = written.map_err(|error| match error.kind() {
        ErrorKind::AlreadyExists => Problem::from(error)
            .with_status(StatusCode::PRECONDITION_FAILED)
            .with_hint("Overwrite: T replaces it"),
        _ => error.into(),
    })?;
    if !created {
        return Ok(with_exactness(StatusCode::NO_CONTENT.into_response(), &entry));
    }
    let location = header_value(req.base.href(&entry.path, entry.directory));
    Ok(with_exactness(
        (StatusCode::CREATED, [(header::LOCATION, location)]).into_response(),
        &entry,
    ))
}
