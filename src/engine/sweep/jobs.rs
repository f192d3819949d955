//! Finding the jobs that are due, leasing them, doing them, and taking them off the queue.

use std::{
    sync::{Arc, atomic::Ordering},
    time::Duration,
};

use futures_util::{StreamExt, TryStreamExt, future::join_all, stream};
use uuid::Uuid;

use super::{
    Backlog,
    damage::{report_damage, set_aside},
    pass::{Pass, TIME_SLICE},
    visit,
};
use crate::{
    Error, ErrorKind, Result,
    engine::{
        commit::Committer,
        feed::record::record,
        ops::{rewind, rules::Round},
        references,
        registry::{sessions, shares},
        tree::lock_index,
    },
    env::{Millis, millis},
    format::{Header, Job, SHARDS, Task, decode, shard, split_sortable},
    metrics::METRICS,
    store::{Key, ReadLevel, Scan, Section},
};

const LEASE: Duration = Duration::from_secs(120);
const JOBS_PER_LEASE: usize = 32;
const JOBS_AT_ONCE: usize = 16;

#[derive(Clone)]
struct QueuedJob {
    key: Key,
    due: Millis,
    job: Job,
}

/// A job or a shard that fails holds up no other.
pub(super) async fn do_all_due(pass: &Pass<'_>) {
    let env = &pass.committer.env;
    let (id, first) = (env.id(), env.number() as u8 % SHARDS);
    pass.committer.begin_sweep(id);
    // All at once, or on a saturated store the empty shards would keep it from the busy one for minutes.
    let read = |number| async move {
        (number, Header::read(&pass.committer.store, shard(number), ReadLevel::Quorum).await)
    };
    let headers = join_all((0..SHARDS).map(|turn| read((first + turn) % SHARDS))).await;
    let mut failed_in_a_row = 0;
    for (number, header) in headers {
        let sweep = async { sweep_shard(pass, number, header?.unwrap_or_default(), id).await };
        match sweep.await {
            Ok(()) => failed_in_a_row = 0,
            Err(error) => {
                failed_in_a_row += u8::from(error.kind() != ErrorKind::Corrupt);
                pass.note_failure(error);
            }
        }
        // The whole store is down, and each further shard would wait for it as long.
        if failed_in_a_row == 2 {
            break;
        }
    }
    if !pass.ran_out_of_time.load(Ordering::Relaxed) {
        pass.sweeper.pace.throttle.note_caught_up();
    }
}

async fn sweep_shard(pass: &Pass<'_>, number: u8, header: Header, sweep: Uuid) -> Result<()> {
    let (committer, shard) = (pass.committer, shard(number));
    let note = |first_due| {
        pass.sweeper.note_backlog(number, Backlog { jobs: header.rows(Section::Work), first_due });
    };
    // No more than were there at the start, or a busy server could keep one pass going for ever.
    let mut allowance = header.rows(Section::Work) as usize;
    let mut pages = committer.store.pages(Scan::new(shard, Section::Work, JOBS_PER_LEASE));
    let mut first_left = None;
    while allowance > 0
        && let Some(rows) = pages.try_next().await?
    {
        let (mut jobs, mut left) = (Vec::new(), Vec::from_iter(first_left));
        for (name, row) in rows {
            let due = split_sortable(&name).map_or(0, |(due, _)| due);
            if due > pass.horizon {
                allowance = 0;
                left.push(due);
                break;
            }
            let key = Section::Work.key(name);
            match report_damage(shard, decode::<Job>(&row))? {
                Some(job) if job.sweep == sweep => left.push(due),
                Some(job) => jobs.push(QueuedJob { key, due, job }),
                None => set_aside(committer, shard, key, row).await?,
            }
        }
        allowance = allowance.saturating_sub(jobs.len());
        note(jobs.iter().map(|job| job.due).chain(left.iter().copied()).min());
        left.extend(do_jobs(pass, shard, jobs).await?.iter().map(|undone| undone.due));
        first_left = left.into_iter().min();
    }
    note(first_left);
    pass.tidy(shard, &header, committer.now()).await
}

/// Returns those that failed, or that another sweeper has.
async fn do_jobs(pass: &Pass<'_>, shard: Uuid, mut jobs: Vec<QueuedJob>) -> Result<Vec<QueuedJob>> {
    let ours =
        if pass.background { lease(pass.committer, shard, &jobs).await? } else { jobs.clone() };
    let Some(first) = ours.first() else { return Ok(jobs) };
    let width = if pass.is_hurried(first.due) { JOBS_AT_ONCE } else { 1 };
    let taken: Vec<_> = ours.iter().map(|queued| queued.key.clone()).collect();
    let done: Vec<_> = stream::iter(ours)
        .map(|queued| async move {
            let outcome = do_job(pass, shard, &queued).await;
            if pass.background && outcome.as_ref().is_err_and(Error::is_transient) {
                // A store too busy to answer would else never be relieved, since nothing is freed.
                pass.sweeper
                    .pace
                    .throttle
                    .note_release(pass.committer.now().saturating_sub(queued.due));
                pass.ran_out_of_time.store(true, Ordering::Relaxed);
            }
            outcome.map(|next| (queued, next)).map_err(|error| pass.note_failure(error)).ok()
        })
        .buffer_unordered(width)
        .filter_map(std::future::ready)
        .collect()
        .await;
    jobs.retain(|job| done.iter().all(|(done, _)| done.key != job.key));
    pass.jobs_done.fetch_add(done.len() as u64, Ordering::Relaxed);
    METRICS.sweeper_jobs.inc_by(done.len() as u64);
    let is_leased = |it: &&QueuedJob| pass.background && taken.contains(&it.key);
    let failed: Vec<_> = jobs.iter().filter(is_leased).map(|it| it.key.clone()).collect();
    let removal = pass.committer.commit(shard, taken, move |draft| {
        draft.idempotent();
        // A job must name a partition for good before its erasure begins.
        if done.iter().all(|(_, next)| next.is_none()) {
            draft.skip_fsync();
        }
        for key in &failed {
            if let Some(job) = draft.get::<Job>(key)? {
                draft.put(key.clone(), &Job { leased_until: 0, ..job });
            }
        }
        for (QueuedJob { key, job, .. }, next) in &done {
            // Another sweeper may have given the job its next task meanwhile.
            match (draft.get::<Job>(key)?, next.clone()) {
                (_, Some(task)) => {
                    draft.put(key.clone(), &Job { task, leased_until: 0, ..job.clone() })
                }
                (Some(now), None) if now.task == job.task => draft.remove(key.clone()),
                _ => {}
            }
        }
        Ok(())
    });
    removal.await?;
    Ok(jobs)
}

/// Returns those of `jobs` that no other sweeper took first.
async fn lease(
    committer: &Arc<Committer>,
    shard: Uuid,
    jobs: &[QueuedJob],
) -> Result<Vec<QueuedJob>> {
    let now = committer.now();
    let jobs: Vec<_> = jobs.iter().filter(|it| it.job.leased_until <= now).cloned().collect();
    if jobs.is_empty() {
        return Ok(jobs);
    }
    let keys = jobs.iter().map(|queued| queued.key.clone()).collect();
    let leased_until = now + millis(LEASE);
    let leased = committer.commit(shard, keys, move |draft| {
        draft.idempotent();
        draft.skip_fsync();
        let mut ours = Vec::new();
        for queued @ QueuedJob { key, job, .. } in &jobs {
            let leased = Job { leased_until, ..job.clone() };
            if draft.get::<Job>(key)?.is_some_and(|now| now == *job || now == leased) {
                draft.put(key.clone(), &leased);
                ours.push(queued.clone());
            }
        }
        Ok(ours)
    });
    Ok(leased.await?)
}

/// Returns the task that the job has next, if any.
async fn do_job(pass: &Pass<'_>, shard: Uuid, queued: &QueuedJob) -> Result<Option<Task>> {
    let (committer, due) = (pass.committer, queued.due);
    match queued.job.task.clone() {
        Task::Visit(directory) => {
            return Box::pin(visit::run(pass, directory, queued.job.id, due)).await;
        }
        Task::Erase(partitions) => {
            let erase = |partition| pass.with_permit(committer.store.erase(partition));
            let all = stream::iter(partitions).map(Ok);
            pass.step(due, all.try_for_each_concurrent(pass.width(due), erase)).await?;
        }
        Task::Release(reference) => {
            let release = references::release(committer, reference, pass.spares_downloads());
            pass.erase_later(pass.step(due, release).await?).await?;
        }
        Task::Record(event) => pass.step(due, record(committer, *event)).await?,
        Task::ExpireShare(id) => pass.step(due, shares::expire(committer, id)).await?,
        Task::ExpireSessions(user) => pass.step(due, sessions::expire(committer, user)).await?,
        Task::ApplyRules(folder) => {
            report_damage(folder, Box::pin(apply_rules(pass, folder, due)).await)?;
        }
        Task::ReleaseDirectory(directory) => {
            pass.step(due, Box::pin(visit::release_directory(pass, directory, None))).await?
        }
        Task::Rewind(id) => {
            report_damage(
                shard,
                Box::pin(rewind::attend(&pass.sweeper.ops, id, !pass.background)).await,
            )?;
        }
        Task::ExpireHint(name) => {
            pass.step(due, lock_index::expire(committer, shard, name)).await?
        }
    }
    Ok(None)
}

async fn apply_rules(pass: &Pass<'_>, folder: Uuid, due: Millis) -> Result<()> {
    let Some(mut round) = Round::begin(&pass.sweeper.ops, folder).await? else { return Ok(()) };
    while pass.step(due, round.step()).await? && !(pass.background && round.age() > TIME_SLICE) {}
    round.end().await
}
