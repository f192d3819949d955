//! The one thread that writes: it decides all waiting requests in turn, then commits them together.

use std::ops::Bound::{Excluded, Included};

use bytes::Bytes;
use quick_cache::unsync::Cache;
use tokio::sync::{mpsc, oneshot};
use uuid::Uuid;

use super::{
    cached::{CachedDatabase, Changes},
    data_dir::{WriteKind, now_seconds},
    database::Database,
    errors, keys,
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

pub(super) type QueuedRequest = (Request, oneshot::Sender<Result<Outcome>>);

/// For the sections trimmed of late, a key below which there is no row. Without it, each trim
/// would step over fjall's deletion markers of all earlier ones.
type TrimBounds = Cache<Vec<u8>, Vec<u8>>;

/// Works until all senders are gone.
pub(super) fn run(db: &CachedDatabase, mut requests: mpsc::Receiver<QueuedRequest>) {
    let mut trim_bounds = TrimBounds::new(256);
    while let Some((first, reply)) = requests.blocking_recv() {
        let (mut replies, mut outcomes) = (vec![reply], Vec::new());
        let written = errors::catch_panic(|| {
            let free_bytes = db.dir.free_bytes()?;
            db.dir.admit(WriteKind::Maintenance, 0, free_bytes)?;
            db.recover()?;
            db.with_database(|database| {
                let (changes, trim_bounds) = (Changes::new(), &mut trim_bounds);
                let mut group = Group {
                    db,
                    database,
                    trim_bounds,
                    changes,
                    bytes: 0,
                    free_bytes,
                    durable: false,
                };
                outcomes.push(group.decide(first));
                while group.bytes < GROUP_BYTES
                    && let Ok((request, reply)) = requests.try_recv()
                {
                    replies.push(reply);
                    outcomes.push(group.decide(request));
                }
                if group.changes.is_empty() {
                    return Ok(());
                }
                db.write(database, group.changes, group.durable)
            })
        });
        if let Err(error) = written {
            trim_bounds.clear();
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
    db: &'a CachedDatabase,
    database: &'a Database,
    trim_bounds: &'a mut TrimBounds,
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
                let mut changes = vec![tombstone(keys::SMALL_EXTENT, extent)];
                changes.extend(self.get(&key)?.map(|_| (key, None)));
                self.add(changes, WriteKind::Maintenance, true)
            }
        }
    }

    fn commit(&mut self, commit: Commit) -> Result<Outcome> {
        let header = keys::of(keys::HEADER, commit.partition);
        if self.get(&header)?.as_deref().and_then(keys::number) != Some(commit.version) {
            return Ok(Outcome::Refused);
        }
        let kind = write_kind(&commit);
        let mut changes = Vec::with_capacity(commit.writes.len() + 1);
        changes.push((header, Some(keys::numbered(commit.version + 1, &commit.header).into())));
        for (key, row) in commit.writes {
            let key = keys::row(commit.partition, &key);
            let section = &key[..keys::SECTION_BYTES];
            if row.is_some() && self.trim_bounds.peek(section).is_some_and(|bound| key < *bound) {
                self.trim_bounds.remove(section);
            }
            changes.push((key, row.map(|row| row.value)));
        }
        let Some(trim) = commit.trim else { return self.add(changes, kind, commit.durable) };

        let end = [&keys::row(commit.partition, &trim)[..], &[0]].concat();
        let section = end[..keys::SECTION_BYTES].to_vec();
        let start = self.trim_bounds.get(&section).unwrap_or(&section).min(&end).clone();
        changes.extend(self.removals(&start, &end, usize::MAX)?);
        let outcome = self.add(changes, kind, commit.durable)?;
        self.trim_bounds.insert(section, end);
        Ok(outcome)
    }

    fn create(&mut self, kind: u8, id: Uuid, value: Bytes) -> Result<Outcome> {
        let key = keys::of(kind, id);
        if self.get(&key)?.is_some() || self.get(&keys::tombstone(kind, id))?.is_some() {
            return Ok(Outcome::Refused);
        }
        // Clean-up seeds partitions too.
        let write = if kind == keys::HEADER { WriteKind::Maintenance } else { WriteKind::Content };
        self.add(vec![(key, Some(value))], write, false)
    }

    /// Until the last step the header stays, emptied: it hides the rest, and lets a check find it.
    fn erase_rows(&mut self, partition: Uuid, from: Vec<u8>) -> Result<Outcome> {
        let end = keys::end(&keys::rows(partition));
        let mut changes = self.removals(&from, &end, ERASE_STEP_ROWS)?;
        let resume = changes.get(ERASE_STEP_ROWS - 1).map(|(key, _)| key.clone());
        changes.push(tombstone(keys::HEADER, partition));
        changes.push((keys::of(keys::HEADER, partition), resume.is_some().then(Bytes::new)));
        let done = self.add(changes, WriteKind::Maintenance, resume.is_none())?;
        Ok(resume.map_or(done, Outcome::ResumeAt))
    }

    fn get(&self, key: &Vec<u8>) -> Result<Option<Bytes>> {
        match self.changes.get(key) {
            Some(value) => Ok(value.clone()),
            None => self.db.latest(self.database, key),
        }
    }

    /// For the first `limit` stored keys of a range in order, then for all that this group put there.
    fn removals(&self, start: &[u8], end: &[u8], limit: usize) -> Result<Vec<Change>> {
        let stored = self.database.table.range(start..end).take(limit);
        let stored = stored.map(|row| Ok(row.key().map_err(errors::database)?.to_vec()));
        let pending = self.changes.range::<[u8], _>((Included(start), Excluded(end)));
        let pending = pending.filter(|(_, value)| value.is_some()).map(|(key, _)| Ok(key.clone()));
        stored.chain(pending).map(|key: Result<_>| Ok((key?, None))).collect()
    }

    fn add(&mut self, changes: Vec<Change>, kind: WriteKind, durable: bool) -> Result<Outcome> {
        let size = |(key, value): &Change| 32 + key.len() + value.as_ref().map_or(0, Bytes::len);
        let bytes = self.bytes + changes.iter().map(size).sum::<usize>() as u64;
        self.db.dir.admit(kind, bytes, self.free_bytes)?;
        self.changes.extend(changes);
        self.bytes = bytes;
        self.durable |= durable;
        Ok(Outcome::Done)
    }
}

type Change = (Vec<u8>, Option<Bytes>);

fn tombstone(kind: u8, id: Uuid) -> Change {
    (keys::tombstone(kind, id), Some(keys::numbered(now_seconds(), &[]).into()))
}

fn write_kind(commit: &Commit) -> WriteKind {
    let writes = |section, present| {
        commit.writes.iter().any(|(key, row)| key.section == section && row.is_some() == present)
    };
    // Such as a folder's new totals, without which clean-up cannot end.
    let only_tidies = !commit.durable && !writes(Section::Journal, true);
    if writes(Section::Inline, true) {
        WriteKind::Content
    } else if writes(Section::Entries, true) && !writes(Section::Entries, false) && !only_tidies {
        WriteKind::Names
    } else {
        WriteKind::Maintenance
    }
}
