//! The roster, the accounts and browsers' sessions.

use std::collections::VecDeque;

use serde::{Deserialize, Serialize};
use uuid::Uuid;

use super::{SHARDS, shard};
use crate::{
    api::Session,
    store::{Key, Section},
};

/// In the header of the first shard, whose `Roster` rows are incarnations, named by their keys.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct RosterHeader {
    /// Counts changes, so that replicas need to read no rows while there are none.
    #[serde(rename = "edition")]
    pub generation: u64,
    #[serde(rename = "founded")]
    pub initialized: bool,
}

/// In the header of the partition whose `Accounts` rows are `AccountRow`s.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct AccountsHeader {
    /// Counts changes, one for each row.
    pub generation: u64,
    /// The names of the last rows to change, the newest first.
    pub recent: VecDeque<String>,
    /// It stays set, so that removing the last user does not lay the store open.
    pub has_users: bool,
}

/// A row of a shard's `Sessions`, named by the user's key. It is never empty.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct UserSessions {
    /// The oldest first.
    pub sessions: Vec<Session>,
    /// The row of the same shard's `Work` that comes when the first of them expires.
    pub job: Option<String>,
}

impl UserSessions {
    pub fn shard(user: Uuid) -> Uuid {
        shard(user.as_bytes()[15] % SHARDS)
    }

    pub fn key(user: Uuid) -> Key {
        Section::Sessions.key(user.to_string())
    }
}
