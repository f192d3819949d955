//! The command line.

mod accounts;
mod backup;
mod copy;
mod credentials;
mod fill_secret;
mod fsck;
mod import;
mod log_queue;
mod logging;
#[cfg(test)]
mod manual;
mod mirror;
mod network;
mod parse;
mod probe;
mod remote;
mod rewind;
mod serve;
mod settings;
mod signals;
mod source;

use std::{io::Write, process::ExitCode};

use clap::{CommandFactory, Parser, Subcommand};
use indicatif::{ProgressBar, ProgressStyle, style::TemplateError};

use self::settings::Grace;
use crate::{
    FileSystem, Settings, StoreConfig,
    store::{self, OpenMode},
    tools::store_copy::set_retired,
};

/// How a command ended. An error is logged as its last line.
type Outcome = Result<ExitCode, Box<dyn std::error::Error>>;

fn exit_code(success: bool) -> ExitCode {
    if success { ExitCode::SUCCESS } else { ExitCode::FAILURE }
}

/// It draws only on a terminal.
fn progress_bar(template: &str) -> Result<ProgressBar, TemplateError> {
    Ok(ProgressBar::no_length().with_style(ProgressStyle::with_template(template)?))
}

#[derive(Parser)]
#[command(version, about)]
struct Cli {
    #[command(subcommand)]
    command: Command,
    #[command(flatten)]
    logging: logging::LogArgs,
}

#[derive(Subcommand)]
enum Command {
    /// Run the server, making or upgrading the store first
    Serve(Box<serve::ServeArgs>),
    /// Make the store, or upgrade it to this release's format, and exit
    Migrate {
        /// Let servers use a store again that `copy --retire` has retired
        #[arg(long)]
        reinstate: bool,
        #[command(flatten)]
        store: StoreConfig,
    },
    /// Let servers use a keyspace again, once it is repaired after a change of its replication
    ConfirmRepair {
        #[command(flatten)]
        store: StoreConfig,
    },
    /// Finish all clean-up that is due, as `serve` does in the background
    Gc {
        #[command(flatten)]
        grace: Grace,
        #[command(flatten)]
        store: StoreConfig,
    },
    /// Check the store, and exit with 0 only if it is clean. For a folder, stop its server first
    Fsck(fsck::FsckArgs),
    /// Copy a whole store into a new one. Run it again to go on after an interruption
    Copy(Box<copy::CopyArgs>),
    /// Put a folder on a server back to a time, and exit with 0 only if all of it came back exactly
    Rewind(rewind::RewindArgs),
    /// Add a backup of a running server to a folder, or list, verify or prune those in it
    Backup(backup::BackupArgs),
    /// Fill a new store from a backup. Run it again to go on after an interruption
    Restore(Box<backup::RestoreArgs>),
    /// Import the files of a keyspace in the classic four-table layout, which stays unchanged
    ImportClassic(Box<import::ImportArgs>),
    /// Print a script that lets a shell complete commands and flags
    Completions { shell: clap_complete::Shell },
    /// Keep a local folder equal to a folder on a server
    Mirror(mirror::MirrorArgs),
    /// Manage the users of a server
    #[command(subcommand)]
    Users(accounts::UsersCommand),
    /// Manage the groups of a server
    #[command(subcommand)]
    Groups(accounts::GroupsCommand),
    /// Read a password from the terminal or standard input, and print its hash for the users file
    HashPassword,
    /// Check a users file, and exit with 0 only if a server would take it
    CheckUsers {
        /// The users file
        #[arg(env = "CASSDAV_USERS")]
        file: std::path::PathBuf,
    },
    /// Print a new bearer token, and on a second line its hash for the users file
    NewToken,
    /// Ask a server whether it is ready, and exit with 0 only if it is
    Probe(probe::ProbeArgs),
    /// Give a Kubernetes Secret a random password, unless it has one. For the Helm chart
    #[command(hide = true)]
    FillSecret(fill_secret::FillSecretArgs),
}

/// Runs the `cassdav` command with the process's arguments.
pub fn main() -> ExitCode {
    let cli = Cli::parse();
    let _log = cli.logging.install();
    run(cli.command).unwrap_or_else(|error| {
        tracing::error!("{error}");
        ExitCode::FAILURE
    })
}

/// Returns only once the runtime is gone, and with it every task that holds the store.
fn run(command: Command) -> Outcome {
    if !matches!(command, Command::Mirror(_)) {
        // For backups, and the embedded store, whose database takes no mode for the files that it makes.
        rustix::process::umask(rustix::fs::Mode::from_raw_mode(0o077));
    }
    let mut runtime = tokio::runtime::Builder::new_multi_thread();
    if matches!(command, Command::Serve(_)) {
        runtime.max_blocking_threads(serve::blocking_threads());
    }
    runtime.enable_all().build()?.block_on(async {
        match command {
            Command::Serve(args) => serve::run(*args).await,
            Command::Migrate { reinstate, store } => migrate(&store, reinstate).await,
            Command::ConfirmRepair { store } => confirm_repair(&store).await,
            Command::Gc { grace, store } => collect_garbage(&store, grace).await,
            Command::Users(command) => accounts::users(command).await,
            Command::Groups(command) => accounts::groups(command).await,
            Command::HashPassword => credentials::hash_password().await,
            Command::CheckUsers { file } => credentials::check_users(file).await,
            Command::NewToken => credentials::new_token(),
            Command::Fsck(args) => fsck::run(args).await,
            Command::Copy(args) => copy::run(*args).await,
            Command::Rewind(args) => rewind::run(args).await,
            Command::Backup(args) => backup::run(args).await,
            Command::Restore(args) => backup::restore(*args).await,
            Command::ImportClassic(args) => import::run(*args).await,
            Command::Completions { shell } => print_completions(shell),
            Command::Mirror(args) => mirror::run(args).await,
            Command::Probe(args) => probe::run(args).await,
            Command::FillSecret(args) => fill_secret::run(args).await,
        }
    })
}

async fn migrate(store: &StoreConfig, reinstate: bool) -> Outcome {
    if reinstate {
        set_retired(store::open(store, OpenMode::Change).await?, false).await?;
    }
    FileSystem::connect(store, Settings::default()).await?.close().await;
    tracing::info!("the schema is up to date");
    Ok(ExitCode::SUCCESS)
}

async fn confirm_repair(store: &StoreConfig) -> Outcome {
    let replication = store::confirm_repair(store).await?;
    tracing::info!(replication, "the keyspace is recorded as repaired");
    Ok(ExitCode::SUCCESS)
}

async fn collect_garbage(store: &StoreConfig, Grace { grace }: Grace) -> Outcome {
    let settings = Settings { grace, ..Settings::default() };
    let files = FileSystem::connect_to(OpenMode::Change, store, settings).await?;
    let jobs = files.collect_garbage().await;
    files.close().await;
    let jobs = jobs?;
    tracing::info!(jobs, "clean-up is done");
    Ok(ExitCode::SUCCESS)
}

fn print_completions(shell: clap_complete::Shell) -> Outcome {
    // The generator panics if it cannot write, as to a closed pipe.
    let mut script = Vec::new();
    clap_complete::generate(shell, &mut Cli::command(), "cassdav", &mut script);
    std::io::stdout().write_all(&script)?;
    Ok(ExitCode::SUCCESS)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_flag_of_serve_has_its_variable() {
        let mut cli = Cli::command();
        cli.build();
        let serve = cli.find_subcommand("serve").unwrap();
        for flag in serve.get_arguments().filter(|flag| flag.get_id() != "help") {
            let name = flag.get_long().unwrap().to_uppercase().replace('-', "_");
            assert_eq!(flag.get_env(), Some(format!("CASSDAV_{name}").as_ref()));
        }
    }
}
