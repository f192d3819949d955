//! Bringing partitions in line with a transaction that is decided or revoked. Anyone may, and often.

use std::sync::Arc;

use futures_util::future::{try_join, try_join_all};
use uuid::Uuid;

use crate::{
    Result,
    engine::{
        commit::{Committer, unless_missing},
        tree::{
            dentries::{self, name_keys},
            resources,
        },
    },
    format::{Backref, ClaimRef, ClaimState, Dentry, FormerPlace, Seal, Txn},
};

pub(super) async fn finish_txn(
    committer: &Arc<Committer>,
    claim_ref: ClaimRef,
    txn: &Txn,
    state: ClaimState,
) -> Result<()> {
    let intents = resolve_all(committer, claim_ref, txn, state);
    try_join(intents, update_headers(committer, claim_ref, txn, state)).await.map(drop)
}

pub(super) async fn resolve_all(
    committer: &Arc<Committer>,
    claim_ref: ClaimRef,
    txn: &Txn,
    state: ClaimState,
) -> Result<()> {
    let all = txn.intents.iter();
    let all = all.map(|(directory, name)| resolve(committer, *directory, name, claim_ref, state));
    try_join_all(all).await.map(drop)
}

/// Applies or discards an intent, if it is still there.
pub(crate) async fn resolve(
    committer: &Arc<Committer>,
    directory: Uuid,
    name: &str,
    claim_ref: ClaimRef,
    state: ClaimState,
) -> Result<()> {
    let name = name.to_owned();
    let outcome = committer.commit(directory, name_keys(&name).into(), move |draft| {
        draft.skip_fsync();
        let Dentry { inode, intent } = dentries::get(draft, &name)?;
        let Some(intent) = intent.filter(|it| it.claim_ref == claim_ref) else { return Ok(()) };
        let intents = &mut draft.header.directory.intents;
        *intents = intents.saturating_sub(1);
        if let ClaimState::Decided { stamp, .. } = state {
            draft.stamp = stamp;
            intent.events.into_iter().for_each(|event| draft.record(event));
            return dentries::replace(draft, &name, inode, intent.then, intent.disposal);
        }
        match &intent.then {
            Some(copy) if intent.copied => resources::release(draft, copy.resource()),
            Some(arrival) => resources::drop_inline_of(draft, arrival),
            None => {}
        }
        dentries::put(draft, &name, Dentry { inode, intent: None });
        Ok(())
    });
    unless_missing(outcome.await).map(drop)
}

pub(super) async fn update_headers(
    committer: &Arc<Committer>,
    claim_ref: ClaimRef,
    txn: &Txn,
    state: ClaimState,
) -> Result<()> {
    match (state, &txn.moved, txn.sealed) {
        (ClaimState::Decided { epoch, stamp }, Some((directory, parent, name)), _) => {
            let backref = Backref { parent: *parent, name: name.clone(), epoch };
            let former = txn.moved_from.clone().map(|place| FormerPlace { until: stamp, ..place });
            update_backref(committer, *directory, backref, former).await
        }
        (ClaimState::Revoked, _, Some(directory)) => {
            unseal(committer, directory, claim_ref.id).await
        }
        _ => Ok(()),
    }
}

pub(super) async fn unseal(committer: &Arc<Committer>, directory: Uuid, claim: Uuid) -> Result<()> {
    let outcome = committer.commit(directory, Vec::new(), move |draft| {
        draft.idempotent();
        draft.header.directory.seal.take_if(|seal| *seal == Seal::Emptied(claim));
        Ok(())
    });
    unless_missing(outcome.await).map(drop)
}

async fn update_backref(
    committer: &Arc<Committer>,
    directory: Uuid,
    backref: Backref,
    former: Option<FormerPlace>,
) -> Result<()> {
    let outcome = committer.commit_unless_erased(directory, move |draft| {
        draft.idempotent();
        draft.skip_fsync();
        former.iter().for_each(|place| draft.header.directory.add_former_place(place.clone()));
        let recorded = &mut draft.header.directory.backref;
        if recorded.as_ref().is_none_or(|recorded| recorded.epoch < backref.epoch) {
            *recorded = Some(backref.clone());
        }
        Ok(())
    });
    outcome.await.map(drop)
}
