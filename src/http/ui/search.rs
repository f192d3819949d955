//! What a search shows: one stretch of it, after which the script asks for the next.

use super::{
    layout::name_of,
    order::{Order, PAGE_ENTRIES, Page, is_hidden},
    view::{self, ViewOptions},
};
use crate::{
    Entry, Path, Result,
    api::Tally,
    http::common::{Accents, FileRequest, search},
};

pub(super) async fn page(
    req: &FileRequest,
    view: ViewOptions,
    text: &str,
    after: Option<Path>,
) -> Result<Page> {
    let accents = Accents::Ignored;
    let found = search(&*req.files, &req.path, (text, accents), after, PAGE_ENTRIES).await?;
    // To type a hidden name whole, or from its dot on, is to ask for it.
    let wanted = accents.fold(text);
    let is_asked_for = |entry: &Entry| {
        let name = accents.fold(entry.path.name());
        name == wanted || wanted.starts_with('.') && name.starts_with(&wanted)
    };
    let is_shown = |entry: &Entry| view.hidden || !is_hidden(entry) || is_asked_for(entry);
    let (entries, hidden): (Vec<_>, _) = found.entries.into_iter().partition(is_shown);
    let folders = entries.iter().filter(|entry| entry.directory).count();
    let tally = Tally { folders, files: entries.len() - folders, hidden: hidden.len() };
    Ok(Page { entries, tally, order: Order::Stored { next: found.next } })
}

/// The name of the folder in which an entry was found, and the URL of its page that has the entry.
pub(super) fn place_of(req: &FileRequest, view: &ViewOptions, entry: &Entry) -> (String, String) {
    let parent = entry.path.parent().unwrap_or_default();
    let names = parent.names().skip(req.path.depth());
    let names: Vec<_> = [name_of(req, &req.path)].into_iter().chain(names).collect();
    let view = ViewOptions { hidden: view.hidden || is_hidden(entry), ..ViewOptions::default() };
    let query = view.query([view::showing(entry)]);
    (names.join(" / "), format!("{}{query}#found", req.base.href(&parent, true)))
}
