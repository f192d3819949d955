//! Shares with colleagues. Each is stored as a link is, and the accounts say who receives which.

use std::{sync::Arc, time::Duration};

use futures_util::{StreamExt, TryStreamExt, stream};
use quick_cache::sync::Cache;
use tokio::time::Instant;
use uuid::Uuid;

use super::{
    Access, Caller, Rights,
    grants::{Basis, Holding},
    links::is_bound,
    rules::Credential,
    stored::{put, remove},
};
use crate::{
    Error, ErrorKind, Result,
    api::{AccountRow, Actor, Recipient, Share, limits::MAX_SHARES_PER_RECIPIENT},
    env::Millis,
};

/// For how long a share counts towards what a caller is shown. Using it always reads it again.
const LEASE: Duration = Duration::from_secs(1);
/// By then a share that was announced to its recipients has been stored, or never will be.
const TIME_TO_STORE: Millis = 600_000;
const AT_ONCE: usize = 16;

/// The shares that were lately looked for, each `None` if it did not work.
pub(super) struct Located(Cache<Uuid, (Option<Arc<Share>>, Instant)>);

impl Located {
    pub fn new() -> Self {
        Self(Cache::new(4096))
    }
}

impl Access {
    /// A credential's caller, with what colleagues have shared.
    pub(super) async fn with_shares(
        self: &Arc<Self>,
        credential: &Credential,
    ) -> Result<Arc<Caller>> {
        let mut caller = (*credential.user.caller).clone();
        let ids: Vec<_> = self.rules().shared_with(&caller).collect();
        let located = stream::iter(ids).map(|id| self.locate_lately(id)).buffered(AT_ONCE);
        let (shares, rules) = (located.try_collect::<Vec<_>>().await?, self.rules());
        for share in shares.into_iter().flatten() {
            if caller.receives(&share) && rules.creator_of(&share).is_ok() {
                let (root, rights) = (share.path.clone(), Rights::of_share(&share));
                caller.grants.0.push(Holding { root, rights, basis: Basis::Shared(share) });
            }
        }
        if let Some(limit) = &credential.limit {
            caller.grants = caller.grants.narrowed(limit);
        }
        Ok(Arc::new(caller))
    }

    async fn locate_lately(self: &Arc<Self>, id: Uuid) -> Result<Option<Arc<Share>>> {
        match self.located.0.get(&id) {
            Some((share, read)) if read.elapsed() < LEASE => Ok(share),
            _ => self.locate_share(id).await,
        }
    }

    /// A share, with the path that its entry has now, if it works.
    pub(super) async fn locate_share(self: &Arc<Self>, id: Uuid) -> Result<Option<Arc<Share>>> {
        let (store, began) = (self.store()?, Instant::now());
        let Some(share) = store.share(id).await? else {
            // It may be about to be stored, so that it is missing is not remembered.
            self.located.0.remove(&id);
            _ = self.forget_share(id, store.now().saturating_sub(TIME_TO_STORE)).await;
            return Ok(None);
        };
        let works = !share.is_damaged()
            && match is_bound(&share, &**store).await {
                // Damage to one share must not shut its recipients out of all else.
                Err(error) if error.kind() == ErrorKind::Corrupt => false,
                outcome => outcome?,
            }
            && self.is_answered_for(&share).await?;
        let share = works.then(|| Arc::new(share));
        self.located.0.insert(id, (share.clone(), began));
        Ok(share)
    }

    /// Lets a share's recipients find it. Returns them, with a user's id filled in.
    pub(super) async fn announce_share(&self, share: Uuid, named: &Recipient) -> Result<Recipient> {
        let created = self.store()?.now();
        let announced = self.edit(|rules, updates| {
            let unknown = |kind, name| Error::invalid(format!("there is no {kind} {name:?}"));
            let recipient = match named {
                Recipient::User { name, .. } => {
                    let id = rules.users.get(name).ok_or_else(|| unknown("user", name))?.caller.id;
                    Recipient::User { name: name.clone(), id }
                }
                Recipient::Group(name) if rules.has_group(name) => named.clone(),
                Recipient::Group(name) => return Err(unknown("group", name)),
            };
            let others = rules.stored.received().filter(|(_, other)| **other == recipient);
            if others.count() >= MAX_SHARES_PER_RECIPIENT {
                let limit = format!(
                    "a user or a group may receive {MAX_SHARES_PER_RECIPIENT} shares at most; revoke one first"
                );
                return Err(Error::new(ErrorKind::Conflict, limit));
            }
            updates.push(put(AccountRow::Received { share, recipient: recipient.clone(), created }));
            Ok(recipient)
        });
        announced.await
    }

    /// Ends a link, or a share with colleagues.
    pub(super) async fn revoke_share(&self, id: Uuid, actor: Actor) -> Result<()> {
        self.store()?.revoke_share(id, actor).await?;
        self.forget_share(id, Millis::MAX).await
    }

    /// Drops the recipients' note of a share, if it was made before then.
    pub(super) async fn forget_share(&self, id: Uuid, before: Millis) -> Result<()> {
        let rules = self.rules();
        match rules.stored.get(&format!("received/{id}")) {
            Some(row @ AccountRow::Received { created, .. }) if *created < before => {
                let forget = self.edit(|_, updates| {
                    updates.push(remove(row));
                    Ok(())
                });
                forget.await
            }
            _ => Ok(()),
        }
    }
}
