//! Deciding when a directory that has lost its owner may be purged.

use uuid::Uuid;

use crate::{
    Result,
    api::Scope,
    engine::{
        ops::backups,
        past::Places,
        sweep::{damage::report_damage, pass::Pass},
        tree::{edit, history},
        txn::claims,
    },
    format::{NAMESPACE, Task},
};

/// How often a directory that waits looks whether its former places have been purged.
const RECHECK: u64 = 3_600_000;

/// Purges a directory that has lost its owner, once the past of the places where it was can do
/// without it. A user's purge has a scope, whose past need not wait.
pub(in crate::engine::sweep) async fn release_directory(
    pass: &Pass<'_>,
    directory: Uuid,
    scope: Option<Scope>,
) -> Result<()> {
    let (committer, ops) = (pass.committer, &pass.sweeper.ops);
    let (places, now) = (Places::new(&committer.reader), committer.now());
    let mut due = 0;
    if scope.as_ref().is_none_or(|scope| !scope.is_everywhere()) {
        // A move records the place that was left only after it is decided.
        report_damage(NAMESPACE, claims::conclude_decided(committer, NAMESPACE).await)?;
        due = places.shield(directory, scope.as_ref(), now).await?.expires.min(now + RECHECK);
    }
    if scope.is_none() && due <= now {
        report_damage(NAMESPACE, backups::drop_lapsed_pins(ops).await)?;
        due = if places.is_pinned(directory).await? { now + history::PINNED_RECHECK } else { 0 };
    }
    match due > now {
        true => committer.file_job(Task::ReleaseDirectory(directory), due).await.map(drop),
        false => edit::schedule_purge(committer, directory, scope).await,
    }
}
