//! Asking the provider, by a refresh token, whether it still knows someone.

use std::{sync::Arc, time::Duration};

use super::{
    claims::{Kind, verify},
    provider::{Provider, TIMEOUT, Tokens},
};
use crate::{
    Error, Result,
    api::{AccountRow, ProviderAccount},
    auth::{Access, rules::Rules, stored::put},
    env::{Millis, millis},
};

/// How soon a check that got no answer is repeated.
const AGAIN_AFTER: Millis = 60_000;
const WAIT_STEP: Duration = Duration::from_millis(50);

fn account_of<'a>(rules: &'a Rules, name: &str) -> Option<&'a ProviderAccount> {
    rules.stored_user(name)?.provider.as_ref()
}

impl Access {
    /// `true` too for a user who is not of a provider.
    pub(in crate::auth) async fn is_still_at_provider(
        self: &Arc<Self>,
        name: &str,
    ) -> Result<bool> {
        let (asked, mut is_latest) = (self.store()?.now(), false);
        loop {
            let (rules, now) = (self.rules(), self.store()?.now());
            let Some(account) = account_of(&rules, name) else { return Ok(true) };
            let can_ask = self.can_ask(account, now);
            let is_due = can_ask && now >= account.next_check && account.confirmed < asked;
            let is_allowed = match account.unanswered {
                _ if account.refused.is_some() => false,
                Some(since) => now < since + self.oidc.grace,
                None if can_ask => !is_due,
                None => asked <= account.confirmed + self.oidc.grace,
            };
            // A task of its own, since the answer may hold the only refresh token that works.
            let check = (is_due && now >= account.checking_until).then(|| {
                let (this, name) = (self.clone(), name.to_owned());
                tokio::spawn(async move { this.check_at_provider(&name).await })
            });
            if is_allowed || is_latest && !is_due {
                return Ok(is_allowed);
            }
            match check {
                Some(check) => {
                    check.await.map_err(|_| Error::unavailable("the server is stopping"))??
                }
                None if is_due => tokio::time::sleep(WAIT_STEP).await,
                None => {}
            }
            // Another replica may be asking now, or have seen them sign in again.
            is_latest = self.latest_rules().await.map(|_| true)?;
        }
    }

    /// Whether the provider has refused a user since it issued a token.
    pub(in crate::auth) fn was_refused_since(&self, name: &str, issued: Millis) -> bool {
        account_of(&self.rules(), name).is_some_and(|account| account.refused >= Some(issued))
    }

    fn can_ask(&self, account: &ProviderAccount, now: Millis) -> bool {
        let is_usable =
            account.refresh_expires.is_none_or(|expires| now + millis(TIMEOUT) < expires);
        account.refresh_token.is_some() && is_usable && self.oidc.issuer() == Some(&account.issuer)
    }

    async fn check_at_provider(&self, name: &str) -> Result<()> {
        let (Some(provider), store) = (&self.oidc.provider, self.store()?) else { return Ok(()) };
        let claimed = self.change_account(name, |account| {
            let now = store.now();
            let is_ours = now >= account.next_check.max(account.checking_until);
            is_ours.then(|| {
                account.checking_until = now + 4 * millis(TIMEOUT);
                (account.refresh_token.clone().unwrap_or_default(), account.subject.clone())
            })
        });
        let Some((token, subject)) = claimed.await? else { return Ok(()) };
        let answer =
            provider.redeem(&[("grant_type", "refresh_token"), ("refresh_token", &token)]).await;
        let groups = match &answer {
            Ok(Ok(tokens)) => groups_in(provider, tokens, &subject).await,
            _ => None,
        };
        match &answer {
            Ok(Err(it)) => {
                tracing::warn!(user = name, cause = it.error, "the identity provider refused")
            }
            Err(error) => {
                tracing::warn!(user = name, %error, "cannot ask whether a user still has access")
            }
            Ok(Ok(_)) => {}
        }
        let recorded = self.change_account(name, |account| {
            let now = store.now();
            account.checking_until = 0;
            match &answer {
                // They have signed in meanwhile.
                _ if account.refresh_token.as_ref() != Some(&token) => {}
                Ok(Ok(tokens)) => {
                    account.groups = groups.clone().unwrap_or_else(|| account.groups.clone());
                    self.confirm(provider, account, Some(tokens), now);
                }
                Ok(Err(refusal)) if refusal.error == "invalid_grant" => {
                    (account.refused, account.refresh_token) = (Some(now), None);
                }
                // Any other refusal is of this server, and not of the person.
                _ => {
                    account.unanswered.get_or_insert(now);
                    account.next_check = now + self.oidc.recheck.clamp(1000, AGAIN_AFTER);
                }
            }
            Some(())
        });
        recorded.await.map(drop)
    }

    /// Nothing is written if `change` gives `None`.
    async fn change_account<T>(
        &self,
        name: &str,
        change: impl Fn(&mut ProviderAccount) -> Option<T>,
    ) -> Result<Option<T>> {
        let changed = self.edit(|rules, updates| {
            let Some(mut user) = rules.stored_user(name).cloned() else { return Ok(None) };
            let value = user.provider.as_mut().and_then(&change);
            updates.extend(value.is_some().then(|| put(AccountRow::User(user))));
            Ok(value)
        });
        changed.await
    }
}

/// `None` if the answer has no token that tells.
async fn groups_in(provider: &Provider, tokens: &Tokens, subject: &str) -> Option<Vec<String>> {
    let (token, kind) = match (&tokens.id_token, &tokens.access_token) {
        (Some(token), _) => (token, Kind::Id { nonce: None }),
        (None, token) => (token.as_ref()?, Kind::Access),
    };
    let claims = verify(provider, token, kind).await.ok()?;
    (claims.subject == subject).then_some(claims.groups)
}
