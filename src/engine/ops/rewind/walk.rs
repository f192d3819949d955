//! The walks of a rewind, which compare each folder with what it was.
//!
//! What is counted is read from the history, so a replica that takes over counts nothing twice.

use futures_util::{StreamExt, TryStreamExt, stream};
use parking_lot::Mutex;
use uuid::Uuid;

use super::changes::{Changes, Outcome, Sides};
use crate::{
    Path, Result,
    api::{Miss, MissReason, Name},
    engine::{
        ops::Ops,
        past::{Descent, Moment, Named, Past, Rows, Step},
    },
    format::{Inode, NAMESPACE, RewindPhase, StoredRewind},
};

const AT_ONCE: usize = 128;
// Of the misses that the job's row lists.
const MAX_MISSES: usize = 1000;
const MAX_MISS_BYTES: usize = 128 << 10;

/// The directories that a path led to then, and leads to now.
#[derive(Clone, Copy)]
struct Pair {
    past: Option<Uuid>,
    present: Option<Uuid>,
    /// All that it held then is known, and what is deleted there now can be restored.
    is_whole: bool,
}

pub(super) struct Walk<'a> {
    ops: &'a Ops,
    past: Past,
    job: StoredRewind,
    changes: Changes<'a>,
    progress: &'a Mutex<StoredRewind>,
}

impl<'a> Walk<'a> {
    pub async fn finish(
        ops: &'a Ops,
        job: StoredRewind,
        progress: &'a Mutex<StoredRewind>,
    ) -> Result<()> {
        let past = ops.past(Some(Moment::Time(job.rewind.to)));
        let changes = Changes::new(ops, past.clone(), &job);
        let mut walk = Self { ops, past, job, changes, progress };
        loop {
            walk.phase().await?;
            let next = match walk.job.phase {
                RewindPhase::MoveBack => RewindPhase::Remove,
                RewindPhase::Remove => RewindPhase::Restore,
                RewindPhase::Restore => break,
            };
            walk.job.phase = next;
            walk.checkpoint(&walk.job.rewind.path.clone());
        }
        walk.checkpoint(&Path::root());
        Ok(())
    }

    async fn phase(&mut self) -> Result<()> {
        let (top, after) = (self.job.rewind.path.clone(), self.job.after.clone());
        let then = Some(self.past.lookup(&top).await?);
        let at = self.ops.resolver.locate(&top).await?;
        let now = self.past.name(at.map_or(NAMESPACE, |at| at.dir.id), top.key()).await?;
        let sides = Sides {
            path: top.clone(),
            then,
            then_history: None,
            live: now.live,
            was_removed: false,
        };
        let Some(pair) = self.folder(sides, true, after.is_root()).await? else { return Ok(()) };
        let Some(directory) = self.walked(pair) else { return Ok(()) };
        let mut descent = Descent::new(self.past.clone(), top, directory, Rows::All, pair);
        for name in after.segments() {
            let named = descent.skip_to(name).await?;
            if !self.enter(&mut descent, named, false).await? {
                break;
            }
        }
        while let Some(step) = descent.next().await? {
            match step {
                Step::Left(path, Pair { past: None, is_whole: true, .. }) => {
                    let outcome = self.changes.remove_if_empty(&path).await?;
                    self.count(&path, outcome);
                }
                Step::Left(..) => {}
                Step::Name(named) if self.may_be_folder(&named) => {
                    let path = descent.path.child(named.name()?);
                    self.enter(&mut descent, *named, true).await?;
                    self.checkpoint(&path);
                }
                Step::Name(named) => self.files(&mut descent, *named).await?,
            }
        }
        Ok(())
    }

    /// The directory whose names this phase goes through.
    fn walked(&self, pair: Pair) -> Option<Uuid> {
        if self.job.phase == RewindPhase::Remove { pair.present } else { pair.past }
    }

    fn may_be_folder(&self, named: &Named) -> bool {
        let was_folder = named.then.as_ref().is_some_and(|then| then.inode.is_directory());
        was_folder
            || self.job.phase == RewindPhase::Remove
                && named.live.as_ref().is_some_and(Inode::is_directory)
    }

    async fn sides(&self, folder: &Path, pair: Pair, named: Named) -> Result<Sides> {
        let (path, is_removing) =
            (folder.child(named.name()?), self.job.phase == RewindPhase::Remove);
        let other =
            match (pair.past == pair.present, if is_removing { pair.past } else { pair.present }) {
                (true, _) => None,
                (false, Some(directory)) => Some(self.past.name(directory, &named.key).await?),
                (false, None) => Some(Named::default()),
            };
        let (then, now) = match &other {
            Some(other) if is_removing => (other, &named),
            other => (&named, other.as_ref().unwrap_or(&named)),
        };
        let began = Moment::Era(self.job.era);
        let mut versions = now.history.versions.iter();
        let was_removed = versions.any(|it| began.follows(it.since) && !began.follows(it.until()));
        let then_history = Some(then.history.clone());
        Ok(Sides {
            path,
            then: then.then.clone(),
            then_history,
            live: now.live.clone(),
            was_removed,
        })
    }

    /// This one, and as many files as follow it.
    async fn files(&mut self, descent: &mut Descent<Pair>, first: Named) -> Result<()> {
        let Some((_, &mut pair)) = descent.here() else { return Ok(()) };
        let (mut last, mut names): (Name, _) = (first.name()?, vec![first]);
        while let Some(named) = descent.next_fetched_if(|named| !self.may_be_folder(named)) {
            last = named.name()?;
            names.push(named);
        }
        let (this, folder) = (&*self, &descent.path);
        let one = |named| async move {
            let sides = this.sides(folder, pair, named).await?;
            this.file(&sides, pair).await.map(|outcome| (sides.path, outcome))
        };
        let outcomes: Vec<_> =
            stream::iter(names).map(one).buffer_unordered(AT_ONCE).try_collect().await?;
        outcomes.into_iter().for_each(|(path, outcome)| self.count(&path, outcome));
        self.checkpoint(&descent.path.child(last));
        Ok(())
    }

    async fn file(&self, sides: &Sides, pair: Pair) -> Result<Outcome> {
        match self.job.phase {
            RewindPhase::MoveBack => {
                self.changes.move_file_back(sides).await.map(|()| Outcome::Same)
            }
            RewindPhase::Remove if pair.is_whole => self.changes.remove_file(sides).await,
            RewindPhase::Remove => Ok(Outcome::Same),
            RewindPhase::Restore => self.changes.restore_file(sides).await,
        }
    }

    /// Whether there was a folder to go into.
    async fn enter(
        &mut self,
        descent: &mut Descent<Pair>,
        named: Named,
        is_first: bool,
    ) -> Result<bool> {
        let (name, Some((_, &mut outer))) = (named.name()?, descent.here()) else {
            return Ok(false);
        };
        let sides = self.sides(&descent.path, outer, named).await?;
        let is_file_now = sides.live.as_ref().is_none_or(|live| !live.is_directory());
        if is_first && self.job.phase == RewindPhase::Remove && is_file_now {
            let outcome = self.file(&sides, outer).await?;
            self.count(&sides.path, outcome);
        }
        let pair = self.folder(sides, outer.is_whole, is_first).await?;
        let Some((pair, directory)) = pair.and_then(|pair| Some((pair, self.walked(pair)?))) else {
            return Ok(false);
        };
        descent.enter(name, directory, Rows::All, pair);
        Ok(true)
    }

    /// Does what the phase has to do with a folder itself, and counts that if `is_first`.
    async fn folder(
        &mut self,
        sides: Sides,
        outer_is_whole: bool,
        is_first: bool,
    ) -> Result<Option<Pair>> {
        let (phase, then) =
            (self.job.phase, sides.then.as_ref().filter(|then| then.inode.is_directory()));
        let (present, outcome) = match then {
            Some(_) if phase == RewindPhase::Remove && !self.job.rewind.dry_run => (
                sides.live.as_ref().filter(|live| live.is_directory()).map(|live| live.id),
                Outcome::Same,
            ),
            Some(then) => self.changes.restore_folder(&sides, then).await?,
            None if phase == RewindPhase::Remove && outer_is_whole => {
                self.changes.folder_to_remove(&sides).await?
            }
            None => (None, Outcome::Same),
        };
        let counts = is_first
            && (phase == RewindPhase::Restore || phase == RewindPhase::Remove && then.is_none());
        if counts {
            self.count(&sides.path, outcome);
        }
        let is_foreseen = self.job.rewind.dry_run && then.is_some() && outcome == Outcome::Restored;
        if present.is_none() && !is_foreseen {
            return Ok(None);
        }
        let dir = self.ops.resolver.nearest_directory(&sides.path).await?;
        let mut is_whole = dir.rules.retention(&self.ops.retention).span > 0;
        if let Some(then) = then {
            is_whole &= self.past.is_whole(then).await?;
        }
        if counts && !is_whole {
            self.count(&sides.path, Outcome::Missed(MissReason::Lost));
        }
        Ok(Some(Pair { past: then.map(|then| then.inode.id), present, is_whole }))
    }

    fn count(&mut self, path: &Path, outcome: Outcome) {
        let rewind = &mut self.job.rewind;
        match outcome {
            Outcome::Same => {}
            Outcome::Restored => rewind.restored += 1,
            Outcome::Removed => rewind.removed += 1,
            Outcome::Missed(reason) => {
                rewind.missing += 1;
                let listed = || rewind.misses.iter().map(|it| it.path.url_bytes()).sum::<usize>();
                if rewind.misses.len() < MAX_MISSES && listed() < MAX_MISS_BYTES {
                    rewind.misses.push(Miss { path: path.clone(), reason });
                }
                if !rewind.dry_run {
                    tracing::warn!(rewind = %rewind.id, ?path, "not put back exactly: {}", reason.explain());
                }
            }
        }
    }

    fn checkpoint(&mut self, last: &Path) {
        let depth = self.job.rewind.path.depth().min(last.depth());
        self.job.after = last.below(depth);
        self.progress.lock().clone_from(&self.job);
    }
}
