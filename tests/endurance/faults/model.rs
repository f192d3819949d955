//! What a few files should do, and the check of a history against that.

use std::time::Duration;

use porcupine_rs::{CheckResult, Model, Operation, check_operations_timeout};

/// The files of one history.
pub const FILES: usize = 4;

/// The numbers of the pieces that make up a file. No piece is written twice.
pub type Content = Vec<u64>;

#[derive(Clone, Debug)]
pub enum Condition {
    None,
    Absent,
    /// `If-Match`, with the ETag that came with this content.
    Holds(Content),
}

#[derive(Clone, Debug)]
pub enum Action {
    Read,
    Put(u64, Condition),
    Append(u64, Condition),
    Move { to: usize, overwrite: bool },
    Delete,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Outcome {
    Found(Content),
    Created,
    Changed,
    Missing,
    Refused,
    /// A 503 or a broken connection: it may happen at any later time, or never.
    Unknown,
}

#[derive(Clone, Debug)]
pub struct Event {
    pub client: u32,
    pub file: usize,
    pub action: Action,
    pub outcome: Outcome,
    pub sent: Duration,
    pub answered: Duration,
}

impl Event {
    pub fn is_acknowledged_write(&self) -> bool {
        matches!(self.outcome, Outcome::Created | Outcome::Changed)
    }

    /// A read, or a write that was turned down for what it read.
    pub fn only_looked(&self) -> bool {
        matches!(self.outcome, Outcome::Found(_) | Outcome::Missing | Outcome::Refused)
    }
}

#[derive(Clone)]
pub struct Files;

impl Model for Files {
    type State = [Option<Content>; FILES];
    type Op = Event;
    type Metadata = ();

    fn init() -> Self::State {
        Default::default()
    }

    fn step(before: &Self::State, event: &Event) -> (bool, Self::State) {
        let old = &before[event.file];
        let missing = old.is_none() && !matches!(event.action, Action::Put(..));
        let refused = match &event.action {
            Action::Put(_, condition) | Action::Append(_, condition) => match condition {
                Condition::None => false,
                Condition::Absent => old.is_some(),
                Condition::Holds(content) => old.as_ref() != Some(content),
            },
            Action::Move { to, overwrite } => !overwrite && before[*to].is_some(),
            Action::Read | Action::Delete => false,
        };
        let mut after = before.clone();
        let written =
            |old: Option<Content>| if old.is_some() { Outcome::Changed } else { Outcome::Created };
        let success = (!missing && !refused).then(|| {
            let file = &mut after[event.file];
            match event.action {
                Action::Read => Outcome::Found(file.clone().unwrap()),
                Action::Put(piece, _) => written(file.replace(vec![piece])),
                Action::Append(piece, _) => {
                    file.as_mut().unwrap().push(piece);
                    Outcome::Changed
                }
                Action::Move { to, .. } => {
                    let content = file.take().unwrap();
                    written(after[to].replace(content))
                }
                Action::Delete => written(file.take()),
            }
        });
        let fits = match &event.outcome {
            Outcome::Unknown => true,
            Outcome::Missing => missing,
            Outcome::Refused => refused,
            outcome => success.as_ref() == Some(outcome),
        };
        (fits, after)
    }
}

/// What happened to one set of files.
#[derive(Clone, Default)]
pub struct History {
    pub events: Vec<Event>,
    /// A read of each file, once all faults were over.
    pub last_reads: Vec<Event>,
}

impl History {
    /// With serial reads the whole history must be linearizable. Otherwise two readers may disagree
    /// about a write that is not yet acknowledged, so each read is held against the writes and the
    /// last reads alone: it still must not miss a write that was acknowledged before it.
    ///
    /// The error is the part that has no explanation.
    pub fn check(&self, serial_reads: bool) -> Result<(), Vec<Event>> {
        let whole = self.linearize(self.events.iter());
        if serial_reads || whole.is_ok() {
            return whole;
        }
        let writes = self.events.iter().filter(|event| !event.only_looked());
        self.linearize(writes.clone())?;
        let mut reads = self.events.iter().filter(|event| event.only_looked());
        reads.try_for_each(|read| self.linearize(writes.clone().chain([read])))
    }

    fn linearize<'a>(&'a self, events: impl Iterator<Item = &'a Event>) -> Result<(), Vec<Event>> {
        let mut events: Vec<_> = events.chain(&self.last_reads).cloned().collect();
        events.sort_by_key(|event| event.sent);
        let operation = |event: &Event| Operation::<Files> {
            client_id: Some(event.client),
            call_time: event.sent.as_nanos() as i64,
            return_time: match event.outcome {
                Outcome::Unknown => i64::MAX,
                _ => event.answered.as_nanos() as i64,
            },
            op: event.clone(),
            metadata: None,
        };
        let operations: Vec<_> = events.iter().map(operation).collect();
        match check_operations_timeout(&operations, Duration::from_secs(120)) {
            CheckResult::Ok => Ok(()),
            CheckResult::Illegal => Err(events),
            CheckResult::Unknown => panic!("the checker reached no verdict on {events:?}"),
        }
    }
}
