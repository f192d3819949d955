//! Works through one partition's queue: read, run the changes, commit on the version read.

use std::{
    collections::{BTreeSet, VecDeque},
    mem,
    sync::Arc,
    time::Duration,
};

use tokio::time::{Instant, sleep, timeout};
use uuid::Uuid;

use super::{
    Committer, Pending,
    abort::Abort,
    draft::{Draft, Group},
    name_index,
    outbox::DirChanges,
    reader::state_tag,
};
use crate::{
    Error, ErrorKind, Result,
    env::Safeguard,
    format::{
        FollowUp, Header, NAMESPACE, NextVisit, Receipt, Report, SHARDS, Task, decode, encode,
        has_report, journal_key, shard,
    },
    store::{Commit, CommitOutcome, ReadLevel, RetryingStore, Row, Section},
};

// A group closes once it passes any of these.
const MAX_CHANGES: usize = 128;
const MAX_ROWS: usize = 512;
const MAX_BYTES: usize = 1 << 20;

/// So many removed rows slow scans too much to wait for the grace period.
const TIDY_AT_ONCE: u64 = 4096;

/// How long a change may go on losing to other replicas.
const MAX_CONTENTION: Duration = Duration::from_secs(60);
const MAX_BACK_OFF: Duration = Duration::from_millis(100);
const MIN_POLL: Duration = Duration::from_millis(1);

pub(super) struct GroupCommit {
    committer: Arc<Committer>,
    partition: Uuid,
    batch: VecDeque<Pending>,
    /// The last version that another replica took from us, until it lets a turn pass.
    lost: Option<u64>,
    /// How many of the batch are to be committed one by one.
    alone: usize,
    /// Whether the queue is gone, and another may have begun.
    done: bool,
}

impl GroupCommit {
    pub fn new(committer: Arc<Committer>, partition: Uuid) -> Self {
        Self { committer, partition, batch: VecDeque::new(), lost: None, alone: 0, done: false }
    }

    pub async fn run(mut self) {
        while self.fill_batch() {
            let Err(abort) = self.round().await else { continue };
            let is = |kind| matches!(&abort, Abort::Failed(error) if error.kind() == kind);
            if is(ErrorKind::StorageFull) && self.batch.len() > 1 {
                // A full store still takes the deletes among them.
                match self.alone {
                    0 => self.alone = self.batch.len(),
                    _ => self.answer(1, Some(abort)),
                }
                continue;
            }
            if is(ErrorKind::Unavailable) {
                // Those behind have waited as long, and would only meet the same fault.
                let mut queues = self.committer.queues.lock();
                self.batch.extend(queues.get_mut(&self.partition).into_iter().flat_map(mem::take));
            }
            self.answer(self.batch.len(), Some(abort));
        }
    }

    fn answer(&mut self, count: usize, instead: Option<Abort>) {
        self.alone = self.alone.saturating_sub(count);
        self.batch.drain(..count).for_each(|pending| pending.change.reply(instead.clone()));
    }

    fn fill_batch(&mut self) -> bool {
        let mut queues = self.committer.queues.lock();
        if let Some(queue) = queues.get_mut(&self.partition) {
            self.batch.extend(queue.drain(..queue.len().min(MAX_CHANGES - self.batch.len())));
        }
        if self.batch.is_empty() {
            queues.remove(&self.partition);
            self.done = true;
        }
        !self.done
    }

    async fn round(&mut self) -> Result<(), Abort> {
        let mut group = self.read().await?;
        let (trimmed, reported) = (group.header.journal.trimmed, group.header.report());
        let Some(taken) = self.fold(&mut group) else { return Ok(()) };
        let (version, started) = (group.version, Instant::now());
        if !group.changed && self.committer.reader.serial {
            // A commit would have settled what the answers rest on.
            self.committer.reader.settle(self.partition, version).await?;
        }
        let changed = group.changed;
        let won = !changed || send(&self.committer, group, trimmed, reported).await?;
        let took = started.elapsed().min(MAX_BACK_OFF);
        if won {
            // Refusals wait for the commit too: they may rest on changes before them in the group.
            self.answer(taken, None);
            if changed && self.lost.is_some() {
                self.give_way(version + 1, took).await;
            }
        } else {
            self.lost = Some(version);
            while let Some(pending) =
                self.batch.pop_front_if(|pending| pending.queued.elapsed() > MAX_CONTENTION)
            {
                pending.change.reply(Some(Abort::Outdated));
            }
            sleep(self.committer.env.jitter(took / 2)).await;
        }
        Ok(())
    }

    /// Waits for a rival to commit after us, or the busiest replica would keep the partition. Two
    /// then take turns, and neither wastes a commit.
    async fn give_way(&mut self, ours: u64, took: Duration) {
        let watch = async {
            sleep(took / 2).await;
            let store = &self.committer.store;
            while let Ok(Some(head)) = store.read(self.partition, &[], ReadLevel::Quorum).await
                && head.version <= ours
            {
                sleep((took / 8).max(MIN_POLL)).await;
            }
        };
        if timeout(took * 3, watch).await.is_err() {
            self.lost = None;
        }
    }

    async fn read(&mut self) -> Result<Group, Abort> {
        let keys: BTreeSet<_> = self.batch.iter().flat_map(|pending| &pending.keys).collect();
        let keys: Vec<_> = keys.into_iter().cloned().collect();
        let store = &self.committer.store;
        let mut snapshot = store.read(self.partition, &keys, ReadLevel::Quorum).await?;
        if snapshot.as_ref().zip(self.lost).is_some_and(|(read, lost)| read.version <= lost) {
            snapshot = store.read(self.partition, &keys, ReadLevel::Serial).await?;
        }
        let snapshot = snapshot.ok_or(Abort::PartitionMissing)?;
        let (header, now) = (decode::<Header>(&snapshot.header)?, self.committer.now());
        let clock = &self.committer.reader.clock;
        if self.partition == NAMESPACE {
            clock.note_namespace(&header.namespace);
        }
        let mut stamp = clock.after(header.directory.clock, now);
        if !Safeguard::Causality.is_on(&*self.committer.env) {
            stamp.time = now;
        }
        Ok(Group {
            partition: self.partition,
            version: snapshot.version,
            state_tag: state_tag(&snapshot),
            now,
            stamp,
            pins: clock.pins(),
            stored: keys.into_iter().zip(snapshot.rows).collect(),
            header,
            ..Group::default()
        })
    }

    /// Runs changes until the group is full, and says how many. `None` if some need more rows first.
    fn fold(&mut self, group: &mut Group) -> Option<usize> {
        let (mut taken, mut complete) = (0, true);
        for pending in self.batch.iter_mut().take(if self.alone > 0 { 1 } else { MAX_CHANGES }) {
            if group.writes.len() >= MAX_ROWS || group.bytes >= MAX_BYTES {
                break;
            }
            let mut draft = Draft::new(group, &*self.committer.env, &self.committer.reader.clock);
            match pending.change.run(&mut draft) {
                None => draft.join_group(),
                Some(Abort::RowUnread(key)) => {
                    pending.keys.push(key.clone());
                    complete = false;
                }
                Some(_) => {}
            }
            taken += 1;
        }
        complete.then_some(taken)
    }
}

impl Drop for GroupCommit {
    /// Should a change panic, the partition must not be left with a queue that nobody serves.
    fn drop(&mut self) {
        if !self.done {
            self.committer.queues.lock().remove(&self.partition);
        }
    }
}

/// Sends the group with its receipt. `false` if another commit took the version.
///
/// `trimmed` and `reported` are of the header as it was read.
async fn send(
    committer: &Arc<Committer>,
    mut group: Group,
    trimmed: u64,
    reported: Report,
) -> Result<bool> {
    let Committer { store, reader, env, outbox, .. } = &**committer;
    name_index::update(reader, &mut group).await;
    let id = env.id();
    let to_push = number_report(&mut group, reported, id);
    schedule_clean_up(committer, &mut group).await?;
    let Group { partition, version, state_tag, now, mut header, mut writes, needs, .. } = group;
    // Also for a commit that changes no name: it may decide a transaction.
    let in_flight = match needs.receipt && Safeguard::Announcing.is_on(&**env) {
        true => Some(outbox.begin().await),
        false => None,
    };
    if needs.receipt {
        let mut receipt =
            Receipt { commit: id, at: now, follow_ups: needs.follow_ups, ..Receipt::default() };
        if let Some(in_flight) = in_flight.as_ref().filter(|_| !needs.changes.is_empty()) {
            receipt.changed = needs.changes.names.iter().cloned().collect();
            if Safeguard::Recording.is_on(&**env) {
                receipt.events.clone_from(&needs.changes.events);
            }
            receipt.sequence = Some(in_flight.sequence);
        }
        writes.insert(journal_key(version + 1), Some(Row::plain(encode(&receipt))));
        header.journal.last = version + 1;
    }
    let commit = Commit {
        partition,
        version,
        trim: (header.journal.trimmed > trimmed).then(|| journal_key(header.journal.trimmed)),
        header: encode(&header),
        writes: writes.into_iter().collect(),
        durable: needs.fsync,
    };
    let won = match store.commit(&commit).await {
        Ok(CommitOutcome::InDoubt) if needs.receipt && Safeguard::Receipt.is_on(&**env) => {
            was_ours(store, partition, version + 1, id).await
        }
        outcome => outcome.map(|outcome| outcome == CommitOutcome::Applied),
    };
    // Whatever the outcome, since a commit that seemed to fail may have landed.
    if Safeguard::Pushing.is_on(&**env) {
        committer.unpushed.add(to_push);
    }
    let won = won?;
    if won {
        reader.note_commit(&commit, state_tag, header.rows(Section::Entries));
    }
    if let Some(in_flight) = in_flight {
        in_flight.end(partition, if won { needs.changes } else { DirChanges::default() });
    }
    Ok(won)
}

/// Moves the directory's tag and serial as the group calls for. Returns the directories to push.
fn number_report(group: &mut Group, before: Report, commit: Uuid) -> Vec<Uuid> {
    let asked = group.needs.follow_ups.iter().filter_map(FollowUp::pushed);
    let mut to_push: Vec<_> = asked.collect();
    if has_report(group.partition) {
        let rollup = &mut group.header.directory.rollup;
        if !group.needs.changes.names.is_empty() {
            let (high, low) = commit.as_u64_pair();
            rollup.tag = rollup.tag.wrapping_add(high ^ low);
        }
        if group.header.report() != before {
            group.header.directory.rollup.serial += 1;
            to_push.push(group.partition);
        }
    }
    to_push
}

/// Sees that a job will bring a sweeper, if the group leaves one anything to do.
async fn schedule_clean_up(committer: &Arc<Committer>, group: &mut Group) -> Result<()> {
    let Group { partition, version, now, ref mut header, ref writes, ref mut needs, .. } = *group;
    if needs.receipt {
        needs.visit_by(now + committer.grace);
        if header.row_counts.values().any(|count| count.removed >= TIDY_AT_ONCE.max(count.rows)) {
            needs.visit_by(now);
        }
    }
    if !needs.follow_ups.is_empty() {
        committer.store.expect_room(Duration::from_millis(committer.grace));
    } else if writes.iter().any(|(key, row)| key.section == Section::Inline && row.is_none()) {
        committer.store.expect_room(Duration::ZERO);
    }
    let sooner = needs.visit_by.filter(|&due| header.visit.is_none_or(|visit| visit.due > due));
    let Some(due) = sooner else { return Ok(()) };
    debug_assert!(
        (0..SHARDS).all(|number| shard(number) != partition),
        "a shard's change must be idempotent, or its job may wait in the queue behind it"
    );
    if version == 0 && !committer.reader.is_settled(partition, 0) {
        // The seed may be on few nodes, and a sweeper takes a missing partition for erased.
        committer.store.seed(partition, encode(&Header::default())).await?;
    }
    // The job comes first. A sweeper who takes it early moves the version, which refuses this commit.
    let job = committer.file_job(Task::Visit(partition), due).await?;
    header.visit = Some(NextVisit { job, due });
    Ok(())
}

async fn was_ours(
    store: &RetryingStore,
    partition: Uuid,
    version: u64,
    commit: Uuid,
) -> Result<bool> {
    let unknown = || {
        Error::unavailable(
            "the store lost track of whether the write happened; look before repeating it",
        )
    };
    let keys = [journal_key(version)];
    let snapshot = store.read(partition, &keys, ReadLevel::Serial).await?.ok_or_else(unknown)?;
    match snapshot.rows.first() {
        Some(Some(row)) => Ok(decode::<Receipt>(row)?.commit == commit),
        _ if decode::<Header>(&snapshot.header)?.journal.trimmed >= version => Err(unknown()),
        _ => Ok(false),
    }
}
