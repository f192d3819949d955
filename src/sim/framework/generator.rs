//! Schedules made from a seed: short, and on so few names that calls keep meeting.

use std::time::Duration;

use fastrand::Rng;

use super::{
    command::{Action, Command, Until, UploadAction, Way},
    schedule::{Client, FollowerConfig, ReplicaConfig, Schedule},
    world::{HOUR, TINY},
};
use crate::{
    Path, Settings,
    sim::history::{Call, NAMES},
    store::{
        Tuning,
        simulated::{Fault, FaultRates},
    },
};

const KINDS: usize = 24;
/// The kinds from here on are resumable uploads.
const UPLOADS: usize = 21;

struct Generator {
    rng: Rng,
    /// Paths that earlier commands used, and so are likely to exist.
    files: Vec<Path>,
    folders: Vec<Path>,
    /// Each schedule draws on a few kinds of command only, so that rare pairs meet too.
    kinds: Vec<usize>,
}

pub fn schedule(seed: u64) -> Schedule {
    let mut rng = Rng::with_seed(seed);
    let kinds = (0..rng.usize(3..12)).map(|_| rng.usize(..KINDS)).collect();
    let mut random = Generator { rng, files: Vec::new(), folders: Vec::new(), kinds };
    let tuning = Tuning {
        chunks_in_flight: random.of([1, 3]),
        pieces_per_join: 2,
        inline_bytes: random.of([0, 4, 4, 16]),
        removals_before_index: random.of([1, 256]),
        ..TINY
    };
    let fault_rates = FaultRates {
        max_delay_ms: random.of([1, 3, 10]),
        slow: random.of([0, 10, 40]),
        failing: random.of([0, 0, 10, 60]),
    };
    let replicas: Vec<_> = (0..random.rng.usize(2..=3)).map(|_| random.replica()).collect();
    let mut setup: Vec<_> = (0..random.rng.usize(1..=3)).map(|_| random.mkdir()).collect();
    setup.extend((0..random.rng.usize(1..=3)).map(|_| random.put(Action::Put)));
    if random.kinds.iter().any(|&kind| kind >= UPLOADS) {
        let until = random.of([Until::Broken, Until::Broken, Until::Sent]);
        setup.push(random.upload(until));
    }
    // So that every other kind of command meets joined files too.
    if random.rarely(3) {
        setup.push(random.upload(Until::Published));
    }
    setup.extend((0..random.rng.usize(..4)).map(|_| random.command()));
    let clients = (0..random.rng.usize(2..=4))
        .map(|number| Client {
            replica: number % replicas.len(),
            waits_for_fault: false,
            commands: (0..random.rng.usize(2..=4)).map(|_| random.command()).collect(),
        })
        .collect();
    Schedule {
        seed,
        tuning,
        fault_rates,
        serial_reads: random.rng.bool(),
        has_rules: seed.is_multiple_of(3),
        dropped: None,
        follower: FollowerConfig {
            watched: if random.rarely(3) { random.folder() } else { Path::root() },
            live: random.rng.bool(),
            linger: random.millis([0, 300, 2000]),
        },
        replicas,
        setup,
        clients,
    }
}

impl Generator {
    fn of<T, const N: usize>(&mut self, choices: [T; N]) -> T {
        self.rng.choice(choices).expect("there is a choice")
    }

    fn rarely(&mut self, one_in: u32) -> bool {
        self.rng.u32(..one_in) == 0
    }

    fn millis(&mut self, choices: [u64; 3]) -> Duration {
        Duration::from_millis(self.of(choices))
    }

    fn replica(&mut self) -> ReplicaConfig {
        let keep = self.of([Duration::ZERO, Duration::from_millis(300), HOUR, HOUR]);
        let settings = Settings {
            keep,
            keep_versions: self.of([0, 1, 3, Settings::THINNED]),
            grace: self.millis([0, 500, 900_000]),
            upload_expiry: self.of([Duration::from_millis(300), HOUR, HOUR, HOUR, HOUR]),
            ..Settings::default()
        };
        let span = self.millis([300, 4000, 11_000]);
        let fault = self.of([
            Fault::Crash,
            Fault::PowerCut,
            Fault::Stall(span),
            Fault::Timeout(span),
            Fault::Outage(span),
        ]);
        ReplicaConfig {
            settings,
            skew_ms: self.of([0, 0, 200, -5000, 90_000, -90_000]),
            sweeps: self.rng.bool(),
            fault: self.rng.bool().then(|| (self.rng.u64(..150), fault)),
        }
    }

    fn command(&mut self) -> Command {
        let kind = self.kinds[self.rng.usize(..self.kinds.len())];
        let (a, b, index) = (self.rng.bool(), self.rng.bool(), self.rng.usize(..6));
        let (action, path) = match kind {
            0 => return self.put(Action::Put),
            1 => {
                let action = self.of([Action::PutNew, Action::PutIfUnchanged, Action::PutBroken]);
                return self.put(action);
            }
            2 => return self.mkdir(),
            3 | 4 => {
                let action = self.of([Action::Append, Action::Append, Action::AppendIfUnchanged]);
                (action(self.of([1, 2, 3, 6])), self.file())
            }
            5..=8 => {
                let of_folder = kind.is_multiple_of(2);
                let from = if of_folder { self.folder() } else { self.file() };
                let mut targets =
                    std::iter::repeat_with(|| if a { self.fresh() } else { self.any() });
                let apart = |to: &Path| !to.starts_with(&from) && !from.starts_with(to);
                let found = targets.by_ref().take(3).find(apart);
                let (to, overwrite) = (found.unwrap_or_else(|| self.fresh()), b || !a);
                if of_folder { &mut self.folders } else { &mut self.files }.push(to.clone());
                let call = if kind < 7 {
                    Call::Rename { to, overwrite }
                } else {
                    Call::Copy { to, overwrite }
                };
                (Action::Plain(call), from)
            }
            9 => (Action::Plain(Call::Delete { only_if_empty: false, purge: a }), self.file()),
            10 => (Action::Plain(Call::Delete { only_if_empty: b, purge: a }), self.folder()),
            11 => (Action::Plain(Call::Update), self.any()),
            12 if a => (Action::Plain(Call::Delete { only_if_empty: b, purge: false }), self.any()),
            12 | 13 => (Action::Restore(index), self.any()),
            14 => (Action::Plain(Call::Lock { shared: a && index < 3, deep: b }), self.any()),
            15 => {
                let lock = Action::Plain(Call::Lock { shared: false, deep: b });
                (
                    self.of([lock.clone(), lock, Action::Unlock(index), Action::Refresh(index)]),
                    self.any(),
                )
            }
            16 => (Action::Plain(Call::Read), self.file()),
            17 if a => (Action::Plain(Call::Stat), self.any()),
            17 => (Action::Plain(Call::List), if b { self.folder() } else { Path::root() }),
            18 => {
                let source = self.file();
                return self.put(|_| Action::CopyObject(source.clone()));
            }
            UPLOADS.. if a && b => {
                return self.upload(if index > 0 { Until::Published } else { Until::Broken });
            }
            UPLOADS.. if self.rarely(6) => (Action::Upload(UploadAction::End(index)), Path::root()),
            UPLOADS.. => (Action::Upload(UploadAction::Resume(index)), Path::root()),
            _ => (Action::CollectGarbage, Path::root()),
        };
        self.with_options(action, path)
    }

    fn with_options(&mut self, action: Action, path: Path) -> Command {
        Command {
            action,
            path,
            with_tokens: self.rng.bool(),
            pause: if self.rarely(4) { self.millis([20, 300, 2000]) } else { Duration::ZERO },
            timeout: if self.rarely(25) { self.millis([10, 40, 150]) } else { HOUR },
        }
    }

    fn put(&mut self, action: impl Fn(usize) -> Action) -> Command {
        let path = if self.rng.bool() { self.fresh() } else { self.file() };
        self.files.push(path.clone());
        let len = self.of([0, 2, 3, 4, 5, 8, 9]);
        self.with_options(action(len), path)
    }

    fn upload(&mut self, until: Until) -> Command {
        let only_new = self.rarely(3);
        let way = self.of([Way::Sequential, Way::Multipart, Way::Multipart, Way::Concatenated]);
        self.put(|len| Action::Upload(UploadAction::Begin { len, only_new, way, until }))
    }

    fn mkdir(&mut self) -> Command {
        let path = self.fresh();
        self.folders.push(path.clone());
        self.with_options(Action::Plain(Call::Mkdir), path)
    }

    /// Any name in a folder that may exist.
    fn fresh(&mut self) -> Path {
        let folder = self.folders.get(self.rng.usize(..=self.folders.len())).cloned();
        folder.unwrap_or_default().join(self.of(NAMES)).expect("the name is valid")
    }

    fn file(&mut self) -> Path {
        self.rng.choice(&self.files).cloned().unwrap_or_else(|| self.fresh())
    }

    fn folder(&mut self) -> Path {
        self.rng.choice(&self.folders).cloned().unwrap_or_else(|| self.fresh())
    }

    fn any(&mut self) -> Path {
        if self.rng.bool() { self.file() } else { self.folder() }
    }
}
