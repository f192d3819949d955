//! What resolving a path gives.

use std::sync::{
    Arc,
    atomic::{AtomicU64, Ordering},
};

use uuid::Uuid;

use super::{inodes, rules::InheritedRules};
use crate::{
    Entry, Path, Written,
    api::{Actor, Event, Lock, Name, Op},
    engine::commit::PathHint,
    env::Millis,
    format::{Backref, DentryRef, Inode, NAMESPACE, Namespace},
};

/// A directory, and the way to it. It is valid until the namespace invalidates one of `chain`.
#[derive(Debug, Default)]
pub(crate) struct ResolvedDir {
    pub id: Uuid,
    /// As its names are stored, however it was asked for.
    pub path: Path,
    pub backref: Option<Backref>,
    /// The ids from the root down to its own.
    pub chain: Vec<Uuid>,
    /// Its own locks, and the deep ones above it.
    pub locks: Vec<Lock>,
    pub rules: InheritedRules,
    /// Whether another folder has had its path, or that of one above it.
    pub follows_another: bool,
    /// Since when it has had this path.
    pub arrived: Millis,
    /// The last epoch at which it was known to be valid.
    pub(super) epoch: AtomicU64,
    /// That of its partition, when a name was last looked up there.
    pub(super) state_tag: AtomicU64,
    /// As this process last saw it in a commit.
    pub inline_bytes: AtomicU64,
}

impl ResolvedDir {
    /// A directory that no path leads to.
    pub fn detached(id: Uuid, backref: Option<Backref>) -> Arc<Self> {
        Arc::new(Self { id, backref, ..Self::default() })
    }

    /// One that is yet to be made, below these deep locks.
    pub fn planned(locks: Vec<Lock>) -> Arc<Self> {
        Arc::new(Self { locks, ..Self::default() })
    }

    pub fn namespace() -> Arc<Self> {
        Self::detached(NAMESPACE, None)
    }

    /// About the memory that it takes.
    pub(super) fn weight(&self) -> usize {
        let path_bytes: usize = self.path.names().map(|name| 2 * name.len() + 128).sum();
        384 + path_bytes + 16 * self.rules.quotas.len() + self.locks.len() * (1280 + path_bytes)
    }

    /// As `is_current`, and the next check starts from here.
    pub(super) fn revalidate(&self, namespace: &Namespace) -> bool {
        let is_current = self.is_current(namespace);
        if is_current {
            self.epoch.fetch_max(namespace.epoch, Ordering::Relaxed);
        }
        is_current
    }
}

impl PathHint for ResolvedDir {
    fn path(&self) -> &Path {
        &self.path
    }

    fn is_current(&self, namespace: &Namespace) -> bool {
        namespace.is_unchanged_since(self.epoch.load(Ordering::Relaxed), &self.chain)
    }

    /// The namespace has no path either, but holds the root's dentry.
    fn is_detached(&self) -> bool {
        self.chain.is_empty() && self.id != NAMESPACE
    }
}

/// A name in a directory, whether or not anything has it.
#[derive(Clone, Debug)]
pub(crate) struct Location {
    pub path: Path,
    pub dir: Arc<ResolvedDir>,
}

impl Location {
    /// The name of its dentry's row.
    pub fn name(&self) -> &str {
        self.path.key()
    }

    pub fn dentry_ref(&self) -> DentryRef {
        DentryRef { directory: self.dir.id, name: self.name().to_owned() }
    }

    /// Those in force here.
    pub fn locks(&self, inode: Option<&Inode>, now: Millis) -> Vec<Lock> {
        inodes::locks_in_force(&self.dir.locks, &self.path, inode, now)
    }

    /// Its path, with each name spelled as it is stored.
    pub fn stored_path(&self, inode: &Inode) -> Path {
        match Name::stored(&inode.name).map(|name| self.dir.path.child(name)) {
            Ok(stored) if stored == self.path => stored,
            _ => self.path.clone(),
        }
    }

    /// For `inode` as the change leaves it, or as it was if it goes.
    pub fn event(&self, op: Op, actor: &Actor, inode: &Inode) -> Event {
        Event { file: inode.size_and_etag(), ..Event::new(op, actor) }
            .at(&self.stored_path(inode), inode.is_directory())
    }

    pub fn entry(&self, inode: Inode, now: Millis) -> Entry {
        let locks = self.locks(Some(&inode), now);
        let respelled = (inode.name != self.path.name())
            .then(|| Some(self.path.parent()?.child(Name::new(&inode.name).ok()?)));
        let path = respelled.flatten().unwrap_or_else(|| self.path.clone());
        let is_first = !self.dir.follows_another
            && inode.date_history.as_ref().is_none_or(|history| history.until.is_none());
        Entry { is_first, ..inodes::to_entry(path, inode, locks) }
    }

    pub fn written(&self, Placed { inode, created }: Placed, now: Millis) -> Written {
        Written { entry: self.entry(inode, now), created }
    }
}

/// An inode that has been given a name.
pub(crate) struct Placed {
    pub inode: Inode,
    /// Whether the name was free.
    pub created: bool,
}
