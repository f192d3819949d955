//! Searches for an order of the model's steps that explains a history.

use std::collections::HashSet;

use super::{
    rules::{Progress, Step, steps},
    tree::{Model, fingerprint},
};
use crate::sim::history::{Call, Operation, Outcome};

const MIN_GUESSES: usize = 4;
const REVISIONS_PER_GUESS: usize = 2;

/// How far an explanation relaxes linearizability. Each allows all before it.
#[derive(Clone, Copy, Debug, PartialEq, PartialOrd)]
pub enum Semantics {
    /// Every call happens at one instant.
    Linearizable,
    /// A call finds its folder at one instant and acts at another, and so on: see [`Progress`].
    MultiStep,
    /// A reader may see a write that is not acknowledged yet, and the next one not.
    DirtyReads,
}

/// Semantics that explain the history, or the call that no explanation gets past.
///
/// The calls in `happened` got no answer, but took effect before the last read.
pub fn check(
    history: &[Operation],
    happened: &[u64],
    serial_reads: bool,
) -> Result<Semantics, String> {
    let end = history.iter().map(|op| op.invoked).max().unwrap_or_default();
    let is_open = |op: &Operation| op.outcome == Outcome::Unknown && !happened.contains(&op.id);
    let with_deadline = |op: &Operation| match op.outcome {
        Outcome::Unknown => {
            Operation { returned: if is_open(op) { u64::MAX } else { end }, ..op.clone() }
        }
        _ => op.clone(),
    };
    let history: Vec<_> = history.iter().map(with_deadline).collect();
    let mut history: Vec<_> = history.iter().collect();
    history.retain(|op| op.outcome != Outcome::Unknown || !op.call.only_reads());
    history.sort_by_key(|op| op.returned);
    let unknown = history.iter().filter(|op| is_open(op)).count();
    let looser = &[Semantics::MultiStep, Semantics::DirtyReads][..if serial_reads { 1 } else { 2 }];
    // A call of unknown outcome may take its steps at any time, and a copy may read a name again
    // without end. Each of those multiplies the search, so the simplest explanations come first.
    let tries = (0..=unknown.max(MIN_GUESSES))
        .flat_map(|guesses| looser.iter().map(move |&it| (it, guesses)));
    let mut furthest = 0;
    for (semantics, guesses) in [(Semantics::Linearizable, unknown)].into_iter().chain(tries) {
        let mut search =
            Search { history: &history, semantics, guesses, seen: HashSet::new(), furthest: 0 };
        let progress = vec![Progress::Start; history.len()];
        if search.from(State { model: Model::default(), progress, revisions: 0 }) {
            return Ok(semantics);
        }
        furthest = search.furthest;
    }
    Err(format!("the model cannot explain {}", history[furthest]))
}

/// Whether it may never have happened.
fn is_optional(op: &Operation) -> bool {
    op.returned == u64::MAX
}

#[derive(Clone, Hash)]
struct State {
    model: Model,
    progress: Vec<Progress>,
    /// How often a copy has read a name again.
    revisions: usize,
}

impl State {
    fn after(&self, index: usize, step: Step) -> Self {
        let mut progress = self.progress.clone();
        let revises = matches!(
            (&progress[index], &step.progress),
            (Progress::Copying(_), Progress::Copying(_))
        );
        progress[index] = step.progress;
        let model = step.model.unwrap_or_else(|| self.model.clone());
        Self { model, progress, revisions: self.revisions + usize::from(revises) }
    }

    fn has_begun(&self, index: usize) -> bool {
        !matches!(self.progress[index], Progress::Start)
    }

    fn is_finished(&self, index: usize) -> bool {
        matches!(self.progress[index], Progress::Finished)
    }
}

struct Search<'a> {
    /// In the order of their answers.
    history: &'a [&'a Operation],
    semantics: Semantics,
    /// How many calls of unknown outcome may have taken a step. It also bounds the revisions.
    guesses: usize,
    seen: HashSet<u64>,
    furthest: usize,
}

impl Search<'_> {
    fn from(&mut self, state: State) -> bool {
        let history = self.history;
        let first = (0..history.len()).find(|&index| !state.is_finished(index));
        let Some(first) = first.filter(|&index| !is_optional(history[index])) else {
            return true;
        };
        self.furthest = self.furthest.max(first);
        if !self.can_afford(&state) || !self.seen.insert(fingerprint(&state)) {
            return false;
        }
        let unknown = || (0..history.len()).filter(|&it| is_optional(history[it]));
        let may_guess = unknown().filter(|&index| state.has_begun(index)).count() < self.guesses;
        let running: Vec<_> = (first..history.len())
            .filter(|&index| history[index].invoked < history[first].returned)
            .filter(|&index| !state.is_finished(index))
            .filter(|&it| may_guess || state.has_begun(it) || !is_optional(history[it]))
            .collect();
        let mut choices = Vec::new();
        for &index in &running {
            for step in self.steps_of(&state, index, &running) {
                // A call that can finish now and changes nothing gains nothing by waiting. But a
                // lock that was refused may have been in force for a while.
                if step.model.is_none()
                    && matches!(step.progress, Progress::Finished)
                    && !matches!(history[index].call, Call::Lock { .. })
                {
                    return self.from(state.after(index, step));
                }
                choices.push((index, step));
            }
        }
        choices.into_iter().any(|(index, step)| self.from(state.after(index, step)))
    }

    fn can_afford(&self, state: &State) -> bool {
        state.revisions <= self.guesses * REVISIONS_PER_GUESS
    }

    fn steps_of(&self, state: &State, index: usize, running: &[usize]) -> Vec<Step> {
        let (op, progress) = (self.history[index], &state.progress[index]);
        let mut found = steps(&state.model, op, progress);
        match self.semantics {
            Semantics::Linearizable => {
                let mut whole = Vec::new();
                while let Some(step) = found.pop() {
                    let model = step.model.as_ref().unwrap_or(&state.model);
                    for next in steps(model, op, &step.progress) {
                        found.push(Step { model: next.model.or(step.model.clone()), ..next });
                    }
                    whole.extend(matches!(step.progress, Progress::Finished).then_some(step));
                }
                return whole;
            }
            Semantics::DirtyReads if is_reading(op, progress) => {
                for model in self.dirty_states(state, index, running) {
                    let seen = steps(&model, op, progress);
                    found.extend(
                        seen.into_iter()
                            .filter(|step| step.model.is_none() && is_reading(op, &step.progress)),
                    );
                }
            }
            _ => {}
        }
        found
    }

    /// The tree as it would be after any of the other writes that are under way.
    fn dirty_states(&self, state: &State, reader: usize, running: &[usize]) -> Vec<Model> {
        let (mut models, mut seen, mut pending) = (Vec::new(), HashSet::new(), vec![state.clone()]);
        while let Some(state) = pending.pop() {
            for &index in running {
                if index == reader || self.history[index].call.only_reads() {
                    continue;
                }
                for step in steps(&state.model, self.history[index], &state.progress[index]) {
                    models.extend(step.model.clone().filter(|it| seen.insert(fingerprint(it))));
                    pending.extend(
                        Some(state.after(index, step))
                            .filter(|it| self.can_afford(it) && seen.insert(fingerprint(it))),
                    );
                }
            }
        }
        models
    }
}

/// A write that succeeds must rest on settled state, or a later reader could miss it. Only what a
/// copy takes from its source counts as a read.
fn is_reading(op: &Operation, progress: &Progress) -> bool {
    op.call.only_reads()
        || matches!(op.outcome, Outcome::Refused(_))
        || matches!(op.call, Call::Copy { .. })
            && matches!(progress, Progress::Start | Progress::Copying(_))
}
