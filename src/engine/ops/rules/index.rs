//! The index of the folders that may have rules. Each row has one job, which applies them.

use std::sync::Arc;

use futures_util::{Stream, TryStreamExt, future::ready};
use uuid::Uuid;

use crate::{
    Result,
    engine::commit::{Abort, Committer, Draft},
    env::Millis,
    format::{Job, RuledFolder, Task, decode},
    store::{ReadLevel, Scan, Section},
};

const PAGE: usize = 256;

/// Has a folder's rules applied from the start, now.
pub(crate) async fn note(committer: &Arc<Committer>, folder: Uuid) -> Result<()> {
    // Not the draft's time, which would name another row to read at each attempt.
    let (job, now) = (committer.new_job(Task::ApplyRules(folder)), committer.now());
    let noted =
        committer.commit(RuledFolder::shard(), vec![RuledFolder::key(folder)], move |draft| {
            draft.idempotent();
            let row = draft.bytes(&RuledFolder::key(folder))?.and_then(|row| decode(row).ok());
            let row = RuledFolder { after: None, next: None, ..row.unwrap_or_default() };
            put(draft, folder, row, &job, now)
        });
    committer.note_progress();
    Ok(noted.await?)
}

pub(super) async fn get(committer: &Committer, folder: Uuid) -> Result<Option<RuledFolder>> {
    let row =
        committer.store.row(RuledFolder::shard(), RuledFolder::key(folder), ReadLevel::Serial);
    row.await?.map(|row| decode(&row)).transpose()
}

/// Replaces a row and says when it is due, or removes it, unless it has changed since it was `seen`.
pub(super) async fn replace(
    committer: &Arc<Committer>,
    folder: Uuid,
    seen: RuledFolder,
    next: Option<(RuledFolder, Millis)>,
) -> Result<()> {
    let (key, job) = (RuledFolder::key(folder), committer.new_job(Task::ApplyRules(folder)));
    let replaced = committer.commit(RuledFolder::shard(), vec![key.clone()], move |draft| {
        draft.idempotent();
        draft.skip_fsync();
        match next.clone() {
            _ if draft.get(&key)?.as_ref() != Some(&seen) => {}
            Some((row, due)) => put(draft, folder, row, &job, due)?,
            None => draft.remove(key.clone()),
        }
        Ok(())
    });
    Ok(replaced.await?)
}

pub(super) fn folders(committer: &Committer) -> impl Stream<Item = Result<Uuid>> + use<> {
    let rows = committer.store.rows(Scan::new(RuledFolder::shard(), Section::Rules, PAGE));
    rows.try_filter_map(|(name, _)| ready(Ok(name.parse().ok())))
}

/// The row's earlier job goes.
fn put(
    draft: &mut Draft,
    folder: Uuid,
    row: RuledFolder,
    job: &Job,
    due: Millis,
) -> Result<(), Abort> {
    draft.remove_if_present(Section::Work.key(&row.job))?;
    let key = job.key(due);
    draft.put(RuledFolder::key(folder), &RuledFolder { job: key.name.clone(), ..row });
    draft.upsert(key, job)
}
