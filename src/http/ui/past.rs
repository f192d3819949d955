//! A folder as it was at a time, or as it lies in the trash.

use std::time::SystemTime;

use askama::Template;
use axum::response::Response;
use futures_util::{StreamExt, TryStreamExt, future::ready};

use super::{
    actions::Actions,
    display::{FileKind, Icon, TimeTag, UserText, size},
    layout::{Layout, name_of},
    order::{PAGE_ENTRIES, strip_and_budget},
};
use crate::{
    Entry, ListOptions, Listing, OpenOptions,
    api::time::rfc3339,
    http::{
        common::{FileRequest, Problem, percent_encode},
        rest::{allow_only, cursor, resumed},
    },
};

#[derive(Template)]
#[template(path = "past.html")]
struct PastPage<'a> {
    layout: Layout,
    req: &'a FileRequest,
    href: String,
    actions: Actions,
    folder: Entry,
    state: OpenOptions,
    /// The option that asks for this state.
    query: String,
    entries: Vec<Entry>,
    next: Option<String>,
}

/// The name and the value of the option that asks for a state, unless it is the present one.
pub(super) fn option_for(state: &OpenOptions) -> Option<(&'static str, String)> {
    let time = state.at.map(|time| ("at", rfc3339(time).to_string()));
    time.or_else(|| Some(("version", state.version.clone()?)))
}

/// `None` if the path was a file's.
pub(super) async fn page(req: &FileRequest) -> Result<Option<Response>, Problem> {
    allow_only(req, "a page of the past", &["at", "version", "preview", "after"])?;
    let state = req.state()?;
    let options = ListOptions { at: state.at, version: state.version.clone(), ..resumed(req)? };
    let Listing { folder, entries } = req.files.list(&req.path, options).await?;
    if !folder.directory {
        return Ok(None);
    }
    let lighten = |entry| ready(strip_and_budget(entry, PAGE_ENTRIES));
    let mut entries: Vec<_> =
        entries.take(PAGE_ENTRIES + 1).and_then(lighten).try_collect().await?;
    let next =
        entries.get(PAGE_ENTRIES).map(|_| cursor(&req.path, &entries[PAGE_ENTRIES - 1].path));
    entries.truncate(PAGE_ENTRIES);
    entries.sort_by_key(|entry| !entry.directory);

    let query =
        option_for(&state).map(|(name, value)| format!("{name}={}", percent_encode(&value)));
    let query = query.unwrap_or_default();
    let above = if state.at.is_some() { format!("?{query}") } else { "?deleted".to_owned() };
    let layout = Layout::below(req, req.path.depth(), &above, name_of(req, &req.path));
    let (href, actions) = (req.base.href(&req.path, true), Actions::on(req, &req.path, true));
    let page = PastPage { layout, req, href, actions, folder, state, query, entries, next };
    page.layout.respond(&page).map(Some)
}

impl PastPage<'_> {
    fn rewind_href(&self, time: &SystemTime) -> String {
        format!("{}?rewind={}&dry_run{}", self.href, rfc3339(*time), self.layout.seen(None))
    }
}
