//! `/-/audit`: a page of events as JSON, or all of them as JSON lines or CSV.

use axum::{
    http::header,
    response::{IntoResponse, Response},
};
use futures_util::{TryStreamExt, stream};
use serde_json::{Value, json};

use super::json;
use crate::{
    Error,
    api::{
        Event, EventFilter, EventPage, EventQuery,
        time::{parse_rfc3339, unix_millis},
    },
    env::Millis,
    http::common::{FileRequest, HttpResult, Problem, streamed_body},
};

const MAX_LIMIT: usize = 1000;
const COLUMNS: [&str; 12] = [
    "time",
    "op",
    "user",
    "path",
    "to",
    "directory",
    "size",
    "etag",
    "token",
    "link",
    "details",
    "id",
];

type Writer = fn(&mut Vec<u8>, &[Event]);

pub(crate) async fn get(req: &FileRequest) -> HttpResult {
    let query = query(req)?;
    let (media_type, extension, write): (_, _, Writer) = match req.query.value("format")? {
        None | Some("json") => return Ok(page(req.files.events(query).await?)),
        Some("jsonl") => ("application/jsonl", "jsonl", write_lines),
        Some("csv") => ("text/csv; charset=utf-8", "csv", write_csv),
        Some(other) => {
            return Err(Problem::bad_request(format!(
                "?format is {other:?}; use json, jsonl or csv"
            )));
        }
    };
    if req.query.value("limit")?.is_some() {
        return Err(Problem::bad_request(
            "?limit does not apply to an export, which has all events",
        ));
    }
    // A page's bytes bound it.
    let (files, query) = (req.files.clone(), Some(EventQuery { limit: usize::MAX, ..query }));
    let mut parts = Box::pin(stream::try_unfold(query, move |query| {
        let files = files.clone();
        async move {
            let Some(query) = query else { return Ok::<_, Error>(None) };
            let (page, mut text) = (files.events(query.clone()).await?, Vec::new());
            write(&mut text, &page.events);
            Ok(Some((text, page.next.map(|next| EventQuery { after: Some(next), ..query }))))
        }
    }));
    // The byte-order mark has Excel read it as UTF-8.
    let head = if extension == "csv" {
        format!("\u{feff}{}\r\n", COLUMNS.join(","))
    } else {
        String::new()
    };
    let first = [head.into_bytes(), parts.try_next().await?.unwrap_or_default()].concat();
    let headers = [
        (header::CONTENT_TYPE, media_type.to_owned()),
        (header::CONTENT_DISPOSITION, format!("attachment; filename=\"audit.{extension}\"")),
        (header::CACHE_CONTROL, "no-store".to_owned()),
    ];
    let log = |error: &Error| tracing::error!(%error, "an export of the audit broke off");
    Ok((headers, streamed_body(first, parts, log)).into_response())
}

/// An empty option is none, as a form sends it.
pub(crate) fn query(req: &FileRequest) -> Result<EventQuery, Problem> {
    req.query.refuse_unknown()?;
    let given = |name| req.query.value(name).map(|it| it.filter(|text| !text.is_empty()));
    let bad = |name: &str, advice: &str| {
        Problem::bad_request(format!("?{name} is not valid; use {advice}"))
    };
    let time = |name| {
        let Some(text) = given(name)?.map(str::trim) else { return Ok::<_, Problem>(None) };
        let day = parse_rfc3339(&format!("{text}T00:00:00Z"));
        let time = if day.is_some() { day } else { req.time(name)? };
        Ok(time.map(|time| Millis::try_from(unix_millis(time)).unwrap_or(0)))
    };
    let ops = given("op")?.into_iter().flat_map(|text| text.split(',')).map(str::parse);
    let limit = given("limit")?.map_or(Some(MAX_LIMIT), |text| text.parse().ok());
    Ok(EventQuery {
        filter: EventFilter {
            path: given("path")?.unwrap_or("/").parse()?,
            user: given("user")?.map(str::to_owned),
            ops: ops.collect::<Result<_, _>>()?,
        },
        since: time("since")?.unwrap_or(0),
        until: time("until")?,
        newest_first: match given("order")? {
            None | Some("oldest") => false,
            Some("newest") => true,
            Some(_) => return Err(bad("order", "oldest or newest")),
        },
        after: given("after")?
            .map(str::parse)
            .transpose()
            .map_err(|_| bad("after", "a page's next"))?,
        limit: limit
            .filter(|it| (1..=MAX_LIMIT).contains(it))
            .ok_or_else(|| bad("limit", "1 to 1000"))?,
        is_of_files_only: false,
    })
}

fn page(EventPage { events, next }: EventPage) -> Response {
    let events = Vec::from_iter(events.iter().map(Event::document));
    json::document(&json!({ "events": events, "next": next }))
}

fn write_lines(text: &mut Vec<u8>, events: &[Event]) {
    for event in events {
        json::write(text, &event.document());
        text.push(b'\n');
    }
}

fn write_csv(text: &mut Vec<u8>, events: &[Event]) {
    let mut format = csv::WriterBuilder::new();
    format.terminator(csv::Terminator::CRLF).quote_style(csv::QuoteStyle::NonNumeric);
    let mut rows = format.from_writer(text);
    for document in events.iter().map(|event| json!(event.document())) {
        let cell = |column: &str| match &document[column] {
            Value::Null => String::new(),
            Value::String(text) if column == "user" && !stays_text(text) => format!("'{text}"),
            Value::String(text) => text.clone(),
            other => other.to_string(),
        };
        rows.write_record(COLUMNS.map(cell)).expect("a vector takes all");
    }
}

/// Whether a spreadsheet takes it for no formula, number or date. A path begins with a slash.
fn stays_text(text: &str) -> bool {
    text.starts_with(char::is_alphabetic)
}
