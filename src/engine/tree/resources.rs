//! Storing and giving up what an inode keeps alive, inside a commit.

use bytes::Bytes;

use crate::{
    Result,
    engine::commit::{Abort, Draft},
    format::{FollowUp, Inode, Resource},
    store::Row,
};

/// Stores the content that `inode` keeps inline, if it does.
pub(crate) fn put_inline_of(draft: &mut Draft, inode: &Inode, data: &Bytes) {
    if let Resource::Inline(inline) = inode.resource() {
        draft.header.directory.inline_bytes += u64::from(inline.len);
        draft.put_row(inline.key(), Row::plain(data.clone()));
    }
}

/// For a change that has stored `data` inline. One that stored nothing always passes.
pub(crate) fn require_inline_room(draft: &Draft, data: &[u8], limit: u64) -> Result<(), Abort> {
    let fits = data.is_empty() || draft.header.directory.inline_bytes <= limit;
    if fits { Ok(()) } else { Err(Abort::InlineFull) }
}

pub(crate) fn drop_inline_of(draft: &mut Draft, inode: &Inode) {
    if let inline @ Resource::Inline(_) = inode.resource() {
        release(draft, inline);
    }
}

/// Inline content goes at once. Extents and directories stay for the grace period.
pub(crate) fn release(draft: &mut Draft, resource: Resource) {
    match resource {
        Resource::Nothing => {}
        Resource::Inline(inline) => {
            let total = &mut draft.header.directory.inline_bytes;
            *total = total.saturating_sub(inline.len.into());
            draft.remove(inline.key());
        }
        Resource::Content(_) | Resource::Directory(_) => {
            draft.follow_up(FollowUp::Release(resource))
        }
    }
}
