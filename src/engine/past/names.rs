//! What a directory's rows say of its names, now and at a moment.

use std::collections::BTreeMap;

use bytes::Bytes;
use uuid::Uuid;

use super::{Moment, Past, PastEntry};
use crate::{
    Result,
    api::Name,
    engine::{
        tree::{dentries::name_keys, inodes, scan_dentries},
        txn::conflicts::Conflicts,
    },
    env::Millis,
    format::{
        Dentry, DentryRef, Header, History, Inode, LivesOn, VersionRef, decode, unless_damaged,
    },
    store::{ReadLevel, Scan, ScanPage, Section, Snapshot},
};

/// Of each of a page's reads.
const PAGE_BYTES: usize = 512 << 10;
/// Few enough to read at once, even if each has all the metadata that it may.
const ROWS_PER_READ: usize = 64;

/// Which names a page has.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Rows {
    All,
    /// Its cost does not depend on how many others there are.
    WithHistory,
}

#[derive(Default)]
pub(crate) struct Named {
    /// That of its rows.
    pub key: String,
    /// A stand-in if its dentry is damaged.
    pub live: Option<Inode>,
    pub history: History,
    pub history_is_damaged: bool,
    /// What it held at the moment.
    pub then: Option<PastEntry>,
    /// About the bytes of memory that it takes.
    pub weight: usize,
}

pub(crate) struct NamePage {
    pub names: Vec<Named>,
    pub more_after: Option<String>,
}

impl Named {
    /// As it was spelled at the moment, or else as it is now.
    pub fn name(&self) -> Result<Name> {
        let inode = self.then.as_ref().map(|it| &it.inode).or(self.live.as_ref());
        inode.map_or(Name::stored(&self.key), |it| {
            Name::stored(&it.name).or_else(|_| Name::stored(&self.key))
        })
    }

    fn set_history(&mut self, row: Option<Bytes>) {
        let Some(row) = row else { return };
        self.weight += 2 * row.len();
        match decode(&row) {
            Ok(history) => self.history = history,
            Err(_) => self.history_is_damaged = true,
        }
    }

    /// Leaves the inode of a version to be read.
    fn choose(&self, directory: Uuid, moment: Moment, now: Millis) -> Option<PastEntry> {
        let entry = |inode: Option<&Inode>, version: Option<&VersionRef>, exact| PastEntry {
            dentry: DentryRef { directory, name: self.key.clone() },
            inode: inode.cloned().unwrap_or_else(|| inodes::damaged(&self.key)),
            version: version.cloned(),
            exact,
        };
        let time = if let Moment::Time(time) = moment { Some(time) } else { None };
        let is_kept = |it: &&VersionRef| time.is_none() || it.expires > now;
        let spans = |it: &&VersionRef| moment.follows(it.since) && !moment.follows(it.until());
        let versions = || self.history.versions.iter();
        let gaps = self.history.gaps.iter();
        let gap =
            time.and_then(|time| gaps.into_iter().find(|it| (it.since..it.until).contains(&time)));
        if let Some(version) = versions().filter(is_kept).find(spans) {
            return Some(entry(
                None,
                Some(version),
                gap.is_none_or(|it| version.retired <= it.until),
            ));
        }
        if let Some(live) = self.live.as_ref().filter(|live| moment.follows(live.since)) {
            return Some(entry(Some(live), None, gap.is_none()));
        }
        if let Some(gap) = gap {
            let went_on = |it: &&VersionRef| {
                it.retired == gap.since
                    && !it.deleted
                    && !matches!(it.lives_on, Some(LivesOn::Moved(_)))
            };
            return Some(entry(None, versions().filter(is_kept).rfind(went_on), false));
        }
        let has_expired = versions().filter(spans).any(|version| !version.is_brief);
        (has_expired || self.history_is_damaged).then(|| entry(None, None, !has_expired))
    }
}

impl Past {
    pub async fn name(&self, directory: Uuid, key: &str) -> Result<Named> {
        let (keys, mut is_fenced) = (name_keys(key), false);
        let mut named = Named { key: key.to_owned(), ..Named::default() };
        while let Some(Snapshot { header, mut rows, .. }) =
            self.committer.reader.read(directory, &keys).await?
        {
            let (history, row) = (rows.pop().flatten(), rows.pop().flatten());
            if let Some(moment) =
                self.unfenced(decode(&header).ok().as_ref()).filter(|_| !is_fenced)
            {
                self.fence(directory, moment).await?;
                is_fenced = true;
            } else if self.set_live(directory, &mut named, row).await? {
                named.set_history(history);
                break;
            }
        }
        self.find_states(directory, std::slice::from_mut(&mut named)).await?;
        Ok(named)
    }

    /// A state passes from the dentry to the history and never back, so reading them in that order
    /// misses none.
    pub async fn page(
        &self,
        directory: Uuid,
        rows: Rows,
        after: Option<String>,
        limit: usize,
    ) -> Result<NamePage> {
        let store = &self.committer.store;
        if let Some(moment) = self.unfenced(None) {
            self.fence(directory, moment).await?;
        }
        let scan = |section| {
            Scan::new(directory, section, limit).after(after.clone()).within_bytes(PAGE_BYTES)
        };
        let (mut names, mut more_after) = (BTreeMap::new(), None);
        if rows == Rows::All {
            let entries = scan_dentries(store, scan(Section::Entries)).await?;
            more_after = entries.more_after;
            for (key, row) in entries.rows {
                names.insert(key.clone(), self.with_live(directory, key, Some(row)).await?);
            }
        }
        // It also settles what the scan has shown.
        let header = unless_damaged(Header::read(store, directory, ReadLevel::Serial).await)?;
        let histories = match header {
            Some(header) if header.as_ref().is_none_or(|it| it.rows(Section::History) == 0) => {
                ScanPage::default()
            }
            _ => store.scan(scan(Section::History)).await?,
        };
        let more_after = more_after.into_iter().chain(histories.more_after).min();
        if rows == Rows::WithHistory && !histories.rows.is_empty() {
            self.committer.reader.settle_scan(directory).await?;
            for some in histories.rows.chunks(ROWS_PER_READ) {
                let keys: Vec<_> = some.iter().map(|(key, _)| Section::Entries.key(key)).collect();
                let found = self.committer.reader.read(directory, &keys).await?;
                for (key, row) in keys.into_iter().zip(found.into_iter().flat_map(|it| it.rows)) {
                    names.insert(key.name.clone(), self.with_live(directory, key.name, row).await?);
                }
            }
        }
        for (key, row) in histories.rows {
            let named = names.entry(key.clone()).or_insert(Named { key, ..Named::default() });
            named.set_history(Some(row));
        }
        let is_covered = |it: &Named| more_after.as_ref().is_none_or(|last| it.key <= *last);
        let mut names: Vec<_> = names.into_values().take_while(is_covered).collect();
        let done = self.find_states(directory, &mut names).await?;
        if done < names.len() {
            names.truncate(done);
            return Ok(NamePage { more_after: names.last().map(|last| last.key.clone()), names });
        }
        Ok(NamePage { names, more_after })
    }

    async fn with_live(
        &self,
        directory: Uuid,
        key: String,
        mut row: Option<Bytes>,
    ) -> Result<Named> {
        let mut named = Named { key, ..Named::default() };
        while !self.set_live(directory, &mut named, row).await? {
            let key = Section::Entries.key(&named.key);
            row = self.committer.store.row(directory, key, ReadLevel::Serial).await?;
        }
        Ok(named)
    }

    /// `false` if the dentry had an intent, which has no stamp until it is resolved, as it now is.
    async fn set_live(
        &self,
        directory: Uuid,
        named: &mut Named,
        row: Option<Bytes>,
    ) -> Result<bool> {
        named.weight = size_of::<Named>() + 3 * row.as_ref().map_or(0, Bytes::len);
        let live = match (Dentry::of(row), self.moment) {
            (Ok(Dentry { intent: Some(intent), .. }), Some(_)) => {
                let conflicts = Conflicts::new(&self.committer, &self.resolver);
                Box::pin(conflicts.clear_intent(directory, &named.key, intent.claim_ref)).await?;
                return Ok(false);
            }
            (Ok(dentry), _) => {
                unless_damaged(self.resolver.visible_inode(directory, &named.key, dentry).await)?
            }
            (Err(_), _) => None,
        };
        named.live = live.unwrap_or_else(|| Some(inodes::damaged(&named.key)));
        Ok(true)
    }

    /// Returns for how many of the names it had room.
    async fn find_states(&self, directory: Uuid, names: &mut [Named]) -> Result<usize> {
        let Some(moment) = self.moment else { return Ok(names.len()) };
        let (now, mut done, mut bytes) = (self.committer.now(), 0, 0);
        for some in names.chunks_mut(ROWS_PER_READ) {
            some.iter_mut().for_each(|named| named.then = named.choose(directory, moment, now));
            let keys: Vec<_> = some
                .iter()
                .filter_map(|it| Some(it.then.as_ref()?.version.as_ref()?.key()))
                .collect();
            let found = if keys.is_empty() {
                None
            } else {
                self.committer.reader.read(directory, &keys).await?
            };
            let mut rows = found.into_iter().flat_map(|found| found.rows);
            for Named { then, weight, .. } in some.iter_mut() {
                let Some(then) = then else { continue };
                if then.version.is_some() {
                    // Without its row, it was dropped just now.
                    let row = rows.next().flatten();
                    then.exact &= row.is_some();
                    *weight += row.as_ref().map_or(0, |row| 2 * row.len());
                    bytes += row.as_ref().map_or(0, Bytes::len);
                    row.and_then(|row| decode(&row).ok())
                        .into_iter()
                        .for_each(|it| then.inode = it);
                }
                forget_later_changes(&mut then.inode, moment);
            }
            done += some.len();
            if bytes > PAGE_BYTES {
                break;
            }
        }
        Ok(done)
    }
}

/// A folder's totals and time follow its entries, and have no history.
fn forget_later_changes(inode: &mut Inode, moment: Moment) {
    let touched = inode.report.take().and_then(|report| report.touched);
    if let Moment::Time(time) = moment
        && touched == Some(inode.modified)
    {
        inode.modified = inode.modified.min(time.cast_signed());
    }
}
