//! Getting what aborted an attempt out of the way.

use std::{sync::Arc, time::Duration};

use tokio::time::{Instant, sleep};
use uuid::Uuid;

use super::{append_queue, claims, intents};
use crate::{
    Result,
    engine::{
        commit::{Abort, Committer},
        tree::Resolver,
    },
    env::{Millis, millis},
    format::{ClaimRef, ClaimState, NAMESPACE},
    store::PATIENCE,
};

/// How long an operation may go on meeting other operations.
const MAX_CONTENTION: Duration = Duration::from_secs(60);
/// How long a transaction may keep others waiting before they revoke it.
const RIGHT_OF_WAY: Duration = Duration::from_secs(3);
const FIRST_PAUSE: Duration = Duration::from_millis(2);
const MAX_PAUSE: Duration = Duration::from_millis(200);

/// Those of one operation.
pub(crate) struct Conflicts<'a> {
    committer: &'a Arc<Committer>,
    resolver: &'a Resolver,
    first: Option<Instant>,
    pause: Duration,
}

impl<'a> Conflicts<'a> {
    pub fn new(committer: &'a Arc<Committer>, resolver: &'a Resolver) -> Self {
        Self { committer, resolver, first: None, pause: FIRST_PAUSE }
    }

    /// Returns once another attempt is worth making, and fails if none is.
    pub async fn wait_out(&mut self, abort: Abort) -> Result<()> {
        let Self { committer, resolver, .. } = *self;
        let spent = self.first.get_or_insert_with(Instant::now).elapsed();
        if spent > MAX_CONTENTION {
            return Err(abort.into());
        }
        match abort {
            Abort::Failed(error) if spent < PATIENCE && committer.store.is_making_room(&error) => {}
            Abort::Failed(_) | Abort::ClaimRevoked => return Err(abort.into()),
            Abort::BlockedByIntent { directory, name, claim_ref } => {
                self.clear_intent(directory, &name, claim_ref).await?
            }
            Abort::BlockedBySeal { path, directory, claim } => {
                self.await_decision(ClaimRef { partition: NAMESPACE, id: claim }).await?;
                // Still there: its deletion came to nothing, or it has been restored since.
                if resolver.directory(&path).await?.is_some_and(|dir| dir.id == directory) {
                    intents::unseal(committer, directory, claim).await?;
                }
            }
            Abort::BlockedByAppender { directory, name } => {
                append_queue::wait_while(committer, directory, name, |first, _| first.exclusive)
                    .await?
            }
            Abort::Outdated
            | Abort::PartitionMissing
            | Abort::InlineFull
            | Abort::Unadmitted(_)
            | Abort::RowUnread(_) => {}
        }
        sleep(committer.env.jitter(self.pause)).await;
        self.pause = (self.pause * 2).min(MAX_PAUSE);
        Ok(())
    }

    /// Waits for the outcome of another's transaction, and resolves this intent of it.
    pub async fn clear_intent(
        &self,
        directory: Uuid,
        name: &str,
        claim_ref: ClaimRef,
    ) -> Result<()> {
        let state = self.await_decision(claim_ref).await?;
        intents::resolve(self.committer, directory, name, claim_ref, state).await
    }

    /// Waits until a claim is no longer open, revoking it if its owner seems to have gone.
    /// A claim that is gone counts as revoked, since then none of its intents is left to apply.
    async fn await_decision(&self, claim_ref: ClaimRef) -> Result<ClaimState> {
        let (started, mut pause) = (Instant::now(), FIRST_PAUSE);
        let mut claim = self.resolver.read_claim(claim_ref).await?;
        while let Some(open) = claim.as_ref().filter(|claim| claim.state == ClaimState::Open) {
            claim = if started.elapsed() > RIGHT_OF_WAY
                || open.renewed + millis(RIGHT_OF_WAY) < self.committer.now()
            {
                claims::revoke(self.committer, claim_ref, Millis::MAX).await?
            } else {
                pause = (pause * 2).min(MAX_PAUSE);
                sleep(pause).await;
                self.resolver.read_claim(claim_ref).await?
            };
        }
        Ok(claim.map_or(ClaimState::Revoked, |claim| claim.state))
    }
}
