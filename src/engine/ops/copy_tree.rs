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
        totals::{Reach, Survey},
        tree::{Location, ResolvedDir, dentries, edit, errors::damaged_below, inodes, resources},
        txn::claims::{self, ClaimGuard},
    },
    format::{Backref, ClaimRef, Disposal, Purpose, Report, Resource},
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

/// Returns the claim that holds the copy, whose id is the new folder's, and that folder's report.
pub(super) async fn build(
    ops: &Ops,
    from: &Path,
    original: Uuid,
    to: &Location,
    conditions: &Conditions,
) -> Result<(ClaimGuard, Report), Abort> {
    let _room = memory::reserve(PAGE_ROOM).await?;
    let mut claim = claims::open(&ops.committer, &to.dir, Purpose::Tree).await?;
    let mut stack = vec![PendingDir::new(original, claim.claim_ref.id, to.dir.id, to.path.name())];
    while let Some(pending) = stack.pop() {
        claim.keep_alive().await?;
        if pending.after.is_none() {
            ops.committer.seed(pending.copy.id).await?;
        }
        let (children, last) =
            ops.retry_on_conflict(|| copy_page(ops, &pending, from, conditions)).await?;
        stack.extend(last.map(|last| PendingDir { after: Some(last), ..pending }));
        stack.extend(children);
    }
    let mut survey =
        Survey::begin(&ops.pusher, &ops.lister, claim.claim_ref.id, Reach::All).await?;
    while survey.step().await? {
        claim.keep_alive().await?;
    }
    let report = survey.finish().await?;
    // Had the original been deleted and purged meanwhile, the copy would be short.
    ops.resolver.require_still_at(from, original).await?;
    Ok((claim, report))
}

/// Returns the folders among the page's entries, and its last name if more may follow.
async fn copy_page(
    ops: &Ops,
    PendingDir { original, copy, after }: &PendingDir,
    from: &Path,
    conditions: &Conditions,
) -> Result<(Vec<PendingDir>, Option<String>), Abort> {
    let page = ops.lister.page(*original, after.clone(), PAGE).await?;
    if let Some(name) = page.damaged() {
        return Err(damaged_below(from, name.as_str()).into());
    }
    let inlines = try_join_all(page.entries.iter().map(|listed| async {
        match listed.inode.resource() {
            Resource::Inline(inline) => {
                ops.contents.read_inline(*original, inline, from).await?.ok_or(Abort::Outdated)
            }
            _ => Ok(Bytes::new()),
        }
    }))
    .await?;

    let (mut names, mut copies, mut children) = (Vec::new(), Vec::new(), Vec::new());
    for listed in &page.entries {
        let mut inode = inodes::duplicate(&*ops.committer.env, listed.inode.clone(), conditions);
        inodes::renew_inline_id(&mut inode, ops.committer.env.id());
        if inode.is_directory() {
            children.push(PendingDir::new(listed.inode.id, inode.id, copy.id, &inode.name));
        }
        names.push(listed.name.key().to_owned());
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
    Ok((children, page.more_after))
}
