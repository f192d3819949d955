//! The sweeper: does the jobs in the work queue that are due. Any number may run at once.

mod census;
mod damage;
mod jobs;
mod pace;
mod pass;
mod visit;

use std::{
    mem,
    sync::{Arc, atomic::Ordering},
    time::Duration,
};

use futures_util::future::join;
use parking_lot::Mutex;
use tokio::time::{Instant, sleep, sleep_until};

use self::{pace::Pace, pass::Pass};
use super::{commit::Committer, feed::Announcer, ops::Ops, settings::MAX_GRACE};
use crate::{
    Result,
    env::{Millis, millis},
    format::SHARDS,
    metrics::METRICS,
};

/// Between the starts of two passes, in the background.
const INTERVAL: std::ops::RangeInclusive<Millis> = 250..=5000;
/// Between two tries at counting a store of format 1. Only damage makes it take many.
const FIRST_CENSUS_PAUSE: Duration = Duration::from_secs(1);
const MAX_CENSUS_PAUSE: Duration = Duration::from_secs(3600);

pub(crate) struct Sweeper {
    committer: Arc<Committer>,
    ops: Arc<Ops>,
    announcer: Arc<Announcer>,
    pub pace: Pace,
    backlog: Mutex<[Backlog; SHARDS as usize]>,
}

/// What was last seen of a shard of the work queue.
#[derive(Clone, Copy, Default)]
struct Backlog {
    jobs: u64,
    first_due: Option<Millis>,
}

impl Sweeper {
    pub fn new(ops: Arc<Ops>, announcer: Arc<Announcer>) -> Self {
        let pace = Pace::new(ops.contents.throttle.clone());
        Self { committer: ops.committer.clone(), ops, announcer, pace, backlog: Mutex::default() }
    }

    /// Sweeps until a pass leaves nothing for the next, and returns the number of jobs done.
    pub async fn collect_garbage(&self) -> Result<u64> {
        let mut pass = Pass::new(self, false);
        // Jobs fall due by the grace period of whoever filed them, which may be longer than ours.
        pass.horizon += millis(MAX_GRACE);
        if let Err(error) = census::run(&pass).await {
            pass.note_failure(error);
        }
        loop {
            let progress = self.committer.progress();
            jobs::do_all_due(&pass).await;
            // Receipts that the feed keeps would have their follow-ups repeated without end.
            if self.committer.progress() == progress || pass.feed_has_failed.load(Ordering::Relaxed)
            {
                return pass.failure.into_inner().map_or(Ok(pass.jobs_done.into_inner()), Err);
            }
            pass.horizon = self.committer.now();
        }
    }

    pub async fn sweep_forever(&self) {
        join(self.do_jobs_forever(), self.count_until_done()).await;
    }

    async fn do_jobs_forever(&self) {
        let committer = &self.committer;
        loop {
            let (started, progress) = (Instant::now(), committer.progress());
            let pass = Pass::new(self, true);
            jobs::do_all_due(&pass).await;
            let failure = pass.failure.lock().take();
            if let Some(error) = &failure {
                tracing::warn!(%error, "a sweep left work undone; the next one will try again");
            }
            if failure.is_some() || committer.progress() == progress {
                let usual =
                    committer.grace.min(*INTERVAL.end()) as f64 * pass.slack(committer.now());
                let interval = Duration::from_millis((usual as Millis).max(*INTERVAL.start()));
                sleep_until(started + interval / 2 + committer.env.jitter(interval)).await;
            }
        }
    }

    async fn count_until_done(&self) {
        let mut pause = FIRST_CENSUS_PAUSE;
        while !census::run(&Pass::new(self, true)).await.unwrap_or(false) {
            sleep(pause).await;
            pause = (pause * 2).min(MAX_CENSUS_PAUSE);
        }
    }

    /// Shard by shard, since a pass takes long just when the backlog matters.
    fn note_backlog(&self, shard: u8, backlog: Backlog) {
        let shards = &mut *self.backlog.lock();
        let before = mem::replace(&mut shards[usize::from(shard)], backlog);
        METRICS.sweeper_backlog.add(backlog.jobs as i64 - before.jobs as i64);
        *METRICS.sweeper_first_due.lock() = shards.iter().filter_map(|it| it.first_due).min();
    }
}
