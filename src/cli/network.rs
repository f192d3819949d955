//! The flags that say whom the server answers, and how much they may take.

use std::{net::SocketAddr, path::PathBuf, sync::Arc, time::Duration};

use axum::http::HeaderValue;
use clap::{
    ArgAction,
    builder::{BoolishValueParser, RangedU64ValueParser},
};
use ipnet::IpNet;

use super::parse::{size, timeout};
use crate::{
    Error, Result,
    auth::Access,
    http::server::{Limits, Origins, Proxies, Server, Tls, parse_host, parse_origin},
    memory::MemoryPlan,
    networks::parse_network,
};

#[derive(clap::Args)]
#[group(skip)]
#[command(next_help_heading = "Network")]
pub(super) struct NetworkArgs {
    /// Without users, let anyone who can reach the server read and change everything
    #[arg(long, env = "CASSDAV_ALLOW_ANONYMOUS", value_parser = BoolishValueParser::new())]
    allow_anonymous: bool,
    /// Names besides localhost that a server without users answers to
    #[arg(
        long,
        env = "CASSDAV_ALLOW_HOST",
        value_name = "NAME",
        value_delimiter = ',',
        value_parser = parse_host
    )]
    allow_host: Vec<String>,
    /// Origins whose pages may read and write, such as https://app.example
    #[arg(
        long,
        env = "CASSDAV_CORS_ORIGIN",
        value_name = "ORIGIN",
        value_delimiter = ',',
        value_parser = parse_origin
    )]
    cors_origin: Vec<HeaderValue>,
    /// Addresses or networks of proxies whose X-Forwarded-For names the client
    #[arg(
        long,
        env = "CASSDAV_TRUSTED_PROXY",
        value_name = "CIDR",
        value_delimiter = ',',
        value_parser = parse_network
    )]
    trusted_proxy: Vec<IpNet>,
    /// Serve HTTPS with this PEM certificate chain, which is reloaded when it changes
    #[arg(long, env = "CASSDAV_TLS_CERT", value_name = "FILE", requires = "tls_key")]
    tls_cert: Option<PathBuf>,
    /// The certificate's private key, in PEM
    #[arg(long, env = "CASSDAV_TLS_KEY", value_name = "FILE", requires = "tls_cert")]
    tls_key: Option<PathBuf>,
    /// Log each request
    #[arg(
        long,
        env = "CASSDAV_ACCESS_LOG",
        value_name = "BOOL",
        default_value = "true",
        action = ArgAction::Set,
        value_parser = BoolishValueParser::new()
    )]
    access_log: bool,
    /// Open connections, past which new ones wait; also running HTTP/2 requests
    #[arg(
        long,
        env = "CASSDAV_MAX_CONNECTIONS",
        value_name = "COUNT",
        default_value = "4096",
        value_parser = RangedU64ValueParser::<usize>::new().range(1..=1_000_000)
    )]
    max_connections: usize,
    /// The size of a request's line and headers together
    #[arg(
        long,
        env = "CASSDAV_MAX_HEADER_SIZE",
        value_name = "SIZE",
        // A MOVE names two paths, of up to 48 KiB each once they are percent-encoded.
        default_value = "128KiB",
        value_parser = size(8 << 10..=1 << 20)
    )]
    max_header_size: u64,
    /// How long a client may take over a handshake or a request's headers, or be idle
    #[arg(
        long,
        env = "CASSDAV_HEADER_TIMEOUT",
        value_name = "TIME",
        default_value = "75s",
        value_parser = timeout
    )]
    header_timeout: Duration,
    /// How long a body may stand still, in either direction
    #[arg(
        long,
        env = "CASSDAV_STALL_TIMEOUT",
        value_name = "TIME",
        default_value = "5m",
        value_parser = timeout
    )]
    stall_timeout: Duration,
}

impl NetworkArgs {
    /// Why a server without users must not listen at `addresses`, if it must not.
    pub(super) fn exposure(&self, addresses: &[SocketAddr]) -> Option<Error> {
        let public = addresses.iter().find(|address| !address.ip().to_canonical().is_loopback());
        let address = public.filter(|_| !self.allow_anonymous)?;
        Some(Error::configuration(format!(
            "without users, anyone who can reach {address} could read and change every file; \
             give --admin-password or --users, listen on loopback, or say --allow-anonymous"
        )))
    }

    pub(super) fn server(self, access: &Arc<Access>, memory: MemoryPlan) -> Result<Server> {
        let limits = Limits {
            connections: self.max_connections,
            overflow: Limits::OVERFLOW,
            request_memory: memory.requests,
            process_memory: memory.total,
            header_bytes: self.max_header_size as usize,
            header_timeout: self.header_timeout,
            stall_timeout: self.stall_timeout,
        };
        let tls = self.tls_cert.zip(self.tls_key).map(|(cert, key)| Tls::load(cert, key));
        Ok(Server {
            tls: tls.transpose()?,
            limits: limits.fit_descriptors(),
            origins: Origins {
                hosts: (!self.allow_anonymous).then(|| (self.allow_host, access.clone())),
                cors: self.cors_origin,
            },
            proxies: Proxies(self.trusted_proxy),
            access_log: self.access_log,
        })
    }
}
