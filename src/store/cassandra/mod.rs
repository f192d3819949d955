//! The store on Apache Cassandra. `docs/design/cassandra.md` explains its tables.
//!
//! From the bottom up: `connect`, `pool` and `node` reach the cluster; `keyspace`, `schema` and
//! `replication` set it up; `health` watches it; `session` sends statements while it is healthy;
//! and `records`, `snapshots` and `chunks` hold the statements of the tables.

use std::{
    sync::Arc,
    time::{Duration, Instant},
};

use async_trait::async_trait;
use bytes::Bytes;
use futures_util::{StreamExt, TryFutureExt, stream::BoxStream};
use uuid::Uuid;

use self::{
    chunks::Chunks, coalesce::Coalescer, connect::Cluster, health::HealthMonitor, node::NodeClient,
    pool::ConnectionPool, records::Records, replication::KeyspaceOptions, session::CqlSession,
    snapshots::Snapshots,
};
use super::{
    Chunk, Commit, Key, OpenMode, ReadLevel, Scan, Section, Snapshot, Store, StoreConfig, Tuning,
    opening,
};
use crate::{Error, Result};

mod chunks;
pub(crate) mod classic;
mod clock;
mod coalesce;
mod connect;
mod cql;
mod errors;
mod health;
mod in_use;
mod keyspace;
mod node;
mod pool;
mod records;
mod replication;
mod ring;
mod routing;
mod schema;
mod session;
mod snapshots;
#[cfg(test)]
mod tests;
mod tidy;
mod unsafe_settings;

const DEFAULT_WAIT: Duration = Duration::from_secs(300);

pub(super) struct CassandraStore {
    records: Records,
    reads: Arc<Coalescer<Snapshots>>,
    chunks: Chunks,
    is_read_only: bool,
    pool: Arc<ConnectionPool>,
}

pub(super) async fn exists(config: &StoreConfig) -> Result<bool> {
    Ok(tables(config).await?.1.iter().any(|table| table == "records"))
}

/// Gives the replication that it has recorded.
pub(super) async fn confirm_repair(config: &StoreConfig) -> Result<String> {
    when_connected(config, |pool| async move {
        let (driver, cluster) = (pool.driver(), &pool.cluster);
        let node = keyspace::schema_node(&driver, cluster)?;
        let client = NodeClient { driver: &driver, node: &node, keyspace: &cluster.keyspace };
        keyspace::ensure(&client, cluster, OpenMode::Change).await?;
        let statement = pool.prepare(replication::SELECT_OPTIONS).await?;
        let options = KeyspaceOptions::read(&client, &statement).await?;
        replication::record(&client, &options).await.map(|()| options.replication())
    })
    .await
}

/// A session that has changed no schema, and the names of its keyspace's tables.
async fn tables(config: &StoreConfig) -> Result<(CqlSession, Vec<String>)> {
    when_connected(config, |pool| async move {
        let keyspace = pool.cluster.keyspace.clone();
        let session = CqlSession { pool, monitor: None, old_columns: <_>::default() };
        let cql = "SELECT table_name FROM system_schema.tables WHERE keyspace_name = ?";
        let found = session.execute(&session.prepare(cql).await?, (keyspace,)).await?;
        Ok((session, cql::rows::<(String,)>(found)?.into_iter().map(|row| row.0).collect()))
    })
    .await
}

/// Connects and runs `attempt`, again and again while the cluster is not up yet.
async fn when_connected<T, F: Future<Output = Result<T>>>(
    config: &StoreConfig,
    attempt: impl Fn(Arc<ConnectionPool>) -> F,
) -> Result<T> {
    let cluster = Arc::new(Cluster::new(&config.url, &config.cassandra)?);
    let started = Instant::now();
    let mut pause = Duration::from_millis(250);
    loop {
        let cause = match ConnectionPool::connect(&cluster).and_then(&attempt).await {
            Err(error) if error.is_transient() => error,
            outcome => return outcome,
        };
        let hosts = cluster.hosts.join(",");
        let left = cluster.config.wait.unwrap_or(DEFAULT_WAIT).saturating_sub(started.elapsed());
        if left.is_zero() {
            return Err(Error::unavailable(format!("gave up waiting for {hosts}: {cause}")));
        }
        tracing::warn!(%hosts, %cause, "waiting for Cassandra");
        tokio::time::sleep(pause.min(left)).await;
        pause = (pause * 2).min(Duration::from_secs(2));
    }
}

impl CassandraStore {
    pub(super) async fn open(config: &StoreConfig, mode: OpenMode) -> Result<Self> {
        when_connected(config, |pool| Self::try_open(pool, mode)).await
    }

    async fn try_open(pool: Arc<ConnectionPool>, mode: OpenMode) -> Result<Self> {
        let (driver, cluster) = (pool.driver(), &pool.cluster);
        let node = keyspace::schema_node(&driver, cluster)?;
        let client = NodeClient { driver: &driver, node: &node, keyspace: &cluster.keyspace };
        keyspace::ensure(&client, cluster, mode).await?;
        let statement = pool.prepare(replication::SELECT_OPTIONS).await?;
        let options = KeyspaceOptions::read(&client, &statement).await?;
        // Before any table is read: copies that lack `versions` would pass for a new keyspace.
        let monitor = HealthMonitor::new(Arc::clone(&pool), mode).await?;
        let old_format = schema::migrate(&client, cluster, mode).await?;
        if mode.makes() {
            replication::record_first(&client, &options).await?;
        }
        monitor.watch().await?;
        let (is_read_only, old_columns) = (old_format.is_some(), old_format.unwrap_or_default());
        let session = CqlSession { pool: Arc::clone(&pool), monitor: Some(monitor), old_columns };
        let reads = Coalescer::new(Snapshots::prepare(session.clone()).await?);
        let records = Records::prepare(session.clone()).await?;
        // Connections of their own keep commits from queueing behind chunks.
        let chunk_pool = ConnectionPool::connect(cluster).await?;
        let chunks = Chunks::prepare(CqlSession { pool: chunk_pool, ..session }).await?;
        for warning in unsafe_settings::warnings(&driver, cluster, &options).await {
            tracing::warn!("{warning}");
        }
        Ok(Self { records, reads, chunks, is_read_only, pool })
    }

    fn require_writable(&self) -> Result<()> {
        if self.is_read_only { Err(opening::read_only()) } else { Ok(()) }
    }
}

#[async_trait]
impl Store for CassandraStore {
    fn tuning(&self) -> Tuning {
        Tuning {
            chunk_bytes: chunks::CHUNK_BYTES,
            chunks_in_flight: 12,
            pieces_per_join: 128,
            inline_bytes: 4 << 10,
            inline_bytes_per_directory: 64 << 20,
            removals_before_index: 256,
        }
    }

    fn is_read_only(&self) -> bool {
        self.is_read_only
    }

    async fn is_in_use(&self) -> Result<bool> {
        in_use::is_in_use(&self.pool.driver(), &self.pool.cluster).await
    }

    async fn read(
        &self,
        partition: Uuid,
        keys: &[Key],
        level: ReadLevel,
    ) -> Result<Option<Snapshot>> {
        let snapshot = self.reads.read(partition, keys, level).await?;
        // Paxos completes commits, but not a seed that has reached too few nodes.
        if let (ReadLevel::Serial, Some(Snapshot { version: 0, header, .. })) = (level, &snapshot)
            && !self.is_read_only
        {
            self.records.seed(partition, header.clone()).await?;
        }
        Ok(snapshot)
    }

    async fn scan(&self, scan: &Scan) -> Result<Vec<(String, Bytes)>> {
        self.records.scan(scan).await
    }

    async fn seed(&self, partition: Uuid, header: Bytes) -> Result<()> {
        self.require_writable()?;
        self.records.seed(partition, header).await
    }

    async fn commit(&self, commit: &Commit) -> Result<bool> {
        self.require_writable()?;
        let applied = self.records.commit(commit).await?;
        if applied {
            self.reads.fetcher.saw(commit.partition, commit.version + 1);
        }
        Ok(applied)
    }

    async fn tidy(&self, partition: Uuid, section: Section) -> Result<()> {
        self.require_writable()?;
        tidy::tidy(self, partition, section).await
    }

    async fn erase(&self, partition: Uuid) -> Result<()> {
        self.require_writable()?;
        self.records.erase(partition).await
    }

    async fn put_chunk(&self, extent: Uuid, index: u32, chunk: &Chunk) -> Result<()> {
        self.require_writable()?;
        self.chunks.put(extent, index, chunk).await
    }

    async fn finish_extent(&self, _extent: Uuid) -> Result<()> {
        // Each chunk was durable when it was acknowledged.
        Ok(())
    }

    async fn get_chunk(&self, extent: Uuid, index: u32) -> Result<Option<Chunk>> {
        self.chunks.get(extent, index).await
    }

    async fn erase_extent(&self, extent: Uuid, chunks: u32) -> Result<()> {
        self.require_writable()?;
        self.chunks.erase(extent, chunks).await
    }

    fn partitions(&self) -> BoxStream<'_, Result<Uuid>> {
        self.records.partitions().boxed()
    }

    fn extents(&self) -> BoxStream<'_, Result<(Uuid, u32)>> {
        self.chunks.extents().boxed()
    }
}
