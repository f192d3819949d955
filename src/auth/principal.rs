//! A caller who has signed in, with the proof that it gave.

use std::{sync::Arc, time::Duration};

use tokio::time::Instant;
use uuid::Uuid;

use super::{
    Access, AuthRequest, Caller, Client,
    links::is_bound,
    rules::{Credential, CredentialKind},
    secrets::new_session,
    signed::{Delegation, SignedToken},
};
use crate::{
    Result,
    api::{Actor, Session, SessionKey},
    env::{Millis, millis},
};

pub(crate) const SESSION_LIFETIME: Duration = Duration::from_secs(14 * 24 * 3600);
const MAX_AGENT_CHARS: usize = 160;

#[derive(Clone)]
pub(crate) struct Principal {
    pub caller: Arc<Caller>,
    pub(super) proof: Proof,
    /// A user's.
    pub(super) credential: Option<Arc<Credential>>,
    pub(super) access: Arc<Access>,
    /// When the check of its proof began.
    pub(super) since: Instant,
}

#[derive(Clone, Copy)]
pub(super) enum Proof {
    Anonymous {
        guest_hash: u64,
    },
    /// The credential itself.
    Credential,
    /// One that the provider has issued.
    AccessToken {
        issued: Millis,
        expires: Millis,
    },
    Session(SessionKey),
    Link {
        id: Uuid,
        guest_hash: u64,
    },
}

impl Principal {
    /// The value of a cookie for this caller, unless it needed no credentials.
    pub(crate) async fn open_session(&self, request: AuthRequest<'_>) -> Result<Option<String>> {
        let Some(credential) = &self.credential else { return self.visitor_cookie().await };
        let (store, (cookie, key)) = (self.access.store()?, new_session(credential.user.key));
        let session = Session {
            id: key.id,
            credential: credential.id,
            expires: store.now() + millis(SESSION_LIFETIME),
            address: request.client.address.to_canonical().to_string(),
            agent: String::from_utf8_lossy(request.agent).chars().take(MAX_AGENT_CHARS).collect(),
        };
        store.open_session(key.user, session).await?;
        self.record_sign_in(request.client, Some(self.since));
        Ok(Some(cookie))
    }

    /// Whom an event names.
    pub(super) fn actor(&self) -> Actor {
        Actor {
            name: self.caller.name.clone(),
            token: self.token().map(|it| it.id),
            ..Actor::default()
        }
    }

    pub(super) fn record_sign_in(&self, client: &Client, session_since: Option<Instant>) {
        let log = &self.access.sign_ins;
        let is_news = |it: &&Arc<Credential>| log.is_news(it.id, client, session_since);
        let Some(credential) = self.credential.as_ref().filter(is_news) else { return };
        let method = match credential.kind {
            CredentialKind::Password => "password",
            CredentialKind::Provider => "provider",
            CredentialKind::ListedToken | CredentialKind::AppToken => "token",
        };
        self.access.note(log.success(&self.actor(), client, method));
    }

    /// A token that stands for this caller's credentials within `scope`, if it has any.
    pub(crate) fn delegate(&self, scope: &str, span: Duration) -> Option<String> {
        let credential =
            self.credential.as_ref().filter(|_| matches!(self.proof, Proof::Credential))?;
        let name = credential.id.simple().to_string();
        let signed = SignedToken::issue(&credential.secret, &name, span, scope.as_bytes());
        Some(format!("{}{signed}", Delegation::PREFIX))
    }

    /// The token that the caller came by, also by way of a session, unless that is the provider's.
    pub(super) fn token(&self) -> Option<&Credential> {
        let is_token = |it: &&Credential| {
            matches!(it.kind, CredentialKind::ListedToken | CredentialKind::AppToken)
        };
        self.credential.as_deref().filter(is_token)
    }

    /// Whether a program may be holding the proof, and not the user.
    pub(crate) fn is_by_token(&self) -> bool {
        self.token().is_some() || matches!(self.proof, Proof::AccessToken { .. })
    }

    /// For one who has given a link's password. It covers that password's hash.
    async fn visitor_cookie(&self) -> Result<Option<String>> {
        let stored = self.caller.link.as_ref().and_then(|link| link.share.password.as_ref());
        let Some((name, stored)) = self.caller.name().zip(stored) else { return Ok(None) };
        let key = self.access.store()?.signing_key().await?;
        Ok(Some(SignedToken::issue(key, name, SESSION_LIFETIME, stored.as_bytes())))
    }

    /// For a guest, who is anonymous or came by a link: what the files that it adds are labelled with.
    pub(super) fn guest_id(&self) -> Option<String> {
        let (Proof::Anonymous { guest_hash } | Proof::Link { guest_hash, .. }) = self.proof else {
            return None;
        };
        Some(format!("{}:{guest_hash:x}", self.caller.name().unwrap_or_default()))
    }

    /// The caller as the rules have it now; `None` if its credentials count no more.
    pub(super) async fn current(&self) -> Result<Option<Arc<Caller>>> {
        let (access, store) = (&self.access, self.access.store()?);
        let id = self.credential.as_ref().map_or(Uuid::nil(), |it| it.id);
        let admitted = match self.proof {
            Proof::Anonymous { .. } => {
                return Ok(Some(access.fresh_rules().await?.anonymous.clone()));
            }
            Proof::Link { id, .. } => {
                let Some(share) = store.share(id).await? else { return Ok(None) };
                return access.admit_visitor(share).await;
            }
            Proof::Session(key) if store.session(key).await?.is_none() => None,
            Proof::Session(_) | Proof::Credential => access.admit(id, false).await?,
            Proof::AccessToken { issued, .. } => {
                let is_refused =
                    access.was_refused_since(self.caller.name().unwrap_or_default(), issued);
                access.admit(id, true).await?.filter(|_| !is_refused)
            }
        };
        Ok(admitted.map(|(_, caller)| caller))
    }

    /// The same, and `None` too if its link's entry has gone.
    pub(super) async fn current_if_bound(&self) -> Result<Option<Arc<Caller>>> {
        match &self.caller.link {
            Some(link) if !is_bound(&link.share, &**self.access.store()?).await? => Ok(None),
            _ => self.current().await,
        }
    }
}
