//! The pages that stand in for the one that was asked for.

use askama::Template;
use axum::http::StatusCode;

use super::{
    display::{Icon, UserText},
    layout::{Layout, Viewer},
};
use crate::{
    ErrorKind, Path,
    http::common::{BasePath, HttpResult, Problem, percent_encode},
};

/// A form that asks for credentials.
pub(crate) struct SignIn<'a> {
    pub next: &'a str,
    /// A link has a password, and no name.
    pub for_link: bool,
    pub has_provider: bool,
    pub name: &'a str,
    pub fault: Option<&'a str>,
}

#[derive(Template)]
#[template(path = "sign_in.html")]
struct SignInPage<'a> {
    layout: Layout,
    form: SignIn<'a>,
}

impl SignIn<'_> {
    fn provider_href(&self, layout: &Layout) -> String {
        format!("{}oidc/start?next={}", layout.own, percent_encode(self.next))
    }

    pub(crate) fn page(self, base: &BasePath) -> HttpResult {
        let title = if self.for_link { "This link has a password" } else { "Sign in" };
        let page = SignInPage { layout: Layout::plain(base, title), form: self };
        page.layout.respond(&page)
    }
}

#[derive(Template)]
#[template(path = "failure.html")]
struct FailurePage<'a> {
    layout: Layout,
    detail: String,
    advice: &'a str,
    /// The label and the URL of a button.
    next_step: Option<(&'a str, &'a str)>,
}

pub(crate) fn failure_page(viewer: &Viewer, problem: &Problem) -> HttpResult {
    let root = viewer.base.root_href();
    let is_dead_link = viewer.caller.is_none() && root != viewer.base.outermost().root_href();
    let home = Some(("Go to the top folder", &*root)).filter(|_| root != viewer.here);
    let folder = viewer.here.split('?').next().and_then(|url| url.get(..=url.rfind('/')?));
    let back =
        folder.filter(|url| url.strip_prefix(&root).is_some_and(|rest| !rest.starts_with("-/")));
    let back = back.map(|url| ("Go back to the folder", url)).or(home);
    let has_no_grant = viewer.caller.is_some_and(|caller| !caller.reaches(&Path::root()));
    let (title, advice, next_step) = match problem.status() {
        StatusCode::NOT_FOUND if is_dead_link => ("This link does not work", "", None),
        StatusCode::NOT_FOUND => ("Nothing is here", "It may have been moved or deleted.", home),
        StatusCode::UNAUTHORIZED => ("Sign in first", "", None),
        StatusCode::FORBIDDEN if has_no_grant => (
            "You have no folders yet",
            "Ask the server's administrator to give you a folder.",
            Some(("Look again", &*root)),
        ),
        StatusCode::FORBIDDEN => ("This is not allowed", "Ask whoever gave you access.", home),
        StatusCode::SERVICE_UNAVAILABLE => {
            ("The server is not ready", "Wait a moment.", Some(("Try again", viewer.here)))
        }
        status if status.is_server_error() => {
            ("The server has a fault", "Tell its administrator; the log has the cause.", home)
        }
        _ => ("That did not work", "", back),
    };
    // The request's own URL might begin with two slashes, which would name another host.
    let next_step = next_step.filter(|(_, href)| !href.starts_with("//") && !href.contains('\\'));
    let mut detail = match problem.kind() {
        Some(ErrorKind::Denied) if has_no_grant => {
            "you are signed in, but have no access".to_owned()
        }
        Some(ErrorKind::Denied) => problem.reworded("you do not have access for that"),
        Some(ErrorKind::PreconditionFailed) => problem
            .reworded("it has changed since the page showed it, or something else has its name"),
        _ => problem.detail().to_owned(),
    } + ".";
    detail.get_mut(..1).into_iter().for_each(str::make_ascii_uppercase);
    let page = FailurePage { layout: Layout::for_viewer(viewer, title), detail, advice, next_step };
    page.layout.respond(&page)
}
