use std::{
    fs,
    io::Read,
    ops::Deref,
    path::{Path, PathBuf},
    process::{Child, Command, Stdio},
};

use tempfile::{TempDir, tempdir};

use super::*;
use crate::{ErrorKind, store::contract::*};

fn open_at(folder: &Path) -> Embedded {
    Embedded::open(folder.into(), OpenMode::Serve, <_>::default()).unwrap()
}

struct Temporary(Embedded, TempDir);

impl Temporary {
    fn new() -> Self {
        let folder = tempdir().unwrap();
        Self(open_at(folder.path()), folder)
    }

    /// A copy of the folder as it is now, which is what a killed process would leave.
    fn killed(&self) -> TempDir {
        copy_of(self.1.path())
    }
}

impl Deref for Temporary {
    type Target = Embedded;

    fn deref(&self) -> &Embedded {
        &self.0
    }
}

mod contract {
    crate::store::contract::suite!(super::Temporary::new());
}

fn files(folder: &Path) -> Vec<PathBuf> {
    let paths = fs::read_dir(folder).unwrap().map(|file| file.unwrap().path());
    paths.flat_map(|path| if path.is_dir() { files(&path) } else { vec![path] }).collect()
}

fn bytes_in(folder: &Path) -> u64 {
    files(folder).iter().filter_map(|file| fs::metadata(file).ok()).map(|file| file.len()).sum()
}

fn copy_of(folder: &Path) -> TempDir {
    let copy = tempdir().unwrap();
    let parts = fs::read_dir(folder).unwrap().map(|part| part.unwrap().path());
    let parts = parts.filter(|part| !part.ends_with("cassdav.ballast"));
    assert!(Command::new("cp").arg("-R").args(parts).arg(copy.path()).status().unwrap().success());
    copy
}

fn flip(file: &Path, at: usize) {
    let mut bytes = fs::read(file).unwrap();
    bytes[at] ^= 4;
    fs::write(file, bytes).unwrap();
}

fn inline(number: u64) -> Key {
    Section::Inline.key(format!("{number:06}"))
}

async fn add_row(store: &Embedded, partition: Uuid, version: u64, bytes: usize) -> Result<bool> {
    store.commit(&change(partition, version, vec![put(&inline(version), vec![7; bytes])])).await
}

fn refusal(folder: &Path) -> (ErrorKind, String) {
    let error = Embedded::open(folder.into(), OpenMode::Serve, <_>::default())
        .err()
        .expect("the store opened");
    (error.kind(), error.to_string())
}

#[test]
fn a_folder_has_one_owner_at_a_time() {
    let Temporary(store, folder) = Temporary::new();
    let (kind, message) = refusal(folder.path());
    assert!(kind == ErrorKind::Configuration && message.contains("in use"), "{message}");
    drop(store);
    open_at(folder.path());
}

#[test]
fn a_newer_format_and_a_path_that_is_no_folder_are_refused() {
    let folder = tempdir().unwrap();
    let format = folder.path().join("cassdav.format");
    fs::write(&format, format!("\u{feff}{}\r\n", crate::store::FORMAT_VERSION + 1)).unwrap();
    assert!(refusal(folder.path()).1.contains("format number"));
    fs::write(&format, format!("{}\r\n", crate::store::FORMAT_VERSION + 1)).unwrap();
    assert!(refusal(folder.path()).1.contains("upgrade cassdav"));
    assert_eq!(refusal(&format).0, ErrorKind::Configuration);
}

#[tokio::test]
async fn writes_survive_closing_and_killing_time_after_time() {
    let mut store = Temporary::new();
    let partition = seeded(&*store).await;
    let mut written = Vec::new();
    for round in 0..6 {
        let (extent, chunk) = (fresh_id(), random_chunk([9, 100_000][round as usize % 2]));
        store.put_chunk(extent, 0, &chunk).await.unwrap();
        store.finish_extent(extent).await.unwrap();
        assert!(add_row(&store, partition, round, 2000).await.unwrap());
        written.push((extent, chunk.data));

        let killed = store.killed();
        drop(store.0);
        let folder = if round % 3 == 0 { killed } else { store.1 };
        store = Temporary(open_at(folder.path()), folder);
        assert_eq!(read(&*store, partition, &[]).await.unwrap().version, round + 1);
        assert_eq!(names(&*store, partition, Section::Inline, 9).await.len(), written.len());
        for (extent, data) in &written {
            assert_eq!(store.get_chunk(*extent, 0).await.unwrap().unwrap().data, data);
        }
    }
}

#[tokio::test]
async fn waiting_commits_share_a_batch_and_see_each_other() {
    let store = Temporary::new();
    let partition = seeded(&*store).await;
    let batches = || {
        let last =
            |database: &database::Database| Ok(keys::number(&database.batch_info()).unwrap());
        store.inner.db.with_database(last).unwrap()
    };
    let before = batches();
    let commits: Vec<_> = (0..100)
        .map(|version| Commit {
            trim: (version >= 2).then(|| inline(version - 2)),
            ..change(partition, version, vec![put(&inline(version), "x")])
        })
        .collect();
    // Queued in order and without yielding, far faster than a fsync each.
    let mut outcomes = Vec::new();
    for commit in commits {
        let (reply, outcome) = oneshot::channel();
        assert!(store.requests.try_send((Request::Commit(commit), reply)).is_ok());
        outcomes.push(outcome);
    }
    for outcome in outcomes {
        assert!(matches!(outcome.await.unwrap(), Ok(Outcome::Done)));
    }
    assert!(batches() - before < 100);
    assert_eq!(names(&*store, partition, Section::Inline, 9).await, ["000098", "000099"]);
}

#[tokio::test]
async fn erased_content_gives_its_space_back_while_open_and_on_closing() {
    let store = Temporary::new();
    let (partition, kept) = (seeded(&*store).await, seeded(&*store).await);
    // In a file of its own, since fjall leaves the last file that is only partly dead.
    assert!(add_row(&store, kept, 0, 4096).await.unwrap());
    store.inner.db.with_database(database::Database::compact).unwrap();
    for version in 0..20 {
        let rows = (0..250).map(|n| put(&inline(version * 250 + n), vec![7; 4096])).collect();
        apply(&*store, change(partition, version, rows)).await;
    }
    store.erase(partition).await.unwrap();
    // Several tries, since on a slow machine the store's own upkeep runs at the same time.
    let mut sizes = (0..20).map(|_| {
        store.inner.db.with_database(database::Database::compact).unwrap();
        bytes_in(&store.1.path().join("cassdav.db/keyspaces"))
    });
    assert!(sizes.any(|bytes| bytes < 1 << 20), "the tables did not shrink");
    store.seed(partition, Bytes::new()).await.unwrap();
    assert!(read(&*store, partition, &[]).await.is_none(), "the tombstone was compacted away");

    let Temporary(store, folder) = store;
    drop(store);
    fs::remove_file(folder.path().join("cassdav.ballast")).unwrap();
    assert!(bytes_in(folder.path()) < 1 << 20, "{} bytes", bytes_in(folder.path()));
    let rows = read(&open_at(folder.path()), kept, &[inline(0)]).await.unwrap().rows;
    assert_eq!(rows, [Some(vec![7; 4096].into())]);
}

#[tokio::test]
async fn a_partition_and_an_extent_with_one_id_are_erased_apart() {
    let store = Temporary::new();
    let (first, second) = (fresh_id(), fresh_id());
    store.erase(first).await.unwrap();
    store.put_chunk(first, 0, &random_chunk(9)).await.unwrap();
    assert!(store.get_chunk(first, 0).await.unwrap().is_some());
    store.erase_extent(second, 1).await.unwrap();
    store.seed(second, Bytes::new()).await.unwrap();
    assert!(read(&*store, second, &[]).await.is_some());
}

#[tokio::test]
async fn a_damaged_or_cut_extent_file_is_corrupt() {
    let store = Temporary::new();
    let extent = fresh_id();
    store.put_chunk(extent, 0, &random_chunk(100_000)).await.unwrap();
    let file = &files(&store.1.path().join("cassdav.extents"))[0];
    for at in 8..16 {
        flip(file, at);
        assert_eq!(store.get_chunk(extent, 0).await.unwrap_err().kind(), ErrorKind::Corrupt);
        flip(file, at);
    }
    fs::File::options().write(true).open(file).unwrap().set_len(50_000).unwrap();
    assert_eq!(store.get_chunk(extent, 0).await.unwrap_err().kind(), ErrorKind::Corrupt);
}

/// `CASSDAV_TEST_FLIPS` sets how many bits are tried in each file.
#[tokio::test]
async fn a_flipped_bit_in_the_database_never_gives_wrong_data() {
    let flips = std::env::var("CASSDAV_TEST_FLIPS").map_or(3, |flips| flips.parse().unwrap());
    let store = Temporary::new();
    let partition = seeded(&*store).await;
    let sizes = [10, 300, 1500, 20];
    for (version, bytes) in (0..).zip(sizes) {
        assert!(add_row(&store, partition, version, bytes).await.unwrap());
    }
    let keys = [0, 1, 2, 3].map(inline);
    let (killed, Temporary(store, closed)) = (store.killed(), store);
    drop(store);

    let (mut random, mut caught) = (fastrand::Rng::with_seed(1), 0);
    for (folder, part) in [(killed, "cassdav.db/0.jnl"), (closed, "cassdav.db/keyspaces")] {
        let part = folder.path().join(part);
        for file in files(folder.path()).iter().filter(|file| file.starts_with(&part)) {
            for _ in 0..flips {
                let at = random.usize(..fs::read(file).unwrap().len());
                flip(file, at);
                let damaged = copy_of(folder.path());
                flip(file, at);
                let seen = async {
                    let store =
                        super::open(damaged.path().into(), OpenMode::Serve, <_>::default()).await?;
                    store.read(partition, &keys, ReadLevel::Serial).await
                };
                match seen.await {
                    Ok(seen) => assert_eq!(
                        seen.map(|seen| (seen.version, seen.rows)),
                        Some((4, sizes.map(|bytes| Some(vec![7; bytes].into())).into())),
                        "{file:?} at {at}"
                    ),
                    Err(error) => {
                        assert_eq!(error.kind(), ErrorKind::Corrupt, "{file:?} at {at}: {error}");
                        caught += 1;
                    }
                }
            }
        }
    }
    assert!(caught > 0);
}

const JOURNAL: &str = "cassdav.db/0.jnl";

/// The journal's batches that the writer made: where each begins, and the last one ends.
fn batch_bounds(folder: &Path) -> Vec<usize> {
    let (files, mut bounds) = ([folder.join(JOURNAL)], Vec::new());
    let add = |_: &Path, at, part: wal::Segment| {
        assert!(matches!(part, wal::Segment::Batch(batch) if batch.is_whole));
        bounds.push(at);
        Ok(())
    };
    wal::walk(&files, <_>::default(), add).unwrap();
    bounds.push(fs::metadata(&files[0]).unwrap().len() as usize);
    bounds
}

/// A killed store whose batches are a seed and then these commits, each of one entry.
async fn killed_after(values: &[(&[u8], bool)]) -> (TempDir, Uuid) {
    let store = Temporary::new();
    let partition = seeded(&*store).await;
    for (version, &(value, durable)) in (0..).zip(values) {
        let writes = vec![put(&Section::Entries.key(version.to_string()), value.to_vec())];
        apply(&*store, Commit { durable, ..change(partition, version, writes) }).await;
    }
    (store.killed(), partition)
}

async fn entries(folder: &Path, mode: OpenMode, partition: Uuid) -> String {
    let store = Embedded::open(folder.into(), mode, <_>::default()).unwrap();
    names(&store, partition, Section::Entries, 9).await.concat()
}

#[tokio::test]
async fn no_flipped_bit_in_the_journal_passes_for_a_torn_end_or_hides_another_batch() {
    let (folder, _) = killed_after(&[(&b"x"[..], true); 3]).await;
    let (files, bounds) = ([folder.path().join(JOURNAL)], batch_bounds(folder.path()));
    let ack_marker = DataDir::open(folder.path().into(), OpenMode::Inspect, <_>::default())
        .unwrap()
        .ack_marker()
        .unwrap();
    for at in 0..bounds[4] {
        let hit = bounds.iter().rposition(|&start| start <= at).unwrap();
        let is_in_frame = at < bounds[hit] + 13 || at >= bounds[hit + 1] - 13;
        // A sequence number may change without changing the order.
        let may_pass = (5..13).contains(&(at - bounds[hit]));
        flip(&files[0], at);
        // The batches after the third show by themselves that those before were synced.
        for ack_marker in [Some(ack_marker), (hit < 3).then(<_>::default)].into_iter().flatten() {
            match wal::examine(&files, ack_marker).unwrap() {
                wal::WalState::Damaged(_) => {}
                wal::WalState::Whole if may_pass && (hit == 3 || at == bounds[hit] + 5) => {}
                _ => panic!("missed at {at}"),
            }
        }
        let mut intact = 0;
        let count = |_: &Path, _, part: wal::Segment| {
            intact += usize::from(matches!(part, wal::Segment::Batch(_)));
            Ok(())
        };
        wal::walk(&files, ack_marker, count).unwrap();
        assert_eq!(intact, if is_in_frame { 4 } else { 3 }, "at {at}");
        flip(&files[0], at);
    }
}

#[tokio::test]
async fn an_end_that_was_never_synced_may_be_cut_or_have_holes() {
    // The last entry is another store's journal, which must not pass for more of this one.
    let other = killed_after(&[(&b"x"[..], true); 8]).await.0;
    let other = fs::read(other.path().join(JOURNAL)).unwrap();
    let (folder, partition) = killed_after(&[(b"x", true), (b"x", false), (&other, false)]).await;
    let (whole, bounds) =
        (fs::read(folder.path().join(JOURNAL)).unwrap(), batch_bounds(folder.path()));
    let mut holed = whole.clone();
    holed[bounds[2] + 40..bounds[2] + 50].fill(0);
    let padded = [&whole[..bounds[4] - 2], &[0; 4096]].concat();
    for (torn, left) in [(holed, "0"), (whole[..bounds[4] - 100].to_vec(), "01"), (padded, "01")] {
        let folder = copy_of(folder.path());
        fs::write(folder.path().join(JOURNAL), torn).unwrap();
        for mode in [OpenMode::Inspect, OpenMode::Serve] {
            assert_eq!(entries(folder.path(), mode, partition).await, left);
        }
    }
}

#[tokio::test]
async fn an_interrupted_repair_keeps_servers_out_and_can_be_repeated() {
    let (folder, partition) = killed_after(&[(&b"x"[..], true); 4]).await;
    flip(&folder.path().join(JOURNAL), batch_bounds(folder.path())[2] + 40);
    let repair = Embedded::open(folder.path().into(), OpenMode::Repair, <_>::default()).unwrap();
    apply(&repair, change(partition, 4, vec![(Section::Entries.key("3"), None)])).await;
    let killed = copy_of(folder.path());
    drop(repair);
    for folder in [killed.path(), folder.path()] {
        assert!(refusal(folder).1.contains("interrupted"));
        assert_eq!(entries(folder, OpenMode::Inspect, partition).await, "02");
        let repair = Embedded::open(folder.into(), OpenMode::Repair, <_>::default()).unwrap();
        assert!(repair.damage().unwrap().lost_writes);
        repair.finish_repair().await.unwrap();
        drop(repair);
        assert_eq!(entries(folder, OpenMode::Serve, partition).await, "02");
    }
}

#[tokio::test]
async fn a_missing_part_of_the_database_costs_no_other() {
    let (folder, partition) = killed_after(&[(b"x", true)]).await;
    drop(open_at(folder.path()));
    for part in ["keyspaces/0", "version", "0.jnl"] {
        let folder = copy_of(folder.path());
        let database = folder.path().join("cassdav.db");
        fs::rename(database.join(part), folder.path().join("away")).unwrap();
        if part != "0.jnl" {
            assert!(refusal(folder.path()).1.contains("is missing"));
            fs::rename(folder.path().join("away"), database.join(part)).unwrap();
        }
        assert_eq!(entries(folder.path(), OpenMode::Serve, partition).await, "0");
    }
}

/// A small file system, mounted in a child's namespace so that it ends with the child's input.
struct Disk {
    path: PathBuf,
    child: Child,
    _mount_point: TempDir,
}

impl Disk {
    fn mount() -> Self {
        let point = tempdir().unwrap();
        let script = r#"mount -t tmpfs -o size=48m tmpfs "$0" && echo && cat"#;
        let mut unshare = Command::new("unshare");
        unshare.args(["--map-root-user", "--mount", "sh", "-c", script]).arg(point.path());
        let mut child = unshare.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
        child.stdout.take().unwrap().read_exact(&mut [0]).expect("cannot mount");
        let path = format!("/proc/{}/root{}", child.id(), point.path().display()).into();
        Self { path, child, _mount_point: point }
    }

    /// Takes every free byte, as another program might.
    fn fill(&self) -> PathBuf {
        let path = self.path.join("filler");
        let mut file = fs::File::options().create(true).append(true).open(&path).unwrap();
        let error = std::io::copy(&mut std::io::repeat(0), &mut file).unwrap_err();
        assert_eq!(error.kind(), std::io::ErrorKind::StorageFull);
        path
    }
}

impl Drop for Disk {
    fn drop(&mut self) {
        self.child.wait().unwrap();
    }
}

/// Repeats a write until it is refused for lack of room, and says how often it succeeded.
async fn until_full(write: impl AsyncFn(u64) -> Result<()>) -> u64 {
    for count in 0..10_000 {
        if let Err(error) = write(count).await {
            assert_eq!(error.kind(), ErrorKind::StorageFull, "{error}");
            return count;
        }
    }
    panic!("the disk never filled");
}

#[tokio::test]
#[ignore = "mounts a file system, which needs user namespaces"]
async fn a_full_disk_refuses_content_allows_deletes_and_recovers() {
    let disk = Disk::mount();
    let store = open_at(&disk.path);
    let (extent, chunk) = (fresh_id(), random_chunk(CHUNK_BYTES as usize));
    let chunks =
        until_full(async |index| store.put_chunk(extent, index as u32, &chunk).await).await;
    assert!(chunks > 100);
    store.erase_extent(extent, chunks as u32 + 1).await.unwrap();

    for _ in 0..3 {
        let partition = seeded(&store).await;
        let add = async |version| add_row(&store, partition, version, 60_000).await.map(drop);
        let rows = until_full(add).await;
        assert!(rows > 100, "{rows} rows");
        apply(&store, change(partition, rows, vec![(inline(0), None)])).await;
        store.erase(partition).await.unwrap();
        for _ in 0..300 {
            if store.inner.db.dir.free_bytes().unwrap() < 36 << 20 {
                tokio::time::sleep(Duration::from_millis(100)).await;
            }
        }
    }
}

#[tokio::test]
#[ignore = "mounts a file system, which needs user namespaces"]
async fn a_disk_filled_by_another_program_allows_deletes_and_recovers() {
    let disk = Disk::mount();
    let store = open_at(&disk.path);
    let partition = seeded(&store).await;
    assert!(add_row(&store, partition, 0, 9).await.unwrap());
    disk.fill();
    assert_eq!(add_row(&store, partition, 1, 9).await.unwrap_err().kind(), ErrorKind::StorageFull);
    apply(&store, change(partition, 1, vec![(inline(0), None)])).await;

    // With the ballast gone too, a write that slips past the check poisons the database.
    let filler = disk.fill();
    let db = &store.inner.db;
    let changes = [(b"x".to_vec(), Some(vec![0; 99_000].into()))].into();
    db.with_database(|database| db.write(database, changes, true)).unwrap_err();
    assert_eq!(read(&store, partition, &[inline(5)]).await.unwrap().version, 2);
    fs::remove_file(filler).unwrap();
    assert!(add_row(&store, partition, 2, 9).await.unwrap());
    drop(store);
    let store = open_at(&disk.path);
    assert_eq!(names(&store, partition, Section::Inline, 9).await, ["000002"]);
}

#[tokio::test]
async fn asking_whether_a_half_erased_partition_is_missing_finishes_the_erasure() {
    let store = Temporary::new();
    let partition = seeded(&*store).await;
    let rows = (0..3000).map(|n| put(&inline(n), "x")).collect();
    apply(&*store, change(partition, 0, rows)).await;
    store.write(Request::EraseRows { partition, from: keys::rows(partition) }).await.unwrap();
    assert_eq!(store.partitions().count().await, 1);
    assert!(store.read(partition, &[], ReadLevel::All).await.unwrap().is_none());
    assert_eq!(store.partitions().count().await, 0);
}
