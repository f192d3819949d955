//! What must hold besides the history: who is served, and how the others are refused.

use std::time::{Duration, Instant};

use futures_util::future::join_all;
use tokio::time::{sleep, timeout};

use crate::harness::{Site, eventually};

const REFUSAL_DEADLINE: Duration = Duration::from_secs(15);
const STILL_FILES: usize = 20;

/// Makes a folder that nobody changes, and one for probes.
pub async fn prepare(site: &Site) {
    site.mkcol("/probes").await;
    site.mkcol("/still").await;
    for file in 0..STILL_FILES {
        site.create(&format!("/still/{file}"), "still").await;
    }
}

/// Whatever is broken, an answer about the still folder is whole or a 503. It never returns.
pub async fn no_answer_is_short(site: &Site) {
    loop {
        for path in ["/still/", "/still/0"] {
            match site.get(path).try_send().await {
                Ok(reply) if reply.status == 503 => {}
                Ok(reply) if path == "/still/0" => assert_eq!(reply.expect(200).body, "still"),
                Ok(reply) => {
                    let page = reply.expect(200).json();
                    assert_eq!(page["entries"].as_array().unwrap().len(), STILL_FILES);
                }
                Err(_) => {}
            }
        }
        sleep(Duration::from_millis(200)).await;
    }
}

/// Each replica does each kind of request, and none fails.
pub async fn all_requests_succeed(replicas: &[Site]) {
    let probe = async |site: &Site| {
        let from = format!("/probes/{}", fastrand::u64(..));
        let to = format!("{from}-moved");
        site.create(&from, vec![1; 5_000]).await;
        site.request("POST", &format!("{from}?append")).body("!").await.expect(204);
        site.transfer("MOVE", &from, &to).await.expect(201);
        assert_eq!(site.read(&to).await.len(), 5_001);
        site.delete(&to).await.expect(204);
        assert_eq!(site.names("/still/").await.len(), STILL_FILES);
    };
    join_all(replicas.iter().map(probe)).await;
}

pub async fn all_requests_are_refused_in_time(site: &Site) {
    let requests = [
        site.get("/still/0"),
        site.get("/still/missing"),
        site.get("/still/"),
        site.request("PROPFIND", "/still/").header("Depth", 1),
        site.put("/probes/refused", vec![1; 5_000]),
        site.transfer("MOVE", "/probes/refused", "/probes/elsewhere"),
        site.delete("/probes/refused"),
        site.get("/-/ready"),
    ];
    let replies = timeout(REFUSAL_DEADLINE, join_all(requests.map(IntoFuture::into_future)));
    for reply in replies.await.expect("with no quorum, every request is refused within 15 s") {
        reply.refused(503, "").header("retry-after");
    }
}

pub async fn all_replicas_recover(replicas: &[Site]) {
    let recover = async |site: &Site| {
        let write = || async {
            let reply = site.put("/probes/recovered", "").try_send().await.ok()?;
            (reply.status < 300).then_some(())
        };
        eventually("a replica to recover", write).await;
    };
    join_all(replicas.iter().map(recover)).await;
}

/// Eight writers on each replica fill one folder. Gives how many files each replica wrote.
pub async fn a_crowd_makes_progress(replicas: &[Site], time: Duration) -> Vec<u64> {
    replicas[0].mkcol("/crowd").await;
    let started = Instant::now();
    let writer = async |site: &Site| {
        let mut files = 0;
        while started.elapsed() < time {
            site.create(&format!("/crowd/{}", fastrand::u64(..)), "crowd").await;
            files += 1;
        }
        files
    };
    let replica = async |site| join_all((0..8).map(|_| writer(site))).await.into_iter().sum();
    let files: Vec<u64> = join_all(replicas.iter().map(replica)).await;
    assert_eq!(replicas[0].json("/crowd/?summary").await["files"], files.iter().sum::<u64>());
    files
}
