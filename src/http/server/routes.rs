//! Every route of the main port. The router knows no other, and a handler sees no other query option.

use std::sync::LazyLock;

use axum::{
    body::Body,
    http::{HeaderValue, Method},
};
use futures_util::future::BoxFuture;

use super::{
    context::AuthPolicy,
    metrics, negotiate, sign_in,
    sign_on::{self, CALLBACK_OPTIONS},
    state::PublicRequest,
    status,
};
use crate::http::{
    common::{FileRequest, HttpResult, header_value},
    rest, tus, ui, webdav,
};

/// One verb on one URL template.
pub struct Route {
    /// In capitals, or `*` for a prefix below which every route of `/{path}` is served again.
    pub method: &'static str,
    /// Below the base path. `{path}` stands for any number of names, another `{word}` for one.
    pub path: &'static str,
    /// The names of its query options.
    pub options: &'static [&'static str],
    pub(super) handler: Handler,
}

#[derive(Clone, Copy)]
pub(super) enum Handler {
    /// Asks for no credentials.
    Public(fn(PublicRequest) -> BoxFuture<'static, HttpResult>),
    /// `FileRequest::path` is what the template's variables matched.
    Authenticated(AuthPolicy, fn(FileRequest, Body) -> BoxFuture<'static, HttpResult>),
    /// Serves the routes of the files and of tus again below a prefix, under this policy.
    Mount(AuthPolicy),
}

/// The access column holds `Public` or an `AuthPolicy`. A row without a handler is a mount.
macro_rules! routes {
    ($($method:literal $path:tt $options:tt $access:ident $($handler:path)?;)*) => {
        &[$(Route {
            method: $method,
            path: $path,
            options: &$options,
            handler: routes!(@handler $access $($handler)?),
        }),*]
    };
    (@handler Public $handler:path) => { Handler::Public(|req| Box::pin($handler(req))) };
    (@handler $policy:ident) => { Handler::Mount(AuthPolicy::$policy) };
    (@handler $policy:ident $handler:path) => {
        Handler::Authenticated(AuthPolicy::$policy, |req, body| Box::pin($handler(req, body)))
    };
}

/// Every route.
///
/// Tests compare each `method`, `path` and `options` with `openapi.yaml`, and with the access table
/// in `tests/behaviour/access`, so a new route or option needs a line in both.
pub const ROUTES: &[Route] = routes! {
    // Method   Path                    Query options              Access     Handler
    "OPTIONS"   FILES                   []                         PathGrant  file_options;
    "GET"       FILES                   GET_OPTIONS                PathGrant  negotiate::get;
    "HEAD"      FILES                   GET_OPTIONS                PathGrant  negotiate::get;
    "PUT"       FILES                   ["parents", "Content-Type"] PathGrant rest::put;
    "POST"      FILES                   POST_OPTIONS               PathGrant  negotiate::post;
    "PATCH"     FILES                   ["dry_run"]                PathGrant  rest::patch;
    "DELETE"    FILES                   DELETE_OPTIONS             PathGrant  rest::delete;
    "MOVE"      FILES                   []                         PathGrant  rest::rename;
    "COPY"      FILES                   ["at"]                     PathGrant  rest::copy;
    "MKCOL"     FILES                   ["parents"]                PathGrant  webdav::mkcol;
    "PROPFIND"  FILES                   []                         PathGrant  webdav::propfind;
    "PROPPATCH" FILES                   []                         PathGrant  webdav::proppatch;
    "LOCK"      FILES                   []                         PathGrant  webdav::lock;
    "UNLOCK"    FILES                   []                         PathGrant  webdav::unlock;
    "REPORT"    FILES                   []                         PathGrant  webdav::report;

    "OPTIONS"   "/-/uploads"            []                         Public     tus_options;
    "POST"      "/-/uploads"            []                         AnyGrant   tus::create;
    "HEAD"      "/-/uploads/{id}"       []                         AnyGrant   tus::status;
    "PATCH"     "/-/uploads/{id}"       []                         AnyGrant   tus::append;
    "DELETE"    "/-/uploads/{id}"       []                         AnyGrant   tus::terminate;
    "POST"      "/-/uploads/{id}"       []                         AnyGrant   tus::override_method;

    "*"         "/-/s/{secret}/{path}"  []                         Link;
    "*"         "/-/private/{path}"     []                         Private;

    "GET"       "/-/changes"            ["path", "since", "wait"]  AnyGrant   rest::changes;
    "GET"       "/-/audit"              AUDIT_OPTIONS              Users      negotiate::audit;
    "GET"       "/-/hooks"              []                         Users      negotiate::hooks;
    "POST"      "/-/hooks"              []                         Users      rest::hooks::create;
    "DELETE"    "/-/hooks/{id}"         []                         Users      rest::hooks::delete;
    "POST"      "/-/hooks/{id}/test"    []                         Users      rest::hooks::test;
    "POST"      "/-/shares"             []                         Users      rest::shares::create;
    "GET"       "/-/shares"             ["path", "user", "received"] Users      negotiate::shares;
    "DELETE"    "/-/shares/{id}"        []                         Users      rest::shares::revoke;
    "GET"       "/-/locks"              ["path", "user"]           Users      negotiate::locks;
    "GET"       "/-/jobs/{id}"          []                         AnyGrant   negotiate::job;
    "POST"      "/-/backups"            []                         Users      rest::backups::begin;
    "GET"       "/-/backups/{id}"       ["after", "directory", "name"] Users  rest::backups::read;
    "POST"      "/-/backups/{id}"       []                         Users      rest::backups::renew;
    "DELETE"    "/-/backups/{id}"       []                         Users      rest::backups::end;
    "GET"       "/-/metrics"            []                         Users      metrics::for_admin;

    "GET"       "/-/users"              ["find", "after"]          Users      negotiate::users;
    "POST"      "/-/users"              []                         Users      rest::users::import;
    "GET"       "/-/users/{name}"       []                         Users      negotiate::user;
    "PUT"       "/-/users/{name}"       []                         Users      rest::users::change;
    "PATCH"     "/-/users/{name}"       []                         Users      rest::users::change;
    "DELETE"    "/-/users/{name}"       []                         Users      rest::users::delete;
    "GET"       "/-/groups"             []                         Users      negotiate::groups;
    "GET"       "/-/groups/{name}"      []                         Users      rest::groups::get;
    "PUT"       "/-/groups/{name}"      []                         Users      rest::groups::change;
    "PATCH"     "/-/groups/{name}"      []                         Users      rest::groups::change;
    "DELETE"    "/-/groups/{name}"      []                         Users      rest::groups::delete;
    "GET"       "/-/me"                 []                         Users      negotiate::me;
    "PUT"       "/-/me/password"        []                         Users      rest::me::change_password;
    "GET"       "/-/me/tokens"          []                         Users      rest::me::tokens;
    "POST"      "/-/me/tokens"          []                         Users      rest::me::make_token;
    "DELETE"    "/-/me/tokens/{id}"     []                         Users      rest::me::revoke_token;
    "GET"       "/-/me/sessions"        []                         Users      rest::me::sessions;
    "DELETE"    "/-/me/sessions/{id}"   []                         Users      rest::me::end_session;
    "GET"       "/-/mount"              []                         Users      ui::accounts::mount;
    "POST"      "/-/forms/{form}"       ["seen-user"]              Users      ui::accounts::submit;

    "GET"       "/-/oidc/start"         ["next"]                   Public     sign_on::start;
    "GET"       "/-/oidc/callback"      CALLBACK_OPTIONS           Public     sign_on::callback;
    "GET"       "/-/sign-in"            ["next"]                   Public     sign_in::form;
    "POST"      "/-/sign-in"            []                         Public     sign_in::sign_in;
    "POST"      "/-/sign-out"           []                         Public     sign_in::sign_out;
    "GET"       "/-/assets/{release}/{name}" []                    Public     asset;

    "GET"       "/-/health"             []                         Public     status::health;
    "HEAD"      "/-/health"             []                         Public     status::health;
    "GET"       "/-/ready"              []                         Public     status::ready;
    "HEAD"      "/-/ready"              []                         Public     status::ready;
    "GET"       "/-/version"            []                         Public     status::version;
    "HEAD"      "/-/version"            []                         Public     status::version;
    "GET"       "/-/openapi.yaml"       []                         Public     status::openapi;
    "HEAD"      "/-/openapi.yaml"       []                         Public     status::openapi;
};

/// The routes of the URLs above the base path. The last takes every other method.
pub(super) const ANCESTOR_ROUTES: &[Route] = routes! {
    "OPTIONS"   FILES  []  AnyGrant  webdav::ancestors::options;
    "PROPFIND"  FILES  []  AnyGrant  webdav::ancestors::propfind;
    "*"         FILES  []  AnyGrant  webdav::ancestors::not_allowed;
};

/// The template of the routes that act on files and folders.
pub(super) const FILES: &str = "/{path}";
/// Those of tus, which are served below each mount too.
pub(super) const UPLOADS: [&str; 2] = ["/-/uploads", "/-/uploads/{id}"];
/// These are also served outside the base path, so that a probe need not know that.
pub(super) const AT_THE_TOP: [&str; 4] = ["/-/health", "/-/ready", "/-/version", "/-/openapi.yaml"];

const POST_OPTIONS: [&str; 10] = [
    "append",
    "restore",
    "zip",
    "at",
    "rewind",
    "dry_run",
    "upload",
    "mkdir",
    "seen-user",
    "seen-etag",
];
const DELETE_OPTIONS: [&str; 4] = ["recursive", "purge", "version", "deleted"];
#[rustfmt::skip]
const AUDIT_OPTIONS: [&str; 9] =
    ["path", "user", "op", "since", "until", "order", "after", "limit", "format"];
const GET_OPTIONS: [&str; 27] = [
    "stat",
    "summary",
    "versions",
    "deleted",
    "version",
    "recursive",
    "limit",
    "after",
    "find",
    "zip",
    "name",
    "rules",
    "at",
    "predecessors",
    // For pages.
    "preview",
    "thumbnail",
    "sort",
    "view",
    "hidden",
    "added",
    "page",
    "show",
    "charset",
    "source",
    "space",
    "timeline",
    "activity",
];

/// Whether any route takes this option.
pub(super) fn is_option(name: &str) -> bool {
    ROUTES.iter().any(|route| route.options.contains(&name))
}

/// A template's methods, as `Allow` lists them.
pub(super) fn allowed_methods(template: &str, except: Option<&Method>) -> HeaderValue {
    let methods = ROUTES.iter().filter(|route| route.path == template).map(|route| route.method);
    let methods: Vec<_> = methods.filter(|&method| except.is_none_or(|it| it != method)).collect();
    header_value(methods.join(", "))
}

async fn file_options(_: FileRequest, _: Body) -> HttpResult {
    static ALLOW: LazyLock<HeaderValue> = LazyLock::new(|| allowed_methods(FILES, None));
    Ok(webdav::options(ALLOW.clone()))
}

async fn tus_options(_: PublicRequest) -> HttpResult {
    Ok(tus::options())
}

async fn asset(request: PublicRequest) -> HttpResult {
    ui::asset(&request.path)
}
