//! Listing a folder as it was.

use std::time::SystemTime;

use futures_util::{StreamExt, stream};

use super::Ops;
use crate::{
    Entry, ListOptions, Listing, Path, Result,
    engine::past::{Descent, Past, PastEntry, Rows, Step},
    memory::{self, LISTING_BYTES},
};

pub(super) async fn list(
    ops: &Ops,
    path: &Path,
    time: SystemTime,
    options: ListOptions,
) -> Result<Listing> {
    let past = ops.past_at(path, time).await?;
    let mut top = past.lookup(path).await?;
    if !top.inode.is_directory() {
        return Ok(Listing {
            folder: top.into_entry(path.clone()),
            entries: stream::empty().boxed(),
        });
    }
    top.exact &= past.is_whole(&top).await?;
    let walk = PastWalk::new(past, path, &top, options.recursive, options.after.as_ref()).await?;
    let entries = stream::try_unfold(walk, |mut walk| async {
        let next: Option<Entry> = walk.next().await?.map(|(path, entry)| entry.into_entry(path));
        Ok(next.map(|entry| (entry, walk)))
    });
    Ok(Listing { folder: top.into_entry(path.clone()), entries: entries.boxed() })
}

/// In the order of a listing.
pub(super) struct PastWalk {
    descent: Descent<()>,
    recursive: bool,
}

impl PastWalk {
    pub async fn new(
        past: Past,
        path: &Path,
        top: &PastEntry,
        recursive: bool,
        after: Option<&Path>,
    ) -> Result<Self> {
        memory::ensure(LISTING_BYTES + Descent::<()>::ROOM).await?;
        let mut descent = Descent::new(past, path.clone(), top.inode.id, Rows::All, ());
        for name in after.iter().flat_map(|after| &after.segments()[path.depth()..]) {
            let named = descent.skip_to(name).await?;
            match named.then.as_ref().filter(|then| recursive && then.inode.is_directory()) {
                Some(folder) => descent.enter(named.name()?, folder.inode.id, Rows::All, ()),
                None => break,
            }
        }
        Ok(Self { descent, recursive })
    }

    pub async fn next(&mut self) -> Result<Option<(Path, PastEntry)>> {
        let descent = &mut self.descent;
        while let Some(step) = descent.next().await? {
            let Step::Name(named) = step else { continue };
            let name = named.name()?;
            let Some(mut then) = named.then else { continue };
            let path = descent.path.child(name.clone());
            if self.recursive && then.inode.is_directory() {
                then.exact &= descent.past.is_whole(&then).await?;
                descent.enter(name, then.inode.id, Rows::All, ());
            }
            return Ok(Some((path, then)));
        }
        Ok(None)
    }
}
