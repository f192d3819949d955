//! From a URL and flags to a driver session.

use std::{num::NonZeroUsize, path::Path, sync::Arc, time::Duration};

use scylla::{
    client::{
        PoolSize, execution_profile::ExecutionProfile, session::Session,
        session_builder::SessionBuilder,
    },
    statement::{self, SerialConsistency},
};

use super::{errors, routing::Routing};
use crate::{
    Result,
    pem::{certificates, private_key, read_text},
    store::{CassandraConfig, Consistency, unusable},
};

const REQUEST_TIMEOUT: Duration = Duration::from_secs(5);
const HANDSHAKE_TIMEOUT: Duration = Duration::from_secs(30);
const CONNECTIONS_PER_NODE: NonZeroUsize = NonZeroUsize::new(2).unwrap();

/// A configuration that has passed every check that needs no connection.
pub(super) struct Cluster {
    pub hosts: Vec<String>,
    pub keyspace: String,
    pub config: CassandraConfig,
    login: Option<(String, String)>,
    tls: Option<Arc<rustls::ClientConfig>>,
    /// What one session learns of a node, the others know too.
    routing: Arc<Routing>,
}

impl Cluster {
    pub fn new(url: &str, config: &CassandraConfig) -> Result<Self> {
        let (hosts, keyspace) = parse_url(url)?;
        if config.consistency == Consistency::LocalQuorum && config.datacenter.is_none() {
            return Err(unusable("local-quorum needs --cassandra-datacenter"));
        }
        let (login, tls) = (login(config)?, tls(config)?.map(Arc::new));
        let routing = Arc::new(Routing::new());
        Ok(Self { hosts, keyspace, config: config.clone(), login, tls, routing })
    }

    /// The levels of plain statements, of conditions, and of reads that go through Paxos.
    pub fn levels(&self) -> (statement::Consistency, SerialConsistency, statement::Consistency) {
        use statement::Consistency::{LocalQuorum, LocalSerial, Quorum, Serial};
        match self.config.consistency {
            Consistency::Quorum => (Quorum, SerialConsistency::Serial, Serial),
            Consistency::LocalQuorum => (LocalQuorum, SerialConsistency::LocalSerial, LocalSerial),
        }
    }

    pub async fn connect(&self) -> Result<Session> {
        let (plain, conditions, _) = self.levels();
        let profile = ExecutionProfile::builder()
            .consistency(plain)
            .serial_consistency(Some(conditions))
            .load_balancing_policy(self.routing.clone())
            .request_timeout(Some(REQUEST_TIMEOUT));
        let mut builder = SessionBuilder::new()
            .known_nodes(&self.hosts)
            .default_execution_profile_handle(profile.build().into_handle())
            .pool_size(PoolSize::PerHost(CONNECTIONS_PER_NODE))
            // A node that hangs draws requests until its connections are given up.
            .keepalive_interval(Duration::from_secs(2))
            .keepalive_timeout(REQUEST_TIMEOUT)
            .keyspaces_to_fetch([&self.keyspace])
            .fetch_full_schema_metadata(false)
            .tls_context(self.tls.clone());
        if let Some((user, password)) = &self.login {
            builder = builder.user(user, password);
        }
        if let Some(datacenter) = &self.config.datacenter {
            builder = builder.prefer_datacenter(datacenter.clone());
        }
        // The driver sets no limit on a node that takes a connection and then says nothing.
        let session = tokio::time::timeout(HANDSHAKE_TIMEOUT, builder.build()).await;
        session
            .map_err(|_| errors::unavailable("it does not answer"))?
            .map_err(|error| errors::on_connect(error, self.tls.is_some()))
    }
}

/// No message repeats a part of the URL, which may hold a misplaced password.
fn parse_url(url: &str) -> Result<(Vec<String>, String)> {
    let malformed = |problem: &str| {
        unusable(format!("{problem}; the form is cassandra://host[:port][,host...]/keyspace"))
    };
    if url.contains('@') {
        return Err(unusable(
            "the store's URL takes no login; use --cassandra-user and CASSDAV_CASSANDRA_PASSWORD",
        ));
    }
    let rest = url.trim().trim_start_matches("cassandra://").trim_end_matches('/');
    let (hosts, keyspace) =
        rest.split_once('/').ok_or_else(|| malformed("the store's URL names no keyspace"))?;

    let address = |host: &str| {
        let url = url::Url::parse(&format!("cassandra://{}/", host.trim())).ok()?;
        let port = url.port().unwrap_or(9042);
        (url.path() == "/" && port != 0).then_some(format!("{}:{port}", url.host_str()?))
    };
    let hosts = hosts.split(',').map(address).collect::<Option<_>>();
    let hosts = hosts.ok_or_else(|| malformed("the store's URL has a bad host or port"))?;

    // As in CQL, case does not matter.
    let keyspace = keyspace.to_ascii_lowercase();
    if keyspace.len() > 48
        || !keyspace.starts_with(|first: char| first.is_ascii_alphabetic())
        || !keyspace.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'_')
    {
        return Err(malformed("a keyspace is a letter and up to 47 letters, digits or '_'"));
    }
    if keyspace == "system" || keyspace.starts_with("system_") {
        return Err(unusable("that keyspace is Cassandra's own; choose another"));
    }
    Ok((hosts, keyspace))
}

fn login(config: &CassandraConfig) -> Result<Option<(String, String)>> {
    let password = match (&config.password, &config.password_file) {
        (Some(_), Some(_)) => {
            return Err(unusable("give a Cassandra password or a password file, not both"));
        }
        (None, Some(file)) => Some(read_text(file)?),
        (password, None) => password.clone(),
    };
    let password = password.as_deref().map(|text| text.trim_matches(['\u{feff}', '\r', '\n']));
    match (&config.user, password) {
        (None, None) => Ok(None),
        (None, Some(_)) => Err(unusable("a Cassandra password needs --cassandra-user")),
        (Some(_), None | Some("")) => Err(unusable(
            "--cassandra-user needs a password in CASSDAV_CASSANDRA_PASSWORD or --cassandra-password-file",
        )),
        (Some(_), Some(password)) if password.contains(['\n', '\0']) => {
            Err(unusable("the Cassandra password must be one line of UTF-8"))
        }
        (Some(user), Some(password)) => Ok(Some((user.clone(), password.to_owned()))),
    }
}

fn tls(config: &CassandraConfig) -> Result<Option<rustls::ClientConfig>> {
    let (ca, identity) = match (&config.ca, &config.client_cert, &config.client_key) {
        (None, None, None) => return Ok(None),
        (Some(ca), None, None) => (ca, None),
        (Some(ca), Some(cert), Some(key)) => (ca, Some((cert, key))),
        _ => {
            return Err(unusable(
                "a client certificate needs all of --cassandra-tls-ca, --cassandra-tls-cert and --cassandra-tls-key",
            ));
        }
    };
    let unfit = |file: &Path, error| unusable(format!("cannot use {}: {error}", file.display()));
    let mut roots = rustls::RootCertStore::empty();
    for certificate in certificates(ca)? {
        roots.add(certificate).map_err(|error| unfit(ca, error))?;
    }
    let provider = Arc::new(rustls::crypto::aws_lc_rs::default_provider());
    let builder = rustls::ClientConfig::builder_with_provider(provider)
        .with_safe_default_protocol_versions()
        .map_err(|error| unusable(format!("cannot set up TLS: {error}")))?
        .with_root_certificates(roots);
    let Some((cert, key_file)) = identity else { return Ok(Some(builder.with_no_client_auth())) };
    let config = builder.with_client_auth_cert(certificates(cert)?, private_key(key_file)?);
    config.map(Some).map_err(|error| unfit(key_file, error))
}
