//! Webhooks, with receivers on loopback.

use std::{collections::BTreeSet, fs, net::TcpListener as Probe, sync::Arc, time::Duration};

use axum::{
    Router,
    http::{HeaderMap, StatusCode},
};
use futures_util::{StreamExt, stream};
use parking_lot::Mutex;
use rustix::process::Signal;
use serde_json::{Value, json};
use tokio::{net::TcpListener, process::Command, time::sleep};
use tokio_util::task::AbortOnDropHandle;

use super::told;
use crate::harness::{Backend, Case, Process, Servers, Site, Store, cassdav, eventually, scratch};

const ALLOW: [&str; 2] = ["--hook-allow", "127.0.0.1"];
/// Stands for an answer that never comes.
const SILENCE: u16 = 0;

pub fn cases() -> Vec<Case> {
    let everywhere = cases![a_hook_is_retried_tested_and_disabled_and_holds_up_no_other];
    let embedded = cases![Embedded:
        a_receiver_that_fell_behind_is_told_so,
        private_addresses_are_refused_unless_allowed,
        a_restored_store_has_the_hooks,
    ];
    let real = cases![a_real_receiver_gets_every_event_through_kills];
    let real = real.into_iter().map(|case| Case { needs_tools: true, ..case });
    everywhere.into_iter().chain(embedded).chain(real).collect()
}

/// Its `webhook-id`, and its events.
type Delivery = (String, Vec<Value>);

struct Receiver {
    url: String,
    /// The status that it answers with, and what it has got.
    state: Arc<Mutex<(u16, Vec<Delivery>)>>,
    _serving: AbortOnDropHandle<()>,
}

impl Receiver {
    async fn start(status: u16) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let url = format!("http://{}/", listener.local_addr().unwrap());
        let state = Arc::new(Mutex::new((status, Vec::new())));
        let shared = state.clone();
        let answer = async move |headers: HeaderMap, body: String| {
            let events = body.parse::<Value>().unwrap()["events"].as_array().unwrap().clone();
            shared.lock().1.push((headers["webhook-id"].to_str().unwrap().to_owned(), events));
            let status = shared.lock().0;
            if status == SILENCE {
                std::future::pending::<()>().await;
            }
            (StatusCode::from_u16(status).unwrap(), [("location", "/elsewhere")])
        };
        let serving =
            async { axum::serve(listener, Router::new().fallback(answer)).await.unwrap() };
        Self { url, state, _serving: AbortOnDropHandle::new(tokio::spawn(serving)) }
    }

    fn answer_with(&self, status: u16) {
        self.state.lock().0 = status;
    }

    async fn requests(&self, count: usize) -> Vec<Delivery> {
        let enough = || async { Some(self.state.lock().1.clone()).filter(|it| it.len() >= count) };
        eventually(&format!("{count} deliveries"), enough).await
    }

    /// Each event once, when the last of them has come.
    async fn events_up_to(&self, last: &str, site: &Site) -> Vec<String> {
        let has_come = || async {
            let (mut seen, mut events) = (BTreeSet::new(), Vec::new());
            self.state.lock().1.iter().for_each(|request| events.extend(request.1.clone()));
            events.retain(|event| seen.insert(event["id"].to_string()));
            Some(told(&events, &["op", "path"], &site.href("")))
                .filter(|it| it.iter().any(|it| it == last))
        };
        eventually(last, has_come).await
    }
}

impl Site {
    async fn hook(&self, path: &str, url: &str, mut members: Value) -> Value {
        (members["path"], members["url"]) = (self.href(path).into(), url.into());
        self.submit("POST", "/-/hooks", members).await.expect(201).json()
    }

    async fn hook_comes_to(&self, state: &str, hook: &Value) -> Value {
        let is_there = || async {
            let all = self.at("").json("/-/hooks").await;
            let found = all["hooks"].as_array().unwrap().iter().find(|it| it["id"] == hook["id"]);
            found.filter(|it| it["state"] == state).cloned()
        };
        eventually(&format!("a hook to be {state}"), is_there).await
    }

    async fn test_hook(&self, hook: &Value) -> Value {
        let route = format!("/-/hooks/{}/test", hook["id"].as_str().unwrap());
        self.at("").request("POST", &route).await.expect(200).json()
    }
}

async fn a_hook_is_retried_tested_and_disabled_and_holds_up_no_other(site: Site) {
    let site = site.isolated(&ALLOW).await;
    site.create("/in/before?parents", "").await;
    site.audit(&format!("path={}", site.href("/in")), 2).await;
    let (flaky, silent, picky) =
        (Receiver::start(307).await, Receiver::start(SILENCE).await, Receiver::start(204).await);
    site.hook("/", &silent.url, json!({})).await;
    let hook = site.hook("/in", &flaky.url, json!({})).await;
    let other = site.hook("/", &picky.url, json!({"ops": ["delete"]})).await;
    site.create("/in/1", "").await;
    silent.requests(1).await;
    let failing = site.hook_comes_to("failing", &hook).await;
    assert!(failing["last_error"].as_str().unwrap().contains("307") && failing["secret"].is_null());
    site.create("/out", "").await;
    site.transfer("MOVE", "/out", "/in/2").await.expect(201);
    site.delete("/in/1").await.expect(204);
    assert_eq!(picky.events_up_to("delete /in/1", &site).await, ["delete /in/1"]);
    let tries = flaky.requests(2).await;
    assert_eq!(tries[0], tries[1]);

    flaky.answer_with(200);
    flaky.events_up_to("move /out", &site).await;
    let mut events = flaky.events_up_to("delete /in/1", &site).await;
    events.sort();
    assert_eq!(events, ["create /in/1", "delete /in/1", "move /out"]);
    site.hook_comes_to("ok", &hook).await;

    flaky.answer_with(410);
    site.create("/in/3", "").await;
    site.hook_comes_to("disabled", &hook).await;
    site.create("/in/4", "").await;
    assert_eq!(site.test_hook(&hook).await["error"], "the receiver answered 410 Gone");
    flaky.answer_with(200);
    assert_eq!(site.test_hook(&hook).await["delivered"], true);
    assert_eq!(
        flaky.events_up_to("create /in/4", &site).await[3..],
        ["create /in/3", "test /in", "test /in", "create /in/4"]
    );

    let route = format!("/-/hooks/{}", other["id"].as_str().unwrap());
    site.at("").delete(&route).await.expect(204);
    site.at("").delete(&route).await.refused(404, "no hook");
    site.delete("/in/4").await.expect(204);
    flaky.events_up_to("delete /in/4", &site).await;
    assert_eq!(picky.events_up_to("delete /in/1", &site).await.len(), 1);
}

async fn a_receiver_that_fell_behind_is_told_so(site: Site) {
    let (site, receiver) = (
        site.isolated(&[ALLOW[0], ALLOW[1], "--events-keep", "3s"]).await,
        Receiver::start(410).await,
    );
    let hook = site.hook("/in", &receiver.url, json!({})).await;
    site.create("/in/missed?parents", "").await;
    site.hook_comes_to("disabled", &hook).await;
    eventually("the events to go", || async { site.audit("", 0).await.is_empty().then_some(()) })
        .await;
    *receiver.state.lock() = (200, Vec::new());
    site.test_hook(&hook).await;
    receiver.events_up_to("gap /in", &site).await;
    site.create("/in/new", "").await;
    let mut events = receiver.events_up_to("create /in/new", &site).await;
    events.dedup();
    assert_eq!(events, ["test /in", "gap /in", "create /in/new"]);
}

/// Every URL here is one of the test's own listeners.
async fn private_addresses_are_refused_unless_allowed(site: Site) {
    let (mut site, receiver) =
        (site.isolated(&["--hook-allow", "127.0.0.1,::1"]).await, Receiver::start(200).await);
    let urls = [receiver.url.clone(), receiver.url.replace("127.0.0.1", "localhost")];
    let hooks =
        [site.hook("/", &urls[0], json!({})).await, site.hook("/", &urls[1], json!({})).await];
    site.stop(Signal::TERM).await;
    site.flags.clear();
    site.restart().await;
    site.create("/f", "").await;
    for (hook, url) in hooks.iter().zip(&urls) {
        let failing = site.hook_comes_to("failing", hook).await;
        for error in [&failing["last_error"], &site.test_hook(hook).await["error"]] {
            assert!(error.as_str().unwrap().contains("--hook-allow"), "{error}");
        }
        site.submit("POST", "/-/hooks", json!({"path": "/", "url": url}))
            .await
            .refused(400, "--hook-allow");
    }
    assert!(receiver.requests(0).await.is_empty());
    for (body, cause) in [
        (json!({"path": "/", "url": "file:///tmp/f"}), "https://"),
        (json!({"path": "/"}), "url"),
        (json!({"path": "/", "url": urls[0], "ops": ["remove"]}), "`delete`"),
    ] {
        site.submit("POST", "/-/hooks", body).await.refused(400, cause);
    }
}

async fn a_restored_store_has_the_hooks(site: Site) {
    let (site, receiver) = (site.isolated(&ALLOW).await, Receiver::start(200).await);
    site.hook("/in", &receiver.url, json!({})).await;
    let (folder, to) = (scratch("backups"), Store::new(Backend::Embedded));
    let (url, folder) = (site.at("").url("/"), folder.to_str().unwrap());
    for arguments in [&["backup", &url, folder][..], &["restore", folder, "--store", &to.url]] {
        let ending = cassdav(&[], arguments).output().await.unwrap();
        assert!(ending.status.success(), "{}", String::from_utf8_lossy(&ending.stderr));
    }
    let restored = Servers::at_the_top(to, &ALLOW).await;
    restored.mkcol(&site.href("/in")).await;
    let mut events = receiver.events_up_to("create /in", &site).await;
    events.dedup();
    assert_eq!(events, ["gap /in", "create /in"]);
}

async fn a_real_receiver_gets_every_event_through_kills(site: Site) {
    const ROUNDS: usize = 4;
    const WRITES: usize = 10_000 / ROUNDS;
    let repository = env!("CARGO_MANIFEST_DIR");
    let tools = Command::new(format!("{repository}/tests/tools")).output().await.unwrap().stdout;
    let python = format!("{}/../python/bin/python", String::from_utf8(tools).unwrap().trim());
    // No other test listens on this address, so its port stays free while the receiver is down.
    let ip = format!("127.{}.{}.9", fastrand::u8(1..), fastrand::u8(..));
    let (address, log) =
        (Probe::bind((&*ip, 0)).unwrap().local_addr().unwrap(), scratch("received"));
    let mut site = site.isolated(&["--hook-allow", &ip]).await;
    let hook = site.hook("/", &format!("http://{address}/"), json!({})).await;
    let start_receiver = || {
        let mut command = Command::new(&python);
        command.arg(format!("{repository}/tests/clients/webhook_receiver.py"));
        command.args([&ip, &address.port().to_string()]).arg(&log).kill_on_drop(true);
        command.env("WEBHOOK_SECRET", hook["secret"].as_str().unwrap()).spawn().unwrap()
    };
    let (mut receiver, mut written) = (start_receiver(), BTreeSet::new());
    for round in 0..ROUNDS {
        let paths: Vec<_> = (0..WRITES).map(|it| format!("/{round}/{it}")).collect();
        site.mkcol(&format!("/{round}")).await;
        let (mut left, mut victim) = (paths.clone(), Some(round % site.processes.len()));
        while !left.is_empty() {
            let put = |path: String| async {
                let reply = site.put(&path, "x").try_send().await;
                (!reply.is_ok_and(|it| it.status < 300)).then_some(path)
            };
            let mut outcomes = stream::iter(left).map(put).buffer_unordered(64).enumerate();
            let mut failed = Vec::new();
            while let Some((count, path)) = outcomes.next().await {
                failed.extend(path);
                if let Some(victim) = victim.take_if(|_| count == WRITES * 9 / 10) {
                    site.processes[victim].signal(Signal::KILL);
                }
            }
            drop(outcomes);
            left = failed;
            if site.processes.iter().any(|it: &Process| it.status().is_some()) {
                site.restart().await;
            }
        }
        written.extend(paths.iter().map(|path| site.href(path)));
        if round % 2 == 0 {
            receiver.kill().await.unwrap();
        } else {
            receiver = start_receiver();
        }
    }
    let has_all = || async {
        sleep(Duration::from_millis(500)).await;
        let text = fs::read_to_string(&log).ok()?;
        assert!(!text.contains("unverified"));
        let received: BTreeSet<_> =
            text.lines().filter_map(|it| it.strip_prefix("create ")).collect();
        written.iter().all(|path| received.contains(&**path)).then_some(())
    };
    eventually("every event", has_all).await;
    site.hook_comes_to("ok", &hook).await;
}
