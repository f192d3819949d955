//! One schedule: who does what, what goes wrong, and the checks that follow.

use std::{cell::RefCell, time::Duration};

use futures_util::future::{join, join_all};
use tokio::time::sleep;
use tokio_util::sync::CancellationToken;

use super::{
    client::Clients,
    command::Command,
    events,
    follower::Follower,
    invariants,
    world::{HOUR, Replica, World, simulate},
};
use crate::{
    Path, RulesPatch, Settings,
    env::Safeguard,
    sim::{
        history::{Call, Operation, Outcome},
        model::{Semantics, check},
    },
    store::{
        Tuning,
        simulated::{Fault, FaultRates, MAX_LATENESS},
    },
    testing,
};

#[derive(Clone, Debug)]
pub struct Schedule {
    pub seed: u64,
    pub tuning: Tuning,
    pub fault_rates: FaultRates,
    pub serial_reads: bool,
    /// The root has rules that are never met, so that every write has to hold its room.
    pub has_rules: bool,
    pub dropped: Option<Safeguard>,
    pub replicas: Vec<ReplicaConfig>,
    pub follower: FollowerConfig,
    /// Runs on the first replica, before anything goes wrong.
    pub setup: Vec<Command>,
    pub clients: Vec<Client>,
}

/// How the feed is read. Every schedule has a follower, which catches up at the end.
#[derive(Clone, Debug, Default)]
pub struct FollowerConfig {
    pub watched: Path,
    /// It also reads while the clients run.
    pub live: bool,
    /// How long the replicas outlast the clients, to announce what they can.
    pub linger: Duration,
}

/// A replica is started again when a client finds that it has crashed.
#[derive(Clone, Debug)]
pub struct ReplicaConfig {
    pub settings: Settings,
    pub skew_ms: i64,
    pub sweeps: bool,
    /// At this step, and not after a restart.
    pub fault: Option<(u64, Fault)>,
}

#[derive(Clone, Debug)]
pub struct Client {
    pub replica: usize,
    /// Begins when the first replica's fault strikes, or else once the first client is done.
    pub waits_for_fault: bool,
    pub commands: Vec<Command>,
}

/// Of a schedule that passed.
pub struct Report {
    pub history: Vec<Operation>,
    pub semantics: Semantics,
    /// Whether the first replica's fault came before the first client was done.
    pub injected: bool,
    pub store_calls: u64,
    pub fingerprint: u64,
}

impl Schedule {
    /// A failure comes with the history.
    pub fn run(&self) -> Result<Report, String> {
        let clients = Clients::default();
        simulate(self.run_and_check(&clients)).map_err(|failure| {
            let mut history = clients.history.take();
            history.sort_by_key(|op| op.invoked);
            let lines: Vec<_> = history.iter().map(Operation::to_string).collect();
            let Self { tuning, fault_rates, serial_reads, replicas, follower, .. } = self;
            let circumstances = format!(
                "{tuning:?} {fault_rates:?} serial {serial_reads} {follower:?} {replicas:?}"
            );
            format!("{failure}\n{circumstances}\n{}", lines.join("\n"))
        })
    }

    async fn run_and_check(&self, clients: &Clients) -> Result<Report, String> {
        let world = World::new(self.seed, self.tuning, self.dropped);
        let (injected, mut follower) = self.serve(&world, clients).await;
        world.store.set_fault_rates(FaultRates::default());
        sleep(MAX_LATENESS * 2).await;
        world.store.forget_erasures();

        let settings =
            Settings { grace: Duration::ZERO, serial_reads: true, ..Settings::default() };
        let verifier = world.start_with(&settings, 0).await.fs;
        let final_read = async || {
            let op = clients.invoke(Path::root(), Call::FinalRead, &settings);
            invariants::final_read(&verifier)
                .await
                .map(|found| clients.complete(op, Outcome::Observed(found)))
        };
        // Reading settles much of what was left unfinished, so the sweeper must also manage without.
        let mut unswept = Ok(());
        if self.seed.is_multiple_of(2) {
            unswept = invariants::fsck(&world).await;
            final_read().await?;
        }
        invariants::collect_garbage(&verifier).await?;
        final_read().await?;
        let history = clients.history.borrow().clone();
        let with_events =
            events::settle(&verifier, &history).await.and_then(|(settled, happened)| {
                check(&settled, &happened, self.serial_reads)
                    .map_err(|it| format!("by the events, {it}"))
            });
        // What explains that explains the history too, so this is only to name the first fault.
        if with_events.is_err() {
            check(&history, &[], self.serial_reads)?;
        }
        follower.verify(&verifier).await?;
        let semantics = with_events?;
        invariants::totals(&world, &verifier).await?;
        unswept.and(invariants::fsck(&world).await)?;
        if self.seed % 4 == 1 {
            invariants::past_is_consistent(&world, &verifier).await?;
        }
        // By then every lock has expired, and every version.
        sleep(3 * HOUR).await;
        invariants::nothing_leaks(&world, &verifier).await?;
        let (store_calls, fingerprint) = (world.store.calls(), world.store.fingerprint());
        Ok(Report { history, semantics, injected, store_calls, fingerprint })
    }

    /// Runs the clients, and then crashes every replica.
    async fn serve(&self, world: &World, clients: &Clients) -> (bool, Follower) {
        let start = async |config: &ReplicaConfig| {
            let settings = Settings { serial_reads: self.serial_reads, ..config.settings.clone() };
            world.start_with(&settings, config.skew_ms).await
        };
        let mut replicas = Vec::new();
        for config in &self.replicas {
            replicas.push(start(config).await);
        }
        if self.has_rules {
            let expire_after = Some(Some(1000 * HOUR));
            let rules =
                RulesPatch { quota_bytes: Some(Some(1 << 20)), expire_after, ..<_>::default() };
            testing::set_rules(&replicas[0], "/", rules).await.expect("nothing has gone wrong yet");
        }
        for command in &self.setup {
            clients.execute(command, &replicas[0], &self.replicas[0].settings).await;
        }
        // Lets the setup's clean-up finish, and its changes reach the feed.
        sleep(Duration::from_millis(500)).await;
        let mut reader = start(&self.replicas[0]).await;
        let follower = Follower::start(&reader, self.follower.watched.clone()).await;
        let mut follower = follower.expect("nothing has gone wrong yet");

        world.store.set_fault_rates(self.fault_rates);
        for (config, replica) in self.replicas.iter().zip(&replicas) {
            config.fault.into_iter().for_each(|(step, fault)| replica.inject(step, fault));
            config.sweeps.then(|| replica.start_sweeping());
        }
        let (victim, first_done) = (replicas[0].connection.clone(), CancellationToken::new());
        let all = RefCell::new(replicas.iter().cloned().enumerate().collect::<Vec<_>>());
        let running = async |number: usize| -> Replica {
            let alive =
                |(index, replica): &&(usize, Replica)| *index == number && !replica.has_crashed();
            if let Some((_, replica)) = all.borrow().iter().find(alive) {
                return replica.clone();
            }
            let replica = start(&self.replicas[number]).await;
            self.replicas[number].sweeps.then(|| replica.start_sweeping());
            all.borrow_mut().push((number, replica.clone()));
            replica
        };
        let (running, victim, first_done) = (&running, &victim, &first_done);
        let runs = self.clients.iter().enumerate().map(|(number, client)| async move {
            if client.waits_for_fault {
                first_done.run_until_cancelled(victim.injected.cancelled()).await;
            }
            for command in &client.commands {
                let settings = &self.replicas[client.replica].settings;
                clients.execute(command, &running(client.replica).await, settings).await;
            }
            if number == 0 {
                // Clean-up that outlives a call counts as part of it.
                sleep(Duration::from_millis(10)).await;
                first_done.cancel();
            }
            victim.injected.is_cancelled()
        });
        let done = CancellationToken::new();
        let work = async {
            let injected = join_all(runs).await[0];
            sleep(self.follower.linger).await;
            done.cancel();
            injected
        };
        let follow = done.run_until_cancelled(async {
            self.follower.live.then_some(())?;
            loop {
                if reader.has_crashed() {
                    reader = start(&self.replicas[0]).await;
                }
                if follower.follow(&reader, HOUR).await.is_err() {
                    sleep(Duration::from_millis(10)).await;
                }
            }
        });
        let (injected, _): (_, Option<Option<()>>) = join(work, follow).await;
        reader.crash();
        all.take().iter().for_each(|(_, replica)| replica.crash());
        (injected, follower)
    }
}
