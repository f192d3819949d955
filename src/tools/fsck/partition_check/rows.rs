//! What each kind of row contributes to its partition's check.

use sha2::{Digest, Sha256};
use twox_hash::XxHash3_64;
use uuid::Uuid;

use super::{PartitionCheck, Role, WantedInline};
use crate::{
    Error, Result, Rules,
    api::{AccountRow, HookState, Incarnation},
    format::{
        Claim, Dentry, FeedBatch, FollowUp, History, Inline, Inode, Job, LockHint, NAMESPACE,
        Purpose, Receipt, ReferenceState, Resource, RuledFolder, Segment, StoredRewind,
        StoredShare, Task, UserSessions, decode, expiry_key, is_of_feed, split_sortable,
    },
    store::{Key, Section},
    tools::fsck::{content::InodeRow, finding::Fix, pushes::ReportMark, report::Kind},
};

impl PartitionCheck {
    pub(super) fn check_row(&mut self, section: Section, name: &str, value: &[u8]) {
        *self.rows.entry(section).or_default() += 1;
        if section == Section::Entries {
            self.names ^= fingerprint(name);
        }
        let checked = match section {
            Section::Entries => Dentry::decode(value).map(|dentry| self.dentry(name, dentry)),
            Section::History => decode(value).map(|history| self.history(name, history)),
            Section::Past => self.past(name, value),
            Section::Inline => self.inline(name, value),
            Section::Expiry => self.expiry(name),
            Section::Claims => self.claim(name, value),
            Section::Journal if is_of_feed(self.location.partition) => {
                decode(value).map(|it: FeedBatch| self.counts.events += it.events.len() as u64)
            }
            Section::Segments => decode::<Segment>(value).map(drop),
            Section::Hooks => decode::<HookState>(value).map(drop),
            Section::Journal => self.receipt(name, value),
            Section::References => self.reference(name, value),
            Section::Locks => decode(value).map(|_: LockHint| _ = self.hints.insert(name.into())),
            Section::Shares => decode(value).map(|StoredShare { share, .. }| {
                self.counts.links += 1;
                self.expiring_shares.extend(share.expires.map(|_| share.id));
            }),
            Section::Roster => id(name).and(decode::<Incarnation>(value)).map(drop),
            Section::Sessions => self.sessions(name, value),
            Section::Rules => self.ruled_folder(name, value),
            Section::Rewinds => {
                decode(value).map(|it: StoredRewind| _ = self.rewinds.insert(it.rewind.id))
            }
            Section::Accounts => self.account(name, value),
            Section::Work => self.job(name, value),
            Section::Names => self.name_index(value),
        };
        if let Err(error) = checked {
            let location = match section {
                Section::Entries | Section::History => self.location.named(name),
                _ => self.location.clone(),
            };
            let detail = format!("row {name:?} of {section:?} in {}: {error}", location.partition);
            let fix = Fix::Quarantine(section.key(name));
            self.findings.push(location.finding(Kind::DamagedRow, detail).fix(fix));
        }
    }

    fn dentry(&mut self, name: &str, Dentry { inode, intent }: Dentry) {
        let role = if intent.is_some() { Role::MayOwn } else { Role::Owns };
        self.totals.intents += u64::from(intent.is_some());
        if let Some(intent) = intent {
            self.intents.insert(name.to_owned(), intent.claim_ref);
            if let Some(inode) = intent.then {
                self.add_resource(name, inode.resource(), Role::MayOwn, None);
            }
        }
        let Some(inode) = inode else { return };
        self.expiries.extend(inode.upload.as_ref().map(|it| expiry_key(it.expires, name).name));
        self.totals.count_upload(&inode, u64::saturating_add);
        self.totals.files += u64::from(!inode.is_directory());
        self.totals.directories += u64::from(inode.is_directory());
        self.totals.bytes = self.totals.bytes.saturating_add(inode.size());
        inode.report.iter().for_each(|it| self.totals.rollup.count_folder(it, u64::saturating_add));
        self.add_folder_facts(&inode);
        if inode.has_history() && self.location.partition != NAMESPACE {
            self.mismarked.insert(name.to_owned(), true);
        }
        let sha256 = inode.content.as_ref().map(|content| content.sha256);
        self.add_resource(name, inode.resource(), role, sha256);
        if role == Role::Owns {
            if !inode.is_directory() && !self.header.is_purging() {
                self.facts.push((inode.id, Role::File));
            }
            self.follow(name, Section::Entries.key(name), inode);
        }
    }

    fn add_folder_facts(&mut self, inode: &Inode) {
        if !inode.is_directory() || self.header.is_purging() {
            return;
        }
        if Rules::from(inode.rules()) != Rules::default() {
            self.facts.push((inode.id, Role::HasRules));
        }
        if self.location.partition != NAMESPACE {
            self.reports.held.push((inode.id, inode.report.as_deref().map(ReportMark::of)));
        }
    }

    fn ruled_folder(&mut self, row: &str, value: &[u8]) -> Result<()> {
        let folder = id(row)?;
        decode::<RuledFolder>(value)?;
        self.facts.push((folder, Role::IndexesRules));
        self.ruled.insert(folder);
        Ok(())
    }

    fn history(&mut self, name: &str, history: History) {
        self.expiries.extend(history.first_expiry().map(|_| expiry_key(history.filed, name).name));
        if history.below && self.mismarked.remove(name).is_none() {
            self.mismarked.insert(name.to_owned(), false);
        }
        for version in history.versions {
            self.counts.versions += 1;
            self.totals.rollup.count_version(version.bytes, u64::saturating_add);
            self.add_resource(name, version.resource, Role::Owns, None);
            self.pasts.insert(version.id, (name.to_owned(), version.resource));
        }
    }

    fn past(&mut self, row: &str, value: &[u8]) -> Result<()> {
        let (id, inode) = (id(row)?, decode::<Inode>(value)?);
        match self.pasts.remove(&id) {
            Some((name, resource)) if resource == inode.resource() => {
                if let Resource::Inline(inline) = resource
                    && let Some(wanted) = self.inlines.get_mut(&inline.id)
                {
                    wanted.sha256 = inode.content.as_ref().map(|content| content.sha256);
                }
                self.add_folder_facts(&inode);
                self.follow(&name, Section::Past.key(row), inode);
            }
            // A folder that lives on.
            Some((_, Resource::Nothing)) if inode.is_directory() => {}
            Some(_) => return Err(Error::corrupt("it disagrees with the name's history")),
            None => self.report_stray(Section::Past.key(row), Fix::Quarantine),
        }
        Ok(())
    }

    fn inline(&mut self, row: &str, value: &[u8]) -> Result<()> {
        let wanted = row.parse().ok().and_then(|id| self.inlines.remove(&id));
        let Some(WantedInline { name, inline, sha256 }) = wanted else {
            self.totals.inline_bytes += value.len() as u64;
            self.report_stray(Section::Inline.key(row), Fix::Quarantine);
            return Ok(());
        };
        let (kind, what) = if Inline::new(inline.id, value) != inline {
            (Kind::CorruptContent, "fails its checksum")
        } else if sha256.is_some_and(|sha256| Sha256::digest(value)[..] != sha256) {
            (Kind::WrongDigest, "does not have its SHA-256")
        } else {
            return Ok(());
        };
        let detail = format!("inline content {row} {what}");
        self.findings.push(self.location.named(&name).finding(kind, detail));
        Ok(())
    }

    fn expiry(&mut self, row: &str) -> Result<()> {
        if !self.expiries.remove(row) {
            self.report_stray(Section::Expiry.key(row), Fix::RemoveExpiry);
        }
        Ok(())
    }

    fn claim(&mut self, row: &str, value: &[u8]) -> Result<()> {
        let id = id(row)?;
        let purpose = decode::<Claim>(value)?.purpose;
        if matches!(purpose, Purpose::Extent { .. } | Purpose::Join(_)) {
            self.facts.push((id, Role::ClaimsExtent));
        }
        match purpose {
            Purpose::References(references) | Purpose::Join(references) => references
                .into_iter()
                .for_each(|reference| self.add_fact(Resource::Content(reference), Role::MayOwn)),
            Purpose::Tree => self.add_fact(Resource::Directory(id), Role::MayOwn),
            Purpose::Extent { .. } | Purpose::Txn(_) => {}
        }
        Ok(())
    }

    fn receipt(&mut self, row: &str, value: &[u8]) -> Result<()> {
        let (version, receipt) = (split_sortable(row)?.0, decode::<Receipt>(value)?);
        if version <= self.header.journal.trimmed {
            self.report_stray(Section::Journal.key(row), Fix::Quarantine);
            return Ok(());
        }
        self.last_receipt = version;
        for follow_up in receipt.follow_ups {
            match follow_up {
                FollowUp::Release(resource) | FollowUp::Purge(resource) => {
                    self.add_fact(resource, Role::Releases)
                }
                FollowUp::ResolveIntent { name, claim_ref }
                    if self.intents.get(&name) == Some(&claim_ref) =>
                {
                    self.intents.remove(&name);
                }
                FollowUp::PurgeWithin(id, _) => {
                    self.add_fact(Resource::Directory(id), Role::Releases)
                }
                FollowUp::ResolveIntent { .. }
                | FollowUp::PurgePrevious(..)
                | FollowUp::Relink { .. } => {}
                FollowUp::Push(folder) => self.reports.due.push(folder),
                FollowUp::ApplyRules(folder) => self.facts.push((folder, Role::IndexesRules)),
            }
        }
        Ok(())
    }

    fn reference(&mut self, row: &str, value: &[u8]) -> Result<()> {
        let id = id(row)?;
        if decode::<ReferenceState>(value)? == ReferenceState::Held {
            self.references += 1;
            self.facts.push((id, Role::Reference));
        }
        Ok(())
    }

    fn account(&mut self, row: &str, value: &[u8]) -> Result<()> {
        let account = decode::<AccountRow>(value)?;
        self.counts.users += u64::from(matches!(account, AccountRow::User(_)));
        (account.key() == row).then_some(()).ok_or_else(|| Error::corrupt("it is another row's"))
    }

    fn sessions(&mut self, row: &str, value: &[u8]) -> Result<()> {
        let (user, stored) = (id(row)?, decode::<UserSessions>(value)?);
        self.counts.sessions += stored.sessions.len() as u64;
        self.signed_in.insert(user);
        Ok(())
    }

    fn job(&mut self, row: &str, value: &[u8]) -> Result<()> {
        split_sortable(row)?;
        let job = decode::<Job>(value)?;
        self.counts.jobs += 1;
        match job.task {
            Task::Visit(partition) => {
                self.facts.extend([(job.id, Role::HasJob), (partition, Role::Mentions)]);
            }
            Task::Erase(partitions) => {
                self.facts.push((job.id, Role::HasJob));
                self.facts.extend(partitions.into_iter().map(|id| (id, Role::Mentions)));
            }
            Task::Release(reference) => self.add_fact(Resource::Content(reference), Role::Releases),
            Task::ReleaseDirectory(id) => self.add_fact(Resource::Directory(id), Role::Releases),
            Task::Record(_) => {}
            Task::Rewind(id) => _ = self.rewinds.remove(&id),
            Task::ExpireShare(id) => _ = self.expiring_shares.remove(&id),
            Task::ExpireSessions(user) => _ = self.signed_in.remove(&user),
            Task::ApplyRules(folder) => _ = self.ruled.remove(&folder),
            Task::ExpireHint(hint) => _ = self.hints.remove(&hint),
        }
        Ok(())
    }

    fn name_index(&mut self, list: &[u8]) -> Result<()> {
        if let Some(index) = &self.header.directory.index {
            self.indexed_names = index.names(list)?.iter().fold(0, |all, it| all ^ fingerprint(it));
        }
        Ok(())
    }

    fn add_resource(
        &mut self,
        name: &str,
        resource: Resource,
        role: Role,
        sha256: Option<[u8; 32]>,
    ) {
        self.add_fact(resource, role);
        match resource {
            Resource::Inline(inline) => {
                self.totals.inline_bytes += u64::from(inline.len);
                self.inlines.insert(inline.id, WantedInline { name: name.into(), inline, sha256 });
            }
            Resource::Directory(id) if self.location.partition != NAMESPACE => {
                self.children.push((id, name.to_owned()));
            }
            _ => {}
        }
    }

    fn follow(&mut self, name: &str, key: Key, inode: Inode) {
        if matches!(inode.resource(), Resource::Content(_) | Resource::Directory(_))
            && !self.header.is_purging()
        {
            self.inodes.push(InodeRow { location: self.location.named(name), key, inode });
        }
    }

    fn report_stray(&mut self, key: Key, fix: fn(Key) -> Fix) {
        let detail = format!("nothing refers to row {:?} of {:?}", key.name, key.section);
        self.tentative.push(self.location.finding(Kind::Leak, detail).fix(fix(key)));
    }
}

fn fingerprint(name: &str) -> u64 {
    XxHash3_64::oneshot(name.as_bytes())
}

fn id(row: &str) -> Result<Uuid> {
    row.parse().map_err(|_| Error::corrupt("its name is no id"))
}
