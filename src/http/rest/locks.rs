//! `/-/locks`.

use serde_json::json;

use super::json::{self, JsonTime};
use crate::{
    Path,
    api::Lock,
    auth::name_in,
    http::common::{FileRequest, HttpResult, Problem},
};

const MAX_LISTED: usize = 1000;

pub(crate) async fn list(req: &FileRequest) -> HttpResult {
    let (locks, more) = matching(req).await?;
    let describe = |lock: &Lock| {
        json!({
            "token": lock.token.urn().to_string(),
            "path": lock.root,
            "directory": lock.root_is_directory,
            "user": lock.user.as_deref().map(name_in),
            "shared": lock.shared,
            "deep": lock.deep,
            "expires": JsonTime(lock.expires),
        })
    };
    Ok(json::document(
        &json!({ "locks": Vec::from_iter(locks.iter().map(describe)), "more": more }),
    ))
}

/// Those that the query asks for, and whether there are more.
pub(crate) async fn matching(req: &FileRequest) -> Result<(Vec<Lock>, bool), Problem> {
    let top: Path = req.query.value("path")?.unwrap_or("/").parse()?;
    let user = req.query.value("user")?.filter(|name| !name.is_empty());
    let is_wanted = |lock: &Lock| user.is_none() || lock.user.as_deref().map(name_in) == user;
    let mut locks = req.files.locks(&top, &is_wanted, MAX_LISTED + 1).await?;
    let more = locks.len() > MAX_LISTED;
    locks.truncate(MAX_LISTED);
    Ok((locks, more))
}
