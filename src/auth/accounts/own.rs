//! A user's own password and sessions.

use uuid::Uuid;

use super::{
    Accounts, conflict, denied, missing,
    users::{UserView, view},
};
use crate::{
    Result,
    api::{AccountRow, Session, SessionKey, StoredUser},
    auth::{
        AuthError, AuthRequest, Password, SESSION_LIFETIME,
        principal::Proof,
        rules::{Credential, Rules},
        stored::put,
    },
    env::{Millis, millis},
};

pub(crate) struct SessionView {
    pub session: Session,
    pub created: Millis,
    /// Whether the caller came by it.
    pub is_current: bool,
}

impl Accounts<'_> {
    /// `None` on a server without users.
    pub(crate) fn own_user(&self) -> Option<UserView> {
        view(&self.access.rules(), self.principal.caller.user()?)
    }

    /// It ends the sessions that the old one opened. If the caller's is among them, this returns
    /// the cookie of another.
    pub(crate) async fn change_password(
        &self,
        old: &str,
        new: &str,
        request: AuthRequest<'_>,
    ) -> Result<Option<String>> {
        let credential = self.credential_in_person("change a password")?;
        let (name, rules) =
            (self.principal.caller.user().unwrap_or_default(), self.access.latest_rules().await?);
        let before = own_password(&rules, name)?.1;
        match self.access.throttle.check(request.client, name, (&before, false), old).await {
            Ok(()) => {}
            Err(AuthError::Failed(error)) => return Err(error),
            Err(_) => return Err(denied("the old password is wrong")),
        }
        let password = Some(Password::hash(new).await?.as_str().to_owned());
        let changed = self.edit(|rules, updates| {
            let (user, present) = own_password(rules, name)?;
            if present != before || user.incarnation != self.principal.caller.incarnation {
                return Err(conflict("the password has just been changed"));
            }
            updates.push(put(AccountRow::User(StoredUser {
                password: password.clone(),
                ..user.clone()
            })));
            Ok(())
        });
        changed.await?;
        let rules = self.access.latest_rules().await?;
        let successor = rules.password_or_decoy(name).and_then(|(_, it)| it).map(|it| it.id);
        let has_ended = !rules.credentials.contains_key(&credential.id);
        match successor.filter(|_| has_ended && matches!(self.principal.proof, Proof::Session(_))) {
            Some(id) => {
                match self.access.user(id, Proof::Credential, self.principal.since).await? {
                    Some(principal) => principal.open_session(request).await,
                    None => Ok(None),
                }
            }
            None => Ok(None),
        }
    }

    /// The oldest first.
    pub(crate) async fn sessions(&self) -> Result<Vec<SessionView>> {
        let user = self.credential_in_person("see or end sessions")?.user.key;
        let (sessions, rules) =
            (self.access.store()?.sessions(user).await?, self.access.latest_rules().await?);
        let view = |session: Session| SessionView {
            created: session.expires.saturating_sub(millis(SESSION_LIFETIME)),
            is_current: matches!(self.principal.proof, Proof::Session(key) if key.id == session.id),
            session,
        };
        Ok(sessions
            .into_iter()
            .filter(|it| rules.credentials.contains_key(&it.credential))
            .map(view)
            .collect())
    }

    pub(crate) async fn end_session(&self, id: &str) -> Result<()> {
        let user = self.credential_in_person("see or end sessions")?.user.key;
        let mut ids = self.sessions().await?.into_iter().map(|view| view.session.id);
        let id =
            ids.find(|it| Uuid::try_parse(id) == Ok(*it)).ok_or_else(|| missing("session", id))?;
        self.access.store()?.end_session(SessionKey { user, id }).await
    }

    pub(super) fn credential(&self) -> Result<&Credential> {
        let open = || conflict("this server has no users, so nobody has an account");
        self.principal.credential.as_deref().ok_or_else(open)
    }

    fn credential_in_person(&self, what: &str) -> Result<&Credential> {
        match self.principal.is_by_token() {
            true => Err(denied(&format!("a token cannot {what}"))),
            false => self.credential(),
        }
    }
}

fn own_password<'a>(rules: &'a Rules, name: &str) -> Result<(&'a StoredUser, Password)> {
    let elsewhere =
        || conflict("your password is in the server's own settings; ask its administrator");
    let user = rules.stored_user(name).ok_or_else(elsewhere)?;
    let none = || conflict("you have no password here; change the one at your identity provider");
    Ok((user, Password::stored(user.password.as_deref().ok_or_else(none)?)))
}
