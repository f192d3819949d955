//! An upload's id, and the checksum that it is to have.

use uuid::Uuid;

use crate::{
    ErrorKind,
    api::{Algorithm, Upload, UploadKind, time::unix_millis},
    http::{
        common::Problem,
        s3::{
            checksums,
            errors::{invalid_request, not_found},
            head::Head,
            key::Key,
            request::S3Request,
        },
    },
};

#[derive(Clone, Copy)]
pub(super) struct Plan {
    pub algorithm: Algorithm,
    pub is_composite: bool,
}

impl Plan {
    pub fn of_request(head: &Head) -> Result<Option<Self>, Problem> {
        let kind = head.header(checksums::TYPE_HEADER)?.map(str::to_ascii_uppercase);
        let Some(algorithm) =
            head.header(checksums::ALGORITHM_HEADER)?.map(checksums::named).transpose()?
        else {
            return kind.map_or(Ok(None), |_| {
                Err(invalid_request("a checksum's type needs its algorithm"))
            });
        };
        let is_composite = match (kind.as_deref(), algorithm) {
            (None, Algorithm::Crc64Nvme)
            | (Some("FULL_OBJECT"), Algorithm::Crc32 | Algorithm::Crc32c | Algorithm::Crc64Nvme) => {
                false
            }
            (None | Some("COMPOSITE"), other) if other != Algorithm::Crc64Nvme => true,
            _ => {
                return Err(invalid_request(format!(
                    "{} cannot be of that type",
                    checksums::name(algorithm)
                )));
            }
        };
        Ok(Some(Self { algorithm, is_composite }))
    }

    pub fn of(upload: &Upload) -> Option<Self> {
        let (algorithm, kind) = upload.note.split_once(' ')?;
        Some(Self {
            algorithm: checksums::named(algorithm).ok()?,
            is_composite: kind == checksums::type_name(true),
        })
    }

    pub fn to_note(plan: Option<Self>) -> String {
        let spell = |it: Self| {
            [checksums::name(it.algorithm), checksums::type_name(it.is_composite)].join(" ")
        };
        plan.map(spell).unwrap_or_default()
    }
}

/// It begins with its time, since a key's uploads are listed by their ids and must come by age.
pub(super) fn upload_id(upload: &Upload) -> String {
    format!("{:012x}{}", unix_millis(upload.created), upload.id.simple())
}

/// The one that the request names, if it is an upload to the request's key.
pub(super) async fn find(req: &S3Request) -> Result<Upload, Problem> {
    let text = req.head.option("uploadId").unwrap_or_default();
    let id = text.get(12..).and_then(|id| Uuid::try_parse(id).ok()).ok_or_else(missing)?;
    let upload = req.files.upload(id).await.map_err(|error| as_upload_error(error.into()))?;
    let is_for_key = Key::parse(&req.head.bucket, &req.head.key)
        .is_ok_and(|key| key.path == upload.path && !key.is_folder);
    Some(upload).filter(|it| is_for_key && it.kind == UploadKind::Multipart).ok_or_else(missing)
}

pub(super) async fn find_unfinished(req: &S3Request) -> Result<Upload, Problem> {
    Some(find(req).await?).filter(|upload| !upload.published).ok_or_else(missing)
}

pub(super) fn missing() -> Problem {
    not_found(
        "NoSuchUpload",
        "this upload does not exist; it may have been completed or aborted, or have expired",
    )
}

pub(super) fn as_upload_error(problem: Problem) -> Problem {
    if problem.kind() == Some(ErrorKind::NotFound) { missing() } else { problem }
}
