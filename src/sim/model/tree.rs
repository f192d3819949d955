//! A plain file tree in memory.

use std::{
    collections::{BTreeMap, BTreeSet},
    hash::{DefaultHasher, Hash, Hasher},
    rc::Rc,
};

use bytes::Bytes;
use sha2::{Digest, Sha256};
use uuid::Uuid;

use crate::{
    Path,
    sim::history::{NAMES, Retention, View},
};

const ROOT: u64 = u64::MAX;

/// A folder's id, and a name's index in `NAMES`.
pub type DentryKey = (u64, usize);

/// A folder that is deleted stays, out of reach, since a write that raced may still go with it.
#[derive(Clone, Default, Hash)]
pub struct Model {
    dentries: BTreeMap<DentryKey, Rc<Dentry>>,
    /// Deleted because they were empty, so no write may go with them.
    pub closed: BTreeSet<u64>,
    /// The resumable uploads that have made their files.
    pub published: BTreeSet<Uuid>,
}

#[derive(Clone, Default, Hash)]
struct Dentry {
    inode: Option<Inode>,
    past: Vec<Version>,
    /// A move, a change in place or a version that was not kept may have left a past here, which only a purge shows.
    has_unseen_past: bool,
}

#[derive(Clone, Default, Hash, PartialEq)]
pub struct Inode {
    /// A folder's id, or that of a file's content, which appends keep.
    pub id: u64,
    /// `None` for a folder.
    pub data: Option<Bytes>,
    /// `None` if no client was told.
    pub etag: Option<String>,
    pub label: Option<u64>,
    pub locks: Vec<Lock>,
}

#[derive(Clone, Hash)]
pub struct Version {
    pub inode: Inode,
    /// Otherwise it may be gone at any time.
    pub certain: bool,
    /// A file has left its name since, and a purge of that file may reach back to it.
    pub is_left_behind: bool,
}

#[derive(Clone, Hash, PartialEq)]
pub struct Lock {
    pub id: u64,
    pub root: Path,
    pub shared: bool,
    pub deep: bool,
}

/// A path, as it resolved at one moment.
#[derive(Clone, Hash)]
pub struct Location {
    pub key: DentryKey,
    /// The locks in force on its folder.
    pub above: Vec<Lock>,
}

pub fn fingerprint(value: &impl Hash) -> u64 {
    let mut hasher = DefaultHasher::new();
    value.hash(&mut hasher);
    hasher.finish()
}

impl Inode {
    pub fn is_folder(&self) -> bool {
        self.data.is_none()
    }

    pub fn shows_as(&self, view: &View) -> bool {
        self.label == view.label
            && self.etag.as_ref().is_none_or(|etag| *etag == view.etag)
            && view.content
                == self.data.as_ref().map(|data| (data.len() as u64, Sha256::digest(data).into()))
    }
}

impl Location {
    /// A lock is void anywhere but where it was taken.
    pub fn locks(&self, path: &Path, inode: Option<&Inode>) -> Vec<Lock> {
        let own =
            inode.into_iter().flat_map(|inode| &inode.locks).filter(|lock| lock.root == *path);
        self.above.iter().filter(|lock| lock.deep).chain(own).cloned().collect()
    }
}

impl Model {
    pub fn inode(&self, key: DentryKey) -> Option<&Inode> {
        self.dentries.get(&key)?.inode.as_ref()
    }

    pub fn past(&self, key: DentryKey) -> &[Version] {
        self.dentries.get(&key).map_or(&[], |dentry| &dentry.past)
    }

    pub fn location(&self, path: &Path) -> Option<Location> {
        let name = NAMES.iter().position(|name| *name == path.name())?;
        let parent = path.parent()?;
        if parent.is_root() {
            return Some(Location { key: (ROOT, name), above: Vec::new() });
        }
        let location = self.location(&parent)?;
        let folder = self.inode(location.key).filter(|inode| inode.is_folder())?;
        Some(Location { key: (folder.id, name), above: location.locks(&parent, Some(folder)) })
    }

    pub fn at(&self, path: &Path) -> Option<&Inode> {
        self.inode(self.location(path)?.key)
    }

    pub fn folder_at(&self, path: &Path) -> Option<u64> {
        match path.is_root() {
            true => Some(ROOT),
            false => self.at(path).filter(|inode| inode.is_folder()).map(|inode| inode.id),
        }
    }

    pub fn locks_at(&self, path: &Path) -> Vec<Lock> {
        self.location(path)
            .map(|location| location.locks(path, self.inode(location.key)))
            .unwrap_or_default()
    }

    /// The locks that were taken below `path` and are in force.
    pub fn locks_below(&self, path: &Path) -> Vec<Lock> {
        let inodes = self.dentries.values().filter_map(|dentry| dentry.inode.as_ref());
        inodes
            .flat_map(|inode| &inode.locks)
            .filter(|lock| lock.root != *path && lock.root.starts_with(path))
            .filter(|lock| self.locks_at(&lock.root).contains(lock))
            .cloned()
            .collect()
    }

    pub fn children(&self, folder: u64) -> impl Iterator<Item = (usize, &Inode)> {
        (0..NAMES.len()).filter_map(move |name| Some((name, self.inode((folder, name))?)))
    }

    /// Whether some path leads to the folder or content with this id.
    pub fn reaches(&self, id: u64) -> bool {
        let mut folders = vec![ROOT];
        while let Some(folder) = folders.pop() {
            for (_, inode) in self.children(folder) {
                if inode.id == id {
                    return true;
                }
                folders.extend(inode.is_folder().then_some(inode.id));
            }
        }
        false
    }

    pub fn set(&mut self, key: DentryKey, inode: Option<Inode>) -> Option<Inode> {
        std::mem::replace(&mut self.dentry(key).inode, inode)
    }

    /// Gives the name to `inode`, or deletes it, and keeps what was there as a version.
    pub fn supersede(&mut self, key: DentryKey, inode: Option<Inode>, retention: Retention) {
        let deleted = inode.is_none();
        let Some(old) = self.set(key, inode) else { return };
        let placeholder = !deleted && old.data.as_ref().is_some_and(Bytes::is_empty);
        let limit = retention.versions.max(deleted.into());
        if retention.enabled && !placeholder && limit > 0 {
            let past = self.past_mut(key);
            past.push(Version {
                inode: Inode { locks: Vec::new(), ..old },
                certain: retention.long,
                is_left_behind: false,
            });
            past.iter_mut().rev().skip(limit).for_each(|surplus| surplus.certain = false);
        } else {
            self.dentry(key).has_unseen_past |= retention.enabled && !placeholder;
        }
    }

    /// For a change after which the entry lives on, here or elsewhere.
    pub fn amend(&mut self, key: DentryKey, inode: Option<Inode>, retention: Retention) {
        self.set(key, inode);
        self.dentry(key).has_unseen_past |= retention.enabled;
    }

    /// For a purge, wherever it is: the model does not follow files along their moves.
    pub fn doubt_versions_left_behind(&mut self) {
        for dentry in self.dentries.values_mut().filter(|it| !it.past.is_empty()) {
            Rc::make_mut(dentry).past.iter_mut().for_each(|it| it.certain &= !it.is_left_behind);
        }
    }

    pub fn has_unseen_past(&self, key: DentryKey) -> bool {
        self.dentries.get(&key).is_some_and(|dentry| dentry.has_unseen_past)
    }

    pub fn past_mut(&mut self, key: DentryKey) -> &mut Vec<Version> {
        &mut self.dentry(key).past
    }

    fn dentry(&mut self, key: DentryKey) -> &mut Dentry {
        Rc::make_mut(self.dentries.entry(key).or_default())
    }
}

/// A copy in the making.
#[derive(Clone, Hash)]
pub struct PartialCopy {
    pub original: Inode,
    children: BTreeMap<usize, PartialCopy>,
}

impl PartialCopy {
    pub fn of(model: &Model, original: &Inode) -> Self {
        let inside = model.children(original.id).filter(|_| original.is_folder());
        let children = inside.map(|(name, child)| (name, Self::of(model, child))).collect();
        Self { original: Inode { locks: Vec::new(), ..original.clone() }, children }
    }

    /// A folder's copy is no snapshot: each way in which reading one name again would change it.
    pub fn revisions(&self, model: &Model) -> Vec<Self> {
        let mut revisions = Vec::new();
        for name in (0..NAMES.len()).filter(|_| self.original.is_folder()) {
            let copied = self.children.get(&name);
            let mut options: Vec<_> =
                copied.iter().flat_map(|child| child.revisions(model)).map(Some).collect();
            let now = model.inode((self.original.id, name)).map(|inode| Self::of(model, inode));
            if now.as_ref().map(|now| &now.original) != copied.map(|child| &child.original) {
                options.push(now);
            }
            // A folder that has been deleted may be read while it is being purged.
            if copied.is_some() && !model.reaches(self.original.id) {
                options.push(None);
            }
            for option in options {
                let mut revised = self.clone();
                revised.children.remove(&name);
                revised.children.extend(option.map(|child| (name, child)));
                revisions.push(revised);
            }
        }
        revisions
    }

    /// Adds what is below it to `model`, and returns its top.
    pub fn build(&self, model: &mut Model, id: u64) -> Inode {
        for (&name, child) in &self.children {
            let inode = child.build(model, fingerprint(&(id, name)));
            model.set((id, name), Some(inode));
        }
        Inode { id, etag: None, ..self.original.clone() }
    }
}
