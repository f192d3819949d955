//! Content for the version that a file leaves behind as it moves or is amended.

use super::Ops;
use crate::{
    Result,
    engine::{
        commit::{Abort, Draft},
        tree::{Location, inodes, resources},
        txn::claims::{self, ClaimGuard},
    },
    format::{ClaimRef, Content, Inode, Layout, Resource, Retention},
    store::Key,
};

/// A second reference to a file's extents, taken before the commit that needs it.
#[derive(Clone, Default)]
pub(super) struct Spare {
    /// The content as it was found, and with the new reference, which the claim holds.
    taken: Option<(Content, Content, ClaimRef)>,
    /// Whether a version is to be kept at all.
    is_wanted: bool,
    inline: Option<Key>,
}

impl Spare {
    /// Takes none if `retention` keeps nothing. The guard is to be disarmed after the commit.
    pub async fn take(
        ops: &Ops,
        at: &Location,
        found: &Inode,
        retention: &Retention,
    ) -> Result<(Self, Option<ClaimGuard>), Abort> {
        let is_pinned = ops.committer.reader.clock.pins().keep_standing(found.since);
        if !is_pinned && (retention.span == 0 || retention.versions == 0) {
            return Ok((Self::default(), None));
        }
        let mut twin = [Inode { content: found.content.clone(), ..Inode::default() }];
        let claim = Box::pin(ops.contents.add_references(&at.dir, &mut twin)).await?;
        let [Inode { content, .. }] = twin;
        let taken =
            claim.as_ref().and_then(|it| Some((found.content.clone()?, content?, it.claim_ref)));
        let inline =
            if let Resource::Inline(it) = found.resource() { Some(it.key()) } else { None };
        Ok((Self { taken, is_wanted: true, inline }, claim))
    }

    /// The rows that `twin` reads.
    pub fn keys(&self) -> impl Iterator<Item = Key> + use<> {
        self.taken
            .as_ref()
            .map(|(.., claim_ref)| claim_ref.key())
            .into_iter()
            .chain(self.inline.clone())
    }

    /// `inode` with content of its own. It has none if the file has changed since it was found, in
    /// which case this state has stood only for an instant.
    pub fn twin(&self, draft: &mut Draft, inode: &Inode) -> Result<Inode, Abort> {
        let mut twin = inode.clone();
        if let Some((found, spare, claim_ref)) = self.taken.clone() {
            claims::redeem(draft, Some(claim_ref))?;
            twin.content = Some(spare);
            if inode.content == Some(found) {
                return Ok(twin);
            }
            resources::release(draft, twin.resource());
            twin.content.clone_from(&inode.content);
        }
        if self.is_wanted
            && let Resource::Inline(inline) = inode.resource()
            && let Some(data) = draft.bytes(&inline.key())?.cloned()
        {
            inodes::renew_inline_id(&mut twin, draft.env.id());
            resources::put_inline_of(draft, &twin, &data);
        } else if let Some(content) = &mut twin.content {
            content.layout = Layout::Empty;
        }
        Ok(twin)
    }
}
