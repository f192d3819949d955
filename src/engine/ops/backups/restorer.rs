//! Filling a new store from a backup. Each step may be repeated, so a run can be interrupted.

use std::{
    sync::{Arc, OnceLock},
    time::Duration,
};

use uuid::Uuid;

use crate::{
    ByteStream, CreateOptions, Digest, Error, ErrorKind, Patch, Path, Result, RulesPatch, Tags,
    api::{RosterUpdate, time::from_unix_millis},
    engine::{
        commit::Abort,
        ops::{Ops, create, update},
        registry::{accounts, roster, shares},
        tree::{dates, dentries, edit, errors::parent_missing},
        txn::claims::{self, ClaimGuard},
    },
    format::{
        ACCOUNTS, BackupFile, BackupLine, Content, Disposal, Inode, NAMESPACE, ROOT, Resource,
        StoredRules, seconds, shard,
    },
    store::Section,
};

pub(crate) struct Restorer(Arc<Ops>);

impl Restorer {
    /// From here on, nothing else can use the store until it is whole.
    pub async fn begin(ops: Arc<Ops>, backup: Uuid) -> Result<Self> {
        let header =
            async |id| ops.committer.reader.header(id).await.map(Option::unwrap_or_default);
        let (root, first_shard) = (header(ROOT).await?, header(shard(0)).await?);
        let has_rows = root.rows(Section::Entries) + root.rows(Section::History) > 0;
        let has_accounts = header(ACCOUNTS).await?.accounts.generation > 0;
        let is_new = !has_rows && !has_accounts && first_shard.signing_key.is_none();
        let begun = ops.committer.commit(NAMESPACE, Vec::new(), move |draft| {
            draft.idempotent();
            let refusal = match draft.header.namespace.restoring.replace(backup) {
                Some(other) if other != backup => {
                    "the store is partly restored from another backup"
                }
                None if !is_new => "the store has been used; restore into a new folder or keyspace",
                _ => return Ok(()),
            };
            Err(Error::configuration(refusal).into())
        });
        begun.await?;
        ops.committer.seed(ACCOUNTS).await?;
        Ok(Self(ops))
    }

    pub async fn make_folder(&self, path: &Path, inode: &Inode) -> Result<()> {
        let folder = Inode { rules: None, report: Some(Box::default()), ..inode.clone() };
        self.put(path, folder).await?;
        if path.is_root() { Ok(()) } else { self.0.committer.seed(inode.id).await }
    }

    /// It fails with `DigestMismatch` or `InvalidInput` if `body` is not the file's content.
    pub async fn make_file(&self, file: &BackupFile, body: ByteStream) -> Result<()> {
        let mut options =
            CreateOptions { legacy_checksums: file.has_legacy_checksums, ..<_>::default() };
        options.conditions.if_none_match = Some(Tags::Any);
        options.expected.size = Some(file.size);
        options.expected.digests = vec![Digest::Sha256(file.sha256)];
        options.expected.object_checksums =
            file.object_checksums.clone().map(|it| Arc::new(OnceLock::from(*it)));
        self.note_date(&file.inode).await?;
        match create::create_as(
            &self.0,
            &file.path,
            body,
            options,
            Some(Box::new(file.inode.clone())),
        )
        .await
        {
            Err(error) if error.kind() == ErrorKind::PreconditionFailed => Ok(()),
            outcome => outcome.map(drop),
        }
    }

    /// Gives a file the content of one that is restored already. `false` if that is not shareable.
    pub async fn share_content(&self, file: &BackupFile, twin: &Path) -> Result<bool> {
        let content = self.0.resolver.lookup_existing(twin).await?.1.content;
        let content = content.map(|it| Content { object: file.object_checksums.clone(), ..it });
        let inode = Inode { content, ..file.inode.clone() };
        let has_checksums = inode
            .content
            .as_ref()
            .is_some_and(|it| it.legacy.is_some() >= file.has_legacy_checksums);
        if !has_checksums || !matches!(inode.resource(), Resource::Content(_)) {
            return Ok(false);
        }
        self.note_date(&inode).await?;
        self.put(&file.path, inode).await.map(|()| true)
    }

    /// What comes once all entries are there: a folder's time and rules, links, accounts and the roster.
    pub async fn complete(&self, line: BackupLine) -> Result<()> {
        let committer = &self.0.committer;
        match line {
            BackupLine::Folder { path, inode } => {
                let StoredRules { quota_bytes, quota_files, expire_after, keep, .. } =
                    inode.rules();
                let span = |millis: Option<u64>| millis.map(|it| Some(Duration::from_millis(it)));
                let rules = RulesPatch {
                    quota_bytes: quota_bytes.map(Some),
                    quota_files: quota_files.map(Some),
                    expire_after: span(expire_after),
                    keep: span(keep),
                };
                self.note_date(&inode).await?;
                let modified = Some(from_unix_millis(inode.modified));
                update::update(&self.0, &path, Patch { modified, rules, ..Patch::default() })
                    .await
                    .map(drop)
            }
            BackupLine::Link(stored) => shares::store(committer, *stored, None).await,
            BackupLine::Account(row) => {
                accounts::change(committer, None, vec![(row.key(), Some(*row))], Vec::new())
                    .await
                    .map(drop)
            }
            BackupLine::HasUsers {} => accounts::close_to_anonymous(committer).await,
            BackupLine::Roster(key, incarnation) => {
                roster::update(
                    committer,
                    vec![RosterUpdate { key, from: None, to: Some(incarnation) }],
                )
                .await
            }
            BackupLine::Keys { signing_key, has_roster } => {
                let keyed = committer.commit(shard(0), Vec::new(), move |draft| {
                    draft.idempotent();
                    draft.header.signing_key = signing_key;
                    draft.header.roster.initialized |= has_roster;
                    Ok(())
                });
                Ok(keyed.await?)
            }
            _ => Ok(()),
        }
    }

    /// The store's past begins here.
    pub async fn finish(self) -> Result<()> {
        self.0.pusher.wait_for_flush().await;
        let finished = self.0.committer.commit(NAMESPACE, Vec::new(), |draft| {
            draft.idempotent();
            let namespace = &mut draft.header.namespace;
            (namespace.restoring, namespace.past_known_since) = (None, Some(draft.stamp.time));
            namespace.dates_known_after = Some(seconds(draft.now));
            Ok(())
        });
        Ok(finished.await?)
    }

    async fn note_date(&self, inode: &Inode) -> Result<()> {
        dates::note_if_ahead(
            &self.0.committer,
            &self.0.resolver,
            Some(from_unix_millis(inode.modified)),
        )
        .await
    }

    async fn put(&self, path: &Path, inode: Inode) -> Result<()> {
        let ops = &self.0;
        ops.retry_on_conflict(|| async {
            let at = ops.resolver.locate(path).await?.ok_or_else(|| parent_missing(path))?;
            let mut inode = inode.clone();
            let claim =
                ops.contents.add_references(&at.dir, std::slice::from_mut(&mut inode)).await?;
            let claim_ref = claim.as_ref().map(|claim| claim.claim_ref);
            let placed = edit::dentry(&ops.committer, &at, move |draft, at| {
                // The last step of the restore makes all this durable.
                draft.skip_fsync();
                let old = dentries::inode_for_write(draft, at.name())?;
                let mut new = Inode { changed: draft.now, ..inode.clone() };
                match &old {
                    // Its ETag tells one store from another.
                    Some(root) if at.path.is_root() => {
                        new = root.clone();
                        new.take_labels_of(&inode);
                    }
                    Some(_) => return Ok(false),
                    None => claims::redeem(draft, claim_ref)?,
                }
                dentries::replace(draft, at.name(), old, Some(new), Disposal::Stays).map(|()| true)
            });
            let is_placed = placed.await?;
            claim.filter(|_| is_placed).into_iter().for_each(ClaimGuard::disarm);
            Ok::<_, Abort>(())
        })
        .await
    }
}
