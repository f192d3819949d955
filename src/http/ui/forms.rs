//! What pages post when they have no script. Each answer leads back to the folder.

use axum::{
    body::Body,
    http::{HeaderValue, StatusCode, header},
    response::{IntoResponse, Redirect},
};
use futures_util::TryStreamExt;

use super::display::counted;
use crate::{
    Conditions, CreateOptions, Error, ErrorKind, MkdirOptions, Path, Tags,
    api::StateList,
    auth::Rights,
    http::{
        common::{
            FileRequest, HttpResult, Problem, Query, declares_encoding, digests,
            form_data::{Form, Part},
            read_body,
        },
        rest,
    },
};

const MAX_FORM_BYTES: usize = 16 * 1024;
const MAX_NAMES_REPORTED: usize = 10;

pub(super) fn require_seen_user(req: &FileRequest) -> Result<(), Problem> {
    if let Some(shown) = req.query.value("seen-user")?.filter(|shown| req.is_other_than(shown)) {
        let detail = format!("that page was for {shown}, who is no longer signed in");
        return Err(Problem::new(StatusCode::CONFLICT, detail));
    }
    Ok(())
}

/// A form can send no headers, so its URL says what its page showed.
pub(crate) fn require_as_seen(req: &mut FileRequest) -> Result<(), Problem> {
    require_seen_user(req)?;
    let (name, value) = match req.query.value("seen-etag")? {
        None => return Ok(()),
        Some("") => (header::IF_NONE_MATCH, "*".to_owned()),
        Some(etag) => (header::IF_MATCH, format!("\"{etag}\"")),
    };
    let value = HeaderValue::try_from(value);
    req.parts
        .headers
        .insert(name, value.map_err(|_| Problem::bad_request("?seen-etag is no ETag"))?);
    Ok(())
}

pub(crate) async fn mkdir(req: &FileRequest, body: Body) -> HttpResult {
    let body = read_body(&req.parts.headers, body, MAX_FORM_BYTES).await?;
    let form = Query::form(&body, &["name"])?;
    let name = form.value("name")?.map(str::trim).filter(|name| !name.is_empty());
    let name = name.ok_or_else(|| Problem::bad_request("the folder needs a name"))?;
    let options = MkdirOptions { conditions: conditions(req).await?, ..MkdirOptions::default() };
    req.files.mkdir(&child(req, name)?, options).await?;
    Ok(Redirect::to(&req.base.href(&req.path, true)).into_response())
}

pub(crate) async fn restore(req: FileRequest, body: Body) -> HttpResult {
    let folder = req.base.href(&req.path.parent().unwrap_or_default(), true);
    rest::post(req, body).await?;
    Ok(Redirect::to(&folder).into_response())
}

pub(crate) async fn rewind(req: FileRequest, body: Body) -> HttpResult {
    let mut started = rest::post(req, body).await?;
    let job = started.headers_mut().remove(header::LOCATION).map(|url| [(header::LOCATION, url)]);
    Ok((StatusCode::SEE_OTHER, job, ()).into_response())
}

/// Stores each file of a form. One whose name is taken is left out, unless a field `replace` came before.
pub(crate) async fn upload(req: &FileRequest, body: Body) -> HttpResult {
    // Each file is stored before the form has ended.
    if !digests::stated(&req.parts.headers)?.is_empty() {
        return Err(Problem::bad_request(
            "put a digest in its file's part of the form, or use PUT",
        ));
    }
    let stated = req.header(header::CONTENT_TYPE)?.unwrap_or_default();
    let boundary = multer::parse_boundary(stated).map_err(|_| {
        let detail = "?upload takes multipart/form-data; to send a file's own bytes, use PUT";
        Problem::new(StatusCode::UNSUPPORTED_MEDIA_TYPE, detail)
    })?;
    let mut counts = UploadCounts::default();
    let outcome = store_each(req, Form::new(body, boundary), &mut counts).await;
    let UploadCounts { added, skipped, taken } = counts;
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
            let folder = req.base.href(&req.path, true);
            Ok(Redirect::to(&format!("{folder}?added={added}")).into_response())
        }
    }
}

#[derive(Default)]
struct UploadCounts {
    added: usize,
    skipped: usize,
    /// The first few of those.
    taken: Vec<String>,
}

async fn store_each(
    req: &FileRequest,
    mut form: Form,
    counts: &mut UploadCounts,
) -> Result<(), Problem> {
    let (mut replaces, conditions) = (false, conditions(req).await?);
    while let Some(part) = form.next().await? {
        let Some(name) = part.file_name.clone().filter(|name| !name.is_empty()) else {
            replaces |= asks_to_replace(part).await? && req.overwrites()?;
            continue;
        };
        if part.headers.iter().any(|(name, value)| declares_encoding(name.as_str(), value)) {
            let detail = format!("the part for {name:?} is encoded; send the file's own bytes");
            return Err(Problem::new(StatusCode::UNSUPPORTED_MEDIA_TYPE, detail));
        }
        let path = child(req, &name)?;
        let mut options = CreateOptions { conditions: conditions.clone(), ..Default::default() };
        options.expected.digests = digests::stated(&part.headers)?;
        options.conditions.if_none_match = (!replaces).then_some(Tags::Any);
        // For a caller who may only add, a taken name is a denial.
        let rights = req.caller.rights(&path);
        let is_taken = |error: &Error| match error.kind() {
            ErrorKind::Denied => rights.include(Rights::UPLOAD) && !rights.include(Rights::WRITE),
            kind => matches!(kind, ErrorKind::PreconditionFailed | ErrorKind::IsDirectory),
        };
        match req.files.create(&path, part.content, options).await {
            Ok(_) => counts.added += 1,
            Err(error) if is_taken(&error) => {
                // It may be the folder's condition that has failed.
                req.check_conditions().await?;
                counts.skipped += 1;
                counts.taken.extend((counts.skipped <= MAX_NAMES_REPORTED).then_some(name));
            }
            Err(error) => return Err(error.into()),
        }
    }
    Ok(())
}

/// Reads a field that is no file.
async fn asks_to_replace(Part { field, mut content, .. }: Part) -> Result<bool, Problem> {
    // So Dropzone, Plupload, Resumable.js and Fine Uploader mark a piece of a file.
    if field.to_ascii_lowercase().contains("chunk") || field == "qqpartindex" {
        let detail = format!("the field {field:?} speaks of pieces, and a form takes whole files");
        return Err(Problem::bad_request(detail).with_hint("to upload in parts, use tus"));
    }
    let mut value = Vec::new();
    while field == "replace"
        && value.len() <= "false".len()
        && let Some(chunk) = content.try_next().await?
    {
        value.extend(chunk.iter().take(8).map(u8::to_ascii_lowercase));
    }
    Ok(field == "replace" && !matches!(&*value, b"false" | b"0" | b"off" | b"no"))
}

/// A form's conditions are about its folder. Its lock tokens also count for what it makes there.
async fn conditions(req: &FileRequest) -> Result<Conditions, Problem> {
    req.check_conditions().await?;
    let lists = match req.query.value("seen-etag")? {
        // A long form must not go on into another folder of the same name.
        Some(etag) if !etag.is_empty() && req.state_lists.is_empty() => {
            vec![StateList::of_etag(&req.path, etag)]
        }
        _ => req.state_lists.clone(),
    };
    Ok(Conditions { lists, ..Conditions::default() })
}

fn child(req: &FileRequest, name: &str) -> Result<Path, Problem> {
    req.base
        .resolve(&req.base.href(&req.path.join(name)?, false))?
        .ok_or_else(Problem::reserved_name)
}
