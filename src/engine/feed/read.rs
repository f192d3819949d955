//! Reading the feed from a cursor, and waiting for more.

use std::{collections::HashSet, time::Duration};

use tokio::time::{Instant, sleep_until};

use super::{
    Feed,
    shards::{POLL, end_of},
};
use crate::{
    Path, Result,
    api::{ChangeKind, ChangedPath, Changes, ChangesOptions, Cursor, Event, Name, Op},
    format::FeedBatch,
    memory,
    store::ReadLevel,
};

// A page ends once it passes any of these.
const MAX_CHANGES: usize = 1000;
const MAX_PATH_BYTES: usize = 1 << 20;
const MAX_BATCHES: usize = 4096;

impl Feed {
    pub async fn changes(&self, watched: &Path, options: ChangesOptions) -> Result<Changes> {
        let ChangesOptions { since, wait, with_events } = options;
        let shards = &self.announcer.shards;
        let deadline = Instant::now() + wait;
        self.catch_up().await;
        // Who waits will hear soon enough, and so needs no store call of its own.
        let waits = since.is_some() && !wait.is_zero();
        if !waits {
            self.announcer.wait_for_flush().await;
        }
        let heads = shards.heads(if waits { POLL } else { Duration::ZERO }).await?;
        let mut end = heads.cursor();
        let next = since.map_or(end, |since| heads.disguise(since));
        let mut page = Changes { changes: Vec::new(), next, more: false };
        loop {
            self.fill(&mut page, watched, with_events, end).await?;
            if !page.changes.is_empty() || page.more || Instant::now() >= deadline {
                break;
            }
            let pause = sleep_until(deadline.min(Instant::now() + POLL / 2));
            if self.stopping.run_until_cancelled(pause).await.is_none() {
                break;
            }
            end = shards.heads(POLL).await?.cursor();
        }
        page.changes.iter_mut().for_each(|it| it.cursor = heads.disguise(it.cursor));
        Ok(Changes { next: heads.disguise(page.next), ..page })
    }

    /// Takes `page.next` towards `end`.
    async fn fill(
        &self,
        page: &mut Changes,
        watched: &Path,
        with_events: bool,
        end: Cursor,
    ) -> Result<()> {
        let (mut batches, mut bytes) = (0, 0);
        for (shard, mut end) in end.0.into_iter().enumerate() {
            let start = page.next.0[shard];
            if start != end && start.offset >= end.offset {
                // The cursor may come of a later reading than ours.
                end = end_of(&self.announcer.shards.head(shard, ReadLevel::Serial).await?);
            }
            while page.next.0[shard].offset < end.offset {
                batches += 1;
                page.more = batches > MAX_BATCHES;
                if page.more {
                    return Ok(());
                }
                let cached = self.announcer.shards.batch_after(shard, page.next.0[shard]).await?;
                if cached.batch.has_expired(self.announcer.committer.now()) {
                    return Err(Cursor::expired());
                }
                let skip = page.next.0[shard].skip;
                let items = concerning(&cached.batch, watched, with_events).into_iter();
                for (number, (path, kind, event)) in items.filter(|item| item.0 > skip) {
                    let weight = 2 * bytes + page.changes.len() * size_of::<ChangedPath>();
                    page.more = page.changes.len() == MAX_CHANGES
                        || bytes > MAX_PATH_BYTES
                        || memory::grow_to(weight).is_err();
                    if page.more {
                        return Ok(());
                    }
                    bytes += path.names().map(|name| name.len() + 32).sum::<usize>();
                    bytes += event.map_or(0, |event| 2 * event.weight());
                    page.next.0[shard].skip = number;
                    let time = event.map_or(cached.batch.time, Event::time);
                    let event = event.cloned().map(Box::new);
                    page.changes.push(ChangedPath { path, kind, cursor: page.next, time, event });
                }
                page.next.0[shard] = cached.position();
            }
            if page.next.0[shard] != end {
                return Err(Cursor::expired());
            }
        }
        Ok(())
    }
}

type Item<'a> = (Path, ChangeKind, Option<&'a Event>);

/// The changes of a batch that concern `watched`, each with its number in the batch.
fn concerning<'a>(batch: &'a FeedBatch, watched: &Path, with_events: bool) -> Vec<(u16, Item<'a>)> {
    let within = |path: Path, kind: ChangeKind| match path.starts_with(watched) {
        true => Some(path),
        false => (kind.is_tree() && watched.starts_with(&path)).then(|| watched.clone()),
    };
    let names = batch.folders.iter().flat_map(|(folder, changed)| {
        let may_concern = folder.starts_with(watched) || watched.starts_with(folder);
        changed.iter().map(move |(name, kind)| {
            let name = may_concern.then(|| Name::new(name))?;
            let path = name.map_or_else(|_| folder.clone(), |name| folder.child(name));
            Some((within(path, *kind)?, *kind, None))
        })
    });
    let events = batch.events.iter().filter(|it| with_events && it.op.is_of_files());
    let ends = events.flat_map(|event| {
        let is_inside = |end: &&Path| end.starts_with(watched);
        // A copy changes nothing at its source.
        let counts = event.op != Op::Copy || event.to.as_ref().filter(is_inside).is_some();
        event.ends().map(move |end| {
            (counts && is_inside(&end)).then(|| (end.clone(), event.kind_at(end), Some(event)))
        })
    });
    let all = (1..=u16::MAX).zip(names.chain(ends));
    let mut items: Vec<_> = all.filter_map(|(number, item)| Some((number, item?))).collect();
    let told = items.iter().filter(|(_, item)| item.2.is_some());
    let told: HashSet<_> =
        told.map(|(_, (path, kind, _))| (path.clone(), kind.is_tree())).collect();
    items.retain(|(_, (path, kind, event))| {
        event.is_some() || told.is_empty() || !told.contains(&(path.clone(), kind.is_tree()))
    });
    items
}
