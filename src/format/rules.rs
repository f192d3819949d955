//! Folders' rules, and the index of the folders that have any.

use std::time::Duration;

use serde::{Deserialize, Serialize};
use uuid::Uuid;

use super::{Millis, is_default, shard};
use crate::{
    Path, Rules,
    store::{Key, Section},
};

/// In a folder's inode.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct StoredRules {
    #[serde(skip_serializing_if = "is_default")]
    pub quota_bytes: Option<u64>,
    #[serde(skip_serializing_if = "is_default")]
    pub quota_files: Option<u64>,
    #[serde(skip_serializing_if = "is_default")]
    pub expire_after: Option<Millis>,
    #[serde(skip_serializing_if = "is_default")]
    pub keep: Option<Millis>,
    /// Counts the changes of `keep`, each of which is applied once to the history below.
    #[serde(skip_serializing_if = "is_default")]
    pub keep_changes: u64,
}

impl StoredRules {
    pub fn has_quota(&self) -> bool {
        self.quota_bytes.or(self.quota_files).is_some()
    }
}

impl From<StoredRules> for Rules {
    fn from(stored: StoredRules) -> Self {
        Self {
            quota_bytes: stored.quota_bytes,
            quota_files: stored.quota_files,
            expire_after: stored.expire_after.map(Duration::from_millis),
            keep: stored.keep.map(Duration::from_millis),
        }
    }
}

/// A row of `Rules`, named by the id of a folder that may have rules. Its inode says which.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct RuledFolder {
    /// The row of the same shard's `Work` that applies them next.
    pub job: String,
    /// The `keep_changes` that have been applied.
    pub keep_changes: u64,
    /// As last seen, for while the folder is in the trash.
    pub expire_after: Option<Millis>,
    /// A round that ran out of time goes on after this path, which starts at the folder.
    pub after: Option<Path>,
    /// When the next round is due, as far as the unfinished one can tell.
    pub next: Option<Millis>,
}

impl RuledFolder {
    pub fn shard() -> Uuid {
        shard(1)
    }

    pub fn key(folder: Uuid) -> Key {
        Section::Rules.key(folder.to_string())
    }
}
