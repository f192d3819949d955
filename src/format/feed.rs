//! The shards of the change feed. A shard's `Journal` holds batches, each named by
//! the offset at which it ends. Older ones lie in segments, which the shard's `Segments` lists by
//! their ends.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use uuid::Uuid;

use super::{Millis, is_default};
use crate::{
    Path,
    api::{ChangeKind, Event, FEED_SHARDS},
};

pub(crate) fn feed_shard(number: usize) -> Uuid {
    Uuid::from_u128(0x300 + number as u128)
}

/// Whether it is a shard of the feed or a segment, whose `Journal` holds batches and no receipts.
pub(crate) fn is_of_feed(id: Uuid) -> bool {
    (0..FEED_SHARDS).map(feed_shard).any(|shard| shard == id) || id.as_u64_pair().0 == SEGMENTS
}

/// The upper half of each segment's id.
const SEGMENTS: u64 = 0x300;

/// A feed shard's part of the header.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct FeedHeader {
    /// That of the last batch. Random from the first commit on, and zero before it.
    pub tag: u64,
    #[serde(rename = "sessions")]
    pub producers: BTreeMap<u64, Producer>,
    /// The segment that is being filled.
    #[serde(skip_serializing_if = "is_default")]
    pub open: Option<Segment>,
    /// The ends of the last segment that was sealed, and of the last that was dropped with all before it.
    #[serde(skip_serializing_if = "is_default")]
    pub sealed: u64,
    #[serde(skip_serializing_if = "is_default")]
    pub dropped: u64,
    /// When the first of the sealed segments expires.
    #[serde(skip_serializing_if = "is_default")]
    pub next_expiry: Option<Millis>,
    /// Goes into clients' cursors, and up with each copy of the store, so that no copy takes them.
    #[serde(skip_serializing_if = "is_default")]
    pub copies: u64,
}

/// A run of one shard's batches, which are archived and dropped together.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct Segment {
    /// The offset before its first batch.
    pub start: u64,
    /// That of its last batch.
    pub tag: u64,
    /// Of its earliest event and its latest.
    pub times: Option<(Millis, Millis)>,
    /// It is sealed then, however little it holds.
    pub closes: Millis,
    pub expires: Millis,
}

impl Segment {
    pub fn partition(&self) -> Uuid {
        Uuid::from_u64_pair(SEGMENTS, self.tag)
    }
}

/// A process that numbers its commits and announces them itself. It takes a new id whenever it
/// loses track of one.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Producer {
    /// Each commit up to this number is in the feed, or never happened.
    pub through: u64,
    /// Later commits may exist, so its falling silent calls for a rescue.
    pub open: bool,
    /// Goes up while it lives.
    #[serde(rename = "beats")]
    pub heartbeats: u64,
    /// The directories that it wrote to have jobs that are due by about then.
    pub visits_by: Millis,
}

impl Producer {
    pub fn shard(id: u64) -> usize {
        (id % FEED_SHARDS as u64) as usize
    }
}

/// Which commit of which producer a receipt is.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Sequence {
    #[serde(rename = "session")]
    pub producer: u64,
    pub number: u64,
}

/// A name in a directory, as it is spelled. The root's is empty.
pub(crate) type ChangedName = (String, ChangeKind);

pub(crate) type ChangedFolders = Vec<(Path, Vec<ChangedName>)>;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct FeedBatch {
    /// The tag of the batch before it.
    pub follows: u64,
    pub tag: u64,
    pub folders: ChangedFolders,
    #[serde(default, skip_serializing_if = "is_default")]
    pub events: Vec<Event>,
    /// When it was added.
    #[serde(default, skip_serializing_if = "is_default")]
    pub time: Millis,
    /// One of format 1 has none, and goes with its segment.
    #[serde(default, skip_serializing_if = "is_default")]
    pub expires: Option<Millis>,
}

impl FeedBatch {
    pub fn has_expired(&self, now: Millis) -> bool {
        self.expires.is_some_and(|expires| expires <= now)
    }
}
