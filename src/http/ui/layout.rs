//! What every page has around its content, and the headers that it goes with.

use askama::Template;
use axum::{
    http::{StatusCode, header},
    response::IntoResponse,
};
use uuid::Uuid;

use super::{actions::manages_links, assets::RELEASE};
use crate::{
    Path,
    auth::Caller,
    http::common::{BasePath, FileRequest, HttpResult, Problem, UiFlags, percent_encode},
};

/// Whom a page is for.
pub(crate) struct Viewer<'a> {
    pub base: &'a BasePath,
    pub ui_flags: UiFlags,
    /// `None` if it was not authenticated.
    pub caller: Option<&'a Caller>,
    /// A browser cannot be made to forget any other credentials.
    pub by_session: bool,
    /// The URL to come back to after signing in.
    pub here: &'a str,
}

pub(super) struct Layout {
    pub title: String,
    pub nonce: String,
    /// The root folder's URL, and the server's own prefix. Both end in a slash.
    pub root: String,
    pub own: String,
    /// What the root folder is called.
    pub top: String,
    pub user: Option<String>,
    /// The URL of the user's home.
    pub home: Option<String>,
    pub is_administrator: bool,
    pub signs_out: bool,
    /// The URL of the form, for a caller who could sign in.
    pub sign_in: Option<String>,
    pub manages_links: bool,
    pub keeps_history: bool,
    pub keeps_versions: bool,
    /// The folders above what the page is about.
    pub breadcrumbs: Vec<Breadcrumb>,
    /// The URL of the folder to search in, the text that was searched for, and whether hidden
    /// files are shown.
    pub search: Option<(String, String, bool)>,
}

pub(super) struct Breadcrumb {
    pub name: String,
    pub href: String,
}

impl Layout {
    /// For nobody in particular.
    pub fn plain(base: &BasePath, title: &str) -> Self {
        Self {
            title: title.to_owned(),
            nonce: Uuid::new_v4().simple().to_string(),
            root: base.root_href(),
            own: format!("{}-/", base.outermost().root_href()),
            top: String::new(),
            user: None,
            home: None,
            is_administrator: false,
            signs_out: false,
            sign_in: None,
            manages_links: false,
            keeps_history: false,
            keeps_versions: false,
            breadcrumbs: Vec::new(),
            search: None,
        }
    }

    pub fn for_viewer(viewer: &Viewer, title: &str) -> Self {
        let layout = Self::plain(viewer.base, title);
        let Some(caller) = viewer.caller else { return layout };
        let is_anonymous = viewer.ui_flags.has_users && caller.name().is_none();
        let form = || format!("{}sign-in?next={}", layout.own, percent_encode(viewer.here));
        Self {
            user: caller.user().map(str::to_owned),
            home: caller.home().map(|home| viewer.base.href(home, true)),
            is_administrator: caller.is_administrator(),
            signs_out: viewer.by_session,
            sign_in: is_anonymous.then(form),
            manages_links: manages_links(caller, viewer.ui_flags),
            keeps_history: viewer.ui_flags.keeps_history,
            keeps_versions: viewer.ui_flags.keeps_versions,
            ..layout
        }
    }

    /// `here` is the page's own URL.
    pub fn new(req: &FileRequest, title: &str, here: &str) -> Self {
        let by_session = !req.parts.headers.contains_key(header::AUTHORIZATION);
        let caller = Some(&*req.caller);
        let viewer = Viewer { base: &req.base, ui_flags: req.ui_flags, caller, by_session, here };
        Self { top: name_of(req, &Path::root()).to_owned(), ..Self::for_viewer(&viewer, title) }
    }

    /// For a page below `/-/` that only users see, and so never has to lead back to itself.
    pub fn of_own_route(req: &FileRequest, title: &str) -> Self {
        Self::new(req, title, &req.base.root_href())
    }

    /// For a page about `req.path`, with breadcrumbs for `depth` folders, whose URLs end in `query`.
    pub fn below(req: &FileRequest, depth: usize, query: &str, title: &str) -> Self {
        let crumb = |depth| {
            let folder = req.path.prefix(depth);
            let href = req.base.href(&folder, true) + query;
            Breadcrumb { name: name_of(req, &folder).to_owned(), href }
        };
        let depth = if req.caller.linked_file().is_some() { 0 } else { depth };
        let mut here = req.base.href(&req.path, req.parts.uri.path().ends_with('/'));
        here.extend(req.parts.uri.query().into_iter().flat_map(|query| ["?", query]));
        Self { breadcrumbs: (0..depth).map(crumb).collect(), ..Self::new(req, title, &here) }
    }

    /// For the URL of a form: this page's user, and the ETag of what it shows there, empty for nothing.
    pub fn seen(&self, etag: Option<&str>) -> String {
        let options = [("user", self.user.as_deref()), ("etag", etag)].into_iter();
        let option = |(name, value)| Some(format!("&seen-{name}={}", percent_encode(value?)));
        options.filter_map(option).collect()
    }

    /// The URL to which one of the forms about accounts is posted.
    pub fn form(&self, name: &str) -> String {
        format!("{}forms/{name}?{}", self.own, self.seen(None).trim_start_matches('&'))
    }

    /// The pages about accounts that the reader may open: each one's name, and its URL after `/-/`.
    pub fn tabs(&self) -> impl Iterator<Item = (&'static str, &'static str)> {
        let (is_user, manages) = (self.user.is_some(), self.is_administrator);
        let tabs = [
            (is_user, "Account", "me"),
            (is_user, "Mount", "mount"),
            (is_user, "Shared with me", "shares?received"),
            (true, "Shared links", "shares"),
            (true, "Locks", "locks"),
            (manages, "Users", "users"),
            (manages, "Groups", "groups"),
            (manages, "Audit", "audit"),
            (manages, "Webhooks", "hooks"),
        ];
        tabs.into_iter().filter(|tab| tab.0).map(|(_, name, href)| (name, href))
    }

    pub fn assets(&self) -> String {
        format!("{}assets/{}/", self.own, *RELEASE)
    }

    /// Uploads are on our origin too, so script and styles run by their nonce and not by `'self'`.
    pub fn respond(&self, page: &impl Template) -> HttpResult {
        let html = page.render().map_err(|error| {
            Problem::new(StatusCode::INTERNAL_SERVER_ERROR, format!("no page was made: {error}"))
        })?;
        let nonce = &self.nonce;
        let policy = format!(
            "default-src 'none'; script-src 'nonce-{nonce}'; style-src 'nonce-{nonce}'; \
             img-src 'self'; media-src 'self'; frame-src 'self'; connect-src 'self'; \
             form-action 'self'; base-uri 'none'; frame-ancestors 'none'; \
             require-trusted-types-for 'script'; trusted-types 'none'"
        );
        let headers = [
            (header::CONTENT_TYPE, "text/html; charset=utf-8"),
            (header::CONTENT_SECURITY_POLICY, &policy),
            (header::CACHE_CONTROL, "no-store"),
            (header::VARY, "Accept"),
            // Tells the script that this is no uploaded file, which could imitate a page.
            (header::HeaderName::from_static("x-cassdav-page"), "1"),
            // Under `no-referrer`, a form's POST would have `Origin: null` and count as foreign.
            (header::REFERRER_POLICY, "same-origin"),
        ];
        Ok((headers, html).into_response())
    }
}

/// What a page calls an entry. The root folder has no name of its own.
pub(super) fn name_of<'a>(req: &'a FileRequest, path: &'a Path) -> &'a str {
    match req.caller.shared_name() {
        _ if !path.is_root() => path.name(),
        None | Some("") => "Files",
        Some(name) => name,
    }
}
