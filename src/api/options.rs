//! The options of each operation. Start from `default()` and set fields.

use std::{
    collections::BTreeMap,
    sync::{Arc, OnceLock},
    time::SystemTime,
};

use serde::{Deserialize, Serialize};

use super::{Conditions, FolderRole, ObjectChecksums, PropertyName, RulesPatch};
use crate::Path;

/// A digest that the uploaded bytes must have.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Digest {
    /// SHA-256.
    Sha256(#[serde(with = "hex")] [u8; 32]),
    /// SHA-512.
    Sha512(#[serde(with = "hex")] [u8; 64]),
    /// SHA-1.
    Sha1(#[serde(with = "hex")] [u8; 20]),
    /// MD5.
    Md5(#[serde(with = "hex")] [u8; 16]),
}

/// What the caller says of a body. It is checked before anything changes.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Expected {
    /// The number of bytes.
    pub size: Option<u64>,
    /// Digests of the body alone, also in an append.
    pub digests: Vec<Digest>,
    /// A whole file's SHA-256, which its stream may give as it ends.
    pub(crate) late_digest: Option<Arc<OnceLock<Digest>>>,
    /// What the content is to keep for S3, which its stream gives as it ends.
    pub(crate) object_checksums: Option<Arc<OnceLock<ObjectChecksums>>>,
    /// The sender waits for leave, so refuse before reading the body, however small it is.
    pub(crate) expect_continue: bool,
}

/// For [`FileService::create`](crate::FileService::create).
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct CreateOptions {
    /// On the file that would be replaced.
    pub conditions: Conditions,
    /// Checks on the body.
    pub expected: Expected,
    /// Make missing folders on the way.
    pub parents: bool,
    /// The media type.
    pub content_type: Option<String>,
    /// By default, now.
    pub modified: Option<SystemTime>,
    /// Also keep SHA-1 and MD5. Implied by expecting either.
    pub(crate) legacy_checksums: bool,
    /// Those that describe the content, and go with it.
    pub(crate) attributes: BTreeMap<String, String>,
}

/// For [`FileService::append`](crate::FileService::append).
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct AppendOptions {
    /// On the file.
    pub conditions: Conditions,
    /// Checks on the body.
    pub expected: Expected,
}

/// For [`FileService::open`](crate::FileService::open).
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct OpenOptions {
    /// A [`Version::id`](crate::Version::id) to read instead of the present content.
    pub version: Option<String>,
    /// A time at which to read the path instead.
    pub at: Option<SystemTime>,
}

/// For [`FileService::list`](crate::FileService::list).
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct ListOptions {
    /// Go on after this path, which lies below the folder and need not exist.
    pub after: Option<Path>,
    /// Follow each folder with everything below it.
    pub recursive: bool,
    /// List the folder as it was at this time.
    pub at: Option<SystemTime>,
    /// List this [version](crate::Version::id), which is a deleted folder or lies in one.
    pub version: Option<String>,
    /// In the trash, go on after this version of `after`, and not after all of them.
    pub after_version: Option<String>,
    /// In the trash, follow each deleted folder with all that it held.
    pub(crate) opens_folders: bool,
    /// How many entries the caller means to take, so that no more are fetched at first.
    pub(crate) size_hint: Option<usize>,
}

/// For [`FileService::mkdir`](crate::FileService::mkdir).
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct MkdirOptions {
    /// On the new name.
    pub conditions: Conditions,
    /// Make missing folders on the way.
    pub parents: bool,
    pub(crate) role: FolderRole,
    pub(crate) attributes: BTreeMap<String, String>,
}

/// For [`FileService::rename`](crate::FileService::rename) and [`FileService::copy`](crate::FileService::copy).
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct TransferOptions {
    /// On the source.
    pub conditions: Conditions,
    /// Replace what is at the destination, instead of failing with `AlreadyExists`.
    pub overwrite: bool,
    /// Copy a folder without its children. A rename ignores it.
    pub shallow: bool,
    /// The destination's modification time. By default, the source's.
    pub modified: Option<SystemTime>,
    /// Copy the source as it was at this time. A rename refuses it.
    pub at: Option<SystemTime>,
}

/// For [`FileService::delete`](crate::FileService::delete).
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct DeleteOptions {
    /// On the entry.
    pub conditions: Conditions,
    /// Fail with `NotEmpty` for a folder that has entries.
    pub only_if_empty: bool,
    /// Keep nothing, and drop the name's earlier versions too, even if the name itself is gone.
    pub purge: bool,
    /// With `purge`, drop only this [version](crate::Version::id), and leave what has the name now.
    /// A deleted file's earlier versions go with it.
    pub version: Option<String>,
}

/// For [`FileService::update`](crate::FileService::update). `None` leaves a field alone; `Some(None)` clears it.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Patch {
    /// On the entry.
    pub conditions: Conditions,
    /// A user's name.
    pub owner: Option<Option<String>>,
    /// A group's name.
    pub group: Option<Option<String>>,
    /// Whether browsers should leave it out.
    pub hidden: Option<bool>,
    /// The modification time.
    pub modified: Option<SystemTime>,
    /// The creation time.
    pub created: Option<SystemTime>,
    /// The media type.
    pub content_type: Option<Option<String>>,
    /// Remove all attributes before setting any.
    pub clear_attributes: bool,
    /// Attributes to set, or with `None` to remove.
    pub attributes: BTreeMap<String, Option<String>>,
    /// For a folder only.
    pub rules: RulesPatch,
    /// For a folder only.
    pub(crate) role: Option<FolderRole>,
    /// Dead properties to set to an element, or with `None` to remove, in order.
    pub(crate) properties: Vec<(PropertyName, Option<String>)>,
    /// Let the change through without the lock's token, if the user is the one who holds the lock.
    pub(crate) token_optional: bool,
}
