//! The command line.

use std::fs;

use rustix::process::Signal;

use crate::harness::{
    Case, Process, Servers, Site, Store, cassdav, eventually, random_bytes, scratch,
};

pub fn cases() -> Vec<Case> {
    let embedded = cases![Embedded:
        serve_needs_no_flag_and_logs_text,
        a_bad_flag_is_refused_with_its_cause,
        a_second_server_on_one_folder_is_refused,
        bash_completes_commands_and_flags,
    ];
    cases![migrate_and_gc_keep_what_is_live].into_iter().chain(embedded).collect()
}

/// Runs a command that must fail, and gives what it said.
async fn refusal(arguments: &[&str]) -> String {
    let process = Process::spawn(cassdav(&[], arguments));
    assert!(matches!(process.exit().await.code(), Some(1 | 2)), "{}", process.log());
    process.log()
}

async fn serve_needs_no_flag_and_logs_text(site: Site) {
    let folder = scratch("cwd");
    fs::create_dir(&folder).unwrap();
    let mut command = cassdav(&[], &["serve"]);
    command.current_dir(&folder).env_remove("CASSDAV_LOG_FORMAT");
    let server = Process::spawn(command);
    let address = eventually("a line with the URL", || async {
        server.log().split_once("ready url=http://")?.1.split_once("/\n")?.0.parse().ok()
    });
    Site::new(site.store, vec![address.await]).create("/f", "x").await;
    assert!(folder.join("cassdav-data").is_dir());
}

async fn a_bad_flag_is_refused_with_its_cause(site: Site) {
    let store = Store::new(site.store.backend);
    for (flag, value, cause) in [
        ("--keep", "7", "unit"),
        ("--keep", "1000y", "100y"),
        ("--keep-versions", "1001", "1000"),
        ("--grace", "2d", "1d"),
        ("--base-path", "/a/../b", "not a valid name"),
        ("--max-file-size", "1 mile", "mile"),
        ("--transfer-memory", "1MiB", "8.0 MiB"),
        ("--cache-memory", "1MiB", "64.0 MiB"),
        ("--stall-timeout", "0s", "more than 0s"),
        ("--cors-origin", "*", "https://"),
        ("--trusted-proxy", "10.0.0.0/33", "10.0.0.0/24"),
        ("--allow-host", "nas:80", "without a port"),
        ("--tls-cert", "cert.pem", "--tls-key"),
        ("--metrics-listen", "9090", "HOST:PORT"),
        ("--listen", "8080", "HOST:PORT"),
        ("--listen", &site.addresses[0].to_string(), "in use"),
    ] {
        let said = refusal(&["serve", "--store", &store.url, flag, value]).await;
        assert!(said.contains(flag) && said.contains(cause), "{said}");
    }
    assert!(!fs::exists(&store.url).unwrap());
    let said = refusal(&["serve", "--store", "s3://bucket"]).await;
    assert!(said.contains("cassandra://"), "{said}");
}

async fn a_second_server_on_one_folder_is_refused(site: Site) {
    let said = refusal(&["serve", "--store", &site.store.url]).await;
    assert!(said.contains("another"), "{said}");
    site.create("/f", "the first still works").await;
}

async fn bash_completes_commands_and_flags(_: Site) {
    let script = r#"
        source <("$0" completions bash)
        COMP_WORDS=(cassdav "$@") COMP_CWORD=$#
        _cassdav cassdav "${COMP_WORDS[-1]}" "${COMP_WORDS[-2]}"
        echo "${COMPREPLY[*]}"
    "#;
    for (typed, completed) in [(&["imp"][..], "import-classic"), (&["copy", "--no"], "--no-finish")]
    {
        let output = cassdav(&["bash", "-c", script], typed).output().await.unwrap();
        assert_eq!(String::from_utf8_lossy(&output.stdout).trim(), completed, "{output:?}");
    }
    assert!(refusal(&["completions", "tcsh"]).await.contains("zsh"));
}

async fn migrate_and_gc_keep_what_is_live(site: Site) {
    let store = Store::new(site.store.backend);
    let run = async |arguments: &[&str]| {
        let process = Process::spawn(cassdav(&[], &[arguments, &["--store", &store.url]].concat()));
        assert!(process.exit().await.success(), "{}", process.log());
        process
    };
    run(&["migrate"]).await;
    run(&["migrate"]).await;
    let mut servers = Servers::start(store.clone(), &[]).await;
    for (path, seed) in [("/kept", 1), ("/kept.tmp", 2), ("/purged", 3)] {
        servers.create(path, random_bytes(seed, 2_000_000)).await;
    }
    servers.transfer("COPY", "/purged", "/copy").await.expect(201);
    servers.delete("/purged?purge").await.expect(204);
    servers.delete("/kept.tmp?purge").await.expect(204);
    servers.stop(Signal::TERM).await;

    let gc = run(&["gc", "--grace", "0s"]).await;
    assert_ne!(gc.logged("clean-up is done").await["jobs"].as_u64().unwrap(), 0);
    servers.restart().await;
    assert!(servers.read("/kept").await == random_bytes(1, 2_000_000));
    assert!(servers.read("/copy").await == random_bytes(3, 2_000_000));
}
