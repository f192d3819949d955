//! Opening a store, and putting the engine's layers together on it.

mod service;

use std::{
    sync::{Arc, atomic::Ordering},
    time::Duration,
};

use futures_util::future::{join, try_join_all};
use tokio::sync::OnceCell;
use uuid::Uuid;

use super::{
    commit::{Committer, Outbox, PartitionReader, Unpushed},
    feed::{Announcer, Feed},
    ops::{Ops, backups::restorer::Restorer},
    registry::{sessions::Sessions, shares},
    settings::Settings,
    sweep::Sweeper,
    totals::Pusher,
    tree::{Resolver, dentries, inodes},
};
use crate::{
    Conditions, Path, Result, StoreConfig,
    env::{self, Env, millis},
    format::{Disposal, Inode, NAMESPACE, ROOT, SHARDS, Seconds, seconds, shard},
    store::{self, OpenMode, ReadLevel, RetryingStore, Section, Store},
};

/// The [`FileService`](crate::FileService) on a store. Clones are cheap and share everything.
///
/// It holds no state that matters: any number of processes may open one Cassandra keyspace.
#[derive(Clone)]
pub struct FileSystem(pub(crate) Arc<Engine>);

pub(crate) struct Engine {
    pub ops: Arc<Ops>,
    pub feed: Feed,
    sessions: Sessions,
    signing_key: OnceCell<[[u8; 16]; 2]>,
    sweeper: Sweeper,
}

impl FileSystem {
    /// Opens a store, making it if there is none. Waits for a Cassandra that is not up yet.
    ///
    /// A store of an older format is upgraded, after which no earlier release can use it.
    pub async fn connect(store: &StoreConfig, settings: Settings) -> Result<Self> {
        Self::connect_to(OpenMode::Serve, store, settings).await
    }

    pub(crate) async fn connect_to(
        mode: OpenMode,
        store: &StoreConfig,
        settings: Settings,
    ) -> Result<Self> {
        settings.check()?;
        Self::on_store(store::open_with_caches(store, mode, settings.caches()).await?, settings)
            .await
    }

    pub(crate) async fn on_store(store: Arc<dyn Store>, settings: Settings) -> Result<Self> {
        Self::on(store, Arc::new(env::System), settings).await
    }

    pub(crate) async fn on(
        store: Arc<dyn Store>,
        env: Arc<dyn Env>,
        settings: Settings,
    ) -> Result<Self> {
        Self::assemble(store, env, settings, false).await
    }

    /// Makes a store, or opens one that this backup has partly filled.
    pub(crate) async fn for_restore(
        store: Arc<dyn Store>,
        env: Arc<dyn Env>,
        backup: Uuid,
    ) -> Result<(Self, Restorer)> {
        let settings = Settings { keep: Duration::ZERO, ..Settings::default() };
        let files = Self::assemble(store, env, settings, true).await?;
        let restorer = Restorer::begin(files.0.ops.clone(), backup).await?;
        Ok((files, restorer))
    }

    async fn assemble(
        store: Arc<dyn Store>,
        env: Arc<dyn Env>,
        settings: Settings,
        is_restorer: bool,
    ) -> Result<Self> {
        let store = RetryingStore::new(store, env.clone());
        let reader = Arc::new(PartitionReader::new(store, settings.serial_reads));
        let resolver = Arc::new(Resolver::new(reader.clone(), env.clone(), settings.caches()));
        resolver.is_restorer.store(is_restorer, Ordering::Relaxed);
        let (outbox, woken) = Outbox::new(env.clone());
        let (unpushed, woken_to_push) = Unpushed::new();
        let committer =
            Arc::new(Committer::new(reader, env, outbox, unpushed, millis(settings.grace)));
        initialize(&committer, &resolver).await?;

        let pusher = Pusher::start(committer.clone(), resolver.clone(), woken_to_push);
        let ops = Arc::new(Ops::new(committer.clone(), resolver.clone(), pusher, &settings));
        let feed = Feed::new(Announcer::start(
            committer.clone(),
            resolver,
            woken,
            millis(settings.events_keep),
        ));
        let sessions = Sessions::new(committer);
        let sweeper = Sweeper::new(ops.clone(), feed.announcer.clone());
        Ok(Self(Arc::new(Engine { ops, feed, sessions, signing_key: OnceCell::new(), sweeper })))
    }

    /// Finishes all clean-up that is due, and returns the number of jobs done.
    pub async fn collect_garbage(&self) -> Result<u64> {
        let jobs = self.0.sweeper.collect_garbage().await?;
        self.0.feed.tend().await.map(|()| jobs)
    }

    /// Cleans up as work falls due, giving way to other calls. It never returns; dropping it is safe.
    ///
    /// Some process must run this or [`collect_garbage`](Self::collect_garbage), or space is never freed.
    pub async fn sweep_forever(&self) {
        join(self.0.sweeper.sweep_forever(), self.0.feed.keep_forever()).await;
    }

    /// Waits for the commits and clean-up that outlive their calls. Skipping it loses nothing.
    pub async fn close(&self) {
        self.0.ops.committer.close().await;
        self.0.ops.pusher.wait_for_flush().await;
        self.0.feed.announcer.wait_for_flush().await;
    }

    /// Answers all who wait for changes, now and from now on.
    pub(crate) fn stop_waiting(&self) {
        self.0.feed.stopping.cancel();
    }
}

/// Gives a new store its fixed partitions. The root's dentry comes last, so a store that has it has them all.
async fn initialize(committer: &Arc<Committer>, resolver: &Resolver) -> Result<()> {
    let keys = vec![Section::Entries.key("")];
    if let Some(found) = committer.store.read(NAMESPACE, &keys, ReadLevel::Serial).await? {
        let namespace = resolver.namespace().await?;
        if found.into_row().is_some() {
            return if namespace.past_known_since.is_some() {
                Ok(())
            } else {
                upgrade(committer, resolver).await
            };
        }
    }
    let fixed = (0..SHARDS).map(shard).chain([NAMESPACE, ROOT]);
    try_join_all(fixed.map(|id| committer.seed(id))).await?;
    let made = committer.commit(NAMESPACE, keys, |draft| {
        draft.idempotent();
        if dentries::get(draft, "")?.inode.is_none() {
            let root = inodes::new(draft.env, &Path::root(), None, &Conditions::default());
            dentries::replace(draft, "", None, Some(Inode { id: ROOT, ..root }), Disposal::Stays)?;
            draft.header.namespace.dates_known_after = Some(Seconds::MIN);
            draft.header.namespace.past_known_since = Some(0);
        }
        Ok(())
    });
    Ok(made.await?)
}

/// The first process to open a store of format 1 records from when on its dates and its past are known.
async fn upgrade(committer: &Arc<Committer>, resolver: &Resolver) -> Result<()> {
    shares::attach_all(committer, resolver).await?;
    let noted = committer.commit(NAMESPACE, Vec::new(), |draft| {
        draft.idempotent();
        draft.header.namespace.dates_known_after.get_or_insert(seconds(draft.now));
        draft.header.namespace.past_known_since.get_or_insert(draft.now);
        Ok(())
    });
    Ok(noted.await?)
}
