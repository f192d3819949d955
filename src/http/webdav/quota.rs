//! The properties by which a mount learns of its free space (RFC 4331).

use axum::http::header;

use super::xml::DAV;
use crate::{
    Entry, ErrorKind, Result,
    api::{PropertyName, QuotaUse},
    http::common::FileRequest,
};

pub(super) const AVAILABLE: &str = "quota-available-bytes";
pub(super) const USED: &str = "quota-used-bytes";

pub(super) fn is_quota_property(name: &PropertyName) -> bool {
    name.namespace == DAV && [AVAILABLE, USED].contains(&&*name.local)
}

/// What binds the folder of a request, which also tells what binds the folders in it.
#[derive(Clone, Copy)]
pub(super) struct Space {
    depth: usize,
    /// The free and the used bytes of the quota that has the least room.
    tightest: Option<(u64, u64)>,
}

impl Space {
    /// `None` for a client that is not to be told.
    pub async fn of(req: &FileRequest) -> Result<Option<Self>> {
        // Finder takes 90 seconds to mount a server that answers.
        let agent = req.parts.headers.get(header::USER_AGENT);
        if agent.is_some_and(|agent| agent.as_bytes().starts_with(b"WebDAVFS")) {
            return Ok(None);
        }
        let quotas = match req.files.rules_in_force(&req.path).await {
            Err(error) if error.kind() == ErrorKind::Denied => Vec::new(),
            rules => rules?.quotas,
        };
        let figures = |quota: &QuotaUse| Some((quota.free_bytes()?, quota.used.bytes));
        Ok(Some(Self {
            depth: req.path.depth(),
            tightest: quotas.iter().filter_map(figures).min(),
        }))
    }

    /// Both figures are of one quota, so that a client who adds them up gets its size.
    pub fn element(&self, name: &PropertyName, folder: &Entry) -> Option<String> {
        let bytes = folder.tree.filter(|_| folder.path.depth() <= self.depth + 1)?.bytes;
        let own = folder.rules.quota_bytes.map(|limit| (limit.saturating_sub(bytes), bytes));
        let tightest = self.tightest.into_iter().chain(own).min();
        let value = match &*name.local {
            AVAILABLE => tightest?.0,
            _ => tightest.map_or(bytes, |(_, used)| used),
        };
        Some(format!("<D:{0}>{value}</D:{0}>", name.local))
    }
}
