//! Which files need some content. References are a set of ids, not a count, so repeating a step is harmless.

use std::{mem, sync::Arc, time::Duration};

use futures_util::{FutureExt, StreamExt, TryStreamExt, future::BoxFuture, stream};
use tokio::time::sleep;
use tokio_util::task::AbortOnDropHandle;
use uuid::Uuid;

use super::commit::{Abort, Committer, Draft, unless_missing};
use crate::{
    Result,
    env::{Millis, Safeguard},
    format::{ContentRecord, JoinedPart, Reference, ReferenceState, Task},
};

/// How much of a chain of appends one job frees before it files another.
const MAX_FREED_AT_ONCE: usize = 128;
const PARTS_AT_ONCE: usize = 8;
const ERASURES_PER_JOB: usize = 256;
/// Outlasts a store fault that is retried, however short the grace period is.
const MIN_DOWNLOAD_LEASE: Millis = 20_000;
/// No sweeper comes sooner, so most downloads need no lease even with no grace period.
const MIN_UNLEASED: Millis = 50;

/// Aborts with `Outdated` if the content has died since its file was looked up.
pub(crate) async fn acquire(committer: &Arc<Committer>, reference: Reference) -> Result<(), Abort> {
    let outcome = committer.commit(reference.content, vec![reference.key()], move |draft| {
        draft.idempotent();
        draft.skip_fsync();
        match (draft.get(&reference.key())?, &mut draft.header.record) {
            (Some(ReferenceState::Held), _) => {}
            (None, Some(record)) if record.holders > 0 => {
                record.holders += 1;
                draft.put(reference.key(), &ReferenceState::Held);
            }
            _ => return Err(Abort::Outdated),
        }
        Ok(())
    });
    outcome.await
}

/// Keeps content from being freed until the result is dropped. The grace period covers the start.
pub(crate) fn lease_for_download(
    committer: Arc<Committer>,
    content: Uuid,
) -> AbortOnDropHandle<()> {
    let span = committer.grace.max(MIN_DOWNLOAD_LEASE);
    AbortOnDropHandle::new(tokio::spawn(async move {
        sleep(Duration::from_millis(MIN_UNLEASED.max(committer.grace / 4))).await;
        loop {
            let renewal = committer.commit(content, Vec::new(), move |draft| {
                draft.idempotent();
                draft.skip_fsync();
                // One renewal serves all downloads of the same content.
                if draft.header.download_lease < draft.now + span * 7 / 8 {
                    draft.header.download_lease = draft.now + span;
                }
                Ok(())
            });
            let pause = match Box::pin(renewal).await {
                Ok(()) => span / 4,
                Err(Abort::PartitionMissing) => return,
                Err(_) => 1000,
            };
            sleep(Duration::from_millis(pause)).await;
        }
    }))
}

/// Gives up a reference that a file had, and frees the chunks that nothing else needs.
/// Returns their records, for [`erase_later`].
pub(crate) async fn release(
    committer: &Arc<Committer>,
    reference: Reference,
    spares_downloads: bool,
) -> Result<Vec<Uuid>> {
    free(committer, reference, false, spares_downloads).await
}

/// Gives up a reference that a copy may have taken, or may yet try to.
pub(crate) async fn revoke(committer: &Arc<Committer>, reference: Reference) -> Result<()> {
    erase_later(committer, free(committer, reference, true, true).await?).await
}

pub(crate) async fn erase_later(committer: &Arc<Committer>, records: Vec<Uuid>) -> Result<()> {
    // A record goes after its base's, so that a repeat finds its way to whatever is left.
    for some in records.rchunks(ERASURES_PER_JOB) {
        committer.file_job(Task::Erase(some.to_vec()), committer.now()).await?;
    }
    Ok(())
}

async fn free(
    committer: &Arc<Committer>,
    reference: Reference,
    revokes: bool,
    spares_downloads: bool,
) -> Result<Vec<Uuid>> {
    let mut dead = Vec::new();
    let mut next = Some((reference, revokes));
    while let Some((reference, revokes)) = next.take() {
        if dead.len() >= MAX_FREED_AT_ONCE {
            committer.file_job(Task::Release(reference), committer.now()).await?;
            committer.note_progress();
            break;
        }
        let removal = committer.commit(reference.content, vec![reference.key()], move |draft| {
            remove(draft, reference, revokes)
        });
        let Some((record, leased_until)) = unless_missing(removal.await)?.flatten() else { break };
        if spares_downloads && leased_until > committer.now() {
            committer.file_job(Task::Release(reference), leased_until).await?;
            break;
        }
        if let Some(own) = record.own_extent() {
            committer.store.erase_extent(reference.content, own.chunks()).await?;
        }
        next = record.base.map(|base| (base, false));
        dead.push(reference.content);
        dead.extend(free_parts(committer, record.parts, spares_downloads).await?);
    }
    Ok(dead)
}

fn free_parts(
    committer: &Arc<Committer>,
    parts: Vec<JoinedPart>,
    spares_downloads: bool,
) -> BoxFuture<'_, Result<Vec<Uuid>>> {
    let one = move |part: JoinedPart| free(committer, part.reference, false, spares_downloads);
    stream::iter(parts).map(one).buffered(PARTS_AT_ONCE).try_concat().boxed()
}

/// Returns the content's record if it is dead, with the end of its downloads' lease.
fn remove(
    draft: &mut Draft,
    reference: Reference,
    revokes: bool,
) -> Result<Option<(ContentRecord, Millis)>, Abort> {
    draft.idempotent();
    let row_held = draft.get(&reference.key())? == Some(ReferenceState::Held);
    if revokes {
        draft.put(reference.key(), &ReferenceState::Revoked);
    } else if row_held {
        draft.remove(reference.key());
    }
    let Some(record) = &mut draft.header.record else { return Ok(None) };
    let first_held = reference.id == reference.content && mem::take(&mut record.first_held);
    if row_held || first_held {
        record.holders = record.holders.saturating_sub(1);
    }
    Ok((record.holders == 0 || !Safeguard::Reference.is_on(draft.env))
        .then(|| (record.clone(), draft.header.download_lease)))
}
