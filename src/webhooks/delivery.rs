//! Delivering one hook's events, at least once.
//!
//! Every replica waits for them. The one that records a delivery's end first sends it, and then
//! moves the cursor. The lease only keeps repeats rare.

use std::{pin::pin, sync::Arc, time::Duration};

use tokio::time::{sleep, timeout};
use uuid::Uuid;

use super::{
    Guard,
    receiver::{Failure, Receiver},
};
use crate::{
    Result,
    api::{Actor, Event, Hook, HookState, Op, Registry, event_id},
    env::Millis,
};

const LEASE: Millis = 4000;
const RENEW_EVERY: Duration = Duration::from_secs(1);
/// A cursor that has passed only others' events is recorded this often.
const IDLE_WAIT: Duration = Duration::from_secs(10);
const FIRST_RETRY: Millis = 1000;
const LONGEST_RETRY: Millis = 600_000;

struct Courier {
    store: Arc<dyn Registry>,
    hook: Hook,
    guard: Guard,
    receiver: Option<Receiver>,
    id: Uuid,
}

pub(crate) async fn deliver_forever(store: Arc<dyn Registry>, hook: Hook, guard: Guard) {
    let mut courier = Courier { store, hook, guard, receiver: None, id: Uuid::new_v4() };
    loop {
        if let Err(error) = courier.round().await {
            tracing::debug!(%error, hook = %courier.hook.id, "left a delivery for the next try");
            sleep(RENEW_EVERY).await;
        }
    }
}

/// Returns why it failed, if it did. A success has the deliveries go on at once.
pub(crate) async fn send_test(
    store: &dyn Registry,
    hook: &Hook,
    guard: &Guard,
    actor: &Actor,
) -> Result<Option<String>> {
    let (now, test) = (store.now(), Event::new(Op::Test, actor).at(&hook.path, false));
    let id = event_id(now, 0, fastrand::u64(..));
    let send = async {
        Receiver::new(hook, guard)?.send(&id.to_string(), &[Event { id, ..test }], now).await
    };
    if let Err(Failure { cause, .. }) = send.await {
        return Ok(Some(cause));
    }
    let state = store.hook_state(hook.id).await?;
    let resumed = HookState { is_disabled: false, next_attempt: 0, ..state.clone() };
    if resumed != state {
        store.swap_hook_state(hook.id, &state, &resumed).await?;
    }
    Ok(None)
}

impl Courier {
    async fn round(&mut self) -> Result<()> {
        let (store, hook) = (self.store.clone(), self.hook.id);
        let state = store.hook_state(hook).await?;
        if let Some(pause) = self.pause(&state) {
            sleep(pause.min(RENEW_EVERY)).await;
            return Ok(());
        }
        let (since, until) =
            (state.cursor.unwrap_or(self.hook.since), state.pending.map(|it| it.1));
        let mut run = store.events_after(since, until, &self.hook.filter(), IDLE_WAIT).await?;
        let mut taken = HookState { cursor: Some(run.next), pending: None, ..state.clone() };
        if run.events.is_empty() && !run.has_gap {
            if run.next != since || until.is_some() {
                store.swap_hook_state(hook, &state, &taken).await?;
            }
            return Ok(());
        }
        let id =
            state.pending.map_or_else(|| event_id(store.now(), 0, fastrand::u64(..)), |it| it.0);
        (taken.cursor, taken.pending) = (state.cursor, Some((id, until.unwrap_or(run.next))));
        taken.lease = (self.id, store.now() + LEASE);
        if !store.swap_hook_state(hook, &state, &taken).await? {
            sleep(RENEW_EVERY / 20).await;
            return Ok(());
        }
        let mut message = id.to_string();
        if run.has_gap {
            // With other content, it is another message.
            message += "-gap";
            let gap = Event::new(Op::Gap, &Actor::default()).at(&self.hook.path, false);
            run.events.insert(0, Event { id, ..gap });
        }
        let Some(outcome) = self.send(&message, &run.events, &mut taken).await? else {
            return Ok(());
        };
        let now = store.now();
        let mut done = HookState { lease: (self.id, now + LEASE), ..taken.clone() };
        match outcome {
            Ok(()) => {
                (done.cursor, done.pending) = (Some(run.next), None);
                (done.failures, done.last_success) = (0, Some(now));
            }
            Err(Failure { cause, is_final }) => {
                tracing::warn!(%hook, %cause, "a hook's delivery failed");
                done.next_attempt = now + (FIRST_RETRY << done.failures.min(16)).min(LONGEST_RETRY);
                done.failures = done.failures.saturating_add(1);
                (done.last_error, done.is_disabled) = (Some((now, cause)), is_final);
            }
        }
        store.swap_hook_state(hook, &taken, &done).await.map(drop)
    }

    /// A time that is too far ahead came from a clock that was set wrongly.
    fn pause(&self, state: &HookState) -> Option<Duration> {
        let left = |until: Millis, most| {
            Some(until.saturating_sub(self.store.now())).filter(|&it| 0 < it && it <= 2 * most)
        };
        let leased = left(state.lease.1, LEASE).filter(|_| state.lease.0 != self.id);
        let pause = leased.max(left(state.next_attempt, LONGEST_RETRY)).map(Duration::from_millis);
        pause.or(state.is_disabled.then_some(Duration::MAX))
    }

    /// Renews the lease meanwhile. `None` if another replica has taken over.
    async fn send(
        &mut self,
        id: &str,
        events: &[Event],
        state: &mut HookState,
    ) -> Result<Option<Result<(), Failure>>> {
        let receiver =
            match self.receiver.take().map_or_else(|| Receiver::new(&self.hook, &self.guard), Ok) {
                Ok(receiver) => self.receiver.insert(receiver),
                Err(failure) => return Ok(Some(Err(failure))),
            };
        let mut sending = pin!(receiver.send(id, events, self.store.now()));
        loop {
            if let Ok(outcome) = timeout(RENEW_EVERY, &mut sending).await {
                return Ok(Some(outcome));
            }
            let renewed = HookState { lease: (self.id, self.store.now() + LEASE), ..state.clone() };
            if !self.store.swap_hook_state(self.hook.id, state, &renewed).await? {
                return Ok(None);
            }
            *state = renewed;
        }
    }
}
