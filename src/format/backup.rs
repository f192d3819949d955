//! The lines of a backup's manifest.

use serde::{Deserialize, Serialize};
use uuid::Uuid;

use super::{Inode, Millis, StoredShare, is_default};
use crate::{
    Path,
    api::{AccountRow, Incarnation, ObjectChecksums},
};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum BackupLine {
    /// The first line. `format` is the store's.
    Begin {
        format: u32,
        id: Uuid,
        time: Millis,
    },
    /// With the roster, it tells the users who made the links from later ones of the same names.
    Keys {
        signing_key: Option<[Uuid; 2]>,
        has_roster: bool,
    },
    Roster(Uuid, Incarnation),
    Link(Box<StoredShare>),
    Account(Box<AccountRow>),
    /// The store has had users, and so is never served open.
    HasUsers {},
    /// It comes before all that is in it. Its inode has no report.
    Folder {
        path: Path,
        inode: Box<Inode>,
    },
    File(Box<BackupFile>),
    /// The server could not tell what was there.
    Damaged {
        path: Path,
    },
    /// The last line. `sha256` is of all the lines before it.
    End {
        files: u64,
        directories: u64,
        bytes: u64,
        #[serde(with = "hex::serde::no_prefix")]
        sha256: [u8; 32],
    },
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct BackupFile {
    pub path: Path,
    pub size: u64,
    #[serde(with = "hex::serde::no_prefix")]
    pub sha256: [u8; 32],
    #[serde(default, skip_serializing_if = "is_default")]
    pub has_legacy_checksums: bool,
    #[serde(default, skip_serializing_if = "is_default")]
    pub object_checksums: Option<Box<ObjectChecksums>>,
    /// The id of its folder.
    pub directory: Uuid,
    /// Without its content.
    pub inode: Inode,
}
