//! Sorted listings.

use async_trait::async_trait;
use futures_util::{StreamExt, TryStreamExt, stream};

use super::Authorized;
use crate::{
    FileService, ListOptions, Path, Result,
    api::{
        Excerpt, Facts, OutlineBuilder, SortOptions, SortedListing, SortedListings, Tally,
        time::unix_millis,
    },
    auth::Rights,
};

#[async_trait]
impl SortedListings for Authorized {
    async fn list_sorted(&self, path: &Path, options: SortOptions) -> Result<SortedListing> {
        if !self.may(path, Rights::VIEW) {
            return self.sort_traversed(path, options).await;
        }
        let real = self.real_path(path);
        Ok(match self.run_read(path, self.files.list_sorted(&real, options)).await? {
            SortedListing::Page { tally, number, entries } => {
                SortedListing::Page { tally, number, entries: self.show_all(path, entries) }
            }
            other => other,
        })
    }
}

impl Authorized {
    /// The engine's outline would count what the caller may not see.
    async fn sort_traversed(&self, folder: &Path, options: SortOptions) -> Result<SortedListing> {
        if !self.stat(folder).await?.directory {
            return Ok(SortedListing::File);
        }
        let mut builder = OutlineBuilder::default();
        let mut children = self.list_traversed(folder, ListOptions::default());
        while let Some(child) = children.try_next().await? {
            let facts = Facts {
                is_file: !child.directory,
                hidden: child.hidden,
                size: child.total_size(),
                modified: unix_millis(child.modified),
            };
            if !builder.push(child.path.key(), facts) {
                return Ok(SortedListing::TooLarge(Tally::default()));
            }
        }
        let Excerpt { tally, number, keys } = builder.finish().excerpt(&options);
        let paths: Vec<_> = keys.iter().map(|key| folder.join(key)).collect();
        let this = self.clone();
        let parts = stream::iter(paths)
            .and_then(move |child| this.clone().list_child(child, ListOptions::default()));
        Ok(SortedListing::Page { tally, number, entries: parts.try_flatten().boxed() })
    }
}
