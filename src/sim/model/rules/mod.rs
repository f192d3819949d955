//! What each call may do to the model, in atomic steps. Whatever takes more than one is not promised.

mod locks;
mod reads;
mod restores;
mod transfers;
mod writes;

use super::tree::{Inode, Location, Lock, Model, PartialCopy};
use crate::{
    ErrorKind::{self, *},
    Path,
    sim::history::{Call, Operation, Outcome},
};

/// How far a call has come.
#[derive(Clone, Hash)]
pub enum Progress {
    Start,
    /// It has found its folder, and goes with it from now on.
    Resolved(Resolved),
    /// A move has found the folders at both ends.
    BothResolved(Resolved, Resolved),
    /// A copy has read its source, or a restore has found its version in a deleted folder.
    Copying(PartialCopy),
    /// Either has found the folder that it goes to.
    Placing(PartialCopy, Resolved),
    /// Of this folder, with a bit set for each name that is accounted for.
    Listing(u64, u8),
    /// A download of this content has begun.
    Opened(u64),
    /// A lock is written, and these rivals above or below were too.
    Granted(Location, Vec<Lock>),
    /// A lock is written, has met a rival and will step back.
    BackingOff(Location),
    Finished,
}

#[derive(Clone, Hash)]
pub struct Resolved {
    location: Location,
    /// The locks below the path that stood in the way at that moment.
    below: Vec<Lock>,
}

pub struct Step {
    /// `None` if nothing changes.
    pub model: Option<Model>,
    pub progress: Progress,
}

/// The next steps of a call that agree with its outcome.
pub fn steps(model: &Model, op: &Operation, progress: &Progress) -> Vec<Step> {
    let mut stepper = Stepper { model, op, steps: Vec::new(), must_refuse: false };
    match (&op.call, progress) {
        (_, Progress::Finished) => {}
        (call, _) if call.only_reads() => stepper.read(progress),
        (Call::Rename { to, overwrite }, _) => stepper.rename(progress, to, *overwrite),
        (Call::Copy { to, overwrite }, _) => stepper.copy(progress, to, *overwrite),
        (Call::Restore(_), Progress::Copying(copy)) => stepper.make_parents(copy),
        (Call::Restore(_), Progress::Placing(copy, target)) => stepper.bring_back(copy, target),
        (Call::Lock { .. } | Call::Refresh(_) | Call::Unlock(_), _) => stepper.locking(progress),
        _ => stepper.write(progress),
    }
    stepper.steps
}

/// Gathers the steps that one call can take from one state.
struct Stepper<'a> {
    model: &'a Model,
    op: &'a Operation,
    steps: Vec<Step>,
    /// Some reason to refuse the call holds.
    must_refuse: bool,
}

impl Stepper<'_> {
    fn advance(&mut self, progress: Progress) {
        self.steps.push(Step { model: None, progress });
    }

    fn may_refuse(&mut self, kind: ErrorKind, reason: bool) {
        if reason && self.op.outcome == Outcome::Refused(kind) {
            self.advance(Progress::Finished);
        }
    }

    /// Of several reasons to refuse, the call may name any.
    fn refuse(&mut self, kind: ErrorKind, reason: bool) {
        self.may_refuse(kind, reason);
        self.must_refuse |= reason;
    }

    /// Finishes with `change`, unless something bars it or the client was told otherwise.
    fn apply(&mut self, location: &Location, change: impl FnOnce(&mut Model)) {
        if self.must_refuse || matches!(self.op.outcome, Outcome::Refused(_)) {
            return;
        }
        let mut model = self.model.clone();
        change(&mut model);
        if self.agrees(&model, location) {
            self.steps.push(Step { model: Some(model), progress: Progress::Finished });
        }
    }

    fn agrees(&self, after: &Model, location: &Location) -> bool {
        let told = match &self.op.outcome {
            Outcome::Wrote(view, created) => {
                *created == self.model.inode(location.key).is_none()
                    && after.inode(location.key).is_some_and(|inode| inode.shows_as(view))
            }
            _ => true,
        };
        told && !self.model.closed.contains(&location.key.0)
    }

    /// The ETag that the client was given.
    fn new_etag(&self) -> Option<String> {
        match &self.op.outcome {
            Outcome::Wrote(view, _) => Some(view.etag.clone()),
            _ => None,
        }
    }

    fn resolve(&mut self, path: &Path, otherwise: ErrorKind) -> Option<Resolved> {
        let location = self.model.location(path);
        self.may_refuse(otherwise, location.is_none());
        Some(Resolved { location: location?, below: self.obstacles_below(path) })
    }

    /// The first step of most calls.
    fn begin(&mut self, otherwise: ErrorKind) {
        if let Some(resolved) = self.resolve(&self.op.path, otherwise) {
            self.advance(Progress::Resolved(resolved));
        }
    }

    /// Whatever moves, replaces or locks a folder does not go with its parent: its path must hold.
    fn candidates(&self, path: &Path, resolved: &Resolved) -> Vec<(Location, bool)> {
        let now = self.model.location(path).map(|location| (location, true));
        [(resolved.location.clone(), false)].into_iter().chain(now).collect()
    }

    fn is_folder(&self, location: &Location) -> bool {
        self.model.inode(location.key).is_some_and(Inode::is_folder)
    }

    fn lacks_token(&self, locks: &[Lock]) -> bool {
        !locks.is_empty() && !locks.iter().any(|lock| self.op.tokens.contains(&lock.id))
    }

    fn require_tokens(&mut self, path: &Path, location: &Location, changes_folder: bool) {
        let locks = location.locks(path, self.model.inode(location.key));
        let lacking =
            self.lacks_token(&locks) || changes_folder && self.lacks_token(&location.above);
        self.refuse(Locked, lacking);
    }

    fn obstacles_below(&self, path: &Path) -> Vec<Lock> {
        let mut locks = self.model.locks_below(path);
        locks.retain(|lock| self.lacks_token(&self.model.locks_at(&lock.root)));
        locks
    }

    /// Only a lock that stood throughout is sure to be noticed.
    fn require_tokens_below(&mut self, path: &Path, resolved: &Resolved) {
        let now = self.obstacles_below(path);
        self.may_refuse(Locked, !now.is_empty());
        self.refuse(Locked, now.iter().any(|lock| resolved.below.contains(lock)));
    }
}
