//! Clients that fight over a few files, and record what they are told.

use std::{
    collections::HashMap,
    sync::atomic::{AtomicBool, AtomicU64, Ordering},
    time::{Duration, Instant},
};

use bytes::Bytes;
use parking_lot::Mutex;
use tokio::time::sleep;

use super::model::{Action, Condition, Content, Event, FILES, History, Outcome};
use crate::harness::{Reply, Request, Site, random_bytes};

pub const FOLDERS: [&str; 2] = ["/left", "/right"];

// Past either of these the clients go on to fresh files, which keeps the checker's search short.
const EVENTS_IN_A_HISTORY: usize = 60;
const UNKNOWN_IN_A_HISTORY: usize = 2;

pub struct Recorder {
    started: Instant,
    pieces: AtomicU64,
    pub histories: Mutex<Vec<History>>,
    pub stop: AtomicBool,
}

/// A client, with the ETag and the content that it last read from each path.
struct Client<'a> {
    recorder: &'a Recorder,
    number: u32,
    site: &'a Site,
    seen: HashMap<String, (String, Content)>,
}

impl Recorder {
    pub fn new() -> Self {
        Self {
            started: Instant::now(),
            pieces: AtomicU64::new(0),
            histories: Mutex::new(vec![History::default()]),
            stop: AtomicBool::new(false),
        }
    }

    pub fn now(&self) -> Duration {
        self.started.elapsed()
    }

    /// Those that were answered, or given up, at `time` or later.
    pub fn events_since(&self, time: Duration) -> Vec<Event> {
        let histories = self.histories.lock();
        let events = histories.iter().flat_map(|history| &history.events);
        events.filter(|event| event.answered >= time).cloned().collect()
    }

    pub async fn run_client(&self, number: u32, site: &Site) {
        let mut client = Client { recorder: self, number, site, seen: HashMap::new() };
        while !self.stop.load(Ordering::Relaxed) {
            let (set, file) = (self.current_set(), fastrand::usize(..FILES));
            let action = client.choose(set, file);
            match client.perform(set, file, action).await {
                Some(event) => self.histories.lock()[set].events.push(event),
                None => sleep(Duration::from_millis(100)).await,
            }
        }
    }

    pub async fn read_everything(&self, site: &Site) {
        // A commit settles the one before it, so no later reader can disagree with these.
        for folder in FOLDERS {
            site.create(&format!("{folder}/last"), "").await;
        }
        let mut client = Client { recorder: self, number: 0, site, seen: HashMap::new() };
        let sets = self.histories.lock().len();
        for set in 0..sets {
            for file in 0..FILES {
                let read = client.perform(set, file, Action::Read).await.unwrap();
                assert!(read.only_looked(), "{} cannot be read", path(set, file));
                self.histories.lock()[set].last_reads.push(read);
            }
        }
    }

    fn current_set(&self) -> usize {
        let mut histories = self.histories.lock();
        let events = &histories.last().unwrap().events;
        let unknown = events.iter().filter(|event| event.outcome == Outcome::Unknown).count();
        if events.len() >= EVENTS_IN_A_HISTORY || unknown >= UNKNOWN_IN_A_HISTORY {
            histories.push(History::default());
        }
        histories.len() - 1
    }
}

impl Client<'_> {
    fn choose(&self, set: usize, file: usize) -> Action {
        let piece = self.recorder.pieces.fetch_add(1, Ordering::Relaxed);
        let as_seen = self.seen.get(&path(set, file)).map(|seen| Condition::Holds(seen.1.clone()));
        match fastrand::u8(..20) {
            0..8 => Action::Read,
            8..10 => Action::Put(piece, Condition::None),
            10..13 => Action::Put(piece, as_seen.unwrap_or(Condition::Absent)),
            13..15 => Action::Append(piece, Condition::None),
            15 => Action::Append(piece, as_seen.unwrap_or(Condition::None)),
            16..19 => {
                let to = (file + fastrand::usize(1..FILES)) % FILES;
                Action::Move { to, overwrite: fastrand::bool() }
            }
            _ => Action::Delete,
        }
    }

    /// `None` if the replica is not there, so that nothing was sent.
    async fn perform(&mut self, set: usize, file: usize, action: Action) -> Option<Event> {
        let request = self.request(set, file, &action);
        let sent = self.recorder.now();
        let reply = request.try_send().await;
        let answered = self.recorder.now();
        let outcome = match reply {
            Ok(reply) => self.outcome(path(set, file), reply),
            Err(error) if error.is_connect() => return None,
            Err(_) => Outcome::Unknown,
        };
        Some(Event { client: self.number, file, action, outcome, sent, answered })
    }

    fn request(&self, set: usize, file: usize, action: &Action) -> Request {
        let (site, target) = (self.site, path(set, file));
        let only_if = |request: Request, condition: &Condition| match condition {
            Condition::None => request,
            Condition::Absent => request.header("If-None-Match", "*"),
            Condition::Holds(_) => request.header("If-Match", &self.seen[&target].0),
        };
        match action {
            Action::Read => site.get(&target),
            Action::Put(number, condition) => only_if(site.put(&target, piece(*number)), condition),
            Action::Append(number, condition) => {
                let append = site.request("POST", &format!("{target}?append"));
                only_if(append.body(piece(*number)), condition)
            }
            Action::Move { to, overwrite } => site
                .transfer("MOVE", &target, &path(set, *to))
                .header("Overwrite", if *overwrite { "T" } else { "F" }),
            Action::Delete => site.delete(&target),
        }
    }

    fn outcome(&mut self, path: String, reply: Reply) -> Outcome {
        match reply.status {
            200 => {
                let content = pieces_of(&reply.body, &path);
                self.seen.insert(path, (reply.header("etag").to_owned(), content.clone()));
                Outcome::Found(content)
            }
            201 => Outcome::Created,
            204 => Outcome::Changed,
            404 => Outcome::Missing,
            412 => Outcome::Refused,
            _ => {
                reply.expect(503).header("retry-after");
                Outcome::Unknown
            }
        }
    }
}

fn path(set: usize, file: usize) -> String {
    format!("{}/{set}-{file}", FOLDERS[file % FOLDERS.len()])
}

/// Its number, and bytes that follow from that: few enough to be kept inline, one chunk, or two.
fn piece(number: u64) -> Bytes {
    let length = match number % 32 {
        0 => 600_000,
        1..10 => 5_000,
        _ => 40,
    };
    [&number.to_be_bytes()[..], &random_bytes(number, length)].concat().into()
}

fn pieces_of(mut body: &[u8], path: &str) -> Content {
    let mut content = Vec::new();
    while let Some(number) = body.first_chunk().copied().map(u64::from_be_bytes) {
        let Some(rest) = body.strip_prefix(&piece(number)[..]) else { break };
        content.push(number);
        body = rest;
    }
    assert!(body.is_empty(), "{path} has bytes that nobody wrote, after the pieces {content:?}");
    content
}
