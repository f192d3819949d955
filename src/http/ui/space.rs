//! The page that shows where a folder's space goes.

use std::cmp::Reverse;

use askama::Template;
use futures_util::TryStreamExt;

use super::{
    actions::Actions,
    display::{FileKind, Icon, UserText, bytes, grouped},
    layout::{Layout, name_of},
    order::strip_and_budget,
    rules::RulesNote,
    treemap::{self, Tile},
};
use crate::{
    Entry, ListOptions, Listing,
    http::common::{FileRequest, HttpResult},
};

/// The largest entries are shown, and the rest together.
const SHOWN: usize = 30;

#[derive(Template)]
#[template(path = "space.html")]
struct SpacePage {
    layout: Layout,
    href: String,
    folder: Entry,
    actions: Actions,
    rules: RulesNote,
    /// The largest first. None is empty.
    parts: Vec<Part>,
}

/// An entry, or something else that takes space.
struct Part {
    name: String,
    icon: Icon,
    href: String,
    bytes: u64,
    history_bytes: u64,
}

impl Part {
    fn weight(&self) -> u64 {
        self.bytes.saturating_add(self.history_bytes)
    }

    fn of(req: &FileRequest, entry: &Entry) -> Self {
        let view = if entry.directory { "?space" } else { "?preview" };
        Self {
            name: entry.path.name().to_owned(),
            icon: FileKind::of(entry).icon(),
            href: req.base.href(&entry.path, entry.directory) + view,
            bytes: entry.total_size(),
            history_bytes: history_bytes(entry),
        }
    }
}

fn history_bytes(entry: &Entry) -> u64 {
    entry.tree.map_or(0, |tree| tree.history_bytes)
}

pub(super) async fn page(req: &FileRequest, rules: RulesNote) -> HttpResult {
    let Listing { folder, mut entries } = req.files.list(&req.path, ListOptions::default()).await?;
    folder.require_directory()?;
    let href = req.base.href(&req.path, true);
    let other = |name: &str, icon, href| Part {
        name: name.to_owned(),
        icon: Icon(icon),
        href,
        bytes: 0,
        history_bytes: 0,
    };
    let mut rest = other("Smaller items", "more", format!("{href}?sort=-size"));
    let mut past = other("Trash and earlier versions", "trash", format!("{href}?deleted"));
    past.history_bytes = history_bytes(&folder);
    let mut parts: Vec<Part> = Vec::new();
    while let Some(entry) = entries.try_next().await? {
        let part = Part::of(req, &strip_and_budget(entry, parts.len())?);
        past.history_bytes = past.history_bytes.saturating_sub(part.history_bytes);
        parts.insert(parts.partition_point(|it| it.weight() >= part.weight()), part);
        for small in parts.drain(SHOWN.min(parts.len())..) {
            rest.bytes = rest.bytes.saturating_add(small.bytes);
            rest.history_bytes = rest.history_bytes.saturating_add(small.history_bytes);
        }
    }
    parts.extend([rest, past]);
    parts.retain(|part| part.weight() > 0);
    parts.sort_by_key(|part| Reverse(part.weight()));
    let layout = Layout::below(req, req.path.depth(), "?space", name_of(req, &req.path));
    let page = SpacePage {
        layout,
        href,
        folder,
        actions: Actions::on(req, &req.path, true),
        rules,
        parts,
    };
    page.layout.respond(&page)
}

impl SpacePage {
    fn tiles(&self) -> impl Iterator<Item = (&Part, Tile)> {
        self.parts.iter().zip(treemap::tiles(&Vec::from_iter(self.parts.iter().map(Part::weight))))
    }

    fn summary(&self) -> Option<String> {
        let tree = self.folder.tree?;
        let plural = if tree.files == 1 { "" } else { "s" };
        let history = (tree.history_bytes > 0)
            .then(|| format!(", and {} of history", bytes(tree.history_bytes)));
        Some(format!(
            "{} in {} file{plural}{}",
            bytes(tree.bytes),
            grouped(tree.files),
            history.unwrap_or_default()
        ))
    }
}
