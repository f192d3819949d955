//! From a directory's id to its path.
//!
//! Any path will do that it had at some time after the commit. If it moves later, or no path leads
//! to it now, then it comes into view only by an arrival, which has readers look at all it holds.

use std::{collections::BTreeMap, sync::Arc};

use futures_util::{StreamExt, TryStreamExt, stream};
use uuid::Uuid;

use crate::{
    Path, Result,
    api::ChangeKind,
    engine::{
        commit::{Committer, DirChanges},
        tree::Resolver,
        txn::claims,
    },
    format::{ChangedFolders, ChangedName, NAMESPACE, ROOT, unless_damaged},
};

const AT_ONCE: usize = 16;

/// Leaves out directories that no path leads to, or only one through a damaged row.
pub(super) async fn all(
    committer: &Arc<Committer>,
    resolver: &Resolver,
    changes: &BTreeMap<Uuid, DirChanges>,
) -> Result<ChangedFolders> {
    let named = || changes.iter().filter(|(_, changes)| !changes.names.is_empty());
    if named().next().is_none() {
        return Ok(Vec::new());
    }
    let namespace = resolver.namespace().await?;
    let (mut paths, mut unknown) = (BTreeMap::new(), Vec::new());
    for (&directory, DirChanges { hint, .. }) in named() {
        match hint.as_ref().filter(|hint| hint.is_current(&namespace)) {
            Some(hint) => _ = paths.insert(directory, hint.path().clone()),
            None => unknown.push(directory),
        }
    }
    paths.extend(paths_of(resolver, unknown.clone()).await?);
    unknown.retain(|directory| !paths.contains_key(directory));
    if !unknown.is_empty() {
        // A move may be announced already, and not yet recorded in the directory that moved.
        claims::conclude_decided(committer, NAMESPACE).await?;
        paths.extend(paths_of(resolver, unknown).await?);
    }
    Ok(paths
        .into_iter()
        .map(|(directory, path)| addressable(&path, &changes[&directory]))
        .collect())
}

async fn paths_of(resolver: &Resolver, directories: Vec<Uuid>) -> Result<Vec<(Uuid, Path)>> {
    let find = |id| async move {
        Ok(unless_damaged(path_of(resolver, id).await)?.flatten().map(|path| (id, path)))
    };
    let found: Result<Vec<_>> =
        stream::iter(directories).map(find).buffered(AT_ONCE).try_collect().await;
    Ok(found?.into_iter().flatten().collect())
}

async fn path_of(resolver: &Resolver, directory: Uuid) -> Result<Option<Path>> {
    if directory == ROOT || directory == NAMESPACE {
        return Ok(Some(Path::root()));
    }
    Ok(resolver.find(directory).await?.map(|dir| dir.path.clone()))
}

/// Moves can put entries past what a request may name. The deepest folder that it may stands for those.
fn addressable(folder: &Path, changes: &DirChanges) -> (Path, Vec<ChangedName>) {
    let mut path = Path::root();
    let all_fit = folder.names().all(|name| path.join(name).map(|longer| path = longer).is_ok());
    let longest = changes.names.iter().map(|(name, _)| name).max_by_key(|name| name.len());
    if all_fit && longest.is_none_or(|name| name.is_empty() || path.join(name).is_ok()) {
        return (path, changes.names.iter().cloned().collect());
    }
    (path.parent().unwrap_or_default(), vec![(path.name().to_owned(), ChangeKind::Arrived)])
}
