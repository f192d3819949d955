//! Signing in and out by a form.

use axum::{
    http::{HeaderName, HeaderValue, StatusCode, header, request::Parts},
    response::{IntoResponse, Redirect},
};
use base64::{Engine, engine::general_purpose::STANDARD};
use cookie::Cookie;

use super::{
    context::FORM_CHALLENGE,
    state::{AppState, PublicRequest},
    transport::UserName,
};
use crate::{
    ErrorKind, Path,
    auth::{AuthError, AuthRequest, Principal, SESSION_LIFETIME},
    http::{
        common::{
            BasePath, HttpResult, Problem, Query, UrlTarget, auth_request,
            cookies::{self, LINK_COOKIE, USER_COOKIE},
            read_body,
        },
        ui::{SignIn, Viewer, failure_page},
    },
};

const CLEAR_SITE_DATA: HeaderName = HeaderName::from_static("clear-site-data");
const MAX_FORM_BYTES: usize = 256 * 1024;

pub(super) async fn form(PublicRequest { state, parts, .. }: PublicRequest) -> HttpResult {
    let next = ReturnUrl::parse(&state, Query::parse(parts.uri.query(), &["next"]).value("next")?);
    state.wait_for_store().await?;
    if !state.access.has_users() && next.secret.is_none() {
        return Ok(Redirect::to(&next.href).into_response());
    }
    next.page(&state, "", None)
}

pub(super) async fn sign_in(PublicRequest { state, parts, body, .. }: PublicRequest) -> HttpResult {
    Query::parse(parts.uri.query(), &[]).refuse_unknown()?;
    let body = read_body(&parts.headers, body, MAX_FORM_BYTES).await?;
    let form = Query::form(&body, &["name", "password", "next"])?;
    let next = ReturnUrl::parse(&state, form.value("next")?);
    let name = form.value("name")?.unwrap_or_default();
    // A phone's keyboard puts a space after a word.
    let name = if state.access.has_user(name) { name } else { name.trim() };
    let password = form.value("password")?;
    let password = password.ok_or_else(|| Problem::bad_request("the form has no password"))?;

    // As Basic, so that it meets the very same checks and delays.
    let basic = format!("Basic {}", STANDARD.encode(format!("{name}:{password}")));
    let attempt = AuthRequest { authorization: Some(basic.as_bytes()), ..auth_request(&parts)? };
    state.wait_for_store().await?;
    let principal = match &next.secret {
        Some(secret) => state.access.follow_link(secret, attempt).await,
        None => state.access.sign_in(attempt).await,
    };
    let (status, fault) = match principal {
        Ok(principal) => return next.enter(&state, &parts, &principal).await,
        Err(AuthError::Failed(error)) if error.kind() == ErrorKind::NotFound => {
            return next.failure(&state, error.into());
        }
        Err(AuthError::Failed(error)) => return Err(error.into()),
        Err(AuthError::Throttled) => (
            StatusCode::TOO_MANY_REQUESTS,
            "Too many attempts have failed. Check the password, and try again.",
        ),
        Err(AuthError::Ended) => {
            (StatusCode::UNAUTHORIZED, "That has expired, or has no access now.")
        }
        Err(_) if next.secret.is_some() => {
            (StatusCode::UNAUTHORIZED, "That password is wrong. Try again.")
        }
        Err(_) if state.access.has_suspended_users() => {
            (StatusCode::UNAUTHORIZED, "The server's users file is broken. Tell its administrator.")
        }
        Err(_) => (StatusCode::UNAUTHORIZED, "The name or the password is wrong. Try again."),
    };
    let challenge = [(header::WWW_AUTHENTICATE, FORM_CHALLENGE)];
    Ok((status, challenge, next.page(&state, name, Some(fault))?).into_response())
}

pub(super) async fn sign_out(PublicRequest { state, parts, .. }: PublicRequest) -> HttpResult {
    Query::parse(parts.uri.query(), &[]).refuse_unknown()?;
    end_sessions(&state, &parts).await?;
    let uncache = [(CLEAR_SITE_DATA, HeaderValue::from_static("\"cache\""))];
    let mut response = (uncache, Redirect::to(&state.base.root_href())).into_response();
    let mut removal = ReturnUrl::parse(&state, None).cookie(&state, String::new())?;
    removal.make_removal();
    cookies::set(&mut response, &parts, removal);
    Ok(response)
}

/// A browser may hold several, for different paths.
async fn end_sessions(state: &AppState, request: &Parts) -> Result<(), Problem> {
    state.wait_for_store().await?;
    let cookies: Vec<_> = cookies::get_all(&request.headers, USER_COOKIE).take(4).collect();
    for cookie in cookies {
        state.access.sign_out(cookie).await?;
    }
    Ok(())
}

/// Where to go after signing in.
pub(super) struct ReturnUrl {
    pub href: String,
    /// If that is below a link, whose password is then what is asked for.
    pub secret: Option<String>,
}

impl ReturnUrl {
    /// Anything but a URL of ours stands for the root folder.
    pub fn parse(state: &AppState, href: Option<&str>) -> Self {
        // Browsers read a backslash as a slash, and two slashes as the start of another host.
        let is_local = |href: &&str| {
            href.starts_with('/')
                && !href.starts_with("//")
                && href.bytes().all(|byte| byte.is_ascii_graphic() && byte != b'\\')
        };
        let ours = href.filter(is_local).and_then(|href| {
            let secret = match state.base.locate(href.split(['?', '#']).next()?).ok()? {
                UrlTarget::Reserved(names) if names.names().next() == Some("s") => {
                    names.names().nth(1).map(str::to_owned)
                }
                UrlTarget::File(_) | UrlTarget::Reserved(_) => None,
                UrlTarget::Ancestor(_) | UrlTarget::Outside => return None,
            };
            Some(Self { href: href.to_owned(), secret })
        });
        ours.unwrap_or_else(|| Self { href: state.base.root_href(), secret: None })
    }

    /// Opens a session, and sends the browser on. Whoever was on the way to the top lands at home.
    pub async fn enter(
        &self,
        state: &AppState,
        request: &Parts,
        principal: &Principal,
    ) -> HttpResult {
        let home = principal.caller.home().filter(|_| self.href == state.base.root_href());
        let href = home.map_or_else(|| self.href.clone(), |home| state.base.href(home, true));
        let mut response = Redirect::to(&href).into_response();
        if let Some(session) = principal.open_session(auth_request(request)?).await? {
            if self.secret.is_none() {
                // The browser forgets it now, and so could never end it.
                end_sessions(state, request).await?;
            }
            cookies::set(&mut response, request, self.cookie(state, session)?);
        }
        if let Some(name) = principal.caller.name() {
            response.extensions_mut().insert(UserName(name.into()));
        }
        Ok(response)
    }

    pub fn page(&self, state: &AppState, name: &str, fault: Option<&str>) -> HttpResult {
        let (for_link, has_provider) = (self.secret.is_some(), state.access.has_provider());
        SignIn { next: &self.href, for_link, has_provider, name, fault }.page(&state.base)
    }

    /// The page that this URL would show for `problem`.
    fn failure(&self, state: &AppState, problem: Problem) -> HttpResult {
        let (base, ui_flags) = (&self.base(state)?, state.ui_flags());
        let viewer = Viewer { base, ui_flags, caller: None, by_session: true, here: &self.href };
        let page = failure_page(&viewer, &problem)?;
        Ok(problem.with_body_of(page))
    }

    fn base(&self, state: &AppState) -> Result<BasePath, Problem> {
        Ok(match &self.secret {
            Some(secret) => state.base.nested(&Path::from_names(["s", secret])?, true),
            None => state.base.clone(),
        })
    }

    fn cookie(&self, state: &AppState, session: String) -> Result<Cookie<'static>, Problem> {
        let name = if self.secret.is_some() { LINK_COOKIE } else { USER_COOKIE };
        Ok(cookies::private(name, session, self.base(state)?.bare_href(), SESSION_LIFETIME))
    }
}
