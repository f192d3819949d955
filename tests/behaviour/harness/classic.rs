//! A keyspace in the classic four-table layout, written as its own server would.

use scylla::{
    client::{caching_session::CachingSession, session_builder::SessionBuilder},
    response::query_result::QueryResult,
    serialize::row::SerializeRow,
};
use uuid::Uuid;

const TABLES: [&str; 4] = [
    "file (id uuid PRIMARY KEY, name text, size bigint, modified bigint, group text, owner text, \
     hidden boolean, directory boolean)",
    "chunk (file_id uuid, chunk_number int, content blob, PRIMARY KEY (file_id, chunk_number))",
    "path (path text PRIMARY KEY, file_id uuid)",
    "parent_path (path text, file_id uuid, PRIMARY KEY (path, file_id))",
];

pub struct Classic {
    session: CachingSession,
    keyspace: String,
}

impl Classic {
    /// Every entry has this time, the owner `ada` and the group `staff`. A leading dot hides it.
    pub const MODIFIED: &str = "2014-05-13T16:53:20.123000000Z";

    pub async fn create(url: &str) -> Self {
        let (hosts, keyspace) = url.strip_prefix("cassandra://").unwrap().split_once('/').unwrap();
        let builder = SessionBuilder::new().known_nodes(hosts.split(','));
        let session = builder.fetch_schema_metadata(false).build().await.unwrap();
        let classic =
            Self { session: CachingSession::from(session, 32), keyspace: keyspace.into() };
        let copies = "{'class': 'SimpleStrategy', 'replication_factor': 1}";
        classic.run(&format!("CREATE KEYSPACE @ WITH replication = {copies}"), ()).await;
        for table in TABLES {
            classic.run(&format!("CREATE TABLE @.{table}"), ()).await;
        }
        classic.folder("/").await;
        classic
    }

    /// `@` stands for the keyspace.
    pub async fn run(&self, cql: &str, values: impl SerializeRow) -> QueryResult {
        self.session.execute_unpaged(cql.replace('@', &self.keyspace), values).await.unwrap()
    }

    pub async fn folder(&self, path: &str) -> Uuid {
        self.entry(path, None).await
    }

    pub async fn file(&self, path: &str, content: &[u8]) -> Uuid {
        let id = self.entry(path, Some(content.len() as i64)).await;
        for (number, chunk) in (0..).zip(content.chunks(1 << 20)) {
            self.chunk(id, number, chunk).await;
        }
        id
    }

    pub async fn chunk(&self, id: Uuid, number: i32, content: &[u8]) {
        let cql = "INSERT INTO @.chunk (file_id, chunk_number, content) VALUES (?, ?, ?)";
        self.run(cql, (id, number, content)).await;
    }

    async fn entry(&self, path: &str, size: Option<i64>) -> Uuid {
        let (id, (parent, name)) = (Uuid::new_v4(), path.rsplit_once('/').unwrap());
        let file = "INSERT INTO @.file (id, name, size, modified, group, owner, hidden, directory)
                    VALUES (?, ?, ?, 1400000000123, 'staff', 'ada', ?, ?)";
        self.run(file, (id, name, size.unwrap_or(0), name.starts_with('.'), size.is_none())).await;
        self.run("INSERT INTO @.path (path, file_id) VALUES (?, ?)", (path, id)).await;
        let parent = if parent.is_empty() { "/" } else { parent };
        self.run("INSERT INTO @.parent_path (path, file_id) VALUES (?, ?)", (parent, id)).await;
        id
    }
}
