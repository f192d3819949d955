//! Building the copy of a folder, page by page, where no path leads to it yet.

use std::sync::Arc;

use bytes::Bytes;
use futures_util::future::try_join_all;
use uuid::Uuid;

use super::Ops;
use crate::{
    Conditions, Path, Result,
    engine::{
        commit::Abort,
        past::{Past, Rows},
        totals::{Reach, Survey},
        tree::{Location, ResolvedDir, dentries, edit, errors::damaged_below, inodes, resources},
        txn::claims::{self, ClaimGuard},
    },
    format::{Backref, ClaimRef, Disposal, Inode, Purpose, Report, Resource},
    memory,
};

/// Small enough for one commit, even if each entry has all the metadata and inline content it may.
const PAGE: usize = 32;
const PAGE_ROOM: usize = 6 << 20;

/// A directory that is still to be copied, from the name `after` on.
struct PendingDir {
    original: Uuid,
    copy: Arc<ResolvedDir>,
    after: Option<String>,
}

impl PendingDir {
    fn new(original: Uuid, copy: Uuid, parent: Uuid, name: &str) -> Self {
        let backref = Backref { parent, name: name.to_owned(), epoch: 0 };
        Self { original, copy: ResolvedDir::detached(copy, Some(backref)), after: None }
    }
}

pub(super) enum Origin {
    Present,
    /// A deleted folder, or one in it.
    Trash,
    Past(Past),
}

#[derive(Clone, Copy)]
pub(super) struct Original<'a> {
    pub path: &'a Path,
    pub directory: Uuid,
    pub origin: &'a Origin,
}

pub(super) struct Built {
    /// It holds the copy. Its id is the new folder's.
    pub claim: ClaimGuard,
    pub report: Report,
    /// Whether every state that was asked for is kept.
    pub is_exact: bool,
}

/// Of one directory of the original.
struct Page {
    entries: Vec<(String, Inode)>,
    more_after: Option<String>,
    is_exact: bool,
}

pub(super) async fn build(
    ops: &Ops,
    original: Original<'_>,
    to: &Location,
    conditions: &Conditions,
) -> Result<Built, Abort> {
    let _room = memory::reserve(PAGE_ROOM).await?;
    let mut claim = claims::open(&ops.committer, &to.dir, Purpose::Tree).await?;
    let top = PendingDir::new(original.directory, claim.claim_ref.id, to.dir.id, to.path.name());
    let (mut stack, mut is_exact) = (vec![top], true);
    while let Some(pending) = stack.pop() {
        claim.keep_alive().await?;
        if pending.after.is_none() {
            ops.committer.seed(pending.copy.id).await?;
        }
        let copied = ops.retry_on_conflict(|| async {
            let page = read_page(ops, original, &pending).await?;
            Ok((copy_page(ops, &pending, &page.entries, original.path, conditions).await?, page))
        });
        let (children, page) = copied.await?;
        is_exact &= page.is_exact;
        stack.extend(page.more_after.map(|last| PendingDir { after: Some(last), ..pending }));
        stack.extend(children);
    }
    let mut survey =
        Survey::begin(&ops.pusher, &ops.lister, claim.claim_ref.id, Reach::All).await?;
    while survey.step().await? {
        claim.keep_alive().await?;
    }
    let report = survey.finish().await?;
    // Had the original been deleted and purged meanwhile, the copy would be short.
    match original.origin {
        Origin::Present => ops.resolver.require_still_at(original.path, original.directory).await?,
        Origin::Trash => ops.resolver.require_kept(original.path, original.directory).await?,
        Origin::Past(past) => is_exact &= past.is_whole(&past.lookup(original.path).await?).await?,
    }
    Ok(Built { claim, report, is_exact })
}

async fn read_page(ops: &Ops, original: Original<'_>, pending: &PendingDir) -> Result<Page> {
    let Origin::Past(past) = original.origin else {
        let page = ops.lister.page(pending.original, pending.after.clone(), PAGE).await?;
        if let Some(name) = page.damaged() {
            return Err(damaged_below(original.path, name.as_str()));
        }
        let entries = page.entries.iter().map(|it| (it.name.key().to_owned(), it.inode.clone()));
        return Ok(Page {
            entries: entries.collect(),
            more_after: page.more_after,
            is_exact: true,
        });
    };
    let names = past.page(pending.original, Rows::All, pending.after.clone(), PAGE).await?;
    let mut page = Page { entries: Vec::new(), more_after: names.more_after, is_exact: true };
    for then in names.names.into_iter().filter_map(|named| named.then) {
        page.is_exact &= then.exact;
        if then.is_readable() {
            page.is_exact &= !then.inode.is_directory() || past.is_whole(&then).await?;
            page.entries.push((then.dentry.name, then.inode));
        } else if then.exact {
            return Err(damaged_below(original.path, &then.dentry.name));
        }
    }
    Ok(page)
}

/// Returns the folders among the entries.
async fn copy_page(
    ops: &Ops,
    PendingDir { original, copy, .. }: &PendingDir,
    entries: &[(String, Inode)],
    from: &Path,
    conditions: &Conditions,
) -> Result<Vec<PendingDir>, Abort> {
    let inlines = try_join_all(entries.iter().map(|(_, inode)| async {
        match inode.resource() {
            Resource::Inline(inline) => {
                ops.contents.read_inline(*original, inline, from).await?.ok_or(Abort::Outdated)
            }
            _ => Ok(Bytes::new()),
        }
    }))
    .await?;

    let (mut names, mut copies, mut children) = (Vec::new(), Vec::new(), Vec::new());
    for (name, entry) in entries {
        let mut inode = inodes::duplicate(&*ops.committer.env, entry.clone(), conditions);
        inodes::renew_inline_id(&mut inode, ops.committer.env.id());
        if inode.is_directory() {
            children.push(PendingDir::new(entry.id, inode.id, copy.id, &inode.name));
        }
        names.push(name.clone());
        copies.push(inode);
    }
    let claim = ops.contents.add_references(copy, &mut copies).await?;
    let claim_ref = claim.as_ref().map(|claim| claim.claim_ref);
    let keys = claim_ref.iter().map(ClaimRef::key).collect();
    let committed = edit::directory(&ops.committer, copy, keys, move |draft| {
        // Publishing the copy makes all this durable.
        draft.skip_fsync();
        claims::redeem(draft, claim_ref)?;
        for ((name, inode), inline) in names.iter().zip(&copies).zip(&inlines) {
            resources::put_inline_of(draft, inode, inline);
            dentries::replace(draft, name, None, Some(inode.clone()), Disposal::Stays)?;
        }
        Ok(())
    });
    committed.await?;
    claim.into_iter().for_each(ClaimGuard::disarm);
    Ok(children)
}
