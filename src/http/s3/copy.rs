//! CopyObject, and the source of any copy.

use axum::{http::StatusCode, response::Response};
use percent_encoding::percent_decode_str;

use super::{
    checksums,
    conditions::{self, Stated},
    errors::{invalid_argument, invalid_request},
    metadata::Metadata,
    payload::Payload,
    read::{Object, add_checksum_elements, add_version, checksum_of, last_modified},
    request::{S3Request, set_header},
    tags,
    unsupported::COPY_SOURCE,
    write::{MAX_ATTEMPTS, contended, create_options, store},
    xml::Xml,
};
use crate::{
    Entry, ErrorKind,
    http::common::{HttpResult, Problem},
};

/// The text of a header that names an object. Some clients write a space as a plus.
pub(super) fn decode_source(header: &str, text: &str) -> Result<String, Problem> {
    let text = text.strip_prefix('/').unwrap_or(text).replace('+', " ");
    let decoded = percent_decode_str(&text).decode_utf8();
    Ok(decoded
        .map_err(|_| invalid_argument(format!("{header} is not UTF-8 once it is decoded")))?
        .into_owned())
}

/// Holds it to the conditions that are stated for it.
pub(super) async fn open_source(req: &S3Request) -> Result<Object, Problem> {
    let text = req.head.header(COPY_SOURCE)?.unwrap_or_default();
    let (text, version) =
        text.rsplit_once("?versionId=").map_or((text, None), |(text, id)| (text, Some(id)));
    let text = decode_source(COPY_SOURCE, text)?;
    let named = text.split_once('/').filter(|(bucket, key)| !bucket.is_empty() && !key.is_empty());
    let (bucket, key) =
        named.ok_or_else(|| invalid_argument(format!("{COPY_SOURCE} must be BUCKET/KEY")))?;
    req.require_owner(bucket, "x-amz-source-expected-bucket-owner").await?;
    let source = match Object::open(req, bucket, key, version).await {
        Err(problem) if problem.status() == StatusCode::METHOD_NOT_ALLOWED => {
            return Err(invalid_request("a delete marker cannot be copied"));
        }
        Err(problem) if problem.status() == StatusCode::NOT_FOUND => {
            return req.bucket_named(bucket).await.and(Err(problem));
        }
        source => source?,
    };
    Stated::of(&req.head, "x-amz-copy-source-")?.require(req, Some(&source.file.entry)).await?;
    Ok(source)
}

pub(super) fn add_source_version(response: &mut Response, source: &Entry) {
    if !source.directory {
        set_header(response.headers_mut(), "x-amz-copy-source-version-id", &source.etag);
    }
}

pub(super) async fn copy(req: &S3Request) -> HttpResult {
    for _ in 0..MAX_ATTEMPTS {
        let source = open_source(req).await?;
        let entry = match write_copy(req, &source).await {
            Err(problem) if problem.kind() == Some(ErrorKind::Conflict) => continue,
            entry => entry?,
        };
        let mut xml = Xml::new("CopyObjectResult");
        xml.time("LastModified", last_modified(&entry)).etag(&entry.object_etag());
        add_checksum_elements(&mut xml, &entry);
        let mut response = xml.respond();
        add_version(response.headers_mut(), &entry);
        add_source_version(&mut response, &source.file.entry);
        return Ok(response);
    }
    Err(contended())
}

async fn write_copy(req: &S3Request, Object { file, pinned }: &Object) -> Result<Entry, Problem> {
    let (key, source) = (req.head.key_for_writing()?, &file.entry);
    let replaces = |directive| match req.head.header(directive)? {
        None | Some("COPY") => Ok(false),
        Some("REPLACE") => Ok(true),
        Some(_) => Err(invalid_argument(format!("{directive} must be COPY or REPLACE"))),
    };
    let (new_metadata, new_tags) =
        (replaces("x-amz-metadata-directive")?, replaces("x-amz-tagging-directive")?);
    let algorithm =
        req.head.header(checksums::ALGORITHM_HEADER)?.map(checksums::named).transpose()?;
    let new_checksum = algorithm.filter(|&it| {
        checksum_of(source).is_none_or(|old| old.algorithm != it || old.is_composite)
    });
    let is_same = key.path == pinned.path && pinned.version.is_none();
    if is_same
        && !new_metadata
        && !new_tags
        && algorithm.is_none()
        && !req.head.has_header("x-amz-storage-class")
    {
        return Err(invalid_request(
            "an object can be copied onto itself only to replace its metadata",
        ));
    }
    let (old, new) = (Metadata::of_entry(source), Metadata::of_request(&req.head)?);
    let tags = if new_tags { &new } else { &old }.attributes.get(tags::ATTRIBUTE).cloned();
    let mut metadata = if new_metadata { new } else { old };
    metadata.attributes.remove(tags::ATTRIBUTE);
    metadata.attributes.extend(tags.map(|tags| (tags::ATTRIBUTE.to_owned(), tags)));
    // Another checksum can be had only from the bytes, and a folder has no content to share.
    if new_checksum.is_some() || source.directory || key.is_folder {
        return store(
            req,
            &key,
            Payload::of_copy(file.read_all(), source.size, algorithm),
            metadata,
        )
        .await;
    }
    match req.files.copy_object(pinned, &key.path, create_options(req, metadata)?).await {
        Ok(written) => Ok(written.entry),
        Err(error) => Err(conditions::explain(req, &key.path, error.into()).await),
    }
}
