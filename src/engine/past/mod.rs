//! Reading the tree as it was. A directory at a moment is the entries and versions whose spans hold it.

mod descent;
mod names;
mod places;
mod trail;

use std::{sync::Arc, time::SystemTime};

use uuid::Uuid;

pub(crate) use self::{
    descent::{Descent, Step},
    names::{Named, Rows},
    places::{Places, Shield},
    trail::{Trail, purge_previous},
};
use super::{
    commit::{Abort, Committer},
    tree::{Resolver, errors::not_found, inodes},
};
use crate::{
    Entry, Error, ErrorKind, Path, Result,
    api::time::{rfc3339, unix_millis},
    env::{Millis, Safeguard},
    format::{DentryRef, Header, Inode, NAMESPACE, Stamp, VersionRef, system_time},
};

/// A change may still land with a stamp this old, if it is slow or its replica's clock is.
const UNSETTLED: Millis = 60_000;

/// Parts the changes that have happened from those that have not.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Moment {
    /// Those up to this time.
    Time(Millis),
    /// Those before this era began.
    Era(u64),
}

impl Moment {
    pub fn follows(self, stamp: Stamp) -> bool {
        match self {
            Self::Time(time) => stamp.time <= time,
            Self::Era(era) => stamp.era < era,
        }
    }

    /// The least stamp that comes after it.
    fn next(self) -> Stamp {
        match self {
            Self::Time(time) => Stamp { time: time + 1, era: 0 },
            Self::Era(era) => Stamp { time: 0, era },
        }
    }
}

#[derive(Clone)]
pub(crate) struct Past {
    committer: Arc<Committer>,
    resolver: Arc<Resolver>,
    /// Without one, it only reads names' rows.
    moment: Option<Moment>,
}

/// One state of a name.
#[derive(Clone)]
pub(crate) struct PastEntry {
    pub dentry: DentryRef,
    /// A stand-in if it is damaged, or lost, which also makes it inexact.
    pub inode: Inode,
    /// `None` if it is the dentry's own.
    pub version: Option<VersionRef>,
    pub exact: bool,
}

impl PastEntry {
    pub fn is_readable(&self) -> bool {
        !inodes::is_damaged(&self.inode)
    }

    pub fn require_readable(self, path: &Path) -> Result<Self> {
        match (self.is_readable(), self.exact) {
            (true, _) => Ok(self),
            (false, true) => Err(Error::corrupt(format!("the history of {path} is damaged"))),
            (false, false) => Err(forgotten(path)),
        }
    }

    pub fn into_entry(self, path: Path) -> Entry {
        Entry { exact: self.exact, is_past: true, ..inodes::to_entry(path, self.inode, Vec::new()) }
    }
}

impl Past {
    pub fn new(
        committer: &Arc<Committer>,
        resolver: &Arc<Resolver>,
        moment: Option<Moment>,
    ) -> Self {
        Self { committer: committer.clone(), resolver: resolver.clone(), moment }
    }

    /// The first time that can be read where history lasts for `span`.
    pub async fn horizon(resolver: &Resolver, span: Millis) -> Result<Millis> {
        let known_since = resolver.namespace().await?.past_known_since.unwrap_or(0);
        Ok(resolver.now().saturating_sub(span).max(known_since))
    }

    /// A time that a caller gave, if it lies between `horizon` and now.
    pub fn time_within(
        time: SystemTime,
        horizon: Millis,
        now: Millis,
        path: &Path,
    ) -> Result<Millis> {
        let millis = u64::try_from(unix_millis(time)).unwrap_or(0);
        let [horizon_text, now_text] = [horizon, now].map(|it| rfc3339(system_time(it)));
        if millis > now + UNSETTLED {
            return Err(Error::invalid(format!(
                "that time has not come yet; it is {now_text} here"
            )));
        }
        if millis < horizon {
            let message = format!("the history of {path} reaches back only to {horizon_text}");
            return Err(Error::new(ErrorKind::HistoryExpired, message));
        }
        Ok(millis.min(now))
    }

    /// Goes down from the root, so it finds what had the path then, wherever that is now.
    pub async fn lookup(&self, path: &Path) -> Result<PastEntry> {
        let mut found = self.name(NAMESPACE, "").await?.then.ok_or_else(|| not_found(path))?;
        for name in path.segments() {
            let folder = found.require_readable(path)?;
            if !folder.inode.is_directory() {
                return Err(not_found(path));
            }
            found = match self.name(folder.inode.id, name.key()).await?.then {
                Some(child) => child,
                None if self.is_whole(&folder).await? => return Err(not_found(path)),
                None => return Err(forgotten(path)),
            };
        }
        found.require_readable(path)
    }

    /// Whether all that a folder held then is known.
    pub async fn is_whole(&self, folder: &PastEntry) -> Result<bool> {
        Ok(match self.committer.reader.header(folder.inode.id).await? {
            Some(header) => {
                let is_forgotten = |time| time < header.directory.forgotten_until;
                !header.is_purging()
                    && !matches!(self.moment, Some(Moment::Time(it)) if is_forgotten(it))
            }
            // Nothing was ever written in it, or it was purged after it had left this name.
            None => folder.version.as_ref().is_none_or(|it| it.directory().is_some()),
        })
    }

    /// The moment, if a change could still land in this directory that comes before it.
    fn unfenced(&self, header: Option<&Header>) -> Option<Moment> {
        let is_open = |moment: &Moment| match *moment {
            Moment::Time(time) if time + UNSETTLED < self.committer.now() => false,
            _ => header.is_none_or(|header| moment.follows(header.directory.clock)),
        };
        self.moment.filter(is_open).filter(|_| Safeguard::PastFence.is_on(&*self.committer.env))
    }

    /// Has every change that lands here from now on come after the moment. Without that, a move
    /// that is under way could show at both its ends, or at neither.
    async fn fence(&self, directory: Uuid, moment: Moment) -> Result<()> {
        let fence = || {
            self.committer.commit(directory, Vec::new(), move |draft| {
                draft.idempotent();
                draft.skip_fsync();
                let clock = &mut draft.header.directory.clock;
                *clock = clock.join(moment.next());
                Ok(())
            })
        };
        let mut outcome = fence().await;
        // A pin keeps a directory from being erased so long ago that this could bring it back.
        if let (Err(Abort::PartitionMissing), Moment::Era(_)) = (&outcome, moment) {
            self.committer.seed(directory).await?;
            outcome = fence().await;
        }
        match outcome {
            // A full store takes no move either.
            Err(Abort::Failed(error)) if error.kind() == ErrorKind::StorageFull => Ok(()),
            Err(Abort::PartitionMissing) | Ok(()) => Ok(()),
            Err(abort) => Err(abort.into()),
        }
    }
}

fn forgotten(path: &Path) -> Error {
    Error::new(ErrorKind::HistoryExpired, format!("what {path} held at that time is not kept"))
}
