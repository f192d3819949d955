//! What the record says of a change to the accounts. It never holds a secret or a hash of one.

use super::{grant_table, stored::Stored};
use crate::api::{
    AccountRow, AccountUpdate, Actor, AppToken, Event, Hook, Op, StoredUser,
    time::{rfc3339, system_time},
};

pub(super) fn events(before: &Stored, updates: &[AccountUpdate], actor: &Actor) -> Vec<Event> {
    use AccountRow::{Group, Hook, Token, User};
    let new = |op| Event::new(op, actor);
    let event = |(key, row): &AccountUpdate| {
        Some(match (before.get(key), row.as_ref()) {
            (old, new) if old == new => return None,
            (None, Some(User(user))) => of_user(new(Op::UserCreate), user),
            (Some(User(old)), Some(User(user))) => {
                let changed = Some(changed(old, user)).filter(|it| !it.is_empty())?;
                of_user(new(Op::UserUpdate), user).with("changed", changed)
            }
            (Some(User(user)), None) => new(Op::UserDelete).with("name", &user.name),
            (_, Some(Group(group))) => new(Op::GroupUpdate)
                .with("name", &group.name)
                .with("grants", grant_table(&group.grants)),
            (Some(Group(group)), None) => new(Op::GroupDelete).with("name", &group.name),
            (None, Some(Token(token))) => of_token(new(Op::TokenCreate), token),
            (Some(Token(token)), None) => of_token(new(Op::TokenRevoke), token),
            (None, Some(Hook(hook))) => of_hook(new(Op::HookCreate), hook),
            (Some(Hook(hook)), None) => of_hook(new(Op::HookDelete), hook),
            _ => return None,
        })
    };
    updates.iter().filter_map(event).collect()
}

/// The provider's checks are no change, unless they find one.
fn changed(old: &StoredUser, new: &StoredUser) -> Vec<&'static str> {
    let at_provider = |user: &StoredUser| {
        let account = user.provider.clone()?;
        Some((account.issuer, account.subject, account.groups, account.refused.is_some()))
    };
    let changes = [
        ("password", old.password != new.password),
        ("groups", old.groups != new.groups),
        ("grants", old.grants != new.grants),
        ("disabled", old.disabled != new.disabled),
        ("provider", at_provider(old) != at_provider(new)),
    ];
    changes.into_iter().filter(|change| change.1).map(|change| change.0).collect()
}

fn of_user(event: Event, user: &StoredUser) -> Event {
    let account = user.provider.as_ref();
    event
        .with("name", &user.name)
        .with("groups", &user.groups)
        .with("grants", grant_table(&user.grants))
        .with("disabled", user.disabled)
        .with("provider_groups", account.map(|it| &it.groups))
        .with("provider_refuses", account.map(|it| it.refused.is_some()))
}

fn of_token(event: Event, token: &AppToken) -> Event {
    let expires = token.expires.map(|it| rfc3339(system_time(it)).to_string());
    event
        .with("id", token.id)
        .with("name", &token.name)
        .with("owner", &token.owner.name)
        .with("grants", token.grants.as_ref().map(grant_table))
        .with("expires", expires)
}

/// Many a URL has a secret in its path.
fn of_hook(event: Event, hook: &Hook) -> Event {
    let origin = url::Url::parse(&hook.url).ok().map(|url| url.origin().ascii_serialization());
    event.at(&hook.path, false).with("id", hook.id).with("origin", origin).with("ops", &hook.ops)
}
