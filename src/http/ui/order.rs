//! One page of a folder: sorted, or in the store's order if the folder is too large for that.

use futures_util::{StreamExt, TryStreamExt, stream, stream::BoxStream};

use super::view::{Place, ViewOptions};
use crate::{
    Entry, ListOptions, Path, Result,
    api::{self, SortOptions, SortedListing, Tally},
    http::common::FileRequest,
    memory::{self, LISTING_BYTES},
};

pub(super) const PAGE_ENTRIES: usize = 200;
/// Ends a page early.
const MAX_HIDDEN_ENTRIES: usize = 10_000;

type Entries = BoxStream<'static, Result<Entry>>;

pub(super) struct Page {
    pub entries: Vec<Entry>,
    /// Of the whole folder, or of this page of a search.
    pub tally: Tally,
    pub order: Order,
}

pub(super) enum Order {
    /// `number` counts from 1.
    Sorted { number: usize },
    /// That of the names' bytes. It only goes forward, after a path.
    Stored { next: Option<Path> },
}

pub(super) fn is_hidden(entry: &Entry) -> bool {
    api::is_hidden(entry.path.name(), entry.hidden)
}

/// Drops what no page shows, and makes room for `count` such entries.
pub(super) fn strip_and_budget(entry: Entry, count: usize) -> Result<Entry> {
    let (attributes, properties, locks) = Default::default();
    let entry = Entry { attributes, properties, locks, ..entry };
    memory::grow_to(LISTING_BYTES + count * entry.weight())?;
    Ok(entry)
}

pub(super) async fn list_sorted(
    req: &FileRequest,
    view: ViewOptions,
    place: &Place,
    page_entries: usize,
) -> Result<SortedListing> {
    let options = SortOptions {
        sort: view.sort.unwrap_or_default(),
        hidden: view.hidden,
        page_entries,
        page: place.page.map_or(0, |number| number - 1),
        holding: place.shown.clone(),
    };
    req.files.list_sorted(&req.path, options).await
}

/// `None` if the path is a file's.
pub(super) async fn page(
    req: &FileRequest,
    view: ViewOptions,
    place: &Place,
) -> Result<Option<Page>> {
    Ok(Some(match list_sorted(req, view, place, PAGE_ENTRIES).await? {
        SortedListing::Page { tally, number, entries } => {
            let (entries, _) = take_page(entries, true).await?;
            Page { entries, tally, order: Order::Sorted { number: number + 1 } }
        }
        SortedListing::TooLarge(tally) => {
            let (entries, next) = take_page(as_stored(req, place).await?, view.hidden).await?;
            Page { entries, tally, order: Order::Stored { next } }
        }
        SortedListing::File => return Ok(None),
    }))
}

/// They begin with the entry that is asked for, if any.
async fn as_stored(req: &FileRequest, place: &Place) -> Result<Entries> {
    let (first, after) = match &place.shown {
        Some((name, _)) => {
            let path = req.path.child(name.clone());
            (req.find(&path).await?, Some(path))
        }
        None => (None, place.after.clone()),
    };
    // One more than the page holds tells whether it is the last.
    let options =
        ListOptions { after, size_hint: Some(PAGE_ENTRIES + 1), ..ListOptions::default() };
    let rest = req.files.list(&req.path, options).await?.entries;
    Ok(stream::iter(first.map(Ok)).chain(rest).boxed())
}

/// Also gives the path after which the next page begins, if there is one.
async fn take_page(mut entries: Entries, all: bool) -> Result<(Vec<Entry>, Option<Path>)> {
    let (mut page, mut hidden, mut last) = (Vec::new(), 0, None);
    while let Some(entry) = entries.try_next().await? {
        if page.len() == PAGE_ENTRIES || hidden == MAX_HIDDEN_ENTRIES {
            return Ok((page, last));
        }
        last = Some(entry.path.clone());
        if all || !is_hidden(&entry) {
            page.push(strip_and_budget(entry, page.len())?);
        } else {
            hidden += 1;
        }
    }
    Ok((page, None))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test]
    async fn a_page_examines_only_so_many_entries() {
        let hidden = |n| Ok(Entry::bare_folder(Path::root().join(&format!(".{n}"))?));
        let endless = stream::iter(0..usize::MAX).map(hidden).boxed();
        let (page, next) = take_page(endless, false).await.unwrap();
        assert!(page.is_empty() && next.is_some());
    }
}
