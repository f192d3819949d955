//! Records of work that is under way or still to do.

use serde::{Deserialize, Serialize};
use uuid::Uuid;

use super::{
    ChangedName, ClaimRef, DentryRef, FormerPlace, LOCK_SHARDS, Millis, PreviousName, Reference,
    Resource, SHARDS, Sequence, Stamp, is_default, shard, sortable,
};
use crate::{
    Path,
    api::{Event, Scope, Share},
    store::{Key, Section},
};

/// A row of `Claims`: work under way, committed before its first step.
///
/// It is the fence. The commit that completes the work needs the claim open, and whoever cleans
/// up revokes it first. Both are commits to one partition, so only one of them happens.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Claim {
    /// When its owner last showed life.
    pub renewed: Millis,
    pub state: ClaimState,
    pub purpose: Purpose,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum ClaimState {
    Open,
    Revoked,
    /// Only a transaction's claim outlives its decision: until its intents are resolved.
    Decided {
        epoch: u64,
        #[serde(default, skip_serializing_if = "is_default")]
        stamp: Stamp,
    },
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Purpose {
    /// An upload of the extent with the claim's id. It writes no chunk from this number on.
    Extent { chunks: u32 },
    /// Copies of files, which take these references.
    References(Vec<Reference>),
    /// The record with the claim's id, which joins parts by these references.
    Join(Vec<Reference>),
    /// A copy of a folder, built in the directory with the claim's id, to which no path leads.
    Tree,
    #[serde(rename = "joint")]
    Txn(Txn),
}

/// A transaction: a change to several partitions that one commit decides.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct Txn {
    /// Each directory and name that may have an intent of it.
    #[serde(rename = "marked")]
    pub intents: Vec<(Uuid, String)>,
    /// The directory that it keeps empty.
    pub sealed: Option<Uuid>,
    /// The directory that it moves, with its new parent and name.
    pub moved: Option<(Uuid, Uuid, String)>,
    /// Where that one was. It ends with the decision's stamp.
    #[serde(default, skip_serializing_if = "is_default")]
    pub moved_from: Option<FormerPlace>,
}

/// A row of `Journal`.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct Receipt {
    /// Tells a writer who got no answer whether this version is its own.
    pub commit: Uuid,
    pub at: Millis,
    /// Done once the grace period has passed, before the row is trimmed.
    #[serde(default, skip_serializing_if = "is_default")]
    pub follow_ups: Vec<FollowUp>,
    /// In the change feed before the row is trimmed.
    #[serde(default, skip_serializing_if = "is_default")]
    pub changed: Vec<ChangedName>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub events: Vec<Event>,
    /// Tells whether its producer has seen to that.
    #[serde(rename = "stamp", default, skip_serializing_if = "is_default")]
    pub sequence: Option<Sequence>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum FollowUp {
    Release(Resource),
    /// A release that waits for no download.
    Purge(Resource),
    /// See that this intent is gone.
    #[serde(rename = "settle")]
    ResolveIntent {
        name: String,
        #[serde(rename = "ticket")]
        claim_ref: ClaimRef,
    },
    /// Push this directory's report, which it may have changed before it got its dentry here.
    Push(Uuid),
    /// Have this folder's rules applied, since they have changed.
    ApplyRules(Uuid),
    /// A user's purge of this directory, who may erase the past only in the scope.
    PurgeWithin(Uuid, Scope),
    /// Erase what a purged entry has left under its earlier names in the scope.
    PurgePrevious(PreviousName, Scope),
    /// Have the share links of a lineage lead to this name, whose file has the other one.
    Relink {
        from: Uuid,
        to: Uuid,
        name: String,
    },
}

impl FollowUp {
    pub fn purge(resource: Resource, scope: &Scope) -> Self {
        match resource {
            Resource::Directory(id) if !scope.is_everywhere() => {
                Self::PurgeWithin(id, scope.clone())
            }
            _ => Self::Purge(resource),
        }
    }

    /// The directory that it pushes.
    pub fn pushed(&self) -> Option<Uuid> {
        if let Self::Push(directory) = *self { Some(directory) } else { None }
    }
}

pub(crate) fn journal_key(version: u64) -> Key {
    Section::Journal.key(sortable(version))
}

/// A row of a shard's `Work`, named by when it is due and by its id.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Job {
    pub id: Uuid,
    pub task: Task,
    /// The sweep during which it was filed, which leaves it to the next one.
    pub sweep: Uuid,
    /// Until then other sweepers leave it alone. That only saves effort: jobs are safe to repeat.
    #[serde(default, skip_serializing_if = "is_default")]
    pub leased_until: Millis,
}

impl Job {
    pub fn key(&self, due: Millis) -> Key {
        Section::Work.key(format!("{}{}", sortable(due), self.id))
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Task {
    Visit(Uuid),
    /// Erases these partitions, which were seen to hold nothing. An erasure that was cut short
    /// can hide a partition, and only this job shows that it is safe to repeat.
    Erase(Vec<Uuid>),
    /// The rest of a long chain of appends, or content that a download was still reading.
    Release(Reference),
    /// Drops this row of the same shard's `Locks`, if it has expired.
    ExpireHint(String),
    /// Drops this link, if it has expired.
    ExpireShare(Uuid),
    /// Drops those of this user's sessions that have expired.
    ExpireSessions(Uuid),
    /// Removes what this folder's rules have no more time for.
    ApplyRules(Uuid),
    /// Purges a directory that was kept for the past of a place where it once was.
    ReleaseDirectory(Uuid),
    /// Carries on with this rewind if its replica is silent, or drops it some time after its end.
    Rewind(Uuid),
    /// Records the event of a change to a shard, whose commits have no receipts.
    Record(Box<Event>),
}

/// A row of a shard's `Locks`: there may be a lock at `root`. It is written before the lock is.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct LockHint {
    pub root: Path,
    pub expires: Millis,
}

impl LockHint {
    const MAX_PREFIX_BYTES: usize = 50_000;

    pub fn shard(token: Uuid) -> Uuid {
        shard(token.as_bytes()[15] % LOCK_SHARDS)
    }

    pub fn key(root: &Path, token: Uuid) -> Key {
        Section::Locks.key(format!("{}\u{1}{token}", Self::prefix(root)))
    }

    /// Begins the name of every hint at or below `root`. A row's name has a limit, and a path none.
    pub fn prefix(root: &Path) -> String {
        let mut prefix: String = root.segments().iter().flat_map(|it| [it.key(), "/"]).collect();
        prefix.truncate(prefix.floor_char_boundary(Self::MAX_PREFIX_BYTES));
        prefix
    }

    /// What the name of a damaged row says.
    pub fn from_row_name(row: &str) -> Option<Self> {
        let root = Path::stored(row.split_once('\u{1}')?.0).ok()?;
        Some(Self { root, expires: Millis::MAX })
    }
}

/// A row of a shard's `Shares`, named by the link's id.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct StoredShare {
    pub share: Share,
    /// The row of the same shard's `Work` that drops it, if it expires.
    pub job: Option<String>,
    /// Where a shared file was last moved to, or was when it was shared.
    #[serde(default, skip_serializing_if = "is_default")]
    pub dentry: Option<DentryRef>,
}

impl StoredShare {
    pub fn shard(id: Uuid) -> Uuid {
        shard(id.as_bytes()[15] % SHARDS)
    }

    pub fn key(id: Uuid) -> Key {
        Section::Shares.key(id.to_string())
    }

    pub fn has_expired(&self, now: Millis) -> bool {
        self.share.expires.is_some_and(|expires| expires <= now)
    }
}
