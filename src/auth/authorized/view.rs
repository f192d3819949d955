//! What the caller is shown: of entries, of locks, and through a link of paths and errors.

use std::{borrow::Cow, sync::Arc};

use futures_util::{StreamExt, TryStreamExt, stream::BoxStream};
use uuid::Uuid;

use super::Authorized;
use crate::{
    Entry, Error, ErrorKind, File, Path, Result, Rules, Tree, Written,
    api::Lock,
    auth::{
        Rights,
        links::{is_bound, no_such_link, without_paths},
    },
};

/// How many entries of a listing go between two readings of the clock.
const ENTRIES_PER_CLOCK_READ: u32 = 32;
/// A file up to this size is with its client before a second check could stop it.
const UNWATCHED_BYTES: u64 = 64 << 10;

impl Authorized {
    /// Where a path of the caller's is in the file system.
    pub(super) fn real_path<'a>(&self, path: &'a Path) -> Cow<'a, Path> {
        match &self.principal.caller.link {
            Some(link) => Cow::Owned(link.root.followed_by(path)),
            None => Cow::Borrowed(path),
        }
    }

    pub(super) fn visible_path(&self, path: Path) -> Path {
        match &self.principal.caller.link {
            Some(link) => path.below(link.root.depth()),
            None => path,
        }
    }

    fn mask_error(&self, error: Error, path: &Path) -> Error {
        if error.full_folder().is_some_and(|folder| !self.may_see_quota(folder)) {
            let message = format!("a quota leaves no room for {path}; nothing was changed");
            return Error::new(ErrorKind::QuotaExceeded, message);
        }
        if self.principal.caller.link.is_some() { without_paths(error, path) } else { error }
    }

    /// Rechecks the caller's rights first, and keeps out of an error what is not the caller's to know.
    pub(super) async fn run_write<T>(
        &self,
        path: &Path,
        call: impl Future<Output = Result<T>>,
    ) -> Result<T> {
        self.require_rights_kept(path, Rights::ADMIN).await?;
        call.await.map_err(|error| self.mask_error(error, path))
    }

    /// A link's entry was there before the read. If it is there after it, the read saw no successor.
    pub(super) async fn run_read<T>(
        &self,
        path: &Path,
        call: impl Future<Output = Result<T>>,
    ) -> Result<T> {
        self.require_rights_kept(path, Rights::VIEW).await?;
        let found = call.await.map_err(|error| self.mask_error(error, path));
        match &self.principal.caller.link {
            Some(link) if !is_bound(&link.share, &*self.files).await? => Err(no_such_link()),
            _ => found,
        }
    }

    /// As much of an entry as the caller may see, whatever its rights there.
    pub(super) fn show_if_visible(&self, entry: Entry) -> Option<Entry> {
        let entry = self.show(entry);
        // Guests can be mistaken for each other, so they see a file only while they are still writing it.
        let own = self.was_added_by_caller(&entry)
            && (self.principal.caller.user().is_some() || !entry.read_only);
        if own || self.may(&entry.path, Rights::VIEW) {
            return Some(entry);
        }
        let leads_to_grant = self.principal.caller.reaches(&entry.path);
        (entry.directory && leads_to_grant).then(|| Entry::bare_folder(entry.path))
    }

    /// For an entry that the caller may see whole.
    pub(super) fn show(&self, mut entry: Entry) -> Entry {
        let caller = &self.principal.caller;
        entry.path = self.visible_path(entry.path);
        if caller.link.is_some() {
            (entry.owner, entry.group, entry.modified_by) = (None, None, None);
            entry.locks.retain(|lock| lock.user == caller.identity);
        }
        for lock in &mut entry.locks {
            lock.root = self.visible_path(std::mem::take(&mut lock.root));
            // An administrator needs the token to break the lock.
            if lock.user != caller.identity && !self.may(&lock.root, Rights::ADMIN) {
                lock.token = Uuid::nil();
            }
        }
        let rights = caller.rights(&entry.path);
        if !rights.include(Rights::READ) {
            entry.rules = Rules::default();
            // A link shows only what is there now.
            let tree = entry.tree.filter(|_| rights.include(Rights::VIEW));
            entry.tree = tree.map(|tree| Tree { history_bytes: 0, ..tree });
        }
        let unfinished =
            entry.size == 0 || entry.locks.iter().any(|lock| lock.user == caller.identity);
        entry.read_only =
            !(rights.include(Rights::WRITE) || unfinished && self.was_added_by_caller(&entry));
        entry
    }

    fn was_added_by_caller(&self, entry: &Entry) -> bool {
        entry.added_by.is_some()
            && entry.added_by
                == self.principal.guest_id().or_else(|| self.principal.caller.identity.clone())
            && self.may(&entry.path, Rights::UPLOAD)
    }

    pub(super) fn show_all(
        &self,
        folder: &Path,
        entries: BoxStream<'static, Result<Entry>>,
    ) -> BoxStream<'static, Result<Entry>> {
        let entries = self.while_viewable(folder, ENTRIES_PER_CLOCK_READ, entries);
        let (this, folder) = (self.clone(), folder.clone());
        let show = move |entry: Result<Entry>| {
            entry.map(|entry| this.show(entry)).map_err(|error| this.mask_error(error, &folder))
        };
        entries.map(show).boxed()
    }

    pub(super) fn show_file(&self, File { entry, content }: File) -> File {
        let entry = self.show(entry);
        if self.principal.caller.link.is_none() && entry.size <= UNWATCHED_BYTES {
            return File { entry, content };
        }
        let (this, path) = (self.clone(), entry.path.clone());
        let content = Arc::new(move |range| {
            let (this, path) = (this.clone(), path.clone());
            let chunks = this.while_viewable(&path, 1, content(range));
            chunks.map_err(move |error| this.mask_error(error, &path)).boxed()
        });
        File { entry, content }
    }

    pub(super) fn show_written(&self, written: Written) -> Written {
        Written { entry: self.show(written.entry), ..written }
    }

    pub(super) fn show_own_lock(&self, lock: Lock) -> Lock {
        Lock { root: self.visible_path(lock.root), ..lock }
    }
}
