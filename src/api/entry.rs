//! What the file system tells about files and folders.

use std::{collections::BTreeMap, time::SystemTime};

use serde::{Deserialize, Serialize};
use uuid::Uuid;

use super::{EMPTY_MD5, LegacyChecksums, ObjectChecksums, object_etag};
use crate::{Error, ErrorKind, Path, Result, Rules, Tree};

/// A file or a folder.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Entry {
    /// Stays the same through overwrites and moves.
    pub id: Uuid,
    /// Ends in the name as it was spelled when the entry was made.
    pub path: Path,
    /// Whether this is a folder.
    pub directory: bool,
    /// In bytes; 0 for a folder.
    pub size: u64,
    /// Clients may set it. A folder's changes when it gains or loses an entry.
    pub modified: SystemTime,
    /// When the entry was made.
    pub created: SystemTime,
    /// A user's name.
    pub owner: Option<String>,
    /// A group's name.
    pub group: Option<String>,
    /// Whether browsers should leave it out by default.
    pub hidden: bool,
    /// The media type that was stated, if any.
    pub content_type: Option<String>,
    /// Opaque and unquoted. It changes when the content does, or for a folder anything below it,
    /// and only then.
    pub etag: String,
    /// Of the whole content; `None` for a folder.
    pub sha256: Option<[u8; 32]>,
    /// Text that clients keep with the entry.
    pub attributes: BTreeMap<String, String>,
    /// What lies below a folder, as of two seconds ago at most. `None` for a file, and for a folder
    /// from format 1 until it has been counted.
    pub tree: Option<Tree>,
    /// What is set on this folder itself.
    pub rules: Rules,
    /// Who wrote its content last, or made it: a user's name, or `link:ID`.
    pub modified_by: Option<String>,
    /// `false` if it was asked for at a time whose state is not kept whole. A file is then in the
    /// state before, or [`damaged`](Self::damaged) if there is none, and a folder may lack entries.
    pub exact: bool,
    /// Where an earlier version lay, if that was not at `path`.
    pub(crate) place: Option<Path>,
    /// When it took its name, in milliseconds by the history's clock.
    pub(crate) since: u64,
    /// For a version, when it left that place, or when the folder around it did.
    pub(crate) until: Option<u64>,
    /// The media type was set on purpose, so neither a new name nor an upload's guess changes it.
    pub(crate) type_is_fixed: bool,
    /// Like `etag`, but it stays through appends, and through changes below a folder.
    pub(crate) stem: u64,
    /// Its path has never held other content. Only a lookup can tell, so a listing says `false`.
    pub(crate) is_first: bool,
    /// It was opened as an earlier version.
    pub(crate) is_past: bool,
    /// Its record cannot be read, so only `path` is true. Listings show such an entry as a file,
    /// and any call on it fails with [`ErrorKind::Corrupt`].
    pub damaged: bool,
    pub(crate) legacy_checksums: Option<LegacyChecksums>,
    pub(crate) object_checksums: Option<Box<ObjectChecksums>>,
    pub(crate) role: FolderRole,
    /// Dead properties. Each value is the whole element, as XML that declares its own namespaces.
    pub(crate) properties: Vec<Property>,
    /// The locks in force here: its own, and those of infinite depth above it.
    pub(crate) locks: Vec<Lock>,
    /// Like `id`, but it also stays when another file is moved or copied over this one.
    pub(crate) lineage: Uuid,
    /// Who wrote it last, if they could only add files. Empty for an anonymous caller.
    pub(crate) added_by: Option<String>,
    /// The caller can neither change nor lock it.
    pub(crate) read_only: bool,
}

impl Entry {
    pub(crate) fn require_directory(&self) -> Result<()> {
        let message = || format!("{} is a file, and this takes a folder", self.path);
        self.directory.then_some(()).ok_or_else(|| Error::new(ErrorKind::NotDirectory, message()))
    }

    /// What a condition names to mean this entry as it is, or this folder whatever it holds.
    pub(crate) fn identity_tag(&self) -> String {
        if self.directory && !self.id.is_nil() { self.id.to_string() } else { self.etag.clone() }
    }

    pub(crate) fn object_etag(&self) -> String {
        let (legacy, object) = (self.legacy_checksums.as_ref(), self.object_checksums.as_deref());
        self.sha256.map_or(EMPTY_MD5.to_owned(), |sha256| object_etag(&sha256, legacy, object))
    }

    /// A file's size, or that of all the files below a folder.
    pub(crate) fn total_size(&self) -> u64 {
        self.tree.map_or(self.size, |tree| tree.bytes)
    }

    /// About the bytes of memory that it takes.
    pub(crate) fn weight(&self) -> usize {
        let labels =
            [&self.owner, &self.group, &self.content_type, &self.modified_by].into_iter().flatten();
        let texts = (labels.map(String::len).chain([self.path.name().len()]))
            .chain(self.attributes.iter().map(|(name, value)| name.len() + value.len()))
            .chain(self.properties.iter().map(|property| 2 * property.xml.len()))
            .chain(self.locks.iter().map(|lock| lock.owner_xml.as_ref().map_or(0, String::len)));
        size_of::<Self>()
            + size_of_val(self.path.segments())
            + texts.map(|it| it + 96).sum::<usize>()
    }

    /// A folder of which nothing is told but its path.
    pub(crate) fn bare_folder(path: Path) -> Self {
        Self {
            id: Uuid::nil(),
            path,
            directory: true,
            size: 0,
            modified: SystemTime::UNIX_EPOCH,
            created: SystemTime::UNIX_EPOCH,
            owner: None,
            group: None,
            hidden: false,
            content_type: None,
            etag: String::new(),
            sha256: None,
            attributes: BTreeMap::new(),
            tree: None,
            rules: Rules::default(),
            modified_by: None,
            exact: true,
            place: None,
            since: 0,
            until: None,
            type_is_fixed: false,
            stem: 0,
            is_first: false,
            is_past: false,
            damaged: false,
            legacy_checksums: None,
            object_checksums: None,
            role: FolderRole::Ordinary,
            properties: Vec::new(),
            locks: Vec::new(),
            lineage: Uuid::nil(),
            added_by: None,
            read_only: true,
        }
    }
}

/// What a folder is among S3's keys.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum FolderRole {
    /// It is a key of its own only while it holds no other.
    #[default]
    Ordinary,
    /// It was made on the way to a key. It is no key itself, and goes some time after its last.
    Implied,
    /// It was written as a key that ends in a slash.
    Marked,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub(crate) struct PropertyName {
    /// Empty for no namespace.
    pub namespace: String,
    pub local: String,
}

/// A dead property.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Property {
    pub name: PropertyName,
    /// The whole element, declaring every namespace that it uses. Opaque to the file system.
    pub xml: String,
}

/// A write lock.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Lock {
    /// Submitted as `urn:uuid:TOKEN`. Nil for a caller who may not know it.
    pub token: Uuid,
    pub root: Path,
    pub root_is_directory: bool,
    pub shared: bool,
    /// Covers everything below `root`.
    pub deep: bool,
    /// The client's description of itself. Opaque to the file system.
    pub owner_xml: Option<String>,
    /// The only user for whom the token counts.
    pub user: Option<String>,
    pub expires: SystemTime,
}

/// A replaced or deleted entry that can still be restored.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Version {
    /// Opaque; names this version to `open` and `restore`.
    pub id: String,
    /// The entry as it was.
    pub entry: Entry,
    /// When it was replaced or deleted.
    pub retired: SystemTime,
    /// When it will be dropped.
    pub expires: SystemTime,
    /// Who replaced, deleted or moved it: a user's name, or `link:ID`.
    pub retired_by: Option<String>,
    /// Which of those happened.
    pub reason: Reason,
    /// It is of an unrelated entry that had the name before.
    pub(crate) is_predecessor: bool,
    /// It was itself deleted or replaced under `entry.path`: it is no part of a deleted folder, no
    /// version under an earlier name, and no state that lives on.
    pub(crate) is_in_trash: bool,
}

/// Why a version ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Reason {
    /// Other content took its name.
    Replaced,
    /// It was deleted, alone or with a folder above it.
    Deleted,
    /// It got another name.
    Moved,
}

/// Totals of everything below a folder.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Summary {
    /// The number of files.
    pub files: u64,
    /// The number of folders, not counting the one asked about.
    pub directories: u64,
    /// The files' sizes, added up.
    pub bytes: u64,
}

/// The result of a write that makes or replaces an entry.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Written {
    /// The entry as written.
    pub entry: Entry,
    /// Whether nothing had its path before.
    pub created: bool,
}
