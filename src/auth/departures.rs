//! Clearing up after a user whose access has ended.
//!
//! What is left to do is written with the change that ends it. The request does it at once, and any
//! replica does it again when no other can still be serving that user.

use std::collections::HashSet;

use super::{
    Access,
    caller::identity,
    links::visitor_name,
    rules::Rules,
    stored::{put, remove, remove_token},
};
use crate::{
    Conditions, ErrorKind, Path, Result,
    api::{AccountRow, AccountUpdate, Actor, Departure, Home, Lock, Person, Recipient},
    env::Millis,
};

/// More than the age of any replica's rules.
const SETTLES_AFTER: Millis = 3000;
const LOCKS_AT_ONCE: usize = 256;
/// An expired token is listed for a week, so that its owner can see why it stopped. That also
/// outlasts a deleted user's access tokens.
const EXPIRED_TOKENS_STAY: Millis = 7 * 24 * 3_600_000;

/// The updates that end an incarnation's tokens, and see to the rest.
pub(super) fn depart(rules: &Rules, departure: &Departure) -> Vec<AccountUpdate> {
    let Departure { user, deleted, .. } = departure;
    let mut updates: Vec<_> = rules.stored.tokens_of(user).map(remove_token).collect();
    // So that a later namesake does not take a folder of that name for their own.
    let is_unclaimed =
        rules.home_of(&user.name).is_some() && rules.stored.home(&user.name).is_none();
    if let Some(id) = deleted.filter(|_| is_unclaimed) {
        let owner = Person { name: user.name.clone(), id };
        updates.push(put(AccountRow::Home(Home { owner, ..Home::default() })));
    }
    updates.push(put(AccountRow::Departure(departure.clone())));
    updates
}

impl Access {
    /// For a user who has left the users file, unless they were imported from it.
    pub(super) async fn note_departure(&self, user: &Person) -> Result<()> {
        let (time, deleted) = (self.store()?.now(), Some(user.id));
        let departure = Departure { user: user.clone(), time, drops_links: true, deleted };
        let noted = self.edit(|rules, updates| {
            let has_left = rules.stored.user(&user.name).is_none_or(|stored| stored.id != user.id);
            updates.extend(has_left.then(|| depart(rules, &departure)).into_iter().flatten());
            Ok(has_left)
        });
        if noted.await? { self.clear_up(&departure).await } else { Ok(()) }
    }

    /// It may be repeated.
    pub(super) async fn clear_up(&self, departure: &Departure) -> Result<()> {
        let (store, Person { name, id }) = (self.store()?, &departure.user);
        let recipient = departure.deleted.map(|id| Recipient::User { name: name.clone(), id });
        let (mut holders, mut ended) = (HashSet::from([identity(name, *id)]), Vec::new());
        for share in store.shares().await? {
            let is_theirs = share.creator.as_ref() == Some(name) && share.incarnation == *id;
            holders.extend(is_theirs.then(|| visitor_name(share.id)));
            if is_theirs && departure.drops_links
                || recipient.is_some() && share.recipient == recipient
            {
                ended.push(share.id);
            }
        }
        let is_theirs = |lock: &Lock| lock.user.as_ref().is_some_and(|it| holders.contains(it));
        loop {
            let locks = store.locks(&Path::root(), &is_theirs, LOCKS_AT_ONCE).await?;
            for Lock { root, token, user, .. } in &locks {
                let conditions = Conditions { user: user.clone(), ..Conditions::default() };
                match store.unlock(root, *token, conditions).await {
                    Err(error)
                        if matches!(error.kind(), ErrorKind::Conflict | ErrorKind::NotFound) => {}
                    outcome => outcome?,
                }
            }
            if locks.len() < LOCKS_AT_ONCE {
                break;
            }
        }
        for id in ended {
            self.revoke_share(id, Actor::default()).await?;
        }
        Ok(())
    }

    /// Finishes the departures that have settled, and drops the tokens that expired long ago.
    pub(super) async fn tidy(&self) -> Result<()> {
        let (rules, now) = (self.rules(), self.store()?.now());
        for departure in rules.stored.departures().filter(|it| it.time + SETTLES_AFTER < now) {
            self.clear_up(departure).await?;
            let row = AccountRow::Departure(departure.clone());
            let finish = self.edit(|rules, updates| {
                updates.extend(rules.stored.get(&row.key()).filter(|it| **it == row).map(remove));
                Ok(())
            });
            finish.await?;
        }
        let stale = |rules: &Rules| {
            let is_stale = |expires: Millis| expires.saturating_add(EXPIRED_TOKENS_STAY) < now;
            let tokens = rules.stored.tokens().filter(|token| token.expires.is_some_and(is_stale));
            let former = rules.stored.former().filter(|it| is_stale(it.1)).map(|it| remove(it.0));
            tokens.map(remove_token).chain(former).collect::<Vec<_>>()
        };
        if stale(&rules).is_empty() {
            Ok(())
        } else {
            self.edit_in_parts(&Actor::default(), stale).await
        }
    }
}
