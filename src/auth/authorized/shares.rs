//! Links and shares with colleagues, as far as the caller made, receives or administers them.

use async_trait::async_trait;
use uuid::Uuid;

use super::Authorized;
use crate::{
    Error, ErrorKind, Result,
    api::{Actor, Recipient, Share, ShareAccess, ShareFault, Shares},
    auth::Rights,
    env::Millis,
};

#[async_trait]
impl Shares for Authorized {
    async fn create_share(&self, mut share: Share, _: Actor) -> Result<Share> {
        let (caller, access) = (&self.principal.caller, &self.principal.access);
        let (id, rights) = (share.id, Rights::of_share(&share));
        self.require_user()?;
        require_fitting_terms(&share)?;
        self.require(&share.path, rights)?;
        if !caller.own_rights(&share.path).include(rights) {
            let message = format!("{} is shared with you, so it is not yours to share", share.path);
            return Err(Error::new(ErrorKind::Denied, message));
        }
        self.require_rights_kept(&share.path, rights).await?;
        (share.creator, share.incarnation) = (caller.name.clone(), caller.incarnation);
        let token_expires = self.principal.token().and_then(|token| token.expires);
        share.expires = share.expires.into_iter().chain(token_expires).min();
        if let Some(named) = &share.recipient {
            share.recipient = Some(access.announce_share(id, named).await?);
        }
        let created = self.files.create_share(share, self.principal.actor()).await;
        if created.as_ref().is_err_and(|error| error.kind() != ErrorKind::Unavailable) {
            _ = access.forget_share(id, Millis::MAX).await;
        }
        created
    }

    async fn share(&self, id: Uuid) -> Result<Option<Share>> {
        self.require_user()?;
        Ok(self.files.share(id).await?.and_then(|share| self.show_share(share)))
    }

    async fn shares(&self) -> Result<Vec<Share>> {
        self.require_user()?;
        Ok(self.files.shares().await?.into_iter().filter_map(|it| self.show_share(it)).collect())
    }

    /// The grants come first, so that a creator who has lost them learns nothing of the path.
    async fn share_fault(&self, share: &Share) -> Result<Option<ShareFault>> {
        match self.principal.access.rules().creator_of(share) {
            Err(fault) if !share.is_damaged() => Ok(Some(fault)),
            _ => self.files.share_fault(share).await,
        }
    }

    /// A user may also give back what was shared with them alone.
    async fn revoke_share(&self, id: Uuid, _: Actor) -> Result<()> {
        let missing = || Error::new(ErrorKind::NotFound, format!("you have no link {id}"));
        self.require_user()?;
        let may_end = |share: &Share| {
            let is_personal = matches!(share.recipient, Some(Recipient::User { .. }));
            self.manages(share) || is_personal && self.has_received(share)
        };
        self.files.share(id).await?.filter(may_end).ok_or_else(missing)?;
        self.principal.access.revoke_share(id, self.principal.actor()).await
    }
}

impl Authorized {
    /// Its creator is not told where its entry has gone, if that is out of their sight.
    fn show_share(&self, mut share: Share) -> Option<Share> {
        if !self.manages(&share) && !self.has_received(&share) {
            return None;
        }
        if self.principal.caller.rights(&share.path).intersect(Rights::of_share(&share))
            == Rights::NONE
        {
            share.path = share.first_path.take().unwrap_or(share.path);
        }
        Some(share)
    }

    fn has_received(&self, share: &Share) -> bool {
        self.principal.caller.receives(share) && self.may(&share.path, Rights::READ)
    }
}

fn require_fitting_terms(share: &Share) -> Result<()> {
    let fault = match (&share.recipient, share.access) {
        (None, ShareAccess::Write) => {
            "a link's access is `read` or `upload`; for `write`, name a user or a group"
        }
        (Some(_), ShareAccess::Upload) => "a share with a user or a group is to read or to write",
        (Some(_), _) if share.password.is_some() => "only a link has a password",
        _ => return Ok(()),
    };
    Err(Error::invalid(fault))
}
