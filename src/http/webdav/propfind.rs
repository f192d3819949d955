//! PROPFIND, streamed from one listing.

use axum::{body::Body, response::Response};
use futures_util::{
    StreamExt, TryStreamExt,
    stream::{self, BoxStream},
};

use super::{errors::finite_depth, multistatus, selection::PropSelection};
use crate::{
    Entry, Error, ListOptions, Listing, Result,
    auth::redact,
    http::common::{BasePath, Depth, FileRequest, HttpResult, percent_encode, streamed_body},
    memory::{self, LISTING_BYTES},
};

const BUFFER_BYTES: usize = 64 * 1024;
/// A whole tree is answered from memory, so that one that is too large can still be refused.
const MAX_TREE_ENTRIES: usize = 10_000;
const MAX_TREE_BYTES: usize = 8 << 20;

pub(crate) async fn propfind(req: FileRequest, body: Body) -> HttpResult {
    let depth = req.depth()?.unwrap_or(Depth::Infinity);
    let mut selection = PropSelection::receive(&req, body).await?;
    selection.load_sources(&req).await?;
    req.check_conditions().await?;
    let listing = if depth == Depth::Zero {
        Listing { folder: req.files.stat(&req.path).await?, entries: stream::empty().boxed() }
    } else {
        let options = ListOptions { recursive: depth == Depth::Infinity, ..ListOptions::default() };
        req.files.list(&req.path, options).await?
    };
    let writer = MultistatusWriter::new(listing, selection, req.base);
    Ok(if depth == Depth::Infinity { whole_tree(writer).await? } else { streamed(writer).await? })
}

/// A fault in the first buffer is an error status. A later one aborts the connection with the XML
/// still open: a client would take a shortened listing for deletions.
async fn streamed(mut writer: MultistatusWriter) -> Result<Response> {
    let first = writer.next_buffer().await?;
    if writer.complete {
        return Ok(multistatus::respond(first));
    }
    let path = redact(&writer.folder_href).into_owned();
    let rest = stream::try_unfold(writer, |mut writer| async move {
        Ok(if writer.complete { None } else { Some((writer.next_buffer().await?, writer)) })
    });
    let log = move |error: &Error| tracing::error!(path, %error, "a listing broke off");
    Ok(multistatus::respond(streamed_body(first, rest, log)))
}

async fn whole_tree(mut writer: MultistatusWriter) -> Result<Response> {
    let mut document = String::new();
    while !writer.complete {
        if !document.is_empty() {
            memory::grow_to(LISTING_BYTES + document.len() / 2 * 3)?;
        }
        document += &writer.next_buffer().await?;
        if writer.listed > MAX_TREE_ENTRIES || document.len() > MAX_TREE_BYTES {
            let message = format!(
                "Depth: infinity, the default, is served up to {MAX_TREE_ENTRIES} entries and \
                 {MAX_TREE_BYTES} bytes; send Depth: 1"
            );
            return Ok(finite_depth(&message));
        }
    }
    Ok(multistatus::respond(document))
}

/// A multistatus document, written buffer by buffer.
struct MultistatusWriter {
    entries: BoxStream<'static, Result<Entry>>,
    selection: PropSelection,
    base: BasePath,
    folder_href: String,
    folder_depth: usize,
    /// What is written and not yet handed out.
    buffer: String,
    listed: usize,
    complete: bool,
}

impl MultistatusWriter {
    fn new(Listing { folder, entries }: Listing, selection: PropSelection, base: BasePath) -> Self {
        let folder_href = base.href(&folder.path, folder.directory);
        let mut buffer = multistatus::start();
        selection.push(&mut buffer, &folder_href, &folder, &base);
        let folder_depth = folder.path.depth();
        Self {
            entries,
            selection,
            base,
            folder_href,
            folder_depth,
            buffer,
            listed: 0,
            complete: false,
        }
    }

    async fn next_buffer(&mut self) -> Result<String> {
        if self.buffer.is_empty() {
            self.buffer.reserve(BUFFER_BYTES + BUFFER_BYTES / 8);
        }
        let mut href = String::new();
        while self.buffer.len() < BUFFER_BYTES {
            let Some(entry) = self.entries.try_next().await? else {
                self.buffer.push_str(multistatus::END);
                self.complete = true;
                break;
            };
            href.clone_from(&self.folder_href);
            for name in entry.path.names().skip(self.folder_depth) {
                href.extend(percent_encode(name));
                href.push('/');
            }
            if !entry.directory {
                href.pop();
            }
            self.selection.push(&mut self.buffer, &href, &entry, &self.base);
            self.listed += 1;
        }
        Ok(std::mem::take(&mut self.buffer))
    }
}

#[cfg(test)]
mod tests {
    use axum::http::StatusCode;

    use super::*;
    use crate::{ErrorKind, Path};

    /// A folder of `count` entries, whose listing then fails if there is a `fault`.
    fn writer(count: usize, fault: Option<Error>) -> MultistatusWriter {
        let entries =
            (0..count).map(|n| Ok(Entry::bare_folder(Path::root().join(&n.to_string())?)));
        let entries = stream::iter(entries.chain(fault.map(Err))).boxed();
        let listing = Listing { folder: Entry::bare_folder(Path::root()), entries };
        MultistatusWriter::new(listing, PropSelection::Only(Vec::new()), BasePath::default())
    }

    #[tokio::test]
    async fn an_early_fault_is_an_error_status() {
        let error = streamed(writer(3, Some(Error::unavailable("down")))).await.unwrap_err();
        assert_eq!(error.kind(), ErrorKind::Unavailable);
    }

    #[tokio::test]
    async fn a_late_fault_ends_the_body_in_an_error_and_leaves_the_xml_open() {
        let response = streamed(writer(2000, Some(Error::unavailable("down")))).await.unwrap();
        let mut buffers: Vec<_> = response.into_body().into_data_stream().collect().await;
        assert!(buffers.pop().unwrap().is_err());
        assert!(buffers.len() > 1);
        for buffer in buffers {
            assert!(!str::from_utf8(&buffer.unwrap()).unwrap().contains("</D:multistatus>"));
        }
    }

    #[tokio::test]
    async fn an_endless_listing_starts_at_once_in_bounded_pieces() {
        let mut body =
            streamed(writer(usize::MAX, None)).await.unwrap().into_body().into_data_stream();
        for _ in 0..3 {
            let buffer = body.next().await.unwrap().unwrap();
            assert!((BUFFER_BYTES..2 * BUFFER_BYTES).contains(&buffer.len()));
        }
    }

    #[tokio::test]
    async fn a_tree_is_served_up_to_its_bound() {
        let status = async |count| whole_tree(writer(count, None)).await.unwrap().status();
        assert_eq!(status(MAX_TREE_ENTRIES).await, StatusCode::MULTI_STATUS);
        assert_eq!(status(MAX_TREE_ENTRIES + 1).await, StatusCode::FORBIDDEN);
        assert_eq!(status(usize::MAX).await, StatusCode::FORBIDDEN);
    }
}
