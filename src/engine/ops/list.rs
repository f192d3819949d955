//! Listing, a page at a time.

use std::sync::Arc;

use futures_util::{StreamExt, stream};
use tokio_util::task::AbortOnDropHandle;
use uuid::Uuid;

use super::{Ops, list_past, versions};
use crate::{
    Entry, Error, ListOptions, Listing, Path, Result,
    api::{Lock, Name},
    engine::{
        content::stopping,
        tree::{CachedPage, LEAN_PAGE, Lister, PAGE, PAGE_ROOM, Page, PageCursor, inodes},
    },
    env::Millis,
    format::{Inode, unless_damaged},
    memory::{self, LISTING_BYTES, Reservation},
};

/// A walk holds a page for each level that it is in.
const WALK_PAGE: usize = 256;

pub(crate) async fn list(ops: &Ops, path: &Path, options: ListOptions) -> Result<Listing> {
    options.after.iter().try_for_each(|after| require_below(after, path))?;
    let folder = match (options.at, &options.version) {
        (None, None) => {
            let (at, mut inode) = ops.resolver.lookup_existing(path).await?;
            // Before the entries: an ETag that is late only delays a sync, and one that is early loses a change.
            ops.resolver.refresh(&mut inode).await?;
            at.entry(inode, ops.now())
        }
        (Some(time), None) => return Box::pin(list_past::list(ops, path, time, options)).await,
        (None, Some(id)) => Box::pin(versions::folder_in_trash(ops, path, id)).await?,
        _ => return Err(Error::invalid("ask for a version or for a time, not both")),
    };
    if folder.directory {
        memory::ensure(LISTING_BYTES).await?;
    }
    let levels = folder.directory.then(|| Level::of(&folder)).into_iter().collect();
    let mut walk = Walk {
        lister: ops.lister.clone(),
        levels,
        recursive: options.recursive,
        first_page: options.size_hint,
        reads_ahead: !options.recursive && options.size_hint.is_none(),
        ahead: None,
        is_in_trash: folder.is_past,
        now: ops.now(),
    };
    if let Some(after) = &options.after {
        walk.skip_to(after).await?;
    }
    let entries = stream::try_unfold(Box::new(walk), |mut walk| async {
        Ok(walk.next().await?.map(|entry| (entry, walk)))
    });
    Ok(Listing { folder, entries: entries.boxed() })
}

/// A directory that a listing is in.
#[derive(Default)]
struct Level {
    id: Uuid,
    /// Only the innermost has its path, or memory would grow with the square of the depth.
    path: Path,
    locks: Vec<Lock>,
    page: Arc<Page>,
    /// For the page, unless that is a lean one.
    room: Option<Reservation>,
    /// How many of the page's entries are listed.
    listed: usize,
    /// `None` once all is fetched.
    resume: Option<Option<String>>,
}

impl Level {
    fn of(folder: &Entry) -> Self {
        let (path, locks) = (folder.path.clone(), folder.locks.clone());
        Self { id: folder.id, path, locks, resume: Some(None), ..Self::default() }
    }

    fn describe(&self, name: Name, inode: Inode, now: Millis) -> Entry {
        let path = self.path.child(name);
        let locks = inodes::locks_in_force(&self.locks, &path, Some(&inode), now);
        inodes::to_entry(path, inode, locks)
    }
}

struct Walk {
    lister: Arc<Lister>,
    levels: Vec<Level>,
    recursive: bool,
    /// Of the next page. Later ones have the usual size.
    first_page: Option<usize>,
    /// Whether all of one folder is wanted, so that a page is fetched while the last is used.
    reads_ahead: bool,
    ahead: Option<(AbortOnDropHandle<Result<CachedPage>>, Reservation)>,
    is_in_trash: bool,
    now: Millis,
}

impl Walk {
    /// The next entry, if it has been fetched.
    fn fetched(&mut self) -> Option<Entry> {
        let level = self.levels.last_mut()?;
        let listed = level.page.entries.get(level.listed)?;
        let entry = level.describe(listed.name.clone(), listed.inode.clone(), self.now);
        level.listed += 1;
        if self.recursive && entry.directory {
            // There is room for one lean page only, so the rest of this one is read again later.
            if level.room.is_none() {
                if std::mem::take(&mut level.page).entries.len() > level.listed {
                    level.resume = Some(Some(entry.path.key().to_owned()));
                }
                level.listed = 0;
            }
            level.path = Path::root();
            self.levels.push(Level::of(&entry));
        }
        Some(entry)
    }

    async fn next(&mut self) -> Result<Option<Entry>> {
        loop {
            match self.fetched() {
                None if !self.levels.is_empty() => Box::pin(self.turn_page()).await?,
                entry => return Ok(entry),
            }
        }
    }

    /// Fetches the innermost directory's next page, or else leaves that directory.
    async fn turn_page(&mut self) -> Result<()> {
        let (lister, Some(mut level)) = (self.lister.clone(), self.levels.pop()) else {
            return Ok(());
        };
        let (id, Some(after)) = (level.id, level.resume.take()) else {
            match self.levels.last_mut() {
                Some(outer) => outer.path = level.path.parent().unwrap_or_default(),
                None if self.is_in_trash => {
                    lister.resolver.require_kept(&level.path, level.id).await?
                }
                None => lister.resolver.require_still_at(&level.path, level.id).await?,
            }
            return Ok(());
        };
        // Few entries on a page mean heavy ones, of which a store might fetch many in vain.
        let before = std::mem::take(&mut level.page).entries.len();
        let lean = if before == 0 { LEAN_PAGE } else { 2 * before };
        level.room = None;
        let (ahead, room) = self.ahead.take().unzip();
        let mut room = room.or_else(|| memory::try_reserve(PAGE_ROOM));
        self.reads_ahead &= room.is_some();
        let page = if self.reads_ahead {
            let cached = match ahead {
                Some(ahead) => ahead.await.map_err(stopping)??,
                None => lister.cached_page(id, PageCursor::first(after)).await?,
            };
            self.read_ahead(id, &cached).await;
            cached.page
        } else {
            let usual = if self.recursive { WALK_PAGE } else { PAGE };
            let limit = self.first_page.take().map_or(usual, |hint| hint.clamp(1, usual));
            Arc::new(match room {
                Some(_) => lister.page(id, after, limit).await?,
                None => lister.lean_page(id, after, limit.min(lean)).await?,
            })
        };
        room.iter_mut().for_each(|room| room.shrink_to(page.weight));
        let resume = page.more_after.clone().map(Some);
        self.levels.push(Level { page, room, listed: 0, resume, ..level });
        self.now = self.lister.resolver.now();
        Ok(())
    }

    async fn read_ahead(&mut self, directory: Uuid, cached: &CachedPage) {
        let next = cached.next().and_then(|cursor| Some((cursor, memory::try_reserve(PAGE_ROOM)?)));
        self.reads_ahead = next.is_some();
        if let Some((cursor, room)) = next {
            let lister = self.lister.clone();
            let next = async move { lister.cached_page(directory, cursor).await };
            self.ahead = Some((AbortOnDropHandle::new(tokio::spawn(next)), room));
            // Or it would wait on this thread until the page is used up.
            tokio::task::yield_now().await;
        }
    }

    /// Places the walk just after `after`, going down through those of its folders that still exist.
    async fn skip_to(&mut self, after: &Path) -> Result<()> {
        let below = self.levels.first().map_or(0, |top| top.path.depth());
        for name in &after.segments()[below..] {
            let Some(level) = self.levels.last_mut() else { break };
            level.resume = Some(Some(name.key().to_owned()));
            if !self.recursive {
                break;
            }
            let inode = unless_damaged(self.lister.resolver.inode(level.id, name.key()).await)?;
            let Some(inode) = inode.flatten().filter(Inode::is_directory) else { break };
            let inner = Level::of(&level.describe(Name::new(&inode.name)?, inode, self.now));
            level.path = Path::root();
            self.levels.push(inner);
        }
        Ok(())
    }
}

pub(super) fn require_below(after: &Path, folder: &Path) -> Result<()> {
    if after.starts_with(folder) {
        Ok(())
    } else {
        Err(Error::invalid(format!("the cursor is not of a listing of {folder}")))
    }
}
