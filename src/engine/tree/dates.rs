//! Whether a date stands for the content that a path has now.
//!
//! Clients set modification times, moves keep them, and a second can hold many writes. So beside
//! the present inode's time, it takes what the path has held before.

use std::{sync::Arc, time::SystemTime};

use uuid::Uuid;

use super::{dentries::name_keys, resolver::Resolver};
use crate::{
    Path, Result,
    api::time::unix_seconds,
    engine::commit::{Committer, PartitionReader},
    format::{
        Content, DateHistory, DateRange, Dentry, Header, History, Inode, Layout, NAMESPACE, ROOT,
        Resource, Seconds, VersionRef, decode, seconds, unless_damaged,
    },
};

/// By how much a replica's or a client's clock may be ahead, before its dates are noted as such.
const SKEW: Seconds = 5;
/// How many reads may go into folders that have left the path.
const MAX_DETOURS: usize = 32;
/// How many of a name's versions from format 1 are read.
const MAX_VERSIONS: usize = 64;

/// What a path has held, as far as it bears on one date.
#[derive(Clone)]
pub(super) struct DateCheck {
    date: Seconds,
    /// The fingerprints of what it held under that date. `None` may be anything.
    contents: Vec<Option<u64>>,
    /// When other content last left it.
    until: Option<Seconds>,
    was_taken: bool,
}

impl DateCheck {
    /// Reads what a commit cannot learn from the path's own dentry.
    pub async fn load(resolver: &Resolver, path: &Path, date: SystemTime) -> Result<Self> {
        let (date, namespace) = (unix_seconds(date), resolver.namespace().await?);
        let unknown_until = namespace.dates_known_after.filter(|&until| date <= until);
        let mut check = Self { date, contents: Vec::new(), until: unknown_until, was_taken: false };
        match resolver.lookup(path).await? {
            Some((at, Some(inode)))
                if path.is_root() || !at.dir.follows_another && unknown_until.is_none() =>
            {
                check.add_inode(&inode, None);
            }
            _ => {
                let lost = check.search(resolver, path, unknown_until).await?;
                // Of a folder that is gone, only this is known: its files' dates had passed when
                // it left, unless they were set ahead.
                let ahead = namespace.ahead.covering(date).is_some();
                if lost.is_some_and(|left| date <= left + SKEW || ahead) {
                    check.contents.push(None);
                    check.was_taken = true;
                }
            }
        }
        Ok(check)
    }

    /// The date may be the inode's own, or a later one at which the client looked.
    pub fn passes(&self, inode: Option<&Inode>) -> bool {
        let Some(inode) = inode else { return !self.was_taken };
        let mut check = self.clone();
        check.add_history(inode.date_history.as_deref(), None);
        let is_late = self.date > inode.date() && check.until.is_none_or(|it| self.date > it);
        (self.date == inode.date() || is_late)
            && check.contents.iter().all(|&content| content == Some(inode.fingerprint()))
    }

    /// `left` is when the directory with this history left the path, if it has.
    fn add_history(&mut self, history: Option<&DateHistory>, left: Option<Seconds>) {
        let Some(history) = history.filter(|history| !history.dates.is_empty()) else { return };
        self.contents.extend(history.dates.covering(self.date).map(|range| range.2));
        self.until = self.until.max(left.or(history.until));
        self.was_taken = true;
    }

    fn add_inode(&mut self, inode: &Inode, left: Option<Seconds>) {
        self.add_history(inode.date_history.as_deref(), left);
        self.contents.extend((inode.date() == self.date).then(|| Some(inode.fingerprint())));
        self.until = self.until.max(left);
        self.was_taken = true;
    }

    /// Goes down `path` through every folder that has had each of its names. A folder's own date
    /// histories cover its whole life, so it can be asked wherever it is now. Returns when the last
    /// one left that could not be asked.
    async fn search(
        &mut self,
        resolver: &Resolver,
        path: &Path,
        unknown_until: Option<Seconds>,
    ) -> Result<Option<Seconds>> {
        let (reader, now) = (&resolver.reader, seconds(resolver.now()));
        let (mut lost, mut detours) = (None, 0..MAX_DETOURS);
        let mut open = vec![(ROOT, 0, None::<Seconds>)];
        while let Some((directory, depth, left)) = open.pop() {
            let Some(name) = path.segments().get(depth) else { break };
            let found = match left.is_none() || detours.next().is_some() {
                true => unless_damaged(read_name(reader, directory, name.key(), now).await)?,
                false => None,
            };
            let Some((Dentry { inode, intent }, dates, history)) = found.flatten() else {
                lost = lost.max(left);
                continue;
            };
            let old =
                history.versions.iter().filter(|it| Some(seconds(it.retired)) <= unknown_until);
            // Either side of a transaction under way may have been seen a moment ago.
            let moving = left.or(intent.as_ref().map(|_| now));
            let inodes: Vec<_> = inode.into_iter().chain(intent.and_then(|it| it.then)).collect();
            if depth + 1 == path.depth() {
                self.add_history(Some(&dates), left);
                for inode in &inodes {
                    self.add_inode(inode, moving);
                    if unknown_until.is_some() && inode.date() == self.date && may_have_grown(inode)
                    {
                        self.contents.push(None);
                    }
                }
                let keys: Vec<_> = old.rev().take(MAX_VERSIONS).map(VersionRef::key).collect();
                if !keys.is_empty() {
                    let versions = reader.read(directory, &keys).await?;
                    for row in versions.into_iter().flat_map(|it| it.rows).flatten() {
                        match decode::<Inode>(&row) {
                            Ok(version) => self.add_inode(&version, left),
                            Err(_) => self.contents.push(None),
                        }
                    }
                }
                continue;
            }
            lost = lost.max(dates.lost);
            let deleted = old.filter_map(|version| match version.resource {
                Resource::Directory(id) => Some((id, seconds(version.retired))),
                _ => None,
            });
            for (id, since) in dates.folders.iter().copied().chain(deleted) {
                if inodes.iter().all(|inode| inode.id != id) {
                    open.push((id, depth + 1, Some(left.map_or(since, |left| left.min(since)))));
                }
            }
            let folders = inodes.iter().filter(|inode| inode.is_directory());
            open.extend(folders.map(|folder| (folder.id, depth + 1, moving)));
        }
        Ok(lost)
    }
}

/// `None` if the directory is gone, or going.
async fn read_name(
    reader: &PartitionReader,
    directory: Uuid,
    name: &str,
    now: Seconds,
) -> Result<Option<(Dentry, DateHistory, History)>> {
    let Some(snapshot) = reader.read(directory, &name_keys(name)).await? else { return Ok(None) };
    let header: Header = decode(&snapshot.header)?;
    let mut rows = snapshot.rows.into_iter();
    let dentry = Dentry::of(rows.next().flatten())?;
    let history = rows.next().flatten().and_then(|row| decode(&row).ok()).unwrap_or_default();
    let dates = match &dentry.inode {
        Some(inode) => inode.date_history.as_deref().cloned().unwrap_or_default(),
        None => header.directory.vacated_names.of(name, now),
    };
    Ok((!header.is_purging()).then_some((dentry, dates, history)))
}

/// Format 1 kept no version of a file that was appended to, or made empty and then filled.
fn may_have_grown(inode: &Inode) -> bool {
    let is_appended =
        matches!(inode.content, Some(Content { layout: Layout::Appended { .. }, .. }));
    inode.date_history.is_none()
        && inode.modified > inode.created
        && (is_appended || inode.date() == inode.created.div_euclid(1000))
}

/// Comes before any inode gets a modification time from a client.
pub(crate) async fn note_if_ahead(
    committer: &Arc<Committer>,
    resolver: &Resolver,
    modified: Option<SystemTime>,
) -> Result<()> {
    let is_ahead = |&date: &Seconds| date > seconds(resolver.now()) + SKEW;
    let Some(date) = modified.map(unix_seconds).filter(is_ahead) else { return Ok(()) };
    if Box::pin(resolver.namespace()).await?.ahead.covering(date).is_some() {
        return Ok(());
    }
    let noted = committer.commit(NAMESPACE, Vec::new(), move |draft| {
        draft.idempotent();
        draft.header.namespace.ahead.add(DateRange(date, date, None), seconds(draft.now));
        Ok(())
    });
    Ok(Box::pin(noted).await?)
}
