//! Connections, from the listening socket to a request that is ready for a router.
//!
//! Nothing here knows a route or a user. `listener` accepts, `serve` drives one connection, and
//! `exchange` runs one request on it.

mod bodies;
mod connection;
mod defects;
mod exchange;
mod limits;
mod listener;
mod origins;
mod proxies;
mod request_log;
mod serve;
mod socket;
mod stall;
mod tls;

use std::convert::Infallible;

use axum::{extract::Request, response::Response, routing::future::RouteFuture};

pub(super) use self::request_log::{OperationName, REQUEST_ID, UserName};
pub(crate) use self::{
    limits::Limits,
    listener::{Listener, Running},
    origins::{Origins, parse_host, parse_origin},
    proxies::Proxies,
    tls::Tls,
};
use crate::http::common::Problem;

/// What one port speaks.
pub(crate) struct Protocol {
    /// Hands a request to the port's router.
    pub route: Box<dyn Fn(Request) -> RouteFuture<Infallible> + Send + Sync>,
    /// Words the refusal of a request that does not get as far as the router.
    pub render_problem: fn(Problem) -> Response,
    /// The router itself refuses other hosts and origins, where it must.
    pub judges_origins: bool,
}

/// The settings with which one or more ports are served. They share its limits.
pub(crate) struct Server {
    pub limits: Limits,
    pub origins: Origins,
    pub proxies: Proxies,
    pub tls: Option<Tls>,
    pub access_log: bool,
}
