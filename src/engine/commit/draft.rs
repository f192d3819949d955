//! One change in the making, and the group of changes that it joins.

use std::{collections::BTreeMap, sync::Arc};

use bytes::Bytes;
use serde::{Serialize, de::DeserializeOwned};
use uuid::Uuid;

use super::{
    abort::Abort,
    clock::{Clock, KnownPins},
    outbox::{DirChanges, PathHint},
    reader::StateTag,
};
use crate::{
    Result,
    api::{ChangeKind, Event, Scope},
    env::{Env, Millis, Safeguard},
    format::{FollowUp, Header, Stamp, decode, encode},
    store::{Key, Row},
};

/// A partition as it was read, and the changes folded into it so far: one write for each row.
#[derive(Default)]
pub(super) struct Group {
    pub partition: Uuid,
    pub version: u64,
    pub state_tag: StateTag,
    pub now: Millis,
    pub stamp: Stamp,
    pub pins: Arc<KnownPins>,
    pub stored: BTreeMap<Key, Option<Bytes>>,
    pub header: Header,
    pub writes: BTreeMap<Key, Option<Row>>,
    pub bytes: usize,
    pub changed: bool,
    pub needs: Needs,
}

/// What a change asks of its commit, beside its rows.
#[derive(Default)]
pub(super) struct Needs {
    pub receipt: bool,
    pub fsync: bool,
    pub follow_ups: Vec<FollowUp>,
    pub visit_by: Option<Millis>,
    pub changes: DirChanges,
}

impl Needs {
    pub fn visit_by(&mut self, time: Millis) {
        self.visit_by = Some(self.visit_by.map_or(time, |due| due.min(time)));
    }
}

/// A change's view of its partition. Nothing of it is kept unless the change returns `Ok`.
pub(crate) struct Draft<'a> {
    pub header: Header,
    pub partition: Uuid,
    pub now: Millis,
    /// When the history has the change happen.
    pub stamp: Stamp,
    pub env: &'a dyn Env,
    clock: &'a Clock,
    group: &'a mut Group,
    writes: BTreeMap<Key, Option<Row>>,
    needs: Needs,
    forced: bool,
}

impl<'a> Draft<'a> {
    pub(super) fn new(group: &'a mut Group, env: &'a dyn Env, clock: &'a Clock) -> Self {
        Self {
            header: group.header.clone(),
            partition: group.partition,
            now: group.now,
            stamp: group.stamp,
            env,
            clock,
            group,
            writes: BTreeMap::new(),
            needs: Needs { receipt: true, fsync: true, ..Needs::default() },
            forced: false,
        }
    }

    pub fn get<T: DeserializeOwned>(&self, key: &Key) -> Result<Option<T>, Abort> {
        Ok(self.bytes(key)?.map(|value| decode(value)).transpose()?)
    }

    /// A row that was not read with the header aborts the change, which runs again once it is.
    pub fn bytes(&self, key: &Key) -> Result<Option<&Bytes>, Abort> {
        self.known(key).ok_or_else(|| Abort::RowUnread(key.clone()))
    }

    pub fn put(&mut self, key: Key, value: &impl Serialize) {
        self.put_row(key, Row::plain(encode(value)));
    }

    /// A row that was not read must be new.
    pub fn put_row(&mut self, key: Key, row: Row) {
        self.header.count_write(key.section, self.known(&key).flatten().is_some(), true);
        self.writes.insert(key, Some(row));
    }

    /// A row that was not read must exist.
    pub fn remove(&mut self, key: Key) {
        if self.known(&key) != Some(None) {
            self.header.count_write(key.section, true, false);
            self.writes.insert(key, None);
        }
    }

    /// For a row that may exist. It is read first, so that the header counts it once.
    pub fn upsert(&mut self, key: Key, value: &impl Serialize) -> Result<(), Abort> {
        self.bytes(&key)?;
        self.put(key, value);
        Ok(())
    }

    pub fn remove_if_present(&mut self, key: Key) -> Result<(), Abort> {
        self.bytes(&key)?;
        self.remove(key);
        Ok(())
    }

    /// Leaves work to the sweeper, for when the grace period has passed.
    pub fn follow_up(&mut self, follow_up: FollowUp) {
        self.needs.follow_ups.push(follow_up);
    }

    /// Has what this change released so far freed without waiting for downloads.
    pub fn end_downloads(&mut self, scope: &Scope) {
        for follow_up in &mut self.needs.follow_ups {
            if let FollowUp::Release(resource) = *follow_up {
                *follow_up = FollowUp::purge(resource, scope);
            }
        }
    }

    /// Whether a backup may need a state that stood in this span.
    pub fn is_pinned(&self, since: Stamp, until: Stamp) -> bool {
        self.group.pins.keep(since, until) && Safeguard::Pin.is_on(self.env)
    }

    /// Has every later change here come after this one.
    pub fn advance_clock(&mut self) {
        self.header.directory.clock = self.stamp.join(self.group.stamp);
    }

    pub fn set_path_hint(&mut self, hint: Arc<dyn PathHint>) {
        self.needs.changes.hint = Some(hint);
    }

    /// Has the feed tell of a name, unless no path leads to the directory.
    pub fn announce(&mut self, name: &str, kind: ChangeKind) {
        if !self.is_detached() {
            self.needs.changes.names.insert((name.to_owned(), kind));
        }
    }

    /// Has the commit carry an event, if it changes anything. A shard's cannot.
    pub fn record(&mut self, event: Event) {
        let event = self.identify(event);
        self.needs.changes.events.push(event);
    }

    /// Gives an event its id and time, unless it has them.
    pub fn identify(&self, event: Event) -> Event {
        if event.id.is_nil() { Event { id: self.clock.event_id(self.env), ..event } } else { event }
    }

    pub fn has_writes(&self) -> bool {
        !self.writes.is_empty()
    }

    /// Whether the writer knows that no path leads to the directory.
    pub fn is_detached(&self) -> bool {
        self.needs.changes.hint.as_ref().is_some_and(|hint| hint.is_detached())
    }

    /// Has a sweeper come here by `time`.
    pub fn visit_by(&mut self, time: Millis) {
        self.needs.visit_by(time);
    }

    /// Declares that running the change twice does no harm, so it needs no receipt.
    pub fn idempotent(&mut self) {
        self.needs.receipt = false;
    }

    /// Declares that a crash may undo the change, as long as it undoes all later ones.
    pub fn skip_fsync(&mut self) {
        self.needs.fsync = false;
    }

    /// Moves the version even if nothing else changes, so that no commit in flight can land.
    pub fn bump_version(&mut self) {
        self.forced = true;
    }

    pub(super) fn join_group(self) {
        let Self { header, group, writes, needs, forced, .. } = self;
        if !forced && writes.is_empty() && header == group.header && needs.visit_by.is_none() {
            return;
        }
        group.changed = true;
        if header.directory.clock != group.header.directory.clock {
            group.stamp = group.stamp.join(header.directory.clock);
        }
        group.header = header;
        for (key, row) in writes {
            group.bytes += key.name.len() + row.as_ref().map_or(0, |row| row.value.len());
            group.writes.insert(key, row);
        }
        group.needs.receipt |= needs.receipt || !needs.follow_ups.is_empty();
        group.needs.fsync |= needs.fsync;
        group.needs.follow_ups.extend(needs.follow_ups);
        if needs.receipt && !needs.changes.is_empty() {
            group.bytes += needs.changes.events.iter().map(Event::weight).sum::<usize>();
            group.needs.changes.add(needs.changes);
        }
        if let Some(time) = needs.visit_by {
            group.needs.visit_by(time);
        }
    }

    fn known(&self, key: &Key) -> Option<Option<&Bytes>> {
        match self.writes.get(key).or_else(|| self.group.writes.get(key)) {
            Some(row) => Some(row.as_ref().map(|row| &row.value)),
            None => self.group.stored.get(key).map(Option::as_ref),
        }
    }
}
