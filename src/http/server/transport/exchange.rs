//! One request on a connection.

use std::{
    convert::Infallible,
    sync::{Arc, atomic::Ordering::Relaxed},
};

use axum::{
    body::Body,
    extract::Request,
    http::{HeaderName, HeaderValue, StatusCode, Version, header},
    response::Response,
};
use http_body::Body as _;
use hyper::body::Incoming;

use super::{
    Server,
    bodies::{RequestBody, ResponseBody},
    connection::Connection,
    defects::Defect,
    request_log::RequestLog,
};
use crate::{
    http::common::{HttpResult, Problem, is_read, require_one_host},
    memory::RequestBudget,
};

/// A head up to this size is covered by what its connection holds.
const SMALL_HEAD_BYTES: usize = 2 << 10;
/// What a larger head's paths and conditions can come to, once they are parsed.
const HEAD_GROWTH: usize = 8;
const STREAM_BYTES: usize = 32 << 10;
/// A chunk of the size used when memory is short, and the buffers on the way to it.
const UPLOAD_BYTES: u64 = 120 << 10;
/// The small frames of a streamed reply. Larger ones are paid for by whoever makes them.
const DOWNLOAD_BYTES: usize = 120 << 10;

pub(super) async fn run(
    connection: Arc<Connection>,
    defect: Option<Defect>,
    mut request: Request<Incoming>,
) -> Result<Response<ResponseBody>, Infallible> {
    let Server { limits, origins, .. } = &connection.shared.server;
    let refuse = connection.protocol.render_problem;
    let mut log = RequestLog::begin(connection.clone(), &mut request);
    let is_http2 = request.version() >= Version::HTTP_2;
    let origin = origins.listed(&request);
    let request = request.map(|body| match body.is_end_stream() {
        true => Body::empty(),
        false => Body::new(RequestBody::new(body, is_http2, &mut log)),
    });

    let budget =
        admit(&connection, &request, defect).and_then(|()| open_budget(&connection, &request));
    let (budget, answer) = match budget {
        Err(problem) => (None, Err(problem)),
        Ok(budget) => {
            let answer = match origins.intercept(&request, connection.protocol.judges_origins) {
                Some(answer) => answer,
                None => answer(&connection, &budget, request).await,
            };
            (Some(budget), answer)
        }
    };
    let mut response = answer.unwrap_or_else(refuse);
    let received = log.received.as_deref();
    let unread = received.is_some_and(|body| !body.ended.load(Relaxed));
    if received.is_some_and(|body| body.stalled.load(Relaxed)) {
        let timeout = humantime::format_duration(limits.stall_timeout);
        let detail = format!("no byte of the body came for {timeout}; send the request again");
        let (parts, _) = response.into_parts();
        response = refuse(Problem::new(StatusCode::REQUEST_TIMEOUT, detail));
        *response.extensions_mut() = parts.extensions;
    }

    log.answer(&mut response);
    let headers = response.headers_mut();
    headers.insert(header::X_CONTENT_TYPE_OPTIONS, HeaderValue::from_static("nosniff"));
    origins.add_cors_headers(origin, headers);
    // After an unread body the connection cannot go on, and the client must know not to reuse it.
    if !is_http2 && (unread || connection.should_yield()) {
        headers.insert(header::CONNECTION, HeaderValue::from_static("close"));
    }
    Ok(response.map(|body| ResponseBody::new(body, log, budget, is_http2)))
}

/// The router's answer, if there is room to keep it until the client takes it.
async fn answer(
    connection: &Connection,
    budget: &Arc<RequestBudget>,
    request: Request,
) -> HttpResult {
    let (is_safe, vital) = (is_read(request.method()), is_probe(&request));
    let Ok(response) = budget.run(vital, (connection.protocol.route)(request)).await?;
    let room = match response.body().size_hint().exact() {
        Some(length) => budget.resize(length as usize / 4 * 5),
        None => budget.grow_to(DOWNLOAD_BYTES),
    };
    // A write has happened, and its reply is small.
    match room {
        Err(error) if is_safe => Err(error.into()),
        _ => Ok(response),
    }
}

/// A file of such a name gains little: it is authenticated like any other.
fn is_probe(request: &Request) -> bool {
    let path = request.uri().path();
    (path.ends_with("/-/health") || path.ends_with("/-/ready"))
        && request.body().is_end_stream()
        && head_bytes(request) <= SMALL_HEAD_BYTES
}

fn open_budget(connection: &Connection, request: &Request) -> Result<Arc<RequestBudget>, Problem> {
    let (is_http2, body) = (request.version() >= Version::HTTP_2, request.body());
    let head = Some(head_bytes(request)).filter(|&bytes| bytes > SMALL_HEAD_BYTES).unwrap_or(0);
    let stream = if is_http2 && !is_probe(request) { STREAM_BYTES } else { 0 };
    if is_http2 && !body.is_end_stream() {
        connection.open_window()?;
    }
    let length = body.size_hint().exact().unwrap_or(u64::MAX);
    let body = length.saturating_mul(2).min(UPLOAD_BYTES) as usize;
    Ok(RequestBudget::open(&connection.budget, HEAD_GROWTH * head + stream, body, is_http2)?)
}

fn admit(
    connection: &Connection,
    request: &Request,
    defect: Option<Defect>,
) -> Result<(), Problem> {
    let limit = connection.shared.server.limits.header_bytes;
    if head_bytes(request) > limit {
        let detail = format!("the URL and the headers may take {limit} bytes together");
        return Err(Problem::new(StatusCode::REQUEST_HEADER_FIELDS_TOO_LARGE, detail));
    }
    defect.map_or_else(|| require_one_host(request), |defect| Err(defect.into()))
}

fn head_bytes(request: &Request) -> usize {
    let url = request.uri().path_and_query().map_or(0, |url| url.as_str().len());
    let line = |(name, value): (&HeaderName, &HeaderValue)| name.as_str().len() + value.len() + 4;
    url + request.headers().iter().map(line).sum::<usize>()
}
