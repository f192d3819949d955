//! The accounts that a store keeps. Their JSON is part of the store's format, and their meaning is `auth`'s.

use serde::{Deserialize, Serialize};
use uuid::Uuid;

use super::{Hook, Path, Recipient};
use crate::env::Millis;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum AccountRow {
    User(StoredUser),
    Group(StoredGroup),
    Token(AppToken),
    Home(Home),
    /// By this a recipient finds a share. It is written before the share is.
    Received {
        share: Uuid,
        recipient: Recipient,
        created: Millis,
    },
    Departure(Departure),
    Hook(Hook),
    /// A provider's user was deleted here, so their earlier access tokens must not make them anew.
    Former {
        issuer: String,
        subject: String,
        time: Millis,
    },
}

impl AccountRow {
    /// The name of its row.
    pub fn key(&self) -> String {
        match self {
            Self::User(user) => format!("user/{}", user.name),
            Self::Group(group) => format!("group/{}", group.name),
            Self::Token(token) => Self::token_key(token.id),
            Self::Former { issuer, subject, .. } => format!("former/{issuer} {subject}"),
            Self::Hook(hook) => Hook::key(hook.id),
            Self::Home(home) => format!("home/{}", home.owner.name),
            Self::Received { share, .. } => format!("received/{share}"),
            Self::Departure(Departure { user, .. }) => {
                format!("departure/{}/{}", user.id, user.name)
            }
        }
    }

    pub fn token_key(id: Uuid) -> String {
        format!("token/{id}")
    }
}

/// A row's name, with what it holds now.
pub(crate) type AccountUpdate = (String, Option<AccountRow>);

/// What brings a reader up to `generation`.
#[derive(Default)]
pub(crate) struct AccountChanges {
    pub generation: u64,
    /// Whether the store has ever had a user.
    pub has_users: bool,
    /// Whether these are all the rows, and not just those that changed.
    pub is_whole: bool,
    pub updates: Vec<AccountUpdate>,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case", try_from = "String")]
pub(crate) enum Grant {
    Read,
    Upload,
    Write,
    Admin,
}

impl Grant {
    pub const ALL: [Self; 4] = [Self::Read, Self::Upload, Self::Write, Self::Admin];

    pub fn word(self) -> &'static str {
        match self {
            Self::Read => "read",
            Self::Upload => "upload",
            Self::Write => "write",
            Self::Admin => "admin",
        }
    }
}

impl TryFrom<String> for Grant {
    type Error = &'static str;

    fn try_from(text: String) -> Result<Self, Self::Error> {
        let known = Self::ALL.into_iter().find(|grant| grant.word() == text);
        known.ok_or("a grant is read, upload, write or admin")
    }
}

pub(crate) type GrantList = Vec<(Path, Grant)>;

/// A name, with what tells its bearer from all others who have it before or after.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct Person {
    pub name: String,
    pub id: Uuid,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct StoredUser {
    pub name: String,
    /// For life. The home goes by it, and what colleagues have shared.
    pub id: Uuid,
    /// Enabling a disabled user gives them another, so that nothing which ended comes back.
    pub incarnation: Uuid,
    /// A hash.
    pub password: Option<String>,
    pub groups: Vec<String>,
    pub grants: GrantList,
    pub disabled: bool,
    pub provider: Option<ProviderAccount>,
}

/// Who a user is at an identity provider, and what that last said.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct ProviderAccount {
    pub issuer: String,
    pub subject: String,
    pub groups: Vec<String>,
    /// When the provider last vouched for the user.
    pub confirmed: Millis,
    /// When it refused to, if it has since.
    pub refused: Option<Millis>,
    /// When a check first got no answer, if none has got one since.
    pub unanswered: Option<Millis>,
    pub next_check: Millis,
    /// One replica checks at a time, since a refresh token may work only once.
    pub checking_until: Millis,
    pub refresh_token: Option<String>,
    /// If the refresh token ends by itself, a refusal from then on says nothing of the user.
    pub refresh_expires: Option<Millis>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct StoredGroup {
    pub name: String,
    pub grants: GrantList,
}

/// A token that a user has made.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct AppToken {
    pub id: Uuid,
    /// With their incarnation.
    pub owner: Person,
    pub name: String,
    #[serde(with = "hex::serde::no_prefix")]
    pub sha256: [u8; 32],
    pub created: Millis,
    pub expires: Option<Millis>,
    /// It has only what both these and its owner's allow.
    pub grants: Option<GrantList>,
    /// The token that made it, and with which it ends.
    pub parent: Option<Uuid>,
    /// A change of this alone begins no new generation.
    pub last_used: Option<Millis>,
}

/// Whose the home of a name is.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct Home {
    pub owner: Person,
    /// Whether the place's past is another's: an earlier user had the name, or no folder was there.
    pub is_reused: bool,
    /// The id of the folder that got the quota.
    pub folder: Option<Uuid>,
    /// The id of an earlier owner's folder, while that is being moved aside.
    pub displaces: Option<Uuid>,
    /// The place's past is the owner's from then on. `None` until the folder is ready.
    pub since: Option<Millis>,
}

/// What is left to do for an incarnation that has ended.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct Departure {
    /// With that incarnation.
    pub user: Person,
    pub time: Millis,
    /// A disabled user's stay, to be handed over.
    pub drops_links: bool,
    /// The id of a user who is gone for good, and receives no shares any more.
    pub deleted: Option<Uuid>,
}
