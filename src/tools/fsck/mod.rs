//! Checks a store against the file system's invariants, and repairs it.
//!
//! It shares only the stored types with the code that it checks. Servers may be writing meanwhile,
//! so what looks wrong is a problem only once a second look has ruled out work in progress.

mod content;
mod finding;
mod ownership;
mod partition_check;
mod pushes;
mod repair;
mod report;
mod store_check;
#[cfg(test)]
mod tests;

use std::sync::Arc;

use indicatif::ProgressBar;

pub(crate) use self::report::Report;
use self::{
    report::{Kind, Problem},
    store_check::StoreCheck,
};
use crate::{
    Error, Result,
    format::{Header, NAMESPACE, decode},
    store::{ReadLevel, Store},
    tools::common::Reader,
};

/// One repair can uncover the next, as when a damaged row turns out to have held a folder.
const MAX_REPAIR_PASSES: usize = 100;

#[derive(Clone, Copy, Debug, Default, clap::Args)]
#[group(skip)]
pub(crate) struct Options {
    /// Also read every chunk, and compare each file's SHA-256
    #[arg(long)]
    pub content: bool,
    /// Mend what can be mended, and link what nothing refers to under /lost+found
    #[arg(long)]
    pub repair: bool,
}

/// A store whose making was interrupted must not pass for a clean one.
pub(crate) async fn require_file_system(store: &dyn Store) -> Result<()> {
    if store.damage().is_some() {
        return Ok(());
    }
    let namespace = store
        .read(NAMESPACE, &[], ReadLevel::Serial)
        .await?
        .ok_or_else(|| Error::configuration("this store holds no file system; check --store"))?;
    // Damage to this header is for the check to report.
    decode::<Header>(&namespace.header).unwrap_or_default().namespace.require_whole()
}

/// Spawns no task, and takes all its time from tokio. An error means that the check did not finish.
pub(crate) async fn check(
    store: Arc<dyn Store>,
    options: Options,
    progress: &ProgressBar,
) -> Result<Report> {
    let reader = Reader::new(store);
    let damage = reader.store.direct().damage();
    let (mut problems, mut repaired) = (Vec::new(), Vec::new());
    if let Some(damage) = damage {
        let list = if options.repair { &mut repaired } else { &mut problems };
        let detail = damage.detail.clone();
        list.push(Problem { kind: Kind::DamagedJournal, path: None, detail });
        if options.repair && damage.lost_writes {
            repair::lost_writes::prepare(&reader).await?;
        }
    }
    for _ in 0..if options.repair { MAX_REPAIR_PASSES } else { 0 } {
        let checked = StoreCheck::run(&reader, false, progress).await?;
        let fixed = repair::apply(&reader, &checked.findings.listed).await?;
        if fixed.is_empty() {
            break;
        }
        repaired.extend(fixed.into_iter().map(|finding| checked.describe(finding)));
    }
    if options.repair && damage.is_some() {
        reader.store.direct().finish_repair().await?;
    }
    let checked = StoreCheck::run(&reader, options.content, progress).await?;
    let describe = |findings: &[_]| Vec::from_iter(findings.iter().map(|it| checked.describe(it)));
    problems.extend(describe(&checked.findings.listed));
    Ok(Report {
        clean: problems.is_empty() && checked.doubts.is_empty(),
        problems,
        unlisted_problems: checked.findings.unlisted,
        doubts: describe(&checked.doubts),
        repaired,
        counts: checked.counts,
    })
}
