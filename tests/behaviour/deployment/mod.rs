//! What ships beside the binary: the API's description, the chart and the Dockerfile.

mod description;

use std::{path::Path, process::Stdio};

use tokio::process::Command;

use crate::harness::{Case, Process, Site, Store, cassdav};

pub fn cases() -> Vec<Case> {
    let scripts = cases![the_chart_installs_and_upgrades].into_iter().chain(cases![Embedded:
        the_docker_files_are_valid,
        schemathesis_finds_no_fault,
    ]);
    (scripts.map(|case| Case { needs_tools: true, ..case }))
        .chain(cases![Embedded: a_probe_succeeds_only_on_success])
        .chain(description::cases())
        .collect()
}

async fn the_chart_installs_and_upgrades(site: Site) {
    run("chart", &[env!("CARGO_BIN_EXE_cassdav"), &Store::new(site.store.backend).url]).await;
}

async fn the_docker_files_are_valid(_: Site) {
    run("docker", &[]).await;
}

async fn schemathesis_finds_no_fault(_: Site) {
    run("schemathesis", &[env!("CARGO_BIN_EXE_cassdav")]).await;
}

async fn run(script: &str, arguments: &[&str]) {
    let script = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/deployment").join(script);
    let mut command = Command::new(script);
    command.args(arguments).stdin(Stdio::null()).kill_on_drop(true);
    let output = command.output().await.unwrap();
    let said = [output.stdout, output.stderr].concat();
    assert!(output.status.success(), "{}:\n{}", output.status, String::from_utf8_lossy(&said));
}

async fn a_probe_succeeds_only_on_success(site: Site) {
    let address = site.addresses[0];
    for (url, status, cause) in [
        (format!("http://{address}/-/ready"), 0, ""),
        (format!("http://{address}/-/absent"), 1, "404"),
        (format!("https://{address}/-/ready"), 1, "did not answer"),
        (format!("http://ada:hidden@{address}/-/ready"), 1, "no password"),
        ("localhost:8080".to_owned(), 2, "http://"),
    ] {
        let probe = Process::spawn(cassdav(&[], &["probe", &url]));
        assert_eq!(probe.exit().await.code(), Some(status), "{}", probe.log());
        assert!(probe.log().contains(cause) && !probe.log().contains("hidden"), "{}", probe.log());
    }
}
