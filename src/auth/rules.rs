//! Who may do what, at one time.

use std::{collections::HashMap, sync::Arc};

use twox_hash::XxHash3_64;
use uuid::Uuid;

use super::{
    Caller, Password, Rights,
    caller::{LinkScope, identity},
    grants::{Basis, Grants, Holding},
    links::visitor_name,
    listed::{Listed, ListedUser, Secret},
    secrets::TokenHash,
    stored::Stored,
    users::ANONYMOUS,
};
use crate::{
    Path,
    api::{
        AppToken, Grant, GrantList, Name, ProviderAccount, Recipient, Share, ShareFault, StoredUser,
    },
    env::Millis,
};

#[derive(Default)]
pub(super) struct Rules {
    pub listed: Arc<Listed>,
    pub stored: Arc<Stored>,
    /// The folder that holds the homes.
    homes: Option<Path>,
    pub anonymous: Arc<Caller>,
    /// Those who are not disabled.
    pub users: HashMap<String, Arc<User>>,
    pub tokens: HashMap<TokenHash, Arc<Credential>>,
    /// Passwords, tokens and accounts at the provider, by their ids.
    pub credentials: HashMap<Uuid, Arc<Credential>>,
    passwords: HashMap<String, (Password, Arc<Credential>)>,
    decoys: Vec<Password>,
    /// Users' names, by issuer and subject.
    pub subjects: HashMap<(String, String), String>,
    /// The ids of the shares with each user and each group.
    shared_with_users: HashMap<String, Vec<(Uuid, Uuid)>>,
    shared_with_groups: HashMap<String, Vec<Uuid>>,
}

pub(super) struct User {
    /// Without what colleagues have shared.
    pub caller: Arc<Caller>,
    /// What their sessions are kept under.
    pub key: Uuid,
    /// For a user of the provider, the credential that a sign-in there proves.
    pub provider_credential: Option<Uuid>,
    /// Where their home is or will be.
    pub home: Option<Path>,
    pub receives: bool,
    /// Whether they have a way in that does not run out.
    can_sign_in: bool,
}

/// A way to sign in. What is issued for it names its `id`, and so ends with it and stays ended.
pub(super) struct Credential {
    pub id: Uuid,
    pub secret: [u8; 32],
    pub user: Arc<User>,
    /// The user, within `limit`.
    pub caller: Arc<Caller>,
    pub kind: CredentialKind,
    pub expires: Option<Millis>,
    pub limit: Option<Grants>,
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum CredentialKind {
    Password,
    Provider,
    ListedToken,
    AppToken,
}

impl Rules {
    pub fn new(listed: Arc<Listed>, stored: Arc<Stored>, homes: Option<Path>) -> Self {
        let mut rules =
            Self { listed: listed.clone(), stored: stored.clone(), homes, ..Self::default() };
        if !rules.has_users() {
            let grants = Grants::one(Path::root(), Rights::ADMIN);
            return Self { anonymous: Arc::new(Caller { grants, ..Caller::default() }), ..rules };
        }
        let grants = Grants::of(rules.group_grants(ANONYMOUS));
        rules.anonymous = Arc::new(Caller { grants, ..Caller::default() });
        for (share, recipient) in stored.received() {
            match recipient.clone() {
                Recipient::User { name, id } => {
                    rules.shared_with_users.entry(name).or_default().push((id, share))
                }
                Recipient::Group(name) => {
                    rules.shared_with_groups.entry(name).or_default().push(share)
                }
            }
        }
        for (name, user) in &listed.users {
            if rules.stored_user(name).is_none() {
                rules.add_listed(name, user);
            }
        }
        for user in stored.users() {
            if let Some(account) = &user.provider {
                let key = (account.issuer.clone(), account.subject.clone());
                rules.subjects.insert(key, user.name.clone());
            }
            if !user.disabled && rules.is_in_force(user) {
                rules.add_stored(user);
            }
        }
        // A token comes after the one that made it.
        let mut waiting: Vec<_> = stored.tokens().collect();
        while waiting.extract_if(.., |token| rules.add_token(token).is_some()).count() > 0 {}
        rules
    }

    /// Without users, nobody is asked for credentials and everybody may do everything.
    pub fn has_users(&self) -> bool {
        self.listed.is_required || self.stored.has_users
    }

    pub fn has_administrator(&self) -> bool {
        self.users.values().any(|user| user.can_sign_in && user.caller.is_administrator())
    }

    /// The store's user of a name, unless the file or the flags have another.
    pub fn stored_user(&self, name: &str) -> Option<&StoredUser> {
        self.stored.user(name).filter(|user| self.is_in_force(user))
    }

    /// One who was imported from the file is the same person as the one there.
    fn is_in_force(&self, user: &StoredUser) -> bool {
        let listed = self.listed.users.get(&user.name);
        listed.is_none_or(|listed| listed.incarnation == user.id && !listed.is_from_flags)
    }

    /// Where the home of a name lies. A name that another spelling could share has none.
    pub fn home_of(&self, name: &str) -> Option<Path> {
        let homes = self.homes.as_ref().filter(|_| !name.starts_with('.'))?;
        Name::new(name).ok().filter(|it| it.key() == name).map(|name| homes.child(name))
    }

    /// A group needs no record, if it has a member.
    pub fn has_group(&self, name: &str) -> bool {
        let has_record = self.listed.groups.contains_key(name) || self.stored.group(name).is_some();
        let is_member = |user: &Arc<User>| user.caller.groups.iter().any(|group| group == name);
        name != ANONYMOUS && (has_record || self.users.values().any(is_member))
    }

    pub fn group_grants(&self, name: &str) -> impl Iterator<Item = &(Path, Grant)> {
        let stored = self.stored.group(name).map(|group| &group.grants);
        self.listed.groups.get(name).into_iter().chain(stored).flatten()
    }

    /// The ids of the shares that may be meant for a user.
    pub fn shared_with(&self, user: &Caller) -> impl Iterator<Item = Uuid> {
        let own = user.name().and_then(|name| self.shared_with_users.get(name));
        let own = own.into_iter().flatten().filter(|(id, _)| *id == user.id).map(|(_, it)| it);
        let of_groups = user.groups.iter().filter_map(|name| self.shared_with_groups.get(name));
        own.chain(of_groups.flatten()).copied()
    }

    fn add_listed(&mut self, name: &str, listed: &ListedUser) {
        let ids = (listed.incarnation, listed.incarnation);
        let mut user =
            self.user(name, ids, listed.groups.clone(), &listed.grants, !listed.is_from_flags);
        (user.key, user.can_sign_in) =
            (listed.key, listed.password.is_some() || !listed.tokens.is_empty());
        let user = self.add_user(name, user, listed.password.clone());
        for (hash, secret) in &listed.tokens {
            let token = self.add_credential(&user, *secret, CredentialKind::ListedToken, None);
            self.tokens.insert(*hash, token);
        }
    }

    fn add_stored(&mut self, stored: &StoredUser) {
        let StoredUser { name, id, incarnation, .. } = stored;
        let secret = |of: &[u8]| Secret::derive(incarnation.as_bytes(), &[name.as_bytes(), of]);
        let mut user =
            self.user(name, (*id, *incarnation), all_groups(stored), &stored.grants, true);
        let password = stored.password.as_deref().map(Password::stored);
        let password = password.map(|it| (it.clone(), secret(it.as_bytes())));
        let of_provider = stored.provider.as_ref().map(|it| secret(it.subject.as_bytes()));
        (user.key, user.provider_credential) = (secret(b"").id, of_provider.map(|it| it.id));
        // With a subject, even a password counts only while the provider vouches for the user.
        let is_vouched_for = |it: &ProviderAccount| it.next_check > 0 && it.refused.is_none();
        user.can_sign_in = stored.provider.as_ref().map_or(password.is_some(), is_vouched_for);
        let user = self.add_user(name, user, password);
        if let Some(secret) = of_provider {
            self.add_credential(&user, secret, CredentialKind::Provider, None);
        }
    }

    fn user(
        &self,
        name: &str,
        (id, incarnation): (Uuid, Uuid),
        groups: Vec<String>,
        own: &GrantList,
        has_home: bool,
    ) -> User {
        let of_groups = groups.iter().flat_map(|group| self.group_grants(group));
        let mut grants = Grants::of(own.iter().chain(of_groups));
        grants.0.extend(self.anonymous.grants.0.iter().cloned());
        let home = self.home_of(name).filter(|_| has_home);
        let claim = home.as_ref().and_then(|_| self.stored.home(name));
        let ready = home.clone().zip(claim.filter(|it| it.owner.id == id).and_then(|it| it.since));
        grants.0.extend(ready.clone().map(|(root, since)| Holding {
            root,
            rights: Rights::WRITE,
            basis: Basis::Home(since),
        }));
        let caller = Arc::new(Caller {
            name: Some(name.to_owned()),
            id,
            incarnation,
            identity: Some(identity(name, incarnation)),
            groups,
            grants,
            home: ready.map(|(path, _)| path),
            link: None,
        });
        let receives = self.shared_with(&caller).next().is_some();
        User {
            caller,
            key: Uuid::nil(),
            provider_credential: None,
            home,
            receives,
            can_sign_in: false,
        }
    }

    fn add_user(
        &mut self,
        name: &str,
        user: User,
        password: Option<(Password, Secret)>,
    ) -> Arc<User> {
        let user = Arc::new(user);
        self.users.insert(name.to_owned(), user.clone());
        if let Some((password, secret)) = password {
            let credential = self.add_credential(&user, secret, CredentialKind::Password, None);
            self.decoys.push(password.clone());
            self.passwords.insert(name.to_owned(), (password, credential));
        }
        user
    }

    fn add_token(&mut self, token: &AppToken) -> Option<()> {
        let user = self.users.get(&token.owner.name)?.clone();
        let has_parent = token.parent.is_none_or(|id| self.credentials.contains_key(&id));
        (user.caller.incarnation == token.owner.id && has_parent).then_some(())?;
        let secret = Secret { id: token.id, key: token.sha256 };
        let credential = self.add_credential(&user, secret, CredentialKind::AppToken, Some(token));
        self.tokens.entry(TokenHash(token.sha256)).or_insert(credential);
        Some(())
    }

    fn add_credential(
        &mut self,
        user: &Arc<User>,
        Secret { id, key: secret }: Secret,
        kind: CredentialKind,
        token: Option<&AppToken>,
    ) -> Arc<Credential> {
        let limit = token.and_then(|it| it.grants.as_ref()).map(Grants::of);
        let within =
            |limit| Caller { grants: user.caller.grants.narrowed(limit), ..(*user.caller).clone() };
        let caller = limit.as_ref().map_or_else(|| user.caller.clone(), |it| Arc::new(within(it)));
        let (user, expires) = (user.clone(), token.and_then(|it| it.expires));
        let credential = Arc::new(Credential { id, secret, user, caller, kind, expires, limit });
        self.credentials.insert(id, credential.clone());
        credential
    }

    /// Fails if the share's creator has gone, or could not do the same now.
    pub fn creator_of(&self, share: &Share) -> Result<&Caller, ShareFault> {
        let creator = match &share.creator {
            Some(name) => &self.users.get(name).ok_or(ShareFault::NoCreator)?.caller,
            None => &self.anonymous,
        };
        if creator.incarnation != share.incarnation {
            return Err(ShareFault::NoCreator);
        }
        let is_granted = creator.rights(&share.path).include(Rights::of_share(share));
        is_granted.then_some(&**creator).ok_or(ShareFault::NoGrant)
    }

    /// `None` if it is no link, or its creator does not answer for it.
    pub fn visitor(&self, share: Share) -> Option<Arc<Caller>> {
        let creator = self.creator_of(&share).ok().filter(|_| share.recipient.is_none())?;
        let root = match share.directory {
            true => share.path.clone(),
            false => share.path.parent().unwrap_or_default(),
        };
        Some(Arc::new(Caller {
            name: Some(visitor_name(share.id)),
            identity: Some(visitor_name(share.id)),
            groups: creator.groups.clone(),
            grants: Grants::one(share.path.below(root.depth()), Rights::of_share(&share)),
            link: Some(LinkScope { share, root }),
            ..Caller::default()
        }))
    }

    /// The hash to check for `name`, and unless that is a decoy, what it proves. A name without a
    /// password gets some user's, always the same, so that the time taken does not tell which names exist.
    pub fn password_or_decoy(&self, name: &str) -> Option<(&Password, Option<&Credential>)> {
        if let Some((own, credential)) = self.passwords.get(name) {
            return Some((own, Some(credential)));
        }
        let index =
            (XxHash3_64::oneshot(name.as_bytes()) as usize).checked_rem(self.decoys.len())?;
        Some((&self.decoys[index], None))
    }
}

/// Those that an administrator has given, and then those that the provider names.
fn all_groups(user: &StoredUser) -> Vec<String> {
    let claimed = user.provider.iter().flat_map(|account| &account.groups);
    user.groups.iter().chain(claimed.filter(|it| !user.groups.contains(it))).cloned().collect()
}
