//! Stores that earlier releases wrote. `tests/fixtures/README.md` says how to add one.

use std::{
    fs,
    path::{Path, PathBuf},
    time::{Duration, SystemTime},
};

use rustix::process::Signal;
use scylla::value::Row;
use serde_json::json;
use tokio::process::Command;

use super::extents;
use crate::{
    harness::{
        Backend, Case, Process, Servers, Site, Store, cassandra, cassdav, eventually, files_below,
        moment, scratch,
    },
    tus::Tus,
    webdav::dav::set,
};

pub fn cases() -> Vec<Case> {
    cases![each_kept_store_reads_back, a_store_written_now_reads_back]
}

const KEPT: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/fixtures");

/// Runs a program with its clock fifty years ahead.
const IN_THE_FUTURE: [&str; 4] = [
    "env",
    "LD_PRELOAD=/usr/$LIB/faketime/libfaketimeMT.so.1",
    "FAKETIME=+50y",
    "DONT_FAKE_MONOTONIC=1",
];

fn archive_name(backend: Backend) -> &'static str {
    match backend {
        Backend::Embedded => "embedded.tar.gz",
        Backend::Cassandra => "cassandra.cql.gz",
    }
}

async fn each_kept_store_reads_back(site: Site) {
    let backend = site.store.backend;
    let mut archives = files_below(KEPT.as_ref());
    archives.retain(|file| file.ends_with(archive_name(backend)));
    assert!(!archives.is_empty());
    for archive in archives {
        let (store, before) = (unpack(backend, &archive).await, moment().await);
        let servers = Servers::start(store, &[]).await;
        let (top, after) = (servers.at(""), moment().await);
        top.get(&format!("/?at={before}")).await.refused(410, "reaches back only to");
        assert_eq!(top.names(&format!("/?at={after}")).await, top.names("/").await);
        servers.stop(Signal::TERM).await;
        verify(unpack(backend, &archive).await).await;
    }
}

async fn a_store_written_now_reads_back(site: Site) {
    let backend = site.store.backend;
    let kept = std::env::var_os("CASSDAV_TEST_FIXTURES").map(PathBuf::from);
    let store = write(write_what_expires(backend, kept.is_some()).await).await;
    let folder = kept.unwrap_or_else(|| scratch("fixture"));
    fs::create_dir_all(&folder).unwrap();
    let archive = folder.join(archive_name(backend));
    pack(&store, &archive).await;
    verify(unpack(backend, &archive).await).await;
}

/// Compresses well, and depends on no library.
fn pattern(seed: usize, length: usize) -> Vec<u8> {
    (0..length).map(|at| ((at + seed) % 251) as u8).collect()
}

fn appended(pieces: usize) -> Vec<u8> {
    [pattern(2, 70_000), (0..pieces as u8).collect()].concat()
}

/// A lock lasts an hour at most, and an upload a year. So for a store that is to be kept they are
/// made in the future, in a folder, since a keyspace has Cassandra's clock too.
async fn write_what_expires(backend: Backend, is_kept: bool) -> Store {
    let [folder, store] = [Backend::Embedded, backend].map(Store::new);
    let clock = if is_kept { &IN_THE_FUTURE[..] } else { &[] };
    let server = Process::spawn(cassdav(clock, &["serve", "--store", &folder.url]));
    let site = Site::new(folder.clone(), vec![server.ready().await]);
    let token = site.lock("/locked").await.expect(201).token();
    let created = site.json("/locked?stat").await["created"].as_str().unwrap().to_owned();
    let next_year = SystemTime::now() + Duration::from_secs(365 * 24 * 3600);
    assert_eq!(humantime::parse_rfc3339(&created).unwrap() > next_year, is_kept, "libfaketime");
    let tus = Tus::of(&site);
    let upload = tus.begin("/resumed", 100_000).await;
    tus.patch(&upload, 0, pattern(5, 70_000)).await.expect(204);
    site.create("/secrets", json!({"token": token, "upload": upload}).to_string()).await;
    server.signal(Signal::TERM);
    server.exit().await;
    // No work may be left that is due only then.
    let mut gc = cassdav(clock, &["gc", "--grace", "0s", "--store", &folder.url]);
    assert!(gc.output().await.unwrap().status.success());
    crate::migration::run(&["copy", &folder.url, &store.url]).await.expect(0, "the copy is whole");
    store
}

async fn write(store: Store) -> Store {
    let servers = Servers::start(store, &["--keep", "100y"]).await;
    servers.delete("/?purge").await.expect(204);
    let site = servers.at("");
    site.mkcol("/bare").await;
    site.create("/empty", "").await;
    site.create("/inline", "first").await;
    site.put("/inline", "second").await.expect(204);
    site.create("/d/chunked?parents", pattern(0, 70_000)).await;
    site.put("/d/chunked", pattern(1, 600_000)).await.expect(204);
    site.create("/appended", appended(0)).await;
    // Enough for the record to fold a run of them.
    for byte in 0..18 {
        site.request("POST", "/appended?append").body(vec![byte]).await.expect(204);
    }
    site.transfer("COPY", "/d/chunked", "/shared").await.expect(201);
    site.transfer("MOVE", "/d", "/caf%C3%A9").await.expect(201);
    site.create("/trash/f?parents", "deleted").await;
    site.delete("/trash").await.expect(204);
    site.proppatch("/inline", &set(r#"<colour xmlns="">red</colour>"#)).await.applied();
    let patch =
        site.request("PATCH", "/inline").header("Content-Type", "application/merge-patch+json");
    patch.body(r#"{"owner": "ada", "attributes": {"a": "1"}}"#).await.expect(200);
    site.create("/link", site.link("/shared", json!({})).await.site.href("")).await;

    // Work for a sweeper: a purge, and an upload that the kill cuts off.
    site.create("/purged/f?parents", pattern(3, 70_000)).await;
    site.delete("/purged?purge").await.expect(204);
    let before = extents(&site.store).await;
    let mut upload = site.begin_upload("PUT", "/cut", &["Content-Length: 9000000"]).await;
    upload.send(pattern(4, 600_000)).await;
    eventually("a chunk", || async { (extents(&site.store).await > before).then_some(()) }).await;
    servers.stop(Signal::KILL).await;
    site.store
}

async fn verify(store: Store) {
    let report = store.fsck(&[]).await;
    assert!(report["clean"] == true && report["extents"] == 24, "{report}");
    crate::migration::run(&["migrate", "--store", &store.url]).await.expect(0, "up to date");
    store.gc().await;
    let report = store.fsck(&[]).await;
    assert!(report["clean"] == true && report["extents"] == 22, "{report}");
    verify_content(store).await;
}

/// Serves the store, uses all that it holds, and empties it.
pub async fn verify_content(store: Store) {
    let servers = Servers::start(store, &[]).await;
    servers.delete("/?purge").await.expect(204);
    let site = servers.at("");
    let exact = site.json("/?summary").await;
    let [files, directories, bytes] =
        ["files", "directories", "bytes"].map(|it| exact[it].as_u64().unwrap());
    site.holds("/", [files, directories, bytes, ("first".len() + "deleted".len() + 70_000) as u64])
        .await;
    let names = "appended bare café empty inline link locked secrets shared";
    assert_eq!(site.names("/").await.join(" "), names);
    let secrets = site.json("/secrets").await;
    let [token, upload] = ["token", "upload"].map(|name| secrets[name].as_str().unwrap());
    let tus = Tus::of(&site);
    assert_eq!(tus.offset(upload).await, 70_000);
    tus.patch(upload, 70_000, pattern(70_005, 30_000)).await.expect(204);
    tus.request("DELETE", upload).await.expect(204);
    let version = async |listing: &str| {
        site.json(listing).await["entries"][0]["version"].as_str().unwrap().to_owned()
    };
    let restore = format!("/trash?restore={}", version("/?deleted").await);
    site.request("POST", &restore).await.expect(201);
    site.request("POST", "/appended?append").body(vec![18]).await.expect(204);
    let earlier =
        async |path| format!("{path}?version={}", version(&format!("{path}?versions")).await);
    for (path, content) in [
        ("/empty", Vec::new()),
        ("/inline", b"second".into()),
        (&earlier("/inline").await, b"first".into()),
        ("/caf%C3%A9/chunked", pattern(1, 600_000)),
        (&earlier("/caf%C3%A9/chunked").await, pattern(0, 70_000)),
        ("/shared", pattern(1, 600_000)),
        (&site.get("/link").await.expect(200).text(), pattern(1, 600_000)),
        ("/resumed", pattern(5, 100_000)),
        ("/appended", appended(19)),
        ("/trash/f", b"deleted".into()),
    ] {
        assert!(site.read(path).await == content, "{path}");
    }
    let entry = site.json("/inline?stat").await;
    assert!(entry["owner"] == "ada" && entry["attributes"]["a"] == "1", "{entry}");
    assert!(site.propfind("/inline", "0").await.text().contains(">red</"));
    site.put("/locked", "x").await.expect(423);
    site.unlock("/locked", token).await.expect(204);

    // The append has gone on from the stored state of the hash.
    servers.stop(Signal::TERM).await;
    let report = site.store.fsck(&[]).await;
    assert_eq!(report["clean"], true, "{report}");
    Servers::start(site.store.clone(), &[]).await.leave_nothing().await;
}

async fn run(program: &str, arguments: &[&str]) -> Vec<u8> {
    let output = Command::new(program).args(arguments).output().await.unwrap();
    assert!(output.status.success(), "{output:?}");
    output.stdout
}

pub fn keyspace(store: &Store) -> &str {
    store.url.rsplit_once('/').unwrap().1
}

async fn pack(store: &Store, archive: &Path) {
    if store.backend == Backend::Embedded {
        // Opening and closing it empties the journal and drops the ballast.
        store.fsck(&[]).await;
        let plain = ["--owner=0", "--group=0", "--numeric-owner"];
        let arguments = ["-czSf", archive.to_str().unwrap(), "-C", &store.url, "."];
        run("tar", &[&plain[..], &arguments].concat()).await;
        return;
    }
    let plain = scratch("cql");
    fs::write(&plain, dump(store).await.join("\n")).unwrap();
    fs::write(archive, run("gzip", &["-9nc", plain.to_str().unwrap()]).await).unwrap();
}

/// A keyspace's tables and rows, as statements.
pub async fn dump(store: &Store) -> Vec<String> {
    let (session, keyspace, mut lines) = (cassandra().await, keyspace(store), Vec::new());
    let query =
        async |cql| session.query_unpaged(cql, ()).await.unwrap().into_rows_result().unwrap();
    let schema = query(format!("DESCRIBE KEYSPACE {keyspace}")).await;
    for row in schema.rows::<(&str, &str, &str, &str)>().unwrap() {
        let (_, kind @ ("type" | "table"), table, definition) = row.unwrap() else { continue };
        lines.push(definition.replace('\n', " ").replace(keyspace, "${keyspace}"));
        if kind == "type" {
            continue;
        }
        let rows = query(format!("SELECT * FROM {keyspace}.{table}")).await;
        for row in rows.rows::<Row>().unwrap() {
            let cells = rows.column_specs().as_slice().iter().zip(row.unwrap().columns);
            let (columns, values): (Vec<_>, Vec<_>) = cells
                .filter_map(|(column, value)| Some((column.name(), value?)))
                .map(|(column, value)| (column, value.to_string()))
                .unzip();
            let (columns, values) = (columns.join(", "), values.join(", "));
            lines.push(format!(
                "INSERT INTO ${{keyspace}}.{table} ({columns}) VALUES ({values}) USING TIMESTAMP 1;"
            ));
        }
    }
    lines
}

pub async fn unpack_format(backend: Backend, format: u32) -> Store {
    unpack(backend, format!("{KEPT}/format-{format}/{}", archive_name(backend)).as_ref()).await
}

async fn unpack(backend: Backend, archive: &Path) -> Store {
    let (store, archive) = (Store::new(backend), archive.to_str().unwrap());
    if backend == Backend::Embedded {
        fs::create_dir(&store.url).unwrap();
        run("tar", &["-xzmf", archive, "-C", &store.url]).await;
        return store;
    }
    let session = cassandra().await;
    let create = "CREATE KEYSPACE ${keyspace} \
                  WITH replication = {'class': 'SimpleStrategy', 'replication_factor': 1}";
    let dump = String::from_utf8(run("gzip", &["-dc", archive]).await).unwrap();
    for line in [create].into_iter().chain(dump.lines()) {
        session.query_unpaged(line.replace("${keyspace}", keyspace(&store)), ()).await.unwrap();
    }
    store
}
