//! Checking passwords: at once for a client that has shown the right one, and else in turn.
//!
//! Nothing here bars a name or an address, since a stranger could then lock a user out. Failures
//! only slow the queue that they came through.

use std::{
    hash::{BuildHasher, Hash, RandomState},
    net::{IpAddr, Ipv6Addr},
    sync::Arc,
    time::Duration,
};

use quick_cache::sync::Cache;
use sha2::{Digest, Sha256};
use tokio::{sync::Mutex, time::Instant};

use super::{Password, Refusal, secrets::random_text};

const REMEMBERED: usize = 16_384;
const QUEUES: usize = 1024;
const MAX_WAITING_PER_NETWORK: usize = 4096;
const FREE_FAILURES: u32 = 10;
const PAUSE: Duration = Duration::from_millis(500);
const FORGIVEN_AFTER: Duration = Duration::from_secs(60);

/// Where a request comes from.
#[derive(Clone, Copy)]
pub(crate) struct Client<'a> {
    pub address: IpAddr,
    /// Whom a proxy says that it acts for. It may be made up, so it never picks a queue.
    pub behind_proxy: &'a [u8],
}

pub(super) struct Throttle {
    /// Only successes enter, so failures cannot push them out.
    verified: Cache<[u8; 32], ()>,
    pepper: String,
    /// One attempt at a time for a name from one network, so that guesses at it delay no other.
    by_name: Queues<Option<Failures>>,
    /// Then one at a time from a network, so that each gets an equal share of the hashing.
    by_network: Queues<()>,
}

#[derive(Clone, Copy)]
struct Failures {
    count: u32,
    last: Instant,
}

/// A fixed number, shared by keys that hash alike: no flood can grow the state or evict any.
struct Queues<T>(RandomState, Vec<Arc<Mutex<T>>>);

impl<T: Default> Queues<T> {
    fn new() -> Self {
        Self(RandomState::new(), (0..QUEUES).map(|_| Arc::default()).collect())
    }

    /// Its count of references is the queue's length, plus one.
    fn join(&self, key: impl Hash) -> Arc<Mutex<T>> {
        self.1[self.0.hash_one(key) as usize % QUEUES].clone()
    }
}

impl Throttle {
    pub fn new() -> Self {
        let (verified, pepper) = (Cache::new(REMEMBERED), random_text());
        Self { verified, pepper, by_name: Queues::new(), by_network: Queues::new() }
    }

    /// With `decoy`, does all the same work and fails whatever the password.
    pub async fn check(
        &self,
        client: Client<'_>,
        name: &str,
        (stored, decoy): (&Password, bool),
        plain: &[u8],
    ) -> Result<(), Refusal> {
        let key = self.key(client, name, stored, plain);
        let remembered = || self.verified.get(&key).is_some();
        if remembered() {
            return Ok(());
        }
        let network = network(client.address);
        let (of_name, of_network) =
            (self.by_name.join((network, name)), self.by_network.join(network));
        if Arc::strong_count(&of_network) > MAX_WAITING_PER_NETWORK {
            return Err(Refusal::Throttled);
        }
        let mut failures = of_name.lock().await;
        // A client that opens many connections at once costs one hash.
        if remembered() {
            return Ok(());
        }
        let recent = failures.filter(|failures| failures.last.elapsed() < FORGIVEN_AFTER);
        let too_many = recent.filter(|failures| failures.count >= FREE_FAILURES);
        if let Some(Failures { last, .. }) = too_many {
            // Shared among those who wait, or a crowd of guesses would keep the right one out.
            let waiting = Arc::strong_count(&of_name) as u32 - 1;
            tokio::time::sleep_until(last + PAUSE / waiting).await;
        }
        let _turn = of_network.lock().await;
        if stored.matches(plain).await? && !decoy {
            self.verified.insert(key, ());
            return Ok(());
        }
        let count = recent.map_or(1, |failures| failures.count.saturating_add(1));
        *failures = Some(Failures { count, last: Instant::now() });
        Err(if too_many.is_some() { Refusal::Throttled } else { Refusal::Wrong })
    }

    /// It covers the stored hash, so a changed password ends it, and the client, so that nobody
    /// elsewhere can try guesses against the cache at full speed.
    fn key(&self, client: Client, name: &str, stored: &Password, plain: &[u8]) -> [u8; 32] {
        let network = network(client.address).octets();
        let mut hash = Sha256::new_with_prefix(&self.pepper);
        for part in
            [&network, client.behind_proxy, name.as_bytes(), stored.as_str().as_bytes(), plain]
        {
            hash.update(part.len().to_le_bytes());
            hash.update(part);
        }
        hash.finalize().into()
    }
}

/// One IPv6 subscriber has a whole /64.
fn network(address: IpAddr) -> Ipv6Addr {
    match address.to_canonical() {
        IpAddr::V4(address) => address.to_ipv6_mapped(),
        IpAddr::V6(address) => Ipv6Addr::from_bits(address.to_bits() >> 64 << 64),
    }
}
