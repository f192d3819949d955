//! Changing a dentry inside a commit, with the directory's totals and history kept in step.

use super::{history, resources};
use crate::{
    Result,
    api::ChangeKind,
    engine::commit::{Abort, Draft},
    format::{Dentry, Disposal, FollowUp, Inode, Intent, QueuedAppender, is_upload_directory},
    store::{Key, Section},
};

/// The rows that replacing or deleting a name reads.
pub(crate) fn name_keys(name: &str) -> [Key; 2] {
    [Section::Entries.key(name), Section::History.key(name)]
}

pub(crate) fn get(draft: &Draft, name: &str) -> Result<Dentry, Abort> {
    Ok(Dentry::of(draft.bytes(&Section::Entries.key(name))?.cloned())?)
}

/// What has the name, once no intent and no appender keeps it from being changed.
pub(crate) fn inode_for_write(draft: &Draft, name: &str) -> Result<Option<Inode>, Abort> {
    let hash = QueuedAppender::hash_name(name);
    if draft.header.directory.first_appender(hash).is_some_and(|first| first.exclusive) {
        return Err(Abort::BlockedByAppender { directory: draft.partition, name: hash });
    }
    inode_for_append(draft, name)
}

/// What has the name. An intent freezes it until that is resolved.
pub(crate) fn inode_for_append(draft: &Draft, name: &str) -> Result<Option<Inode>, Abort> {
    match get(draft, name)? {
        Dentry { inode, intent: None } => Ok(inode),
        Dentry { intent: Some(intent), .. } => Err(Abort::BlockedByIntent {
            directory: draft.partition,
            name: name.to_owned(),
            claim_ref: intent.claim_ref,
        }),
    }
}

/// Gives the name to `new`. `old` is what had it, and `disposal` says what becomes of that.
pub(crate) fn replace(
    draft: &mut Draft,
    name: &str,
    old: Option<Inode>,
    mut new: Option<Inode>,
    disposal: Disposal,
) -> Result<(), Abort> {
    announce(draft, old.as_ref(), new.as_ref(), disposal);
    let id = |inode: &Option<Inode>| inode.as_ref().map(|inode| inode.id);
    if id(&old) != id(&new) {
        if !draft.is_detached() {
            draft.header.directory.rollup.touched = Some(draft.now.cast_signed());
        }
        // Its pushes have had nowhere to land.
        new.iter()
            .filter(|new| new.prebuilt)
            .for_each(|new| draft.follow_up(FollowUp::Push(new.id)));
    } else if let Some((old, new)) = old.as_ref().zip(new.as_ref())
        && old.rules != new.rules
    {
        draft.follow_up(FollowUp::ApplyRules(new.id));
    }
    let header = &mut draft.header.directory;
    if !is_upload_directory(draft.partition) {
        header.vacated_names.pass_on(name, old.as_ref(), new.as_mut(), draft.now);
    }
    header.count_replacement(old.as_ref(), new.as_ref());
    put(draft, name, Dentry { inode: new, intent: None });
    match (old, disposal) {
        (Some(old), Disposal::Leaves) => resources::drop_inline_of(draft, &old),
        (Some(old), Disposal::Replaced(keep)) => history::add(draft, name, old, keep, false)?,
        (Some(old), Disposal::Deleted(keep)) => history::add(draft, name, old, keep, true)?,
        (old, Disposal::Purged) => {
            old.iter().for_each(|old| resources::release(draft, old.resource()));
            history::set_aside_if_damaged(draft, name)?;
            history::drop_versions(draft, name, |_| true)?;
            draft.end_downloads();
        }
        (None, _) | (_, Disposal::Stays) => {}
    }
    Ok(())
}

fn announce(draft: &mut Draft, old: Option<&Inode>, new: Option<&Inode>, disposal: Disposal) {
    let mut tell = |inode: &Inode, of_folder| {
        draft
            .announce(&inode.name, if inode.is_directory() { of_folder } else { ChangeKind::File });
    };
    match (old, new, disposal) {
        (Some(old), Some(new), Disposal::Stays) if old.locks != new.locks => {}
        // Amended in place, or made empty.
        (old, Some(new), Disposal::Stays) if old.is_some() || !new.prebuilt => {
            tell(new, ChangeKind::Folder);
        }
        _ => {
            old.iter().for_each(|old| tell(old, ChangeKind::Left));
            new.iter().for_each(|new| tell(new, ChangeKind::Arrived));
        }
    }
}

/// Leaves the name to `inode` until the intent's claim is decided.
pub(crate) fn put_intent(draft: &mut Draft, name: &str, inode: Option<Inode>, mut intent: Intent) {
    if let Some(then) = &mut intent.then {
        // For those who read it through the intent. Resolving the intent does it for good.
        let mut vacated_names = draft.header.directory.vacated_names.clone();
        vacated_names.pass_on(name, inode.as_ref(), Some(then), draft.now);
    }
    // The decision commits later, and makes this durable.
    draft.skip_fsync();
    draft.header.directory.intents += 1;
    draft.follow_up(FollowUp::ResolveIntent { name: name.to_owned(), claim_ref: intent.claim_ref });
    put(draft, name, Dentry { inode, intent: Some(Box::new(intent)) });
}

pub(crate) fn put(draft: &mut Draft, name: &str, dentry: Dentry) {
    let key = Section::Entries.key(name);
    match dentry {
        Dentry { inode: None, intent: None } => draft.remove(key),
        dentry => draft.put_row(key, dentry.into_row()),
    }
}
