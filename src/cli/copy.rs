//! `cassdav copy`.

use std::{
    io::{self, Write},
    process::ExitCode,
};

use super::{Outcome, progress_bar, signals::Signals, source};
use crate::{
    CassandraConfig, Error, StoreConfig,
    store::{self, OpenMode},
    tools::store_copy::{Copier, Ending, Source, set_retired},
};

#[derive(clap::Args)]
#[group(skip)]
pub(super) struct CopyArgs {
    /// The store to read: a folder, `file:///folder`, or `cassandra://host[:port][,host...]/keyspace`
    from: String,
    /// The store to make. Nothing can use it until the copy is whole
    to: String,
    /// Leave the copy unfinished, so that FROM can stay in use and a later run copies only what changed
    #[arg(long)]
    no_finish: bool,
    /// Once the copy is whole, make every server refuse FROM. For a move, and not for a backup
    #[arg(long, conflicts_with = "no_finish")]
    retire: bool,
    #[command(flatten)]
    cassandra: CassandraConfig,
    #[command(flatten)]
    source: source::SourceArgs,
}

pub(super) async fn run(args: CopyArgs) -> Outcome {
    let to = StoreConfig { url: args.to, cassandra: args.cassandra };
    let from = args.source.config(args.from, &to);
    let side = |name| move |error: Error| format!("{name}: {error}");
    if !store::exists(&from).await.map_err(side("FROM"))? {
        return Err("FROM is no cassdav store; for a classic keyspace, use import-classic".into());
    }
    let mode = if args.retire { OpenMode::Change } else { OpenMode::Inspect };
    let original = store::open(&from, mode).await.map_err(side("FROM"))?;
    let source = Source::check(original.clone()).await.map_err(side("FROM"))?;
    if !args.no_finish {
        // It is asked again at the end, which may be hours away.
        source.require_unused().await?;
    }
    let target = store::open(&to, OpenMode::Fill).await.map_err(side("TO"))?;

    let mut signals = Signals::catch()?;
    let progress = progress_bar("{msg} {wide_bar} {percent}% {elapsed}, {eta} left")?;
    let copier = Copier::begin(source, target, progress.clone()).await?;
    let ending = signals.interruptible(copier.run(!args.no_finish)).await;
    progress.finish_and_clear();
    let verdict = match ending {
        Ok(Ending::Whole) => "the copy is whole",
        Ok(Ending::FinishedEarlier) => "the copy was finished earlier, and FROM has not changed",
        Ok(Ending::LeftOpen) => "the copy is unfinished; run it without --no-finish to finish it",
        Err(_) => "the copy was not finished",
    };
    writeln!(io::stdout(), "{}", copier.summary())?;
    if let Ok(Ending::Whole | Ending::FinishedEarlier) = ending {
        let source_note = if args.retire {
            let unretired = |error| format!("{verdict}, but FROM is not retired: {error}");
            set_retired(original, true).await.map_err(unretired)?;
            "FROM is retired, and no server will use it"
        } else {
            "what is written to FROM from now on is not in the copy; if you are moving, give --retire"
        };
        writeln!(io::stdout(), "{source_note}")?;
    }
    writeln!(io::stdout(), "{verdict}")?;
    ending?;
    Ok(ExitCode::SUCCESS)
}
