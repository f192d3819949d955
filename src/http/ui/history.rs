//! A file's versions, and a folder's trash.

use askama::Template;
use futures_util::{StreamExt, TryStreamExt, future::ready};

use super::{
    actions::Actions,
    display::{FileKind, Icon, TimeTag, UserText, size},
    layout::Layout,
    order::{PAGE_ENTRIES, strip_and_budget},
    view::position,
};
use crate::{
    Entry, ListOptions, Version,
    http::{
        common::{FileRequest, HttpResult},
        rest::cursor,
    },
};

#[derive(Template)]
#[template(path = "versions.html")]
struct VersionsPage {
    layout: Layout,
    href: String,
    actions: Actions,
    /// `None` if the name is deleted.
    present: Option<Entry>,
    versions: Vec<Version>,
}

pub(super) async fn versions(req: &FileRequest) -> HttpResult {
    let FileRequest { files, path, .. } = req;
    let versions = files.versions(path).await?;
    let present = req.find(path).await?;
    let page = VersionsPage {
        layout: Layout::below(req, path.depth(), "", path.name()),
        href: req.base.href(path, false),
        actions: Actions::on(req, path, false),
        present,
        versions,
    };
    page.layout.respond(&page)
}

impl VersionsPage {
    fn seen(&self) -> String {
        self.layout.seen(Some(&self.present.as_ref().map(Entry::identity_tag).unwrap_or_default()))
    }
}

#[derive(Template)]
#[template(path = "trash.html")]
struct TrashPage<'a> {
    layout: Layout,
    req: &'a FileRequest,
    href: String,
    versions: Vec<Version>,
    next: Option<String>,
}

pub(super) async fn trash(req: &FileRequest) -> HttpResult {
    let after = position(req, req.query.value("after")?.filter(|text| !text.is_empty()))?;
    let options = ListOptions { after, ..ListOptions::default() };
    let deleted = req.files.deleted(&req.path, options).await?;
    let lighten = |version: Version| {
        ready(
            strip_and_budget(version.entry, PAGE_ENTRIES).map(|entry| Version { entry, ..version }),
        )
    };
    let mut versions: Vec<_> =
        deleted.take(PAGE_ENTRIES + 1).and_then(lighten).try_collect().await?;
    let more = versions.len() > PAGE_ENTRIES;
    versions.truncate(PAGE_ENTRIES);
    let next = versions.last().filter(|_| more).map(|last| cursor(&req.path, &last.entry.path));
    let layout = Layout::below(req, req.path.depth() + 1, "", "Trash");
    let page = TrashPage { layout, req, href: req.base.href(&req.path, true), versions, next };
    page.layout.respond(&page)
}

impl TrashPage<'_> {
    fn about(&self, Entry { path, directory, .. }: &Entry) -> (String, Actions) {
        (self.req.base.href(path, false), Actions::on(self.req, path, *directory))
    }
}
