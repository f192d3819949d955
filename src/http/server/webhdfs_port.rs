//! The WebHDFS port: authenticating a request, and handing it to its operation.

use std::{panic::AssertUnwindSafe, sync::Arc};

use axum::{
    body::Body,
    extract::{Request, State},
    http::{HeaderValue, header, request::Parts},
    response::Response,
    routing::{MethodRouter, any_service},
};
use futures_util::FutureExt;
use tower::Service;
use tower_http::set_header::SetResponseHeader;

use super::{
    context::{AuthPolicy, RequestContext},
    state::AppState,
    transport::Protocol,
};
use crate::http::{
    common::{HttpResult, refuse_unsupported_headers},
    webhdfs::{self, HdfsRequest, Operation, Parameters},
};

#[derive(Clone)]
struct WebHdfs {
    state: Arc<AppState>,
    secure: bool,
}

pub(crate) fn webhdfs_protocol(state: Arc<AppState>, secure: bool) -> Protocol {
    let service = axum::handler::Handler::with_state(serve, WebHdfs { state, secure });
    // A URL or an answer may hold a token.
    let caching = HeaderValue::from_static("no-store, no-transform");
    let router: MethodRouter =
        any_service(SetResponseHeader::overriding(service, header::CACHE_CONTROL, caching));
    let route = move |request| router.clone().call(request);
    Protocol { route: Box::new(route), render_problem: webhdfs::render, judges_origins: false }
}

async fn serve(State(port): State<WebHdfs>, request: Request) -> Response {
    let (parts, body) = request.into_parts();
    let mut context = RequestContext::new(&port.state, &parts);
    let result = AssertUnwindSafe(dispatch(&port, &mut context, parts, body)).catch_unwind().await;
    context.finish(result, |_, problem| webhdfs::render(problem))
}

async fn dispatch(
    WebHdfs { state, secure }: &WebHdfs,
    context: &mut RequestContext<'_>,
    mut parts: Parts,
    body: Body,
) -> HttpResult {
    // Taken out, or `authenticate` would decode the query a second time.
    let uri = std::mem::take(&mut parts.uri);
    let path = webhdfs::locate(uri.path())?;
    let parameters = Parameters::parse(uri.query())?;
    let operation = Operation::find(&parts.method, &parameters)?;
    context.operation = Some(operation.name);
    // A browser sends the main port's cookies to every port of the host.
    parts.headers.remove(header::COOKIE);
    webhdfs::apply_delegation(&parameters, &path, &mut parts)?;
    let req = context.authenticate(AuthPolicy::PathGrant, path, &[], parts).await?;
    refuse_unsupported_headers(&req.parts, false)?;
    let access = state.access.clone();
    let request = HdfsRequest { req, uri, parameters, secure: *secure, access };
    operation.run(request, body).await
}
