//! The users, groups, tokens, sessions and hooks, as one caller may see and change them.

mod groups;
mod hooks;
mod import;
mod own;
mod tokens;
mod users;

use std::sync::Arc;

pub(crate) use self::{
    groups::GroupView,
    hooks::NewHook,
    own::SessionView,
    tokens::TokenRequest,
    users::{UserChange, UserView},
};
use super::{Access, Principal, rules::Rules};
use crate::{Error, ErrorKind, Result, api::AccountUpdate};

pub(crate) struct Accounts<'a> {
    principal: &'a Principal,
    access: &'a Arc<Access>,
}

impl<'a> Accounts<'a> {
    pub(crate) fn of(principal: &'a Principal) -> Self {
        Self { principal, access: &principal.access }
    }

    /// The rules with every acknowledged change, if the caller may see them all.
    async fn rules_for_administrator(&self) -> Result<Arc<Rules>> {
        let denied = || denied("managing users, groups and hooks takes the admin grant on /");
        self.principal.caller.is_administrator().then_some(()).ok_or_else(denied)?;
        let rules = self.access.latest_rules().await?;
        // Its request may have been on its way for long.
        self.principal.current().await?.filter(|it| it.is_administrator()).ok_or_else(denied)?;
        Ok(rules)
    }

    async fn edit<T>(
        &self,
        change: impl Fn(&Rules, &mut Vec<AccountUpdate>) -> Result<T>,
    ) -> Result<T> {
        self.access.edit_as(&self.principal.actor(), change).await
    }

    /// An administrator's edit. It is refused if it would leave the server with none.
    async fn administer<T>(
        &self,
        change: impl Fn(&Rules, &mut Vec<AccountUpdate>) -> Result<T>,
    ) -> Result<T> {
        self.rules_for_administrator().await?;
        let edited = self.edit(|rules, updates| {
            if rules.has_users() && self.principal.caller.user().is_none() {
                return Err(denied("the server has users now"));
            }
            let value = change(rules, updates)?;
            require_administrator(rules, updates).map(|()| value)
        });
        edited.await
    }
}

fn require_administrator(rules: &Rules, updates: &[AccountUpdate]) -> Result<()> {
    if rules.listed.users.values().any(|user| user.is_from_flags) {
        return Ok(());
    }
    let stored = (*rules.stored).clone().updated(updates.to_vec());
    let after = Rules::new(rules.listed.clone(), Arc::new(stored), None);
    if after.has_users() && !after.has_administrator() {
        return Err(conflict(
            "that would leave the server with no administrator; first make a user with a password \
             and the admin grant on /",
        ));
    }
    Ok(())
}

fn denied(message: &str) -> Error {
    Error::new(ErrorKind::Denied, message)
}

fn conflict(message: impl Into<String>) -> Error {
    Error::new(ErrorKind::Conflict, message)
}

fn missing(kind: &str, name: impl std::fmt::Display) -> Error {
    Error::new(ErrorKind::NotFound, format!("there is no {kind} {:?}", name.to_string()))
}
