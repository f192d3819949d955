//! The kinds of failure, which each protocol maps to its own codes.

/// What went wrong, in terms of what the caller can do about it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum ErrorKind {
    /// Nothing has that path or version.
    NotFound,
    /// The folder that should hold a new entry does not exist.
    ParentMissing,
    /// Something already has that path.
    AlreadyExists,
    /// The operation needs a file and met a folder.
    IsDirectory,
    /// The operation needs a folder and met a file.
    NotDirectory,
    /// The folder still has entries.
    NotEmpty,
    /// A condition of the request does not hold.
    PreconditionFailed,
    /// A lock stands in the way, and its token was not submitted.
    Locked,
    /// The request does not fit the present state; look again before repeating it.
    Conflict,
    /// The operation can never succeed, such as moving a folder into itself.
    Forbidden,
    /// The caller lacks the right to do it.
    Denied,
    /// A name, an argument or the body is malformed, or the body broke off.
    InvalidInput,
    /// The content does not have the digest that the caller stated.
    DigestMismatch,
    /// A cursor of the change feed is too old, or not of this store; list everything again.
    CursorExpired,
    /// What was there at that time is no longer kept.
    HistoryExpired,
    /// A stated limit was passed.
    TooLarge,
    /// The caller has as many of these as one may; end some first.
    TooMany,
    /// The store has no room.
    StorageFull,
    /// A folder's quota has no room.
    QuotaExceeded,
    /// The store did not answer. A write may or may not have happened; try again.
    Unavailable,
    /// Stored data failed its check.
    Corrupt,
    /// The store cannot be used as configured; trying again will not help.
    Configuration,
}
