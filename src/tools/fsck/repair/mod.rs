//! Applies fixes. Each commits on the version at which its finding was made, or not at all.

mod edit;
pub(super) mod lost_writes;
mod salvage;

use std::collections::BTreeSet;

use parking_lot::Mutex;
use uuid::Uuid;

use self::edit::{Edit, now};
use super::{
    finding::{Finding, Fix, SeenAt},
    report::Kind,
};
use crate::{
    Result,
    format::{
        History, Inode, Layout, NAMESPACE, NextVisit, Receipt, Reference, ReferenceState, Resource,
        Task, decode, encode, expiry_key, journal_key, shard,
    },
    store::{Key, Section},
    tools::common::Reader,
};

/// Returns the findings that it fixed. It takes only the most urgent sort, since those change
/// what the others would find.
pub(super) async fn apply<'a>(reader: &Reader, all: &'a [Finding]) -> Result<Vec<&'a Finding>> {
    let repairer = Repairer { reader, commits: Mutex::default() };
    let mut fixed = Vec::new();
    for urgency in 0..=LEAST_URGENT {
        for finding in all {
            if let Some(fix) = &finding.fix
                && urgency_of(finding.kind, fix) == urgency
                && repairer.apply_fix(&finding.location, fix).await?
            {
                fixed.push(finding);
            }
        }
        if !fixed.is_empty() {
            break;
        }
    }
    Ok(fixed)
}

const LEAST_URGENT: u8 = 4;

fn urgency_of(kind: Kind, fix: &Fix) -> u8 {
    match fix {
        // Before a recount takes the lost reference off.
        Fix::RetakeReference(_) | Fix::RebuildRecord(_) => 0,
        Fix::Recount(_) => 1,
        Fix::SplitReference(_)
        | Fix::RemoveDentry
        | Fix::DropVersion(_)
        | Fix::ReplaceDirectory => 2,
        _ if kind == Kind::DamagedRow => 2,
        // Before a sweeper is brought to free anything.
        Fix::AdoptDirectory | Fix::AdoptReference(_) | Fix::AdoptExtent(_) => 3,
        _ => LEAST_URGENT,
    }
}

struct Repairer<'a> {
    reader: &'a Reader,
    /// The versions that our own commits took further, which leaves findings made at them true.
    commits: Mutex<BTreeSet<(Uuid, u64)>>,
}

impl Repairer<'_> {
    async fn apply_fix(&self, at: &SeenAt, fix: &Fix) -> Result<bool> {
        let name = at.name.as_deref().unwrap_or_default();
        let mut keys = vec![Section::Entries.key(name), Section::History.key(name)];
        match fix {
            Fix::RetakeReference(reference) => return self.take_reference(*reference).await,
            Fix::RebuildRecord(extent) => return self.rebuild_record(*extent).await,
            Fix::AdoptExtent(chunks) => return self.adopt_extent(at.partition, *chunks).await,
            Fix::FinishErasure => return self.finish_erasure(at.partition).await,
            Fix::Quarantine(key) if !self.quarantine(at, key).await? => return Ok(false),
            Fix::Quarantine(key) if !keys.contains(key) => keys.push(key.clone()),
            _ => {}
        }
        let Some(mut edit) = self.edit_at(at, &keys).await? else { return Ok(false) };
        let removed =
            edit.inode(name).filter(|_| matches!(fix, Fix::RemoveDentry | Fix::ReplaceDirectory));
        if !self.prepare(&mut edit, name, fix).await? || !self.commit(edit).await? {
            return Ok(false);
        }
        if let Some(Inode { id, .. }) = removed {
            // Running servers have cached the way through it.
            self.edit_latest(NAMESPACE, &[], |edit| {
                edit.header.namespace.invalidate(id);
                Some(())
            })
            .await?;
        }
        Ok(true)
    }

    /// `None` if anyone else has committed since the finding.
    async fn edit_at(&self, at: &SeenAt, keys: &[Key]) -> Result<Option<Edit>> {
        let edit = Edit::begin(self.reader, at.partition, keys).await?;
        let commits = self.commits.lock();
        let expected = (at.version..).find(|&next| !commits.contains(&(at.partition, next)));
        Ok(edit.filter(|edit| Some(edit.version) == expected))
    }

    async fn commit(&self, edit: Edit) -> Result<bool> {
        let from = (edit.partition, edit.version);
        let applied = edit.commit(self.reader).await?;
        self.commits.lock().extend(applied.then_some(from));
        Ok(applied)
    }

    async fn prepare(&self, edit: &mut Edit, name: &str, fix: &Fix) -> Result<bool> {
        match fix {
            Fix::Recount(header) => {
                (edit.header, edit.header_is_damaged) = (*header.clone(), false);
            }
            Fix::Quarantine(key) => {
                let inline = edit.row(key).filter(|_| key.section == Section::Inline);
                let total = &mut edit.header.directory.inline_bytes;
                *total = total.saturating_sub(inline.map_or(0, |row| row.len() as u64));
                edit.remove(key.clone());
            }
            // The header has counted it all along.
            Fix::AddExpiry(key) => {
                let row_counts = edit.header.row_counts.clone();
                edit.put(key.clone(), <_>::default());
                edit.header.row_counts = row_counts;
                return self.schedule_visit(edit).await;
            }
            Fix::RemoveExpiry(key) => edit.remove(key.clone()),
            Fix::ScheduleVisit => return self.schedule_visit(edit).await,
            Fix::Push(held) => {
                let serial = &mut edit.header.directory.rollup.serial;
                *serial = held.saturating_add(1).max(*serial);
                return self.schedule_visit(edit).await;
            }
            Fix::SetBackref(parent, name) => {
                edit.set_backref(*parent, name.clone());
                return self.schedule_visit(edit).await;
            }
            Fix::AddFollowUp(follow_up) => {
                let follow_ups = vec![follow_up.clone()];
                let receipt =
                    Receipt { commit: Uuid::new_v4(), at: now(), follow_ups, ..<_>::default() };
                edit.header.journal.last = edit.version + 1;
                edit.put(journal_key(edit.version + 1), encode(&receipt));
                return self.schedule_visit(edit).await;
            }
            Fix::AddJob(task) => _ = edit.add_job(task.clone(), now()),
            Fix::DropVersion(version) => return Ok(drop_version(edit, name, *version).is_some()),
            Fix::MarkBelow(below) => {
                let row = edit.row(&Section::History.key(name));
                let Ok(history) = row.map_or(Ok(History::default()), |row| decode(&row)) else {
                    return Ok(false);
                };
                put_history(edit, name, History { below: *below, ..history });
            }
            Fix::RemoveDentry => edit.set_inode(name, None),
            Fix::ReplaceDirectory => {
                let Some(inode) = edit.inode(name) else { return Ok(false) };
                let report = Some(Box::default());
                edit.set_inode(name, Some(Inode { id: Uuid::new_v4(), report, ..inode }));
            }
            Fix::AssignNewId => {
                let Some(inode) = edit.inode(name) else { return Ok(false) };
                // Its share links go on working.
                let (id, succeeds) = (Uuid::new_v4(), Some(inode.lineage()));
                edit.set_inode(name, Some(Inode { id, succeeds, ..inode }));
            }
            Fix::SplitReference(shared) => return self.split_reference(edit, name, *shared).await,
            Fix::AdoptDirectory => return self.adopt_directory(edit).await,
            Fix::AdoptReference(id) => return self.adopt_reference(edit, *id).await,
            Fix::RetakeReference(_)
            | Fix::RebuildRecord(_)
            | Fix::AdoptExtent(_)
            | Fix::FinishErasure => return Ok(false),
        }
        Ok(true)
    }

    /// For a change that is right at any version: tries until it commits, or `change` declines.
    async fn edit_latest<T>(
        &self,
        partition: Uuid,
        keys: &[Key],
        change: impl Fn(&mut Edit) -> Option<T>,
    ) -> Result<Option<T>> {
        for _ in 0..100 {
            let Some(mut edit) = Edit::begin(self.reader, partition, keys).await? else { break };
            let before = edit.header.clone();
            let Some(value) = change(&mut edit).filter(|_| !edit.header_is_damaged) else { break };
            if edit.writes.is_empty() && edit.header == before || self.commit(edit).await? {
                return Ok(Some(value));
            }
        }
        Ok(None)
    }

    /// The job comes first. A sweeper who takes it early moves the version, which refuses `edit`.
    async fn schedule_visit(&self, edit: &mut Edit) -> Result<bool> {
        let (task, due) = (Task::Visit(edit.partition), now());
        let job =
            self.edit_latest(shard(0), &[], |queue| Some(queue.add_job(task.clone(), due))).await?;
        edit.header.visit = job.map(|job| NextVisit { job, due });
        Ok(job.is_some())
    }

    async fn take_reference(&self, reference: Reference) -> Result<bool> {
        let keys = [reference.key()];
        let taken = self.edit_latest(reference.content, &keys, |edit| {
            let has_row =
                edit.row(&keys[0]).is_some_and(|row| row == encode(&ReferenceState::Held));
            let record = edit.header.record.as_mut()?;
            if reference.id == reference.content {
                record.holders += u64::from(!std::mem::replace(&mut record.first_held, true));
            } else if !has_row {
                record.holders += 1;
                edit.put(reference.key(), encode(&ReferenceState::Held));
            }
            Some(())
        });
        Ok(taken.await?.is_some())
    }

    async fn split_reference(
        &self,
        edit: &mut Edit,
        name: &str,
        shared: Reference,
    ) -> Result<bool> {
        let own = Reference { id: Uuid::new_v4(), ..shared };
        if let Some(record) = &mut edit.header.record {
            let Some(held) = record.held().find(|held| **held == shared) else { return Ok(false) };
            *held = own;
        } else {
            let inode =
                edit.inode(name).filter(|inode| inode.resource() == Resource::Content(shared));
            let Some(mut inode) = inode else { return Ok(false) };
            if let Some(Layout::Extent { reference, .. } | Layout::Appended { reference }) =
                inode.content.as_mut().map(|content| &mut content.layout)
            {
                *reference = own;
            }
            edit.set_inode(name, Some(inode));
        }
        self.take_reference(own).await
    }

    /// A release of a reference that was never taken frees the content only if it is dead.
    async fn finish_erasure(&self, partition: Uuid) -> Result<bool> {
        if self.reader.read_serial(partition, &[]).await?.is_none() {
            return self.reader.store.erase(partition).await.map(|()| true);
        }
        let task = Task::Release(Reference { content: partition, id: Uuid::new_v4() });
        let job = self.edit_latest(shard(0), &[], |queue| Some(queue.add_job(task.clone(), now())));
        Ok(job.await?.is_some())
    }
}

fn drop_version(edit: &mut Edit, name: &str, version: Uuid) -> Option<()> {
    let mut history: History = decode(&edit.row(&Section::History.key(name))?).ok()?;
    let dropped = history.versions.extract_if(.., |it| it.id == version).next()?;
    edit.remove(dropped.key());
    edit.header.directory.rollup.count_version(dropped.bytes, u64::saturating_sub);
    if history.first_expiry().is_none() {
        edit.remove(expiry_key(std::mem::take(&mut history.filed), name));
    }
    put_history(edit, name, history);
    Some(())
}

fn put_history(edit: &mut Edit, name: &str, history: History) {
    match history == History::default() {
        true => edit.remove(Section::History.key(name)),
        false => edit.put(Section::History.key(name), encode(&history)),
    }
}
