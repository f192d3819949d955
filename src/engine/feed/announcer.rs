//! Putting changes in the feed: this process's own at once, and any other from its receipt.

use std::{
    collections::BTreeMap,
    mem,
    sync::{Arc, Weak},
    time::Duration,
};

use tokio::{
    sync::{Mutex, mpsc},
    time::{sleep, timeout},
};
use uuid::Uuid;

use super::{
    locate,
    pack::pack,
    shards::{POLL, Shards},
};
use crate::{
    Result,
    engine::{
        commit::{Committer, Delivery, DirChanges, HEARTBEAT},
        tree::Resolver,
    },
    env::Millis,
    format::{ACCOUNTS, Producer, Receipt},
    store::ReadLevel,
};

/// The least time between two appends of a busy process, each of which is a durable commit.
const PACE: Duration = Duration::from_millis(200);
/// How long a reader, or a process that stops, waits for the outbox to empty.
const MAX_WAIT_FOR_FLUSH: Duration = Duration::from_secs(2);
const BATCHES_PER_COMMIT: usize = 16;

pub(crate) struct Announcer {
    pub(super) committer: Arc<Committer>,
    pub(super) shards: Shards,
    resolver: Arc<Resolver>,
    /// Held while a delivery of the outbox is out.
    flushing: Mutex<()>,
}

impl Announcer {
    /// Announces the committer's changes from now on. `woken` is its outbox's.
    pub fn start(
        committer: Arc<Committer>,
        resolver: Arc<Resolver>,
        woken: mpsc::Receiver<()>,
        keep: Millis,
    ) -> Arc<Self> {
        let shards = Shards::new(committer.clone(), keep);
        let announcer = Arc::new(Self { committer, shards, resolver, flushing: Mutex::default() });
        tokio::spawn(flush_until_dropped(Arc::downgrade(&announcer), woken));
        announcer
    }

    /// Waits a little for all that this process has committed to be in the feed.
    pub async fn wait_for_flush(self: &Arc<Self>) {
        let announcer = self.clone();
        // A task of its own, since a flush that is cut short costs a rescue.
        _ = timeout(MAX_WAIT_FOR_FLUSH, tokio::spawn(async move { announcer.flush().await })).await;
    }

    /// Says whether there were changes.
    async fn flush(&self) -> bool {
        let _alone = self.flushing.lock().await;
        let Some(mut delivery) = self.committer.outbox.take() else { return false };
        let mut changes = mem::take(&mut delivery.changes);
        // Some of these have no receipt.
        let events = changes.get(&ACCOUNTS).map(|it| it.events.clone());
        let outcome = self.deliver(&mut changes, Some(&delivery)).await;
        if let Err(error) = &outcome {
            tracing::debug!(%error, "left some changes to be announced from their receipts");
        }
        if let Some(events) = events.filter(|_| outcome.is_err()) {
            self.committer.outbox.add(ACCOUNTS, DirChanges { events, ..DirChanges::default() });
        }
        self.committer.outbox.finish(&delivery, outcome.is_ok());
        !changes.is_empty()
    }

    /// Announces those of a directory's receipts that their own producers have not.
    pub async fn announce_missed(&self, directory: Uuid, mut receipts: Vec<Receipt>) -> Result<()> {
        receipts.retain(|receipt| !receipt.changed.is_empty() || !receipt.events.is_empty());
        if receipts.is_empty() {
            return Ok(());
        }
        let heads = self.shards.heads(POLL).await?;
        receipts.retain(|receipt| !receipt.sequence.is_some_and(|sequence| heads.cover(sequence)));
        if receipts.is_empty() {
            return Ok(());
        }
        // Whoever hears of a commit must be able to see it.
        self.committer.store.read(directory, &[], ReadLevel::Serial).await?;
        let mut changes = DirChanges::default();
        for receipt in receipts {
            changes.names.extend(receipt.changed);
            changes.events.extend(receipt.events);
        }
        self.deliver(&mut [(directory, changes)].into(), None).await
    }

    /// What `own` says of its producer goes in the last commit, when all of it is true.
    async fn deliver(
        &self,
        changes: &mut BTreeMap<Uuid, DirChanges>,
        own: Option<&Delivery>,
    ) -> Result<()> {
        let Self { committer, resolver, shards, .. } = self;
        let producer = own.map_or_else(|| committer.outbox.producer(), |own| own.producer);
        let folders = Box::pin(locate::all(committer, resolver, changes)).await?;
        let events = changes.values_mut().flat_map(|changes| mem::take(&mut changes.events));
        let mut batches = pack(folders, events.collect());
        let shard = Producer::shard(producer);
        while batches.len() > BATCHES_PER_COMMIT {
            shards.append(shard, batches.drain(..BATCHES_PER_COMMIT).collect(), None).await?;
        }
        let visits_by = committer.now() + committer.grace;
        let report = own.map(|&Delivery { through, open, .. }| {
            (producer, Producer { through, open, heartbeats: 0, visits_by })
        });
        shards.append(shard, batches, report).await
    }
}

async fn flush_until_dropped(announcer: Weak<Announcer>, mut woken: mpsc::Receiver<()>) {
    let mut open = false;
    loop {
        let alive = match open {
            true => timeout(HEARTBEAT, woken.recv()).await.unwrap_or(Some(())),
            false => woken.recv().await,
        };
        let Some(announcer) = alive.and_then(|()| announcer.upgrade()) else { return };
        let had_changes = announcer.flush().await;
        open = announcer.committer.outbox.is_open();
        drop(announcer);
        if had_changes {
            sleep(PACE).await;
        }
    }
}
