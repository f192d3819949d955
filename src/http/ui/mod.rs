//! The pages that a browser gets. They are rendered here; their script acts through REST and tus.

pub(crate) mod accounts;
mod actions;
mod assets;
mod display;
mod error_pages;
pub(crate) mod events;
mod folder;
pub(crate) mod forms;
pub(crate) mod hooks;
mod index;
mod layout;
pub(crate) mod links;
mod markdown;
mod order;
mod past;
mod preview;
pub(crate) mod rewinds;
mod rules;
mod search;
mod space;
mod text;
mod thumbnails;
mod timeline;
mod trash;
mod treemap;
mod versions;
mod view;

use axum::{
    http::{Method, header, request::Parts},
    response::Response,
};

use self::rules::RulesNote;
pub(crate) use self::{
    assets::asset,
    error_pages::{SignIn, failure_page},
    layout::Viewer,
};
use crate::http::{
    common::{FileRequest, Problem},
    rest,
};

/// Whether `Accept` names HTML, in a request that a link or a form can make.
pub(crate) fn wants_page(request: &Parts) -> bool {
    let lines = request.headers.get_all(header::ACCEPT).iter().flat_map(|line| line.to_str());
    let is_html = |range: &str| {
        let mut parts = range.split(';').map(str::trim);
        parts.next().is_some_and(|name| name.eq_ignore_ascii_case("text/html"))
            && !parts.any(|part| part.strip_prefix("q=").is_some_and(|q| q.parse() == Ok(0.0)))
    };
    matches!(request.method, Method::GET | Method::HEAD | Method::POST)
        && lines.flat_map(|line| line.split(',')).any(is_html)
}

/// Whether a GET or a HEAD asks for a page or a thumbnail.
pub(crate) fn is_asked_for(req: &FileRequest) -> Result<bool, Problem> {
    Ok(req.query.value("thumbnail")?.is_some()
        || req.query.flag("preview")?
        || req.query.flag("space")?
        || req.query.flag("timeline")?
        || req.query.flag("activity")?
        || wants_page(&req.parts) && !wants_data(req)?)
}

/// Views that have no page.
fn wants_data(FileRequest { query, .. }: &FileRequest) -> Result<bool, Problem> {
    let mut switches = ["stat", "summary", "rules", "zip", "recursive"].into_iter();
    let valued = query.value("version")?.or(query.value("limit")?).is_some()
        || query.value("find")?.and(query.value("recursive")?).is_some();
    switches.try_fold(valued, |any, name| Ok(any || query.flag(name)?))
}

/// `None` for a file, which a browser gets as it is.
pub(crate) async fn get(req: &mut FileRequest) -> Result<Option<Response>, Problem> {
    if let Some(etag) = req.query.value("thumbnail")? {
        rest::allow_only(req, "a thumbnail", &["thumbnail"])?;
        return thumbnails::respond(req, etag).await.map(Some);
    }
    let rules = RulesNote::load(req).await?;
    if req.query.flag("space")? {
        rest::allow_only(req, "the page of the space", &["space"])?;
        space::page(req, rules).await.map(Some)
    } else if req.query.flag("timeline")? {
        rest::allow_only(req, "the timeline", &["timeline"])?;
        timeline::page(req).await.map(Some)
    } else if req.query.flag("activity")? {
        rest::allow_only(req, "the activity", &["activity", "after"])?;
        events::activity(req).await.map(Some)
    } else if req.query.flag("preview")? {
        rest::allow_only(
            req,
            "a preview",
            &["preview", "charset", "source", "version", "at", "after"],
        )?;
        preview::page(req).await.map(Some)
    } else if req.query.flag("versions")? {
        rest::allow_only(req, "the page of versions", &["versions"])?;
        versions::page(req).await.map(Some)
    } else if req.query.flag("deleted")? {
        rest::allow_only(req, "the page of the trash", &["deleted", "after", "find"])?;
        trash::page(req).await.map(Some)
    } else if req.query.value("at")?.is_some() {
        past::page(req).await
    } else if index::is_wanted(&req.parts) && req.query.value("find")?.is_none() {
        rest::allow_only(req, "an index", &["added"])?;
        index::page(req).await
    } else if is_bare_file_link(req) {
        rest::allow_only(req, "a preview", &[])?;
        preview::page(req).await.map(Some)
    } else {
        folder::page(req, rules).await
    }
}

/// A link to a file has its page at the link's own URL, and its bytes below that, by its name.
fn is_bare_file_link(req: &FileRequest) -> bool {
    let last = req.parts.uri.path().trim_end_matches('/').rsplit('/').next();
    req.caller.linked_file().is_some() && last == Some(req.base.path().name())
}
