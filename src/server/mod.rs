//! The HTTP server: its connections, and which protocol answers each request.

mod entrance;
mod exchange;
mod routes;
mod socket;
mod table;

use std::{
    pin::pin,
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering::Relaxed},
    },
    time::Duration,
};

use axum::{BoxError, Router};
use hyper_util::{
    rt::{TokioExecutor, TokioIo, TokioTimer},
    server::{
        conn::auto,
        graceful::{GracefulShutdown, Watcher},
    },
};
use tokio::{
    net::{TcpListener, TcpStream},
    task::JoinSet,
};

pub(crate) use self::routes::{Site, router};
use self::socket::{RequestLine, Socket};
pub use self::table::ROUTES;

/// How long a connection may be idle, or take over a request's headers.
const HEADER_TIMEOUT: Duration = Duration::from_secs(75);
/// Accepting fails when the process is out of descriptors, which only time cures.
const ACCEPT_PAUSE: Duration = Duration::from_millis(100);

/// The connections that were open when the server stopped accepting.
pub(crate) struct Connections {
    graceful: GracefulShutdown,
    tasks: JoinSet<()>,
}

/// Serves until `stop`, then closes the listener.
pub(crate) async fn accept(
    listener: TcpListener,
    router: Router,
    stop: impl Future<Output = ()>,
) -> Connections {
    let mut http = auto::Builder::new(TokioExecutor::new());
    http.http1().timer(TokioTimer::new()).header_read_timeout(HEADER_TIMEOUT);
    let http = Arc::new(http);
    let mut open = Connections { graceful: GracefulShutdown::new(), tasks: JoinSet::new() };
    let mut stop = pin!(stop);
    loop {
        let accepted = tokio::select! {
            () = &mut stop => return open,
            Some(_) = open.tasks.join_next() => continue,
            accepted = listener.accept() => accepted,
        };
        let (stream, peer) = match accepted {
            Ok(accepted) => accepted,
            Err(error) => {
                tracing::warn!(%error, "cannot accept a connection");
                tokio::time::sleep(ACCEPT_PAUSE).await;
                continue;
            }
        };
        let (http, router, watcher) = (http.clone(), router.clone(), open.graceful.watcher());
        open.tasks.spawn(async move {
            if let Err(error) = serve(stream, &http, router, watcher).await {
                tracing::debug!(%peer, %error, "connection broke off");
            }
        });
    }
}

async fn serve(
    stream: TcpStream,
    http: &auto::Builder<TokioExecutor>,
    router: Router,
    watcher: Watcher,
) -> Result<(), BoxError> {
    stream.set_nodelay(true)?;
    let peer = stream.peer_addr()?;
    let (line, used) = (RequestLine::default(), Arc::new(AtomicBool::new(false)));
    let socket = TokioIo::new(Socket::new(stream, line.clone()));
    let service = hyper::service::service_fn({
        let used = used.clone();
        move |mut request: hyper::Request<_>| {
            request.extensions_mut().insert(axum::extract::ConnectInfo(peer));
            used.store(true, Relaxed);
            exchange::run(router.clone(), line.clone(), request)
        }
    });
    let mut connection = pin!(watcher.watch(http.serve_connection(socket, service)));
    // hyper's own timer starts only once the first bytes have shown the protocol's version.
    match tokio::time::timeout(HEADER_TIMEOUT, &mut connection).await {
        Err(_) if used.load(Relaxed) => connection.await,
        ended => ended?,
    }
}

impl Connections {
    /// Lets running requests finish until `give_up`, and then breaks off the rest.
    pub(crate) async fn close(mut self, give_up: impl Future<Output = ()>) {
        tokio::select! {
            () = self.graceful.shutdown() => {}
            () = give_up => tracing::warn!("breaking off the requests that are still running"),
        }
        self.tasks.shutdown().await;
    }
}
