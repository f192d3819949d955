//! Compares a partition's header with its rows, once all of them are read.

use std::mem::take;

use super::{PartitionCheck, Role};
use crate::{
    format::{
        ACCOUNTS, DirectoryHeader, FollowUp, Header, NAMESPACE, Resource, Rollup, Task,
        is_founding, is_upload_directory, split_sortable,
    },
    store::Section,
    tools::fsck::{finding::Fix, pushes::ReportMark, report::Kind},
};

impl PartitionCheck {
    pub(super) fn finish(&mut self) {
        // First, so that its repair precedes the others, which keep the counts in step.
        let strays = take(&mut self.tentative);
        if self.header.is_purging() {
            // An erase that is under way may show in some reads and not in others.
            self.inlines.clear();
            self.pasts.clear();
            self.expiries.clear();
            self.mismarked.clear();
        } else {
            self.compare_header();
            self.tentative.append(strays);
        }
        self.report_missing_rows();
        self.add_own_facts();
    }

    fn compare_header(&mut self) {
        let (id, wanted) = (self.location.partition, self.recount());
        let (kind, detail) = if self.header_is_damaged {
            (Kind::DamagedRow, format!("the header of {id} is damaged"))
        } else {
            let mut wrong: Vec<_> = (counts_of(&self.header).into_iter().zip(counts_of(&wanted)))
                .filter(|(stated, actual)| stated != actual)
                .map(|((what, stated), (_, actual))| format!("{stated} for {actual} {what}"))
                .collect();
            if self.header.directory.index.is_some() && self.indexed_names != self.names {
                wrong.push("an index of other names than its entries'".to_owned());
            }
            if wrong.is_empty() {
                return;
            }
            (Kind::WrongTotals, format!("the header of {id} has {}", wrong.join(", ")))
        };
        // Only a directory's header follows from its rows.
        let is_directory = id != NAMESPACE
            && (wanted.rows(Section::Entries) > 0 || wanted.rows(Section::History) > 0);
        let fix = (!self.header_is_damaged || is_directory).then(|| Fix::Recount(wanted.into()));
        self.tentative.push(self.location.finding(kind, detail).fix(fix));
    }

    fn recount(&self) -> Header {
        let mut header = self.header.clone();
        for section in Section::ALL.into_iter().filter(|&section| section != Section::Journal) {
            // A lost row counts until the dentry that calls for it goes, which takes it off.
            let lost = match section {
                Section::Inline => self.inlines.len(),
                Section::Past => self.pasts.len(),
                Section::Expiry => self.expiries.len(),
                _ => 0,
            };
            let rows = self.rows.get(&section).unwrap_or(&0) + lost as u64;
            if rows != header.rows(section) {
                header.row_counts.entry(section).or_default().rows = rows;
            }
        }
        // Every field is named, so that a new one cannot be reset unnoticed.
        let DirectoryHeader { files, directories, bytes, inline_bytes, .. } = self.totals;
        let Rollup { below, folders, versions, .. } = self.totals.rollup;
        header.directory = DirectoryHeader {
            files,
            directories,
            bytes,
            inline_bytes,
            unfinished: self.totals.unfinished.clone(),
            removals: self.totals.removals,
            index: self.totals.index.clone(),
            append_queue: self.totals.append_queue.clone(),
            intents: self.totals.intents,
            rollup: Rollup { below, folders, versions, ..header.directory.rollup },
            holds: header.directory.holds,
            backref: header.directory.backref,
            seal: header.directory.seal,
            clock: header.directory.clock,
            forgotten_until: header.directory.forgotten_until,
            former_places: header.directory.former_places,
            vacated_names: header.directory.vacated_names,
        };
        header.journal.last = header.journal.trimmed.max(self.last_receipt);
        if let Some(record) = &mut header.record {
            // A repair never kills content: if nothing owns this reference, the next pass adopts it.
            record.first_held |= record.holders > 0 && self.references == 0;
            record.holders = self.references + u64::from(record.first_held);
        }
        header
    }

    fn report_missing_rows(&mut self) {
        let (at, found) = (&self.location, &mut self.tentative);
        for (id, wanted) in take(&mut self.inlines) {
            let detail = format!("inline content {id} is missing");
            found.push(at.named(&wanted.name).finding(Kind::MissingContent, detail));
        }
        for (id, (name, _)) in take(&mut self.pasts) {
            let detail = format!("version {} is missing", id.simple());
            let finding = at.named(&name).finding(Kind::DanglingEntry, detail);
            found.push(finding.fix(Fix::DropVersion(id)));
        }
        for row in take(&mut self.expiries) {
            let at = at.named(split_sortable(&row).map_or("", |(_, name)| name));
            let finding =
                at.finding(Kind::StrandedWork, "its history or upload would never expire");
            found.push(finding.fix(Fix::AddExpiry(Section::Expiry.key(row))));
        }
        for (name, claim_ref) in take(&mut self.intents) {
            let finding = at.named(&name).finding(Kind::StrandedWork, "a change is left half done");
            found.push(finding.fix(Fix::AddFollowUp(FollowUp::ResolveIntent { name, claim_ref })));
        }
        for hint in take(&mut self.hints) {
            let detail = format!("the lock hint {hint:?} would never expire");
            let finding = at.finding(Kind::StrandedWork, detail);
            found.push(finding.fix(Fix::AddJob(Task::ExpireHint(hint))));
        }
        for id in take(&mut self.expiring_shares) {
            let finding =
                at.finding(Kind::StrandedWork, format!("the link {id} would stay for ever"));
            found.push(finding.fix(Fix::AddJob(Task::ExpireShare(id))));
        }
        for user in take(&mut self.signed_in) {
            let detail = format!("the sessions of {user} would stay for ever");
            let finding = at.finding(Kind::StrandedWork, detail);
            found.push(finding.fix(Fix::AddJob(Task::ExpireSessions(user))));
        }
        for folder in take(&mut self.ruled) {
            let finding =
                at.finding(Kind::StrandedWork, format!("nothing applies the rules of {folder}"));
            found.push(finding.fix(Fix::AddJob(Task::ApplyRules(folder))));
        }
        for id in take(&mut self.rewinds) {
            let finding =
                at.finding(Kind::StrandedWork, format!("nothing attends to the rewind {id}"));
            found.push(finding.fix(Fix::AddJob(Task::Rewind(id))));
        }
        for (name, below) in take(&mut self.mismarked) {
            let detail = "its history is wrong about whether the folder has a trash";
            found.push(
                at.named(&name).finding(Kind::WrongTotals, detail).fix(Fix::MarkBelow(below)),
            );
        }
        let has_work = self.header.is_purging()
            || [Section::Journal, Section::Claims, Section::Expiry]
                .iter()
                .any(|section| self.rows.contains_key(section));
        if has_work && self.header.visit.is_none() && !self.header_is_damaged {
            let finding = at.finding(Kind::StrandedWork, "it has work to do, and no job");
            found.push(finding.fix(Fix::ScheduleVisit));
        }
    }

    /// Says what the partition itself is.
    fn add_own_facts(&mut self) {
        let id = self.location.partition;
        self.facts.extend(self.header.visit.map(|visit| (visit.job, Role::AwaitsJob)));
        if let Some(mut record) = self.header.record.take() {
            let alive = record.holders > 0 || record.first_held || self.references > 0;
            self.own_chunks = record.own_extent().map(|own| own.chunks());
            self.facts.push((id, if alive { Role::Record } else { Role::HalfErased }));
            self.facts.extend(record.first_held.then_some((id, Role::Reference)));
            let role = if alive { Role::Extends } else { Role::MayOwn };
            record.held().for_each(|held| self.add_fact(Resource::Content(*held), role));
        } else if self.header_is_damaged {
            self.facts.push((id, Role::Record));
        } else if is_upload_directory(id) {
            self.counts.uploads = self.totals.files + self.totals.directories;
        } else if id == NAMESPACE {
            self.reports.is_moving = self.header.rows(Section::Claims) > 0;
        } else if !self.header.is_purging() && id != ACCOUNTS {
            self.facts.extend((!is_founding(id)).then_some((id, Role::Directory)));
            self.reports.own = Some(ReportMark::of(&self.header.report()));
            self.reports.backref = self.header.directory.backref.as_ref().map(|it| it.parent);
            self.reports.due.extend(self.header.visit.map(|_| id));
            self.counts.files =
                if self.header.directory.holds_parts() { 0 } else { self.totals.files };
            self.counts.directories = self.totals.directories;
        }
    }
}

fn counts_of(header: &Header) -> Vec<(String, u64)> {
    let DirectoryHeader { files, directories, bytes, inline_bytes, .. } = header.directory;
    let Rollup { below, folders, versions, .. } = header.directory.rollup;
    let record = header.record.as_ref();
    let totals = [
        ("files", files),
        ("directories", directories),
        ("bytes", bytes),
        ("inline bytes", inline_bytes),
        ("files further down", below.files),
        ("directories further down", below.directories),
        ("bytes further down", below.bytes),
        ("bytes of history", below.history_bytes),
        ("counted folders", folders),
        ("counted versions", versions),
        ("unfinished uploads", header.directory.unfinished.values().sum()),
        ("as the last receipt", header.journal.last.max(header.journal.trimmed)),
        ("holders", record.map_or(0, |record| record.holders)),
        ("first holders", record.is_some_and(|record| record.first_held).into()),
    ];
    let row_counts =
        Section::ALL.map(|section| (format!("rows of {section:?}"), header.rows(section)));
    totals.into_iter().map(|(what, count)| (what.to_owned(), count)).chain(row_counts).collect()
}
