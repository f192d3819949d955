//! A reader of the change feed. It keeps a copy of one folder, and looks only where it is told to.

use std::{collections::BTreeMap, time::Duration};

use futures_util::TryStreamExt;

use crate::{
    Entry, ErrorKind, FileService, FileSystem, ListOptions, Path, Result,
    api::{ChangeFeed, ChangesOptions, Cursor},
};

type Copy = BTreeMap<String, String>;

pub struct Follower {
    watched: Path,
    cursor: Cursor,
    copy: Copy,
}

impl Follower {
    pub async fn start(fs: &FileSystem, watched: Path) -> Result<Self> {
        let cursor = fs.changes(&watched, ChangesOptions::default()).await?.next;
        Ok(Self { copy: look(fs, &watched, true).await?, watched, cursor })
    }

    /// Takes one page, and returns how many changes it had. After a failure it takes the same again.
    pub async fn follow(&mut self, fs: &FileSystem, wait: Duration) -> Result<usize> {
        let options = ChangesOptions { since: Some(self.cursor), wait, with_events: false };
        let page = fs.changes(&self.watched, options).await?;
        for change in &page.changes {
            let found = look(fs, &change.path, change.kind.is_tree()).await?;
            let (path, below) = (change.path.to_string(), format!("{}/", change.path));
            self.copy
                .retain(|it, _| *it != path && !(change.kind.is_tree() && it.starts_with(&below)));
            self.copy.extend(found);
        }
        self.cursor = page.next;
        Ok(page.changes.len())
    }

    /// Once it has read the feed to its end, its copy must be what is there.
    pub async fn verify(&mut self, fs: &FileSystem) -> Result<(), String> {
        let failed = |error| format!("the follower failed: {error}");
        while self.follow(fs, Duration::ZERO).await.map_err(failed)? > 0 {}
        let (copy, truth) = (&self.copy, look(fs, &self.watched, true).await.map_err(failed)?);
        if *copy != truth {
            return Err(format!(
                "the feed missed a change: its follower has {copy:?}, not {truth:?}"
            ));
        }
        Ok(())
    }
}

async fn look(fs: &FileSystem, path: &Path, tree: bool) -> Result<Copy> {
    let listing = match fs.list(path, ListOptions { recursive: true, ..Default::default() }).await {
        Err(error) if error.kind() == ErrorKind::NotFound => return Ok(Copy::new()),
        listing => listing?,
    };
    let below = if tree { listing.entries.try_collect().await? } else { Vec::new() };
    let describe = |entry: Entry| {
        let Entry { path, id, attributes, .. } = &entry;
        (path.to_string(), format!("{id} {} {attributes:?}", entry.identity_tag()))
    };
    Ok(below.into_iter().chain([listing.folder]).map(describe).collect())
}
