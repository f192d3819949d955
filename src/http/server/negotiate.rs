//! The routes on which a browser may get a page, where every other client gets REST.

use axum::body::Body;

use crate::http::{
    common::{FileRequest, HttpResult, Problem},
    rest, ui,
};

/// GET and HEAD of a file or a folder.
pub(super) async fn get(mut req: FileRequest, _: Body) -> HttpResult {
    // Boxed, so that a plain download does not pay for the size of a page's future.
    let page = if ui::is_asked_for(&req)? { Box::pin(ui::get(&mut req)).await? } else { None };
    let response = match page {
        Some(page) => page,
        None => rest::get(&req).await?,
    };
    req.check_after_read(response.headers()).await?;
    Ok(response)
}

/// POST to a file or a folder.
pub(super) async fn post(mut req: FileRequest, body: Body) -> HttpResult {
    req.query.refuse_unknown()?;
    ui::forms::require_as_seen(&mut req)?;
    let query = &req.query;
    let restores = query.value("restore")?.is_some();
    let rewinds = query.value("rewind")?.is_some();
    for (option, needed, is_given) in
        [("at", "zip", query.flag("zip")?), ("dry_run", "rewind", rewinds)]
    {
        if !is_given && query.value(option)?.is_some() {
            return Err(Problem::bad_request(format!("?{option} goes only with ?{needed}")));
        }
    }
    let is_rest = restores || rewinds || query.flag("append")? || query.flag("zip")?;
    let is_browser = ui::wants_page(&req.parts);
    match (query.flag("upload")?, query.flag("mkdir")?, is_rest) {
        (true, false, false) => ui::forms::upload(&req, body).await,
        (false, true, false) => ui::forms::mkdir(&req, body).await,
        (false, false, _) if restores && is_browser => ui::forms::restore(req, body).await,
        (false, false, _) if rewinds && is_browser => ui::forms::rewind(req, body).await,
        (false, false, _) => rest::post(req, body).await,
        _ => Err(Problem::bad_request("?upload and ?mkdir each go alone")),
    }
}

/// Each makes a handler that gives a browser the first, and any other client the second.
macro_rules! page_or_data {
    ($($name:ident: $page:path, $data:path;)*) => {$(
        pub(super) async fn $name(req: FileRequest, _: Body) -> HttpResult {
            if ui::wants_page(&req.parts) { $page(&req).await } else { $data(&req).await }
        }
    )*};
}

page_or_data! {
    job: ui::rewinds::page, rest::rewinds::status;
    shares: ui::links::page, rest::shares::list;
    locks: ui::accounts::locks, rest::locks::list;
    me: ui::accounts::me, rest::me::get;
    users: ui::accounts::users, rest::users::list;
    user: ui::accounts::user, rest::users::get;
    groups: ui::accounts::groups, rest::groups::list;
    hooks: ui::hooks::page, rest::hooks::list;
}

/// A browser follows the links to the exports too.
pub(super) async fn audit(req: FileRequest, _: Body) -> HttpResult {
    match ui::wants_page(&req.parts) && req.query.value("format")?.is_none() {
        true => ui::events::audit(&req).await,
        false => rest::audit::get(&req).await,
    }
}
