//! Which store to open, and how.

use std::{collections::BTreeMap, path::PathBuf, str::FromStr, time::Duration};

/// Which store to open, and how to reach it.
#[derive(Clone, clap::Args)]
#[non_exhaustive]
pub struct StoreConfig {
    /// A folder, `file:///folder`, or `cassandra://host[:port][,host...]/keyspace`
    #[arg(
        long = "store",
        env = "CASSDAV_STORE",
        hide_env_values = true,
        value_name = "URL",
        default_value = "./cassdav-data"
    )]
    pub url: String,

    /// Used only with a `cassandra://` URL.
    #[command(flatten)]
    pub cassandra: CassandraConfig,
}

impl StoreConfig {
    /// The store at `url`, with default settings.
    pub fn new(url: impl Into<String>) -> Self {
        Self { url: url.into(), cassandra: CassandraConfig::default() }
    }
}

/// How to reach a Cassandra cluster, and how to make a keyspace there.
// Not `Debug`: it holds a password.
#[derive(Clone, Default, clap::Args)]
#[command(about = None, long_about = None)]
#[non_exhaustive]
pub struct CassandraConfig {
    /// Copies in a new keyspace, as `3` or `dc1=3,dc2=3` (default: 3, or 1 on a lone local node)
    #[arg(long = "cassandra-replication", env = "CASSDAV_CASSANDRA_REPLICATION")]
    #[arg(value_name = "COPIES", help_heading = "Cassandra")]
    pub replication: Option<Replication>,

    /// Send requests only to the nodes of this data centre
    #[arg(long = "cassandra-datacenter", env = "CASSDAV_CASSANDRA_DATACENTER")]
    #[arg(value_name = "NAME", help_heading = "Cassandra")]
    pub datacenter: Option<String>,

    /// Which copies must answer
    #[arg(long = "cassandra-consistency", env = "CASSDAV_CASSANDRA_CONSISTENCY")]
    #[arg(value_name = "LEVEL", help_heading = "Cassandra")]
    #[arg(value_enum, ignore_case = true, default_value_t)]
    pub consistency: Consistency,

    /// The role to log in as
    #[arg(long = "cassandra-user", env = "CASSDAV_CASSANDRA_USER")]
    #[arg(value_name = "NAME", help_heading = "Cassandra")]
    pub user: Option<String>,

    /// Its password; prefer the variable or a file, since others can see a command line
    #[arg(long = "cassandra-password", env = "CASSDAV_CASSANDRA_PASSWORD")]
    #[arg(help_heading = "Cassandra", hide_env_values = true, allow_hyphen_values = true)]
    pub password: Option<String>,

    /// A file that holds its password
    #[arg(long = "cassandra-password-file", env = "CASSDAV_CASSANDRA_PASSWORD_FILE")]
    #[arg(value_name = "FILE", help_heading = "Cassandra")]
    pub password_file: Option<PathBuf>,

    /// Use TLS, and trust the certificates in this PEM file
    #[arg(long = "cassandra-tls-ca", env = "CASSDAV_CASSANDRA_TLS_CA")]
    #[arg(value_name = "FILE", help_heading = "Cassandra")]
    pub ca: Option<PathBuf>,

    /// A client certificate chain, as PEM
    #[arg(long = "cassandra-tls-cert", env = "CASSDAV_CASSANDRA_TLS_CERT")]
    #[arg(value_name = "FILE", help_heading = "Cassandra")]
    pub client_cert: Option<PathBuf>,

    /// The client certificate's key, as PEM
    #[arg(long = "cassandra-tls-key", env = "CASSDAV_CASSANDRA_TLS_KEY")]
    #[arg(value_name = "FILE", help_heading = "Cassandra")]
    pub client_key: Option<PathBuf>,

    /// Use a cluster whose settings can lose acknowledged writes, or cannot be read
    #[arg(long = "cassandra-allow-unsafe", env = "CASSDAV_CASSANDRA_ALLOW_UNSAFE")]
    #[arg(help_heading = "Cassandra", value_parser = clap::builder::BoolishValueParser::new())]
    pub allow_unsafe: bool,

    /// How long start-up waits for a cluster that is not up yet (default: 5m)
    #[arg(long = "cassandra-wait", env = "CASSDAV_CASSANDRA_WAIT")]
    #[arg(value_name = "DURATION", help_heading = "Cassandra")]
    #[arg(value_parser = humantime::parse_duration)]
    pub wait: Option<Duration>,
}

/// The consistency levels under which every read sees every acknowledged write.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, clap::ValueEnum)]
#[non_exhaustive]
pub enum Consistency {
    /// Most copies in the whole cluster
    #[default]
    Quorum,
    /// Most copies in one data centre, which must be the same for all servers
    #[value(alias = "local_quorum")]
    LocalQuorum,
}

/// How many copies a new keyspace keeps.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Replication {
    /// So many in the chosen data centre, or else in each.
    Each(usize),
    /// So many in each of the named data centres.
    Named(BTreeMap<String, usize>),
}

impl FromStr for Replication {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let copies = |text: &str| text.trim().parse().ok().filter(|&copies| copies > 0);
        let named = |part: &str| {
            let (datacenter, count) = part.split_once('=')?;
            Some((datacenter.trim().to_owned(), copies(count)?))
        };
        copies(text)
            .map(Self::Each)
            .or_else(|| text.split(',').map(named).collect::<Option<_>>().map(Self::Named))
            .ok_or("give a number above 0, or one for each data centre, as in dc1=3,dc2=3")
    }
}
