//! Which code answers each URL and verb.

use std::{sync::Arc, time::Duration};

use axum::{
    Router,
    body::Body,
    extract::{Request, State},
    http::{HeaderValue, Method, StatusCode, header, request::Parts},
    response::Response,
    routing::get,
};
use tokio::sync::SetOnce;
use tower_http::{catch_panic::CatchPanicLayer, set_header::SetResponseHeaderLayer};

use crate::{
    Error, FileService, Path,
    http::{BasePath, Call, Place, Problem, Query},
    rest, webdav,
};

/// How long a request waits for a store that is still being opened.
const OPENING_PATIENCE: Duration = Duration::from_secs(10);

/// What is served, and where.
pub(crate) struct Site {
    pub base: BasePath,
    /// Unset while the store is being opened. Liveness must not depend on the store, so the
    /// server listens before that.
    pub files: SetOnce<Arc<dyn FileService>>,
}

pub(crate) fn router(site: Arc<Site>) -> Router {
    let own = Router::new()
        .route("/health", get(async || "ok\n"))
        .route("/ready", get(ready))
        .method_not_allowed_fallback(async |method: Method| {
            let detail = format!("{method} is not allowed here; see Allow");
            Problem::new(StatusCode::METHOD_NOT_ALLOWED, detail)
        });
    // Also at the top, so that a probe need not know the base path.
    let mut router = Router::new().nest("/-", own.clone());
    if !site.base.path().is_root() {
        router = router.nest(&format!("{}-", site.base.root_href()), own);
    }
    let nosniff = HeaderValue::from_static("nosniff");
    let nosniff = SetResponseHeaderLayer::overriding(header::X_CONTENT_TYPE_OPTIONS, nosniff);
    router.fallback(files).layer((nosniff, CatchPanicLayer::new())).with_state(site)
}

async fn ready(State(site): State<Arc<Site>>) -> Result<&'static str, Problem> {
    let ready = site.files.get().ok_or_else(still_opening)?.ready().await;
    ready.map_err(|error| Problem::from(error).with_status(StatusCode::SERVICE_UNAVAILABLE))?;
    Ok("ready\n")
}

async fn files(State(site): State<Arc<Site>>, request: Request) -> Response {
    let (parts, body) = request.into_parts();
    let (method, uri) = (parts.method.clone(), parts.uri.clone());
    let mut response = dispatch(&site, parts, body).await.unwrap_or_else(|problem| {
        if problem.status().is_server_error() {
            let (status, detail) = (problem.status().as_u16(), problem.detail());
            tracing::error!(%method, path = uri.path(), status, detail, "request failed");
        }
        webdav::render_problem(problem, &method, &site.base)
    });
    if response.status() == StatusCode::METHOD_NOT_ALLOWED {
        response.headers_mut().entry(header::ALLOW).or_insert_with(|| verbs_except(&method));
    }
    tracing::debug!(%method, path = uri.path(), status = response.status().as_u16(), "request");
    response
}

async fn dispatch(site: &Site, parts: Parts, body: Body) -> Result<Response, Problem> {
    let call = match site.locate(&parts)? {
        Place::File(path) => site.call(path, parts).await?,
        Place::Above(path) => {
            return webdav::serve_ancestor(site.call(path, parts).await?, body).await;
        }
        Place::Reserved if parts.method.is_safe() || parts.method == "PROPFIND" => {
            return Err(Problem::new(StatusCode::NOT_FOUND, "the server has no such route"));
        }
        Place::Reserved => {
            let detail = "at the top, the name - is reserved for the server; choose another";
            return Err(Problem::new(StatusCode::FORBIDDEN, detail));
        }
        Place::Outside => {
            let detail = format!("the files are under {}", site.base.root_href());
            return Err(Problem::new(StatusCode::NOT_FOUND, detail));
        }
    };
    match call.parts.method.as_str() {
        "GET" | "HEAD" => rest::get(call).await,
        "PUT" => rest::put(call, body).await,
        "POST" => rest::post(call, body).await,
        "PATCH" => rest::patch(call, body).await,
        "DELETE" => rest::delete(call).await,
        "MOVE" => rest::rename(call).await,
        "COPY" => rest::copy(call).await,
        _ => webdav::serve(call, body).await,
    }
}

impl Site {
    fn locate(&self, request: &Parts) -> Result<Place, Problem> {
        let path = request.uri.path();
        if !path.starts_with('/') {
            // `OPTIONS *` asks about the server as a whole.
            return (request.method == Method::OPTIONS)
                .then(|| Place::File(Path::root()))
                .ok_or_else(|| Problem::bad_request("the URL's path must start with /"));
        }
        // A proxy that takes the base path off the URL says so in this header.
        let prefix = request.headers.get("x-forwarded-prefix").and_then(|text| text.to_str().ok());
        match prefix.map(|prefix| self.base.locate(prefix)) {
            Some(Ok(Place::File(rest))) if rest.is_root() => BasePath::default().locate(path),
            _ => self.base.locate(path),
        }
    }

    async fn call(&self, path: Path, parts: Parts) -> Result<Call, Problem> {
        Ok(Call {
            state_lists: webdav::parse_if(&parts.headers, &path, &self.base)?,
            files: self.files().await?,
            base: self.base.clone(),
            query: Query::parse(parts.uri.query()),
            path,
            parts,
        })
    }

    async fn files(&self) -> Result<Arc<dyn FileService>, Error> {
        if let Some(files) = self.files.get() {
            return Ok(files.clone());
        }
        let opened = tokio::time::timeout(OPENING_PATIENCE, self.files.wait()).await;
        opened.cloned().map_err(|_| still_opening())
    }
}

fn still_opening() -> Error {
    Error::unavailable("the server is still waiting for its store; try again")
}

fn verbs_except(refused: &Method) -> HeaderValue {
    let others: Vec<_> = webdav::METHODS.split(", ").filter(|verb| refused != verb).collect();
    HeaderValue::try_from(others.join(", ")).expect("verbs are visible ASCII")
}
