//! A request as its handler gets it.

use std::{sync::Arc, time::Duration};

use axum::{
    http::{HeaderMap, HeaderValue},
    response::Response,
};

use super::{
    errors::{access_denied, no_such_bucket},
    head::Head,
    key::bucket_path,
    signature::ChunkSigner,
    xml::owner_id,
};
use crate::{
    Conditions, Entry, ErrorKind, Patch, Path, Result,
    api::Service,
    auth::{Access, Caller},
    http::common::Problem,
};

pub(crate) struct S3Settings {
    /// Below it, a host's name begins with a bucket's.
    pub domain: Option<String>,
    pub upload_expiry: Duration,
}

pub(crate) struct S3Request {
    pub head: Head,
    /// The file system as this caller sees it.
    pub files: Arc<dyn Service>,
    pub caller: Arc<Caller>,
    pub access: Arc<Access>,
    pub settings: Arc<S3Settings>,
    pub is_signed: bool,
    pub chunk_signer: Option<ChunkSigner>,
}

impl S3Request {
    /// `None` if nothing is at `path`.
    pub(super) async fn find(&self, path: &Path) -> Result<Option<Entry>> {
        match self.files.stat(path).await {
            Err(error) if error.kind() == ErrorKind::NotFound => Ok(None),
            entry => entry.map(Some),
        }
    }

    pub(super) async fn bucket(&self) -> Result<Entry, Problem> {
        self.bucket_named(&self.head.bucket).await
    }

    pub(super) async fn bucket_named(&self, name: &str) -> Result<Entry, Problem> {
        let found = self.find(&bucket_path(name)?).await?;
        found.filter(|entry| entry.directory).ok_or_else(|| no_such_bucket(name))
    }

    /// Holds a bucket to the owner that `header` names, if that is given.
    pub(super) async fn require_owner(&self, bucket: &str, header: &str) -> Result<(), Problem> {
        let Some(expected) = self.head.header(header)? else { return Ok(()) };
        let owner = Box::pin(self.bucket_named(bucket)).await?.owner;
        (expected == owner_id(owner.as_deref()))
            .then_some(())
            .ok_or_else(|| access_denied("the bucket has another owner"))
    }

    /// Sets an attribute of this very entry, or with `None` removes it.
    pub(super) async fn set_attribute(
        &self,
        entry: &Entry,
        name: &str,
        value: Option<String>,
    ) -> Result<()> {
        let (conditions, attributes) = (Conditions::on(entry), [(name.to_owned(), value)].into());
        let patch = Patch { conditions, attributes, ..Patch::default() };
        self.files.update(&entry.path, patch).await.map(drop)
    }
}

/// Leaves out what no header can hold, and says whether it was set.
pub(super) fn set_header(headers: &mut HeaderMap, name: &str, value: &str) -> bool {
    let field = name.parse::<axum::http::HeaderName>().ok().zip(HeaderValue::try_from(value).ok());
    field.map(|(name, value)| headers.insert(name, value)).is_some()
}

pub(super) fn no_content() -> Response {
    let mut response = Response::default();
    *response.status_mut() = axum::http::StatusCode::NO_CONTENT;
    response
}
