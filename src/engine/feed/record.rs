//! Events of changes whose own commits cannot carry them.

use std::sync::Arc;

use uuid::Uuid;

use crate::{
    Result,
    api::Event,
    engine::commit::{Abort, Committer, DirChanges, Draft},
    env::Millis,
    format::{ACCOUNTS, Task},
    store::Key,
};

/// By then its maker has seen to a job, or has died.
const JOB_DELAY: Millis = 10_000;

/// Commits a change to a shard. If that writes anything, a job in the same commit sees to the event.
pub(crate) async fn commit_to_shard(
    committer: &Arc<Committer>,
    shard: Uuid,
    mut keys: Vec<Key>,
    event: Option<Event>,
    change: impl Fn(&mut Draft) -> Result<(), Abort> + Send + 'static,
) -> Result<()> {
    let event = event.map(|event| committer.identify(event));
    let job = event.clone().map(|event| committer.new_job(Task::Record(Box::new(event))));
    let key = job.as_ref().map(|job| job.key(committer.now() + JOB_DELAY));
    keys.extend(key.clone());
    let filing = key.clone().zip(job);
    let filed = committer.commit(shard, keys, move |draft| {
        draft.idempotent();
        change(draft)?;
        let Some((key, job)) = &filing else { return Ok(false) };
        if draft.has_writes() {
            draft.put(key.clone(), job);
        }
        Ok(draft.bytes(key)?.is_some())
    });
    if let (true, Some((event, key))) = (filed.await?, event.zip(key))
        && record(committer, event).await.is_ok()
    {
        let finish = committer.commit(shard, vec![key.clone()], move |draft| {
            draft.idempotent();
            draft.skip_fsync();
            draft.remove_if_present(key.clone())
        });
        _ = finish.await;
    }
    Ok(())
}

/// In a commit of its own.
pub(crate) async fn record(committer: &Arc<Committer>, event: Event) -> Result<()> {
    let recorded = committer.seed_and_commit(ACCOUNTS, move |draft| {
        draft.bump_version();
        draft.record(event.clone());
        Ok(())
    });
    recorded.await.map(drop)
}

/// With no commit, and so with nothing to rescue it.
pub(crate) fn note(committer: &Committer, event: Event) {
    let events = vec![committer.identify(event)];
    committer.outbox.add(ACCOUNTS, DirChanges { events, ..DirChanges::default() });
}
