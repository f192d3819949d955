//! One file for each operation, and for each step that several share.
//!
//! A write resolves its paths, loads its preconditions, and commits a change that checks them.
//! Whatever aborts that is cleared away, and the operation starts again.

mod amend;
pub(super) mod append;
pub(super) mod backups;
pub(super) mod copy;
mod copy_tree;
pub(super) mod create;
pub(super) mod delete;
mod destination;
mod folders;
pub(super) mod list;
mod list_past;
pub(super) mod list_sorted;
pub(super) mod locks;
pub(super) mod mkdir;
mod new_file;
pub(super) mod objects;
pub(super) mod open;
pub(super) mod prune;
pub(super) mod purge;
pub(super) mod rename;
pub(super) mod restore;
pub(super) mod rewind;
mod room;
pub(super) mod rules;
mod spare;
pub(super) mod summary;
pub(super) mod trash;
pub(super) mod update;
pub(super) mod uploads;
pub(super) mod versions;

use std::{sync::Arc, time::SystemTime};

use quick_cache::sync::Cache;
use uuid::Uuid;

use super::{
    commit::{Abort, Committer},
    content::Contents,
    past::{Moment, Past},
    settings::Settings,
    totals::{Meter, Pusher, Quotas},
    tree::{Lister, Location, Outlines, Preconditions, Resolver},
    txn::{Transactions, conflicts::Conflicts},
};
use crate::{
    Conditions, Path, Result,
    env::{Millis, millis},
    format::Retention,
};

/// What every operation works with.
pub(crate) struct Ops {
    pub committer: Arc<Committer>,
    pub resolver: Arc<Resolver>,
    pub contents: Arc<Contents>,
    pub lister: Arc<Lister>,
    pub pusher: Arc<Pusher>,
    quotas: Arc<Quotas>,
    outlines: Outlines,
    transactions: Transactions,
    /// By a file's id.
    append_locks: Cache<Uuid, Arc<tokio::sync::Mutex<()>>>,
    retention: Retention,
    upload_expiry: Millis,
}

impl Ops {
    pub fn new(
        committer: Arc<Committer>,
        resolver: Arc<Resolver>,
        pusher: Arc<Pusher>,
        settings: &Settings,
    ) -> Self {
        let lister = Arc::new(Lister::new(resolver.clone()));
        Self {
            contents: Arc::new(Contents::new(committer.clone(), settings)),
            outlines: Outlines::new(lister.clone()),
            lister,
            quotas: Arc::new(Quotas::new(pusher.clone())),
            pusher,
            transactions: Transactions::new(committer.clone(), resolver.clone()),
            append_locks: Cache::new(1024),
            retention: Retention {
                span: millis(settings.keep),
                versions: settings.keep_versions,
                ..Retention::default()
            },
            upload_expiry: millis(settings.upload_expiry),
            committer,
            resolver,
        }
    }

    fn now(&self) -> Millis {
        self.committer.now()
    }

    /// For what leaves the name at the hands of whoever sent `conditions`.
    fn retention_at(&self, at: &Location, conditions: &Conditions) -> Retention {
        // The root's metadata has a past only for backups.
        let usual = if at.path.is_root() { &Retention::default() } else { &self.retention };
        Retention { author: conditions.actor.name.clone(), ..at.dir.rules.retention(usual) }
    }

    fn past(&self, moment: Option<Moment>) -> Past {
        Past::new(&self.committer, &self.resolver, moment)
    }

    /// The first time at which `path` can be read.
    async fn horizon(&self, path: &Path) -> Result<Millis> {
        let span =
            self.resolver.nearest_directory(path).await?.rules.retention(&self.retention).span;
        Past::horizon(&self.resolver, span).await
    }

    /// A time that a caller gave, if the history of `path` reaches it.
    async fn time_for(&self, path: &Path, time: SystemTime) -> Result<Millis> {
        Past::time_within(time, self.horizon(path).await?, self.now(), path)
    }

    async fn past_at(&self, path: &Path, time: SystemTime) -> Result<Past> {
        Ok(self.past(Some(Moment::Time(self.time_for(path, time).await?))))
    }

    /// For a write that changes what the name counts for in a quota.
    fn meter<'a>(&'a self, at: &'a Location) -> Meter<'a> {
        Meter::new(&self.quotas, at)
    }

    /// For an operation on one path.
    fn preconditions(
        &self,
        conditions: &Arc<Conditions>,
        path: &Path,
    ) -> impl Future<Output = Result<Preconditions>> {
        Preconditions::load(&self.resolver, conditions, path, None)
    }

    fn conflicts(&self) -> Conflicts<'_> {
        Conflicts::new(&self.committer, &self.resolver)
    }

    async fn retry_on_conflict<T, F: Future<Output = Result<T, Abort>>>(
        &self,
        attempt: impl Fn() -> F,
    ) -> Result<T> {
        let mut conflicts = self.conflicts();
        loop {
            match attempt().await {
                Ok(value) => return Ok(value),
                Err(abort) => Box::pin(conflicts.wait_out(abort)).await?,
            }
        }
    }
}
