//! Listing and finding a file's earlier versions.
//!
//! A version's id is that of its row. Inside a deleted folder, the ids of the folders' own versions
//! come first, with dots between.

use std::{collections::HashSet, iter, sync::Arc};

use uuid::Uuid;

use super::Ops;
use crate::{
    Entry, Error, ErrorKind, Path, Reason, Result, Version,
    api::limits::{MAX_KEPT_VERSIONS, MAX_METADATA_BYTES},
    engine::{
        past::{Named, PastEntry, Places, Trail},
        tree::{ResolvedDir, errors::not_found, inodes, with_name},
        txn::intents,
    },
    format::{
        Claim, ClaimState, Dentry, DentryRef, Inode, LivesOn, ROOT, VersionRef, decode, system_time,
    },
    memory,
    store::Section,
};

const PAGE: usize = 64;
/// A row with all the metadata that it may have, and what is decoded of it.
pub(super) const VERSION_ROOM: usize = 2 * MAX_METADATA_BYTES;
/// How many of a file's earlier names its versions are gathered from.
const MAX_NAMES: usize = 64;

/// A version of the name itself, or of its file under an earlier name.
struct Row {
    dentry: Arc<DentryRef>,
    version: VersionRef,
    is_predecessor: bool,
}

/// With those of the name's predecessors. The newest comes first.
pub(crate) async fn history(ops: &Ops, path: &Path) -> Result<Vec<Version>> {
    let (dir, named) = read_name(ops, path).await?;
    let rows = gather(ops, dir.id, &named).await?;
    if rows.is_empty() {
        return ops.resolver.lookup_existing(path).await.map(|_| Vec::new());
    }
    let (places, mut versions, mut weight) = (Places::new(&ops.committer.reader), Vec::new(), 0);
    let mut stems: HashSet<_> = named.live.iter().map(Inode::stem).collect();
    for page in rows.chunk_by(|a, b| a.dentry == b.dentry).flat_map(|rows| rows.chunks(PAGE)) {
        memory::ensure(weight + page.len() * VERSION_ROOM).await?;
        let keys: Vec<_> = page.iter().map(|row| row.version.key()).collect();
        let found = ops.committer.reader.read(page[0].dentry.directory, &keys).await?;
        for (Row { dentry, version, is_predecessor }, row) in
            iter::zip(page, found.into_iter().flat_map(|it| it.rows))
        {
            // Without its row, it was dropped since its history was read.
            let Some(row) = row else { continue };
            let (name, inode) = with_name(&dentry.name, decode(&row).ok())?;
            // A state that lives on is listed only in place of a later one that was thinned away.
            let is_news = stems.insert(inode.stem()) && inode.size() > 0 && !is_predecessor;
            if !version.is_in_trash() && !is_news {
                continue;
            }
            let is_here = dentry.directory == dir.id && dentry.name == path.key();
            let here =
                if is_here { path.parent().unwrap_or_default().child(name) } else { path.clone() };
            let mut entry = inodes::to_entry(here, inode, Vec::new());
            if !is_here || version.retired <= dir.arrived {
                entry.place =
                    Some(places.of(dentry, version.retired).await?).filter(|it| it != path);
            }
            weight += entry.weight();
            let described = describe(version.handle().simple().to_string(), entry, version);
            let is_in_trash = is_here && version.is_in_trash();
            versions.push(Version { is_predecessor: *is_predecessor, is_in_trash, ..described });
        }
    }
    Ok(versions)
}

pub(super) fn describe(id: String, entry: Entry, version: &VersionRef) -> Version {
    Version {
        id,
        entry: Entry { until: Some(version.retired), ..entry },
        retired: system_time(version.retired),
        expires: system_time(version.expires),
        retired_by: version.retired_by.clone(),
        reason: reason(version),
        is_predecessor: false,
        is_in_trash: true,
    }
}

pub(super) fn reason(version: &VersionRef) -> Reason {
    match version.lives_on {
        Some(LivesOn::Moved(_)) => Reason::Moved,
        _ if version.deleted => Reason::Deleted,
        _ => Reason::Replaced,
    }
}

/// Where a version lay, if that was elsewhere, and until when.
#[derive(Default)]
pub(super) struct Stay {
    pub place: Option<Path>,
    pub until: Option<u64>,
}

pub(super) async fn lookup(ops: &Ops, path: &Path, id: &str) -> Result<(PastEntry, Stay)> {
    let missing = || no_version(path, id);
    let handles: Result<Vec<_>, _> = id.split('.').map(Uuid::try_parse).collect();
    let handles = handles.map_err(|_| missing())?;
    let mut found = None;
    match read_name(ops, path).await {
        Ok((dir, named)) if handles.len() == 1 => {
            let mut rows = own_rows(ops, dir.id, &named);
            if !rows.iter().any(|row| row.version.handle() == handles[0]) {
                rows = gather(ops, dir.id, &named).await?;
            }
            found = rows.into_iter().find(|row| row.version.handle() == handles[0]).map(|row| {
                let is_here = row.dentry.directory == dir.id && row.dentry.name == path.key();
                let lay_here = is_here && row.version.retired > dir.arrived;
                (
                    (*row.dentry).clone(),
                    Ok(row.version.clone()),
                    (!lay_here).then_some(row.version.retired),
                )
            });
        }
        Err(error) if error.kind() != ErrorKind::NotFound => return Err(error),
        _ => {}
    }
    if found.is_none() {
        found = lookup_in_trash(ops, path, &handles)
            .await?
            .map(|(at, state, time)| (at, state, Some(time)));
    }
    let (dentry, state, lay_at) = found.ok_or_else(missing)?;
    let (inode, version) = match state {
        Ok(version) => {
            let row = ops.committer.reader.row(dentry.directory, version.key()).await?;
            (decode(&row.ok_or_else(missing)?)?, Some(version))
        }
        Err(inode) => (*inode, None),
    };
    let place = match lay_at {
        Some(time) => Some(Places::new(&ops.committer.reader).of(&dentry, time).await?),
        None => None,
    };
    // What a folder that lives on holds now is no part of its past.
    if inode.is_directory() && version.as_ref().is_some_and(|it| it.directory().is_none()) {
        return Err(missing());
    }
    let until = lay_at.or(version.as_ref().map(|it| it.retired));
    let entry = PastEntry { dentry, inode, version, exact: true }.require_readable(path)?;
    Ok((entry, Stay { place: place.filter(|place| place != path), until }))
}

/// A version, or else what a deleted folder holds under the name.
type State = Result<VersionRef, Box<Inode>>;

/// Goes down from the root, into each deleted folder that the next handle names. It also returns
/// when the last of those ended.
async fn lookup_in_trash(
    ops: &Ops,
    path: &Path,
    handles: &[Uuid],
) -> Result<Option<(DentryRef, State, u64)>> {
    let (past, mut handles) = (ops.past(None), handles.iter());
    let (mut directory, mut retired, mut found) = (Some(ROOT), 0, None);
    for name in path.segments() {
        let Some(here) = directory else { return Ok(None) };
        let Named { key, live, history, .. } = past.name(here, name.key()).await?;
        let is_named = |it: &VersionRef| {
            handles.as_slice().first() == Some(&it.handle()) && it.expires > ops.now()
        };
        // A folder that has been restored since still leads to what was deleted in it.
        let is_back = |it: &VersionRef| {
            handles.as_slice().first() == Some(&it.id)
                && live.as_ref().is_some_and(|live| live.id == it.lineage)
        };
        let named = history.versions.iter().find(|it| is_named(it)).cloned();
        if named.is_none() && handles.len() > 1 && history.versions.iter().any(is_back) {
            handles.next();
        }
        let state = match (named, live) {
            (Some(version), _) => {
                handles.next();
                (directory, retired) = (version.directory(), version.retired);
                Ok(version)
            }
            (None, Some(live)) => {
                directory = live.is_directory().then_some(live.id);
                Err(Box::new(live))
            }
            (None, None) => return Ok(None),
        };
        found = Some((DentryRef { directory: here, name: key }, state, retired));
    }
    Ok(found.filter(|_| handles.next().is_none()))
}

pub(super) async fn folder_in_trash(ops: &Ops, path: &Path, id: &str) -> Result<Entry> {
    let (found, Stay { place, until }) = lookup(ops, path, id).await?;
    Ok(Entry { place, until, ..found.into_entry(path.clone()) })
}

/// What a transaction displaces becomes a version only when its intent is applied.
pub(super) async fn read_name(ops: &Ops, path: &Path) -> Result<(Arc<ResolvedDir>, Named)> {
    let read = async |directory| {
        let row = ops.committer.reader.row(directory, Section::Entries.key(path.key())).await?;
        if let Some(intent) = row.and_then(|row| Dentry::decode(&row).ok()?.intent)
            && let Some(Claim { state: state @ ClaimState::Decided { .. }, .. }) =
                ops.resolver.read_claim(intent.claim_ref).await?
        {
            intents::resolve(&ops.committer, directory, path.key(), intent.claim_ref, state)
                .await?;
        }
        ops.past(None).name(directory, path.key()).await
    };
    let found = ops.resolver.read_in(&path.parent().unwrap_or_default(), read).await?;
    let (dir, named) = found.ok_or_else(|| not_found(path))?;
    if named.history_is_damaged {
        return Err(Error::corrupt(format!("the history of {path} is damaged")));
    }
    Ok((dir, named))
}

/// The name's own, the newest first.
fn own_rows(ops: &Ops, directory: Uuid, Named { key, live, history, .. }: &Named) -> Vec<Row> {
    let dentry = Arc::new(DentryRef { directory, name: key.clone() });
    let live = live.as_ref().filter(|live| !inodes::is_damaged(live));
    let newest = live.map(Inode::lineage).or(history.versions.last().map(|it| it.lineage));
    let (mut lineages, mut began) = (Vec::from_iter(newest), live.map(|it| it.since.time));
    let mut rows = Vec::new();
    for version in history.versions.iter().rev() {
        // A folder and a file share no lineage, even where one replaced the other.
        let was_replaced =
            version.is_in_trash() && !version.deleted && began == Some(version.retired);
        if was_replaced {
            lineages.push(version.lineage);
        }
        let is_own = version.lineage.is_nil() || lineages.contains(&version.lineage);
        began = if is_own { Some(version.since.time) } else { began };
        if version.expires > ops.now() {
            rows.push(Row {
                dentry: dentry.clone(),
                version: version.clone(),
                is_predecessor: !is_own,
            });
        }
    }
    rows
}

/// The same, with those under the file's earlier names.
async fn gather(ops: &Ops, directory: Uuid, named: &Named) -> Result<Vec<Row>> {
    let (mut rows, mut trail) = (own_rows(ops, directory, named), Trail::default());
    trail.add(named.live.iter().map(|live| &live.previous));
    trail.add(rows.iter().filter(|row| !row.is_predecessor).map(|row| &row.version.previous));
    let mut seen: HashSet<_> = rows.iter().map(|row| row.version.id).collect();
    while rows.len() < 2 * MAX_KEPT_VERSIONS
        && let Some((name, versions)) = trail.next(&ops.committer.reader, MAX_NAMES).await?
    {
        let dentry = Arc::new(name.dentry);
        for version in versions.into_iter().rev().filter(|version| version.expires > ops.now()) {
            if seen.insert(version.id) {
                rows.push(Row { dentry: dentry.clone(), version, is_predecessor: false });
            } else if let Some(row) = rows.iter_mut().find(|row| row.version.id == version.id) {
                row.is_predecessor = false;
            }
        }
    }
    rows.sort_by_key(|row| std::cmp::Reverse(row.version.retired));
    Ok(rows)
}

pub(super) fn no_version(path: &Path, id: &str) -> Error {
    Error::new(ErrorKind::NotFound, format!("{path} has no version {id:?}; it may have expired"))
}
