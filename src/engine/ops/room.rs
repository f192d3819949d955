//! Refusing early what a quota would refuse in the end: before a body, or while it arrives.

use std::sync::Arc;

use futures_util::StreamExt;

use super::Ops;
use crate::{
    ByteStream, Path, Result,
    api::QuotaUse,
    engine::tree::rules::Quota,
    format::{Inode, Usage},
};

/// What the quotas above a name leave for it, as of one moment. It holds nothing back.
pub(super) struct Room {
    quotas: Vec<QuotaUse>,
    /// What the name has now, which gives way to what comes.
    replaced: Usage,
}

impl Room {
    /// Fails unless `path` can be given `wanted`. Its folder need not exist yet.
    pub async fn require(ops: &Ops, path: &Path, wanted: Usage) -> Result<()> {
        let quotas = quotas_above(ops, path).await?;
        let uses = ops.quotas.uses(&quotas).await?;
        // With plenty of room, neither what is replaced nor what is unpushed can matter.
        if (Self { quotas: uses, replaced: Usage::default() }).check(wanted.plus(wanted)).is_err() {
            Self::measure(ops, path, &quotas, wanted).await?;
        }
        Ok(())
    }

    /// For a file that has `before` bytes, and gets `body`, which breaks off where it stops fitting.
    pub async fn for_body(
        ops: &Ops,
        path: &Path,
        before: u64,
        stated: Option<u64>,
        body: ByteStream,
    ) -> Result<ByteStream> {
        if let Some(stated) = stated {
            return Self::require(ops, path, Usage::of_file(before.saturating_add(stated)))
                .await
                .map(|()| body);
        }
        let quotas = quotas_above(ops, path).await?;
        if quotas.is_empty() {
            return Ok(body);
        }
        let (room, mut size) =
            (Self::measure(ops, path, &quotas, Usage::of_file(before)).await?, before);
        let checked = body.map(move |data| {
            size = size.saturating_add(data.as_ref().map_or(0, |data| data.len() as u64));
            room.check(Usage::of_file(size)).and(data)
        });
        Ok(checked.boxed())
    }

    async fn measure(ops: &Ops, path: &Path, quotas: &[Arc<Quota>], wanted: Usage) -> Result<Self> {
        let present = ops.resolver.lookup(path).await?.and_then(|(_, inode)| inode);
        let replaced = present.as_ref().map(Inode::usage).unwrap_or_default();
        let room = Self {
            quotas: ops.quotas.uses_before(quotas, wanted.beyond(replaced)).await?,
            replaced,
        };
        room.check(wanted).map(|()| room)
    }

    fn check(&self, wanted: Usage) -> Result<()> {
        let more = wanted.beyond(self.replaced);
        self.quotas.iter().try_for_each(|quota| quota.require_room(more.bytes, more.files))
    }
}

async fn quotas_above(ops: &Ops, path: &Path) -> Result<Vec<Arc<Quota>>> {
    Ok(ops
        .resolver
        .nearest_directory(&path.parent().unwrap_or_default())
        .await?
        .rules
        .quotas
        .clone())
}
