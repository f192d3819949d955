//! Runs this program again in new network and process namespaces. The firewall rules of a run exist
//! only there, its traffic cannot leave, and whatever it starts ends with it.

use std::{env, fs, path::PathBuf};

use tokio::process::Command;

use crate::common::script;

const OUTER_NETWORK: &str = "ENDURANCE_OUTER_NETWORK";
const UNSHARE: [&str; 6] =
    ["unshare", "--map-root-user", "--net", "--pid", "--mount-proc", "--kill-child"];

fn network() -> PathBuf {
    fs::read_link("/proc/self/ns/net").unwrap()
}

pub fn is_entered() -> bool {
    env::var_os(OUTER_NETWORK).is_some_and(|outer| outer != network())
}

pub fn is_possible() -> bool {
    let trial = std::process::Command::new(UNSHARE[0]).args(&UNSHARE[1..]).arg("true").status();
    trial.is_ok_and(|status| status.success())
}

/// Whether the run passed.
#[tokio::main(flavor = "current_thread")]
pub async fn run(words: &[String]) -> bool {
    let tools = [
        "/usr/sbin/nft=nftables",
        "/bin/ip=iproute2",
        "/usr/bin/time=time",
        "unzip=unzip",
        "python3=python3",
    ];
    script("need", &tools).await;
    script("cassandra", &["fetch"]).await;

    let scratch = tempfile::tempdir().unwrap();
    let mut child = Command::new("setpriv")
        .args(["--pdeathsig", "KILL"])
        .args(UNSHARE)
        // The shell stays, to reap the nodes that are killed.
        .args(["bash", "-c", r#"/bin/ip link set lo up && "$0" "$@"; exit"#])
        .arg(env::current_exe().unwrap())
        .args(words)
        .env(OUTER_NETWORK, network())
        .env("TMPDIR", scratch.path())
        .spawn()
        .unwrap();
    let passed = tokio::select! {
           status = child.wait() => status.unwrap().success(),
           _ = tokio::signal::ctrl_c() => {
    child.kill().await.unwrap();
    return false;
    }
       };
    if !passed {
        let kept = tempfile::Builder::new().prefix("cassdav-failed-").tempdir().unwrap().keep();
        let copy = "find . -maxdepth 4 -type f -name 'log*' \
                    -exec cp --parents -t \"$0\" {} +";
        let mut shell = Command::new("bash");
        shell.args(["-c", copy]).arg(&kept).current_dir(&scratch).status().await.unwrap();
        eprintln!("The logs are in {}", kept.display());
    }
    passed
}
