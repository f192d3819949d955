//! Keeping the rules in step with the store's accounts, and changing those.

use std::{sync::Arc, time::Duration};

use tokio::{
    sync::Mutex,
    time::{Instant, sleep},
};

use super::{Access, account_events::events, listed::Listed, rules::Rules, stored::Stored};
use crate::{
    Error, Result,
    api::{AccountUpdate, Actor},
};

/// No request is judged by older rules. A replica that cannot read newer ones refuses.
pub(super) const MAX_AGE: Duration = Duration::from_millis(1500);
/// How long a change goes on losing to those of other replicas.
const MAX_CONTENTION: Duration = Duration::from_secs(20);
/// For a change that need not be one commit.
pub(super) const ROWS_AT_ONCE: usize = 128;

#[derive(Default)]
pub(super) struct Turns {
    /// With the last failure, which all who waited for that read share.
    reading: Mutex<Option<(Instant, Error)>>,
    editing: Mutex<()>,
    building: parking_lot::Mutex<()>,
}

impl Access {
    pub(super) async fn fresh_rules(&self) -> Result<Arc<Rules>> {
        if let (rules, Some(read)) = &*self.rules.read()
            && read.elapsed() < MAX_AGE
        {
            return Ok(rules.clone());
        }
        Box::pin(self.latest_rules()).await
    }

    /// With every change that was acknowledged before this call.
    pub(super) async fn latest_rules(&self) -> Result<Arc<Rules>> {
        let asked = Instant::now();
        let mut failure = self.turns.reading.lock().await;
        let (rules, read) = self.rules.read().clone();
        match &*failure {
            _ if read.is_some_and(|read| read > asked) => return Ok(rules),
            Some((time, error)) if *time > asked => return Err(error.clone()),
            _ => {}
        }
        let began = Instant::now();
        let changes = self.store()?.accounts(rules.stored.generation).await;
        *failure = changes.as_ref().err().map(|error| (Instant::now(), error.clone()));
        if let Some(changes) = changes? {
            self.install(None, Some(rules.stored.with(changes)));
        }
        self.rules.write().1 = Some(began);
        Ok(self.rules())
    }

    /// Builds the rules anew, with either part replaced.
    pub(super) fn install(&self, listed: Option<Listed>, stored: Option<Stored>) {
        let _turn = self.turns.building.lock();
        let old = self.rules();
        let listed = listed.map_or_else(|| old.listed.clone(), Arc::new);
        let stored = stored.map_or_else(|| old.stored.clone(), Arc::new);
        let new = Rules::new(listed, stored, self.homes.as_ref().map(|it| it.folder.clone()));
        self.rules.write().0 = Arc::new(new);
    }

    /// An edit that the server makes by itself.
    pub(super) async fn edit<T>(
        &self,
        change: impl Fn(&Rules, &mut Vec<AccountUpdate>) -> Result<T>,
    ) -> Result<T> {
        self.edit_as(&Actor::default(), change).await
    }

    /// Commits what `change` adds to its list, unless the accounts have changed since it saw them.
    /// Then it runs again.
    pub(super) async fn edit_as<T>(
        &self,
        actor: &Actor,
        change: impl Fn(&Rules, &mut Vec<AccountUpdate>) -> Result<T>,
    ) -> Result<T> {
        let _turn = self.turns.editing.lock().await;
        let began = Instant::now();
        while began.elapsed() < MAX_CONTENTION {
            let (rules, mut updates) = (self.latest_rules().await?, Vec::new());
            let value = change(&rules, &mut updates)?;
            if updates.is_empty() {
                return Ok(value);
            }
            let generation = rules.stored.generation.unwrap_or_default();
            let events = events(&rules.stored, &updates, actor);
            if self.store()?.change_accounts(generation, updates, events).await? {
                // Should this fail, the rules are soon too old to be used.
                _ = self.latest_rules().await;
                return Ok(value);
            }
            sleep(Duration::from_millis(fastrand::u64(..20))).await;
        }
        Err(Error::unavailable("other changes of the accounts kept getting in the way; try again"))
    }

    /// Commits, a few at a time, what `remaining` gives, until that is nothing.
    pub(super) async fn edit_in_parts(
        &self,
        actor: &Actor,
        remaining: impl Fn(&Rules) -> Vec<AccountUpdate>,
    ) -> Result<()> {
        let part = |rules: &Rules, updates: &mut Vec<_>| {
            updates.extend(remaining(rules).into_iter().take(ROWS_AT_ONCE));
            Ok(updates.len() == ROWS_AT_ONCE)
        };
        while self.edit_as(actor, part).await? {}
        Ok(())
    }
}
