//! Copying: a new inode with a reference of its own to the same content.

use bytes::Bytes;

use super::{
    Ops,
    copy_tree::{self, Built, Origin, Original},
    destination::{Destination, Transfer},
    open::{self, Found},
    room::Room,
};
use crate::{
    OpenOptions, Path, Result, TransferOptions, Written,
    api::Op,
    engine::{
        commit::Abort,
        tree::{LockScope, Placed, Preconditions, inodes},
        txn::{
            claims::{self, ClaimGuard},
            txn_on,
        },
    },
    format::{ClaimRef, Inode},
};

pub(crate) async fn copy(
    ops: &Ops,
    from: &Path,
    to: &Path,
    options: TransferOptions,
) -> Result<Written> {
    let shallow = options.shallow;
    let transfer = Transfer::new(Op::Copy, from, to, options)?;
    let wanted = OpenOptions { at: transfer.at, version: None };
    ops.retry_on_conflict(|| async {
        let Found { at: source, inode: mut original, inline, mut exact, .. } =
            open::find(ops, from, &wanted).await?;
        let origin = match wanted.at {
            Some(time) => Origin::Past(Box::pin(ops.past_at(from, time)).await?),
            None => ops.resolver.refresh(&mut original).await.map(|()| Origin::Present)?,
        };
        let (mut destination, checks) =
            Destination::lookup(ops, &transfer, source.stored_path(&original)).await?;
        let checks = checks.check_conditions(&source, Some(&original), ops.now())?;
        let mut inode =
            inodes::duplicate(&*ops.committer.env, original.clone(), &checks.conditions);
        let at = &destination.at;
        let claim = if !original.is_directory() || shallow {
            ops.contents.add_references(&at.dir, std::slice::from_mut(&mut inode)).await?
        } else {
            let there = ops.resolver.inode(at.dir.id, at.name()).await?;
            checks.check(at, there.as_ref(), LockScope::EntryAndParent, ops.now())?;
            if !at.dir.rules.quotas.is_empty() {
                Box::pin(Room::require(ops, to, original.usage())).await?;
            }
            let tree = Original { path: from, directory: original.id, origin: &origin };
            let Built { claim, report, is_exact } =
                Box::pin(copy_tree::build(ops, tree, at, &checks.conditions)).await?;
            exact = exact.map(|exact| exact && is_exact);
            (inode.id, inode.prebuilt) = (claim.claim_ref.id, true);
            inode.absorb(report);
            // Building it may have taken long, so look at the destination again.
            destination =
                Destination::lookup(ops, &transfer, source.stored_path(&original)).await?.0;
            Some(claim)
        };
        let claim_ref = claim.as_ref().map(|claim| claim.claim_ref);
        let placed = publish(ops, &destination, checks, inode, inline, claim_ref).await?;
        claim.into_iter().for_each(ClaimGuard::disarm);
        let mut written = destination.at.written(placed, ops.now());
        written.entry.exact = exact != Some(false);
        Ok(written)
    })
    .await
}

/// `claim_ref` holds what the copy keeps alive until then.
pub(super) async fn publish(
    ops: &Ops,
    destination: &Destination,
    checks: Preconditions,
    inode: Inode,
    inline: Bytes,
    claim_ref: Option<ClaimRef>,
) -> Result<Placed, Abort> {
    let (at, owned) = (&destination.at, destination.clone());
    if claim_ref.is_some_and(|claim_ref| claim_ref.partition != at.dir.id) {
        return Err(Abort::Outdated);
    }
    let claim_row = claim_ref.as_ref().map(ClaimRef::key);
    let meter = ops.meter(at);
    let write = |txn| {
        meter.edit(claim_row, move |draft, _| {
            claims::redeem(draft, claim_ref)?;
            owned.put(draft, &checks, &inode, &inline, txn)
        })
    };
    let placed = match destination.replaced_folder {
        Some(folder) => {
            ops.transactions
                .run_on_tree(txn_on(&[at]), &[at], vec![folder], |txn| write(Some(txn)))
                .await?
        }
        None => write(None).await?,
    };
    meter.finish().await;
    Ok(placed)
}
