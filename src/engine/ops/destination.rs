//! Where a move or a copy ends.

use std::{sync::Arc, time::SystemTime};

use bytes::Bytes;
use futures_util::TryStreamExt;
use uuid::Uuid;

use super::{Ops, folders, list};
use crate::{
    Conditions, Error, ErrorKind, ListOptions, Path, Result, TransferOptions,
    api::{
        Event, FolderRole, Op,
        limits::{MAX_REQUEST_PATH_BYTES, MAX_REQUEST_PATH_DEPTH},
        media::follows_from_name,
    },
    engine::{
        commit::{Abort, Draft},
        tree::{
            Location, LockScope, Placed, Preconditions, dentries,
            errors::{already_exists, parent_missing},
            history, inodes, resources,
        },
    },
    format::{ClaimRef, Disposal, Inode, Intent, Timestamp, VersionRef},
};

/// Leaves room in a URL for a base path and a query.
const MAX_URL_BYTES: usize = MAX_REQUEST_PATH_BYTES - 4096;
/// A new name's URL has 48 KiB at most, so it can grow by this much unseen.
const SAFE_GROWTH: usize = 4096;
const MAX_MEASURED: usize = 1000;

/// A move or a copy, as it was asked for.
pub(super) struct Transfer<'a> {
    op: Op,
    from: &'a Path,
    to: &'a Path,
    conditions: Arc<Conditions>,
    overwrite: bool,
    modified: Option<Timestamp>,
    /// Of a copy.
    pub at: Option<SystemTime>,
}

impl<'a> Transfer<'a> {
    pub fn new(op: Op, from: &'a Path, to: &'a Path, options: TransferOptions) -> Result<Self> {
        let TransferOptions { conditions, overwrite, modified, at, .. } = options;
        let (conditions, modified) = (Arc::new(conditions), inodes::stated_time(modified)?);
        Ok(Self { op, from, to, conditions, overwrite, modified, at })
    }
}

/// The destination, as an attempt found it.
#[derive(Clone)]
pub(super) struct Destination {
    pub at: Location,
    /// Replacing a folder is a change to the folder tree.
    pub replaced_folder: Option<Uuid>,
    pub replaces: bool,
    overwrite: bool,
    modified: Option<Timestamp>,
    disposal: Disposal,
    op: Op,
    from: Path,
}

impl Destination {
    /// For a source that exists, at this stored path. It refuses early what cannot work.
    pub async fn lookup(
        ops: &Ops,
        transfer: &Transfer<'_>,
        source: Path,
    ) -> Result<(Self, Preconditions)> {
        let Transfer { op, from, to, overwrite, modified, at: time, ref conditions } = *transfer;
        let overlaps = to.starts_with(from) || from.starts_with(to);
        if overlaps && (time.is_none() || to.is_root()) {
            let message = format!("{from} and {to} are the same, or one lies inside the other");
            return Err(Error::new(ErrorKind::Forbidden, message));
        }
        let (at, old) = ops.resolver.lookup(to).await?.ok_or_else(|| parent_missing(to))?;
        if old.is_some() && !overwrite {
            return Err(already_exists(to));
        }
        if old.is_none() {
            to.require_room_for(from)?;
        }
        if to.url_bytes() > from.url_bytes() + SAFE_GROWTH {
            Box::pin(require_reachable(ops, from, to, time)).await?;
        }
        let mut checks = Preconditions::load(&ops.resolver, conditions, from, Some(to)).await?;
        if let Some(old) = old.as_ref().filter(|_| checks.names_etag_of(to)) {
            folders::add_report(ops, &mut checks, to, old, true).await?;
        }
        let replaces = old.is_some();
        let replaced_folder = old.filter(Inode::is_directory).map(|old| old.id);
        if replaced_folder.is_some() {
            checks.require_tokens_below(&ops.resolver, to).await?;
        }
        let disposal = Disposal::Replaced(ops.retention_at(&at, conditions));
        Ok((
            Self { at, replaced_folder, replaces, overwrite, modified, disposal, op, from: source },
            checks,
        ))
    }

    /// Gives `inode` the name, at once or when `txn` is decided. Given `inline` content, it stores
    /// that anew.
    pub fn put(
        &self,
        draft: &mut Draft,
        checks: &Preconditions,
        inode: &Inode,
        inline: &Bytes,
        txn: Option<ClaimRef>,
    ) -> Result<Placed, Abort> {
        let old = dentries::inode_for_write(draft, self.at.name())?;
        if old.is_some() && !self.overwrite {
            return Err(already_exists(&self.at.path).into());
        }
        if old.as_ref().filter(|old| old.is_directory()).map(|old| old.id) != self.replaced_folder {
            return Err(Abort::Outdated);
        }
        checks.check(&self.at, old.as_ref(), LockScope::EntryAndParent, draft.now)?;
        let is_outdated = |stated: &String| {
            !inode.type_is_fixed
                && follows_from_name(stated, &inode.name)
                && !follows_from_name(stated, self.at.path.name())
        };
        let mut inode = Inode {
            name: self.at.path.name().to_owned(),
            content_type: inode.content_type.clone().filter(|stated| !is_outdated(stated)),
            modified: self.modified.unwrap_or(inode.modified),
            // Locks stay with the name: an editor who saves by renaming keeps its lock.
            locks: old.as_ref().map(|old| old.locks.clone()).unwrap_or_default(),
            // So do share links, from one file to the next.
            succeeds: match &old {
                Some(old) if !old.is_directory() && !inode.is_directory() => Some(old.lineage()),
                _ => inode.succeeds,
            },
            is_linked: inode.is_linked || old.as_ref().is_some_and(|old| old.is_linked),
            added_by: None,
            // Whoever moves or copies a folder by its name means it to be there.
            role: match inode.role {
                FolderRole::Implied if !checks.conditions.by_key => FolderRole::Ordinary,
                role => role,
            },
            ..inode.clone()
        };
        if !inline.is_empty() {
            inodes::renew_inline_id(&mut inode, draft.env.id());
            resources::put_inline_of(draft, &inode, inline);
        }
        if old.is_none() && !inode.is_directory() && inode.previous.is_some() {
            // Some editors delete a file, and then rename the new one to its name.
            let author = &checks.conditions.actor.name;
            let is_save = |it: &VersionRef| {
                it.deleted && it.directory().is_none() && it.retired_by == *author
            };
            history::pass_on_if(draft, self.at.name(), inode.lineage(), is_save)?;
        }
        let (created, then, disposal) = (old.is_none(), Some(inode.clone()), self.disposal.clone());
        let event = self.at.event(self.op, &checks.conditions.actor, &inode);
        let event = Event { path: Some(self.from.clone()), to: event.path.clone(), ..event }.with(
            "replaced",
            old.as_ref().map(|it| if it.is_directory() { "folder" } else { "file" }),
        );
        match txn {
            Some(claim_ref) => {
                // Only a folder that moves has nothing of its own to give up if this comes to nothing.
                let copied = !inode.is_directory() || inode.previous.is_none();
                let intent = Intent { claim_ref, then, copied, disposal, events: vec![event] };
                dentries::put_intent(draft, self.at.name(), old, intent);
            }
            None => {
                draft.record(event);
                dentries::replace(draft, self.at.name(), old, then, disposal)?;
            }
        }
        Ok(Placed { inode, created })
    }
}

/// Refuses to take a folder's entries where no URL could name them.
async fn require_reachable(
    ops: &Ops,
    from: &Path,
    to: &Path,
    at: Option<SystemTime>,
) -> Result<()> {
    let options = ListOptions { recursive: true, at, ..ListOptions::default() };
    let mut entries = list::list(ops, from, options).await?.entries;
    for _ in 0..=MAX_MEASURED {
        let Some(entry) = entries.try_next().await? else { return Ok(()) };
        let path = to.followed_by(&entry.path.below(from.depth()));
        if path.url_bytes() > MAX_URL_BYTES || path.depth() > MAX_REQUEST_PATH_DEPTH {
            let message = "the folder's entries would get paths that are too long for a URL";
            return Err(Error::invalid(message));
        }
    }
    Err(Error::invalid(format!(
        "a folder with more than {MAX_MEASURED} entries below it may get a URL that is \
         {SAFE_GROWTH} bytes longer at most; choose a shorter destination"
    )))
}
