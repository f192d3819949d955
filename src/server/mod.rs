//! The HTTP server: its connections, and which protocol answers each request.

mod bodies;
mod connection;
mod entrance;
mod exchange;
mod limits;
mod listener;
mod metrics;
mod origins;
mod record;
mod routes;
mod sessions;
mod socket;
mod stall;
mod table;
mod tls;

use axum::Router;

pub use self::table::ROUTES;
pub(crate) use self::{
    limits::Limits,
    listener::Listener,
    origins::{Origins, parse_host, parse_origin},
    routes::{Site, router},
    tls::Tls,
};

/// What one listener serves, and on what terms.
pub(crate) struct Server {
    pub router: Router,
    pub limits: Limits,
    pub origins: Origins,
    pub tls: Option<Tls>,
    pub access_log: bool,
}
