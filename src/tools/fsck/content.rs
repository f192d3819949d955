//! Follows an inode to its resource: a directory, or records and chunks.
//!
//! Nothing is released while an inode owns it, and nothing released is owned again. So a flaw is
//! real if the inode still has the same resource after the flaw was seen.

use std::collections::{BTreeMap, BTreeSet};

use bytes::Bytes;
use futures_util::{StreamExt, TryStreamExt, stream};
use indicatif::ProgressBar;
use parking_lot::Mutex;
use sha2::{Digest, Sha256, digest::common::hazmat::SerializableState};
use uuid::Uuid;

use super::{
    finding::{Finding, Fix, SeenAt},
    report::Kind,
};
use crate::{
    Error, Result,
    format::{
        Content, ContentRecord, Dentry, Header, Inode, Layout, Piece, ROOT, Reference,
        ReferenceState, Resource, SHARDS, decode, encode, length, shard,
    },
    store::{Key, Section, Snapshot},
    tools::common::{BadChunk, Reader},
};

const CHUNKS_AT_ONCE: usize = 2;

pub(super) struct ContentChecker<'a> {
    pub reader: &'a Reader,
    pub read_chunks: bool,
    /// Those that the store listed, each with a number of chunks that covers it.
    pub extents: &'a BTreeMap<Uuid, u32>,
    /// Content with several references that has been read, with its SHA-256.
    pub verified: Mutex<BTreeSet<(Uuid, [u8; 32])>>,
    pub progress: &'a ProgressBar,
}

/// A finding that has no location yet.
pub(super) struct Flaw(Kind, String, Option<Box<Fix>>);

/// Why a check did not pass.
pub(super) enum Failure {
    Flaw(Flaw),
    Store(Error),
}

type Checked<T> = Result<T, Failure>;

impl From<Error> for Failure {
    fn from(error: Error) -> Self {
        Self::Store(error)
    }
}

fn flaw<T>(kind: Kind, detail: String) -> Checked<T> {
    fixable(kind, detail, None)
}

fn fixable<T>(kind: Kind, detail: String, fix: Option<Fix>) -> Checked<T> {
    Err(Failure::Flaw(Flaw(kind, detail, fix.map(Box::new))))
}

/// Lets `?` pass on a fault of the store, and keeps a flaw.
pub(super) fn flaw_or_error<T>(outcome: Checked<T>) -> Result<Result<T, Flaw>> {
    match outcome {
        Ok(value) => Ok(Ok(value)),
        Err(Failure::Flaw(flaw)) => Ok(Err(flaw)),
        Err(Failure::Store(error)) => Err(error),
    }
}

/// An inode in the row `key`, of `Entries` or `Past`.
pub(super) struct InodeRow {
    pub location: SeenAt,
    pub key: Key,
    pub inode: Inode,
}

impl ContentChecker<'_> {
    pub async fn check(&self, row: InodeRow) -> Result<Option<Finding>> {
        let InodeRow { location, key, inode } = row;
        let past = key.name.parse().ok().filter(|_| key.section == Section::Past);
        let look = || async {
            flaw_or_error(match (inode.resource(), &inode.content) {
                (Resource::Directory(id), _) => self.directory(id, past).await,
                (Resource::Content(reference), Some(content)) => {
                    self.file(reference, content).await
                }
                _ => Ok(()),
            })
        };
        let still_owned = || async {
            let snapshot =
                self.reader.read_serial(location.partition, std::slice::from_ref(&key)).await?;
            Ok::<_, Error>(snapshot.filter(|now| resource_in(now, &key) == Some(inode.resource())))
        };
        if look().await?.is_ok() || still_owned().await?.is_none() {
            return Ok(None);
        }
        if inode.is_directory() && self.reader.store.direct().is_read_only() {
            if self.reader.is_gone(inode.id).await? {
                let detail = "its directory was erased or never made; after `cassdav migrate`, fsck tells which";
                return Ok(Some(Finding {
                    is_doubt: true,
                    ..location.finding(Kind::DanglingEntry, detail)
                }));
            }
        } else if inode.is_directory() {
            // A folder gets its dentry before its partition is made. Only an erased one cannot be made.
            self.reader.store.seed(inode.id, encode(&Header::default())).await?;
        }
        let Err(Flaw(kind, detail, fix)) = look().await? else { return Ok(None) };
        let fix = fix.map(|fix| *fix);
        let Some(Snapshot { version, .. }) = still_owned().await? else { return Ok(None) };
        let version_note = past.map(|id| format!("in version {}, ", id.simple()));
        let detail = version_note.unwrap_or_default() + &detail;
        Ok(Some(SeenAt { version, ..location }.finding(kind, detail).fix(fix)))
    }

    async fn directory(&self, id: Uuid, past: Option<Uuid>) -> Checked<()> {
        for queue in (0..SHARDS).map(shard).filter(|_| id == ROOT) {
            if self.reader.read_all_copies(queue, &[]).await?.is_none() {
                return flaw(Kind::StrandedWork, format!("the work queue {queue} is gone"));
            }
        }
        let Some(snapshot) = self.reader.read_all_copies(id, &[]).await? else {
            let fix = (id != ROOT).then(|| past.map_or(Fix::ReplaceDirectory, Fix::DropVersion));
            return fixable(Kind::DanglingEntry, format!("directory {id} is gone"), fix);
        };
        if decode(&snapshot.header).is_ok_and(|header: Header| header.is_purging()) {
            return flaw(Kind::DanglingEntry, format!("directory {id} is being purged"));
        }
        Ok(())
    }

    async fn file(&self, reference: Reference, content: &Content) -> Checked<()> {
        let (record, extents) = match chain(self.reader, reference).await {
            // Only where writes are known to be lost: elsewhere a record may just be out of sight.
            Err(Failure::Flaw(Flaw(kind @ Kind::DanglingEntry, detail, _)))
                if self.reader.store.direct().damage().is_some_and(|damage| damage.lost_writes)
                    && let Layout::Extent { chunk_bytes, .. } = content.layout =>
            {
                let extent = Piece::extent(reference.content, content.size, chunk_bytes);
                return fixable(kind, detail, Some(Fix::RebuildRecord(extent)));
            }
            found => found?,
        };
        let id = reference.content;
        let fits = match content.layout {
            Layout::Extent { chunk_bytes, .. } => {
                extents == [Piece::extent(id, content.size, chunk_bytes)]
            }
            _ => length(&extents) == content.size,
        };
        if !fits {
            return flaw(Kind::CorruptContent, format!("record {id} does not match the entry"));
        }
        if !self.read_chunks {
            return self.probe(&extents).await;
        }
        if self.verified.lock().contains(&(id, content.sha256)) {
            return Ok(());
        }
        let hash = hash(self.reader, &extents, self.progress).await?;
        let state = hash.serialize();
        if hash.finalize()[..] != content.sha256 {
            return flaw(Kind::WrongDigest, "the content does not have its SHA-256".into());
        }
        if state[..] != record.hash_state {
            return flaw(Kind::WrongDigest, format!("record {id} has a wrong SHA-256 state"));
        }
        if record.holders > 1 {
            self.verified.lock().insert((id, content.sha256));
        }
        Ok(())
    }

    /// Reads only the last chunk of each extent that the store's list does not cover.
    async fn probe(&self, extents: &[Piece]) -> Checked<()> {
        for extent in extents {
            if self.extents.get(&extent.id).copied().unwrap_or(0) < extent.chunks() {
                chunk(self.reader, *extent, extent.chunks() - 1).await?;
            }
        }
        Ok(())
    }
}

/// What the snapshot's one row owns beyond doubt.
fn resource_in(snapshot: &Snapshot, key: &Key) -> Option<Resource> {
    let row = snapshot.rows.first()?.as_ref()?;
    let inode = match key.section {
        Section::Entries => {
            decode::<Dentry>(row).ok().filter(|dentry| dentry.intent.is_none())?.inode?
        }
        _ => decode(row).ok()?,
    };
    (!decode(&snapshot.header).is_ok_and(|header: Header| header.is_purging()))
        .then(|| inode.resource())
}

/// The content's record, and its extents in order, as the chain of appends and joins gives them.
pub(super) async fn chain(
    reader: &Reader,
    reference: Reference,
) -> Checked<(ContentRecord, Vec<Piece>)> {
    chain_of(reader, reference, false).await
}

/// A part is never a join itself, so even damaged ones end.
async fn chain_of(
    reader: &Reader,
    reference: Reference,
    is_part: bool,
) -> Checked<(ContentRecord, Vec<Piece>)> {
    let top = record(reader, reference).await?;
    let (mut id, mut current, mut extents) = (reference.content, top.clone(), Vec::new());
    loop {
        let base = match current.base {
            Some(base) => Some((base.content, record(reader, base).await?)),
            None => None,
        };
        let before = base.as_ref().map(|(_, record)| record.folded()).unwrap_or_default();
        let wrong = || flaw(Kind::CorruptContent, format!("record {id} lists wrong pieces"));
        let is_own = |own: &Piece| match current.parts.is_empty() {
            true => *own == Piece::extent(id, own.len, own.chunk_bytes) && own.chunk_bytes > 0,
            false => *own == Piece::join(id, &current.parts) && !is_part,
        };
        match current.pieces.split_last() {
            // Each base is shorter, so even a damaged chain ends.
            Some((own, rest))
                if rest == before && is_own(own) && length(rest) < length(&current.pieces) =>
            {
                extents.extend(current.own_extent());
            }
            _ => return wrong(),
        }
        for part in current.parts.iter().rev() {
            let (record, inner) = Box::pin(chain_of(reader, part.reference, true)).await?;
            if record.pieces != part.pieces {
                return wrong();
            }
            extents.extend(inner.into_iter().rev());
        }
        match base {
            Some(base) => (id, current) = base,
            None => break,
        }
    }
    extents.reverse();
    Ok((top, extents))
}

async fn record(reader: &Reader, reference: Reference) -> Checked<ContentRecord> {
    let id = reference.content;
    let Some(snapshot) = reader.read_all_copies(id, &[reference.key()]).await? else {
        return flaw(Kind::DanglingEntry, format!("the record of content {id} is gone"));
    };
    let Ok(Header { record: Some(record), .. }) = decode(&snapshot.header) else {
        return flaw(Kind::DamagedRow, format!("the record of content {id} is damaged"));
    };
    let is_held = if reference.id == id {
        record.first_held
    } else {
        snapshot.rows.iter().flatten().any(|row| matches!(decode(row), Ok(ReferenceState::Held)))
    };
    if !is_held {
        let detail = format!("content {id} does not know of reference {}", reference.id);
        return fixable(Kind::MissingReference, detail, Some(Fix::RetakeReference(reference)));
    }
    Ok(record)
}

pub(super) async fn hash(
    reader: &Reader,
    extents: &[Piece],
    progress: &ProgressBar,
) -> Checked<Sha256> {
    let mut hash = Sha256::new();
    for &extent in extents {
        let mut chunks = stream::iter(0..extent.chunks())
            .map(|index| chunk(reader, extent, index))
            .buffered(CHUNKS_AT_ONCE);
        while let Some(data) = chunks.try_next().await? {
            hash.update(data);
            progress.tick();
        }
    }
    Ok(hash)
}

async fn chunk(reader: &Reader, extent: Piece, index: u32) -> Checked<Bytes> {
    let size = u64::from(extent.chunk_bytes);
    let (kind, what) = match reader.chunk(extent.id, index).await? {
        Ok(data) if data.len() as u64 == size.min(extent.len - u64::from(index) * size) => {
            return Ok(data);
        }
        Ok(_) => (Kind::CorruptContent, "has a wrong length"),
        Err(BadChunk::Missing) => (Kind::MissingContent, "is missing"),
        Err(BadChunk::Corrupt) => (Kind::CorruptContent, "fails its checksum"),
    };
    flaw(kind, format!("chunk {index} of content {} {what}", extent.id))
}
