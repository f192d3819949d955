//! Write locks. Each lives in its inode; an index by path finds those below a folder.

use std::{collections::BTreeMap, sync::Arc, time::Duration};

use parking_lot::Mutex;
use uuid::Uuid;

use super::{Ops, amend::amend, folders};
use crate::{
    Conditions, Error, ErrorKind, Path, Result, Written,
    api::{
        Lock, LockFilter, LockOptions,
        limits::{MAX_LOCK_OWNER_BYTES, MAX_LOCK_TIME, MAX_LOCKS_PER_ENTRY},
    },
    engine::{
        commit::{Abort, Draft},
        content::empty_content,
        tree::{
            Location, Placed, Preconditions,
            errors::{not_found, parent_missing},
            inodes, lock_index,
        },
    },
    env::{Millis, millis},
    format::{Disposal, Inode, StoredLock, system_time},
    memory,
};

pub(crate) async fn lock(ops: &Ops, path: &Path, options: LockOptions) -> Result<(Lock, Written)> {
    let LockOptions { conditions, shared, deep, owner_xml, timeout } = options;
    if owner_xml.as_ref().is_some_and(|owner| owner.len() > MAX_LOCK_OWNER_BYTES) {
        return Err(Error::new(
            ErrorKind::TooLarge,
            format!("a lock's owner may have {MAX_LOCK_OWNER_BYTES} bytes at most"),
        ));
    }
    let (token, user, expires) =
        (ops.committer.env.id(), conditions.user.clone(), expiry(ops, timeout));
    let wanted = StoredLock { token, root: path.clone(), shared, deep, owner_xml, user, expires };
    let conditions = Arc::new(conditions);

    let (at, inode) = ops.resolver.lookup(path).await?.ok_or_else(|| parent_missing(path))?;
    if inode.is_none() {
        path.require_room()?;
    }
    require_no_rival(ops, &at, inode.as_ref(), &wanted).await?;
    lock_index::add(&ops.committer, path, token, expires).await?;
    let granted = ops.retry_on_conflict(|| async {
        let (at, found) = ops.resolver.lookup(path).await?.ok_or_else(|| parent_missing(path))?;
        let (checks, wanted) =
            (folders::preconditions(ops, &conditions, path, false).await?, wanted.clone());
        let change = move |draft: &Draft, at: &Location, old: Option<&Inode>| {
            grant(draft, at, old, &checks, &wanted)
        };
        let (inode, created) =
            amend(ops, &at, found.as_ref(), Disposal::Stays, &conditions.actor, change).await?;
        Ok((at, Placed { inode, created }))
    });
    let (at, placed) = granted.await?;

    // A rival above or below is granted in another partition. Each of the two writes first and
    // looks second, so at least one sees the other and steps back.
    let (now_at, now_there) =
        ops.resolver.lookup(path).await?.unwrap_or_else(|| (at.clone(), None));
    if let Err(error) = require_no_rival(ops, &now_at, now_there.as_ref(), &wanted).await {
        set_expiry(ops, path, token, None).await?;
        return Err(error);
    }
    let lock = at.locks(Some(&placed.inode), 0).into_iter().find(|lock| lock.token == token);
    Ok((lock.ok_or(Abort::Outdated)?, at.written(placed, ops.now())))
}

pub(crate) async fn refresh(
    ops: &Ops,
    path: &Path,
    timeout: Option<Duration>,
    conditions: Conditions,
) -> Result<Lock> {
    let ended = || {
        let message = format!("no lock on {path} has the token that was submitted");
        Error::new(ErrorKind::PreconditionFailed, message)
    };
    let (checks, locks) = checked_locks(ops, path, conditions).await?.ok_or_else(ended)?;
    let lock = locks.into_iter().rfind(|lock| checks.submits(lock)).ok_or_else(ended)?;
    let expires = expiry(ops, timeout);
    lock_index::add(&ops.committer, &lock.root, lock.token, expires).await?;
    match set_expiry(ops, &lock.root, lock.token, Some(expires)).await? {
        true => Ok(Lock { expires: system_time(expires), ..lock }),
        false => Err(ended()),
    }
}

pub(crate) async fn unlock(
    ops: &Ops,
    path: &Path,
    token: Uuid,
    conditions: Conditions,
) -> Result<()> {
    let unknown = || Error::new(ErrorKind::Conflict, format!("no lock on {path} has that token"));
    let (checks, locks) =
        checked_locks(ops, path, conditions).await?.ok_or_else(|| not_found(path))?;
    let lock = locks.into_iter().find(|lock| lock.token == token).ok_or_else(unknown)?;
    let breaks_from = checks.conditions.actor.breaks_locks_from;
    if !checks.may_use(&lock) && breaks_from.is_none_or(|depth| lock.root.depth() < depth) {
        let message = format!("the lock on {} is another user's", lock.root);
        return Err(Error::new(ErrorKind::Denied, message));
    }
    if !set_expiry(ops, &lock.root, token, None).await? {
        return Err(unknown());
    }
    lock_index::remove_in_background(&ops.committer, &lock.root, token);
    Ok(())
}

pub(crate) async fn check(ops: &Ops, path: &Path, conditions: Conditions) -> Result<()> {
    checked_locks(ops, path, conditions).await?.map(drop).ok_or_else(|| not_found(path))
}

pub(crate) async fn list(
    ops: &Ops,
    path: &Path,
    is_wanted: LockFilter<'_>,
    limit: usize,
) -> Result<Vec<Lock>> {
    memory::ensure(limit * 2 * MAX_LOCK_OWNER_BYTES).await?;
    let first = Mutex::new(BTreeMap::new());
    let gather = |locks: &[Lock]| {
        let first = &mut *first.lock();
        for lock in locks.iter().filter(|lock| lock.root.starts_with(path) && is_wanted(lock)) {
            first.insert((lock.root.to_string(), lock.token), lock.clone());
            if first.len() > limit {
                first.pop_last();
            }
        }
        Ok(())
    };
    if let Some((at, inode)) = ops.resolver.lookup(path).await? {
        gather(&at.locks(inode.as_ref(), ops.now()))?;
    }
    lock_index::check_below(&ops.resolver, path, gather).await?;
    Ok(first.into_inner().into_values().collect())
}

/// The locks in force at `path`, if `conditions` hold there. `None` if its parent is no folder.
async fn checked_locks(
    ops: &Ops,
    path: &Path,
    conditions: Conditions,
) -> Result<Option<(Preconditions, Vec<Lock>)>> {
    let Some((at, inode)) = ops.resolver.lookup(path).await? else { return Ok(None) };
    let checks = folders::preconditions(ops, &Arc::new(conditions), path, false).await?;
    checks.check_conditions(&at, inode.as_ref(), ops.now())?;
    Ok(Some((checks, at.locks(inode.as_ref(), ops.now()))))
}

async fn require_no_rival(
    ops: &Ops,
    at: &Location,
    inode: Option<&Inode>,
    wanted: &StoredLock,
) -> Result<()> {
    require_compatible(&at.locks(inode, ops.now()), wanted)?;
    if wanted.deep && inode.is_some_and(Inode::is_directory) {
        lock_index::check_below(&ops.resolver, &at.path, |locks| require_compatible(locks, wanted))
            .await?;
    }
    Ok(())
}

fn expiry(ops: &Ops, timeout: Option<Duration>) -> Millis {
    ops.now()
        + millis(timeout.unwrap_or(MAX_LOCK_TIME).clamp(Duration::from_secs(1), MAX_LOCK_TIME))
}

/// Extends a lock, or with `None` ends it. `false` if it had ended already.
async fn set_expiry(ops: &Ops, root: &Path, token: Uuid, expires: Option<Millis>) -> Result<bool> {
    let nobody = Conditions::default().actor;
    ops.retry_on_conflict(|| async {
        let Some((at, Some(found))) = ops.resolver.lookup(root).await? else { return Ok(false) };
        let changed =
            amend(ops, &at, Some(&found), Disposal::Stays, &nobody, move |draft, at, old| {
                let mut inode = old.ok_or(Abort::Outdated)?.clone();
                prune_locks(&mut inode, &at.path, draft.now);
                let Some(index) = inode.locks.iter().position(|lock| lock.token == token) else {
                    return Ok((inode, false));
                };
                match expires {
                    Some(expires) => inode.locks[index].expires = expires,
                    None => drop(inode.locks.remove(index)),
                }
                Ok((inode, true))
            });
        Ok(changed.await?.1)
    })
    .await
}

/// The inode with the lock added, and whether it is a new empty file.
fn grant(
    draft: &Draft,
    at: &Location,
    old: Option<&Inode>,
    checks: &Preconditions,
    wanted: &StoredLock,
) -> Result<(Inode, bool), Abort> {
    checks.check_conditions(at, old, draft.now)?;
    require_compatible(&at.locks(old, draft.now), wanted)?;
    let mut inode = match old {
        Some(old) => old.clone(),
        None => {
            checks.require_parent_token(at, draft.now)?;
            inodes::new(draft.env, &at.path, Some(empty_content()), &checks.conditions)
        }
    };
    prune_locks(&mut inode, &at.path, draft.now);
    if inode.locks.len() >= MAX_LOCKS_PER_ENTRY {
        return Err(Error::locked(&at.path, inode.is_directory()).into());
    }
    inode.locks.push(wanted.clone());
    Ok((inode, old.is_none()))
}

fn require_compatible(held: &[Lock], wanted: &StoredLock) -> Result<()> {
    match held.iter().find(|lock| lock.token != wanted.token && !(lock.shared && wanted.shared)) {
        Some(rival) => Err(Error::locked(&rival.root, rival.root_is_directory)),
        None => Ok(()),
    }
}

fn prune_locks(inode: &mut Inode, path: &Path, now: Millis) {
    inode.locks.retain(|lock| lock.expires > now && lock.root == *path);
}
