//! Changes that span partitions: claim at the decider, write intents, decide, resolve the intents.

use std::{convert::Infallible, sync::Arc, time::Duration};

use tokio::{sync::Semaphore, time::sleep};
use uuid::Uuid;

use super::{claims, during, intents};
use crate::{
    Result,
    engine::{
        commit::{Abort, Committer, Draft, PathHint},
        tree::{Location, ResolvedDir, Resolver},
    },
    env::{Millis, Safeguard},
    format::{Claim, ClaimRef, ClaimState, NAMESPACE, Purpose, Txn},
};

/// Changes to the folder tree that one process runs. More wait, in the order in which they came.
const TREE_TXNS_AT_ONCE: usize = 32;
/// How often one of them resolves its directories again before it starts anew.
const MAX_RESOLVES: usize = 4;
const WATCH_STORE_EVERY: Duration = Duration::from_secs(4);

pub(crate) struct Transactions {
    committer: Arc<Committer>,
    resolver: Arc<Resolver>,
    tree_txns: Semaphore,
}

/// The outcome of a transaction, with its claim's state.
pub(crate) struct Decided<T>(pub T, pub ClaimState);

/// A transaction that may write intents at these names.
pub(crate) fn txn_on(names: &[&Location]) -> Txn {
    Txn {
        intents: names.iter().map(|at| (at.dir.id, at.name().to_owned())).collect(),
        ..Txn::default()
    }
}

/// The one moment at which a transaction happens. This process wrote its intents, so its stamp
/// follows all that came before them.
pub(crate) fn decide(draft: &mut Draft, claim_ref: ClaimRef) -> Result<ClaimState, Abort> {
    let state = ClaimState::Decided { epoch: draft.header.namespace.epoch, stamp: draft.stamp };
    match draft.get::<Claim>(&claim_ref.key())? {
        Some(claim) if claim.state == ClaimState::Open || !Safeguard::Fence.is_on(draft.env) => {
            draft.put(claim_ref.key(), &Claim { state, ..claim });
            draft.advance_clock();
            Ok(state)
        }
        _ => Err(Abort::Outdated),
    }
}

impl Transactions {
    pub fn new(committer: Arc<Committer>, resolver: Arc<Resolver>) -> Self {
        Self { committer, resolver, tree_txns: Semaphore::new(TREE_TXNS_AT_ONCE) }
    }

    /// Runs `steps`, which write intents and then decide, under a claim in `decider`.
    pub async fn run<T, F: Future<Output = Result<Decided<T>, Abort>>>(
        &self,
        decider: &Arc<ResolvedDir>,
        txn: Txn,
        steps: impl FnOnce(ClaimRef) -> F,
    ) -> Result<T, Abort> {
        let claim = claims::open(&self.committer, decider, Purpose::Txn(txn.clone())).await?;
        let claim_ref = claim.claim_ref;
        match steps(claim_ref).await {
            Ok(Decided(value, state)) => {
                // The change has happened. Should this fail, dropping the claim tries again.
                if intents::resolve_all(&self.committer, claim_ref, &txn, state).await.is_ok() {
                    claim.disarm();
                    let committer = self.committer.clone();
                    self.committer.in_background(async move {
                        intents::update_headers(&committer, claim_ref, &txn, state).await?;
                        claims::remove(&committer, claim_ref).await
                    });
                }
                Ok(value)
            }
            Err(failure @ (Abort::Failed(_) | Abort::ClaimRevoked)) => Err(failure),
            Err(conflict) => {
                // Step back before waiting for anyone, or two transactions could wait for each other.
                claims::conclude(&self.committer, claim_ref, Millis::MAX).await?;
                claim.disarm();
                Err(conflict)
            }
        }
    }

    /// A transaction on the folder tree, which the namespace decides. It invalidates cached paths
    /// through `folders`, and happens only while the folders above `names` are where they were.
    /// That is what rules out cycles.
    pub async fn run_on_tree<T, F: Future<Output = Result<T, Abort>>>(
        &self,
        txn: Txn,
        names: &[&Location],
        folders: Vec<Uuid>,
        write_intents: impl FnOnce(ClaimRef) -> F,
    ) -> Result<T, Abort> {
        let _permit = during(self.tree_txns.acquire(), Box::pin(self.watch_store())).await?;
        let mut parents: Vec<_> = names.iter().map(|at| at.dir.clone()).collect();
        self.run(&ResolvedDir::namespace(), txn, |claim_ref| async move {
            let value = write_intents(claim_ref).await?;
            for _ in 0..MAX_RESOLVES {
                match self.decide_on_tree(claim_ref, parents.clone(), folders.clone()).await? {
                    Some(state) => return Ok(Decided(value, state)),
                    None => Box::pin(self.resolve_again(&mut parents)).await?,
                }
            }
            Err(Abort::Outdated)
        })
        .await
    }

    /// `None` if the namespace cannot tell that `parents` are where they were.
    async fn decide_on_tree(
        &self,
        claim_ref: ClaimRef,
        parents: Vec<Arc<ResolvedDir>>,
        folders: Vec<Uuid>,
    ) -> Result<Option<ClaimState>, Abort> {
        let decision = self.committer.commit(NAMESPACE, vec![claim_ref.key()], move |draft| {
            let namespace = &mut draft.header.namespace;
            if !parents.iter().all(|dir| dir.is_current(namespace))
                && Safeguard::Ancestry.is_on(draft.env)
            {
                return Ok(None);
            }
            folders.iter().for_each(|&folder| namespace.invalidate(folder));
            draft.header.forget_old_changes();
            decide(draft, claim_ref).map(Some)
        });
        decision.await
    }

    /// The work so far still stands if the namespace had merely forgotten that far back.
    async fn resolve_again(&self, parents: &mut [Arc<ResolvedDir>]) -> Result<(), Abort> {
        for dir in parents.iter_mut().filter(|dir| dir.id != NAMESPACE) {
            let found = self.resolver.directory(&dir.path).await?;
            let same = found.filter(|it| {
                it.chain == dir.chain && it.locks == dir.locks && it.rules == dir.rules
            });
            *dir = same.ok_or(Abort::Outdated)?;
        }
        Ok(())
    }

    /// Fails when the store does, so that those who wait need not each find out in turn.
    async fn watch_store(&self) -> Result<Infallible> {
        loop {
            sleep(WATCH_STORE_EVERY).await;
            self.resolver.namespace().await?;
        }
    }
}
