//! The bare Cassandra driver, as a baseline: only the statements that the work cannot do without.

use std::{num::NonZeroUsize, rc::Rc};

use async_trait::async_trait;
use scylla::{
    client::{PoolSize, session::Session, session_builder::SessionBuilder},
    statement::prepared::PreparedStatement,
};

use self::{chunks::Chunks, entries::Entries, folders::Folders};
use crate::{
    timing::Sample,
    work::{Case, Contender, Result, Sizes, Work},
};

mod chunks;
mod entries;
mod folders;

const SCHEMA: [&str; 3] = [
    "CREATE KEYSPACE bare WITH replication = {'class': 'NetworkTopologyStrategy', 'replication_factor': 1}",
    "CREATE TABLE bare.chunks (file bigint, run int, number int, data blob, PRIMARY KEY ((file, run), number))
        WITH compression = {'class': 'LZ4Compressor', 'chunk_length_in_kb': 64}",
    "CREATE TABLE bare.folders (folder bigint, name text, version bigint, value blob, PRIMARY KEY (folder, name))",
];

pub struct Driver {
    chunks: Chunks,
    entries: Entries,
}

impl Driver {
    pub async fn connect(address: &str, sizes: Sizes) -> Result<Self> {
        let pool = PoolSize::PerHost(NonZeroUsize::new(4).ok_or("no connections")?);
        let session =
            Rc::new(SessionBuilder::new().known_node(address).pool_size(pool).build().await?);
        for statement in SCHEMA {
            session.query_unpaged(statement, ()).await?;
        }
        let chunks = Chunks::new(session.clone(), sizes.large_bytes()).await?;
        Ok(Self { chunks, entries: Entries::new(Folders::new(session).await?, sizes) })
    }
}

async fn prepare(session: &Session, text: &str) -> Result<PreparedStatement> {
    let mut statement = session.prepare(text).await?;
    statement.set_is_idempotent(true);
    Ok(statement)
}

#[async_trait(?Send)]
impl Contender for Driver {
    async fn run(&self, work: Work) -> Result<Sample> {
        match work {
            Work::PutLarge => self.chunks.time_writes().await,
            Work::GetLarge => self.chunks.time_reads().await,
            Work::PutSmall(case) => self.entries.time_writes(case, case.file_bytes()).await,
            Work::PutEntries(case) => self.entries.time_writes(case, 0).await,
            Work::GetSmall(case) => self.entries.time_reads(case, case.file_bytes(), false).await,
            Work::GetEntries(case) => self.entries.time_reads(case, 0, false).await,
            Work::Mix => self.entries.time_reads(Case::Wide, Case::Wide.file_bytes(), true).await,
            Work::List(case) => self.entries.time_scans(case).await,
            Work::OneWrite => self.entries.time_conditional_writes().await,
            _ => Err(format!("the driver is no baseline for {work:?}").into()),
        }
    }
}
