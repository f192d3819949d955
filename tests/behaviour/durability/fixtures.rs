//! Stores that earlier releases wrote. `tests/fixtures/README.md` says how to add one.

use std::{
    fs,
    path::{Path, PathBuf},
    time::{Duration, SystemTime},
};

use rustix::process::Signal;
use scylla::value::Row;
use tokio::process::Command;

use super::extents;
use crate::{
    harness::{Backend, Case, Servers, Site, Store, cassandra, eventually, files_below, scratch},
    webdav::dav::set,
};

pub fn cases() -> Vec<Case> {
    cases![each_kept_store_reads_back, a_store_written_now_reads_back]
}

fn archive_name(backend: Backend) -> &'static str {
    match backend {
        Backend::Embedded => "embedded.tar.gz",
        Backend::Cassandra => "cassandra.cql.gz",
    }
}

async fn each_kept_store_reads_back(site: Site) {
    let backend = site.store.backend;
    let mut archives = files_below(&Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/fixtures"));
    archives.retain(|file| file.ends_with(archive_name(backend)));
    assert!(!archives.is_empty());
    for archive in archives {
        verify(unpack(backend, &archive).await).await;
    }
}

async fn a_store_written_now_reads_back(site: Site) {
    let backend = site.store.backend;
    let folder = std::env::var("CASSDAV_TEST_FIXTURES").map_or(scratch("fixture"), PathBuf::from);
    fs::create_dir_all(&folder).unwrap();
    let archive = folder.join(archive_name(backend));
    pack(&write(&site).await, &archive).await;
    verify(unpack(backend, &archive).await).await;
}

/// Compresses well, and depends on no library.
fn pattern(seed: usize, length: usize) -> Vec<u8> {
    (0..length).map(|at| ((at + seed) % 251) as u8).collect()
}

fn appended(pieces: usize) -> Vec<u8> {
    [pattern(2, 70_000), (0..pieces as u8).collect()].concat()
}

async fn write(site: &Site) -> Store {
    let servers = site.isolated(&["--keep", "100y"]).await;
    servers.purge_everything().await;
    let site = servers.at("");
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
    site.lock("/locked").await.expect(201);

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
    assert!(report["clean"] == true && report["extents"] == 23, "{report}");
    store.gc().await;
    let report = store.fsck(&[]).await;
    assert!(report["clean"] == true && report["extents"] == 21, "{report}");

    let servers = Servers::start(store, &[]).await;
    servers.delete("/?purge").await.expect(204);
    let site = servers.at("");
    assert_eq!(site.names("/").await, ["appended", "café", "empty", "inline", "locked", "shared"]);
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
        ("/appended", appended(19)),
        ("/trash/f", b"deleted".into()),
    ] {
        assert!(site.read(path).await == content, "{path}");
    }
    let entry = site.json("/inline?stat").await;
    assert!(entry["owner"] == "ada" && entry["attributes"]["a"] == "1", "{entry}");
    assert!(site.propfind("/inline", "0").await.text().contains(">red</"));
    verify_lock(&site).await;

    // The append has gone on from the stored state of the hash.
    servers.stop(Signal::TERM).await;
    let report = site.store.fsck(&[]).await;
    assert_eq!(report["clean"], true, "{report}");
    Servers::start(site.store.clone(), &[]).await.leave_nothing().await;
}

/// A lock lasts an hour at most, so it holds in a new fixture and has ended in an old one.
async fn verify_lock(site: &Site) {
    let created = site.json("/locked?stat").await["created"].as_str().unwrap().to_owned();
    let end = humantime::parse_rfc3339(&created).unwrap() + Duration::from_secs(3600);
    let (before, slack) = (SystemTime::now(), Duration::from_secs(60));
    let tokens = site.propfind("/locked", "0").await.expect(207).text();
    match tokens.split_once("urn:uuid:") {
        Some((_, rest)) => {
            assert!(before < end + slack);
            let token = format!("urn:uuid:{}", &rest[..36]);
            assert!(site.unlock("/locked", &token).await.status == 204 || before + slack > end);
        }
        None => assert!(before + slack > end, "{tokens}"),
    }
}

async fn run(program: &str, arguments: &[&str]) -> Vec<u8> {
    let output = Command::new(program).args(arguments).output().await.unwrap();
    assert!(output.status.success(), "{output:?}");
    output.stdout
}

fn keyspace(store: &Store) -> &str {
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
    let plain = scratch("cql");
    fs::write(&plain, lines.join("\n")).unwrap();
    fs::write(archive, run("gzip", &["-9nc", plain.to_str().unwrap()]).await).unwrap();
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
