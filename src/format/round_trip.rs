//! Every stored type decodes whatever it encodes.
//!
//! The lists name each field and variant, so a new one does not compile until it is added here.

use std::{
    collections::{BTreeMap, BTreeSet, VecDeque},
    fmt::Debug,
};

use fastrand::Rng;

use super::*;
use crate::{
    Digest, Path, Tags, Tree,
    api::{
        AccountRow, Algorithm, AppToken, ChangeKind, Checksum, Cursor, Departure, Event,
        FolderRole, Grant, Home, Hook, HookState, Incarnation, LegacyChecksums, Miss, MissReason,
        Name, ObjectChecksums, Op, Person, Position, Property, PropertyName, ProviderAccount,
        Recipient, Rewind, RewindState, Scope, Session, Share, ShareAccess, StateList, StateTerm,
        StateToken, StoredGroup, StoredUser, UploadKind,
        limits::{MAX_NAME_BYTES, MAX_REQUEST_PATH_DEPTH},
    },
};

const CASES: u64 = 100;
const AWKWARD: [char; 8] = ['a', '/', '"', '\\', '\0', '\n', '\u{301}', '\u{ffff}'];

/// Any value that the program could hold, with defaults and extremes among the likely ones.
trait Arbitrary {
    fn any(rng: &mut Rng) -> Self;
}

fn any<T: Arbitrary>(rng: &mut Rng) -> T {
    T::any(rng)
}

pub(super) struct StoredType {
    pub name: &'static str,
    check: fn(),
    /// Decodes a row, and encodes it again.
    pub recode: fn(&[u8]) -> Result<Bytes>,
}

impl StoredType {
    const fn of<T: Arbitrary + Serialize + DeserializeOwned + PartialEq + Debug>(
        name: &'static str,
    ) -> Self {
        Self { name, check: check::<T>, recode: |row| Ok(encode(&decode::<T>(row)?)) }
    }
}

fn check<T: Arbitrary + Serialize + DeserializeOwned + PartialEq + Debug>() {
    for seed in 0..CASES {
        let value = T::any(&mut Rng::with_seed(seed));
        let (row, case) = (encode(&value), format!("{}, seed {seed}", std::any::type_name::<T>()));
        let decoded: T = decode(&row).unwrap_or_else(|error| panic!("{case}: {error}"));
        assert_eq!(decoded, value, "{case}");
        // Names are equal whatever their spelling, which must survive too.
        assert_eq!(encode(&decoded), row, "{case}");
    }
}

macro_rules! stored {
    (
        structs { $($struct:ident { $($field:tt),* })* }
        enums { $($enum:ident { $($variant:ident $({ $($part:tt),* })?),* })* }
    ) => {
        $(impl Arbitrary for $struct {
            fn any(rng: &mut Rng) -> Self {
                Self { $($field: any(rng)),* }
            }
        })*
        $(impl Arbitrary for $enum {
            fn any(rng: &mut Rng) -> Self {
                let variants: &[fn(&mut Rng) -> Self] =
                    &[$(|_rng| Self::$variant { $($($part: any(_rng)),*)? }),*];
                let value = variants[rng.usize(..variants.len())](rng);
                match value {
                    $(Self::$variant { .. })|* => value,
                }
            }
        })*
        pub(super) const TYPES: &[StoredType] =
            &[$(StoredType::of::<$struct>(stringify!($struct)),)* $(StoredType::of::<$enum>(stringify!($enum)),)*];
    };
}

stored! {
    structs {
        FeedBatch { follows, tag, folders, events, time, expires }
        Segment { start, tag, times, closes, expires }
        Event { id, op, path, to, user, token, directory, file, details }
        Hook { id, path, url, ops, key, creator, created, since }
        HookState { cursor, pending, lease, failures, next_attempt, last_success, last_error, is_disabled }
        Content { size, sha256, legacy, object, layout }
        ObjectChecksums { md5, parts, chosen }
        Checksum { algorithm, value, is_composite }
        JoinedPart { reference, pieces, checksum }
        Session { id, credential, expires, address, agent }
        AccountsHeader { generation, recent, has_users }
        Person { name, id }
        StoredUser { name, id, incarnation, password, groups, grants, disabled, provider }
        ProviderAccount {
            issuer, subject, groups, confirmed, refused, unanswered, next_check, checking_until, refresh_token,
            refresh_expires
        }
        StoredGroup { name, grants }
        AppToken { id, owner, name, sha256, created, expires, grants, parent, last_used }
        Home { owner, is_reused, folder, displaces, since }
        Departure { user, time, drops_links, deleted }
        Claim { renewed, state, purpose }
        ContentRecord { holders, first_held, base, pieces, hash_state, parts }
        DateRanges { 0 }
        DirectoryHeader {
            backref, files, directories, bytes, inline_bytes, seal, removals, index, vacated_names, append_queue,
            unfinished, rollup, holds, intents, clock, forgotten_until, former_places
        }
        FeedHeader { tag, producers, open, sealed, dropped, next_expiry, copies }
        Header {
            row_counts, journal, visit, directory, namespace, record, download_lease, feed,
            signing_key, roster, accounts, sign_outs
        }
        History { versions, filed, gaps, below }
        Inline { id, len, checksum }
        Job { id, task, sweep, leased_until }
        Txn { intents, sealed, moved, moved_from }
        JournalSpan { trimmed, last }
        VersionRef {
            id, retired, expires, deleted, resource, bytes, since, retired_era, retired_by, lineage,
            previous, lives_on, is_brief, marker
        }
        LegacyChecksums { sha1, md5 }
        LockHint { root, expires }
        Intent { claim_ref, then, copied, disposal, events }
        NameIndex { 0 }
        Namespace {
            epoch, recent, ahead, dates_known_after, origin, retired, era, pins, past_known_since, restoring
        }
        Inode {
            id, name, etag, created, modified, content, owner, group, hidden, content_type, attributes,
            properties, locks, succeeds, added_by, prebuilt, upload, stem, date_history, type_is_fixed,
            changed, moved_within, report, rules, since, previous, modified_by, quick_appends, is_linked, role
        }
        Origin { root, whole }
        Piece { id, len, level, chunk_bytes, is_join }
        Backref { parent, name, epoch }
        Property { name, xml }
        PropertyName { namespace, local }
        Receipt { commit, at, follow_ups, changed, events, sequence }
        Reference { content, id }
        Retention { span, versions, author, is_brief }
        RosterHeader { generation, initialized }
        Producer { through, open, heartbeats, visits_by }
        Share { id, path, access, creator, expires, password, created, lineage, directory, incarnation, first_path, recipient, arrived }
        Dentry { inode, intent }
        DateRange { 0, 1, 2 }
        Sequence { producer, number }
        StateList { path, terms }
        StateTerm { negated, state }
        StoredLock { token, root, shared, deep, owner_xml, user, expires }
        StoredShare { share, job, dentry }
        StoredUpload {
            path, maker, length, published, expires, note, parents, content_type, modified,
            if_match, if_none_match, if_unmodified_since, lists, digests, counted, kind, attributes
        }
        RowCount { rows, removed }
        Incarnation { id, user, suspicion }
        ClaimRef { partition, id }
        DateHistory { dates, until, folders, lost }
        QueuedAppender { name, holder, renewed, exclusive }
        UserSessions { sessions, job }
        VacatedNames { recent, earlier, filter }
        NextVisit { job, due }
        Tree { files, directories, bytes, history_bytes }
        Report { serial, tag, tree, touched, is_partial, has_history }
        Rollup { serial, tag, touched, below, folders, versions }
        Usage { bytes, files }
        Hold { usage, until }
        StoredRules { quota_bytes, quota_files, expire_after, keep, keep_changes }
        RuledFolder { job, keep_changes, expire_after, after, next }
        Stamp { time, era }
        EraPin { era, until }
        Gap { since, until, expires }
        DentryRef { directory, name }
        PreviousName { dentry, lineage, left }
        FormerPlace { dentry, since, until, expires }
        Scope { 0 }
        Miss { path, reason }
        Rewind { id, path, to, began, dry_run, user, state, restored, removed, missing, misses }
        StoredRewind { rewind, era, scope, token, phase, after, runner, due, job }
        BackupFile { path, size, sha256, has_legacy_checksums, object_checksums, directory, inode }
    }
    enums {
        ChangeKind { File, Folder, Arrived, Left }
        ClaimState { Open, Revoked, Decided { epoch, stamp } }
        Layout { Empty, Inline { 0 }, Extent { reference, chunk_bytes }, Appended { reference } }
        Digest { Sha256 { 0 }, Sha512 { 0 }, Sha1 { 0 }, Md5 { 0 } }
        Disposal { Stays, Leaves, Replaced { 0 }, Deleted { 0 }, Moved { 0, 1 }, Amended { 0 }, Purged, PurgedWithin { 0 } }
        FollowUp {
            Release { 0 }, Purge { 0 }, ResolveIntent { name, claim_ref }, Push { 0 }, ApplyRules { 0 },
            PurgeWithin { 0, 1 }, PurgePrevious { 0, 1 }, Relink { from, to, name }
        }
        Resource { Nothing, Inline { 0 }, Content { 0 }, Directory { 0 } }
        ReferenceState { Held, Revoked }
        Purpose { Extent { chunks }, References { 0 }, Join { 0 }, Tree, Txn { 0 } }
        Seal { Emptied { 0 }, Purging { section, after, ends_downloads, scope } }
        Algorithm { Crc32, Crc32c, Crc64Nvme, Sha1, Sha256, Sha512, Md5, XxHash64, XxHash3, XxHash128 }
        FolderRole { Ordinary, Implied, Marked }
        UploadKind { Sequential, Partial, Final { 0 }, Multipart }
        DeleteMarker { Own, Removed, Inherited { 0 } }
        ShareAccess { Read, Upload, Write }
        Recipient { User { name, id }, Group { 0 } }
        Grant { Read, Upload, Write, Admin }
        AccountRow { User { 0 }, Group { 0 }, Token { 0 }, Home { 0 }, Received { share, recipient, created }, Departure { 0 }, Hook { 0 }, Former { issuer, subject, time } }
        Op {
            Create, Update, Delete, Purge, Move, Copy, Restore, SignIn, SignInFailure, UserCreate, UserUpdate,
            UserDelete, UsersReload, GroupUpdate, GroupDelete, TokenCreate, TokenRevoke, ShareCreate, ShareUpdate,
            ShareRevoke, RulesUpdate, HookCreate, HookDelete, Rewind, Backup, Gap, Test
        }
        StateToken { ETag { 0 }, LockToken { 0 }, SyncToken { token, current }, ForeignToken }
        Tags { Any, OneOf { 0 } }
        Task {
            Visit { 0 }, Erase { 0 }, Release { 0 }, ExpireHint { 0 }, ExpireShare { 0 },
            ExpireSessions { 0 }, ApplyRules { 0 }, ReleaseDirectory { 0 }, Rewind { 0 }, Record { 0 }
        }
        LivesOn { Moved { 0 }, Amended, Restored }
        RewindPhase { MoveBack, Remove, Restore }
        RewindState { Running, Done, Failed { 0 } }
        MissReason { Locked, Quota, Changed, Inexact, Lost, Damaged }
        BackupLine {
            Begin { format, id, time }, Keys { signing_key, has_roster }, Roster { 0, 1 }, Link { 0 }, Account { 0 }, HasUsers {},
            Folder { path, inode }, File { 0 }, Damaged { path }, End { files, directories, bytes, sha256 }
        }
    }
}

#[test]
fn every_stored_type_decodes_whatever_it_encodes() {
    TYPES.iter().for_each(|stored| (stored.check)());
}

#[test]
fn no_stored_type_is_left_out() {
    let mut found = 0;
    for file in std::fs::read_dir(concat!(env!("CARGO_MANIFEST_DIR"), "/src/format")).unwrap() {
        let source = std::fs::read_to_string(file.unwrap().path()).unwrap();
        for item in source.split("\n#[derive(").skip(1) {
            let (derived, rest) = item.split_once('\n').unwrap();
            let words = rest.split(|it: char| !it.is_alphanumeric());
            let name = words.skip_while(|word| !["struct", "enum"].contains(word)).nth(1).unwrap();
            if derived.contains("Deserialize") {
                assert!(TYPES.iter().any(|listed| listed.name == name), "{name} is not listed");
                found += 1;
            }
        }
    }
    assert!(found > 0);
}

macro_rules! arbitrary {
    ($($type:ty $([$($parameter:tt)*])? = |$rng:ident| $value:expr;)*) => {$(
        impl$(<$($parameter)*>)? Arbitrary for $type {
            fn any($rng: &mut Rng) -> Self {
                $value
            }
        }
    )*};
}

arbitrary! {
    bool = |rng| rng.bool();
    u64 = |rng| [0, 1, u64::MAX, rng.u64(..)][rng.usize(..4)];
    i64 = |rng| [u64::any(rng).cast_signed(), i64::MIN][rng.usize(..2)];
    u8 = |rng| u64::any(rng) as u8;
    u32 = |rng| u64::any(rng) as u32;
    usize = |rng| u64::any(rng) as usize;
    Uuid = |rng| Uuid::from_u64_pair(any(rng), any(rng));
    Section = |rng| Section::ALL[rng.usize(..Section::ALL.len())];
    char = |rng| [rng.char(..), AWKWARD[rng.usize(..AWKWARD.len())]][rng.usize(..2)];
    String = |rng| several::<char, _>(rng);
    Path = |rng| path(rng);
    Cursor = |rng| Cursor(std::array::from_fn(|_| Position { offset: any(rng), tag: any(rng), skip: rng.u16(..) }));
    serde_json::Map<String, serde_json::Value> =
        |rng| several::<(String, String), Vec<_>>(rng).into_iter().map(|(name, text)| (name, text.into())).collect();
    Option<T> [T: Arbitrary] = |rng| rng.bool().then(|| any(rng));
    Box<T> [T: Arbitrary] = |rng| Box::new(any(rng));
    Vec<T> [T: Arbitrary] = |rng| several::<T, _>(rng);
    VecDeque<T> [T: Arbitrary] = |rng| several::<T, _>(rng);
    BTreeSet<T> [T: Arbitrary + Ord] = |rng| several::<T, _>(rng);
    BTreeMap<K, V> [K: Arbitrary + Ord, V: Arbitrary] = |rng| several::<(K, V), _>(rng);
    [T; N] [T: Arbitrary, const N: usize] = |rng| std::array::from_fn(|_| any(rng));
    (A, B) [A: Arbitrary, B: Arbitrary] = |rng| (any(rng), any(rng));
    (A, B, C) [A: Arbitrary, B: Arbitrary, C: Arbitrary] = |rng| (any(rng), any(rng), any(rng));
}

fn several<T: Arbitrary, C: FromIterator<T>>(rng: &mut Rng) -> C {
    (0..rng.usize(..4)).map(|_| any(rng)).collect()
}

/// Links and moves put paths together, so that some are past every limit.
fn path(rng: &mut Rng) -> Path {
    let names = (0..rng.usize(..4)).flat_map(|_| Name::new(&String::any(rng)));
    let short = names.fold(Path::root(), |path, name| path.child(name));
    let (name, times) = match rng.u32(..100) {
        0 => ("x".to_owned(), MAX_REQUEST_PATH_DEPTH),
        1 => ("é".repeat(MAX_NAME_BYTES / 2), 60),
        _ => return short,
    };
    let long = Path::from_names(vec![name; times]).unwrap();
    long.followed_by(&short).followed_by(&long)
}
