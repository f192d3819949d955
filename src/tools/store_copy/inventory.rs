//! What the source's headers say: how much there is, and which state it is in.

use futures_util::TryStreamExt;
use twox_hash::XxHash3_64;
use uuid::Uuid;

use super::{Copier, PARTITIONS_AT_ONCE};
use crate::{
    Error, Result,
    format::{Header, Piece, ROOT, decode},
    store::Section,
    tools::common::Reader,
};

/// For the progress bar, a header or a row counts as this many bytes of content.
pub(super) const ROW_WEIGHT: u64 = 4096;

pub(super) struct SourcePartition {
    pub id: Uuid,
    pub version: u64,
    pub header: Header,
    /// Differs for each partition, and each state of it.
    pub fingerprint: u64,
}

#[derive(Clone, Copy, Default)]
pub(super) struct Inventory {
    /// The sum of the partitions' own, so their order does not matter.
    pub fingerprint: u64,
    pub partitions: u64,
    pub weight: u64,
    pub files: u64,
    pub directories: u64,
    pub versions: u64,
    pub links: u64,
}

impl SourcePartition {
    pub async fn read(source: &Reader, id: Uuid) -> Result<Option<Self>> {
        let Some(head) = source.read_header(id).await? else { return Ok(None) };
        let damaged =
            |_| Error::corrupt(format!("the header of {id} in FROM is damaged; run fsck"));
        let state = [&id.as_bytes()[..], &head.version.to_le_bytes(), &head.header].concat();
        let header: Header = decode(&head.header).map_err(damaged)?;
        // Retiring a store does not make it differ from its copy.
        let fingerprint = header.namespace.retired.unwrap_or_else(|| XxHash3_64::oneshot(&state));
        Ok(Some(Self { id, version: head.version, header, fingerprint }))
    }

    /// A record's own extent, unless it is dead and may be erased already.
    pub fn extent(&self) -> Option<Piece> {
        let alive = self.header.record.as_ref().filter(|record| record.holders > 0);
        alive?.own_extent()
    }

    pub fn weight(&self) -> u64 {
        let rows: u64 = self.header.row_counts.values().map(|count| count.rows).sum();
        (1 + rows) * ROW_WEIGHT + self.extent().map_or(0, |extent| extent.len)
    }
}

impl Inventory {
    fn with(mut self, original: &SourcePartition) -> Self {
        let SourcePartition { id, header, .. } = original;
        self.fingerprint = self.fingerprint.wrapping_add(original.fingerprint);
        self.partitions += 1;
        self.weight += original.weight();
        self.links += header.rows(Section::Shares);
        // No other partition with a fixed id is a folder.
        let is_folder = *id == ROOT || id.as_u128() > u16::MAX.into();
        if is_folder && !header.is_purging() && !header.directory.holds_parts() {
            self.files += header.directory.files;
            self.directories += header.directory.directories;
            self.versions += header.rows(Section::Past);
        }
        self
    }
}

impl Copier {
    pub(super) async fn take_inventory(&self) -> Result<Inventory> {
        let originals = self.partitions().map_ok(|id| SourcePartition::read(&self.source, id));
        let add = |inventory: Inventory, original: Option<SourcePartition>| async move {
            self.progress.inc(1);
            Ok(original.map_or(inventory, |original| inventory.with(&original)))
        };
        originals.try_buffer_unordered(PARTITIONS_AT_ONCE).try_fold(Inventory::default(), add).await
    }
}
