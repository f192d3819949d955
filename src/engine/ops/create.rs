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
        tree::{Location, ResolvedDir, edit, errors::parent_missing, resources},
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
    if !ops.resolver.seems_unlimited(&path.parent().unwrap_or_default()) {
        body = Box::pin(Room::for_body(ops, path, 0, expected.size, body)).await?;
    }
    let mut incoming = Incoming::new(body, expected.size, limit)?;
    match incoming.whole_within(ops.contents.small_bytes()).await? {
        Some(data) => {
            let hashed = hashers.over(&data)?;
            file.retry(ops, || create_small(ops, &file, &data, &hashed)).await
        }
        None => Box::pin(create_from_extent(ops, &file, incoming, hashers)).await,
    }
}

/// For a body that is in memory, and so can be stored anew in each attempt.
async fn create_small(
    ops: &Ops,
    file: &Arc<NewFile>,
    data: &Bytes,
    hashed: &Hashers,
) -> Result<Written, Abort> {
    let locate = || mkdir::locate(ops, &file.path, file.parents, &file.conditions);
    let at = locate().await?;
    if ops.contents.may_fit_inline(&at.dir, data) {
        let content = hashed.content(data.len() as u64, ops.contents.inline_layout(data));
        match publish(ops, file, &at, &content, data, None).await {
            Err(Abort::InlineFull) => {}
            outcome => return outcome,
        }
    }
    let from_extent = async {
        let at = if ops.contents.throttle.admit().await { locate().await? } else { at };
        let (claim, content) = ops.contents.write_small_extent(&at.dir, data, hashed).await?;
        match publish(ops, file, &at, &content, &Bytes::new(), Some(&claim)).await {
            Err(Abort::ClaimRevoked) if Safeguard::SpareFallback.is_on(&*ops.committer.env) => {
                Err(Abort::Outdated)
            }
            outcome => outcome.inspect(|_| claim.disarm()),
        }
    };
    Box::pin(from_extent).await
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
    let written = file.retry(ops, || async {
        // The path is resolved anew: the body may have taken hours.
        let at = mkdir::locate(ops, &file.path, file.parents, &file.conditions).await?;
        publish(ops, file, &at, &content, &no_data, Some(&claim)).await
    });
    written.await.inspect(|_| claim.disarm())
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
    at: &Location,
    content: &Content,
    inline: &Bytes,
    claim: Option<&ClaimGuard>,
) -> Result<Written, Abort> {
    let checks = ops.preconditions(&file.conditions, &file.path).await?;
    let claim_ref = claim.map(|claim| claim.claim_in(at.dir.id)).transpose()?;
    let meter = ops.meter(at);
    meter.expect(Usage::of_file(content.size)).await?;
    let (file, content, inline) = (file.clone(), content.clone(), inline.clone());
    let (retention, inline_limit) =
        (ops.retention_at(at, &file.conditions), ops.contents.tuning.inline_bytes_per_directory);
    let claim_row = claim_ref.as_ref().map(ClaimRef::key);
    let placed = meter.edit(claim_row, move |draft, at| {
        let placed = file.put(draft, at, &checks, &content, &inline, &retention)?;
        claims::redeem(draft, claim_ref)?;
        resources::require_inline_room(draft, &inline, inline_limit)?;
        Ok(placed)
    });
    let placed = placed.await?;
    meter.finish().await;
    Ok(at.written(placed, ops.now()))
}
