//! From a credential to the caller that it makes someone now.

use std::sync::Arc;

use uuid::Uuid;

use super::{
    Access, Caller,
    rules::{Credential, CredentialKind},
};
use crate::{Result, api::Share};

/// A credential that is in force, with all that its user holds.
pub(super) type Admitted = (Arc<Credential>, Arc<Caller>);

impl Access {
    /// `None` if the credential counts no more. With `is_vouched`, the provider has just said that it does.
    pub(super) async fn admit(
        self: &Arc<Self>,
        id: Uuid,
        is_vouched: bool,
    ) -> Result<Option<Admitted>> {
        let Some(mut credential) = self.credential(id).await? else { return Ok(None) };
        let user = credential.user.clone();
        if user.provider_credential.is_some() || user.home.is_some() {
            let name = user.caller.name().unwrap_or_default();
            if !is_vouched && !Box::pin(self.is_still_at_provider(name)).await? {
                return Ok(None);
            }
            Box::pin(self.ensure_home(&user)).await?;
            // Either may have changed the account.
            let Some(now) = self.credential(id).await? else { return Ok(None) };
            credential = now;
        }
        if credential.kind == CredentialKind::AppToken {
            self.token_use.note(id);
        }
        let caller = match credential.user.receives {
            true => Box::pin(self.with_shares(&credential)).await?,
            false => credential.caller.clone(),
        };
        Ok(Some((credential, caller)))
    }

    /// `None` if the link's creator does not answer for it.
    pub(super) async fn admit_visitor(
        self: &Arc<Self>,
        share: Share,
    ) -> Result<Option<Arc<Caller>>> {
        if !self.is_answered_for(&share).await? {
            return Ok(None);
        }
        Ok(self.rules().visitor(share))
    }

    pub(super) async fn is_answered_for(self: &Arc<Self>, share: &Share) -> Result<bool> {
        let mut rules = self.fresh_rules().await?;
        if rules.creator_of(share).is_err() {
            // The creator, or their home, may be as new as the share.
            rules = self.latest_rules().await?;
        }
        let creator = share.creator.as_deref().filter(|_| rules.creator_of(share).is_ok());
        if let Some(name) = creator
            && !Box::pin(self.is_still_at_provider(name)).await?
        {
            return Ok(false);
        }
        Ok(self.rules().creator_of(share).is_ok())
    }

    /// One that another replica has just made is found too.
    pub(super) async fn credential(&self, id: Uuid) -> Result<Option<Arc<Credential>>> {
        let mut found = self.fresh_rules().await?.credentials.get(&id).cloned();
        if found.is_none() {
            found = Box::pin(self.latest_rules()).await?.credentials.get(&id).cloned();
        }
        let store = self.store()?;
        Ok(found.filter(|it| it.expires.is_none_or(|expires| expires > store.now())))
    }
}
