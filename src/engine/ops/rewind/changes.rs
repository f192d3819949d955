//! The changes that a rewind makes to one name. In a dry run, it only tells what they would be.

use std::sync::{
    Arc,
    atomic::{AtomicBool, Ordering},
};

use uuid::Uuid;

use crate::{
    Conditions, DeleteOptions, Error, ErrorKind, MkdirOptions, Path, Result, Tags, TransferOptions,
    api::{Actor, MissReason, Name, Op, Scope, StateList},
    engine::{
        commit::Abort,
        ops::{Ops, delete, mkdir, rename, restore},
        past::{Moment, Past, PastEntry, Places},
        tree::{LockScope, dentries, edit, errors::parent_missing, inodes},
    },
    env::Millis,
    format::{DentryRef, Disposal, History, Inode, LivesOn, StoredRewind, decode},
};

/// A file is followed through this many moves, and else restored from the version that it left.
const MAX_MOVES: usize = 16;

/// What a path held at the time, and holds now.
pub(super) struct Sides {
    pub path: Path,
    pub then: Option<PastEntry>,
    /// Of the name in the directory that the path led to then.
    pub then_history: Option<History>,
    pub live: Option<Inode>,
    /// What it held when the rewind began is gone.
    pub was_removed: bool,
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Outcome {
    Same,
    Restored,
    Removed,
    Missed(MissReason),
}

pub(super) struct Changes<'a> {
    ops: &'a Ops,
    past: Past,
    top: Path,
    to: Millis,
    began: Moment,
    dry_run: bool,
    scope: Scope,
    actor: Actor,
}

impl<'a> Changes<'a> {
    pub fn new(
        ops: &'a Ops,
        past: Past,
        StoredRewind { rewind, era, scope, token, .. }: &StoredRewind,
    ) -> Self {
        let (top, to, dry_run) = (rewind.path.clone(), rewind.to, rewind.dry_run);
        let actor = Actor { name: rewind.user.clone(), token: *token, ..Actor::default() };
        Self { ops, past, top, to, began: Moment::Era(*era), dry_run, scope: scope.clone(), actor }
    }

    /// So the file keeps its id, its links and its versions. If it cannot, it is restored later.
    pub async fn move_file_back(&self, sides: &Sides) -> Result<()> {
        let Some(then) = sides.then.as_ref().filter(|then| then.is_readable()) else {
            return Ok(());
        };
        let stays = |live: &Inode| {
            live.is_directory()
                || live.id == then.inode.id
                || is_same(live, &then.inode)
                || self.is_fresh(live)
        };
        if !sides.live.as_ref().is_some_and(stays)
            && let Some((from, file)) = self.follow(then, sides.then_history.as_ref()).await?
            && !self.is_fresh(&file)
        {
            self.move_back(&from, &file, &sides.path, sides.live.as_ref()).await?;
        }
        Ok(())
    }

    pub async fn remove_file(
        &self,
        Sides { path, then, live, was_removed, .. }: &Sides,
    ) -> Result<Outcome> {
        Ok(match live {
            None if then.is_none() && *was_removed => Outcome::Removed,
            Some(live) if then.is_none() && self.is_fresh(live) => {
                Outcome::Missed(MissReason::Changed)
            }
            Some(live) if then.is_none() => {
                self.delete(path, live).await?.unwrap_or(Outcome::Removed)
            }
            _ => Outcome::Same,
        })
    }

    pub async fn restore_file(&self, Sides { path, then, live, .. }: &Sides) -> Result<Outcome> {
        let Some(then) = then else { return Ok(Outcome::Same) };
        let done =
            if then.exact { Outcome::Restored } else { Outcome::Missed(MissReason::Inexact) };
        // Its last change was a move back, to which a change of content is still to come.
        let has_returned = |live: &Inode| {
            live.id == then.inode.id
                && live.previous.as_ref().is_some_and(|it| it.left == Some(live.since.time))
        };
        Ok(match live {
            _ if !then.is_readable() && then.exact => Outcome::Missed(MissReason::Damaged),
            _ if !then.is_readable() => Outcome::Missed(MissReason::Lost),
            Some(live) if is_same(live, &then.inode) && (self.is_fresh(live) || !then.exact) => {
                done
            }
            Some(live) if is_same(live, &then.inode) => Outcome::Same,
            Some(live) if self.is_fresh(live) && !has_returned(live) => {
                Outcome::Missed(MissReason::Changed)
            }
            _ => self.bring_back(path, then, live.as_ref()).await?.unwrap_or(done),
        })
    }

    /// Returns the directory that the path leads to afterwards. In a dry run that is none for a
    /// folder which would be made anew.
    pub async fn restore_folder(
        &self,
        sides: &Sides,
        then: &PastEntry,
    ) -> Result<(Option<Uuid>, Outcome)> {
        let path = &sides.path;
        match &sides.live {
            Some(live) if live.is_directory() && live.is_labelled_as(&then.inode) => {
                return Ok((
                    Some(live.id),
                    if self.is_fresh(live) { Outcome::Restored } else { Outcome::Same },
                ));
            }
            Some(live) if live.is_directory() => {
                return Ok((
                    Some(live.id),
                    self.relabel(path, then).await?.unwrap_or(Outcome::Restored),
                ));
            }
            Some(file) if self.is_fresh(file) => {
                return Ok((None, Outcome::Missed(MissReason::Changed)));
            }
            Some(file) => {
                if let Some(missed) = self.delete(path, file).await? {
                    return Ok((None, missed));
                }
            }
            None => {}
        }
        let id = then.inode.id;
        if let Some((from, folder)) = self.movable_folder(id).await?
            && self.move_back(&from, &folder, path, None).await?
        {
            return Ok((Some(id), Outcome::Restored));
        }
        if let Some(deleted) = self.deleted_here(then, path).await?
            && self.bring_back(path, &deleted, None).await?.is_none()
        {
            return Ok((Some(id), Outcome::Restored));
        }
        if self.dry_run {
            return Ok((None, Outcome::Restored));
        }
        let options =
            MkdirOptions { conditions: self.conditions(None), parents: false, ..<_>::default() };
        match mkdir::mkdir(self.ops, path, options).await {
            Ok(made) => {
                Ok((Some(made.id), self.relabel(path, then).await?.unwrap_or(Outcome::Restored)))
            }
            Err(error) => Ok((None, missed(Err::<(), _>(error))?.unwrap_or(Outcome::Same))),
        }
    }

    /// The directory of a folder that is newer, and is to be emptied.
    pub async fn folder_to_remove(
        &self,
        Sides { then, live, .. }: &Sides,
    ) -> Result<(Option<Uuid>, Outcome)> {
        let is_known = then.as_ref().is_none_or(PastEntry::is_readable);
        let Some(live) = live.as_ref().filter(|live| live.is_directory() && is_known) else {
            return Ok((None, Outcome::Same));
        };
        if self.is_fresh(live) {
            return Ok((None, Outcome::Missed(MissReason::Changed)));
        }
        if self.dry_run && live.previous.is_some() && self.would_move_back(live.id).await? {
            return Ok((None, Outcome::Removed));
        }
        Ok((Some(live.id), Outcome::Same))
    }

    /// What keeps a folder from being empty has been counted.
    pub async fn remove_if_empty(&self, path: &Path) -> Result<Outcome> {
        if self.dry_run {
            return Ok(Outcome::Removed);
        }
        let conditions = Conditions { actor: self.actor.clone(), ..Conditions::default() };
        let options = DeleteOptions { conditions, only_if_empty: true, ..DeleteOptions::default() };
        match delete::delete(self.ops, path, options).await {
            Err(error) if error.kind() == ErrorKind::NotEmpty => Ok(Outcome::Same),
            outcome => Ok(missed(outcome)?.unwrap_or(Outcome::Removed)),
        }
    }

    /// Whether it was written after the rewind began.
    fn is_fresh(&self, inode: &Inode) -> bool {
        !self.began.follows(inode.since)
    }

    /// That the name still holds what it was seen to.
    fn conditions(&self, seen: Option<&Inode>) -> Conditions {
        let tag = |it: &Inode| if it.is_directory() { it.id.to_string() } else { it.etag() };
        Conditions {
            if_match: seen.map(|seen| Tags::OneOf(vec![tag(seen)])),
            if_none_match: seen.is_none().then_some(Tags::Any),
            actor: self.actor.clone(),
            ..Conditions::default()
        }
    }

    /// Where a file is now, by the versions that its moves have left.
    async fn follow(
        &self,
        then: &PastEntry,
        history: Option<&History>,
    ) -> Result<Option<(Path, Inode)>> {
        let moved = |history: &History, since: Millis| {
            history.versions.iter().find_map(|it| match &it.lives_on {
                Some(LivesOn::Moved(to)) if it.retired >= since => Some((to.clone(), it.retired)),
                _ => None,
            })
        };
        let mut next = match then.version {
            Some(_) => history.and_then(|history| moved(history, self.to + 1)),
            // It has stayed in a folder that could not come back.
            None => Some((then.dentry.clone(), self.to)),
        };
        for _ in 0..MAX_MOVES {
            let Some((DentryRef { directory, name }, since)) = next else { break };
            let named = self.ops.past(None).name(directory, &name).await?;
            if let Some(file) = named.live.filter(|live| live.id == then.inode.id) {
                let (dir, name) = (self.ops.resolver.find(directory).await?, Name::stored(&name)?);
                return Ok(dir.map(|dir| (dir.path.child(name), file)));
            }
            next = moved(&named.history, since);
        }
        Ok(None)
    }

    /// Unless it has taken the place of another folder here, for which it then stands.
    async fn movable_folder(&self, id: Uuid) -> Result<Option<(Path, Inode)>> {
        let Some(dir) = self.ops.resolver.find(id).await? else { return Ok(None) };
        let stands_in =
            dir.path.starts_with(&self.top) && self.folder_then(&dir.path).await?.is_some();
        let folder = self.ops.resolver.lookup(&dir.path).await?.and_then(|(_, inode)| inode);
        Ok(folder
            .filter(|it| it.id == id && !stands_in && !self.is_fresh(it))
            .map(|it| (dir.path.clone(), it)))
    }

    async fn would_move_back(&self, id: Uuid) -> Result<bool> {
        let places = Places::new(&self.ops.committer.reader);
        let Some(dentry) = places.parent(id, self.to).await? else { return Ok(false) };
        let then = places.of(&dentry, self.to).await?;
        let is_free = self.ops.resolver.directory(&then).await?.is_none();
        Ok(is_free && then.starts_with(&self.top) && self.folder_then(&then).await? == Some(id))
    }

    async fn folder_then(&self, path: &Path) -> Result<Option<Uuid>> {
        match self.past.lookup(path).await {
            Ok(then) => Ok(then.inode.is_directory().then_some(then.inode.id)),
            Err(error) if error.kind() == ErrorKind::Unavailable => Err(error),
            Err(_) => Ok(None),
        }
    }

    /// The version that has a folder's directory, if it is in this path's own trash.
    async fn deleted_here(&self, then: &PastEntry, path: &Path) -> Result<Option<PastEntry>> {
        let at = self.ops.resolver.locate(path).await?;
        if !self.dry_run && at.is_none_or(|at| at.dentry_ref() != then.dentry) {
            return Ok(None);
        }
        let history =
            self.ops.past(None).name(then.dentry.directory, &then.dentry.name).await?.history;
        let version = history.versions.into_iter().find(|it| it.directory() == Some(then.inode.id));
        let Some(version) = version else { return Ok(None) };
        let row = self.ops.committer.reader.row(then.dentry.directory, version.key()).await?;
        let inode = row.and_then(|row| decode(&row).ok());
        Ok(inode.map(|inode| PastEntry { inode, version: Some(version), ..then.clone() }))
    }

    async fn move_back(
        &self,
        from: &Path,
        moved: &Inode,
        to: &Path,
        there: Option<&Inode>,
    ) -> Result<bool> {
        let may_write = from.parent().is_some_and(|parent| self.scope.covers(&parent));
        if !may_write || self.dry_run {
            return Ok(may_write);
        }
        let mut conditions = self.conditions(Some(moved));
        conditions.lists.extend(there.map(|it| StateList::of_etag(to, &it.etag())));
        let options = TransferOptions {
            conditions,
            overwrite: there.is_some(),
            ..TransferOptions::default()
        };
        Ok(missed(Box::pin(rename::rename(self.ops, from, to, options)).await)?.is_none())
    }

    // Each of these returns the miss, if it was refused.

    async fn delete(&self, path: &Path, live: &Inode) -> Result<Option<Outcome>> {
        if self.dry_run {
            return self.foresee(path, Some(live)).await;
        }
        let options =
            DeleteOptions { conditions: self.conditions(Some(live)), ..DeleteOptions::default() };
        missed(Box::pin(delete::delete(self.ops, path, options)).await)
    }

    async fn bring_back(
        &self,
        path: &Path,
        then: &PastEntry,
        live: Option<&Inode>,
    ) -> Result<Option<Outcome>> {
        if self.dry_run {
            return self.foresee(path, live).await;
        }
        let conditions = Arc::new(self.conditions(live));
        let is_first = AtomicBool::new(true);
        let restored = self.ops.retry_on_conflict(|| async {
            let at = self.ops.resolver.locate(path).await?.ok_or_else(|| parent_missing(path))?;
            if is_first.swap(false, Ordering::Relaxed) {
                return restore::bring_back(self.ops, then, &at, &conditions).await;
            }
            // Its version may have been restored, thinned or purged.
            let again = match then.inode.is_directory() {
                true => self.deleted_here(then, path).await?,
                false => self.past.name(then.dentry.directory, &then.dentry.name).await?.then,
            };
            let again = again.filter(|it| it.is_readable() && it.inode.etag == then.inode.etag);
            let lost = || Error::new(ErrorKind::HistoryExpired, "its version is gone");
            restore::bring_back(self.ops, &again.ok_or_else(lost)?, &at, &conditions).await
        });
        missed(Box::pin(restored).await)
    }

    async fn relabel(&self, path: &Path, then: &PastEntry) -> Result<Option<Outcome>> {
        if self.dry_run {
            return Ok(None);
        }
        let conditions =
            Arc::new(Conditions { actor: self.actor.clone(), ..Conditions::default() });
        let relabelled = self.ops.retry_on_conflict(|| async {
            let (at, _) = self.ops.resolver.lookup_existing(path).await?;
            let (checks, labels) =
                (self.ops.preconditions(&conditions, path).await?, then.inode.clone());
            let disposal = Disposal::Amended(self.ops.retention_at(&at, &conditions));
            edit::dentry(&self.ops.committer, &at, move |draft, at| {
                let old = dentries::inode_for_write(draft, at.name())?.filter(Inode::is_directory);
                let mut folder =
                    old.clone().ok_or_else(|| Abort::from(parent_missing(&at.path)))?;
                checks.check(at, Some(&folder), LockScope::Entry, draft.now)?;
                folder.take_labels_of(&labels);
                let event = at.event(Op::Update, &checks.conditions.actor, &folder);
                draft.record(event.with("metadata", true));
                dentries::replace(draft, at.name(), old, Some(folder), disposal.clone())
            })
            .await
        });
        missed(Box::pin(relabelled).await)
    }

    /// A dry run knows of locks, but not of quotas.
    async fn foresee(&self, path: &Path, live: Option<&Inode>) -> Result<Option<Outcome>> {
        let dir = self.ops.resolver.nearest_directory(&path.parent().unwrap_or_default()).await?;
        let locks = inodes::locks_in_force(&dir.locks, path, live, self.ops.now());
        Ok((!locks.is_empty()).then_some(Outcome::Missed(MissReason::Locked)))
    }
}

fn is_same(live: &Inode, then: &Inode) -> bool {
    (live.etag, live.modified, &live.name) == (then.etag, then.modified, &then.name)
        && live.is_labelled_as(then)
}

fn missed<T>(outcome: Result<T>) -> Result<Option<Outcome>> {
    let Err(error) = outcome else { return Ok(None) };
    Ok(Some(Outcome::Missed(match error.kind() {
        ErrorKind::Locked => MissReason::Locked,
        ErrorKind::QuotaExceeded => MissReason::Quota,
        ErrorKind::Corrupt => MissReason::Damaged,
        ErrorKind::HistoryExpired => MissReason::Lost,
        ErrorKind::Unavailable | ErrorKind::StorageFull | ErrorKind::Configuration => {
            return Err(error);
        }
        _ => MissReason::Changed,
    })))
}
