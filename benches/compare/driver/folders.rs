//! A folder as one partition of entries, which changes only under its version.

use std::{cell::RefCell, iter::repeat_n, rc::Rc};

use futures_util::{TryStreamExt, future::try_join_all};
use scylla::{
    client::session::Session,
    response::query_result::QueryResult,
    statement::{batch::Batch, prepared::PreparedStatement},
    value::{CqlValue, Row},
};
use tokio::sync::Mutex;

use super::prepare;
use crate::{
    content::{content, file_name},
    work::{Result, check},
};

pub const ENTRIES_PER_BATCH: usize = 32;
const ENTRY_BYTES: usize = 300;
/// A batch of larger files would come near the node's limit for one write.
const MOST_INLINE_BYTES: usize = 128 << 10;

const STATEMENTS: [&str; 6] = [
    "UPDATE bare.folders SET version = ? WHERE folder = ? AND name = '' IF version = ?",
    "INSERT INTO bare.folders (folder, name, value) VALUES (?, ?, ?)",
    "SELECT value FROM bare.folders WHERE folder = ? AND name = ?",
    "SELECT name, value FROM bare.folders WHERE folder = ? AND name > ''",
    "INSERT INTO bare.chunks (file, run, number, data) VALUES (?, ?, 0, ?)",
    "SELECT data FROM bare.chunks WHERE file = ? AND run = ? AND number = 0",
];

/// Where each file's content lies, and its length.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub enum Layout {
    /// In the entry's row.
    Inline(usize),
    /// In a row of its own, which is written first and read second.
    Apart(usize),
}

impl Layout {
    pub const BARE: Self = Self::Inline(0);

    /// The first is the one with the fewest reads.
    pub fn all_for(file_bytes: usize) -> Vec<Self> {
        let inline = (file_bytes <= MOST_INLINE_BYTES).then_some(Self::Inline(file_bytes));
        inline.into_iter().chain((file_bytes > 0).then_some(Self::Apart(file_bytes))).collect()
    }

    fn entry(self, number: usize) -> &'static [u8] {
        content(number, ENTRY_BYTES + if let Self::Inline(bytes) = self { bytes } else { 0 })
    }
}

pub struct Folder {
    id: i64,
    layout: Layout,
    version: Mutex<i64>,
    /// The files that the next batch carries.
    waiting: RefCell<Vec<usize>>,
}

pub struct Folders {
    session: Rc<Session>,
    bump: PreparedStatement,
    insert: PreparedStatement,
    select: PreparedStatement,
    scan: PreparedStatement,
    insert_content: PreparedStatement,
    select_content: PreparedStatement,
}

impl Folders {
    pub async fn new(session: Rc<Session>) -> Result<Self> {
        let prepared = try_join_all(STATEMENTS.map(|text| prepare(&session, text))).await?;
        let [bump, insert, select, scan, insert_content, select_content] =
            prepared.try_into().map_err(|_| "a statement is missing")?;
        Ok(Self { session, bump, insert, select, scan, insert_content, select_content })
    }

    pub async fn create(&self, layout: Layout) -> Result<Folder> {
        let seed = "INSERT INTO bare.folders (folder, name, version) VALUES (?, '', 0)";
        let id = fastrand::i64(..);
        self.session.query_unpaged(seed, (id,)).await?;
        Ok(Folder { id, layout, version: Mutex::new(0), waiting: RefCell::default() })
    }

    /// Writers who come while a batch is on its way share the next one.
    pub async fn write(&self, folder: &Folder, numbers: &[usize]) -> Result {
        if let Layout::Apart(bytes) = folder.layout {
            let write = |&number: &usize| {
                let row = (folder.id, number as i32, content(number, bytes));
                self.session.execute_unpaged(&self.insert_content, row)
            };
            try_join_all(numbers.iter().map(write)).await?;
        }
        folder.waiting.borrow_mut().extend(numbers);
        let mut version = folder.version.lock().await;
        if !folder.waiting.borrow().contains(&numbers[0]) {
            return Ok(());
        }
        let (numbers, mut batch) = (folder.waiting.take(), Batch::default());
        batch.append_statement(self.bump.clone());
        repeat_n(&self.insert, numbers.len()).for_each(|row| batch.append_statement(row.clone()));
        let mut values = vec![[*version + 1, folder.id, *version].map(CqlValue::BigInt).to_vec()];
        values.extend(numbers.into_iter().map(|number| {
            let value = CqlValue::Blob(folder.layout.entry(number).into());
            vec![CqlValue::BigInt(folder.id), CqlValue::Text(file_name(number)), value]
        }));
        *version += 1;
        check_applied(self.session.batch(&batch, values).await?)
    }

    /// A conditional write that changes nothing else.
    pub async fn bump(&self, folder: &Folder) -> Result {
        let mut version = folder.version.lock().await;
        *version += 1;
        let values = (*version, folder.id, *version - 1);
        check_applied(self.session.execute_unpaged(&self.bump, values).await?)
    }

    pub async fn read(&self, folder: &Folder, number: usize) -> Result {
        let found = self.session.execute_unpaged(&self.select, (folder.id, file_name(number)));
        check_value(found.await?, folder.layout.entry(number))?;
        let Layout::Apart(bytes) = folder.layout else { return Ok(()) };
        let found = self.session.execute_unpaged(&self.select_content, (folder.id, number as i32));
        check_value(found.await?, content(number, bytes))
    }

    pub async fn count(&self, folder: &Folder) -> Result<usize> {
        let rows = self.session.execute_iter(self.scan.clone(), (folder.id,)).await?;
        let rows: Vec<(String, bytes::Bytes)> = rows.rows_stream()?.try_collect().await?;
        Ok(rows.len())
    }
}

fn check_value(found: QueryResult, expected: &[u8]) -> Result {
    let same = found.into_rows_result()?.single_row::<(&[u8],)>()?.0 == expected;
    check(same, || "a row came back wrong".into())
}

fn check_applied(outcome: QueryResult) -> Result {
    let row = outcome.into_rows_result()?.first_row::<Row>()?;
    check(row.columns[0] == Some(CqlValue::Boolean(true)), || {
        "a conditional write was refused".into()
    })
}
