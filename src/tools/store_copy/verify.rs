//! Goes through the target: adds up what it has, and erases what the source has lost since an
//! earlier run. That is safe at any time, since no id is ever used again.

use futures_util::TryStreamExt;
use uuid::Uuid;

use super::{
    Copier, PARTITIONS_AT_ONCE,
    target::{TargetPartition, TargetState},
};
use crate::{
    Result,
    format::{Header, decode},
    store::{Section, Snapshot},
};

impl Copier {
    /// The fingerprint that a source has if the target is all of it.
    pub(super) async fn verify(&self) -> Result<u64> {
        let checks =
            self.target.store().direct().partitions().map_ok(|id| self.verify_partition(id));
        let add = |sum: u64, fingerprint| async move { Ok(sum.wrapping_add(fingerprint)) };
        checks.try_buffer_unordered(PARTITIONS_AT_ONCE).try_fold(0, add).await
    }

    async fn verify_partition(&self, id: Uuid) -> Result<u64> {
        let store = self.target.store();
        let mut copied = self.target.read(id).await?;
        if copied.is_none() {
            // It is listed, so an interruption left it half erased, or half seeded.
            if self.target.reader.is_gone(id).await? {
                return store.erase(id).await.map(|()| 0);
            }
            copied = self.target.read(id).await?;
        }
        let Some(TargetPartition { header, checkpoint, .. }) = copied else { return Ok(0) };
        self.progress.inc(checkpoint.spilled_from.is_none().into());
        let is_obsolete = match checkpoint.spilled_from {
            _ if self.target_state == TargetState::New => false,
            Some((directory, inline)) => self.has_lost(directory, inline).await?,
            None => self.source.is_gone(id).await?,
        };
        if !is_obsolete {
            return Ok(if checkpoint.next.is_none() { checkpoint.of } else { 0 });
        }
        if let Some(extent) = header.record.and_then(|record| record.own_extent()) {
            store.erase_extent(id, extent.chunks()).await?;
        }
        store.erase(id).await.map(|()| 0)
    }

    /// Whether no file of the source has this inline content any more.
    async fn has_lost(&self, directory: Uuid, inline: Uuid) -> Result<bool> {
        let keys = [Section::Inline.key(inline.to_string())];
        let is_lost = |found: Option<Snapshot>| {
            found.is_none_or(|found| {
                found.rows.contains(&None)
                    || decode::<Header>(&found.header).is_ok_and(|header| header.is_purging())
            })
        };
        Ok(is_lost(self.source.read_all_copies(directory, &keys).await?)
            && is_lost(self.source.read_serial(directory, &keys).await?))
    }

    /// Chunks come before their record, so an interrupted run may have left some whose file has
    /// since gone. Only in a whole copy is it sure that no record will follow.
    pub(super) async fn erase_orphan_extents(&self) -> Result<()> {
        let store = self.target.store();
        let erase = |(id, chunks)| async move {
            self.progress.tick();
            if self.target.reader.is_gone(id).await? {
                store.erase_extent(id, chunks).await?;
            }
            Ok(())
        };
        store.direct().extents().try_for_each_concurrent(PARTITIONS_AT_ONCE, erase).await
    }
}
