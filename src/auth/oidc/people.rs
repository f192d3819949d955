//! Making users of those whom the provider vouches for. Each is known by issuer and subject alone.

use unicode_normalization::UnicodeNormalization;
use uuid::Uuid;

use super::{
    claims::Claims,
    provider::{Provider, Tokens},
};
use crate::{
    Error, ErrorKind, Result,
    api::{AccountRow, ProviderAccount, StoredUser},
    auth::{Access, AuthError, homes::find, rules::Rules, stored::put},
    env::Millis,
};

const MAX_NAME_CHARS: usize = 60;
const MAX_NAMESAKES: usize = 1000;

impl Access {
    /// Records what the provider has said of someone, and returns their credential.
    ///
    /// `tokens` come with a sign-in. Without them, the claims are an access token's, which may be old.
    pub(super) async fn welcome(
        &self,
        provider: &Provider,
        claims: &Claims,
        tokens: Option<&Tokens>,
    ) -> Result<Uuid, AuthError> {
        let (key, now) =
            ((provider.client.issuer.clone(), claims.subject.clone()), self.store()?.now());
        let known = |rules: &Rules| rules.stored.user(rules.subjects.get(&key)?).cloned();
        // A token's time is in whole seconds.
        let issued = claims
            .issued
            .filter(|_| tokens.is_none())
            .map_or(now, |it| it.saturating_add(999).min(now));
        let is_news = |user: &StoredUser| {
            let account = user.provider.as_ref().filter(|_| !user.disabled);
            account.is_some_and(|it| {
                let differs = it.groups != claims.groups || it.refused.is_some();
                let is_due = issued > it.confirmed + self.oidc.recheck.min(self.oidc.grace / 2);
                let is_latest =
                    issued >= it.confirmed && it.refused.is_none_or(|it| claims.issued > Some(it));
                tokens.is_some() || is_latest && (differs || is_due)
            })
        };
        while known(&*self.fresh_rules().await?).is_none_or(|user| is_news(&user)) {
            let is_newcomer = known(&self.rules()).is_none();
            let former =
                AccountRow::Former { issuer: key.0.clone(), subject: key.1.clone(), time: 0 };
            if let Some(AccountRow::Former { time, .. }) = self.rules().stored.get(&former.key())
                && is_newcomer
                && tokens.is_none()
                && claims.issued.is_none_or(|issued| issued <= *time)
            {
                return Err(AuthError::Ended);
            }
            let name = if is_newcomer { self.free_name(claims).await? } else { String::new() };
            let recorded = self.edit(|rules, updates| {
                let mut user = match known(rules) {
                    Some(user) if !is_news(&user) => return Ok(true),
                    Some(user) => user,
                    None if !is_newcomer || is_taken(rules, &name) => return Ok(false),
                    None => {
                        let id = Uuid::new_v4();
                        StoredUser { name: name.clone(), id, incarnation: id, ..<_>::default() }
                    }
                };
                let (issuer, subject) = key.clone();
                let account = user.provider.get_or_insert(ProviderAccount {
                    issuer,
                    subject,
                    ..<_>::default()
                });
                account.groups.clone_from(&claims.groups);
                self.confirm(provider, account, tokens, issued);
                updates.push(put(AccountRow::User(user)));
                Ok(true)
            });
            if recorded.await? {
                break;
            }
        }
        let rules = self.rules();
        let user =
            known(&rules).filter(|it| it.provider.as_ref().is_some_and(|it| it.refused.is_none()));
        let user = user.and_then(|user| rules.users.get(&user.name)?.provider_credential);
        user.ok_or(AuthError::Ended)
    }

    /// Notes that the provider vouched for an account at `time`.
    pub(super) fn confirm(
        &self,
        provider: &Provider,
        account: &mut ProviderAccount,
        tokens: Option<&Tokens>,
        time: Millis,
    ) {
        (account.confirmed, account.next_check) = (time, time + self.oidc.recheck);
        (account.refused, account.unanswered) = (None, None);
        // Without the client's secret, whoever read the store could use it.
        let tokens =
            tokens.filter(|it| it.refresh_token.is_some() && provider.client.secret.is_some());
        if let Some(Tokens { refresh_token, refresh_expires_in, .. }) = tokens {
            account.refresh_token.clone_from(refresh_token);
            let span = refresh_expires_in.filter(|&seconds| seconds > 0);
            account.refresh_expires = span.map(|seconds| time + Millis::from(seconds) * 1000);
        }
    }

    /// People may choose what the provider calls them, so a name gives a newcomer nothing that exists.
    async fn free_name(&self, claims: &Claims) -> Result<String> {
        let wish = claims.name.as_deref().unwrap_or(&claims.subject).trim().trim_start_matches('.');
        let tame =
            |c: char| if c.is_control() || ":\\/\u{fffe}\u{ffff}".contains(c) { '_' } else { c };
        let stem: String = wish.nfc().map(tame).take(MAX_NAME_CHARS).collect();
        let stem = if stem.is_empty() { "user" } else { &stem };
        let rules = self.rules();
        for number in 1..=MAX_NAMESAKES {
            let name = if number == 1 { stem.to_owned() } else { format!("{stem}-{number}") };
            // An earlier user's home is moved aside, but any other folder would become theirs.
            let is_folder =
                match rules.home_of(&name).filter(|_| rules.stored.home(&name).is_none()) {
                    Some(home) => find(&**self.store()?, &home).await?.is_some(),
                    None => false,
                };
            if !is_taken(&rules, &name) && !is_folder {
                return Ok(name);
            }
        }
        Err(Error::new(ErrorKind::Conflict, format!("too many users are called {stem:?}")))
    }
}

fn is_taken(rules: &Rules, name: &str) -> bool {
    rules.listed.names.contains(name) || rules.stored.user(name).is_some()
}
