//! Making the file of an upload whose bytes are all there.

use futures_util::{TryStreamExt, future::join_all};
use uuid::Uuid;

use super::{
    describe, discard, end, partials,
    publish::{join_and_publish, new_file, publish, require_whole},
    staged::{StagedUpload, location_of},
};
use crate::{
    Conditions, Digest, Error, ErrorKind, Result,
    api::{Upload, UploadKind},
    engine::{
        content::{Hashers, resume_sha256},
        ops::{Ops, new_file},
        tree::Location,
    },
};

/// Of `acting`, only who acts counts.
pub(crate) async fn finish(ops: &Ops, id: Uuid, acting: Conditions) -> Result<Upload> {
    match make_file(ops, &location_of(id), acting).await {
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

async fn make_file(ops: &Ops, source: &Location, acting: Conditions) -> Result<StagedUpload> {
    let upload = StagedUpload::read(ops, source).await?;
    let (state, file) = (&upload.state, new_file(&upload.state, acting));
    match &state.kind {
        _ if state.published => Ok(upload),
        UploadKind::Sequential => {
            verify_digests(ops, source, &upload).await?;
            let published = file.retry(ops, || async {
                publish(ops, source, &file, new_file::prepare(ops, &file).await?, None).await
            });
            Ok(published.await?.0)
        }
        UploadKind::Final(ids) => {
            let sources = || partials::sources(ops, ids, &state.maker);
            let joined = join_and_publish(ops, source, &file, sources, &state.digests, None);
            let (published, _) = Box::pin(joined).await?;
            // Any that is left expires.
            join_all(ids.iter().map(|&id| end(ops, id))).await;
            Ok(published)
        }
        UploadKind::Partial | UploadKind::Multipart => {
            Err(Error::invalid("this upload does not make a file by itself"))
        }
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
