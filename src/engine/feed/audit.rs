//! Searching the events. Only the segments whose times fit are read, the nearest first.

use std::collections::BTreeMap;

use futures_util::TryStreamExt;
use uuid::Uuid;

use super::{Feed, segments};
use crate::{
    Result,
    api::{Event, EventPage, EventQuery, FEED_SHARDS, time_in},
    env::Millis,
    memory,
    store::ReadLevel,
};

const PAGE_BYTES: usize = 1 << 20;
/// A search that finds little ends its page after about this much.
const SCANNED_BYTES: u64 = 64 << 20;

/// A segment that may hold what is asked for.
struct Span {
    shard: usize,
    offsets: (u64, u64),
    /// No event of it has a lower rank.
    lowest: u128,
}

/// The best events so far, by their rank: their id, or its complement if the newest come first.
struct Search<'a> {
    query: &'a EventQuery,
    found: BTreeMap<u128, Event>,
    bytes: usize,
    /// The page ends before this rank.
    limit: Option<u128>,
}

impl Feed {
    pub async fn events(&self, query: &EventQuery) -> Result<EventPage> {
        self.catch_up().await;
        self.announcer.wait_for_flush().await;
        memory::ensure(4 * PAGE_BYTES).await?;
        let mut search = Search { query, found: BTreeMap::new(), bytes: 0, limit: None };
        let (start, mut scanned) = (query.after.map_or(0, |id| search.rank(id.as_u128())), 0);
        for Span { shard, offsets: (mut offset, end), lowest } in self.spans(&search).await? {
            if scanned > SCANNED_BYTES && lowest > start.saturating_add(1) {
                search.end_before(lowest);
            }
            if search.limit.is_some_and(|limit| limit <= lowest) {
                break;
            }
            scanned += end - offset;
            while offset < end {
                let batches = self.announcer.shards.batches_after(shard, offset).await?;
                offset = batches.last().map_or(end, |last| last.end);
                let now = self.announcer.committer.now();
                let kept = batches.into_iter().filter(|it| !it.batch.has_expired(now));
                kept.flat_map(|it| it.batch.events).for_each(|event| search.consider(event));
            }
        }
        let next = search.limit.map(|limit| Uuid::from_u128(search.rank(limit - 1)));
        Ok(EventPage { events: search.found.into_values().collect(), next })
    }

    async fn spans(&self, search: &Search<'_>) -> Result<Vec<Span>> {
        let (committer, mut spans) = (&self.announcer.committer, Vec::new());
        for shard in 0..FEED_SHARDS {
            let head = self.announcer.shards.head(shard, ReadLevel::Serial).await?;
            let mut add = |end, segment: crate::format::Segment| {
                let times = segment.times.filter(|&times| search.overlaps(times));
                spans.extend(times.map(|(first, last)| Span {
                    shard,
                    offsets: (segment.start, end),
                    lowest: match search.query.newest_first {
                        true => !(u128::from(last) << 80 | u128::MAX >> 48),
                        false => u128::from(first) << 80,
                    },
                }));
            };
            head.feed.open.into_iter().for_each(|open| add(head.journal.last, open));
            let mut sealed = Box::pin(segments::sealed(committer, shard, head.feed.dropped));
            while let Some((end, segment)) = sealed.try_next().await? {
                add(end, segment);
            }
        }
        spans.sort_by_key(|span| span.lowest);
        Ok(spans)
    }
}

impl Search<'_> {
    /// It is its own inverse.
    fn rank(&self, id: u128) -> u128 {
        if self.query.newest_first { !id } else { id }
    }

    fn overlaps(&self, (first, last): (Millis, Millis)) -> bool {
        let EventQuery { since, until, after, newest_first, .. } = *self.query;
        let is_ahead = |after| if newest_first { first <= after } else { last >= after };
        last >= since
            && until.is_none_or(|until| first < until)
            && after.map(time_in).is_none_or(is_ahead)
    }

    fn consider(&mut self, event: Event) {
        let (query, rank) = (self.query, self.rank(event.id.as_u128()));
        let is_wanted = self.overlaps((event.time(), event.time()))
            && query.after.is_none_or(|after| rank > self.rank(after.as_u128()))
            && self.limit.is_none_or(|limit| rank < limit)
            && (event.op.is_of_files() || !query.is_of_files_only)
            && query.filter.admits(&event);
        if !is_wanted || self.found.contains_key(&rank) {
            return;
        }
        self.bytes += event.weight();
        self.found.insert(rank, event);
        while self.found.len() > 1 && (self.found.len() > query.limit || self.bytes > PAGE_BYTES) {
            let Some((rank, event)) = self.found.pop_last() else { break };
            self.bytes -= event.weight();
            self.limit = Some(rank);
        }
    }

    fn end_before(&mut self, rank: u128) {
        self.found.split_off(&rank);
        self.limit = Some(self.limit.map_or(rank, |limit| limit.min(rank)));
    }
}
