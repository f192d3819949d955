//! Webhooks, as a store keeps them. The JSON of `Hook` and `HookState` is part of its format.

use serde::{Deserialize, Serialize};
use uuid::Uuid;

use super::{Cursor, Event, EventFilter, Op, Path};
use crate::env::Millis;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct Hook {
    pub id: Uuid,
    pub path: Path,
    pub url: String,
    pub ops: Vec<Op>,
    /// Signs its deliveries.
    #[serde(with = "hex::serde::no_prefix")]
    pub key: [u8; 32],
    pub creator: Option<String>,
    pub created: Millis,
    /// Where the feed stood then.
    pub since: Cursor,
}

impl Hook {
    pub fn key(id: Uuid) -> String {
        format!("hook/{id}")
    }

    pub fn filter(&self) -> EventFilter {
        EventFilter { path: self.path.clone(), user: None, ops: self.ops.clone() }
    }
}

/// How far a hook's deliveries are.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct HookState {
    /// The receiver has all before it. `None` stands for the hook's `since`.
    pub cursor: Option<Cursor>,
    /// The id and the end of the delivery that is under way, which every retry keeps.
    pub pending: Option<(Uuid, Cursor)>,
    /// Who delivers, and until when the others leave it to them.
    pub lease: (Uuid, Millis),
    /// Since the last success.
    pub failures: u32,
    pub next_attempt: Millis,
    pub last_success: Option<Millis>,
    pub last_error: Option<(Millis, String)>,
    pub is_disabled: bool,
}

/// The events between two cursors.
#[derive(Debug, Default)]
pub(crate) struct EventRun {
    pub events: Vec<Event>,
    pub next: Cursor,
    /// Some may have gone before they were read.
    pub has_gap: bool,
}
