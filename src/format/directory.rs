//! A directory: its part of the header, and its dentries.

use std::collections::BTreeMap;

use bytes::Bytes;
use serde::{Deserialize, Serialize};
use twox_hash::XxHash3_64;
use uuid::Uuid;

use super::{
    DentryRef, FormerPlace, Holds, Inode, Millis, NameIndex, Retention, Rollup, Stamp,
    VacatedNames, is_default, is_upload_directory,
};
use crate::{
    Error, Result,
    api::Scope,
    store::{Key, QueryColumns, Row, Section},
};

/// A directory's part of the header. The totals are of its direct entries.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct DirectoryHeader {
    /// Known from the first commit on.
    #[serde(rename = "place", skip_serializing_if = "is_default")]
    pub backref: Option<Backref>,
    pub files: u64,
    pub directories: u64,
    pub bytes: u64,
    /// All that the `Inline` section holds, earlier versions included.
    pub inline_bytes: u64,
    #[serde(skip_serializing_if = "is_default")]
    pub seal: Option<Seal>,
    /// Of entries. It decides when an index pays.
    #[serde(skip_serializing_if = "is_default")]
    pub removals: u64,
    #[serde(skip_serializing_if = "is_default")]
    pub index: Option<NameIndex>,
    /// The resumable uploads that are not published, by their maker; the anonymous one has no name.
    #[serde(skip_serializing_if = "is_default")]
    pub unfinished: BTreeMap<String, u64>,
    #[serde(rename = "vacated", skip_serializing_if = "is_default")]
    pub vacated_names: VacatedNames,
    /// The appenders that wait or work, in their order.
    #[serde(rename = "turns", skip_serializing_if = "is_default")]
    pub append_queue: Vec<QueuedAppender>,
    #[serde(skip_serializing_if = "is_default")]
    pub rollup: Rollup,
    /// On this folder's own quota.
    #[serde(skip_serializing_if = "is_default")]
    pub holds: Holds,
    /// How many dentries have an intent. Format 1 counted none.
    #[serde(skip_serializing_if = "is_default")]
    pub intents: u64,
    /// No later change here is stamped before this.
    #[serde(skip_serializing_if = "is_default")]
    pub clock: Stamp,
    /// States that ended by this time may be gone without a trace.
    #[serde(skip_serializing_if = "is_default")]
    pub forgotten_until: Millis,
    /// The oldest first.
    #[serde(skip_serializing_if = "is_default")]
    pub former_places: Vec<FormerPlace>,
}

impl DirectoryHeader {
    const MAX_FORMER_PLACES: usize = 8;

    /// If there are too many, the shortest stay goes, and the next one keeps the directory for it.
    pub fn add_former_place(&mut self, place: FormerPlace) {
        let places = &mut self.former_places;
        if !places.contains(&place) {
            places.insert(places.partition_point(|it| it.until.time <= place.until.time), place);
        }
        if places.len() > Self::MAX_FORMER_PLACES {
            let stay = |&at: &usize| places[at].until.time.saturating_sub(places[at].since.time);
            let at = (0..places.len() - 1).min_by_key(stay).unwrap_or(0);
            let FormerPlace { since, expires, .. } = places.remove(at);
            places[at].expires = places[at].expires.max(expires);
            places[at].since.era = places[at].since.era.min(since.era);
        }
    }

    /// Whether it is a multipart upload's.
    pub fn holds_parts(&self) -> bool {
        self.backref.as_ref().is_some_and(|backref| is_upload_directory(backref.parent))
    }

    /// Keeps the totals in step with a dentry that passes from `old` to `new`.
    pub fn count_replacement(&mut self, old: Option<&Inode>, new: Option<&Inode>) {
        old.into_iter().for_each(|inode| self.count(inode, u64::saturating_sub));
        new.into_iter().for_each(|inode| self.count(inode, u64::saturating_add));
    }

    fn count(&mut self, inode: &Inode, apply: fn(u64, u64) -> u64) {
        self.count_upload(inode, apply);
        let kind = if inode.is_directory() { &mut self.directories } else { &mut self.files };
        *kind = apply(*kind, 1);
        self.bytes = apply(self.bytes, inode.size());
        inode.report.iter().for_each(|report| self.rollup.count_folder(report, apply));
    }

    pub fn count_upload(&mut self, inode: &Inode, apply: impl FnOnce(u64, u64) -> u64) {
        if let Some(upload) = inode.upload.as_ref().filter(|it| it.counted && !it.published) {
            let maker = upload.maker.clone().unwrap_or_default();
            let count = apply(self.unfinished.remove(&maker).unwrap_or(0), 1);
            self.unfinished.extend((count > 0).then_some((maker, count)));
        }
    }

    pub fn first_appender(&self, name: u64) -> Option<QueuedAppender> {
        self.append_queue.iter().copied().find(|appender| appender.name == name)
    }
}

/// An appender's place in the queue for a file.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct QueuedAppender {
    /// A hash, which keeps the header small.
    pub name: u64,
    pub holder: u64,
    /// Changes while its holder works.
    pub renewed: Millis,
    /// Once it is first, all writes to the name wait, and not only appends.
    pub exclusive: bool,
}

impl QueuedAppender {
    pub fn hash_name(key: &str) -> u64 {
        XxHash3_64::oneshot(key.as_bytes())
    }
}

/// Leads from a directory back to its dentry.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Backref {
    pub parent: Uuid,
    pub name: String,
    /// Of the move that put it there, so that an older move finished late changes nothing.
    pub epoch: u64,
}

/// Closes a directory to writes.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Seal {
    /// Keeps it empty for this claim in the namespace, which means to delete it.
    Emptied(Uuid),
    /// No dentry leads to it any more. What it holds is released up to this point.
    Purging {
        section: Section,
        after: Option<String>,
        /// Whether a user purged it, rather than let it expire.
        #[serde(default, skip_serializing_if = "is_default")]
        ends_downloads: bool,
        /// If so, where that user may erase the past.
        #[serde(default, skip_serializing_if = "is_default")]
        scope: Scope,
    },
}

/// A directory entry: a row of `Entries`, named by the composed spelling of the name. It has an
/// inode, an intent or both.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct Dentry {
    #[serde(rename = "node", default, skip_serializing_if = "is_default")]
    pub inode: Option<Inode>,
    #[serde(rename = "mark", default, skip_serializing_if = "is_default")]
    pub intent: Option<Box<Intent>>,
}

impl Dentry {
    /// A name without a row has an empty dentry.
    pub fn of(row: Option<Bytes>) -> Result<Self> {
        row.map_or_else(|| Ok(Self::default()), |row| Self::decode(&row))
    }

    /// An empty dentry is never stored, so such a row must not pass for a free name.
    pub fn decode(row: &[u8]) -> Result<Self> {
        match super::decode(row)? {
            Self { inode: None, intent: None } => {
                Err(Error::corrupt("a stored row is damaged: it has no entry"))
            }
            dentry => Ok(dentry),
        }
    }

    pub fn into_row(self) -> Row {
        let value = super::encode(&self);
        let columns = self.inode.map(|inode| QueryColumns {
            id: inode.id,
            directory: inode.is_directory(),
            size: inode.size(),
            modified_ms: inode.modified,
            owner: inode.owner.unwrap_or_default(),
        });
        Row { value, columns }
    }
}

/// A transaction's write to one dentry. It takes effect when the claim, in another partition, is decided.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Intent {
    #[serde(rename = "ticket")]
    pub claim_ref: ClaimRef,
    /// What the dentry holds from then on. Its inline content is here already.
    pub then: Option<Inode>,
    /// Whether `then` is a new copy, which nothing else holds.
    pub copied: bool,
    /// What becomes of the dentry's present inode.
    #[serde(rename = "fate")]
    pub disposal: Disposal,
    /// Recorded as it takes effect. One intent of a transaction has them.
    #[serde(default, skip_serializing_if = "is_default")]
    pub events: Vec<crate::api::Event>,
}

/// Names a claim.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct ClaimRef {
    pub partition: Uuid,
    pub id: Uuid,
}

impl ClaimRef {
    pub fn key(&self) -> Key {
        Section::Claims.key(self.id.to_string())
    }
}

/// What becomes of an inode that leaves its dentry.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Disposal {
    /// It lives on under this name, with no change that the past should show.
    Stays,
    /// Its content lives on in another inode, with its own copy of any that is inline.
    Leaves,
    Replaced(Retention),
    Deleted(Retention),
    /// It lives on there. A file that is disposed of so has content of its own, or none.
    Moved(Retention, DentryRef),
    /// It lives on under this name, changed. The same holds of its content.
    Amended(Retention),
    /// It goes for good, and the name's history with it.
    Purged,
    /// The same, but what it has left in other places stays unless those are in the scope.
    PurgedWithin(Scope),
}

impl Disposal {
    pub fn purged(scope: Scope) -> Self {
        if scope.is_everywhere() { Self::Purged } else { Self::PurgedWithin(scope) }
    }
}
