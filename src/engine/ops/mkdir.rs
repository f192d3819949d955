//! Making folders: the dentry first, and then the partition, so that no crash leaves an orphan.

use std::sync::Arc;

use super::Ops;
use crate::{
    Conditions, Entry, Error, ErrorKind, MkdirOptions, Path, Result,
    api::{FolderRole, Op},
    engine::{
        commit::Abort,
        tree::{
            Location, LockScope, Preconditions, ResolvedDir, dentries, edit,
            errors::{already_exists, parent_missing},
            inodes,
        },
    },
    format::{Disposal, Inode},
};

pub(crate) async fn mkdir(ops: &Ops, path: &Path, options: MkdirOptions) -> Result<Entry> {
    let MkdirOptions { conditions, parents, role, attributes } = options;
    let (conditions, labels) = (Arc::new(conditions), Inode { role, attributes, ..<_>::default() });
    inodes::check_metadata(&labels)?;
    ops.retry_on_conflict(|| async {
        let at = locate(ops, path, parents, &conditions).await?;
        make_folder(ops, &at, ops.preconditions(&conditions, path).await?, labels.clone()).await
    })
    .await
}

/// Where `path` would be. With `parents`, it makes the missing folders above it.
pub(super) async fn locate(
    ops: &Ops,
    path: &Path,
    parents: bool,
    conditions: &Arc<Conditions>,
) -> Result<Location, Abort> {
    match ops.resolver.locate(path).await? {
        Some(at) => Ok(at),
        None if parents => Box::pin(make_parents(ops, path, conditions)).await,
        None => Err(parent_missing(path).into()),
    }
}

async fn make_parents(
    ops: &Ops,
    path: &Path,
    conditions: &Arc<Conditions>,
) -> Result<Location, Abort> {
    let (checks, first) = precheck_parents(ops, path, conditions).await?;
    let role = if conditions.by_key { FolderRole::Implied } else { FolderRole::Ordinary };
    let labels = Inode { role, ..Inode::default() };
    for depth in first..path.depth() {
        match ops.resolver.lookup(&path.prefix(depth)).await?.ok_or(Abort::Outdated)? {
            (_, Some(inode)) if inode.is_directory() => {}
            (_, Some(_)) => return Err(Abort::Outdated),
            (at, None) => {
                match make_folder(ops, &at, checks.for_tokens_only(), labels.clone()).await {
                    Err(Abort::Failed(error)) if error.kind() == ErrorKind::AlreadyExists => {
                        return Err(Abort::Outdated);
                    }
                    outcome => drop(outcome?),
                }
            }
        }
    }
    ops.resolver.locate(path).await?.ok_or(Abort::Outdated)
}

/// Refuses what would be refused on the way to `path` or at it, before any folder is made for it.
/// Returns the depth of the first that is missing.
pub(super) async fn precheck_parents(
    ops: &Ops,
    path: &Path,
    conditions: &Arc<Conditions>,
) -> Result<(Preconditions, usize), Abort> {
    path.require_room()?;
    let checks = ops.preconditions(conditions, path).await?;
    for depth in 1..path.depth() {
        let parent = path.prefix(depth);
        match ops.resolver.lookup(&parent).await?.ok_or(Abort::Outdated)? {
            (_, Some(inode)) if inode.is_directory() => {}
            (_, Some(_)) => return Err(parent_missing(&path.prefix(depth + 1)).into()),
            (_, None) if depth == 1 && conditions.by_key => {
                return Err(parent_missing(&path.prefix(2)).into());
            }
            (_, None) if depth < conditions.actor.makes_parents_from => {
                let message = format!("{parent} does not exist, and no grant covers making it");
                return Err(Error::new(ErrorKind::Denied, message).into());
            }
            (at, None) => {
                let dir = ResolvedDir::planned(at.locks(None, ops.now()));
                checks.check_conditions(&Location { path: path.clone(), dir }, None, ops.now())?;
                checks.for_tokens_only().check(&at, None, LockScope::EntryAndParent, ops.now())?;
                return Ok((checks, depth));
            }
        }
    }
    Err(Abort::Outdated)
}

/// Of `labels`, only the role and the attributes count.
async fn make_folder(
    ops: &Ops,
    at: &Location,
    checks: Preconditions,
    labels: Inode,
) -> Result<Entry, Abort> {
    let made = edit::dentry(&ops.committer, at, move |draft, at| {
        if dentries::inode_for_write(draft, at.name())?.is_some() {
            return Err(already_exists(&at.path).into());
        }
        at.path.require_room()?;
        checks.check(at, None, LockScope::EntryAndParent, draft.now)?;
        let mut inode = inodes::new(draft.env, &at.path, None, &checks.conditions);
        (inode.role, inode.attributes) = (labels.role, labels.attributes.clone());
        draft.record(at.event(Op::Create, &checks.conditions.actor, &inode));
        dentries::replace(draft, at.name(), None, Some(inode.clone()), Disposal::Stays)?;
        Ok(inode)
    });
    let inode = made.await?;
    // The folder exists either way: its first writer seeds it if this does not.
    _ = ops.committer.seed(inode.id).await;
    Ok(at.entry(inode, ops.now()))
}
