//! Deleting by a version's id. It takes several ordinary steps, each of which leaves a state that S3
//! can show, so a request that is repeated finishes what another began.

use super::lineup::{self, Kept};
use crate::{
    Conditions, DeleteOptions, Error, ErrorKind, Path, Result, Tags,
    api::{Event, Op},
    engine::{
        commit::{Abort, Draft},
        ops::{Ops, delete, purge, restore, versions},
        past::Named,
        tree::{Location, edit, history},
    },
    format::{DeleteMarker, VersionRef, sortable},
};

/// Says whether `id` was a delete marker's.
pub(crate) async fn remove_version(
    ops: &Ops,
    path: &Path,
    id: u64,
    conditions: Conditions,
) -> Result<bool> {
    ops.retry_on_conflict(|| async {
        loop {
            let (dir, named) = match versions::read_name(ops, path).await {
                Err(error) if error.kind() == ErrorKind::NotFound => return Ok(false),
                found => found?,
            };
            let lineups = lineup::read(ops, dir.id, std::slice::from_ref(&named), |_| true).await?;
            let removal = Removal {
                ops,
                at: Location { path: path.clone(), dir },
                named,
                lineup: lineups.into_iter().flatten().collect(),
                conditions: &conditions,
            };
            match Box::pin(removal.step(id)).await {
                Ok(Some(was_marker)) => return Ok(was_marker),
                Ok(None) => {}
                Err(Abort::Failed(error))
                    if matches!(
                        error.kind(),
                        ErrorKind::PreconditionFailed | ErrorKind::NotFound
                    ) =>
                {
                    return Err(Abort::Outdated);
                }
                Err(abort) => return Err(abort),
            }
        }
    })
    .await
}

/// The name as one step found it.
struct Removal<'a> {
    ops: &'a Ops,
    at: Location,
    named: Named,
    lineup: Vec<Kept>,
    conditions: &'a Conditions,
}

impl Removal<'_> {
    /// `None` if there may be more to do.
    async fn step(&self, id: u64) -> Result<Option<bool>, Abort> {
        let live = self.named.live.as_ref();
        let shown: Vec<_> = self.lineup.iter().filter(|kept| kept.is_shown).collect();
        if let Some(index) = shown.iter().position(|kept| kept.marker == Some(id)) {
            match index == 0 && live.is_none() {
                true => self.restore(shown[0], None).await?,
                false => self.set_marker(shown[index], DeleteMarker::Removed).await?,
            }
            return Ok(Some(true));
        }
        let is_present = live.is_some_and(|it| !it.is_directory() && it.etag == id);
        let states: Vec<_> = self.lineup.iter().filter(|kept| kept.id == id).collect();
        if !is_present && states.is_empty() {
            return Ok(Some(false));
        }
        let (path, scope) = (&self.at.path, &self.conditions.actor.scope);
        if !scope.covers(path) {
            let message = format!(
                "deleting a version is final, and takes the admin grant on {path}; leave out its id"
            );
            return Err(Error::new(ErrorKind::Denied, message).into());
        }
        let successor = shown.first().copied().filter(|kept| is_present && kept.marker.is_none());
        for kept in states.iter().copied().chain(successor) {
            purge::require_in_scope(self.ops, path, &self.at.dentry_ref(), &kept.row, scope)
                .await?;
        }
        if is_present {
            return self.step_aside(id, successor).await.map(|()| None);
        }
        if let Some([later, earlier]) = shown.array_windows().find(|[it, _]| it.id == id)
            && let (Some(marker), None) = (later.marker, earlier.marker)
        {
            self.set_marker(earlier, DeleteMarker::Inherited(marker)).await?;
        }
        let size = states[0].version.content.as_ref().map_or(0, |content| content.size);
        let event = Event {
            file: Some((size, sortable(id))),
            ..Event::new(Op::Purge, &self.conditions.actor)
        };
        let event =
            event.at(path, false).with("version", states[0].row.handle().simple().to_string());
        let rows: Vec<_> = states.iter().map(|kept| kept.row.handle()).collect();
        let is_chosen = move |_: &[VersionRef], it: &VersionRef| rows.contains(&it.handle());
        // To S3, the versions under a file's earlier names are those of other keys.
        let spared = states.iter().map(|kept| kept.row.lineage).collect();
        purge::drop_versions(self.ops, self.at.dentry_ref(), scope, Some(event), spared, is_chosen)
            .await?;
        // Another request may have restored it just before.
        Ok(None)
    }

    async fn step_aside(&self, id: u64, successor: Option<&Kept>) -> Result<(), Abort> {
        let Some(successor) = successor else {
            let options =
                DeleteOptions { conditions: self.while_present(Some(id)), ..<_>::default() };
            return Ok(delete::delete(self.ops, &self.at.path, options).await.map(drop)?);
        };
        self.restore(successor, Some(id)).await
    }

    async fn restore(&self, kept: &Kept, present: Option<u64>) -> Result<(), Abort> {
        let (path, handle) = (&self.at.path, kept.row.handle().simple().to_string());
        restore::restore(self.ops, path, &handle, path, self.while_present(present)).await?;
        Ok(())
    }

    async fn set_marker(&self, kept: &Kept, marker: DeleteMarker) -> Result<(), Abort> {
        let row = kept.row.id;
        let change = move |draft: &mut Draft, at: &Location| {
            draft.idempotent();
            history::set_marker(draft, at.name(), row, marker)
        };
        edit::dentry(&self.ops.committer, &self.at, change).await
    }

    fn while_present(&self, id: Option<u64>) -> Conditions {
        Conditions {
            if_match: id.map(|id| Tags::OneOf(vec![sortable(id)])),
            if_none_match: id.is_none().then_some(Tags::Any),
            ..self.conditions.clone()
        }
    }
}
