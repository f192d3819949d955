//! What the tests of several layers share: calls with default options, and planting damage.

use std::{
    sync::Arc,
    time::{Duration, SystemTime},
};

use bytes::Bytes;
use futures_util::{StreamExt, TryStreamExt, stream};
use indicatif::ProgressBar;
use sha2::{Digest, Sha256};
use uuid::Uuid;

use crate::{
    ByteStream, CreateOptions, DeleteOptions, Entry, Error, File, FileService, FileSystem,
    ListOptions, OpenOptions, Patch, Path, Result, RulesPatch, Version, Written,
    api::Undo,
    store::{Commit, Key, ReadLevel, Row, Store},
    tools::fsck,
};

pub fn path(text: &str) -> Path {
    text.parse().unwrap()
}

pub fn body(data: impl Into<Vec<u8>>) -> ByteStream {
    paused_body(data, Duration::ZERO, false)
}

/// Pauses after two thirds, and then goes on or breaks off.
pub fn paused_body(data: impl Into<Vec<u8>>, pause: Duration, breaks: bool) -> ByteStream {
    let mut data = Bytes::from(data.into());
    let first = data.split_to(data.len() * 2 / 3);
    let rest = async move {
        if !pause.is_zero() {
            tokio::time::sleep(pause).await;
        }
        if breaks { Err(Error::invalid("the client hung up")) } else { Ok(data) }
    };
    stream::iter([Ok(first)]).chain(stream::once(rest)).boxed()
}

pub async fn put(fs: &FileSystem, at: &str, data: impl Into<Vec<u8>>) -> Result<Written> {
    fs.create(&path(at), body(data), Default::default()).await
}

pub async fn put_with_parents(fs: &FileSystem, at: &str, data: impl Into<Vec<u8>>) -> Result<()> {
    let options = CreateOptions { parents: true, ..Default::default() };
    fs.create(&path(at), body(data), options).await.map(drop)
}

pub async fn append(fs: &FileSystem, at: &str, data: impl Into<Vec<u8>>) -> Result<()> {
    fs.append(&path(at), body(data), Default::default()).await.map(drop)
}

pub async fn mkdirs(fs: &FileSystem, at: &str) -> Result<()> {
    fs.mkdirs(&path(at)).await.map(drop)
}

pub async fn rename(fs: &FileSystem, from: &str, to: &str) -> Result<()> {
    fs.rename(&path(from), &path(to), Default::default()).await.map(drop)
}

pub async fn copy(fs: &FileSystem, from: &str, to: &str) -> Result<()> {
    fs.copy(&path(from), &path(to), Default::default()).await.map(drop)
}

pub async fn delete(fs: &FileSystem, at: &str) -> Result<()> {
    fs.delete(&path(at), Default::default()).await
}

pub async fn purge(fs: &FileSystem, at: &str) -> Result<()> {
    fs.delete(&path(at), DeleteOptions { purge: true, ..Default::default() }).await
}

pub async fn set_rules(fs: &FileSystem, at: &str, rules: RulesPatch) -> Result<()> {
    fs.update(&path(at), Patch { rules, ..Default::default() }).await.map(drop)
}

/// Files, folders, bytes and history's bytes, as the folder's parent lists them.
pub async fn tree(fs: &FileSystem, at: &str) -> Result<Option<[u64; 4]>> {
    let entry = match path(at).parent() {
        Some(parent) => {
            list(fs, &parent).await?.into_iter().find(|it| it.path == path(at)).unwrap()
        }
        None => fs.stat(&Path::root()).await?,
    };
    Ok(entry.tree.map(|it| [it.files, it.directories, it.bytes, it.history_bytes]))
}

pub async fn list(fs: &FileSystem, folder: &Path) -> Result<Vec<Entry>> {
    fs.list(folder, Default::default()).await?.entries.try_collect().await
}

/// Everything below the folder.
pub async fn walk(fs: &FileSystem, folder: &Path) -> Result<Vec<Entry>> {
    let options = ListOptions { recursive: true, ..Default::default() };
    fs.list(folder, options).await?.entries.try_collect().await
}

pub async fn walk_at(fs: &FileSystem, folder: &str, time: SystemTime) -> Result<Vec<Entry>> {
    let options = ListOptions { recursive: true, at: Some(time), ..Default::default() };
    fs.list(&path(folder), options).await?.entries.try_collect().await
}

/// What was deleted or replaced under this very name, the newest first.
pub async fn in_trash(fs: &FileSystem, at: &Path) -> Result<Vec<Version>> {
    Ok(fs.history(at).await?.into_iter().filter(|version| version.is_in_trash).collect())
}

pub async fn trash(fs: &FileSystem, folder: &Path) -> Result<Vec<Version>> {
    fs.deleted(folder, Default::default()).await?.try_collect().await
}

pub async fn get(fs: &FileSystem, at: &str) -> Result<Vec<u8>> {
    download(&fs.open(&path(at), Default::default()).await?).await
}

/// Panics if the content ends as though it were whole, and is not.
pub async fn download(file: &File) -> Result<Vec<u8>> {
    let data = file.read_all().try_collect::<Vec<_>>().await?.concat();
    let Entry { path, size, sha256, .. } = &file.entry;
    let whole = sha256.is_none_or(|sha256| sha256[..] == Sha256::digest(&data)[..]);
    assert!(whole && data.len() as u64 == *size, "{path} reads back as other bytes: {data:?}");
    Ok(data)
}

/// Unlike [`get`], does not compare the bytes with their entry, which may be damaged.
pub async fn read(fs: &FileSystem, at: &Path, version: Option<String>) -> Result<Vec<u8>> {
    let file = fs.open(at, OpenOptions { version, at: None }).await?;
    Ok(file.read_all().try_collect::<Vec<_>>().await?.concat())
}

pub async fn fsck(store: Arc<dyn Store>, options: fsck::Options) -> Result<fsck::Report> {
    fsck::check(store, options, &ProgressBar::hidden()).await
}

/// Writes or removes a row behind the file system's back.
pub async fn set_row(store: &dyn Store, partition: Uuid, key: Key, value: Option<Bytes>) {
    let writes = vec![(key, value.map(Row::plain))];
    tamper(store, partition, writes, |header| header).await;
}

/// Commits the writes, with what `header` makes of the present header.
pub async fn tamper(
    store: &dyn Store,
    partition: Uuid,
    writes: Vec<(Key, Option<Row>)>,
    header: impl FnOnce(Bytes) -> Bytes,
) {
    let now = store.read(partition, &[], ReadLevel::Serial).await.unwrap().unwrap();
    let (version, header) = (now.version, header(now.header));
    let commit = Commit { partition, version, header, writes, trim: None, durable: true };
    assert!(store.commit(&commit).await.unwrap());
}
