//! The store in a local folder: rows in a fjall database, large extents in plain files.

use std::{
    ops::Bound::{Excluded, Included},
    path::PathBuf,
    sync::{
        Arc,
        mpsc::{RecvTimeoutError, TryRecvError},
    },
    thread::{self, JoinHandle},
    time::{Duration, Instant},
};

use async_trait::async_trait;
use bytes::Bytes;
use fjall::Readable;
use futures_util::{
    StreamExt, TryStreamExt,
    stream::{self, BoxStream},
};
use tokio::sync::{Semaphore, mpsc, oneshot};
use uuid::Uuid;

pub(super) use self::data_dir::exists;
use self::{
    cached::CachedDatabase,
    data_dir::{DataDir, WriteKind},
    direct::DirectReads,
    extents::{CHUNK_BYTES, Extents},
    writer::{Outcome, QueuedRequest, Request},
};
use super::{
    Chunk, Commit, Damage, Key, OpenMode, ReadLevel, Scan, Section, Snapshot, Store, Tuning,
};
use crate::{Error, Result, cache::CacheMemory};

mod cached;
mod data_dir;
mod database;
mod direct;
mod errors;
mod extents;
mod keys;
mod permissions;
mod recovery;
#[cfg(test)]
mod tests;
mod wal;
mod writer;

/// Up to this length, content costs less in the database than in a file with fsyncs of its own.
const SMALL_BYTES: usize = 64 << 10;
/// A read of more keys is worth a thread of its own, even from memory.
const MAX_DIRECT_KEYS: usize = 64;
const ROW_THREADS: usize = 4;
const FILE_THREADS: usize = 32;
/// The most of tokio's blocking threads that a store takes at once.
pub(crate) const BLOCKING_THREADS: usize = ROW_THREADS + FILE_THREADS;

pub(super) async fn open(
    path: PathBuf,
    mode: OpenMode,
    caches: CacheMemory,
) -> Result<Arc<dyn Store>> {
    Ok(Arc::new(off_thread(move || Embedded::open(path, mode, caches)).await?))
}

/// Dropping it closes the store, and blocks until that is done. The fields drop in this order.
struct Embedded {
    requests: mpsc::Sender<QueuedRequest>,
    _stop: [std::sync::mpsc::Sender<()>; 2],
    _threads: [JoinOnDrop; 3],
    inner: Arc<Inner>,
    /// Bound the threads, each with its own memory, apart so that rows never wait for content.
    row_threads: Semaphore,
    file_threads: Semaphore,
    direct_reads: DirectReads,
}

struct Inner {
    extents: Extents,
    /// Last, as it holds the folder's lock.
    db: CachedDatabase,
}

struct JoinOnDrop(Option<JoinHandle<()>>);

impl Drop for JoinOnDrop {
    fn drop(&mut self) {
        // A panic was reported when it happened.
        let _ = self.0.take().map(JoinHandle::join);
    }
}

impl Embedded {
    fn open(path: PathBuf, mode: OpenMode, caches: CacheMemory) -> Result<Self> {
        let db = CachedDatabase::open(DataDir::open(path, mode, caches)?)?;
        let extents = Extents::open(&db.dir);
        let inner = Arc::new(Inner { extents, db });
        let (requests, queue) = mpsc::channel(256);
        let (stop, stopped) = std::sync::mpsc::channel();
        let (written, maintained) = (inner.clone(), inner.clone());
        let writer = thread::spawn(move || writer::run(&written.db, queue));
        let maintenance = thread::spawn(move || {
            while stopped.recv_timeout(Duration::from_secs(1)) == Err(RecvTimeoutError::Timeout) {
                if let Err(error) = maintained.db.maintain() {
                    tracing::warn!(%error, "the store's upkeep failed, and will be tried again");
                }
            }
        });
        let (stop_restriction, stopped) = std::sync::mpsc::channel::<()>();
        let (restricted, started) = (inner.clone(), Instant::now());
        let restriction = thread::spawn(move || {
            // What closing cuts short is done at the next opening.
            let mut buckets = (0..=u8::MAX).take_while(|_| {
                started.elapsed().as_secs() < 2 || stopped.try_recv() == Err(TryRecvError::Empty)
            });
            if let Err(error) = buckets.try_for_each(|bucket| restricted.extents.restrict(bucket)) {
                tracing::warn!(%error, "cannot make all of the store's content private");
            }
        });
        Ok(Self {
            requests,
            _stop: [stop, stop_restriction],
            _threads: [writer, maintenance, restriction].map(|thread| JoinOnDrop(Some(thread))),
            inner,
            row_threads: Semaphore::new(ROW_THREADS),
            file_threads: Semaphore::new(FILE_THREADS),
            direct_reads: DirectReads::default(),
        })
    }

    async fn blocking<T: Send + 'static>(
        &self,
        threads: &Semaphore,
        work: impl FnOnce(&Inner) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        let _permit = threads.acquire().await.map_err(closing)?;
        let inner = self.inner.clone();
        off_thread(move || work(&inner)).await
    }

    async fn values(&self, keys: Vec<Vec<u8>>) -> Result<Vec<Option<Bytes>>> {
        if let Some(values) = self.inner.db.cached(&keys) {
            return Ok(values);
        }
        let started = Instant::now();
        if keys.len() <= MAX_DIRECT_KEYS
            && self.direct_reads.are_allowed(started)
            && let Some(values) = errors::catch_panic(|| self.inner.db.try_load(&keys))?
        {
            self.direct_reads.note(started, started.elapsed());
            return Ok(values);
        }
        self.blocking(&self.row_threads, move |inner| inner.db.load(&keys)).await
    }

    async fn write(&self, request: Request) -> Result<Outcome> {
        let (reply, outcome) = oneshot::channel();
        self.requests.send((request, reply)).await.map_err(closing)?;
        outcome.await.map_err(closing)?
    }

    /// The ids that have a key of this kind.
    fn ids(&self, kind: u8) -> impl futures_util::Stream<Item = Result<Uuid>> + Send {
        let page = move |inner: &Inner, after: Vec<u8>| {
            inner.db.with_snapshot(|snapshot, table| {
                let page = snapshot.range(table, (Excluded(after), Excluded(vec![kind + 1])));
                let id = |key: &[u8]| keys::id(key).ok_or_else(|| errors::damaged("a bad key"));
                page.take(1000).map(|row| id(&row.key().map_err(errors::database)?)).collect()
            })
        };
        stream::try_unfold(vec![kind], move |after| async move {
            let ids: Vec<_> =
                self.blocking(&self.row_threads, move |inner| page(inner, after)).await?;
            let next = ids.last().map(|id| keys::of(kind, *id));
            Ok::<_, Error>(next.map(|next| (stream::iter(ids).map(Ok), next)))
        })
        .try_flatten()
    }
}

#[async_trait]
impl Store for Embedded {
    fn tuning(&self) -> Tuning {
        Tuning {
            chunk_bytes: CHUNK_BYTES,
            chunks_in_flight: 4,
            pieces_per_join: 128,
            inline_bytes: SMALL_BYTES,
            inline_bytes_per_directory: u64::MAX,
            removals_before_index: 256,
        }
    }

    fn damage(&self) -> Option<&Damage> {
        self.inner.db.damage.as_ref()
    }

    async fn finish_repair(&self) -> Result<()> {
        self.blocking(&self.row_threads, |Inner { db, .. }| {
            db.dir.require_writable()?;
            db.with_database(|database| recovery::finish_repair(database, &db.dir))
        })
        .await
    }

    fn free_bytes(&self) -> Option<u64> {
        let dir = &self.inner.db.dir;
        Some(dir.free_bytes().ok()?.saturating_sub(dir.reserve_bytes))
    }

    /// Every read is serial: a commit shows to all readers at once, and a durable one only after its fsync.
    async fn read(
        &self,
        partition: Uuid,
        keys: &[Key],
        level: ReadLevel,
    ) -> Result<Option<Snapshot>> {
        let rows = keys.iter().map(|key| keys::row(partition, key));
        let mut rows =
            self.values(rows.chain([keys::of(keys::HEADER, partition)]).collect()).await?;
        let header = rows.pop().flatten();
        // An erasure was cut short. Format 1 kept no job to finish it.
        let is_emptied = header.as_ref().is_some_and(Bytes::is_empty);
        if is_emptied && level == ReadLevel::All {
            self.erase(partition).await?;
        }
        Ok(header.and_then(|header| {
            Some(Snapshot { version: keys::number(&header)?, header: header.slice(8..), rows })
        }))
    }

    async fn scan(&self, scan: &Scan) -> Result<Vec<(String, Bytes)>> {
        let (header, wanted) = (keys::of(keys::HEADER, scan.partition), scan.clone());
        let key = |name: &str| keys::named(scan.partition, scan.section, name);
        let start = scan.after.as_ref().map_or(Included(key("")), |name| Excluded(key(name)));
        let range = (start, Excluded(keys::end(&key(""))));
        let read = move |snapshot: &fjall::Snapshot, table: &fjall::Keyspace| {
            if snapshot.size_of(table, header).map_err(errors::database)?.unwrap_or(0) == 0 {
                return Ok(Vec::new());
            }
            let (mut rows, mut bytes, mut range) = (Vec::new(), 0, snapshot.range(table, range));
            while !wanted.is_met_by(rows.len(), bytes)
                && let Some(row) = range.next()
            {
                let (key, value) = row.into_inner().map_err(errors::database)?;
                let name = str::from_utf8(&key[keys::SECTION_BYTES..]).map_err(errors::damaged)?;
                bytes += name.len() + value.len();
                rows.push((name.to_owned(), Bytes::copy_from_slice(&value)));
            }
            Ok(rows)
        };
        self.blocking(&self.row_threads, |inner| inner.db.with_snapshot(read)).await
    }

    async fn seed(&self, partition: Uuid, header: Bytes) -> Result<()> {
        let value = keys::numbered(0, &header).into();
        self.write(Request::Create { kind: keys::HEADER, id: partition, value }).await.map(drop)
    }

    async fn commit(&self, commit: &Commit) -> Result<bool> {
        Ok(matches!(self.write(Request::Commit(commit.clone())).await?, Outcome::Done))
    }

    /// Removed rows are compacted away for the whole store, once there are enough of them.
    async fn tidy(&self, _: Uuid, _: Section) -> Result<()> {
        Ok(())
    }

    async fn erase(&self, partition: Uuid) -> Result<()> {
        let mut outcome = Outcome::ResumeAt(keys::rows(partition));
        while let Outcome::ResumeAt(from) = outcome {
            outcome = self.write(Request::EraseRows { partition, from }).await?;
        }
        Ok(())
    }

    async fn put_chunk(&self, extent: Uuid, index: u32, chunk: &Chunk) -> Result<()> {
        // Nearly always all of the extent. If more chunks follow, their file lacks the first slot.
        if index == 0 && chunk.data.len() <= SMALL_BYTES {
            let value = keys::numbered(chunk.checksum, &chunk.data).into();
            let request = Request::Create { kind: keys::SMALL_EXTENT, id: extent, value };
            return self.write(request).await.map(drop);
        }
        let chunk = chunk.clone();
        self.blocking(&self.file_threads, move |Inner { extents, db }| {
            let dir = &db.dir;
            dir.require_writable()?;
            dir.admit(WriteKind::Content, chunk.data.len() as u64, dir.free_bytes()?)?;
            let tombstone = [keys::tombstone(keys::SMALL_EXTENT, extent)];
            extents.put(extent, index, &chunk, || Ok(db.load(&tombstone)?[0].is_some()))
        })
        .await
    }

    async fn finish_extent(&self, extent: Uuid) -> Result<()> {
        self.blocking(&self.file_threads, move |inner| inner.extents.finish(extent)).await
    }

    async fn get_chunk(&self, extent: Uuid, index: u32) -> Result<Option<Chunk>> {
        if index == 0
            && let [Some(small)] =
                &self.values(vec![keys::of(keys::SMALL_EXTENT, extent)]).await?[..]
        {
            return Ok(
                keys::number(small).map(|checksum| Chunk { data: small.slice(8..), checksum })
            );
        }
        if let Some(chunk) = self.inner.extents.get_without_waiting(extent, index) {
            return Ok(Some(chunk));
        }
        self.blocking(&self.file_threads, move |inner| inner.extents.get(extent, index)).await
    }

    async fn erase_extent(&self, extent: Uuid, _: u32) -> Result<()> {
        self.inner.db.dir.require_writable()?;
        // Durable first, lest a crash undo the commit that freed a file which is already gone.
        self.write(Request::EraseExtent(extent)).await?;
        self.blocking(&self.file_threads, move |inner| inner.extents.remove(extent)).await
    }

    fn partitions(&self) -> BoxStream<'_, Result<Uuid>> {
        self.ids(keys::HEADER).boxed()
    }

    fn extents(&self) -> BoxStream<'_, Result<(Uuid, u32)>> {
        let files = stream::iter(0..=u8::MAX)
            .then(|bucket| {
                self.blocking(&self.file_threads, move |inner| inner.extents.list(bucket))
            })
            .map_ok(|bucket| stream::iter(bucket).map(Ok))
            .try_flatten();
        self.ids(keys::SMALL_EXTENT).map_ok(|extent| (extent, 1)).chain(files).boxed()
    }
}

async fn off_thread<T: Send + 'static>(
    work: impl FnOnce() -> Result<T> + Send + 'static,
) -> Result<T> {
    tokio::task::spawn_blocking(|| errors::catch_panic(work)).await.map_err(closing)?
}

fn closing<E>(_: E) -> Error {
    Error::unavailable("the store is closing")
}
