//! Moving: one commit within a directory, and otherwise a transaction.

use bytes::Bytes;

use super::{
    Ops,
    destination::{Destination, Transfer},
    folders,
    spare::Spare,
};
use crate::{
    Error, Path, Result, TransferOptions, Written,
    api::Op,
    engine::{
        commit::{Abort, Draft},
        content::check_inline,
        registry::shares,
        totals::Meter,
        tree::{
            Location, LockScope, Placed, Preconditions,
            dentries::{self, name_keys},
            edit,
            errors::not_found,
            history, rules,
        },
        txn::{
            Decided,
            claims::{self, ClaimGuard},
            decide, txn_on,
        },
    },
    env::Millis,
    format::{
        ClaimRef, Disposal, FormerPlace, Inode, Intent, PreviousName, Resource, Retention, Txn,
    },
    store::Key,
};

/// How long the name of an editor's temporary file keeps it. For `--keep`, those names would hold
/// every save, however the file's own versions were thinned.
const TEMPORARY_SPAN: Millis = 3_600_000;

/// One attempt, with what it found at both ends.
struct Move<'a> {
    ops: &'a Ops,
    source: &'a Location,
    found: Inode,
    destination: &'a Destination,
    meter: Meter<'a>,
    /// Of the version that it leaves under the old name.
    retention: Retention,
}

pub(crate) async fn rename(
    ops: &Ops,
    from: &Path,
    to: &Path,
    options: TransferOptions,
) -> Result<Written> {
    if options.at.is_some() {
        return Err(Error::invalid("an earlier state can be copied, but not moved"));
    }
    let transfer = Transfer::new(Op::Move, from, to, options)?;
    ops.retry_on_conflict(|| async {
        let (source, found) = ops.resolver.lookup_existing(from).await?;
        let (destination, mut checks) =
            Destination::lookup(ops, &transfer, source.stored_path(&found)).await?;
        let meter = ops.meter(&destination.at).moving_from(&source.dir);
        if found.is_directory() && meter.binding().next().is_some() {
            Box::pin(folders::recount(ops, found.id)).await?;
        }
        folders::add_report(ops, &mut checks, from, &found, true).await?;
        let mut retention = ops.retention_at(&source, &checks.conditions);
        let is_new = !found.is_directory() && found.since.time + history::SAVE_TIME > ops.now();
        if is_new && destination.replaces && retention.span > TEMPORARY_SPAN {
            (retention.span, retention.is_brief) = (TEMPORARY_SPAN, true);
        }
        let changes_tree = found.is_directory() || destination.replaced_folder.is_some();
        let stays_in_directory = source.dir.id == destination.at.dir.id;
        let attempt =
            Move { ops, source: &source, found, destination: &destination, meter, retention };
        let placed = if changes_tree {
            attempt.in_tree(checks).await?
        } else if stays_in_directory {
            attempt.within_directory(checks).await?
        } else {
            attempt.across_directories(checks).await?
        };
        attempt.meter.finish().await;
        if let Some(previous) = placed.inode.previous.as_ref().filter(|_| placed.inode.is_linked) {
            let (dentry, to) = (destination.at.dentry_ref(), placed.inode.lineage());
            // Should this fail, the move's follow-up does it.
            _ = Box::pin(shares::relink(
                &ops.committer,
                &ops.resolver,
                previous.lineage,
                to,
                dentry,
            ))
            .await;
        }
        Ok(destination.at.written(placed, ops.now()))
    })
    .await
}

/// The source as it is to arrive, with content of its own.
struct Arrival {
    inode: Inode,
    inline: Bytes,
    /// Holds its reference.
    claim: Option<ClaimGuard>,
    checks: Preconditions,
}

impl Move<'_> {
    fn disposal(&self) -> Disposal {
        Disposal::Moved(self.retention.clone(), self.destination.at.dentry_ref())
    }

    async fn within_directory(&self, checks: Preconditions) -> Result<Placed, Abort> {
        let (found, source, destination, disposal) =
            (self.found.clone(), self.source.clone(), self.destination.clone(), self.disposal());
        let (spare, claim) = Spare::take(self.ops, &source, &found, &self.retention).await?;
        let keys = name_keys(source.name()).into_iter().chain(spare.keys());
        let placed = self.meter.edit(keys, move |draft, _| {
            let (inode, checks) = check_source(draft, &source, &found, &checks)?;
            let (left, arriving) = (spare.twin(draft, &inode)?, leaving(inode, &source));
            let placed = destination.put(draft, &checks, &arriving, &Bytes::new(), None)?;
            dentries::replace(draft, source.name(), Some(left), None, disposal.clone())?;
            Ok(placed)
        });
        let placed = placed.await?;
        claim.into_iter().for_each(ClaimGuard::disarm);
        Ok(placed)
    }

    /// A file goes to another directory, whose commit decides.
    async fn across_directories(&self, checks: Preconditions) -> Result<Placed, Abort> {
        let steps = |claim_ref: ClaimRef| async move {
            let arrival = self.freeze_source(checks, claim_ref).await?;
            let decision = move |draft: &mut Draft| decide(draft, claim_ref);
            let (placed, state) = self.arrive(arrival, None, [claim_ref.key()], decision).await?;
            Ok(Decided(placed, state))
        };
        self.ops.transactions.run(&self.destination.at.dir, txn_on(&[self.source]), steps).await
    }

    /// A folder moves or is replaced, so the namespace decides. The steps are those of
    /// `docs/design/put-and-move.md`; `run_on_tree` does step 1, and those after 3.
    async fn in_tree(&self, checks: Preconditions) -> Result<Placed, Abort> {
        let Self { ops, source, ref found, destination, .. } = *self;
        let folder = found.is_directory().then_some(found.id);
        if folder.is_some() {
            checks.require_tokens_below(&ops.resolver, &source.path).await?;
        }
        let write_intents = |claim_ref| async move {
            // Step 2.
            let arrival = self.freeze_source(checks, claim_ref).await?;
            // A folder gets its directory with its first write, but step 6 must find one there. It is
            // made only after step 2 has confirmed the dentry, or it could be left without one.
            if let Some(directory) = folder.filter(|&it| !ops.committer.reader.is_settled(it, 0)) {
                ops.committer.seed(directory).await?;
            }
            // Step 3.
            Ok(self.arrive(arrival, Some(claim_ref), [], |_| Ok(())).await?.0)
        };
        let (new_parent, new_name) = (destination.at.dir.id, destination.at.path.name());
        let names = [source, &destination.at];
        let expires =
            history::expiry(ops.now(), self.retention.span.max(found.rules().keep.unwrap_or(0)));
        let former = FormerPlace {
            dentry: source.dentry_ref(),
            since: found.since,
            until: found.since,
            expires,
        };
        let txn = Txn {
            moved: folder.map(|id| (id, new_parent, new_name.to_owned())),
            moved_from: folder.map(|_| former),
            ..txn_on(&names)
        };
        let invalidated = folder.into_iter().chain(destination.replaced_folder).collect();
        ops.transactions.run_on_tree(txn, &names, invalidated, write_intents).await
    }

    /// Writes the intent to remove the source, whose content stays with the version that it leaves.
    async fn freeze_source(
        &self,
        checks: Preconditions,
        claim_ref: ClaimRef,
    ) -> Result<Arrival, Abort> {
        let (found, to, disposal) =
            (self.found.clone(), self.destination.at.dir.clone(), self.disposal());
        let keys = if let Resource::Inline(it) = found.resource() { Some(it.key()) } else { None };
        let frozen =
            edit::dentry_and_rows(&self.ops.committer, self.source, keys, move |draft, source| {
                let (inode, checks) = check_source(draft, source, &found, &checks)?;
                let (path, mut data) = (&source.path, Bytes::new());
                let lost =
                    || Error::corrupt(format!("{path} cannot be moved: its content is lost"));
                if let Resource::Inline(inline) = inode.resource() {
                    let row = draft.bytes(&inline.key())?.ok_or_else(lost)?;
                    data = check_inline(inline, row, path)?.clone();
                }
                let intent = Intent {
                    claim_ref,
                    then: None,
                    copied: false,
                    disposal: disposal.clone(),
                    events: Vec::new(),
                };
                dentries::put_intent(draft, source.name(), Some(inode.clone()), intent);
                let mut inode = leaving(checks.refreshed(&inode).into_owned(), source);
                if source.dir.id != to.id {
                    rules::mark_moved(&mut inode, &source.dir.rules, &to.rules, draft.now);
                }
                Ok((inode, data, checks))
            });
        let (mut inode, inline, checks) = frozen.await?;
        let (to, one) = (&self.destination.at.dir, std::slice::from_mut(&mut inode));
        let claim = Box::pin(self.ops.contents.add_references(to, one)).await?;
        Ok(Arrival { inode, inline, claim, checks })
    }

    /// Gives the arrival its name, at once or when `txn` is decided, in one commit with `also`.
    async fn arrive<T: Send + 'static>(
        &self,
        Arrival { inode, inline, claim, checks }: Arrival,
        txn: Option<ClaimRef>,
        keys: impl IntoIterator<Item = Key>,
        also: impl Fn(&mut Draft) -> Result<T, Abort> + Send + Sync + 'static,
    ) -> Result<(Placed, T), Abort> {
        let (destination, claim_ref) =
            (self.destination.clone(), claim.as_ref().map(|it| it.claim_ref));
        let keys = keys.into_iter().chain(claim_ref.as_ref().map(ClaimRef::key));
        let arrived = self.meter.edit(keys, move |draft, _| {
            let value = also(draft)?;
            claims::redeem(draft, claim_ref)?;
            Ok((destination.put(draft, &checks, &inode, &inline, txn)?, value))
        });
        let arrived = arrived.await?;
        claim.into_iter().for_each(ClaimGuard::disarm);
        Ok(arrived)
    }
}

fn leaving(inode: Inode, source: &Location) -> Inode {
    let previous =
        PreviousName { dentry: source.dentry_ref(), lineage: inode.lineage(), left: None };
    Inode { previous: Some(Box::new(previous)), ..inode }
}

/// The source as it is now, if it may leave. Any file will do, but a folder must be the one found.
fn check_source(
    draft: &Draft,
    source: &Location,
    found: &Inode,
    checks: &Preconditions,
) -> Result<(Inode, Preconditions), Abort> {
    let inode =
        dentries::inode_for_write(draft, source.name())?.ok_or_else(|| not_found(&source.path))?;
    if (inode.is_directory() || found.is_directory()) && inode.id != found.id {
        return Err(Abort::Outdated);
    }
    let rest = checks.check(source, Some(&inode), LockScope::EntryAndParent, draft.now)?;
    Ok((inode, rest))
}
