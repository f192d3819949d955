//! Pushing directories' reports up to the root: this process's own promptly, and others on request.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::{Arc, Weak},
    time::Duration,
};

use futures_util::{StreamExt, future::join, stream};
use quick_cache::sync::Cache;
use tokio::{
    sync::{Mutex, mpsc},
    time::{Instant, sleep, sleep_until, timeout},
};
use uuid::Uuid;

use crate::{
    Error, Result,
    api::Name,
    engine::{
        commit::{Abort, Committer, Draft},
        tree::{Resolver, dentries, history},
        txn::{claims, conflicts::Conflicts},
    },
    format::{Dentry, Inode, NAMESPACE, ROOT, Report, Resource, unless_damaged},
    store::Section,
};

/// Writes that come together share a round.
const GATHER: Duration = Duration::from_millis(40);
/// A round begins this many times as long after the last one as that took...
const REST_FACTOR: u32 = 30;
/// ...and at least this often. What it has not reached by then joins the next.
const MAX_PERIOD: Duration = Duration::from_secs(1);
const MAX_WAIT_FOR_FLUSH: Duration = Duration::from_secs(2);
const AT_ONCE: usize = 128;

pub(crate) struct Pusher {
    pub(super) committer: Arc<Committer>,
    resolver: Arc<Resolver>,
    /// Held during a round, whose directories are no longer listed as unpushed. It keeps a climb
    /// that outlasted its round, or a long chain of folders would be begun again in each.
    flushing: Mutex<Climb>,
    /// For some directories, the serial of a report that is known to have reached the root.
    arrived: Cache<Uuid, u64>,
}

/// How far one push came.
enum Pushed {
    To {
        parent: Uuid,
        serial: u64,
    },
    /// Its report has reached the root before.
    Earlier,
    /// No folder has the directory now. Whatever gives it one pushes again.
    Nowhere,
}

/// What is left to push, level by level.
#[derive(Default)]
struct Climb {
    level: BTreeSet<Uuid>,
    seen: BTreeSet<Uuid>,
    height: usize,
    /// The parent of each that it has pushed, and the serial of that report.
    pushed: BTreeMap<Uuid, (Uuid, u64)>,
    /// Some way up ended before the root.
    is_broken: bool,
}

impl Climb {
    fn from(directories: impl IntoIterator<Item = Uuid>) -> Self {
        Self { level: directories.into_iter().collect(), ..Self::default() }
    }

    /// Leaves those to which a push is still on its way, or a chain of folders that have all
    /// changed would cost the square of its length.
    fn take_lowest(&mut self) -> BTreeSet<Uuid> {
        let mut above = BTreeSet::new();
        for mut directory in &self.level {
            while let Some((parent, _)) = self.pushed.get(directory).filter(|it| above.insert(it.0))
            {
                directory = parent;
            }
        }
        let lowest = &self.level - &above;
        self.level.retain(|directory| !lowest.contains(directory));
        lowest
    }

    /// A way up that is longer than the directories on it is a cycle, which only damage makes.
    fn goes_on(&mut self) -> bool {
        self.level.remove(&ROOT);
        self.seen.extend(&self.level);
        self.height += 1;
        if self.height > self.seen.len() {
            self.level.clear();
            self.is_broken = true;
        }
        !self.level.is_empty()
    }
}

impl Pusher {
    /// Pushes what the committer leaves unpushed from now on. `woken` hears of that.
    pub fn start(
        committer: Arc<Committer>,
        resolver: Arc<Resolver>,
        woken: mpsc::Receiver<()>,
    ) -> Arc<Self> {
        let pusher = Arc::new(Self {
            committer,
            resolver,
            flushing: Mutex::default(),
            arrived: Cache::new(16_384),
        });
        tokio::spawn(flush_until_dropped(Arc::downgrade(&pusher), woken));
        pusher
    }

    /// Waits a little for all that this process has committed to show in every total.
    pub async fn wait_for_flush(self: &Arc<Self>) {
        let pusher = self.clone();
        // A task of its own, since a round that is cut short leaves its work to the sweeper.
        let flush = tokio::spawn(async move { pusher.flush(MAX_WAIT_FOR_FLUSH).await });
        _ = timeout(MAX_WAIT_FOR_FLUSH, flush).await;
    }

    /// Pushes these directories and all above them, or those below `top` if that is on the way.
    pub async fn push(&self, directories: impl IntoIterator<Item = Uuid>, top: Uuid) -> Result<()> {
        let mut climb = Climb::from(directories);
        climb.level.remove(&top);
        while climb.goes_on() {
            self.push_level(&mut climb).await?;
            climb.level.remove(&top);
        }
        if top == ROOT && !climb.is_broken {
            climb.pushed.iter().for_each(|(&id, &(_, serial))| self.arrived.insert(id, serial));
        }
        Ok(())
    }

    /// One round. `false` if the store failed it.
    async fn flush(&self, limit: Duration) -> bool {
        let mut older = self.flushing.lock().await;
        let (unpushed, end) = (&self.committer.unpushed, Instant::now() + limit);
        let mut climb = Climb::from(unpushed.take());
        let outcomes =
            join(self.climb_until(&mut older, end), self.climb_until(&mut climb, end)).await;
        unpushed.remove(ROOT);
        if !older.level.is_empty() {
            unpushed.add(climb.level);
        } else if climb.level.is_empty() {
            *older = Climb::default();
        } else {
            *older = climb;
        }
        // It has no report to push, and only brings another round.
        unpushed.add((!older.level.is_empty()).then_some(ROOT));
        let outcome = outcomes.0.and(outcomes.1);
        outcome.inspect_err(|error| tracing::debug!(%error, "some totals will come late")).is_ok()
    }

    async fn climb_until(&self, climb: &mut Climb, end: Instant) -> Result<()> {
        while Instant::now() < end && climb.goes_on() {
            // The pushes have listed them, and this climb goes on with them.
            let parents = self.push_level(climb).await?;
            parents.into_iter().for_each(|parent| self.committer.unpushed.remove(parent));
        }
        Ok(())
    }

    /// Takes the climb to the parents, and returns them. After a failure it also has those that
    /// were not pushed.
    async fn push_level(&self, climb: &mut Climb) -> Result<Vec<Uuid>> {
        let (mut waiting, mut parents) = (climb.take_lowest(), Vec::new());
        let push = |directory| async move { (directory, self.push_one(directory).await) };
        let mut pushes = stream::iter(waiting.clone()).map(push).buffer_unordered(AT_ONCE);
        while let Some((directory, outcome)) = pushes.next().await {
            match unless_damaged(outcome) {
                Ok(Some(Pushed::To { parent, serial })) => {
                    climb.level.insert(parent);
                    parents.push(parent);
                    climb.pushed.insert(directory, (parent, serial));
                }
                Ok(Some(Pushed::Earlier)) => {}
                Ok(Some(Pushed::Nowhere) | None) => climb.is_broken = true,
                Err(error) => {
                    climb.level.extend(waiting);
                    climb.height -= 1;
                    return Err(error);
                }
            }
            waiting.remove(&directory);
        }
        Ok(parents)
    }

    async fn push_one(&self, directory: Uuid) -> Result<Pushed> {
        let mut missed = None;
        loop {
            let header = self.committer.reader.header(directory).await?;
            let Some(header) = header.filter(|header| !header.is_purging()) else {
                return Ok(Pushed::Nowhere);
            };
            let report = header.report();
            if self.arrived.get(&directory) == Some(report.serial) {
                return Ok(Pushed::Earlier);
            }
            let backref = header.directory.backref.filter(|it| Some(it) != missed.as_ref());
            let Some(backref) = backref else { return Ok(Pushed::Nowhere) };
            let name = Name::stored(&backref.name).map_err(|it| Error::corrupt(it.to_string()))?;
            if self.deliver(backref.parent, name.key(), directory, report).await? {
                return Ok(Pushed::To { parent: backref.parent, serial: report.serial });
            }
            // It may have moved, and not have been told yet.
            Box::pin(claims::conclude_decided(&self.committer, NAMESPACE)).await?;
            missed = Some(backref);
        }
    }

    /// Gives a folder's inode its report. `false` if the name does not have it, nor had it.
    pub(super) async fn deliver(
        &self,
        parent: Uuid,
        name: &str,
        folder: Uuid,
        report: Report,
    ) -> Result<bool> {
        let mut conflicts = self.conflicts();
        loop {
            let (keys, name) = (vec![Section::Entries.key(name)], name.to_owned());
            let delivery = self
                .committer
                .commit(parent, keys, move |draft| deliver(draft, &name, folder, report));
            match delivery.await {
                Err(Abort::PartitionMissing) => return Ok(false),
                Err(abort) => Box::pin(conflicts.wait_out(abort)).await?,
                Ok(found) => return Ok(found),
            }
        }
    }

    pub(super) fn conflicts(&self) -> Conflicts<'_> {
        Conflicts::new(&self.committer, &self.resolver)
    }
}

fn deliver(draft: &mut Draft, name: &str, folder: Uuid, report: Report) -> Result<bool, Abort> {
    // The job of the directory where the change began stays until all its pushes are done.
    draft.idempotent();
    draft.skip_fsync();
    if draft.header.is_purging() {
        return Ok(false);
    }
    match dentries::inode_for_append(draft, name)?.filter(|inode| inode.id == folder) {
        Some(inode) => deliver_to_dentry(draft, name, inode, report).map(|()| true),
        None => deliver_to_version(draft, name, folder, report),
    }
}

fn deliver_to_dentry(
    draft: &mut Draft,
    name: &str,
    mut inode: Inode,
    report: Report,
) -> Result<(), Abort> {
    let old = inode.report.as_deref().copied();
    if inode.absorb(report) {
        history::mark_below(draft, name, old.is_some_and(|it| it.has_history), report.has_history)?;
        let rollup = &mut draft.header.directory.rollup;
        old.iter().for_each(|old| rollup.count_folder(old, u64::saturating_sub));
        rollup.count_folder(&report, u64::saturating_add);
        rollup.tag = rollup.tag.wrapping_add(report.tag).wrapping_sub(old.map_or(0, |it| it.tag));
        dentries::put(draft, name, Dentry { inode: Some(inode), intent: None });
    }
    Ok(())
}

/// A deleted folder counts as history, and its own history still expires.
fn deliver_to_version(
    draft: &mut Draft,
    name: &str,
    folder: Uuid,
    report: Report,
) -> Result<bool, Abort> {
    let versions = history::get(draft, name)?.versions;
    let version = versions.iter().find(|it| it.resource == Resource::Directory(folder));
    let Some(version) = version else { return Ok(false) };
    let Some(mut inode) = draft.get::<Inode>(&version.key())? else { return Ok(false) };
    if inode.absorb(report) {
        draft.put(version.key(), &inode);
    }
    history::weigh_version(draft, name, version.id, &inode).map(|()| true)
}

async fn flush_until_dropped(pusher: Weak<Pusher>, mut woken: mpsc::Receiver<()>) {
    while woken.recv().await.is_some() {
        sleep(GATHER).await;
        let Some(pusher) = pusher.upgrade() else { return };
        let started = Instant::now();
        let is_well = pusher.flush(MAX_PERIOD).await;
        drop(pusher);
        let period = (started.elapsed() * REST_FACTOR).min(MAX_PERIOD - GATHER);
        sleep_until(if is_well { started + period } else { Instant::now() + MAX_PERIOD }).await;
    }
}
