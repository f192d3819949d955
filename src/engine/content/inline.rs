//! Content that is small enough to lie in a row of its directory.

use std::sync::atomic::Ordering::Relaxed;

use bytes::Bytes;
use uuid::Uuid;

use super::{Contents, naming};
use crate::{
    Error, Path, Result,
    engine::tree::ResolvedDir,
    format::{Inline, Layout},
    store::{ReadLevel, Tuning},
};

impl Contents {
    /// By what the directory held when it was last written to. Only a commit can tell for sure.
    pub fn may_fit_inline(&self, dir: &ResolvedDir, data: &[u8]) -> bool {
        let held = dir.inline_bytes.load(Relaxed) + data.len() as u64;
        let Tuning { inline_bytes, inline_bytes_per_directory, .. } = self.tuning;
        data.is_empty() || data.len() <= inline_bytes && held <= inline_bytes_per_directory
    }

    /// The layout of a whole file that has just these bytes.
    pub fn inline_layout(&self, data: &[u8]) -> Layout {
        match data {
            [] => Layout::Empty,
            _ => Layout::Inline(Inline::new(self.committer.env.id(), data)),
        }
    }

    /// `None` if the row is gone, as it is once its file has been replaced or moved.
    pub async fn read_inline(
        &self,
        directory: Uuid,
        inline: Inline,
        path: &Path,
    ) -> Result<Option<Bytes>> {
        match self.cached.get(&inline.id) {
            None => Box::pin(self.fetch_inline(directory, inline, path)).await,
            cached => Ok(cached),
        }
    }

    async fn fetch_inline(
        &self,
        directory: Uuid,
        inline: Inline,
        path: &Path,
    ) -> Result<Option<Bytes>> {
        for level in [ReadLevel::Quorum, ReadLevel::Serial] {
            let row = self.committer.store.row(directory, inline.key(), level).await;
            if let Some(data) = row.map_err(|error| naming(path, error))? {
                return Ok(Some(self.remember(inline.id, check_inline(inline, &data, path)?)));
            }
        }
        Ok(None)
    }
}

pub(crate) fn check_inline<'a>(inline: Inline, data: &'a Bytes, path: &Path) -> Result<&'a Bytes> {
    if Inline::new(inline.id, data) != inline {
        return Err(naming(path, Error::corrupt("its content fails its checksum")));
    }
    Ok(data)
}
