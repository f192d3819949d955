//! kill -9 at random moments, time after time. `CASSDAV_TEST_KILLS` sets how often.

use std::time::Duration;

use bytes::Bytes;
use futures_util::future::{join, join_all};
use rustix::process::Signal;
use tokio::time::sleep;

use crate::harness::{Case, Process, Request, Site, cassdav, random_bytes};

pub fn cases() -> Vec<Case> {
    cases![Embedded: no_kill_loses_an_acknowledged_write]
}

/// Each has a folder, and takes it through numbered states, one request a step.
#[derive(Clone, Copy, Debug)]
enum Client {
    Writer,
    Appender,
    FileMover,
    FolderMover,
    FolderCopier,
}

use Client::*;

const CLIENTS: [Client; 5] = [Writer, Appender, FileMover, FolderMover, FolderCopier];
/// The appender starts its file afresh after this many steps.
const APPENDS: u64 = 40;

fn piece(step: u64) -> Bytes {
    random_bytes(step, [100, 40_000, 70_000, 600_000][step as usize % 4])
}

impl Client {
    fn folder(self, site: &Site) -> Site {
        site.at(&site.href(&format!("/{self:?}")))
    }

    /// Where its one file is after `step`, and what that holds.
    fn state(self, step: u64) -> (String, Bytes) {
        match self {
            Writer => ("/f".into(), piece(step)),
            Appender => {
                let pieces: Vec<_> = (step - step % APPENDS..=step).map(piece).collect();
                ("/f".into(), pieces.concat().into())
            }
            FileMover => (format!("/{}/f{step}", step % 2), piece(1)),
            FolderMover => (format!("/{}/d{step}/f", step % 2), piece(2)),
            FolderCopier => (format!("/{}/f", step % 2), piece(3)),
        }
    }

    fn request(self, site: &Site, step: u64) -> Request {
        let place = |step| self.state(step).0.trim_end_matches("/f").to_owned();
        match self {
            Appender if !step.is_multiple_of(APPENDS) => {
                site.request("POST", "/f?append").body(piece(step))
            }
            Writer | Appender => site.put("/f", piece(step)),
            FileMover | FolderMover => site.transfer("MOVE", &place(step - 1), &place(step)),
            FolderCopier => site.transfer("COPY", &place(step - 1), &place(step)),
        }
    }

    /// Returns the last step that was acknowledged.
    async fn work_until_killed(self, site: &Site, mut step: u64) -> u64 {
        while let Ok(reply) = self.request(&self.folder(site), step + 1).try_send().await {
            assert!(matches!(reply.status, 201 | 204), "{self:?}: {}", reply.text());
            step += 1;
        }
        step
    }

    /// Returns the step that the store shows: the last acknowledged, or the one in flight.
    async fn verify(self, site: &Site, acknowledged: u64) -> u64 {
        let (site, mut shown) = (self.folder(site), Vec::new());
        for step in [acknowledged, acknowledged + 1] {
            let (path, content) = self.state(step);
            let reply = site.get(&path).await;
            assert!(matches!(reply.status, 200 | 404), "{self:?}: {}", reply.text());
            shown.extend((reply.body == content).then_some(step));
        }
        match (self, &shown[..]) {
            (FolderCopier, &[step, ..]) if step == acknowledged => step,
            (FolderCopier, _) | (_, [] | [_, _, ..]) => {
                panic!("{self:?} shows steps {shown:?} after step {acknowledged}")
            }
            (_, &[step]) => step,
        }
    }
}

async fn no_kill_loses_an_acknowledged_write(site: Site) {
    let kills = std::env::var("CASSDAV_TEST_KILLS").map_or(4, |kills| kills.parse().unwrap());
    let moment = |limit| sleep(Duration::from_millis(fastrand::u64(..limit)));
    // So that the kills meet the sweeper too.
    let mut servers = site.isolated(&["--grace", "200ms", "--keep", "500ms"]).await;
    for client in CLIENTS {
        let (folder, (path, content)) = (client.folder(&servers), client.state(0));
        folder.request("MKCOL", "/1?parents").await.expect(201);
        folder.create(&format!("{path}?parents"), content).await;
    }

    let mut steps = vec![0; CLIENTS.len()];
    let mut kill = 0;
    while kill < kills || steps.contains(&0) {
        let work = CLIENTS.iter().zip(steps).map(|(it, step)| it.work_until_killed(&servers, step));
        let end = async {
            moment(1200).await;
            servers.stop(Signal::KILL).await;
        };
        (steps, ()) = join(join_all(work), end).await;
        kill += 1;
        if kill % 2 == 0 {
            let recovering =
                Process::spawn(cassdav(&[], &["serve", "--store", &servers.store.url]));
            moment(200).await;
            recovering.signal(Signal::KILL);
            recovering.exit().await;
        }
        if kill % 3 == 0 {
            let report = servers.store.fsck(&[]).await;
            assert_eq!(report["clean"], true, "{report}");
        }
        servers.restart().await;
        steps = join_all(CLIENTS.iter().zip(steps).map(|(it, at)| it.verify(&servers, at))).await;
    }
    println!("{kill} kills among {} writes", steps.iter().sum::<u64>());
    servers.leave_nothing().await;
}
