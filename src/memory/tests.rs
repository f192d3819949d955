use std::{net::Ipv4Addr, sync::Arc, time::Duration};

use futures_util::{FutureExt, future::join_all};
use tokio::time::{Instant, sleep};

use super::{usage::PoolKind, *};
use crate::{ErrorKind, Result};

const MIB: usize = 1 << 20;

fn pools(process: usize) -> Arc<Pools> {
    let memory = 16 * MIB;
    Pools::new(Capacity { memory, process, connections: 100, connection_bytes: 0, overflow: 2 })
}

/// Of the only request of a server that has so many bytes for requests.
pub(crate) async fn budget_within(memory: usize) -> Arc<RequestBudget> {
    let process = usize::MAX;
    let capacity = Capacity { memory, process, connections: 1, connection_bytes: 0, overflow: 1 };
    request(&Pools::new(capacity), 1).await.1
}

async fn request(pools: &Arc<Pools>, host: u8) -> (Arc<ConnectionBudget>, Arc<RequestBudget>) {
    let connection =
        ConnectionBudget::register(pools, Ipv4Addr::new(127, 0, 0, host).into()).await.unwrap();
    let budget = RequestBudget::open(&connection, 0, 0, false).unwrap();
    (connection, budget)
}

async fn holding(
    pools: &Arc<Pools>,
    host: u8,
    mib: usize,
) -> Result<(Arc<ConnectionBudget>, Arc<RequestBudget>)> {
    let (connection, budget) = request(pools, host).await;
    budget.run(false, ensure(mib * MIB)).await??;
    Ok((connection, budget))
}

#[test]
fn a_plan_fits_its_total() {
    let mib = |total: Option<u64>, transfers: Option<u64>| {
        let plan =
            MemoryPlan::new(total.map(|it| it << 20), transfers.map(|it| it << 20), 64 << 20)
                .ok()?;
        Some([plan.total, plan.transfers, plan.requests].map(|bytes| bytes / MIB))
    };
    assert_eq!(mib(None, None), Some([512, 96, 240]));
    assert_eq!(mib(Some(256), None), Some([256, 32, 80]));
    assert_eq!(mib(None, Some(8)), Some([512, 8, 328]));
    assert_eq!(mib(None, Some(992)), Some([1536, 992, 240]));
    assert_eq!(mib(Some(512), Some(300)), None);

    let with_caches =
        |total| MemoryPlan::new(total, None, (64 + 7000) << 20).map(|it| it.total / MIB);
    assert_eq!(with_caches(None).unwrap(), 512 + 8000);
    let refusal = with_caches(Some(512 << 20)).unwrap_err().to_string();
    assert!(refusal.contains("--cache-memory of 288.0 MiB at most"), "{refusal}");
}

#[tokio::test(start_paused = true)]
async fn a_crowd_that_needs_more_than_there_is_takes_turns() {
    let pools = pools(usize::MAX);
    let work = async |_| {
        let _held = holding(&pools, 1, 5).await.unwrap();
        let used = pools.pool(PoolKind::Memory).used.load(std::sync::atomic::Ordering::Relaxed);
        assert!(used <= 10 * MIB);
        sleep(Duration::from_millis(10)).await;
    };
    join_all((0..50).map(work)).await;
    assert!(pools.connections.lock().is_empty());
    holding(&pools, 1, 12).await.unwrap();
}

#[tokio::test(start_paused = true)]
async fn a_request_that_holds_memory_never_waits_for_more() {
    let pools = pools(usize::MAX);
    let (first, _second) = (holding(&pools, 1, 6).await.unwrap(), holding(&pools, 1, 6).await);
    let more = first.1.run(false, ensure(8 * MIB)).now_or_never().unwrap().unwrap();
    assert_eq!(more.unwrap_err().kind(), ErrorKind::Unavailable);
    // Small ones still have room.
    holding(&pools, 1, 1).now_or_never().unwrap().unwrap();
}

#[tokio::test(start_paused = true)]
async fn only_a_stalled_client_gives_way_to_its_own_caller() {
    let pools = pools(usize::MAX);
    let (moving, _budget) = holding(&pools, 1, 8).await.unwrap();
    let (stalled, _budget) = holding(&pools, 1, 4).await.unwrap();
    assert!(holding(&pools, 1, 4).await.is_err());
    let (_waiting, began) = (stalled.begin_client_wait(), Instant::now());
    holding(&pools, 1, 4).await.unwrap();
    assert_eq!(began.elapsed().as_secs(), 5);
    assert!(stalled.usage.is_evicted() && !moving.usage.is_evicted());
}

#[tokio::test(start_paused = true)]
async fn a_caller_who_has_everything_gives_way_to_another() {
    let pools = pools(usize::MAX);
    let all = join_all((0..6).map(|_| holding(&pools, 1, 2))).await;
    let queue = join_all((0..50).map(|_| holding(&pools, 1, 2)));
    let began = Instant::now();
    tokio::select! {
        biased;
        _ = queue => panic!("its own queue got through"),
        other = holding(&pools, 2, 2) => drop(other.unwrap()),
    }
    assert_eq!(began.elapsed().as_secs(), 1);
    let evicted = all.iter().flatten().filter(|(connection, _)| connection.usage.is_evicted());
    assert_eq!(evicted.count(), 1);
}

#[tokio::test(start_paused = true)]
async fn a_full_overflow_pool_makes_room_at_the_cost_of_the_crowd() {
    let pools = pools(usize::MAX);
    let _admitted = join_all((0..100).map(|_| request(&pools, 1))).await;
    let [(first, _), (second, _)] = [request(&pools, 1).await, request(&pools, 1).await];
    let (probe, _) = request(&pools, 2).await;
    assert!(first.usage.is_evicted() != second.usage.is_evicted() && !probe.usage.is_evicted());
}

#[cfg(target_os = "linux")]
#[tokio::test(start_paused = true)]
async fn a_process_past_its_budget_runs_only_a_few_requests_and_its_probes() {
    let pools = pools(MIB);
    let run = async |is_probe| {
        let (_, budget) = request(&pools, 1).await;
        budget.run(is_probe, sleep(Duration::from_secs(1))).await.is_ok()
    };
    let outcomes = join_all([false; 20].into_iter().chain([true]).map(run)).await;
    assert!(outcomes[20]);
    assert!((1..=4).contains(&outcomes[..20].iter().filter(|&&ran| ran).count()));
}
