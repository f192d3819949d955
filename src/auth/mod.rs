//! Who a caller is, and the file system as that caller may use it.
//!
//! `sources` and `refresh` keep the rules of [`Access`] up to date. `sign_in` turns a request's
//! credentials into a [`Principal`]. [`authorize`] gives that principal its view of the file system,
//! and [`Accounts`] its view of the users.

mod access_keys;
mod account_events;
mod accounts;
mod admission;
mod authorized;
mod caller;
mod colleagues;
mod departures;
mod grants;
mod homes;
mod links;
mod listed;
mod oidc;
mod principal;
mod refresh;
mod request;
mod roster;
mod rules;
mod secrets;
mod sign_in;
mod sign_in_log;
mod signed;
mod sources;
mod stored;
mod throttle;
mod token_use;
mod users;

use std::sync::{Arc, OnceLock};

use parking_lot::RwLock;
use tokio::time::Instant;

pub(crate) use self::{
    access_keys::AccessKey,
    accounts::{Accounts, GroupView, NewHook, SessionView, TokenRequest, UserChange, UserView},
    authorized::authorize,
    caller::{Caller, name_in},
    grants::{GrantTable, Rights, grant_list, grant_path, grant_table},
    links::{new_link, redact},
    oidc::{Callback, FLOW_LIFETIME, Outcome as SignOn},
    principal::{Principal, SESSION_LIFETIME},
    request::{AuthError, AuthRequest, Client, VerifiedPassword},
    secrets::{Password, new_token, password_line},
    signed::Delegation,
    sources::{UserArgs, check_users},
    users::ANONYMOUS,
};
use self::{
    colleagues::Located, homes::Homes, listed::Listed, oidc::Oidc, refresh::Turns, rules::Rules,
    sign_in_log::SignInLog, throttle::Throttle, token_use::TokenUse,
};
use crate::{
    Error, Path, Result,
    api::{Event, Registry},
    webhooks::Guard,
};

/// The rules in force, and what is remembered of attempts to sign in.
pub(crate) struct Access {
    /// With the time at which the store's part of them was last asked for.
    rules: RwLock<(Arc<Rules>, Option<Instant>)>,
    turns: Turns,
    homes: Option<Homes>,
    oidc: Oidc,
    throttle: Throttle,
    located: Located,
    token_use: TokenUse,
    sign_ins: SignInLog,
    hook_guard: Guard,
    store: OnceLock<Arc<dyn Registry>>,
}

impl Access {
    fn new(requires_users: bool, homes: Option<Homes>, oidc: Oidc, hook_guard: Guard) -> Arc<Self> {
        let listed = Arc::new(Listed { is_required: requires_users, ..Listed::default() });
        let rules = Rules::new(listed, Arc::default(), None);
        Arc::new(Self {
            rules: RwLock::new((Arc::new(rules), None)),
            turns: Turns::default(),
            homes,
            oidc,
            throttle: Throttle::new(),
            located: Located::new(),
            token_use: TokenUse::new(),
            sign_ins: SignInLog::new(),
            hook_guard,
            store: OnceLock::new(),
        })
    }

    /// Without users, nobody is asked for credentials and everybody may do everything. Until the
    /// store is open, only the flags tell.
    pub(crate) fn has_users(&self) -> bool {
        self.rules.read().0.has_users()
    }

    pub(crate) fn has_user(&self, name: &str) -> bool {
        self.rules().users.contains_key(name)
    }

    /// Whether some users are shut out because their file is unusable.
    pub(crate) fn has_suspended_users(&self) -> bool {
        self.rules().listed.has_suspended_users
    }

    /// The anonymous caller and each user who is no administrator of `path`, with what they may do
    /// there or somewhere below.
    pub(crate) fn audience(&self, path: &Path) -> Vec<(Arc<Caller>, Rights)> {
        let rules = self.rules();
        let users = rules.users.values().map(|user| &user.caller);
        let callers = users.filter(|user| !user.rights(path).include(Rights::ADMIN));
        let callers = callers.chain([&rules.anonymous]);
        callers.map(|caller| (caller.clone(), caller.grants.within(path))).collect()
    }

    fn note(&self, event: Option<Event>) {
        self.store.get().zip(event).into_iter().for_each(|(store, event)| store.note_event(event));
    }

    fn rules(&self) -> Arc<Rules> {
        self.rules.read().0.clone()
    }

    fn store(&self) -> Result<&Arc<dyn Registry>> {
        self.store.get().ok_or_else(|| Error::unavailable("the store is not open yet; try again"))
    }
}
