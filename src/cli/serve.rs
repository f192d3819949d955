//! `cassdav serve`.

use std::{
    process::ExitCode,
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering::Relaxed},
    },
    time::Duration,
};

use tokio::{
    sync::SetOnce,
    time::{sleep, timeout},
};

use super::{Outcome, logging, network, parse::at_most, settings, signals::Signals};
use crate::{
    FileSystem, Settings, StoreConfig, auth,
    http::{
        common::{BasePath, UiFlags},
        server::{self, AppState, Listener, S3Settings},
    },
};

#[derive(clap::Args)]
#[group(skip)]
pub(super) struct ServeArgs {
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
    /// Also serve the files here, to Hadoop's clients
    #[arg(long, env = "CASSDAV_WEBHDFS_LISTEN", value_name = "HOST:PORT")]
    webhdfs_listen: Option<String>,
    /// Also serve the files here, to S3's clients
    #[arg(long, env = "CASSDAV_S3_LISTEN", value_name = "HOST:PORT")]
    s3_listen: Option<String>,
    /// With s3.example, the host photos.s3.example names the bucket photos
    #[arg(long, env = "CASSDAV_S3_DOMAIN", value_name = "NAME", value_parser = server::parse_host, requires = "s3_listen")]
    s3_domain: Option<String>,
    /// Also serve /-/metrics here, over plain HTTP and without credentials
    #[arg(long, env = "CASSDAV_METRICS_LISTEN", value_name = "HOST:PORT")]
    metrics_listen: Option<String>,
    /// How long to go on serving after SIGTERM or SIGINT, while /-/ready fails
    #[arg(
        long,
        env = "CASSDAV_DRAIN",
        value_name = "TIME",
        default_value = "0s",
        value_parser = at_most("1d")
    )]
    drain: Duration,
    /// How long running requests may go on after that
    #[arg(
        long,
        env = "CASSDAV_SHUTDOWN_TIMEOUT",
        value_name = "TIME",
        default_value = "25s",
        value_parser = at_most("1d")
    )]
    shutdown_timeout: Duration,
    #[command(flatten)]
    store: StoreConfig,
    #[command(flatten)]
    settings: settings::SettingsArgs,
    #[command(flatten)]
    users: auth::UserArgs,
    #[command(flatten)]
    network: network::NetworkArgs,
}

pub(super) async fn run(args: ServeArgs) -> Outcome {
    let ServeArgs { listen, base_path: base, metrics_listen, drain, shutdown_timeout, .. } = args;
    let ServeArgs { settings, users, network, store, .. } = args;
    let mut signals = Signals::catch()?;
    let (access, watcher) = users.load().await?;
    let listener = bind("--listen", &listen).await?;
    let address = listener.address()?;
    let webhdfs = bind_if_given("--webhdfs-listen", args.webhdfs_listen).await?;
    let s3 = bind_if_given("--s3-listen", args.s3_listen).await?;
    let s3_address = s3.as_ref().map(Listener::address).transpose()?;
    let webhdfs_address = webhdfs.as_ref().map(Listener::address).transpose()?;
    let (settings, memory) = settings.settings()?;
    let initial_flags = UiFlags {
        has_users: access.has_users(),
        keeps_history: !settings.keep.is_zero(),
        keeps_versions: !settings.keep.is_zero() && settings.keep_versions > 0,
    };
    let (files, draining) = (SetOnce::new(), AtomicBool::new(false));
    let state = Arc::new(AppState {
        base,
        access,
        initial_flags,
        files,
        open_error: <_>::default(),
        draining,
    });
    let addresses = [&[address], webhdfs_address.as_slice(), s3_address.as_slice()].concat();
    let exposure = network.exposure(&addresses);
    let server = network.server(&state.access, memory)?;
    let secure = server.tls.is_some();
    let scheme = if secure { "https" } else { "http" };
    let url = format!("{scheme}://{address}{}", state.base.root_href());
    let mut ports = vec![listener.with_protocol(server::main_protocol(state.clone()))];
    ports.extend(
        webhdfs.map(|it| it.with_protocol(server::webhdfs_protocol(state.clone(), secure))),
    );
    let of_s3 = S3Settings { domain: args.s3_domain, upload_expiry: settings.upload_expiry };
    ports.extend(s3.map(|it| {
        it.with_protocol(server::s3_protocol(state.clone(), server.origins.clone(), of_s3))
    }));
    let running = server.serve(ports);
    tracing::info!(%address, "listening");
    if let Some(address) = webhdfs_address {
        tracing::info!(%address, "serving WebHDFS");
    }
    if let Some(address) = s3_address {
        tracing::info!(%address, "serving S3");
    }
    let _metrics = match metrics_listen {
        Some(listen) => {
            let listener = bind("--metrics-listen", &listen).await?;
            tracing::info!(address = %listener.address()?, "serving metrics");
            Some(server::serve_metrics(listener, state.clone()))
        }
        None => None,
    };

    let opening = async {
        let files = open(&state, &store, &settings).await?;
        crate::Result::<_>::Ok((watcher.start(Arc::new(files.clone())).await?, files))
    };
    let (watching, files) = tokio::select! {
        opened = opening => opened?,
        () = signals.next() => {
            tracing::info!("stopped before the store was open");
            return Ok(ExitCode::SUCCESS);
        }
    };
    // Only the store can tell whether it has users.
    if let Some(error) = exposure.filter(|_| !state.access.has_users()) {
        drop(watching);
        files.close().await;
        return Err(error.into());
    }
    if s3_address.is_some() && !state.access.has_users() {
        let auth::AccessKey { id, secret } = state.access.open_access_key().await?;
        tracing::info!(access_key_id = %id, secret_access_key = %secret, "keys for S3");
    }
    logging::enable_driver_logs();
    _ = state.files.set(Arc::new(files.clone()));
    let sweeper = tokio::spawn({
        let files = files.clone();
        async move { files.sweep_forever().await }
    });
    tracing::info!(%url, "ready");

    signals.next().await;
    state.draining.store(true, Relaxed);
    if !drain.is_zero() {
        tracing::info!("draining; a second signal cuts that short");
        _ = timeout(drain, signals.next()).await;
    }
    let connections = running.stop_accepting().await?;
    tracing::info!("stopping once running requests finish; another signal breaks them off");
    sweeper.abort();
    files.stop_waiting();
    let give_up = async { _ = timeout(shutdown_timeout, signals.next()).await };
    connections.close(give_up).await;
    drop(watching);
    files.close().await;
    tracing::info!("stopped");
    Ok(ExitCode::SUCCESS)
}

/// Outlasts what a running server would outlast too, such as a wrong clock.
async fn open(
    state: &AppState,
    store: &StoreConfig,
    settings: &Settings,
) -> crate::Result<FileSystem> {
    loop {
        match FileSystem::connect(store, settings.clone()).await {
            Err(cause) if cause.is_permanent() => {
                if state.open_error.lock().replace(cause.clone()).is_none() {
                    tracing::error!(%cause, "the store is out of use");
                }
                sleep(Duration::from_secs(2)).await;
            }
            outcome => return outcome,
        }
    }
}

async fn bind_if_given(flag: &str, address: Option<String>) -> Result<Option<Listener>, String> {
    let Some(address) = address else { return Ok(None) };
    bind(flag, &address).await.map(Some)
}

async fn bind(flag: &str, address: &str) -> Result<Listener, String> {
    Listener::bind(address).await.map_err(|error| {
        format!("cannot listen on {address:?}: {error}; give {flag} another HOST:PORT")
    })
}

/// The embedded store's threads for files and rows, and some for hashing and decoding.
///
/// The allocator keeps memory for each thread, and a busy tokio would start hundreds.
pub(super) fn blocking_threads() -> usize {
    crate::store::BLOCKING_THREADS + 2 * std::thread::available_parallelism().map_or(1, usize::from)
}
