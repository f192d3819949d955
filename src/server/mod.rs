//! The HTTP server: its connections, and which protocol answers each request.

mod exchange;
mod routes;
mod socket;

use std::{sync::Arc, time::Duration};

use axum::Router;
use hyper_util::{
    rt::{TokioExecutor, TokioIo, TokioTimer},
    server::{conn::auto, graceful::GracefulShutdown},
};
use tokio::{net::TcpListener, task::JoinSet};

pub(crate) use self::routes::{Site, router};
use self::socket::{RequestLine, Socket};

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
    tokio::pin!(stop);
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
            let served = async {
                stream.set_nodelay(true)?;
                let line = RequestLine::default();
                let socket = TokioIo::new(Socket::new(stream, line.clone()));
                let service = hyper::service::service_fn(move |request| {
                    exchange::run(router.clone(), line.clone(), request)
                });
                watcher.watch(http.serve_connection(socket, service)).await
            };
            if let Err(error) = served.await {
                tracing::debug!(%peer, %error, "connection broke off");
            }
        });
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
