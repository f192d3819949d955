//! A request can last for hours, and its caller's access can end meanwhile.

use std::{
    task::{Poll, ready},
    time::Duration,
};

use futures_util::{
    FutureExt, StreamExt,
    future::BoxFuture,
    stream::{self, BoxStream},
};
use tokio::time::Instant;

use super::Authorized;
use crate::{
    Error, ErrorKind, Path, Result,
    api::limits::SESSION_LEASE,
    auth::{Rights, grants::Basis},
};

const RECHECK_STREAMS_EVERY: Duration = Duration::from_secs(1);

impl Authorized {
    /// Fails if the caller has lost any of `used` at `path` since it was let in.
    pub(super) async fn require_rights_kept(&self, path: &Path, used: Rights) -> Result<()> {
        self.require_shares_in_place(path).await?;
        match self.principal.since.elapsed() < SESSION_LEASE {
            true => Ok(()),
            false => Box::pin(self.check_rights_kept(path, used)).await,
        }
    }

    /// What a colleague has shared may have moved or gone, and something private may have its path.
    pub(super) async fn require_shares_in_place(&self, path: &Path) -> Result<()> {
        let grants = &self.principal.caller.grants;
        for holding in grants.covering(path) {
            if let Basis::Shared(share) = &holding.basis
                && !grants.own_at(path).include(holding.rights)
                && Box::pin(self.principal.access.locate_share(share.id))
                    .await?
                    .is_none_or(|now| now.path != share.path)
            {
                return Err(Error::new(
                    ErrorKind::Denied,
                    format!("{path} is no longer shared with you"),
                ));
            }
        }
        Ok(())
    }

    async fn check_rights_kept(&self, path: &Path, used: Rights) -> Result<()> {
        let had = self.principal.caller.rights(path).intersect(used);
        match self.principal.current().await? {
            Some(caller) if caller.rights(path).include(had) => Ok(()),
            _ => Err(Error::new(
                ErrorKind::Denied,
                format!(
                    "access to {path} ended during the request, with its link, sign-in or grant"
                ),
            )),
        }
    }

    /// Breaks `items` off once the caller may no longer view `path`. It reads the clock once in `stride` items.
    pub(super) fn while_viewable<T: Send + 'static>(
        &self,
        path: &Path,
        stride: u32,
        mut items: BoxStream<'static, Result<T>>,
    ) -> BoxStream<'static, Result<T>> {
        let (this, path) = (self.clone(), path.clone());
        let (mut checked_at, mut taken) = (self.principal.since, 0);
        let mut check: Option<BoxFuture<'static, Result<()>>> = None;
        let watched = stream::poll_fn(move |cx| {
            if taken >= stride {
                taken = 0;
                if checked_at.elapsed() >= RECHECK_STREAMS_EVERY {
                    checked_at = Instant::now();
                    let (this, path) = (this.clone(), path.clone());
                    check = Some(
                        async move { this.check_rights_kept(&path, Rights::VIEW).await }.boxed(),
                    );
                }
            }
            if let Some(running) = &mut check {
                let outcome = ready!(running.poll_unpin(cx));
                check = None;
                if let Err(error) = outcome {
                    items = stream::empty().boxed();
                    return Poll::Ready(Some(Err(error)));
                }
            }
            let item = ready!(items.poll_next_unpin(cx));
            taken += 1;
            Poll::Ready(item)
        });
        watched.boxed()
    }
}
