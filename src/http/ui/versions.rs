//! A file's versions, and those of the unrelated files that had its name.

use askama::Template;

use super::{
    actions::Actions,
    display::{Author, FileKind, Icon, TimeTag, UserText, size},
    layout::Layout,
};
use crate::{
    Entry, Version,
    http::common::{FileRequest, HttpResult},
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
    predecessors: Vec<Version>,
}

pub(super) async fn page(req: &FileRequest) -> HttpResult {
    let FileRequest { files, path, .. } = req;
    let (predecessors, versions) =
        files.history(path).await?.into_iter().partition(|it| it.is_predecessor);
    let page = VersionsPage {
        layout: Layout::below(req, path.depth(), "", path.name()),
        href: req.base.href(path, false),
        actions: Actions::on(req, path, false),
        present: req.find(path).await?,
        versions,
        predecessors,
    };
    page.layout.respond(&page)
}

impl VersionsPage {
    fn seen(&self) -> String {
        self.layout.seen(Some(&self.present.as_ref().map(Entry::identity_tag).unwrap_or_default()))
    }
}
