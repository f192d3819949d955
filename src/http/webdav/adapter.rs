//! The only user of dav-server: its two traits on `FileService`, for one request.
//!
//! The crate checks and then acts, and its traits cannot carry conditions or most of our errors.
//! So an adapter holds the request's path and conditions, leaves every check to the commit, and
//! keeps the true outcome for the caller.

use std::{
    fmt,
    io::SeekFrom,
    sync::Arc,
    time::{Duration, SystemTime},
};

use axum::{
    body::Body,
    http::{StatusCode, request},
    response::Response,
};
use bytes::{Buf, Bytes};
use dav_server::{
    DavHandler,
    davpath::DavPath,
    fs::{
        DavDirEntry, DavFile, DavMetaData, FsError, FsFuture, FsResult, FsStream,
        GuardedFileSystem, OpenOptions, ReadDirMeta,
    },
    ls::{DavLock, DavLockSystem, LsFuture},
};
use futures_util::{FutureExt, future};
use parking_lot::Mutex;
use uuid::Uuid;
use xmltree::Element;

use super::locks::format_token;
use crate::{
    Conditions, Entry, Error, ErrorKind, MkdirOptions, Path, Result,
    api::{Lock, LockOptions, Service},
    http::common::{FileRequest, Problem},
};

/// What our own parsers made of the request.
#[derive(Default)]
pub(super) struct Arguments {
    pub conditions: Conditions,
    pub parents: bool,
    pub owner_xml: Option<String>,
    pub timeout: Option<Duration>,
    /// The lock to end.
    pub token: Uuid,
}

/// What the file system answered.
#[derive(Default)]
pub(super) struct AdapterResult {
    pub error: Option<Error>,
    pub lock: Option<Lock>,
    /// Whether taking the lock made the file.
    pub created: bool,
}

/// Has dav-server serve `request`, which is built from checked parts.
pub(super) async fn run(
    req: &FileRequest,
    arguments: Arguments,
    request: request::Builder,
    body: String,
) -> Result<(Response, AdapterResult), Problem> {
    let uri = req.base.href(&req.path, req.parts.uri.path().ends_with('/'));
    let request = request.method(&req.parts.method).uri(uri).body(body);
    let request =
        request.map_err(|error| Problem::new(StatusCode::URI_TOO_LONG, error.to_string()))?;
    let adapter = Adapter {
        files: req.files.clone(),
        path: req.path.clone(),
        arguments: Arc::new(arguments),
        result: Arc::default(),
    };
    let handler = DavHandler::builder()
        .filesystem(Box::new(adapter.clone()))
        .locksystem(Box::new(adapter.clone()))
        .build_handler();
    let response = handler.handle(request).await;
    let result = std::mem::take(&mut *adapter.result.lock());
    Ok((response.map(|_| Body::empty()), result))
}

#[derive(Clone)]
struct Adapter {
    files: Arc<dyn Service>,
    path: Path,
    arguments: Arc<Arguments>,
    result: Arc<Mutex<AdapterResult>>,
}

impl Adapter {
    fn conditions(&self) -> Conditions {
        self.arguments.conditions.clone()
    }

    /// Keeps the error of `work`. The crate goes on after some errors; nothing more is done then.
    async fn attempt<T>(&self, work: impl Future<Output = Result<T>>) -> Option<T> {
        if self.result.lock().error.is_some() {
            return None;
        }
        work.await.map_err(|error| self.result.lock().error = Some(error)).ok()
    }

    fn grant(&self, lock: Lock, path: DavPath) -> DavLock {
        let (token, shared, deep) = (format_token(lock.token), lock.shared, lock.deep);
        self.result.lock().lock = Some(lock);
        DavLock { token, shared, deep, ..blank_lock(path) }
    }
}

fn blank_lock(path: DavPath) -> DavLock {
    DavLock {
        token: String::new(),
        path: Box::new(path),
        principal: None,
        owner: None,
        timeout_at: None,
        timeout: None,
        shared: false,
        deep: false,
    }
}

fn not_served<'a, T: Send + 'a>() -> FsFuture<'a, T> {
    future::err(FsError::NotImplemented).boxed()
}

impl GuardedFileSystem<()> for Adapter {
    fn metadata<'a>(&'a self, _: &'a DavPath, _: &'a ()) -> FsFuture<'a, Box<dyn DavMetaData>> {
        // The crate takes any error for absence. The write that follows reports all but an outage.
        let stat = self.files.stat(&self.path).map(|result| match result {
            Err(error) if error.kind() == ErrorKind::Unavailable => Err(error),
            result => Ok(result.ok()),
        });
        Box::pin(async move {
            let entry = self.attempt(stat).await.flatten().ok_or(FsError::NotFound)?;
            Ok(Box::new(Metadata(entry)) as _)
        })
    }

    fn create_dir<'a>(&'a self, _: &'a DavPath, _: &'a ()) -> FsFuture<'a, ()> {
        let options = MkdirOptions {
            conditions: self.conditions(),
            parents: self.arguments.parents,
            ..<_>::default()
        };
        let made = self.attempt(self.files.mkdir(&self.path, options));
        made.map(|entry| entry.map(drop).ok_or(FsError::GeneralFailure)).boxed()
    }

    /// Reached only after a LOCK of a missing name, whose commit has made the empty file already.
    fn open<'a>(
        &'a self,
        _: &'a DavPath,
        _: OpenOptions,
        _: &'a (),
    ) -> FsFuture<'a, Box<dyn DavFile>> {
        future::ok(Box::new(ClosedFile) as _).boxed()
    }

    fn read_dir<'a>(
        &'a self,
        _: &'a DavPath,
        _: ReadDirMeta,
        _: &'a (),
    ) -> FsFuture<'a, FsStream<Box<dyn DavDirEntry>>> {
        not_served()
    }
}

impl DavLockSystem for Adapter {
    fn lock(
        &self,
        path: &DavPath,
        _principal: Option<&str>,
        _owner: Option<&Element>,
        _timeout: Option<Duration>,
        shared: bool,
        deep: bool,
    ) -> LsFuture<'_, Result<DavLock, DavLock>> {
        let (owner_xml, timeout) = (self.arguments.owner_xml.clone(), self.arguments.timeout);
        let options =
            LockOptions { conditions: self.conditions(), shared, deep, owner_xml, timeout };
        let path = path.clone();
        Box::pin(async move {
            let Some((lock, written)) = self.attempt(self.files.lock(&self.path, options)).await
            else {
                return Err(blank_lock(path));
            };
            self.result.lock().created = written.created;
            Ok(self.grant(lock, path))
        })
    }

    fn refresh(
        &self,
        path: &DavPath,
        _: &str,
        _: Option<Duration>,
    ) -> LsFuture<'_, Result<DavLock, ()>> {
        let refresh =
            self.files.refresh_lock(&self.path, self.arguments.timeout, self.conditions());
        let path = path.clone();
        self.attempt(refresh).map(|lock| lock.map(|lock| self.grant(lock, path)).ok_or(())).boxed()
    }

    fn unlock(&self, _: &DavPath, _: &str) -> LsFuture<'_, Result<(), ()>> {
        let unlock = self.files.unlock(&self.path, self.arguments.token, self.conditions());
        self.attempt(unlock).map(|done| done.ok_or(())).boxed()
    }

    /// A check ahead of the write could be overtaken, so the write's commit makes it instead.
    fn check(
        &self,
        _: &DavPath,
        _principal: Option<&str>,
        _ignore_principal: bool,
        _deep: bool,
        _tokens: &[String],
    ) -> LsFuture<'_, Result<(), DavLock>> {
        future::ok(()).boxed()
    }

    /// Only the crate's PROPFIND asks, and that verb is ours.
    fn discover(&self, _: &DavPath) -> LsFuture<'_, Vec<DavLock>> {
        future::ready(Vec::new()).boxed()
    }

    /// Only the crate's DELETE and MOVE ask, and those verbs are ours.
    fn delete(&self, _: &DavPath) -> LsFuture<'_, Result<(), ()>> {
        future::err(()).boxed()
    }
}

impl fmt::Debug for Adapter {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.debug_struct("Adapter").field("path", &self.path).finish_non_exhaustive()
    }
}

#[derive(Clone, Debug)]
struct Metadata(Entry);

impl DavMetaData for Metadata {
    fn len(&self) -> u64 {
        self.0.size
    }

    fn modified(&self) -> FsResult<SystemTime> {
        // The crate's dates begin in 1970.
        Ok(self.0.modified.max(SystemTime::UNIX_EPOCH))
    }

    fn is_dir(&self) -> bool {
        self.0.directory
    }
}

/// A handle that the crate drops unused: content never passes through it.
#[derive(Debug)]
struct ClosedFile;

impl DavFile for ClosedFile {
    fn metadata(&mut self) -> FsFuture<'_, Box<dyn DavMetaData>> {
        not_served()
    }

    fn write_buf(&mut self, _: Box<dyn Buf + Send>) -> FsFuture<'_, ()> {
        not_served()
    }

    fn write_bytes(&mut self, _: Bytes) -> FsFuture<'_, ()> {
        not_served()
    }

    fn read_bytes(&mut self, _: usize) -> FsFuture<'_, Bytes> {
        not_served()
    }

    fn seek(&mut self, _: SeekFrom) -> FsFuture<'_, u64> {
        not_served()
    }

    fn flush(&mut self) -> FsFuture<'_, ()> {
        not_served()
    }
}
