//! Changes to what a path names: DELETE, MOVE, COPY and restore.

use axum::{
    http::{StatusCode, header},
    response::{IntoResponse, Response},
};

use super::{acknowledge, header_value, modified};
use crate::{
    DeleteOptions, ErrorKind, Path, TransferOptions, Written,
    http::{Call, Depth, Problem},
};

pub(crate) async fn delete(call: Call) -> Result<Response, Problem> {
    call.query.refuse_unknown()?;
    let options = DeleteOptions {
        conditions: call.conditions()?,
        only_if_empty: is_shallow(&call)? | (call.query.switch("recursive")? == Some(false)),
        purge: call.query.flag("purge")?,
    };
    call.files.delete(&call.path, options).await?;
    Ok(StatusCode::NO_CONTENT.into_response())
}

pub(crate) async fn rename(call: Call) -> Result<Response, Problem> {
    let (to, options) = transfer(&call)?;
    let modified = options.modified;
    let written = call.files.rename(&call.path, &to, options).await;
    Ok(modified::confirm(transferred(&call, written)?, modified))
}

pub(crate) async fn copy(call: Call) -> Result<Response, Problem> {
    let (to, options) = transfer(&call)?;
    let modified = options.modified;
    let written = call.files.copy(&call.path, &to, options).await;
    Ok(modified::confirm(transferred(&call, written)?, modified))
}

pub(super) async fn restore(call: &Call, version: &str) -> Result<Response, Problem> {
    let written = call.files.restore(&call.path, version, call.conditions()?).await?;
    Ok(acknowledge(&written.entry, written.created))
}

fn is_shallow(call: &Call) -> Result<bool, Problem> {
    match call.depth()? {
        Some(Depth::One) => {
            Err(Problem::bad_request(format!("{} takes Depth 0 or infinity", call.parts.method)))
        }
        depth => Ok(depth == Some(Depth::Zero)),
    }
}

fn transfer(call: &Call) -> Result<(Path, TransferOptions), Problem> {
    call.query.refuse_unknown()?;
    let destination = call.header("destination")?.ok_or_else(|| {
        Problem::bad_request("the header Destination is missing; give it a URL or a path")
    })?;
    let to = call.base.resolve(destination).map_err(|bad| bad.with_hint("see Destination"))?;
    let to = to.ok_or_else(|| {
        let root = call.base.root_href();
        let detail = format!("the Destination must lie below {root}, and not below {root}-/");
        Problem::new(StatusCode::FORBIDDEN, detail)
    })?;
    let overwrite = match call.header("overwrite")? {
        None | Some("T" | "t") => true,
        Some("F" | "f") => false,
        Some(text) => {
            return Err(Problem::bad_request(format!("Overwrite is {text:?}; use T or F")));
        }
    };
    let options = TransferOptions {
        conditions: call.conditions()?,
        overwrite,
        shallow: is_shallow(call)?,
        modified: modified::stated(call)?,
    };
    Ok((to, options))
}

fn transferred(call: &Call, written: crate::Result<Written>) -> Result<Response, Problem> {
    let Written { entry, created } = written.map_err(|error| match error.kind() {
        ErrorKind::AlreadyExists => Problem::from(error)
            .with_status(StatusCode::PRECONDITION_FAILED)
            .with_hint("Overwrite: T replaces it"),
        _ => error.into(),
    })?;
    if !created {
        return Ok(StatusCode::NO_CONTENT.into_response());
    }
    let location = header_value(call.base.href(&entry.path, entry.directory));
    Ok((StatusCode::CREATED, [(header::LOCATION, location)]).into_response())
}
