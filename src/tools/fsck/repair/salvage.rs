//! Giving what nothing refers to a name in /lost+found.
//!
//! The name follows from what was found, so a repair that runs twice adds nothing twice.

use bytes::Bytes;
use indicatif::ProgressBar;
use sha2::{Digest, Sha256};
use twox_hash::XxHash3_64;
use uuid::Uuid;

use super::{
    Repairer,
    edit::{Edit, now},
};
use crate::{
    Error, ErrorKind, Result,
    format::{
        Backref, Content, Header, Inline, Inode, Layout, Piece, ROOT, Reference, Stamp,
        chunk_checksum, encode, length,
    },
    store::{Chunk, Key, Section},
    tools::{
        common::record_header,
        fsck::{
            content::{chain, flaw_or_error, hash},
            finding::SeenAt,
        },
    },
};

const LOST_AND_FOUND: &str = "lost+found";

impl Repairer<'_> {
    pub(super) async fn quarantine(&self, at: &SeenAt, key: &Key) -> Result<bool> {
        let edit = self.edit_at(at, std::slice::from_ref(key)).await?;
        let Some(value) = edit.and_then(|edit| edit.row(key)) else { return Ok(false) };
        let name =
            format!("{}.{:?}.{:016x}", at.partition, key.section, XxHash3_64::oneshot(&value));
        let layout = match value.len() {
            0 => Layout::Empty,
            _ => Layout::Inline(Inline::new(Uuid::new_v4(), &value)),
        };
        let inode = file(&name.to_lowercase(), value.len() as u64, Sha256::digest(&value), layout);
        Ok(self.adopt(inode, value).await?.is_some())
    }

    pub(super) async fn adopt_directory(&self, edit: &mut Edit) -> Result<bool> {
        let name = edit.partition.to_string();
        let inode = Inode { id: edit.partition, prebuilt: true, ..new_inode(&name) };
        let Some(parent) = self.adopt(inode, Bytes::new()).await? else { return Ok(false) };
        edit.set_backref(parent, name);
        Ok(true)
    }

    /// Content that cannot be read whole is added too, for what can, with a SHA-256 of zeros.
    pub(super) async fn adopt_reference(&self, edit: &mut Edit, id: Uuid) -> Result<bool> {
        let reference = Reference { content: edit.partition, id };
        let Some(record) = &edit.header.record else { return Ok(false) };
        let sha256 = match chain(self.reader, reference).await {
            Ok((_, extents)) => hash(self.reader, &extents, &ProgressBar::hidden()).await,
            Err(failure) => Err(failure),
        };
        let layout = match record.pieces[..] {
            [Piece { chunk_bytes, is_join: false, .. }] => {
                Layout::Extent { reference, chunk_bytes }
            }
            _ => Layout::Appended { reference },
        };
        let sha256 = flaw_or_error(sha256)?.map(Sha256::finalize).unwrap_or_default();
        let inode = file(&id.to_string(), length(&record.pieces), sha256, layout);
        Ok(self.adopt(inode, Bytes::new()).await?.is_some())
    }

    /// Copies the readable chunks to a new extent, since this one's record may be erased for good.
    pub(super) async fn adopt_extent(&self, old: Uuid, chunks: u32) -> Result<bool> {
        let (store, id) = (&self.reader.store, Uuid::new_v4());
        let chunk_bytes = store.tuning().chunk_bytes;
        let (mut hash, mut len) = (Sha256::new(), 0);
        if self.lost_and_found().await?.is_none() {
            return Ok(false);
        }
        for index in 0..chunks {
            let Ok(data) = self.reader.chunk(old, index).await? else { continue };
            hash.update(&data);
            len = u64::from(index) * u64::from(chunk_bytes) + data.len() as u64;
            let chunk = Chunk { checksum: chunk_checksum(id, index, &data), data };
            store.put_chunk(id, index, &chunk).await?;
        }
        if len > 0 {
            store.finish_extent(id, chunks).await?;
            let header = record_header(Piece::extent(id, len, chunk_bytes), &hash);
            store.seed(id, encode(&header)).await?;
            let layout = Layout::Extent { reference: Reference::first(id), chunk_bytes };
            let inode = file(&id.to_string(), len, hash.finalize(), layout);
            if self.adopt(inode, Bytes::new()).await?.is_none() {
                return Ok(false);
            }
        }
        store.erase_extent(old, chunks).await.map(|()| true)
    }

    /// Returns the id of /lost+found, if the inode is now in it.
    async fn adopt(&self, inode: Inode, inline: Bytes) -> Result<Option<Uuid>> {
        let Some(folder) = self.lost_and_found().await? else { return Ok(None) };
        let keys = [Section::Entries.key(&inode.name)];
        let identity =
            |inode: &Inode| inode.content.as_ref().map(|content| content.sha256).ok_or(inode.id);
        let adopted = self.edit_latest(folder, &keys, |edit| {
            if edit.row(&keys[0]).is_some() {
                return edit
                    .inode(&inode.name)
                    .filter(|it| identity(it) == identity(&inode))
                    .map(|_| folder);
            }
            let directory = &mut edit.header.directory;
            directory.seal.is_none().then_some(())?;
            directory.backref.get_or_insert(Backref {
                parent: ROOT,
                name: LOST_AND_FOUND.into(),
                epoch: 0,
            });
            if let Some(Content { layout: Layout::Inline(row), .. }) = &inode.content {
                directory.inline_bytes += u64::from(row.len);
                edit.put(row.key(), inline.clone());
            }
            edit.set_inode(&inode.name, Some(inode.clone()));
            Some(folder)
        });
        adopted.await
    }

    async fn lost_and_found(&self) -> Result<Option<Uuid>> {
        let keys = [Section::Entries.key(LOST_AND_FOUND)];
        let inode = self.edit_latest(ROOT, &keys, |edit| {
            if edit.row(&keys[0]).is_some() {
                return edit.inode(LOST_AND_FOUND);
            }
            let inode = new_inode(LOST_AND_FOUND);
            edit.set_inode(LOST_AND_FOUND, Some(inode.clone()));
            Some(inode)
        });
        let Some(inode) = inode.await? else { return Ok(None) };
        if !inode.is_directory() {
            let message = format!("/{LOST_AND_FOUND} is a file; move it away, and repair again");
            return Err(Error::new(ErrorKind::Conflict, message));
        }
        self.reader.store.seed(inode.id, encode(&Header::default())).await?;
        Ok(Some(inode.id))
    }
}

fn new_inode(name: &str) -> Inode {
    let (id, etag, name) = (Uuid::new_v4(), fastrand::u64(..), name.to_owned());
    let (changed, now, report) = (now(), now().cast_signed(), Some(Box::default()));
    let since = Stamp { time: changed, era: 0 };
    Inode {
        id,
        name,
        etag,
        created: now,
        modified: now,
        changed,
        report,
        since,
        ..Inode::default()
    }
}

fn file(name: &str, size: u64, sha256: impl Into<[u8; 32]>, layout: Layout) -> Inode {
    Inode {
        content: Some(Content::bare(size, sha256.into(), layout)),
        report: None,
        ..new_inode(name)
    }
}
