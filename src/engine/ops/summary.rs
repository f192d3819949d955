//! Adding up all that lies below a folder.

use futures_util::{StreamExt, TryStreamExt, stream};
use uuid::Uuid;

use super::Ops;
use crate::{
    Error, Path, Result, Summary,
    api::Name,
    engine::tree::{PAGE, errors::damaged_below},
    memory::{self, LISTING_BYTES},
};

/// A directory whose entries are read, as far as its last folder.
struct Search {
    directory: Uuid,
    after: Option<String>,
    folders_left: u64,
    damaged: Option<Name>,
}

pub(crate) async fn summary(ops: &Ops, path: &Path) -> Result<Summary> {
    let (_, top) = ops.resolver.lookup_existing(path).await?;
    if !top.is_directory() {
        return Ok(Summary { files: 1, directories: 0, bytes: top.size() });
    }
    let _room = memory::reserve(LISTING_BYTES).await?;
    let mut summary = Summary::default();
    let (mut found, mut searches) = (vec![top.id], Vec::new());
    loop {
        let read = |id| async move { Ok::<_, Error>((id, ops.resolver.reader.header(id).await?)) };
        let mut headers = stream::iter(found).map(read).buffered(16);
        while let Some((directory, header)) = headers.try_next().await? {
            let totals = header.unwrap_or_default().directory;
            summary.files += totals.files;
            summary.directories += totals.directories;
            summary.bytes = summary.bytes.saturating_add(totals.bytes);
            let folders_left = totals.directories;
            if folders_left > 0 {
                searches.push(Search { directory, after: None, folders_left, damaged: None });
            }
        }
        let Some(Search { directory, after, folders_left, damaged }) = searches.pop() else {
            break;
        };
        let page = ops.lister.page_that_fits(directory, after, PAGE).await?;
        let folders = page.entries.iter().filter(|listed| listed.inode.is_directory());
        found = folders.map(|listed| listed.inode.id).collect();
        let folders_left = folders_left.saturating_sub(found.len() as u64);
        match (damaged.or(page.damaged().cloned()), page.more_after) {
            _ if folders_left == 0 => {}
            (damaged, after @ Some(_)) => {
                searches.push(Search { directory, after, folders_left, damaged })
            }
            // The totals count a damaged file, but not what a damaged folder holds.
            (Some(name), None) => return Err(damaged_below(path, name.as_str())),
            (None, None) => {}
        }
    }
    ops.resolver.require_still_at(path, top.id).await?;
    Ok(summary)
}
