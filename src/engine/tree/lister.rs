//! A directory's entries a page at a time, and a cache for the pages of large ones.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
};

use bytes::Bytes;
use uuid::Uuid;

use super::{inodes, resolver::Resolver};
use crate::{
    Error, Result,
    api::Name,
    cache::{WeightedCache, weighted_cache},
    engine::commit::{StateTag, state_tag},
    env::Safeguard,
    format::{Dentry, Header, Inode, NameIndex, decode, unless_damaged},
    memory,
    store::{ReadLevel, RetryingStore, Scan, ScanPage, Section},
};

pub(crate) const PAGE: usize = 1000;
/// A page ends once it weighs this much.
const PAGE_BYTES: usize = 2 << 20;
/// That, and the rows that it is made of.
pub(crate) const PAGE_ROOM: usize = PAGE_BYTES / 2 * 3;
/// For a listing that got no such room.
pub(crate) const LEAN_PAGE: usize = 64;
const LEAN_PAGE_BYTES: usize = 96 << 10;
const CACHE_BYTES: u64 = 16 << 20;
/// The first read by names is short, since nothing is known yet of how heavy the rows are.
const NAMES_AT_FIRST: usize = 32;
const NAMES_PER_READ: usize = 256;

pub(crate) struct Lister {
    pub resolver: Arc<Resolver>,
    /// By a directory and a page's number.
    pages: WeightedCache<(Uuid, usize), CachedPage>,
}

#[derive(Default)]
pub(crate) struct Page {
    pub entries: Vec<Arc<ListedInode>>,
    /// Where the next page begins, unless this is the last.
    pub more_after: Option<String>,
    /// About the bytes of memory that it takes.
    pub weight: usize,
    /// If so, it can change while its directory does not.
    pub(super) has_intents: bool,
}

pub(crate) struct ListedInode {
    pub name: Name,
    pub inode: Inode,
    /// What it was decoded from; empty if an intent had a say.
    row: Box<[u8]>,
}

impl Page {
    fn push(&mut self, listed: Arc<ListedInode>, row_bytes: usize) {
        // A row is kept as it is, and the texts in it once more in the inode, each by itself.
        let Inode { attributes, properties, locks, .. } = &listed.inode;
        let names = locks.iter().map(|lock| lock.root.depth()).sum::<usize>();
        let texts = attributes.len() + properties.len() + names;
        self.weight += size_of::<ListedInode>() + 2 * row_bytes + 96 * texts;
        self.entries.push(listed);
    }

    /// The name of its first damaged row.
    pub fn damaged(&self) -> Option<&Name> {
        self.entries.iter().find(|it| inodes::is_damaged(&it.inode)).map(|it| &it.name)
    }
}

/// A page of a listing of all of a directory.
#[derive(Clone, Default)]
pub(crate) struct CachedPage {
    pub page: Arc<Page>,
    cursor: PageCursor,
}

#[derive(Clone, Default, PartialEq)]
pub(crate) struct PageCursor {
    number: usize,
    after: Option<String>,
    state_tag: Option<StateTag>,
}

impl PageCursor {
    pub fn first(after: Option<String>) -> Self {
        Self { after, ..Self::default() }
    }
}

impl CachedPage {
    pub fn next(&self) -> Option<PageCursor> {
        let after = Some(self.page.more_after.clone()?);
        Some(PageCursor { number: self.cursor.number + 1, after, state_tag: self.cursor.state_tag })
    }
}

impl Lister {
    pub fn new(resolver: Arc<Resolver>) -> Self {
        // So few items that it has one shard, which any page fits in.
        let bytes = resolver.caches.part(CACHE_BYTES);
        Self { resolver, pages: weighted_cache(32, bytes, |_, it| it.page.weight + 4096) }
    }

    pub async fn page(&self, directory: Uuid, after: Option<String>, limit: usize) -> Result<Page> {
        self.read(&Page::default(), directory, after, limit, PAGE_BYTES).await
    }

    pub async fn lean_page(
        &self,
        directory: Uuid,
        after: Option<String>,
        limit: usize,
    ) -> Result<Page> {
        self.read(&Page::default(), directory, after, limit.min(LEAN_PAGE), LEAN_PAGE_BYTES).await
    }

    /// A full page if the request has room for one while it is read, and else a lean one.
    pub async fn page_that_fits(
        &self,
        directory: Uuid,
        after: Option<String>,
        limit: usize,
    ) -> Result<Page> {
        match (limit > LEAN_PAGE).then(|| memory::try_reserve(PAGE_ROOM)).flatten() {
            Some(_room) => self.page(directory, after, limit).await,
            None => self.lean_page(directory, after, limit).await,
        }
    }

    /// The entries that the first few of `keys` name, in that order, and how many keys it has used.
    pub async fn named_page(
        &self,
        directory: Uuid,
        keys: &[String],
        is_lean: bool,
    ) -> Result<(Page, usize)> {
        let (limit, weight) =
            if is_lean { (LEAN_PAGE, LEAN_PAGE_BYTES) } else { (PAGE, PAGE_BYTES) };
        let keys = &keys[..keys.len().min(limit)];
        let rows = read_named(&self.resolver.reader.store, directory, keys, weight / 2).await?;
        let page = self.decode(&Page::default(), directory, rows, weight).await?;
        let last = keys.iter().position(|key| Some(key) == page.more_after.as_ref());
        Ok((page, last.map_or(keys.len(), |last| last + 1)))
    }

    pub async fn cached_page(&self, directory: Uuid, mut cursor: PageCursor) -> Result<CachedPage> {
        let key = (directory, cursor.number);
        let cached = self.pages.get(&key);
        // A directory of one page is scanned for little more than its tag would cost.
        if cursor.state_tag.is_none() && (cached.is_some() || cursor.number > 0) {
            // A later scan has all of this state. If it shows a newer commit too, no listing that
            // begins afterwards asks for this tag.
            let head = self.resolver.reader.store.read(directory, &[], ReadLevel::Serial).await?;
            cursor.state_tag = head.as_ref().map(state_tag);
        }
        let old = match cached {
            Some(hit) if hit.cursor == cursor && cursor.state_tag.is_some() => return Ok(hit),
            old => old.unwrap_or_default(),
        };
        let page = match self.patch(directory, &old, &cursor).await? {
            Some(page) => page,
            None => self
                .read(&old.page, directory, cursor.after.clone(), PAGE, PAGE_BYTES)
                .await?
                .into(),
        };
        let fresh = CachedPage { page, cursor };
        if fresh.cursor.number == 0 && fresh.next().is_none() {
            self.pages.remove(&key);
        } else if !fresh.page.has_intents {
            self.pages.insert(key, fresh.clone());
        }
        Ok(fresh)
    }

    /// Brings a page up to date without a scan, if it is known which names were written since. It
    /// keeps its end, so the pages after it keep their beginnings.
    async fn patch(
        &self,
        directory: Uuid,
        CachedPage { page, cursor: old }: &CachedPage,
        new: &PageCursor,
    ) -> Result<Option<Arc<Page>>> {
        let reader = &self.resolver.reader;
        let tags = old.state_tag.zip(new.state_tag).filter(|_| old.after == new.after);
        let Some(names) = tags.and_then(|(from, to)| reader.written_between(directory, from, to))
        else {
            return Ok(None);
        };
        let is_inside = |name: &String| {
            old.after.as_ref().is_none_or(|after| name > after)
                && page.more_after.as_ref().is_none_or(|last| name <= last)
        };
        let names: Vec<_> = names.into_iter().filter(is_inside).collect();
        if names.is_empty() || !Safeguard::Patching.is_on(&*self.resolver.env) {
            return Ok(Some(page.clone()));
        }
        let written = read_named(&reader.store, directory, &names, PAGE_BYTES / 4).await?;
        let row =
            |it: &Arc<ListedInode>| (it.name.key().to_owned(), Bytes::copy_from_slice(&it.row));
        let mut rows: BTreeMap<_, _> = page.entries.iter().map(row).collect();
        names.iter().for_each(|name| _ = rows.remove(name));
        rows.extend(written.rows);
        if written.more_after.is_some() || rows.len() > PAGE + PAGE / 4 {
            return Ok(None);
        }
        let rows = ScanPage { rows: Vec::from_iter(rows), more_after: page.more_after.clone() };
        Ok(Some(self.decode(page, directory, rows, PAGE_BYTES).await?.into()))
    }

    async fn read(
        &self,
        outdated: &Page,
        directory: Uuid,
        after: Option<String>,
        limit: usize,
        max_weight: usize,
    ) -> Result<Page> {
        let store = &self.resolver.reader.store;
        let scan = Scan::new(directory, Section::Entries, limit).after(after);
        let rows = scan_dentries(store, scan.within_bytes(max_weight / 2)).await?;
        self.decode(outdated, directory, rows, max_weight).await
    }

    /// Settles the rows, and decodes only those that `outdated` does not have.
    async fn decode(
        &self,
        outdated: &Page,
        directory: Uuid,
        ScanPage { rows, more_after }: ScanPage,
        max_weight: usize,
    ) -> Result<Page> {
        self.resolver.reader.settle_scan(directory).await?;
        let mut page =
            Page { entries: Vec::with_capacity(rows.len()), more_after, ..Page::default() };
        let mut known = outdated.entries.iter().peekable();
        for (key, row) in rows {
            if page.weight >= max_weight {
                page.more_after = page.entries.last().map(|last| last.name.key().to_owned());
                break;
            }
            let row_bytes = row.len();
            while known.next_if(|known| known.name.key() < &*key).is_some() {}
            if let Some(same) = known.next_if(|known| !row.is_empty() && *known.row == *row) {
                page.push(same.clone(), row_bytes);
                continue;
            }
            let (inode, row) = match Dentry::decode(&row) {
                Ok(Dentry { inode, intent: None }) => (Some(inode), row[..].into()),
                Ok(dentry) => {
                    page.has_intents = true;
                    let inode =
                        Box::pin(self.resolver.visible_inode(directory, &key, dentry)).await;
                    (unless_damaged(inode)?, Box::default())
                }
                Err(_) => (None, Box::default()),
            };
            // Its intent has taken it away, or has not brought it yet.
            if matches!(inode, Some(None)) {
                continue;
            }
            let (name, inode) = with_name(&key, inode.flatten())?;
            page.push(Arc::new(ListedInode { name, inode, row }), row_bytes);
        }
        Ok(page)
    }
}

/// An inode with its name, or a stand-in if the row `key` gave none or its name is damaged.
pub(crate) fn with_name(key: &str, inode: Option<Inode>) -> Result<(Name, Inode)> {
    if let Some((Ok(name), inode)) = inode.map(|inode| (Name::stored(&inode.name), inode)) {
        return Ok((name, inode));
    }
    let damaged = |error| Error::corrupt(format!("a stored entry is damaged: {error}"));
    Ok((Name::stored(key).map_err(damaged)?, inodes::damaged(key)))
}

/// Uses the directory's index of names if it has one, so that removed rows cost no time.
pub(crate) async fn scan_dentries(store: &RetryingStore, scan: Scan) -> Result<ScanPage> {
    let Some(names) = indexed_names(store, scan.partition).await? else {
        return store.scan(scan).await;
    };
    // Only these are kept while their rows are read.
    let names = names.into_iter().filter(|name| scan.after.as_ref().is_none_or(|it| name > it));
    let names: Vec<_> = names.take(scan.limit).collect();
    let ScanPage { rows, more_after } =
        read_named(store, scan.partition, &names, scan.bytes).await?;
    Ok(ScanPage { rows, more_after: more_after.or_else(|| names.get(scan.limit - 1).cloned()) })
}

/// The rows of those `names` that have one. It stops early once they take `max_bytes`.
async fn read_named(
    store: &RetryingStore,
    directory: Uuid,
    names: &[String],
    max_bytes: usize,
) -> Result<ScanPage> {
    let mut names = names.iter().cloned();
    let (mut rows, mut bytes, mut step) = (Vec::new(), 0, NAMES_AT_FIRST);
    loop {
        let keys: Vec<_> =
            names.by_ref().take(step).map(|name| Section::Entries.key(name)).collect();
        if keys.is_empty() {
            return Ok(ScanPage { rows, more_after: None });
        }
        let found = store.read(directory, &keys, ReadLevel::Quorum).await?;
        let found = keys.into_iter().zip(found.into_iter().flat_map(|found| found.rows));
        for (name, row) in found.filter_map(|(key, row)| Some((key.name, row?))) {
            bytes += name.len() + row.len();
            rows.push((name.clone(), row));
            if bytes >= max_bytes {
                return Ok(ScanPage { rows, more_after: Some(name) });
            }
        }
        step = ((max_bytes - bytes) * rows.len() / bytes.max(1) + 1).min(NAMES_PER_READ);
    }
}

/// `None` also for an index that is damaged, or disagrees with the count of dentries.
async fn indexed_names(store: &RetryingStore, directory: Uuid) -> Result<Option<BTreeSet<String>>> {
    let found = store.read(directory, &[NameIndex::key()], ReadLevel::Quorum).await?;
    Ok(found.and_then(|found| {
        let list = found.rows.first()?.as_ref()?;
        let header: Header = decode(&found.header).ok()?;
        let names = header.directory.index.as_ref()?.names(list).ok()?;
        (names.len() as u64 == header.rows(Section::Entries)).then_some(names)
    }))
}
