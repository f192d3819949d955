//! The audit, and a folder's activity.

use askama::Template;
use serde_json::Value;
use uuid::Uuid;

use super::{
    display::{Icon, TimeTag, UserText, bytes},
    layout::{Layout, name_of},
};
use crate::{
    Path,
    api::{Event, EventFilter, EventPage, EventQuery, Op, time::system_time},
    auth::Rights,
    http::{
        common::{FileRequest, HttpResult, Problem, percent_encode},
        rest,
    },
};

const EVENTS_PER_PAGE: usize = 200;
const FIELDS: [&str; 5] = ["path", "user", "op", "since", "until"];

#[derive(Template)]
#[template(path = "events/audit.html")]
struct AuditPage<'a> {
    layout: Layout,
    /// As they were typed, in the order of `FIELDS`.
    fields: [&'a str; 5],
    /// The page's own URL, for one more option.
    here: String,
    page: EventPage,
}

pub(crate) async fn audit(req: &FileRequest) -> HttpResult {
    let query =
        EventQuery { newest_first: true, limit: EVENTS_PER_PAGE, ..rest::audit::query(req)? };
    let fields = FIELDS.map(|name| req.query.value(name).ok().flatten().unwrap_or_default());
    let layout = Layout::of_own_route(req, "Audit");
    let given = FIELDS.iter().zip(fields).filter(|(_, value)| !value.is_empty());
    let options: String =
        given.map(|(name, value)| format!("{name}={}&", percent_encode(value))).collect();
    let here = format!("{}audit?{options}", layout.own);
    let page = AuditPage { layout, fields, here, page: req.files.events(query).await? };
    page.layout.respond(&page)
}

#[derive(Template)]
#[template(path = "events/activity.html")]
struct ActivityPage {
    layout: Layout,
    here: String,
    /// For those who may search it.
    audit: Option<String>,
    page: EventPage,
}

pub(super) async fn activity(req: &FileRequest) -> HttpResult {
    let after = req.query.value("after")?.map(str::parse::<Uuid>).transpose();
    let query = EventQuery {
        filter: EventFilter { path: req.path.clone(), ..EventFilter::default() },
        newest_first: true,
        after: after.map_err(|_| Problem::bad_request("?after is not from this page"))?,
        limit: EVENTS_PER_PAGE,
        is_of_files_only: true,
        ..EventQuery::default()
    };
    let page = req.files.events(query).await?;
    let layout = Layout::below(req, req.path.depth() + 1, "", name_of(req, &req.path));
    let audit = || format!("{}audit?path={}", layout.own, percent_encode(&req.path.to_string()));
    let audit = req.caller.rights(&req.path).include(Rights::ADMIN).then(audit);
    let here = format!("{}?activity&", req.base.href(&req.path, true));
    let page = ActivityPage { layout, here, audit, page };
    page.layout.respond(&page)
}

fn time(event: &Event) -> TimeTag {
    TimeTag(system_time(event.time()))
}

fn subject(event: &Event) -> &str {
    match event.user.as_deref() {
        Some(name) if name.starts_with("link:") => "A link’s visitor",
        Some(name) => name,
        None if event.details.contains_key("expired") => "A rule",
        None => "Someone",
    }
}

fn verb(event: &Event) -> &'static str {
    let has = |detail| event.details.contains_key(detail);
    match event.op {
        Op::Create if event.directory => "made the folder",
        Op::Create => "added",
        Op::Update if has("metadata") => "changed the properties of",
        Op::Update => "changed",
        Op::Delete => "deleted",
        Op::Purge if has("trash") => "emptied the trash of",
        Op::Purge if has("version") => "purged a version of",
        Op::Purge => "purged",
        Op::Move => "moved",
        Op::Copy => "copied",
        Op::Restore => "restored",
        Op::SignIn => "signed in",
        Op::SignInFailure => "failed to sign in",
        Op::UserCreate => "added a user",
        Op::UserUpdate => "changed a user",
        Op::UserDelete => "deleted a user",
        Op::UsersReload => "changed the users file",
        Op::GroupUpdate => "set a group’s grants",
        Op::GroupDelete => "deleted a group",
        Op::TokenCreate => "made a token",
        Op::TokenRevoke => "revoked a token",
        Op::ShareCreate => "shared",
        Op::ShareUpdate => "handed over a share of",
        Op::ShareRevoke => "ended a share of",
        Op::RulesUpdate => "changed the rules of",
        Op::HookCreate => "added a webhook on",
        Op::HookDelete => "deleted a webhook on",
        Op::Rewind => "rewound",
        Op::Backup => "began a backup",
        Op::Gap | Op::Test => "",
    }
}

/// What follows the verb: each path with the word before it. `None` is one that the reader may not see.
fn objects(event: &Event) -> Vec<(&'static str, Option<&Path>)> {
    let path =
        (event.op.is_of_files() || event.path.is_some()).then_some(("", event.path.as_ref()));
    let to = matches!(event.op, Op::Move | Op::Copy).then_some(("to ", event.to.as_ref()));
    path.into_iter().chain(to).collect()
}

fn facts(event: &Event) -> String {
    let detail = |(name, value): (&String, &Value)| match value {
        Value::String(text) => format!("{name} {text}"),
        Value::Bool(true) => name.clone(),
        other => format!("{name} {other}"),
    };
    let is_told = |name: &str| ["metadata", "trash", "version", "expired"].contains(&name);
    let details = event.details.iter().filter(|(name, _)| !is_told(name)).map(detail);
    let size = event.file.as_ref().map(|file| bytes(file.0));
    let link = event.user.clone().filter(|name| name.starts_with("link:"));
    let token = event.token.map(|id| format!("by the token {id}"));
    size.into_iter().chain(details).chain(link).chain(token).map(|it| format!(" · {it}")).collect()
}
