//! PutObject, for a file, for a folder and as an append, and an object's tags.

use axum::{http::StatusCode, response::Response};

use super::{
    conditions::{self, Stated},
    errors::{bad_request, invalid_request, no_such_key, not_implemented, refusal},
    key::{FOLDER_HAS_NO_CONTENT, Key},
    metadata::Metadata,
    payload::{self, Payload, RawBody},
    read::{Object, add_checksum, add_etag, add_version, checksum_of},
    request::{S3Request, no_content},
    tags,
    unsupported::WRITE_OFFSET,
};
use crate::{
    AppendOptions, Conditions, CreateOptions, Entry, Error, ErrorKind, MkdirOptions, Patch, Path,
    Tags,
    api::FolderRole,
    http::common::{HttpResult, Problem},
};

/// How often a step begins again because another request has changed what it had read.
pub(super) const MAX_ATTEMPTS: usize = 8;

pub(super) async fn put(req: &S3Request, body: RawBody) -> HttpResult {
    let key = req.head.key_for_writing()?;
    let (payload, metadata) =
        (Payload::of_content(req, body, None)?, Metadata::of_request(&req.head)?);
    if let Some(offset) = req.head.numeric_header(WRITE_OFFSET)? {
        return Box::pin(append(req, key, offset, payload, metadata)).await;
    }
    Ok(written(&store(req, &key, payload, metadata).await?))
}

pub(super) fn written(entry: &Entry) -> Response {
    let mut response = Response::default();
    let headers = response.headers_mut();
    add_etag(headers, &entry.object_etag());
    add_version(headers, entry);
    add_checksum(headers, checksum_of(entry), 0);
    response
}

pub(super) fn create_options(
    req: &S3Request,
    metadata: Metadata,
) -> Result<CreateOptions, Problem> {
    let Metadata { content_type, attributes } = metadata;
    let conditions = Stated::of(&req.head, "")?.for_commit();
    Ok(CreateOptions { conditions, parents: true, content_type, attributes, ..<_>::default() })
}

pub(super) async fn store(
    req: &S3Request,
    key: &Key,
    payload: Payload,
    metadata: Metadata,
) -> Result<Entry, Problem> {
    if key.is_folder {
        if Box::pin(payload.whole(0)).await?.is_none() {
            return Err(refusal(
                StatusCode::CONFLICT,
                "DirectoryObjectContainsData",
                FOLDER_HAS_NO_CONTENT,
            ));
        }
        return Box::pin(mark_folder(req, &key.path, metadata)).await;
    }
    let (content, expected, outcome) = payload.into_stream();
    let options = CreateOptions { expected, ..create_options(req, metadata)? };
    match req.files.create(&key.path, content, options).await {
        Ok(written) => Ok(written.entry),
        Err(error) => {
            Err(Box::pin(conditions::explain(req, &key.path, outcome.explain(error))).await)
        }
    }
}

/// Makes a folder on the way to a key, unless something has its path.
pub(super) async fn imply_folder(req: &S3Request, path: &Path) -> crate::Result<()> {
    let conditions = Conditions { by_key: true, ..Conditions::default() };
    let options =
        MkdirOptions { conditions, parents: true, role: FolderRole::Implied, ..<_>::default() };
    match req.files.mkdir(path, options).await {
        Err(error) if error.kind() != ErrorKind::AlreadyExists => Err(error),
        _ => Ok(()),
    }
}

async fn mark_folder(req: &S3Request, path: &Path, metadata: Metadata) -> Result<Entry, Problem> {
    let stated = Stated::of(&req.head, "")?;
    for _ in 0..MAX_ATTEMPTS {
        let found = find_for_writing(req, path).await?;
        if found.as_ref().is_some_and(|entry| !entry.directory) {
            return Err(Error::new(ErrorKind::NotDirectory, format!("{path} is a file")).into());
        }
        stated.require(req, found.as_ref().filter(|it| it.role != FolderRole::Implied)).await?;
        let outcome = match found {
            Some(folder) => set_role(req, &folder, FolderRole::Marked, &metadata).await,
            None => {
                let conditions = Conditions { by_key: true, ..Conditions::default() };
                let (role, attributes) = (FolderRole::Marked, metadata.attributes.clone());
                req.files
                    .mkdir(path, MkdirOptions { conditions, parents: true, role, attributes })
                    .await
            }
        };
        match outcome {
            Err(error) if is_outdated(&error) => {}
            outcome => return Ok(outcome?),
        }
    }
    Err(contended())
}

/// Who may only add files cannot look. Their write is refused if something is there.
pub(super) async fn find_for_writing(req: &S3Request, path: &Path) -> crate::Result<Option<Entry>> {
    match req.find(path).await {
        Err(error) if error.kind() == ErrorKind::Denied => Ok(None),
        found => found,
    }
}

/// Replaces the folder's metadata as an object too.
pub(super) async fn set_role(
    req: &S3Request,
    folder: &Entry,
    role: FolderRole,
    metadata: &Metadata,
) -> crate::Result<Entry> {
    let old = Metadata::of_entry(folder).attributes.into_keys().map(|name| (name, None));
    let new = metadata.attributes.iter().map(|(name, value)| (name.clone(), Some(value.clone())));
    let (conditions, attributes) = (Conditions::on(folder), old.chain(new).collect());
    req.files
        .update(&folder.path, Patch { conditions, role: Some(role), attributes, ..<_>::default() })
        .await
}

/// For a write that was pinned to what had been read.
pub(super) fn is_outdated(error: &Error) -> bool {
    use ErrorKind::{AlreadyExists, NotFound, PreconditionFailed};
    matches!(error.kind(), AlreadyExists | NotFound | PreconditionFailed)
}

pub(super) fn contended() -> Problem {
    let detail = "other requests kept changing this key; try again";
    refusal(StatusCode::CONFLICT, "ConditionalRequestConflict", detail)
}

async fn append(
    req: &S3Request,
    key: Key,
    offset: u64,
    payload: Payload,
    metadata: Metadata,
) -> HttpResult {
    let wrong_offset =
        || bad_request("InvalidWriteOffset", "the offset must be the object's present size");
    key.require_file()?;
    let found = req.find(&key.path).await?.filter(|entry| !entry.directory);
    Stated::of(&req.head, "")?.require(req, found.as_ref()).await?;
    let is_empty = payload.size() == Some(0);
    let (content, expected, outcome) = payload.into_stream();
    let appended = match found {
        None if offset > 0 => return Err(no_such_key(&req.head.key)),
        None => {
            let mut options = CreateOptions { expected, ..create_options(req, metadata)? };
            options.conditions.if_none_match = Some(Tags::Any);
            req.files.create(&key.path, content, options).await.map(|written| written.entry)
        }
        Some(file) if file.size != offset => return Err(wrong_offset()),
        Some(_) if is_empty => return Err(invalid_request("an append's body cannot be empty")),
        Some(_) if !metadata.attributes.is_empty() => {
            return Err(invalid_request("an append cannot set metadata or tags"));
        }
        Some(file) => {
            let options = AppendOptions { conditions: Conditions::on(&file), expected };
            req.files.append(&key.path, content, options).await
        }
    };
    let entry = appended.map_err(|error| match error.kind() {
        ErrorKind::PreconditionFailed => wrong_offset(),
        _ => outcome.explain(error),
    })?;
    let mut response = written(&entry);
    response.headers_mut().insert("x-amz-object-size", entry.size.into());
    Ok(response)
}

pub(super) async fn get_tags(req: &S3Request) -> HttpResult {
    let entry = Object::of(req).await?.file.entry;
    let mut response = tags::to_xml(&entry).respond();
    add_version(response.headers_mut(), &entry);
    Ok(response)
}

pub(super) async fn put_tags(req: &S3Request, body: RawBody) -> HttpResult {
    let tags = tags::of_xml(&payload::text(req, body).await?, tags::MAX_ON_OBJECT)?;
    set_tags(req, tags, Response::default()).await
}

pub(super) async fn delete_tags(req: &S3Request) -> HttpResult {
    set_tags(req, None, no_content()).await
}

async fn set_tags(req: &S3Request, tags: Option<String>, mut response: Response) -> HttpResult {
    for _ in 0..MAX_ATTEMPTS {
        let entry = Object::of(req).await?.file.entry;
        if entry.is_past {
            return Err(not_implemented("changing the tags of an earlier version"));
        }
        match req.set_attribute(&entry, tags::ATTRIBUTE, tags.clone()).await {
            Err(error) if is_outdated(&error) => continue,
            outcome => outcome?,
        }
        add_version(response.headers_mut(), &entry);
        return Ok(response);
    }
    Err(contended())
}
