//! Erasing the past, as far as whoever asks has the right to.

use std::sync::{
    Arc,
    atomic::{AtomicBool, Ordering::Relaxed},
};

use futures_util::{TryStreamExt, stream};
use uuid::Uuid;

use super::{Ops, trash, versions};
use crate::{
    Conditions, Error, ErrorKind, Path, Result,
    api::{Event, Op, Scope, time::rfc3339},
    engine::{
        commit::{Abort, Draft, unless_missing},
        past::{Descent, Named, Places, Rows, Shield, Step, purge_previous},
        tree::{Location, ResolvedDir, dentries, history},
        txn::claims,
    },
    format::{Dentry, DentryRef, Inode, LivesOn, NAMESPACE, PreviousName, VersionRef, system_time},
    memory::{self, LISTING_BYTES},
    store::Section,
};

const AT_ONCE: usize = 64;

/// Refuses a purge that would erase another place's past. Returns the earlier names of all that has
/// had this one.
pub(super) async fn prepare(ops: &Ops, at: &Location, scope: &Scope) -> Result<Vec<PreviousName>> {
    let Named { live, history, .. } = ops.past(None).name(at.dir.id, at.name()).await?;
    let began = live.iter().map(|it| it.since).chain(history.versions.iter().map(|it| it.since));
    if let Some(first) = began.map(|since| since.time).min() {
        require_unshielded(shield(ops, &at.dir, scope).await?, first, &at.path)?;
    }
    let of_versions = history.versions.into_iter().map(|it| it.previous);
    let mut previous: Vec<_> =
        of_versions.chain(live.map(|it| it.previous)).flatten().map(|it| *it).collect();
    previous.dedup();
    Ok(previous)
}

/// Should this fail, the purge's follow-ups do it.
pub(super) async fn finish(ops: &Ops, previous: Vec<PreviousName>, scope: &Scope) {
    for name in previous {
        _ = purge_previous(&ops.committer, name, scope).await;
    }
}

async fn shield(ops: &Ops, dir: &ResolvedDir, scope: &Scope) -> Result<Shield> {
    let (places, mut shield) = (Places::new(&ops.committer.reader), Shield::default());
    if !scope.is_everywhere() {
        // A move records the place that was left only after it is decided.
        claims::conclude_decided(&ops.committer, NAMESPACE).await?;
    }
    for &directory in &dir.chain {
        shield = shield.join(places.shield(directory, Some(scope), ops.now()).await?);
    }
    Ok(shield)
}

/// Or moving a shared folder to one's own would be a way to destroy its past.
fn require_unshielded(shield: Shield, since: u64, path: &Path) -> Result<()> {
    if shield.covers(since) {
        let until = rfc3339(system_time(shield.expires));
        let message = format!(
            "{path} came with its folder from a place where you lack the admin grant, and is a \
             part of that place's history until {until}; delete it instead"
        );
        return Err(Error::new(ErrorKind::Denied, message));
    }
    Ok(())
}

/// The conditions are on what has the name now, which stays.
pub(super) async fn version(
    ops: &Ops,
    path: &Path,
    id: &str,
    conditions: Conditions,
) -> Result<()> {
    let (entry, _) = versions::lookup(ops, path, id).await?;
    let Some(chosen) = entry.version else {
        return Err(Error::invalid(format!(
            "{path} was deleted with its folder; purge that whole"
        )));
    };
    let event =
        Event { file: entry.inode.size_and_etag(), ..Event::new(Op::Purge, &conditions.actor) };
    let event = event.at(path, entry.inode.is_directory()).with("version", id);
    let (conditions, scope) = (Arc::new(conditions.clone()), &conditions.actor.scope);
    require_in_scope(ops, path, &entry.dentry, &chosen, scope).await?;
    if let Some((at, present)) = ops.resolver.lookup(path).await? {
        ops.preconditions(&conditions, path).await?.check_conditions(
            &at,
            present.as_ref(),
            ops.now(),
        )?;
    }
    let is_chosen = move |_: &[VersionRef], it: &VersionRef| {
        let is_earlier = it.lineage == chosen.lineage && it.retired <= chosen.retired;
        it.id == chosen.id || chosen.deleted && !chosen.lineage.is_nil() && is_earlier
    };
    drop_versions(ops, entry.dentry, scope, Some(event), Vec::new(), is_chosen).await.map(drop)
}

pub(super) async fn require_in_scope(
    ops: &Ops,
    path: &Path,
    dentry: &DentryRef,
    version: &VersionRef,
    scope: &Scope,
) -> Result<()> {
    let places = Places::new(&ops.committer.reader);
    for time in [version.since.time, version.retired].into_iter().filter(|_| !scope.is_everywhere())
    {
        if !scope.covers(&places.of(dentry, time).await?) {
            let message = format!("that version of {path} lay where you lack the admin grant");
            return Err(Error::new(ErrorKind::Denied, message));
        }
    }
    Ok(())
}

pub(crate) async fn empty_trash(ops: &Ops, path: &Path, conditions: Conditions) -> Result<()> {
    let dir = trash::folder(ops, path).await?;
    let (at, inode) = ops.resolver.lookup_existing(path).await?;
    let scope = &conditions.actor.scope.clone();
    // One event stands for it all. Each commit carries it, until one is known to have.
    let event = Event::new(Op::Purge, &conditions.actor).at(&dir.path, true).with("trash", true);
    let (event, is_recorded) = (&ops.committer.identify(event), &AtomicBool::new(false));
    let checks = super::folders::preconditions(ops, &Arc::new(conditions), path, false).await?;
    checks.check_conditions(&at, Some(&inode), ops.now())?;
    memory::ensure(LISTING_BYTES + Descent::<Shield>::ROOM).await?;
    let (places, top) = (Places::new(&ops.committer.reader), shield(ops, &dir, scope).await?);
    let mut descent = Descent::new(ops.past(None), path.clone(), dir.id, Rows::WithHistory, top);
    while let Some(step) = descent.next().await? {
        let (Step::Name(first), Some((directory, &mut shield))) = (step, descent.here()) else {
            continue;
        };
        let mut names = vec![*first];
        while names.last().is_some_and(|last| !last.history.below)
            && let Some(named) = descent.next_fetched_if(|_| true)
        {
            names.push(named);
        }
        let inner = names.last().filter(|last| last.history.below);
        let inner = inner.and_then(|last| Some((last.name().ok()?, last.live.as_ref()?.id)));
        names.retain(|named| named.history.versions.iter().any(VersionRef::is_in_trash));
        let empty = |named: Named| async move {
            let is_chosen = move |all: &[VersionRef], it: &VersionRef| {
                !shield.covers(it.since.time) && goes_with_trash(all, it)
            };
            let (dentry, event) = (
                DentryRef { directory, name: named.key },
                (!is_recorded.load(Relaxed)).then(|| event.clone()),
            );
            is_recorded.fetch_or(
                drop_versions(ops, dentry, scope, event, Vec::new(), is_chosen).await?,
                Relaxed,
            );
            Ok::<_, Error>(())
        };
        stream::iter(names.into_iter().map(Ok)).try_for_each_concurrent(AT_ONCE, empty).await?;
        if let Some((name, id)) = inner {
            let shield = shield.join(places.shield(id, Some(scope), ops.now()).await?);
            descent.enter(name, id, Rows::WithHistory, shield);
        }
    }
    Ok(())
}

/// A state that lives on has the same content as a later version, and goes if that does. One that
/// has moved away is its file's wherever that is now.
fn goes_with_trash(all: &[VersionRef], version: &VersionRef) -> bool {
    let mut later = all.iter().skip_while(|it| it.id != version.id);
    let has_moved = matches!(version.lives_on, Some(LivesOn::Moved(_)));
    later.any(|it| it.is_in_trash() && it.lineage == version.lineage && (it.deleted || !has_moved))
}

/// Says whether there were any. The `spared` lineages keep what they have left under earlier names.
pub(super) async fn drop_versions(
    ops: &Ops,
    DentryRef { directory, name }: DentryRef,
    scope: &Scope,
    event: Option<Event>,
    spared: Vec<Uuid>,
    is_chosen: impl Fn(&[VersionRef], &VersionRef) -> bool + Send + 'static,
) -> Result<bool> {
    let (keys, owned) = (dentries::name_keys(&name).into(), scope.clone());
    let dropped = ops.committer.commit(directory, keys, move |draft| {
        // A purge releases all history itself, from rows that must hold still.
        if draft.header.is_purging() {
            return Ok(<_>::default());
        }
        let all = history::get(draft, &name)?.versions;
        // A file that has moved on lives too.
        let has_moved = |it: &&VersionRef| {
            matches!(it.lives_on, Some(LivesOn::Moved(_))) && !is_chosen(&all, it)
        };
        let mut survivors: Vec<_> = all.iter().filter(has_moved).map(|it| it.lineage).collect();
        survivors.extend(live_lineage(draft, &name)?.iter().chain(&spared));
        let previous = history::purge(draft, &name, &owned, &survivors, |it| is_chosen(&all, it))?;
        let any = all.iter().any(|it| is_chosen(&all, it));
        event.iter().filter(|_| any).for_each(|event| draft.record(event.clone()));
        Ok((previous, any))
    });
    let (previous, any) = unless_missing(dropped.await)?.unwrap_or_default();
    finish(ops, previous, scope).await;
    Ok(any)
}

fn live_lineage(draft: &Draft, name: &str) -> Result<Option<Uuid>, Abort> {
    let row = draft.bytes(&Section::Entries.key(name))?;
    Ok(row.and_then(|row| Dentry::decode(row).ok()?.inode).as_ref().map(Inode::lineage))
}
