//! The tree as keys and their versions: what S3 needs beyond `FileService`.

use std::time::SystemTime;

use async_trait::async_trait;
use uuid::Uuid;

use super::{
    Checksum, Conditions, CreateOptions, EMPTY_MD5, FolderRole, Name, Path, Result, Written,
};

/// Attributes that begin so describe one content, and go when other content replaces that.
pub(crate) const OBJECT_ATTRIBUTE_PREFIX: &str = "s3.";

/// It says which rules a later configuration may clear, so it takes the same right as they do.
pub(crate) const LIFECYCLE_ATTRIBUTE: &str = "s3.lifecycle";

#[async_trait]
pub(crate) trait Objects: Send + Sync {
    /// A page of a folder's names, in name order. A folder that is missing has none.
    async fn keys(&self, folder: &Path, query: KeyQuery) -> Result<KeyPage>;

    /// Writes a file as `create` would, with the content of another.
    async fn copy_object(
        &self,
        from: &Pinned,
        to: &Path,
        options: CreateOptions,
    ) -> Result<Written>;

    /// The parts that a file was joined from, if it was.
    async fn object_parts(&self, file: &Pinned) -> Result<Vec<ObjectPart>>;

    /// Deletes a file, and never a folder. Returns the id of the delete marker.
    async fn delete_object(&self, path: &Path, conditions: Conditions) -> Result<u64>;

    /// Purges a version, or removes a delete marker, and says if it was the latter. The version that
    /// is then the latest comes back. An unknown id changes nothing.
    async fn delete_version(&self, path: &Path, id: u64, conditions: Conditions) -> Result<bool>;

    /// Deletes a folder and those below it, or fails with `NotEmpty` if one must stay.
    async fn prune(&self, folder: &Path, prune: Prune, conditions: Conditions) -> Result<()>;
}

#[derive(Clone, Debug, Default)]
pub(crate) struct KeyQuery {
    /// Any text. The page has the names that sort after it.
    pub after: Option<String>,
    /// With 0, the page has only what `also` names.
    pub limit: usize,
    /// Further names, in order, and none of them past `after`.
    pub also: Vec<Name>,
    pub with_history: bool,
}

#[derive(Default)]
pub(crate) struct KeyPage {
    pub names: Vec<KeyName>,
    /// Where the next page begins, unless this is the last.
    pub more_after: Option<String>,
}

/// A name as a key, and as the start of longer ones.
#[derive(Clone, Debug)]
pub(crate) struct KeyName {
    pub name: Name,
    /// The folder that has the name, and its key as an empty object.
    pub folder: Option<(FolderRole, ObjectVersion)>,
    /// The newest first. The first is the file that has the name, or else a delete marker.
    pub versions: Vec<ObjectVersion>,
}

#[derive(Clone, Debug)]
pub(crate) struct ObjectVersion {
    /// A file's own ETag as a number, so it is known when the file is written. A folder has none.
    pub id: Option<u64>,
    pub modified: SystemTime,
    pub owner: Option<String>,
    /// `None` for a delete marker.
    pub content: Option<ObjectContent>,
    pub past: Option<Box<PastVersion>>,
}

#[derive(Clone, Debug)]
pub(crate) struct ObjectContent {
    pub size: u64,
    /// S3's.
    pub etag: String,
    pub checksum: Option<Checksum>,
}

#[derive(Clone, Debug)]
pub(crate) struct PastVersion {
    /// What `open` knows it by.
    pub handle: Uuid,
    pub until: u64,
    /// Where it lay, if that was elsewhere.
    pub place: Option<Path>,
}

/// A file as it was opened. A call fails with `Conflict` if other content has taken its place.
#[derive(Clone, Debug)]
pub(crate) struct Pinned {
    pub path: Path,
    pub version: Option<String>,
    pub etag: String,
}

#[derive(Clone, Debug, PartialEq)]
pub(crate) struct ObjectPart {
    pub size: u64,
    pub checksum: Option<Checksum>,
}

/// Which folders go. A file always stays, and so does a folder that a key of its own has marked.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Prune {
    /// Implied ones in which nothing is kept or set.
    Unused,
    /// All implied ones that have no rules. They take their history to the trash.
    Implied,
    /// Ordinary ones too.
    Unmarked,
}

impl KeyName {
    /// About the bytes of memory that it takes.
    pub fn weight(&self) -> usize {
        size_of::<Self>() + 2 * self.name.key().len() + 320 * self.versions.len()
    }
}

impl ObjectVersion {
    /// The key of a folder.
    pub fn of_folder(modified: SystemTime, owner: Option<String>) -> Self {
        let content = ObjectContent { size: 0, etag: EMPTY_MD5.to_owned(), checksum: None };
        Self { id: None, modified, owner, content: Some(content), past: None }
    }
}
