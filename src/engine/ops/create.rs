//! Making or replacing a file: its content first, and its dentry last.

use std::{mem, sync::Arc};

use bytes::Bytes;

use super::{
    Ops, mkdir,
    new_file::{NewFile, precheck},
    room::Room,
};
use crate::{
    ByteStream, CreateOptions, Expected, Path, Result, Written,
    engine::{
        commit::{Abort, Draft},
        content::{Extent, Hashers, Incoming},
        tree::{ResolvedDir, edit, errors::parent_missing, resources},
        txn::claims::{self, ClaimGuard},
    },
    env::Safeguard,
    format::{ClaimRef, Content, Inode, Reference, Resource, Usage, upload_directory},
};

pub(crate) async fn create(
    ops: &Ops,
    path: &Path,
    body: ByteStream,
    options: CreateOptions,
) -> Result<Written> {
    create_as(ops, path, body, options, None).await
}

pub(super) async fn create_as(
    ops: &Ops,
    path: &Path,
    body: ByteStream,
    mut options: CreateOptions,
    template: Option<Box<Inode>>,
) -> Result<Written> {
    let expected = mem::take(&mut options.expected);
    let hashers = Hashers::for_body(&expected, options.legacy_checksums);
    let file = Arc::new(NewFile { template, ..NewFile::new(path, options)? });
    write(ops, file, body, expected, hashers).await
}

pub(super) async fn write(
    ops: &Ops,
    file: Arc<NewFile>,
    mut body: ByteStream,
    expected: Expected,
    hashers: Hashers,
) -> Result<Written> {
    let path = &file.path;
    let limit = ops.contents.size_limit(0);
    limit.check(expected.size.unwrap_or(0))?;

    // A refusal is rare without a condition, and then wastes little on a small body.
    let unchecked = match file.conditions.may_refuse() {
        true => ops.contents.tuning.inline_bytes,
        false => ops.contents.small_bytes(),
    };
    if expected.size.is_none_or(|size| size > unchecked as u64) || expected.expect_continue {
        Box::pin(ops.retry_on_conflict(|| precheck(ops, &file))).await?;
    }
    let parent = path.parent().unwrap_or_default();
    if !ops.resolver.seems_unlimited(&parent) {
        body = Box::pin(Room::for_body(ops, path, 0, expected.size, body)).await?;
    }
    let mut incoming = Incoming::new(body, expected.size, limit)?;
    if let Some(data) = incoming.whole_within(ops.contents.small_bytes()).await? {
        let (hashed, tuning) = (hashers.clone().over(&data)?, ops.contents.tuning);
        let held = ops.resolver.known_inline_bytes(&parent) + data.len() as u64;
        if data.is_empty()
            || data.len() <= tuning.inline_bytes && held <= tuning.inline_bytes_per_directory
        {
            let content = hashed.content(data.len() as u64, ops.contents.inline_layout(&data));
            if let Some(written) = try_publish(ops, &file, &content, &data, None).await? {
                return Ok(written);
            }
        }
        if data.len() <= tuning.chunk_bytes as usize
            && let Some(written) = Box::pin(try_small_extent(ops, &file, &data, hashed)).await?
        {
            return Ok(written);
        }
        incoming = Incoming::of(data);
    }
    Box::pin(create_from_extent(ops, &file, incoming, hashers)).await
}

/// `None` if the content must go the way of any other.
async fn try_publish(
    ops: &Ops,
    file: &Arc<NewFile>,
    content: &Content,
    inline: &Bytes,
    claim: Option<&ClaimGuard>,
) -> Result<Option<Written>> {
    file.retry(ops, || async {
        match publish(ops, file, content, inline, claim).await {
            Err(Abort::NoShortcut) => Ok(None),
            outcome => outcome.map(Some),
        }
    })
    .await
}

async fn try_small_extent(
    ops: &Ops,
    file: &Arc<NewFile>,
    data: &Bytes,
    hashed: Hashers,
) -> Result<Option<Written>> {
    let claimed = ops.retry_on_conflict(|| async {
        let Some(at) = ops.resolver.locate(&file.path).await? else { return Ok(None) };
        ops.contents.claim_small_extent(&at.dir).await.map(Some)
    });
    let Some(claim) = claimed.await? else { return Ok(None) };
    let (claim, content) = ops.contents.write_small_extent(claim, data.clone(), hashed).await?;
    let written = try_publish(ops, file, &content, &Bytes::new(), Some(&claim)).await?;
    Ok(written.inspect(|_| claim.disarm()))
}

async fn create_from_extent(
    ops: &Ops,
    file: &Arc<NewFile>,
    incoming: Incoming,
    hashers: Hashers,
) -> Result<Written> {
    let claimed = ops.retry_on_conflict(|| async {
        let (dir, is_staged) = match ops.resolver.locate(&file.path).await? {
            Some(at) => (at.dir, false),
            // The folders are made only for a body that has passed its checks.
            None if file.parents => {
                (ResolvedDir::detached(upload_directory(ops.committer.env.id()), None), true)
            }
            None => return Err(parent_missing(&file.path).into()),
        };
        Ok((ops.contents.claim_extent(&dir).await?, is_staged.then_some(dir)))
    });
    let (claim, staging) = claimed.await?;
    let mut extent = ops.contents.write_extent(claim, incoming, hashers).await?;
    let (content, no_data) = (ops.contents.write_record(&mut extent, None).await?, Bytes::new());
    let (content, claim) = match staging {
        Some(staging) => Box::pin(move_claim(ops, file, &staging, extent, content)).await?,
        None => (content, extent.claim),
    };
    let written = file.retry(ops, || publish(ops, file, &content, &no_data, Some(&claim))).await?;
    claim.disarm();
    Ok(written)
}

/// Makes the file's folder, and gives content that was claimed in `staging` a claim there. As in a
/// copy and a delete, it gains a second reference and then loses the first.
async fn move_claim(
    ops: &Ops,
    file: &NewFile,
    staging: &Arc<ResolvedDir>,
    mut extent: Extent,
    content: Content,
) -> Result<(Content, ClaimGuard)> {
    extent.claim.confirm().await?;
    let moved = ops.retry_on_conflict(|| async {
        let at = mkdir::locate(ops, &file.path, file.parents, &file.conditions).await?;
        let mut copy = [Inode { content: Some(content.clone()), ..Inode::default() }];
        let claim = ops.contents.add_references(&at.dir, &mut copy).await?;
        let [Inode { content, .. }] = copy;
        content.zip(claim).ok_or(Abort::Outdated)
    });
    let (moved, first) = (moved.await?, extent.claim.claim_ref);
    let release = move |draft: &mut Draft| {
        claims::redeem(draft, Some(first))?;
        resources::release(draft, Resource::Content(Reference::first(first.id)));
        Ok(())
    };
    ops.retry_on_conflict(|| edit::directory(&ops.committer, staging, vec![first.key()], release))
        .await?;
    extent.claim.disarm();
    Ok(moved)
}

/// The one commit that makes the file appear.
pub(super) async fn publish(
    ops: &Ops,
    file: &Arc<NewFile>,
    content: &Content,
    inline: &Bytes,
    claim: Option<&ClaimGuard>,
) -> Result<Written, Abort> {
    // The path is resolved anew: the body may have taken hours.
    let at = mkdir::locate(ops, &file.path, file.parents, &file.conditions).await?;
    let checks = ops.preconditions(&file.conditions, &file.path).await?;
    let spare = claim.filter(|claim| claim.is_spare).map(|claim| claim.claim_ref);
    if spare.is_some_and(|spare| spare.partition != at.dir.id) {
        return Err(Abort::NoShortcut);
    }
    let claim_ref = claim.map(|claim| claim.claim_in(at.dir.id)).transpose()?;
    let meter = ops.meter(&at);
    meter.expect(Usage::of_file(content.size)).await?;
    let (file, content, inline) = (file.clone(), content.clone(), inline.clone());
    let (retention, inline_limit) =
        (ops.retention_at(&at, &file.conditions), ops.contents.tuning.inline_bytes_per_directory);
    let claim_row = claim_ref.as_ref().map(ClaimRef::key);
    let placed = meter.edit(claim_row, move |draft, at| {
        let placed = file.put(draft, at, &checks, &content, &inline, &retention)?;
        if let Some(spare) = spare.filter(|_| Safeguard::SpareFallback.is_on(draft.env))
            && !claims::is_open(draft, spare)?
        {
            return Err(Abort::NoShortcut);
        }
        claims::redeem(draft, claim_ref)?;
        resources::require_inline_room(draft, &inline, inline_limit)?;
        Ok(placed)
    });
    let placed = placed.await?;
    meter.finish().await;
    Ok(at.written(placed, ops.now()))
}
