//! Stamping changes, so that none comes before one that this process has seen.

use std::sync::Arc;

use parking_lot::Mutex;

use uuid::Uuid;

use crate::{
    api::event_id,
    env::{Env, Millis},
    format::{Namespace, Stamp},
};

/// A stamp that is further ahead came from a clock that was set wrongly, and is not followed.
const MAX_LEAD: Millis = 3_600_000;

#[derive(Default)]
pub(crate) struct Clock {
    latest: Mutex<Stamp>,
    pins: Mutex<Arc<KnownPins>>,
    /// The time of the last event, and how many came before it in that millisecond.
    last_event: Mutex<(Millis, u16)>,
}

/// The namespace's pins, as they were last read.
#[derive(Default)]
pub(crate) struct KnownPins {
    era: u64,
    pinned: Vec<u64>,
}

impl KnownPins {
    /// Whether a backup may need a state that stood in this span. An era that began after the pins
    /// were read counts as pinned.
    pub fn keep(&self, since: Stamp, until: Stamp) -> bool {
        let began = |era: &u64| since.era < *era && *era <= until.era;
        self.pinned.iter().any(began) || until.era > self.era && began(&until.era)
    }

    /// The same for a state that is about to end.
    pub fn keep_standing(&self, since: Stamp) -> bool {
        self.keep(since, Stamp { era: self.era, ..since })
    }
}

impl Clock {
    /// The stamp of a change that follows `seen`. All later ones follow that too.
    pub fn after(&self, seen: Stamp, now: Millis) -> Stamp {
        let sane =
            |it: Stamp| Stamp { time: if it.time > now + MAX_LEAD { now } else { it.time }, ..it };
        let mut latest = self.latest.lock();
        *latest = sane(*latest).join(sane(seen)).join(Stamp { time: now, era: 0 });
        *latest
    }

    /// Ids sort in the order in which this process made them.
    pub fn event_id(&self, env: &dyn Env) -> Uuid {
        let time = self.after(Stamp::default(), env.now()).time;
        let mut last = self.last_event.lock();
        *last = (time, if last.0 == time { last.1.saturating_add(1) } else { 0 });
        event_id(time, last.1, env.number())
    }

    pub fn note_namespace(&self, Namespace { era, pins, .. }: &Namespace) {
        let mut known = self.pins.lock();
        if *era >= known.era {
            *known =
                Arc::new(KnownPins { era: *era, pinned: pins.iter().map(|it| it.era).collect() });
        }
        let mut latest = self.latest.lock();
        latest.era = latest.era.max(*era);
    }

    pub fn pins(&self) -> Arc<KnownPins> {
        self.pins.lock().clone()
    }
}
