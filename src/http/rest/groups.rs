//! `/-/groups`.

use axum::{body::Body, http::Method};
use serde::Deserialize;
use serde_json::json;

use super::{documents, json};
use crate::{
    auth::{GrantTable, grant_list},
    http::common::{FileRequest, HttpResult},
};

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct GroupBody {
    grants: Option<GrantTable>,
}

pub(crate) async fn list(req: &FileRequest) -> HttpResult {
    Ok(json::document(&json!({ "groups": req.accounts().groups().await? })))
}

pub(crate) async fn get(req: FileRequest, _: Body) -> HttpResult {
    Ok(json::document(&req.accounts().group(req.path.name()).await?))
}

pub(crate) async fn change(req: FileRequest, body: Body) -> HttpResult {
    let GroupBody { grants } = documents::read(&req, body, "group").await?;
    let creates = req.parts.method == Method::PUT;
    let grants = grants.as_ref().map(grant_list).transpose()?.or(creates.then(Vec::new));
    let is_new = req.accounts().change_group(req.path.name(), grants, creates).await?;
    Ok(documents::written(is_new && creates))
}

pub(crate) async fn delete(req: FileRequest, _: Body) -> HttpResult {
    req.query.refuse_unknown()?;
    req.accounts().delete_group(req.path.name()).await?;
    Ok(documents::written(false))
}
