//! The operations on files and folders.

use async_trait::async_trait;
use futures_util::stream::BoxStream;

use super::{
    AppendOptions, Audit, Backups, ByteStream, ChangeFeed, Conditions, CreateOptions,
    DeleteOptions, Entry, ErrorKind, File, FolderRules, ListOptions, Locks, MkdirOptions, Objects,
    OpenOptions, Patch, Path, Result, Shares, SortedListings, Summary, TransferOptions, Undo,
    Uploads, Version, Written,
};

/// Keeps `FileService` ours to implement, so that it can gain methods.
pub trait Sealed {}

/// A file system. Every protocol is an adapter on this trait.
///
/// A write that returns `Ok` is durable and visible to every process on the same store.
#[async_trait]
pub trait FileService: Sealed + Send + Sync {
    /// Describes one entry.
    async fn stat(&self, path: &Path) -> Result<Entry>;

    /// Pins one version of a file for reading. A folder opens too, with no content.
    async fn open(&self, path: &Path, options: OpenOptions) -> Result<File>;

    /// Makes or replaces a file. Nothing changes unless the whole body arrives and passes its checks.
    async fn create(
        &self,
        path: &Path,
        body: ByteStream,
        options: CreateOptions,
    ) -> Result<Written>;

    /// Adds the whole body to the end of an existing file, or nothing.
    async fn append(&self, path: &Path, body: ByteStream, options: AppendOptions) -> Result<Entry>;

    /// Lists a folder in name order. A file has no entries.
    async fn list(&self, path: &Path, options: ListOptions) -> Result<Listing>;

    /// Adds up everything below a folder.
    async fn summary(&self, path: &Path) -> Result<Summary>;

    /// Makes a folder; fails with `AlreadyExists` if anything has its path.
    async fn mkdir(&self, path: &Path, options: MkdirOptions) -> Result<Entry>;

    /// Makes a folder and those above it, unless they exist.
    async fn mkdirs(&self, path: &Path) -> Result<Entry> {
        let options = MkdirOptions { parents: true, ..MkdirOptions::default() };
        match self.mkdir(path, options).await {
            Err(error) if error.kind() == ErrorKind::AlreadyExists => {
                Some(self.stat(path).await?).filter(|entry| entry.directory).ok_or(error)
            }
            result => result,
        }
    }

    /// Moves a file or a folder atomically, at a cost that does not depend on its size.
    async fn rename(&self, from: &Path, to: &Path, options: TransferOptions) -> Result<Written>;

    /// Copies a file or a folder. The copies share their content with the originals.
    async fn copy(&self, from: &Path, to: &Path, options: TransferOptions) -> Result<Written>;

    /// Deletes a file, or a folder with everything below it.
    async fn delete(&self, path: &Path, options: DeleteOptions) -> Result<()>;

    /// Changes an entry's metadata, all or nothing. The ETag stays.
    async fn update(&self, path: &Path, patch: Patch) -> Result<Entry>;

    /// Lists the earlier versions of what has a path, or last had it, newest first. They follow a
    /// file through its moves.
    async fn versions(&self, path: &Path) -> Result<Vec<Version>>;

    /// Lists the last version of each deleted child of a folder, in name order. With `recursive`,
    /// it lists all that was deleted or replaced below. Of the other options, only the cursor counts.
    async fn deleted(
        &self,
        path: &Path,
        options: ListOptions,
    ) -> Result<BoxStream<'static, Result<Version>>>;

    /// Brings a version back. A file that is there now becomes a version in turn;
    /// where either is a folder, it fails with `Conflict`.
    async fn restore(&self, path: &Path, version: &str, conditions: Conditions) -> Result<Written>;

    /// Succeeds if the store answers now.
    async fn ready(&self) -> Result<()>;
}

/// All that a protocol may ask of the file system.
pub(crate) trait Service:
    FileService
    + Audit
    + Backups
    + ChangeFeed
    + FolderRules
    + Locks
    + Objects
    + Shares
    + SortedListings
    + Undo
    + Uploads
{
}

impl<T> Service for T where
    T: FileService
        + Audit
        + Backups
        + ChangeFeed
        + FolderRules
        + Locks
        + Objects
        + Shares
        + SortedListings
        + Undo
        + Uploads
{
}

/// A folder and its entries. The listing is complete only if the stream ends without an error.
#[non_exhaustive]
pub struct Listing {
    /// What was listed.
    pub folder: Entry,
    /// Fetched page by page, so no snapshot.
    pub entries: BoxStream<'static, Result<Entry>>,
}
