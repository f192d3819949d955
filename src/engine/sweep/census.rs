//! Giving the folders of a store of format 1 their totals.

use super::pass::Pass;
use crate::{
    Result,
    engine::totals::{Reach, Survey},
    format::{ROOT, unless_damaged},
};

/// Goes once through what is not counted yet. `true` if nothing is left, which a folder that moves
/// behind its back can prevent.
pub(super) async fn run(pass: &Pass<'_>) -> Result<bool> {
    let (ops, due) = (&pass.sweeper.ops, pass.committer.now());
    let count = async {
        let mut survey = Survey::begin(&ops.pusher, &ops.lister, ROOT, Reach::Uncounted).await?;
        while pass.step(due, survey.step()).await? {}
        survey.finish().await
    };
    Ok(unless_damaged(Box::pin(count).await)?.is_some_and(|report| !report.is_partial))
}
