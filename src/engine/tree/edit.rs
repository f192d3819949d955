//! Committing a change to a directory, unless it is sealed.

use std::sync::{Arc, atomic::Ordering};

use uuid::Uuid;

use super::{
    dentries::name_keys,
    location::{Location, ResolvedDir},
};
use crate::{
    Result,
    api::Scope,
    engine::commit::{Abort, Committer, Draft},
    format::Seal,
    store::{Key, ReadLevel, Section},
};

/// Commits a user's change to one name.
pub(crate) async fn dentry<T: Send + 'static>(
    committer: &Arc<Committer>,
    at: &Location,
    change: impl Fn(&mut Draft, &Location) -> Result<T, Abort> + Send + Sync + 'static,
) -> Result<T, Abort> {
    dentry_and_rows(committer, at, [], change).await
}

/// As `dentry`, for a change that reads `more` rows than the name's own.
pub(crate) async fn dentry_and_rows<T: Send + 'static>(
    committer: &Arc<Committer>,
    at: &Location,
    more: impl IntoIterator<Item = Key>,
    change: impl Fn(&mut Draft, &Location) -> Result<T, Abort> + Send + Sync + 'static,
) -> Result<T, Abort> {
    let (keys, owned) = (name_keys(at.name()).into_iter().chain(more).collect(), at.clone());
    directory(committer, &at.dir, keys, move |draft| change(draft, &owned)).await
}

/// Commits a user's change to any rows.
pub(crate) async fn directory<T: Send + 'static>(
    committer: &Arc<Committer>,
    dir: &Arc<ResolvedDir>,
    keys: Vec<Key>,
    change: impl Fn(&mut Draft) -> Result<T, Abort> + Send + Sync + 'static,
) -> Result<T, Abort> {
    let owned = dir.clone();
    let change = Arc::new(move |draft: &mut Draft| {
        enter(draft, &owned)?;
        change(draft)
    });
    let commit = |keys| {
        let change = change.clone();
        committer.commit(dir.id, keys, move |draft| change(draft))
    };
    match commit(keys).await {
        Err(Abort::PartitionMissing) => {
            // Whoever made the folder has not come back from writing its dentry. Settle that
            // first, or a write acknowledged here could be out of a later reader's reach.
            if let Some(backref) = &dir.backref {
                committer.store.read(backref.parent, &[], ReadLevel::Serial).await?;
            }
            committer.seed(dir.id).await?;
            commit(Vec::new()).await
        }
        outcome => outcome,
    }
}

fn enter(draft: &mut Draft, dir: &Arc<ResolvedDir>) -> Result<(), Abort> {
    draft.set_path_hint(dir.clone());
    let header = &mut draft.header.directory;
    dir.inline_bytes.store(header.inline_bytes, Ordering::Relaxed);
    match header.seal {
        Some(Seal::Emptied(claim)) => {
            Err(Abort::BlockedBySeal { path: dir.path.clone(), directory: dir.id, claim })
        }
        Some(Seal::Purging { .. }) => Err(Abort::Outdated),
        None => {
            header.backref = header.backref.take().or_else(|| dir.backref.clone());
            Ok(())
        }
    }
}

/// Sees that a directory exists and knows its place, for whatever leads to it by its id.
pub(crate) async fn touch(committer: &Arc<Committer>, dir: &Arc<ResolvedDir>) -> Result<(), Abort> {
    let idle = |draft: &mut Draft| {
        draft.idempotent();
        Ok(())
    };
    directory(committer, dir, Vec::new(), idle).await
}

/// Seals a directory for good, and has a sweeper purge it. A user's purge has a scope.
pub(crate) async fn schedule_purge(
    committer: &Arc<Committer>,
    directory: Uuid,
    scope: Option<Scope>,
) -> Result<()> {
    let sealed = committer.seed_and_commit(directory, move |draft| {
        draft.idempotent();
        if !draft.header.is_purging() {
            let (ends_downloads, scope) = (scope.is_some(), scope.clone().unwrap_or_default());
            draft.header.directory.seal = Some(Seal::Purging {
                section: Section::Entries,
                after: None,
                ends_downloads,
                scope,
            });
        }
        draft.visit_by(draft.now);
        Ok(())
    });
    sealed.await?;
    committer.note_progress();
    Ok(())
}
