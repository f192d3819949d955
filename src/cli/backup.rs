//! `cassdav backup` and `cassdav restore`.

use std::{
    io::{self, Write},
    path::{Path, PathBuf},
    sync::atomic::{AtomicU64, Ordering::Relaxed},
    time::Duration,
};

use indicatif::ProgressBar;

use super::{Outcome, exit_code, progress_bar, remote::SignIn, signals::Signals};
use crate::{
    StoreConfig,
    tools::backup::{self, Repository},
};

#[derive(clap::Args)]
#[command(allow_missing_positional = true)]
#[group(skip)]
pub(super) struct BackupArgs {
    /// The server, such as https://files.example.org/. The next three flags need none, and add no backup
    #[arg(required_unless_present_any = ["list", "verify", "prune"])]
    url: Option<String>,
    /// The folder that holds the backups, which is made if need be
    dir: PathBuf,
    /// List the backups in DIR
    #[arg(long)]
    list: bool,
    /// Read all of DIR, and name each file that a backup cannot give
    #[arg(long)]
    verify: bool,
    /// Remove the backups that are older than this, such as 30d, but never the newest
    #[arg(long, value_name = "SPAN", value_parser = humantime::parse_duration)]
    prune: Option<Duration>,
    #[command(flatten)]
    sign_in: SignIn,
}

#[derive(clap::Args)]
#[group(skip)]
pub(super) struct RestoreArgs {
    /// The folder that holds the backups
    dir: PathBuf,
    /// One that `backup --list` shows. By default, the newest
    #[arg(long, value_name = "ID")]
    backup: Option<String>,
    #[command(flatten)]
    store: StoreConfig,
}

/// Prints each as it is found.
struct Problems {
    progress: ProgressBar,
    count: AtomicU64,
}

impl Problems {
    fn beside(template: &str) -> Result<Self, Box<dyn std::error::Error>> {
        Ok(Self { progress: progress_bar(template)?, count: AtomicU64::new(0) })
    }

    fn report(&self, line: String) {
        self.count.fetch_add(1, Relaxed);
        self.progress.suspend(|| _ = writeln!(io::stdout(), "{line}"));
    }

    /// Prints the verdict, and says whether all is well.
    fn conclude(&self, subject: &str) -> io::Result<bool> {
        let count = self.count.load(Relaxed);
        match count {
            0 => writeln!(io::stdout(), "{subject} is whole")?,
            _ => writeln!(io::stdout(), "{subject} is incomplete; problems: {count}")?,
        }
        Ok(count == 0)
    }
}

pub(super) async fn run(
    BackupArgs { url, dir, list, verify, prune, sign_in }: BackupArgs,
) -> Outcome {
    let Some(url) = url.filter(|_| !list && !verify && prune.is_none()) else {
        return upkeep(&dir, list, verify, prune);
    };
    let (server, mut signals) = (sign_in.server(&url)?, Signals::catch()?);
    let (repository, problems) = (
        Repository::for_adding(&dir)?,
        Problems::beside("{spinner} {pos} files, {msg} {elapsed}")?,
    );
    let report = |line| problems.report(line);
    let added =
        backup::back_up(&server, &repository, &problems.progress, &report, signals.next()).await;
    problems.progress.finish_and_clear();
    let added = added?;
    let (counts, files, bytes) = (added.counts, added.fetched_files, added.fetched_bytes);
    writeln!(io::stdout(), "{counts}, files fetched: {files}, bytes fetched: {bytes}")?;
    Ok(exit_code(problems.conclude(&format!("backup {}", added.id))?))
}

fn upkeep(dir: &Path, list: bool, verify: bool, prune: Option<Duration>) -> Outcome {
    let repository = Repository::open(dir, prune.is_some())?;
    if verify {
        let problems = Problems::beside("verifying {wide_bar} {pos}/{len} {elapsed}, {eta} left")?;
        let verified =
            backup::verify(&repository, &problems.progress, &|line| problems.report(line));
        problems.progress.finish_and_clear();
        writeln!(io::stdout(), "backups: {}", verified?)?;
        // An older backup may have what is missing, so nothing is pruned.
        if !problems.conclude(&dir.display().to_string())? {
            return Ok(exit_code(false));
        }
    }
    if let Some(span) = prune {
        let (backups, bytes) = backup::prune(&repository, span)?;
        writeln!(io::stdout(), "backups removed: {backups}, bytes freed: {bytes}")?;
    }
    for (id, counts) in if list { backup::list(&repository)? } else { Vec::new() } {
        writeln!(
            io::stdout(),
            "{id} {}",
            counts.map_or("damaged".to_owned(), |counts| counts.to_string())
        )?;
    }
    Ok(exit_code(true))
}

pub(super) async fn restore(RestoreArgs { dir, backup, store }: RestoreArgs) -> Outcome {
    let (repository, mut signals) = (Repository::open(&dir, false)?, Signals::catch()?);
    let problems = Problems::beside("{msg} {wide_bar} {pos}/{len} {elapsed}, {eta} left")?;
    let report = |line| problems.report(line);
    let ending = signals
        .interruptible(backup::restore(&repository, backup, &store, &problems.progress, &report))
        .await;
    problems.progress.finish_and_clear();
    let (id, counts) = ending?;
    writeln!(io::stdout(), "{counts}")?;
    tracing::warn!(
        "users, passwords, tokens and links are as they were at the backup; end again what was ended since"
    );
    Ok(exit_code(problems.conclude(&format!("the restore of backup {id}"))?))
}
