//! Publishing a whole upload: a transaction that the file's directory decides, as in a move.
//! So the file appears in the very commit that makes the upload count as published, and only once.

use std::sync::Arc;

use bytes::Bytes;
use futures_util::TryStreamExt;
use uuid::Uuid;

use super::{
    describe, discard,
    staged::{self, StagedUpload, location_of},
};
use crate::{
    Conditions, Digest, Error, ErrorKind, Result,
    api::{Upload, time::from_unix_millis},
    engine::{
        commit::Abort,
        content::{Hashers, empty_content, resume_sha256},
        ops::{
            Ops,
            create::{self, NewFile},
        },
        tree::{Location, dentries, edit},
        txn::{Decided, decide, txn_on},
    },
    format::{ClaimRef, Disposal, Intent, StoredUpload},
};

/// Of `acting`, only who acts counts.
pub(crate) async fn finish(ops: &Ops, id: Uuid, acting: Conditions) -> Result<Upload> {
    let source = &location_of(id);
    let outcome = ops.retry_on_conflict(|| async {
        let upload = StagedUpload::read(ops, source).await?;
        if upload.state.published {
            return Ok(upload);
        }
        verify_digests(ops, source, &upload).await?;
        publish(ops, source, Arc::new(new_file(upload.state, acting.clone()))).await
    });
    match outcome.await {
        Ok(upload) => Ok(upload.describe()),
        // No further try could pass.
        Err(error) if error.kind() == ErrorKind::DigestMismatch => discard(ops, id, error).await,
        // Another request may have published it, and so made the file that was in the way.
        Err(error) if error.kind() != ErrorKind::Unavailable => {
            Some(describe(ops, id).await?).filter(|upload| upload.published).ok_or(error)
        }
        Err(error) => Err(error),
    }
}

/// Holds an upload to the digests that it began with. Only SHA-256 is known without reading it.
async fn verify_digests(ops: &Ops, source: &Location, upload: &StagedUpload) -> Result<()> {
    let digests = &upload.state.digests;
    let Some(content) = upload.inode.content.as_ref().filter(|_| !digests.is_empty()) else {
        return Ok(());
    };
    require_whole(upload)?;
    let mut hashers = Hashers::for_new_file(digests, false);
    match upload.record(ops).await? {
        Some((_, record)) if digests.iter().all(|it| matches!(it, Digest::Sha256(_))) => {
            hashers.whole = resume_sha256(&record.hash_state)?;
        }
        Some(_) => {
            let mut chunks = ops.contents.read(content, 0..content.size, source.path.clone());
            while let Some(chunk) = chunks.try_next().await? {
                hashers.update(&chunk);
            }
        }
        None => {}
    }
    hashers.verify()
}

async fn publish(ops: &Ops, source: &Location, file: Arc<NewFile>) -> Result<StagedUpload, Abort> {
    let (at, checks) = create::prepare(ops, &file).await?;
    let (meter, retention) = (ops.meter(&at), ops.retention_at(&at, &file.conditions));
    let metered = &meter;
    let steps = |claim_ref: ClaimRef| async move {
        let (whole, published) = freeze(ops, source, claim_ref).await?;
        let content = whole.inode.content.ok_or_else(Upload::missing)?;
        let decision = metered.edit([claim_ref.key()], move |draft, at| {
            let state = decide(draft, claim_ref)?;
            file.put(draft, at, &checks, &content, &Bytes::new(), &retention)?;
            Ok(state)
        });
        Ok(Decided(published, decision.await?))
    };
    let published = ops.transactions.run(&at.dir, txn_on(&[source]), steps).await?;
    meter.finish().await;
    Ok(published)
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
            return Err(Abort::Outdated);
        }
        require_whole(&whole)?;
        let mut published = whole.clone();
        (published.inode.content, published.state.published) = (Some(empty_content()), true);
        let then = Some(published.clone().into_inode());
        let intent = Intent {
            claim_ref,
            then,
            copied: false,
            disposal: Disposal::Leaves,
            events: Vec::new(),
        };
        dentries::put_intent(draft, source.name(), Some(whole.clone().into_inode()), intent);
        Ok((whole, published))
    })
    .await
}

fn require_whole(upload: &StagedUpload) -> Result<()> {
    if upload.state.length != Some(upload.offset()) {
        // The caller saw a last part that is not acknowledged yet.
        return Err(Error::unavailable("the upload is not whole yet; try again"));
    }
    Ok(())
}

/// What was asked for at the start, by someone with the rights that they have now.
fn new_file(state: StoredUpload, acting: Conditions) -> NewFile {
    let conditions = Conditions {
        if_match: state.if_match,
        if_none_match: state.if_none_match,
        if_unmodified_since: state.if_unmodified_since.map(from_unix_millis),
        lists: state.lists,
        ..acting
    };
    NewFile {
        path: state.path,
        parents: state.parents,
        conditions: Arc::new(conditions),
        content_type: state.content_type,
        modified: state.modified,
        template: None,
    }
}
