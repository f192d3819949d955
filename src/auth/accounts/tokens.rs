//! A user's app tokens.

use std::collections::HashSet;

use uuid::Uuid;

use super::{Accounts, conflict, denied, missing};
use crate::{
    Error, Result,
    api::{AccountRow, AppToken, GrantList, limits::MAX_TOKENS_PER_USER},
    auth::{
        AccessKey, Rights, new_token,
        principal::Proof,
        rules::Rules,
        secrets::TokenHash,
        stored::{put, remove_token},
    },
    env::Millis,
};

const MAX_NAME_BYTES: usize = 256;
const MAX_GRANTS: usize = 64;

pub(crate) struct TokenRequest {
    pub name: String,
    pub expires: Option<Millis>,
    pub grants: Option<GrantList>,
}

/// With its secrets, which are never shown again.
pub(crate) struct NewToken {
    pub stored: AppToken,
    pub token: String,
    pub access_key: AccessKey,
}

impl Accounts<'_> {
    /// The oldest first. A token sees only itself, and those that it has made.
    pub(crate) async fn tokens(&self) -> Result<Vec<AppToken>> {
        self.credential()?;
        let mut tokens = self.visible_tokens(&*self.access.latest_rules().await?);
        let (store, ids) = (self.access.store()?, Vec::from_iter(tokens.iter().map(|it| it.id)));
        self.access.token_use.record(&**store).await?;
        tokens
            .iter_mut()
            .zip(store.token_use(&ids).await?)
            .for_each(|(it, time)| it.last_used = time);
        tokens.sort_by_key(|token| token.created);
        Ok(tokens)
    }

    pub(crate) async fn make_token(&self, request: TokenRequest) -> Result<NewToken> {
        let (credential, store) = (self.credential()?, self.access.store()?);
        let (created, (token, _)) = (store.now(), new_token());
        let TokenRequest { name, expires, grants } = self.narrowed(request, created)?;
        let stored = AppToken {
            id: Uuid::new_v4(),
            owner: self.principal.caller.incarnate(),
            name,
            sha256: TokenHash::of(token.as_bytes()).0,
            created,
            expires,
            grants,
            parent: self.principal.token().map(|parent| parent.id),
            last_used: None,
        };
        let access_key = self.access.access_key(stored.id, &stored.sha256).await?;
        let made = self.edit(|rules, updates| {
            if !rules.credentials.contains_key(&credential.id) {
                return Err(denied("these credentials have just been revoked"));
            }
            if rules.stored.tokens_of(&stored.owner).count() >= MAX_TOKENS_PER_USER {
                let limit = format!("one user may have {MAX_TOKENS_PER_USER} tokens at most");
                return Err(conflict(format!("{limit}; revoke one first")));
            }
            updates.push(put(AccountRow::Token(stored.clone())));
            Ok(())
        });
        made.await?;
        Ok(NewToken { stored, token, access_key })
    }

    /// Those that it has made go with it.
    pub(crate) async fn revoke_token(&self, id: &str) -> Result<()> {
        self.credential()?;
        let revoked = self.edit(|rules, updates| {
            let tokens = self.visible_tokens(rules);
            let token = tokens.iter().find(|it| Uuid::try_parse(id) == Ok(it.id));
            let first = token.ok_or_else(|| missing("token", id))?.id;
            updates.extend(with_descendants(tokens, first).iter().map(remove_token));
            Ok(())
        });
        revoked.await
    }

    fn visible_tokens(&self, rules: &Rules) -> Vec<AppToken> {
        let all = rules.stored.tokens_of(&self.principal.caller.incarnate()).cloned().collect();
        match self.principal.token() {
            Some(own) => with_descendants(all, own.id),
            None => all,
        }
    }

    /// Refuses what the caller does not hold, and passes on the limits of the token that it came by.
    fn narrowed(&self, mut request: TokenRequest, now: Millis) -> Result<TokenRequest> {
        let TokenRequest { name, expires, grants } = &mut request;
        if name.trim().is_empty() || name.len() > MAX_NAME_BYTES || name.contains(char::is_control)
        {
            return Err(Error::invalid(format!(
                "a token's name is one line of 1 to {MAX_NAME_BYTES} bytes"
            )));
        }
        if expires.is_some_and(|expires| expires <= now) {
            return Err(Error::invalid("the time at which the token expires has passed"));
        }
        if grants.as_ref().is_some_and(|grants| grants.len() > MAX_GRANTS) {
            return Err(Error::invalid(format!("a token may have {MAX_GRANTS} grants at most")));
        }
        for (path, grant) in grants.iter().flatten() {
            if !self.principal.caller.rights(path).include(Rights::from(*grant)) {
                let word = grant.word();
                return Err(denied(&format!(
                    "a token can only narrow, and you lack {word} on {path}"
                )));
            }
        }
        if let Proof::AccessToken { expires: end, .. } = self.principal.proof {
            *expires = Some(expires.map_or(end, |it| it.min(end)));
        }
        if let Some(parent) = self.principal.token() {
            *expires = [*expires, parent.expires].into_iter().flatten().min();
            *grants = grants.take().or(parent.limit.as_ref().map(|limit| limit.list()));
        }
        Ok(request)
    }
}

fn with_descendants(mut rest: Vec<AppToken>, first: Uuid) -> Vec<AppToken> {
    let (mut ids, mut found) = (HashSet::from([first]), Vec::new());
    loop {
        let belongs =
            |it: &mut AppToken| it.id == first || it.parent.is_some_and(|id| ids.contains(&id));
        let next: Vec<_> = rest.extract_if(.., belongs).collect();
        if next.is_empty() {
            return found;
        }
        ids.extend(next.iter().map(|token| token.id));
        found.extend(next);
    }
}
