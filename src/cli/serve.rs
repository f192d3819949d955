//! `cassdav serve`.

use std::{io, process::ExitCode, sync::Arc, time::Duration};

use tokio::{
    net::TcpListener,
    signal::unix::{Signal, SignalKind, signal},
    sync::{SetOnce, oneshot},
};

use super::{Outcome, settings};
use crate::{
    FileSystem, StoreConfig, access,
    http::BasePath,
    server::{self, Site},
};

#[derive(clap::Args)]
#[group(skip)]
pub(super) struct Options {
    /// Where to listen; port 0 takes a free one, which the log names
    #[arg(
        long,
        env = "CASSDAV_LISTEN",
        value_name = "HOST:PORT",
        default_value = "127.0.0.1:8080"
    )]
    listen: String,
    /// The path of the root folder's URL, for a server that shares its host name
    #[arg(long, env = "CASSDAV_BASE_PATH", value_name = "PATH", default_value = "/")]
    base_path: BasePath,
    /// How long running requests may go on after SIGTERM or SIGINT
    #[arg(
        long,
        env = "CASSDAV_SHUTDOWN_TIMEOUT",
        value_name = "TIME",
        default_value = "25s",
        value_parser = settings::at_most("1d")
    )]
    shutdown_timeout: Duration,
    #[command(flatten)]
    settings: settings::Options,
    #[command(flatten)]
    users: access::Options,
    #[command(flatten)]
    store: StoreConfig,
}

pub(super) async fn run(options: Options) -> Outcome {
    let Options { listen, base_path: base, shutdown_timeout, settings, users, store } = options;
    let mut signals = Signals::catch()?;
    let access = users.load().await?;
    let listener = TcpListener::bind(&listen).await.map_err(|error| {
        format!("cannot listen on {listen:?}: {error}; give --listen another HOST:PORT")
    })?;
    let address = listener.local_addr()?;
    tracing::info!(%address, "listening");
    let url = format!("http://{address}{}", base.root_href());
    let site = Arc::new(Site { base, access, files: SetOnce::new() });
    let (stop_accepting, stopped) = oneshot::channel::<()>();
    let stopped = async { _ = stopped.await };
    let accepting = tokio::spawn(server::accept(listener, server::router(site.clone()), stopped));

    let files = tokio::select! {
        files = FileSystem::connect(&store, settings.into()) => files?,
        () = signals.next() => {
            tracing::info!("stopped before the store was open");
            return Ok(ExitCode::SUCCESS);
        }
    };
    _ = site.files.set(Arc::new(files.clone()));
    let sweeper = tokio::spawn({
        let files = files.clone();
        async move { files.sweep_forever().await }
    });
    tracing::info!(%url, "ready");

    signals.next().await;
    drop(stop_accepting);
    let connections = accepting.await?;
    tracing::info!("stopping once running requests finish; a second signal breaks them off");
    sweeper.abort();
    let give_up = async { _ = tokio::time::timeout(shutdown_timeout, signals.next()).await };
    connections.close(give_up).await;
    files.close().await;
    tracing::info!("stopped");
    Ok(ExitCode::SUCCESS)
}

/// The two ways to ask the server to stop.
struct Signals {
    terminate: Signal,
    interrupt: Signal,
}

impl Signals {
    fn catch() -> io::Result<Self> {
        let terminate = signal(SignalKind::terminate())?;
        Ok(Self { terminate, interrupt: signal(SignalKind::interrupt())? })
    }

    async fn next(&mut self) {
        tokio::select! {
            _ = self.terminate.recv() => {}
            _ = self.interrupt.recv() => {}
        }
    }
}
