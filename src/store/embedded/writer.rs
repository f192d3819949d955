//! The one thread that writes: it decides all waiting requests in turn, then commits them together.

use std::ops::Bound::{Excluded, Included};

use bytes::Bytes;
use quick_cache::unsync::Cache;
use tokio::sync::{mpsc, oneshot};
use uuid::Uuid;

use super::{
    database::{Database, now_seconds},
    engine::{Changes, Engine},
    fault,
    folder::Growth,
    keys,
};
use crate::{
    Result,
    store::{Commit, Section},
};

const GROUP_BYTES: u64 = 1 << 20;
const ERASE_STEP_ROWS: usize = 2048;

pub(super) enum Request {
    Commit(Commit),
    /// Stores the value under `keys::of(kind, id)`, unless there is one or it was erased.
    Create {
        kind: u8,
        id: Uuid,
        value: Bytes,
    },
    /// Removes part of a partition, starting at a key.
    EraseRows {
        partition: Uuid,
        from: Vec<u8>,
    },
    EraseExtent(Uuid),
}

pub(super) enum Outcome {
    Done,
    Refused,
    ResumeAt(Vec<u8>),
}

pub(super) type Job = (Request, oneshot::Sender<Result<Outcome>>);

/// For the sections trimmed of late, a key below which there is no row. Without it, each trim
/// would step over the tombstones of all earlier ones.
type Floors = Cache<Vec<u8>, Vec<u8>>;

/// Works until all senders are gone.
pub(super) fn run(engine: &Engine, mut jobs: mpsc::Receiver<Job>) {
    let mut floors = Floors::new(256);
    while let Some((first, reply)) = jobs.blocking_recv() {
        let (mut replies, mut outcomes) = (vec![reply], Vec::new());
        let written = fault::contained(|| {
            let free_bytes = engine.folder.free_bytes()?;
            engine.folder.admit(Growth::Upkeep, 0, free_bytes)?;
            engine.recover()?;
            engine.with_database(|database| {
                let (changes, floors) = (Changes::new(), &mut floors);
                let mut group = Group {
                    engine,
                    database,
                    floors,
                    changes,
                    bytes: 0,
                    free_bytes,
                    durable: false,
                };
                outcomes.push(group.decide(first));
                while group.bytes < GROUP_BYTES
                    && let Ok((request, reply)) = jobs.try_recv()
                {
                    replies.push(reply);
                    outcomes.push(group.decide(request));
                }
                if group.changes.is_empty() {
                    return Ok(());
                }
                engine.write(database, group.changes, group.durable)
            })
        });
        if let Err(error) = written {
            floors.clear();
            outcomes = replies.iter().map(|_| Err(error.clone())).collect();
        }
        for (reply, outcome) in replies.into_iter().zip(outcomes) {
            // The caller may have gone.
            let _ = reply.send(outcome);
        }
    }
}

/// A batch in the making. A request that fails leaves no trace in it.
struct Group<'a> {
    engine: &'a Engine,
    database: &'a Database,
    floors: &'a mut Floors,
    changes: Changes,
    bytes: u64,
    free_bytes: u64,
    durable: bool,
}

impl Group<'_> {
    fn decide(&mut self, request: Request) -> Result<Outcome> {
        match request {
            Request::Commit(commit) => self.commit(commit),
            Request::Create { kind, id, value } => self.create(kind, id, value),
            Request::EraseRows { partition, from } => self.erase_rows(partition, from),
            Request::EraseExtent(extent) => {
                let key = keys::of(keys::SMALL_EXTENT, extent);
                let mut changes = vec![grave(keys::SMALL_EXTENT, extent)];
                changes.extend(self.get(&key)?.map(|_| (key, None)));
                self.add(changes, Growth::Upkeep, true)
            }
        }
    }

    fn commit(&mut self, commit: Commit) -> Result<Outcome> {
        let header = keys::of(keys::HEADER, commit.partition);
        if self.get(&header)?.as_deref().and_then(keys::number) != Some(commit.version) {
            return Ok(Outcome::Refused);
        }
        let growth = growth(&commit);
        let mut changes = Vec::with_capacity(commit.writes.len() + 1);
        changes.push((header, Some(keys::numbered(commit.version + 1, &commit.header).into())));
        for (key, row) in commit.writes {
            let key = keys::row(commit.partition, &key);
            let section = &key[..keys::SECTION_BYTES];
            if row.is_some() && self.floors.peek(section).is_some_and(|floor| key < *floor) {
                self.floors.remove(section);
            }
            changes.push((key, row.map(|row| row.value)));
        }
        let Some(trim) = commit.trim else { return self.add(changes, growth, commit.durable) };

        let end = [&keys::row(commit.partition, &trim)[..], &[0]].concat();
        let section = end[..keys::SECTION_BYTES].to_vec();
        let start = self.floors.get(&section).unwrap_or(&section).min(&end).clone();
        changes.extend(self.removals(&start, &end, usize::MAX)?);
        let outcome = self.add(changes, growth, commit.durable)?;
        self.floors.insert(section, end);
        Ok(outcome)
    }

    fn create(&mut self, kind: u8, id: Uuid, value: Bytes) -> Result<Outcome> {
        let key = keys::of(kind, id);
        if self.get(&key)?.is_some() || self.get(&keys::grave(kind, id))?.is_some() {
            return Ok(Outcome::Refused);
        }
        // Clean-up seeds partitions too.
        let growth = if kind == keys::HEADER { Growth::Upkeep } else { Growth::Content };
        self.add(vec![(key, Some(value))], growth, false)
    }

    /// Until the last step the header stays, emptied: it hides the rest, and lets a check find it.
    fn erase_rows(&mut self, partition: Uuid, from: Vec<u8>) -> Result<Outcome> {
        let end = keys::end(&keys::rows(partition));
        let mut changes = self.removals(&from, &end, ERASE_STEP_ROWS)?;
        let resume = changes.get(ERASE_STEP_ROWS - 1).map(|(key, _)| key.clone());
        changes.push(grave(keys::HEADER, partition));
        changes.push((keys::of(keys::HEADER, partition), resume.is_some().then(Bytes::new)));
        let done = self.add(changes, Growth::Upkeep, resume.is_none())?;
        Ok(resume.map_or(done, Outcome::ResumeAt))
    }

    fn get(&self, key: &Vec<u8>) -> Result<Option<Bytes>> {
        match self.changes.get(key) {
            Some(value) => Ok(value.clone()),
            None => self.engine.latest(self.database, key),
        }
    }

    /// For the first `limit` stored keys of a range in order, then for all that this group put there.
    fn removals(&self, start: &[u8], end: &[u8], limit: usize) -> Result<Vec<Change>> {
        let stored = self.database.table.range(start..end).take(limit);
        let stored = stored.map(|row| Ok(row.key().map_err(fault::database)?.to_vec()));
        let pending = self.changes.range::<[u8], _>((Included(start), Excluded(end)));
        let pending = pending.filter(|(_, value)| value.is_some()).map(|(key, _)| Ok(key.clone()));
        stored.chain(pending).map(|key: Result<_>| Ok((key?, None))).collect()
    }

    fn add(&mut self, changes: Vec<Change>, growth: Growth, durable: bool) -> Result<Outcome> {
        let size = |(key, value): &Change| 32 + key.len() + value.as_ref().map_or(0, Bytes::len);
        let bytes = self.bytes + changes.iter().map(size).sum::<usize>() as u64;
        self.engine.folder.admit(growth, bytes, self.free_bytes)?;
        self.changes.extend(changes);
        self.bytes = bytes;
        self.durable |= durable;
        Ok(Outcome::Done)
    }
}

type Change = (Vec<u8>, Option<Bytes>);

fn grave(kind: u8, id: Uuid) -> Change {
    (keys::grave(kind, id), Some(keys::numbered(now_seconds(), &[]).into()))
}

fn growth(commit: &Commit) -> Growth {
    let writes = |section, present| {
        commit.writes.iter().any(|(key, row)| key.section == section && row.is_some() == present)
    };
    if writes(Section::Inline, true) {
        Growth::Content
    } else if writes(Section::Entries, true) && !writes(Section::Entries, false) {
        Growth::Names
    } else {
        Growth::Upkeep
    }
}
