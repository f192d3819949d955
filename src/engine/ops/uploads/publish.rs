//! Publishing an upload: a transaction that the file's directory decides, as in a move.
//! So the file appears in the very commit that makes the upload count as published, and only once.

use std::sync::Arc;

use bytes::Bytes;
use tokio::sync::OnceCell;

use super::staged::{self, StagedUpload};
use crate::{
    Conditions, Digest, Error, ErrorKind, Result, Written,
    api::{ObjectChecksums, Upload, UploadKind, time::from_unix_millis},
    engine::{
        commit::Abort,
        content::{Joined, Source, empty_content},
        ops::{
            Ops,
            new_file::{self, NewFile},
            room::Room,
        },
        tree::{Location, Preconditions, dentries, edit},
        txn::{
            Decided,
            claims::{self, ClaimGuard},
            decide, txn_on,
        },
    },
    format::{ClaimRef, Disposal, Intent, StoredUpload, Usage},
};

/// `read_sources` must fail once it could not give the same content again.
pub(super) async fn join_and_publish<F: Future<Output = Result<Vec<Source>>>>(
    ops: &Ops,
    upload: &Location,
    file: &Arc<NewFile>,
    read_sources: impl Fn() -> F,
    digests: &[Digest],
    object: Option<ObjectChecksums>,
) -> Result<(StagedUpload, Written)> {
    let states = OnceCell::new();
    file.retry(ops, || async {
        let sources = read_sources().await?;
        let hash = || async {
            let size = sources.iter().map(|it| it.content.size).fold(0, u64::saturating_add);
            ops.contents.size_limit(0).check(size)?;
            new_file::precheck(ops, file).await?;
            Room::require(ops, &file.path, Usage::of_file(size)).await?;
            let hashed = ops.contents.hash_in_turn(&sources, digests).await;
            if hashed.as_ref().is_err_and(|error| error.kind() == ErrorKind::Corrupt) {
                // A part is not damaged if it was replaced, and freed.
                read_sources().await?;
            }
            Ok::<_, Abort>(hashed?)
        };
        let states = states.get_or_try_init(hash).await?;
        let target = new_file::prepare(ops, file).await?;
        let mut joined = ops.contents.join(&target.0.dir, &sources, states).await?;
        joined.content.object = object.clone().map(Box::new);
        publish(ops, upload, file, target, Some(joined)).await
    })
    .await
}

/// Without `joined`, the file gets the upload's own content.
pub(super) async fn publish(
    ops: &Ops,
    source: &Location,
    file: &Arc<NewFile>,
    (at, checks): (Location, Preconditions),
    joined: Option<Joined>,
) -> Result<(StagedUpload, Written), Abort> {
    let (meter, retention) = (ops.meter(&at), ops.retention_at(&at, &file.conditions));
    let (joined, guards) = joined.map(|it| (it.content, it.claims)).unzip();
    let held: Vec<_> = guards.iter().flatten().map(|guard| guard.claim_ref).collect();
    let (metered, file) = (&meter, file.clone());
    let steps = |claim_ref: ClaimRef| async move {
        let (whole, published) = freeze(ops, source, claim_ref).await?;
        let content = joined.or(whole.inode.content).ok_or_else(Upload::missing)?;
        let keys: Vec<_> = held.iter().chain([&claim_ref]).map(ClaimRef::key).collect();
        let decision = metered.edit(keys, move |draft, at| {
            let state = decide(draft, claim_ref)?;
            held.iter().try_for_each(|&claim_ref| claims::redeem(draft, Some(claim_ref)))?;
            Ok((file.put(draft, at, &checks, &content, &Bytes::new(), &retention)?, state))
        });
        let (placed, state) = decision.await?;
        Ok(Decided((published, placed), state))
    };
    let (published, placed) = ops.transactions.run(&at.dir, txn_on(&[source]), steps).await?;
    guards.into_iter().flatten().for_each(ClaimGuard::disarm);
    meter.finish().await;
    Ok((published, at.written(placed, ops.now())))
}

/// Writes the upload's intent, and returns it as it is and as it will be.
async fn freeze(
    ops: &Ops,
    source: &Location,
    claim_ref: ClaimRef,
) -> Result<(StagedUpload, StagedUpload), Abort> {
    edit::dentry(&ops.committer, source, move |draft, source| {
        let whole = staged::get(draft, source)?;
        if whole.state.published {
            return Err(Upload::missing().into());
        }
        let disposal = match whole.state.kind {
            UploadKind::Sequential => require_whole(&whole).map(|()| Disposal::Leaves)?,
            // A join has references of its own to the parts that it needs.
            _ => Disposal::Purged,
        };
        let mut published = whole.clone();
        (published.inode.content, published.inode.report) = (Some(empty_content()), None);
        published.state.published = true;
        let then = Some(published.clone().into_inode());
        let intent = Intent { claim_ref, then, copied: false, disposal, events: Vec::new() };
        dentries::put_intent(draft, source.name(), Some(whole.clone().into_inode()), intent);
        Ok((whole, published))
    })
    .await
}

pub(super) fn require_whole(upload: &StagedUpload) -> Result<()> {
    if upload.state.length != Some(upload.offset()) {
        // The caller saw a last part that is not acknowledged yet.
        return Err(Error::unavailable("the upload is not whole yet; try again"));
    }
    Ok(())
}

/// What was asked for at the start, by someone with the rights that they have now.
pub(super) fn new_file(state: &StoredUpload, acting: Conditions) -> Arc<NewFile> {
    let (state, if_unmodified_since) =
        (state.clone(), state.if_unmodified_since.map(from_unix_millis));
    let conditions = match state.kind {
        // Its conditions may come at its end instead.
        UploadKind::Multipart => Conditions {
            if_match: acting.if_match.or(state.if_match),
            if_none_match: acting.if_none_match.or(state.if_none_match),
            if_unmodified_since: acting.if_unmodified_since.or(if_unmodified_since),
            ..acting
        },
        _ => Conditions {
            if_match: state.if_match,
            if_none_match: state.if_none_match,
            if_unmodified_since,
            lists: state.lists,
            ..acting
        },
    };
    Arc::new(NewFile {
        path: state.path,
        parents: state.parents,
        conditions: Arc::new(conditions),
        content_type: state.content_type,
        modified: state.modified,
        attributes: state.attributes,
        copy_of: None,
        template: None,
    })
}
