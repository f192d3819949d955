//! The header of a partition, which every commit rewrites.

use std::collections::{BTreeMap, VecDeque};

use serde::{Deserialize, Serialize};
use uuid::Uuid;

use super::{
    AccountsHeader, ContentRecord, DateRanges, DirectoryHeader, EraPin, FeedHeader, Millis, Report,
    Rollup, RosterHeader, Seal, Seconds, decode, is_default,
};
use crate::{
    Error, Result, Tree,
    store::{ReadLevel, RetryingStore, Section},
};

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct Header {
    /// Of every section but the journal.
    #[serde(rename = "tallies", skip_serializing_if = "is_default")]
    pub row_counts: BTreeMap<Section, RowCount>,
    #[serde(skip_serializing_if = "is_default")]
    pub journal: JournalSpan,
    /// The job that will bring a sweeper here. There is one whenever anything is left to do.
    #[serde(skip_serializing_if = "is_default")]
    pub visit: Option<NextVisit>,
    #[serde(skip_serializing_if = "is_default")]
    pub directory: DirectoryHeader,
    #[serde(skip_serializing_if = "is_default")]
    pub namespace: Namespace,
    #[serde(rename = "content", skip_serializing_if = "is_default")]
    pub record: Option<ContentRecord>,
    /// Content that dies keeps its chunks until then, for a running download.
    #[serde(skip_serializing_if = "is_default")]
    pub download_lease: Millis,
    #[serde(skip_serializing_if = "is_default")]
    pub feed: FeedHeader,
    /// In the first shard, once anything had to be signed.
    #[serde(skip_serializing_if = "is_default")]
    pub signing_key: Option<[Uuid; 2]>,
    #[serde(skip_serializing_if = "is_default")]
    pub roster: RosterHeader,
    #[serde(skip_serializing_if = "is_default")]
    pub accounts: AccountsHeader,
    /// In a shard, counts the times that a session was ended early.
    #[serde(skip_serializing_if = "is_default")]
    pub sign_outs: u64,
}

impl Header {
    /// `None` if the partition is missing.
    pub async fn read(
        store: &RetryingStore,
        partition: Uuid,
        level: ReadLevel,
    ) -> Result<Option<Self>> {
        store.read(partition, &[], level).await?.map(|found| decode(&found.header)).transpose()
    }

    pub fn is_purging(&self) -> bool {
        matches!(self.directory.seal, Some(Seal::Purging { .. }))
    }

    pub fn rows(&self, section: Section) -> u64 {
        self.row_counts.get(&section).map_or(0, |count| count.rows)
    }

    /// A directory's totals, as they are now.
    pub fn report(&self) -> Report {
        let DirectoryHeader { files, directories, bytes, .. } = self.directory;
        let Rollup { serial, tag, touched, below, folders, versions } = self.directory.rollup;
        let own = Tree { files, directories, bytes, history_bytes: 0 };
        let is_partial = folders < directories || versions < self.rows(Section::Past);
        let tree = own.combined(below, u64::saturating_add);
        let has_history = self.rows(Section::History) > 0;
        Report { serial, tag, tree, touched, is_partial, has_history }
    }

    /// Keeps the counts in step with the write of one row.
    pub fn count_write(&mut self, section: Section, existed: bool, exists: bool) {
        if section != Section::Journal && existed != exists {
            let count = self.row_counts.entry(section).or_default();
            count.rows = count.rows.saturating_add_signed(if exists { 1 } else { -1 });
            count.removed += u64::from(existed);
        }
    }

    /// The namespace remembers enough for each change under way to check its folders against the others.
    pub fn forget_old_changes(&mut self) {
        let busy = (self.rows(Section::Claims) as usize).saturating_mul(Namespace::PER_CLAIM);
        self.namespace.recent.truncate(busy.clamp(Namespace::REMEMBERED, Namespace::MOST));
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct RowCount {
    pub rows: u64,
    /// Since the section was last tidied.
    pub removed: u64,
}

/// Journal rows are named by the version that their commit made, and lie in `trimmed + 1..=last`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct JournalSpan {
    pub trimmed: u64,
    pub last: u64,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct NextVisit {
    pub job: Uuid,
    pub due: Millis,
}

/// Which folders were lately moved, deleted, locked or unlocked.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct Namespace {
    /// Counts such changes, one for each folder.
    pub epoch: u64,
    /// The newest first. A fingerprint that two folders share only costs a second look.
    pub(super) recent: VecDeque<u32>,
    /// Modification times that lay in the future when they were set.
    #[serde(default, skip_serializing_if = "is_default")]
    pub ahead: DateRanges,
    /// Until then the store had format 1, in which names kept no date history.
    #[serde(rename = "traced_after", default, skip_serializing_if = "is_default")]
    pub dates_known_after: Option<Seconds>,
    /// Only in a store that `cassdav copy` made, or is making.
    #[serde(default, skip_serializing_if = "is_default")]
    pub origin: Option<Origin>,
    /// Once a copy has taken the store's place: what this partition's fingerprint was until then.
    #[serde(default, skip_serializing_if = "is_default")]
    pub retired: Option<u64>,
    /// Moves on as a backup or a rewind begins. Every write reads it first, so it tells which
    /// came before, whatever the clocks say.
    #[serde(default, skip_serializing_if = "is_default")]
    pub era: u64,
    #[serde(default, skip_serializing_if = "is_default")]
    pub pins: Vec<EraPin>,
    /// The first time whose state is known: that of an upgrade from format 1, or of a restore.
    #[serde(default, skip_serializing_if = "is_default")]
    pub past_known_since: Option<Millis>,
    /// The backup that `cassdav restore` is filling the store from.
    #[serde(default, skip_serializing_if = "is_default")]
    pub restoring: Option<Uuid>,
}

/// What a store is a copy of.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Origin {
    /// The root's ETag, which is random and never changes.
    pub root: u64,
    /// Once the copy is whole, a fingerprint of the state that was copied.
    pub whole: Option<u64>,
}

impl Namespace {
    const REMEMBERED: usize = 64;
    const PER_CLAIM: usize = 8;
    const MOST: usize = 4096;

    pub fn require_whole(&self) -> Result<()> {
        if self.origin.is_some_and(|origin| origin.whole.is_none()) {
            let message = "this store is an unfinished copy; run `cassdav copy` again to finish it";
            return Err(Error::configuration(message));
        }
        if self.restoring.is_some() {
            let message = "this store is partly restored; run `cassdav restore` again to finish it";
            return Err(Error::configuration(message));
        }
        Ok(())
    }

    pub fn require_in_service(&self) -> Result<()> {
        if self.retired.is_some() {
            let message = "this store was retired by `cassdav copy`, so use the copy. To go back \
                           to this one, run `cassdav migrate --reinstate` on it";
            return Err(Error::configuration(message));
        }
        self.require_whole()
    }

    pub fn invalidate(&mut self, folder: Uuid) {
        self.epoch += 1;
        self.recent.push_front(fingerprint(folder));
        self.recent.truncate(Self::MOST);
    }

    /// Whether none of `folders` can have changed since `epoch`.
    pub fn is_unchanged_since(&self, epoch: u64, folders: &[Uuid]) -> bool {
        let changes = self.epoch.saturating_sub(epoch) as usize;
        let is_ours = |&changed: &u32| folders.iter().any(|&id| fingerprint(id) == changed);
        (changes <= self.recent.len() || folders.is_empty())
            && !self.recent.iter().take(changes).any(is_ours)
    }
}

fn fingerprint(id: Uuid) -> u32 {
    id.as_u128() as u32
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_folder_is_valid_only_while_that_is_known() {
        let (ours, other) = (Uuid::from_u128(7), Uuid::from_u128(8));
        let mut header = Header::default();
        header.namespace.invalidate(ours);
        assert!(!header.namespace.is_unchanged_since(0, &[ours]));
        (0..Namespace::REMEMBERED).for_each(|_| header.namespace.invalidate(other));
        header.forget_old_changes();
        assert!(header.namespace.is_unchanged_since(1, &[ours]));
        assert!(!header.namespace.is_unchanged_since(0, &[ours]));
        assert!(header.namespace.is_unchanged_since(0, &[]));
    }
}
