//! `cassdav mirror`.

use std::{
    io::{self, Write},
    path::PathBuf,
    sync::Arc,
};

use indicatif::{ProgressBar, ProgressStyle};

use super::{
    Outcome, exit_code,
    remote::{SignIn, folder_url},
    signals::Signals,
};
use crate::tools::mirror::{self, Counters};

#[derive(clap::Args)]
#[group(skip)]
pub(super) struct MirrorArgs {
    /// A folder on a server, such as https://files.example.org/scripts/
    url: String,
    /// The local folder, which is made if need be
    dir: PathBuf,
    /// Exit once the folder is up to date, with 0 only if every path is
    #[arg(long)]
    once: bool,
    /// Begin with a full pass, which also restores what was changed or removed locally
    #[arg(long)]
    full: bool,
    /// How many files to fetch at once
    #[arg(long, value_name = "N", default_value_t = 16, value_parser = clap::value_parser!(u8).range(1..=64))]
    parallel: u8,
    #[command(flatten)]
    sign_in: SignIn,
}

pub(super) async fn run(args: MirrorArgs) -> Outcome {
    let MirrorArgs { url, dir: folder, once, full, parallel, sign_in } = args;
    let (url, credentials) = (folder_url(&url)?, sign_in.credentials()?);
    let mut signals = Signals::catch()?;
    // It draws only on a terminal.
    let style = ProgressStyle::with_template("fetching {wide_bar} {pos}/{len} {elapsed}")?;
    let progress = ProgressBar::new(0).with_style(style);
    let counters = Arc::new(Counters::new(progress.clone()));
    let args = mirror::Options { url, folder, credentials, once, full, parallel: parallel.into() };
    let outcome = tokio::select! {
        outcome = mirror::run(args, counters.clone()) => outcome.map(|()| counters.failures() == 0),
        () = signals.next() => Ok(!once),
    };
    progress.finish_and_clear();
    writeln!(io::stdout(), "{counters}")?;
    Ok(exit_code(outcome?))
}
