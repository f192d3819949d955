//! What an operator can choose about the file system.

use std::time::Duration;

use crate::{
    Error, ErrorKind, Result,
    api::limits::{
        CACHE_MEMORY, EVENTS_KEEP, MAX_FILE_BYTES, MAX_KEPT_VERSIONS, TRANSFER_MEMORY,
        UPLOAD_EXPIRY,
    },
    cache::CacheMemory,
};

pub(super) const MAX_GRACE: Duration = Duration::from_secs(24 * 3600);

/// How the file system behaves. Replicas of one store may differ in these.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Settings {
    /// How long replaced and deleted entries can be restored. Zero keeps none.
    pub keep: Duration,
    /// How many earlier versions of one name are kept, 1,000 at most, or [`THINNED`](Self::THINNED).
    pub keep_versions: usize,
    /// How long new events are kept, and the change feed with them. A second at least.
    pub events_keep: Duration,
    /// How long unreferenced content stays before it is freed, and a silent upload waits for its
    /// sender. One day at most.
    pub grace: Duration,
    /// Never show a write to one reader and then not to another. Without it, listings on
    /// Cassandra are quicker, and so are reads of what other processes keep changing.
    pub serial_reads: bool,
    /// The bytes that an upload or an append may bring a file to, 64 TiB at most.
    pub max_file_size: u64,
    /// How long a resumable upload is kept after its last part, from a second to a year.
    pub upload_expiry: Duration,
    /// The bytes of memory that all transfers share for chunks, from 8 MiB to 1 TiB.
    pub transfer_memory: usize,
    /// The bytes of memory for caches of names, listings and small files, from 64 MiB to 64 GiB.
    pub cache_memory: usize,
}

impl Default for Settings {
    fn default() -> Self {
        Self {
            keep: Duration::from_secs(7 * 24 * 3600),
            keep_versions: Self::THINNED,
            events_keep: Duration::from_secs(30 * 24 * 3600),
            grace: Duration::from_secs(15 * 60),
            serial_reads: true,
            max_file_size: MAX_FILE_BYTES,
            upload_expiry: Duration::from_secs(24 * 3600),
            transfer_memory: 96 << 20,
            cache_memory: CacheMemory::USUAL.0 as usize,
        }
    }
}

impl Settings {
    /// The default of `keep_versions`: the newest ten stay, and of the others those that stood longest.
    pub const THINNED: usize = usize::MAX;

    pub(super) fn caches(&self) -> CacheMemory {
        CacheMemory(self.cache_memory as u64)
    }

    pub(super) fn check(&self) -> Result<()> {
        let refusal = if (MAX_KEPT_VERSIONS + 1..Self::THINNED).contains(&self.keep_versions) {
            format!("at most {MAX_KEPT_VERSIONS} versions of a name can be kept")
        } else if !EVENTS_KEEP.contains(&self.events_keep) {
            "events must be kept for a second at least, and a hundred years at most".to_owned()
        } else if self.grace > MAX_GRACE {
            "the grace period may be one day at most".to_owned()
        } else if self.max_file_size > MAX_FILE_BYTES {
            format!("no file can have more than {MAX_FILE_BYTES} bytes")
        } else if !UPLOAD_EXPIRY.contains(&self.upload_expiry) {
            "the upload expiry must be from a second to a year".to_owned()
        } else if !TRANSFER_MEMORY.contains(&(self.transfer_memory as u64)) {
            format!("the transfer memory must be in {TRANSFER_MEMORY:?} bytes")
        } else if !CACHE_MEMORY.contains(&(self.cache_memory as u64)) {
            format!("the cache memory must be in {CACHE_MEMORY:?} bytes")
        } else {
            return Ok(());
        };
        Err(Error::new(ErrorKind::Configuration, refusal))
    }
}
