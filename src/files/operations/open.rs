//! Pinning one version of a file.

use std::sync::Arc;

use bytes::Bytes;
use futures_util::{StreamExt, stream};

use crate::{
    Error, File, OpenOptions, Path, Result,
    files::{
        Core,
        format::{Held, Node},
        resolve::Site,
    },
};

impl Core {
    pub(super) async fn open(self: &Arc<Self>, path: &Path, options: OpenOptions) -> Result<File> {
        let (site, node, inline) = self.find_with_inline(path, options.version.as_deref()).await?;
        let (core, body, named) = (self.clone(), node.body.clone(), path.clone());
        Ok(File {
            entry: site.entry(node, self.now()),
            content: Arc::new(move |range| match &body {
                _ if range.is_empty() => stream::empty().boxed(),
                Some(body) if inline.is_empty() => core.read_content(body, range, named.clone()),
                _ => stream::iter([Ok(inline.slice(range.start as usize..range.end as usize))])
                    .boxed(),
            }),
        })
    }

    /// A node, present or past, with its content if that is inline.
    pub(super) async fn find_with_inline(
        &self,
        path: &Path,
        version: Option<&str>,
    ) -> Result<(Site, Node, Bytes)> {
        let mut missed = None;
        loop {
            let (site, node) = match version {
                Some(version) => Box::pin(self.find_version(path, version)).await?,
                None => self.find(path).await?,
            };
            let Held::Inline(inline) = node.held() else { return Ok((site, node, Bytes::new())) };
            match self.read_inline(site.folder.id, inline, path).await? {
                Some(data) if data.len() as u64 == node.size() => return Ok((site, node, data)),
                // The file was replaced between the two reads.
                None if missed.replace(inline) != Some(inline) => {}
                _ => {
                    return Err(Error::corrupt(format!(
                        "{path} cannot be read: its content is lost"
                    )));
                }
            }
        }
    }
}
