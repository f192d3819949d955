//! The S3 port: finding out who signed a request, and handing it to its operation.

use std::{panic::AssertUnwindSafe, sync::Arc};

use axum::{
    extract::{Request, State},
    http::{Method, StatusCode},
    response::Response,
    routing::{MethodRouter, any_service},
};
use futures_util::FutureExt;
use tower::Service;

use super::{
    context::RequestContext,
    state::AppState,
    transport::{Origins, Protocol},
};
use crate::{
    auth::{AuthError, AuthRequest, authorize},
    http::{
        common::{HttpResult, Problem, auth_request},
        s3::{self, Arrival, CorsGrant, Operation, S3Request, S3Settings},
    },
    memory,
};

struct S3 {
    state: Arc<AppState>,
    origins: Origins,
    settings: Arc<S3Settings>,
}

pub(crate) fn s3_protocol(
    state: Arc<AppState>,
    origins: Origins,
    settings: S3Settings,
) -> Protocol {
    let port = Arc::new(S3 { state, origins, settings: Arc::new(settings) });
    let router: MethodRouter = any_service(axum::handler::Handler::with_state(serve, port));
    let route = move |request| router.clone().call(request);
    let render_problem = |problem| s3::render(problem, None);
    Protocol { route: Box::new(route), render_problem, judges_origins: true }
}

async fn serve(State(port): State<Arc<S3>>, request: Request) -> Response {
    let (parts, body) = request.into_parts();
    let (mut context, mut cors) = (RequestContext::new(&port.state, &parts), CorsGrant::default());
    let work = dispatch(&port, &mut context, &mut cors, Request::from_parts(parts, body));
    let result = AssertUnwindSafe(work).catch_unwind().await;
    let mut response = context.finish(result, |context, problem| {
        // Its clients sign a request or do not, and are never challenged.
        let is_challenge = problem.status() == StatusCode::UNAUTHORIZED;
        let problem = if is_challenge { s3::access_denied(problem.detail()) } else { problem };
        s3::render(problem, context.id.as_ref().and_then(|id| id.to_str().ok()))
    });
    cors.add_to(&mut response);
    response.headers_mut().extend(context.id.map(|id| (s3::REQUEST_ID, id)));
    response
}

async fn dispatch(
    S3 { state, origins, settings }: &S3,
    context: &mut RequestContext<'_>,
    cors: &mut CorsGrant,
    request: Request,
) -> HttpResult {
    let (foreign_host, foreign_origin) =
        (origins.refuse_host(&request), origins.refuse_origin(&request));
    let (parts, body) = request.into_parts();
    let head = Arrival::locate(parts, settings)?;
    *cors = CorsGrant::find(&**state.wait_for_store().await?, &head).await?;
    if head.parts.method == Method::OPTIONS {
        return cors.answer_preflight(&head);
    }
    let Arrival { head, body, signature } = Arrival::read(head, body).await?;
    let (access, attempt) = (&state.access, auth_request(&head.parts)?);
    let is_signed = signature.is_some();
    let (principal, chunk_signer) = match signature {
        Some(signature) => {
            let id = signature.access_key_id.clone();
            let accepted =
                access.accept_access_key(&id, attempt, |secret| signature.verify(secret)).await;
            accepted.map_err(refused)??
        }
        // A page can make a browser send anything but a signature.
        None => match foreign_host.or(foreign_origin.filter(|_| !cors.allows())) {
            Some(refusal) => return Err(refusal),
            None => (
                access
                    .sign_in(AuthRequest { authorization: None, ..attempt })
                    .await
                    .map_err(refused)?,
                None,
            ),
        },
    };
    context.principal = Some(principal.clone());
    let operation = Operation::find(&head)?;
    context.operation = Some(operation.name);
    let (caller, address) = (principal.caller.clone(), attempt.client.address);
    memory::admit(caller.user(), address).await?;
    let (files, access, settings) = (authorize(principal)?, access.clone(), settings.clone());
    operation
        .run(S3Request { head, files, caller, access, settings, is_signed, chunk_signer }, body)
        .await
}

fn refused(error: AuthError) -> Problem {
    let detail = match error {
        AuthError::Failed(error) => return error.into(),
        AuthError::Ended => "this access key's user has no access now",
        _ => "this access key is not known; its token may have expired, or have been revoked",
    };
    s3::refusal(StatusCode::FORBIDDEN, "InvalidAccessKeyId", detail)
}
