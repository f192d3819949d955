//! What an operation on a folder needs to know beyond its inode, whose report comes late.

use std::sync::Arc;

use uuid::Uuid;

use super::Ops;
use crate::{
    Conditions, Path, Result,
    engine::{
        totals::{Reach, Survey},
        tree::Preconditions,
    },
    format::{Inode, Report, unless_damaged},
};

/// A folder with more below it is not surveyed for a quota, or a move's cost would have no bound.
const MAX_SURVEYED_FOR_QUOTA: u64 = 64;

pub(super) async fn survey(ops: &Ops, folder: Uuid, reach: Reach) -> Result<Report> {
    Box::pin(async { Survey::begin(&ops.pusher, &ops.lister, folder, reach).await?.finish().await })
        .await
}

/// For an operation on one path that may be a folder's.
pub(super) async fn preconditions(
    ops: &Ops,
    conditions: &Arc<Conditions>,
    path: &Path,
    takes_it_away: bool,
) -> Result<Preconditions> {
    let mut checks = ops.preconditions(conditions, path).await?;
    if checks.needs_report_of(path)
        && let Some((_, Some(inode))) = ops.resolver.lookup(path).await?
    {
        add_report(ops, &mut checks, path, &inode, takes_it_away).await?;
    }
    Ok(checks)
}

/// An ETag lets a folder be taken away only if it covers every change that was acknowledged below.
pub(super) async fn add_report(
    ops: &Ops,
    checks: &mut Preconditions,
    path: &Path,
    inode: &Inode,
    takes_it_away: bool,
) -> Result<()> {
    let report = match inode.is_directory() {
        true if takes_it_away && checks.names_etag_of(path) => {
            Some(survey(ops, inode.id, Reach::All).await?)
        }
        true => unless_damaged(Box::pin(ops.resolver.report(inode.id)).await)?,
        false => None,
    };
    report.into_iter().for_each(|report| checks.add_report(inode.id, report));
    Ok(())
}

/// Brings the totals of a folder up to date, for a quota that is about to count them.
pub(super) async fn recount(ops: &Ops, folder: Uuid) -> Result<Report> {
    ops.pusher.wait_for_flush().await;
    let report = survey(ops, folder, Reach::Uncounted).await?;
    match report.tree.directories {
        1..=MAX_SURVEYED_FOR_QUOTA => survey(ops, folder, Reach::All).await,
        _ => Ok(report),
    }
}
