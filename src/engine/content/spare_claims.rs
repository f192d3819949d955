//! Claims that are opened ahead for a directory with many small uploads, each of which then waits for
//! one commit and not for two.

use std::{collections::VecDeque, sync::Arc, time::Duration};

use futures_util::future::try_join_all;
use parking_lot::Mutex;
use quick_cache::sync::Cache;
use tokio::time::{Instant, sleep};
use uuid::Uuid;

use crate::{
    Result,
    engine::{
        commit::{Abort, Committer},
        tree::ResolvedDir,
        txn::claims::{self, ClaimGuard},
    },
    format::Purpose,
};

/// Uploads count as a run while each comes this soon after the last, and a spare waits no longer.
const PATIENCE: Duration = Duration::from_millis(250);
const MIN_RUN: usize = 4;
const MAX_OPENED_AT_ONCE: usize = 64;
const DIRECTORIES: usize = 256;

pub(super) struct SpareClaims {
    committer: Arc<Committer>,
    purpose: Purpose,
    stocks: Cache<Uuid, Arc<Mutex<Stock>>>,
}

#[derive(Default)]
struct Stock {
    /// The oldest first, each with when it was opened.
    spares: VecDeque<(ClaimGuard, Instant)>,
    is_refilling: bool,
    run: usize,
    last_upload: Option<Instant>,
}

impl SpareClaims {
    /// For extents of so many chunks at most.
    pub fn new(committer: Arc<Committer>, chunks: u32) -> Self {
        Self { committer, purpose: Purpose::Extent { chunks }, stocks: Cache::new(DIRECTORIES) }
    }

    /// For a directory that was resolved just now. The claim may have been revoked already.
    pub async fn claim(&self, dir: &Arc<ResolvedDir>) -> Result<ClaimGuard, Abort> {
        match self.take(dir) {
            Some(spare) => Ok(spare),
            None => claims::open(&self.committer, dir, self.purpose.clone()).await,
        }
    }

    fn take(&self, dir: &Arc<ResolvedDir>) -> Option<ClaimGuard> {
        let shared =
            self.stocks.get_or_insert_with(&dir.id, || Ok::<_, ()>(Arc::default())).ok()?;
        let mut stock = shared.lock();
        let before = stock.last_upload.replace(Instant::now());
        stock.run =
            if before.is_some_and(|it| it.elapsed() < PATIENCE) { stock.run + 1 } else { 1 };
        let wanted = stock.run.min(MAX_OPENED_AT_ONCE);
        if wanted >= MIN_RUN && stock.spares.len() <= wanted / 2 && !stock.is_refilling {
            stock.is_refilling = true;
            let (committer, purpose) = (self.committer.clone(), self.purpose.clone());
            let refill = refill(committer, dir.clone(), purpose, shared.clone(), wanted);
            self.committer.in_background(refill);
        }
        stock.spares.pop_front().map(|(claim, _)| claim)
    }
}

async fn refill(
    committer: Arc<Committer>,
    dir: Arc<ResolvedDir>,
    purpose: Purpose,
    stock: Arc<Mutex<Stock>>,
    count: usize,
) -> Result<()> {
    let opened = claims::open_several(&committer, &dir, purpose, count).await;
    let now = Instant::now();
    {
        let mut stock = stock.lock();
        stock.is_refilling = false;
        stock.spares.extend(opened?.into_iter().map(|claim| (claim, now)));
    }
    committer.closing.run_until_cancelled(sleep(PATIENCE)).await;
    let unused: Vec<_> = {
        let spares = &mut stock.lock().spares;
        spares.drain(..spares.partition_point(|(_, opened)| *opened <= now)).collect()
    };
    try_join_all(unused.into_iter().map(|(claim, _)| claim.withdraw())).await.map(drop)
}
