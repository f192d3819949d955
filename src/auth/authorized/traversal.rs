//! The folders above a grant, which a caller may only traverse. They are read by the grants' names,
//! so their other entries are never fetched.

use std::cmp::Ordering;

use futures_util::{StreamExt, TryStreamExt, stream, stream::BoxStream};

use super::Authorized;
use crate::{
    Entry, ErrorKind, FileService, ListOptions, OpenOptions, Path, Result, Summary, auth::Rights,
};

type Entries = BoxStream<'static, Result<Entry>>;

impl Authorized {
    pub(super) async fn stat_traversed(&self, path: &Path) -> Result<Entry> {
        let entry = self.stat(path).await?;
        if entry.directory { Ok(entry) } else { Err(self.denied(path, Rights::VIEW)) }
    }

    pub(super) fn list_traversed(&self, folder: &Path, options: ListOptions) -> Entries {
        let (this, folder) = (self.clone(), folder.clone());
        let names = stream::iter(self.principal.caller.grants.children_toward_grants(&folder));
        let parts =
            names.then(move |name| this.clone().list_child(folder.child(name), options.clone()));
        parts.try_flatten().boxed()
    }

    /// What `child` adds to a listing of its folder.
    pub(super) async fn list_child(self, child: Path, mut options: ListOptions) -> Result<Entries> {
        let cursor =
            options.after.as_ref().and_then(|after| after.segments().get(child.depth() - 1));
        let order = cursor.map_or(Ordering::Greater, |cursor| child.key().cmp(cursor.key()));
        if order == Ordering::Less {
            return Ok(stream::empty().boxed());
        }
        let found = match options.at {
            Some(_) => self
                .open(&child, OpenOptions { at: options.at, version: None })
                .await
                .map(|it| it.entry),
            None => self.stat(&child).await,
        };
        let entry = match found {
            Err(error) if matches!(error.kind(), ErrorKind::NotFound | ErrorKind::Denied) => None,
            Err(_) if self.require_time_visible(&child, options.at).is_err() => None,
            entry => Some(entry?),
        };
        options.after = options.after.filter(|_| order == Ordering::Equal);
        let below = match &entry {
            Some(entry) if options.recursive && entry.directory => {
                self.list(&entry.path, options).await?.entries
            }
            _ => stream::empty().boxed(),
        };
        let unlisted = entry.filter(|_| order == Ordering::Greater);
        Ok(stream::iter(unlisted.map(Ok)).chain(below).boxed())
    }

    pub(super) async fn sum_traversed(&self, folder: &Path) -> Result<Summary> {
        let mut children = self.list_traversed(folder, ListOptions::default());
        let mut sum = Summary::default();
        while let Some(child) = children.try_next().await? {
            sum.directories += u64::from(child.directory);
            if self.view_or_traverse(&child.path).is_ok() {
                let below = self.summary(&child.path).await?;
                sum.files += below.files;
                sum.directories += below.directories;
                sum.bytes = sum.bytes.saturating_add(below.bytes);
            }
        }
        Ok(sum)
    }
}
