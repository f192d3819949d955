//! From paths to directories and inodes. Every use of a cache is checked against the store.

use std::{
    collections::HashSet,
    sync::{
        Arc,
        atomic::{AtomicBool, AtomicU64, Ordering},
    },
};

use bytes::Bytes;
use futures_util::future::try_join;
use parking_lot::RwLock;
use uuid::Uuid;

use super::{
    errors::not_found,
    location::{Location, ResolvedDir},
};
use crate::{
    Error, ErrorKind, Path, Result,
    api::{Name, limits::MAX_PATH_DEPTH},
    cache::{CacheMemory, WeightedCache},
    engine::commit::{Abort, PartitionReader, StateTag, state_tag},
    env::{Env, Millis},
    format::{
        Backref, Claim, ClaimRef, ClaimState, Dentry, Header, Inode, NAMESPACE, Namespace, ROOT,
        Report, decode, unless_damaged,
    },
    store::{ReadLevel, Section},
};

const DIRECTORY_CACHE_BYTES: u64 = 8 << 20;
const DENTRY_CACHE_BYTES: u64 = 4 << 20;
/// How often a lookup starts again because folders on its way keep moving.
const MAX_WALKS: usize = 100;

pub(crate) struct Resolver {
    pub reader: Arc<PartitionReader>,
    /// This process fills the store from a backup, so it may use it meanwhile.
    pub is_restorer: AtomicBool,
    pub(super) env: Arc<dyn Env>,
    pub(super) caches: CacheMemory,
    /// Its header as last read, and what that says.
    namespace: RwLock<Option<(Bytes, Arc<Namespace>)>>,
    directories: WeightedCache<Path, Arc<ResolvedDir>>,
    dentries: WeightedCache<Path, Arc<CachedDentry>>,
}

/// What a name without an intent held in one state of its directory.
struct CachedDentry {
    dir: Arc<ResolvedDir>,
    state_tag: StateTag,
    inode: Option<Inode>,
    row_bytes: usize,
}

type Found = (Arc<ResolvedDir>, Option<Inode>);

impl Resolver {
    pub fn new(reader: Arc<PartitionReader>, env: Arc<dyn Env>, caches: CacheMemory) -> Self {
        Self {
            reader,
            is_restorer: AtomicBool::new(false),
            env,
            caches,
            namespace: RwLock::default(),
            directories: caches.cache(8192, DIRECTORY_CACHE_BYTES, |_, dir| dir.weight()),
            dentries: caches.cache(4096, DENTRY_CACHE_BYTES, |path, cached| {
                // It may be the last to keep its directory alive.
                let own = size_of::<CachedDentry>() + cached.row_bytes + 2 * path.name().len();
                own + cached.dir.weight()
            }),
        }
    }

    pub fn now(&self) -> Millis {
        self.env.now()
    }

    /// The directory at `path`, as it is now.
    pub async fn directory(&self, path: &Path) -> Result<Option<Arc<ResolvedDir>>> {
        Ok(self.read_in(path, |_| async { Ok(()) }).await?.map(|(dir, ())| dir))
    }

    /// Whether the directory at `path` had no quota when it was last used. It asks no store.
    pub fn seems_unlimited(&self, path: &Path) -> bool {
        self.directories.peek(path).is_some_and(|dir| dir.rules.quotas.is_empty())
    }

    /// The directory at `path`, or else the deepest on the way to it.
    pub async fn nearest_directory(&self, path: &Path) -> Result<Arc<ResolvedDir>> {
        match self.directory(path).await? {
            Some(dir) => Ok(dir),
            None => Ok(Box::pin(self.walk(path)).await?.0),
        }
    }

    /// Finds a directory by its id: up by the backrefs, and then checking the way down.
    pub async fn find(&self, directory: Uuid) -> Result<Option<Arc<ResolvedDir>>> {
        let Some(path) = self.path_by_backrefs(directory).await? else { return Ok(None) };
        Ok(self.directory(&path).await?.filter(|dir| dir.id == directory))
    }

    async fn path_by_backrefs(&self, directory: Uuid) -> Result<Option<Path>> {
        let (mut names, mut seen, mut at) = (Vec::new(), HashSet::new(), directory);
        while at != ROOT {
            let header = Header::read(&self.reader.store, at, ReadLevel::Quorum).await?;
            // Backrefs that are read during moves can form a ring.
            let backref = header.and_then(|it| it.directory.backref).filter(|_| seen.insert(at));
            let Some(backref) = backref else { return Ok(None) };
            names.push(Name::stored(&backref.name)?);
            at = backref.parent;
        }
        Ok(Some(names.into_iter().rfold(Path::root(), |path, name| path.child(name))))
    }

    /// A directory's report as it is now, which its folder's inode may not have yet.
    pub async fn report(&self, directory: Uuid) -> Result<Report> {
        Ok(self.reader.header(directory).await?.unwrap_or_default().report())
    }

    /// Brings a folder's inode up to date. Damage to its directory leaves it as it is.
    pub async fn refresh(&self, inode: &mut Inode) -> Result<()> {
        if inode.is_directory()
            && let Some(report) = unless_damaged(Box::pin(self.report(inode.id)).await)?
        {
            inode.absorb(report);
        }
        Ok(())
    }

    /// Where `path` would be; `None` if its parent is no folder.
    pub async fn locate(&self, path: &Path) -> Result<Option<Location>> {
        let dir = match path.parent() {
            Some(parent) => self.directory(&parent).await?,
            None => Some(ResolvedDir::namespace()),
        };
        Ok(dir.map(|dir| Location { path: path.clone(), dir }))
    }

    /// As `locate`, with what is there.
    pub async fn lookup(&self, path: &Path) -> Result<Option<(Location, Option<Inode>)>> {
        let found = match self.lookup_cached(path).await? {
            None => Box::pin(self.lookup_uncached(path)).await?,
            cached => cached,
        };
        Ok(found.map(|(dir, inode)| (Location { path: path.clone(), dir }, inode)))
    }

    pub async fn lookup_existing(&self, path: &Path) -> Result<(Location, Inode)> {
        match self.lookup(path).await? {
            Some((location, Some(inode))) => Ok((location, inode)),
            _ => Err(not_found(path)),
        }
    }

    /// A purged directory scans as empty, which must never pass for the end of its entries.
    pub async fn require_still_at(&self, path: &Path, directory: Uuid) -> Result<()> {
        match self.directory(path).await? {
            Some(dir) if dir.id == directory => Ok(()),
            _ => Err(Error::new(
                ErrorKind::Conflict,
                format!("{path} was moved or deleted while it was being read"),
            )),
        }
    }

    /// The same for a directory in the trash.
    pub async fn require_kept(&self, path: &Path, directory: Uuid) -> Result<()> {
        match self.reader.header(directory).await? {
            Some(header) if header.is_purging() => Err(Error::new(
                ErrorKind::Conflict,
                format!("{path} was purged while it was being read"),
            )),
            _ => Ok(()),
        }
    }

    /// The two reads need no order: the directory and its way were both seen before they began.
    async fn lookup_cached(&self, path: &Path) -> Result<Option<Found>> {
        let may_hold =
            |it: &Arc<CachedDentry>| it.dir.state_tag.load(Ordering::Relaxed) == it.state_tag;
        let Some(cached) = self.dentries.get(path).filter(may_hold) else { return Ok(None) };
        let (head, namespace) =
            try_join(self.reader.read(cached.dir.id, &[]), self.namespace()).await?;
        if head.is_some_and(|head| state_tag(&head) == cached.state_tag)
            && cached.dir.revalidate(&namespace)
        {
            return Ok(Some((cached.dir.clone(), cached.inode.clone())));
        }
        self.dentries.remove(path);
        Ok(None)
    }

    async fn lookup_uncached(&self, path: &Path) -> Result<Option<Found>> {
        let Some(parent) = path.parent() else {
            return Ok(Some((ResolvedDir::namespace(), self.inode(NAMESPACE, "").await?)));
        };
        let keys = [Section::Entries.key(path.key())];
        let read = async |directory| {
            let Some(snapshot) = self.reader.read(directory, &keys).await? else {
                return Ok((None, None));
            };
            let (tag, row) = (state_tag(&snapshot), snapshot.into_row());
            let row_bytes = row.as_ref().map_or(0, |row| row.len());
            match Dentry::of(row)? {
                Dentry { inode, intent: None } => Ok((inode, Some((tag, row_bytes)))),
                dentry => Ok((self.visible_inode(directory, path.key(), dentry).await?, None)),
            }
        };
        let Some((dir, (inode, cacheable))) = self.read_in(&parent, read).await? else {
            return Ok(None);
        };
        // A directory that changes between any two lookups would only push others out.
        if let Some((state_tag, row_bytes)) = cacheable
            && dir.state_tag.swap(state_tag, Ordering::Relaxed) == state_tag
        {
            let cached =
                CachedDentry { dir: dir.clone(), state_tag, inode: inode.clone(), row_bytes };
            self.dentries.insert(path.clone(), Arc::new(cached));
        }
        Ok(Some((dir, inode)))
    }

    /// Reads from the directory at `path`, and then makes sure that it was still there.
    pub async fn read_in<T, F: Future<Output = Result<T>>>(
        &self,
        path: &Path,
        read: impl Fn(Uuid) -> F,
    ) -> Result<Option<(Arc<ResolvedDir>, T)>> {
        let mut cached = self.directories.get(path);
        for _ in 0..MAX_WALKS {
            let (dir, arrived) = match cached.take() {
                Some(dir) => (dir, true),
                None => Box::pin(self.walk(path)).await?,
            };
            let value = if arrived { Some(read(dir.id).await?) } else { None };
            if dir.revalidate(&*self.namespace().await?) {
                return Ok(value.map(|value| (dir, value)));
            }
            self.directories.remove(&dir.path);
        }
        Err(Abort::Outdated.into())
    }

    /// Goes as far towards `path` as there are folders, and says whether that was all the way.
    async fn walk(&self, path: &Path) -> Result<(Arc<ResolvedDir>, bool)> {
        let namespace = self.namespace().await?;
        // Each try costs its depth, so only a few are made beyond the usual ones.
        let is_tried = |&depth: &usize| {
            depth <= MAX_PATH_DEPTH || (path.depth() - depth + 1).is_power_of_two()
        };
        let cached = (0..=path.depth()).rev().filter(is_tried).find_map(|depth| {
            self.directories.get(&path.prefix(depth)).filter(|dir| dir.revalidate(&namespace))
        });
        let mut dir = cached.unwrap_or_else(ResolvedDir::namespace);
        for depth in dir.chain.len()..=path.depth() {
            let at = Location { path: path.prefix(depth), dir };
            let Some(inode) = self.inode(at.dir.id, at.name()).await?.filter(Inode::is_directory)
            else {
                return Ok((at.dir, false));
            };
            if inode.prebuilt {
                // Settle the dentry, or a write acknowledged below it could be out of a later
                // reader's reach. Any other folder has no partition until its dentry is settled.
                self.reader.store.read(at.dir.id, &[], ReadLevel::Serial).await?;
            }
            // No change in a folder may come before the folder's arrival.
            self.reader.clock.after(inode.since, self.now());
            let spelled = Name::new(&inode.name).map(|name| at.dir.path.child(name));
            let spelled = spelled.unwrap_or_else(|_| at.path.clone());
            dir = Arc::new(ResolvedDir {
                id: inode.id,
                chain: at.dir.chain.iter().copied().chain([inode.id]).collect(),
                epoch: namespace.epoch.into(),
                state_tag: AtomicU64::default(),
                inline_bytes: AtomicU64::default(),
                locks: at.locks(Some(&inode), self.now()),
                rules: at.dir.rules.inside(&inode, &spelled),
                arrived: at.dir.arrived.max(inode.since.time),
                follows_another: at.dir.follows_another || inode.follows_a_folder(),
                backref: Some(Backref { parent: at.dir.id, name: inode.name, epoch: 0 }),
                path: spelled,
            });
            self.directories.insert(dir.path.clone(), dir.clone());
        }
        Ok((dir, true))
    }

    pub async fn namespace(&self) -> Result<Arc<Namespace>> {
        let lost = || Error::corrupt("the store has lost its namespace record");
        let header = self.reader.read(NAMESPACE, &[]).await?.ok_or_else(lost)?.header;
        if let Some((stored, decoded)) = &*self.namespace.read()
            && *stored == header
        {
            return Ok(decoded.clone());
        }
        let namespace = Arc::new(decode::<Header>(&header)?.namespace);
        // A copy may have begun or ended since this server opened the store.
        if namespace.restoring.is_none() || !self.is_restorer.load(Ordering::Relaxed) {
            namespace.require_in_service()?;
        }
        self.reader.clock.note_namespace(&namespace);
        *self.namespace.write() = Some((header, namespace.clone()));
        Ok(namespace)
    }

    pub async fn inode(&self, directory: Uuid, name: &str) -> Result<Option<Inode>> {
        let row = self.reader.row(directory, Section::Entries.key(name)).await?;
        self.visible_inode(directory, name, Dentry::of(row)?).await
    }

    /// What a dentry holds, once any intent on it is taken into account.
    pub async fn visible_inode(
        &self,
        directory: Uuid,
        name: &str,
        mut dentry: Dentry,
    ) -> Result<Option<Inode>> {
        while let Some(intent) = dentry.intent {
            match self.read_claim(intent.claim_ref).await?.map(|claim| claim.state) {
                Some(ClaimState::Decided { stamp, .. }) => {
                    let is_same =
                        |then: &Inode| dentry.inode.as_ref().is_some_and(|it| it.id == then.id);
                    let stamped = |then: Inode| {
                        if is_same(&then) { then } else { Inode { since: stamp, ..then } }
                    };
                    return Ok(intent.then.map(stamped));
                }
                Some(ClaimState::Open | ClaimState::Revoked) => break,
                None => {}
            }
            // A decided claim outlives its intents, so one that outlives its claim came to nothing.
            let key = Section::Entries.key(name);
            dentry = Dentry::of(self.reader.store.row(directory, key, ReadLevel::Serial).await?)?;
            if dentry.intent.as_ref().is_some_and(|still| still.claim_ref == intent.claim_ref) {
                break;
            }
        }
        Ok(dentry.inode)
    }

    pub async fn read_claim(&self, claim_ref: ClaimRef) -> Result<Option<Claim>> {
        let row = self.reader.store.row(claim_ref.partition, claim_ref.key(), ReadLevel::Serial);
        row.await?.map(|row| decode(&row)).transpose()
    }
}
