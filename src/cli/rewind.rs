//! `cassdav rewind`.

use std::{
    io::{self, Write},
    time::SystemTime,
};

use super::{Outcome, exit_code, progress_bar, remote::SignIn, signals::Signals};
use crate::{
    api::time::parse_rfc3339,
    tools::rewind::{self, Job},
};

#[derive(clap::Args)]
#[group(skip)]
pub(super) struct RewindArgs {
    /// A folder on a server, such as https://files.example.org/team/
    url: String,
    /// A time such as 2030-03-05T08:00:00Z, or how long ago, such as 2h
    #[arg(long, value_name = "TIME", value_parser = moment)]
    to: SystemTime,
    /// Only count what it would change
    #[arg(long)]
    dry_run: bool,
    #[command(flatten)]
    sign_in: SignIn,
}

fn moment(text: &str) -> Result<SystemTime, &'static str> {
    let ago = || SystemTime::now().checked_sub(humantime::parse_duration(text).ok()?);
    let time = parse_rfc3339(text).or_else(ago).filter(|time| *time >= SystemTime::UNIX_EPOCH);
    time.ok_or("give a time such as 2030-03-05T08:00:00Z, or a span such as 2h")
}

fn counts(Job { restored, removed, missing, .. }: &Job) -> String {
    format!("restored: {restored}, removed: {removed}, missing: {missing}")
}

pub(super) async fn run(RewindArgs { url, to, dry_run, sign_in }: RewindArgs) -> Outcome {
    let (server, mut signals) = (sign_in.server(&url)?, Signals::catch()?);
    let progress = progress_bar("{spinner} {msg} {elapsed}")?;
    let ending = tokio::select! {
        job = rewind::run(&server, to, dry_run, |job| progress.set_message(counts(job))) => Some(job),
        () = signals.next() => None,
    };
    progress.finish_and_clear();
    let job = ending.ok_or("no longer watching; the server goes on with the rewind")??;
    let mut out = io::stdout().lock();
    job.misses.iter().try_for_each(|miss| writeln!(out, "{:?}: {}", miss.path, miss.detail))?;
    if job.missing > job.misses.len() as u64 && !dry_run {
        writeln!(out, "the server's log names the others that are missing")?;
    }
    writeln!(out, "{}", counts(&job))?;
    match &job.error {
        Some(error) => return Err(format!("the rewind failed: {error}").into()),
        None if dry_run => writeln!(out, "nothing was changed")?,
        None => writeln!(out, "to undo this, rewind to {}", job.began)?,
    }
    Ok(exit_code(job.missing == 0))
}
