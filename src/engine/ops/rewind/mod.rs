//! Putting a folder back to a time: a job of ordinary changes, which any replica can carry on.

mod changes;
mod walk;

use std::{convert::Infallible, sync::Arc, time::Duration};

use futures_util::TryStreamExt;
use parking_lot::Mutex;
use tokio::time::sleep;
use uuid::Uuid;

use self::walk::Walk;
use super::{Ops, backups, folders};
use crate::{
    Error, ErrorKind, Path, Result,
    api::{Event, Op, Rewind, RewindOptions, RewindState, time::rfc3339},
    engine::{
        commit::{Abort, Committer, Draft},
        feed::record::commit_to_shard,
        past::Moment,
        tree::errors::{not_directory, parent_missing},
        txn::during,
    },
    env::Millis,
    format::{Job, RewindPhase, Stamp, StoredRewind, Task, decode, system_time},
    store::{ReadLevel, Scan, Section},
};

const CHECKPOINT_EVERY: Duration = Duration::from_millis(500);
/// A runner that records nothing for this long is taken over from.
const SILENCE: Millis = 5000;
const KEPT_AFTER_END: Millis = 24 * 3_600_000;
const MAX_RUNNING: usize = 16;
/// With this many, the one that ended first makes room.
const MAX_KEPT: usize = 128;

pub(crate) async fn start(ops: &Arc<Ops>, path: &Path, options: RewindOptions) -> Result<Rewind> {
    let RewindOptions { to, dry_run, conditions } = options;
    let (to, conditions) = (ops.time_for(path, to).await?, Arc::new(conditions));
    let past = ops.past(Some(Moment::Time(to)));
    let then = past.lookup(path).await.map_err(|error| match error.kind() {
        ErrorKind::NotFound => {
            Error::new(error.kind(), format!("{path} did not exist at that time"))
        }
        _ => error,
    })?;
    if !then.inode.is_directory() {
        return Err(not_directory(path));
    }
    let (at, present) = ops.resolver.lookup(path).await?.ok_or_else(|| parent_missing(path))?;
    let checks = folders::preconditions(ops, &conditions, path, false).await?;
    checks.check_conditions(&at, present.as_ref(), ops.now())?;
    let spent = make_room(&ops.committer).await?;

    let (env, user) = (&ops.committer.env, conditions.actor.name.clone());
    let era = backups::begin_era(ops, None, None).await?;
    let (clock, now) = (&ops.committer.reader.clock, ops.now());
    let began = clock.after(Stamp::default(), now).time;
    clock.after(Stamp { time: began + 1, era }, now);
    let stored = StoredRewind {
        rewind: Rewind {
            id: env.id(),
            path: path.clone(),
            to,
            began,
            dry_run,
            user,
            ..Rewind::default()
        },
        era,
        scope: conditions.actor.scope.clone(),
        token: conditions.actor.token,
        phase: if dry_run { RewindPhase::Remove } else { RewindPhase::MoveBack },
        runner: env.id(),
        due: ops.now() + SILENCE,
        ..StoredRewind::default()
    };
    let (job, first) = (ops.committer.new_job(Task::Rewind(stored.rewind.id)), stored.clone());
    let event = Event::new(Op::Rewind, &conditions.actor).at(path, true);
    let event =
        event.with("job", stored.rewind.id).with("to", rfc3339(system_time(to)).to_string());
    let event = (!dry_run).then_some(event);
    let filed =
        commit_to_shard(&ops.committer, StoredRewind::shard(), Vec::new(), event, move |draft| {
            if draft.bytes(&StoredRewind::key(first.rewind.id))?.is_some() {
                return Ok(());
            }
            spent.iter().try_for_each(|spent| remove(draft, spent))?;
            put(draft, first.clone(), &job)
        });
    filed.await?;
    run_in_background(ops, stored.clone());
    Ok(stored.rewind)
}

pub(crate) async fn get(ops: &Ops, id: Uuid) -> Result<Option<Rewind>> {
    let row = ops.committer.reader.row(StoredRewind::shard(), StoredRewind::key(id)).await?;
    row.map(|row| decode(&row).map(|stored: StoredRewind| stored.rewind)).transpose()
}

/// The sweeper's job. If it comes early, it leaves another. With `stays`, it finishes the rewind
/// before it returns.
pub(crate) async fn attend(ops: &Arc<Ops>, id: Uuid, stays: bool) -> Result<()> {
    let (committer, key) = (&ops.committer, StoredRewind::key(id));
    let Some(seen) =
        committer.store.row(StoredRewind::shard(), key.clone(), ReadLevel::Serial).await?
    else {
        return Ok(());
    };
    let (mut next, now) = (decode::<StoredRewind>(&seen)?, ops.now());
    let (is_due, is_running) = (next.due <= now, next.rewind.state == RewindState::Running);
    if is_due && is_running {
        (next.runner, next.due) = (committer.env.id(), now + SILENCE);
    }
    let (job, stored) = (committer.new_job(Task::Rewind(id)), next.clone());
    let changed = committer.commit(StoredRewind::shard(), vec![key.clone()], move |draft| {
        draft.idempotent();
        if draft.bytes(&key)? != Some(&seen) {
            return Ok(false);
        }
        if is_due && !is_running {
            remove(draft, &stored)?
        } else {
            put(draft, stored.clone(), &job)?
        }
        Ok(true)
    });
    if changed.await? && is_due && is_running {
        if stays {
            committer.note_progress();
            return run(ops, next).await;
        }
        run_in_background(ops, next);
    }
    Ok(())
}

/// Returns a rewind that has ended and is to go, if one must.
async fn make_room(committer: &Committer) -> Result<Option<StoredRewind>> {
    let scan = Scan::new(StoredRewind::shard(), Section::Rewinds, 8);
    let (mut rows, mut running, mut all) = (committer.store.rows(scan), 0, 0);
    let mut oldest: Option<StoredRewind> = None;
    while let Some((_, row)) = rows.try_next().await? {
        let Ok(stored) = decode::<StoredRewind>(&row) else { continue };
        all += 1;
        if stored.rewind.state == RewindState::Running {
            running += 1;
        } else if oldest.as_ref().is_none_or(|oldest| stored.due < oldest.due) {
            oldest = Some(stored);
        }
    }
    if running >= MAX_RUNNING {
        let message = format!("{MAX_RUNNING} rewinds are running; wait for one to end");
        return Err(Error::new(ErrorKind::TooMany, message));
    }
    Ok(oldest.filter(|_| all >= MAX_KEPT))
}

fn run_in_background(ops: &Arc<Ops>, stored: StoredRewind) {
    let owned = ops.clone();
    ops.committer.in_background(async move {
        let running = Box::pin(run(&owned, stored));
        owned.committer.closing.run_until_cancelled(running).await.unwrap_or(Ok(()))
    });
}

/// It gives up if the store fails, and a sweeper then starts it again from its last checkpoint.
async fn run(ops: &Ops, stored: StoredRewind) -> Result<()> {
    let progress = Mutex::new(stored.clone());
    let walked =
        during(Box::pin(Walk::finish(ops, stored, &progress)), checkpoints(ops, &progress)).await?;
    let mut stored = progress.into_inner();
    stored.rewind.state = match walked {
        Ok(()) => RewindState::Done,
        Err(error) if error.kind() == ErrorKind::Unavailable => return Err(error),
        Err(error) => RewindState::Failed(error.to_string()),
    };
    let Rewind { path, dry_run, user, state, restored, removed, missing, .. } = &stored.rewind;
    tracing::info!(?path, dry_run, user, ?state, restored, removed, missing, "a rewind has ended");
    // So that the totals are right for whoever sees it end.
    ops.pusher.wait_for_flush().await;
    record(ops, stored, KEPT_AFTER_END).await
}

async fn checkpoints(ops: &Ops, progress: &Mutex<StoredRewind>) -> Result<Infallible> {
    loop {
        sleep(CHECKPOINT_EVERY).await;
        let stored = progress.lock().clone();
        record(ops, stored, SILENCE).await?;
    }
}

/// Fails if another has taken over. Two runners for a while do no harm, since each change has a condition.
async fn record(ops: &Ops, stored: StoredRewind, due_in: Millis) -> Result<()> {
    let (key, due) = (StoredRewind::key(stored.rewind.id), ops.now() + due_in);
    let job = ops.committer.new_job(Task::Rewind(stored.rewind.id));
    let recorded = ops.committer.commit(StoredRewind::shard(), vec![key.clone()], move |draft| {
        draft.idempotent();
        let now = draft.get::<StoredRewind>(&key)?.filter(|now| now.runner == stored.runner);
        let now =
            now.ok_or_else(|| Error::unavailable("another replica has taken over the rewind"))?;
        match now.rewind.state {
            RewindState::Running => {
                put(draft, StoredRewind { due, job: now.job, ..stored.clone() }, &job)
            }
            _ => Ok(()),
        }
    });
    Ok(recorded.await?)
}

/// The row's earlier job goes.
fn put(draft: &mut Draft, stored: StoredRewind, job: &Job) -> Result<(), Abort> {
    draft.remove_if_present(Section::Work.key(&stored.job))?;
    let key = job.key(stored.due);
    draft.upsert(
        StoredRewind::key(stored.rewind.id),
        &StoredRewind { job: key.name.clone(), ..stored },
    )?;
    draft.upsert(key, job)
}

fn remove(draft: &mut Draft, stored: &StoredRewind) -> Result<(), Abort> {
    draft.remove_if_present(Section::Work.key(&stored.job))?;
    draft.remove_if_present(StoredRewind::key(stored.rewind.id))
}
