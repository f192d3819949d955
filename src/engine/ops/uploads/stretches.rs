//! One body as several, so that each can be committed before the next is read.

use std::{sync::Arc, time::Duration};

use bytes::Bytes;
use futures_util::{StreamExt, stream};
use tokio::{
    sync::Mutex,
    time::{Instant, timeout_at},
};

use crate::{ByteStream, Result};

/// A stretch ends at either, so this is all that a crash can cost a part.
const MAX_BYTES: usize = 32 << 20;
/// A connection can die unnoticed. What came over it must be stored before its sender is back.
const MAX_TIME: Duration = Duration::from_secs(10);

pub(super) struct Stretches {
    source: Arc<Mutex<Source>>,
    divisible: bool,
}

struct Source {
    /// `None` once it has ended.
    body: Option<ByteStream>,
    ahead: Bytes,
    outcome: Result<()>,
}

impl Stretches {
    /// Unless it is `divisible`, the body is one stretch.
    pub fn of(body: ByteStream, divisible: bool) -> Self {
        let source = Source { body: Some(body), ahead: Bytes::new(), outcome: Ok(()) };
        Self { source: Arc::new(Mutex::new(source)), divisible }
    }

    /// The next bytes, at least one. If the body breaks off, they end as if it were complete, and
    /// the error comes from the next call.
    pub async fn next(&self) -> Result<Option<ByteStream>> {
        let mut source = self.source.lock().await;
        if !source.has_more().await {
            return source.outcome.clone().map(|()| None);
        }
        let deadline = self.divisible.then(|| Instant::now() + MAX_TIME);
        let room = if self.divisible { MAX_BYTES } else { usize::MAX };
        let stretch =
            stream::unfold((self.source.clone(), room), move |(source, room)| async move {
                let data = source.lock().await.take(room, deadline).await?;
                let room = room - data.len();
                Some((Ok(data), (source, room)))
            });
        Ok(Some(stretch.boxed()))
    }

    /// Fails if the body has broken off so far.
    pub async fn require_unbroken(&self) -> Result<()> {
        self.source.lock().await.outcome.clone()
    }
}

impl Source {
    async fn take(&mut self, limit: usize, deadline: Option<Instant>) -> Option<Bytes> {
        let more = match deadline {
            _ if limit == 0 => false,
            Some(deadline) => timeout_at(deadline, self.has_more()).await.unwrap_or(false),
            None => self.has_more().await,
        };
        more.then(|| self.ahead.split_to(limit.min(self.ahead.len())))
    }

    /// Safe to cancel.
    async fn has_more(&mut self) -> bool {
        while self.ahead.is_empty() {
            let Some(body) = &mut self.body else { return false };
            match body.next().await {
                Some(Ok(data)) => self.ahead = data,
                Some(Err(error)) => (self.body, self.outcome) = (None, Err(error)),
                None => self.body = None,
            }
        }
        true
    }
}
