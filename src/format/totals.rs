//! What a directory knows of all that lies below it, and how it tells its parent.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use uuid::Uuid;

use super::{ACCOUNTS, Millis, NAMESPACE, Timestamp, is_default, is_upload_directory};
use crate::Tree;

/// Whether a partition that has dentries is a folder's.
pub(crate) fn has_report(partition: Uuid) -> bool {
    ![NAMESPACE, ACCOUNTS].contains(&partition) && !is_upload_directory(partition)
}

/// A directory's totals at one moment. Its folder's inode keeps the latest that was pushed to it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct Report {
    /// Grows whenever the rest changes, so that an older report never replaces a newer one.
    pub serial: u64,
    /// The sum of a random number for each change below. It is added to the folder's ETag.
    pub tag: u64,
    pub tree: Tree,
    /// When it last gained or lost an entry.
    #[serde(skip_serializing_if = "is_default")]
    pub touched: Option<Timestamp>,
    /// Something below is from format 1, and has not been counted yet.
    #[serde(skip_serializing_if = "is_default")]
    pub is_partial: bool,
    /// Some name in it, or further down, has a history.
    #[serde(skip_serializing_if = "is_default")]
    pub has_history: bool,
}

/// What a directory's header keeps for its report, beside the totals of its direct entries.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct Rollup {
    pub serial: u64,
    pub tag: u64,
    #[serde(skip_serializing_if = "is_default")]
    pub touched: Option<Timestamp>,
    /// The sum of its folders' reports, and the bytes of its own history.
    #[serde(skip_serializing_if = "is_default")]
    pub below: Tree,
    /// How many of its folders have a report that is not partial.
    #[serde(skip_serializing_if = "is_default")]
    pub folders: u64,
    /// How many of its versions have a known size.
    #[serde(skip_serializing_if = "is_default")]
    pub versions: u64,
}

impl Rollup {
    pub fn count_folder(&mut self, report: &Report, apply: fn(u64, u64) -> u64) {
        self.below = self.below.combined(report.tree, apply);
        self.folders = apply(self.folders, u64::from(!report.is_partial));
    }

    pub fn count_version(&mut self, bytes: Option<u64>, apply: fn(u64, u64) -> u64) {
        if let Some(bytes) = bytes {
            self.below.history_bytes = apply(self.below.history_bytes, bytes);
            self.versions = apply(self.versions, 1);
        }
    }
}

/// What counts towards a quota.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct Usage {
    pub bytes: u64,
    pub files: u64,
}

impl Usage {
    pub fn of_file(bytes: u64) -> Self {
        Self { bytes, files: 1 }
    }

    pub fn plus(self, other: Self) -> Self {
        Self {
            bytes: self.bytes.saturating_add(other.bytes),
            files: self.files.saturating_add(other.files),
        }
    }

    /// What it has more of than `other`.
    pub fn beyond(self, other: Self) -> Self {
        Self {
            bytes: self.bytes.saturating_sub(other.bytes),
            files: self.files.saturating_sub(other.files),
        }
    }

    pub fn is_zero(self) -> bool {
        is_default(&self)
    }
}

/// Room in a folder's quota, held from before a write until its push has arrived.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Hold {
    pub usage: Usage,
    /// In case its holder dies.
    pub until: Millis,
}

/// By a random id.
pub(crate) type Holds = BTreeMap<u64, Hold>;
