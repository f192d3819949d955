//! Deleting. A folder goes as one row, and the sweeper takes what was below it apart later.

use std::sync::Arc;

use uuid::Uuid;

use super::{Ops, folders};
use crate::{
    DeleteOptions, Error, ErrorKind, Path, Result,
    engine::{
        commit::Abort,
        totals::Meter,
        tree::{LockScope, Preconditions, dentries, edit, errors::not_found},
        txn::txn_on,
    },
    format::{ClaimRef, Dentry, Disposal, Intent, Seal, Txn},
    store::{Scan, Section},
};

pub(crate) async fn delete(ops: &Ops, path: &Path, options: DeleteOptions) -> Result<()> {
    if path.is_root() {
        return Err(Error::new(ErrorKind::Forbidden, "the root folder cannot be deleted"));
    }
    let conditions = Arc::new(options.conditions);
    ops.retry_on_conflict(|| async {
        let at = ops.resolver.locate(path).await?.ok_or_else(|| not_found(path))?;
        let checks = folders::preconditions(ops, &conditions, path, true).await?;
        let (meter, retention) = (ops.meter(&at), ops.retention_at(&at));
        let disposal = if options.purge { Disposal::Purged } else { Disposal::Deleted(retention) };
        if let Some(id) = delete_file(&meter, checks.clone(), disposal).await? {
            Box::pin(delete_folder(ops, &meter, id, checks, disposal, options.only_if_empty))
                .await?;
        }
        meter.finish().await;
        Ok(())
    })
    .await
}

/// If the name is a folder's, changes nothing and returns its id.
async fn delete_file(
    meter: &Meter<'_>,
    checks: Preconditions,
    disposal: Disposal,
) -> Result<Option<Uuid>, Abort> {
    meter
        .edit([], move |draft, at| {
            let old = dentries::inode_for_write(draft, at.name())?;
            let past = Section::History.key(at.name());
            if old.is_none() && (disposal != Disposal::Purged || draft.bytes(&past)?.is_none()) {
                return Err(not_found(&at.path).into());
            }
            checks.check(at, old.as_ref(), LockScope::EntryAndParent, draft.now)?;
            match old {
                Some(folder) if folder.is_directory() => Ok(Some(folder.id)),
                old => dentries::replace(draft, at.name(), old, None, disposal).map(|()| None),
            }
        })
        .await
}

async fn delete_folder(
    ops: &Ops,
    meter: &Meter<'_>,
    id: Uuid,
    checks: Preconditions,
    disposal: Disposal,
    only_if_empty: bool,
) -> Result<(), Abort> {
    let at = meter.at;
    checks.require_tokens_below(&ops.resolver, &at.path).await?;
    let txn = Txn { sealed: only_if_empty.then_some(id), ..txn_on(&[at]) };
    let write_intent = |claim_ref| async move {
        if only_if_empty {
            seal_empty(ops, &at.path, id, claim_ref).await?;
        }
        meter
            .edit([], move |draft, at| {
                let old = dentries::inode_for_write(draft, at.name())?;
                let old = old.filter(|old| old.id == id).ok_or(Abort::Outdated)?;
                checks.check(at, Some(&old), LockScope::EntryAndParent, draft.now)?;
                let intent = Intent { claim_ref, then: None, copied: false, disposal };
                dentries::put_intent(draft, at.name(), Some(old), intent);
                Ok(())
            })
            .await
    };
    ops.transactions.run_on_tree(txn, &[at], vec![id], write_intent).await
}

async fn seal_empty(ops: &Ops, path: &Path, id: Uuid, claim_ref: ClaimRef) -> Result<(), Abort> {
    let resolve = async || {
        ops.resolver.directory(path).await?.filter(|dir| dir.id == id).ok_or(Abort::Outdated)
    };
    let dir = resolve().await?;
    let sealed = edit::directory(&ops.committer, &dir, Vec::new(), move |draft| {
        draft.skip_fsync();
        let empty = draft.header.rows(Section::Entries) == 0;
        draft.header.directory.seal = empty.then_some(Seal::Emptied(claim_ref.id));
        Ok(empty)
    });
    if sealed.await? {
        return Ok(());
    }
    // A row may be only the intent of something that is arriving or leaving.
    let mut first = ops.committer.store.scan(Scan::new(id, Section::Entries, 1)).await?;
    let (name, row) = first.rows.pop().ok_or(Abort::Outdated)?;
    // The folder may have got that row only after it had moved away.
    resolve().await?;
    Err(match Dentry::decode(&row).unwrap_or_default().intent {
        Some(intent) => Abort::BlockedByIntent { directory: id, name, claim_ref: intent.claim_ref },
        None => Error::new(ErrorKind::NotEmpty, format!("{path} is not empty")).into(),
    })
}
