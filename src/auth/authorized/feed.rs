//! The change feed, as far as the caller may read it.

use async_trait::async_trait;
use tokio::time::Instant;

use super::{Authorized, audit::hide_ends};
use crate::{
    Error, ErrorKind, Path, Result,
    api::{ChangeFeed, ChangeKind, ChangedPath, Changes, ChangesOptions},
    auth::{Caller, Rights},
};

#[async_trait]
impl ChangeFeed for Authorized {
    /// A change that the caller may not see does not end its wait either.
    async fn changes(&self, path: &Path, mut options: ChangesOptions) -> Result<Changes> {
        // The feed names what is gone, and a link shows only what is there now.
        if self.principal.caller.link.is_some() {
            return Err(self.denied(path, Rights::READ));
        }
        self.view_or_traverse(path)?;
        let deadline = Instant::now() + options.wait;
        loop {
            let mut page = self.files.changes(path, options).await?;
            let ended = || Error::new(ErrorKind::Denied, format!("the right to read {path} ended"));
            let caller = self.principal.current_if_bound().await?;
            let caller = caller.filter(|caller| caller.reaches(path)).ok_or_else(ended)?;
            let any = !page.changes.is_empty();
            page.changes.retain(|change| is_visible(change, &caller));
            page.changes.iter_mut().for_each(|change| show(change, path, &caller));
            let wait = deadline.saturating_duration_since(Instant::now());
            if !any || !page.changes.is_empty() || wait.is_zero() {
                return Ok(page);
            }
            options = ChangesOptions { since: Some(page.next), wait, ..options };
        }
    }
}

/// A change from before the caller had its place says only to look at all of that place again.
fn show(
    ChangedPath { path, kind, time, event, .. }: &mut ChangedPath,
    watched: &Path,
    caller: &Caller,
) {
    match caller.grants.past_since(path) {
        Some(since) if since <= *time => event.iter_mut().for_each(|it| hide_ends(it, caller)),
        Some(_) => {
            let mut above = (watched.depth()..path.depth()).map(|depth| path.prefix(depth));
            let top = above.find(|it| caller.grants.past_since(it).is_some());
            (*path, *kind, *event) = (top.unwrap_or(path.clone()), ChangeKind::Left, None);
        }
        None => *event = None,
    }
}

/// Of the folders on the way down to a grant, it shows what a listing would.
fn is_visible(ChangedPath { path, kind, .. }: &ChangedPath, caller: &Caller) -> bool {
    let leads_to_grant = || {
        let names = caller.grants.children_toward_grants(&path.parent().unwrap_or_default());
        path.segments().last().is_some_and(|name| names.contains(name))
    };
    caller.rights(path).include(Rights::READ) || *kind != ChangeKind::File && leads_to_grant()
}
