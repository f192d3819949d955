//! The bare Cassandra driver, as a baseline: only the statements that the work cannot do without.

use std::{iter::repeat_n, num::NonZeroUsize};

use async_trait::async_trait;
use futures_util::TryStreamExt;
use scylla::{
    client::{PoolSize, session::Session, session_builder::SessionBuilder},
    statement::{batch::Batch, prepared::PreparedStatement},
    value::{CqlValue, Row},
};
use tokio::sync::OnceCell;

use crate::work::{
    Contender, PIECE_BYTES, Result, Sample, Sizes, Work, check, content, file_name, timed,
    timed_requests,
};

const CHUNKS_IN_FLIGHT: usize = 16;
const CHUNKS_PER_PARTITION: i32 = 64;
const ENTRIES_PER_BATCH: usize = 32;
const ENTRY_BYTES: usize = 300;

const SCHEMA: [&str; 3] = [
    "CREATE KEYSPACE bare WITH replication = {'class': 'NetworkTopologyStrategy', 'replication_factor': 1}",
    "CREATE TABLE bare.chunks (file bigint, run int, number int, data blob, PRIMARY KEY ((file, run), number))
        WITH compression = {'class': 'LZ4Compressor', 'chunk_length_in_kb': 64}",
    "CREATE TABLE bare.folders (folder bigint, name text, version bigint, value blob, PRIMARY KEY (folder, name))",
];

pub struct Driver {
    session: Session,
    sizes: Sizes,
    large_file: OnceCell<i64>,
    working_set: OnceCell<i64>,
    listed: OnceCell<i64>,
}

impl Driver {
    pub async fn connect(address: &str, sizes: Sizes) -> Result<Self> {
        let pool = PoolSize::PerHost(NonZeroUsize::new(4).ok_or("no connections")?);
        let session = SessionBuilder::new().known_node(address).pool_size(pool).build().await?;
        for statement in SCHEMA {
            session.query_unpaged(statement, ()).await?;
        }
        let [large_file, working_set, listed] = [(); 3].map(|()| OnceCell::new());
        Ok(Self { session, sizes, large_file, working_set, listed })
    }

    async fn prepare(&self, text: &str) -> Result<PreparedStatement> {
        let mut statement = self.session.prepare(text).await?;
        statement.set_is_idempotent(true);
        Ok(statement)
    }

    async fn each_chunk(&self, call: impl AsyncFn((i32, i32), &[u8]) -> Result) -> Result<Sample> {
        let call = async |(): &mut (), number: usize| {
            let key = (number as i32 / CHUNKS_PER_PARTITION, number as i32);
            call(key, content(number * PIECE_BYTES, PIECE_BYTES)).await
        };
        let chunks = self.sizes.large_bytes() / PIECE_BYTES;
        let sample = timed_requests([(); CHUNKS_IN_FLIGHT], chunks, call).await?;
        Ok(Sample { p99: None, ..sample })
    }

    async fn write_chunks(&self, file: i64) -> Result<Sample> {
        let text = "INSERT INTO bare.chunks (file, run, number, data) VALUES (?, ?, ?, ?)";
        let insert = self.prepare(text).await?;
        self.each_chunk(async |(run, number), data| {
            let write = || self.session.execute_unpaged(&insert, (file, run, number, data));
            // A long upload can meet the write time-out.
            if write().await.is_err() && write().await.is_err() {
                write().await?;
            }
            Ok(())
        })
        .await
    }

    async fn read_chunks(&self, file: i64) -> Result<Sample> {
        let text = "SELECT data FROM bare.chunks WHERE file = ? AND run = ? AND number = ?";
        let select = self.prepare(text).await?;
        self.each_chunk(async |(run, number), data| {
            let found = self.session.execute_unpaged(&select, (file, run, number)).await?;
            let same = found.into_rows_result()?.single_row::<(&[u8],)>()?.0 == data;
            check(same, || format!("chunk {number} came back wrong"))
        })
        .await
    }

    /// One conditional batch after another, as each needs the version that the last one made.
    async fn write_entries(&self, folder: i64, count: usize) -> Result<Sample> {
        let seed = "INSERT INTO bare.folders (folder, name, version) VALUES (?, '', 0)";
        self.session.query_unpaged(seed, (folder,)).await?;
        let bump =
            "UPDATE bare.folders SET version = ? WHERE folder = ? AND name = '' IF version = ?";
        let insert = "INSERT INTO bare.folders (folder, name, value) VALUES (?, ?, ?)";
        let (bump, insert) = (self.prepare(bump).await?, self.prepare(insert).await?);
        let commit = async |(): &mut (), version: usize| {
            let numbers = version * ENTRIES_PER_BATCH..count.min((version + 1) * ENTRIES_PER_BATCH);
            let mut batch = Batch::default();
            batch.append_statement(bump.clone());
            repeat_n(&insert, numbers.len()).for_each(|row| batch.append_statement(row.clone()));
            let version = version as i64;
            let mut values = vec![[version + 1, folder, version].map(CqlValue::BigInt).to_vec()];
            values.extend(numbers.map(|number| {
                let value = CqlValue::Blob(content(number, ENTRY_BYTES).into());
                vec![CqlValue::BigInt(folder), CqlValue::Text(file_name(number)), value]
            }));
            let outcome = self.session.batch(&batch, values).await?.into_rows_result()?;
            let applied = outcome.first_row::<Row>()?.columns[0] == Some(CqlValue::Boolean(true));
            check(applied, || "a conditional batch was refused".into())
        };
        timed_requests([()], count.div_ceil(ENTRIES_PER_BATCH), commit).await
    }

    async fn read_entries(
        &self,
        folder: i64,
        count: usize,
        pick: impl Fn(usize) -> usize,
    ) -> Result<Sample> {
        let text = "SELECT value FROM bare.folders WHERE folder = ? AND name = ?";
        let select = self.prepare(text).await?;
        let read = async |(): &mut (), request| {
            let number = pick(request);
            let found = self.session.execute_unpaged(&select, (folder, file_name(number))).await?;
            let found = found.into_rows_result()?;
            let same = found.single_row::<(&[u8],)>()?.0 == content(number, ENTRY_BYTES);
            check(same, || format!("entry {number} came back wrong"))
        };
        timed_requests(repeat_n((), self.sizes.connections), count, read).await
    }

    async fn scan(&self, folder: i64) -> Result<Sample> {
        let text = "SELECT name, value FROM bare.folders WHERE folder = ? AND name > ''";
        let select = self.prepare(text).await?;
        timed(async {
            let rows = self.session.execute_iter(select, (folder,)).await?;
            let rows: Vec<(String, bytes::Bytes)> = rows.rows_stream()?.try_collect().await?;
            check(rows.len() == self.sizes.files, || format!("a scan gave {} rows", rows.len()))
        })
        .await
    }
}

#[async_trait(?Send)]
impl Contender for Driver {
    async fn run(&self, work: Work) -> Result<Sample> {
        let (sizes, fresh) = (self.sizes, fastrand::i64(..));
        let folder_of = async |count| self.write_entries(fresh, count).await.and(Ok(fresh));
        match work {
            Work::PutLarge => {
                let sample = self.write_chunks(fresh).await?;
                self.read_chunks(fresh).await.and(Ok(sample))
            }
            Work::GetLarge => {
                let write = async || self.write_chunks(fresh).await.and(Ok(fresh));
                self.read_chunks(*self.large_file.get_or_try_init(write).await?).await
            }
            Work::PutSmall => {
                let sample = self.write_entries(fresh, sizes.files).await?;
                self.read_entries(fresh, sizes.files, |number| number).await.and(Ok(sample))
            }
            Work::GetSmall => {
                let folder = self.working_set.get_or_try_init(|| folder_of(sizes.working_set));
                self.read_entries(*folder.await?, sizes.gets, |request| sizes.pick(request)).await
            }
            Work::List | Work::ListChanged => {
                self.scan(*self.listed.get_or_try_init(|| folder_of(sizes.files)).await?).await
            }
            _ => Err(format!("the driver is no baseline for {work:?}").into()),
        }
    }
}
