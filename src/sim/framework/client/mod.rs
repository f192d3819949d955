//! Clients: they make calls, and record what they asked and what they were told.

mod multipart;
mod uploads;

use std::{
    cell::{Cell, RefCell},
    collections::HashMap,
    rc::Rc,
    time::Duration,
};

use bytes::Bytes;
use tokio::time::{sleep, timeout};
use uuid::Uuid;

use self::uploads::ClientUpload;
use super::{
    command::{Action, Command},
    world::{HOUR, Replica},
};
use crate::{
    AppendOptions, Conditions, CreateOptions, DeleteOptions, Entry, ErrorKind, FileService,
    FileSystem, Patch, Path, Result, Settings, Tags, TransferOptions, Written,
    api::{LockOptions, Locks, Objects, Pinned, StateList, StateTerm, StateToken},
    sim::history::{Call, Condition, LABEL, NAMES, Operation, Outcome, Retention, View},
    testing::{self, download, paused_body},
};

/// What all clients together know.
#[derive(Default)]
pub struct Clients {
    pub history: RefCell<Vec<Operation>>,
    uploads: RefCell<Vec<Rc<ClientUpload>>>,
    clock: Cell<u64>,
    etags: RefCell<HashMap<Path, String>>,
    locks: RefCell<Vec<(u64, Path, Uuid)>>,
}

impl Clients {
    pub async fn execute(&self, command: &Command, replica: &Replica, settings: &Settings) {
        let fs = &replica.fs;
        // The version that a restore names may be spent while it is being looked up.
        let lookup_invoked = matches!(command.action, Action::Restore(_)).then(|| self.tick());
        let (path, call, version, tokens) = if let Action::Upload(action) = command.action {
            let sent =
                timeout(command.timeout, self.run_upload(action, command, replica, settings));
            let Ok(Some(whole)) = sent.await else { return };
            (whole.path.clone(), whole.publishing(), String::new(), whole.tokens.clone())
        } else {
            let Some((path, call, version)) = self.prepare(command, fs).await else { return };
            let tokens = if let Call::Refresh(id) = call { vec![id] } else { self.tokens(command) };
            (path, call, version, tokens)
        };
        let mut op = self.invoke(path, call, settings);
        op.tokens = tokens;
        op.invoked = lookup_invoked.unwrap_or(op.invoked);
        let answer = timeout(command.timeout, self.send(&op, command, &version, fs));
        let outcome = match answer.await {
            _ if replica.has_crashed() => Outcome::Unknown,
            Ok(Ok(outcome)) => outcome,
            Ok(Err(error)) if error.kind() != ErrorKind::Unavailable => {
                Outcome::Refused(error.kind())
            }
            _ => Outcome::Unknown,
        };
        self.complete(op, outcome);
    }

    pub fn invoke(&self, path: Path, call: Call, settings: &Settings) -> Operation {
        let Settings { keep, keep_versions: versions, .. } = *settings;
        let retention = Retention { enabled: !keep.is_zero(), long: keep >= HOUR, versions };
        let (id, tokens, outcome) = (self.tick(), Vec::new(), Outcome::Unknown);
        Operation { id, path, call, tokens, retention, invoked: id, returned: id, outcome }
    }

    pub fn complete(&self, op: Operation, outcome: Outcome) {
        self.history.borrow_mut().push(Operation { returned: self.tick(), outcome, ..op });
    }

    /// The model knows an ETag only from the answer to the write that made it.
    fn was_returned(&self, etag: &str) -> bool {
        self.history.borrow().iter().any(|op| {
            matches!(
                op.call,
                Call::Create { .. } | Call::Append { .. } | Call::Copy { .. } | Call::Mkdir
            ) && matches!(&op.outcome, Outcome::Wrote(view, _) if view.etag == etag)
        })
    }

    fn tokens(&self, command: &Command) -> Vec<u64> {
        self.locks.borrow().iter().map(|(id, ..)| *id).filter(|_| command.with_tokens).collect()
    }

    fn data(&self, len: usize) -> Bytes {
        let mut rng = fastrand::Rng::with_seed(self.tick());
        std::iter::repeat_with(|| rng.alphanumeric() as u8).take(len).collect()
    }

    fn tick(&self) -> u64 {
        self.clock.replace(self.clock.get() + 1)
    }

    /// The path, the call and, for a restore, the version's id. `None` if there is nothing to record.
    async fn prepare(&self, command: &Command, fs: &FileSystem) -> Option<(Path, Call, String)> {
        let path = command.path.clone();
        let data = |len| self.data(len);
        let create = |len, condition, breaks| Call::Create { data: data(len), condition, breaks };
        let etag = self.etags.borrow().get(&path).cloned().filter(|etag| self.was_returned(etag));
        let unchanged = etag.map_or(Condition::None, Condition::Matches);
        let call = match command.action {
            Action::Put(len) => create(len, Condition::None, false),
            Action::PutNew(len) => create(len, Condition::Absent, false),
            Action::PutIfUnchanged(len) => create(len, unchanged, false),
            Action::PutBroken(len) => create(len, Condition::None, true),
            Action::Append(len) => Call::Append { data: data(len), condition: Condition::None },
            Action::AppendIfUnchanged(len) => {
                Call::Append { data: data(len), condition: unchanged }
            }
            Action::Restore(index) => {
                let version = pick(&testing::in_trash(fs, &path).await.ok()?, index)?;
                return Some((path, Call::Restore(View::from(&version.entry)), version.id));
            }
            Action::Refresh(index) | Action::Unlock(index) => {
                let (id, root, _) = pick(&self.locks.borrow(), index)?;
                let ends = matches!(command.action, Action::Unlock(_));
                let call = if ends { Call::Unlock(id) } else { Call::Refresh(id) };
                return Some((root, call, String::new()));
            }
            Action::CopyObject(ref from) => {
                let file = fs.open(from, Default::default()).await.ok();
                let file = file.filter(|file| !file.entry.directory)?;
                let data = download(&file).await.ok()?.into();
                Call::CopyObject { from: from.clone(), etag: file.entry.etag.clone(), data }
            }
            Action::Upload(_) => unreachable!("`run_upload` does this"),
            Action::Plain(ref call) => call.clone(),
            Action::CollectGarbage => return fs.collect_garbage().await.ok().and(None),
        };
        Some((path, call, String::new()))
    }

    async fn send(
        &self,
        op: &Operation,
        command: &Command,
        version: &str,
        fs: &FileSystem,
    ) -> Result<Outcome> {
        let condition = match &op.call {
            Call::Create { condition, .. }
            | Call::Append { condition, .. }
            | Call::Publish { condition, .. } => condition,
            _ => &Condition::None,
        };
        let (path, mut conditions) = (&op.path, self.conditions(&op.tokens, condition));
        conditions.actor.token = Some(Uuid::from_u128(op.id.into()));
        let transfer = |overwrite| TransferOptions {
            conditions: conditions.clone(),
            overwrite,
            ..Default::default()
        };
        let written = match op.call.clone() {
            Call::Create { data, breaks, .. } => {
                let mut options = CreateOptions { conditions, ..Default::default() };
                options.expected.size = (data.len() % 2 == 0).then_some(data.len() as u64);
                fs.create(path, paused_body(data, command.pause, breaks), options).await?
            }
            Call::Append { data, .. } => {
                let options = AppendOptions { conditions, ..Default::default() };
                let entry =
                    fs.append(path, paused_body(data, command.pause, false), options).await?;
                Written { entry, created: false }
            }
            Call::Mkdir => {
                let options = crate::MkdirOptions { conditions, parents: false, ..<_>::default() };
                Written { entry: fs.mkdir(path, options).await?, created: true }
            }
            Call::Rename { to, overwrite } => fs.rename(path, &to, transfer(overwrite)).await?,
            Call::Copy { to, overwrite } => fs.copy(path, &to, transfer(overwrite)).await?,
            Call::CopyObject { from, etag, .. } => {
                let options = CreateOptions { conditions, ..Default::default() };
                fs.copy_object(&Pinned { path: from, version: None, etag }, path, options).await?
            }
            Call::Update => {
                let attributes = [(LABEL.into(), Some(op.id.to_string()))].into();
                let patch = Patch { conditions, attributes, ..Default::default() };
                Written { entry: fs.update(path, patch).await?, created: false }
            }
            Call::Restore(_) => fs.restore(path, version, conditions).await?,
            Call::Lock { shared, deep } => {
                let options = LockOptions { conditions, shared, deep, ..Default::default() };
                let (lock, written) = fs.lock(path, options).await?;
                self.locks.borrow_mut().push((op.id, path.clone(), lock.token));
                written
            }
            Call::Delete { only_if_empty, purge } => {
                let options = DeleteOptions { conditions, only_if_empty, purge, version: None };
                return fs.delete(path, options).await.map(|()| Outcome::Done);
            }
            Call::Refresh(_) => {
                return fs.refresh_lock(path, None, conditions).await.map(|_| Outcome::Done);
            }
            Call::Unlock(id) => {
                return fs.unlock(path, self.token(id), conditions).await.map(|()| Outcome::Done);
            }
            Call::Publish { upload, .. } => return self.publish(upload, conditions, fs).await,
            Call::Stat => return Ok(saw(&fs.stat(path).await?)),
            Call::Read => return read(fs, path, command.pause).await,
            Call::List => return list(fs, path).await,
            Call::FinalRead => unreachable!("no client makes the final read"),
        };
        if matches!(op.call, Call::Create { .. } | Call::Append { .. }) {
            self.etags.borrow_mut().insert(path.clone(), written.entry.etag.clone());
        }
        Ok(Outcome::Wrote(View::from(&written.entry), written.created))
    }

    fn conditions(&self, tokens: &[u64], condition: &Condition) -> Conditions {
        // A list that always holds, and submits the tokens.
        let term = |&id| StateTerm { negated: true, state: StateToken::LockToken(self.token(id)) };
        let list = StateList { path: None, terms: tokens.iter().map(term).collect() };
        let mut conditions = Conditions::default();
        conditions.lists.extend(Some(list).filter(|list| !list.terms.is_empty()));
        match condition {
            Condition::None => {}
            Condition::Absent => conditions.if_none_match = Some(Tags::Any),
            Condition::Matches(etag) => conditions.if_match = Some(Tags::OneOf(vec![etag.clone()])),
        }
        conditions
    }

    fn token(&self, lock: u64) -> Uuid {
        self.locks.borrow().iter().find(|(id, ..)| *id == lock).expect("it was granted").2
    }
}

fn pick<T: Clone>(items: &[T], index: usize) -> Option<T> {
    Some(items[index.checked_rem(items.len())?].clone())
}

fn saw(entry: &Entry) -> Outcome {
    Outcome::Saw(entry.into(), entry.locks.len())
}

async fn read(fs: &FileSystem, path: &Path, pause: Duration) -> Result<Outcome> {
    let file = fs.open(path, Default::default()).await?;
    sleep(pause).await;
    match download(&file).await {
        Err(error) if error.kind() == ErrorKind::Corrupt => {
            Ok(Outcome::BrokeOff(View::from(&file.entry)))
        }
        outcome => outcome.map(|_| saw(&file.entry)),
    }
}

async fn list(fs: &FileSystem, path: &Path) -> Result<Outcome> {
    let entries = testing::list(fs, path).await?;
    assert!(entries.is_sorted_by(|a, b| a.path.name() < b.path.name()), "listed {entries:?}");
    let view = |name| entries.iter().find(|entry| entry.path.name() == name).map(View::from);
    Ok(Outcome::Listed(NAMES.map(view).into()))
}
