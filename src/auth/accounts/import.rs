//! Taking a users file into the store.

use serde::Serialize;
use uuid::Uuid;

use super::{Accounts, users::newcomer};
use crate::{
    Error, Result,
    api::{AccountRow, AccountUpdate, AppToken, Person, StoredGroup, StoredUser},
    auth::{
        Rights,
        grants::Grants,
        refresh::ROWS_AT_ONCE,
        rules::Rules,
        stored::put,
        users::{FileUser, UserList},
    },
    env::Millis,
};

#[derive(Default, Serialize)]
pub(crate) struct Imported {
    pub users: usize,
    pub groups: usize,
    /// The users and groups that the store had already, and that stay as they were.
    pub skipped: Vec<String>,
}

impl Accounts<'_> {
    /// It may be repeated after an interruption.
    pub(crate) async fn import(&self, text: &str) -> Result<Imported> {
        let before = self.rules_for_administrator().await?;
        let administrator = before.listed.users.iter().find(|(_, user)| user.is_from_flags);
        let list = UserList::parse(text, administrator.map(|(name, _)| &**name));
        let UserList { mut users, groups } = list.map_err(Error::invalid)?;
        users.iter().try_for_each(|user| newcomer(&user.name).map(drop))?;
        if let Some(own) = users.iter().find(|it| Some(&*it.name) == self.principal.caller.user()) {
            let listed = before.listed.users.get(&own.name).and_then(|it| it.password.as_ref());
            let is_new = before.stored.user(&own.name).is_none();
            if is_new && own.password.as_ref() != listed.map(|(password, _)| password) {
                self.refuse_token_for_own_sign_in()?;
            }
        }
        // On a server without users, the first commit must bring one who can manage it.
        users.sort_by_cached_key(|user| {
            let of_groups = user.groups.iter().filter_map(|name| groups.get(name)).flatten();
            let rights = Grants::of(user.grants.iter().chain(of_groups)).at(&<_>::default());
            (rights != Rights::ADMIN, user.password.is_none())
        });
        let (mut imported, now) = (Imported::default(), self.access.store()?.now());
        let groups: Vec<_> =
            groups.into_iter().map(|(name, grants)| StoredGroup { name, grants }).collect();
        for part in groups.chunks(ROWS_AT_ONCE) {
            let added = self.administer(|rules, updates| {
                let (new, old): (Vec<_>, Vec<_>) =
                    part.iter().partition(|group| rules.stored.group(&group.name).is_none());
                updates.extend(new.into_iter().map(|it| put(AccountRow::Group(it.clone()))));
                Ok(old.into_iter().map(|it| it.name.clone()).collect::<Vec<_>>())
            });
            let skipped = added.await?;
            imported.groups += part.len() - skipped.len();
            imported.skipped.extend(skipped);
        }
        let mut rest = &users[..];
        while !rest.is_empty() {
            let add = |rules: &Rules, updates: &mut Vec<AccountUpdate>| {
                let (mut taken, mut skipped) = (0, Vec::new());
                while let Some(user) = rest.get(taken).filter(|_| updates.len() < ROWS_AT_ONCE) {
                    match rules.stored.user(&user.name) {
                        Some(_) => skipped.push(user.name.clone()),
                        None => updates.extend(rows(rules, user, now)?),
                    }
                    taken += 1;
                }
                Ok((taken, skipped))
            };
            // The first part may have closed the server to this very caller.
            let is_first = rest.len() == users.len();
            let (taken, skipped) =
                if is_first { self.administer(add).await? } else { self.edit(add).await? };
            imported.users += taken - skipped.len();
            imported.skipped.extend(skipped);
            rest = &rest[taken..];
        }
        Ok(imported)
    }
}

/// Whom the server's own file lists stays the same person, with their links, locks and home.
fn rows(rules: &Rules, from: &FileUser, created: Millis) -> Result<Vec<AccountUpdate>> {
    let id = rules.listed.users.get(&from.name).map_or_else(Uuid::new_v4, |it| it.incarnation);
    let tokens = from.tokens.iter().zip(1..).map(|(hash, number)| AppToken {
        id: Uuid::new_v4(),
        owner: Person { name: from.name.clone(), id },
        name: format!("imported {number}"),
        sha256: hash.0,
        created,
        ..AppToken::default()
    });
    let user = StoredUser {
        id,
        incarnation: id,
        password: from.password.as_ref().map(|it| it.as_str().to_owned()),
        groups: from.groups.clone(),
        grants: from.grants.clone(),
        ..newcomer(&from.name)?
    };
    Ok(tokens.map(AccountRow::Token).chain([AccountRow::User(user)]).map(put).collect())
}
