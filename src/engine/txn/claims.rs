//! Claims: opening, renewing and redeeming them, and cleaning up after those that came to nothing.

use std::{sync::Arc, time::Duration};

use futures_util::{
    StreamExt, TryStreamExt,
    stream::{self, BoxStream},
};
use tokio::time::Instant;
use uuid::Uuid;

use super::intents;
use crate::{
    Error, ErrorKind, Result,
    engine::{
        commit::{Abort, Committer, Draft, unless_missing},
        references,
        tree::{ResolvedDir, edit},
    },
    env::{Millis, Safeguard},
    format::{Claim, ClaimRef, ClaimState, NAMESPACE, Purpose, Reference, decode},
    store::{ReadLevel, RetryingStore, Scan, Section},
};

const PAGE: usize = 64;
const RENEW_EVERY: Duration = Duration::from_secs(15);
/// A running server never takes a claim for abandoned sooner than this, whatever its grace period.
pub(crate) const MIN_SILENCE: Duration = Duration::from_secs(60);

/// An open claim of ours. Dropping it, as a failed or cancelled request does, undoes the work.
pub(crate) struct ClaimGuard {
    committer: Arc<Committer>,
    pub claim_ref: ClaimRef,
    purpose: Purpose,
    renewed: Instant,
    disarmed: bool,
}

impl ClaimGuard {
    /// Cheap enough to call at every step of the work.
    pub async fn keep_alive(&mut self) -> Result<()> {
        if self.renewed.elapsed() >= RENEW_EVERY {
            self.confirm().await?;
        }
        Ok(())
    }

    /// Fails if the work has been cleaned up.
    pub async fn confirm(&mut self) -> Result<()> {
        self.renew(self.purpose.clone()).await
    }

    /// Shows that the work goes on, and may widen what it covers.
    pub async fn renew(&mut self, purpose: Purpose) -> Result<()> {
        let claim_ref = self.claim_ref;
        self.purpose = purpose.clone();
        let renewal =
            self.committer.commit(claim_ref.partition, vec![claim_ref.key()], move |draft| {
                draft.idempotent();
                require_open(draft, claim_ref)?;
                put_open(draft, claim_ref, &purpose);
                Ok(())
            });
        unless_missing(renewal.await)?.ok_or(Abort::ClaimRevoked)?;
        self.renewed = Instant::now();
        Ok(())
    }

    /// The claim to redeem in `directory`, which has to be where it was opened.
    pub fn claim_in(&self, directory: Uuid) -> Result<ClaimRef> {
        let moved = "the folder was moved or replaced while the content arrived; send it again";
        Some(self.claim_ref)
            .filter(|claim_ref| claim_ref.partition == directory)
            .ok_or_else(|| Error::new(ErrorKind::Conflict, moved))
    }

    /// For a claim under which nothing was done.
    pub async fn withdraw(self) -> Result<()> {
        remove(&self.committer, self.claim_ref).await.map(|()| self.disarm())
    }

    /// The claim is gone, so there is nothing to undo.
    pub fn disarm(mut self) {
        self.disarmed = true;
    }
}

impl Drop for ClaimGuard {
    fn drop(&mut self) {
        if !self.disarmed {
            let (committer, claim_ref) = (self.committer.clone(), self.claim_ref);
            let undo = async move { conclude(&committer, claim_ref, Millis::MAX).await.map(drop) };
            self.committer.in_background(undo);
        }
    }
}

pub(crate) async fn open(
    committer: &Arc<Committer>,
    dir: &Arc<ResolvedDir>,
    purpose: Purpose,
) -> Result<ClaimGuard, Abort> {
    open_several(committer, dir, purpose, 1).await?.pop().ok_or(Abort::Outdated)
}

pub(crate) async fn open_several(
    committer: &Arc<Committer>,
    dir: &Arc<ResolvedDir>,
    purpose: Purpose,
    count: usize,
) -> Result<Vec<ClaimGuard>, Abort> {
    let guard = |_| ClaimGuard {
        committer: committer.clone(),
        claim_ref: ClaimRef { partition: dir.id, id: committer.env.id() },
        purpose: purpose.clone(),
        renewed: Instant::now(),
        disarmed: false,
    };
    let guards: Vec<_> = (0..count).map(guard).collect();
    let claim_refs: Vec<_> = guards.iter().map(|guard| guard.claim_ref).collect();
    let opened = edit::directory(committer, dir, Vec::new(), move |draft| {
        // Chunks reach the disk on their own. All other work is commits, which follow this one.
        if !matches!(purpose, Purpose::Extent { .. }) {
            draft.skip_fsync();
        }
        claim_refs.iter().for_each(|&claim_ref| put_open(draft, claim_ref, &purpose));
        Ok(())
    });
    opened.await.map(|()| guards)
}

/// Ends a claim, in the commit that takes over what it held.
pub(crate) fn redeem(draft: &mut Draft, claim_ref: Option<ClaimRef>) -> Result<(), Abort> {
    if let Some(claim_ref) = claim_ref {
        require_open(draft, claim_ref)?;
        draft.remove(claim_ref.key());
    }
    Ok(())
}

fn put_open(draft: &mut Draft, claim_ref: ClaimRef, purpose: &Purpose) {
    let claim = Claim { renewed: draft.now, state: ClaimState::Open, purpose: purpose.clone() };
    draft.put(claim_ref.key(), &claim);
}

fn require_open(draft: &Draft, claim_ref: ClaimRef) -> Result<(), Abort> {
    let open = draft.get::<Claim>(&claim_ref.key())?.is_some_and(|it| it.state == ClaimState::Open);
    if open || !Safeguard::Fence.is_on(draft.env) { Ok(()) } else { Err(Abort::ClaimRevoked) }
}

/// Revokes a claim that is open and was last renewed by `silent_since`, and returns it as it then is.
pub(super) async fn revoke(
    committer: &Arc<Committer>,
    claim_ref: ClaimRef,
    silent_since: Millis,
) -> Result<Option<Claim>> {
    let outcome = committer.commit(claim_ref.partition, vec![claim_ref.key()], move |draft| {
        draft.idempotent();
        let Some(mut claim) = draft.get::<Claim>(&claim_ref.key())? else { return Ok(None) };
        if claim.state == ClaimState::Open && claim.renewed <= silent_since {
            claim.state = ClaimState::Revoked;
            draft.put(claim_ref.key(), &claim);
        }
        Ok(Some(claim))
    });
    Ok(unless_missing(outcome.await)?.flatten())
}

/// Finishes or undoes a claim's work, and removes it. `false` if it is still in use.
pub(crate) async fn conclude(
    committer: &Arc<Committer>,
    claim_ref: ClaimRef,
    silent_since: Millis,
) -> Result<bool> {
    let Some(claim) = revoke(committer, claim_ref, silent_since).await? else { return Ok(true) };
    if claim.state == ClaimState::Open {
        return Ok(false);
    }
    match claim.purpose {
        Purpose::Extent { chunks } => {
            committer.store.erase_extent(claim_ref.id, chunks).await?;
            committer.store.erase(claim_ref.id).await?;
        }
        Purpose::References(taken) => revoke_references(committer, taken).await?,
        Purpose::Join(taken) => {
            committer.store.erase(claim_ref.id).await?;
            revoke_references(committer, taken).await?;
        }
        Purpose::Tree => edit::schedule_purge(committer, claim_ref.id, None).await?,
        Purpose::Txn(txn) => intents::finish_txn(committer, claim_ref, &txn, claim.state).await?,
    }
    remove(committer, claim_ref).await?;
    Ok(true)
}

async fn revoke_references(committer: &Arc<Committer>, taken: Vec<Reference>) -> Result<()> {
    let revoke = |reference| references::revoke(committer, reference);
    stream::iter(taken).map(Ok).try_for_each_concurrent(8, revoke).await
}

pub(super) async fn remove(committer: &Arc<Committer>, claim_ref: ClaimRef) -> Result<()> {
    let outcome = committer.commit(claim_ref.partition, vec![claim_ref.key()], move |draft| {
        draft.idempotent();
        draft.skip_fsync();
        draft.remove(claim_ref.key());
        draft.header.forget_old_changes();
        Ok(())
    });
    unless_missing(outcome.await).map(drop)
}

/// Finishes each transaction that `decider` had decided when this began.
pub(crate) async fn conclude_decided(committer: &Arc<Committer>, decider: Uuid) -> Result<()> {
    committer.store.read(decider, &[], ReadLevel::Serial).await?;
    let mut claims = decided(&committer.store, decider);
    while let Some((claim_ref, _)) = claims.try_next().await? {
        conclude(committer, claim_ref, 0).await?;
    }
    Ok(())
}

/// Applies the intents that decided changes of the folder tree have left in `directory`.
pub(crate) async fn apply_decided_in(committer: &Arc<Committer>, directory: Uuid) -> Result<()> {
    let header = committer.reader.header(NAMESPACE).await?;
    if header.is_none_or(|header| header.rows(Section::Claims) == 0) {
        return Ok(());
    }
    let mut claims = decided(&committer.store, NAMESPACE);
    while let Some((claim_ref, claim)) = claims.try_next().await? {
        let Purpose::Txn(txn) = claim.purpose else { continue };
        for (_, name) in txn.intents.iter().filter(|(at, _)| *at == directory) {
            intents::resolve(committer, directory, name, claim_ref, claim.state).await?;
        }
    }
    Ok(())
}

/// A damaged row is passed over. The sweeper reports it.
fn decided(store: &RetryingStore, decider: Uuid) -> BoxStream<'static, Result<(ClaimRef, Claim)>> {
    let rows = store.rows(Scan::new(decider, Section::Claims, PAGE));
    let claims = rows.try_filter_map(move |(name, row)| async move {
        let is_decided = |claim: &Claim| matches!(claim.state, ClaimState::Decided { .. });
        let claim_ref = name.parse().ok().map(|id| ClaimRef { partition: decider, id });
        Ok(claim_ref.zip(decode(&row).ok().filter(is_decided)))
    });
    claims.boxed()
}
