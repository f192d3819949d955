//! Real clients, each driven by its script in `tests/clients`. `tests/run` installs them.

use std::{fs, io, net::SocketAddr, process::Stdio};

use tokio::{
    io::{AsyncBufReadExt, AsyncWriteExt, BufReader, copy_bidirectional},
    net::{TcpListener, TcpStream},
    process::Command,
};
use tokio_util::task::AbortOnDropHandle;

use crate::{
    access::{PASSWORD, password_hash},
    harness::{Backend, Case, Process, Site, Store, cassdav, scratch},
};

pub fn cases() -> Vec<Case> {
    let cases = cases![litmus, rclone, cadaver, davfs2, gvfs, rclone_signed_in, davfs2_signed_in];
    cases.into_iter().map(|case| Case { needs_tools: true, ..case }).collect()
}

async fn litmus(site: Site) {
    run("litmus", &site).await;
}

async fn rclone(site: Site) {
    run("rclone", &site).await;
}

async fn cadaver(site: Site) {
    run("cadaver", &site).await;
    assert_eq!(site.names("/folder").await, ["moved"]);
}

async fn davfs2(site: Site) {
    run("davfs2", &site).await;
    assert!(site.read("/repository/.git/HEAD").await.starts_with(b"ref: refs/heads/"));
}

/// gvfs mounts the highest folder that speaks WebDAV, so this also climbs above a base path.
async fn gvfs(site: Site) {
    run("gvfs", &*site.private(&["--base-path", "/dav/files"]).await).await;
}

async fn rclone_signed_in(site: Site) {
    run_over_tls("rclone", &site).await;
}

async fn davfs2_signed_in(site: Site) {
    run_over_tls("davfs2", &site).await;
}

/// The user's only grant is on the case's folder, and anonymous callers have none.
async fn run_over_tls(client: &str, site: &Site) {
    let (server, url, certificate) = serve_over_tls(site, "").await;
    run_script(client, &[&url, "ada", PASSWORD, &certificate]).await;
    assert_eq!(server.logged("request").await["user"], "ada");
}

/// The paths of a new pair, for loopback.
pub async fn certificate_and_key() -> [String; 2] {
    let [certificate, key] =
        ["certificate", "key"].map(|name| scratch(name).to_str().unwrap().to_owned());
    let request = "req -x509 -newkey rsa:2048 -nodes -subj /CN=127.0.0.1 \
        -addext subjectAltName=IP:127.0.0.1,DNS:localhost";
    let mut openssl = Command::new("openssl");
    openssl.args(request.split(' ')).args(["-out", &certificate, "-keyout", &key]);
    assert!(openssl.output().await.unwrap().status.success());
    [certificate, key]
}

/// Gives the server, the URL of the case's folder, and the certificate. `keys` add to the user's table.
pub async fn serve_over_tls(site: &Site, keys: &str) -> (Process, String, String) {
    let users = scratch("users").to_str().unwrap().to_owned();
    let (hash, folder) = (password_hash().await, site.href(""));
    let rules = format!("[users.ada]\npassword = {hash:?}\ngrants.{folder:?} = 'write'\n{keys}");
    fs::write(&users, rules).unwrap();
    let [certificate, key] = certificate_and_key().await;

    let store = match site.store.backend {
        Backend::Embedded => Store::new(Backend::Embedded),
        Backend::Cassandra => site.store.clone(),
    };
    let mut serve = cassdav(&[], &["serve", "--store", &store.url, "--users", &users]);
    serve.args(["--tls-cert", &certificate, "--tls-key", &key, "--webhdfs-listen", "127.0.0.1:0"]);
    serve.args(["--s3-listen", "127.0.0.1:0"]);
    let server = Process::spawn(serve);
    let url = format!("https://{}{folder}/", server.ready().await);
    let mut curl = Command::new("curl");
    curl.args(["-sS", "--noproxy", "*", "--cacert", &certificate, "-X", "MKCOL", &url]);
    assert!(curl.args(["-u", &format!("ada:{PASSWORD}")]).output().await.unwrap().status.success());
    (server, url, certificate)
}

pub async fn run(client: &str, site: &Site) {
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let address = match site.addresses[..] {
        [only] => only,
        _ => listener.local_addr().unwrap(),
    };
    let _balancer = AbortOnDropHandle::new(tokio::spawn(balance(listener, site.addresses.clone())));
    run_script(client, &[&format!("http://{address}{}", site.href("/"))]).await;
}

pub async fn run_script(client: &str, arguments: &[&str]) {
    let (folder, log) = (scratch(client), scratch("output"));
    fs::create_dir(&folder).unwrap();
    let output = fs::File::create(&log).unwrap();
    let status = Command::new(format!("{}/tests/clients/{client}", env!("CARGO_MANIFEST_DIR")))
        .args(arguments)
        .current_dir(folder)
        .env("no_proxy", "127.0.0.1")
        .stdin(Stdio::null())
        .stdout(output.try_clone().unwrap())
        .stderr(output)
        .kill_on_drop(true)
        .status();
    let status = status.await.unwrap();
    assert!(status.success(), "{status}:\n{}", String::from_utf8_lossy(&fs::read(log).unwrap()));
}

/// Sends each request to the next replica.
pub async fn balance(listener: TcpListener, replicas: Vec<SocketAddr>) {
    for replica in replicas.into_iter().cycle() {
        tokio::spawn(forward(listener.accept().await.unwrap().0, replica));
    }
}

/// Passes bytes on untouched, but for a header that ends the connection after one request.
async fn forward(client: TcpStream, replica: SocketAddr) -> io::Result<()> {
    let mut server = TcpStream::connect(replica).await?;
    server.set_nodelay(true)?;
    client.set_nodelay(true)?;
    let (mut client, mut request_line) = (BufReader::new(client), Vec::new());
    client.read_until(b'\n', &mut request_line).await?;
    server.write_all(&[&request_line, &b"Connection: close\r\n"[..]].concat()).await?;
    copy_bidirectional(&mut client, &mut server).await.map(drop)
}
