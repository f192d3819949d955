//! Doing what a directory's receipts leave to do, and trimming them.

use std::{sync::atomic::Ordering, time::Duration};

use futures_util::{StreamExt, TryStreamExt, stream};
use uuid::Uuid;

use super::{Visit, release_directory};
use crate::{
    Error, Result,
    api::Scope,
    engine::{
        ops::rules,
        past::purge_previous,
        references,
        registry::shares,
        sweep::damage::{report_damage, set_aside},
        txn::conflicts::Conflicts,
    },
    env::{Millis, Safeguard, millis},
    format::{
        Dentry, DentryRef, FollowUp, ROOT, Receipt, Resource, decode, sortable, split_sortable,
    },
    store::{ReadLevel, Scan, Section},
};

const PAGE: usize = 512;
const FOLLOW_UPS_PER_STEP: usize = 128;
const FEED_AGAIN_AFTER: Duration = Duration::from_secs(5);

/// Does the follow-ups of the receipts up to version `last` that are `min_age` old, sees that the
/// feed has their changes, and trims them. `false` if the feed kept it from that.
pub(super) async fn drain(visit: &mut Visit<'_>, last: u64, min_age: Millis) -> Result<bool> {
    let Visit { committer, directory, .. } = *visit;
    let (mut through, mut announced, mut too_young) = (visit.trimmed, true, false);
    while through < last && !too_young && !visit.out_of_time() {
        let scan = Scan::new(directory, Section::Journal, PAGE).after(sortable(through));
        let (before, mut follow_ups, mut receipts) = (through, Vec::new(), Vec::new());
        for (name, row) in visit.step(committer.store.scan(scan)).await?.rows {
            let version = split_sortable(&name)?.0;
            let Some(mut receipt) = report_damage(directory, decode::<Receipt>(&row))? else {
                set_aside(committer, directory, Section::Journal.key(name), row).await?;
                through = version;
                continue;
            };
            // With no grace there is no waiting, not even for a writer whose clock is ahead.
            too_young = min_age > 0 && receipt.at + min_age > committer.now();
            if too_young {
                visit.come_back_by(receipt.at + min_age);
            }
            if too_young || follow_ups.len() >= PAGE {
                break;
            }
            if receipts.is_empty() && min_age == committer.grace {
                visit.due = receipt.at + min_age;
            }
            follow_ups.append(&mut receipt.follow_ups);
            receipts.push(receipt);
            through = version;
        }
        if through == before {
            break;
        }
        follow_up(visit, follow_ups).await?;
        announced = announced && announce(visit, receipts).await;
        if !announced {
            continue;
        }
        let trim = committer.commit_unless_erased(directory, move |draft| {
            draft.idempotent();
            // Even if another sweeper trimmed first: what the rows told of is then settled.
            draft.bump_version();
            draft.header.journal.trimmed = draft.header.journal.trimmed.max(through);
            Ok(())
        });
        visit.step(trim).await?;
        visit.trimmed = through;
    }
    Ok(announced)
}

/// `false` if the feed fails, which keeps the receipts but holds up none of their follow-ups.
async fn announce(visit: &mut Visit<'_>, receipts: Vec<Receipt>) -> bool {
    let Visit { pass, committer, directory, .. } = *visit;
    if !Safeguard::Backstop.is_on(&*committer.env) {
        return true;
    }
    if !pass.feed_has_failed.load(Ordering::Relaxed) {
        let announcing = Box::pin(pass.sweeper.announcer.announce_missed(directory, receipts));
        let Err(error) = report_damage(directory, visit.step(announcing).await) else {
            return true;
        };
        pass.feed_has_failed.store(true, Ordering::Relaxed);
        pass.note_failure(error);
    }
    visit.come_back_by(committer.now() + millis(FEED_AGAIN_AFTER));
    false
}

pub(super) async fn follow_up(visit: &Visit<'_>, follow_ups: Vec<FollowUp>) -> Result<()> {
    let pass = visit.pass;
    for batch in follow_ups.chunks(FOLLOW_UPS_PER_STEP) {
        let one = |follow_up| async move {
            let dead = pass.with_permit(follow_up_one(visit, follow_up)).await;
            Ok::<_, Error>(report_damage(visit.directory, dead)?.unwrap_or_default())
        };
        let all = stream::iter(batch.to_vec()).map(one).buffer_unordered(pass.width(visit.due));
        let dead: Vec<Uuid> = visit.step(all.try_concat()).await?;
        pass.erase_later(dead).await?;
    }
    Ok(())
}

/// Returns the records of the content that it freed.
async fn follow_up_one(visit: &Visit<'_>, follow_up: FollowUp) -> Result<Vec<Uuid>> {
    let Visit { pass, committer, directory, due, .. } = *visit;
    let purged = matches!(follow_up, FollowUp::Purge(_));
    match follow_up {
        FollowUp::Release(resource) | FollowUp::Purge(resource) => match resource {
            Resource::Content(reference) => {
                pass.sweeper.pace.throttle.note_release(committer.now().saturating_sub(due));
                let spares_downloads = !purged && pass.spares_downloads();
                return references::release(committer, reference, spares_downloads).await;
            }
            Resource::Directory(child) => {
                release_directory(pass, child, purged.then(Scope::default)).await?
            }
            Resource::Nothing | Resource::Inline(_) => {}
        },
        FollowUp::PurgeWithin(child, scope) => release_directory(pass, child, Some(scope)).await?,
        FollowUp::PurgePrevious(name, scope) => {
            Box::pin(purge_previous(committer, name, &scope)).await?
        }
        FollowUp::Relink { from, to, name } => {
            let (resolver, dentry) = (&pass.sweeper.ops.resolver, DentryRef { directory, name });
            Box::pin(shares::relink(committer, resolver, from, to, dentry)).await?
        }
        FollowUp::Push(folder) => Box::pin(pass.sweeper.ops.pusher.push([folder], ROOT)).await?,
        FollowUp::ApplyRules(folder) => rules::index::note(committer, folder).await?,
        FollowUp::ResolveIntent { name, claim_ref } => {
            let key = Section::Entries.key(&name);
            let row = committer.store.row(directory, key, ReadLevel::Serial).await?;
            if Dentry::of(row)?.intent.is_some_and(|intent| intent.claim_ref == claim_ref) {
                let conflicts = Conflicts::new(committer, &pass.sweeper.ops.resolver);
                conflicts.clear_intent(directory, &name, claim_ref).await?;
                committer.note_progress();
            }
        }
    }
    Ok(Vec::new())
}
