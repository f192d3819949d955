//! Managing users.

use std::collections::BTreeSet;

use serde::Serialize;
use unicode_normalization::is_nfc;
use uuid::Uuid;

use super::{Accounts, conflict, denied, missing};
use crate::{
    Error, Path, Result,
    api::{AccountRow, AccountUpdate, Departure, GrantList, Person, ProviderAccount, StoredUser},
    auth::{
        GrantTable, Password,
        departures::depart,
        grant_table,
        rules::Rules,
        stored::{put, remove},
        users::check_name,
    },
    env::Millis,
};

const MAX_SUBJECT_BYTES: usize = 255;

#[derive(Default, Serialize)]
pub(crate) struct UserView {
    pub name: String,
    /// `store`, `file` or `flags`. Only the first can be changed here.
    pub source: &'static str,
    pub groups: Vec<String>,
    pub grants: GrantTable,
    pub disabled: bool,
    pub has_password: bool,
    pub home: Option<Path>,
    /// Who they are at the identity provider, and the groups that it has named.
    pub subject: Option<String>,
    pub provider_groups: Vec<String>,
}

/// `None` leaves a thing as it is.
#[derive(Default)]
pub(crate) struct UserChange {
    /// Whether a user who does not exist is made.
    pub creates: bool,
    /// Whether one who exists is refused.
    pub must_be_new: bool,
    pub password: Option<Option<String>>,
    pub groups: Option<Vec<String>>,
    pub grants: Option<GrantList>,
    pub disabled: Option<bool>,
    pub subject: Option<Option<String>>,
    /// Who gets a disabled user's home, links and shares.
    pub hand_over_to: Option<String>,
}

impl Accounts<'_> {
    /// The first `limit` after a name, of those whose names have `text` in them.
    pub(crate) async fn users(
        &self,
        text: &str,
        after: &str,
        limit: usize,
    ) -> Result<Vec<UserView>> {
        let (rules, text) = (self.rules_for_administrator().await?, text.to_lowercase());
        let names = rules.stored.users().map(|it| &it.name).chain(rules.listed.users.keys());
        let names: BTreeSet<_> = names
            .filter(|name| name.as_str() > after && name.to_lowercase().contains(&text))
            .collect();
        Ok(names.into_iter().filter_map(|name| view(&rules, name)).take(limit).collect())
    }

    pub(crate) async fn user(&self, name: &str) -> Result<UserView> {
        view(&*self.rules_for_administrator().await?, name).ok_or_else(|| missing("user", name))
    }

    pub(super) fn refuse_token_for_own_sign_in(&self) -> Result<()> {
        match self.principal.is_by_token() {
            true => Err(denied("a token cannot change how its own user signs in")),
            false => Ok(()),
        }
    }

    /// Returns whether the user is new.
    pub(crate) async fn change_user(&self, name: &str, change: UserChange) -> Result<bool> {
        self.rules_for_administrator().await?;
        let is_own = self.principal.caller.user() == Some(name);
        if is_own && (change.password.is_some() || change.subject.is_some()) {
            self.refuse_token_for_own_sign_in()?;
        }
        change.groups.iter().flatten().try_for_each(|it| check_name(it).map_err(Error::invalid))?;
        let password = match &change.password {
            Some(Some(plain)) => Some(Some(Password::hash(plain).await?.as_str().to_owned())),
            other => other.clone(),
        };
        let now = self.access.store()?.now();
        let changed = self.administer(|rules, updates| {
            let old = match changeable(rules, name)? {
                Some(_) if change.must_be_new => {
                    return Err(conflict(format!("{name:?} exists already")));
                }
                None if !change.creates => return Err(missing("user", name)),
                old => old,
            };
            let mut user = old.cloned().map_or_else(|| newcomer(name), Ok)?;
            user.password = password.clone().unwrap_or(user.password);
            user.groups = change.groups.clone().unwrap_or(user.groups);
            user.grants = change.grants.clone().unwrap_or(user.grants);
            user.disabled = change.disabled.unwrap_or(user.disabled);
            if let Some(subject) = &change.subject {
                user.provider = self.provider_account(rules, &user, subject.as_deref(), now)?;
            }
            if let Some(successor) = &change.hand_over_to {
                require_successor(rules, &user, successor)?;
            }
            let departure = old.and_then(|old| switch(old, &mut user, now));
            updates.extend(departure.iter().flat_map(|it| depart(rules, it)));
            updates.extend((old != Some(&user)).then(|| put(AccountRow::User(user.clone()))));
            Ok((user, old.is_none(), departure))
        });
        let (user, is_new, departure) = changed.await?;
        if let Some(departure) = departure {
            self.access.clear_up(&departure).await?;
        }
        if let Some(successor) = &change.hand_over_to {
            self.hand_over(&user, successor).await?;
        }
        Ok(is_new)
    }

    pub(crate) async fn delete_user(&self, name: &str) -> Result<()> {
        let time = self.access.store()?.now();
        let deleted = self.administer(|rules, updates| {
            let user = changeable(rules, name)?.ok_or_else(|| missing("user", name))?;
            if rules.listed.names.contains(name) {
                return Err(conflict(format!(
                    "{name:?} is still in the users file; take them out first"
                )));
            }
            let departure = Departure {
                user: incarnate(user),
                time,
                drops_links: true,
                deleted: Some(user.id),
            };
            updates.extend(depart(rules, &departure));
            updates.push(remove(&AccountRow::User(user.clone())));
            let former = |it: ProviderAccount| AccountRow::Former {
                issuer: it.issuer,
                subject: it.subject,
                time,
            };
            updates.extend(user.provider.clone().map(former).map(put));
            Ok(departure)
        });
        self.access.clear_up(&deleted.await?).await
    }

    /// Each step may be repeated, so the request may be too.
    async fn hand_over(&self, user: &StoredUser, successor: &str) -> Result<()> {
        let (store, rules) = (self.access.store()?, self.access.rules());
        let successor = rules.users.get(successor).ok_or_else(|| missing("user", successor))?;
        self.access
            .hand_over_home(&Person { name: user.name.clone(), id: user.id }, successor)
            .await?;
        for share in store.shares().await? {
            if share.creator.as_ref() == Some(&user.name) && share.incarnation == user.incarnation {
                store
                    .reassign_share(share.id, successor.caller.incarnate(), self.principal.actor())
                    .await?;
            }
        }
        Ok(())
    }

    fn provider_account(
        &self,
        rules: &Rules,
        user: &StoredUser,
        subject: Option<&str>,
        now: Millis,
    ) -> Result<Option<ProviderAccount>> {
        let Some(subject) = subject else { return Ok(None) };
        let issuer = self.access.oidc.issuer();
        let is_same = |it: &ProviderAccount| {
            it.subject == subject && issuer.is_none_or(|ours| ours == it.issuer)
        };
        if user.provider.as_ref().is_some_and(is_same) {
            return Ok(user.provider.clone());
        }
        let issuer =
            issuer.ok_or_else(|| conflict("a subject needs a server with --oidc-issuer"))?;
        if !(1..=MAX_SUBJECT_BYTES).contains(&subject.len()) {
            return Err(Error::invalid(format!("a subject has 1 to {MAX_SUBJECT_BYTES} bytes")));
        }
        let key = (issuer.to_owned(), subject.to_owned());
        if let Some(other) = rules.subjects.get(&key) {
            return Err(conflict(format!("{other:?} has that subject")));
        }
        Ok(Some(ProviderAccount {
            issuer: key.0,
            subject: key.1,
            confirmed: now,
            ..<_>::default()
        }))
    }
}

/// The store's user of a name, if there is one. It fails for one of the file or the flags.
fn changeable<'a>(rules: &'a Rules, name: &str) -> Result<Option<&'a StoredUser>> {
    match rules.stored_user(name) {
        None if rules.listed.names.contains(name) => Err(conflict(format!(
            "{name:?} comes from the users file or the flags; change them there, or import the file"
        ))),
        user => Ok(user),
    }
}

/// The name is also that of a folder, and a part of URLs.
pub(super) fn newcomer(name: &str) -> Result<StoredUser> {
    check_name(name).map_err(Error::invalid)?;
    if name.starts_with('.') || name.contains('/') || name.trim() != name || !is_nfc(name) {
        return Err(Error::invalid(format!(
            "{name:?} cannot be a user's name: one has no slash, no dot at its start and no space \
             at either end, and its accents are composed (NFC)"
        )));
    }
    let id = Uuid::new_v4();
    Ok(StoredUser { name: name.to_owned(), id, incarnation: id, ..StoredUser::default() })
}

/// What follows from disabling or enabling a user.
fn switch(old: &StoredUser, user: &mut StoredUser, time: Millis) -> Option<Departure> {
    if old.disabled == user.disabled {
        return None;
    }
    if old.disabled {
        user.incarnation = Uuid::new_v4();
    }
    Some(Departure { user: incarnate(old), time, drops_links: old.disabled, deleted: None })
}

fn require_successor(rules: &Rules, user: &StoredUser, successor: &str) -> Result<()> {
    if !user.disabled {
        return Err(conflict("only a disabled user's things can be handed over"));
    }
    match successor != user.name && rules.users.contains_key(successor) {
        true => Ok(()),
        false => Err(Error::invalid(format!("there is no other active user {successor:?}"))),
    }
}

fn incarnate(user: &StoredUser) -> Person {
    Person { name: user.name.clone(), id: user.incarnation }
}

pub(super) fn without_group(user: &StoredUser, group: &str) -> Option<AccountUpdate> {
    let groups: Vec<_> = user.groups.iter().filter(|it| *it != group).cloned().collect();
    (groups != user.groups).then(|| put(AccountRow::User(StoredUser { groups, ..user.clone() })))
}

pub(super) fn view(rules: &Rules, name: &str) -> Option<UserView> {
    let Some(user) = rules.stored_user(name) else {
        let user = rules.listed.users.get(name)?;
        return Some(UserView {
            name: name.to_owned(),
            source: if user.is_from_flags { "flags" } else { "file" },
            groups: user.groups.clone(),
            grants: grant_table(&user.grants),
            has_password: user.password.is_some(),
            home: rules.home_of(name).filter(|_| !user.is_from_flags),
            ..UserView::default()
        });
    };
    Some(UserView {
        name: name.to_owned(),
        source: "store",
        groups: user.groups.clone(),
        grants: grant_table(&user.grants),
        disabled: user.disabled,
        has_password: user.password.is_some(),
        home: rules.home_of(name),
        subject: user.provider.as_ref().map(|it| it.subject.clone()),
        provider_groups: user.provider.as_ref().map(|it| it.groups.clone()).unwrap_or_default(),
    })
}
