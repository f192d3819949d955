//! Changing a dentry inside a commit, with the directory's totals and history kept in step.

use super::{history, resources};
use crate::{
    Result,
    api::{ChangeKind, Scope},
    engine::commit::{Abort, Draft},
    format::{
        Dentry, Disposal, FollowUp, Inode, Intent, LivesOn, NAMESPACE, QueuedAppender,
        is_upload_directory,
    },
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
    announce(draft, old.as_ref(), new.as_ref(), &disposal);
    stamp(draft, name, old.as_ref(), new.as_mut(), &disposal);
    let has_history = |inode: &Option<Inode>| inode.as_ref().is_some_and(Inode::has_history);
    history::mark_below(draft, name, has_history(&old), has_history(&new))?;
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
    dispose(draft, name, old, disposal)
}

fn dispose(
    draft: &mut Draft,
    name: &str,
    old: Option<Inode>,
    disposal: Disposal,
) -> Result<(), Abort> {
    let (retention, deleted, lives_on) = match disposal {
        Disposal::Stays => return Ok(()),
        Disposal::Leaves => {
            old.iter().for_each(|old| resources::drop_inline_of(draft, old));
            return Ok(());
        }
        Disposal::Purged => return purge(draft, name, old, &Scope::default()),
        Disposal::PurgedWithin(scope) => return purge(draft, name, old, &scope),
        Disposal::Replaced(retention) => (retention, false, None),
        Disposal::Deleted(retention) => (retention, true, None),
        Disposal::Moved(retention, to) => (retention, false, Some(LivesOn::Moved(to))),
        Disposal::Amended(retention) => (retention, false, Some(LivesOn::Amended)),
    };
    old.map_or(Ok(()), |old| history::add(draft, name, old, retention, deleted, lives_on))
}

fn purge(draft: &mut Draft, name: &str, old: Option<Inode>, scope: &Scope) -> Result<(), Abort> {
    if let Some(old) = old {
        resources::release(draft, old.resource());
        if let Some(previous) = old.previous {
            draft.follow_up(FollowUp::PurgePrevious(*previous, scope.clone()));
        }
    }
    history::purge(draft, name, scope, &[], |_| true).map(drop)
}

/// Begins the span of `new`, unless it goes on with that of `old`.
fn stamp(
    draft: &mut Draft,
    name: &str,
    old: Option<&Inode>,
    new: Option<&mut Inode>,
    disposal: &Disposal,
) {
    draft.advance_clock();
    // The root has always been there.
    let Some(new) = new.filter(|_| draft.partition != NAMESPACE) else { return };
    let is_unchanged = new.is_directory() || matches!(disposal, Disposal::Stays | Disposal::Leaves);
    new.since =
        old.filter(|old| old.id == new.id && is_unchanged).map_or(draft.stamp, |old| old.since);
    let to = new.lineage();
    if let Some(previous) = new.previous.as_mut().filter(|it| it.left.is_none()) {
        previous.left = Some(draft.stamp.time);
        if new.is_linked {
            draft.follow_up(FollowUp::Relink { from: previous.lineage, to, name: name.to_owned() });
        }
    }
}

fn announce(draft: &mut Draft, old: Option<&Inode>, new: Option<&Inode>, disposal: &Disposal) {
    let mut tell = |inode: &Inode, of_folder| {
        draft
            .announce(&inode.name, if inode.is_directory() { of_folder } else { ChangeKind::File });
    };
    match (old, new, disposal) {
        (Some(old), Some(new), Disposal::Stays) if old.locks != new.locks => {}
        // Amended in place, or made empty.
        (old, Some(new), Disposal::Stays | Disposal::Amended(_))
            if old.is_some() || !new.prebuilt =>
        {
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
    intent.events = intent.events.into_iter().map(|event| draft.identify(event)).collect();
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
