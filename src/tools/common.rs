//! What `fsck` and `copy` share: careful reads of a store that may be damaged or lack a repair.

use std::sync::Arc;

use bytes::Bytes;
use futures_util::stream::BoxStream;
use sha2::{Sha256, digest::common::hazmat::SerializableState};
use uuid::Uuid;

use crate::{
    Error, ErrorKind, Result,
    format::{ContentRecord, Header, Piece, chunk_checksum},
    store::{Key, ReadLevel, RetryingStore, Scan, Section, Snapshot, Store},
};

const PAGE_ROWS: usize = 128;

pub(super) struct Reader {
    pub store: RetryingStore,
}

pub(super) enum BadChunk {
    Missing,
    Corrupt,
}

impl Reader {
    pub fn new(store: Arc<dyn Store>) -> Self {
        Self { store: RetryingStore::for_tool(store) }
    }

    /// Only some copies take part in a serial read, so all are asked for what it does not find.
    pub async fn read_serial(&self, partition: Uuid, keys: &[Key]) -> Result<Option<Snapshot>> {
        let read = || self.store.read_raw(partition, keys, ReadLevel::Serial);
        let serial = read().await?;
        if serial.as_ref().is_some_and(|found| !found.rows.contains(&None)) {
            return Ok(serial);
        }
        Ok(match (serial, self.read_all_copies(partition, keys).await?) {
            (Some(serial), Some(all)) if all.version == serial.version => Some(all),
            // It may have been made in between.
            (None, Some(all)) => read().await?.or(Some(all)),
            (serial, _) => serial,
        })
    }

    /// Cheaper than a serial read, but may show a commit that a later read misses.
    pub async fn read_all_copies(&self, partition: Uuid, keys: &[Key]) -> Result<Option<Snapshot>> {
        self.store.read_raw(partition, keys, ReadLevel::All).await
    }

    /// A header such that later scans miss no row of its version. Most records never leave
    /// version 0, which has no rows.
    pub async fn read_header(&self, partition: Uuid) -> Result<Option<Snapshot>> {
        let newest = match self.read_all_copies(partition, &[]).await? {
            Some(seeded) if seeded.version == 0 => return Ok(Some(seeded)),
            found => found.map_or(0, |found| found.version),
        };
        match self.read_serial(partition, &[]).await? {
            Some(serial) if serial.version < newest => Err(Error::permanent(format!(
                "most copies of {partition} lack commits; run `nodetool repair --full` first"
            ))),
            serial => Ok(serial),
        }
    }

    pub async fn is_gone(&self, partition: Uuid) -> Result<bool> {
        Ok(self.read_all_copies(partition, &[]).await?.is_none()
            && self.read_serial(partition, &[]).await?.is_none())
    }

    pub fn rows(
        &self,
        partition: Uuid,
        section: Section,
    ) -> BoxStream<'_, Result<(String, Bytes)>> {
        self.store.rows(scan_of(partition, section))
    }

    /// A chunk that passes its check, or what is wrong with it.
    pub async fn chunk(&self, extent: Uuid, index: u32) -> Result<Result<Bytes, BadChunk>> {
        Ok(match self.store.get_chunk(extent, index).await {
            Ok(Some(chunk)) if chunk.checksum == chunk_checksum(extent, index, &chunk.data) => {
                Ok(chunk.data)
            }
            Ok(None) => Err(BadChunk::Missing),
            Err(error) if error.kind() != ErrorKind::Corrupt => return Err(error),
            _ => Err(BadChunk::Corrupt),
        })
    }
}

/// The first page of a section, as all copies together have it.
pub(super) fn scan_of(partition: Uuid, section: Section) -> Scan {
    Scan::new(partition, section, PAGE_ROWS).of_all_copies()
}

/// The header of the record of one extent, with only its first reference. `hash` has taken its bytes.
pub(super) fn record_header(extent: Piece, hash: &Sha256) -> Header {
    let record = ContentRecord::new(None, extent, hash.serialize().to_vec());
    Header { record: Some(record), ..Header::default() }
}
