//! Managing webhooks.

use sha2::{Digest, Sha256};
use uuid::Uuid;

use super::{Accounts, conflict, missing};
use crate::{
    Error, Path, Result,
    api::{AccountRow, Hook, HookState, Op, limits::MAX_HOOKS},
    auth::{rules::Rules, secrets::random_text, stored::put},
    webhooks,
};

/// With its secret, which is never shown again.
pub(crate) struct NewHook {
    pub hook: Hook,
    pub secret: String,
}

impl Accounts<'_> {
    /// The oldest first.
    pub(crate) async fn hooks(&self) -> Result<Vec<(Hook, HookState)>> {
        let (rules, mut found) = (self.rules_for_administrator().await?, Vec::new());
        for hook in rules.stored.hooks() {
            found.push((hook.clone(), self.access.store()?.hook_state(hook.id).await?));
        }
        found.sort_by_key(|(hook, _)| hook.created);
        Ok(found)
    }

    /// With no `ops`, it gets the events of files.
    pub(crate) async fn make_hook(
        &self,
        path: Path,
        url: &str,
        ops: Option<Vec<Op>>,
    ) -> Result<NewHook> {
        self.rules_for_administrator().await?;
        let url = webhooks::parse_url(url).map_err(Error::invalid)?;
        self.access.hook_guard.precheck(&url).await.map_err(Error::invalid)?;
        let asked = ops.unwrap_or(Op::OF_FILES.into());
        let ops: Vec<_> = Op::recorded().filter(|op| asked.contains(op)).collect();
        if ops.is_empty() {
            return Err(Error::invalid("ops names no event; leave it out for all those of files"));
        }
        let store = self.access.store()?;
        let hook = Hook {
            id: Uuid::new_v4(),
            path,
            url: url.into(),
            ops,
            key: Sha256::digest(random_text()).into(),
            creator: self.principal.caller.name.clone(),
            created: store.now(),
            since: store.end_of_events().await?,
        };
        let made = self.administer(|rules, updates| {
            if rules.stored.hooks().count() >= MAX_HOOKS {
                return Err(conflict(format!(
                    "there may be {MAX_HOOKS} hooks at most; delete one first"
                )));
            }
            updates.push(put(AccountRow::Hook(hook.clone())));
            Ok(())
        });
        made.await.map(|()| NewHook { secret: webhooks::secret(&hook), hook: hook.clone() })
    }

    pub(crate) async fn delete_hook(&self, id: &str) -> Result<()> {
        let deleted = self.administer(|rules, updates| {
            updates.push((Hook::key(find(rules, id)?.id), None));
            Ok(())
        });
        deleted.await
    }

    /// Returns why it failed, if it did.
    pub(crate) async fn test_hook(&self, id: &str) -> Result<Option<String>> {
        let (rules, store) = (self.rules_for_administrator().await?, &**self.access.store()?);
        webhooks::send_test(
            store,
            find(&rules, id)?,
            &self.access.hook_guard,
            &self.principal.actor(),
        )
        .await
    }
}

fn find<'a>(rules: &'a Rules, id: &str) -> Result<&'a Hook> {
    let found = rules.stored.hooks().find(|hook| Uuid::try_parse(id) == Ok(hook.id));
    found.ok_or_else(|| missing("hook", id))
}
