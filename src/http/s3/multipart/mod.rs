//! Multipart uploads.

mod complete;
mod list;
mod upload;

use axum::response::Response;

use self::upload::{Plan, as_upload_error, find_unfinished, upload_id};
pub(super) use self::{
    complete::complete,
    list::{parts, uploads},
};
use super::{
    checksums,
    copy::{add_source_version, open_source},
    errors::{bad_request, invalid_argument, precondition_failed},
    metadata::Metadata,
    payload::{Payload, RawBody},
    read::{add_etag, part_number},
    request::{S3Request, no_content, set_header},
    write::create_options,
    xml::Xml,
};
use crate::{
    api::{
        ObjectChecksums, Upload, UploadKind, UploadOptions,
        time::{parse_http_date, unix_seconds},
    },
    http::common::{HttpResult, Problem},
};

pub(super) async fn create(req: &S3Request) -> HttpResult {
    let (key, plan) = (req.head.key_for_writing()?, Plan::of_request(&req.head)?);
    key.require_file()?;
    let file = create_options(req, Metadata::of_request(&req.head)?)?;
    let options = UploadOptions { file, kind: UploadKind::Multipart, note: Plan::to_note(plan) };
    let upload = req.files.begin_upload(&key.path, options).await?;
    let mut xml = Xml::new("InitiateMultipartUploadResult");
    xml.text("Bucket", &req.head.bucket)
        .text("Key", &req.head.key)
        .text("UploadId", &upload_id(&upload));
    let mut response = xml.respond();
    if let Some(Plan { algorithm, is_composite }) = plan {
        set_header(response.headers_mut(), checksums::ALGORITHM_HEADER, checksums::name(algorithm));
        set_header(
            response.headers_mut(),
            checksums::TYPE_HEADER,
            checksums::type_name(is_composite),
        );
    }
    Ok(response)
}

pub(super) async fn abort(req: &S3Request) -> HttpResult {
    let upload = find_unfinished(req).await?;
    let stated = req.head.header("x-amz-if-match-initiated-time")?;
    if stated.is_some_and(|it| {
        parse_http_date(it).map(unix_seconds) != Some(unix_seconds(upload.created))
    }) {
        return Err(precondition_failed("x-amz-if-match-initiated-time"));
    }
    req.files.end_upload(upload.id).await.map_err(|error| as_upload_error(error.into()))?;
    Ok(no_content())
}

pub(super) async fn put_part(req: &S3Request, body: RawBody) -> HttpResult {
    let upload = find_unfinished(req).await?;
    let payload = Payload::of_content(req, body, Plan::of(&upload).map(|plan| plan.algorithm))?;
    let ObjectChecksums { md5, chosen, .. } = store(req, &upload, payload).await?;
    let mut response = Response::default();
    add_etag(response.headers_mut(), &hex::encode(md5));
    chosen.iter().for_each(|checksum| checksums::add_header(response.headers_mut(), checksum, 0));
    Ok(response)
}

/// The part's MD5 is its ETag, so its bytes are read.
pub(super) async fn copy_part(req: &S3Request) -> HttpResult {
    let (upload, source) = (find_unfinished(req).await?, open_source(req).await?.file);
    let size = source.entry.size;
    let range = match req.head.header("x-amz-copy-source-range")? {
        None => 0..size,
        Some(text) => {
            let ends = text.strip_prefix("bytes=").and_then(|ends| ends.split_once('-'));
            let ends =
                ends.and_then(|(first, last)| first.parse::<u64>().ok().zip(last.parse().ok()));
            match ends.filter(|(first, last)| first <= last) {
                Some((first, last)) if last < size => first..last + 1,
                Some(_) => {
                    return Err(bad_request(
                        "InvalidRange",
                        format!("the source has {size} bytes"),
                    ));
                }
                None => {
                    return Err(invalid_argument(
                        "x-amz-copy-source-range must be bytes=FIRST-LAST",
                    ));
                }
            }
        }
    };
    let (length, wanted) = (range.end - range.start, Plan::of(&upload).map(|plan| plan.algorithm));
    let payload = Payload::of_copy(source.read(range), length, wanted);
    let ObjectChecksums { md5, chosen, .. } = store(req, &upload, payload).await?;
    let mut xml = Xml::new("CopyPartResult");
    xml.time("LastModified", std::time::SystemTime::now()).etag(&hex::encode(md5));
    chosen.iter().for_each(|checksum| checksums::add_element(&mut xml, checksum, 0));
    let mut response = xml.respond();
    add_source_version(&mut response, &source.entry);
    Ok(response)
}

async fn store(
    req: &S3Request,
    upload: &Upload,
    payload: Payload,
) -> Result<ObjectChecksums, Problem> {
    let number = part_number(req)?.ok_or_else(|| invalid_argument("partNumber is missing"))?;
    let (content, expected, outcome) = payload.into_stream();
    let stored = req.files.put_part(upload.id, number, content, expected).await;
    stored.map_err(|error| as_upload_error(outcome.explain(error)))?;
    Ok(outcome.checksums().cloned().ok_or_else(Upload::missing)?)
}
