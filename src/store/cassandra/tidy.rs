//! Replaces each run of removed rows with one range tombstone.
//!
//! A range reaches to the live rows on both sides, and so swallows the older ranges there. A scan
//! therefore meets at most one range for each row that it returns.

use uuid::Uuid;

use super::{
    CassandraStore,
    records::{Gap, successor},
};
use crate::{
    Result,
    store::{Freshness, Section, Store},
};

const PAGE_ROWS: usize = 2_000;

/// Keeps a batch small when names are long.
const PAGE_NAME_BYTES: usize = 1 << 20;

const REFUSALS_IN_A_ROW: u32 = 4;

pub(super) async fn tidy(
    store: &CassandraStore,
    partition: Uuid,
    section: Section,
) -> Result<bool> {
    // Where the run that is being looked at starts: just after a live row.
    let mut run_start = String::new();
    let mut refusals = 0;
    while refusals < REFUSALS_IN_A_ROW {
        // Settled, or the scan could miss a row of this very version, and the range would take it.
        let Some(seen) = store.read(partition, &[], Freshness::Settled).await? else {
            return Ok(true);
        };
        // What was scanned under another version says nothing about this one.
        let mut from = run_start.clone();
        loop {
            let mut page = store.records.names(partition, section, from, PAGE_ROWS).await?;
            let is_last = !shorten(&mut page) && page.len() < PAGE_ROWS;
            let (gaps, next_run_start) = gaps(&run_start, &page, is_last);
            if !gaps.is_empty() {
                if !store.records.clear(partition, &seen, section, gaps).await? {
                    break;
                }
                refusals = 0;
            }
            let Some((name, _)) = page.last().filter(|_| !is_last) else { return Ok(true) };
            (from, run_start) = (successor(name), next_run_start);
        }
        refusals += 1;
    }
    Ok(false)
}

/// Whether it dropped any rows.
fn shorten(page: &mut Vec<(String, bool)>) -> bool {
    let (rows, mut bytes) = (page.len(), 0);
    page.retain(|(name, _)| {
        bytes += name.len();
        bytes <= PAGE_NAME_BYTES
    });
    page.len() < rows
}

/// The ranges that cover a page's removed rows, and where the run at its end starts.
fn gaps(run_start: &str, page: &[(String, bool)], is_last: bool) -> (Vec<Gap>, String) {
    let mut gaps = Vec::new();
    let mut from = run_start.to_owned();
    let mut last_removed = None;
    for (name, removed) in page {
        if *removed {
            last_removed = Some(name);
            continue;
        }
        if last_removed.take().is_some() {
            gaps.push(Gap { from, until: Some(name.clone()) });
        }
        from = successor(name);
    }
    if let Some(name) = last_removed {
        gaps.push(Gap { from: from.clone(), until: (!is_last).then(|| successor(name)) });
    }
    (gaps, from)
}
