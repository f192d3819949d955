//! Signals.

use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use bytes::Bytes;
use futures_util::future::{join, join_all};
use rustix::process::Signal;

use crate::harness::{Case, Servers, Site, eventually, random_bytes};

pub fn cases() -> Vec<Case> {
    cases![
        acknowledged_writes_survive_kill_9,
        sigterm_lets_running_requests_finish,
        a_stalled_request_cannot_hold_up_the_exit,
    ]
}

fn content(writer: u64, index: u64) -> Bytes {
    random_bytes(writer << 32 | index, [100, 40_000, 1_200_000][index as usize % 3])
}

async fn acknowledged_writes_survive_kill_9(site: Site) {
    let mut servers = site.private(&[]).await;
    servers.create("/before/f?parents", "moved").await;
    servers.transfer("MOVE", "/before", "/after").await.expect(201);

    let total = AtomicUsize::new(0);
    let write_until_killed = async |writer| {
        for index in 0.. {
            let put = servers.put(&format!("/{writer}-{index}"), content(writer, index));
            let Ok(reply) = put.try_send().await else { return index };
            reply.expect(201);
            total.fetch_add(1, Relaxed);
        }
        unreachable!()
    };
    let kill = async {
        eventually("40 writes", || async { (total.load(Relaxed) >= 40).then_some(()) }).await;
        servers.stop(Signal::KILL).await;
    };
    let (counts, ()) = join(join_all((0..4).map(write_until_killed)), kill).await;

    servers.restart().await;
    assert_eq!(servers.read("/after/f").await, "moved");
    for (writer, count) in (0..).zip(counts) {
        for index in 0..=count {
            let reply = servers.get(&format!("/{writer}-{index}")).await;
            let unacknowledged_and_absent = index == count && reply.status == 404;
            assert!(unacknowledged_and_absent || reply.expect(200).body == content(writer, index));
        }
    }
}

async fn ask_to_stop(servers: &Servers, signal: Signal) {
    for process in &servers.processes {
        process.signal(signal);
        process.logged("stopping").await;
    }
}

async fn exit_cleanly(servers: &Servers) {
    for process in &servers.processes {
        assert!(process.exit().await.success(), "{}", process.log());
    }
}

async fn sigterm_lets_running_requests_finish(site: Site) {
    let mut servers = site.private(&["--shutdown-timeout", "1h"]).await;
    let large = random_bytes(1, 30_000_000);
    servers.create("/large", large.clone()).await;
    let mut download = servers.begin("GET", "/large", &[]).await;
    download.reply_head().await.expect(200);
    let mut upload = servers.begin_upload("PUT", "/f", &["Content-Length: 4"]).await;
    upload.send("la").await;
    let mut idle = servers.begin("GET", "/", &[]).await;
    idle.reply().await.expect(200);

    ask_to_stop(&servers, Signal::TERM).await;
    upload.send("te").await;
    upload.reply().await.expect(201);
    assert!(download.rest().await == large);
    exit_cleanly(&servers).await;
    servers.restart().await;
    assert_eq!(servers.read("/f").await, "late");
}

async fn a_stalled_request_cannot_hold_up_the_exit(site: Site) {
    for (timeout, signals) in [("100ms", 1), ("1h", 2)] {
        let mut servers = site.private(&["--shutdown-timeout", timeout]).await;
        let mut upload = servers.begin_upload("PUT", "/f", &["Content-Length: 4"]).await;
        upload.send("la").await;
        for _ in 0..signals {
            ask_to_stop(&servers, Signal::INT).await;
        }
        exit_cleanly(&servers).await;
        assert!(upload.rest().await.is_empty());
        servers.restart().await;
        servers.get("/f").await.expect(404);
    }
}
