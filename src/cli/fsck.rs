//! `fsck`: checks a store, and prints what it found.

use std::{
    io::{self, Write},
    process::ExitCode,
};

use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};

use super::Outcome;
use crate::{
    StoreConfig,
    files::format::{Header, NAMESPACE, decode},
    fsck, store,
    store::Freshness,
};

#[derive(clap::Args)]
#[group(skip)]
pub(super) struct Options {
    #[command(flatten)]
    check: fsck::Options,
    /// Print the report as JSON
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    store: StoreConfig,
}

pub(super) async fn run(options: Options) -> Outcome {
    let store = store::open(&options.store).await?;
    // A mistyped URL opens a new store, which must not pass for a clean one.
    let namespace = store.read(NAMESPACE, &[], Freshness::Settled).await?;
    let namespace = namespace.ok_or("this store holds no file system; check --store")?;
    // Damage to this header is for the check to report.
    decode::<Header>(&namespace.header).unwrap_or_default().namespace.require_whole()?;
    // It draws only on a terminal.
    let progress = ProgressBar::no_length()
        .with_style(ProgressStyle::with_template("{msg} {wide_bar} {pos}/{len} {elapsed}")?)
        .with_finish(ProgressFinish::AndClear);
    let report = fsck::check(store, options.check, &progress).await?;
    drop(progress);
    let text = if options.json { serde_json::to_string(&report)? } else { report.to_string() };
    writeln!(io::stdout(), "{text}")?;
    Ok(if report.clean { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}
