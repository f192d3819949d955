//! Appending: a fresh extent whose record takes over the file's reference to what came before.

use std::{convert::Infallible, sync::Arc, time::Duration};

use bytes::Bytes;
use futures_util::StreamExt;
use sha2::{Digest, Sha256};
use tokio::time::sleep;

use super::{
    Ops,
    open::{self, Found},
    room::Room,
    spare::Spare,
};
use crate::{
    AppendOptions, ByteStream, Conditions, Entry, Error, ErrorKind, OpenOptions, Path, Result,
    api::Op,
    engine::{
        commit::Abort,
        content::{Extent, Hashers, Incoming, resume_sha256},
        tree::{
            Location, LockScope, Preconditions, dentries,
            errors::{is_directory, not_found},
            resources,
        },
        txn::{
            append_queue::{self, Appender},
            claims::{self, ClaimGuard},
            during,
        },
    },
    env::Millis,
    format::{
        ClaimRef, Content, ContentRecord, Disposal, Inode, Layout, Piece, Reference, Resource,
        Retention,
    },
};

/// A log's appends leave no more versions once this many in a row have come this quickly. Thinning
/// would drop them, and each costs two commits.
const QUICK_APPENDS: (u8, Millis) = (10, 1000);

/// The file as an attempt found it.
struct Base {
    at: Location,
    checks: Preconditions,
    inode: Inode,
    content: Content,
    inline: Bytes,
    record: Option<(Reference, ContentRecord)>,
    hash: Sha256,
}

/// The bytes to add.
enum Tail {
    Small(Bytes),
    /// Hashed as following the content with this SHA-256.
    Stored(Box<Extent>, [u8; 32]),
}

impl Tail {
    async fn keep_alive(&mut self) -> Result<Infallible> {
        loop {
            sleep(Duration::from_secs(5)).await;
            if let Self::Stored(extent, _) = self {
                extent.claim.keep_alive().await?;
            }
        }
    }
}

pub(crate) async fn append(
    ops: &Ops,
    path: &Path,
    body: ByteStream,
    options: AppendOptions,
) -> Result<Entry> {
    let AppendOptions { conditions, expected } = options;
    let (conditions, contents) = (Arc::new(conditions), &ops.contents);
    let first = ops.retry_on_conflict(|| read_base(ops, path, &conditions)).await?;
    let body = match first.at.dir.rules.quotas.is_empty() {
        true => body,
        false => {
            Box::pin(Room::for_body(ops, path, first.content.size, expected.size, body)).await?
        }
    };
    let mut incoming = Incoming::new(body, expected.size, contents.size_limit(first.content.size))?;
    let hashers = Hashers::for_append(&expected.digests, first.hash.clone());
    let mut tail = match incoming.whole_within(contents.tuning.inline_bytes).await? {
        Some(data) => hashers.over(&data).map(|_| Tail::Small(data))?,
        None => {
            let claim = ops.retry_on_conflict(|| async {
                contents.claim_extent(&ops.resolver.lookup_existing(path).await?.0.dir).await
            });
            let mut extent = contents.write_extent(claim.await?, incoming, hashers).await?;
            extent.hashers = Hashers::continuing(extent.hashers.whole);
            Tail::Stored(Box::new(extent), first.content.sha256)
        }
    };

    // Appenders in this process take turns here, and so need one place in the store's queue at most.
    let lock =
        ops.append_locks.get_or_insert_with(&first.inode.id, || Ok::<_, Error>(Arc::default()))?;
    let _locked = during(lock.lock(), tail.keep_alive()).await?;
    let (mut appender, mut conflicts) = (Appender::new(&ops.committer), ops.conflicts());
    let entry = loop {
        let base = ops.retry_on_conflict(|| read_base(ops, path, &conditions)).await?;
        let attempt = Box::pin(try_append(ops, &base, &mut tail, &appender));
        match appender.holding_turn(attempt).await {
            Ok(Some(entry)) => break entry,
            Ok(None) => {}
            Err(Abort::Outdated) => {
                if appender.exclusive {
                    conflicts.wait_out(Abort::Outdated).await?;
                }
                let waiting = Box::pin(appender.wait_for_turn(&base.at));
                if let Err(abort) = during(waiting, tail.keep_alive()).await? {
                    conflicts.wait_out(abort).await?;
                }
            }
            Err(abort) => conflicts.wait_out(abort).await?,
        }
    };
    if let Tail::Stored(extent, _) = tail {
        extent.claim.disarm();
    }
    Ok(entry)
}

async fn read_base(ops: &Ops, path: &Path, conditions: &Arc<Conditions>) -> Result<Base, Abort> {
    let Found { at, inode, inline, .. } = open::find(ops, path, &OpenOptions::default()).await?;
    let content = inode.content.clone().ok_or_else(|| is_directory(path))?;
    let checks = ops.preconditions(conditions, path).await?;
    checks.check(&at, Some(&inode), LockScope::Entry, ops.now())?;
    let (record, hash) = match inode.resource() {
        Resource::Content(reference) => {
            let record =
                ops.contents.read_record(reference.content).await?.ok_or(Abort::Outdated)?;
            let hash = resume_sha256(&record.hash_state)?;
            (Some((reference, record)), hash)
        }
        _ => (None, Sha256::new_with_prefix(&inline)),
    };
    Ok(Base { at, checks, inode, content, inline, record, hash })
}

/// `None` if it only prepared the file.
async fn try_append(
    ops: &Ops,
    base: &Base,
    tail: &mut Tail,
    appender: &Appender,
) -> Result<Option<Entry>, Abort> {
    let contents = &ops.contents;
    if let Tail::Small(data) = tail {
        if data.is_empty() {
            return Ok(Some(base.at.entry(base.inode.clone(), ops.now())));
        }
        if base.record.is_none() && base.inline.len() + data.len() <= contents.tuning.inline_bytes {
            let whole = Bytes::from([&base.inline[..], data].concat());
            let hashers = Hashers::default().over(&whole)?;
            let content = hashers.content(whole.len() as u64, contents.inline_layout(&whole));
            match publish(ops, base, content, whole, None, appender).await {
                Err(Abort::InlineFull) => {}
                outcome => return outcome.map(Some),
            }
        }
        let extent = store_bytes(ops, &base.at, data.clone(), base.hash.clone()).await?;
        *tail = Tail::Stored(Box::new(extent), base.content.sha256);
    }
    let Tail::Stored(extent, follows) = tail else { return Err(Abort::Outdated) };
    let claim_ref = extent.claim.claim_in(base.at.dir.id)?;
    if !base.inline.is_empty() {
        return move_out_of_line(ops, base, appender).await.map(|()| None);
    }
    if *follows != base.content.sha256 {
        if !appender.is_queued() {
            return Err(Abort::Outdated);
        }
        extent.hashers = rehash(ops, extent, base).await?;
        *follows = base.content.sha256;
    }
    let content = contents.write_record(extent, base.record.as_ref()).await?;
    publish(ops, base, content, Bytes::new(), Some(claim_ref), appender).await.map(Some)
}

async fn store_bytes(
    ops: &Ops,
    at: &Location,
    data: Bytes,
    before: Sha256,
) -> Result<Extent, Abort> {
    let claim = ops.contents.claim_extent(&at.dir).await?;
    Ok(ops.contents.write_extent(claim, Incoming::of(data), Hashers::continuing(before)).await?)
}

/// Turns inline content into an extent that others can follow. Readers see no change.
async fn move_out_of_line(ops: &Ops, base: &Base, appender: &Appender) -> Result<(), Abort> {
    let mut extent = store_bytes(ops, &base.at, base.inline.clone(), Sha256::new()).await?;
    let layout = ops.contents.write_record(&mut extent, None).await?.layout;
    let content = Content { layout, ..base.content.clone() };
    publish(ops, base, content, Bytes::new(), Some(extent.claim.claim_ref), appender).await?;
    extent.claim.disarm();
    Ok(())
}

/// Another write got in first, so the file's hash has to go on from there.
async fn rehash(ops: &Ops, extent: &mut Extent, base: &Base) -> Result<Hashers> {
    let Piece { id, len, chunk_bytes, .. } = extent.piece;
    let layout = Layout::Extent { reference: Reference::first(id), chunk_bytes };
    let own = Content { size: len, layout, ..base.content.clone() };
    let mut chunks = ops.contents.read(&own, 0..len, base.at.path.clone());
    let mut hash = base.hash.clone();
    while let Some(chunk) = chunks.next().await {
        if chunk.as_ref().is_err_and(|error| error.kind() == ErrorKind::Corrupt) {
            // The chunks are not damaged if a sweeper took them.
            extent.claim.confirm().await?;
        }
        hash.update(&chunk?);
        extent.claim.keep_alive().await?;
    }
    Ok(Hashers::continuing(hash))
}

/// Commits `content`, provided that the file still has the one it was built on.
async fn publish(
    ops: &Ops,
    base: &Base,
    content: Content,
    inline: Bytes,
    claim_ref: Option<ClaimRef>,
    appender: &Appender,
) -> Result<Entry, Abort> {
    // Another append may have got in since the body was measured.
    ops.contents.size_limit(base.content.size).check(content.size - base.content.size)?;
    let (checks, built_on, appender) = (base.checks.clone(), base.content.clone(), appender.id);
    let inline_limit = ops.contents.tuning.inline_bytes_per_directory;
    let claim_row = claim_ref.as_ref().map(ClaimRef::key);
    let (meter, retention) = (ops.meter(&base.at), ops.retention_at(&base.at, &checks.conditions));
    let is_quick = ops.now() < base.inode.since.time + QUICK_APPENDS.1;
    let is_kept = !is_quick || base.inode.quick_appends < QUICK_APPENDS.0;
    // The new record takes over the file's reference. Inline content just passes to the version.
    let (spare, claim) = match base.record {
        Some(_) if is_kept => Spare::take(ops, &base.at, &base.inode, &retention).await?,
        Some(_) => Spare::take(ops, &base.at, &base.inode, &Retention::default()).await?,
        None => (Spare::default(), None),
    };
    let published = meter.edit(claim_row.into_iter().chain(spare.keys()), move |draft, at| {
        let mut old =
            dentries::inode_for_append(draft, at.name())?.ok_or_else(|| not_found(&at.path))?;
        append_queue::require_turn(draft, at.name(), appender)?;
        if old.content.as_ref() != Some(&built_on) {
            return Err(Abort::Outdated);
        }
        checks.check(at, Some(&old), LockScope::Entry, draft.now)?;
        claims::redeem(draft, claim_ref)?;
        let mut inode = Inode { content: Some(content.clone()), added_by: None, ..old.clone() };
        let mut disposal = Disposal::Leaves;
        if content.size != built_on.size {
            inode.modified_by.clone_from(&retention.author);
            inode.quick_appends = if is_quick { old.quick_appends.saturating_add(1) } else { 0 };
            disposal = Disposal::Amended(retention.clone());
            if let Resource::Content(_) = old.resource() {
                old = spare.twin(draft, &old)?;
            }
            inode.stem.get_or_insert(old.etag);
            (inode.etag, inode.modified) = (draft.env.number(), draft.now.cast_signed());
            inode.mark_changed(draft.now);
            append_queue::end_turn(draft, appender);
            draft.record(at.event(Op::Update, &checks.conditions.actor, &inode));
        }
        resources::put_inline_of(draft, &inode, &inline);
        dentries::replace(draft, at.name(), Some(old), Some(inode.clone()), disposal)?;
        resources::require_inline_room(draft, &inline, inline_limit)?;
        Ok(inode)
    });
    let inode = published.await?;
    claim.into_iter().for_each(ClaimGuard::disarm);
    Ok(base.at.entry(inode, ops.now()))
}
