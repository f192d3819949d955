//! The HTTP server. `routes` is the table that leads from a URL to its handler.
//!
//! A request comes in through `transport`, is matched to a row of that table by `router`, and is
//! authenticated by `context`. The S3, WebHDFS and metrics ports have routers of their own.

mod context;
mod metrics;
mod negotiate;
mod router;
mod routes;
mod s3_port;
mod sign_in;
mod sign_on;
mod state;
mod status;
mod transport;
mod webhdfs_port;

pub use self::routes::ROUTES;
pub(crate) use self::{
    metrics::serve_metrics,
    router::main_protocol,
    s3_port::s3_protocol,
    state::AppState,
    transport::{Limits, Listener, Origins, Proxies, Server, Tls, parse_host, parse_origin},
    webhdfs_port::webhdfs_protocol,
};
pub(crate) use super::s3::S3Settings;
