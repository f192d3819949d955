//! The storage backends, behind one trait: versioned partitions of rows, and extents of chunks.
//!
//! A store knows no file-system rule. Any call may fail with `Unavailable`, and a write that
//! failed may still land, later or twice. [`RetryingStore`] retries, so a backend need not.

use std::{path::PathBuf, sync::Arc};

use async_trait::async_trait;
use bytes::Bytes;
use futures_util::stream::BoxStream;
use serde::{Deserialize, Serialize};
use uuid::Uuid;

pub use self::config::{CassandraConfig, Consistency, Replication, StoreConfig};
pub(crate) use self::{
    cassandra::classic,
    embedded::BLOCKING_THREADS,
    opening::{FORMAT_VERSION, OpenMode},
    retrying::{CommitOutcome, PATIENCE, RetryingStore, ScanPage},
};
use crate::{Result, cache::CacheMemory};

mod cassandra;
mod config;
#[cfg(test)]
pub(crate) mod contract;
mod embedded;
mod opening;
mod retrying;
#[cfg(test)]
pub(crate) mod simulated;

/// A partition's rows fall into sections, each ordered by name. The numbers are stored; 0 is the header's.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[repr(u8)]
pub(crate) enum Section {
    Entries = 1,
    Inline = 2,
    History = 3,
    Past = 4,
    Expiry = 5,
    Claims = 6,
    Journal = 7,
    References = 8,
    Work = 9,
    Locks = 10,
    Shares = 11,
    Names = 12,
    Roster = 13,
    Sessions = 14,
    Rules = 15,
    Rewinds = 16,
    Accounts = 17,
    Segments = 18,
    Hooks = 19,
}

impl Section {
    pub(crate) const ALL: [Self; 19] = [
        Self::Entries,
        Self::Inline,
        Self::History,
        Self::Past,
        Self::Expiry,
        Self::Claims,
        Self::Journal,
        Self::References,
        Self::Work,
        Self::Locks,
        Self::Shares,
        Self::Names,
        Self::Roster,
        Self::Sessions,
        Self::Rules,
        Self::Rewinds,
        Self::Accounts,
        Self::Segments,
        Self::Hooks,
    ];

    pub(crate) fn key(self, name: impl Into<String>) -> Key {
        Key { section: self, name: name.into() }
    }
}

/// Names a row within its partition. The name may be empty, has at most 60,000 bytes, and sorts by its bytes.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct Key {
    pub section: Section,
    pub name: String,
}

/// Which copies a read asks, and how. Each level sees every commit that was acknowledged before it began.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum ReadLevel {
    /// May show a commit that is not acknowledged yet, which a later read may miss again.
    Quorum,
    /// Whatever it shows, every later read shows too.
    Serial,
    /// As `Quorum`, but asks every copy that is up. Copies may lack data until they are
    /// repaired, so only this read shows that a partition is missing.
    All,
}

/// A partition's header and some of its rows, all as of one version.
#[derive(Clone, Debug)]
pub(crate) struct Snapshot {
    pub version: u64,
    pub header: Bytes,
    /// One for each key asked for, in that order.
    pub rows: Vec<Option<Bytes>>,
}

impl Snapshot {
    /// The row of a read that asked for one.
    pub(crate) fn into_row(mut self) -> Option<Bytes> {
        self.rows.pop().flatten()
    }
}

/// Takes a partition from `version` to `version + 1`, wholly or not at all.
#[derive(Clone, Debug)]
pub(crate) struct Commit {
    pub partition: Uuid,
    pub version: u64,
    pub header: Bytes,
    /// At most one for each key; `None` removes the row. None lies in the range of `trim`.
    pub writes: Vec<(Key, Option<Row>)>,
    /// Removes this key and all before it in its section.
    pub trim: Option<Key>,
    /// If false, a crash of the whole store may undo this commit, but then all later ones too.
    /// A later durable commit, to any partition, makes it durable.
    pub durable: bool,
}

#[derive(Clone, Debug)]
pub(crate) struct Row {
    /// May be empty.
    pub value: Bytes,
    pub columns: Option<QueryColumns>,
}

impl Row {
    pub(crate) fn plain(value: Bytes) -> Self {
        Self { value, columns: None }
    }
}

/// A few fields of a row's value, for people who query the store themselves. Never read back.
#[derive(Clone, Debug)]
pub(crate) struct QueryColumns {
    pub id: Uuid,
    pub directory: bool,
    pub size: u64,
    pub modified_ms: i64,
    pub owner: String,
}

/// Asks for the first `limit` rows of a section whose names sort after `after`.
#[derive(Clone, Debug)]
pub(crate) struct Scan {
    pub partition: Uuid,
    pub section: Section,
    pub after: Option<String>,
    pub limit: usize,
    /// Whether to ask every copy that is up, as for [`ReadLevel::All`].
    pub all_copies: bool,
    /// It also ends with the row that brings the names and values to this many bytes.
    pub bytes: usize,
}

impl Scan {
    pub(crate) fn new(partition: Uuid, section: Section, limit: usize) -> Self {
        Self { partition, section, after: None, limit, all_copies: false, bytes: usize::MAX }
    }

    pub(crate) fn after(self, name: impl Into<Option<String>>) -> Self {
        Self { after: name.into(), ..self }
    }

    pub(crate) fn of_all_copies(self) -> Self {
        Self { all_copies: true, ..self }
    }

    pub(crate) fn within_bytes(self, bytes: usize) -> Self {
        Self { bytes, ..self }
    }

    /// Whether so many rows of so many bytes are all that it asks for. Less means the section's end.
    pub(crate) fn is_met_by(&self, rows: usize, bytes: usize) -> bool {
        rows >= self.limit || bytes >= self.bytes
    }
}

/// One part of an extent. The caller makes and checks the checksum.
#[derive(Clone, Debug)]
pub(crate) struct Chunk {
    pub data: Bytes,
    pub checksum: u64,
}

/// The sizes that suit a backend.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Tuning {
    /// The length of every chunk of a new extent but its last. When memory is short, a new extent gets shorter ones.
    pub chunk_bytes: u32,
    /// Chunk calls that one transfer should have in flight.
    pub chunks_in_flight: usize,
    /// A record of a join takes parts until they have this many pieces.
    pub pieces_per_join: usize,
    /// Content up to this length lives in a row of its directory...
    pub inline_bytes: usize,
    /// ...while the directory holds less than this much of it.
    pub inline_bytes_per_directory: u64,
    /// A directory gets an index of names only after this many removals. A scan passes fewer quickly.
    pub removals_before_index: u64,
}

/// What a store found wrong with its own files as it opened.
#[derive(Clone, Debug)]
pub(crate) struct Damage {
    pub detail: String,
    /// Whether some commits are missing, though later ones may be there.
    pub lost_writes: bool,
}

#[async_trait]
pub(crate) trait Store: Send + Sync + 'static {
    fn tuning(&self) -> Tuning;

    /// Whether it has an older format, and so refuses every write.
    fn is_read_only(&self) -> bool {
        false
    }

    /// A damaged store opens only to be inspected or repaired, and then shows all that is intact.
    fn damage(&self) -> Option<&Damage> {
        None
    }

    /// Says that the rows of a damaged store agree with each other again, so that it may be served.
    async fn finish_repair(&self) -> Result<()> {
        Ok(())
    }

    /// Whether a server has it open in another process, even an idle one. This may take seconds,
    /// during which no other call may be made.
    async fn is_in_use(&self) -> Result<bool> {
        Ok(false)
    }

    /// The room that is left for content, if the store can tell.
    fn free_bytes(&self) -> Option<u64> {
        None
    }

    /// Reads the header and up to 4,096 rows at one instant. `None` if the partition does not exist.
    async fn read(
        &self,
        partition: Uuid,
        keys: &[Key],
        level: ReadLevel,
    ) -> Result<Option<Snapshot>>;

    /// Rows in name order, as recent as at `Quorum` but not of one version. It works however many rows were removed.
    async fn scan(&self, scan: &Scan) -> Result<Vec<(String, Bytes)>>;

    /// Makes a partition at version 0, unless it exists or was erased. Need not be durable before
    /// the next durable commit. Callers that race give equivalent headers.
    async fn seed(&self, partition: Uuid, header: Bytes) -> Result<()>;

    /// `false`, with nothing changed, if the partition is missing or at another version.
    /// An error leaves the outcome unknown, except that `StorageFull` and `Configuration` are not retried.
    async fn commit(&self, commit: &Commit) -> Result<bool>;

    /// Makes scans of a section fast again after many removals. Changes no row and no version.
    async fn tidy(&self, partition: Uuid, section: Section) -> Result<()>;

    /// Removes a partition for good: no seed or commit that comes later brings any of it back.
    /// Durable on return.
    async fn erase(&self, partition: Uuid) -> Result<()>;

    /// Writes one chunk. Chunks come in any order, and a repeat has the same bytes.
    async fn put_chunk(&self, extent: Uuid, index: u32, chunk: &Chunk) -> Result<()>;

    /// Makes the chunks put so far durable, no later than the next durable commit. It must follow the last.
    async fn finish_extent(&self, extent: Uuid) -> Result<()>;

    /// Reads a chunk of a finished extent.
    async fn get_chunk(&self, extent: Uuid, index: u32) -> Result<Option<Chunk>>;

    /// Removes an extent, none of whose chunks is numbered `chunks` or more, for good: a chunk that
    /// comes later leaves nothing. Durable on return.
    async fn erase_extent(&self, extent: Uuid, chunks: u32) -> Result<()>;

    /// Every partition, in any order. For checking only: it costs as much as the store is large.
    fn partitions(&self) -> BoxStream<'_, Result<Uuid>>;

    /// Every extent that has a chunk, in any order and perhaps more than once, each time with a
    /// number of chunks for `erase_extent`; the largest covers it. For checking only.
    fn extents(&self) -> BoxStream<'_, Result<(Uuid, u32)>>;
}

/// Opens the store that the URL names.
pub(crate) async fn open(config: &StoreConfig, mode: OpenMode) -> Result<Arc<dyn Store>> {
    open_with_caches(config, mode, CacheMemory::USUAL).await
}

pub(crate) async fn open_with_caches(
    config: &StoreConfig,
    mode: OpenMode,
    caches: CacheMemory,
) -> Result<Arc<dyn Store>> {
    match folder(config)? {
        Some(folder) => embedded::open(folder, mode, caches).await,
        None => Ok(Arc::new(cassandra::CassandraStore::open(config, mode).await?)),
    }
}

/// Whether there is a store to open. It makes nothing.
pub(crate) async fn exists(config: &StoreConfig) -> Result<bool> {
    match folder(config)? {
        Some(folder) => embedded::exists(&folder),
        None => cassandra::exists(config).await,
    }
}

/// Records that a keyspace was repaired under its present replication, and gives that.
pub(crate) async fn confirm_repair(config: &StoreConfig) -> Result<String> {
    match folder(config)? {
        Some(_) => Err(unusable("only a keyspace has copies to repair; name it with --store")),
        None => cassandra::confirm_repair(config).await,
    }
}

/// `None` for a keyspace.
fn folder(config: &StoreConfig) -> Result<Option<PathBuf>> {
    match config.url.split_once("://") {
        Some(("cassandra", _)) => Ok(None),
        Some(("file", _)) => {
            let folder = url::Url::parse(&config.url).ok().and_then(|url| url.to_file_path().ok());
            let malformed =
                || unusable("a file URL takes an absolute path, as in file:///var/lib/cassdav");
            folder.ok_or_else(malformed).map(Some)
        }
        Some((scheme, _)) => Err(unusable(format!(
            "unknown store scheme {scheme:?}; give a folder, file:///folder or cassandra://host/keyspace"
        ))),
        None if config.url.is_empty() => Err(unusable("the store's URL is empty")),
        None => Ok(Some(config.url.clone().into())),
    }
}

fn unusable(message: impl Into<String>) -> crate::Error {
    crate::Error::new(crate::ErrorKind::Configuration, message)
}
