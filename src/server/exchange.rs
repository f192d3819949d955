//! One request on a connection.

use std::{
    convert::Infallible,
    pin::Pin,
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering::Relaxed},
    },
    task::{Context, Poll, ready},
};

use axum::{
    Router,
    body::Body,
    extract::Request,
    http::{HeaderValue, Version, header},
    response::{IntoResponse, Response},
};
use bytes::Bytes;
use http_body::{Body as _, Frame, SizeHint};
use hyper::body::Incoming;
use tower::ServiceExt;

use super::socket::RequestLine;
use crate::http::Problem;

pub(super) async fn run(
    router: Router,
    line: RequestLine,
    request: Request<Incoming>,
) -> Result<Response, Infallible> {
    if request.version() >= Version::HTTP_2 {
        return router.oneshot(request.map(Body::new)).await;
    }
    if line.had_fragment() {
        let problem = Problem::bad_request("the URL has a fragment; in a name, write # as %23");
        return Ok(last(problem.into_response()));
    }
    let ended = (!request.body().is_end_stream()).then(Arc::<AtomicBool>::default);
    let request = request.map(|body| match ended.clone() {
        Some(ended) => Body::new(Watched { body, ended }),
        None => Body::empty(),
    });
    let response = router.oneshot(request).await?;
    if ended.is_some_and(|ended| !ended.load(Relaxed)) {
        return Ok(last(response));
    }
    line.expect_next();
    Ok(response)
}

/// After an unread body the connection cannot go on, and the client must know not to reuse it.
fn last(mut response: Response) -> Response {
    response.headers_mut().insert(header::CONNECTION, HeaderValue::from_static("close"));
    response
}

/// A body that tells whether it was read to its end.
struct Watched {
    body: Incoming,
    ended: Arc<AtomicBool>,
}

impl http_body::Body for Watched {
    type Data = Bytes;
    type Error = hyper::Error;

    fn poll_frame(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
    ) -> Poll<Option<hyper::Result<Frame<Bytes>>>> {
        // Saves a turn of the connection's task, which would only say that nothing follows.
        if self.body.is_end_stream() {
            return Poll::Ready(None);
        }
        let frame = ready!(Pin::new(&mut self.body).poll_frame(cx));
        if frame.is_none() || self.body.is_end_stream() {
            self.ended.store(true, Relaxed);
        }
        Poll::Ready(frame)
    }

    fn is_end_stream(&self) -> bool {
        self.body.is_end_stream()
    }

    fn size_hint(&self) -> SizeHint {
        self.body.size_hint()
    }
}
