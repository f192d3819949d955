//! Reading a range of content: straight to its first chunk, several ahead, each one checked.

use std::{collections::VecDeque, ops::Range, sync::Arc, task::Poll, time::Duration};

use bytes::Bytes;
use futures_util::{StreamExt, TryStreamExt, poll, stream};
use tokio::{
    sync::mpsc::{self, Permit},
    time::timeout,
};
use tokio_util::task::AbortOnDropHandle;
use uuid::Uuid;

use super::{Contents, budget::ChunkPermit, naming, part_of, stopping};
use crate::{
    ByteStream, Error, Path, Result,
    env::Safeguard,
    format::{Content, Layout, Piece, chunk_checksum},
    store::RetryingStore,
};

/// A reader that takes nothing for this long loses its chunks, if others need the room.
const IDLE: Duration = Duration::from_millis(100);

impl Contents {
    /// Streams part of a file that is not inline. Errors name `path`.
    pub fn read(self: &Arc<Self>, content: &Content, range: Range<u64>, path: Path) -> ByteStream {
        if let Layout::Extent { reference, chunk_bytes } = content.layout
            && content.size <= u64::from(chunk_bytes).min(self.small_bytes() as u64)
            && !range.is_empty()
        {
            let whole = self.clone().read_small(reference.content, content.size as usize);
            let part = stream::once(whole).map_ok(move |data| part_of(&data, range.clone()));
            return part.map_err(move |error| naming(&path, error)).boxed();
        }
        let download = Download { contents: self.clone(), content: content.clone(), range };
        // A task, since a reader that has stalled does not poll, and could give nothing back.
        let start = async {
            let (sender, receiver) = mpsc::channel(1);
            let task = AbortOnDropHandle::new(tokio::spawn(download.run(sender)));
            stream::try_unfold((receiver, task), |(mut receiver, task)| async {
                match receiver.recv().await {
                    Some(data) => Ok(Some((data, (receiver, task)))),
                    None => task.await.map_err(stopping)?.map(|()| None),
                }
            })
        };
        stream::once(start).flatten().map_err(move |error| naming(&path, error)).boxed()
    }

    async fn read_small(self: Arc<Self>, extent: Uuid, len: usize) -> Result<Bytes> {
        let key =
            if Safeguard::ContentId.is_on(&*self.committer.env) { extent } else { Uuid::nil() };
        if let Some(data) = self.cached.get(&key).filter(|data| data.len() == len) {
            return Ok(data);
        }
        let _room = self.budget.for_store(len as u32).await;
        Ok(self.remember(key, &fetch(self.committer.store.clone(), extent, 0, len, 0..len).await?))
    }
}

struct Download {
    contents: Arc<Contents>,
    content: Content,
    /// What is not yet handed out.
    range: Range<u64>,
}

impl Download {
    async fn run(mut self, reader: mpsc::Sender<Bytes>) -> Result<()> {
        let mut depth = self.contents.tuning.chunks_in_flight;
        while !self.range.is_empty() {
            let Ok(room) = reader.reserve().await else { break };
            self.send_until_idle(&reader, room, depth).await?;
            // What is read ahead for a slow reader would only be dropped again.
            depth = 1;
        }
        Ok(())
    }

    /// Ends with the range, or by dropping all its chunks. It always sends something first.
    async fn send_until_idle(
        &mut self,
        reader: &mpsc::Sender<Bytes>,
        room: Permit<'_, Bytes>,
        depth: usize,
    ) -> Result<()> {
        let mut room = Some(room);
        let mut chunks =
            Chunks::new(self.contents.clone(), &self.content, self.range.clone(), depth);
        while let Some((mut data, cost, _permit)) = chunks.next().await? {
            while !data.is_empty() {
                let room = match room.take() {
                    Some(room) => Some(room),
                    None => self.wait_for_room(reader).await,
                };
                let Some(room) = room else { return Ok(()) };
                let slice = self.contents.budget.hand_out(&mut data, cost);
                self.range.start += slice.len() as u64;
                room.send(slice);
            }
        }
        Ok(())
    }

    async fn wait_for_room<'a>(
        &self,
        reader: &'a mpsc::Sender<Bytes>,
    ) -> Option<Permit<'a, Bytes>> {
        loop {
            match timeout(IDLE, reader.reserve()).await {
                Ok(room) => return room.ok(),
                Err(_) if self.contents.budget.is_scarce() => return None,
                Err(_) => {}
            }
        }
    }
}

/// The wanted part of a chunk, the memory that it keeps alive, and the room for that.
type Fetched = (Bytes, u32, ChunkPermit);

struct Chunks {
    contents: Arc<Contents>,
    /// The record that lists the pieces, until it has been read.
    record: Option<Uuid>,
    /// The pieces from `offset` on, the next one last.
    pending: Vec<Piece>,
    offset: u64,
    /// What is not yet asked of the store.
    range: Range<u64>,
    /// How many fetches may run. It grows with each chunk, up to what suits the store.
    depth: usize,
    /// Tasks, so that they finish and free the store's connections even while the client stalls.
    fetches: VecDeque<AbortOnDropHandle<Result<Fetched>>>,
}

impl Chunks {
    fn new(contents: Arc<Contents>, content: &Content, range: Range<u64>, depth: usize) -> Self {
        let (pending, record) = match content.layout {
            Layout::Extent { reference, chunk_bytes } => {
                (vec![Piece::extent(reference.content, content.size, chunk_bytes)], None)
            }
            Layout::Appended { reference } => (Vec::new(), Some(reference.content)),
            Layout::Empty | Layout::Inline(_) => (Vec::new(), None),
        };
        Self { contents, record, pending, offset: 0, range, depth, fetches: VecDeque::new() }
    }

    async fn next(&mut self) -> Result<Option<Fetched>> {
        while !self.range.is_empty() && self.fetches.len() < self.depth {
            let extent = self.seek().await?;
            let chunk_bytes = u64::from(extent.chunk_bytes);
            // To read a small chunk among several, a store may take the room of a usual one.
            let cost = match extent.len <= chunk_bytes {
                true => extent.len as u32,
                false => extent.chunk_bytes.max(self.contents.tuning.chunk_bytes),
            };
            let permit = match self.contents.budget.for_reading_ahead(cost) {
                Some(permit) => permit,
                None if self.fetches.is_empty() => self.contents.budget.for_store(cost).await,
                None => break,
            };
            let index = (self.range.start - self.offset) / chunk_bytes;
            let start = self.offset + index * chunk_bytes;
            let len = chunk_bytes.min(self.offset + extent.len - start);
            let end = self.range.end.min(start + len);
            let wanted = (self.range.start - start) as usize..(end - start) as usize;
            let store = self.contents.committer.store.clone();
            let fetch = fetch(store, extent.id, index as u32, len as usize, wanted);
            let mut fetch = Box::pin(async move { Ok((fetch.await?, cost, permit)) });
            self.range.start = end;
            // What a store has at hand is best sent at once, while the processor's cache holds it.
            if self.fetches.is_empty()
                && let Poll::Ready(fetched) = poll!(&mut fetch)
            {
                return fetched.map(Some);
            }
            self.fetches.push_back(AbortOnDropHandle::new(tokio::spawn(fetch)));
        }
        self.depth = self.contents.tuning.chunks_in_flight.min(self.depth + 1);
        match self.fetches.pop_front() {
            Some(fetch) => fetch.await.map_err(stopping)?.map(Some),
            None => Ok(None),
        }
    }

    /// The extent that holds the start of the range. It begins at `offset`.
    async fn seek(&mut self) -> Result<Piece> {
        let damaged = || {
            Error::corrupt(
                "the record of its content is damaged, or gone because the file was deleted",
            )
        };
        if let Some(record) = self.record.take() {
            let pieces = self.contents.read_record(record).await?.ok_or_else(damaged)?.pieces;
            self.pending.extend(pieces.into_iter().rev());
        }
        loop {
            let piece = self.pending.pop().ok_or_else(damaged)?;
            if self.offset + piece.len <= self.range.start {
                self.offset += piece.len;
            } else if piece.level > 0 {
                let record = self.contents.read_record(piece.id).await?.ok_or_else(damaged)?;
                let parts = record.unfold(piece.level).ok_or_else(damaged)?;
                self.pending.extend(parts.into_iter().rev());
            } else if piece.is_join {
                let record = self.contents.read_record(piece.id).await?.ok_or_else(damaged)?;
                let pieces = record.parts.into_iter().flat_map(|part| part.pieces);
                self.pending.extend(pieces.filter(|it| !it.is_join).rev());
            } else if piece.chunk_bytes == 0 {
                return Err(damaged());
            } else {
                self.pending.push(piece);
                return Ok(piece);
            }
        }
    }
}

async fn fetch(
    store: RetryingStore,
    extent: Uuid,
    index: u32,
    len: usize,
    wanted: Range<usize>,
) -> Result<Bytes> {
    let damaged = |what| Error::corrupt(format!("chunk {index} of content {extent} {what}"));
    let chunk = store.get_chunk(extent, index).await?;
    let chunk = chunk.ok_or_else(|| damaged("is lost, or gone because the file was deleted"))?;
    if chunk.data.len() != len || chunk.checksum != chunk_checksum(extent, index, &chunk.data) {
        return Err(damaged("fails its checksum"));
    }
    Ok(chunk.data.slice(wanted))
}
