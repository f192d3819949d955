//! What surrounds a handler: authentication before it, and the wording and logging of its errors.

use std::thread;

use axum::{
    http::{HeaderValue, Method, StatusCode, Uri, header, request::Parts},
    response::Response,
};
use percent_encoding::percent_decode_str;

use super::{
    state::AppState,
    transport::{OperationName, REQUEST_ID, UserName},
};
use crate::{
    ErrorKind, Path,
    auth::{AuthError, AuthRequest, Caller, Delegation, Principal, authorize, redact},
    http::{
        common::{
            BasePath, FileRequest, HttpResult, Problem, Query, auth_request,
            cookies::{self, USER_COOKIE},
            parse_if, user_agent,
        },
        ui::{self, SignIn, Viewer},
        webdav,
    },
    memory,
};

/// Browsers do not know this scheme, so they show the page instead of asking for a password.
pub(super) const FORM_CHALLENGE: HeaderValue = HeaderValue::from_static(r#"Form realm="cassdav""#);
const USER_CHALLENGE: &str = r#"Basic realm="cassdav", charset="UTF-8""#;
/// A realm of its own, or a browser would take a link's password for the user's.
const LINK_CHALLENGE: &str = r#"Basic realm="cassdav link", charset="UTF-8""#;
pub(super) const ENDED: &str = "these credentials have expired, or their user has no access now; \
                                a user of the identity provider may need to sign in again in a browser";
/// The user whom the page that sends a request shows, percent-encoded.
const SEEN_USER: &str = "x-cassdav-user";

/// Who may use a route, once the server has users. The file system then checks each operation.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum AuthPolicy {
    /// Users, and anonymous callers who have a grant on the path or below it.
    PathGrant,
    /// Users, and anonymous callers who have a grant anywhere.
    AnyGrant,
    /// Users only.
    Users,
    /// Users only, and always asked by Basic. Many clients send nothing until they are challenged.
    Private,
    /// Whoever has a share link. The path's first name is its secret.
    Link,
}

/// What is needed to finish a response, after the handler has taken the request.
pub(super) struct RequestContext<'a> {
    state: &'a AppState,
    pub method: Method,
    uri: Uri,
    pub id: Option<HeaderValue>,
    /// For the logs, where the method and the path do not tell it.
    pub operation: Option<&'static str>,
    base: BasePath,
    pub principal: Option<Principal>,
    by_link: bool,
    /// Whether to ask for credentials by a form, and not by Basic.
    uses_forms: bool,
    /// The request's URL, if it wants a page.
    page_href: Option<String>,
}

impl<'a> RequestContext<'a> {
    pub fn new(state: &'a AppState, request: &Parts) -> Self {
        Self {
            state,
            method: request.method.clone(),
            uri: request.uri.clone(),
            id: request.headers.get(REQUEST_ID).cloned(),
            operation: None,
            base: state.base.clone(),
            principal: None,
            by_link: false,
            uses_forms: uses_forms(request),
            page_href: state.page_href(request),
        }
    }

    pub async fn authenticate(
        &mut self,
        policy: AuthPolicy,
        mut path: Path,
        options: &'static [&'static str],
        parts: Parts,
    ) -> Result<FileRequest, Problem> {
        let state = self.state;
        // First, since nobody is known before the store is open.
        state.wait_for_store().await?;
        let attempt = auth_request(&parts)?;
        let address = attempt.client.address;
        let principal = if policy == AuthPolicy::Link {
            let secret = path.names().next().unwrap_or_default();
            self.base = state.base.nested(&Path::from_names(["s", secret])?, true);
            self.by_link = true;
            let principal = Box::pin(state.access.follow_link(secret, attempt)).await;
            let principal = principal.map_err(|error| auth_problem(error, LINK_CHALLENGE))?;
            path = path.below(1);
            // To WebDAV a link to a file is a folder that holds it, so that it can be mounted.
            if path.is_root() && matches!(parts.method, Method::GET | Method::HEAD) {
                path = principal.caller.linked_file().unwrap_or(path);
            }
            path = principal.caller.renamed_file(&path).unwrap_or(path);
            principal
        } else {
            if policy == AuthPolicy::Private {
                self.base = state.base.nested(&"private".parse()?, false);
                self.uses_forms = false;
            }
            let principal = sign_in(state, attempt, &parts).await;
            principal.map_err(|error| user_problem(state, error))?
        };
        self.principal = Some(principal.clone());
        let mut req = FileRequest {
            state_lists: parse_if(&parts.headers, &path, &self.base)?,
            caller: principal.caller.clone(),
            files: authorize(principal.clone())?,
            principal,
            base: self.base.clone(),
            ui_flags: state.ui_flags(),
            query: Query::parse(parts.uri.query(), options),
            path,
            parts,
        };
        if req.caller.name().is_none()
            && state.access.has_users()
            && !admits_anonymous(&req, policy)
        {
            return Err(user_problem(state, AuthError::Missing));
        }
        if let Some(shown) = req.header(SEEN_USER)?
            && req.is_other_than(&percent_decode_str(shown).decode_utf8_lossy())
        {
            let detail =
                format!("the caller is not the user whom {SEEN_USER} names; sign in again");
            return Err(challenge(Problem::new(StatusCode::UNAUTHORIZED, detail), USER_CHALLENGE));
        }
        memory::admit(req.caller.user(), address).await?;
        if !req.state_lists.is_empty() {
            Box::pin(webdav::check_sync_tokens(&mut req)).await?;
        }
        Ok(req)
    }

    /// Makes the response of a handler's result, or of its panic. `render` words an error as the
    /// port's clients expect it.
    pub fn finish(
        &self,
        result: thread::Result<HttpResult>,
        render: fn(&Self, Problem) -> Response,
    ) -> Response {
        let panicked =
            |_| Err(Problem::new(StatusCode::INTERNAL_SERVER_ERROR, "the server has a bug"));
        let mut response = result.unwrap_or_else(panicked).unwrap_or_else(|problem| {
            let detail = problem.status().is_server_error().then(|| problem.detail().to_owned());
            // Neither a full quota nor what is not supported is a fault of the server's.
            let is_refusal = problem.kind() == Some(ErrorKind::QuotaExceeded)
                || problem.status() == StatusCode::NOT_IMPLEMENTED;
            let response = render(self, self.challenge_if_anonymous(problem));
            if response.status().is_server_error() && !is_refusal {
                let Self { method, operation: op, .. } = self;
                let request_id = self.id.as_ref().and_then(|id| id.to_str().ok());
                let (path, status) = (&*redact(self.uri.path()), response.status().as_u16());
                tracing::error!(request_id, %method, path, op, status, detail, "request failed");
            }
            response
        });
        if let Some(name) = self.operation {
            response.extensions_mut().insert(OperationName(name));
        }
        if let Some(name) = self.caller().and_then(Caller::name) {
            response.extensions_mut().insert(UserName(name.into()));
        }
        if self.caller().is_some_and(Caller::is_visitor) {
            // A shared page must not hand its URL, which is the secret, to the sites that it links to.
            let policy = HeaderValue::from_static("no-referrer");
            response.headers_mut().entry(header::REFERRER_POLICY).or_insert(policy);
        }
        response
    }

    /// An error on the main port: a page for a browser, and else JSON or WebDAV's XML.
    pub fn render_problem(&self, problem: Problem) -> Response {
        let asks = self.uses_forms && problem.status() == StatusCode::UNAUTHORIZED;
        let page = self.page_href.as_deref().and_then(|here| {
            let Self { base, by_link, uses_forms: by_session, .. } = self;
            let page = if asks {
                SignIn {
                    next: here,
                    for_link: *by_link,
                    has_provider: self.state.access.has_provider(),
                    name: "",
                    fault: None,
                }
                .page(base)
            } else {
                let (ui_flags, by_session) = (self.state.ui_flags(), *by_session);
                let caller = self.caller();
                ui::failure_page(&Viewer { base, ui_flags, caller, by_session, here }, &problem)
            };
            page.ok()
        });
        let mut response = match page {
            Some(page) => problem.with_body_of(page),
            None => webdav::render_problem(problem, &self.method, &self.base),
        };
        if asks {
            response.headers_mut().insert(header::WWW_AUTHENTICATE, FORM_CHALLENGE);
        }
        response
    }

    fn caller(&self) -> Option<&Caller> {
        self.principal.as_ref().map(|principal| &*principal.caller)
    }

    /// An anonymous caller who is denied is asked to sign in.
    fn challenge_if_anonymous(&self, problem: Problem) -> Problem {
        let anonymous = self.caller().is_some_and(|caller| caller.name().is_none());
        if anonymous && problem.kind() == Some(ErrorKind::Denied) {
            return challenge(problem.with_hint("sign in"), USER_CHALLENGE);
        }
        problem
    }
}

fn user_problem(state: &AppState, error: AuthError) -> Problem {
    let problem = auth_problem(error, USER_CHALLENGE);
    match problem.status() == StatusCode::UNAUTHORIZED && state.access.has_suspended_users() {
        true => problem.with_hint("but the server's users file is broken, as its log explains"),
        false => problem,
    }
}

/// Whether a browser sent this for one of our pages. Some other clients accept HTML too, and
/// must still be challenged for Basic.
fn uses_forms(request: &Parts) -> bool {
    let headers = &request.headers;
    let is = |name, value| headers.get(name).is_some_and(|given| given == value);
    let navigates = is("sec-fetch-mode", "navigate") || is("upgrade-insecure-requests", "1");
    !headers.contains_key(header::AUTHORIZATION)
        && (navigates && ui::wants_page(request)
            || is("x-requested-with", "cassdav")
            || is("sec-fetch-site", "same-origin") && is("sec-fetch-mode", "no-cors"))
}

/// The file system would deny it too. But OPTIONS never gets there, and clients expect their
/// challenge at the first request.
fn admits_anonymous(req: &FileRequest, policy: AuthPolicy) -> bool {
    let FileRequest { caller, path, parts: request, .. } = req;

    // Windows decides by its first OPTIONS whether to sign in at all.
    let windows_probe = request.method == Method::OPTIONS
        && user_agent(request).starts_with(b"Microsoft-WebDAV-MiniRedir");
    match policy {
        AuthPolicy::PathGrant => !windows_probe && caller.reaches(path),
        AuthPolicy::AnyGrant => !windows_probe && caller.reaches(&Path::root()),
        AuthPolicy::Users | AuthPolicy::Private | AuthPolicy::Link => false,
    }
}

/// A session that has ended counts as none, since a browser sends it unasked.
async fn sign_in(
    state: &AppState,
    attempt: AuthRequest<'_>,
    request: &Parts,
) -> Result<Principal, AuthError> {
    if attempt.authorization.is_none() && state.access.has_users() {
        if let Some(cookie) = cookies::get(&request.headers, USER_COOKIE)
            && let Some(principal) = state.access.resume_session(cookie).await?
        {
            return Ok(principal);
        }
        if let Some(delegation) = request.extensions.get::<Delegation>() {
            return state.access.accept_delegation(delegation).await;
        }
    }
    state.access.sign_in(attempt).await
}

fn auth_problem(error: AuthError, how: &'static str) -> Problem {
    let detail = match error {
        AuthError::Missing if how == LINK_CHALLENGE => "give this link's password, with any name",
        AuthError::Missing => "sign in, with a name and password or with a token",
        AuthError::Wrong => "these credentials are wrong",
        AuthError::Ended => ENDED,
        AuthError::Rejected(cause) => {
            return challenge(Problem::new(StatusCode::UNAUTHORIZED, cause), how);
        }
        AuthError::Throttled => {
            let detail = "too many attempts to sign in have failed; check the password";
            return Problem::new(StatusCode::TOO_MANY_REQUESTS, detail)
                .with_header(header::RETRY_AFTER, HeaderValue::from_static("60"))
                .with_header(header::WWW_AUTHENTICATE, HeaderValue::from_static(how));
        }
        AuthError::Failed(error) => return error.into(),
    };
    challenge(Problem::new(StatusCode::UNAUTHORIZED, detail), how)
}

/// Bearer is not offered, since Office would take it for a sign-in with Microsoft.
fn challenge(problem: Problem, how: &'static str) -> Problem {
    let how = HeaderValue::from_static(how);
    problem.with_status(StatusCode::UNAUTHORIZED).with_header(header::WWW_AUTHENTICATE, how)
}
