//! The servers of one store: one on the embedded store, two replicas on Cassandra.

use std::ops::Deref;

use futures_util::future::join_all;
use rustix::process::Signal;
use tokio::sync::OnceCell;

use super::{Backend, Process, Site, Store, cassdav, store::unique};

static SHARED: [OnceCell<Servers>; 2] = [const { OnceCell::const_new() }; 2];

/// They are killed when dropped, and used like the [`Site`] that they serve.
pub struct Servers {
    pub processes: Vec<Process>,
    /// For the next start.
    pub flags: Vec<String>,
    site: Site,
}

impl Servers {
    /// Their site is a new folder, below `--base-path` if the flags give one.
    pub async fn start(store: Store, flags: &[&str]) -> Self {
        let mut servers = Self::at_the_top(store, flags).await;
        servers.site = servers.site.new_folder().await;
        servers
    }

    /// Their site is the root folder.
    pub async fn at_the_top(store: Store, flags: &[&str]) -> Self {
        let base = flags.iter().skip_while(|&&flag| flag != "--base-path").nth(1);
        let mut servers = Self {
            processes: Vec::new(),
            flags: flags.iter().map(|&flag| flag.to_owned()).collect(),
            site: Site::new(store, Vec::new()).at(base.unwrap_or(&"").trim_end_matches('/')),
        };
        servers.restart().await;
        servers
    }

    /// Signals them all, and waits for them to end.
    pub async fn stop(&self, signal: Signal) {
        self.processes.iter().for_each(|process| process.signal(signal));
        join_all(self.processes.iter().map(Process::exit)).await;
    }

    /// Kills them with -9 if they still run, and starts them together on new ports.
    pub async fn restart(&mut self) {
        self.stop(Signal::KILL).await;
        let store = &self.site.store;
        let serve = |_| {
            let mut command = cassdav(&[], &["serve", "--store", &store.url]);
            command.args(&self.flags).env("CASSDAV_WEBHDFS_LISTEN", "127.0.0.1:0");
            command.env("CASSDAV_S3_LISTEN", "127.0.0.1:0");
            Process::spawn(command)
        };
        let replicas = if store.backend == Backend::Cassandra { 2 } else { 1 };
        self.processes = (0..replicas).map(serve).collect();
        self.site.addresses = join_all(self.processes.iter().map(Process::ready)).await;
        let webhdfs = self.processes.iter().map(Process::webhdfs_address);
        self.site.webhdfs_addresses = join_all(webhdfs).await;
        self.site.s3_addresses = join_all(self.processes.iter().map(Process::s3_address)).await;
    }
}

impl Deref for Servers {
    type Target = Site;

    fn deref(&self) -> &Site {
        &self.site
    }
}

impl Site {
    /// Servers for this case alone. On Cassandra they share the run's keyspace, so their flags
    /// must not change what is swept.
    pub async fn private(&self, flags: &[&str]) -> Servers {
        match self.store.backend {
            Backend::Embedded => self.isolated(flags).await,
            Backend::Cassandra => Servers::start(self.store.clone(), flags).await,
        }
    }

    /// Servers with a store of their own, which on Cassandra takes seconds to make.
    pub async fn isolated(&self, flags: &[&str]) -> Servers {
        Servers::start(Store::new(self.store.backend), flags).await
    }

    async fn new_folder(&self) -> Self {
        let site = self.at(&self.href(&format!("/{}", unique("case"))));
        site.mkcol("/").await;
        site
    }
}

pub(super) async fn shared_site(backend: Backend) -> Site {
    let start = || Servers::start(Store::new(backend), &[]);
    SHARED[backend as usize].get_or_init(start).await.at("").new_folder().await
}

pub(super) async fn stop_shared() {
    join_all(SHARED.iter().filter_map(OnceCell::get).map(|all| all.stop(Signal::KILL))).await;
}
