//! Listing, finding and restoring earlier versions and deleted entries.

use std::sync::Arc;

use bytes::Bytes;
use futures_util::{
    StreamExt, TryStreamExt,
    stream::{self, BoxStream},
};
use uuid::Uuid;

use super::{Ops, folders, list};
use crate::{
    Conditions, Error, ErrorKind, ListOptions, Path, Result, Version, Written,
    api::limits::MAX_METADATA_BYTES,
    engine::{
        commit::{Abort, Draft, PartitionReader},
        tree::{
            Location, LockScope, Placed, Preconditions, Resolver,
            dentries::{self, name_keys},
            errors::{not_directory, not_found},
            history, inodes, with_name,
        },
        txn::{claims, intents},
    },
    env::Millis,
    format::{
        Claim, ClaimState, Dentry, Disposal, History, Inode, Resource, Retention, VersionRef,
        decode, system_time, unless_damaged,
    },
    memory,
    store::{ReadLevel, Scan, Section},
};

const PAGE: usize = 64;
/// Stands for a history that cannot be read.
const DAMAGED: VersionRef = VersionRef {
    id: Uuid::nil(),
    retired: 0,
    expires: 0,
    deleted: true,
    resource: Resource::Nothing,
    bytes: None,
};
/// A row with all the metadata that it may have, and what is decoded of it.
const VERSION_ROOM: usize = 2 * MAX_METADATA_BYTES;
const HISTORY_PAGE_BYTES: usize = 512 << 10;

pub(crate) async fn versions(ops: &Ops, path: &Path) -> Result<Vec<Version>> {
    let (at, unexpired) = unexpired_versions(ops, path).await?;
    if unexpired.is_empty() {
        return ops.resolver.lookup_existing(path).await.map(|_| Vec::new());
    }
    let parent = path.parent().unwrap_or_default();
    let unexpired: Vec<_> = unexpired.into_iter().map(|version| (path.key(), version)).collect();
    let (mut versions, mut weight) = (Vec::new(), 0);
    for page in unexpired.chunks(PAGE) {
        memory::ensure(weight + page.len() * VERSION_ROOM).await?;
        let page = describe(&ops.resolver.reader, at.dir.id, &parent, page).await?;
        weight += page.iter().map(|version| version.entry.weight()).sum::<usize>();
        versions.extend(page);
    }
    versions.reverse();
    Ok(versions)
}

pub(crate) async fn deleted(
    ops: &Ops,
    path: &Path,
    options: ListOptions,
) -> Result<BoxStream<'static, Result<Version>>> {
    let (_, folder) = ops.resolver.lookup_existing(path).await?;
    if !folder.is_directory() {
        return Err(not_directory(path));
    }
    options.after.iter().try_for_each(|after| list::require_below(after, path))?;
    let after =
        options.after.and_then(|after| Some(after.segments().get(path.depth())?.key().to_owned()));
    memory::ensure(PAGE * VERSION_ROOM).await?;
    claims::apply_decided_in(&ops.committer, folder.id).await?;
    let scan = Scan::new(folder.id, Section::History, PAGE).after(after);
    let histories = ops.committer.store.pages(scan.within_bytes(HISTORY_PAGE_BYTES));
    let state = (histories, ops.resolver.clone(), path.clone(), folder.id);
    let pages = stream::try_unfold(state, |mut state| async move {
        let (histories, resolver, path, directory) = &mut state;
        let Some(rows) = histories.try_next().await? else {
            return resolver.require_still_at(path, *directory).await.map(|()| None);
        };
        let versions = deleted_among(resolver, *directory, path, rows).await?;
        Ok(Some((stream::iter(versions).map(Ok), state)))
    });
    Ok(pages.try_flatten().boxed())
}

async fn deleted_among(
    resolver: &Resolver,
    directory: Uuid,
    path: &Path,
    histories: Vec<(String, Bytes)>,
) -> Result<Vec<Version>> {
    resolver.reader.settle_scan(directory).await?;
    let keys: Vec<_> = histories.iter().map(|(name, _)| Section::Entries.key(name)).collect();
    let rows = resolver.reader.read(directory, &keys).await?.into_iter().flat_map(|it| it.rows);
    let mut deleted = Vec::new();
    for ((name, history), row) in histories.iter().zip(rows.collect::<Vec<_>>()) {
        let newest = decode::<History>(history).map_or(Some(DAMAGED), |mut it| it.versions.pop());
        let is_in_trash =
            |it: &VersionRef| it.deleted && (*it == DAMAGED || it.expires > resolver.now());
        // A name whose dentry is damaged is in the folder's own listing.
        if let Some(newest) = newest.filter(is_in_trash)
            && let Ok(dentry) = Dentry::of(row)
            && let Some(None) =
                unless_damaged(resolver.visible_inode(directory, name, dentry).await)?
        {
            deleted.push((&**name, newest));
        }
    }
    describe(&resolver.reader, directory, path, &deleted).await
}

pub(super) async fn lookup(ops: &Ops, path: &Path, id: &str) -> Result<(Location, Inode)> {
    let (at, versions) = unexpired_versions(ops, path).await?;
    let version = select(versions, id, path, ops.now())?;
    let row = ops.resolver.reader.row(at.dir.id, version.key()).await?;
    Ok((at, decode(&row.ok_or_else(|| no_version(path, id))?)?))
}

pub(crate) async fn restore(
    ops: &Ops,
    path: &Path,
    id: &str,
    conditions: Conditions,
) -> Result<Written> {
    let conditions = Arc::new(conditions);
    ops.retry_on_conflict(|| async {
        let at = ops.resolver.locate(path).await?.ok_or_else(|| not_found(path))?;
        let (mut checks, id) = (ops.preconditions(&conditions, path).await?, id.to_owned());
        let (meter, retention) = (ops.meter(&at), ops.retention_at(&at));
        if meter.binding().next().is_some() {
            Box::pin(recount_if_folder(ops, path, &id, &mut checks)).await?;
        }
        let placed = meter.edit([], move |draft, at| swap_in(draft, at, &id, &checks, retention));
        let mut placed = placed.await?;
        meter.finish().await;
        // It has happened, so the answer does without this if it must.
        _ = ops.resolver.refresh(&mut placed.inode).await;
        Ok(at.written(placed, ops.now()))
    })
    .await
}

async fn recount_if_folder(
    ops: &Ops,
    path: &Path,
    id: &str,
    checks: &mut Preconditions,
) -> Result<()> {
    let (_, inode) = lookup(ops, path, id).await?;
    if inode.is_directory() {
        checks.add_report(inode.id, folders::recount(ops, inode.id).await?);
    }
    Ok(())
}

/// The oldest first.
async fn unexpired_versions(ops: &Ops, path: &Path) -> Result<(Location, Vec<VersionRef>)> {
    let read = |directory| history_row(ops, directory, path.key());
    let found = ops.resolver.read_in(&path.parent().unwrap_or_default(), read).await?;
    let (dir, row) = found.ok_or_else(|| not_found(path))?;
    let mut history: History = row.map(|row| decode(&row)).transpose()?.unwrap_or_default();
    history.versions.retain(|version| version.expires > ops.now());
    Ok((Location { path: path.clone(), dir }, history.versions))
}

/// What a transaction displaces becomes a version only when its intent is applied.
async fn history_row(ops: &Ops, directory: Uuid, name: &str) -> Result<Option<Bytes>> {
    let snapshot = ops.resolver.reader.read(directory, &name_keys(name)).await?;
    let mut rows = snapshot.into_iter().flat_map(|snapshot| snapshot.rows);
    let dentry = rows.next().flatten().and_then(|row| Dentry::decode(&row).ok());
    let Some(intent) = dentry.and_then(|it| it.intent) else { return Ok(rows.next().flatten()) };
    let claim = ops.resolver.read_claim(intent.claim_ref).await?;
    if let Some(Claim { state: ClaimState::Decided { .. }, .. }) = claim {
        intents::resolve(&ops.committer, directory, name, intent.claim_ref, true).await?;
    }
    ops.committer.store.row(directory, Section::History.key(name), ReadLevel::Serial).await
}

/// Leaves out any that were dropped since their history was read.
async fn describe(
    reader: &PartitionReader,
    directory: Uuid,
    folder: &Path,
    versions: &[(&str, VersionRef)],
) -> Result<Vec<Version>> {
    let keys: Vec<_> = versions.iter().map(|(_, version)| version.key()).collect();
    let rows = reader.read(directory, &keys).await?.into_iter().flat_map(|it| it.rows);
    let present =
        versions.iter().zip(rows).filter(|((_, it), row)| row.is_some() || *it == DAMAGED);
    let described = present.map(|((key, version), row)| {
        let (name, inode) = with_name(key, row.and_then(|row| decode(&row).ok()))?;
        Ok(Version {
            id: version.id.simple().to_string(),
            entry: inodes::to_entry(folder.child(name), inode, Vec::new()),
            retired: system_time(version.retired),
            expires: system_time(version.expires),
        })
    });
    described.collect()
}

/// The version and what has its name change places.
fn swap_in(
    draft: &mut Draft,
    at: &Location,
    id: &str,
    checks: &Preconditions,
    retention: Retention,
) -> Result<Placed, Abort> {
    let (name, path) = (at.name(), &at.path);
    let present = dentries::inode_for_write(draft, name)?;
    let versions = history::get(draft, name)?.versions;
    let (count, newest) = (versions.len(), versions.last().cloned());
    let version = select(versions, id, path, draft.now)?;
    let inode: Inode = draft.get(&version.key())?.ok_or_else(|| no_version(path, id))?;
    let mut inode = checks.refreshed(&inode).into_owned();
    let created = present.is_none();
    let scope = if created { LockScope::EntryAndParent } else { LockScope::Entry };
    checks.check(at, present.as_ref(), scope, draft.now)?;
    if let Some(present) = &present {
        if present.is_directory() || inode.is_directory() {
            let message =
                format!("{path} exists; move it out of the way before restoring this version");
            return Err(Error::new(ErrorKind::Conflict, message).into());
        }
        (inode.id, inode.succeeds) = (present.id, present.succeeds);
        inode.locks.clone_from(&present.locks);
    } else if !version.deleted && !inode.is_directory() {
        // The id went on with the file that replaced this version, and may be in use anywhere.
        // Share links come back only if that file was deleted here.
        let deleted = match newest.filter(|newest| newest.deleted) {
            Some(newest) => draft.bytes(&newest.key())?.and_then(|row| decode::<Inode>(row).ok()),
            None => None,
        };
        let lineage = deleted.map(|it| it.lineage()).filter(|&it| it == inode.lineage());
        (inode.id, inode.succeeds) = (draft.env.id(), lineage);
    }
    inode.prebuilt = inode.is_directory();
    inode.mark_changed(draft.now);
    // Nothing is lost, even on a server that would itself keep less.
    let retention = Retention {
        span: retention.span.max(version.expires - draft.now),
        versions: retention.versions.max(count),
    };
    history::take_version(draft, name, &version)?;
    dentries::replace(draft, name, present, Some(inode.clone()), Disposal::Replaced(retention))?;
    Ok(Placed { inode, created })
}

fn select(versions: Vec<VersionRef>, id: &str, path: &Path, now: Millis) -> Result<VersionRef> {
    let wanted = Uuid::try_parse(id).ok();
    let found = versions.into_iter().find(|it| Some(it.id) == wanted && it.expires > now);
    found.ok_or_else(|| no_version(path, id))
}

fn no_version(path: &Path, id: &str) -> Error {
    Error::new(ErrorKind::NotFound, format!("{path} has no version {id:?}; it may have expired"))
}
