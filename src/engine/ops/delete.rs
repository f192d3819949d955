//! Deleting. A folder goes as one row, and the sweeper takes what was below it apart later.

use std::sync::Arc;

use uuid::Uuid;

use super::{Ops, folders, purge};
use crate::{
    DeleteOptions, Error, ErrorKind, Path, Result,
    api::{Event, Op},
    engine::{
        commit::{Abort, Draft},
        totals::Meter,
        tree::{
            LockScope, Preconditions, dentries, edit,
            errors::{not_empty, not_found},
            history,
        },
        txn::txn_on,
    },
    format::{
        ClaimRef, Dentry, DentryRef, Disposal, Header, History, Inode, Intent, ROOT, Seal, Txn,
        decode,
    },
    store::{Scan, Section},
};

/// What must hold of a folder that is deleted only if it is empty, beside that.
#[derive(Clone, Copy)]
pub(super) struct OnlyIf {
    pub header: fn(&Header) -> bool,
    pub inode: fn(&Inode) -> bool,
    /// Those that it had when they were looked at.
    pub most_versions: u64,
}

impl Default for OnlyIf {
    fn default() -> Self {
        Self { header: |_| true, inode: |_| true, most_versions: u64::MAX }
    }
}

/// Returns the ETag of the file that it deleted. A key never names a folder.
pub(crate) async fn delete(ops: &Ops, path: &Path, options: DeleteOptions) -> Result<Option<u64>> {
    if path.is_root() {
        return Err(Error::new(ErrorKind::Forbidden, "the root folder cannot be deleted"));
    }
    if let Some(version) = &options.version {
        if !options.purge {
            return Err(Error::invalid("a version can only be purged"));
        }
        return Box::pin(purge::version(ops, path, version, options.conditions))
            .await
            .map(|()| None);
    }
    let conditions = Arc::new(options.conditions);
    ops.retry_on_conflict(|| async {
        let at = ops.resolver.locate(path).await?.ok_or_else(|| not_found(path))?;
        let checks = folders::preconditions(ops, &conditions, path, true).await?;
        let (meter, scope) = (ops.meter(&at), &conditions.actor.scope);
        let (disposal, previous) = match options.purge {
            true => {
                (Disposal::purged(scope.clone()), Box::pin(purge::prepare(ops, &at, scope)).await?)
            }
            false => (Disposal::Deleted(ops.retention_at(&at, &conditions)), Vec::new()),
        };
        let Attempt { folder, etag, had_history } =
            delete_file(&meter, checks.clone(), disposal.clone()).await?;
        if let Some(id) = folder {
            let only_if = options.only_if_empty.then(OnlyIf::default);
            Box::pin(delete_folder(ops, &meter, id, checks, disposal, only_if)).await?;
        }
        meter.finish().await;
        Box::pin(purge::finish(ops, previous, scope)).await;
        if !had_history && !options.purge && !at.dir.path.is_root() {
            // So that the trash of each folder above shows it at once. The usual push is still to come.
            _ = Box::pin(ops.pusher.push([at.dir.id], ROOT)).await;
        }
        Ok(etag)
    })
    .await
}

struct Attempt {
    /// If the name is a folder's, which it has left as it is.
    folder: Option<Uuid>,
    etag: Option<u64>,
    /// Of the directory, before this.
    had_history: bool,
}

async fn delete_file(
    meter: &Meter<'_>,
    checks: Preconditions,
    disposal: Disposal,
) -> Result<Attempt, Abort> {
    meter
        .edit([], move |draft, at| {
            let old = dentries::inode_for_write(draft, at.name())?;
            let old = old.filter(|old| !checks.conditions.by_key || !old.is_directory());
            let past = Section::History.key(at.name());
            let is_purge = !matches!(disposal, Disposal::Deleted(_));
            if old.is_none() && (!is_purge || draft.bytes(&past)?.is_none()) {
                return Err(not_found(&at.path).into());
            }
            checks.check(at, old.as_ref(), LockScope::EntryAndParent, draft.now)?;
            let folder = old.as_ref().filter(|old| old.is_directory()).map(|old| old.id);
            let etag = old.as_ref().filter(|_| folder.is_none()).map(|old| old.etag);
            let keeps_nothing = matches!(&disposal, Disposal::Deleted(it) if it.span == 0);
            let had_history = keeps_nothing || draft.header.report().has_history;
            if folder.is_none() {
                if let Some(old) = old.as_ref().filter(|_| !is_purge) {
                    finish_save(draft, old)?;
                }
                let (op, actor) = (op(&disposal), &checks.conditions.actor);
                draft.record(match &old {
                    Some(old) => at.event(op, actor, old),
                    None => {
                        let past = draft.bytes(&past)?.and_then(|row| decode::<History>(row).ok());
                        let past = past.unwrap_or_default().versions;
                        Event::new(op, actor)
                            .at(&at.path, past.iter().any(|it| it.directory().is_some()))
                    }
                });
                dentries::replace(draft, at.name(), old, None, disposal.clone())?;
            }
            Ok(Attempt { folder, etag, had_history })
        })
        .await
}

fn op(disposal: &Disposal) -> Op {
    if matches!(disposal, Disposal::Deleted(_)) { Op::Delete } else { Op::Purge }
}

/// Many editors rename a file out of the way, put the new one in its place, and delete the old.
fn finish_save(draft: &mut Draft, deleted: &Inode) -> Result<(), Abort> {
    let is_recent = |left| left + history::SAVE_TIME > draft.stamp.time;
    let Some(previous) = &deleted.previous else { return Ok(()) };
    let DentryRef { directory, name } = &previous.dentry;
    if *directory != draft.partition || !previous.left.is_some_and(is_recent) {
        return Ok(());
    }
    let row = draft.bytes(&Section::Entries.key(name))?;
    match row.and_then(|row| Dentry::decode(row).ok()?.inode) {
        Some(heir) if !heir.is_directory() && heir.id != deleted.id => {
            history::pass_on_if(draft, name, heir.lineage(), |it| it.lineage == previous.lineage)
        }
        _ => Ok(()),
    }
}

pub(super) async fn delete_folder(
    ops: &Ops,
    meter: &Meter<'_>,
    id: Uuid,
    checks: Preconditions,
    disposal: Disposal,
    only_if: Option<OnlyIf>,
) -> Result<(), Abort> {
    let at = meter.at;
    checks.require_tokens_below(&ops.resolver, &at.path).await?;
    let txn = Txn { sealed: only_if.map(|_| id), ..txn_on(&[at]) };
    let write_intent = |claim_ref| async move {
        if let Some(only_if) = only_if {
            seal_empty(ops, &at.path, id, claim_ref, only_if).await?;
        }
        meter
            .edit([], move |draft, at| {
                let old = dentries::inode_for_write(draft, at.name())?;
                let old = old.filter(|old| old.id == id).ok_or(Abort::Outdated)?;
                checks.check(at, Some(&old), LockScope::EntryAndParent, draft.now)?;
                if only_if.is_some_and(|it| !(it.inode)(&old)) {
                    return Err(not_empty(&at.path).into());
                }
                let events = vec![at.event(op(&disposal), &checks.conditions.actor, &old)];
                let intent = Intent {
                    claim_ref,
                    then: None,
                    copied: false,
                    disposal: disposal.clone(),
                    events,
                };
                dentries::put_intent(draft, at.name(), Some(old), intent);
                Ok(())
            })
            .await
    };
    ops.transactions.run_on_tree(txn, &[at], vec![id], write_intent).await
}

async fn seal_empty(
    ops: &Ops,
    path: &Path,
    id: Uuid,
    claim_ref: ClaimRef,
    only_if: OnlyIf,
) -> Result<(), Abort> {
    let resolve = async || {
        ops.resolver.directory(path).await?.filter(|dir| dir.id == id).ok_or(Abort::Outdated)
    };
    let dir = resolve().await?;
    let sealed = edit::directory(&ops.committer, &dir, Vec::new(), move |draft| {
        draft.skip_fsync();
        let empty = draft.header.rows(Section::Entries) == 0;
        let may_go = (only_if.header)(&draft.header)
            && draft.header.rows(Section::Past) <= only_if.most_versions;
        draft.header.directory.seal = (empty && may_go).then_some(Seal::Emptied(claim_ref.id));
        Ok((empty, may_go))
    });
    match sealed.await? {
        (_, false) => return Err(not_empty(path).into()),
        (true, true) => return Ok(()),
        (false, true) => {}
    }
    // A row may be only the intent of something that is arriving or leaving.
    let mut first = ops.committer.store.scan(Scan::new(id, Section::Entries, 1)).await?;
    let (name, row) = first.rows.pop().ok_or(Abort::Outdated)?;
    // The folder may have got that row only after it had moved away.
    resolve().await?;
    Err(match Dentry::decode(&row).unwrap_or_default().intent {
        Some(intent) => Abort::BlockedByIntent { directory: id, name, claim_ref: intent.claim_ref },
        None => not_empty(path).into(),
    })
}
