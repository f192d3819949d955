//! The one place where rights are enforced. Protocols get no other `Service`.

mod audit;
mod checks;
mod feed;
mod objects;
mod recheck;
mod rules;
mod shares;
mod sorted;
mod traversal;
mod undo;
mod uploads;
mod view;

use std::{sync::Arc, time::Duration};

use async_trait::async_trait;
use futures_util::{StreamExt, TryStreamExt, future::ready, stream, stream::BoxStream};
use uuid::Uuid;

use super::{Principal, Rights};
use crate::{
    Result,
    api::{
        AppendOptions, ByteStream, Conditions, CreateOptions, DeleteOptions, Entry, File,
        FileService, FolderRole, LIFECYCLE_ATTRIBUTE, ListOptions, Listing, Lock, LockFilter,
        LockOptions, Locks, MkdirOptions, OpenOptions, Patch, Path, Sealed, Service, Summary,
        TransferOptions, Undo, Version, Written,
    },
};

/// A file system as one caller may use it. It takes and gives the paths that the caller sees.
///
/// A denial depends on the grants alone, so it says nothing of what is stored.
#[derive(Clone)]
struct Authorized {
    files: Arc<dyn Service>,
    principal: Principal,
}

/// The file system as `principal` may use it.
pub(crate) fn authorize(principal: Principal) -> Result<Arc<dyn Service>> {
    Ok(Arc::new(Authorized { files: principal.access.store()?.clone(), principal }))
}

impl Sealed for Authorized {}

#[async_trait]
impl FileService for Authorized {
    async fn stat(&self, path: &Path) -> Result<Entry> {
        if !self.principal.caller.reaches(path) {
            return Err(self.denied(path, Rights::VIEW));
        }
        let entry = self.run_read(path, self.files.stat(&self.real_path(path))).await?;
        self.show_if_visible(entry).ok_or_else(|| self.denied(path, Rights::VIEW))
    }

    async fn open(&self, path: &Path, options: OpenOptions) -> Result<File> {
        if options.version.is_some() || options.at.is_some() {
            return self.open_past(path, options).await;
        } else if !self.view_or_traverse(path)? {
            let entry = self.stat_traversed(path).await?;
            return Ok(File { entry, content: Arc::new(|_| stream::empty().boxed()) });
        }
        let file = self.run_read(path, self.files.open(&self.real_path(path), options)).await?;
        Ok(self.show_file(file))
    }

    async fn create(
        &self,
        path: &Path,
        body: ByteStream,
        mut options: CreateOptions,
    ) -> Result<Written> {
        let rights = self.authorize_addition(path, &mut options.conditions)?;
        let body = self.recheck_after_body(body, path, rights);
        let written =
            self.run_write(path, self.files.create(&self.real_path(path), body, options)).await?;
        Ok(self.show_written(written))
    }

    async fn append(
        &self,
        path: &Path,
        body: ByteStream,
        mut options: AppendOptions,
    ) -> Result<Entry> {
        self.authorize_conditions(path, Rights::WRITE, &mut options.conditions)?;
        let body = self.recheck_after_body(body, path, Rights::WRITE);
        let target = self.real_path(path);
        Ok(self.show(self.run_write(path, self.files.append(&target, body, options)).await?))
    }

    async fn list(&self, path: &Path, mut options: ListOptions) -> Result<Listing> {
        if options.version.is_some() || options.at.is_some() {
            return self.list_past(path, options).await;
        }
        if !self.may(path, Rights::VIEW) {
            // A folder for uploads lists as empty, or no WebDAV client could mount it.
            let folder = self.stat(path).await?;
            return Ok(Listing { folder, entries: self.list_traversed(path, options) });
        }
        options.after = options.after.map(|after| self.real_path(&after).into_owned());
        let listing = self.run_read(path, self.files.list(&self.real_path(path), options)).await?;
        let entries = self.show_all(path, listing.entries);
        Ok(Listing { folder: self.show(listing.folder), entries })
    }

    async fn summary(&self, path: &Path) -> Result<Summary> {
        if self.view_or_traverse(path)? {
            return self.run_read(path, self.files.summary(&self.real_path(path))).await;
        }
        self.stat_traversed(path).await?;
        self.sum_traversed(path).await
    }

    async fn mkdir(&self, path: &Path, mut options: MkdirOptions) -> Result<Entry> {
        self.authorize_addition(path, &mut options.conditions)?;
        Ok(self.show(self.run_write(path, self.files.mkdir(&self.real_path(path), options)).await?))
    }

    async fn rename(&self, from: &Path, to: &Path, options: TransferOptions) -> Result<Written> {
        let ends = (self.real_path(from), self.real_path(to));
        self.require_no_escape(from).await?;
        let rename = |options| self.files.rename(&ends.0, &ends.1, options);
        self.transfer(from, Rights::WRITE, to, options, rename).await
    }

    async fn copy(&self, from: &Path, to: &Path, options: TransferOptions) -> Result<Written> {
        let ends = (self.real_path(from), self.real_path(to));
        let copy = |options| self.files.copy(&ends.0, &ends.1, options);
        self.transfer(from, Rights::VIEW, to, options, copy).await
    }

    async fn delete(&self, path: &Path, mut options: DeleteOptions) -> Result<()> {
        let rights = if options.purge { Rights::ADMIN } else { Rights::WRITE };
        self.authorize_conditions(path, rights, &mut options.conditions)?;
        if options.purge {
            options.conditions.actor.scope = self.principal.caller.grants.scope(rights);
        }
        self.require_no_escape(path).await?;
        self.run_write(path, self.files.delete(&self.real_path(path), options)).await
    }

    async fn update(&self, path: &Path, mut patch: Patch) -> Result<Entry> {
        self.authorize_addition(path, &mut patch.conditions)?;
        // The sweeper may take an implied folder away.
        if patch.role == Some(FolderRole::Implied) {
            self.require_no_escape(path).await?;
        }
        // Guests go by one name, so that a lock is theirs does not make it this one's.
        patch.token_optional &= self.is_identified();
        let own = |group: &String| self.principal.caller.groups.contains(group);
        // Every member is named, so that a new one cannot go without a decision on its right.
        #[rustfmt::skip]
        let Patch {
            owner, group, rules, conditions: _, hidden: _, modified: _, created: _, content_type: _,
            clear_attributes: _, attributes, role: _, properties: _, token_optional: _,
        } = &patch;
        match (owner, group) {
            _ if !rules.is_empty() || attributes.contains_key(LIFECYCLE_ATTRIBUTE) => {
                self.require(path, Rights::ADMIN)?
            }
            (None, None) => {}
            (None, Some(Some(group))) if own(group) => self.require(path, Rights::WRITE)?,
            _ => self.require(path, Rights::ADMIN)?,
        }
        Ok(self.show(self.run_write(path, self.files.update(&self.real_path(path), patch)).await?))
    }

    async fn versions(&self, path: &Path) -> Result<Vec<Version>> {
        let mut versions = self.history(path).await?;
        versions.retain(|version| !version.is_predecessor);
        Ok(versions)
    }

    async fn deleted(
        &self,
        path: &Path,
        options: ListOptions,
    ) -> Result<BoxStream<'static, Result<Version>>> {
        if !self.may(path, Rights::READ) {
            if self.principal.caller.link.is_some() || self.view_or_traverse(path)? {
                return Err(self.denied(path, Rights::READ));
            }
            self.stat_traversed(path).await?;
        }
        let this = self.clone();
        let readable = move |version: &Version| ready(this.may_see_past(&version.entry));
        Ok(self
            .run_read(path, self.files.deleted(path, options))
            .await?
            .try_filter(readable)
            .boxed())
    }

    async fn restore(&self, path: &Path, version: &str, conditions: Conditions) -> Result<Written> {
        self.restore_to(path, version, path, conditions).await
    }

    async fn ready(&self) -> Result<()> {
        self.files.ready().await
    }
}

#[async_trait]
impl Locks for Authorized {
    async fn lock(&self, path: &Path, mut options: LockOptions) -> Result<(Lock, Written)> {
        self.authorize_addition(path, &mut options.conditions)?;
        let (lock, written) =
            self.run_write(path, self.files.lock(&self.real_path(path), options)).await?;
        Ok((self.show_own_lock(lock), self.show_written(written)))
    }

    async fn refresh_lock(
        &self,
        path: &Path,
        timeout: Option<Duration>,
        mut conditions: Conditions,
    ) -> Result<Lock> {
        self.authorize_addition(path, &mut conditions)?;
        let target = self.real_path(path);
        let lock =
            self.run_write(path, self.files.refresh_lock(&target, timeout, conditions)).await?;
        Ok(self.show_own_lock(lock))
    }

    async fn unlock(&self, path: &Path, token: Uuid, mut conditions: Conditions) -> Result<()> {
        self.authorize_addition(path, &mut conditions)?;
        conditions.actor.breaks_locks_from =
            self.principal.caller.grants.highest_depth(path, Rights::ADMIN);
        self.run_write(path, self.files.unlock(&self.real_path(path), token, conditions)).await
    }

    async fn check(&self, path: &Path, mut conditions: Conditions) -> Result<()> {
        if !self.may(path, Rights::VIEW) {
            // Its ETag and its times are not the caller's to test.
            return self.stat(path).await.map(drop);
        }
        self.authorize_conditions(path, Rights::VIEW, &mut conditions)?;
        self.run_read(path, self.files.check(&self.real_path(path), conditions)).await
    }

    /// The caller's own, and those that it may break.
    async fn locks(
        &self,
        path: &Path,
        is_wanted: LockFilter<'_>,
        limit: usize,
    ) -> Result<Vec<Lock>> {
        self.require_user()?;
        let is_shown = |lock: &Lock| {
            let is_own = lock.user == self.principal.caller.identity;
            self.may(&lock.root, if is_own { Rights::UPLOAD } else { Rights::ADMIN })
                && is_wanted(lock)
        };
        self.files.locks(path, &is_shown, limit).await
    }
}
