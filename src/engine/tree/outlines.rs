//! Directories' outlines, each of which takes a scan to make, and a cache for them.

use std::sync::Arc;

use uuid::Uuid;

use super::lister::{Lister, PAGE};
use crate::{
    Result,
    api::{Facts, Outline, OutlineBuilder, Tally, limits::MAX_SORTED_ENTRIES},
    cache::{WeightedCache, weighted_cache},
    engine::commit::{StateTag, state_tag},
    format::{Header, decode},
    memory::{self, LISTING_BYTES},
    store::ReadLevel,
};

/// The largest outline takes three quarters of this.
const CACHE_BYTES: u64 = 12 << 20;

pub(crate) struct Outlines {
    lister: Arc<Lister>,
    /// By a directory. `None` stands for one whose names are too long in all.
    cache: WeightedCache<Uuid, (StateTag, Option<Arc<Outline>>)>,
}

impl Outlines {
    pub fn new(lister: Arc<Lister>) -> Self {
        // So few items that it has one shard, which any outline fits in.
        let bytes = lister.resolver.caches.part(CACHE_BYTES);
        let cache = weighted_cache(32, bytes, |_, it: &(_, Option<Arc<Outline>>)| {
            it.1.as_deref().map_or(0, Outline::weight) + 512
        });
        Self { lister, cache }
    }

    /// Of a directory that is too large to sort, it gives only the totals.
    pub async fn get(&self, directory: Uuid) -> Result<Result<Arc<Outline>, Tally>> {
        // A later scan has all of this state. If it shows a newer commit too, no request that
        // begins afterwards asks for this tag.
        let store = &self.lister.resolver.reader.store;
        let head = store.read(directory, &[], ReadLevel::Serial).await?;
        let tag = head.as_ref().map(state_tag);
        let header = head.and_then(|head| decode::<Header>(&head.header).ok());
        let totals = header.unwrap_or_default().directory;
        let tally =
            Tally { folders: totals.directories as usize, files: totals.files as usize, hidden: 0 };
        if tally.shown() > MAX_SORTED_ENTRIES {
            return Ok(Err(tally));
        }

        self.cache.remove_if(&directory, |(cached, _)| Some(*cached) != tag);
        // While one request scans, the others wait here for what it finds.
        let vacancy = match self.cache.get_value_or_guard_async(&directory).await {
            Ok((cached, outline)) if Some(cached) == tag => return Ok(outline.ok_or(tally)),
            other => other.err(),
        };
        let (outline, has_intents) = self.scan(directory).await?;
        if let (Some(vacancy), Some(tag), false) = (vacancy, tag, has_intents) {
            _ = vacancy.insert((tag, outline.clone()));
        }
        Ok(outline.ok_or(tally))
    }

    /// Also tells whether an intent had a say, which can change while the directory does not.
    async fn scan(&self, directory: Uuid) -> Result<(Option<Arc<Outline>>, bool)> {
        let (mut builder, mut after, mut has_intents) = (OutlineBuilder::default(), None, false);
        loop {
            let page = self.lister.page_that_fits(directory, after, PAGE).await?;
            has_intents |= page.has_intents;
            for listed in page.entries {
                let facts = Facts {
                    is_file: !listed.inode.is_directory(),
                    hidden: listed.inode.hidden,
                    size: listed.inode.tree().map_or(listed.inode.size(), |tree| tree.bytes),
                    modified: listed.inode.modified,
                };
                if !builder.push(listed.name.key(), facts) {
                    return Ok((None, has_intents));
                }
            }
            memory::grow_to(LISTING_BYTES + builder.weight())?;
            after = page.more_after;
            if after.is_none() {
                return Ok((Some(Arc::new(builder.finish())), has_intents));
            }
        }
    }
}
