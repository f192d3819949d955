//! The main port's `axum::Router`, built from the table of routes.
//!
//! axum matches the path. It compares raw bytes, so it is given the path in one canonical spelling.
//! The method is looked up here, since axum's filters lack WebDAV's and would serve HEAD by GET.

use std::{collections::BTreeSet, mem, panic::AssertUnwindSafe, sync::Arc};

use axum::{
    Router,
    body::Body,
    extract::{Request, State},
    http::{Method, StatusCode, Uri, header, request::Parts},
    response::{IntoResponse, Response},
    routing::any,
};
use futures_util::FutureExt;
use tower::Service;

use super::{
    context::{AuthPolicy, RequestContext},
    routes::{self, ANCESTOR_ROUTES, AT_THE_TOP, FILES, Handler, ROUTES, Route, UPLOADS},
    state::{AppState, PublicRequest},
    transport::Protocol,
};
use crate::{
    Path,
    http::{
        common::{BasePath, HttpResult, Problem, UrlTarget, refuse_unsupported_headers},
        tus,
    },
};

/// More names than any pattern has after `/-/`. The router sees no further ones, since a whole
/// path can be too long for a `Uri` once it is encoded.
const MAX_ROUTED_NAMES: usize = 6;

/// What one of the router's patterns leads to.
#[derive(Clone)]
struct Endpoint {
    state: Arc<AppState>,
    /// `None` if no pattern matched.
    template: Option<&'static str>,
    /// The template and the policy of the mount that it lies below.
    mount: Option<(&'static str, AuthPolicy)>,
}

/// In a request's extensions, while it passes through the router.
#[derive(Clone)]
struct Located {
    original_uri: Uri,
    target: Result<UrlTarget, Problem>,
}

pub(crate) fn main_protocol(state: Arc<AppState>) -> Protocol {
    let router = build(&state);
    let route = move |request| router.clone().call(canonicalize(&state, request));
    Protocol {
        route: Box::new(route),
        render_problem: Problem::into_response,
        judges_origins: false,
    }
}

fn build(state: &Arc<AppState>) -> Router {
    let endpoint = |template, mount| {
        any(serve).with_state::<()>(Endpoint { state: state.clone(), template, mount })
    };
    let mut router = Router::new().fallback_service(endpoint(None, None));
    let mut templates = BTreeSet::new();
    for route in ROUTES.iter().filter(|route| templates.insert(route.path)) {
        let Handler::Mount(policy) = route.handler else {
            let pattern = if route.path == FILES { "/" } else { route.path };
            router = router.route(pattern, endpoint(Some(route.path), None));
            continue;
        };
        let (prefix, mount) = (route.path.trim_end_matches(FILES), Some((route.path, policy)));
        let files = [("", FILES), ("/{*path}", FILES)];
        for (pattern, template) in files.into_iter().chain(UPLOADS.map(|it| (it, it))) {
            router = router.route(&format!("{prefix}{pattern}"), endpoint(Some(template), mount));
        }
    }
    router
}

/// Decodes the URL, and puts in its place one without the base path, empty names or needless
/// escapes. All that is not below `/-/` becomes `/`, so that axum does not decode it again.
fn canonicalize(state: &AppState, request: Request) -> Request {
    let canonical = |names: &Path| {
        let names = names.prefix(names.depth().min(MAX_ROUTED_NAMES));
        format!("/-{}", BasePath::default().href(&names, false))
    };
    let (mut parts, body) = request.into_parts();
    let mut target = state.locate(&parts);
    if let Ok(UrlTarget::Outside) = target
        && let Ok(UrlTarget::Reserved(names)) = BasePath::default().locate(parts.uri.path())
        && AT_THE_TOP.contains(&&*canonical(&names))
    {
        target = Ok(UrlTarget::Reserved(names));
    }
    let uri = match &target {
        Ok(UrlTarget::Reserved(names)) => canonical(names).try_into().expect("it is short ASCII"),
        _ => Uri::default(),
    };
    let original_uri = mem::replace(&mut parts.uri, uri);
    parts.extensions.insert(Located { original_uri, target });
    Request::from_parts(parts, body)
}

async fn serve(State(endpoint): State<Endpoint>, request: Request) -> Response {
    let (mut parts, body) = request.into_parts();
    let Located { original_uri, target } = parts.extensions.remove().expect("it was canonicalized");
    parts.uri = original_uri;
    let is_tus = tus::is_tus_request(&parts);
    let mut context = RequestContext::new(&endpoint.state, &parts);
    let result = AssertUnwindSafe(endpoint.dispatch(&mut context, target, parts, body));
    let result = result.catch_unwind().await;
    let mut response = context.finish(result, RequestContext::render_problem);
    if is_tus {
        tus::add_version_header(&mut response);
    }
    if response.status() == StatusCode::METHOD_NOT_ALLOWED {
        let others = || routes::allowed_methods(FILES, Some(&context.method));
        response.headers_mut().entry(header::ALLOW).or_insert_with(others);
    }
    response
}

impl Endpoint {
    async fn dispatch(
        &self,
        context: &mut RequestContext<'_>,
        target: Result<UrlTarget, Problem>,
        parts: Parts,
        body: Body,
    ) -> HttpResult {
        let is_ancestor = matches!(target, Ok(UrlTarget::Ancestor(_)));
        let (route, path) = self.select(target?, &parts)?;
        let (policy, handler) = match route.handler {
            Handler::Authenticated(policy, handler) => (policy, handler),
            Handler::Public(handler) => {
                let state = self.state.clone();
                return handler(PublicRequest { state, path, parts, body }).await;
            }
            Handler::Mount(_) => unreachable!("no endpoint has a mount's template"),
        };
        let policy = self.mount.map_or(policy, |(_, policy)| policy);
        let req = context.authenticate(policy, path, route.options, parts).await?;
        if !is_ancestor {
            refuse_unsupported_headers(&req.parts, UPLOADS.contains(&route.path))?;
            if matches!(route.method, "GET" | "HEAD" | "PROPFIND" | "REPORT") {
                req.query.refuse_misplaced(routes::is_option)?;
            }
        }
        handler(req, body).await
    }

    /// The request's row of the table, and what the variables of its template matched.
    fn select(
        &self,
        target: UrlTarget,
        request: &Parts,
    ) -> Result<(&'static Route, Path), Problem> {
        let method = &request.method;
        let names = match target {
            UrlTarget::File(path) => return Ok((find(ROUTES, FILES, method)?, path)),
            UrlTarget::Ancestor(path) => return Ok((find(ANCESTOR_ROUTES, FILES, method)?, path)),
            UrlTarget::Reserved(names) => names,
            UrlTarget::Outside => {
                let detail = format!("the files are under {}", self.state.base.root_href());
                return Err(Problem::new(StatusCode::NOT_FOUND, detail));
            }
        };
        let template = self.template.ok_or_else(|| no_route(method))?;
        // Each template begins with `/-`, and has its variables last.
        let variables = |template: &str| {
            names.below(template.split('/').skip(2).take_while(|it| !it.starts_with('{')).count())
        };
        let Some((mount, policy)) = self.mount else {
            return Ok((find(ROUTES, template, method)?, variables(template)));
        };
        let path = variables(mount);
        // Below a mount, `-` is a name like any other to all protocols but tus.
        if UPLOADS.contains(&template)
            && (tus::is_tus_request(request) || method == Method::OPTIONS)
            && let Ok(route) = find(ROUTES, template, method)
        {
            let secret = path.prefix(usize::from(policy == AuthPolicy::Link));
            let id = path.below(secret.depth() + ["-", "uploads"].len());
            return Ok((route, secret.followed_by(&id)));
        }
        Ok((find(ROUTES, FILES, method)?, path))
    }
}

fn find(
    table: &'static [Route],
    template: &str,
    method: &Method,
) -> Result<&'static Route, Problem> {
    let mut routes = table.iter().filter(|route| route.path == template);
    routes.find(|route| method == route.method || route.method == "*").ok_or_else(|| {
        let detail = format!("{method} is not allowed here; see Allow");
        Problem::new(StatusCode::METHOD_NOT_ALLOWED, detail)
            .with_header(header::ALLOW, routes::allowed_methods(template, None))
    })
}

fn no_route(method: &Method) -> Problem {
    if method.is_safe() || method == "PROPFIND" {
        return Problem::new(StatusCode::NOT_FOUND, "the server has no such route");
    }
    Problem::reserved_name()
}
