//! Hadoop's own client and Python's, each driven by its script in `tests/clients`.

use std::net::SocketAddr;

use tokio::net::TcpListener;
use tokio_util::task::AbortOnDropHandle;

use crate::{
    access::{Office, PASSWORD, new_token},
    harness::{Case, Site},
    webdav::clients::{balance, run_script, serve_over_tls},
};

pub fn cases() -> Vec<Case> {
    let cases = cases![hadoops_contract_suite, hadoops_shell_signed_in, fsspec_and_hdfs_signed_in];
    cases.into_iter().map(|case| Case { needs_tools: true, ..case }).collect()
}

/// It empties the root folder, so it gets a store of its own.
async fn hadoops_contract_suite(site: Site) {
    let servers = site.isolated(&[]).await;
    let (address, _balancer) = balanced(&servers).await;
    run_script("hadoop-contract", &[&address.to_string()]).await;
}

async fn hadoops_shell_signed_in(site: Site) {
    let (token, hash) = new_token().await;
    let keys = format!("tokens = [{hash:?}]\ngroups = ['staff', 'choir']");
    let (server, _, certificate) = serve_over_tls(&site, &keys).await;
    let address = server.webhdfs_address().await.to_string();
    run_script("hadoop-shell", &[&address, &site.href(""), &token, &certificate]).await;
    assert!(!server.log().contains("TLS alert"), "Java's way to close fills the log");
}

async fn fsspec_and_hdfs_signed_in(site: Site) {
    let office = Office::open(&site).await;
    let (address, _balancer) = balanced(&office.servers).await;
    let (address, folder) = (address.to_string(), office.root.href("/a"));
    run_script("hadoop-python", &[&address, &folder, PASSWORD, &office.token]).await;
    assert!(office.root.read("/a/test_parquet/table.parquet").await.ends_with(b"PAR1"));
}

/// An address whose requests go to each replica in turn.
async fn balanced(site: &Site) -> (SocketAddr, AbortOnDropHandle<()>) {
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let address = listener.local_addr().unwrap();
    (address, AbortOnDropHandle::new(tokio::spawn(balance(listener, site.webhdfs().addresses))))
}
