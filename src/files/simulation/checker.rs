//! Searches for an order of the model's steps that explains a history.

use std::collections::HashSet;

use super::{
    history::{Call, Outcome, Record},
    model::{Model, fingerprint},
    rules::{Progress, Step, steps},
};

/// How much of what is not promised an explanation draws on. Each allows all before it.
#[derive(Clone, Copy, Debug, PartialEq, PartialOrd)]
pub(super) enum Leeway {
    /// Every call happens at one instant.
    Atomic,
    /// A call finds its folder at one instant and acts at another, and so on: see [`Progress`].
    Stepwise,
    /// A reader may see a write that is not acknowledged yet, and the next one not.
    Glimpses,
}

/// The least leeway that explains the history, or the call that no explanation gets past.
pub(super) fn explain(history: &[Record], serial_reads: bool) -> Result<Leeway, String> {
    let mut history: Vec<_> = history.iter().collect();
    history.retain(|record| record.outcome != Outcome::Unknown || !record.call.only_reads());
    history.sort_by_key(|record| deadline(record));
    let mut furthest = 0;
    let allowed = [Leeway::Atomic, Leeway::Stepwise, Leeway::Glimpses];
    for leeway in allowed.into_iter().take(if serial_reads { 2 } else { 3 }) {
        let mut search = Search { history: &history, leeway, seen: HashSet::new(), furthest: 0 };
        let progress = vec![Progress::Start; history.len()];
        if search.from(State { model: Model::default(), progress }) {
            return Ok(leeway);
        }
        furthest = search.furthest;
    }
    Err(format!("the model cannot explain {}", history[furthest]))
}

fn deadline(record: &Record) -> u64 {
    if record.outcome == Outcome::Unknown { u64::MAX } else { record.answered }
}

#[derive(Clone, Hash)]
struct State {
    model: Model,
    progress: Vec<Progress>,
}

impl State {
    fn after(&self, index: usize, step: Step) -> Self {
        let mut progress = self.progress.clone();
        progress[index] = step.progress;
        Self { model: step.model.unwrap_or_else(|| self.model.clone()), progress }
    }

    fn is_finished(&self, index: usize) -> bool {
        matches!(self.progress[index], Progress::Finished)
    }
}

struct Search<'a> {
    /// In the order of their answers.
    history: &'a [&'a Record],
    leeway: Leeway,
    seen: HashSet<u64>,
    furthest: usize,
}

impl Search<'_> {
    fn from(&mut self, state: State) -> bool {
        let history = self.history;
        let first = (0..history.len()).find(|&index| !state.is_finished(index));
        let Some(first) = first.filter(|&index| history[index].outcome != Outcome::Unknown) else {
            return true;
        };
        self.furthest = self.furthest.max(first);
        if !self.seen.insert(fingerprint(&state)) {
            return false;
        }
        let running: Vec<_> = (first..history.len())
            .filter(|&index| history[index].called < history[first].answered)
            .filter(|&index| !state.is_finished(index))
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

    fn steps_of(&self, state: &State, index: usize, running: &[usize]) -> Vec<Step> {
        let (record, progress) = (self.history[index], &state.progress[index]);
        let mut found = steps(&state.model, record, progress);
        match self.leeway {
            Leeway::Atomic => {
                let mut whole = Vec::new();
                while let Some(step) = found.pop() {
                    let model = step.model.as_ref().unwrap_or(&state.model);
                    for next in steps(model, record, &step.progress) {
                        found.push(Step { model: next.model.or(step.model.clone()), ..next });
                    }
                    whole.extend(matches!(step.progress, Progress::Finished).then_some(step));
                }
                return whole;
            }
            Leeway::Glimpses if is_reading(record, progress) => {
                for model in self.glimpses(state, index, running) {
                    let seen = steps(&model, record, progress);
                    found.extend(
                        seen.into_iter().filter(|step| {
                            step.model.is_none() && is_reading(record, &step.progress)
                        }),
                    );
                }
            }
            _ => {}
        }
        found
    }

    /// The tree as it would be after any of the other writes that are under way.
    fn glimpses(&self, state: &State, reader: usize, running: &[usize]) -> Vec<Model> {
        let (mut models, mut seen, mut pending) = (Vec::new(), HashSet::new(), vec![state.clone()]);
        while let Some(state) = pending.pop() {
            for &index in running {
                if index == reader || self.history[index].call.only_reads() {
                    continue;
                }
                for step in steps(&state.model, self.history[index], &state.progress[index]) {
                    models.extend(step.model.clone().filter(|it| seen.insert(fingerprint(it))));
                    pending.extend(
                        Some(state.after(index, step)).filter(|it| seen.insert(fingerprint(it))),
                    );
                }
            }
        }
        models
    }
}

/// A write that succeeds must rest on settled state, or a later reader could miss it. Only what a
/// copy takes from its source counts as a read.
fn is_reading(record: &Record, progress: &Progress) -> bool {
    record.call.only_reads()
        || matches!(record.outcome, Outcome::Refused(_))
        || matches!(record.call, Call::Copy { .. })
            && matches!(progress, Progress::Start | Progress::Copying(_))
}
