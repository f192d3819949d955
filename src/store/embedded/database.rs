//! One opening of the fjall database: its settings, and getting space back from it.

use std::{
    fs::{self, File},
    io,
    path::{Path, PathBuf},
    sync::{
        Arc,
        atomic::{AtomicU64, Ordering::Relaxed},
    },
    time::Duration,
};

use fjall::{
    Keyspace, KeyspaceCreateOptions, KvSeparationOptions, OwnedWriteBatch, PersistMode,
    compaction::{Leveled, filter},
    config::{PartitioningPolicy, PinningPolicy},
};
use tempfile::TempDir;
use uuid::Uuid;

use super::{
    data_dir::{DataDir, now_seconds, sync_parent},
    errors,
    keys::{self, BatchInfo},
    permissions, wal,
};
use crate::Result;

const BLOCK_CACHE_BYTES: u64 = 8 << 20;
/// A writer checks its claim every few seconds, and a claim is revoked before anything is erased.
const TOMBSTONE_SECONDS: u64 = 180;

pub(super) struct Database {
    pub table: Keyspace,
    pub fjall: fjall::Database,
    pub last_batch: AtomicU64,
    pub synced_batch: AtomicU64,
    /// As in [`BatchInfo`].
    pub store: u64,
    /// Keys removed since the last full compaction, whose space is yet to come back.
    pub removals: AtomicU64,
    /// Tombstones from before this second may go.
    horizon: Arc<AtomicU64>,
    path: PathBuf,
    /// Its folder, if it only stands in for the store's database. Then it never flushes or compacts.
    shadow: Option<TempDir>,
}

impl Database {
    /// A database that was half made would never open, so it is made under another name.
    pub(super) fn create(dir: &DataDir) -> Result<()> {
        let path = dir.database();
        let temporary = path.with_extension("db-new");
        if temporary.exists() {
            fs::remove_dir_all(&temporary).map_err(errors::disk)?;
        }
        permissions::create_dir(&temporary).map_err(errors::disk)?;
        Self::open_at(temporary.clone(), None, dir).map_err(errors::database)?.close()?;
        fs::rename(temporary, &path).and_then(|()| sync_parent(&path)).map_err(errors::disk)
    }

    /// Its files and its journal must have been checked.
    pub(super) fn open(dir: &DataDir) -> Result<Self> {
        wal::ensure(&dir.database()).map_err(errors::disk)?;
        Self::open_at(dir.database(), None, dir).map_err(errors::database)
    }

    pub(super) fn open_shadow(shadow: TempDir, dir: &DataDir) -> Result<Self> {
        wal::ensure(shadow.path()).map_err(errors::disk)?;
        Self::open_at(shadow.path().into(), Some(shadow), dir).map_err(errors::database)
    }

    fn open_at(path: PathBuf, shadow: Option<TempDir>, dir: &DataDir) -> fjall::Result<Self> {
        let horizon = Arc::new(AtomicU64::new(dir.opened_seconds));
        let factory = Arc::new(Tombstones { horizon: horizon.clone() });
        let fjall = fjall::Database::builder(&path)
            .cache_size(dir.caches.part(BLOCK_CACHE_BYTES))
            .max_cached_files(Some(128))
            // With one, flushes wait for compactions; with two, one spins while the other compacts.
            .worker_threads_unchecked(if shadow.is_some() { 0 } else { 3 })
            .with_compaction_filter_factories(Arc::new(move |_| Some(factory.clone())))
            .open()?;
        let table = fjall.keyspace("rows", || {
            KeyspaceCreateOptions::default()
                // A flush must fit in the ballast, and a compaction in the reserve.
                .max_memtable_size(dir.reserve_bytes / 32)
                .compaction_strategy(Arc::new(Leveled::default().with_table_target_size(16 << 20)))
                .with_kv_separation(Some(KvSeparationOptions::default().age_cutoff(0.5)))
                // Paged through the cache, so that memory does not grow with the store.
                .index_block_pinning_policy(PinningPolicy::new([true, false]))
                .index_block_partitioning_policy(PartitioningPolicy::new([false, true]))
                .filter_block_partitioning_policy(PartitioningPolicy::new([false, true]))
        })?;
        let BatchInfo { batch, removals, store, .. } =
            table.get(keys::BATCH_INFO)?.as_deref().map(BatchInfo::decode).unwrap_or_default();
        // fjall syncs the journal as it opens.
        let [last_batch, synced_batch, removals] = [batch, batch, removals].map(AtomicU64::new);
        let store = if store == 0 { Uuid::new_v4().as_u64_pair().0 } else { store };
        Ok(Self { table, fjall, last_batch, synced_batch, store, removals, horizon, path, shadow })
    }

    pub(super) fn batch<'a>(&self, items: impl Iterator<Item = wal::Item<'a>>) -> OwnedWriteBatch {
        let mut batch = self.fjall.batch();
        items.for_each(|(key, value)| match value {
            Some(value) => batch.insert(&self.table, key, value),
            None => batch.remove(&self.table, key),
        });
        batch
    }

    pub(super) fn batch_info(&self) -> Vec<u8> {
        let [batch, removals, synced] =
            [&self.last_batch, &self.removals, &self.synced_batch].map(|it| it.load(Relaxed));
        let (store, least_seqno) = (self.store, self.fjall.seqno());
        BatchInfo { batch, removals, synced, store, least_seqno }.encode()
    }

    /// After any failed write, its own background work's included, fjall takes no more.
    pub(super) fn is_poisoned(&self) -> bool {
        self.fjall.persist(PersistMode::Buffer).is_err()
    }

    /// Stands in for fjall's own back-pressure, which waits for ever if its workers have failed.
    pub(super) fn wait_for_flushes(&self, allowed: usize) -> Result<()> {
        while self.shadow.is_none()
            && (self.table.sealed_memtable_count() > allowed || self.table.l0_table_count() > 24)
        {
            if self.is_poisoned() {
                return Err(errors::recovering());
            }
            std::thread::sleep(Duration::from_millis(2));
        }
        Ok(())
    }

    /// To be called each second. Time in which the process stood still ages no tombstone, since
    /// a writer may have stood still with it.
    pub(super) fn age_tombstones(&self) {
        let oldest = now_seconds().saturating_sub(TOMBSTONE_SECONDS);
        self.horizon.fetch_max(oldest.min(self.horizon.load(Relaxed).saturating_add(10)), Relaxed);
    }

    /// Whether removed keys are enough of the whole to pay for rewriting it.
    pub(super) fn is_mostly_garbage(&self, removals: u64) -> bool {
        removals > 0 && removals * 6 >= self.table.approximate_len() as u64
    }

    /// Rewrites the database without what was removed. Writes go on meanwhile.
    pub(super) fn compact(&self) -> Result<()> {
        let removals = self.removals.load(Relaxed);
        self.flush()?;
        // The first pass finds out which large values are dead, and later ones drop them.
        for _ in 0..4 {
            self.table.major_compact().map_err(errors::database)?;
            // Replaced files are deleted at the next flush.
            self.flush()?;
            if self.table.fragmented_blob_bytes() <= self.table.disk_space() / 4 {
                break;
            }
        }
        _ = self.removals.fetch_update(Relaxed, Relaxed, |now| Some(now.saturating_sub(removals)));
        Ok(())
    }

    fn flush(&self) -> Result<()> {
        self.wait_for_flushes(1)?;
        self.table.insert(keys::TICK, []).map_err(errors::database)?;
        self.table.rotate_memtable().map_err(errors::database)?;
        self.wait_for_flushes(0)
    }

    /// Closes for good, compacting first if that pays. With no writer left, all tombstones are garbage.
    pub(super) fn shut_down(self) -> Result<()> {
        self.horizon.store(u64::MAX, Relaxed);
        let tombstones =
            self.table.prefix([keys::TOMBSTONE]).map_while(|it| it.key().ok()).count() as u64;
        if self.is_mostly_garbage(self.removals.load(Relaxed) + tombstones) {
            self.compact()?;
            self.table.insert(keys::BATCH_INFO, self.batch_info()).map_err(errors::database)?;
        }
        self.close()
    }

    /// Closes with an empty journal, which fjall itself only cuts once it has passed 64 MB.
    pub(super) fn close(self) -> Result<()> {
        self.flush()?;
        let path = self.path.clone();
        drop(self);
        empty_journal(&path).map_err(errors::disk)
    }
}

/// fjall records a checksum of each list of its files but never checks it, and deletes the unlisted.
/// It also makes anew a list that is missing.
pub(super) fn check_files(database: &Path) -> Result<()> {
    let read = |path: PathBuf| {
        fs::read(&path).map_err(|error| match error.kind() {
            io::ErrorKind::NotFound => errors::damaged(format!("{} is missing", path.display())),
            _ => errors::disk(error),
        })
    };
    read(database.join("version"))?;
    for tree in ["keyspaces/0", "keyspaces/1"].map(|tree| database.join(tree)) {
        let current = read(tree.join("current"))?;
        let manifest = tree.join(format!("v{}", keys::number(&current).unwrap_or(0)));
        let checksum = twox_hash::XxHash3_128::oneshot(&read(manifest.clone())?);
        if current.get(8..24) != Some(&checksum.to_le_bytes()) {
            return Err(errors::damaged(format!("{} fails its checksum", manifest.display())));
        }
    }
    Ok(())
}

/// All that the journal holds must have been flushed.
fn empty_journal(database: &Path) -> io::Result<()> {
    // An older journal must never be replayed without the newer.
    if let [journal] = &wal::list(database)?[..] {
        File::create(journal)?.sync_all()?;
    }
    Ok(())
}

/// Lets compactions drop the tombstones that no writer can still run into.
#[derive(Clone)]
struct Tombstones {
    horizon: Arc<AtomicU64>,
}

impl filter::Factory for Tombstones {
    fn name(&self) -> &str {
        "tombstones"
    }

    fn make_filter(&self, _: &filter::Context) -> Box<dyn filter::CompactionFilter> {
        Box::new(self.clone())
    }
}

impl filter::CompactionFilter for Tombstones {
    fn filter_item(
        &mut self,
        item: filter::ItemAccessor<'_>,
        _: &filter::Context,
    ) -> filter::CompactionFilterResult {
        let expired = item.key().first() == Some(&keys::TOMBSTONE)
            && keys::number(&item.value()?)
                .is_some_and(|erased| erased < self.horizon.load(Relaxed));
        Ok(if expired { filter::Verdict::Destroy } else { filter::Verdict::Keep })
    }
}
