//! What the pages about accounts show.

use askama::Template;
use axum::{body::Body, http::StatusCode};

use crate::{
    Path,
    api::{AppToken, GrantList, Lock, time::system_time},
    auth::{
        AccessKey, GrantTable, GroupView, SessionView, UserView, grant_list, grant_table, name_in,
    },
    env::Millis,
    http::{
        common::{FileRequest, HttpResult, Problem, own_origin, percent_encode},
        rest,
        ui::{
            display::{Author, Icon, TimeTag, UserText, counted},
            layout::Layout,
        },
    },
};

const USERS_PER_PAGE: usize = 200;

#[derive(Template)]
#[template(path = "accounts/me.html")]
struct AccountPage<'a> {
    layout: Layout,
    req: &'a FileRequest,
    grants: GrantList,
    tokens: Vec<AppToken>,
    sessions: Vec<SessionView>,
    changes_password: bool,
}

impl AccountPage<'_> {
    fn is_home(&self, path: &Path) -> bool {
        self.req.caller.home() == Some(path)
    }
}

pub(crate) async fn me(req: &FileRequest) -> HttpResult {
    let (accounts, in_person) = (req.accounts(), !req.principal.is_by_token());
    let has_password =
        accounts.own_user().is_some_and(|it| it.source == "store" && it.has_password);
    let page = AccountPage {
        layout: Layout::of_own_route(req, "Account"),
        req,
        grants: grant_list(&grant_table(&req.caller.grants()))?,
        tokens: accounts.tokens().await?,
        sessions: if in_person { accounts.sessions().await? } else { Vec::new() },
        changes_password: has_password && in_person,
    };
    page.layout.respond(&page)
}

#[derive(Template)]
#[template(path = "accounts/mount.html")]
struct MountPage<'a> {
    layout: Layout,
    user: &'a str,
    url: String,
    /// For clients that sign in only when they are challenged.
    private_url: String,
    token: Option<String>,
    access_key: Option<AccessKey>,
}

pub(crate) async fn mount(req: FileRequest, _: Body) -> HttpResult {
    mount_steps(&req, None, None)
}

/// They lead to `folder`, or else to the user's home.
pub(super) fn mount_steps(
    req: &FileRequest,
    folder: Option<&Path>,
    secrets: Option<(String, AccessKey)>,
) -> HttpResult {
    let open = || {
        Problem::new(StatusCode::CONFLICT, "this server has no users, so mount it with no password")
    };
    let (origin, folder) =
        (own_origin(&req.parts), folder.or(req.caller.home()).cloned().unwrap_or_default());
    let (token, access_key) = secrets.unzip();
    let page = MountPage {
        layout: Layout::of_own_route(req, "Mount"),
        user: req.caller.user().ok_or_else(open)?,
        url: format!("{origin}{}", req.base.href(&folder, true)),
        private_url: origin + &req.base.nested(&"private".parse()?, false).href(&folder, true),
        token,
        access_key,
    };
    page.layout.respond(&page)
}

#[derive(Template)]
#[template(path = "accounts/users.html")]
struct UsersPage<'a> {
    layout: Layout,
    text: &'a str,
    users: Vec<UserView>,
    next: Option<String>,
}

pub(crate) async fn users(req: &FileRequest) -> HttpResult {
    let (users, next) = rest::users::page(req, USERS_PER_PAGE).await?;
    let text = req.query.value("find")?.unwrap_or_default();
    let page = UsersPage { layout: Layout::of_own_route(req, "Users"), text, users, next };
    page.layout.respond(&page)
}

#[derive(Template)]
#[template(path = "accounts/user.html")]
struct UserPage<'a> {
    layout: Layout,
    req: &'a FileRequest,
    user: UserView,
}

pub(crate) async fn user(req: &FileRequest) -> HttpResult {
    let user = req.accounts().user(req.path.name()).await?;
    let page = UserPage { layout: Layout::of_own_route(req, &user.name), req, user };
    page.layout.respond(&page)
}

#[derive(Template)]
#[template(path = "accounts/groups.html")]
struct GroupsPage {
    layout: Layout,
    groups: Vec<GroupView>,
}

pub(crate) async fn groups(req: &FileRequest) -> HttpResult {
    let groups = req.accounts().groups().await?;
    let page = GroupsPage { layout: Layout::of_own_route(req, "Groups"), groups };
    page.layout.respond(&page)
}

/// The form that narrows a list by `?path` and `?user`.
pub(in crate::http::ui) struct Filter<'a> {
    pub route: &'static str,
    pub path: &'a str,
    pub user: &'a str,
}

impl<'a> Filter<'a> {
    pub fn of(req: &'a FileRequest, route: &'static str) -> Result<Self, Problem> {
        let [path, user] =
            [req.query.value("path")?, req.query.value("user")?].map(Option::unwrap_or_default);
        Ok(Self { route, path, user })
    }
}

#[derive(Template)]
#[template(path = "accounts/locks.html")]
struct LocksPage<'a> {
    layout: Layout,
    filter: Filter<'a>,
    locks: Vec<Lock>,
    more: bool,
}

pub(crate) async fn locks(req: &FileRequest) -> HttpResult {
    let ((locks, more), filter) = (rest::locks::matching(req).await?, Filter::of(req, "locks")?);
    let page = LocksPage { layout: Layout::of_own_route(req, "Locks"), filter, locks, more };
    page.layout.respond(&page)
}

fn holder(lock: &Lock) -> Option<&str> {
    lock.user.as_deref().map(name_in)
}

fn time(millis: &Millis) -> TimeTag {
    TimeTag(system_time(*millis))
}

/// Each as `write /path`, as the forms take them.
fn grant_lines(grants: &GrantTable, between: &str) -> String {
    let lines = grants.iter().map(|(path, grant)| format!("{} {path}", grant.word()));
    lines.collect::<Vec<_>>().join(between)
}

/// For a shell.
fn quoted(text: &str) -> String {
    format!("'{}'", text.replace('\'', r"'\''"))
}
