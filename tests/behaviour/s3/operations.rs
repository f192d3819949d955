//! Every operation, by the tests in `tests/s3`.

use rustix::process::Signal;
use tokio::process::Command;

use crate::{
    harness::{Case, Servers, Site, Store, scratch},
    webdav::clients::run_script,
};

const PASSWORD: &str = "a long password";

pub fn cases() -> Vec<Case> {
    let cases = cases![boto3_over_http_and_https];
    cases.into_iter().map(|case| Case { needs_tools: true, ..case }).collect()
}

async fn boto3_over_http_and_https(site: Site) {
    let flags = ["--admin-password", PASSWORD, "--s3-domain", "s3.localhost"];
    let mut servers = Servers::at_the_top(Store::new(site.store.backend), &flags).await;
    run_tests(&servers, "http", &[""]).await;

    let [certificate, key] =
        ["certificate", "key"].map(|it| scratch(it).to_str().unwrap().to_owned());
    let request =
        "req -x509 -newkey rsa:2048 -nodes -subj /CN=127.0.0.1 -addext subjectAltName=IP:127.0.0.1";
    let mut openssl = Command::new("openssl");
    openssl.args(request.split(' ')).args(["-out", &certificate, "-keyout", &key]);
    assert!(openssl.output().await.unwrap().status.success());
    servers.flags.extend(["--tls-cert", &certificate, "--tls-key", &key].map(str::to_owned));
    servers.stop(Signal::TERM).await;
    servers.restart().await;
    run_tests(&servers, "https", &[&certificate, "-m", "transport"]).await;

    servers.stop(Signal::TERM).await;
    let report = servers.store.fsck(&[]).await;
    assert_eq!(report["clean"], true, "{report}");
}

async fn run_tests(site: &Site, scheme: &str, more: &[&str]) {
    let urls = |site: &Site| {
        Vec::from_iter(site.addresses.iter().map(|it| format!("{scheme}://{it}"))).join(",")
    };
    run_script("boto3", &[&[&*urls(site), &urls(&site.s3()), PASSWORD], more].concat()).await;
}
