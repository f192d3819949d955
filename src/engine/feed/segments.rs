//! Keeping the feed by time, in partitions of a bounded size.
//!
//! An append seals a segment. Any replica then copies its batches to the segment's partition, trims
//! them from the shard, and erases that partition once they have expired. Each step may be repeated.

use std::sync::Arc;

use bytes::Bytes;
use futures_util::{Stream, TryStreamExt, future::ready};
use uuid::Uuid;

use crate::{
    Result,
    api::Event,
    engine::commit::{Committer, Draft},
    env::Millis,
    format::{
        FeedBatch, Header, Segment, decode, encode, feed_shard, journal_key, sortable,
        split_sortable, unless_damaged,
    },
    store::{Key, ReadLevel, Row, Scan, Section},
};

const SEGMENT_BYTES: u64 = 2 << 20;
/// So an event outlives its time on disk by this much at most, and a search reads this much more.
const SEGMENT_SPAN: Millis = 3_600_000;
const SCAN_BATCHES: usize = 256;
const SCAN_BYTES: usize = 256 << 10;

/// Batches as they are stored, each with its end.
pub(super) type Rows = Vec<(u64, Bytes)>;

pub(super) fn add_batch(draft: &mut Draft, batch: &mut FeedBatch, keep: Millis) {
    let now = draft.now;
    // A batch must not wait for one that is kept far longer.
    if let Some(open) = &mut draft.header.feed.open
        && open.expires.abs_diff(now + keep) > 2 * SEGMENT_SPAN
    {
        open.closes = now;
    }
    seal_if_due(draft);
    let Header { feed, journal, .. } = &mut draft.header;
    (batch.follows, batch.tag) = (feed.tag, draft.env.number() | 1);
    (batch.time, batch.expires) = (now, Some(now + keep));
    let (start, closes) = (feed.sealed.max(journal.trimmed), now + keep.min(SEGMENT_SPAN));
    let open = feed.open.get_or_insert(Segment { start, closes, ..Segment::default() });
    for time in batch.events.iter().map(Event::time) {
        let (first, last) = open.times.unwrap_or((time, time));
        open.times = Some((first.min(time), last.max(time)));
    }
    (open.tag, open.expires) = (batch.tag, open.expires.max(now + keep));
    let value = encode(batch);
    feed.tag = batch.tag;
    journal.last += value.len() as u64;
    draft.put_row(journal_key(draft.header.journal.last), Row::plain(value));
}

fn seal_if_due(draft: &mut Draft) {
    let (now, end, feed) = (draft.now, draft.header.journal.last, &mut draft.header.feed);
    let is_due = |open: &mut Segment| open.closes <= now || end - open.start >= SEGMENT_BYTES;
    if let Some(segment) = feed.open.take_if(is_due) {
        feed.sealed = end;
        feed.next_expiry = Some(segment.expires.min(feed.next_expiry.unwrap_or(Millis::MAX)));
        draft.put(key(end), &segment);
    }
}

pub(super) fn needs_tending(Header { feed, journal, .. }: &Header, now: Millis) -> bool {
    let times = feed.open.map(|open| open.closes).into_iter().chain(feed.next_expiry);
    journal.trimmed < feed.sealed || times.min().is_some_and(|due| due <= now)
}

/// Seals, drops and archives what is due.
pub(super) async fn tend(committer: &Arc<Committer>, shard: usize) -> Result<()> {
    let header = Header::read(&committer.store, feed_shard(shard), ReadLevel::Quorum).await;
    if !unless_damaged(header)?.flatten().is_some_and(|it| needs_tending(&it, committer.now())) {
        return Ok(());
    }
    // It commits in any case, so that the scans show all that this header does.
    let Header { feed, journal, .. } = change(committer, shard, seal_if_due).await?;
    let (mut dropped, last) = (feed.dropped, feed.sealed);
    if feed.next_expiry.is_some_and(|due| due <= committer.now()) {
        let (mut segments, mut next_expiry) = (Box::pin(sealed(committer, shard, dropped)), None);
        while let Some((end, segment)) = segments.try_next().await? {
            // One may expire before older ones, but can be trimmed only after them.
            let is_oldest = next_expiry.is_none();
            if segment.expires > committer.now() || !is_oldest && end > journal.trimmed {
                next_expiry = Some(segment.expires.min(next_expiry.unwrap_or(Millis::MAX)));
                continue;
            }
            committer.store.erase(segment.partition()).await?;
            let drop = move |draft: &mut Draft| {
                draft.remove(key(end));
                if is_oldest {
                    draft.header.feed.dropped = draft.header.feed.dropped.max(end);
                    trim(draft, end);
                }
            };
            dropped = change(committer, shard, drop).await?.feed.dropped;
        }
        // Or the scan may have missed one that was sealed since.
        let note = move |Draft { header, .. }: &mut Draft| {
            if header.feed.sealed == last {
                header.feed.next_expiry = next_expiry;
            }
        };
        change(committer, shard, note).await?;
    }
    let mut segments = Box::pin(sealed(committer, shard, journal.trimmed.max(dropped)));
    while let Some((end, segment)) = segments.try_next().await?.filter(|it| it.0 <= last) {
        archive(committer, shard, segment, end).await?;
        if end < last {
            change(committer, shard, move |draft| trim(draft, end)).await?;
        }
    }
    if journal.trimmed < last {
        change(committer, shard, move |draft| trim(draft, last)).await?;
    }
    Ok(())
}

/// If another replica has trimmed some of its batches, then that one has copied them.
async fn archive(
    committer: &Arc<Committer>,
    shard: usize,
    segment: Segment,
    end: u64,
) -> Result<()> {
    let mut offset = segment.start;
    while offset < end {
        let mut rows = rows_after(committer, feed_shard(shard), offset).await?;
        rows.retain(|row| row.0 <= end);
        let Some(last) = rows.last() else { break };
        offset = last.0;
        let copy = move |draft: &mut Draft| {
            draft.idempotent();
            // The trim that follows is durable.
            draft.skip_fsync();
            for (end, row) in &rows {
                draft.put_row(journal_key(*end), Row::plain(row.clone()));
            }
            Ok(())
        };
        committer.seed_and_commit(segment.partition(), copy).await?;
    }
    Ok(())
}

fn trim(draft: &mut Draft, end: u64) {
    draft.header.journal.trimmed = draft.header.journal.trimmed.max(end);
}

/// Returns the new header.
async fn change(
    committer: &Arc<Committer>,
    shard: usize,
    change: impl Fn(&mut Draft) + Send + 'static,
) -> Result<Header> {
    let changed = committer.commit(feed_shard(shard), Vec::new(), move |draft| {
        draft.idempotent();
        draft.bump_version();
        change(draft);
        Ok(draft.header.clone())
    });
    Ok(changed.await?)
}

/// The sealed segments that end after `offset`, each with its end.
pub(super) fn sealed(
    committer: &Committer,
    shard: usize,
    offset: u64,
) -> impl Stream<Item = Result<(u64, Segment)>> {
    sealed_by(committer, Scan::new(feed_shard(shard), Section::Segments, 1024), offset)
}

fn sealed_by(
    committer: &Committer,
    scan: Scan,
    offset: u64,
) -> impl Stream<Item = Result<(u64, Segment)>> {
    let intact = |name: &str, row: &[u8]| Some((split_sortable(name).ok()?.0, decode(row).ok()?));
    let rows = committer.store.rows(scan.after(sortable(offset)));
    rows.try_filter_map(move |(name, row)| ready(Ok(intact(&name, &row))))
}

/// The first batches after `offset` that a segment's partition has.
pub(super) async fn archived_after(
    committer: &Committer,
    shard: usize,
    offset: u64,
) -> Result<Rows> {
    let scan = Scan::new(feed_shard(shard), Section::Segments, 2);
    let mut segments = Box::pin(sealed_by(committer, scan, offset));
    while let Some((_, segment)) = segments.try_next().await? {
        let rows = rows_after(committer, segment.partition(), offset).await?;
        if !rows.is_empty() {
            return Ok(rows);
        }
    }
    Ok(Vec::new())
}

pub(super) async fn rows_after(
    committer: &Committer,
    partition: Uuid,
    offset: u64,
) -> Result<Rows> {
    let scan = Scan::new(partition, Section::Journal, SCAN_BATCHES).after(sortable(offset));
    let rows = committer.store.scan(scan.within_bytes(SCAN_BYTES)).await?.rows.into_iter();
    Ok(rows.filter_map(|(name, row)| Some((split_sortable(&name).ok()?.0, row))).collect())
}

fn key(end: u64) -> Key {
    Section::Segments.key(sortable(end))
}
