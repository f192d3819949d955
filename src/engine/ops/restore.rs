//! Bringing an earlier state back. Its version stays, so that the past can still be read.

use std::sync::Arc;

use bytes::Bytes;

use super::{
    Ops,
    copy_tree::{self, Origin, Original},
    folders, mkdir,
    room::Room,
    versions,
};
use crate::{
    Conditions, Error, ErrorKind, Path, Result, Written,
    api::{Name, Op},
    engine::{
        commit::{Abort, Draft},
        past::PastEntry,
        tree::{Location, LockScope, Placed, Preconditions, dentries, history, inodes, resources},
        txn::claims::{self, ClaimGuard},
    },
    format::{ClaimRef, Disposal, FormerPlace, Inode, Resource, Retention, VersionRef},
};

/// `to` may be `path` itself.
pub(crate) async fn restore(
    ops: &Ops,
    path: &Path,
    id: &str,
    to: &Path,
    conditions: Conditions,
) -> Result<Written> {
    let conditions = Arc::new(conditions);
    ops.retry_on_conflict(|| async {
        // First, or a folder that is purged meanwhile would be made anew for what it held.
        let at = ops.resolver.locate(to).await?;
        let (entry, _) = versions::lookup(ops, path, id).await?;
        let at = match at {
            Some(at) => at,
            // The folders above a part of a deleted folder come back with it.
            None => mkdir::locate(ops, to, to == path, &conditions).await?,
        };
        bring_back(ops, &entry, &at, &conditions).await
    })
    .await
}

/// One attempt. A file that is there becomes a version in turn.
pub(super) async fn bring_back(
    ops: &Ops,
    entry: &PastEntry,
    at: &Location,
    conditions: &Arc<Conditions>,
) -> Result<Written, Abort> {
    let mut checks = ops.preconditions(conditions, &at.path).await?;
    let (meter, mut inode, mut inline) = (ops.meter(at), entry.inode.clone(), Bytes::new());
    let own =
        entry.version.clone().filter(|it| it.is_in_trash() && entry.dentry == at.dentry_ref());
    let claim = match (inode.resource(), &own) {
        (Resource::Directory(id), Some(version)) => {
            if meter.binding().next().is_some() {
                checks.add_report(id, Box::pin(folders::recount(ops, id)).await?);
            }
            keep_for_its_past(ops, entry, version).await?;
            None
        }
        (Resource::Directory(_), None) => {
            Some(Box::pin(copy_folder(ops, &mut inode, at, &checks)).await?)
        }
        (Resource::Inline(row), _) => {
            let data = ops.contents.read_inline(entry.dentry.directory, row, &at.path).await?;
            inline = data.ok_or(Abort::Outdated)?;
            None
        }
        _ => ops.contents.add_references(&at.dir, std::slice::from_mut(&mut inode)).await?,
    };
    let mut retention = ops.retention_at(at, conditions);
    // Nothing is lost, even on a server that would itself keep less.
    let remaining = entry.version.as_ref().map_or(0, |it| it.expires.saturating_sub(ops.now()));
    retention.span = retention.span.max(remaining);
    let claim_ref = claim.as_ref().map(|claim| claim.claim_ref);
    let returning = Returning { inode, inline, own, retention };
    let placed = meter.edit(claim_ref.as_ref().map(ClaimRef::key), move |draft, at| {
        claims::redeem(draft, claim_ref)?;
        returning.put(draft, at, &checks)
    });
    let mut placed = placed.await?;
    claim.into_iter().for_each(ClaimGuard::disarm);
    meter.finish().await;
    // It has happened, so the answer does without this if it must.
    _ = ops.resolver.refresh(&mut placed.inode).await;
    Ok(at.written(placed, ops.now()))
}

/// The folder's version is about to give up the directory, which its span still needs.
async fn keep_for_its_past(ops: &Ops, entry: &PastEntry, version: &VersionRef) -> Result<()> {
    let (dentry, until) = (entry.dentry.clone(), version.until());
    let place = FormerPlace { dentry, since: version.since, until, expires: version.expires };
    let noted = ops.committer.commit_unless_erased(entry.inode.id, move |draft| {
        draft.idempotent();
        draft.skip_fsync();
        draft.header.directory.add_former_place(place.clone());
        Ok(())
    });
    noted.await.map(drop)
}

/// For a folder that is to have another name, or is a part of a deleted one. Owners stay.
async fn copy_folder(
    ops: &Ops,
    inode: &mut Inode,
    at: &Location,
    checks: &Preconditions,
) -> Result<ClaimGuard, Abort> {
    let present = ops.resolver.inode(at.dir.id, at.name()).await?;
    require_free(at, present.as_ref(), inode, checks, ops.now())?;
    if !at.dir.rules.quotas.is_empty() {
        Room::require(ops, &at.path, inode.usage()).await?;
    }
    let original = Original { path: &at.path, directory: inode.id, origin: &Origin::Trash };
    let built = copy_tree::build(ops, original, at, &Conditions::default()).await?;
    *inode = inodes::duplicate(&*ops.committer.env, inode.clone(), &Conditions::default());
    inode.id = built.claim.claim_ref.id;
    inode.absorb(built.report);
    Ok(built.claim)
}

fn require_free(
    at: &Location,
    present: Option<&Inode>,
    returning: &Inode,
    checks: &Preconditions,
    now: u64,
) -> Result<()> {
    let scope = if present.is_none() { LockScope::EntryAndParent } else { LockScope::Entry };
    checks.check(at, present, scope, now)?;
    if present.is_some_and(|present| present.is_directory() || returning.is_directory()) {
        let message =
            format!("{} exists; move it out of the way, or restore under another name", at.path);
        return Err(Error::new(ErrorKind::Conflict, message));
    }
    Ok(())
}

struct Returning {
    /// With content of its own, but for what is inline.
    inode: Inode,
    inline: Bytes,
    /// Its version, if that is in this name's trash.
    own: Option<VersionRef>,
    retention: Retention,
}

impl Returning {
    fn put(
        &self,
        draft: &mut Draft,
        at: &Location,
        checks: &Preconditions,
    ) -> Result<Placed, Abort> {
        let name = at.name();
        let (present, kept) =
            (dentries::inode_for_write(draft, name)?, history::get(draft, name)?.versions);
        if self.own.as_ref().is_some_and(|own| !kept.iter().any(|it| it.handle() == own.id)) {
            return Err(Abort::Outdated);
        }
        let mut inode = checks.refreshed(&self.inode).into_owned();
        require_free(at, present.as_ref(), &inode, checks, draft.now)?;
        if !Name::stored(&inode.name).is_ok_and(|it| it.key() == name) {
            at.path.require_room()?;
            at.path.name().clone_into(&mut inode.name);
        }
        inode.locks.clear();
        if let Some(present) = &present {
            (inode.id, inode.succeeds) = (present.id, present.succeeds);
            (inode.locks, inode.is_linked) = (present.locks.clone(), present.is_linked);
            inode.previous.clone_from(&present.previous);
        } else if !inode.is_directory() && !self.own.as_ref().is_some_and(|own| own.deleted) {
            // The id went on with the file that followed this version, and may be in use anywhere.
            // Share links come back only if that file was deleted here.
            let is_its_end =
                |it: &&VersionRef| it.deleted && it.is_in_trash() && self.own.is_some();
            let deleted = match kept.last().filter(is_its_end) {
                Some(newest) => draft.get::<Inode>(&newest.key()).or_else(unless_unread)?,
                None => None,
            };
            let deleted = deleted.filter(|it| it.lineage() == inode.lineage());
            (inode.id, inode.succeeds) = (draft.env.id(), deleted.as_ref().map(Inode::lineage));
            inode.is_linked = deleted.is_some_and(|it| it.is_linked);
        }
        inode.prebuilt = inode.is_directory();
        inode.mark_changed(draft.now);
        inodes::renew_inline_id(&mut inode, draft.env.id());
        resources::put_inline_of(draft, &inode, &self.inline);
        if let Some(own) = &self.own {
            history::mark_restored(draft, name, own.id)?;
        }
        let in_trash = kept.iter().filter(|it| it.is_in_trash()).count();
        let versions = self.retention.versions.max(in_trash + usize::from(self.own.is_none()));
        let disposal = Disposal::Replaced(Retention { versions, ..self.retention.clone() });
        let created = present.is_none();
        draft.record(at.event(Op::Restore, &checks.conditions.actor, &inode));
        dentries::replace(draft, name, present, Some(inode.clone()), disposal)?;
        Ok(Placed { inode, created })
    }
}

/// A damaged row counts as none.
fn unless_unread<T>(abort: Abort) -> Result<Option<T>, Abort> {
    if let Abort::RowUnread(_) = abort { Err(abort) } else { Ok(None) }
}
