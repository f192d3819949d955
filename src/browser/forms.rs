//! What pages post when they have no script. Each answer leads back to the folder.

use axum::{
    body::Body,
    http::{StatusCode, header},
    response::{IntoResponse, Redirect, Response},
};

use super::{multipart::Form, show::counted};
use crate::{
    CreateOptions, Error, ErrorKind, MkdirOptions, Path, Tags,
    access::Rights,
    http::{Call, Problem, Query, read_body, refuse_codings},
    rest,
};

const MAX_FORM_BYTES: usize = 16 * 1024;
const MAX_NAMES_TOLD: usize = 10;

pub(super) async fn mkdir(call: &Call, body: Body) -> Result<Response, Problem> {
    let body = read_body(body, MAX_FORM_BYTES).await?;
    let form = Query::parse(Some(&String::from_utf8_lossy(&body)), &["name"]);
    let name = form.value("name")?.ok_or_else(|| Problem::bad_request("the form has no name"))?;
    call.files.mkdir(&child(call, name)?, MkdirOptions::default()).await?;
    Ok(Redirect::to(&call.base.href(&call.path, true)).into_response())
}

pub(super) async fn restore(call: Call, body: Body) -> Result<Response, Problem> {
    let folder = call.base.href(&call.path.parent().unwrap_or_default(), true);
    rest::post(call, body).await?;
    Ok(Redirect::to(&folder).into_response())
}

/// Stores each file of a form. One whose name is taken is left out, unless a field `replace` came before.
pub(super) async fn upload(call: &Call, body: Body) -> Result<Response, Problem> {
    refuse_codings(call)?;
    let stated = call.header(header::CONTENT_TYPE)?.unwrap_or_default();
    let boundary = multer::parse_boundary(stated).map_err(|_| {
        let detail = "?upload takes multipart/form-data; to send a file's own bytes, use PUT";
        Problem::new(StatusCode::UNSUPPORTED_MEDIA_TYPE, detail)
    })?;
    let mut tally = Tally::default();
    let outcome = store_each(call, Form::new(body, boundary), &mut tally).await;
    let Tally { added, skipped, taken } = tally;
    let so_far = format!("{} uploaded", counted(added, "file"));
    match outcome {
        Err(problem) if added > 0 => Err(problem.with_hint(&format!("before that, {so_far}"))),
        Err(problem) => Err(problem),
        Ok(()) if skipped > 0 => {
            let more = if skipped > taken.len() { " and more" } else { "" };
            let detail = format!(
                "{so_far}, and {skipped} left out because the name is taken: {}{more}",
                taken.join(", ")
            );
            Err(Error::new(ErrorKind::Conflict, detail).into())
        }
        Ok(()) if added == 0 => Err(Problem::bad_request("the form has no file; choose one")),
        Ok(()) => {
            let folder = call.base.href(&call.path, true);
            Ok(Redirect::to(&format!("{folder}?added={added}")).into_response())
        }
    }
}

#[derive(Default)]
struct Tally {
    added: usize,
    skipped: usize,
    /// The first few of those.
    taken: Vec<String>,
}

async fn store_each(call: &Call, mut form: Form, tally: &mut Tally) -> Result<(), Problem> {
    let mut replaces = false;
    while let Some(part) = form.next().await? {
        replaces |= part.field == "replace";
        let Some(name) = part.file_name.filter(|name| !name.is_empty()) else { continue };
        let path = child(call, &name)?;
        let mut options = CreateOptions::default();
        options.conditions.if_none_match = (!replaces).then_some(Tags::Any);
        // For a caller who may only add, a taken name is a denial.
        let rights = call.caller.rights(&path);
        let is_taken = |error: &Error| match error.kind() {
            ErrorKind::Denied => rights.include(Rights::UPLOAD) && !rights.include(Rights::WRITE),
            kind => matches!(kind, ErrorKind::PreconditionFailed | ErrorKind::IsDirectory),
        };
        match call.files.create(&path, part.content, options).await {
            Ok(_) => tally.added += 1,
            Err(error) if is_taken(&error) => {
                tally.skipped += 1;
                tally.taken.extend((tally.skipped <= MAX_NAMES_TOLD).then_some(name));
            }
            Err(error) => return Err(error.into()),
        }
    }
    Ok(())
}

fn child(call: &Call, name: &str) -> Result<Path, Problem> {
    call.base.resolve(&call.base.href(&call.path.join(name)?, false))?.ok_or_else(|| {
        let detail = "at the top, the name - is reserved for the server; choose another";
        Problem::new(StatusCode::FORBIDDEN, detail)
    })
}
