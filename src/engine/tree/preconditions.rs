//! Conditions and locks, as checks that run inside a commit.

use std::{borrow::Cow, sync::Arc};

use uuid::Uuid;

use super::{dates::DateCheck, location::Location, lock_index, resolver::Resolver};
use crate::{
    Conditions, Error, ErrorKind, Path, Result, Tags,
    api::{Lock, StateList, StateToken},
    env::Millis,
    format::{Inode, Report, system_time},
};

/// What a write does to a name, which decides the locks that it needs.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum LockScope {
    /// Changes what has the name.
    Entry,
    /// Adds or removes the name, which changes its folder too.
    EntryAndParent,
}

/// A request's conditions, with all that judging them needs from other partitions.
#[derive(Clone)]
pub(crate) struct Preconditions {
    pub conditions: Arc<Conditions>,
    /// What the ETag and date conditions are about.
    subject: Path,
    /// Paths of the operation whose `If` lists may yet hold. `None` once a list has held.
    undecided: Option<Vec<Path>>,
    /// The subject's past, if a date is to be judged.
    date_check: Option<Arc<DateCheck>>,
    /// Of folders at the operation's paths. Their inodes may have older ones.
    reports: Vec<(Uuid, Report)>,
}

impl Preconditions {
    /// Lists about other paths are decided here; those about `subject` and `other` in their commits.
    pub async fn load(
        resolver: &Resolver,
        conditions: &Arc<Conditions>,
        subject: &Path,
        other: Option<&Path>,
    ) -> Result<Self> {
        let mut undecided = (!conditions.lists.is_empty()).then(Vec::new);
        for list in &conditions.lists {
            let Some(paths) = &mut undecided else { break };
            let found = match &list.path {
                Some(path) if path == subject || Some(path) == other => {
                    paths.push(path.clone());
                    continue;
                }
                Some(path) => resolver.lookup(path).await?,
                None => None,
            };
            let holds = match found {
                Some((at, mut inode)) => {
                    if let Some(inode) = &mut inode {
                        resolver.refresh(inode).await?;
                    }
                    list_holds_at(list, &at, inode.as_ref(), resolver.now())
                }
                None => list_holds(list, None, &[]),
            };
            if holds {
                undecided = None;
            }
        }
        let date_check = match conditions.if_unmodified_since {
            Some(date) if conditions.if_match.is_none() => {
                Some(Arc::new(Box::pin(DateCheck::load(resolver, subject, date)).await?))
            }
            _ => None,
        };
        let (conditions, subject) = (conditions.clone(), subject.clone());
        Ok(Self { conditions, subject, undecided, date_check, reports: Vec::new() })
    }

    /// Whether an ETag of `path` is named. A folder's then depends on all that lies below it.
    pub fn names_etag_of(&self, path: &Path) -> bool {
        self.conditions.name_etag_of(path, *path == self.subject)
    }

    /// Whether they depend on more of a folder at `path` than its inode is sure to have.
    pub fn needs_report_of(&self, path: &Path) -> bool {
        self.names_etag_of(path) || self.date_check.is_some()
    }

    pub fn add_report(&mut self, folder: Uuid, report: Report) {
        self.reports.push((folder, report));
    }

    /// The inode with the report that was added for it.
    pub fn refreshed<'a>(&self, inode: &'a Inode) -> Cow<'a, Inode> {
        let mut inode = Cow::Borrowed(inode);
        if let Some(&(_, report)) = self.reports.iter().rfind(|(folder, _)| *folder == inode.id) {
            inode.to_mut().absorb(report);
        }
        inode
    }

    /// Checks conditions and then locks. Returns what is left to check at the operation's other path.
    pub fn check(
        &self,
        at: &Location,
        inode: Option<&Inode>,
        scope: LockScope,
        now: Millis,
    ) -> Result<Self> {
        let rest = self.check_conditions(at, inode, now)?;
        self.require_token(&at.locks(inode, now))?;
        if scope == LockScope::EntryAndParent {
            self.require_parent_token(at, now)?;
        }
        Ok(rest)
    }

    pub fn check_conditions(
        &self,
        at: &Location,
        inode: Option<&Inode>,
        now: Millis,
    ) -> Result<Self> {
        let inode = inode.map(|inode| self.refreshed(inode));
        let inode = inode.as_deref();
        if at.path == self.subject {
            // First, so that no condition can be used to learn about another's file.
            self.require_unfinished(at, inode, |inode| {
                let is_own = |lock: &Lock| lock.user == self.conditions.user;
                inode.size() == 0 || at.locks(Some(inode), now).iter().any(is_own)
            })?;
            self.check_validators(inode)?;
        }
        let mut rest = self.clone();
        if let Some(paths) = &mut rest.undecided {
            paths.retain(|path| *path != at.path);
            let mut lists =
                self.conditions.lists.iter().filter(|list| list.path.as_ref() == Some(&at.path));
            if lists.any(|list| list_holds_at(list, at, inode, now)) {
                rest.undecided = None;
            } else if paths.is_empty() {
                return Err(self.failed("no list of the If header holds; a lock may have ended"));
            }
        }
        Ok(rest)
    }

    /// Who may only add files may touch none but their own, and that only while it is `unfinished`.
    /// Desktop clients make an empty file, lock it, fill it and set its times, in separate requests.
    pub fn require_unfinished(
        &self,
        at: &Location,
        inode: Option<&Inode>,
        unfinished: impl Fn(&Inode) -> bool,
    ) -> Result<()> {
        match (inode, self.conditions.added_by()) {
            (Some(inode), own @ Some(_)) if inode.added_by != own || !unfinished(inode) => {
                let message = format!("{} exists, and the upload grant only adds files", at.path);
                Err(Error::new(ErrorKind::Denied, message))
            }
            _ => Ok(()),
        }
    }

    /// For a write on the way to the subject, to which only the submitted tokens matter.
    pub fn for_tokens_only(&self) -> Self {
        Self { undecided: None, ..self.clone() }
    }

    fn check_validators(&self, inode: Option<&Inode>) -> Result<()> {
        let Conditions { if_match, if_none_match, .. } = &*self.conditions;
        let matches =
            |tags: &Tags| inode.is_some_and(|it| tags.matches_if(|tag| it.answers_to(tag)));
        if let Some(tags) = if_match {
            if !matches(tags) {
                return Err(self.failed("it is missing, or its ETag is not the one required"));
            }
        } else if self.date_check.as_ref().is_some_and(|check| !check.passes(inode)) {
            let reason =
                "it has changed since the date given, or had other content under that date";
            return Err(self.failed(reason));
        }
        if if_none_match.as_ref().is_some_and(matches) {
            return Err(self.failed("it exists, and matches If-None-Match"));
        }
        Ok(())
    }

    pub fn require_parent_token(&self, at: &Location, now: Millis) -> Result<()> {
        self.require_token(&parent_locks(at, now).collect::<Vec<_>>())
    }

    /// For moving, replacing or deleting a folder.
    pub async fn require_tokens_below(&self, resolver: &Resolver, folder: &Path) -> Result<()> {
        lock_index::check_below(resolver, folder, |locks| self.require_token(locks)).await
    }

    /// Of the locks on one entry, which are shared if they are several, any one lets a write in.
    pub fn require_token(&self, locks: &[Lock]) -> Result<()> {
        match locks.last() {
            Some(lock) if !locks.iter().any(|lock| self.submits(lock)) => {
                Err(Error::locked(&lock.root, lock.root_is_directory))
            }
            _ => Ok(()),
        }
    }

    pub fn submits(&self, lock: &Lock) -> bool {
        self.may_use(lock) && self.conditions.submitted_tokens().any(|token| token == lock.token)
    }

    pub fn may_use(&self, lock: &Lock) -> bool {
        lock.user.is_none() || lock.user == self.conditions.user
    }

    fn failed(&self, reason: &str) -> Error {
        Error::new(
            ErrorKind::PreconditionFailed,
            format!("a condition on {} failed: {reason}", self.subject),
        )
    }
}

fn parent_locks(at: &Location, now: Millis) -> impl Iterator<Item = Lock> {
    at.dir.locks.iter().filter(move |lock| lock.expires > system_time(now)).cloned()
}

fn list_holds_at(list: &StateList, at: &Location, inode: Option<&Inode>, now: Millis) -> bool {
    let mut locks = at.locks(inode, now);
    // Clients send a folder's token, untagged, to add or remove one of its members.
    locks.extend(parent_locks(at, now));
    list_holds(list, inode, &locks)
}

fn list_holds(list: &StateList, inode: Option<&Inode>, locks: &[Lock]) -> bool {
    list.terms.iter().all(|term| {
        let present = match &term.state {
            StateToken::ETag(tag) => inode.is_some_and(|inode| inode.answers_to(tag)),
            StateToken::LockToken(token) => locks.iter().any(|lock| lock.token == *token),
            StateToken::SyncToken { current, .. } => *current,
            StateToken::ForeignToken => false,
        };
        present != term.negated
    })
}
