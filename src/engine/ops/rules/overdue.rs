//! Walking a folder for what the rules have no more time for. Counting and removing share it.

use std::{collections::VecDeque, sync::Arc};

use uuid::Uuid;

use crate::{
    Path, Result,
    api::{Lock, Name},
    engine::{
        ops::Ops,
        tree::{ListedInode, Location, inodes, rules::InheritedRules},
    },
    env::Millis,
    format::{History, Inode, decode, system_time, unless_damaged},
    store::{Scan, Section},
};

const PAGE: usize = 128;
const PAGE_BYTES: usize = 256 << 10;

pub(super) enum Batch {
    /// Past their time, and not locked.
    Files(Vec<(Path, Inode)>),
    /// The names of one directory, whose versions are to last for `span`.
    Histories { directory: Uuid, span: Millis, histories: Vec<(String, History)> },
}

pub(super) struct Overdue<'a> {
    ops: &'a Ops,
    with_history: bool,
    /// When the store left format 1, which kept no times that a client could not set.
    upgraded: Millis,
    top_depth: usize,
    /// The innermost level's.
    path: Path,
    levels: Vec<Level>,
    /// The first time at which a file that it has passed over may be due.
    pub next_due: Option<Millis>,
}

struct Level {
    directory: Uuid,
    rules: InheritedRules,
    locks: Vec<Lock>,
    fetched: VecDeque<Arc<ListedInode>>,
    /// The last name that it is done with.
    after: Option<String>,
    has_more: bool,
    /// Where the scan of its history goes on, which follows all its entries.
    history: Option<Option<String>>,
}

impl<'a> Overdue<'a> {
    /// `folder` has the rules to go by, which need not be the stored ones.
    pub async fn below(
        ops: &'a Ops,
        at: &Location,
        folder: &Inode,
        with_history: bool,
    ) -> Result<Self> {
        let upgraded = ops.resolver.namespace().await?.dates_known_after.unwrap_or_default();
        let upgraded = u64::try_from(upgraded).map_or(0, |seconds| (seconds + 1) * 1000);
        let (path, levels) = (at.path.clone(), Vec::new());
        let mut walk = Self {
            ops,
            with_history,
            upgraded,
            top_depth: path.depth(),
            path,
            levels,
            next_due: None,
        };
        walk.enter(&at.dir.rules, &at.dir.locks, folder);
        Ok(walk)
    }

    /// Where it is, from the top folder on. A new walk can go on there with `skip_to`.
    pub fn position(&self) -> Path {
        let last = self.levels.last().and_then(|level| Name::stored(level.after.as_ref()?).ok());
        last.into_iter().fold(self.path.below(self.top_depth), |path, name| path.child(name))
    }

    /// It goes through the last folder of `position` again, if that names one.
    pub async fn skip_to(&mut self, position: &Path) -> Result<()> {
        for name in position.segments() {
            let Some(level) = self.levels.last_mut() else { break };
            level.after = Some(name.key().to_owned());
            let inode = unless_damaged(self.ops.resolver.inode(level.directory, name.key()).await)?;
            match inode.flatten().filter(Inode::is_directory) {
                Some(folder) => self.descend(name.clone(), &folder),
                None => break,
            }
        }
        Ok(())
    }

    /// Takes a bounded time, so a batch may be empty.
    pub async fn next(&mut self) -> Result<Option<Batch>> {
        let Some(level) = self.levels.last_mut() else { return Ok(None) };
        if level.fetched.is_empty() && level.has_more {
            let page =
                self.ops.lister.lean_page(level.directory, level.after.clone(), PAGE).await?;
            level.has_more = page.more_after.is_some();
            level.after =
                page.more_after.filter(|_| page.entries.is_empty()).or(level.after.take());
            level.fetched = page.entries.into();
        } else if level.fetched.is_empty() {
            return self.histories().await.map(Some);
        }
        let mut files = Vec::new();
        while let Some(level) = self.levels.last_mut()
            && let Some(listed) = level.fetched.pop_front()
        {
            level.after = Some(listed.name.key().to_owned());
            if listed.inode.is_directory() {
                self.descend(listed.name.clone(), &listed.inode);
                break;
            }
            files.extend(self.if_overdue(&listed));
        }
        Ok(Some(Batch::Files(files)))
    }

    fn if_overdue(
        &mut self,
        ListedInode { name, inode, .. }: &ListedInode,
    ) -> Option<(Path, Inode)> {
        let (level, now) = (self.levels.last()?, self.ops.now());
        let expiry = level.rules.expiry.filter(|_| !inodes::is_damaged(inode))?;
        let start = Some(expiry.start_for(inode).max(self.upgraded)).filter(|&start| start > 0)?;
        let mut due = start.saturating_add(expiry.after);
        if due <= now {
            let path = self.path.child(name.clone());
            let own = inodes::locks_in_force(&[], &path, Some(inode), now);
            if !level.locks.iter().chain(&own).any(|lock| lock.expires > system_time(now)) {
                return Some((path, inode.clone()));
            }
            due = now;
        }
        self.next_due = Some(self.next_due.map_or(due, |next| next.min(due)));
        None
    }

    /// A page of the innermost directory's history. After the last, it leaves that directory.
    async fn histories(&mut self) -> Result<Batch> {
        if let Some(level) = self.levels.last_mut()
            && let Some(after) = level.history.take()
        {
            let scan = Scan::new(level.directory, Section::History, PAGE).after(after);
            let page = self.ops.committer.store.scan(scan.within_bytes(PAGE_BYTES)).await?;
            level.history = page.more_after.map(Some);
            let histories =
                page.rows.into_iter().filter_map(|(name, row)| Some((name, decode(&row).ok()?)));
            let span = level.rules.retention(&self.ops.retention).span;
            return Ok(Batch::Histories {
                directory: level.directory,
                span,
                histories: histories.collect(),
            });
        }
        self.levels.pop();
        self.path = self.path.parent().unwrap_or_default();
        Ok(Batch::Files(Vec::new()))
    }

    /// What a folder has a rule of its own for is left to that rule.
    fn descend(&mut self, name: Name, folder: &Inode) {
        let Some(outer) = self.levels.last() else { return };
        let (rules, locks, own) = (outer.rules.clone(), outer.locks.clone(), folder.rules());
        let expires = rules.expiry.is_some() && own.expire_after.is_none();
        let keeps = outer.history.is_some() && own.keep.is_none();
        if expires || keeps {
            self.path = self.path.child(name);
            self.enter(&rules, &locks, folder);
            if let Some(inner) = self.levels.last_mut() {
                inner.rules.expiry.take_if(|_| !expires);
                inner.history.take_if(|_| !keeps);
            }
        }
    }

    fn enter(&mut self, rules: &InheritedRules, locks: &[Lock], folder: &Inode) {
        self.levels.push(Level {
            directory: folder.id,
            rules: InheritedRules { quotas: Vec::new(), ..rules.inside(folder, &self.path) },
            locks: inodes::locks_in_force(locks, &self.path, Some(folder), self.ops.now()),
            fetched: VecDeque::new(),
            after: None,
            has_more: true,
            history: self.with_history.then_some(None),
        });
    }
}
