//! Writes and scans the `records` table.
//!
//! A removed row stays as a live row marked `removed`, because a scan fails once it has met
//! 100,000 tombstones, but can page past any number of rows.

use std::{
    sync::Arc,
    time::{SystemTime, UNIX_EPOCH},
};

use bytes::Bytes;
use futures_util::{Stream, TryStreamExt};
use scylla::{
    SerializeValue,
    policies::retry::FallthroughRetryPolicy,
    response::query_result::QueryResult,
    serialize::row::SerializeRow,
    statement::batch::{Batch, BatchType},
    value::{self, CqlTimestamp},
};
use tokio::sync::Semaphore;
use uuid::Uuid;

use super::{
    cql::{END_OF_TIME, Statement, rows, table},
    errors, ring,
    session::{CqlSession, Found},
    snapshots,
};
use crate::{
    Result,
    store::{Commit, Key, Row, Scan, Section},
};

const LONGEST_PAGE: usize = 5_000;

/// How long pages grow on their way past removed rows. The rows after those may be large.
const SKIPPING_PAGE: usize = 2_048;

/// Cassandra limits an answer only by its rows. So a scan that is bounded in bytes asks for few at
/// first, and all such scans together have only so many rows on their way.
const FIRST_STEP: usize = 64;
const LONGEST_STEP: usize = 256;
const ROWS_IN_FLIGHT: usize = 1_024;

/// The names of a section from `from` up to, but without, `until`, or to the section's end.
#[derive(Debug, PartialEq)]
pub(super) struct Gap {
    pub from: String,
    pub until: Option<String>,
}

/// The first name that sorts after `name`.
pub(super) fn successor(name: &str) -> String {
    format!("{name}\0")
}

pub(super) struct Records {
    session: CqlSession,
    seed: Statement,
    advance: Statement,
    commit_time: Statement,
    put: Statement,
    put_entry: Statement,
    clear: Statement,
    erase: Statement,
    values: Statement,
    names: Statement,
    partitions: Statement,
    in_flight: Semaphore,
}

impl Records {
    pub async fn prepare(session: CqlSession) -> Result<Self> {
        let (seed, advance, commit_time, put, put_entry, clear, erase, values, names, partitions) =
            tokio::try_join!(
                session.prepare(
                    "INSERT INTO ${keyspace}.records (partition_id, section, name, version, value)
                 VALUES (?, 0, '', 0, ?) USING TIMESTAMP ?"
                ),
                session.prepare(
                    "UPDATE ${keyspace}.records SET version = ?, value = ?, recent[?] = ?
                 WHERE partition_id = ? AND section = 0 AND name = '' IF version = ?"
                ),
                session.prepare(
                    "SELECT writetime(version) FROM ${keyspace}.records
                 WHERE partition_id = ? AND section = 0 AND name = ''"
                ),
                session.prepare(
                    "INSERT INTO ${keyspace}.records (partition_id, section, name, value, removed)
                 VALUES (?, ?, ?, ?, ?)"
                ),
                session.prepare(
                    "INSERT INTO ${keyspace}.records
                 (partition_id, section, name, value, removed, entry) VALUES (?, ?, ?, ?, ?, ?)"
                ),
                session.prepare(
                    "DELETE FROM ${keyspace}.records
                 WHERE partition_id = ? AND (section, name) >= (?, ?) AND (section, name) < (?, ?)"
                ),
                session.prepare(
                    "DELETE FROM ${keyspace}.records USING TIMESTAMP ? WHERE partition_id = ?"
                ),
                session.prepare(
                    "SELECT name, removed, value FROM ${keyspace}.records
                 WHERE partition_id = ? AND section = ? AND name >= ? LIMIT ?"
                ),
                session.prepare(
                    "SELECT name, removed, writetime(removed) FROM ${keyspace}.records
                 WHERE partition_id = ? AND section = ? AND name >= ? LIMIT ?"
                ),
                session.prepare(
                    "SELECT DISTINCT token(partition_id), partition_id FROM ${keyspace}.records
                 WHERE token(partition_id) > ? AND token(partition_id) <= ? LIMIT ?"
                ),
            )?;
        let in_flight = Semaphore::new(ROWS_IN_FLIGHT);
        Ok(Self {
            session,
            seed,
            advance,
            commit_time,
            put,
            put_entry,
            clear,
            erase,
            values,
            names,
            partitions,
            in_flight,
        })
    }

    pub async fn seed(&self, partition: Uuid, header: Bytes) -> Result<()> {
        // Negative, so that it loses to every commit, and to an earlier seed.
        let now = SystemTime::now().duration_since(UNIX_EPOCH).unwrap_or_default();
        self.session.execute(&self.seed, (partition, header, -(now.as_micros() as i64))).await?;
        Ok(())
    }

    pub async fn erase(&self, partition: Uuid) -> Result<()> {
        self.session.execute(&self.erase, (END_OF_TIME, partition)).await.map(drop)
    }

    pub async fn commit(&self, commit: &Commit) -> Result<bool> {
        let Commit { partition, version, .. } = *commit;
        let next = version.wrapping_add(1);
        let (slot, next) = (snapshots::recent_slot(next), next.cast_signed());
        let header = (next, commit.header.clone(), slot, next, partition, version.cast_signed());
        let mut batch = Batch::new(BatchType::Unlogged);
        // If a silent second attempt were refused, `false` would hide that the first had landed.
        batch.set_retry_policy(Some(Arc::new(FallthroughRetryPolicy)));
        let mut values = Vec::new();
        let mut push = |statement: &Statement, row: Box<dyn SerializeRow + Send + Sync>| {
            batch.append_statement(statement.as_ref().clone());
            values.push(row);
        };
        // This statement holds the condition.
        push(&self.advance, Box::new(header));
        for (key, row) in &commit.writes {
            // A null would be a tombstone, and an unset column would keep its old value.
            let value = row.as_ref().map(|row| row.value.clone()).unwrap_or_default();
            let (section, name, removed) = (key.section as i8, key.name.clone(), row.is_none());
            if key.section == Section::Entries {
                let entry = EntryCell::of(row.as_ref());
                push(&self.put_entry, Box::new((partition, section, name, value, removed, entry)));
            } else {
                push(&self.put, Box::new((partition, section, name, value, removed)));
            }
        }
        if let Some(Key { section, name }) = &commit.trim {
            let gap = Gap { from: String::new(), until: Some(successor(name)) };
            push(&self.clear, Box::new(bounds(partition, *section, gap)));
        }
        let answer = self.send(batch, values).await?;
        let coordinator = answer.request_coordinator().clone();
        let applied = was_applied(answer)
            .ok_or_else(|| errors::unavailable("its answer to a commit shows no outcome"))?;
        self.session.verify(&coordinator, if applied { Found::All } else { Found::Less }).await?;
        Ok(applied)
    }

    async fn send(
        &self,
        batch: Batch,
        values: Vec<impl SerializeRow + Send + Sync + 'static>,
    ) -> Result<QueryResult> {
        let sent = self.session.send(1, |driver| async move { driver.batch(&batch, values).await });
        sent.await?.map_err(errors::at_runtime)
    }

    /// The timestamp of the partition's latest commit. Every later one has a greater.
    pub async fn commit_time(&self, partition: Uuid) -> Result<Option<i64>> {
        let found = rows::<(i64,)>(self.session.execute(&self.commit_time, (partition,)).await?)?;
        Ok(found.first().map(|row| row.0))
    }

    /// Deletes what was written in the gaps up to the timestamp `until`.
    pub async fn clear(
        &self,
        partition: Uuid,
        section: Section,
        gaps: Vec<Gap>,
        until: i64,
    ) -> Result<()> {
        let statements = gaps.iter().map(|_| self.clear.as_ref().clone().into()).collect();
        let mut batch = Batch::new_with_statements(BatchType::Unlogged, statements);
        batch.set_timestamp(Some(until));
        let values: Vec<_> = gaps.into_iter().map(|gap| bounds(partition, section, gap)).collect();
        self.send(batch, values).await.map(drop)
    }

    pub async fn scan(&self, scan: &Scan) -> Result<Vec<(String, Bytes)>> {
        if scan.bytes < usize::MAX {
            return self.scan_in_steps(scan).await;
        }
        let mut found = Vec::new();
        let mut from = scan.after.as_deref().map(successor).unwrap_or_default();
        let mut skipping = 0;
        while found.len() < scan.limit {
            let wanted = scan.limit - found.len();
            let limit = wanted.clamp(skipping, LONGEST_PAGE);
            let page = self.values(scan, from, limit).await?;
            let next = page.get(limit - 1).map(|(name, ..)| successor(name));
            let live = page.into_iter().filter(|(_, removed, _)| !removed);
            found.extend(live.map(|(name, _, value)| (name, value)).take(wanted));
            let Some(next) = next else { break };
            from = next;
            skipping = (limit * 8).min(SKIPPING_PAGE);
        }
        Ok(found)
    }

    async fn scan_in_steps(&self, scan: &Scan) -> Result<Vec<(String, Bytes)>> {
        let range = (scan.partition, scan.section);
        let mut from = scan.after.as_deref().map(successor).unwrap_or_default();
        let (mut found, mut bytes, mut step, mut skipping) = (Vec::new(), 0, FIRST_STEP, false);
        while !scan.is_met_by(found.len(), bytes) {
            let wanted = step.min(scan.limit - found.len());
            let _room = self.in_flight.acquire_many(wanted as u32).await;
            let mut limit = wanted;
            if skipping {
                // Names alone tell how long a page may be, and yet hold only the wanted rows.
                let names = self.names(range, from, SKIPPING_PAGE, scan.all_copies).await?;
                let live: Vec<_> =
                    (0..names.len()).filter(|&at| !names[at].1).take(wanted).collect();
                let (Some(&first), Some(&last)) = (live.first(), live.last()) else {
                    let Some((last, ..)) = names.get(SKIPPING_PAGE - 1) else { break };
                    from = successor(last);
                    continue;
                };
                (from, limit) = (names[first].0.clone(), wanted.max(last - first + 1));
            }
            let page = self.values(scan, from, limit).await?;
            let (next, before) =
                (page.get(limit - 1).map(|(name, ..)| successor(name)), found.len());
            for (name, removed, value) in page {
                if !removed && !scan.is_met_by(found.len(), bytes) {
                    bytes += name.len() + value.len();
                    // A slice would keep alive the rows that were too many.
                    found.push((name, Bytes::copy_from_slice(&value)));
                }
            }
            let Some(next) = next else { break };
            (from, skipping) = (next, (found.len() - before) * 8 < limit);
            if let Some(usual) = bytes.checked_div(found.len()) {
                step = (scan.bytes.saturating_sub(bytes) / usual.max(1) + 1).min(LONGEST_STEP);
            }
        }
        Ok(found)
    }

    /// Up to `limit` rows from `from` on, each with whether it is removed.
    async fn values(
        &self,
        scan: &Scan,
        from: String,
        limit: usize,
    ) -> Result<Vec<(String, bool, Bytes)>> {
        let values = (scan.partition, scan.section as i8, from, limit as i32);
        let page = self.session.scan(&self.values, values, scan.all_copies).await?;
        rows(page.map_err(errors::at_runtime)?)
    }

    /// Up to `limit` names from `from` on, each with whether it is removed, and when that was written.
    pub async fn names(
        &self,
        (partition, section): (Uuid, Section),
        from: String,
        limit: usize,
        all_copies: bool,
    ) -> Result<Vec<(String, bool, i64)>> {
        let values = (partition, section as i8, from, limit as i32);
        let page = self.session.scan(&self.names, values, all_copies).await?;
        rows(page.map_err(errors::at_runtime)?)
    }

    pub fn partitions(&self) -> impl Stream<Item = Result<Uuid>> {
        ring::walk(&self.session, &self.partitions, 1_000, |row: &(i64, Uuid)| row.0)
            .map_ok(|row| row.1)
    }
}

#[derive(SerializeValue)]
struct EntryCell {
    id: Option<Uuid>,
    directory: Option<bool>,
    size: Option<i64>,
    modified: Option<CqlTimestamp>,
    owner: Option<String>,
}

impl EntryCell {
    fn of(row: Option<&Row>) -> Self {
        let columns = row.and_then(|row| row.columns.as_ref());
        Self {
            id: columns.map(|columns| columns.id),
            directory: columns.map(|columns| columns.directory),
            size: columns.map(|columns| columns.size.cast_signed()),
            modified: columns.map(|columns| CqlTimestamp(columns.modified_ms)),
            owner: columns.map(|columns| columns.owner.clone()),
        }
    }
}

fn bounds(partition: Uuid, section: Section, gap: Gap) -> (Uuid, i8, String, i8, String) {
    let section = section as i8;
    let (last_section, until) = gap.until.map_or((section + 1, String::new()), |u| (section, u));
    (partition, section, gap.from, last_section, until)
}

/// Whether a conditional batch was applied. The columns after the first depend on that.
fn was_applied(answer: QueryResult) -> Option<bool> {
    table(answer).ok()?.first_row::<value::Row>().ok()?.columns.first()?.as_ref()?.as_boolean()
}
