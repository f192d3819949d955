//! Writing a body as a new extent, with the network, the hash and the store all busy at once.

use std::{iter, sync::Arc};

use bytes::{Bytes, BytesMut};
use tokio::{
    sync::mpsc,
    task::{JoinHandle, JoinSet, spawn_blocking},
};
use uuid::Uuid;

use super::{Contents, budget::ChunkPermit, hashers::Hashers, incoming::Incoming, stopping};
use crate::{
    Result,
    engine::{
        commit::{Abort, unless_missing},
        tree::ResolvedDir,
        txn::claims::{self, ClaimGuard},
    },
    format::{
        Content, ContentRecord, Header, Layout, Piece, Purpose, Reference, chunk_checksum, encode,
        length,
    },
    store::Chunk,
};

/// A claim covers this many chunks at first, and is widened as the upload goes on. So cleaning up
/// costs what was sent, not what was announced.
const FIRST_RESERVATION: u32 = 256;
const MAX_WIDENING: u32 = 16 * 1024;
/// Up to this, hashing is not worth another thread, of which a crowd of uploads would take hundreds.
const HASH_IN_PLACE_BYTES: usize = 64 * 1024;

/// Chunks that are all in the store, under a claim, and in no file yet.
pub(crate) struct Extent {
    pub claim: ClaimGuard,
    pub piece: Piece,
    pub hashers: Hashers,
    recorded: Option<ContentRecord>,
}

impl Contents {
    pub async fn claim_extent(&self, dir: &Arc<ResolvedDir>) -> Result<ClaimGuard, Abort> {
        self.throttle.admit().await;
        claims::open(&self.committer, dir, Purpose::Extent { chunks: FIRST_RESERVATION }).await
    }

    /// Writes the chunks and the record at once, since `hashed` has seen all of the content. The
    /// directory was resolved just now. The claim may have been revoked before the work began.
    pub async fn write_small_extent(
        &self,
        dir: &Arc<ResolvedDir>,
        data: &Bytes,
        hashed: &Hashers,
    ) -> Result<(ClaimGuard, Content), Abort> {
        let claim = self.spare_claims.claim(dir).await?;
        let (id, store) = (claim.claim_ref.id, &self.committer.store);
        let piece = Piece::extent(id, data.len() as u64, self.tuning.chunk_bytes);
        let mut extent = Extent { claim, piece, hashers: hashed.clone(), recorded: None };
        let put = async {
            for (index, part) in (0..).zip(data.chunks(piece.chunk_bytes as usize)) {
                let checksum = chunk_checksum(id, index, part);
                store.put_chunk(id, index, &Chunk { checksum, data: data.slice_ref(part) }).await?;
            }
            store.finish_extent(id, piece.chunks()).await
        };
        let ((), content) = tokio::try_join!(put, self.write_record(&mut extent, None))?;
        Ok((extent.claim, content))
    }

    pub async fn write_extent(
        &self,
        mut claim: ClaimGuard,
        mut incoming: Incoming,
        hashers: Hashers,
    ) -> Result<Extent> {
        let id = claim.claim_ref.id;
        let stated = incoming.stated;
        let (chunk_size, filling_room) =
            self.budget.for_filling(self.tuning.chunk_bytes, stated).await;
        let chunk_bytes = chunk_size as usize;
        let mut pipeline = Pipeline::new(self, id, hashers);
        let (mut len, mut reserved) = (0, FIRST_RESERVATION);
        let mut filling = BytesMut::new();
        while let Some(data) = incoming.next(chunk_bytes - filling.len()).await? {
            if pipeline.chunks == reserved {
                reserved += (reserved * 3).min(MAX_WIDENING);
                claim.renew(Purpose::Extent { chunks: reserved }).await?;
            }
            claim.keep_alive().await?;
            let to_come = stated.map_or(u64::MAX, |size| size - len);
            filling.reserve(to_come.min((chunk_bytes - filling.len()) as u64) as usize);
            filling.extend_from_slice(&data);
            len += data.len() as u64;
            if filling.len() == chunk_bytes {
                pipeline.push(std::mem::take(&mut filling).freeze()).await?;
            }
        }
        // A store forgets an erasure in time, so nothing is written after a long silence unchecked.
        claim.keep_alive().await?;
        if !filling.is_empty() {
            pipeline.push(filling.freeze()).await?;
        }
        drop(filling_room);
        let hashers = pipeline.finish().await?;
        hashers.verify()?;
        Ok(Extent { claim, piece: Piece::extent(id, len, chunk_size), hashers, recorded: None })
    }

    /// Writes the extent's record, as the content that follows `base`, and returns the file's new content.
    pub async fn write_record(
        &self,
        extent: &mut Extent,
        base: Option<&(Reference, ContentRecord)>,
    ) -> Result<Content> {
        let Piece { id, chunk_bytes, .. } = extent.piece;
        let record = ContentRecord::new(base, extent.piece, extent.hashers.state());
        let size = length(&record.pieces);
        match extent.recorded.replace(record.clone()) {
            None => {
                extent.claim.keep_alive().await?;
                let header = encode(&Header { record: Some(record), ..Header::default() });
                self.committer.store.seed(id, header).await?
            }
            Some(recorded) if recorded == record => {}
            Some(_) => {
                let rewrite = self.committer.commit(id, Vec::new(), move |draft| {
                    draft.idempotent();
                    draft.skip_fsync();
                    draft.header.record = Some(record.clone());
                    Ok(())
                });
                // If it is missing the claim was revoked, which the commit will find.
                unless_missing(rewrite.await)?;
            }
        }
        let reference = Reference::first(id);
        let layout = if base.is_some() {
            Layout::Appended { reference }
        } else {
            Layout::Extent { reference, chunk_bytes }
        };
        Ok(extent.hashers.content(size, layout))
    }
}

struct Pipeline<'a> {
    contents: &'a Contents,
    extent: Uuid,
    chunks: u32,
    puts: JoinSet<Result<()>>,
    to_hash: mpsc::Sender<PermittedChunk>,
    hashing: JoinHandle<Result<Hashers>>,
}

/// The store and the hash use the same chunk, and so the same room.
type PermittedChunk = (Bytes, Arc<ChunkPermit>);

impl<'a> Pipeline<'a> {
    fn new(contents: &'a Contents, extent: Uuid, hashers: Hashers) -> Self {
        let (to_hash, queue) = mpsc::channel(contents.tuning.chunks_in_flight);
        let hashing = tokio::spawn(hash_in_order(Box::new(hashers), queue));
        Self { contents, extent, chunks: 0, puts: JoinSet::new(), to_hash, hashing }
    }

    async fn push(&mut self, data: Bytes) -> Result<()> {
        if self.puts.len() >= self.contents.tuning.chunks_in_flight
            && let Some(put) = self.puts.join_next().await
        {
            put.map_err(stopping)??;
        }
        let permit = Arc::new(self.contents.budget.for_store(data.len() as u32).await);
        self.to_hash.send((data.clone(), permit.clone())).await.map_err(stopping)?;
        let (store, extent, index) =
            (self.contents.committer.store.clone(), self.extent, self.chunks);
        self.puts.spawn(async move {
            let _permit = permit;
            let chunk = Chunk { checksum: chunk_checksum(extent, index, &data), data };
            store.put_chunk(extent, index, &chunk).await
        });
        self.chunks += 1;
        Ok(())
    }

    /// Makes the extent durable while the last chunks are hashed.
    async fn finish(mut self) -> Result<Hashers> {
        drop(self.to_hash);
        while let Some(put) = self.puts.join_next().await {
            put.map_err(stopping)??;
        }
        self.contents.committer.store.finish_extent(self.extent, self.chunks).await?;
        self.hashing.await.map_err(stopping)?
    }
}

/// Keeps its thread for as long as chunks are waiting, since each handover costs a wake-up.
async fn hash_in_order(
    mut hashers: Box<Hashers>,
    mut queue: mpsc::Receiver<PermittedChunk>,
) -> Result<Hashers> {
    while let Some(first) = queue.recv().await {
        if first.0.len() <= HASH_IN_PLACE_BYTES {
            hashers.update(&first.0);
            continue;
        }
        let hash = move || {
            for (data, _permit) in iter::once(first).chain(iter::from_fn(|| queue.try_recv().ok()))
            {
                hashers.update(&data);
            }
            (hashers, queue)
        };
        (hashers, queue) = spawn_blocking(hash).await.map_err(stopping)?;
    }
    Ok(*hashers)
}
