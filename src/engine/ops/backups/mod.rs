//! Reading the store as it was when an era began, which a pin keeps.

pub(crate) mod restorer;

use futures_util::TryStreamExt;
use uuid::Uuid;

use super::{
    Ops,
    list_past::PastWalk,
    open::{self, Found},
};
use crate::{
    Error, ErrorKind, File, Path, Result,
    api::{Actor, BackupPage, Event, Name, Op},
    engine::{
        commit::Committer,
        past::{Moment, PastEntry},
        tree::errors::not_found,
    },
    env::Millis,
    format::{
        ACCOUNTS, BackupFile, BackupLine, EraPin, Inode, NAMESPACE, SHARDS, decode, encode, shard,
    },
    memory,
    store::{FORMAT_VERSION, Scan, ScanPage, Section},
};

/// A backup that is silent for this long loses its pin.
const PIN_SPAN: Millis = 600_000;
const MAX_PINS: usize = 16;
const ACCOUNTS_CURSOR: &str = "accounts.";
const PAGE_BYTES: usize = 2 << 20;

/// Every write that begins after this returns is stamped with the new era, and none that ended
/// before it began.
pub(super) async fn begin_era(
    ops: &Ops,
    pin_for: Option<Millis>,
    event: Option<Event>,
) -> Result<u64> {
    let begun = ops.committer.commit(NAMESPACE, Vec::new(), move |draft| {
        let (now, namespace) = (draft.now, &mut draft.header.namespace);
        namespace.era += 1;
        namespace.pins.retain(|pin| pin.until > now);
        namespace.pins.extend(pin_for.map(|span| EraPin { era: namespace.era, until: now + span }));
        if namespace.pins.len() > MAX_PINS {
            let message =
                format!("{MAX_PINS} backups are running, or broke off in the last ten minutes");
            return Err(Error::new(ErrorKind::TooMany, message).into());
        }
        let era = namespace.era;
        event.iter().for_each(|event| draft.record(event.clone()));
        Ok(era)
    });
    let era = begun.await?;
    ops.resolver.namespace().await.map(|_| era)
}

pub(crate) async fn begin(ops: &Ops, actor: &Actor) -> Result<u64> {
    begin_era(ops, Some(PIN_SPAN), Some(Event::new(Op::Backup, actor))).await
}

pub(crate) async fn renew(ops: &Ops, era: u64) -> Result<()> {
    let renewed = ops.committer.commit(NAMESPACE, Vec::new(), move |draft| {
        draft.idempotent();
        let pin = draft.header.namespace.pins.iter_mut().find(|pin| pin.era == era);
        let pin = pin.ok_or_else(|| ended(era))?;
        if pin.until < draft.now + PIN_SPAN * 15 / 16 {
            pin.until = draft.now + PIN_SPAN;
        }
        Ok(())
    });
    Ok(renewed.await?)
}

pub(crate) async fn end(ops: &Ops, era: u64) -> Result<()> {
    unpin(ops, move |pin| pin.era == era).await
}

/// For a sweeper that is about to drop what no pin keeps.
pub(crate) async fn drop_lapsed_pins(ops: &Ops) -> Result<()> {
    let now = ops.now();
    match ops.resolver.namespace().await?.pins.iter().any(|pin| pin.until <= now) {
        true => unpin(ops, move |pin| pin.until <= now).await,
        false => Ok(()),
    }
}

async fn unpin(ops: &Ops, is_over: impl Fn(&EraPin) -> bool + Send + 'static) -> Result<()> {
    let unpinned = ops.committer.commit(NAMESPACE, Vec::new(), move |draft| {
        draft.idempotent();
        draft.header.namespace.pins.retain(|pin| !is_over(pin));
        Ok(())
    });
    unpinned.await?;
    ops.resolver.namespace().await.map(drop)
}

/// A cursor is a shard's number while those are read, then an account's row, and then a path.
pub(crate) async fn page(ops: &Ops, era: u64, after: Option<&str>) -> Result<BackupPage> {
    require_pinned(ops, era).await?;
    let mut page = BackupPage::default();
    match after.map(|cursor| (cursor.parse::<u8>(), cursor)) {
        None => {
            let (id, time) = (ops.committer.env.id(), ops.now());
            write(&mut page, &BackupLine::Begin { format: FORMAT_VERSION, id, time });
            registry(&ops.committer, 0, &mut page).await?;
        }
        Some((Ok(number), _)) if number < SHARDS => {
            registry(&ops.committer, number, &mut page).await?
        }
        Some((_, cursor)) if let Some(after) = cursor.strip_prefix(ACCOUNTS_CURSOR) => {
            accounts(&ops.committer, cursor_text(after)?, &mut page).await?
        }
        Some((_, "root")) => entries(ops, era, None, &mut page).await?,
        Some((_, cursor)) => {
            entries(ops, era, Some(Path::stored(&cursor_text(cursor)?)?), &mut page).await?
        }
    }
    // Had it lapsed meanwhile, the page could be short.
    require_pinned(ops, era).await.map(|()| page)
}

pub(crate) async fn file(ops: &Ops, era: u64, directory: Uuid, name: &str) -> Result<File> {
    let (past, name) = (ops.past(Some(Moment::Era(era))), Name::stored(name)?);
    let path = Path::root().child(name.clone());
    require_pinned(ops, era).await?;
    let lookup = || async {
        let Some(then) = past.name(directory, name.key()).await?.then else {
            return require_pinned(ops, era).await.and(Err(not_found(&path)));
        };
        Ok(Found::of_past(then.require_readable(&path)?, &path))
    };
    Ok(open::as_file(ops, open::with_inline(ops, &path, lookup).await?))
}

async fn require_pinned(ops: &Ops, era: u64) -> Result<()> {
    let is_pinned = ops.resolver.namespace().await?.pins.iter().any(|pin| pin.era == era);
    if is_pinned { Ok(()) } else { Err(ended(era)) }
}

fn ended(era: u64) -> Error {
    Error::new(
        ErrorKind::HistoryExpired,
        format!("backup {era} has ended, or was silent for too long"),
    )
}

fn write(page: &mut BackupPage, line: &BackupLine) {
    page.lines.extend_from_slice(&encode(line));
    page.lines.push(b'\n');
}

/// These have no past, so they are read first, as near to the backup's instant as may be.
async fn registry(committer: &Committer, first: u8, page: &mut BackupPage) -> Result<()> {
    memory::ensure(3 * PAGE_BYTES).await?;
    for number in first..SHARDS {
        if page.lines.len() > PAGE_BYTES / 2 {
            page.next = Some(number.to_string());
            return Ok(());
        }
        let header = committer.reader.header(shard(number)).await?.unwrap_or_default();
        if number == 0 {
            let (signing_key, has_roster) = (header.signing_key, header.roster.initialized);
            write(page, &BackupLine::Keys { signing_key, has_roster });
        }
        for section in
            [Section::Roster, Section::Shares].into_iter().filter(|&it| header.rows(it) > 0)
        {
            let mut rows =
                committer.store.rows(Scan::new(shard(number), section, 256).of_all_copies());
            while let Some((name, row)) = rows.try_next().await? {
                // A damaged row gives nobody any access, here or after a restore.
                let line = match section {
                    Section::Shares => decode(&row).ok().map(BackupLine::Link),
                    _ => name
                        .parse()
                        .ok()
                        .zip(decode(&row).ok())
                        .map(|(key, it)| BackupLine::Roster(key, it)),
                };
                line.iter().for_each(|line| write(page, line));
            }
        }
    }
    page.next = Some(ACCOUNTS_CURSOR.to_owned());
    Ok(())
}

async fn accounts(committer: &Committer, after: String, page: &mut BackupPage) -> Result<()> {
    memory::ensure(3 * PAGE_BYTES).await?;
    let header = committer.reader.header(ACCOUNTS).await?.unwrap_or_default();
    if after.is_empty() && header.accounts.has_users {
        write(page, &BackupLine::HasUsers {});
    }
    let scan = Scan::new(ACCOUNTS, Section::Accounts, 1024).within_bytes(PAGE_BYTES / 2);
    let ScanPage { rows, more_after } =
        committer.store.scan(scan.after(after).of_all_copies()).await?;
    rows.iter()
        .flat_map(|(_, row)| decode(row))
        .for_each(|it| write(page, &BackupLine::Account(it)));
    let more = more_after.map(|name| ACCOUNTS_CURSOR.to_owned() + &hex::encode(name));
    page.next = more.or(Some("root".to_owned()));
    Ok(())
}

fn cursor_text(cursor: &str) -> Result<String> {
    let text = hex::decode(cursor).ok().and_then(|bytes| String::from_utf8(bytes).ok());
    text.ok_or_else(|| Error::invalid("that is no cursor of a backup"))
}

async fn entries(ops: &Ops, era: u64, after: Option<Path>, page: &mut BackupPage) -> Result<()> {
    let (past, top) = (ops.past(Some(Moment::Era(era))), Path::root());
    let root = past.lookup(&top).await?;
    let mut walk = PastWalk::new(past, &top, &root, true, after.as_ref()).await?;
    let _room = memory::reserve(2 * PAGE_BYTES).await?;
    if after.is_none() {
        write(page, &line_of(top, root));
    }
    while let Some((path, entry)) = walk.next().await? {
        let is_last = page.lines.len() >= PAGE_BYTES;
        page.next = is_last.then(|| hex::encode(path.to_string()));
        write(page, &line_of(path, entry));
        if is_last {
            break;
        }
    }
    Ok(())
}

fn line_of(path: Path, entry: PastEntry) -> BackupLine {
    if !entry.is_readable() {
        return BackupLine::Damaged { path };
    }
    let (directory, mut inode) = (entry.dentry.directory, entry.inode);
    let content = inode.content.take();
    // What holds only in this store stays behind.
    let inode = Inode {
        locks: Vec::new(),
        date_history: None,
        prebuilt: false,
        changed: 0,
        moved_within: None,
        since: <_>::default(),
        previous: None,
        quick_appends: 0,
        ..inode
    };
    let Some(content) = content else { return BackupLine::Folder { path, inode: Box::new(inode) } };
    let (size, sha256, has_legacy_checksums) =
        (content.size, content.sha256, content.legacy.is_some());
    BackupLine::File(Box::new(BackupFile {
        path,
        size,
        sha256,
        has_legacy_checksums,
        object_checksums: content.object,
        directory,
        inode,
    }))
}
