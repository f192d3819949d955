//! Each way to sign in: a password or a token, a session, a delegation, and a share link.

use std::sync::Arc;

use tokio::time::Instant;
use uuid::Uuid;

use super::{
    Access, AuthError, AuthRequest, Caller, Client, Delegation, Password,
    links::{is_bound, no_such_link, visitor_name},
    principal::{Principal, Proof},
    request::Credentials,
    rules::{CredentialKind, Rules},
    secrets::{secret_id, session_key},
    signed::SignedToken,
};
use crate::{Error, Result, api::Actor};

impl Access {
    /// Wrong credentials are refused even where an anonymous caller would be served.
    pub(crate) async fn sign_in(
        self: &Arc<Self>,
        request: AuthRequest<'_>,
    ) -> Result<Principal, AuthError> {
        let (since, rules) = (Instant::now(), self.fresh_rules().await?);
        let Some(header) = request.authorization.filter(|_| rules.has_users()) else {
            let proof = Proof::Anonymous { guest_hash: request.guest_hash() };
            return Ok(self.guest(rules.anonymous.clone(), proof, since));
        };
        let credentials = Credentials::parse(header).ok_or(AuthError::Missing)?;
        let outcome = self.accept(&rules, &credentials, request, since).await;
        match (&outcome, &credentials) {
            (Ok(principal), _) => principal.record_sign_in(request.client, None),
            // A name that is nobody's may be a password in the wrong field.
            (Err(error), Credentials::Basic { name, .. })
                if rules.stored.user(name).is_some() || rules.listed.names.contains(name) =>
            {
                self.record_refusal(Some(name), request.client, error);
            }
            (Err(error), _) => self.record_refusal(None, request.client, error),
        }
        outcome
    }

    pub(crate) fn record_refusal(&self, name: Option<&str>, client: &Client, error: &AuthError) {
        let actor = Actor { name: name.map(str::to_owned), ..Actor::default() };
        self.note(self.sign_ins.failure(&actor, client, error));
    }

    async fn accept(
        self: &Arc<Self>,
        rules: &Rules,
        credentials: &Credentials,
        request: AuthRequest<'_>,
        since: Instant,
    ) -> Result<Principal, AuthError> {
        let id = match (self.check(rules, credentials, request).await, credentials) {
            (Err(AuthError::Wrong), Credentials::Bearer(token)) if self.oidc.could_issue(token) => {
                return Box::pin(self.accept_access_token(token)).await;
            }
            (Err(refusal @ (AuthError::Wrong | AuthError::Throttled)), _) => {
                // Another replica may have just made them right.
                let latest = Box::pin(self.latest_rules()).await?;
                if !credentials.differ_between(rules, &latest) {
                    return Err(refusal);
                }
                Box::pin(self.check(&latest, credentials, request)).await?
            }
            (outcome, _) => outcome?,
        };
        self.user(id, Proof::Credential, since).await?.ok_or(AuthError::Ended)
    }

    /// Returns the id of the credential.
    async fn check(
        &self,
        rules: &Rules,
        credentials: &Credentials,
        request: AuthRequest<'_>,
    ) -> Result<Uuid, AuthError> {
        match (credentials.token_in(rules), credentials) {
            (Some(id), _) => Ok(id),
            (None, Credentials::Bearer(_)) => Err(AuthError::Wrong),
            (None, Credentials::Basic { name, password }) => {
                let (stored, own) = rules.password_or_decoy(name).ok_or(AuthError::Wrong)?;
                self.throttle
                    .check(request.client, name, (stored, own.is_none()), password)
                    .await?;
                own.map(|credential| credential.id).ok_or(AuthError::Wrong)
            }
        }
    }

    /// The user whose session this is. `None` if it is nobody's, or no more.
    pub(crate) async fn resume_session(
        self: &Arc<Self>,
        cookie: &str,
    ) -> Result<Option<Principal>> {
        let Some(key) = session_key(cookie) else { return Ok(None) };
        let since = Instant::now();
        match self.store()?.session(key).await? {
            Some(credential) => self.user(credential, Proof::Session(key), since).await,
            None => Ok(None),
        }
    }

    /// Returns once the session is dead on every replica.
    pub(crate) async fn sign_out(&self, cookie: &str) -> Result<()> {
        let Some(key) = session_key(cookie) else { return Ok(()) };
        self.store()?.end_session(key).await
    }

    pub(crate) async fn accept_delegation(
        self: &Arc<Self>,
        delegation: &Delegation,
    ) -> Result<Principal, AuthError> {
        let since = Instant::now();
        let signed = SignedToken::parse(&delegation.token).ok_or(AuthError::Wrong)?;
        let id = signed.name.parse().map_err(|_| AuthError::Wrong)?;
        // A provider's credential is made of nothing secret.
        let credential =
            self.credential(id).await?.filter(|it| it.kind != CredentialKind::Provider);
        let credential = credential.ok_or(AuthError::Wrong)?;
        let covers =
            |scope: &String| signed.verify(&credential.secret, &signed.name, scope.as_bytes());
        if !delegation.scopes.iter().any(covers) {
            return Err(AuthError::Wrong);
        }
        self.user(id, Proof::Credential, since).await?.ok_or(AuthError::Ended)
    }

    /// Reads the link from the store each time, so a revocation holds at once on every replica.
    pub(crate) async fn follow_link(
        self: &Arc<Self>,
        secret: &str,
        request: AuthRequest<'_>,
    ) -> Result<Principal, AuthError> {
        let (id, since) = (secret_id(secret), Instant::now());
        let files = &**self.store()?;
        let share = files.share(id).await?.ok_or_else(no_such_link)?;
        if share.is_damaged() {
            return Err(Error::corrupt("this link is damaged; ask for a new one").into());
        }
        if let Some(stored) = share.password.clone() {
            let stored = Password::try_from(stored).map_err(Error::corrupt)?;
            self.check_visitor(&visitor_name(id), &stored, request).await?;
        }
        let is_bound = is_bound(&share, files).await?;
        let caller =
            self.admit_visitor(share).await?.filter(|_| is_bound).ok_or_else(no_such_link)?;
        Ok(self.guest(caller, Proof::Link { id, guest_hash: request.guest_hash() }, since))
    }

    async fn check_visitor(
        &self,
        name: &str,
        stored: &Password,
        request: AuthRequest<'_>,
    ) -> Result<(), AuthError> {
        if let Some(Credentials::Basic { password, .. }) =
            request.authorization.and_then(Credentials::parse)
        {
            let checked =
                self.throttle.check(request.client, name, (stored, false), &password).await;
            return checked
                .inspect_err(|error| self.record_refusal(Some(name), request.client, error));
        }
        let session =
            request.link_session.and_then(SignedToken::parse).ok_or(AuthError::Missing)?;
        let is_valid = session.verify(self.store()?.signing_key().await?, name, stored.as_bytes());
        is_valid.then_some(()).ok_or(AuthError::Missing)
    }

    fn guest(self: &Arc<Self>, caller: Arc<Caller>, proof: Proof, since: Instant) -> Principal {
        Principal { caller, proof, credential: None, access: self.clone(), since }
    }

    /// `None` if the credential counts no more.
    pub(super) async fn user(
        self: &Arc<Self>,
        credential: Uuid,
        proof: Proof,
        since: Instant,
    ) -> Result<Option<Principal>> {
        let admitted = self.admit(credential, matches!(proof, Proof::AccessToken { .. })).await?;
        Ok(admitted.map(|(credential, caller)| Principal {
            caller,
            proof,
            credential: Some(credential),
            access: self.clone(),
            since,
        }))
    }
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use clap::{Args, Command, FromArgMatches};

    use super::*;
    use crate::{
        FileSystem, Path,
        api::{AccountRow, Grant, ProviderAccount, Registry, StoredUser},
        auth::{UserArgs, stored::put},
        store::simulated::{Simulated, TUNING},
    };

    /// Such a user's incarnation is nil if they were imported, so anyone could derive the key.
    #[tokio::test(start_paused = true)]
    async fn a_subject_alone_signs_no_delegation_and_makes_no_administrator() {
        let flags = UserArgs::augment_args(Command::new("serve")).get_matches_from(["serve"]);
        let (access, watcher) = UserArgs::from_arg_matches(&flags).unwrap().load().await.unwrap();
        let files = FileSystem::on_store(Simulated::new(1, TUNING).connect(), <_>::default())
            .await
            .unwrap();
        let provider =
            ProviderAccount { subject: "1".into(), confirmed: files.now(), ..<_>::default() };
        let _watching = watcher.start(Arc::new(files)).await.unwrap();
        let grants = vec![(Path::root(), Grant::Admin)];
        let user =
            StoredUser { name: "ada".into(), grants, provider: Some(provider), ..<_>::default() };
        let add = access.edit(|_, updates| {
            updates.push(put(AccountRow::User(user.clone())));
            Ok(())
        });
        add.await.unwrap();

        let rules = access.rules();
        assert!(!rules.has_administrator());
        let credential = rules.credentials.values().next().unwrap();
        let name = credential.id.simple().to_string();
        let token =
            SignedToken::issue(&credential.secret, &name, Duration::from_secs(60), b"webhdfs");
        let forged = Delegation { token, scopes: vec!["webhdfs".into()] };
        assert!(matches!(access.accept_delegation(&forged).await, Err(AuthError::Wrong)));
    }
}
