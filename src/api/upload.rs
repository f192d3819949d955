//! Uploads that arrive in parts, over any number of requests.

use std::time::SystemTime;

use async_trait::async_trait;
use futures_util::stream::BoxStream;
use serde::{Deserialize, Serialize};
use uuid::Uuid;

use super::{ByteStream, Conditions, CreateOptions, Expected, ObjectChecksums, Written};
use crate::{Error, ErrorKind, Path, Result};

/// Resumable uploads.
#[async_trait]
pub(crate) trait Uploads: Send + Sync {
    /// Begins a resumable upload, unless making its file would be refused now.
    async fn begin_upload(&self, path: &Path, options: UploadOptions) -> Result<Upload>;

    /// An upload, published or not, until it expires or is ended.
    async fn upload(&self, id: Uuid) -> Result<Upload>;

    /// Adds a part. If the body breaks off, it keeps what arrived, and then fails.
    async fn extend_upload(&self, id: Uuid, body: ByteStream, part: PartOptions) -> Result<Upload>;

    /// Makes a whole upload's file, once, under the conditions that it began with.
    /// Of `conditions`, only who acts counts. An upload that is refused stays, and can be tried again.
    async fn finish_upload(&self, id: Uuid, conditions: Conditions) -> Result<Upload>;

    /// Drops an upload. A file that it has made stays.
    async fn end_upload(&self, id: Uuid) -> Result<()>;

    /// Adds or replaces one part of a multipart upload, whole or not at all.
    async fn put_part(
        &self,
        id: Uuid,
        number: u32,
        body: ByteStream,
        expected: Expected,
    ) -> Result<UploadedPart>;

    /// The first `limit` of a multipart upload's parts whose numbers come after `after`.
    async fn uploaded_parts(&self, id: Uuid, after: u32, limit: usize)
    -> Result<Vec<UploadedPart>>;

    /// Joins parts to the upload's file, once. It fails with `Conflict` if one has been replaced.
    async fn complete_upload(&self, id: Uuid, completion: Completion) -> Result<Written>;

    /// The unfinished multipart uploads to paths below a folder, in no order.
    async fn multipart_uploads(&self, folder: &Path) -> Result<BoxStream<'static, Result<Upload>>>;
}

/// Its JSON is part of the store's format.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum UploadKind {
    /// Its bytes come in order, and then make its file.
    #[default]
    Sequential,
    /// Its bytes come in order, and wait to be joined. Its path only decides its rights and quotas.
    Partial,
    /// It joins these partial uploads, and takes no bytes of its own.
    Final(Vec<Uuid>),
    /// Its parts have numbers, and come in any order.
    Multipart,
}

#[derive(Clone, Debug)]
pub(crate) struct UploadedPart {
    pub number: u32,
    /// Tells it from any other that has had its number.
    pub tag: u64,
    pub size: u64,
    pub modified: SystemTime,
    pub checksums: Option<Box<ObjectChecksums>>,
}

/// For [`Uploads::complete_upload`].
#[derive(Clone, Debug, Default)]
pub(crate) struct Completion {
    /// The number and the tag of each, in the order of their numbers.
    pub parts: Vec<(u32, u64)>,
    pub checksums: Option<ObjectChecksums>,
    /// On the file that would be replaced.
    pub conditions: Conditions,
}

/// A resumable upload. Its file does not exist until it is `published`.
#[derive(Clone, Debug)]
pub(crate) struct Upload {
    pub id: Uuid,
    pub kind: UploadKind,
    pub path: Path,
    pub created: SystemTime,
    /// The name of the caller who began it; `None` for an anonymous one.
    pub maker: Option<String>,
    /// The bytes that are stored.
    pub offset: u64,
    /// `None` until the sender knows it.
    pub length: Option<u64>,
    pub published: bool,
    /// Each part puts it off.
    pub expires: SystemTime,
    /// Opaque to the file system.
    pub note: String,
}

impl Upload {
    /// Whether only `finish_upload` is left to do.
    pub fn awaits_publishing(&self) -> bool {
        match self.kind {
            UploadKind::Sequential => !self.published && self.length == Some(self.offset),
            UploadKind::Final(_) => !self.published,
            UploadKind::Partial | UploadKind::Multipart => false,
        }
    }

    /// One answer for every cause, another's upload among them.
    pub fn missing() -> Error {
        Error::new(ErrorKind::NotFound, "this upload does not exist, or has expired; start it anew")
    }
}

/// For [`Uploads::begin_upload`].
#[derive(Clone, Debug, Default)]
pub(crate) struct UploadOptions {
    /// What it expects is about the whole file.
    pub file: CreateOptions,
    pub kind: UploadKind,
    pub note: String,
}

/// For [`Uploads::extend_upload`].
#[derive(Clone, Debug, Default)]
pub(crate) struct PartOptions {
    /// Where the part begins, which must be where the upload ends.
    pub offset: u64,
    /// Of the whole upload. Once known, it cannot change.
    pub length: Option<u64>,
    /// With a digest, the part is kept whole or not at all.
    pub expected: Expected,
    /// Each must be one that the upload began with, since only those are decided.
    pub conditions: Conditions,
}
