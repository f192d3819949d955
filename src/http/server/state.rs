//! What all handlers of a server have in common.

use std::{
    sync::{Arc, atomic::AtomicBool},
    time::Duration,
};

use axum::{
    body::Body,
    http::{Method, request::Parts},
};
use parking_lot::Mutex;
use tokio::sync::SetOnce;

use crate::{
    Error, Path,
    api::Service,
    auth::Access,
    http::{
        common::{BasePath, Problem, UiFlags, UrlTarget},
        ui,
    },
};

/// How long a request waits for a store that is still being opened.
const STORE_OPEN_TIMEOUT: Duration = Duration::from_secs(10);

/// What is served, and where.
pub(crate) struct AppState {
    pub base: BasePath,
    pub access: Arc<Access>,
    /// See [`ui_flags`](Self::ui_flags).
    pub initial_flags: UiFlags,
    /// Unset while the store is being opened. Liveness must not depend on the store, so the
    /// server listens before that.
    pub files: SetOnce<Arc<dyn Service>>,
    /// Why the store is not open yet, if it takes an operator to mend that.
    pub open_error: Mutex<Option<Error>>,
    /// Set once the server is about to stop, so that a load balancer turns away from it.
    pub draining: AtomicBool,
}

/// A request for a route that asks for no credentials.
pub(super) struct PublicRequest {
    pub state: Arc<AppState>,
    /// What the variables of the route's template matched.
    pub path: Path,
    pub parts: Parts,
    pub body: Body,
}

impl AppState {
    /// A server may get its first user while it runs.
    pub(super) fn ui_flags(&self) -> UiFlags {
        UiFlags { has_users: self.access.has_users(), ..self.initial_flags }
    }

    pub(super) fn locate(&self, request: &Parts) -> Result<UrlTarget, Problem> {
        let path = request.uri.path();
        if !path.starts_with('/') {
            // `OPTIONS *` asks about the server as a whole.
            return (request.method == Method::OPTIONS)
                .then(|| UrlTarget::File(Path::root()))
                .ok_or_else(|| Problem::bad_request("the URL's path must start with /"));
        }
        if self.is_stripped(request) {
            BasePath::default().locate(path)
        } else {
            self.base.locate(path)
        }
    }

    /// A proxy that takes the base path off the URL says so in a header.
    fn is_stripped(&self, request: &Parts) -> bool {
        let prefix = request.headers.get("x-forwarded-prefix").and_then(|text| text.to_str().ok());
        let place = prefix.map(|prefix| self.base.locate(prefix));
        matches!(place, Some(Ok(UrlTarget::File(rest))) if rest.is_root())
    }

    /// For a request that wants a page, the URL at which its browser can get one again.
    pub(super) fn page_href(&self, request: &Parts) -> Option<String> {
        let url = request.uri.path_and_query().filter(|_| ui::wants_page(request))?;
        let base = if self.is_stripped(request) { self.base.bare_href() } else { "" };
        let rest = if request.method == Method::POST { url.path() } else { url.as_str() };
        Some(format!("{}{rest}", base.trim_end_matches('/')))
    }

    pub(super) async fn wait_for_store(&self) -> Result<&Arc<dyn Service>, Error> {
        if let Some(files) = self.files.get() {
            return Ok(files);
        }
        self.open_error().map_or(Ok(()), Err)?;
        let opened = Box::pin(tokio::time::timeout(STORE_OPEN_TIMEOUT, self.files.wait())).await;
        opened.map_err(|_| self.open_error().unwrap_or_else(still_opening))
    }

    pub(super) fn open_error(&self) -> Option<Error> {
        self.open_error.lock().clone()
    }
}

pub(super) fn still_opening() -> Error {
    Error::unavailable("the server is still waiting for its store; try again")
}
