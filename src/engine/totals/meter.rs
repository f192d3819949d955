//! Holding one write to the quotas above it. It is measured inside its commit, so none slips by.

use std::sync::Arc;

use parking_lot::Mutex;
use uuid::Uuid;

use super::quotas::Quotas;
use crate::{
    Result,
    engine::{
        commit::{Abort, Draft},
        tree::{Location, ResolvedDir, dentries, edit, rules::Quota},
    },
    format::{Dentry, Usage},
    store::Key,
};

/// For one attempt at a write to one name. Dropping it gives up the room that it holds.
pub(crate) struct Meter<'a> {
    quotas: &'a Arc<Quotas>,
    pub at: &'a Location,
    /// For a move, the directory that it comes from.
    source: Option<&'a ResolvedDir>,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    admitted: Usage,
    /// By a quota's folder, from the top down.
    holds: Vec<(Uuid, u64)>,
    /// What the name had before the write, and has after it.
    measured: (Usage, Usage),
}

impl<'a> Meter<'a> {
    pub fn new(quotas: &'a Arc<Quotas>, at: &'a Location) -> Self {
        Self { quotas, at, source: None, state: Mutex::default() }
    }

    /// A move adds nothing to a quota that is above both its ends.
    pub fn moving_from(mut self, source: &'a ResolvedDir) -> Self {
        self.source = Some(source);
        self
    }

    /// Those that the write can add to.
    pub fn binding(&self) -> impl Iterator<Item = &'a Arc<Quota>> + use<'a> {
        let shared = self.source.map_or(&[][..], |source| &source.chain);
        self.at.dir.rules.quotas.iter().filter(|quota| !shared.contains(&quota.folder))
    }

    /// Spares the write a second try, if there is plainly room for the `most` that it can add.
    pub async fn expect(&self, most: Usage) -> Result<()> {
        for quota in self.binding() {
            if !Box::pin(self.quotas.spend(quota, most)).await? {
                return Ok(());
            }
        }
        self.state.lock().admitted = most;
        Ok(())
    }

    /// As `edit::dentry_and_rows`, but it fails if a quota has no room for the change.
    pub async fn edit<T: Send + 'static>(
        &self,
        more: impl IntoIterator<Item = Key>,
        change: impl Fn(&mut Draft, &Location) -> Result<T, Abort> + Send + Sync + 'static,
    ) -> Result<T, Abort> {
        if self.involved().next().is_none() {
            return edit::dentry_and_rows(&self.quotas.pusher.committer, self.at, more, change)
                .await;
        }
        Box::pin(self.edit_measured(more.into_iter().collect(), Arc::new(change))).await
    }

    /// Follows a write that has happened, so that the room which it frees is free on every replica.
    pub async fn finish(self) {
        let Some(top) = self.involved().map(|quota| quota.folder).next() else { return };
        let (before, after) = self.state.lock().measured;
        let freed = if self.source.is_some() { before.plus(after) } else { before.beyond(after) };
        let directories = [self.at.dir.id].into_iter().chain(self.source.map(|source| source.id));
        let push = async {
            for quota in self.involved() {
                if !self.quotas.spend(quota, freed).await? {
                    return self.quotas.pusher.push(directories, top).await;
                }
            }
            Ok(())
        };
        if !freed.is_zero() {
            // Should this fail, the usual push is still to come.
            _ = Box::pin(push).await;
        }
    }

    fn involved(&self) -> impl Iterator<Item = &'a Arc<Quota>> + use<'a> {
        self.source.into_iter().flat_map(|source| &source.rules.quotas).chain(self.binding())
    }

    async fn edit_measured<T: Send + 'static>(
        &self,
        more: Vec<Key>,
        change: Arc<impl Fn(&mut Draft, &Location) -> Result<T, Abort> + Send + Sync + 'static>,
    ) -> Result<T, Abort> {
        let (committer, is_bound) =
            (&self.quotas.pusher.committer, self.binding().next().is_some());
        loop {
            let (change, admitted) = (change.clone(), self.state.lock().admitted);
            let measured =
                edit::dentry_and_rows(committer, self.at, more.clone(), move |draft, at| {
                    let before = usage_at(draft, at)?;
                    let value = change(draft, at)?;
                    let after = usage_at(draft, at)?;
                    if is_bound && !after.beyond(before).beyond(admitted).is_zero() {
                        return Err(Abort::Unadmitted(after.beyond(before)));
                    }
                    Ok((value, (before, after)))
                });
            match measured.await {
                Ok((value, measured)) => {
                    self.state.lock().measured = measured;
                    return Ok(value);
                }
                Err(Abort::Unadmitted(growth)) => self.admit(growth).await?,
                Err(abort) => return Err(abort),
            }
        }
    }

    /// Every writer goes from the top down, so that no two wait for each other.
    async fn admit(&self, growth: Usage) -> Result<(), Abort> {
        if !self.state.lock().holds.is_empty() {
            // The name has changed since. Asking for more while holding some could go round in a circle.
            return Err(Abort::Outdated);
        }
        for quota in self.binding() {
            if !self.quotas.spend(quota, growth).await? {
                let id = self.quotas.pusher.committer.env.number();
                self.state.lock().holds.push((quota.folder, id));
                self.quotas.hold(quota, id, growth).await?;
            }
        }
        self.state.lock().admitted = growth;
        Ok(())
    }
}

impl Drop for Meter<'_> {
    fn drop(&mut self) {
        let holds = std::mem::take(&mut self.state.get_mut().holds);
        let Some(&(top, _)) = holds.first() else { return };
        let (quotas, directory) = (self.quotas.clone(), self.at.dir.id);
        self.quotas.pusher.committer.in_background(async move {
            quotas.pusher.push([directory], top).await?;
            for (folder, id) in holds {
                quotas.release(folder, id).await?;
            }
            Ok(())
        });
    }
}

/// Once any intent on the name has taken effect.
fn usage_at(draft: &Draft, at: &Location) -> Result<Usage, Abort> {
    let Dentry { inode, intent } = dentries::get(draft, at.name())?;
    let inode = intent.map_or(inode, |intent| intent.then);
    Ok(inode.map(|inode| inode.usage()).unwrap_or_default())
}
