//! One conditional commit, with the header's counts kept in step.

use bytes::Bytes;
use uuid::Uuid;

use crate::{
    Result,
    env::{Env, System},
    format::{
        Backref, Dentry, Header, Inode, Job, Millis, Report, Task, decode, encode, has_report,
    },
    store::{Commit, CommitOutcome, Key, Row, Section},
    tools::common::Reader,
};

pub(super) struct Edit {
    pub partition: Uuid,
    pub version: u64,
    /// The default, if the stored one is damaged.
    pub header: Header,
    pub header_is_damaged: bool,
    reported: Report,
    read: Vec<(Key, Option<Bytes>)>,
    pub writes: Vec<(Key, Option<Row>)>,
}

impl Edit {
    /// `None` if the partition is missing.
    pub async fn begin(reader: &Reader, partition: Uuid, keys: &[Key]) -> Result<Option<Self>> {
        Ok(reader.read_serial(partition, keys).await?.map(|snapshot| {
            let header = decode::<Header>(&snapshot.header);
            Self {
                partition,
                version: snapshot.version,
                header_is_damaged: header.is_err(),
                reported: header.as_ref().map(Header::report).unwrap_or_default(),
                header: header.unwrap_or_default(),
                read: keys.iter().cloned().zip(snapshot.rows).collect(),
                writes: Vec::new(),
            }
        }))
    }

    /// One of the rows that were asked for.
    pub fn row(&self, key: &Key) -> Option<Bytes> {
        self.read.iter().find(|(read, _)| read == key)?.1.clone()
    }

    /// The inode under this name, unless its dentry is damaged or has an intent.
    pub fn inode(&self, name: &str) -> Option<Inode> {
        let dentry = decode::<Dentry>(&self.row(&Section::Entries.key(name))?).ok()?;
        dentry.inode.filter(|_| dentry.intent.is_none())
    }

    pub fn put(&mut self, key: Key, value: Bytes) {
        self.put_row(key, Row::plain(value));
    }

    /// A row that was not read must be new.
    fn put_row(&mut self, key: Key, row: Row) {
        self.header.count_write(key.section, self.row(&key).is_some(), true);
        self.writes.push((key, Some(row)));
    }

    pub fn remove(&mut self, key: Key) {
        self.header.count_write(key.section, true, false);
        self.writes.push((key, None));
    }

    /// Replaces or removes a dentry. It releases nothing.
    pub fn set_inode(&mut self, name: &str, mut new: Option<Inode>) {
        let old = self.inode(name);
        let directory = &mut self.header.directory;
        directory.vacated_names.pass_on(name, old.as_ref(), new.as_mut(), now());
        directory.count_replacement(old.as_ref(), new.as_ref());
        let key = Section::Entries.key(name);
        let Some(inode) = new else { return self.remove(key) };
        self.put_row(key, Dentry { inode: Some(inode), intent: None }.into_row());
    }

    pub fn set_backref(&mut self, parent: Uuid, name: String) {
        let backref = &mut self.header.directory.backref;
        *backref = Some(Backref { parent, name, epoch: backref.as_ref().map_or(0, |it| it.epoch) });
    }

    /// Adds a job to this shard, and returns its id.
    pub fn add_job(&mut self, task: Task, due: Millis) -> Uuid {
        let job = Job { id: Uuid::new_v4(), task, sweep: Uuid::nil(), leased_until: 0 };
        self.put(job.key(due), encode(&job));
        job.id
    }

    /// `false` if another commit came first. If that was an unanswered try of this one, the next
    /// pass finds nothing left to fix.
    pub async fn commit(self, reader: &Reader) -> Result<bool> {
        if self.header_is_damaged {
            return Ok(false);
        }
        let Self { partition, version, mut header, writes, reported, .. } = self;
        let changes_entries = writes.iter().any(|(key, _)| key.section == Section::Entries);
        if has_report(partition) && (changes_entries || header.report() != reported) {
            // The next pass finds that the parent is behind, and has it told.
            let rollup = &mut header.directory.rollup;
            (rollup.serial, rollup.tag) = (rollup.serial.saturating_add(1), fastrand::u64(..));
        }
        if writes.iter().any(|(key, _)| matches!(key.section, Section::Entries | Section::Names)) {
            header.directory.index = None;
        }
        let header = encode(&header);
        let commit = Commit { partition, version, header, writes, trim: None, durable: true };
        Ok(reader.store.commit(&commit).await? == CommitOutcome::Applied)
    }
}

pub(super) fn now() -> Millis {
    System.now()
}
