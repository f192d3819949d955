//! What an administrator sets on a folder: quotas, expiry and retention.

use std::time::Duration;

use async_trait::async_trait;
use serde::{Deserialize, Serialize};

use crate::{Error, ErrorKind, Path, Result};

/// What is set on one folder. Every quota on the way up applies, and of the others the nearest.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Rules {
    /// A limit on [`Tree::bytes`].
    pub quota_bytes: Option<u64>,
    /// A limit on [`Tree::files`].
    pub quota_files: Option<u64>,
    /// Files below are deleted this long after they last changed or arrived.
    pub expire_after: Option<Duration>,
    /// [`Settings::keep`](crate::Settings::keep) for all that lies below.
    pub keep: Option<Duration>,
}

/// A change of a folder's [`Rules`]. `None` leaves a rule alone; `Some(None)` clears it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct RulesPatch {
    /// See [`Rules::quota_bytes`].
    pub quota_bytes: Option<Option<u64>>,
    /// See [`Rules::quota_files`].
    pub quota_files: Option<Option<u64>>,
    /// See [`Rules::expire_after`].
    pub expire_after: Option<Option<Duration>>,
    /// See [`Rules::keep`]. It applies to the history that is there already, too.
    pub keep: Option<Option<Duration>>,
}

impl RulesPatch {
    pub(crate) const CLEAR: Self = Self {
        quota_bytes: Some(None),
        quota_files: Some(None),
        expire_after: Some(None),
        keep: Some(None),
    };

    pub(crate) fn is_empty(&self) -> bool {
        *self == Self::default()
    }

    pub(crate) fn can_remove(&self) -> bool {
        self.expire_after.is_some() || self.keep.is_some()
    }
}

/// Questions about rules. They are set as metadata.
#[async_trait]
pub(crate) trait FolderRules: Send + Sync {
    /// The rules that bind what is below `path`, or the file there. Nothing need have that path.
    async fn rules_in_force(&self, path: &Path) -> Result<RulesInForce>;

    /// Every quota, up to a bound.
    async fn quotas(&self) -> Result<Vec<QuotaUse>>;

    /// What would be removed at once, if the folder's rules were changed so.
    async fn removal(&self, folder: &Path, patch: RulesPatch) -> Result<Removal>;
}

#[derive(Clone, Debug, Default)]
pub(crate) struct RulesInForce {
    /// From the top down.
    pub quotas: Vec<QuotaUse>,
    pub expire_after: Option<Duration>,
    /// A rule's, or else the server's.
    pub keep: Duration,
    /// `None` if they are thinned by time.
    pub keep_versions: Option<usize>,
}

#[derive(Clone, Debug, PartialEq)]
pub(crate) struct QuotaUse {
    pub folder: Path,
    pub bytes: Option<u64>,
    pub files: Option<u64>,
    pub used: Tree,
}

impl QuotaUse {
    pub fn free_bytes(&self) -> Option<u64> {
        self.bytes.map(|limit| limit.saturating_sub(self.used.bytes))
    }

    pub fn free_files(&self) -> Option<u64> {
        self.files.map(|limit| limit.saturating_sub(self.used.files))
    }

    /// Fails unless there is room for so much more.
    pub fn require_room(&self, bytes: u64, files: u64) -> Result<()> {
        let (unit, limit, used, more) = match (self.bytes, self.files) {
            (Some(limit), _) if self.free_bytes() < Some(bytes) => {
                ("bytes", limit, self.used.bytes, bytes)
            }
            (_, Some(limit)) if self.free_files() < Some(files) => {
                ("files", limit, self.used.files, files)
            }
            _ => return Ok(()),
        };
        let folder = &self.folder;
        let message = format!(
            "{folder} has a quota of {limit} {unit} and holds {used}, which leaves no room for \
             {more} more; nothing was changed"
        );
        Err(Error::new(ErrorKind::QuotaExceeded, message).about(folder, true))
    }
}

/// What is past its time.
#[derive(Clone, Copy, Debug, Default, PartialEq, serde::Serialize)]
pub(crate) struct Removal {
    /// These go to the trash.
    pub files: u64,
    pub bytes: u64,
    /// These go for good.
    pub versions: u64,
    pub history_bytes: u64,
}

/// The running totals of everything below a folder.
// Its JSON is part of the store's format.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Tree {
    /// The number of files.
    pub files: u64,
    /// The number of folders, not counting this one.
    pub directories: u64,
    /// The files' sizes, added up.
    pub bytes: u64,
    /// The sizes of the earlier versions and the deleted entries that are kept.
    pub history_bytes: u64,
}

impl Tree {
    /// Adds or subtracts each total.
    pub(crate) fn combined(self, other: Self, apply: fn(u64, u64) -> u64) -> Self {
        Self {
            files: apply(self.files, other.files),
            directories: apply(self.directories, other.directories),
            bytes: apply(self.bytes, other.bytes),
            history_bytes: apply(self.history_bytes, other.history_bytes),
        }
    }
}
