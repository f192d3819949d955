//! What goes into an archive.

use std::{sync::Arc, time::SystemTime};

use futures_util::{
    StreamExt, TryStreamExt,
    future::try_join_all,
    stream::{self, BoxStream},
};
use uuid::Uuid;

use crate::{
    ByteStream, Entry, Error, ErrorKind, FileService, ListOptions, OpenOptions, Path, Result,
    api::{Name, limits::MAX_SORTED_ENTRIES},
    http::common::FileRequest,
    memory,
};

/// As many as a page can select.
const MAX_NAMES: usize = MAX_SORTED_ENTRIES;
/// A batch is finished before any of it is sent, so a client that stalls suspends no store call.
const BATCH: usize = 8;
/// For more names than this, listing their folder is quicker than looking up each.
const MANY_NAMES: usize = 1000;

pub(super) struct Selection {
    source: Source,
    /// In order. None stands for all.
    names: Vec<Name>,
    /// What the archive is saved as, without its extension.
    pub title: String,
}

/// The archive's folder.
#[derive(Clone)]
struct Source {
    files: Arc<dyn FileService>,
    path: Path,
    id: Uuid,
    /// Of all that it holds.
    state: OpenOptions,
}

pub(super) struct Member {
    /// In the archive.
    pub name: String,
    pub modified: SystemTime,
    pub size: u64,
    /// `None` for a folder.
    pub content: Option<ByteStream>,
}

pub(super) enum Item {
    /// A file has its content once it is opened.
    Present(Box<Entry>, Option<ByteStream>),
    /// It was named or listed, and has been deleted or moved since.
    Gone(Path),
}

type Items = BoxStream<'static, Result<Item>>;

impl Selection {
    pub fn names(names: impl Iterator<Item = impl AsRef<str>>) -> Result<Vec<Name>> {
        let names = names.take(MAX_NAMES + 1).map(|name| Name::new(name.as_ref()));
        let mut names = names.collect::<Result<Vec<_>>>()?;
        if names.len() > MAX_NAMES {
            let limit = format!("a selection may have {MAX_NAMES} names; zip their folder instead");
            return Err(Error::new(ErrorKind::TooLarge, limit));
        }
        names.sort_by(|a, b| a.key().cmp(b.key()));
        names.dedup();
        memory::grow_to(weight(&names))?;
        Ok(names)
    }

    pub async fn new(req: &FileRequest, names: Vec<Name>, state: OpenOptions) -> Result<Self> {
        let mut source =
            Source { files: req.files.clone(), path: req.path.clone(), id: Uuid::nil(), state };
        let folder = source.stat(&req.path).await?;
        folder.require_directory()?;
        let title = match (&names[..], req.caller.shared_name()) {
            ([only], _) => only.as_str(),
            _ if !req.path.is_root() => req.path.name(),
            (_, None | Some("")) => "files",
            (_, Some(shared)) => shared,
        };
        source.id = folder.id;
        Ok(Self { source, title: title.to_owned(), names })
    }

    /// About the bytes of memory that it takes.
    pub fn weight(&self) -> usize {
        weight(&self.names)
    }

    /// About how many members there are. Fails unless the caller can read all that is named.
    pub async fn count(&self) -> Result<u64> {
        let Source { files, path: folder, .. } = &self.source;
        let below = |path: Path| async move { self.source.count_below(&path).await };
        if self.names.is_empty() {
            return below(folder.clone()).await;
        }
        let mut is_file = vec![false; self.names.len()];
        if self.names.len() > MANY_NAMES {
            let mut entries = files.list(folder, self.source.listing(false)).await?.entries;
            while let Some(entry) = entries.try_next().await? {
                if let Ok(at) = self.names.binary_search_by(|it| it.key().cmp(entry.path.key())) {
                    is_file[at] = !entry.directory && !entry.damaged;
                }
            }
        }
        let others = self.names.iter().zip(is_file).filter(|(_, is_file)| !is_file);
        let others: Vec<_> = others.map(|(name, _)| name).collect();
        let mut count = (self.names.len() - others.len()) as u64;
        for batch in others.chunks(BATCH) {
            let sums = batch.iter().map(|&name| below(folder.child(name.clone())));
            count += try_join_all(sums.collect::<Vec<_>>()).await?.iter().sum::<u64>();
        }
        Ok(count)
    }

    pub fn items(self) -> Items {
        let Self { source, names, .. } = self;
        let opener = source.clone();
        let listed = if names.is_empty() {
            stream::once(source.all()).try_flatten().boxed()
        } else {
            stream::iter(names).then(move |name| source.clone().named(name)).try_flatten().boxed()
        };
        let batches = listed.chunks(BATCH).then(move |items| {
            let opened = items.into_iter().map(|item| opener.clone().open(item));
            try_join_all(opened.collect::<Vec<_>>())
        });
        batches.map_ok(|batch| stream::iter(batch).map(Ok)).try_flatten().boxed()
    }
}

impl Source {
    fn is_past(&self) -> bool {
        self.state.version.is_some() || self.state.at.is_some()
    }

    fn listing(&self, recursive: bool) -> ListOptions {
        let OpenOptions { version, at } = self.state.clone();
        ListOptions { recursive, version, at, ..ListOptions::default() }
    }

    async fn stat(&self, path: &Path) -> Result<Entry> {
        match self.is_past() {
            true => Ok(self.files.open(path, self.state.clone()).await?.entry),
            false => self.files.stat(path).await,
        }
    }

    async fn count_below(&self, path: &Path) -> Result<u64> {
        if !self.is_past() {
            return self.files.summary(path).await.map(|sum| sum.files + sum.directories);
        }
        let entries = self.files.list(path, self.listing(true)).await?.entries;
        entries.try_fold(0, async |count, _| Ok(count + 1)).await
    }

    async fn all(self) -> Result<Items> {
        let listing = self.files.list(&self.path, self.listing(true)).await?;
        listing.folder.require_directory()?;
        Ok(self.walk(listing.entries))
    }

    /// A child, and all below it.
    async fn named(self, name: Name) -> Result<Items> {
        let top = self.path.child(name);
        let items = match self.files.list(&top, self.listing(true)).await {
            Ok(listing) => {
                let below = self.clone().walk(listing.entries);
                stream::iter([Ok(unopened(listing.folder))]).chain(below).boxed()
            }
            Err(error) => stream::iter([Err(error)]).boxed(),
        };
        let left = move |error| {
            let (source, top) = (self.clone(), top.clone());
            async move { source.gone(top, error).await }
        };
        Ok(items.or_else(left).boxed())
    }

    /// A folder that is purged during a walk seems to be empty, so each is looked up again after
    /// its entries.
    fn walk(self, entries: BoxStream<'static, Result<Entry>>) -> Items {
        let mut open: Vec<(Path, Uuid)> = Vec::new();
        let steps = entries.map_ok(Some).chain(stream::iter([Ok(None)])).map_ok(move |entry| {
            let is_above = |path| entry.as_ref().is_some_and(|it| it.path.starts_with(path));
            let left = open.split_off(open.iter().take_while(|(path, _)| is_above(path)).count());
            open.extend(entry.iter().filter(|it| it.directory).map(|it| (it.path.clone(), it.id)));
            let source = self.clone();
            let left = stream::iter(left.into_iter().rev()).map(Ok);
            let gone = left.try_filter_map(move |it| source.clone().unless_still_there(it));
            gone.chain(stream::iter(entry.map(unopened).map(Ok)))
        });
        steps.try_flatten().boxed()
    }

    async fn unless_still_there(self, (path, id): (Path, Uuid)) -> Result<Option<Item>> {
        match self.stat(&path).await {
            Ok(now) => Ok((now.id != id).then_some(Item::Gone(path))),
            Err(error) => self.gone(path, error).await.map(Some),
        }
    }

    async fn open(self, item: Result<Item>) -> Result<Item> {
        let path = match item? {
            Item::Present(entry, _) if !entry.directory => entry.path,
            other => return Ok(other),
        };
        match self.files.open(&path, self.state.clone()).await {
            Ok(file) if file.entry.directory => Ok(Item::Gone(path)),
            Ok(file) => {
                let content = file.read_all();
                Ok(Item::Present(Box::new(file.entry), Some(content)))
            }
            Err(error) => self.gone(path, error).await,
        }
    }

    /// Passes `error` on, unless it says that `path` has left a folder which is itself still there.
    async fn gone(&self, path: Path, error: Error) -> Result<Item> {
        use ErrorKind::{Conflict, HistoryExpired, NotDirectory, NotFound};
        let has_left = matches!(error.kind(), NotFound | NotDirectory | Conflict | HistoryExpired);
        match has_left && self.stat(&self.path).await?.id == self.id {
            true => Ok(Item::Gone(path)),
            false => Err(error),
        }
    }
}

fn unopened(entry: Entry) -> Item {
    Item::Present(Box::new(entry), None)
}

fn weight(names: &[Name]) -> usize {
    names.iter().map(|name| 2 * name.as_str().len() + 80).sum()
}
