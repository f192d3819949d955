//! How a command that reads one store and writes another reaches the one that it reads.

use std::path::PathBuf;

use crate::{CassandraConfig, Consistency, StoreConfig};

// Not `Debug`: it holds a password.
#[derive(Default, PartialEq, clap::Args)]
#[group(skip)]
#[command(next_help_heading = "A source on another cluster")]
pub(super) struct SourceArgs {
    /// Send requests only to the nodes of this data centre, with local-quorum if that is chosen
    #[arg(long, env = "CASSDAV_FROM_CASSANDRA_DATACENTER", value_name = "NAME")]
    from_cassandra_datacenter: Option<String>,
    /// The role to log in as
    #[arg(long, env = "CASSDAV_FROM_CASSANDRA_USER", value_name = "NAME")]
    from_cassandra_user: Option<String>,
    /// Its password; prefer the variable or a file, since others can see a command line
    #[arg(long, env = "CASSDAV_FROM_CASSANDRA_PASSWORD", value_name = "PASSWORD")]
    #[arg(hide_env_values = true, allow_hyphen_values = true)]
    from_cassandra_password: Option<String>,
    /// A file that holds its password
    #[arg(long, env = "CASSDAV_FROM_CASSANDRA_PASSWORD_FILE", value_name = "FILE")]
    from_cassandra_password_file: Option<PathBuf>,
    /// Use TLS, and trust the certificates in this PEM file
    #[arg(long, env = "CASSDAV_FROM_CASSANDRA_TLS_CA", value_name = "FILE")]
    from_cassandra_tls_ca: Option<PathBuf>,
    /// A client certificate chain, as PEM
    #[arg(long, env = "CASSDAV_FROM_CASSANDRA_TLS_CERT", value_name = "FILE")]
    from_cassandra_tls_cert: Option<PathBuf>,
    /// The client certificate's key, as PEM
    #[arg(long, env = "CASSDAV_FROM_CASSANDRA_TLS_KEY", value_name = "FILE")]
    from_cassandra_tls_key: Option<PathBuf>,
}

impl SourceArgs {
    /// One cluster's login is never sent to another.
    pub fn config(self, url: String, target: &StoreConfig) -> StoreConfig {
        let shared = &target.cassandra;
        let is_elsewhere = hosts(&target.url).is_some_and(|theirs| Some(theirs) != hosts(&url));
        if self == Self::default() && !is_elsewhere {
            return StoreConfig { url, cassandra: shared.clone() };
        }
        let cassandra = CassandraConfig {
            replication: None,
            consistency: match self.from_cassandra_datacenter {
                Some(_) => shared.consistency,
                None => Consistency::Quorum,
            },
            datacenter: self.from_cassandra_datacenter,
            user: self.from_cassandra_user,
            password: self.from_cassandra_password,
            password_file: self.from_cassandra_password_file,
            ca: self.from_cassandra_tls_ca,
            client_cert: self.from_cassandra_tls_cert,
            client_key: self.from_cassandra_tls_key,
            allow_unsafe: shared.allow_unsafe,
            wait: shared.wait,
        };
        StoreConfig { url, cassandra }
    }
}

fn hosts(url: &str) -> Option<&str> {
    url.strip_prefix("cassandra://")?.split('/').next()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_source_shares_a_login_only_where_no_other_cluster_is_meant() {
        for (target, own, used) in [
            ("./folder", None, Some("shared")),
            ("cassandra://a/new", None, Some("shared")),
            ("cassandra://b/new", None, None),
            ("cassandra://a/new", Some("own"), Some("own")),
        ] {
            let mut target = StoreConfig::new(target);
            target.cassandra.user = Some("shared".into());
            let args = SourceArgs { from_cassandra_user: own.map(Into::into), ..<_>::default() };
            let source = args.config("cassandra://a/old".into(), &target);
            assert_eq!(source.cassandra.user.as_deref(), used, "{}", target.url);
        }
    }
}
