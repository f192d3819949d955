//! All that was deleted or replaced below a folder.

use askama::Template;
use futures_util::{StreamExt, TryStreamExt, future::ready};

use super::{
    actions::Actions,
    display::{Author, FileKind, Icon, TimeTag, UserText, size},
    layout::Layout,
    order::{PAGE_ENTRIES, strip_and_budget},
};
use crate::{
    ListOptions, Path, Reason, Version,
    http::{
        common::{Accents, FileRequest, HttpResult, percent_encode, search_trash},
        rest::{resumed, trash_cursor},
    },
};

#[derive(Template)]
#[template(path = "trash.html")]
struct TrashPage<'a> {
    layout: Layout,
    req: &'a FileRequest,
    href: String,
    actions: Actions,
    /// What was searched for.
    find: Option<&'a str>,
    versions: Vec<Version>,
    next: Option<String>,
}

pub(super) async fn page(req: &FileRequest) -> HttpResult {
    let find = req.query.value("find")?.map(str::trim).filter(|text| !text.is_empty());
    let (versions, next) = match find {
        Some(text) => {
            let wanted = (text, Accents::Ignored);
            let found =
                search_trash(&*req.files, &req.path, wanted, resumed(req)?, PAGE_ENTRIES).await?;
            (found.entries, found.next)
        }
        None => {
            let deleted = req
                .files
                .deleted(&req.path, ListOptions { recursive: true, ..resumed(req)? })
                .await?;
            let lighten = |version: Version| {
                ready(
                    strip_and_budget(version.entry, PAGE_ENTRIES)
                        .map(|entry| Version { entry, ..version }),
                )
            };
            let mut versions: Vec<_> =
                deleted.take(PAGE_ENTRIES + 1).and_then(lighten).try_collect().await?;
            let more = versions.len() > PAGE_ENTRIES;
            versions.truncate(PAGE_ENTRIES);
            let last = versions.last().filter(|_| more).cloned();
            (versions, last)
        }
    };
    let href = req.base.href(&req.path, true);
    let search = find.map(|text| format!("&find={}", percent_encode(text))).unwrap_or_default();
    let next =
        next.map(|last| format!("{href}?deleted{search}&after={}", trash_cursor(&req.path, &last)));
    let layout = Layout::below(req, req.path.depth() + 1, "", "Trash");
    let page = TrashPage {
        layout,
        req,
        href,
        actions: Actions::on(req, &req.path, true),
        find,
        versions,
        next,
    };
    page.layout.respond(&page)
}

impl TrashPage<'_> {
    fn about(&self, Version { entry, .. }: &Version) -> (String, Actions) {
        (
            self.req.base.href(&entry.path, false),
            Actions::on(self.req, &entry.path, entry.directory),
        )
    }

    /// The folder that it was in, unless that is this page's.
    fn place(&self, version: &Version) -> Option<Path> {
        version.entry.path.parent().filter(|folder| *folder != self.req.path)
    }

    /// What was deleted must not replace a later file of its name unseen.
    fn seen(&self, version: &Version) -> String {
        self.layout.seen((version.reason == Reason::Deleted).then_some(""))
    }
}
