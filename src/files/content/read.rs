//! Reading a range of content: straight to its first chunk, several ahead, each one checked.

use std::{collections::VecDeque, ops::Range, sync::Arc};

use bytes::Bytes;
use futures_util::{StreamExt, TryStreamExt, stream};
use quick_cache::{Weighter, sync::Cache};
use tokio::sync::OwnedSemaphorePermit;
use tokio_util::task::AbortOnDropHandle;
use uuid::Uuid;

use super::stopping;
use crate::{
    ByteStream, Error, ErrorKind, Path, Result,
    files::{
        Core,
        format::{Body, Content, Data, Inline, Piece, chunk_checksum},
        ledger::Patient,
    },
    store::Freshness,
};

#[derive(Clone)]
pub(crate) struct InlineWeight;

impl Weighter<Uuid, Bytes> for InlineWeight {
    fn weight(&self, _: &Uuid, data: &Bytes) -> u64 {
        data.len() as u64 + 128
    }
}

/// Inline content never changes under its id, so nothing here can go stale.
pub(crate) type InlineCache = Cache<Uuid, Bytes, InlineWeight>;

impl Core {
    pub(crate) fn inline_cache() -> InlineCache {
        Cache::with_weighter(4096, 16 << 20, InlineWeight)
    }

    /// `None` if the row is gone, as it is once its file has been replaced or moved.
    pub(crate) async fn read_inline(
        &self,
        directory: Uuid,
        inline: Inline,
        path: &Path,
    ) -> Result<Option<Bytes>> {
        if let Some(data) = self.inlines.get(&inline.id) {
            return Ok(Some(data));
        }
        let mut row = self.store().row(directory, inline.key(), Freshness::Acknowledged).await?;
        if row.is_none() {
            row = self.store().row(directory, inline.key(), Freshness::Settled).await?;
        }
        let Some(data) = row else { return Ok(None) };
        // A copy, since the row may be a slice that keeps a whole reply of the store alive.
        let data = Bytes::copy_from_slice(check_inline(inline, &data, path)?);
        self.inlines.insert(inline.id, data.clone());
        Ok(Some(data))
    }

    pub(crate) async fn read_record(&self, content: Uuid) -> Result<Option<Content>> {
        Ok(self
            .store()
            .header(content, Freshness::Acknowledged)
            .await?
            .and_then(|header| header.content))
    }

    /// Streams part of a file that is not inline. Errors name `path`.
    pub(crate) fn read_content(
        self: &Arc<Self>,
        body: &Body,
        range: Range<u64>,
        path: Path,
    ) -> ByteStream {
        let (pending, record) = match body.data {
            Data::Extent { reference, chunk_bytes } => {
                (vec![Piece::extent(reference.content, body.size, chunk_bytes)], None)
            }
            Data::Appended { reference } => (Vec::new(), Some(reference.content)),
            Data::Empty | Data::Inline(_) => (Vec::new(), None),
        };
        let reader = Reader {
            core: self.clone(),
            record,
            pending,
            offset: 0,
            range,
            fetches: VecDeque::new(),
        };
        stream::try_unfold(reader, |mut reader| async {
            Ok(reader.next().await?.map(|data| (data, reader)))
        })
        .map_err(move |error: Error| match error.kind() {
            ErrorKind::Corrupt => Error::corrupt(format!("{path} cannot be read: {error}")),
            _ => error,
        })
        .boxed()
    }
}

pub(crate) fn check_inline<'a>(inline: Inline, data: &'a Bytes, path: &Path) -> Result<&'a Bytes> {
    if Inline::new(inline.id, data) != inline {
        return Err(Error::corrupt(format!(
            "{path} cannot be read: its content fails its checksum"
        )));
    }
    Ok(data)
}

struct Reader {
    core: Arc<Core>,
    /// The record that lists the pieces, until it has been read.
    record: Option<Uuid>,
    /// The pieces from `offset` on, the next one last.
    pending: Vec<Piece>,
    offset: u64,
    /// What is not yet asked of the store.
    range: Range<u64>,
    /// Tasks, so that they finish and free the store's connections even while the client stalls.
    fetches: VecDeque<(AbortOnDropHandle<Result<Bytes>>, Option<OwnedSemaphorePermit>)>,
}

impl Reader {
    async fn next(&mut self) -> Result<Option<Bytes>> {
        while !self.range.is_empty() && self.fetches.len() < self.core.tuning.chunks_in_flight {
            let extent = self.seek().await?;
            let permit =
                self.core.budget.try_take(extent.len.min(extent.chunk_bytes.into()) as u32);
            if permit.is_none() && !self.fetches.is_empty() {
                break;
            }
            let chunk_bytes = u64::from(extent.chunk_bytes);
            let index = (self.range.start - self.offset) / chunk_bytes;
            let start = self.offset + index * chunk_bytes;
            let len = chunk_bytes.min(self.offset + extent.len - start);
            let end = self.range.end.min(start + len);
            let wanted = (self.range.start - start) as usize..(end - start) as usize;
            let fetch =
                fetch(self.core.store().clone(), extent.id, index as u32, len as usize, wanted);
            self.fetches.push_back((AbortOnDropHandle::new(tokio::spawn(fetch)), permit));
            self.range.start = end;
        }
        match self.fetches.pop_front() {
            Some((fetch, _permit)) => fetch.await.map_err(stopping)?.map(Some),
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
            self.pending.extend(
                self.core.read_record(record).await?.ok_or_else(damaged)?.pieces.into_iter().rev(),
            );
        }
        loop {
            let piece = self.pending.pop().ok_or_else(damaged)?;
            if self.offset + piece.len <= self.range.start {
                self.offset += piece.len;
            } else if piece.level > 0 {
                let parts = self
                    .core
                    .read_record(piece.id)
                    .await?
                    .and_then(|record| record.unfold(piece.level));
                self.pending.extend(parts.ok_or_else(damaged)?.into_iter().rev());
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
    store: Patient,
    extent: Uuid,
    index: u32,
    len: usize,
    wanted: Range<usize>,
) -> Result<Bytes> {
    match store.get_chunk(extent, index).await? {
        Some(chunk)
            if chunk.data.len() == len
                && chunk.checksum == chunk_checksum(extent, index, &chunk.data) =>
        {
            Ok(chunk.data.slice(wanted))
        }
        Some(_) => {
            Err(Error::corrupt(format!("chunk {index} of extent {extent} fails its checksum")))
        }
        None => Err(Error::corrupt(format!(
            "chunk {index} of extent {extent} is lost, or gone because the file was deleted"
        ))),
    }
}
