//! Deleting folders that no key needs any more, from the bottom up. Each goes only if it is empty,
//! so a key that arrives meanwhile stays.

use std::sync::Arc;

use futures_util::TryStreamExt;
use uuid::Uuid;

use super::{
    Ops,
    delete::{OnlyIf, delete_folder},
    list,
};
use crate::{
    Conditions, ErrorKind, ListOptions, Path, Result, Rules,
    api::{FolderRole, Name, Prune},
    engine::tree::errors::not_empty,
    format::{Disposal, Header, History, Inode, ROOT, decode},
    store::{Scan, Section},
};

/// A folder with more names in its history waits until those have expired.
const MAX_HISTORIES: usize = 128;

/// Of `acting`, only who acts counts.
pub(crate) async fn prune(
    ops: &Ops,
    folder: &Path,
    prune: Prune,
    acting: &Conditions,
) -> Result<()> {
    // It looks first, so that a folder with a key in it loses nothing.
    require_prunable(ops, folder, prune).await?;
    let Conditions { user, actor, .. } = acting.clone();
    walk(ops, folder, prune, Some(&Arc::new(Conditions { user, actor, ..<_>::default() }))).await
}

pub(super) async fn require_prunable(ops: &Ops, folder: &Path, prune: Prune) -> Result<()> {
    walk(ops, folder, prune, None).await
}

/// With `conditions`, it deletes each folder as it leaves it.
async fn walk(
    ops: &Ops,
    folder: &Path,
    prune: Prune,
    conditions: Option<&Arc<Conditions>>,
) -> Result<()> {
    let options = ListOptions { recursive: true, size_hint: Some(16), ..<_>::default() };
    let mut listing = list::list(ops, folder, options).await?;
    let (mut entered, mut next) = (Vec::<(Path, Uuid)>::new(), Some(listing.folder));
    loop {
        let has_left = |(path, _): &mut (Path, Uuid)| {
            next.as_ref().is_none_or(|entry| !entry.path.starts_with(path))
        };
        while let Some((path, id)) = entered.pop_if(has_left) {
            if let Some(conditions) = conditions {
                delete_empty(ops, &path, id, prune, conditions).await?;
            }
        }
        let Some(entry) = next else { return Ok(()) };
        let may_go = match prune {
            Prune::Unmarked => entry.role != FolderRole::Marked,
            Prune::Implied | Prune::Unused => is_implied(entry.role, entry.rules),
        };
        if !entry.directory || !may_go {
            return Err(not_empty(folder));
        }
        entered.push((entry.path, entry.id));
        next = listing.entries.try_next().await?;
    }
}

/// A folder with rules is there on purpose, however it was made.
fn is_implied(role: FolderRole, rules: Rules) -> bool {
    role == FolderRole::Implied && rules == Rules::default()
}

/// The sweeper's part, for a directory that had this header.
pub(crate) async fn if_unused(ops: &Ops, directory: Uuid, header: &Header) -> Result<()> {
    // A bucket stays, however it came to the top.
    let Some(backref) = header.directory.backref.as_ref().filter(|it| it.parent != ROOT) else {
        return Ok(());
    };
    if directory == ROOT || header.rows(Section::Entries) > 0 || !is_idle(header) {
        return Ok(());
    }
    // The root has no name.
    let Ok(name) = Name::stored(&backref.name) else { return Ok(()) };
    if !ops.resolver.inode(backref.parent, name.key()).await?.is_some_and(|it| is_unused(&it)) {
        return Ok(());
    }
    let Some(dir) = ops.resolver.find(directory).await? else { return Ok(()) };
    match delete_empty(ops, &dir.path, directory, Prune::Unused, &Arc::default()).await {
        Err(error) if matches!(error.kind(), ErrorKind::NotEmpty | ErrorKind::Locked) => Ok(()),
        outcome => outcome,
    }
}

async fn delete_empty(
    ops: &Ops,
    path: &Path,
    id: Uuid,
    prune: Prune,
    conditions: &Arc<Conditions>,
) -> Result<()> {
    let any = OnlyIf::default();
    let only_if = match prune {
        Prune::Unused => {
            let versions =
                ops.committer.reader.header(id).await?.unwrap_or_default().rows(Section::Past);
            if has_versions(ops, id).await? {
                return Err(not_empty(path));
            }
            OnlyIf { header: is_idle, inode: is_unused, most_versions: versions }
        }
        Prune::Implied => OnlyIf { inode: |it| is_implied(it.role, it.rules().into()), ..any },
        Prune::Unmarked => OnlyIf { inode: |it| it.role != FolderRole::Marked, ..any },
    };
    ops.retry_on_conflict(|| async {
        let found = ops.resolver.lookup(path).await?;
        let Some((at, _)) = found.filter(|(_, it)| it.as_ref().is_some_and(|it| it.id == id))
        else {
            return Ok(());
        };
        let (meter, checks) = (ops.meter(&at), ops.preconditions(conditions, path).await?);
        let disposal = Disposal::Deleted(ops.retention_at(&at, conditions));
        Box::pin(delete_folder(ops, &meter, id, checks, disposal, Some(only_if))).await
    })
    .await
}

/// A claim may be that of an upload, which would fail without its folder.
fn is_idle(header: &Header) -> bool {
    header.rows(Section::Claims) == 0 && header.report().tree.history_bytes == 0
}

fn is_unused(folder: &Inode) -> bool {
    is_implied(folder.role, folder.rules().into())
        && folder.attributes.is_empty()
        && folder.properties.is_empty()
}

/// Of files, empty ones too. Folders that were pruned before it do not keep it.
async fn has_versions(ops: &Ops, directory: Uuid) -> Result<bool> {
    let page =
        ops.committer.store.scan(Scan::new(directory, Section::History, MAX_HISTORIES)).await?;
    let is_of_folders = |history: History| {
        history.versions.iter().all(|it| it.directory().is_some() || !it.is_in_trash())
    };
    Ok(page.more_after.is_some()
        || !page.rows.iter().all(|(_, row)| decode(row).is_ok_and(is_of_folders)))
}
