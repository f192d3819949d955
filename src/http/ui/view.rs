//! The options of a folder's page: how it is shown, and which part of it.

use std::num::NonZeroUsize;

use crate::{
    Entry, Path,
    api::{Column, Name, Sort},
    http::{
        common::{FileRequest, Problem, percent_encode},
        rest::parse_cursor,
    },
};

const COLUMNS: [(&str, Column); 3] =
    [("name", Column::Name), ("size", Column::Size), ("modified", Column::Modified)];

/// How the reader likes folders shown. It goes along in the links between them.
#[derive(Clone, Copy, Default)]
pub(super) struct ViewOptions {
    pub sort: Option<Sort>,
    /// `None` leaves it to what the folder holds.
    pub grid: Option<bool>,
    pub hidden: bool,
}

impl ViewOptions {
    pub fn of(FileRequest { query, .. }: &FileRequest) -> Result<Self, Problem> {
        let grid = match query.value("view")? {
            None => None,
            Some(view @ ("grid" | "list")) => Some(view == "grid"),
            Some(view) => {
                return Err(Problem::bad_request(format!("?view is {view:?}; use list or grid")));
            }
        };
        let sort = query.value("sort")?.map(parse_sort).transpose()?;
        Ok(Self { sort, grid, hidden: query.flag("hidden")? })
    }

    /// As a form's fields.
    pub fn fields(self) -> Vec<(&'static str, String)> {
        let sort = self.sort.map(|Sort { column, descending }| {
            let name = COLUMNS.iter().find(|it| it.1 == column).map_or("", |it| it.0);
            ("sort", format!("{}{name}", if descending { "-" } else { "" }))
        });
        let view = self.grid.map(|grid| ("view", if grid { "grid" } else { "list" }.to_owned()));
        [sort, view, self.hidden.then(|| ("hidden", String::new()))].into_iter().flatten().collect()
    }

    /// A URL's query, with `more` options at its end.
    pub fn query(self, more: impl IntoIterator<Item = String>) -> String {
        let own = self.fields().into_iter().map(|(name, value)| match &*value {
            "" => name.to_owned(),
            _ => format!("{name}={value}"),
        });
        let options: Vec<_> = own.chain(more).collect();
        if options.is_empty() { String::new() } else { format!("?{}", options.join("&")) }
    }
}

pub(super) fn column(name: &str) -> Option<Column> {
    COLUMNS.iter().find(|it| it.0 == name).map(|it| it.1)
}

fn parse_sort(text: &str) -> Result<Sort, Problem> {
    let name = text.strip_prefix('-').unwrap_or(text);
    column(name).map(|column| Sort { column, descending: name != text }).ok_or_else(|| {
        Problem::bad_request(format!(
            "?sort is {text:?}; use name, size or modified, with - before it to descend"
        ))
    })
}

/// Which part of a folder is asked for.
#[derive(Default)]
pub(super) struct Place {
    /// From 1.
    pub page: Option<usize>,
    /// A name that the page is to hold, and whether it is a folder's.
    pub shown: Option<(Name, bool)>,
    /// For a search, and for a folder that is too large to sort.
    pub after: Option<Path>,
}

impl Place {
    pub fn of(req: &FileRequest) -> Result<Self, Problem> {
        let given = |name| req.query.value(name).map(|text| text.filter(|text| !text.is_empty()));
        let number = |text: &str| {
            let bad = |_| Problem::bad_request(format!("?page is {text:?}; use a number from 1"));
            text.parse().map(NonZeroUsize::get).map_err(bad)
        };
        let name = |text: &str| {
            Name::new(text.strip_suffix('/').unwrap_or(text)).map(|it| (it, text.ends_with('/')))
        };
        Ok(Self {
            page: given("page")?.map(number).transpose()?,
            shown: given("show")?.map(name).transpose()?,
            after: position(req, given("after")?)?,
        })
    }
}

/// The option that asks for the page which holds `entry`.
pub(super) fn showing(entry: &Entry) -> String {
    format!("show={}{}", percent_encode(entry.path.name()), if entry.directory { "/" } else { "" })
}

pub(super) fn position(req: &FileRequest, after: Option<&str>) -> Result<Option<Path>, Problem> {
    let no_cursor = || Problem::bad_request("?after names no page; go to the folder's first");
    after.map(|text| parse_cursor(&req.path, text).ok_or_else(no_cursor)).transpose()
}
