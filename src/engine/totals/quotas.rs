//! Admitting what a write adds to the quotas above it, though their totals come late.
//!
//! Far from a limit, each process may add a small part of the room each second, and asks nobody.
//! Any other write first holds its room in the quota's folder, until its push has arrived there.

use std::{sync::Arc, time::Duration};

use futures_util::future::try_join_all;
use parking_lot::Mutex;
use quick_cache::sync::Cache;
use tokio::time::{Instant, sleep};
use uuid::Uuid;

use super::push::Pusher;
use crate::{
    Error, Result,
    api::QuotaUse,
    engine::{
        commit::{Abort, Draft, unless_missing},
        tree::rules::Quota,
    },
    env::{Millis, Safeguard},
    format::{Hold, Usage},
};

/// Within this of a limit, every write holds its room.
const MARGIN: Usage = Usage { bytes: 64 << 20, files: 1024 };
/// Of the room beyond that, one part in so many is a process's allowance for a second.
const PARTS: u64 = 256;
const WINDOW: Duration = Duration::from_secs(1);
/// Longer than it takes to rescue what a dead process has left unpushed.
const HOLD_TIME: Millis = 15_000;
const MAX_HOLDS: usize = 256;
const MAX_WAIT: Duration = Duration::from_secs(30);
const FIRST_PAUSE: Duration = Duration::from_millis(2);
const MAX_PAUSE: Duration = Duration::from_millis(100);

pub(crate) struct Quotas {
    pub(super) pusher: Arc<Pusher>,
    /// By a quota's folder: when the present window began, and what was spent in it.
    spent: Cache<Uuid, Arc<Mutex<(Instant, Usage)>>>,
}

impl Quotas {
    pub fn new(pusher: Arc<Pusher>) -> Self {
        Self { pusher, spent: Cache::new(4096) }
    }

    pub async fn uses(&self, quotas: &[Arc<Quota>]) -> Result<Vec<QuotaUse>> {
        try_join_all(quotas.iter().map(|quota| self.use_of(quota))).await
    }

    /// As `uses`, for a write that they may refuse: this process's own writes show in them.
    pub async fn uses_before(&self, quotas: &[Arc<Quota>], more: Usage) -> Result<Vec<QuotaUse>> {
        let mut uses = self.uses(quotas).await?;
        for (quota, used) in quotas.iter().zip(&mut uses) {
            if self.catch_up(quota, used, more).await {
                *used = self.use_of(quota).await?;
            }
        }
        Ok(uses)
    }

    /// Whether a change of this size may show late, in which case it is taken from the allowance.
    pub(super) async fn spend(&self, quota: &Quota, change: Usage) -> Result<bool> {
        let used = self.use_of(quota).await?;
        let part = |free: Option<u64>, margin| {
            free.map_or(u64::MAX, |it| it.saturating_sub(margin) / PARTS)
        };
        let allowance = Usage {
            bytes: part(used.free_bytes(), MARGIN.bytes),
            files: part(used.free_files(), MARGIN.files),
        };
        if !change.beyond(allowance).is_zero() {
            return Ok(false);
        }
        let fresh = || (Instant::now(), Usage::default());
        let window = self
            .spent
            .get_or_insert_with(&quota.folder, || Ok::<_, Error>(Arc::new(fresh().into())))?;
        let window = &mut *window.lock();
        if window.0.elapsed() > WINDOW {
            *window = fresh();
        }
        let fits = window.1.plus(change).beyond(allowance).is_zero();
        if fits {
            window.1 = window.1.plus(change);
        }
        Ok(fits)
    }

    /// Holds room for `more` under `id`. It waits while others' holds, which may yet come to
    /// nothing, are all that is in the way.
    pub(super) async fn hold(&self, quota: &Arc<Quota>, id: u64, more: Usage) -> Result<()> {
        self.catch_up(quota, &self.use_of(quota).await?, more).await;
        let (committer, started) = (&self.pusher.committer, Instant::now());
        let mut pause = FIRST_PAUSE;
        while started.elapsed() < MAX_WAIT {
            let owned = quota.clone();
            let held = committer
                .commit(quota.folder, Vec::new(), move |draft| try_hold(draft, &owned, id, more));
            // If the folder is gone, so is its quota.
            if unless_missing(held.await)? != Some(false) {
                return Ok(());
            }
            sleep(committer.env.jitter(pause)).await;
            pause = (pause * 2).min(MAX_PAUSE);
        }
        Err(Abort::Outdated.into())
    }

    pub(super) async fn release(&self, folder: Uuid, id: u64) -> Result<()> {
        let released = self.pusher.committer.commit(folder, Vec::new(), move |draft| {
            draft.idempotent();
            draft.skip_fsync();
            draft.header.directory.holds.remove(&id);
            Ok(())
        });
        unless_missing(released.await).map(drop)
    }

    async fn use_of(&self, quota: &Quota) -> Result<QuotaUse> {
        let header = self.pusher.committer.reader.header(quota.folder).await?;
        Ok(quota.use_by(&header.unwrap_or_default()))
    }

    /// Pushes what this process has spent, if that could decide the matter. Says whether it did.
    async fn catch_up(&self, quota: &Quota, used: &QuotaUse, more: Usage) -> bool {
        let twice = more.plus(more);
        let matters = used.require_room(twice.bytes, twice.files).is_err()
            && self.spent.get(&quota.folder).is_some();
        if matters {
            self.pusher.wait_for_flush().await;
            self.spent.remove(&quota.folder);
        }
        matters
    }
}

fn try_hold(draft: &mut Draft, quota: &Quota, id: u64, more: Usage) -> Result<bool, Abort> {
    draft.idempotent();
    draft.skip_fsync();
    let (used, now) = (quota.use_by(&draft.header), draft.now);
    used.require_room(more.bytes, more.files)?;
    let holds = &mut draft.header.directory.holds;
    let is_other = |&(&holder, hold): &(&u64, &Hold)| holder != id && hold.until > now;
    let others = holds.iter().filter(is_other).map(|(_, hold)| hold.usage);
    let (count, all) =
        others.fold((0, Usage::default()), |(count, sum), it| (count + 1, sum.plus(it)));
    // What it does not add to cannot stand in its way.
    let with_others = |own: u64, others: u64| if own == 0 { 0 } else { own.saturating_add(others) };
    let fits = used
        .require_room(with_others(more.bytes, all.bytes), with_others(more.files, all.files))
        .is_ok();
    if count >= MAX_HOLDS || !fits && Safeguard::Hold.is_on(draft.env) {
        return Ok(false);
    }
    holds.retain(|_, hold| hold.until > now);
    holds.insert(id, Hold { usage: more, until: now + HOLD_TIME });
    Ok(true)
}
