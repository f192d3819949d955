//! `/-/changes`: the change feed as JSON.

use std::{
    collections::{BTreeMap, HashSet},
    time::Duration,
};

use axum::body::Body;
use serde::Serialize;
use serde_json::json;

use super::json;
use crate::{
    Path,
    api::{ChangedPath, ChangesOptions, EventDocument},
    http::common::{FileRequest, HttpResult, Problem},
};

const MAX_WAIT_SECONDS: u64 = 60;

pub(crate) async fn changes(req: FileRequest, _: Body) -> HttpResult {
    let path: Path = req.query.value("path")?.unwrap_or_default().parse()?;
    let seconds = |text: &str| {
        text.parse().ok().filter(|&seconds| seconds <= MAX_WAIT_SECONDS).ok_or_else(|| {
            Problem::bad_request(format!("?wait is {text:?}; use 0 to {MAX_WAIT_SECONDS} seconds"))
        })
    };
    let wait = Duration::from_secs(req.query.value("wait")?.map_or(Ok(0), seconds)?);
    let since = req.query.value("since")?.filter(|text| !text.is_empty());
    let since = since.map(str::parse).transpose()?;
    let wait = if since.is_some() { wait } else { Duration::ZERO };
    let page = req.files.changes(&path, ChangesOptions { since, wait, with_events: true }).await?;
    let changes = items(&page.changes);
    Ok(json::document(&json!({ "changes": changes, "next": page.next, "more": page.more })))
}

#[derive(Serialize)]
#[serde(untagged)]
enum Item<'a> {
    Event {
        #[serde(flatten)]
        event: EventDocument<'a>,
        tree: bool,
    },
    Path {
        path: String,
        tree: bool,
    },
}

/// Each event once, in the order of their times, and then the paths that none of them stands for.
fn items(changes: &[ChangedPath]) -> Vec<Item<'_>> {
    let mut events = BTreeMap::new();
    for change in changes {
        let Some(event) = &change.event else { continue };
        // Its source, unless the reader gets only its destination.
        if event.path.as_ref() == Some(&change.path) || !events.contains_key(&event.id) {
            events.insert(event.id, (event, change));
        }
    }
    let told = events.values().map(|(_, change)| (&change.path, change.kind.is_tree()));
    let told: HashSet<_> = told.flat_map(|(path, tree)| [(path, tree), (path, false)]).collect();
    let mut others = BTreeMap::<String, bool>::new();
    for change in changes.iter().filter(|it| !told.contains(&(&it.path, it.kind.is_tree()))) {
        *others.entry(change.path.to_string()).or_default() |= change.kind.is_tree();
    }
    let events = events.into_values().map(|(event, change)| {
        let mut event = event.document();
        event.path = Some(&change.path);
        Item::Event { event, tree: change.kind.is_tree() }
    });
    events.chain(others.into_iter().map(|(path, tree)| Item::Path { path, tree })).collect()
}
