//! From each method of `api`'s traits to the code that does it.

use std::time::{Duration, SystemTime};

use async_trait::async_trait;
use futures_util::stream::BoxStream;
use uuid::Uuid;

use super::FileSystem;
use crate::{
    AppendOptions, ByteStream, Conditions, CreateOptions, DeleteOptions, Entry, Expected, File,
    FileService, ListOptions, Listing, MkdirOptions, OpenOptions, Patch, Path, Result, RulesPatch,
    Summary, TransferOptions, Version, Written,
    api::{
        AccountChanges, AccountUpdate, Actor, Audit, BackupPage, Backups, ChangeFeed, Changes,
        ChangesOptions, Completion, Cursor, Event, EventFilter, EventPage, EventQuery, EventRun,
        FolderRules, HookState, KeyPage, KeyQuery, Lock, LockFilter, LockOptions, Locks,
        ObjectPart, Objects, PartOptions, Person, Pinned, Prune, QuotaUse, Registry, Removal,
        Rewind, RewindOptions, Roster, RosterUpdate, RulesInForce, Sealed, Session, SessionKey,
        Share, ShareFault, Shares, SortOptions, SortedListing, SortedListings, Timeline, Undo,
        Upload, UploadOptions, UploadedPart, Uploads,
    },
    engine::{
        feed::record,
        ops::{
            Ops, append, backups, copy, create, delete, list, list_sorted, locks, mkdir, objects,
            open, prune, purge, rename, restore, rewind, rules, summary, trash, update, uploads,
            versions,
        },
        registry::{self, accounts, roster, shares},
        tree::dates,
    },
    env::Millis,
    format::NAMESPACE,
};

impl FileSystem {
    /// For a user's call, to which the sweeper gives way.
    fn ops(&self) -> &Ops {
        self.0.sweeper.pace.note_request();
        &self.0.ops
    }

    async fn note_if_ahead(&self, modified: Option<SystemTime>) -> Result<()> {
        dates::note_if_ahead(&self.0.ops.committer, &self.0.ops.resolver, modified).await
    }
}

impl Sealed for FileSystem {}

#[async_trait]
impl FileService for FileSystem {
    async fn stat(&self, path: &Path) -> Result<Entry> {
        let resolver = &self.ops().resolver;
        let (at, mut inode) = resolver.lookup_existing(path).await?;
        resolver.refresh(&mut inode).await?;
        Ok(at.entry(inode, resolver.now()))
    }

    async fn open(&self, path: &Path, options: OpenOptions) -> Result<File> {
        open::open(self.ops(), path, options).await
    }

    async fn create(
        &self,
        path: &Path,
        body: ByteStream,
        options: CreateOptions,
    ) -> Result<Written> {
        self.note_if_ahead(options.modified).await?;
        create::create(self.ops(), path, body, options).await
    }

    async fn append(&self, path: &Path, body: ByteStream, options: AppendOptions) -> Result<Entry> {
        append::append(self.ops(), path, body, options).await
    }

    async fn list(&self, path: &Path, options: ListOptions) -> Result<Listing> {
        list::list(self.ops(), path, options).await
    }

    async fn summary(&self, path: &Path) -> Result<Summary> {
        summary::summary(self.ops(), path).await
    }

    async fn mkdir(&self, path: &Path, options: MkdirOptions) -> Result<Entry> {
        mkdir::mkdir(self.ops(), path, options).await
    }

    async fn rename(&self, from: &Path, to: &Path, options: TransferOptions) -> Result<Written> {
        self.note_if_ahead(options.modified).await?;
        rename::rename(self.ops(), from, to, options).await
    }

    async fn copy(&self, from: &Path, to: &Path, options: TransferOptions) -> Result<Written> {
        self.note_if_ahead(options.modified).await?;
        copy::copy(self.ops(), from, to, options).await
    }

    async fn delete(&self, path: &Path, options: DeleteOptions) -> Result<()> {
        delete::delete(self.ops(), path, options).await.map(drop)
    }

    async fn update(&self, path: &Path, patch: Patch) -> Result<Entry> {
        self.note_if_ahead(patch.modified).await?;
        update::update(self.ops(), path, patch).await
    }

    async fn versions(&self, path: &Path) -> Result<Vec<Version>> {
        let mut versions = versions::history(self.ops(), path).await?;
        versions.retain(|version| !version.is_predecessor);
        Ok(versions)
    }

    async fn deleted(
        &self,
        path: &Path,
        options: ListOptions,
    ) -> Result<BoxStream<'static, Result<Version>>> {
        trash::list(self.ops(), path, options).await
    }

    async fn restore(&self, path: &Path, version: &str, conditions: Conditions) -> Result<Written> {
        restore::restore(self.ops(), path, version, path, conditions).await
    }

    async fn ready(&self) -> Result<()> {
        self.0.ops.committer.store.probe(NAMESPACE).await
    }
}

#[async_trait]
impl Undo for FileSystem {
    async fn history(&self, path: &Path) -> Result<Vec<Version>> {
        versions::history(self.ops(), path).await
    }

    async fn restore_to(
        &self,
        path: &Path,
        version: &str,
        to: &Path,
        conditions: Conditions,
    ) -> Result<Written> {
        restore::restore(self.ops(), path, version, to, conditions).await
    }

    async fn empty_trash(&self, path: &Path, conditions: Conditions) -> Result<()> {
        purge::empty_trash(self.ops(), path, conditions).await
    }

    async fn timeline(&self, path: &Path) -> Result<Timeline> {
        trash::timeline(self.ops(), path).await
    }

    async fn rewind(&self, path: &Path, options: RewindOptions) -> Result<Rewind> {
        rewind::start(&self.0.ops, path, options).await
    }

    async fn rewind_job(&self, id: Uuid) -> Result<Option<Rewind>> {
        rewind::get(self.ops(), id).await
    }
}

#[async_trait]
impl Backups for FileSystem {
    async fn begin_backup(&self, actor: Actor) -> Result<u64> {
        backups::begin(self.ops(), &actor).await
    }

    async fn renew_backup(&self, backup: u64) -> Result<()> {
        backups::renew(self.ops(), backup).await
    }

    async fn end_backup(&self, backup: u64) -> Result<()> {
        backups::end(self.ops(), backup).await
    }

    async fn backup_page(&self, backup: u64, after: Option<&str>) -> Result<BackupPage> {
        backups::page(self.ops(), backup, after).await
    }

    async fn backup_file(&self, backup: u64, directory: Uuid, name: &str) -> Result<File> {
        backups::file(self.ops(), backup, directory, name).await
    }
}

#[async_trait]
impl FolderRules for FileSystem {
    async fn rules_in_force(&self, path: &Path) -> Result<RulesInForce> {
        rules::in_force(self.ops(), path).await
    }

    async fn quotas(&self) -> Result<Vec<QuotaUse>> {
        rules::all_quotas(&self.0.ops).await
    }

    async fn removal(&self, folder: &Path, patch: RulesPatch) -> Result<Removal> {
        rules::removal(self.ops(), folder, patch).await
    }
}

#[async_trait]
impl SortedListings for FileSystem {
    async fn list_sorted(&self, path: &Path, options: SortOptions) -> Result<SortedListing> {
        list_sorted::list_sorted(self.ops(), path, options).await
    }
}

#[async_trait]
impl ChangeFeed for FileSystem {
    async fn changes(&self, path: &Path, options: ChangesOptions) -> Result<Changes> {
        self.0.feed.changes(path, options).await
    }
}

#[async_trait]
impl Audit for FileSystem {
    async fn events(&self, query: EventQuery) -> Result<EventPage> {
        self.0.feed.events(&query).await
    }
}

#[async_trait]
impl Locks for FileSystem {
    async fn lock(&self, path: &Path, options: LockOptions) -> Result<(Lock, Written)> {
        locks::lock(self.ops(), path, options).await
    }

    async fn refresh_lock(
        &self,
        path: &Path,
        timeout: Option<Duration>,
        conditions: Conditions,
    ) -> Result<Lock> {
        locks::refresh(self.ops(), path, timeout, conditions).await
    }

    async fn unlock(&self, path: &Path, token: Uuid, conditions: Conditions) -> Result<()> {
        locks::unlock(self.ops(), path, token, conditions).await
    }

    async fn check(&self, path: &Path, conditions: Conditions) -> Result<()> {
        locks::check(self.ops(), path, conditions).await
    }

    async fn locks(
        &self,
        path: &Path,
        is_wanted: LockFilter<'_>,
        limit: usize,
    ) -> Result<Vec<Lock>> {
        locks::list(self.ops(), path, is_wanted, limit).await
    }
}

#[async_trait]
impl Uploads for FileSystem {
    async fn begin_upload(&self, path: &Path, options: UploadOptions) -> Result<Upload> {
        self.note_if_ahead(options.file.modified).await?;
        uploads::begin(self.ops(), path, options).await
    }

    async fn upload(&self, id: Uuid) -> Result<Upload> {
        uploads::describe(self.ops(), id).await
    }

    async fn extend_upload(&self, id: Uuid, body: ByteStream, part: PartOptions) -> Result<Upload> {
        uploads::extend(self.ops(), id, body, part).await
    }

    async fn finish_upload(&self, id: Uuid, conditions: Conditions) -> Result<Upload> {
        uploads::finish(self.ops(), id, conditions).await
    }

    async fn end_upload(&self, id: Uuid) -> Result<()> {
        uploads::end(self.ops(), id).await
    }

    async fn put_part(
        &self,
        id: Uuid,
        number: u32,
        body: ByteStream,
        expected: Expected,
    ) -> Result<UploadedPart> {
        uploads::put_part(self.ops(), id, number, body, expected).await
    }

    async fn uploaded_parts(
        &self,
        id: Uuid,
        after: u32,
        limit: usize,
    ) -> Result<Vec<UploadedPart>> {
        uploads::parts(self.ops(), id, after, limit).await
    }

    async fn complete_upload(&self, id: Uuid, completion: Completion) -> Result<Written> {
        uploads::complete(self.ops(), id, completion).await
    }

    async fn multipart_uploads(&self, folder: &Path) -> Result<BoxStream<'static, Result<Upload>>> {
        Ok(uploads::list_multipart(self.ops(), folder))
    }
}

#[async_trait]
impl Objects for FileSystem {
    async fn keys(&self, folder: &Path, query: KeyQuery) -> Result<KeyPage> {
        objects::keys(self.ops(), folder, query).await
    }

    async fn copy_object(
        &self,
        from: &Pinned,
        to: &Path,
        options: CreateOptions,
    ) -> Result<Written> {
        objects::copy(self.ops(), from, to, options).await
    }

    async fn object_parts(&self, file: &Pinned) -> Result<Vec<ObjectPart>> {
        objects::parts(self.ops(), file).await
    }

    async fn delete_object(&self, path: &Path, conditions: Conditions) -> Result<u64> {
        let conditions = Conditions { by_key: true, ..conditions };
        let etag = delete::delete(self.ops(), path, DeleteOptions { conditions, ..<_>::default() });
        Ok(objects::delete_marker_of(etag.await?.unwrap_or_default()))
    }

    async fn delete_version(&self, path: &Path, id: u64, conditions: Conditions) -> Result<bool> {
        objects::remove_version(self.ops(), path, id, conditions).await
    }

    async fn prune(&self, folder: &Path, which: Prune, conditions: Conditions) -> Result<()> {
        prune::prune(self.ops(), folder, which, &conditions).await
    }
}

#[async_trait]
impl Shares for FileSystem {
    async fn create_share(&self, share: Share, actor: Actor) -> Result<Share> {
        let ops = self.ops();
        shares::create(&ops.committer, &ops.resolver, share, &actor).await
    }

    async fn share(&self, id: Uuid) -> Result<Option<Share>> {
        shares::get(&self.ops().committer, &self.0.ops.resolver, id).await
    }

    async fn shares(&self) -> Result<Vec<Share>> {
        shares::list(&self.ops().committer, &self.0.ops.resolver).await
    }

    async fn share_fault(&self, share: &Share) -> Result<Option<ShareFault>> {
        shares::fault(&self.ops().resolver, share).await
    }

    async fn revoke_share(&self, id: Uuid, actor: Actor) -> Result<()> {
        let Some(share) = self.share(id).await? else { return Ok(()) };
        shares::revoke(&self.ops().committer, share, &actor).await
    }
}

#[async_trait]
impl Registry for FileSystem {
    fn now(&self) -> Millis {
        self.0.ops.committer.now()
    }

    async fn signing_key(&self) -> Result<&[u8]> {
        let fetch = || registry::signing_key(&self.0.ops.committer);
        Ok(self.0.signing_key.get_or_try_init(fetch).await?.as_flattened())
    }

    async fn roster(&self, known: Option<u64>) -> Result<Option<Roster>> {
        roster::read(&self.0.ops.committer.reader, known).await
    }

    async fn update_roster(&self, updates: Vec<RosterUpdate>) -> Result<()> {
        roster::update(&self.0.ops.committer, updates).await
    }

    async fn accounts(&self, known: Option<u64>) -> Result<Option<AccountChanges>> {
        accounts::read(&self.0.ops.committer, known).await
    }

    async fn change_accounts(
        &self,
        generation: u64,
        updates: Vec<AccountUpdate>,
        events: Vec<Event>,
    ) -> Result<bool> {
        accounts::change(&self.0.ops.committer, Some(generation), updates, events).await
    }

    async fn note_token_use(&self, tokens: Vec<Uuid>) -> Result<()> {
        accounts::note_use(&self.0.ops.committer, tokens).await
    }

    async fn token_use(&self, tokens: &[Uuid]) -> Result<Vec<Option<Millis>>> {
        accounts::last_use(&self.0.ops.committer, tokens).await
    }

    async fn reassign_share(&self, id: Uuid, to: Person, actor: Actor) -> Result<()> {
        let Some(share) = self.share(id).await? else { return Ok(()) };
        shares::reassign(&self.0.ops.committer, share, to, &actor).await
    }

    fn note_event(&self, event: Event) {
        record::note(&self.0.ops.committer, event);
    }

    async fn end_of_events(&self) -> Result<Cursor> {
        self.0.feed.end().await
    }

    async fn events_after(
        &self,
        since: Cursor,
        until: Option<Cursor>,
        filter: &EventFilter,
        wait: Duration,
    ) -> Result<EventRun> {
        self.0.feed.events_after(since, until, filter, wait).await
    }

    async fn hook_state(&self, hook: Uuid) -> Result<HookState> {
        accounts::hook_state(&self.0.ops.committer, hook).await
    }

    async fn swap_hook_state(&self, hook: Uuid, from: &HookState, to: &HookState) -> Result<bool> {
        accounts::swap_hook_state(&self.0.ops.committer, hook, from.clone(), to.clone()).await
    }

    async fn open_session(&self, user: Uuid, session: Session) -> Result<()> {
        self.0.sessions.open(user, session).await
    }

    async fn sessions(&self, user: Uuid) -> Result<Vec<Session>> {
        Ok(self.0.sessions.read(user).await?.0)
    }

    async fn session(&self, key: SessionKey) -> Result<Option<Uuid>> {
        self.0.sessions.credential(key).await
    }

    async fn end_session(&self, key: SessionKey) -> Result<()> {
        self.0.sessions.end(key).await
    }
}
