//! Moving: one commit within a directory, and otherwise a transaction.

use bytes::Bytes;

use super::{
    Ops,
    destination::{Destination, Transfer},
    folders,
};
use crate::{
    Error, Path, Result, TransferOptions, Written,
    engine::{
        commit::{Abort, Draft},
        content::check_inline,
        totals::Meter,
        tree::{
            Location, LockScope, Placed, Preconditions,
            dentries::{self, name_keys},
            edit,
            errors::not_found,
            rules,
        },
        txn::{Decided, decide, txn_on},
    },
    format::{ClaimRef, Disposal, Inode, Intent, Resource, Txn},
};

/// One attempt, with what it found at both ends.
struct Move<'a> {
    ops: &'a Ops,
    source: &'a Location,
    found: Inode,
    destination: &'a Destination,
    meter: Meter<'a>,
}

pub(crate) async fn rename(
    ops: &Ops,
    from: &Path,
    to: &Path,
    options: TransferOptions,
) -> Result<Written> {
    let transfer = Transfer::new(from, to, options)?;
    ops.retry_on_conflict(|| async {
        let (source, found) = ops.resolver.lookup_existing(from).await?;
        let (destination, mut checks) = Destination::lookup(ops, &transfer).await?;
        let meter = ops.meter(&destination.at).moving_from(&source.dir);
        if found.is_directory() && meter.binding().next().is_some() {
            Box::pin(folders::recount(ops, found.id)).await?;
        }
        folders::add_report(ops, &mut checks, from, &found, true).await?;
        let changes_tree = found.is_directory() || destination.replaced_folder.is_some();
        let stays_in_directory = source.dir.id == destination.at.dir.id;
        let attempt = Move { ops, source: &source, found, destination: &destination, meter };
        let placed = if changes_tree {
            attempt.in_tree(checks).await?
        } else if stays_in_directory {
            attempt.within_directory(checks).await?
        } else {
            attempt.across_directories(checks).await?
        };
        attempt.meter.finish().await;
        Ok(destination.at.written(placed, ops.now()))
    })
    .await
}

impl Move<'_> {
    async fn within_directory(&self, checks: Preconditions) -> Result<Placed, Abort> {
        let (found, source, destination) =
            (self.found.clone(), self.source.clone(), self.destination.clone());
        self.meter
            .edit(name_keys(source.name()), move |draft, _| {
                let (inode, checks) = check_source(draft, &source, &found, &checks)?;
                let placed = destination.put(draft, &checks, &inode, &Bytes::new(), None)?;
                dentries::replace(draft, source.name(), Some(inode), None, Disposal::Stays)?;
                Ok(placed)
            })
            .await
    }

    /// A file goes to another directory, whose commit decides.
    async fn across_directories(&self, checks: Preconditions) -> Result<Placed, Abort> {
        let Self { ops, source, destination, .. } = *self;
        let steps = |claim_ref: ClaimRef| async move {
            let (inode, inline, checks) = self.freeze_source(checks, claim_ref).await?;
            let (owned, keys) = (destination.clone(), [claim_ref.key()]);
            self.meter
                .edit(keys, move |draft, _| {
                    let epoch = decide(draft, claim_ref)?;
                    Ok(Decided(owned.put(draft, &checks, &inode, &inline, None)?, epoch))
                })
                .await
        };
        ops.transactions.run(&destination.at.dir, txn_on(&[source]), steps).await
    }

    /// A folder moves or is replaced, so the namespace decides. The steps are those of
    /// `docs/design/put-and-move.md`; `run_on_tree` does step 1, and those after 3.
    async fn in_tree(&self, checks: Preconditions) -> Result<Placed, Abort> {
        let Self { ops, source, ref found, destination, .. } = *self;
        let folder = found.is_directory().then_some(found.id);
        if folder.is_some() {
            checks.require_tokens_below(&ops.resolver, &source.path).await?;
        }
        let write_intents = |claim_ref| async move {
            // Step 2.
            let (inode, inline, checks) = self.freeze_source(checks, claim_ref).await?;
            // A folder gets its directory with its first write, but step 6 must find one there. It is
            // made only after step 2 has confirmed the dentry, or it could be left without one.
            if let Some(directory) = folder.filter(|&it| !ops.committer.reader.is_settled(it, 0)) {
                ops.committer.seed(directory).await?;
            }
            // Step 3.
            let owned = destination.clone();
            self.meter
                .edit([], move |draft, _| {
                    owned.put(draft, &checks, &inode, &inline, Some(claim_ref))
                })
                .await
        };
        let (new_parent, new_name) = (destination.at.dir.id, destination.at.path.name());
        let names = [source, &destination.at];
        let txn =
            Txn { moved: folder.map(|id| (id, new_parent, new_name.to_owned())), ..txn_on(&names) };
        let invalidated = folder.into_iter().chain(destination.replaced_folder).collect();
        ops.transactions.run_on_tree(txn, &names, invalidated, write_intents).await
    }

    /// Writes the intent to remove the source, and returns it as it is to arrive, with its inline content.
    async fn freeze_source(
        &self,
        checks: Preconditions,
        claim_ref: ClaimRef,
    ) -> Result<(Inode, Bytes, Preconditions), Abort> {
        let (found, to) = (self.found.clone(), self.destination.at.dir.clone());
        let keys = if let Resource::Inline(it) = found.resource() { Some(it.key()) } else { None };
        edit::dentry_and_rows(&self.ops.committer, self.source, keys, move |draft, source| {
            let (inode, checks) = check_source(draft, source, &found, &checks)?;
            let (path, mut data) = (&source.path, Bytes::new());
            let lost = || Error::corrupt(format!("{path} cannot be moved: its content is lost"));
            if let Resource::Inline(inline) = inode.resource() {
                let row = draft.bytes(&inline.key())?.ok_or_else(lost)?;
                data = check_inline(inline, row, path)?.clone();
            }
            let intent =
                Intent { claim_ref, then: None, copied: false, disposal: Disposal::Leaves };
            dentries::put_intent(draft, source.name(), Some(inode.clone()), intent);
            let mut inode = checks.refreshed(&inode).into_owned();
            if source.dir.id != to.id {
                rules::mark_moved(&mut inode, &source.dir.rules, &to.rules, draft.now);
            }
            Ok((inode, data, checks))
        })
        .await
    }
}

/// The source as it is now, if it may leave. Any file will do, but a folder must be the one found.
fn check_source(
    draft: &Draft,
    source: &Location,
    found: &Inode,
    checks: &Preconditions,
) -> Result<(Inode, Preconditions), Abort> {
    let inode =
        dentries::inode_for_write(draft, source.name())?.ok_or_else(|| not_found(&source.path))?;
    if (inode.is_directory() || found.is_directory()) && inode.id != found.id {
        return Err(Abort::Outdated);
    }
    let rest = checks.check(source, Some(&inode), LockScope::EntryAndParent, draft.now)?;
    Ok((inode, rest))
}
