//! The database behind an exact cache, reopened in place when a write has failed.

use std::{
    collections::BTreeMap,
    sync::atomic::Ordering::Relaxed,
    time::{Duration, Instant},
};

use bytes::Bytes;
use fjall::{PersistMode, Readable};
use parking_lot::{Mutex, RwLock};

use super::{
    data_dir::{AckMarker, DataDir},
    database::Database,
    errors, keys, recovery,
};
use crate::{Result, cache::WeightedCache, store::Damage};

const CACHE_BYTES: u64 = 4 << 20;

/// New values by key; `None` removes.
pub(super) type Changes = BTreeMap<Vec<u8>, Option<Bytes>>;

pub(super) struct CachedDatabase {
    /// `None` if reopening failed. Only blocking threads wait for this lock.
    database: RwLock<Option<Database>>,
    /// Held briefly, so that the cache and the database show one instant.
    view: RwLock<View>,
    /// What the database holds for a key, absence included. Inline content is cached further up.
    cache: WeightedCache<Vec<u8>, Option<Bytes>>,
    /// When the next compaction may start: as a rule, and if room is short. Held during one.
    next_compaction: Mutex<(Instant, Instant)>,
    pub damage: Option<Damage>,
    pub dir: DataDir,
}

#[derive(Default)]
struct View {
    /// Counts changes, so that a slow reader cannot cache what was replaced meanwhile.
    generation: u64,
    /// What readers see while a batch is on its way to the database and the cache.
    pinned: Option<fjall::Snapshot>,
}

impl CachedDatabase {
    pub(super) fn open(dir: DataDir) -> Result<Self> {
        let (database, damage) = recovery::open(&dir)?;
        if let Err(error) = dir.take_ballast() {
            tracing::warn!(%error, "cannot set room aside for deleting on a full disk");
        }
        Ok(Self {
            database: Some(database).into(),
            view: RwLock::default(),
            cache: dir.caches.cache(8192, CACHE_BYTES, |key, value| {
                160 + key.len() + value.as_ref().map_or(0, Bytes::len)
            }),
            next_compaction: (Instant::now(), Instant::now()).into(),
            damage,
            dir,
        })
    }

    /// The keys' values at one instant, if all are cached. Never waits for the disk.
    pub(super) fn cached(&self, keys: &[Vec<u8>]) -> Option<Vec<Option<Bytes>>> {
        let _instant = self.view.read();
        keys.iter().map(|key| self.cache.get(key)).collect()
    }

    /// The keys' values at one instant.
    pub(super) fn load(&self, keys: &[Vec<u8>]) -> Result<Vec<Option<Bytes>>> {
        self.with_database(|database| self.load_from(database, keys))
    }

    /// The same, unless the database is being reopened.
    pub(super) fn try_load(&self, keys: &[Vec<u8>]) -> Result<Option<Vec<Option<Bytes>>>> {
        let Some(database) = self.database.try_read() else { return Ok(None) };
        database.as_ref().map(|database| self.load_from(database, keys)).transpose()
    }

    fn load_from(&self, database: &Database, keys: &[Vec<u8>]) -> Result<Vec<Option<Bytes>>> {
        let view = self.view.read();
        let (generation, snapshot) = (view.generation, view.snapshot(database));
        let known: Vec<_> = keys.iter().map(|key| self.cache.get(key)).collect();
        drop(view);

        let (mut values, mut found) = (Vec::with_capacity(keys.len()), Vec::new());
        for (key, known) in keys.iter().zip(known) {
            values.push(match known {
                Some(value) => value,
                None => {
                    let value = snapshot.get(&database.table, key).map_err(errors::database)?;
                    let value = value.as_deref().map(Bytes::copy_from_slice);
                    if !keys::is_inline(key) {
                        found.push((key.clone(), value.clone()));
                    }
                    value
                }
            });
        }
        let view = self.view.read();
        if view.generation == generation {
            found.into_iter().for_each(|(key, value)| self.cache.insert(key, value));
        }
        Ok(values)
    }

    /// Reads past the cache, as of the same instant that it shows.
    pub(super) fn with_snapshot<T>(
        &self,
        read: impl FnOnce(&fjall::Snapshot, &fjall::Keyspace) -> Result<T>,
    ) -> Result<T> {
        self.with_database(|database| {
            let snapshot = self.view.read().snapshot(database);
            read(&snapshot, &database.table)
        })
    }

    pub(super) fn with_database<T>(&self, work: impl FnOnce(&Database) -> Result<T>) -> Result<T> {
        work(self.database.read().as_ref().ok_or_else(errors::recovering)?)
    }

    /// For the one writer, to whom the cache is always current.
    pub(super) fn latest(&self, database: &Database, key: &Vec<u8>) -> Result<Option<Bytes>> {
        match self.cache.get(key) {
            Some(value) => Ok(value),
            None => Ok(database.table.get(key).map_err(errors::database)?.map(Bytes::from_owner)),
        }
    }

    /// Applies all changes or none, and shows them to readers only after the fsync, if any.
    pub(super) fn write(&self, database: &Database, changes: Changes, durable: bool) -> Result<()> {
        database.wait_for_flushes(1)?;
        let mode = if durable { PersistMode::SyncData } else { PersistMode::Buffer };
        let items = changes.iter().map(|(key, value)| (&key[..], value.as_deref()));
        let mut batch = database.batch(items).durability(Some(mode));
        let removals = changes.values().filter(|value| value.is_none()).count() as u64;
        database.removals.fetch_add(removals, Relaxed);
        let number = database.last_batch.fetch_add(1, Relaxed) + 1;
        batch.insert(&database.table, keys::BATCH_INFO, database.batch_info());

        self.view.write().pinned = Some(database.fjall.snapshot());
        if let Err(error) = batch.commit() {
            tracing::error!(%error, "a write to the database failed");
            self.view.write().pinned = None;
            // Never `StorageFull`: the batch may yet be found in the journal.
            return Err(errors::recovering());
        }
        let mut view = self.view.write();
        for (key, value) in changes {
            if self.cache.remove(&key).is_some() {
                // A copy, as the value may be a slice that keeps a large buffer alive.
                self.cache.insert(key, value.as_deref().map(Bytes::copy_from_slice));
            }
        }
        *view = View { generation: view.generation + 1, pinned: None };
        drop(view);
        if durable {
            database.synced_batch.store(number, Relaxed);
            self.dir.set_ack_marker(AckMarker { acknowledged: number, store: database.store });
        }
        Ok(())
    }

    /// Makes the database writable again, if a write has failed.
    pub(super) fn recover(&self) -> Result<()> {
        if self.database.read().as_ref().is_some_and(|database| !database.is_poisoned()) {
            return Ok(());
        }
        self.dir.require_writable()?;
        tracing::warn!("reopening the database after a failed write");
        self.reopen()?;
        // After a failed fsync the journal may read well and yet not be on the disk. This flushes it.
        self.reopen()
    }

    fn reopen(&self) -> Result<()> {
        let mut database = self.database.write();
        if let Some(Err(error)) = database.take().map(Database::close) {
            tracing::debug!(%error, "the database closed without a flush");
        }
        let mut view = self.view.write();
        *view = View { generation: view.generation + 1, pinned: None };
        self.cache.clear();
        drop(view);
        *database = Some(recovery::reopen(&self.dir)?);
        Ok(())
    }

    /// Gets back the space of removed keys, when there are many or the disk is short of room.
    pub(super) fn maintain(&self) -> Result<()> {
        let mut next = self.next_compaction.lock();
        let started = Instant::now();
        self.database.read().iter().for_each(Database::age_tombstones);
        let reserve = self.dir.reserve_bytes;
        let short = self.dir.free_bytes()? < reserve + reserve / 4;
        if self.dir.is_read_only() || started < next.1 || started < next.0 && !short {
            return Ok(());
        }
        let outcome = errors::catch_panic(|| self.reclaim(short));
        let pause = if outcome.is_ok() { Duration::ZERO } else { Duration::from_secs(10) };
        let after = |rest_factor| Instant::now() + pause + started.elapsed() * rest_factor;
        *next = (after(20), after(0));
        outcome
    }

    fn reclaim(&self, short: bool) -> Result<()> {
        self.recover()?;
        let reserve = self.dir.reserve_bytes;
        let (compacted, journal_bytes) = self.with_database(|database| {
            let removals = database.removals.load(Relaxed);
            let due = removals > if short { 0 } else { 500 }
                && (short || database.is_mostly_garbage(removals));
            let compacted = if due { database.compact() } else { Ok(()) };
            Ok((compacted, database.fjall.journal_disk_space().map_err(errors::database)?))
        })?;
        // Reopening empties the journal, and deletes what a failed compaction left.
        if short && journal_bytes > reserve / 16 || compacted.is_err() {
            self.reopen()?;
        }
        compacted.and_then(|()| self.dir.take_ballast())
    }
}

impl View {
    fn snapshot(&self, database: &Database) -> fjall::Snapshot {
        self.pinned.clone().unwrap_or_else(|| database.fjall.snapshot())
    }
}

impl Drop for CachedDatabase {
    fn drop(&mut self) {
        let database = self.database.get_mut().take();
        if self.dir.is_read_only() {
            return;
        }
        self.dir.drop_ballast();
        if let Err(error) = errors::catch_panic(|| database.map_or(Ok(()), Database::shut_down)) {
            tracing::warn!(%error, "the database closed without being compacted");
        }
        // The disk may be full by the next start.
        self.dir.take_any_ballast();
    }
}
