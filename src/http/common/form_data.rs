//! A form's parts as streams, in bounded memory.
//!
//! multer buffers all that its source has ready, and a part's head of any length. So its source
//! here gives a chunk only when multer has run dry.

use std::{
    future::poll_fn,
    pin::Pin,
    sync::{
        Arc,
        atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed},
    },
    task::{Context, Poll},
};

use axum::{
    body::Body,
    http::{HeaderMap, header},
};
use futures_util::{StreamExt, TryStreamExt, stream};
use multer::{Field, Multipart};
use parking_lot::Mutex;

use super::byte_stream;
use crate::{ByteStream, Error, ErrorKind, Result};

const MAX_HEAD_BYTES: usize = 64 * 1024;

pub(crate) struct Form {
    parser: Multipart<'static>,
    flow: Arc<FlowControl>,
    /// The part that was last given out. Its reader may stop early, and multer needs it back.
    open: Arc<Mutex<Option<Field<'static>>>>,
}

pub(crate) struct Part {
    pub field: String,
    pub file_name: Option<String>,
    pub headers: HeaderMap,
    pub content: ByteStream,
}

#[derive(Default)]
struct FlowControl {
    is_open: AtomicBool,
    /// What has passed since multer last gave anything.
    passed: AtomicUsize,
}

impl FlowControl {
    fn feed<T>(&self, mut poll: impl FnMut() -> Poll<multer::Result<T>>) -> Poll<Result<T>> {
        loop {
            if let Poll::Ready(outcome) = poll() {
                self.passed.store(0, Relaxed);
                return Poll::Ready(outcome.map_err(malformed));
            }
            if self.passed.load(Relaxed) > MAX_HEAD_BYTES {
                let limit = format!("a part's head may have {MAX_HEAD_BYTES} bytes at most");
                return Poll::Ready(Err(malformed(limit)));
            }
            // If it is still open, the body had nothing to give, and will wake us.
            if self.is_open.swap(true, Relaxed) {
                return Poll::Pending;
            }
        }
    }
}

impl Form {
    pub fn new(body: Body, boundary: String) -> Self {
        let (mut body, flow) = (delay_by_one(byte_stream(body)), Arc::<FlowControl>::default());
        let inlet = flow.clone();
        let source = stream::poll_fn(move |cx| {
            if !inlet.is_open.load(Relaxed) {
                return Poll::Pending;
            }
            let chunk = std::task::ready!(body.poll_next_unpin(cx));
            inlet.is_open.store(false, Relaxed);
            inlet.passed.fetch_add(chunk.iter().flatten().map(|it| it.len()).sum(), Relaxed);
            Poll::Ready(chunk)
        });
        Self { parser: Multipart::new(source, boundary), flow, open: Arc::default() }
    }

    /// Skips what is left of the part before.
    pub async fn next(&mut self) -> Result<Option<Part>> {
        let unread = self.open.lock().take();
        if let Some(mut field) = unread {
            while poll_fn(|cx| read(&self.flow, &mut field, cx)).await?.is_some() {}
        }
        let field = poll_fn(|cx| self.flow.feed(|| self.parser.poll_next_field(cx))).await?;
        let Some(field) = field else { return Ok(None) };
        let name = field.name().unwrap_or_default().to_owned();
        // This is how browsers write a quote.
        let file_name = field.file_name().map(|name| name.replace("%22", "\""));
        let headers = field.headers().clone();
        let disposition = headers.get(header::CONTENT_DISPOSITION).map(|it| it.as_bytes());
        let disposition = String::from_utf8_lossy(disposition.unwrap_or_default());
        let is_file = name == "file"
            || disposition.contains("filename=")
            || disposition.contains("filename*=");
        if is_file && file_name.is_none() {
            return Err(malformed("a file's name cannot be read"));
        }
        self.open = Arc::new(Mutex::new(Some(field)));
        let (open, flow) = (self.open.clone(), self.flow.clone());
        let content = stream::poll_fn(move |cx| match &mut *open.lock() {
            Some(field) => read(&flow, field, cx).map(Result::transpose),
            None => Poll::Ready(Some(Err(malformed("a part was read too late")))),
        });
        let content = content.try_filter(|chunk| std::future::ready(!chunk.is_empty())).boxed();
        Ok(Some(Part { field: name, file_name, headers, content }))
    }
}

/// Gives each chunk once what follows it has come. multer stops at the form's last boundary, and
/// would not see that a trailer refuses it.
fn delay_by_one(body: ByteStream) -> ByteStream {
    let chunks = stream::unfold(body.peekable(), |mut body| async {
        let chunk = body.next().await?;
        let chunk = match Pin::new(&mut body).peek().await {
            Some(Err(error)) if error.kind() == ErrorKind::DigestMismatch => Err(error.clone()),
            _ => chunk,
        };
        Some((chunk, body))
    });
    chunks.boxed()
}

fn read(
    flow: &FlowControl,
    field: &mut Field,
    cx: &mut Context,
) -> Poll<Result<Option<bytes::Bytes>>> {
    flow.feed(|| field.poll_next_unpin(cx).map(Option::transpose))
}

fn malformed(cause: impl std::fmt::Display) -> Error {
    Error::invalid(format!("the form is malformed or broke off: {cause}"))
}

#[cfg(test)]
mod tests {
    use std::convert::Infallible;

    use futures_util::FutureExt;
    use proptest::prelude::*;

    use super::*;

    const HEAD: &str =
        "--b\r\nContent-Disposition: form-data; name=\"file\"; filename=\"f\"\r\n\r\n";

    fn form(chunks: impl Iterator<Item = Vec<u8>> + Send + 'static) -> Form {
        Form::new(Body::from_stream(stream::iter(chunks).map(Ok::<_, Infallible>)), "b".into())
    }

    #[tokio::test]
    async fn a_body_that_is_always_ready_is_not_buffered() {
        let endless = || std::iter::repeat(vec![b'x'; 1000]);
        let mut part = form([HEAD.into()].into_iter().chain(endless())).next().await.unwrap();
        let chunk = part.as_mut().unwrap().content.try_next().await.unwrap();
        assert_eq!(chunk.unwrap().len(), 1000);
        assert!(form(endless()).next().await.err().unwrap().to_string().contains("head"));
    }

    proptest! {
        #![proptest_config(crate::http::common::seeded())]

        #[test]
        fn files_come_whole_however_the_body_is_cut(
            files in prop::collection::vec("(\r|\n|\r\n--|-|a){0,12}", 1..4),
            length in 1..100usize,
        ) {
            let parts: String = files.iter().map(|file| format!("{HEAD}{file}\r\n")).collect();
            let body = format!("{parts}--b--\r\n").into_bytes();
            let chunks: Vec<_> = body.chunks(length).map(<[u8]>::to_vec).collect();
            let mut form = form(chunks.into_iter());
            for file in files {
                let part = form.next().now_or_never().unwrap().unwrap().unwrap();
                let read: Vec<_> = part.content.try_collect().now_or_never().unwrap().unwrap();
                prop_assert_eq!(read.concat(), file.as_bytes());
            }
            prop_assert!(form.next().now_or_never().unwrap().unwrap().is_none());
        }
    }
}
