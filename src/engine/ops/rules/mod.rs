//! Folders' rules: what they are, and what they remove.

pub(crate) mod index;
mod overdue;
mod round;

use std::time::Duration;

use futures_util::{StreamExt, TryStreamExt, stream};
use uuid::Uuid;

use self::overdue::{Batch, Overdue};
pub(crate) use self::round::Round;
use super::Ops;
use crate::{
    Error, Path, Result, RulesPatch, Settings,
    api::{
        QuotaUse, Removal, RulesInForce,
        limits::{MAX_RULE_SPAN, MIN_EXPIRE_AFTER},
    },
    engine::tree::{errors::not_directory, history},
    env::millis,
    format::{Inode, StoredRules, unless_damaged},
    memory::{self, LISTING_BYTES},
};

const MAX_LISTED_QUOTAS: usize = 10_000;

pub(super) fn patched(old: StoredRules, patch: RulesPatch) -> Result<StoredRules> {
    if patch.expire_after.flatten().is_some_and(|span| span < MIN_EXPIRE_AFTER) {
        return Err(Error::invalid("expire_after must be a second at least; null turns it off"));
    }
    if patch.expire_after.max(patch.keep).flatten() > Some(MAX_RULE_SPAN) {
        return Err(Error::invalid("a rule's span may be a thousand years at most"));
    }
    let span = |stated: Option<Option<Duration>>, old| stated.map_or(old, |it| it.map(millis));
    let keep = span(patch.keep, old.keep);
    Ok(StoredRules {
        quota_bytes: patch.quota_bytes.unwrap_or(old.quota_bytes),
        quota_files: patch.quota_files.unwrap_or(old.quota_files),
        expire_after: span(patch.expire_after, old.expire_after),
        keep,
        keep_changes: old.keep_changes + u64::from(keep != old.keep),
    })
}

pub(crate) async fn in_force(ops: &Ops, path: &Path) -> Result<RulesInForce> {
    let dir = ops.resolver.nearest_directory(path).await?;
    Ok(RulesInForce {
        quotas: ops.quotas.uses(&dir.rules.quotas).await?,
        expire_after: dir.rules.expiry.map(|expiry| Duration::from_millis(expiry.after)),
        keep: Duration::from_millis(dir.rules.retention(&ops.retention).span),
        keep_versions: Some(ops.retention.versions).filter(|&it| it != Settings::THINNED),
    })
}

/// Those of the folders that a path leads to.
pub(crate) async fn all_quotas(ops: &Ops) -> Result<Vec<QuotaUse>> {
    let own = async |folder: Uuid| {
        let Some(dir) = unless_damaged(ops.resolver.find(folder).await)?.flatten() else {
            return Ok(Vec::new());
        };
        let own = dir.rules.quotas.last().filter(|quota| quota.folder == folder).cloned();
        ops.quotas.uses(own.as_slice()).await
    };
    let folders: Vec<_> =
        index::folders(&ops.committer).take(MAX_LISTED_QUOTAS).try_collect().await?;
    stream::iter(folders).map(own).buffered(16).try_concat().await
}

pub(crate) async fn removal(ops: &Ops, folder: &Path, patch: RulesPatch) -> Result<Removal> {
    let (at, inode) = ops.resolver.lookup_existing(folder).await?;
    if !inode.is_directory() {
        return Err(not_directory(folder));
    }
    let (old, mut removal) = (inode.rules(), Removal::default());
    let new = patched(old, patch)?;
    if !patch.can_remove() {
        return Ok(removal);
    }
    memory::ensure(LISTING_BYTES).await?;
    let inode = Inode { rules: Some(Box::new(new)), ..inode };
    let mut overdue = Overdue::below(ops, &at, &inode, new.keep != old.keep).await?;
    while let Some(batch) = overdue.next().await? {
        match batch {
            Batch::Files(files) => {
                removal.files += files.len() as u64;
                removal.bytes += files.iter().map(|(_, file)| file.size()).sum::<u64>();
            }
            Batch::Histories { span, histories, .. } => {
                let now = ops.now();
                for version in histories.iter().flat_map(|(_, history)| &history.versions) {
                    if version.is_in_trash()
                        && version.expires > now
                        && history::expiry(version.retired, span) <= now
                    {
                        removal.versions += 1;
                        removal.history_bytes += version.bytes.unwrap_or(0);
                    }
                }
            }
        }
    }
    Ok(removal)
}
