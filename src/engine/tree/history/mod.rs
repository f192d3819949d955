//! The earlier states of a name, changed in the same commit as its dentry.

mod thinning;

use bytes::Bytes;
use uuid::Uuid;

use super::resources;
use crate::{
    Result,
    api::{Scope, limits::MAX_UNIX_SECONDS},
    engine::commit::{Abort, Draft},
    env::Millis,
    format::{
        DeleteMarker, FollowUp, Gap, History, Inode, LivesOn, NAMESPACE, PreviousName, Resource,
        Retention, VersionRef, decode, expiry_key,
    },
    store::{Row, Section},
};

/// How soon the sweeper looks again at what only a backup keeps.
pub(crate) const PINNED_RECHECK: Millis = 10_000;
/// An editor that saves by renaming is done within this.
pub(crate) const SAVE_TIME: Millis = 60_000;

pub(crate) fn get(draft: &Draft, name: &str) -> Result<History, Abort> {
    Ok(draft.get(&Section::History.key(name))?.unwrap_or_default())
}

/// A damaged row is set aside, so that the name can be written again. Its bytes stay, where `fsck`
/// reports and salvages them.
fn get_or_set_aside(draft: &mut Draft, name: &str) -> Result<History, Abort> {
    let key = Section::History.key(name);
    let Some(row) = draft.bytes(&key)?.cloned() else { return Ok(History::default()) };
    Ok(decode(&row).unwrap_or_else(|_| {
        draft.put_row(Section::Past.key(draft.env.id().to_string()), Row::plain(row));
        draft.remove(key);
        draft.header.directory.rollup.count_version(Some(0), u64::saturating_add);
        History::default()
    }))
}

/// Keeps `inode` as the name's newest version, and drops those that are then too many. A file that
/// has a size and no content leaves only a gap.
pub(super) fn add(
    draft: &mut Draft,
    name: &str,
    mut inode: Inode,
    retention: Retention,
    deleted: bool,
    lives_on: Option<LivesOn>,
) -> Result<(), Abort> {
    let (since, until) = (inode.since, draft.stamp);
    let is_borrowed = inode.is_directory() && lives_on.is_some();
    let resource = if is_borrowed { Resource::Nothing } else { inode.resource() };
    let lacks_content = inode.size() > 0 && resource == Resource::Nothing;
    // Clients write an empty file first and fill it next; nobody looks for that one in the trash.
    // S3's clients have been given the id of its version.
    let is_object = inode.content.as_ref().is_some_and(|content| content.object.is_some());
    let was_never_filled = !deleted && resource == Resource::Nothing && !is_object;
    let lives_on = lives_on.or(was_never_filled.then_some(LivesOn::Amended));
    // Deleting a folder must not cut short what its own rule keeps.
    let span = retention.span.max(inode.rules().keep.unwrap_or(0));
    let is_pinned = draft.is_pinned(since, until);
    if lacks_content && is_pinned {
        return Err(Abort::Outdated);
    }
    if span == 0 && !(is_borrowed && lives_on == Some(LivesOn::Amended)) {
        forget_until(draft, until.time);
    }
    if span == 0 && !is_pinned {
        resources::release(draft, resource);
        return Ok(());
    }
    let mut history = get_or_set_aside(draft, name)?;
    let expires = if span == 0 { draft.now } else { expiry(until.time, span) };
    if lacks_content {
        add_gap(&mut history, Gap { since: since.time, until: until.time, expires });
        put(draft, name, history, false);
        return Ok(());
    }
    let version = VersionRef {
        id: draft.env.id(),
        since,
        retired: until.time,
        retired_era: until.era,
        retired_by: retention.author,
        expires,
        deleted,
        resource,
        bytes: if lives_on.is_some() { Some(0) } else { inode.bytes_as_version() },
        lineage: inode.lineage(),
        previous: inode.previous.clone(),
        lives_on,
        is_brief: retention.is_brief || span == 0,
        marker: DeleteMarker::Own,
    };
    draft.header.directory.rollup.count_version(version.bytes, u64::saturating_add);
    inode.locks.clear();
    inode.date_history = None;
    draft.put(version.key(), &inode);
    let (id, in_trash) = (version.id, version.is_in_trash());
    history.versions.push(version);
    // With no versions allowed, what is deleted still goes to the trash.
    let surplus = match retention.versions.max(deleted.into()) {
        0 => vec![id],
        limit => thinning::surplus(&history, in_trash, limit, draft.now),
    };
    surplus.into_iter().for_each(|id| thin(draft, &mut history, id));
    drop_expired(draft, &mut history, draft.now);
    put(draft, name, history, false);
    Ok(())
}

/// Drops what has ended by `time`, unless a backup needs it.
pub(crate) fn expire(draft: &mut Draft, name: &str, time: Millis) -> Result<(), Abort> {
    let mut history = get(draft, name)?;
    drop_expired(draft, &mut history, time);
    let next =
        history.first_expiry().map(|it| if it > time { it } else { draft.now + PINNED_RECHECK });
    next.into_iter().for_each(|time| draft.visit_by(time));
    file(draft, name, history, next);
    Ok(())
}

/// Erases the chosen versions. Those of the lineages that survive leave gaps. Of the others it
/// returns the earlier names, where follow-ups erase what they have left.
pub(crate) fn purge(
    draft: &mut Draft,
    name: &str,
    scope: &Scope,
    survivors: &[Uuid],
    is_chosen: impl Fn(&VersionRef) -> bool,
) -> Result<Vec<PreviousName>, Abort> {
    let mut history = get_or_set_aside(draft, name)?;
    let (mut previous, mut is_any) = (Vec::new(), false);
    for version in history.versions.extract_if(.., |it| is_chosen(it)).collect::<Vec<_>>() {
        if survivors.contains(&version.lineage) {
            add_gap(&mut history, gap_of(&version));
        } else if let Some(name) = version.previous.as_deref().filter(|it| !previous.contains(*it))
        {
            previous.push(name.clone());
        }
        drop_version(draft, &version);
        is_any = true;
    }
    for name in &previous {
        draft.follow_up(FollowUp::PurgePrevious(name.clone(), scope.clone()));
    }
    if survivors.is_empty() && history.versions.is_empty() {
        is_any |= !std::mem::take(&mut history.gaps).is_empty();
    }
    draft.end_downloads(scope);
    if is_any {
        put(draft, name, history, true);
    }
    Ok(previous)
}

/// Takes a version out of the trash. It keeps its span, and a file's its content.
pub(crate) fn mark_restored(draft: &mut Draft, name: &str, id: Uuid) -> Result<(), Abort> {
    let mut history = get(draft, name)?;
    let version = history.versions.iter_mut().find(|it| it.id == id).ok_or(Abort::Outdated)?;
    let rollup = &mut draft.header.directory.rollup;
    rollup.count_version(version.bytes.replace(0), u64::saturating_sub);
    rollup.count_version(Some(0), u64::saturating_add);
    version.lives_on = Some(LivesOn::Restored);
    if version.directory().is_some() {
        version.resource = Resource::Nothing;
    }
    put(draft, name, history, false);
    Ok(())
}

pub(crate) fn set_marker(
    draft: &mut Draft,
    name: &str,
    id: Uuid,
    marker: DeleteMarker,
) -> Result<(), Abort> {
    let mut history = get(draft, name)?;
    if let Some(version) = history.versions.iter_mut().find(|it| it.id == id) {
        version.marker = marker;
        draft.put(Section::History.key(name), &history);
    }
    Ok(())
}

/// Gives the versions of one lineage to another, if the name's last change was the first half of a
/// save by renaming.
pub(crate) fn pass_on_if(
    draft: &mut Draft,
    name: &str,
    heir: Uuid,
    is_save: impl Fn(&VersionRef) -> bool,
) -> Result<(), Abort> {
    let mut history = get_or_set_aside(draft, name)?;
    let is_recent = |it: &&VersionRef| it.retired + SAVE_TIME > draft.stamp.time;
    let last = history.versions.iter().rfind(|it| it.lineage != heir).filter(is_recent);
    if let Some(lineage) = last.filter(|it| is_save(it)).map(|it| it.lineage) {
        let inherited = history.versions.iter_mut().filter(|it| it.lineage == lineage);
        inherited.for_each(|version| version.lineage = heir);
        put(draft, name, history, false);
    }
    Ok(())
}

/// Keeps the name's row in step with whether its folder has history in it.
pub(crate) fn mark_below(draft: &mut Draft, name: &str, was: bool, is: bool) -> Result<(), Abort> {
    if was != is && draft.partition != NAMESPACE {
        let history = History { below: is, ..get_or_set_aside(draft, name)? };
        put(draft, name, history, false);
    }
    Ok(())
}

/// Has one version count for what `inode` now says. It is the version's own.
pub(crate) fn weigh_version(
    draft: &mut Draft,
    name: &str,
    id: Uuid,
    inode: &Inode,
) -> Result<(), Abort> {
    let mut history = get(draft, name)?;
    let version = history.versions.iter_mut().find(|it| it.id == id && it.is_in_trash());
    let Some(version) = version else { return Ok(()) };
    let (rollup, bytes) = (&mut draft.header.directory.rollup, inode.bytes_as_version());
    if version.bytes != bytes {
        rollup.count_version(std::mem::replace(&mut version.bytes, bytes), u64::saturating_sub);
        rollup.count_version(bytes, u64::saturating_add);
        draft.put(Section::History.key(name), &history);
    }
    Ok(())
}

/// Has each of the name's versions last for `span` from when it was retired.
pub(crate) fn keep_for(draft: &mut Draft, name: &str, span: Millis) -> Result<(), Abort> {
    let before = get(draft, name)?;
    let mut history = before.clone();
    for version in &mut history.versions {
        let most = if version.is_brief { version.expires } else { Millis::MAX };
        version.expires = expiry(version.retired, span).min(most);
    }
    history.gaps.iter_mut().for_each(|gap| gap.expires = expiry(gap.until, span));
    if history != before {
        history.first_expiry().into_iter().for_each(|time| draft.visit_by(time));
        put(draft, name, history, true);
    }
    Ok(())
}

pub(crate) fn expiry(retired: Millis, span: Millis) -> Millis {
    retired.saturating_add(span).min(MAX_UNIX_SECONDS * 1000)
}

/// Has a version expire now, and leaves a gap in its place.
fn thin(draft: &Draft, history: &mut History, id: Uuid) {
    let Some(version) = history.versions.iter_mut().find(|it| it.id == id) else { return };
    let gap = gap_of(version);
    (version.expires, version.is_brief) = (draft.now, true);
    add_gap(history, gap);
}

fn gap_of(version: &VersionRef) -> Gap {
    Gap { since: version.since.time, until: version.retired, expires: version.expires }
}

/// Gaps become one if no version that lasts ends between them, which bounds their number.
fn add_gap(history: &mut History, gap: Gap) {
    let History { versions, gaps, .. } = history;
    if gap.since < gap.until {
        gaps.insert(gaps.partition_point(|it| it.until <= gap.until), gap);
    }
    gaps.dedup_by(|later, earlier| {
        let is_between = |it: &VersionRef| {
            !it.is_brief && earlier.until < it.retired && it.retired <= later.until
        };
        let joins = !versions.iter().any(is_between);
        if joins {
            earlier.since = earlier.since.min(later.since);
            (earlier.until, earlier.expires) = (later.until, earlier.expires.max(later.expires));
        }
        joins
    });
}

fn drop_expired(draft: &mut Draft, history: &mut History, time: Millis) {
    let is_over =
        |it: &mut VersionRef| it.expires <= time && !draft.is_pinned(it.since, it.until());
    for version in history.versions.extract_if(.., is_over).collect::<Vec<_>>() {
        if !version.is_brief {
            forget_until(draft, version.retired);
        }
        drop_version(draft, &version);
    }
    for gap in history.gaps.extract_if(.., |gap| gap.expires <= time) {
        forget_until(draft, gap.until);
    }
}

fn forget_until(draft: &mut Draft, time: Millis) {
    let forgotten = &mut draft.header.directory.forgotten_until;
    *forgotten = time.max(*forgotten);
}

fn drop_version(draft: &mut Draft, version: &VersionRef) {
    draft.remove(version.key());
    draft.header.directory.rollup.count_version(version.bytes, u64::saturating_sub);
    resources::release(draft, version.resource);
}

/// Unless `exact`, an expiry row that is early enough stays, which spares most overwrites two writes.
fn put(draft: &mut Draft, name: &str, history: History, exact: bool) {
    let filed = Some(history.filed).filter(|&filed| filed != 0 && !exact);
    let due = history.first_expiry().map(|first| filed.map_or(first, |filed| filed.min(first)));
    file(draft, name, history, due);
}

fn file(draft: &mut Draft, name: &str, history: History, due: Option<Millis>) {
    move_expiry_row(draft, name, Some(history.filed).filter(|&filed| filed != 0), due);
    match (History { filed: due.unwrap_or(0), ..history }) {
        history if history == History::default() => draft.remove(Section::History.key(name)),
        history => draft.put(Section::History.key(name), &history),
    }
}

/// Changes when the sweeper looks at a name.
pub(crate) fn move_expiry_row(
    draft: &mut Draft,
    name: &str,
    from: Option<Millis>,
    to: Option<Millis>,
) {
    if from != to {
        from.into_iter().for_each(|time| draft.remove(expiry_key(time, name)));
        to.into_iter()
            .for_each(|time| draft.put_row(expiry_key(time, name), Row::plain(Bytes::new())));
    }
}
