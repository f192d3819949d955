//! What all replicas must know of users, so that an end of access holds everywhere and for good.
//!
//! Keys and ids are opaque to the file system. The JSON of these types is part of the store's format.

use std::{collections::BTreeMap, time::Duration};

use async_trait::async_trait;
use serde::{Deserialize, Serialize};
use uuid::Uuid;

use super::{
    AccountChanges, AccountUpdate, Actor, Cursor, Event, EventFilter, EventRun, HookState, Person,
    Service,
};
use crate::{Result, env::Millis};

/// The whole file system, with no caller's rights applied. Only `auth` holds one.
#[async_trait]
pub(crate) trait Registry: Service {
    /// By the file system's clock.
    fn now(&self) -> Millis;

    /// A random secret, the same for every process on the store.
    async fn signing_key(&self) -> Result<&[u8]>;

    /// `None` if it is still at the generation `known`.
    async fn roster(&self, known: Option<u64>) -> Result<Option<Roster>>;

    /// Makes those of the updates that still apply, and then marks the roster as initialized.
    async fn update_roster(&self, updates: Vec<RosterUpdate>) -> Result<()>;

    /// What has changed since the generation `known`, if anything has.
    async fn accounts(&self, known: Option<u64>) -> Result<Option<AccountChanges>>;

    /// All or nothing. `false` if the accounts are no longer at `generation`.
    async fn change_accounts(
        &self,
        generation: u64,
        updates: Vec<AccountUpdate>,
        events: Vec<Event>,
    ) -> Result<bool>;

    async fn note_token_use(&self, tokens: Vec<Uuid>) -> Result<()>;

    /// When each was last used.
    async fn token_use(&self, tokens: &[Uuid]) -> Result<Vec<Option<Millis>>>;

    /// Makes another user a share's creator. `to` has their incarnation.
    async fn reassign_share(&self, id: Uuid, to: Person, actor: Actor) -> Result<()>;

    /// For what no commit stands behind, such as a sign-in. A crash may lose the last moment's.
    fn note_event(&self, event: Event);

    /// The end of the feed, after all that this process has committed.
    async fn end_of_events(&self) -> Result<Cursor>;

    /// Some of the events after `since`, or just those up to the `next` of an earlier call.
    async fn events_after(
        &self,
        since: Cursor,
        until: Option<Cursor>,
        filter: &EventFilter,
        wait: Duration,
    ) -> Result<EventRun>;

    async fn hook_state(&self, hook: Uuid) -> Result<HookState>;

    /// `false` if the state is another by now, or the hook has gone.
    async fn swap_hook_state(&self, hook: Uuid, from: &HookState, to: &HookState) -> Result<bool>;

    /// If its user has too many, the oldest ends.
    async fn open_session(&self, user: Uuid, session: Session) -> Result<()>;

    /// Those of a user that have not expired, the oldest first.
    async fn sessions(&self, user: Uuid) -> Result<Vec<Session>>;

    /// The credential that a session was opened with, unless it has ended.
    async fn session(&self, name: SessionKey) -> Result<Option<Uuid>>;

    /// Returns once no replica knows the session any more.
    async fn end_session(&self, name: SessionKey) -> Result<()>;
}

/// The users, passwords and tokens that are in force, each under a hash of itself.
#[derive(Default)]
pub(crate) struct Roster {
    pub generation: u64,
    /// Whether a server with users has been here before.
    pub initialized: bool,
    pub incarnations: BTreeMap<Uuid, Incarnation>,
}

/// One unbroken period in which a user, a password or a token is listed.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Incarnation {
    /// Never used again for its key. It is nil for those who were in the first roster.
    pub id: Uuid,
    /// For a user, the name.
    pub user: Option<String>,
    /// Set by a replica that does not list it, and cleared by any that does. Each has its own id.
    #[serde(rename = "doubt")]
    pub suspicion: Option<Uuid>,
}

/// A compare-and-set: it applies only while the key holds `from`.
#[derive(Clone)]
pub(crate) struct RosterUpdate {
    pub key: Uuid,
    pub from: Option<Incarnation>,
    pub to: Option<Incarnation>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct SessionKey {
    /// The user's key in the roster.
    pub user: Uuid,
    /// A hash of the cookie's secret.
    pub id: Uuid,
}

/// One sign-in of a browser.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct Session {
    pub id: Uuid,
    pub credential: Uuid,
    pub expires: Millis,
    /// From where it was opened, and the start of that browser's `User-Agent`.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub address: String,
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub agent: String,
}
