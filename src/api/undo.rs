//! Undoing changes: what the protocols need beyond `FileService`.

use std::time::SystemTime;

use async_trait::async_trait;
use serde::{Deserialize, Serialize};
use uuid::Uuid;

use super::{Conditions, Path, Result, Version, Written};

#[async_trait]
pub(crate) trait Undo: Send + Sync {
    /// As `versions`, with those of the unrelated files that had the name before.
    async fn history(&self, path: &Path) -> Result<Vec<Version>>;

    /// Brings a version back under another name. The conditions are on that name.
    async fn restore_to(
        &self,
        path: &Path,
        version: &str,
        to: &Path,
        conditions: Conditions,
    ) -> Result<Written>;

    /// Purges all that was deleted or replaced below a folder.
    async fn empty_trash(&self, path: &Path, conditions: Conditions) -> Result<()>;

    async fn timeline(&self, path: &Path) -> Result<Timeline>;

    /// Starts to put a folder back to a time. Any replica carries on if this one dies.
    async fn rewind(&self, path: &Path, options: RewindOptions) -> Result<Rewind>;

    /// A rewind as far as it has come, until a day after its end.
    async fn rewind_job(&self, id: Uuid) -> Result<Option<Rewind>>;
}

/// When entries below a folder were replaced, changed, moved or deleted.
pub(crate) struct Timeline {
    /// The first time at which the folder can be seen.
    pub since: SystemTime,
    /// The oldest first.
    pub changes: Vec<TimedChange>,
    /// There were too many to read them all.
    pub is_partial: bool,
}

pub(crate) struct TimedChange {
    pub time: SystemTime,
    pub reason: super::Reason,
    pub by: Option<String>,
}

pub(crate) struct RewindOptions {
    pub to: SystemTime,
    /// Only count.
    pub dry_run: bool,
    pub conditions: Conditions,
}

/// Its JSON, and that of its parts, is part of the store's format.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct Rewind {
    pub id: Uuid,
    pub path: Path,
    /// In milliseconds since the Unix epoch.
    pub to: u64,
    /// The last time before it changed anything. A rewind to that undoes it.
    pub began: u64,
    pub dry_run: bool,
    pub user: Option<String>,
    pub state: RewindState,
    pub restored: u64,
    pub removed: u64,
    pub missing: u64,
    /// The first of those that are missing. The log has them all.
    pub misses: Vec<Miss>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum RewindState {
    #[default]
    Running,
    Done,
    Failed(String),
}

/// A path that a rewind could not make exactly what it was.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Miss {
    pub path: Path,
    pub reason: MissReason,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum MissReason {
    Locked,
    Quota,
    Changed,
    Inexact,
    Lost,
    Damaged,
}

impl MissReason {
    pub fn explain(self) -> &'static str {
        match self {
            Self::Locked => "it is locked, and was left alone",
            Self::Quota => "a quota has no room for it",
            Self::Changed => "it was written after the rewind began, and was left alone",
            Self::Inexact => "its state at that time is not kept, so it has the one before",
            Self::Lost => "its history does not reach back to that time",
            Self::Damaged => "its record is damaged; run `cassdav fsck`",
        }
    }
}
