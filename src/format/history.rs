//! The history of a name: each state that it has had, with the span in which it stood.

use serde::{Deserialize, Serialize};
use uuid::Uuid;

use super::{Millis, Resource, is_default, sortable};
use crate::store::{Key, Section};

/// When a change happened: the server's time, and the namespace's era. Neither goes backwards in a
/// directory, and a transaction has one stamp in all of its directories.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct Stamp {
    #[serde(rename = "at")]
    pub time: Millis,
    #[serde(default, skip_serializing_if = "is_default")]
    pub era: u64,
}

impl Stamp {
    /// The least that is before neither.
    pub fn join(self, other: Self) -> Self {
        Self { time: self.time.max(other.time), era: self.era.max(other.era) }
    }
}

/// Keeps all that stood when an era began, for a backup.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct EraPin {
    pub era: u64,
    /// In case its holder dies. It counts until a commit removes it.
    pub until: Millis,
}

/// A row of `History`, named as the entry's row is. It is never the default.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct History {
    /// The oldest first.
    #[serde(rename = "kept")]
    pub versions: Vec<VersionRef>,
    /// The time in this name's `Expiry` row, or zero if nothing here expires.
    pub filed: Millis,
    /// The oldest first.
    #[serde(default, skip_serializing_if = "is_default")]
    pub gaps: Vec<Gap>,
    /// The folder that has the name has history in it. So a walk of the history reads no entries.
    #[serde(default, skip_serializing_if = "is_default")]
    pub below: bool,
}

impl History {
    pub fn first_expiry(&self) -> Option<Millis> {
        let of_gaps = self.gaps.iter().map(|gap| gap.expires);
        self.versions.iter().map(|version| version.expires).chain(of_gaps).min()
    }
}

/// A span in which the name had states that are not kept.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Gap {
    pub since: Millis,
    pub until: Millis,
    pub expires: Millis,
}

/// One earlier version. Its inode is the `Past` row named by `id`.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct VersionRef {
    pub id: Uuid,
    pub retired: Millis,
    pub expires: Millis,
    pub deleted: bool,
    /// Nothing for a folder that lives on.
    #[serde(rename = "held")]
    pub resource: Resource,
    /// What it adds to the history's bytes. `None` from format 1, until it has been counted.
    #[serde(default, skip_serializing_if = "is_default")]
    pub bytes: Option<u64>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub since: Stamp,
    #[serde(default, skip_serializing_if = "is_default")]
    pub retired_era: u64,
    #[serde(default, skip_serializing_if = "is_default")]
    pub retired_by: Option<String>,
    /// Of the file whose version it is. Nil from format 1, where it was the name's.
    #[serde(default, skip_serializing_if = "is_default")]
    pub lineage: Uuid,
    /// As its inode has it.
    #[serde(default, skip_serializing_if = "is_default")]
    pub previous: Option<Box<PreviousName>>,
    /// Such a version is in no trash, since nothing was lost when it ended.
    #[serde(default, skip_serializing_if = "is_default")]
    pub lives_on: Option<LivesOn>,
    /// It expires early, and the directory's past counts as whole without it.
    #[serde(default, skip_serializing_if = "is_default")]
    pub is_brief: bool,
    #[serde(default, skip_serializing_if = "is_default")]
    pub marker: DeleteMarker,
}

/// The delete marker that S3 shows just after a version.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum DeleteMarker {
    /// It has one if it was deleted.
    #[default]
    Own,
    Removed,
    /// That of the next version, which has been purged.
    Inherited(u64),
}

impl VersionRef {
    pub fn key(&self) -> Key {
        Section::Past.key(self.id.to_string())
    }

    pub fn until(&self) -> Stamp {
        Stamp { time: self.retired, era: self.retired_era }
    }

    pub fn is_in_trash(&self) -> bool {
        self.lives_on.is_none()
    }

    /// What callers name it by. A restore changes that, so that it cannot be repeated.
    pub fn handle(&self) -> Uuid {
        if self.is_in_trash() { self.id } else { Uuid::from_u128(!self.id.as_u128()) }
    }

    /// The directory of a folder in the trash.
    pub fn directory(&self) -> Option<Uuid> {
        if let Resource::Directory(id) = self.resource { Some(id) } else { None }
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum LivesOn {
    Moved(DentryRef),
    /// It was appended to, was filled after being empty, or got other metadata.
    Amended,
    Restored,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct DentryRef {
    pub directory: Uuid,
    /// That of the row.
    pub name: String,
}

/// Where an inode was before its last move. Its earlier versions are there.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct PreviousName {
    pub dentry: DentryRef,
    /// The one that it had there.
    pub lineage: Uuid,
    /// `None` until the move takes effect.
    pub left: Option<Millis>,
}

/// Where a directory's folder once was. The past of that place needs the directory until `expires`.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct FormerPlace {
    pub dentry: DentryRef,
    pub since: Stamp,
    pub until: Stamp,
    pub expires: Millis,
}

/// Travels with a change, so that whoever finishes it keeps what its author meant to keep.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct Retention {
    pub span: Millis,
    /// `usize::MAX` thins them by time.
    pub versions: usize,
    #[serde(default, skip_serializing_if = "is_default")]
    pub author: Option<String>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub is_brief: bool,
}

/// An empty row that tells the sweeper when to look at a name's history, or at an upload.
pub(crate) fn expiry_key(time: Millis, name: &str) -> Key {
    Section::Expiry.key(sortable(time) + name)
}
