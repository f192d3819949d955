//! Writing and reading the feed's shards. What one reader of a process reads serves them all.

use std::{
    sync::{
        Arc,
        atomic::{AtomicU64, Ordering::Relaxed},
    },
    time::Duration,
};

use bytes::Bytes;
use futures_util::future::try_join_all;
use tokio::{sync::Mutex, time::Instant};

use super::segments::{self, Rows};
use crate::{
    Error, ErrorKind, Result,
    api::{Cursor, FEED_SHARDS, Position},
    cache::{WeightedCache, weighted_cache},
    engine::commit::{Abort, Committer, Draft},
    env::Millis,
    format::{FeedBatch, Header, Producer, Sequence, decode, feed_shard, unless_damaged},
    store::ReadLevel,
};

/// How often a process with waiting readers looks at the shards.
pub(super) const POLL: Duration = Duration::from_millis(200);
/// Forgetting one only has its commits announced again.
const MAX_PRODUCERS: usize = 32;
const CACHE_BYTES: u64 = 16 << 20;

pub(super) struct Shards {
    committer: Arc<Committer>,
    /// How long a new batch is kept.
    keep: Millis,
    /// Of each shard, as it was last seen. It spares a reader of older batches a scan.
    trimmed: [AtomicU64; FEED_SHARDS],
    /// The last reading, and its time.
    heads: Mutex<Option<(Instant, Result<Arc<Heads>>)>>,
    /// By the tag that each follows.
    batches: WeightedCache<u64, Arc<CachedBatch>>,
}

/// The headers of all shards.
pub(super) struct Heads(pub Vec<Header>);

impl Heads {
    pub fn cover(&self, Sequence { producer, number }: Sequence) -> bool {
        self.producer(producer).is_some_and(|producer| producer.through >= number)
    }

    pub fn producer(&self, id: u64) -> Option<&Producer> {
        self.0[Producer::shard(id)].feed.producers.get(&id)
    }

    pub fn open_producers(&self) -> impl Iterator<Item = (u64, Producer)> {
        let all = self.0.iter().flat_map(|header| &header.feed.producers);
        all.filter(|(_, producer)| producer.open).map(|(&id, &producer)| (id, producer))
    }

    /// Turns a cursor into one for clients, and back.
    pub fn disguise(&self, cursor: Cursor) -> Cursor {
        Cursor(cursor.0.map(|it| Position { tag: it.tag ^ self.0[0].feed.copies, ..it }))
    }

    pub fn cursor(&self) -> Cursor {
        Cursor(std::array::from_fn(|shard| end_of(&self.0[shard])))
    }
}

pub(super) fn end_of(header: &Header) -> Position {
    Position { offset: header.journal.last, tag: header.feed.tag, skip: 0 }
}

pub(super) struct CachedBatch {
    pub batch: FeedBatch,
    pub end: u64,
}

impl CachedBatch {
    /// Just after it.
    pub fn position(&self) -> Position {
        Position { offset: self.end, tag: self.batch.tag, skip: 0 }
    }
}

impl Shards {
    pub fn new(committer: Arc<Committer>, keep: Millis) -> Self {
        let batches = weighted_cache(256, CACHE_BYTES, |_, cached: &Arc<CachedBatch>| {
            let folders = cached.batch.folders.iter().map(|(path, changed)| {
                let names = path.names().chain(changed.iter().map(|(name, _)| &**name));
                names.map(|name| name.len() + 64).sum::<usize>() + 64
            });
            let events = cached.batch.events.iter().map(|event| {
                2 * event.weight() + 96 * event.ends().map(crate::Path::depth).sum::<usize>()
            });
            folders.chain(events).sum::<usize>() + 128
        });
        Self { committer, keep, trimmed: <_>::default(), heads: Mutex::default(), batches }
    }

    /// Those who wait for a reading all get its outcome, even a failure.
    pub async fn heads(&self, max_age: Duration) -> Result<Arc<Heads>> {
        let asked = Instant::now();
        let mut last = self.heads.lock().await;
        if let Some((_, outcome)) = last.as_ref().filter(|(as_of, _)| *as_of + max_age > asked) {
            return outcome.clone();
        }
        let began = Instant::now();
        let heads = (0..FEED_SHARDS).map(|shard| self.head(shard, ReadLevel::Quorum));
        let outcome = try_join_all(heads).await.map(|heads| Arc::new(Heads(heads)));
        *last = Some((if outcome.is_ok() { began } else { Instant::now() }, outcome.clone()));
        outcome
    }

    pub async fn head(&self, shard: usize, level: ReadLevel) -> Result<Header> {
        match unless_damaged(Header::read(&self.committer.store, feed_shard(shard), level).await)? {
            Some(Some(header)) if header.feed.tag != 0 => {
                self.trimmed[shard].store(header.journal.trimmed, Relaxed);
                Ok(header)
            }
            _ => self.commit(shard, |draft| Ok(draft.header.clone())).await,
        }
    }

    /// The batch that follows `position`, which lies before the shard's end.
    pub async fn batch_after(&self, shard: usize, position: Position) -> Result<Arc<CachedBatch>> {
        let fetch = async {
            let mut batches = self.batches_after(shard, position.offset).await?.into_iter();
            let first = batches.next().filter(|first| first.batch.follows == position.tag);
            let first = first.ok_or_else(Cursor::expired)?;
            batches.for_each(|it| self.batches.insert(it.batch.follows, Arc::new(it)));
            Ok::<_, Error>(Arc::new(first))
        };
        let cached = self.batches.get_or_insert_async(&position.tag, fetch).await?;
        Some(cached).filter(|cached| cached.end > position.offset).ok_or_else(Cursor::expired)
    }

    /// The next few that are left. A damaged one is a gap, like one that has expired.
    pub async fn batches_after(&self, shard: usize, offset: u64) -> Result<Vec<CachedBatch>> {
        let adjoins = |rows: &Rows| {
            rows.first().is_some_and(|(end, row)| end.saturating_sub(row.len() as u64) <= offset)
        };
        let recent = || segments::rows_after(&self.committer, feed_shard(shard), offset);
        let archived = || segments::archived_after(&self.committer, shard, offset);
        let is_archived = offset < self.trimmed[shard].load(Relaxed);
        let mut rows = if is_archived { archived().await? } else { recent().await? };
        if !adjoins(&rows) {
            // The scan may have missed a commit that an earlier read showed, or the rows have moved.
            self.head(shard, ReadLevel::Serial).await?;
            let found = [recent().await?, archived().await?].into_iter();
            rows = found.min_by_key(|it| it.first().map_or(u64::MAX, |row| row.0)).unwrap_or(rows);
        }
        let intact =
            |(end, row): (u64, Bytes)| Some(CachedBatch { batch: decode(&row).ok()?, end });
        let mut batches: Vec<_> = rows.into_iter().filter_map(intact).collect();
        // A scan is no snapshot, so a trim may have taken some from its middle.
        let gap = batches.windows(2).position(|pair| pair[1].batch.follows != pair[0].batch.tag);
        batches.truncate(gap.map_or(usize::MAX, |index| index + 1));
        Ok(batches)
    }

    pub async fn append(
        &self,
        shard: usize,
        batches: Vec<FeedBatch>,
        report: Option<(u64, Producer)>,
    ) -> Result<()> {
        let (batches, keep) = (Arc::new(parking_lot::Mutex::new(batches)), self.keep);
        let appended = self.commit(shard, move |draft| {
            batches.lock().iter_mut().for_each(|batch| segments::add_batch(draft, batch, keep));
            report.into_iter().for_each(|(id, producer)| add_heartbeat(draft, id, producer));
            Ok(())
        });
        appended.await
    }

    /// `false` if the producer is no longer as it was seen.
    pub async fn swap_producer(
        &self,
        id: u64,
        is_unchanged: impl Fn(&Producer) -> bool + Clone + Send + 'static,
        wanted: Producer,
    ) -> Result<bool> {
        let swapped = self.commit(Producer::shard(id), move |draft| {
            // Settles whatever the producer left half committed.
            draft.bump_version();
            let stored = draft.header.feed.producers.get_mut(&id).filter(|it| is_unchanged(it));
            Ok(stored.map(|stored| *stored = wanted).is_some())
        });
        swapped.await
    }

    async fn commit<T: Send + 'static>(
        &self,
        shard: usize,
        change: impl Fn(&mut Draft) -> Result<T, Abort> + Clone + Send + 'static,
    ) -> Result<T> {
        let tagged = move |draft: &mut Draft| {
            draft.idempotent();
            let tag = draft.header.feed.tag;
            if tag == 0 {
                draft.header.feed.tag = draft.env.number() | 1;
                // Past all segments that a damaged header has left behind.
                let (start, journal) = (draft.now << 20, &mut draft.header.journal);
                (journal.trimmed, journal.last) = (start, start);
            }
            let value = change(draft)?;
            // A tag goes into cursors, which a crash must not spoil.
            if draft.header.feed.tag == tag {
                draft.skip_fsync();
            }
            Ok(value)
        };
        let partition = feed_shard(shard);
        let outcome = match self.committer.seed_and_commit(partition, tagged.clone()).await {
            // Its cursors then expire, as they do over any gap.
            Err(error) if error.kind() == ErrorKind::Corrupt => {
                tracing::error!(%partition, %error, "starting a shard of the change feed anew");
                self.committer.reset_if_damaged(partition).await?;
                self.committer.seed_and_commit(partition, tagged).await
            }
            outcome => outcome,
        };
        outcome?.ok_or_else(|| Error::corrupt("the store has lost a shard of its change feed"))
    }
}

fn add_heartbeat(draft: &mut Draft, id: u64, producer: Producer) {
    let producers = &mut draft.header.feed.producers;
    let heartbeats = producers.remove(&id).map_or(0, |before| before.heartbeats + 1);
    if producers.len() >= MAX_PRODUCERS
        && let Some((&oldest, _)) = producers.iter().min_by_key(|(_, it)| (it.open, it.visits_by))
    {
        producers.remove(&oldest);
    }
    producers.insert(id, Producer { heartbeats, ..producer });
}
