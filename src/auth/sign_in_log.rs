//! Recording sign-ins and their failures, within a bound that no client can raise.

use std::{collections::HashMap, mem, net::IpAddr, time::Duration};

use parking_lot::Mutex;
use quick_cache::sync::Cache;
use tokio::time::Instant;
use uuid::Uuid;

use super::{AuthError, Client};
use crate::api::{Actor, Event, Op};

/// A program sends its credentials with every request.
const AGAIN_AFTER: Duration = Duration::from_secs(3600);
const WINDOW: Duration = Duration::from_secs(60);
// In one window.
const MAX_SUCCESSES: usize = 1200;
const MAX_FAILURES: usize = 120;
/// By one name from one address, so that a mount with an old password hides no other.
const MAX_ALIKE: usize = 10;

pub(super) struct SignInLog {
    /// When each credential was last recorded from each address.
    recorded: Cache<(Uuid, IpAddr), Instant>,
    successes: Mutex<Window>,
    failures: Mutex<Window>,
}

#[derive(Default)]
struct Window {
    began: Option<Instant>,
    counts: HashMap<(Option<String>, IpAddr), usize>,
    total: usize,
    omitted: u64,
}

impl Window {
    fn admits(&mut self, actor: &Actor, address: IpAddr, most: usize) -> bool {
        self.began.get_or_insert_with(Instant::now);
        let count = (self.total < most)
            .then(|| self.counts.entry((actor.name.clone(), address)).or_default());
        let admitted = count.filter(|count| **count < MAX_ALIKE).map(|count| *count += 1).is_some();
        self.total += usize::from(admitted);
        self.omitted += u64::from(!admitted);
        admitted
    }
}

impl SignInLog {
    pub fn new() -> Self {
        Self { recorded: Cache::new(16_384), successes: <_>::default(), failures: <_>::default() }
    }

    /// Says whether a credential's use is news, and has it be none from now on. For a new session,
    /// `request_began` leaves out only what that same request has recorded.
    pub fn is_news(
        &self,
        credential: Uuid,
        client: &Client,
        request_began: Option<Instant>,
    ) -> bool {
        let is_recent = |last: Instant| {
            request_began.map_or_else(|| last.elapsed() < AGAIN_AFTER, |it| last >= it)
        };
        let is_news = !self.recorded.get(&(credential, client.address)).is_some_and(is_recent);
        if is_news {
            self.recorded.insert((credential, client.address), Instant::now());
        }
        is_news
    }

    pub fn success(&self, actor: &Actor, client: &Client, method: &str) -> Option<Event> {
        let admitted = self.successes.lock().admits(actor, client.address, MAX_SUCCESSES);
        admitted.then(|| event(Op::SignIn, actor, client).with("method", method))
    }

    pub fn failure(&self, actor: &Actor, client: &Client, error: &AuthError) -> Option<Event> {
        let cause = match error {
            AuthError::Wrong | AuthError::Throttled => "wrong",
            AuthError::Ended => "ended",
            AuthError::Rejected(_) => "rejected",
            AuthError::Missing | AuthError::Failed(_) => return None,
        };
        let admitted = self.failures.lock().admits(actor, client.address, MAX_FAILURES);
        admitted.then(|| event(Op::SignInFailure, actor, client).with("cause", cause))
    }

    /// Ends the windows whose time is up. An event counts what each has left out.
    pub fn close_windows(&self) -> impl Iterator<Item = Event> {
        let windows = [(Op::SignIn, &self.successes), (Op::SignInFailure, &self.failures)];
        windows.into_iter().filter_map(|(op, window)| {
            let mut window = window.lock();
            window.began.filter(|began| began.elapsed() >= WINDOW)?;
            let omitted = mem::take(&mut *window).omitted;
            (omitted > 0).then(|| Event::new(op, &Actor::default()).with("omitted", omitted))
        })
    }
}

fn event(op: Op, actor: &Actor, client: &Client) -> Event {
    Event::new(op, actor).with("address", client.address.to_canonical())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test(start_paused = true)]
    async fn a_flood_of_failures_is_counted_and_not_kept() {
        let log = SignInLog::new();
        let fail = |host: u8| {
            let address = [192, 0, 2, host].into();
            let client = Client { address, secure: false, verified_password: <_>::default() };
            log.failure(&Actor::default(), &client, &AuthError::Wrong)
        };
        assert_eq!((0..1000).filter_map(|_| fail(0)).count(), MAX_ALIKE);
        assert_eq!((1..=200).filter_map(fail).count(), MAX_FAILURES - MAX_ALIKE);
        assert_eq!(log.close_windows().count(), 0);

        tokio::time::sleep(WINDOW).await;
        let counts: Vec<_> = log.close_windows().map(|it| it.details["omitted"].clone()).collect();
        assert_eq!(counts, [1200 - MAX_FAILURES]);
        assert!(fail(0).is_some());
    }
}
