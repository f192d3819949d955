//! A rewind, as far as it has come.

use serde::{Deserialize, Serialize};
use uuid::Uuid;

use super::{Millis, shard};
use crate::{
    Path,
    api::{Rewind, Scope},
    store::{Key, Section},
};

/// A row of the third shard's `Rewinds`, named by its id.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct StoredRewind {
    pub rewind: Rewind,
    /// The one that it began. What was written in that or a later one is left alone.
    pub era: u64,
    /// Where its user may write.
    pub scope: Scope,
    /// The id of the token that its user came by.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub token: Option<Uuid>,
    pub phase: RewindPhase,
    /// The last name that the phase has begun with, from the rewound folder on.
    pub after: Path,
    /// Changes when another replica takes over.
    pub runner: Uuid,
    /// When its runner counts as silent, or when it is dropped after its end.
    pub due: Millis,
    /// The row of the same shard's `Work` that comes then.
    pub job: String,
}

/// Each is one walk of the folder.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum RewindPhase {
    /// Brings back folders, and files that were moved, before anything is taken for new.
    #[default]
    MoveBack,
    /// Deletes what is newer, which makes room in quotas.
    Remove,
    Restore,
}

impl StoredRewind {
    pub fn shard() -> Uuid {
        shard(2)
    }

    pub fn key(id: Uuid) -> Key {
        Section::Rewinds.key(id.to_string())
    }
}
