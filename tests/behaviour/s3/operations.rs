//! Every operation, by the tests in `tests/s3`.

use rustix::process::Signal;

use crate::{
    harness::{Case, Servers, Site, Store},
    webdav::clients::{certificate_and_key, run_script},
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

    let [certificate, key] = certificate_and_key().await;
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
