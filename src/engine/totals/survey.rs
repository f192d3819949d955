//! Making a folder's report exact, by pushing each directory below it after all below that one.

use std::sync::Arc;

use futures_util::{StreamExt, TryStreamExt, stream};
use uuid::Uuid;

use super::push::Pusher;
use crate::{
    Error, Result,
    engine::{
        commit::unless_missing,
        tree::{self, Lister, history},
    },
    format::{
        Dentry, Header, History, Inode, Report, Resource, VersionRef, decode, unless_damaged,
    },
    store::{Scan, Section},
};

const PAGE: usize = 128;
const PAGE_BYTES: usize = 256 << 10;
const AT_ONCE: usize = 16;

/// Which directories a survey enters.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Reach {
    /// All that a path leads to, so that the report covers every write that was acknowledged before.
    All,
    /// Those from format 1 that are not counted yet, deleted ones too. What is done stays done.
    Uncounted,
}

/// It holds a page of folders for each level that it is in.
pub(crate) struct Survey<'a> {
    pusher: &'a Pusher,
    lister: &'a Arc<Lister>,
    reach: Reach,
    top: Uuid,
    steps: Vec<Step>,
}

enum Step {
    Scan { directory: Uuid, section: Section, after: Option<String> },
    Push(Child),
}

struct Child {
    id: Uuid,
    parent: Uuid,
    name: String,
    /// The serial of the report that its dentry was seen to have.
    known: Option<u64>,
}

impl<'a> Survey<'a> {
    pub async fn begin(
        pusher: &'a Pusher,
        lister: &'a Arc<Lister>,
        top: Uuid,
        reach: Reach,
    ) -> Result<Self> {
        let mut survey = Self { pusher, lister, reach, top, steps: Vec::new() };
        survey.steps = survey.scans(top, &survey.header(top).await?);
        Ok(survey)
    }

    /// Does a bounded piece of the work. `false` if none was left.
    pub async fn step(&mut self) -> Result<bool> {
        match self.steps.pop() {
            Some(Step::Scan { directory, section, after }) => {
                self.scan(directory, section, after).await?
            }
            Some(Step::Push(child)) => self.push(&child, &self.header(child.id).await?).await?,
            None => return Ok(false),
        }
        Ok(true)
    }

    /// The top folder's report.
    pub async fn finish(mut self) -> Result<Report> {
        while self.step().await? {}
        Ok(self.header(self.top).await?.report())
    }

    /// An intent may stand for a change that was acknowledged, and shows in no report yet.
    async fn header(&self, directory: Uuid) -> Result<Header> {
        let read = async || {
            let header = unless_damaged(self.lister.resolver.reader.header(directory).await)?;
            Ok::<_, Error>(header.map(Option::unwrap_or_default))
        };
        let damaged =
            || Error::corrupt(format!("directory {directory} is damaged; run `cassdav fsck`"));
        let header = read().await?.ok_or_else(damaged)?;
        if header.directory.intents == 0 || self.reach == Reach::Uncounted {
            return Ok(header);
        }
        let scan = Scan::new(directory, Section::Entries, PAGE).within_bytes(PAGE_BYTES);
        let mut rows = self.pusher.committer.store.rows(scan);
        while let Some((name, row)) = rows.try_next().await? {
            if let Ok(Dentry { intent: Some(intent), .. }) = Dentry::decode(&row) {
                self.pusher.conflicts().clear_intent(directory, &name, intent.claim_ref).await?;
            }
        }
        read().await?.ok_or_else(damaged)
    }

    fn scans(&self, directory: Uuid, header: &Header) -> Vec<Step> {
        let (folders, rollup) = (header.directory.directories, header.directory.rollup);
        let (entries, history) = match self.reach {
            Reach::All => (folders > 0, false),
            Reach::Uncounted => {
                (rollup.folders < folders, rollup.versions < header.rows(Section::Past))
            }
        };
        let sections = [entries.then_some(Section::Entries), history.then_some(Section::History)];
        let sections = sections.into_iter().flatten();
        sections.map(|section| Step::Scan { directory, section, after: None }).collect()
    }

    async fn scan(
        &mut self,
        directory: Uuid,
        section: Section,
        after: Option<String>,
    ) -> Result<()> {
        let (children, more_after) = match section {
            Section::Entries => self.folders(directory, after).await?,
            _ => self.weigh_versions(directory, after).await?,
        };
        let open = |child| async {
            Ok::<_, Error>(unless_damaged(self.open(child).await)?.unwrap_or_default())
        };
        let inner: Vec<_> = stream::iter(children).map(open).buffered(AT_ONCE).try_concat().await?;
        self.steps.extend(more_after.map(|last| Step::Scan {
            directory,
            section,
            after: Some(last),
        }));
        self.steps.extend(inner);
        Ok(())
    }

    /// Pushes a child at once if there is nothing to do in it, and else gives its steps.
    async fn open(&self, child: Child) -> Result<Vec<Step>> {
        let header = self.header(child.id).await?;
        let scans = self.scans(child.id, &header);
        if scans.is_empty() {
            return self.push(&child, &header).await.map(|()| scans);
        }
        Ok([Step::Push(child)].into_iter().chain(scans).collect())
    }

    async fn folders(
        &self,
        parent: Uuid,
        after: Option<String>,
    ) -> Result<(Vec<Child>, Option<String>)> {
        let page = self.lister.page_that_fits(parent, after, tree::PAGE).await?;
        let is_wanted = |inode: &Inode| {
            inode.is_directory() && (self.reach == Reach::All || inode.tree().is_none())
        };
        let children = page.entries.iter().filter(|it| is_wanted(&it.inode)).map(|listed| Child {
            id: listed.inode.id,
            parent,
            name: listed.name.key().to_owned(),
            known: listed.inode.report.as_ref().map(|report| report.serial),
        });
        Ok((children.collect(), page.more_after))
    }

    /// Weighs the files among a page of versions, and returns the folders.
    async fn weigh_versions(
        &self,
        parent: Uuid,
        after: Option<String>,
    ) -> Result<(Vec<Child>, Option<String>)> {
        let scan = Scan::new(parent, Section::History, PAGE).after(after).within_bytes(PAGE_BYTES);
        let page = self.pusher.committer.store.scan(scan).await?;
        let (mut children, mut files) = (Vec::new(), Vec::new());
        for (name, row) in page.rows {
            let versions = decode::<History>(&row).unwrap_or_default().versions;
            for version in versions.into_iter().filter(|version| version.bytes.is_none()) {
                let name = name.clone();
                match version.resource {
                    Resource::Directory(id) => {
                        children.push(Child { id, parent, name, known: None })
                    }
                    _ => files.push(Ok((name, version))),
                }
            }
        }
        let weigh = |(name, version)| self.weigh(parent, name, version);
        stream::iter(files).try_for_each_concurrent(PAGE, weigh).await?;
        Ok((children, page.more_after))
    }

    async fn weigh(&self, directory: Uuid, name: String, version: VersionRef) -> Result<()> {
        let keys = vec![Section::History.key(&name), version.key()];
        let weighed = self.pusher.committer.commit(directory, keys, move |draft| {
            draft.idempotent();
            draft.skip_fsync();
            match draft.get::<Inode>(&version.key())?.filter(|_| !draft.header.is_purging()) {
                Some(inode) => history::weigh_version(draft, &name, version.id, &inode),
                None => Ok(()),
            }
        });
        unless_damaged(unless_missing(weighed.await)).map(drop)
    }

    /// One that has left its name meanwhile has changed its parent's report by that.
    async fn push(&self, child: &Child, header: &Header) -> Result<()> {
        let report = header.report();
        if child.known < Some(report.serial) {
            self.pusher.deliver(child.parent, &child.name, child.id, report).await?;
        }
        Ok(())
    }
}
