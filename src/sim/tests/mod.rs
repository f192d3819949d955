//! The cases, and what they share. Most test what the model does not speak of: progress, time
//! limits, costs, damage, and sizes beyond a short schedule's. Time here is the simulation's own.

/// Short runs, and the first random schedules.
mod quick {
    mod accounts;
    mod checker;
    mod costs;
    mod damage;
    mod events;
    mod expiry;
    mod feed;
    mod history;
    mod joins;
    mod quotas;
    mod random;
    mod rules;
    mod sessions;
    mod totals;
    mod undecodable;
}

/// Each tries many seeds, a fault at every step, or a heavy load.
mod slow {
    mod backups;
    mod fairness;
    mod faults;
    mod implied_folders;
    mod load;
    mod past;
    mod safeguards;
    mod scenarios;
    mod shortcuts;
    mod unrepaired;
    mod versions;
}

use std::time::{Duration, SystemTime};

use futures_util::{
    TryStreamExt,
    future::{join, join_all, try_join_all},
};
use tokio::time::{Instant, sleep, timeout};
use uuid::Uuid;

use super::framework::{
    invariants,
    scenario::{HICCUP, OUTAGE, STALL, TIMEOUT},
    world::{HOUR, Replica, TINY, World, no_history, simulate},
};
use crate::{
    Conditions, CreateOptions, ErrorKind, FileService, FileSystem, Path, Result, RulesPatch,
    Settings,
    api::{
        ChangeFeed, Changes, ChangesOptions, Completion, Cursor, LockOptions, Locks, Rewind,
        RewindOptions, RewindState, Undo, UploadKind, UploadOptions, Uploads,
    },
    env::Safeguard,
    format::{is_of_feed, system_time},
    store::{
        Section,
        simulated::Fault::{self, Crash, PowerCut},
    },
    testing::*,
};

const SECOND: Duration = Duration::from_secs(1);
const MINUTE: Duration = Duration::from_secs(60);

/// Ends with the checks of totals and leaks.
fn in_world<T>(test: impl AsyncFnOnce(&World) -> Result<T>) -> T {
    let outcome = simulate(async {
        let world = World::new(1, TINY, None);
        let result = test(&world).await.map_err(|error| error.to_string())?;
        world.set_max_delay_ms(0);
        sleep(25 * HOUR).await;
        let verifier = world.start(Duration::ZERO).await;
        invariants::collect_garbage(&verifier).await?;
        invariants::totals(&world, &verifier).await?;
        invariants::nothing_leaks(&world, &verifier).await.map(|()| result)
    });
    outcome.unwrap_or_else(|failure| panic!("{failure}"))
}

/// Checks nothing at the end, so the test may leave damage behind.
fn in_damaged_world(dropped: Option<Safeguard>, test: impl AsyncFnOnce(&World) -> Result<()>) {
    let run = async { test(&World::new(1, TINY, dropped)).await.map_err(|it| it.to_string()) };
    simulate(run).unwrap();
}

/// Runs `test` in a new world for one step after another, for as long as it says that its fault
/// was injected. Returns the number of runs.
fn at_each_step(stride: usize, test: impl AsyncFn(&World, u64) -> Result<bool>) -> usize {
    let was_injected = |&step: &u64| in_world(async |world| test(world, step).await);
    1 + (0..).step_by(stride).take_while(was_injected).count()
}

/// A replica that keeps versions for an hour.
async fn start_keeping(world: &World, dropped: Option<Safeguard>) -> Replica {
    world.start_without(dropped, &Settings { keep: HOUR, ..no_history(15 * MINUTE) }, 0).await
}

fn error_kind<T>(outcome: Result<T>) -> Option<ErrorKind> {
    outcome.err().map(|error| error.kind())
}

fn now(fs: &FileSystem) -> SystemTime {
    system_time(fs.0.ops.committer.now())
}

/// As S3 writes a key.
fn by_key() -> CreateOptions {
    let conditions = Conditions { by_key: true, ..<_>::default() };
    CreateOptions { conditions, parents: true, ..<_>::default() }
}

/// Begins a multipart upload to a key, and sends its parts.
async fn send_parts(fs: &FileSystem, to: &str, parts: &[&str]) -> Result<(Uuid, Completion)> {
    let options = UploadOptions { file: by_key(), kind: UploadKind::Multipart, ..<_>::default() };
    let id = fs.begin_upload(&path(to), options).await?.id;
    let mut completion = Completion { conditions: by_key().conditions, ..<_>::default() };
    for (number, &part) in (1..).zip(parts) {
        let tag = fs.put_part(id, number, body(part), <_>::default()).await?.tag;
        completion.parts.push((number, tag));
    }
    Ok((id, completion))
}

/// Strikes `victim` at a step of `work`, and runs `rival` then. `None` if the work had fewer steps.
async fn race<A, B>(
    victim: &Replica,
    (step, fault): (u64, Fault),
    work: impl Future<Output = A>,
    rival: impl Future<Output = B>,
) -> Option<(A, B)> {
    // So that the fault strikes the work, and not the announcing of what came before.
    sleep(SECOND / 2).await;
    victim.inject(step, fault);
    let mut work = std::pin::pin!(work);
    if victim.connection.injected.run_until_cancelled(&mut work).await.is_some() {
        return None;
    }
    Some(join(work, rival).await)
}

/// Starts a rewind, and waits for its end on `watcher`.
async fn rewind(fs: &FileSystem, watcher: &FileSystem, at: &str, to: SystemTime) -> Result<Rewind> {
    let options = RewindOptions { to, dry_run: false, conditions: <_>::default() };
    await_rewind(watcher, fs.rewind(&path(at), options).await?).await
}

async fn await_rewind(watcher: &FileSystem, mut job: Rewind) -> Result<Rewind> {
    while job.state == RewindState::Running {
        sleep(SECOND / 10).await;
        job = watcher.rewind_job(job.id).await?.expect("a job is kept for a day");
    }
    Ok(job)
}

/// The end of the feed.
async fn cursor(fs: &FileSystem) -> Result<Cursor> {
    Ok(fs.changes(&Path::root(), ChangesOptions::default()).await?.next)
}

async fn changes(fs: &FileSystem, since: Cursor, wait: Duration) -> Result<Changes> {
    fs.changes(&Path::root(), ChangesOptions { since: Some(since), wait, with_events: false }).await
}
