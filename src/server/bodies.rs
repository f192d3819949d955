//! Bodies that are counted, and watched for a client that stalls.

use std::{
    pin::Pin,
    sync::{Arc, atomic::Ordering::Relaxed},
    task::{Context, Poll, ready},
    time::Duration,
};

use axum::BoxError;
use bytes::Bytes;
use http_body::{Body, Frame, SizeHint};
use hyper::body::Incoming;

use super::{
    record::{Received, Record},
    stall::{STREAM_PIECE_BYTES, StallTimer, Streams},
};
use crate::metrics::METRICS;

type Polled<E> = Poll<Option<Result<Frame<Bytes>, E>>>;

pub(super) struct RequestBody {
    body: Incoming,
    received: Arc<Received>,
    timer: StallTimer,
}

impl RequestBody {
    pub fn new(body: Incoming, record: &mut Record, stall_timeout: Duration) -> Self {
        let received = record.received.insert(Arc::default()).clone();
        Self { body, received, timer: StallTimer::new(stall_timeout) }
    }
}

impl Body for RequestBody {
    type Data = Bytes;
    type Error = BoxError;

    fn poll_frame(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Polled<BoxError> {
        let Self { body, received, timer } = &mut *self;
        // Saves a turn of the connection's task, which would only say that nothing follows.
        if body.is_end_stream() {
            return Poll::Ready(None);
        }
        let polled = Pin::new(&mut *body).poll_frame(cx);
        let frame = ready!(timer.watch(cx, polled))
            .inspect_err(|_| received.stalled.store(true, Relaxed))?
            .transpose()?;
        if let Some(data) = frame.as_ref().and_then(Frame::data_ref) {
            received.bytes.fetch_add(data.len() as u64, Relaxed);
            METRICS.received_bytes.inc_by(data.len() as u64);
        }
        if frame.is_none() || body.is_end_stream() {
            received.ended.store(true, Relaxed);
        }
        Poll::Ready(frame.map(Ok))
    }

    fn is_end_stream(&self) -> bool {
        self.body.is_end_stream()
    }

    fn size_hint(&self) -> SizeHint {
        self.body.size_hint()
    }
}

pub(super) struct ResponseBody {
    body: axum::body::Body,
    /// Taken from `body`, and not yet handed on.
    rest: Bytes,
    record: Record,
}

impl ResponseBody {
    pub fn new(body: axum::body::Body, record: Record) -> Self {
        Self { body, rest: Bytes::new(), record }
    }

    fn poll_piece(&mut self, cx: &mut Context<'_>, limit: usize) -> Polled<axum::Error> {
        if self.rest.is_empty() {
            match ready!(Pin::new(&mut self.body).poll_frame(cx)?).map(Frame::into_data) {
                Some(Ok(data)) => self.rest = data,
                Some(Err(trailers)) => return Poll::Ready(Some(Ok(trailers))),
                None => return Poll::Ready(None),
            }
        }
        let piece = self.rest.split_to(limit.min(self.rest.len()));
        self.record.sent += piece.len() as u64;
        METRICS.sent_bytes.inc_by(piece.len() as u64);
        Poll::Ready(Some(Ok(Frame::data(piece))))
    }
}

impl Body for ResponseBody {
    type Data = Bytes;
    type Error = axum::Error;

    fn poll_frame(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Polled<axum::Error> {
        if self.record.stream_slot.is_none() {
            return self.poll_piece(cx, usize::MAX);
        }
        let polled = self.poll_piece(cx, STREAM_PIECE_BYTES);
        Streams::note(polled.is_ready());
        polled
    }

    fn is_end_stream(&self) -> bool {
        self.rest.is_empty() && self.body.is_end_stream()
    }

    fn size_hint(&self) -> SizeHint {
        self.body.size_hint() + SizeHint::with_exact(self.rest.len() as u64)
    }
}
