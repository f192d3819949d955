//! What was deleted or replaced below a folder. The walk reads only names that have a history.

use std::{collections::VecDeque, sync::Arc, time::Duration};

use futures_util::{
    StreamExt, TryStreamExt,
    future::ready,
    stream::{self, BoxStream},
};
use tokio::time::Instant;
use uuid::Uuid;

use super::{Ops, list, versions};
use crate::{
    Error, ListOptions, Path, Result, Version,
    api::{Name, TimedChange, Timeline},
    engine::{
        commit::PartitionReader,
        past::{Descent, Named, Places, Rows, Step},
        tree::{ResolvedDir, errors::not_directory, inodes, with_name},
        txn::claims,
    },
    env::Millis,
    format::{DentryRef, Inode, VersionRef, decode, system_time},
    memory::{self, LISTING_BYTES},
};

const AT_ONCE: usize = 32;
// A timeline ends at either.
const MAX_TIMED: usize = 50_000;
const MAX_TIMING: Duration = Duration::from_secs(3);

/// The directory of a folder whose history is about to be walked.
pub(super) async fn folder(ops: &Ops, path: &Path) -> Result<Arc<ResolvedDir>> {
    let Some(dir) = ops.resolver.directory(path).await? else {
        return Err(ops
            .resolver
            .lookup_existing(path)
            .await
            .err()
            .unwrap_or_else(|| not_directory(path)));
    };
    claims::apply_decided_in(&ops.committer, dir.id).await?;
    // The walk follows marks that come with the pushes.
    ops.pusher.wait_for_flush().await;
    Ok(dir)
}

pub(crate) async fn list(
    ops: &Ops,
    path: &Path,
    options: ListOptions,
) -> Result<BoxStream<'static, Result<Version>>> {
    options.after.iter().try_for_each(|after| list::require_below(after, path))?;
    memory::ensure(LISTING_BYTES + Descent::<Level>::ROOM + AT_ONCE * versions::VERSION_ROOM)
        .await?;
    let reach = match (options.recursive, options.opens_folders) {
        (false, _) => Reach::Children,
        (true, false) => Reach::Trash,
        (true, true) => Reach::Contents,
    };
    let dir = folder(ops, path).await?;
    let mut walk = Walk::new(ops, &dir, path, reach);
    if let Some(after) = &options.after {
        walk.skip_to(&after.below(path.depth()), options.after_version.as_deref()).await?;
    }
    let items = stream::try_unfold((walk, ops.resolver.clone(), path.clone()), move |mut state| {
        let directory = dir.id;
        async move {
            match state.0.next().await? {
                Some(item) => Ok(Some((item, state))),
                None => state.1.require_still_at(&state.2, directory).await.map(|()| None),
            }
        }
    });
    let (reader, places) =
        (ops.committer.reader.clone(), Arc::new(Places::new(&ops.committer.reader)));
    // A batch is finished before any of it is taken, so a reader that stalls suspends no store call.
    let described = items.try_chunks(AT_ONCE).map_err(|it| it.1).and_then(move |items| {
        let all = items.into_iter().map(|item| item.describe(reader.clone(), places.clone()));
        futures_util::future::try_join_all(all.collect::<Vec<_>>())
    });
    Ok(described
        .map_ok(|batch| stream::iter(batch).map(Ok))
        .try_flatten()
        .try_filter_map(|it| ready(Ok(it)))
        .boxed())
}

pub(crate) async fn timeline(ops: &Ops, path: &Path) -> Result<Timeline> {
    memory::ensure(LISTING_BYTES + Descent::<Level>::ROOM + MAX_TIMED * 64).await?;
    let (horizon, started) = (ops.horizon(path).await?, Instant::now());
    let mut walk = Walk::new(ops, &*folder(ops, path).await?, path, Reach::Changes);
    let mut timeline =
        Timeline { since: system_time(horizon), changes: Vec::new(), is_partial: false };
    while let Some(Item { version, has_moved_since, .. }) = walk.next().await? {
        if timeline.changes.len() == MAX_TIMED || started.elapsed() > MAX_TIMING {
            timeline.is_partial = true;
            break;
        }
        if !has_moved_since && version.retired >= horizon {
            let (time, reason) = (system_time(version.retired), versions::reason(&version));
            timeline.changes.push(TimedChange { time, reason, by: version.retired_by });
        }
    }
    timeline.changes.sort_by_key(|change| change.time);
    Ok(timeline)
}

#[derive(Clone, Copy, PartialEq)]
enum Reach {
    /// The last version of each deleted child, and each folder that has given up its name.
    Children,
    /// All that is in any trash below.
    Trash,
    /// The same, and all that deleted folders hold.
    Contents,
    /// Every version below, in a trash or not.
    Changes,
}

struct Walk {
    descent: Descent<Level>,
    reach: Reach,
    now: Millis,
}

#[derive(Default)]
struct Level {
    /// The version of the nearest deleted folder that it lies in, with its id.
    within: Option<(Arc<str>, Arc<VersionRef>)>,
    arrived: Millis,
    /// What is left to do for the last name that was taken.
    todo: VecDeque<(Name, Todo)>,
}

enum Todo {
    Held(Box<Inode>),
    Version(VersionRef),
    EnterVersion(VersionRef),
    EnterLive { directory: Uuid, since: Millis },
}

struct Item {
    path: Path,
    id: String,
    dentry: DentryRef,
    /// For what a deleted folder holds, the folder's.
    version: VersionRef,
    held: Option<Box<Inode>>,
    /// A folder above it has.
    has_moved_since: bool,
}

impl Walk {
    fn new(ops: &Ops, dir: &ResolvedDir, path: &Path, reach: Reach) -> Self {
        let top = Level { arrived: dir.arrived, ..Level::default() };
        let descent = Descent::new(ops.past(None), path.clone(), dir.id, Rows::WithHistory, top);
        Self { descent, reach, now: ops.now() }
    }

    async fn next(&mut self) -> Result<Option<Item>> {
        loop {
            let Some((name, todo)) =
                self.descent.here().and_then(|(_, level)| level.todo.pop_front())
            else {
                match self.descent.next().await? {
                    Some(Step::Name(named)) => self.plan(*named)?,
                    Some(Step::Left(..)) => {}
                    None => return Ok(None),
                }
                continue;
            };
            if let Some(item) = self.perform(name, todo) {
                return Ok(Some(item));
            }
        }
    }

    fn plan(&mut self, named: Named) -> Result<()> {
        let (name, Some((_, level))) = (named.name()?, self.descent.here()) else { return Ok(()) };
        let Named { live, history, history_is_damaged, .. } = named;
        let opens = self.reach == Reach::Contents && level.within.is_some();
        let inner = live.as_ref().filter(|it| it.is_directory() && (opens || history.below));
        let inner = inner.map(|it| Todo::EnterLive { directory: it.id, since: it.since.time });
        let (is_free, mut todo) = (live.is_none(), Vec::new());
        todo.extend(live.filter(|_| opens).map(|live| Todo::Held(Box::new(live))));
        if history_is_damaged && is_free {
            todo.push(Todo::Version(VersionRef { deleted: true, ..VersionRef::default() }));
        }
        let is_listed = |it: &VersionRef| it.is_in_trash() || self.reach == Reach::Changes;
        let versions =
            history.versions.into_iter().rev().filter(|it| it.expires > self.now).filter(is_listed);
        for (index, version) in versions.enumerate() {
            let is_folder = version.directory().is_some();
            if self.reach != Reach::Children {
                todo.push(Todo::Version(version.clone()));
                todo.extend(is_folder.then_some(Todo::EnterVersion(version)));
            } else if is_folder || index == 0 && is_free && version.deleted {
                todo.push(Todo::Version(version));
            }
        }
        todo.extend(inner.filter(|_| self.reach != Reach::Children));
        level.todo = todo.into_iter().map(|todo| (name.clone(), todo)).collect();
        Ok(())
    }

    fn perform(&mut self, name: Name, todo: Todo) -> Option<Item> {
        let (directory, level) = self.descent.here()?;
        let (within, arrived) = (level.within.clone(), level.arrived);
        let id_of = |version: &VersionRef| match &within {
            Some((outer, _)) => format!("{outer}.{}", version.handle().simple()),
            None => version.handle().simple().to_string(),
        };
        let (id, version, held) = match todo {
            Todo::Version(version) => (id_of(&version), version, None),
            Todo::Held(inode) => {
                let (id, version) = within.as_ref()?;
                (id.to_string(), VersionRef { deleted: true, ..(**version).clone() }, Some(inode))
            }
            Todo::EnterVersion(version) => {
                let (inner, since) = (version.directory()?, version.since.time);
                self.enter(
                    name,
                    inner,
                    Some((id_of(&version).into(), Arc::new(version))),
                    arrived.max(since),
                );
                return None;
            }
            Todo::EnterLive { directory, since } => {
                self.enter(name, directory, within, arrived.max(since));
                return None;
            }
        };
        let dentry = DentryRef { directory, name: name.key().to_owned() };
        let has_moved_since = version.retired <= arrived;
        Some(Item {
            path: self.descent.path.child(name),
            id,
            dentry,
            version,
            held,
            has_moved_since,
        })
    }

    fn enter(
        &mut self,
        name: Name,
        directory: Uuid,
        within: Option<(Arc<str>, Arc<VersionRef>)>,
        arrived: Millis,
    ) {
        let opens = self.reach == Reach::Contents && within.is_some();
        let rows = if opens { Rows::All } else { Rows::WithHistory };
        self.descent.enter(name, directory, rows, Level { within, arrived, todo: VecDeque::new() });
    }

    /// Places the walk just after one item, or with no `id` after all of the path's own.
    async fn skip_to(&mut self, after: &Path, id: Option<&str>) -> Result<()> {
        let handles: Result<Vec<_>, _> =
            id.iter().flat_map(|id| id.split('.')).map(Uuid::try_parse).collect();
        let mut handles =
            VecDeque::from(handles.map_err(|_| Error::invalid("the cursor names no version"))?);
        for (depth, name) in (1..).zip(after.segments()) {
            let named = self.descent.skip_to(name).await?;
            self.plan(named)?;
            let Some((_, Level { todo, .. })) = self.descent.here() else { break };
            let find = |is: &dyn Fn(&Todo) -> bool| todo.iter().position(|(_, todo)| is(todo));
            let is_next = |it: &VersionRef| handles.front() == Some(&it.handle());
            let live = find(&|it| matches!(it, Todo::EnterLive { .. }));
            if depth == after.depth() {
                let done = match (id, handles.is_empty()) {
                    (None, _) => live.unwrap_or(todo.len()),
                    (_, true) => find(&|it| matches!(it, Todo::Held(_))).map_or(0, |at| at + 1),
                    _ => find(&|it| matches!(it, Todo::Version(it) if is_next(it)))
                        .map_or(0, |at| at + 1),
                };
                todo.drain(..done);
                break;
            }
            let deleted = find(&|it| matches!(it, Todo::EnterVersion(it) if is_next(it)));
            let Some(at) = deleted.or(live) else {
                todo.clear();
                break;
            };
            handles.drain(..usize::from(deleted.is_some()));
            todo.drain(..at);
            if let Some((name, todo)) = todo.pop_front() {
                self.perform(name, todo);
            }
        }
        Ok(())
    }
}

impl Item {
    /// `None` if it was dropped since its history was read.
    async fn describe(
        self,
        reader: Arc<PartitionReader>,
        places: Arc<Places>,
    ) -> Result<Option<Version>> {
        let is_in_trash = self.held.is_none();
        let inode = match self.held {
            Some(inode) => Some(*inode),
            // It stands for a history that cannot be read.
            None if self.version.id.is_nil() => None,
            None => match reader.row(self.dentry.directory, self.version.key()).await? {
                Some(row) => decode(&row).ok(),
                None => return Ok(None),
            },
        };
        let (name, inode) = with_name(&self.dentry.name, inode)?;
        let mut entry =
            inodes::to_entry(self.path.parent().unwrap_or_default().child(name), inode, Vec::new());
        if self.has_moved_since && !self.version.id.is_nil() {
            entry.place = Some(places.of(&self.dentry, self.version.retired).await?)
                .filter(|it| *it != self.path);
        }
        Ok(Some(Version { is_in_trash, ..versions::describe(self.id, entry, &self.version) }))
    }
}
