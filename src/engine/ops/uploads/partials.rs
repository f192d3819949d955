//! The partial uploads that a final one joins.

use futures_util::{StreamExt, TryStreamExt, stream};
use uuid::Uuid;

use super::staged::{StagedUpload, location_of};
use crate::{
    Error, ErrorKind, Result,
    api::UploadKind,
    engine::{content::Source, ops::Ops},
};

const AT_ONCE: usize = 16;

/// Fails unless each is whole, and is `maker`'s.
pub(super) async fn sources(
    ops: &Ops,
    ids: &[Uuid],
    maker: &Option<String>,
) -> Result<Vec<Source>> {
    let read = async |id| {
        let at = location_of(id);
        let found = match StagedUpload::read(ops, &at).await {
            Err(error) if error.kind() == ErrorKind::NotFound => None,
            found => Some(found?),
        };
        let found =
            found.filter(|it| it.state.kind == UploadKind::Partial && it.state.maker == *maker);
        let found = found.ok_or_else(|| {
            Error::invalid(format!("{id} is no partial upload of yours, or it has expired"))
        })?;
        let is_whole = found.state.length == Some(found.offset());
        let content = found.inode.content.filter(|_| is_whole).ok_or_else(|| {
            Error::invalid(format!("the partial upload {id} is not whole yet; finish it first"))
        })?;
        Ok(Source { content, path: at.path })
    };
    stream::iter(ids.to_vec()).map(read).buffered(AT_ONCE).try_collect().await
}
