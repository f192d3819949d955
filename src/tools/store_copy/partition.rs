//! Brings one partition of the copy in line with its original, in commits that record how far it is.

use std::{
    collections::{BTreeMap, btree_map::Entry},
    mem::take,
};

use bytes::Bytes;
use futures_util::{StreamExt, TryStreamExt, future::try_join_all, stream};
use uuid::Uuid;

use super::{
    Copier,
    inventory::{ROW_WEIGHT, SourcePartition},
    target::{Checkpoint, RowCursor, TargetPartition},
    translate::{Translated, Translator, parts},
};
use crate::{
    Result,
    format::{
        Header, Job, JournalSpan, NAMESPACE, Producer, Receipt, Task, decode, encode, feed_shard,
        is_of_feed, journal_key, may_have, unless_damaged,
    },
    store::{Commit, Key, ReadLevel, Row, Scan, ScanPage, Section},
    tools::common::scan_of,
};

// A commit is sent once it passes any of these.
const MAX_ROWS: usize = 512;
const MAX_BYTES: usize = 1 << 20;
const MAX_FOLLOW_UPS: usize = 512;

const CHUNKS_BETWEEN_CHECKPOINTS: u32 = 256;
const SPILLS_AT_ONCE: usize = 32;
const LARGE_ROWS_PER_PAGE: usize = 32;

type Page = BTreeMap<String, Translated>;

/// One partition, while it is being copied.
struct PartitionCopy<'a> {
    copier: &'a Copier,
    original: &'a SourcePartition,
    translator: Translator,
    /// `None` until the partition exists.
    version: Option<u64>,
    /// Whether an earlier run may have left rows.
    has_rows: bool,
    /// Its counts cover the rows before the checkpoint's cursor.
    header: Header,
    checkpoint: Checkpoint,
    /// The part of the original's weight that the progress bar has.
    shown: u64,

    // For the next commit.
    writes: Vec<(Key, Option<Row>)>,
    bytes: usize,
    trim: Option<Key>,
    receipt: Receipt,
}

impl Copier {
    pub(super) async fn copy_partition(&self, original: &SourcePartition) -> Result<()> {
        let mut shown = 0;
        match self.target.read(original.id).await? {
            Some(TargetPartition { version, header, checkpoint })
                if checkpoint.of == original.fingerprint && checkpoint.next.is_none() =>
            {
                // An interrupted seed may have reached too few nodes, and no read mends that.
                if version == 0 {
                    self.target.seed(original.id, &checkpoint, &header).await?;
                }
            }
            copied => {
                let has_spilled_all = copied.as_ref().is_some_and(|it| it.checkpoint.spills_all);
                let spills_all = has_spilled_all || self.has_too_much_inline(original).await?;
                shown = PartitionCopy::new(self, original, copied, spills_all).complete().await?;
            }
        }
        self.progress.inc(original.weight().saturating_sub(shown));
        Ok(())
    }

    /// Whether a directory has more inline content than the target allows. What is too long to
    /// stay inline anyway does not count, or a few such files would drive out all the tiny ones.
    async fn has_too_much_inline(&self, original: &SourcePartition) -> Result<bool> {
        let target = self.target.store().tuning();
        if original.header.directory.inline_bytes <= target.inline_bytes_per_directory {
            return Ok(false);
        }
        let _room = self.scans.acquire().await;
        let start = RowCursor { section: Section::Inline, after: None };
        let (mut rows, mut staying) = (self.source.store.rows(scan_from(original.id, start)), 0);
        while staying <= target.inline_bytes_per_directory {
            let Some((_, data)) = rows.try_next().await? else { return Ok(false) };
            staying += if data.len() <= target.inline_bytes { data.len() as u64 } else { 0 };
        }
        Ok(true)
    }
}

impl<'a> PartitionCopy<'a> {
    fn new(
        copier: &'a Copier,
        original: &'a SourcePartition,
        copied: Option<TargetPartition>,
        spills_all: bool,
    ) -> Self {
        let version = copied.as_ref().map(|copied| copied.version);
        let (mut counted, mut checkpoint) = copied.map_or_else(
            || (<_>::default(), Checkpoint::initial()),
            |it| (it.header, it.checkpoint),
        );
        let mut trim = None;
        if checkpoint.of != original.fingerprint {
            (checkpoint.of, checkpoint.next) = (original.fingerprint, Some(RowCursor::START));
            counted.row_counts.values_mut().for_each(|count| count.rows = 0);
            counted.directory.inline_bytes = 0;
            let JournalSpan { trimmed, last, .. } = counted.journal;
            trim = (last > trimmed && !is_of_feed(original.id)).then(|| journal_key(last));
            counted.journal.trimmed = last;
        }

        let target = copier.target.store().tuning();
        let mut header = original.header.clone();
        (header.row_counts, header.journal) = (counted.row_counts, counted.journal);
        if is_of_feed(original.id) {
            header.journal = original.header.journal;
            header.feed.copies += 1;
        }
        header.directory.inline_bytes = counted.directory.inline_bytes;
        header.namespace.origin = (original.id == NAMESPACE).then_some(copier.target.unfinished);
        header.namespace.retired = None;
        if let Some(record) = &mut header.record {
            let joined = record.parts.iter_mut().flat_map(|part| &mut part.pieces);
            for piece in record.pieces.iter_mut().chain(joined) {
                piece.chunk_bytes /= parts(piece.chunk_bytes, target);
            }
        }
        let translator = Translator {
            partition: original.id,
            source: copier.source.store.tuning(),
            target,
            spills_all,
            is_purging: original.header.is_purging(),
        };
        Self {
            copier,
            original,
            translator,
            version,
            has_rows: version.is_some_and(|version| version > 0),
            header,
            checkpoint,
            shown: 0,
            writes: Vec::new(),
            bytes: 0,
            trim,
            receipt: Receipt::default(),
        }
    }

    /// Returns how much progress it has shown.
    async fn complete(mut self) -> Result<u64> {
        if self.translator.spills_all && !self.checkpoint.spills_all {
            // Recorded first, or a later run might keep inline what this one has spilled.
            self.checkpoint.spills_all = true;
            self.commit().await?;
        }
        self.copy_extent().await?;
        let mut _room = None;
        // Only a commit writes rows.
        if self.original.version > 0 {
            _room = Some(self.copier.scans.acquire().await);
            while let Some(cursor) = self.checkpoint.next.clone() {
                self.copy_page(cursor).await?;
            }
        }
        self.checkpoint.next = None;
        self.commit().await?;
        Ok(self.shown)
    }

    async fn copy_extent(&mut self) -> Result<()> {
        let Some(extent) = self.original.extent() else { return Ok(()) };
        let bytes_in = |chunks| extent.len.min(u64::from(chunks) * u64::from(extent.chunk_bytes));
        self.copier.progress.inc(bytes_in(self.checkpoint.chunks));
        while self.checkpoint.chunks < extent.chunks() {
            let end = self.checkpoint.chunks.saturating_add(CHUNKS_BETWEEN_CHECKPOINTS);
            let end = end.min(extent.chunks());
            self.copier.copy_chunks(extent, self.checkpoint.chunks..end).await?;
            self.checkpoint.chunks = end;
            if end < extent.chunks() {
                self.commit().await?;
            }
        }
        self.shown += extent.len;
        Ok(())
    }

    /// The counts and the cursor move together, after the page's last write is staged.
    async fn copy_page(&mut self, cursor: RowCursor) -> Result<()> {
        let section = cursor.section;
        let ScanPage { rows, more_after: last } = match section {
            Section::Inline if self.checkpoint.spills_all => ScanPage::default(),
            _ => self.copier.source.store.scan(scan_from(self.original.id, cursor.clone())).await?,
        };
        if section == Section::Journal && !is_of_feed(self.original.id) {
            self.keep_unfinished(rows).await?;
        } else {
            let weight = rows.len() as u64 * ROW_WEIGHT;
            let page = self.translate(section, rows).await?;
            let count = page.len();
            let bytes: u64 = page.values().map(|it| it.row.value.len() as u64).sum();
            self.write_page(cursor, last.as_deref(), page).await?;
            (0..count).for_each(|_| self.header.count_write(section, false, true));
            if section == Section::Inline {
                self.header.directory.inline_bytes += bytes;
            }
            self.copier.progress.inc(weight);
            self.shown += weight;
        }
        // A record has no rows but its references.
        let has = |section| match self.header.record {
            Some(_) => section == Section::References,
            None => may_have(self.original.id, section),
        };
        let following = Section::ALL.into_iter().find(|&next| next > section && has(next));
        self.checkpoint.next = match last {
            Some(_) => Some(RowCursor { section, after: last }),
            None => following.map(|section| RowCursor { section, after: None }),
        };
        self.commit_if_full().await
    }

    /// Receipts are named by versions, which start anew in the copy. All that still matters of
    /// them is what is left to do, and that goes into the receipt of the next commit.
    async fn keep_unfinished(&mut self, rows: Vec<(String, Bytes)>) -> Result<()> {
        let mut announced = BTreeMap::new();
        for (_, row) in rows {
            let receipt: Receipt = decode(&row)?;
            let is_in_feed = match receipt.sequence.filter(|_| !receipt.events.is_empty()) {
                Some(sequence) => {
                    if let Entry::Vacant(unknown) = announced.entry(sequence.producer) {
                        unknown.insert(self.announced_by(sequence.producer).await?);
                    }
                    announced[&sequence.producer] >= sequence.number
                }
                None => false,
            };
            self.receipt.events.extend(receipt.events.into_iter().filter(|_| !is_in_feed));
            self.receipt.follow_ups.extend(receipt.follow_ups);
            self.receipt.at = self.receipt.at.max(receipt.at);
        }
        Ok(())
    }

    /// The number of the last commit of a producer that is in the source's feed.
    async fn announced_by(&self, producer: u64) -> Result<u64> {
        let shard = feed_shard(Producer::shard(producer));
        let header = Header::read(&self.copier.source.store, shard, ReadLevel::Quorum).await;
        let feed = unless_damaged(header)?.flatten().unwrap_or_default().feed;
        Ok(feed.producers.get(&producer).map_or(0, |it| it.through))
    }

    fn unfinished(&self) -> usize {
        self.receipt.follow_ups.len() + self.receipt.events.len()
    }

    async fn translate(&self, section: Section, rows: Vec<(String, Bytes)>) -> Result<Page> {
        let translate = |(name, value): (String, Bytes)| async move {
            // A visit erases a partition that it finds missing, which the copy may yet need as its own.
            if section == Section::Work
                && let Task::Visit(directory) = decode::<Job>(&value)?.task
                && self.copier.source.is_gone(directory).await?
            {
                return Ok::<_, crate::Error>(None);
            }
            Ok(self.translator.row(section, value)?.map(|row| (name, row)))
        };
        Ok(try_join_all(rows.into_iter().map(translate)).await?.into_iter().flatten().collect())
    }

    /// Makes `page` the rows from `start` through `last`, or through the section's end.
    async fn write_page(
        &mut self,
        start: RowCursor,
        last: Option<&str>,
        mut page: Page,
    ) -> Result<()> {
        let (copier, id, section) = (self.copier, self.original.id, start.section);
        let mut existing = copier.target.store().rows(scan_from(id, start));
        while self.has_rows
            && let Some((name, value)) = existing.try_next().await?
            && last.is_none_or(|last| name.as_str() <= last)
        {
            match page.get(&name) {
                Some(wanted) if wanted.row.value == value => _ = page.remove(&name),
                Some(_) => {}
                None => {
                    // Only the removal counts, since `rows` never included this one.
                    self.header.row_counts.entry(section).or_default().removed += 1;
                    self.stage(section.key(name), None).await?;
                }
            }
        }
        stream::iter(page.values().flat_map(|row| &row.spills))
            .map(Ok)
            .try_for_each_concurrent(SPILLS_AT_ONCE, |(inline, name)| {
                copier.spill(id, *inline, name)
            })
            .await?;
        for (name, translated) in page {
            self.stage(section.key(name), Some(translated.row)).await?;
        }
        Ok(())
    }

    async fn stage(&mut self, key: Key, row: Option<Row>) -> Result<()> {
        self.commit_if_full().await?;
        self.bytes += key.name.len() + row.as_ref().map_or(0, |row| row.value.len());
        self.writes.push((key, row));
        Ok(())
    }

    async fn commit_if_full(&mut self) -> Result<()> {
        let is_full = self.writes.len() >= MAX_ROWS
            || self.bytes >= MAX_BYTES
            || self.unfinished() >= MAX_FOLLOW_UPS;
        // The last commit follows anyway.
        if is_full && self.checkpoint.next.is_some() { self.commit().await } else { Ok(()) }
    }

    async fn commit(&mut self) -> Result<()> {
        let (target, partition) = (&self.copier.target, self.original.id);
        let version = match self.version {
            Some(version) => version,
            // Most records need no more than this plain write.
            None if self.writes.is_empty() && self.unfinished() == 0 => {
                self.version = Some(0);
                return target.seed(partition, &self.checkpoint, &self.header).await;
            }
            None => {
                let checkpoint =
                    Checkpoint { chunks: self.checkpoint.chunks, ..Checkpoint::initial() };
                let header = Header { record: self.header.record.clone(), ..Header::default() };
                target.seed(partition, &checkpoint, &header).await.map(|()| 0)?
            }
        };
        if self.unfinished() > 0 {
            let value = encode(&Receipt { commit: Uuid::new_v4(), ..take(&mut self.receipt) });
            self.writes.push((journal_key(version + 1), Some(Row::plain(value))));
            self.header.journal.last = version + 1;
        }
        (self.version, self.bytes) = (Some(version + 1), 0);
        let (header, writes) = (self.checkpoint.encode_in(&self.header), take(&mut self.writes));
        let trim = self.trim.take();
        target.commit(Commit { partition, version, header, writes, trim, durable: false }).await
    }
}

/// The page that begins at a cursor.
fn scan_from(partition: Uuid, RowCursor { section, after }: RowCursor) -> Scan {
    let scan = scan_of(partition, section).after(after);
    let may_be_large = matches!(section, Section::Inline | Section::History | Section::Journal);
    if may_be_large { Scan { limit: LARGE_ROWS_PER_PAGE, ..scan } } else { scan }
}
