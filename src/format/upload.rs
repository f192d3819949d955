//! Resumable uploads: each is a file, named by its id, in a directory that no path reaches.
//! A multipart upload is a folder there instead, with a file for each part.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use uuid::Uuid;

use super::{Millis, Timestamp, is_default};
use crate::{
    Digest, Path, Tags,
    api::{StateList, UploadKind},
};

const FIRST_DIRECTORY: u128 = 0x200;
pub(crate) const UPLOAD_DIRECTORIES: u128 = 64;

/// Each is made by the first upload that falls into it.
pub(crate) fn upload_directory(upload: Uuid) -> Uuid {
    Uuid::from_u128(FIRST_DIRECTORY + upload.as_u128() % UPLOAD_DIRECTORIES)
}

pub(crate) fn is_upload_directory(partition: Uuid) -> bool {
    (FIRST_DIRECTORY..FIRST_DIRECTORY + UPLOAD_DIRECTORIES).contains(&partition.as_u128())
}

/// What an upload's inode has beside the bytes so far.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct StoredUpload {
    pub path: Path,
    pub maker: Option<String>,
    pub length: Option<u64>,
    /// The content has gone to its file. The inode stays, for a sender who missed the answer.
    pub published: bool,
    /// The time in the inode's `Expiry` row.
    pub expires: Millis,
    pub note: String,
    /// Whether its directory's totals count it until it is published. Format 1 counted none.
    #[serde(skip_serializing_if = "is_default")]
    pub counted: bool,
    #[serde(skip_serializing_if = "is_default")]
    pub parents: bool,
    #[serde(skip_serializing_if = "is_default")]
    pub content_type: Option<String>,
    #[serde(skip_serializing_if = "is_default")]
    pub modified: Option<Timestamp>,
    #[serde(skip_serializing_if = "is_default")]
    pub if_match: Option<Tags>,
    #[serde(skip_serializing_if = "is_default")]
    pub if_none_match: Option<Tags>,
    #[serde(skip_serializing_if = "is_default")]
    pub if_unmodified_since: Option<Timestamp>,
    #[serde(skip_serializing_if = "is_default")]
    pub lists: Vec<StateList>,
    /// Of the whole file.
    #[serde(skip_serializing_if = "is_default")]
    pub digests: Vec<Digest>,
    #[serde(skip_serializing_if = "is_default")]
    pub kind: UploadKind,
    #[serde(skip_serializing_if = "is_default")]
    pub attributes: BTreeMap<String, String>,
}
