//! Keeps the store's roster in step with this replica's users.
//!
//! Each user, password and token has an incarnation there, which links, sessions and the like are
//! tied to. A replica that sees one go ends its incarnation, for all replicas. One that merely lacks
//! it cannot tell a removal from an outdated file of its own. So it records a suspicion, and the
//! incarnation ends unless a replica that has held it all along clears that.

use std::collections::{HashMap, HashSet};

use uuid::Uuid;

use super::{
    secrets::{sign, truncate_to_id},
    users::FileUser,
};
use crate::{
    ErrorKind, Result,
    api::{Incarnation, Person, Registry, Roster, RosterUpdate},
};

// These count polls of the roster, since nobody can answer while the store is down.
/// Before suspecting what another replica has added, which our file may be about to get.
const POLLS_BEFORE_SUSPICION: u32 = 20;
/// For the answer to a suspicion.
const POLLS_FOR_ANSWER: u32 = 60;
/// The same, if a user is waiting for a new incarnation.
const POLLS_FOR_URGENT_ANSWER: u32 = 6;
/// Other replicas may keep changing the roster. The next poll goes on.
const MAX_WRITES_PER_POLL: usize = 4;

#[derive(Default)]
pub(super) struct RosterSync {
    signing_key: Vec<u8>,
    /// Stands for each incarnation that the store refuses to record, as when it is full.
    fallback_id: Uuid,
    store_refuses: bool,
    listed: HashMap<Uuid, LocalEntry>,
    /// The keys and ids that this replica saw go, until the roster has lost them.
    removed: HashSet<(Uuid, Uuid)>,
    roster: Option<Roster>,
    polls: u32,
    /// Incarnations that this replica does not hold, each with the poll that first found it so.
    unheld: HashMap<Uuid, (Incarnation, u32)>,
    /// Whether `incarnation` has another answer than when this was last cleared.
    pub changed: bool,
    /// The users whose incarnations this replica has ended, until that is followed up.
    pub departed: Vec<Person>,
}

struct LocalEntry {
    user: Option<String>,
    status: Status,
}

#[derive(Clone, Copy, PartialEq)]
enum Status {
    New,
    Held(Uuid),
    /// Another replica saw it go.
    Revoked,
}

impl RosterSync {
    pub fn new() -> Self {
        Self { fallback_id: Uuid::new_v4(), changed: true, ..Self::default() }
    }

    pub fn signing_key(&self) -> &[u8] {
        if self.signing_key.is_empty() { self.fallback_id.as_bytes() } else { &self.signing_key }
    }

    /// That of a user's `stored` hash, or if that is empty, of the user.
    pub fn key(&self, account: &FileUser, stored: &[u8]) -> Uuid {
        let FileUser { name, id, .. } = account;
        let key = self.signing_key();
        truncate_to_id(sign(key, &[b"roster", name.as_bytes(), id.as_bytes(), stored]))
    }

    /// `None` for what is not in force.
    pub fn incarnation(&self, key: Uuid) -> Option<Uuid> {
        match self.listed.get(&key)?.status {
            Status::Held(id) => Some(id),
            Status::New => self.store_refuses.then_some(self.fallback_id),
            Status::Revoked => None,
        }
    }

    /// Whether nothing that is listed still waits for its incarnation.
    pub fn is_synced(&self) -> bool {
        self.store_refuses
            || self.polls > 0 && self.listed.values().all(|it| it.status != Status::New)
    }

    pub fn set_accounts(&mut self, accounts: &[&FileUser]) {
        let mut before = std::mem::take(&mut self.listed);
        for account in accounts {
            let password = account.password.iter().map(|password| password.as_bytes());
            let tokens = account.tokens.iter().map(|token| token.as_bytes());
            for stored in password.chain(tokens).chain([&[][..]]) {
                let key = self.key(account, stored);
                let user = stored.is_empty().then(|| account.name.clone());
                let listed =
                    before.remove(&key).unwrap_or(LocalEntry { user, status: Status::New });
                self.listed.insert(key, listed);
            }
        }
        self.removed.extend(before.into_iter().filter_map(|(key, listed)| match listed.status {
            Status::Held(id) => Some((key, id)),
            Status::New | Status::Revoked => None,
        }));
        self.changed = true;
    }

    /// `accounts` are those that were last listed.
    pub async fn poll(&mut self, store: &dyn Registry, accounts: &[&FileUser]) {
        let outcome = self.reconcile(store, accounts).await;
        let store_refuses = match &outcome {
            Err(error) if error.kind() == ErrorKind::Unavailable => return,
            outcome => outcome.is_err(),
        };
        if let Some(error) = outcome.err().filter(|_| !self.store_refuses) {
            tracing::warn!(%error, "cannot record the users; new ones' links and sessions will not last");
        }
        self.changed |= std::mem::replace(&mut self.store_refuses, store_refuses) != store_refuses;
    }

    async fn reconcile(&mut self, store: &dyn Registry, accounts: &[&FileUser]) -> Result<()> {
        if self.signing_key.is_empty() {
            self.signing_key = store.signing_key().await?.to_vec();
            self.set_accounts(accounts);
        }
        let mut writes = 0;
        loop {
            let fresh = store.roster(self.roster.as_ref().map(|roster| roster.generation)).await?;
            let roster = fresh.or(self.roster.take()).unwrap_or_default();
            let (updates, initialized) = (self.compare(&roster), roster.initialized);
            self.roster = Some(roster);
            if updates.is_empty() && initialized || writes == MAX_WRITES_PER_POLL {
                self.polls = self.polls.wrapping_add(1).max(1);
                return Ok(());
            }
            writes += 1;
            store.update_roster(updates.clone()).await?;
            self.note_departures(store, &updates).await?;
        }
    }

    /// Takes note of the roster, and says what must change in it.
    fn compare(&mut self, roster: &Roster) -> Vec<RosterUpdate> {
        self.removed
            .retain(|(key, id)| roster.incarnations.get(key).is_some_and(|it| it.id == *id));
        let (mut updates, before) = (Vec::new(), std::mem::take(&mut self.unheld));
        for (&key, incarnation) in &roster.incarnations {
            let status = self.listed.get_mut(&key).map(|listed| &mut listed.status);
            let holds = status.as_deref() == Some(&Status::Held(incarnation.id));
            let since = before.get(&key).filter(|(then, _)| then == incarnation);
            let since = since.map_or(self.polls, |(_, since)| *since);
            let waited = self.polls.wrapping_sub(since);
            let with_suspicion = |suspicion| Some(Incarnation { suspicion, ..incarnation.clone() });
            let to = match (status, incarnation.suspicion) {
                _ if self.removed.contains(&(key, incarnation.id)) => None,
                (Some(status), None) => {
                    *status = Status::Held(incarnation.id);
                    self.changed |= !holds;
                    continue;
                }
                (_, Some(_)) if holds => with_suspicion(None),
                (Some(_), Some(_)) if waited >= POLLS_FOR_URGENT_ANSWER => None,
                (None, Some(_)) if waited >= POLLS_FOR_ANSWER => None,
                (None, None) if self.polls == 0 || waited >= POLLS_BEFORE_SUSPICION => {
                    with_suspicion(Some(Uuid::new_v4()))
                }
                _ => {
                    self.unheld.insert(key, (incarnation.clone(), since));
                    continue;
                }
            };
            updates.push(RosterUpdate { key, from: Some(incarnation.clone()), to });
        }
        for (&key, LocalEntry { user, status }) in &mut self.listed {
            match (*status, roster.incarnations.get(&key)) {
                (Status::New, None) => {
                    // What was made before there was a roster has no id, and belongs to its first users.
                    let id = if roster.initialized { Uuid::new_v4() } else { Uuid::nil() };
                    let to = Some(Incarnation { id, user: user.clone(), suspicion: None });
                    updates.push(RosterUpdate { key, from: None, to });
                }
                (Status::Held(id), found) if found.is_none_or(|it| it.id != id) => {
                    (*status, self.changed) = (Status::Revoked, true);
                    if let Some(user) = user {
                        tracing::warn!(
                            user,
                            "another replica saw this user go, so this one refuses them too"
                        );
                    }
                }
                _ => {}
            }
        }
        updates
    }

    async fn note_departures(
        &mut self,
        store: &dyn Registry,
        updates: &[RosterUpdate],
    ) -> Result<()> {
        let mut ended = HashSet::new();
        for RosterUpdate { key, from, to } in updates {
            if let (Some(Incarnation { id, user: Some(user), .. }), None) = (from, to) {
                ended.insert((*key, user.as_str(), *id));
            }
        }
        if ended.is_empty() {
            return Ok(());
        }
        // An answer to a suspicion may have come first.
        let now = store.roster(None).await?.unwrap_or_default().incarnations;
        ended.retain(|(key, _, id)| now.get(key).is_none_or(|it| it.id != *id));
        self.departed
            .extend(ended.into_iter().map(|(_, name, id)| Person { name: name.into(), id }));
        Ok(())
    }
}
