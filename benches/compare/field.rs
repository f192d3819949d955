//! All who compete on one store, and the rounds in which they take turns.

use std::{
    collections::HashMap,
    path::Path,
    time::{Duration, Instant},
};

use tokio::time::timeout;

use crate::{
    Options,
    content::SMALL_BYTES,
    disk::Disk,
    driver::Driver,
    peers::{Peer, s3_keys},
    process::{Server, settle},
    rows::{Run, Table, Who},
    s3::{self, S3},
    site::Site,
    stores::{Cassandra, new_s3_keys, new_store, start_cassdav, start_replica},
    timing::Sample,
    webdav::WebDav,
    work::{Contender, Result, Work},
};

/// For one round of a peer, with what it has to set up and check.
const PEER_TIMEOUT: Duration = Duration::from_secs(90);

/// A sample for each round, or why a peer has none.
pub type Outcome = std::result::Result<Vec<Sample>, String>;

pub struct Field<'a> {
    options: &'a Options,
    folder: &'a Path,
    cassandra: Option<&'a Cassandra>,
    contenders: HashMap<Who, Box<dyn Contender>>,
    store: String,
    pub cassdav: Server,
    /// A second replica, and the previous build.
    others: Vec<Server>,
    /// Or why one did not start.
    pub peers: HashMap<Peer, Result<Server>>,
}

impl<'a> Field<'a> {
    pub async fn start(
        options: &'a Options,
        folder: &'a Path,
        cassandra: Option<&'a Cassandra>,
    ) -> Result<Self> {
        let (sizes, store) = (options.sizes, new_store(cassandra));
        let (cassdav, ports) =
            start_replica(&options.program, &folder.join("cassdav"), &store).await?;
        let site = Site::new(cassdav.address, sizes.connections, SMALL_BYTES);
        let mut contenders: HashMap<Who, Box<dyn Contender>> = HashMap::new();
        for (who, webhdfs) in [(Who::Cassdav, None), (Who::Webhdfs, Some(ports.webhdfs))] {
            contenders.insert(who, Box::new(WebDav::new(Site { webhdfs, ..site }, sizes, true)));
        }
        if options.tables.contains(&Table::S3) {
            let keys = new_s3_keys(&cassdav).await?;
            s3::prepare(ports.s3, &keys).await?;
            contenders.insert(Who::S3, Box::new(S3::new(ports.s3, keys, sizes, Duration::MAX)));
        }
        contenders.insert(Who::Disk, Box::new(Disk { file: folder.join("plain"), sizes }));
        if let Some(node) = cassandra {
            contenders.insert(Who::Driver, Box::new(Driver::connect(&node.address, sizes).await?));
        }
        let (others, peers) = Default::default();
        Ok(Self { options, folder, cassandra, contenders, store, cassdav, others, peers })
    }

    pub async fn measure(&mut self, runs: &[Run]) -> Result<HashMap<Run, Outcome>> {
        let mut outcomes: Vec<Outcome> = Vec::new();
        for &(who, work) in runs {
            match who {
                Who::Peer(peer) => self.start_peer(peer).await,
                Who::TwoReplicas | Who::Previous => self.start_other(who).await?,
                _ => {}
            }
            outcomes.push(self.run(who, work).await?.map(|_| Vec::new()));
        }
        // Only the JVM needs more than that one unrecorded round.
        let started = Instant::now();
        while self.cassandra.is_some() && started.elapsed() < self.options.warm_up {
            for &(who, work) in runs.iter().filter(|(who, _)| !matches!(who, Who::Peer(_))) {
                self.run(who, work).await??;
            }
        }
        let mut spent = vec![Duration::ZERO; runs.len()];
        for round in 0..self.options.rounds {
            // Each takes its turn at going first.
            for turn in (0..runs.len()).map(|turn| (turn + round) % runs.len()) {
                let (who, work) = runs[turn];
                let Ok(samples) = &mut outcomes[turn] else { continue };
                if matches!(who, Who::Peer(_)) && spent[turn] > self.options.peer_time {
                    continue;
                }
                settle(self.folder, &self.pids()?).await?;
                let started = Instant::now();
                match self.run(who, work).await? {
                    Ok(sample) => samples.push(sample),
                    Err(cause) => outcomes[turn] = Err(cause),
                }
                spent[turn] += started.elapsed();
            }
        }
        self.others.clear();
        Ok(runs.iter().copied().zip(outcomes).collect())
    }

    /// Only for its own row, since a replica has work in the background.
    async fn start_other(&mut self, who: Who) -> Result {
        let (options, folder) = (self.options, self.folder.join(format!("{who:?}")));
        let site = |address| Site::new(address, options.sizes.connections, SMALL_BYTES);
        let (server, site) = if who == Who::Previous {
            let program = options.previous.as_ref().ok_or("this row needs --previous")?;
            let (server, _) = start_cassdav(program, &folder, self.cassandra).await?;
            let site = site(server.address);
            (server, site)
        } else {
            let (server, _) = start_replica(&options.program, &folder, &self.store).await?;
            let twin = Some(server.address);
            (server, Site { twin, ..site(self.cassdav.address) })
        };
        self.others.push(server);
        self.contenders.insert(who, Box::new(WebDav::new(site, options.sizes, true)));
        Ok(())
    }

    async fn start_peer(&mut self, peer: Peer) {
        if self.peers.contains_key(&peer) {
            return;
        }
        let (server, sizes) = (peer.start(self.folder).await, self.options.sizes);
        if let Ok(server) = &server {
            let contender: Box<dyn Contender> = if peer.speaks_s3() {
                Box::new(S3::new(server.address, s3_keys(), sizes, self.options.fill_time))
            } else {
                let site = Site::new(server.address, sizes.connections, SMALL_BYTES);
                Box::new(WebDav::new(site, sizes, false))
            };
            self.contenders.insert(Who::Peer(peer), contender);
        }
        self.peers.insert(peer, server);
    }

    /// A peer's failure is a result. Any other ends the benchmark.
    async fn run(&self, who: Who, work: Work) -> Result<std::result::Result<Sample, String>> {
        let Who::Peer(peer) = who else { return self.contenders[&who].run(work).await.map(Ok) };
        if let Err(error) = &self.peers[&peer] {
            return Ok(Err(error.to_string()));
        }
        let filling = if work == Work::ListKeys { self.options.fill_time } else { Duration::ZERO };
        let limit = PEER_TIMEOUT + filling;
        Ok(match timeout(limit, self.contenders[&who].run(work)).await {
            Ok(sample) => sample.map_err(|error| error.to_string()),
            Err(_) => Err(format!("a round took over {limit:?}")),
        })
    }

    fn pids(&self) -> Result<Vec<u32>> {
        let servers = self.peers.values().flatten().chain([&self.cassdav]).chain(&self.others);
        Ok(servers
            .flat_map(Server::pids)
            .chain(self.cassandra.map(Cassandra::pid).transpose()?)
            .collect())
    }
}
