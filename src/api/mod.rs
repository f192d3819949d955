//! The contract between the protocols above and the file system below.
//!
//! Start at [`FileService`]. This file has what every part of the contract uses: the error type and
//! the stream of content.

mod accounts;
mod backups;
mod changes;
mod checksums;
mod conditions;
mod entry;
mod error_kind;
mod events;
mod file;
mod hooks;
pub(crate) mod limits;
mod locks;
pub(crate) mod media;
mod objects;
mod options;
mod outline;
mod path;
mod percent;
mod registry;
mod rules;
mod service;
mod share;
mod sorted;
pub(crate) mod time;
mod undo;
mod upload;

use bytes::Bytes;
use futures_util::stream::BoxStream;

pub(crate) use self::{
    accounts::{
        AccountChanges, AccountRow, AccountUpdate, AppToken, Departure, Grant, GrantList, Home,
        Person, ProviderAccount, StoredGroup, StoredUser,
    },
    backups::{BackupPage, Backups},
    changes::{ChangeFeed, ChangedPath, Changes, ChangesOptions, Cursor, FEED_SHARDS, Position},
    checksums::{Algorithm, Checksum, EMPTY_MD5, LegacyChecksums, ObjectChecksums, object_etag},
    conditions::{Actor, Scope, StateList, StateTerm, StateToken, Validator},
    entry::{FolderRole, Lock, Property, PropertyName},
    events::{
        Audit, ChangeKind, Event, EventDocument, EventFilter, EventPage, EventQuery, Op, event_id,
        time_in,
    },
    hooks::{EventRun, Hook, HookState},
    locks::{LockFilter, LockOptions, Locks},
    objects::{
        KeyName, KeyPage, KeyQuery, LIFECYCLE_ATTRIBUTE, OBJECT_ATTRIBUTE_PREFIX, ObjectContent,
        ObjectPart, ObjectVersion, Objects, PastVersion, Pinned, Prune,
    },
    outline::{Excerpt, Facts, Outline, OutlineBuilder},
    path::Name,
    percent::percent_encode,
    registry::{Incarnation, Registry, Roster, RosterUpdate, Session, SessionKey},
    rules::{FolderRules, QuotaUse, Removal, RulesInForce},
    service::{Sealed, Service},
    share::{Recipient, Share, ShareAccess, ShareFault, Shares},
    sorted::{Column, Sort, SortOptions, SortedListing, SortedListings, Tally, is_hidden},
    undo::{Miss, MissReason, Rewind, RewindOptions, RewindState, TimedChange, Timeline, Undo},
    upload::{Completion, PartOptions, Upload, UploadKind, UploadOptions, UploadedPart, Uploads},
};
pub use self::{
    conditions::{Conditions, Tags},
    entry::{Entry, Reason, Summary, Version, Written},
    error_kind::ErrorKind,
    file::File,
    options::{
        AppendOptions, CreateOptions, DeleteOptions, Digest, Expected, ListOptions, MkdirOptions,
        OpenOptions, Patch, TransferOptions,
    },
    path::Path,
    rules::{Rules, RulesPatch, Tree},
    service::{FileService, Listing},
};

/// Content on its way in or out. It is complete only if it ends without an error.
pub type ByteStream = BoxStream<'static, Result<Bytes>>;

/// A failed operation: a [kind](ErrorKind) for programs and a message for people.
#[derive(Clone, Debug, thiserror::Error)]
#[error("{message}")]
pub struct Error {
    kind: ErrorKind,
    message: String,
    /// For `Unavailable`: it holds until an operator acts.
    is_permanent: bool,
    /// Where the lock or the quota in the way is, with whether that is a folder.
    obstacle: Option<Box<(Path, bool)>>,
}

/// The result of a file-system operation.
pub type Result<T, E = Error> = std::result::Result<T, E>;

impl Error {
    /// Makes an error, for instance to break off an upload's stream.
    pub fn new(kind: ErrorKind, message: impl Into<String>) -> Self {
        Self { kind, message: message.into(), is_permanent: false, obstacle: None }
    }

    /// What went wrong.
    pub fn kind(&self) -> ErrorKind {
        self.kind
    }

    /// For [`ErrorKind::Locked`], where the lock in the way was taken.
    pub fn lock_root(&self) -> Option<&Path> {
        self.locked_entry().map(|(root, _)| root)
    }

    /// The lock's root, and whether that is a folder.
    pub(crate) fn locked_entry(&self) -> Option<&(Path, bool)> {
        self.obstacle.as_deref().filter(|_| self.kind == ErrorKind::Locked)
    }

    /// The folder whose quota is in the way.
    pub(crate) fn full_folder(&self) -> Option<&Path> {
        self.obstacle.as_deref().filter(|_| self.kind == ErrorKind::QuotaExceeded).map(|it| &it.0)
    }

    fn about(self, obstacle: &Path, directory: bool) -> Self {
        Self { obstacle: Some(Box::new((obstacle.clone(), directory))), ..self }
    }

    pub(crate) fn locked(root: &Path, directory: bool) -> Self {
        let message = format!("{root} is locked; submit the lock's token or wait until it ends");
        Self::new(ErrorKind::Locked, message).about(root, directory)
    }

    pub(crate) fn invalid(message: impl Into<String>) -> Self {
        Self::new(ErrorKind::InvalidInput, message)
    }

    pub(crate) fn unavailable(message: impl Into<String>) -> Self {
        Self::new(ErrorKind::Unavailable, message)
    }

    /// `Unavailable` until an operator acts, so trying again at once is of no use.
    pub(crate) fn permanent(message: impl Into<String>) -> Self {
        Self { is_permanent: true, ..Self::unavailable(message) }
    }

    pub(crate) fn is_permanent(&self) -> bool {
        self.is_permanent
    }

    /// Whether trying again soon may help.
    pub(crate) fn is_transient(&self) -> bool {
        self.kind == ErrorKind::Unavailable && !self.is_permanent
    }

    pub(crate) fn configuration(message: impl Into<String>) -> Self {
        Self::new(ErrorKind::Configuration, message)
    }

    pub(crate) fn corrupt(message: impl Into<String>) -> Self {
        Self::new(ErrorKind::Corrupt, message)
    }
}

impl From<std::io::Error> for Error {
    /// For streams of a caller's bytes, where any failure means that the body is incomplete.
    fn from(error: std::io::Error) -> Self {
        Self::invalid(format!("the content broke off: {error}"))
    }
}
