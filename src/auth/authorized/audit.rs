//! The events, as far as the caller may know of them.

use async_trait::async_trait;

use super::Authorized;
use crate::{
    Path, Result,
    api::{Audit, Event, EventPage, EventQuery},
    auth::{Caller, Rights},
};

#[async_trait]
impl Audit for Authorized {
    async fn events(&self, mut query: EventQuery) -> Result<EventPage> {
        let path = query.filter.path.clone();
        let rights = if query.is_of_files_only { Rights::READ } else { Rights::ADMIN };
        self.require(&path, rights)?;
        // An export asks again and again, perhaps for long.
        let caller = self.principal.current().await?.filter(|it| it.rights(&path).include(rights));
        let caller = caller.ok_or_else(|| self.denied(&path, rights))?;
        query.since = query.since.max(caller.grants.past_since(&path).unwrap_or(u64::MAX));
        let mut page = self.files.events(query).await?;
        page.events.iter_mut().for_each(|event| hide_ends(event, &caller));
        Ok(page)
    }
}

/// Whether the caller may read `end`, and could have at the event's time.
fn may_know(event: &Event, end: &Path, caller: &Caller) -> bool {
    caller.grants.past_since(end).is_some_and(|since| since <= event.time())
}

/// A folder on the way down to a grant has a name that the caller sees anyway.
pub(super) fn hide_ends(event: &mut Event, caller: &Caller) {
    let shown = |end: &Option<Path>| {
        end.clone().filter(|end| may_know(event, end, caller) || caller.can_traverse(end))
    };
    (event.path, event.to) = (shown(&event.path), shown(&event.to));
}
