//! Reading the events in the order in which the feed got them, past any gap.

use std::time::Duration;

use tokio::time::{Instant, sleep};

use super::{
    Feed,
    shards::{POLL, end_of},
};
use crate::{
    ErrorKind, Result,
    api::{Cursor, Event, EventFilter, EventRun, FEED_SHARDS, Position},
    store::ReadLevel,
};

/// With one batch more, a delivery stays below the 100 kB that common frameworks take.
const RUN_BYTES: usize = 32 << 10;
const MAX_BATCHES: usize = 4096;

impl Feed {
    pub async fn end(&self) -> Result<Cursor> {
        self.announcer.wait_for_flush().await;
        Ok(self.announcer.shards.heads(Duration::ZERO).await?.cursor())
    }

    pub async fn events_after(
        &self,
        since: Cursor,
        until: Option<Cursor>,
        filter: &EventFilter,
        wait: Duration,
    ) -> Result<EventRun> {
        let (deadline, mut batches) = (Instant::now() + wait, 0);
        let mut run = EventRun { next: since, ..EventRun::default() };
        loop {
            let end = match until {
                Some(end) => end,
                None => self.announcer.shards.heads(POLL).await?.cursor(),
            };
            // The shards take turns, so that a busy one holds up no other.
            let (first, mut idle) =
                (self.announcer.committer.env.number() as usize % FEED_SHARDS, 0);
            for shard in (first..).map(|turn| turn % FEED_SHARDS) {
                let is_full = || run.events.iter().map(Event::weight).sum::<usize>() >= RUN_BYTES;
                if idle == FEED_SHARDS || until.is_none() && (batches >= MAX_BATCHES || is_full()) {
                    break;
                }
                let is_behind = run.next.0[shard].offset < end.0[shard].offset;
                let has_moved = (is_behind || until.is_none())
                    && self.step(&mut run, shard, end.0[shard], filter).await?;
                (idle, batches) = if has_moved { (0, batches + 1) } else { (idle + 1, batches) };
            }
            let is_over = until.is_some() || batches >= MAX_BATCHES || Instant::now() >= deadline;
            if is_over || run.has_gap || !run.events.is_empty() {
                run.events.sort_by_key(|event| event.id);
                run.events.dedup_by_key(|event| event.id);
                return Ok(run);
            }
            sleep(POLL / 4).await;
        }
    }

    /// Takes one batch, or passes a gap. `false` at the shard's end.
    async fn step(
        &self,
        run: &mut EventRun,
        shard: usize,
        end: Position,
        filter: &EventFilter,
    ) -> Result<bool> {
        let (shards, at) = (&self.announcer.shards, run.next.0[shard]);
        if at == end {
            return Ok(false);
        }
        let found = match at.offset < end.offset {
            true => shards.batch_after(shard, at).await,
            false => Err(Cursor::expired()),
        };
        run.next.0[shard] =
            match found {
                Ok(cached) if cached.batch.has_expired(self.announcer.committer.now()) => {
                    run.has_gap |= cached.batch.events.iter().any(|event| filter.admits(event));
                    cached.position()
                }
                Ok(cached) => {
                    run.events
                        .extend(cached.batch.events.iter().filter(|it| filter.admits(it)).cloned());
                    cached.position()
                }
                Err(error) if error.kind() == ErrorKind::CursorExpired => {
                    let latest = end_of(&shards.head(shard, ReadLevel::Serial).await?);
                    // The cursor may come of a later reading than ours.
                    if at == latest || at.offset >= end.offset && at.offset < latest.offset {
                        return Ok(false);
                    }
                    run.has_gap = true;
                    let offset = if at.offset < latest.offset { at.offset } else { 0 };
                    shards.batches_after(shard, offset).await?.first().map_or(latest, |next| {
                        Position { offset: next.end - 1, tag: next.batch.follows, skip: 0 }
                    })
                }
                Err(error) => return Err(error),
            };
        Ok(run.next.0[shard] != at)
    }
}
