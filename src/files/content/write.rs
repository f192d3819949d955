//! Writing a body as a new extent, with the network, the hash and the store all busy at once.

use std::sync::Arc;

use bytes::{Bytes, BytesMut};
use tokio::task::{JoinHandle, JoinSet, spawn_blocking};
use uuid::Uuid;

use super::{Hashers, Incoming, stopping};
use crate::{
    Result,
    files::{
        Core,
        claims::Claimed,
        directory::unless_missing,
        format::{Body, Content, Data, Header, Piece, Purpose, Reference, chunk_checksum},
        ledger::Stop,
        resolve::Folder,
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
    pub claimed: Claimed,
    pub piece: Piece,
    pub hashers: Hashers,
    recorded: Option<Content>,
}

impl Core {
    pub(crate) async fn claim_extent(
        self: &Arc<Self>,
        folder: &Arc<Folder>,
    ) -> Result<Claimed, Stop> {
        self.claim(folder, Purpose::Extent { chunks: FIRST_RESERVATION }).await
    }

    pub(crate) async fn write_extent(
        &self,
        mut claimed: Claimed,
        mut incoming: Incoming,
        hashers: Hashers,
    ) -> Result<Extent> {
        let id = claimed.ticket.id;
        let stated = incoming.stated();
        let (chunk_size, filling_room) =
            self.budget.for_filling(self.tuning.chunk_bytes, stated).await;
        let chunk_bytes = chunk_size as usize;
        let mut pipeline = Pipeline {
            core: self,
            extent: id,
            chunks: 0,
            puts: JoinSet::new(),
            hashing: Hashing::Idle(Box::new(hashers)),
        };
        let (mut len, mut reserved) = (0, FIRST_RESERVATION);
        let mut filling = BytesMut::new();
        while let Some(data) = incoming.next(chunk_bytes - filling.len()).await? {
            if pipeline.chunks == reserved {
                reserved += (reserved * 3).min(MAX_WIDENING);
                claimed.renew(Purpose::Extent { chunks: reserved }).await?;
            }
            claimed.keep_alive().await?;
            let to_come = stated.map_or(u64::MAX, |size| size - len);
            filling.reserve(to_come.min((chunk_bytes - filling.len()) as u64) as usize);
            filling.extend_from_slice(&data);
            len += data.len() as u64;
            if filling.len() == chunk_bytes {
                pipeline.push(std::mem::take(&mut filling).freeze()).await?;
            }
        }
        if !filling.is_empty() {
            pipeline.push(filling.freeze()).await?;
        }
        drop(filling_room);
        let hashers = pipeline.finish().await?;
        hashers.verify()?;
        self.store().direct.finish_extent(id).await?;
        Ok(Extent { claimed, piece: Piece::extent(id, len, chunk_size), hashers, recorded: None })
    }

    /// Writes the extent's record, as the content that follows `base`, and returns the file's new body.
    pub(crate) async fn record_extent(
        &self,
        extent: &mut Extent,
        base: Option<(Reference, &Content)>,
    ) -> Result<Body> {
        let Piece { id, chunk_bytes, .. } = extent.piece;
        let mut pieces = base.map(|(_, content)| content.folded()).unwrap_or_default();
        pieces.push(extent.piece);
        let size = pieces.iter().map(|piece| piece.len).sum();
        let hash_state = extent.hashers.state();
        let content = Content {
            holders: 1,
            first_held: true,
            base: base.map(|(reference, _)| reference),
            pieces,
            hash_state,
        };
        match extent.recorded.replace(content.clone()) {
            None => {
                self.store()
                    .seed(id, &Header { content: Some(content), ..Header::default() })
                    .await?
            }
            Some(recorded) if recorded == content => {}
            Some(_) => {
                let rewrite = self.ledger.change(id, Vec::new(), move |draft| {
                    draft.repeatable();
                    draft.dispensable();
                    draft.header.content = Some(content.clone());
                    Ok(())
                });
                // If it is missing the claim was revoked, which the commit will find.
                unless_missing(rewrite.await)?;
            }
        }
        let reference = Reference::first(id);
        let data = if base.is_some() {
            Data::Appended { reference }
        } else {
            Data::Extent { reference, chunk_bytes }
        };
        Ok(extent.hashers.body(size, data))
    }
}

struct Pipeline<'a> {
    core: &'a Core,
    extent: Uuid,
    chunks: u32,
    puts: JoinSet<Result<()>>,
    hashing: Hashing,
}

enum Hashing {
    Idle(Box<Hashers>),
    Busy(JoinHandle<Box<Hashers>>),
}

impl Pipeline<'_> {
    async fn push(&mut self, data: Bytes) -> Result<()> {
        if self.puts.len() >= self.core.tuning.chunks_in_flight
            && let Some(put) = self.puts.join_next().await
        {
            put.map_err(stopping)??;
        }
        // The store and the hash share the chunk, and so its room.
        let lease = Arc::new(self.core.budget.for_store(data.len() as u32).await);
        let hashing_lease = lease.clone();
        let (store, extent, index, bytes) =
            (self.core.store().clone(), self.extent, self.chunks, data.clone());
        self.puts.spawn(async move {
            let _lease = lease;
            let chunk = Chunk { checksum: chunk_checksum(extent, index, &bytes), data: bytes };
            store.put_chunk(extent, index, &chunk).await
        });
        self.chunks += 1;

        let mut hashers = self.hashers().await?;
        let large = data.len() > HASH_IN_PLACE_BYTES;
        let hash = move || {
            let _lease = hashing_lease;
            hashers.update(&data);
            hashers
        };
        self.hashing =
            if large { Hashing::Busy(spawn_blocking(hash)) } else { Hashing::Idle(hash()) };
        Ok(())
    }

    async fn finish(mut self) -> Result<Hashers> {
        while let Some(put) = self.puts.join_next().await {
            put.map_err(stopping)??;
        }
        Ok(*self.hashers().await?)
    }

    async fn hashers(&mut self) -> Result<Box<Hashers>> {
        match &mut self.hashing {
            Hashing::Idle(hashers) => Ok(std::mem::take(hashers)),
            Hashing::Busy(task) => task.await.map_err(stopping),
        }
    }
}
