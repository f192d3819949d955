//! The store against real nodes: the cluster that `CASSDAV_TEST_CASSANDRA` names, or a test's own.

use std::{
    sync::{Arc, Weak},
    time::Duration,
};

use scylla::{client::session::Session, response::query_result::QueryResult};
use tokio::sync::Mutex;

use super::{
    CassandraStore,
    connect::Cluster,
    cql::{qualify, rows},
    node::NodeClient,
    replication::{KeyspaceOptions, SELECT_OPTIONS},
};
use crate::{
    ErrorKind,
    store::{OpenMode, StoreConfig, contract::RUNTIME},
};

mod coalescing;
mod configuration;
mod nodes;
mod secured;
mod three_nodes;
mod topology;
mod traps;

mod contract {
    crate::store::contract::suite!(
        &super::Keyspace::shared().await.store,
        #[ignore = "needs Cassandra"]
    );
}

/// A store in a keyspace of its own, which is dropped with it.
struct Keyspace {
    store: CassandraStore,
    admin: Admin,
    config: StoreConfig,
}

impl Keyspace {
    async fn new() -> Self {
        let hosts = std::env::var("CASSDAV_TEST_CASSANDRA").expect("CASSDAV_TEST_CASSANDRA");
        let config = StoreConfig::new(format!("cassandra://{hosts}/test_{}", fastrand::u64(..)));
        let store = open(&config).await.unwrap();
        Self { store, admin: Admin::new(&config).await, config }
    }

    /// Tests that run at the same time share one, since making tables is slow.
    async fn shared() -> Arc<Self> {
        static CURRENT: Mutex<Weak<Keyspace>> = Mutex::const_new(Weak::new());
        let mut current = CURRENT.lock().await;
        let keyspace = match current.upgrade() {
            Some(keyspace) => keyspace,
            None => Arc::new(Self::new().await),
        };
        *current = Arc::downgrade(&keyspace);
        keyspace
    }
}

impl Drop for Keyspace {
    fn drop(&mut self) {
        let drop_it = || RUNTIME.block_on(self.admin.try_cql("DROP KEYSPACE ${keyspace}"));
        let dropped = std::thread::scope(|scope| scope.spawn(drop_it).join().unwrap());
        assert!(dropped.is_ok() || std::thread::panicking(), "{dropped:?}");
    }
}

/// Reaches a store's keyspace as an operator would.
struct Admin {
    driver: Session,
    cluster: Cluster,
}

impl Admin {
    async fn new(config: &StoreConfig) -> Self {
        let cluster = Cluster::new(&config.url, &config.cassandra).unwrap();
        Self { driver: cluster.connect().await.unwrap(), cluster }
    }

    async fn cql(&self, cql: &str) -> QueryResult {
        self.try_cql(cql).await.unwrap()
    }

    async fn count(&self, from: &str) -> i64 {
        let result = self.cql(&format!("SELECT count(*) FROM {from}")).await;
        rows::<(i64,)>(result).unwrap()[0].0
    }

    async fn set_replication(&self, copies: &str) {
        let replication = format!("{{'class': 'NetworkTopologyStrategy', {copies}}}");
        self.cql(&format!("ALTER KEYSPACE ${{keyspace}} WITH replication = {replication}")).await;
    }

    async fn warnings(&self) -> String {
        let Self { driver, cluster } = self;
        let node = &super::keyspace::schema_node(driver, cluster).unwrap();
        let client = NodeClient { driver, node, keyspace: &cluster.keyspace };
        let statement = driver.prepare(SELECT_OPTIONS).await.unwrap();
        let options = KeyspaceOptions::read(&client, &statement).await.unwrap();
        Vec::from_iter(super::unsafe_settings::warnings(driver, cluster, &options).await).join("\n")
    }

    async fn try_cql(&self, cql: &str) -> Result<QueryResult, String> {
        let mut statement = scylla::statement::Statement::new(qualify(cql, &self.cluster.keyspace));
        statement.set_request_timeout(Some(Duration::from_secs(120)));
        self.driver.query_unpaged(statement, ()).await.map_err(|error| error.to_string())
    }
}

async fn open(config: &StoreConfig) -> crate::Result<CassandraStore> {
    CassandraStore::open(config, OpenMode::Serve).await
}

/// Checks that opening fails for good, and returns the message.
async fn refusal(config: &StoreConfig) -> String {
    // A TLS alert can be lost with its connection. Start-up then tries again, and so does this.
    eventually(async || match open(config).await.err().expect("the store opened") {
        error if error.kind() == ErrorKind::Configuration => Ok(error.to_string()),
        error => Err(error),
    })
    .await
}

/// Repeats a call until it fails for good with `cause`.
async fn fails_with(cause: &str, mut call: impl AsyncFnMut() -> crate::Result<()>) {
    eventually(async || match call().await {
        Err(error) if error.is_permanent() && error.to_string().contains(cause) => Ok(()),
        outcome => Err(retryable(format!("{outcome:?} lacks {cause:?}"))),
    })
    .await;
}

/// Has [`eventually`] try again.
fn retryable(cause: impl ToString) -> crate::Error {
    crate::Error::unavailable(cause.to_string())
}

/// Repeats a call while it is `Unavailable`, as `RetryingStore` does.
async fn eventually<T>(mut call: impl AsyncFnMut() -> crate::Result<T>) -> T {
    // A call may itself take a minute.
    let deadline = tokio::time::Instant::now() + Duration::from_secs(180);
    for _ in (0..300).take_while(|_| tokio::time::Instant::now() < deadline) {
        match call().await {
            Err(error) if error.kind() == ErrorKind::Unavailable => {
                tokio::time::sleep(Duration::from_millis(100)).await;
            }
            outcome => return outcome.unwrap(),
        }
    }
    call().await.unwrap()
}
