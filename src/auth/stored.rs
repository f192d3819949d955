//! This replica's copy of the store's accounts.

use std::{collections::BTreeMap, ops::Bound, sync::Arc};

use uuid::Uuid;

use crate::{
    api::{
        AccountChanges, AccountRow, AccountUpdate, AppToken, Departure, Home, Hook, Person,
        Recipient, StoredGroup, StoredUser,
    },
    env::Millis,
};

#[derive(Clone, Default)]
pub(super) struct Stored {
    /// `None` until it has been read.
    pub generation: Option<u64>,
    pub has_users: bool,
    rows: BTreeMap<Arc<str>, Arc<AccountRow>>,
}

/// The rows of one kind, in the order of their names.
macro_rules! rows {
    ($stored:expr, $prefix:literal, $pattern:pat => $value:expr) => {
        $stored.starting_with($prefix).filter_map(|row| match row {
            $pattern => Some($value),
            _ => None,
        })
    };
}

impl Stored {
    pub fn with(&self, changes: AccountChanges) -> Self {
        let AccountChanges { generation, has_users, is_whole, updates } = changes;
        let rows = if is_whole { BTreeMap::new() } else { self.rows.clone() };
        Self { generation: Some(generation), has_users, rows }.updated(updates)
    }

    pub fn updated(mut self, updates: Vec<AccountUpdate>) -> Self {
        for (key, row) in updates {
            self.has_users |= matches!(row, Some(AccountRow::User(_)));
            match row {
                Some(row) => self.rows.insert(key.into(), Arc::new(row)),
                None => self.rows.remove(&*key),
            };
        }
        self
    }

    pub fn get(&self, key: &str) -> Option<&AccountRow> {
        self.rows.get(key).map(|row| &**row)
    }

    pub fn user(&self, name: &str) -> Option<&StoredUser> {
        if let AccountRow::User(it) = self.get(&format!("user/{name}"))? { Some(it) } else { None }
    }

    pub fn group(&self, name: &str) -> Option<&StoredGroup> {
        if let AccountRow::Group(it) = self.get(&format!("group/{name}"))? {
            Some(it)
        } else {
            None
        }
    }

    pub fn home(&self, name: &str) -> Option<&Home> {
        if let AccountRow::Home(it) = self.get(&format!("home/{name}"))? { Some(it) } else { None }
    }

    pub fn users(&self) -> impl Iterator<Item = &StoredUser> {
        rows!(self, "user/", AccountRow::User(it) => it)
    }

    pub fn groups(&self) -> impl Iterator<Item = &StoredGroup> {
        rows!(self, "group/", AccountRow::Group(it) => it)
    }

    pub fn tokens(&self) -> impl Iterator<Item = &AppToken> {
        rows!(self, "token/", AccountRow::Token(it) => it)
    }

    pub fn tokens_of(&self, owner: &Person) -> impl Iterator<Item = &AppToken> {
        self.tokens().filter(move |token| token.owner == *owner)
    }

    /// Each share with colleagues, by its id.
    pub fn received(&self) -> impl Iterator<Item = (Uuid, &Recipient)> {
        rows!(self, "received/", AccountRow::Received { share, recipient, .. } => (*share, recipient))
    }

    pub fn hooks(&self) -> impl Iterator<Item = &Hook> {
        rows!(self, "hook/", AccountRow::Hook(it) => it)
    }

    /// Each row of a provider's user who was deleted, with the time of that.
    pub fn former(&self) -> impl Iterator<Item = (&AccountRow, Millis)> {
        rows!(self, "former/", row @ AccountRow::Former { time, .. } => (row, *time))
    }

    pub fn departures(&self) -> impl Iterator<Item = &Departure> {
        rows!(self, "departure/", AccountRow::Departure(it) => it)
    }

    fn starting_with(&self, prefix: &'static str) -> impl Iterator<Item = &AccountRow> {
        let rows = self.rows.range::<str, _>((Bound::Included(prefix), Bound::Unbounded));
        rows.take_while(move |(key, _)| key.starts_with(prefix)).map(|(_, row)| &**row)
    }
}

pub(super) fn put(row: AccountRow) -> AccountUpdate {
    (row.key(), Some(row))
}

pub(super) fn remove(row: &AccountRow) -> AccountUpdate {
    (row.key(), None)
}

pub(super) fn remove_token(token: &AppToken) -> AccountUpdate {
    (AccountRow::token_key(token.id), None)
}
