//! The sweeper: does the jobs in the work queue that are due. Any number may run at once.

mod purge;
mod visit;

use std::{
    sync::atomic::{AtomicU64, Ordering},
    time::Duration,
};

use futures_util::{StreamExt, stream};
use tokio::time::{Instant, sleep};
use uuid::Uuid;

use super::{
    Core,
    claims::MIN_SILENCE,
    format::{Header, Job, LockHint, Millis, SHARDS, Task, decode, millis, shard, split_sortable},
    settings::MAX_GRACE,
};
use crate::{
    Result,
    metrics::METRICS,
    store::{Freshness, Key, Section},
};

const JOBS_AT_ONCE: usize = 32;
const LEASE: Duration = Duration::from_secs(120);
/// While users are being served, the sweeper rests this many times as long as it works.
const REST_FACTOR: u32 = 19;
const MAX_REST: Duration = Duration::from_secs(5);
/// Removals below this number never slow a scan enough to be worth tidying.
const MIN_REMOVED_TO_TIDY: u64 = 64;

/// One pass over the work queue.
struct Sweep<'a> {
    core: &'a Core,
    /// A background sweep gives way to users and to other sweepers.
    background: bool,
    /// Jobs due by then are looked at.
    horizon: Millis,
    /// Claims last renewed by then are abandoned.
    silent_since: Millis,
    /// Versions that end by then are dropped.
    expired_by: Millis,
    jobs_done: AtomicU64,
}

impl Core {
    /// Sweeps until a pass leaves nothing for the next, and returns the number of jobs done.
    pub(super) async fn collect_garbage(&self) -> Result<u64> {
        let now = self.now();
        let mut sweep = Sweep {
            core: self,
            background: false,
            // Jobs fall due by the grace period of whoever filed them, which may be longer than ours.
            horizon: now + millis(MAX_GRACE),
            silent_since: now.saturating_sub(self.ledger.grace),
            expired_by: now,
            jobs_done: AtomicU64::new(0),
        };
        loop {
            let progress = self.progress.load(Ordering::Relaxed);
            sweep.run().await?;
            if self.progress.load(Ordering::Relaxed) == progress {
                return Ok(sweep.jobs_done.into_inner());
            }
            sweep.horizon = self.now();
        }
    }

    pub(super) async fn sweep_forever(&self) {
        let interval = Duration::from_millis(self.ledger.grace.clamp(250, 5000));
        loop {
            let (now, progress) = (self.now(), self.progress.load(Ordering::Relaxed));
            let sweep = Sweep {
                core: self,
                background: true,
                horizon: now,
                silent_since: now.saturating_sub(self.ledger.grace.max(millis(MIN_SILENCE))),
                expired_by: now,
                jobs_done: AtomicU64::new(0),
            };
            let outcome = sweep.run().await;
            if let Err(error) = &outcome {
                tracing::warn!(%error, "a sweep left work undone; the next one will try again");
            }
            if outcome.is_err() || self.progress.load(Ordering::Relaxed) == progress {
                sleep(interval / 2 + self.ledger.env.jitter(interval)).await;
            }
        }
    }

    /// Shard by shard, since a pass takes long just when the backlog matters.
    fn note_backlog(&self, shard: u8, jobs: u64) {
        let before = self.backlog[usize::from(shard)].swap(jobs, Ordering::Relaxed);
        METRICS.sweeper_backlog.add(jobs as i64 - before as i64);
    }

    /// Says that clean-up did something that may have left more to do.
    pub(super) fn note_progress(&self) {
        self.progress.fetch_add(1, Ordering::Relaxed);
    }
}

impl Sweep<'_> {
    /// A job that fails stays in the queue and holds up no other. The first failure is returned.
    async fn run(&self) -> Result<()> {
        let (id, first) = (self.core.ledger.env.id(), self.core.ledger.env.number() as u8 % SHARDS);
        *self.core.ledger.sweep.lock() = id;
        let mut outcome = Ok(());
        for number in 0..SHARDS {
            outcome = outcome.and(self.sweep_shard((first + number) % SHARDS, id).await?);
        }
        outcome
    }

    /// The outer error is the queue's own, and the inner one a job's.
    async fn sweep_shard(&self, number: u8, sweep: Uuid) -> Result<Result<()>> {
        let (store, shard) = (self.core.store(), shard(number));
        let header = store.header(shard, Freshness::Acknowledged).await?.unwrap_or_default();
        self.core.note_backlog(number, header.rows(Section::Work));
        self.tidy(shard, &header).await?;
        // No more than were there at the start, or a busy server could keep one pass going for ever.
        let mut allowance = header.rows(Section::Work) as usize;
        let (mut after, mut outcome) = (None, Ok(()));
        while allowance > 0 {
            let rows = store.scan(shard, Section::Work, after.take(), JOBS_AT_ONCE).await?;
            let mut jobs = Vec::new();
            for (index, (name, row)) in rows.into_iter().enumerate() {
                if split_sortable(&name)?.0 > self.horizon {
                    break;
                }
                after = (index + 1 == JOBS_AT_ONCE).then(|| name.clone());
                jobs.extend(
                    Some((Section::Work.key(name), decode::<Job>(&row)?))
                        .filter(|(_, job)| job.sweep != sweep),
                );
            }
            allowance = if after.is_some() { allowance.saturating_sub(jobs.len()) } else { 0 };
            outcome = outcome.and(self.do_jobs(shard, jobs).await?);
        }
        Ok(outcome)
    }

    async fn do_jobs(&self, shard: Uuid, mut jobs: Vec<(Key, Job)>) -> Result<Result<()>> {
        if self.background {
            jobs.retain(|(_, job)| job.leased_until <= self.core.now());
        }
        if jobs.is_empty() {
            return Ok(Ok(()));
        }
        if self.background {
            jobs = self.lease(shard, jobs).await?;
        }
        let width = if self.background { 1 } else { 16 };
        let results: Vec<_> = stream::iter(jobs)
            .map(|(key, job)| async move { self.do_job(shard, job).await.map(|()| key) })
            .buffer_unordered(width)
            .collect()
            .await;
        let done: Vec<_> = results.iter().flatten().cloned().collect();
        self.jobs_done.fetch_add(done.len() as u64, Ordering::Relaxed);
        METRICS.sweeper_jobs.inc_by(done.len() as u64);
        let removal = self.core.ledger.change(shard, done.clone(), move |draft| {
            draft.repeatable();
            draft.dispensable();
            done.iter().for_each(|key| draft.remove(key.clone()));
            Ok(())
        });
        removal.await?;
        Ok(results.into_iter().try_for_each(|result| result.map(drop)))
    }

    /// Returns those of `jobs` that no other sweeper took first.
    async fn lease(&self, shard: Uuid, jobs: Vec<(Key, Job)>) -> Result<Vec<(Key, Job)>> {
        let keys = jobs.iter().map(|(key, _)| key.clone()).collect();
        let leased_until = self.core.now() + millis(LEASE);
        let leased = self.core.ledger.change(shard, keys, move |draft| {
            draft.repeatable();
            draft.dispensable();
            let mut ours = Vec::new();
            for (key, job) in &jobs {
                let free = |now: &Job| {
                    now.leased_until == job.leased_until || now.leased_until == leased_until
                };
                if draft.get(key)?.as_ref().is_some_and(free) {
                    draft.put(key.clone(), &Job { leased_until, ..job.clone() });
                    ours.push((key.clone(), job.clone()));
                }
            }
            Ok(ours)
        });
        Ok(leased.await?)
    }

    async fn do_job(&self, shard: Uuid, job: Job) -> Result<()> {
        match job.task {
            Task::Visit(directory) => Box::pin(self.visit(directory, job.id)).await,
            Task::Release(reference) => self.step(self.core.release_reference(reference)).await,
            Task::ExpireShare(id) => self.step(self.core.expire_share(id)).await,
            Task::ExpireHint(name) => {
                let again = self.core.ledger.job(Task::ExpireHint(name.clone()));
                let key = Section::Locks.key(name);
                let expiry = self.core.ledger.change(shard, vec![key.clone()], move |draft| {
                    draft.repeatable();
                    draft.dispensable();
                    match draft.get::<LockHint>(&key)? {
                        Some(hint) if hint.expires <= draft.now => draft.remove(key.clone()),
                        // Refreshed, or looked at early. Either way one job must remain for it.
                        Some(hint) => {
                            // Read first, so that a repeat does not count the row twice.
                            draft.bytes(&again.key(hint.expires))?;
                            draft.put(again.key(hint.expires), &again);
                        }
                        // The read may have missed the commit that wrote both hint and job.
                        None => draft.force(),
                    }
                    Ok(())
                });
                Ok(self.step(expiry).await?)
            }
        }
    }

    /// Does a bounded piece of work, and then gives way if users were waiting meanwhile.
    async fn step<T>(&self, work: impl Future<Output = T>) -> T {
        let (started, requests) = (Instant::now(), self.core.requests.load(Ordering::Relaxed));
        let result = work.await;
        if self.background && self.core.requests.load(Ordering::Relaxed) != requests {
            sleep((started.elapsed() * REST_FACTOR).min(MAX_REST)).await;
        }
        result
    }

    /// Tidying scans a whole section, so it waits until removals are a good share of the rows.
    async fn tidy(&self, partition: Uuid, header: &Header) -> Result<bool> {
        let mut finished = true;
        for (&section, &tally) in &header.tallies {
            if tally.removed < MIN_REMOVED_TO_TIDY.max(tally.rows / 4) {
                continue;
            }
            if !self.step(self.core.store().direct.tidy(partition, section)).await? {
                finished = false;
                continue;
            }
            self.core
                .maintain(partition, move |draft| {
                    draft.repeatable();
                    draft.dispensable();
                    draft
                        .header
                        .tallies
                        .entry(section)
                        .and_modify(|now| now.removed = now.removed.saturating_sub(tally.removed));
                    Ok(())
                })
                .await?;
        }
        Ok(finished)
    }
}
