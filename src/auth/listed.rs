//! The users of the file and of the flags, as far as the roster vouches for them.

use std::collections::{BTreeMap, HashSet};

use uuid::Uuid;

use super::{
    Password,
    roster::RosterSync,
    secrets::{TokenHash, sign, truncate_to_id},
    users::{FileUser, UserList},
};
use crate::api::GrantList;

#[derive(Default)]
pub(super) struct Listed {
    /// Whether the flags ask for users at all. A users file that lists none does.
    pub is_required: bool,
    /// Whether some users are left out because their file is unusable.
    pub has_suspended_users: bool,
    pub users: BTreeMap<String, ListedUser>,
    /// Of those that are left out too.
    pub names: HashSet<String>,
    pub groups: BTreeMap<String, GrantList>,
}

pub(super) struct ListedUser {
    pub incarnation: Uuid,
    /// In the roster.
    pub key: Uuid,
    pub password: Option<(Password, Secret)>,
    pub tokens: Vec<(TokenHash, Secret)>,
    pub groups: Vec<String>,
    pub grants: GrantList,
    pub is_from_flags: bool,
}

/// Stands for a password or a token, during one incarnation of it and of its user.
#[derive(Clone, Copy)]
pub(super) struct Secret {
    pub id: Uuid,
    /// Signs what is issued for it.
    pub key: [u8; 32],
}

impl Secret {
    pub fn derive(key: &[u8], parts: &[&[u8]]) -> Self {
        let key = sign(key, parts);
        Self { id: truncate_to_id(sign(&key, &[b"id"])), key }
    }
}

impl Listed {
    /// Each source comes with whether it is usable.
    pub fn new(sources: &[(&UserList, bool)], roster: &RosterSync) -> Self {
        let mut listed = Self { is_required: true, ..Self::default() };
        for &(source, is_usable) in sources {
            listed.names.extend(source.users.iter().map(|user| user.name.clone()));
            listed.has_suspended_users |= !is_usable;
            if is_usable {
                let vouched = |user: &FileUser| Some((user.name.clone(), vouched(user, roster)?));
                listed.users.extend(source.users.iter().filter_map(vouched));
                listed.groups.extend(source.groups.clone());
            }
        }
        listed
    }
}

fn vouched(user: &FileUser, roster: &RosterSync) -> Option<ListedUser> {
    let key = roster.key(user, b"");
    let incarnation = roster.incarnation(key)?;
    // Knowing one takes both the store and the users file.
    let secret = |stored: &[u8]| {
        let key = roster.key(user, stored);
        let ids = [key, incarnation, roster.incarnation(key)?].map(Uuid::into_bytes);
        Some(Secret::derive(roster.signing_key(), &[b"credential", ids.as_flattened(), stored]))
    };
    Some(ListedUser {
        incarnation,
        key,
        password: user.password.as_ref().and_then(|it| Some((it.clone(), secret(it.as_bytes())?))),
        tokens: user.tokens.iter().filter_map(|it| Some((*it, secret(it.as_bytes())?))).collect(),
        groups: user.groups.clone(),
        grants: user.grants.clone(),
        is_from_flags: user.is_from_flags,
    })
}
