//! Something wrong, and what would fix it.

use uuid::Uuid;

use super::report::Kind;
use crate::{
    format::{FollowUp, Header, Piece, Reference, Task},
    store::Key,
};

pub(super) const MAX_LISTED: usize = 10_000;

#[derive(Debug)]
pub(super) struct Finding {
    pub kind: Kind,
    pub location: SeenAt,
    pub detail: String,
    pub fix: Option<Fix>,
    /// It may be harmless, and only a write could tell.
    pub is_doubt: bool,
}

/// Where something was seen. A repair there commits only on that version.
#[derive(Clone, Debug, Default)]
pub(super) struct SeenAt {
    pub partition: Uuid,
    pub version: u64,
    /// Of the entry that is affected, if the partition is a directory.
    pub name: Option<String>,
}

impl SeenAt {
    pub fn named(&self, name: &str) -> Self {
        Self { name: Some(name.to_owned()), ..*self }
    }

    pub fn finding(&self, kind: Kind, detail: impl Into<String>) -> Finding {
        Finding { kind, location: self.clone(), detail: detail.into(), fix: None, is_doubt: false }
    }
}

impl Finding {
    pub fn fix(self, fix: impl Into<Option<Fix>>) -> Self {
        Self { fix: fix.into(), ..self }
    }
}

#[derive(Debug)]
pub(super) enum Fix {
    /// Takes again a reference that a file relies on.
    RetakeReference(Reference),
    /// Makes again the record of this extent.
    RebuildRecord(Piece),
    Recount(Box<Header>),
    /// Moves a row's value to a file in /lost+found.
    Quarantine(Key),
    AddExpiry(Key),
    RemoveExpiry(Key),
    /// Adds a job that brings a sweeper.
    ScheduleVisit,
    /// Has a sweeper push the directory's report, with a serial above this one.
    Push(u64),
    /// Tells the directory its parent and its name, and has its report pushed there.
    SetBackref(Uuid, String),
    /// Adds a receipt that has a sweeper do this.
    AddFollowUp(FollowUp),
    /// Adds a job to this shard.
    AddJob(Task),
    /// Has the name's history say whether its folder has history in it.
    MarkBelow(bool),
    /// Drops this version from the name's history, and releases nothing.
    DropVersion(Uuid),
    /// Removes the name's dentry, a folder's, and releases nothing.
    RemoveDentry,
    /// Points the name's dentry at a new, empty directory.
    ReplaceDirectory,
    /// Gives the name's dentry, or else the record, a reference of its own in place of this one.
    SplitReference(Reference),
    /// Gives the name's dentry, a file's, an id of its own.
    AssignNewId,
    AdoptDirectory,
    AdoptReference(Uuid),
    /// The partition's id is that of an extent with at most this many chunks.
    AdoptExtent(u32),
    /// Completes the removal of a partition.
    FinishErasure,
}

/// A list with a bound.
#[derive(Default)]
pub(super) struct Findings {
    pub listed: Vec<Finding>,
    pub unlisted: u64,
}

impl Findings {
    pub fn push(&mut self, finding: Finding) {
        if self.listed.len() < MAX_LISTED {
            self.listed.push(finding);
        } else {
            self.unlisted += 1;
        }
    }

    pub fn append(&mut self, other: Self) {
        self.unlisted += other.unlisted;
        other.listed.into_iter().for_each(|finding| self.push(finding));
    }
}
