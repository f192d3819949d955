//! S3's real clients, each driven by its script in `tests/clients`.

use serde_json::Value;
use tokio::{net::TcpListener, process::Command};
use tokio_util::task::AbortOnDropHandle;

use crate::{
    access::PASSWORD,
    harness::{Backend, Case, Site, Store, random_bytes},
    tus::Tus,
    webdav::clients::{balance, run_script, serve_over_tls},
};

/// They take turns at one server, since starting one for each would take too long.
const CLIENTS: [&str; 7] = ["aws", "rclone", "restic", "mc", "s5cmd", "s3fs", "pyarrow"];

pub fn cases() -> Vec<Case> {
    let clients = cases![clients_over_http, clients_signed_in_over_https, hadoops_contract_suite];
    let clients = clients.into_iter().map(|case| Case { needs_tools: true, ..case });
    clients.chain(cases![each_protocol_reads_what_each_other_wrote]).collect()
}

async fn clients_over_http(site: Site) {
    over_http(&site, &CLIENTS).await;
}

async fn clients_signed_in_over_https(site: Site) {
    over_https(&site, &CLIENTS).await;
}

/// It is slow, so each store gets one scheme.
async fn hadoops_contract_suite(site: Site) {
    match site.store.backend {
        Backend::Embedded => over_https(&site, &["hadoop"]).await,
        Backend::Cassandra => over_http(&site, &["hadoop"]).await,
    }
}

/// With the keys of a server without users. Requests go to each replica in turn.
async fn over_http(site: &Site, clients: &[&str]) {
    let servers = site.private(&[]).await;
    let keys = servers.processes[0].logged("keys for S3").await;
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let replicas = servers.s3().addresses;
    let address = if let [only] = replicas[..] { only } else { listener.local_addr().unwrap() };
    let _balancer = AbortOnDropHandle::new(tokio::spawn(balance(listener, replicas)));
    run_each(clients, site, &format!("http://{address}"), &keys, "").await;
}

/// With the keys of a user's token. That is stored, so the server gets a store of its own.
async fn over_https(site: &Site, clients: &[&str]) {
    let own = Site::new(Store::new(site.store.backend), Vec::new()).at(&site.href(""));
    // rclone and mc empty a bucket by deleting its versions, which takes the admin grant.
    let (server, _, certificate) = serve_over_tls(&own, "grants.'/' = 'admin'").await;
    let mut curl = Command::new("curl");
    curl.args(["-sS", "--noproxy", "*", "--cacert", &certificate, "--json", r#"{"name": "S3"}"#]);
    curl.args(["-u", &format!("ada:{PASSWORD}")]);
    curl.arg(format!("https://{}/-/me/tokens", server.address().await));
    let token: Value = serde_json::from_slice(&curl.output().await.unwrap().stdout).unwrap();
    let url = format!("https://{}", server.s3_address().await);
    run_each(clients, site, &url, &token["s3"], &certificate).await;
}

async fn run_each(clients: &[&str], site: &Site, url: &str, keys: &Value, certificate: &str) {
    let [id, secret] = ["access_key_id", "secret_access_key"].map(|it| keys[it].as_str().unwrap());
    for client in clients {
        let bucket = format!("{}-{client}", &site.href("")[1..]);
        run_script(&format!("s3-{client}"), &[url, &bucket, id, secret, certificate]).await;
    }
}

/// REST and WebDAV share their PUT and GET, so WebDAV's own ways are a MOVE and a PROPFIND.
/// tus cannot read.
async fn each_protocol_reads_what_each_other_wrote(site: Site) {
    const LENGTH: usize = 1_500_000;
    let (hdfs, s3, tus) = (site.webhdfs(), site.s3(), Tus::of(&site));
    let [by_rest, by_webdav, by_tus, by_hdfs, by_s3] =
        [1, 2, 3, 4, 5].map(|seed| random_bytes(seed, LENGTH));

    site.create("/rest é+", by_rest.clone()).await;
    site.create("/draft", by_webdav.clone()).await;
    site.transfer("MOVE", "/draft", "/webdav%20%C3%A9+").await.expect(201);
    tus.patch(&tus.begin("/tus é+", LENGTH).await, 0, by_tus.clone()).await.expect(204);
    hdfs.put("/hdfs é%2B?op=CREATE&data=true", by_hdfs.clone()).await.expect(201);
    s3.put("/s3 é%2B", by_s3.clone()).await.expect(200);

    let written = [
        ("rest", by_rest),
        ("webdav", by_webdav),
        ("tus", by_tus),
        ("hdfs", by_hdfs),
        ("s3", by_s3),
    ];
    let keys = s3.get("?list-type=2").await.expect(200).text();
    assert_eq!(keys.matches("<Key>").count(), written.len(), "{keys}");
    for (writer, content) in written {
        let path = format!("/{writer} é%2B");
        assert!(site.read(&path).await == content, "REST, from {writer}");
        let found = site.request("PROPFIND", &path).header("Depth", 0).await.expect(207).text();
        assert!(found.contains(&format!("getcontentlength>{LENGTH}<")), "{found}");
        let read = hdfs.read(&format!("{path}?op=OPEN&data=true")).await;
        assert!(read == content, "WebHDFS, from {writer}");
        assert!(s3.read(&path).await == content, "S3, from {writer}");
        assert!(keys.contains(&format!("<Key>{writer} é+</Key>")), "{keys}");
    }
}
