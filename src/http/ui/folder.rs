//! A folder's page, and that of a search below it.

use askama::Template;
use axum::{http::StatusCode, response::Response};

use super::{
    actions::{Actions, folder_etag},
    display::{FileKind, Icon, TimeTag, UserText, counted, grouped, size},
    index,
    layout::{Layout, name_of},
    order::{self, Order, PAGE_ENTRIES, Page},
    rules::RulesNote,
    search, thumbnails,
    view::{self, Place, ViewOptions},
};
use crate::{
    Entry,
    api::{
        Column, Sort, SortedListing, Tally,
        limits::{MAX_SORTED_ENTRIES, MAX_SORTED_NAME_BYTES},
    },
    http::{
        common::{FileRequest, Problem, percent_encode},
        rest::{allow_only, cursor},
    },
};

const PAGE_OPTIONS: [&str; 8] =
    ["find", "after", "view", "hidden", "sort", "added", "page", "show"];

#[derive(Template)]
#[template(path = "folder.html")]
struct FolderPage<'a> {
    layout: Layout,
    req: &'a FileRequest,
    href: String,
    etag: Option<String>,
    actions: Actions,
    view: ViewOptions,
    place: Place,
    /// What was searched for.
    find: Option<&'a str>,
    page: Page,
    grid: bool,
    notice: Option<String>,
    rules: RulesNote,
}

struct ListItem<'a> {
    entry: &'a Entry,
    kind: FileKind,
    actions: Actions,
    href: String,
    /// Where its name leads.
    opens: String,
    thumbnail: Option<String>,
}

/// The attributes in which a row tells the script of its entry.
#[derive(Template)]
#[template(path = "row_data.html")]
struct RowData<'a> {
    entry: &'a Entry,
    actions: Actions,
}

/// `None` if the path is a file's.
pub(super) async fn page(req: &FileRequest, rules: RulesNote) -> Result<Option<Response>, Problem> {
    let view = ViewOptions::of(req)?;
    if req.query.value("page")? == Some("all") {
        allow_only(req, "a whole folder", &["page", "sort", "hidden", "view"])?;
        return every_row(req, view).await;
    }
    // Phones put a space after a word that they complete.
    let find = req.query.value("find")?.map(str::trim).filter(|text| !text.is_empty());
    match find {
        Some(_) => allow_only(req, "a search", &["find", "after", "view", "hidden"])?,
        None => allow_only(req, "a page", &PAGE_OPTIONS)?,
    }
    let place = Place::of(req)?;
    let etag = folder_etag(req).await?;
    let page = match find {
        Some(text) => Some(search::page(req, view, text, place.after.clone()).await?),
        None => order::page(req, view, &place).await?,
    };
    let Some(page) = page else { return Ok(None) };

    let added = req.query.value("added")?.and_then(|count| count.parse().ok());
    let notice = added.map(|count| format!("Uploaded {}.", counted(count, "file")));
    let (href, actions) = (req.base.href(&req.path, true), Actions::on(req, &req.path, true));
    let (depth, title) = match find {
        Some(_) => (req.path.depth() + 1, "Search"),
        None => (req.path.depth(), name_of(req, &req.path)),
    };
    let mut layout = Layout::below(req, depth, &view.query(None), title);
    if actions.download || !page.entries.is_empty() || find.is_some() {
        layout.search = Some((href.clone(), find.unwrap_or_default().to_owned(), view.hidden));
    }
    let photos = page.entries.iter().filter(|entry| thumbnails::is_offered(entry)).count();
    // A last page may have few.
    let has_many = photos >= 4 || page.tally.shown() > PAGE_ENTRIES;
    let grid = view.grid.unwrap_or(find.is_none() && has_many && photos * 2 > page.entries.len());
    let page = FolderPage {
        layout,
        req,
        href,
        etag,
        actions,
        view,
        place,
        find,
        page,
        grid,
        notice,
        rules,
    };
    page.layout.respond(&page).map(Some)
}

/// Empty rows for the whole folder, in which the script finds what lies on other pages.
async fn every_row(req: &FileRequest, view: ViewOptions) -> Result<Option<Response>, Problem> {
    let entries = match order::list_sorted(req, view, &Place::default(), usize::MAX).await? {
        SortedListing::Page { entries, .. } => entries,
        SortedListing::TooLarge(_) => {
            let detail = "this folder is too large to sort; take it a page at a time";
            return Err(Problem::new(StatusCode::CONFLICT, detail));
        }
        SortedListing::File => return Ok(None),
    };
    // Read after the listing, so that another folder's rows cannot come under the page's ETag.
    let etag = folder_etag(req).await?.unwrap_or_default();
    let opening = format!(r#"<table id="every-row" data-etag="{etag}">"#);
    let (caller, ui_flags) = (req.caller.clone(), req.ui_flags);
    let row = move |entry: Entry| {
        let actions = Actions::for_caller(&caller, ui_flags, &entry.path, entry.directory);
        format!("<tr {}></tr>\n", RowData { entry: &entry, actions })
    };
    index::streamed(&opening, entries, row, "</table>").await.map(Some)
}

impl ListItem<'_> {
    fn data(&self) -> RowData<'_> {
        RowData { entry: self.entry, actions: self.actions }
    }
}

impl FolderPage<'_> {
    fn items(&self) -> impl Iterator<Item = ListItem<'_>> {
        let carried = self.view.query(None);
        self.page.entries.iter().map(move |entry| {
            let href = self.req.base.href(&entry.path, entry.directory);
            let actions = Actions::on(self.req, &entry.path, entry.directory);
            let thumbnail = (self.grid && actions.download && thumbnails::is_offered(entry))
                .then(|| format!("{href}?thumbnail={}", percent_encode(&entry.etag)));
            let opens = format!("{href}{}", if entry.directory { &carried } else { "?preview" });
            ListItem { entry, kind: FileKind::of(entry), actions, href, opens, thumbnail }
        })
    }

    /// For a folder that the caller can add to, and not look into.
    fn is_drop_box(&self) -> bool {
        self.actions.add && !self.actions.download && self.page.entries.is_empty()
    }

    /// A selection is of one folder's entries.
    fn selects(&self) -> bool {
        self.find.is_none() && self.actions.download
    }

    fn is_sorted(&self) -> bool {
        matches!(self.page.order, Order::Sorted { .. })
    }

    fn is_first(&self) -> bool {
        match self.page.order {
            Order::Sorted { number } => number == 1,
            Order::Stored { .. } => self.place.after.is_none() && self.place.shown.is_none(),
        }
    }

    fn is_asked_for(&self, entry: &Entry) -> bool {
        self.place.shown.as_ref().is_some_and(|(name, _)| name.key() == entry.path.key())
    }

    /// This page's and the last one's, if the folder is sorted and has several.
    fn numbers(&self) -> Option<(usize, usize)> {
        let Order::Sorted { number } = self.page.order else { return None };
        let last = self.page.tally.shown().div_ceil(PAGE_ENTRIES);
        (last > 1).then_some((number, last))
    }

    fn href_with(&self, view: ViewOptions, place: impl IntoIterator<Item = String>) -> String {
        let find = self.find.map(|text| format!("find={}", percent_encode(text)));
        format!("{}{}", self.href, view.query(find.into_iter().chain(place)))
    }

    fn first_href(&self) -> String {
        self.href_with(self.view, None)
    }

    fn page_href(&self, number: usize) -> String {
        self.href_with(self.view, (number > 1).then(|| format!("page={number}")))
    }

    fn every_row_href(&self) -> String {
        self.href_with(self.view, ["page=all".to_owned()])
    }

    /// Where the order only goes forward.
    fn onward_href(&self) -> Option<String> {
        let Order::Stored { next: Some(last) } = &self.page.order else { return None };
        Some(self.href_with(self.view, [format!("after={}", cursor(&self.req.path, last))]))
    }

    /// The same place, in another view. A search begins again.
    fn href_in(&self, view: ViewOptions) -> String {
        if self.is_first() || self.find.is_some() {
            return self.href_with(view, None);
        }
        let number = self.numbers().map(|(number, _)| format!("page={number}"));
        let is_renumbered = number.is_none() || view.hidden != self.view.hidden;
        let first = self.page.entries.first().filter(|_| is_renumbered);
        self.href_with(view, number.into_iter().chain(first.map(view::showing)))
    }

    fn hidden_href(&self) -> String {
        self.href_in(ViewOptions { hidden: !self.view.hidden, ..self.view })
    }

    fn view_href(&self, grid: bool) -> String {
        self.href_in(ViewOptions { grid: Some(grid), ..self.view })
    }

    /// The present order, if it is by this column.
    fn sort_by(&self, column: &str) -> Option<Sort> {
        let sort = self.view.sort.unwrap_or_default();
        (self.is_sorted() && view::column(column) == Some(sort.column)).then_some(sort)
    }

    /// The largest and the newest come first, until the column is chosen again.
    fn sort_href(&self, name: &str) -> String {
        let column = view::column(name).unwrap_or_default();
        let descending = self.sort_by(name).map_or(column != Column::Name, |it| !it.descending);
        self.href_with(ViewOptions { sort: Some(Sort { column, descending }), ..self.view }, None)
    }

    /// As `aria-sort` has it.
    fn direction(&self, column: &str) -> Option<&str> {
        self.sort_by(column).map(|sort| if sort.descending { "descending" } else { "ascending" })
    }

    fn summary(&self) -> String {
        let Tally { folders, files, hidden } = self.page.tally;
        let counts = match self.find {
            Some(_) => vec![(folders + files, "found", "found")],
            None => vec![(folders, "folder", "folders"), (files, "file", "files")],
        };
        let counts = counts.into_iter().chain([(hidden, "hidden", "hidden")]);
        let parts = counts.filter(|&(count, ..)| count > 0).map(|(count, one, many)| {
            format!("{} {}", grouped(count), if count == 1 { one } else { many })
        });
        let text = parts.collect::<Vec<_>>().join(", ");
        let is_part = self.find.is_some() && (!self.is_first() || self.onward_href().is_some());
        if is_part && !text.is_empty() { text + " on this page" } else { text }
    }

    /// Such as "201–400 of 20,000".
    fn range(&self) -> Option<String> {
        let (before, total) = ((self.numbers()?.0 - 1) * PAGE_ENTRIES, self.page.tally.shown());
        let [from, to, total] = [before + 1, total.min(before + PAGE_ENTRIES), total].map(grouped);
        Some(format!("{from}–{to} of {total}"))
    }

    /// The limit that keeps this folder from being sorted.
    fn limit_passed(&self) -> Option<String> {
        (self.find.is_none() && !self.is_sorted()).then(|| {
            match self.page.tally.shown() > MAX_SORTED_ENTRIES {
                true => format!("{} entries", grouped(MAX_SORTED_ENTRIES)),
                false => format!("{} MiB of names", MAX_SORTED_NAME_BYTES >> 20),
            }
        })
    }
}
