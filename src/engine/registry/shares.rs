//! Share links: rows of the shards, each with a job that drops it once it has expired.

use std::sync::Arc;

use futures_util::{StreamExt, TryStreamExt, future::try_join_all, stream};
use uuid::Uuid;

use crate::{
    Error, ErrorKind, Result,
    api::{
        Actor, Event, FolderRole, Name, Op, Person, Recipient, Share, ShareAccess, ShareFault,
        limits::{MAX_SHARE_PATH_BYTES, MAX_SHARES, MAX_SHARES_PER_USER},
        time::rfc3339,
    },
    engine::{
        commit::{Abort, Committer, Draft},
        feed::record::commit_to_shard,
        tree::{Location, Resolver, dentries, edit, errors::not_directory},
        txn::{claims, conflicts::Conflicts},
    },
    env::Millis,
    format::{
        Dentry, DentryRef, Inode, Job, NAMESPACE, SHARDS, StoredShare, Task, decode, shard,
        system_time, unless_damaged,
    },
    memory,
    store::{Scan, Section},
};

const MAX_PER_SHARD: usize = MAX_SHARES / SHARDS as usize;
const AT_ONCE: usize = 16;

pub(crate) async fn create(
    committer: &Arc<Committer>,
    resolver: &Resolver,
    share: Share,
    actor: &Actor,
) -> Result<Share> {
    let (at, inode) = resolver.lookup_existing(&share.path).await?;
    let (directory, created) = (inode.is_directory(), committer.now());
    let share = Share { lineage: inode.lineage(), directory, created, ..share };
    if share.access == ShareAccess::Upload && !directory {
        return Err(not_directory(&share.path));
    }
    if share.expires.is_some_and(|expires| expires <= created) {
        return Err(Error::invalid("the time at which the link expires has passed"));
    }
    if share.path.to_string().len() > MAX_SHARE_PATH_BYTES {
        let limit = format!("a shared path may have {MAX_SHARE_PATH_BYTES} bytes at most");
        return Err(Error::new(ErrorKind::TooLarge, limit));
    }
    require_room_for(committer, &share).await?;
    attach(committer, resolver, &at, &share).await?;
    let dentry = (!directory).then(|| at.dentry_ref());
    let event = Some(event(Op::ShareCreate, actor, &share));
    store(committer, StoredShare { share: share.clone(), job: None, dentry }, event)
        .await
        .map(|()| share)
}

fn event(op: Op, actor: &Actor, share: &Share) -> Event {
    let event = Event::new(op, actor).at(&share.path, share.directory);
    let event = match &share.recipient {
        Some(Recipient::User { name, .. }) => event.with("user", name),
        Some(Recipient::Group(name)) => event.with("group", name),
        None => event.with("has_password", share.password.is_some()),
    };
    let expires = share.expires.map(|time| rfc3339(system_time(time)).to_string());
    let event = event.with("share", share.id).with("access", share.access);
    event.with("creator", &share.creator).with("expires", expires)
}

pub(crate) async fn store(
    committer: &Arc<Committer>,
    stored: StoredShare,
    event: Option<Event>,
) -> Result<()> {
    let id = stored.share.id;
    let job = committer.new_job(Task::ExpireShare(id));
    let written = commit_to_shard(
        committer,
        StoredShare::shard(id),
        vec![StoredShare::key(id)],
        event,
        move |draft| {
            if draft.header.rows(Section::Shares) >= MAX_PER_SHARD as u64 {
                return Err(too_many(format!("the server holds about {MAX_SHARES} links")).into());
            }
            put(draft, stored.clone(), &job)
        },
    );
    written.await
}

pub(crate) async fn fault(resolver: &Resolver, share: &Share) -> Result<Option<ShareFault>> {
    if share.is_damaged() {
        return Ok(Some(ShareFault::Damaged));
    }
    match resolver.lookup_existing(&share.path).await {
        Ok((_, inode)) => Ok((inode.lineage() != share.lineage).then_some(ShareFault::Replaced)),
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(Some(ShareFault::Missing)),
        Err(error) if error.kind() == ErrorKind::Corrupt => Ok(Some(ShareFault::Damaged)),
        Err(error) => Err(error),
    }
}

/// Requests that race may pass the user's limit a little, but not that of the shard.
async fn require_room_for(committer: &Committer, share: &Share) -> Result<()> {
    if count(committer).await? < MAX_SHARES_PER_USER {
        return Ok(());
    }
    let own =
        stored(committer).await?.iter().filter(|it| it.share.creator == share.creator).count();
    match own < MAX_SHARES_PER_USER {
        true => Ok(()),
        false => Err(too_many(format!("one user may have {MAX_SHARES_PER_USER} links"))),
    }
}

async fn count(committer: &Committer) -> Result<usize> {
    let headers =
        try_join_all((0..SHARDS).map(|number| committer.reader.header(shard(number)))).await?;
    Ok(headers.iter().flatten().map(|header| header.rows(Section::Shares) as usize).sum())
}

/// With the path that its entry has now.
pub(crate) async fn get(
    committer: &Arc<Committer>,
    resolver: &Resolver,
    id: Uuid,
) -> Result<Option<Share>> {
    let row = committer.reader.row(StoredShare::shard(id), StoredShare::key(id)).await?;
    match row.and_then(|row| unexpired(id, &row, committer.now())) {
        Some(stored) => located(committer, resolver, stored).await.map(Some),
        None => Ok(None),
    }
}

pub(crate) async fn list(committer: &Arc<Committer>, resolver: &Resolver) -> Result<Vec<Share>> {
    let all = stream::iter(stored(committer).await?).map(|it| located(committer, resolver, it));
    all.buffered(AT_ONCE).try_collect().await
}

/// The oldest first.
async fn stored(committer: &Committer) -> Result<Vec<StoredShare>> {
    memory::ensure(count(committer).await? * 2 * MAX_SHARE_PATH_BYTES).await?;
    let scan = |shard| async move {
        let page = committer.store.scan(Scan::new(shard, Section::Shares, MAX_PER_SHARD)).await?;
        committer.reader.settle_scan(shard).await.map(|()| page.rows)
    };
    let rows = try_join_all((0..SHARDS).map(shard).map(scan)).await?.into_iter().flatten();
    let shares = rows
        .filter_map(|(id, row)| unexpired(id.parse().unwrap_or_default(), &row, committer.now()));
    let mut shares: Vec<_> = shares.collect();
    shares.sort_by_key(|stored| stored.share.created);
    Ok(shares)
}

async fn located(
    committer: &Arc<Committer>,
    resolver: &Resolver,
    stored: StoredShare,
) -> Result<Share> {
    let mut share = followed(committer, resolver, stored).await?;
    if share.recipient.is_some()
        && let Some((at, Some(inode))) =
            unless_damaged(resolver.lookup(&share.path).await)?.flatten()
    {
        // A file that an editor has saved by a rename has not moved.
        let moved =
            inode.previous.as_ref().filter(|_| share.first_path.is_some()).and_then(|it| it.left);
        let own = if inode.is_directory() { inode.since.time } else { moved.unwrap_or(0) };
        share.arrived = Some(at.dir.arrived.max(own));
    }
    Ok(share)
}

/// A folder is found by its id, and a file by its directory's.
async fn followed(
    committer: &Arc<Committer>,
    resolver: &Resolver,
    StoredShare { share, dentry, .. }: StoredShare,
) -> Result<Share> {
    let directory =
        if share.directory { Some(share.lineage) } else { dentry.as_ref().map(|it| it.directory) };
    let is_astray =
        matches!(fault(resolver, &share).await?, Some(ShareFault::Missing | ShareFault::Replaced));
    let Some(directory) = directory.filter(|_| is_astray) else { return Ok(share) };
    let mut found = unless_damaged(resolver.find(directory).await)?.flatten();
    if found.is_none() {
        // It may have moved, and not have been told yet.
        Box::pin(claims::conclude_decided(committer, NAMESPACE)).await?;
        found = unless_damaged(resolver.find(directory).await)?.flatten();
    }
    let Some(mut path) = found.map(|dir| dir.path.clone()) else { return Ok(share) };
    if let Some(DentryRef { name, .. }) = dentry.filter(|_| !share.directory) {
        path = path.child(Name::stored(&name)?);
    }
    let first_path = Some(share.path).filter(|first| *first != path);
    Ok(Share { path, first_path, ..share })
}

/// Has the links of the lineage `from` lead to a file that has moved to `dentry`, and has the lineage `to` there.
pub(crate) async fn relink(
    committer: &Arc<Committer>,
    resolver: &Resolver,
    from: Uuid,
    to: Uuid,
    dentry: DentryRef,
) -> Result<()> {
    for link in stored(committer).await?.iter().filter(|it| it.share.lineage == from) {
        // If it has moved on, that move says where to.
        let there = resolver.inode(dentry.directory, &dentry.name).await?;
        let dentry = there.filter(|it| it.lineage() == to).map(|_| dentry.clone());
        let relinked = change(committer, link.share.id, None, move |draft, mut stored| {
            (stored.share.lineage, stored.dentry) = (to, dentry.clone().or(stored.dentry));
            draft.put(StoredShare::key(stored.share.id), &stored);
            Ok(())
        });
        relinked.await?;
    }
    Ok(())
}

/// Lets the links of format 1, which knew only their paths, follow moves.
pub(crate) async fn attach_all(committer: &Arc<Committer>, resolver: &Resolver) -> Result<()> {
    let links = stored(committer).await?.into_iter().filter(|it| !it.share.is_damaged());
    let one = |link: StoredShare| async move {
        let found = unless_damaged(resolver.lookup(&link.share.path).await)?.flatten();
        let Some((at, Some(_))) =
            found.filter(|(_, it)| it.as_ref().map(Inode::lineage) == Some(link.share.lineage))
        else {
            return Ok(());
        };
        attach(committer, resolver, &at, &link.share).await?;
        let dentry = (!link.share.directory).then(|| at.dentry_ref());
        change(committer, link.share.id, None, move |draft, stored| {
            draft.put(
                StoredShare::key(stored.share.id),
                &StoredShare { dentry: dentry.clone(), ..stored },
            );
            Ok(())
        })
        .await
    };
    stream::iter(links).map(Ok).try_for_each_concurrent(AT_ONCE, one).await
}

/// Sees that a link's entry can be found again after a move.
async fn attach(
    committer: &Arc<Committer>,
    resolver: &Resolver,
    at: &Location,
    share: &Share,
) -> Result<()> {
    let (lineage, mut conflicts) = (share.lineage, Conflicts::new(committer, resolver));
    let mark = move |draft: &mut Draft, at: &Location| {
        draft.idempotent();
        let old = dentries::inode_for_append(draft, at.name())?;
        let inode = match old.filter(|it| it.lineage() == lineage) {
            // Or it would be pruned, and its link with it.
            Some(it) if it.role == FolderRole::Implied => {
                Inode { role: FolderRole::Ordinary, ..it }
            }
            Some(it) if !it.is_directory() && !it.is_linked => Inode { is_linked: true, ..it },
            _ => return Ok(()),
        };
        dentries::put(draft, at.name(), Dentry { inode: Some(inode), intent: None });
        Ok(())
    };
    loop {
        let mut outcome = edit::dentry(committer, at, mark).await;
        if share.directory
            && let Some(dir) = resolver.directory(&at.path).await?
        {
            outcome = outcome.and(edit::touch(committer, &dir).await);
        }
        match outcome {
            Err(abort) => conflicts.wait_out(abort).await?,
            Ok(()) => return Ok(()),
        }
    }
}

pub(crate) async fn reassign(
    committer: &Arc<Committer>,
    share: Share,
    to: Person,
    actor: &Actor,
) -> Result<()> {
    let (id, event) = (share.id, event(Op::ShareUpdate, actor, &share).with("creator", &to.name));
    let reassigned = change(committer, id, Some(event), move |draft, mut stored| {
        (stored.share.creator, stored.share.incarnation) = (Some(to.name.clone()), to.id);
        draft.put(StoredShare::key(id), &stored);
        Ok(())
    });
    reassigned.await
}

pub(crate) async fn revoke(committer: &Arc<Committer>, share: Share, actor: &Actor) -> Result<()> {
    let revoked = change(
        committer,
        share.id,
        Some(event(Op::ShareRevoke, actor, &share)),
        |draft, stored| {
            draft.remove(StoredShare::key(stored.share.id));
            // Or links that are made and revoked would fill the work queue.
            stored.job.map_or(Ok(()), |job| draft.remove_if_present(Section::Work.key(job)))
        },
    );
    revoked.await
}

/// The sweeper's job. If it comes early, it leaves another.
pub(crate) async fn expire(committer: &Arc<Committer>, id: Uuid) -> Result<()> {
    let again = committer.new_job(Task::ExpireShare(id));
    let expired = change(committer, id, None, move |draft, stored| {
        if stored.share.is_damaged() {
            return Ok(());
        }
        if !stored.has_expired(draft.now) {
            return put(draft, stored, &again);
        }
        draft.remove(StoredShare::key(id));
        Ok(())
    });
    expired.await
}

/// Does nothing if the link has gone.
async fn change(
    committer: &Arc<Committer>,
    id: Uuid,
    event: Option<Event>,
    change: impl Fn(&mut Draft, StoredShare) -> Result<(), Abort> + Send + 'static,
) -> Result<()> {
    let key = StoredShare::key(id);
    let changed = commit_to_shard(
        committer,
        StoredShare::shard(id),
        vec![key.clone()],
        event,
        move |draft| {
            let stored = draft.bytes(&key)?.map(|row| decode_or_damaged(id, row));
            stored.map_or(Ok(()), |stored| change(draft, stored))
        },
    );
    changed.await
}

fn put(draft: &mut Draft, mut stored: StoredShare, expiry: &Job) -> Result<(), Abort> {
    if let Some(key) = stored.share.expires.map(|due| expiry.key(due)) {
        stored.job = Some(key.name.clone());
        draft.upsert(key, expiry)?;
    }
    draft.put(StoredShare::key(stored.share.id), &stored);
    Ok(())
}

fn unexpired(id: Uuid, row: &[u8], now: Millis) -> Option<StoredShare> {
    Some(decode_or_damaged(id, row)).filter(|stored| !stored.has_expired(now))
}

fn decode_or_damaged(id: Uuid, row: &[u8]) -> StoredShare {
    decode(row).unwrap_or_else(|_| StoredShare {
        share: Share::damaged(id),
        job: None,
        dentry: None,
    })
}

fn too_many(limit: String) -> Error {
    Error::new(ErrorKind::Conflict, format!("{limit} at most; revoke one first"))
}
