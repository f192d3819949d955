//! Limits that hold for every protocol.

use std::{ops::RangeInclusive, time::Duration};

pub(crate) const MAX_NAME_BYTES: usize = 1024;
/// Of a new name's path. A folder's move can take what the folder holds past them.
pub(crate) const MAX_PATH_DEPTH: usize = 256;
pub(crate) const MAX_PATH_BYTES: usize = 16 * 1024;
/// Of any path that a request names. No URL has more bytes.
pub(crate) const MAX_REQUEST_PATH_DEPTH: usize = 4096;
pub(crate) const MAX_REQUEST_PATH_BYTES: usize = 64 * 1024;
pub(crate) const MAX_FILE_BYTES: u64 = 64 << 40;
pub(crate) const CACHE_MEMORY: RangeInclusive<u64> = 64 << 20..=64 << 30;
pub(crate) const TRANSFER_MEMORY: RangeInclusive<u64> = 8 << 20..=1 << 40;
/// Owner, group, content type, attributes and dead properties of one entry, together.
pub(crate) const MAX_METADATA_BYTES: usize = 32 * 1024;
/// The path, metadata and conditions of a resumable upload, together.
pub(crate) const MAX_UPLOAD_RECORD_BYTES: usize = 48 * 1024;
/// Resumable uploads that one caller has begun and not finished.
pub(crate) const MAX_UNFINISHED_UPLOADS: u64 = 1024;
pub(crate) const MAX_PARTS: u32 = 10_000;
pub(crate) const UPLOAD_EXPIRY: RangeInclusive<Duration> =
    Duration::from_secs(1)..=Duration::from_secs(365 * 24 * 3600);
pub(crate) const MIN_EXPIRE_AFTER: Duration = Duration::from_secs(1);
/// Of a rule's span: a thousand years.
pub(crate) const MAX_RULE_SPAN: Duration = Duration::from_secs(1000 * 31_557_600);
pub(crate) const MAX_LOCKS_PER_ENTRY: usize = 32;
pub(crate) const MAX_LOCK_OWNER_BYTES: usize = 1024;
pub(crate) const MAX_LOCK_TIME: Duration = Duration::from_secs(3600);
/// Of a folder that is sorted: its entries, and their names together.
pub(crate) const MAX_SORTED_ENTRIES: usize = 100_000;
pub(crate) const MAX_SORTED_NAME_BYTES: usize = 6 << 20;
pub(crate) const MAX_KEPT_VERSIONS: usize = 1000;
pub(crate) const MAX_SESSIONS_PER_USER: usize = 100;
/// How long a replica goes by one read of its sessions. Ending a session waits that out.
pub(crate) const SESSION_LEASE: Duration = Duration::from_millis(200);
pub(crate) const MAX_SHARES: usize = 16_384;
pub(crate) const MAX_SHARES_PER_USER: usize = 1000;
/// With one user, or with one group.
pub(crate) const MAX_SHARES_PER_RECIPIENT: usize = 256;
/// Users, groups, tokens, homes and shares with colleagues, together.
pub(crate) const MAX_ACCOUNT_ROWS: usize = 100_000;
pub(crate) const MAX_ACCOUNT_ROW_BYTES: usize = 64 * 1024;
pub(crate) const MAX_TOKENS_PER_USER: usize = 100;
pub(crate) const MAX_SHARE_PATH_BYTES: usize = 2048;
/// The start of the year 1601, before which Windows has no time.
pub(crate) const MIN_UNIX_SECONDS: i64 = -11_644_473_600;
/// The end of the year 9999, past which no date format of HTTP or RFC 3339 goes.
pub(crate) const MAX_UNIX_SECONDS: u64 = 253_402_300_799;

pub(crate) const EVENTS_KEEP: RangeInclusive<Duration> =
    Duration::from_secs(1)..=Duration::from_secs(101 * 365 * 24 * 3600);
pub(crate) const MAX_HOOKS: usize = 64;
