//! Managing groups. A group needs a record only for its grants.

use std::collections::BTreeMap;

use serde::Serialize;

use super::{Accounts, conflict, missing, users::without_group};
use crate::{
    Error, Result,
    api::{AccountRow, GrantList, Recipient, StoredGroup},
    auth::{
        ANONYMOUS, GrantTable, grant_table,
        rules::Rules,
        stored::{put, remove},
        users::check_name,
    },
};

#[derive(Default, Serialize)]
pub(crate) struct GroupView {
    pub name: String,
    pub grants: GrantTable,
    /// What the users file adds to those.
    pub file_grants: GrantTable,
    /// Those who are not disabled.
    pub members: Vec<String>,
}

impl Accounts<'_> {
    pub(crate) async fn groups(&self) -> Result<Vec<GroupView>> {
        Ok(views(&*self.rules_for_administrator().await?, None))
    }

    pub(crate) async fn group(&self, name: &str) -> Result<GroupView> {
        let mut found = views(&*self.rules_for_administrator().await?, Some(name));
        found.pop().ok_or_else(|| missing("group", name))
    }

    /// Returns whether its record is new. Without `creates`, the group must be known.
    pub(crate) async fn change_group(
        &self,
        name: &str,
        grants: Option<GrantList>,
        creates: bool,
    ) -> Result<bool> {
        let changed = self.administer(|rules, updates| {
            if name != ANONYMOUS {
                check_name(name).map_err(Error::invalid)?;
            }
            let old = rules.stored.group(name);
            if !creates && views(rules, Some(name)).is_empty() {
                return Err(missing("group", name));
            }
            let grants = grants.clone().or(old.map(|it| it.grants.clone())).unwrap_or_default();
            updates.push(put(AccountRow::Group(StoredGroup { name: name.to_owned(), grants })));
            Ok(old.is_none())
        });
        changed.await
    }

    /// A later group of its name gets neither its members nor what was shared with it.
    pub(crate) async fn delete_group(&self, name: &str) -> Result<()> {
        let deleted = self.administer(|rules, updates| {
            let has_members = rules.stored.users().any(|user| without_group(user, name).is_some());
            match rules.stored.group(name) {
                Some(group) => updates.push(remove(&AccountRow::Group(group.clone()))),
                None if has_members => {}
                None if views(rules, Some(name)).is_empty() => return Err(missing("group", name)),
                None => {
                    let place = "the users file or the identity provider; change it there";
                    return Err(conflict(format!("the group {name:?} comes from {place}")));
                }
            }
            Ok(())
        });
        deleted.await?;
        let (rules, recipient) = (self.access.rules(), Recipient::Group(name.to_owned()));
        // The file's group of that name goes on.
        if rules.listed.groups.contains_key(name) {
            return Ok(());
        }
        let shares: Vec<_> = rules.stored.received().filter(|(_, it)| **it == recipient).collect();
        for (share, _) in shares {
            self.access.revoke_share(share, self.principal.actor()).await?;
        }
        let members =
            |rules: &Rules| rules.stored.users().filter_map(|it| without_group(it, name)).collect();
        self.access.edit_in_parts(&self.principal.actor(), members).await
    }
}

/// Of all groups, or of one.
fn views(rules: &Rules, only: Option<&str>) -> Vec<GroupView> {
    let mut groups = BTreeMap::<&str, GroupView>::new();
    let is_wanted = |name: &str| only.is_none_or(|only| only == name);
    for group in rules.stored.groups().filter(|it| is_wanted(&it.name)) {
        groups.entry(&group.name).or_default().grants = grant_table(&group.grants);
    }
    for (name, grants) in rules.listed.groups.iter().filter(|(name, _)| is_wanted(name)) {
        groups.entry(name).or_default().file_grants = grant_table(grants);
    }
    for (name, user) in &rules.users {
        for group in user.caller.groups.iter().filter(|it| is_wanted(it)) {
            groups.entry(group).or_default().members.push(name.clone());
        }
    }
    groups.values_mut().for_each(|group| group.members.sort());
    groups.into_iter().map(|(name, view)| GroupView { name: name.to_owned(), ..view }).collect()
}
