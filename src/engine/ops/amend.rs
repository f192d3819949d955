//! Changing an inode in place.

use super::Ops;
use crate::{
    Result, Rules,
    api::{Actor, Event, Op},
    engine::{
        commit::{Abort, Draft},
        tree::{Location, dentries},
        txn::txn_on,
    },
    format::{Disposal, Inode, Intent},
};

/// Changes the locks or the rules of `found`, or makes a file in its absence.
///
/// A folder's are cached with every path through it, so the namespace has to decide a change to
/// them. In return a write pays nothing to learn of those above it.
pub(super) async fn amend<T: Send + 'static>(
    ops: &Ops,
    at: &Location,
    found: Option<&Inode>,
    disposal: Disposal,
    actor: &Actor,
    change: impl Fn(&Draft, &Location, Option<&Inode>) -> Result<(Inode, T), Abort>
    + Send
    + Sync
    + 'static,
) -> Result<(Inode, T), Abort> {
    let folder_id = |inode: Option<&Inode>| inode.filter(|it| it.is_directory()).map(|it| it.id);
    let (folder, meter) = (folder_id(found), ops.meter(at));
    let actor = actor.clone();
    let write = |txn| {
        meter.edit([], move |draft, at| {
            let old = dentries::inode_for_write(draft, at.name())?;
            if folder_id(old.as_ref()) != folder {
                return Err(Abort::Outdated);
            }
            let (inode, value) = change(draft, at, old.as_ref())?;
            let (then, disposal) = (Some(inode.clone()), disposal.clone());
            let events = events(&actor, at, old.as_ref(), &inode);
            match txn {
                Some(claim_ref) => {
                    let intent = Intent { claim_ref, then, copied: false, disposal, events };
                    dentries::put_intent(draft, at.name(), old, intent);
                }
                None => {
                    events.into_iter().for_each(|event| draft.record(event));
                    dentries::replace(draft, at.name(), old, then, disposal)?;
                }
            }
            Ok((inode, value))
        })
    };
    let Some(folder) = folder else { return write(None).await };
    ops.transactions.run_on_tree(txn_on(&[at]), &[at], vec![folder], |txn| write(Some(txn))).await
}

/// Locks are no events.
fn events(actor: &Actor, at: &Location, old: Option<&Inode>, new: &Inode) -> Vec<Event> {
    let event = |op| at.event(op, actor, new);
    let Some(old) = old else { return vec![event(Op::Create)] };
    let mut relabelled = Inode { modified: new.modified, ..old.clone() };
    relabelled.take_labels_of(new);
    let of_labels = (relabelled != *old).then(|| event(Op::Update).with("metadata", true));
    let of_rules = (old.rules() != new.rules()).then(|| {
        let Rules { quota_bytes, quota_files, expire_after, keep, .. } = new.rules().into();
        let span = |it| humantime::format_duration(it).to_string();
        let quotas = event(Op::RulesUpdate)
            .with("quota_bytes", quota_bytes)
            .with("quota_files", quota_files);
        quotas.with("expire_after", expire_after.map(span)).with("keep", keep.map(span))
    });
    of_labels.into_iter().chain(of_rules).collect()
}
