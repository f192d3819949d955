//! The folders and keyspaces of a run, none of which outlives it.

use std::{
    path::PathBuf,
    sync::{
        LazyLock,
        atomic::{AtomicUsize, Ordering},
    },
};

use parking_lot::Mutex;
use scylla::client::{session::Session, session_builder::SessionBuilder};

static ROOT: LazyLock<PathBuf> = LazyLock::new(|| tempfile::tempdir().unwrap().keep());
static KEYSPACES: Mutex<Vec<String>> = Mutex::new(Vec::new());

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Backend {
    Embedded,
    Cassandra,
}

impl Backend {
    pub const ALL: [Self; 2] = [Self::Embedded, Self::Cassandra];

    pub fn name(self) -> &'static str {
        match self {
            Self::Embedded => "embedded",
            Self::Cassandra => "cassandra",
        }
    }
}

#[derive(Clone)]
pub struct Store {
    pub backend: Backend,
    /// For `--store`: a folder, or a `cassandra://` URL.
    pub url: String,
}

impl Store {
    /// A store that does not exist yet.
    pub fn new(backend: Backend) -> Self {
        let url = match backend {
            Backend::Embedded => scratch("store").display().to_string(),
            Backend::Cassandra => {
                let keyspace = format!("behaviour_{:016x}", fastrand::u64(..));
                let url = format!("cassandra://{}/{keyspace}", cassandra_hosts().join(","));
                KEYSPACES.lock().push(keyspace);
                url
            }
        };
        Self { backend, url }
    }
}

/// A new name, for a file or a folder.
pub(super) fn unique(stem: &str) -> String {
    static COUNT: AtomicUsize = AtomicUsize::new(0);
    format!("{stem}-{}", COUNT.fetch_add(1, Ordering::Relaxed))
}

/// A local path that nothing has yet.
pub fn scratch(stem: &str) -> PathBuf {
    ROOT.join(unique(stem))
}

/// Each as `host:port`.
pub fn cassandra_hosts() -> Vec<String> {
    let hosts = std::env::var("CASSDAV_TEST_CASSANDRA")
        .expect("CASSDAV_TEST_CASSANDRA must name a cluster; tests/run starts one");
    let with_port = |host: &str| match host.rsplit_once(':') {
        Some((_, port)) if !port.ends_with(']') => host.to_owned(),
        _ => format!("{host}:9042"),
    };
    hosts.split(',').map(with_port).collect()
}

/// A session that goes past the server.
pub async fn cassandra() -> Session {
    let builder = SessionBuilder::new().known_nodes(cassandra_hosts()).fetch_schema_metadata(false);
    builder.build().await.expect("Cassandra answers")
}

pub async fn remove_all() {
    _ = std::fs::remove_dir_all(&*ROOT);
    let keyspaces = std::mem::take(&mut *KEYSPACES.lock());
    if !keyspaces.is_empty() {
        let session = cassandra().await;
        for keyspace in keyspaces {
            session.query_unpaged(format!("DROP KEYSPACE IF EXISTS {keyspace}"), ()).await.unwrap();
        }
    }
}
