//! Making, listing and revoking links, and shares with colleagues.

use axum::{body::Body, http::StatusCode};
use futures_util::{StreamExt, TryStreamExt, stream};
use serde::Deserialize;
use serde_json::{Value, json};
use uuid::Uuid;

use super::{
    documents::{self, Secret, expiry, time},
    json,
};
use crate::{
    Conditions, Path, Tags,
    api::{Recipient, Share, ShareAccess, ShareFault},
    auth::{Password, Rights, new_link},
    http::common::{FileRequest, HttpResult, Problem, tags},
};

const LOOKUPS_AT_ONCE: usize = 16;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct ShareBody {
    path: String,
    /// The one that the entry must have.
    etag: Option<String>,
    access: Option<ShareAccess>,
    expires: Option<String>,
    password: Option<Secret>,
    user: Option<String>,
    group: Option<String>,
}

pub(crate) async fn create(req: FileRequest, body: Body) -> HttpResult {
    let fields: ShareBody = documents::read(&req, body, "link").await?;
    let expires = fields.expires.as_deref().map(expiry).transpose()?;
    let recipient = match (fields.user, fields.group) {
        (Some(_), Some(_)) => return Err(Problem::bad_request("name a user or a group, not both")),
        (Some(name), None) => Some(Recipient::User { name, id: Uuid::nil() }),
        (None, group) => group.map(Recipient::Group),
    };
    let password = match fields.password {
        Some(Secret(plain)) => Some(Password::hash(&plain).await?.as_str().to_owned()),
        None => None,
    };
    let (secret, id) = new_link();
    let (path, access) = (fields.path.parse()?, fields.access.unwrap_or_default());
    if let Some(etag) = &fields.etag {
        let if_match = Some(Tags::OneOf(Vec::from_iter(tags::unquote(etag).map(str::to_owned))));
        req.files.check(&path, Conditions { if_match, ..Conditions::default() }).await?;
    }
    let share = Share { id, path, access, expires, password, recipient, ..Share::default() };
    let share = req.files.create_share(share, <_>::default()).await?;
    let mut answer = describe(&share, None);
    answer["url"] = match share.recipient {
        Some(_) => req.base.href(&share.path, share.directory),
        None => format!("{}-/s/{secret}", req.base.root_href()),
    }
    .into();
    Ok(documents::created(&answer))
}

pub(crate) async fn list(req: &FileRequest) -> HttpResult {
    let shares = with_faults(req).await?;
    let shares: Vec<_> = shares.iter().map(|(share, fault)| describe(share, *fault)).collect();
    Ok(json::document(&json!({ "shares": shares })))
}

/// Those that the query asks for, each with why it does not work.
pub(crate) async fn with_faults(
    req: &FileRequest,
) -> Result<Vec<(Share, Option<ShareFault>)>, Problem> {
    let top: Path = req.query.value("path")?.unwrap_or("/").parse()?;
    let creator = req.query.value("user")?.filter(|name| !name.is_empty());
    let received = req.query.flag("received")?;
    let mut shares = req.files.shares().await?;
    shares.retain(|share| {
        let is_managed =
            req.caller.made(share) || req.caller.rights(&share.path).include(Rights::ADMIN);
        share.path.starts_with(&top)
            && (creator.is_none() || share.creator.as_deref() == creator)
            && if received { req.caller.receives(share) } else { is_managed }
    });
    let judged = stream::iter(shares).map(|share| async move {
        req.files.share_fault(&share).await.map(|fault| (share, fault))
    });
    Ok(judged.buffered(LOOKUPS_AT_ONCE).try_collect().await?)
}

pub(crate) async fn revoke(req: FileRequest, _: Body) -> HttpResult {
    req.query.refuse_unknown()?;
    let id = req.path.name().parse().map_err(|_| {
        Problem::new(StatusCode::NOT_FOUND, "that is no link's id; GET /-/shares lists them")
    })?;
    req.files.revoke_share(id, <_>::default()).await?;
    Ok(documents::written(false))
}

fn describe(share: &Share, fault: Option<ShareFault>) -> Value {
    let mut link = json!({
        "id": share.id,
        "path": share.path,
        "directory": share.directory,
        "access": share.access,
        "creator": share.creator,
        "created": time(share.created),
        "expires": share.expires.map(time),
        "has_password": share.password.is_some(),
        "fault": fault,
    });
    match &share.recipient {
        Some(Recipient::User { name, .. }) => link["user"] = name.as_str().into(),
        Some(Recipient::Group(name)) => link["group"] = name.as_str().into(),
        None => {}
    }
    if share.is_damaged() {
        link["damaged"] = true.into();
    }
    link
}
