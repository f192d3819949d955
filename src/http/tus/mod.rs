//! tus 1.0: uploads that go on where they broke off, on any replica.

mod headers;
mod metadata;

use axum::{
    body::Body,
    http::{HeaderValue, StatusCode, header, request::Parts},
    response::{IntoResponse, Response},
};
use http_body::Body as _;
use tokio::task::JoinError;
use uuid::Uuid;

use self::{
    headers::{
        CHECKSUMS, CONCAT, DEFER_LENGTH, LENGTH, METADATA, OFFSET, RESUMABLE, VERSION, VERSIONS,
    },
    metadata::Metadata,
};
use crate::{
    ByteStream, Conditions, CreateOptions, Error, ErrorKind, Expected, Path,
    api::{PartOptions, Upload, UploadKind, UploadOptions},
    http::common::{FileRequest, HttpResult, Problem, digests, header_value, parse_if},
    memory,
};

const EXTENSIONS: &str = "creation,creation-with-upload,creation-defer-length,termination,expiration,checksum,concatenation";
const METHOD_OVERRIDE: &str = "x-http-method-override";
const CHECKSUM_MISMATCH: u16 = 460;

pub(crate) fn options() -> Response {
    let headers = [
        ("tus-resumable", VERSION),
        ("tus-version", VERSION),
        ("tus-extension", EXTENSIONS),
        ("tus-checksum-algorithm", CHECKSUMS),
    ];
    (StatusCode::NO_CONTENT, headers).into_response()
}

pub(crate) async fn create(req: FileRequest, body: Body) -> HttpResult {
    run_detached(req, |req| create_upload(req, body)).await
}

pub(crate) async fn status(req: FileRequest, _: Body) -> HttpResult {
    run_detached(req, describe_upload).await
}

pub(crate) async fn append(req: FileRequest, body: Body) -> HttpResult {
    run_detached(req, |req| append_part(req, body)).await
}

pub(crate) async fn terminate(req: FileRequest, _: Body) -> HttpResult {
    run_detached(req, end_upload).await
}

/// Only a POST may name another method, so that no HEAD from another site's page can turn into a write.
pub(crate) async fn override_method(req: FileRequest, body: Body) -> HttpResult {
    run_detached(req, |req| async move {
        match (req.header(METHOD_OVERRIDE)?, upload_id(&req)?) {
            (Some("HEAD"), _) => describe_upload(req).await,
            (Some("PATCH"), _) => append_part(req, body).await,
            (Some("DELETE"), _) => end_upload(req).await,
            _ => Err(Problem::bad_request(
                "a POST to an upload takes X-HTTP-Method-Override: PATCH, DELETE or HEAD",
            )),
        }
    })
    .await
}

pub(crate) fn is_tus_request(request: &Parts) -> bool {
    request.headers.contains_key(RESUMABLE)
}

/// For every answer to a request that [is one of tus](is_tus_request), whoever gave it.
pub(crate) fn add_version_header(response: &mut Response) {
    response.headers_mut().insert(RESUMABLE, HeaderValue::from_static(VERSION));
}

/// Checks what all verbs but OPTIONS need, and runs `handler` as a task: a connection that breaks
/// takes its request with it, but what has arrived must still be stored.
async fn run_detached<F>(req: FileRequest, handler: impl FnOnce(FileRequest) -> F) -> HttpResult
where
    F: Future<Output = HttpResult> + Send + 'static,
{
    if req.header(RESUMABLE)? != Some(VERSION) {
        let detail = format!("this is a tus endpoint; send Tus-Resumable: {VERSION}");
        return Err(Problem::new(StatusCode::PRECONDITION_FAILED, detail)
            .with_header(RESUMABLE, HeaderValue::from_static(VERSION))
            .with_header(VERSIONS, HeaderValue::from_static(VERSION)));
    }
    req.query.refuse_unknown()?;
    let task = tokio::spawn(memory::in_current_request(handler(req)));
    match task.await.map_err(JoinError::try_into_panic) {
        Ok(result) => result,
        Err(Ok(panic)) => std::panic::resume_unwind(panic),
        Err(Err(_)) => Err(Error::unavailable("the server is stopping").into()),
    }
}

fn upload_id(req: &FileRequest) -> crate::Result<Uuid> {
    req.path.name().parse().map_err(|_| Upload::missing())
}

async fn append_part(req: FileRequest, body: Body) -> HttpResult {
    let id = upload_id(&req)?;
    let offset = headers::number(&req, OFFSET)?.ok_or_else(|| {
        Problem::bad_request("Upload-Offset is missing; HEAD tells where to go on")
    })?;
    // tus-js-client repeats it with every part.
    let kind = headers::kind(&req)?;
    if kind != UploadKind::Sequential && req.files.upload(id).await?.kind != kind {
        return Err(Problem::bad_request(
            "state Upload-Concat when the upload begins, not with a part",
        ));
    }
    let length = headers::number(&req, LENGTH)?;
    let conditions = req.overwrite_conditions()?;
    let (body, expected) = headers::part(&req, body)?;
    let part = PartOptions { offset, length, expected, conditions };
    Ok(headers::progress(StatusCode::NO_CONTENT, &receive(&req, id, body, part).await?))
}

async fn end_upload(req: FileRequest) -> HttpResult {
    req.files.end_upload(upload_id(&req)?).await?;
    Ok(StatusCode::NO_CONTENT.into_response())
}

async fn create_upload(req: FileRequest, body: Body) -> HttpResult {
    let req = &req;
    if req.header(METHOD_OVERRIDE)?.is_some_and(|method| method != "POST") {
        return Err(Problem::bad_request("X-HTTP-Method-Override goes to an upload's own URL"));
    }
    let kind = headers::kind(req)?;
    let is_final = matches!(kind, UploadKind::Final(_));
    let size = match (headers::number(req, LENGTH)?, req.header(DEFER_LENGTH)?) {
        (None, None) if is_final => None,
        _ if is_final => {
            return Err(Problem::bad_request(
                "a final upload has the length of its parts; state none",
            ));
        }
        (length @ Some(_), None) | (length @ None, Some("1")) => length,
        _ => {
            return Err(Problem::bad_request(
                "send either Upload-Length or Upload-Defer-Length: 1",
            ));
        }
    };
    // Some clients send even no body in chunks.
    let has_part = body.size_hint().exact().map_or(headers::is_part(req)?, |size| size > 0);
    if has_part && is_final {
        return Err(Problem::bad_request("a final upload takes no bytes of its own"));
    }
    let first = has_part.then(|| headers::part(req, body)).transpose()?;
    if headers::number(req, OFFSET)?.is_some_and(|offset| offset > 0) {
        return Err(Problem::bad_request("a new upload begins at Upload-Offset 0"));
    }
    let [of_body, mut of_file] = headers::first_digests(req)?;
    if first.is_none() {
        digests::verify(&of_body, &[]).map_err(to_problem)?;
    }
    let note = req.header(METADATA)?.unwrap_or_default();
    let metadata = Metadata::parse(note)?;
    let path = if kind == UploadKind::Partial { Path::root() } else { metadata.path(&req.base)? };
    // Clients may give a partial upload the metadata of its whole file.
    if kind != UploadKind::Partial {
        of_file.extend(metadata.digests());
    } else if !of_file.is_empty() {
        return Err(Problem::bad_request(
            "a file's digest goes with its final upload; give a part's as Upload-Checksum",
        ));
    }
    let file = CreateOptions {
        conditions: Conditions {
            lists: parse_if(&req.parts.headers, &path, &req.base)?,
            ..req.overwrite_conditions()?
        },
        expected: Expected { size, digests: of_file, ..Expected::default() },
        parents: metadata.parents()?,
        content_type: metadata.media_type()?,
        modified: metadata.modified()?,
        ..CreateOptions::default()
    };
    let begun =
        req.files.begin_upload(&path, UploadOptions { file, kind, note: note.into() }).await;
    let upload = begun.map_err(to_problem)?;

    let location = header_value(headers::url(req, upload.id));
    let upload = match first {
        Some((body, expected)) => {
            let part = PartOptions { expected, ..Default::default() };
            let received = receive(req, upload.id, body, part).await;
            received.map_err(|problem| problem.with_header(header::LOCATION, location.clone()))?
        }
        // No Location with an error: tuspy would take an empty file for uploaded.
        None => publish_if_complete(req, upload).await?,
    };
    let progress = headers::progress(StatusCode::CREATED, &upload);
    Ok(([(header::LOCATION, location)], progress).into_response())
}

async fn describe_upload(req: FileRequest) -> HttpResult {
    let upload = Some(req.files.upload(upload_id(&req)?).await?)
        .filter(|it| it.kind != UploadKind::Multipart);
    let upload = publish_if_complete(&req, upload.ok_or_else(Upload::missing)?).await?;
    let mut response = headers::progress(StatusCode::OK, &upload);
    let headers = response.headers_mut();
    match upload.length {
        Some(length) => headers.insert(LENGTH, length.into()),
        None => headers.insert(DEFER_LENGTH, 1.into()),
    };
    headers.extend(headers::concat(&req, &upload.kind).map(|text| (CONCAT, header_value(text))));
    headers.extend(HeaderValue::try_from(upload.note).map(|note| (METADATA, note)));
    Ok(response)
}

async fn receive(
    req: &FileRequest,
    id: Uuid,
    body: ByteStream,
    part: PartOptions,
) -> Result<Upload, Problem> {
    let upload = req.files.extend_upload(id, body, part).await.map_err(to_problem)?;
    publish_if_complete(req, upload).await
}

/// Clients take a full offset for success. So none is told unless the file is there, and whichever
/// request finds it missing, as after a crash, publishes it or fails with the reason.
async fn publish_if_complete(req: &FileRequest, upload: Upload) -> Result<Upload, Problem> {
    if !upload.awaits_publishing() {
        return Ok(upload);
    }
    req.files.finish_upload(upload.id, Conditions::default()).await.map_err(to_problem)
}

fn to_problem(error: Error) -> Problem {
    let (kind, problem) = (error.kind(), Problem::from(error));
    match kind {
        ErrorKind::ParentMissing => {
            problem.with_hint("the metadata key parents makes missing folders")
        }
        // The usual 405 would speak of this URL, which is not the file's.
        ErrorKind::IsDirectory => problem.with_status(StatusCode::CONFLICT),
        ErrorKind::DigestMismatch => problem
            .with_status(StatusCode::from_u16(CHECKSUM_MISMATCH).expect("it has three digits")),
        _ => problem,
    }
}
