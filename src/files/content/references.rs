//! Who holds content. References are a set of ids, not a count, so repeating a step is harmless.

use crate::{
    Result,
    files::{
        Core,
        directory::unless_missing,
        env::Safeguard,
        format::{Content, Hold, Reference, Task},
        ledger::Stop,
    },
};

/// How much of a chain of appends one job frees before it files another.
const MAX_FREED_AT_ONCE: usize = 128;

impl Core {
    /// Stops with `Outdated` if the content has died since its file was looked up.
    pub(crate) async fn take_reference(&self, reference: Reference) -> Result<(), Stop> {
        let outcome = self.ledger.change(reference.content, vec![reference.key()], move |draft| {
            draft.repeatable();
            draft.dispensable();
            match (draft.get(&reference.key())?, &mut draft.header.content) {
                (Some(Hold::Held), _) => {}
                (None, Some(content)) if content.holders > 0 => {
                    content.holders += 1;
                    draft.put(reference.key(), &Hold::Held);
                }
                _ => return Err(Stop::Outdated),
            }
            Ok(())
        });
        outcome.await
    }

    /// Gives up a reference that a file had, and frees what nothing else holds.
    pub(crate) async fn release_reference(&self, reference: Reference) -> Result<()> {
        self.free(reference, false).await
    }

    /// Gives up a reference that a copy may have taken, or may yet try to.
    pub(crate) async fn revoke_reference(&self, reference: Reference) -> Result<()> {
        self.free(reference, true).await
    }

    async fn free(&self, reference: Reference, revoke: bool) -> Result<()> {
        let mut dead = Vec::new();
        let mut next = Some((reference, revoke));
        while let Some((reference, revoke)) = next.take() {
            if dead.len() == MAX_FREED_AT_ONCE {
                self.ledger.file_job(Task::Release(reference), self.now()).await?;
                self.note_progress();
                break;
            }
            match unless_missing(self.drop_hold(reference, revoke).await)? {
                Some(None) => break,
                Some(Some(content)) => {
                    let chunks = content.pieces.last().map_or(0, |own| own.chunks());
                    self.store().direct.erase_extent(reference.content, chunks).await?;
                    next = content.base.map(|base| (base, false));
                }
                // Erased again below, in case the first time reached only some of the nodes.
                None => {}
            }
            dead.push(reference.content);
        }
        // A record goes after its base's, so that a repeat finds its way to whatever is left.
        for content in dead.into_iter().rev() {
            self.store().erase(content).await?;
        }
        Ok(())
    }

    /// Returns the content's record if it is dead.
    async fn drop_hold(&self, reference: Reference, revoke: bool) -> Result<Option<Content>, Stop> {
        let outcome = self.ledger.change(reference.content, vec![reference.key()], move |draft| {
            draft.repeatable();
            let row_held = draft.get(&reference.key())? == Some(Hold::Held);
            if revoke {
                draft.put(reference.key(), &Hold::Revoked);
            } else if row_held {
                draft.remove(reference.key());
            }
            let Some(content) = &mut draft.header.content else { return Ok(None) };
            let first_held =
                reference.id == reference.content && std::mem::take(&mut content.first_held);
            if row_held || first_held {
                content.holders = content.holders.saturating_sub(1);
            }
            Ok((content.holders == 0 || !draft.env.keeps(Safeguard::Reference))
                .then(|| content.clone()))
        });
        outcome.await
    }
}
