//! What the jobs of one pass over the work queue have in common.

use std::{
    sync::{
        Arc,
        atomic::{AtomicBool, AtomicU64},
    },
    time::Duration,
};

use parking_lot::Mutex;
use tokio::sync::Semaphore;
use uuid::Uuid;

use super::{Sweeper, pace};
use crate::{
    Error, Result,
    engine::{commit::Committer, references, txn::claims::MIN_SILENCE},
    env::{Millis, millis},
    format::{Header, RowCount},
};

/// A background job ends after this long and files another, so that it stays within its lease.
pub(super) const TIME_SLICE: Duration = Duration::from_secs(20);
/// Of all jobs together, so that a sweeper in a hurry leaves users some of the store.
const CALLS_AT_ONCE: usize = 128;
/// With less slack than this, the sweeper works on many things at once.
const HURRY: f64 = 0.1;
/// Removals below this number never slow a scan enough to be worth tidying.
const MIN_REMOVED_TO_TIDY: u64 = 64;

pub(super) struct Pass<'a> {
    pub sweeper: &'a Sweeper,
    pub committer: &'a Arc<Committer>,
    /// A background pass gives way to users and to other sweepers.
    pub background: bool,
    /// Jobs due by then are looked at.
    pub horizon: Millis,
    /// Claims last renewed by then are abandoned.
    pub silent_since: Millis,
    /// Versions that end by then are dropped.
    pub expired_by: Millis,
    pub jobs_done: AtomicU64,
    pub ran_out_of_time: AtomicBool,
    /// Once it has, this pass no longer waits for it.
    pub feed_has_failed: AtomicBool,
    /// The first reason why work was left undone.
    pub failure: Mutex<Option<Error>>,
    calls: Semaphore,
}

impl<'a> Pass<'a> {
    pub fn new(sweeper: &'a Sweeper, background: bool) -> Self {
        let committer = &sweeper.committer;
        let (now, grace) = (committer.now(), committer.grace);
        let silence = if background { grace.max(millis(MIN_SILENCE)) } else { grace };
        Self {
            sweeper,
            committer,
            background,
            horizon: now,
            silent_since: now.saturating_sub(silence),
            expired_by: now,
            jobs_done: AtomicU64::new(0),
            ran_out_of_time: AtomicBool::new(false),
            feed_has_failed: AtomicBool::new(false),
            failure: Mutex::default(),
            calls: Semaphore::new(CALLS_AT_ONCE),
        }
    }

    pub fn note_failure(&self, error: Error) {
        self.failure.lock().get_or_insert(error);
    }

    /// How freely work that fell due at `due` can give way to users.
    pub fn slack(&self, due: Millis) -> f64 {
        let lateness = self.committer.now().saturating_sub(due);
        if self.background { pace::slack(lateness, self.committer.store.free_bytes()) } else { 0.0 }
    }

    pub fn is_hurried(&self, due: Millis) -> bool {
        self.slack(due) < HURRY
    }

    /// How many calls one job may have in flight.
    pub fn width(&self, due: Millis) -> usize {
        if self.is_hurried(due) { 64 } else { 16 }
    }

    /// Does a bounded piece of work, and then rests if it can afford to.
    pub async fn step<T>(&self, due: Millis, work: impl Future<Output = T>) -> T {
        self.sweeper.pace.step(self.slack(due), work).await
    }

    pub async fn with_permit<T>(&self, call: impl Future<Output = T>) -> T {
        let _permit = self.calls.acquire().await;
        call.await
    }

    /// `gc --grace 0s` is how an operator frees everything at once.
    pub fn spares_downloads(&self) -> bool {
        self.background || self.committer.grace > 0
    }

    pub async fn erase_later(&self, records: Vec<Uuid>) -> Result<()> {
        if !records.is_empty() {
            self.note_erasure();
        }
        references::erase_later(self.committer, records).await
    }

    /// `gc` stays for it. In the background it is not worth a pass of its own.
    pub fn note_erasure(&self) {
        if !self.background {
            self.committer.note_progress();
        }
    }

    /// Tidying scans a whole section, so it waits until removals are a good part of the rows.
    pub async fn tidy(&self, partition: Uuid, header: &Header, due: Millis) -> Result<()> {
        for (&section, &RowCount { rows, removed }) in &header.row_counts {
            if removed < MIN_REMOVED_TO_TIDY.max(rows / 4) {
                continue;
            }
            self.step(due, self.committer.store.tidy(partition, section)).await?;
            let counted = self.committer.commit_unless_erased(partition, move |draft| {
                draft.idempotent();
                draft.skip_fsync();
                let count = draft.header.row_counts.entry(section);
                count.and_modify(|count| count.removed = count.removed.saturating_sub(removed));
                Ok(())
            });
            counted.await?;
        }
        Ok(())
    }
}
