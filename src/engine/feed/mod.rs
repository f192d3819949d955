//! The change feed: which paths to look at again, and the events that tell who did what.
//!
//! A commit's receipt names what it changed, and is trimmed only once that is in the feed. So
//! nothing is missed. All else here makes it prompt, and keeps repeats rare.

mod announcer;
mod audit;
mod locate;
mod pack;
mod read;
pub(super) mod record;
mod rescue;
mod runs;
mod segments;
mod shards;

use std::{sync::Arc, time::Duration};

use futures_util::future::{join, try_join_all};
use tokio::{
    sync::OnceCell,
    time::{sleep, timeout},
};
use tokio_util::sync::CancellationToken;

pub(super) use self::announcer::Announcer;
use super::commit::HEARTBEAT;
use crate::{Result, api::FEED_SHARDS};

const MAX_WAIT_FOR_TAKE_OVER: Duration = Duration::from_secs(4);

pub(crate) struct Feed {
    pub announcer: Arc<Announcer>,
    /// Ends every wait for changes.
    pub stopping: CancellationToken,
    /// Set once this process has looked for what a predecessor left unannounced.
    took_over: OnceCell<()>,
}

impl Feed {
    pub fn new(announcer: Arc<Announcer>) -> Self {
        Self { announcer, stopping: CancellationToken::new(), took_over: OnceCell::new() }
    }

    /// Announces what other producers leave unannounced when they die, and tends the segments.
    pub async fn keep_forever(&self) {
        self.take_over().await;
        join(rescue::watch_forever(&self.announcer), self.tend_forever()).await;
    }

    pub async fn tend(&self) -> Result<()> {
        let tend = |shard| segments::tend(&self.announcer.committer, shard);
        try_join_all((0..FEED_SHARDS).map(tend)).await.map(drop)
    }

    async fn tend_forever(&self) {
        let Announcer { committer, shards, .. } = &*self.announcer;
        loop {
            sleep(HEARTBEAT + committer.env.jitter(HEARTBEAT)).await;
            // The watch on the producers has a reading that is this young.
            let Ok(heads) = shards.heads(2 * HEARTBEAT).await else { continue };
            for (shard, head) in heads.0.iter().enumerate() {
                if segments::needs_tending(head, committer.now())
                    && let Err(error) = Box::pin(segments::tend(committer, shard)).await
                {
                    tracing::debug!(%error, "left some events to be archived or dropped later");
                }
            }
        }
    }

    /// For a reader, who must not wait long.
    async fn catch_up(&self) {
        _ = timeout(MAX_WAIT_FOR_TAKE_OVER, self.take_over()).await;
    }

    async fn take_over(&self) {
        self.took_over.get_or_init(|| Box::pin(rescue::at_start(&self.announcer))).await;
    }
}
