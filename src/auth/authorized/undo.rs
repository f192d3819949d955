//! The past, for those who may read the place where it lay.

use std::{sync::Arc, time::SystemTime};

use async_trait::async_trait;
use futures_util::{StreamExt, stream};
use uuid::Uuid;

use super::Authorized;
use crate::{
    Conditions, Entry, Error, ErrorKind, File, ListOptions, Listing, OpenOptions, Path, Result,
    Tags, Version, Written,
    api::{
        Actor, BackupPage, Backups, Rewind, RewindOptions, Timeline, Undo,
        time::{rfc3339, system_time},
    },
    auth::Rights,
};

impl Authorized {
    pub(super) fn may_see_past(&self, entry: &Entry) -> bool {
        entry.place.iter().chain([&entry.path]).all(|path| self.was_theirs(path, entry.until))
    }

    /// Whether the caller may read what lay at `path` until then.
    pub(super) fn was_theirs(&self, path: &Path, until: Option<u64>) -> bool {
        let since = self.principal.caller.grants.past_since(path);
        since.is_some_and(|since| since == 0 || until.is_none_or(|until| until > since))
    }

    /// A home's past is its user's only since they have it, and a share's since it was made.
    pub(super) fn require_time_visible(&self, path: &Path, time: Option<SystemTime>) -> Result<()> {
        match (time, self.past_since(path)) {
            (Some(time), Some(since)) if time < since => {
                let message =
                    format!("for you, the history of {path} begins at {}", rfc3339(since));
                Err(Error::new(ErrorKind::HistoryExpired, message))
            }
            _ => Ok(()),
        }
    }

    fn past_since(&self, path: &Path) -> Option<SystemTime> {
        let since = self.principal.caller.grants.past_since(path).filter(|&since| since > 0)?;
        Some(system_time(since))
    }

    /// A version that the caller may not see is as good as none.
    fn require_past_visible(&self, entry: &Entry) -> Result<()> {
        let missing =
            || Error::new(ErrorKind::NotFound, format!("{} has no such version", entry.path));
        self.may_see_past(entry).then_some(()).ok_or_else(missing)
    }

    /// Whether the caller may only pass through `path` on the way to a grant.
    fn traverses_past(&self, path: &Path, is_version: bool) -> Result<bool> {
        let caller = &self.principal.caller;
        match self.require(path, Rights::READ) {
            Err(_) if !is_version && caller.link.is_none() && caller.can_traverse(path) => Ok(true),
            outcome => outcome.map(|()| false),
        }
    }

    pub(super) async fn open_past(&self, path: &Path, options: OpenOptions) -> Result<File> {
        let traverses = self.traverses_past(path, options.version.is_some())?;
        self.require_time_visible(path, options.at)?;
        let file = self.run_read(path, self.files.open(path, options)).await?;
        if !traverses {
            return self.require_past_visible(&file.entry).map(|()| self.show_file(file));
        }
        let entry = Some(file.entry)
            .filter(|it| it.directory)
            .ok_or_else(|| self.denied(path, Rights::READ))?;
        Ok(File {
            entry: Entry::bare_folder(entry.path),
            content: Arc::new(|_| stream::empty().boxed()),
        })
    }

    pub(super) async fn list_past(&self, path: &Path, options: ListOptions) -> Result<Listing> {
        if self.traverses_past(path, options.version.is_some())? {
            let folder =
                self.open_past(path, OpenOptions { at: options.at, version: None }).await?.entry;
            return Ok(Listing { folder, entries: self.list_traversed(path, options) });
        }
        self.require_time_visible(path, options.at)?;
        let Listing { folder, entries } =
            self.run_read(path, self.files.list(path, options)).await?;
        self.require_past_visible(&folder)?;
        Ok(Listing { folder: self.show(folder), entries: self.show_all(path, entries) })
    }

    fn require_all(&self) -> Result<()> {
        self.require(&Path::root(), Rights::ADMIN)
    }
}

#[async_trait]
impl Undo for Authorized {
    async fn history(&self, path: &Path) -> Result<Vec<Version>> {
        self.require(path, Rights::READ)?;
        let mut versions = self.run_read(path, self.files.history(path)).await?;
        versions.retain(|version| self.may_see_past(&version.entry));
        Ok(versions)
    }

    async fn restore_to(
        &self,
        path: &Path,
        version: &str,
        to: &Path,
        mut conditions: Conditions,
    ) -> Result<Written> {
        self.require(path, if to == path { Rights::WRITE } else { Rights::READ })?;
        let rights = if self.may(to, Rights::WRITE) { Rights::WRITE } else { Rights::UPLOAD };
        self.authorize_conditions(to, rights, &mut conditions)?;
        if rights == Rights::UPLOAD {
            conditions = Conditions {
                if_none_match: Some(Tags::Any),
                actor: conditions.actor,
                ..<_>::default()
            };
        }
        if self.principal.caller.grants.past_since(&Path::root()) != Some(0) {
            self.open_past(path, OpenOptions { version: Some(version.to_owned()), at: None })
                .await?;
        }
        let written =
            self.run_write(to, self.files.restore_to(path, version, to, conditions)).await?;
        Ok(self.show_written(written))
    }

    async fn empty_trash(&self, path: &Path, mut conditions: Conditions) -> Result<()> {
        self.authorize_conditions(path, Rights::ADMIN, &mut conditions)?;
        conditions.actor.scope = self.principal.caller.grants.scope(Rights::ADMIN);
        self.run_write(path, self.files.empty_trash(path, conditions)).await
    }

    async fn timeline(&self, path: &Path) -> Result<Timeline> {
        self.require(path, Rights::READ)?;
        let mut timeline = self.run_read(path, self.files.timeline(path)).await?;
        if let Some(since) = self.past_since(path) {
            timeline.since = timeline.since.max(since);
            timeline.changes.retain(|change| change.time > since);
        }
        Ok(timeline)
    }

    async fn rewind(&self, path: &Path, mut options: RewindOptions) -> Result<Rewind> {
        self.authorize_conditions(path, Rights::WRITE, &mut options.conditions)?;
        self.require_time_visible(path, Some(options.to))?;
        options.conditions.actor.scope = self.principal.caller.grants.scope(Rights::WRITE);
        self.run_write(path, self.files.rewind(path, options)).await
    }

    async fn rewind_job(&self, id: Uuid) -> Result<Option<Rewind>> {
        let is_visible = |rewind: &Rewind| {
            let since = self.principal.caller.grants.past_since(&rewind.path);
            since.is_some_and(|since| since <= rewind.to)
        };
        Ok(self.files.rewind_job(id).await?.filter(is_visible))
    }
}

#[async_trait]
impl Backups for Authorized {
    async fn begin_backup(&self, _: Actor) -> Result<u64> {
        self.require_all()?;
        self.files.begin_backup(self.principal.actor()).await
    }

    async fn renew_backup(&self, backup: u64) -> Result<()> {
        self.require_all()?;
        self.files.renew_backup(backup).await
    }

    async fn end_backup(&self, backup: u64) -> Result<()> {
        self.require_all()?;
        self.files.end_backup(backup).await
    }

    async fn backup_page(&self, backup: u64, after: Option<&str>) -> Result<BackupPage> {
        self.require_all()?;
        self.files.backup_page(backup, after).await
    }

    async fn backup_file(&self, backup: u64, directory: Uuid, name: &str) -> Result<File> {
        self.require_all()?;
        Ok(self.show_file(self.files.backup_file(backup, directory, name).await?))
    }
}
