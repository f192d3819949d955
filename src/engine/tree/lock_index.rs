//! The index of locks by path. Its rows are only hints: the inode says whether a lock is in force.

use std::sync::Arc;

use futures_util::{TryStreamExt, future::try_join_all};
use uuid::Uuid;

use super::resolver::Resolver;
use crate::{
    Path, Result,
    api::Lock,
    engine::commit::Committer,
    env::{Millis, Safeguard},
    format::{Header, LOCK_SHARDS, LockHint, Task, decode, shard, unless_damaged},
    store::{ReadLevel, Scan, Section},
};

const PAGE: usize = 64;

pub(crate) async fn add(
    committer: &Arc<Committer>,
    root: &Path,
    token: Uuid,
    expires: Millis,
) -> Result<()> {
    let (key, root) = (LockHint::key(root, token), root.clone());
    let job = committer.new_job(Task::ExpireHint(key.name.clone()));
    let keys = vec![key.clone(), job.key(expires)];
    let written = committer.commit(LockHint::shard(token), keys, move |draft| {
        draft.idempotent();
        draft.skip_fsync();
        // Never shortened: the refresh that asks for less may yet fail.
        let known = draft.bytes(&key)?.and_then(|row| decode::<LockHint>(row).ok());
        let latest = known.map_or(expires, |hint| hint.expires.max(expires));
        draft.put(key.clone(), &LockHint { root: root.clone(), expires: latest });
        draft.put(job.key(expires), &job);
        Ok(())
    });
    Ok(written.await?)
}

/// It would expire anyway, but until then cost a lookup in every move of a folder above.
pub(crate) fn remove_in_background(committer: &Arc<Committer>, root: &Path, token: Uuid) {
    let (owned, key) = (committer.clone(), LockHint::key(root, token));
    committer.in_background(async move {
        let removal = owned.commit(LockHint::shard(token), vec![key.clone()], move |draft| {
            draft.idempotent();
            draft.skip_fsync();
            draft.remove(key.clone());
            Ok(())
        });
        Ok(removal.await?)
    });
}

/// The sweeper's job.
pub(crate) async fn expire(committer: &Arc<Committer>, shard: Uuid, name: String) -> Result<()> {
    let again = committer.new_job(Task::ExpireHint(name.clone()));
    let key = Section::Locks.key(name);
    let expiry = committer.commit(shard, vec![key.clone()], move |draft| {
        draft.idempotent();
        draft.skip_fsync();
        match draft.get::<LockHint>(&key)? {
            Some(hint) if hint.expires <= draft.now => draft.remove(key.clone()),
            // Refreshed, or looked at early. Either way one job must remain for it.
            Some(hint) => draft.upsert(again.key(hint.expires), &again)?,
            // The read may have missed the commit that wrote both hint and job.
            None => draft.bump_version(),
        }
        Ok(())
    });
    Ok(expiry.await?)
}

/// Shows `check` the locks in force at each locked entry below `folder`.
pub(crate) async fn check_below(
    resolver: &Resolver,
    folder: &Path,
    check: impl Fn(&[Lock]) -> Result<()> + Sync,
) -> Result<()> {
    let search = |number| check_shard(resolver, shard(number), folder, &check);
    try_join_all((0..LOCK_SHARDS).map(search)).await.map(drop)
}

async fn check_shard(
    resolver: &Resolver,
    shard: Uuid,
    folder: &Path,
    check: &(impl Fn(&[Lock]) -> Result<()> + Sync),
) -> Result<()> {
    // Requests share this read, and most stores have no lock at all.
    let header =
        unless_damaged(Header::read(&resolver.reader.store, shard, ReadLevel::Quorum).await)?;
    if header.flatten().is_some_and(|header| header.rows(Section::Locks) == 0)
        || !Safeguard::LockCount.is_on(&*resolver.env)
    {
        return Ok(());
    }
    let prefix = LockHint::prefix(folder);
    let scan = Scan::new(shard, Section::Locks, PAGE).after(prefix.clone());
    let mut rows = resolver.reader.store.rows(scan);
    while let Some((name, row)) = rows.try_next().await?.filter(|row| row.0.starts_with(&prefix)) {
        if let Some(hint) = decode(&row).ok().or_else(|| LockHint::from_row_name(&name))
            && hint.root.starts_with(folder)
            && hint.root != *folder
            && hint.expires > resolver.now()
            && let Some(Some((at, inode))) = unless_damaged(resolver.lookup(&hint.root).await)?
        {
            let locks = at.locks(inode.as_ref(), resolver.now());
            if locks.iter().any(|lock| lock.root == hint.root) {
                check(&locks)?;
            }
        }
    }
    Ok(())
}
