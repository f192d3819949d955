//! The store calls of each kind of request. `docs/design/costs.md` rests on these counts.

use crate::{CreateOptions, sim::tests::*};

const ANNOUNCING: Duration = Duration::from_millis(450);

/// Each runs in a folder that this replica has lately written to, after those before it. A chunk has
/// four bytes. The settings are the defaults. The counts include the clean-up and the announcing that
/// follow at once, but for the calls on the feed's own shards. `totals` counts the pushes.
const COSTS: &[(&str, &str)] = &[
    ("stat small", "2 read"),
    ("stat missing", "2 read"),
    ("stat sub", "3 read"),
    ("get small", "3 read"),
    ("get small", "2 read"),
    ("get large", "10 chunk, 2 read"),
    ("list sub", "5 read, 1 scan, 1 serial"),
    ("put new 2", "1 commit, 3 read"),
    ("put new 3", "1 commit, 3 read"),
    ("put long 40", "10 chunk, 2 commit, 7 read, 1 seed"),
    ("append long", "1 chunk, 4 commit, 11 read, 1 seed"),
    ("move new newer", "1 commit, 6 read"),
    ("move newer sub/new", "5 commit, 17 read"),
    ("copy small twin", "1 commit, 6 read"),
    ("copy large double", "3 commit, 8 read"),
    ("delete twin", "1 commit, 3 read"),
    ("mkdir fresh", "1 commit, 3 read, 1 seed"),
    ("put fresh/first 2", "2 commit, 7 read"),
    ("move sub fresh/sub", "8 commit, 27 read"),
    ("delete fresh", "5 commit, 16 read"),
    ("lock small", "2 commit, 10 read"),
];

async fn ask(fs: &FileSystem, folder: &str, request: &str) -> Result<()> {
    let words: Vec<_> = request.split(' ').collect();
    let at = |index: usize| format!("{folder}/{}", words[index]);
    let first = path(&at(1));
    match words[0] {
        "stat" => _ = fs.stat(&first).await,
        "get" => _ = get(fs, &at(1)).await?,
        "list" => _ = list(fs, &first).await?,
        "put" => {
            let (len, mut options) = (words[2].parse().unwrap(), CreateOptions::default());
            options.expected.size = Some(len as u64);
            fs.create(&first, body(vec![7; len]), options).await?;
        }
        "append" => append(fs, &at(1), [7; 4]).await?,
        "move" => rename(fs, &at(1), &at(2)).await?,
        "copy" => copy(fs, &at(1), &at(2)).await?,
        "delete" => delete(fs, &at(1)).await?,
        "mkdir" => _ = fs.mkdir(&first, Default::default()).await?,
        "lock" => _ = fs.lock(&first, LockOptions::default()).await?,
        _ => panic!("no such request: {request}"),
    }
    Ok(())
}

fn costs(depth: usize, files_below: usize, serial_reads: bool) -> Vec<(&'static str, String)> {
    in_world(async |world| {
        let settings = Settings { serial_reads, keep: HOUR, ..Settings::default() };
        let (fs, folder) = (
            &world.start_without(Some(Safeguard::Pushing), &settings, 0).await,
            "/a".repeat(depth),
        );
        mkdirs(fs, &format!("{folder}/sub")).await?;
        put(fs, &format!("{folder}/small"), "s").await?;
        put(fs, &format!("{folder}/large"), [7; 40]).await?;
        for file in 0..files_below {
            put(fs, &format!("{folder}/sub/{file}"), "").await?;
        }
        // So that the namespace has its job, as any busy store's does.
        mkdirs(fs, "/b").await?;
        delete(fs, "/b").await?;
        sleep(ANNOUNCING).await;
        fs.connection.take_calls();
        let mut costs = Vec::new();
        for (request, _) in COSTS {
            ask(fs, &folder, request).await?;
            sleep(ANNOUNCING).await;
            // An append for each directory that changed, or else a producer's heartbeat.
            let feed = fs.connection.take_calls_of(is_of_feed);
            let allowed = ["", "1 commit, 1 read", "2 commit, 2 read"];
            assert!(allowed.contains(&&*feed), "{request}: {feed}");
            costs.push((*request, fs.connection.take_calls()));
        }
        Ok(costs)
    })
}

#[test]
fn each_request_costs_the_calls_that_are_documented() {
    let expected: Vec<_> =
        COSTS.iter().map(|&(request, cost)| (request, cost.to_owned())).collect();
    assert_eq!(costs(3, 1, true), expected);
    assert_eq!(costs(3, 500, true), expected, "size adds no call");
}

/// Announcing a transaction finds the path of each folder in which it resolved an intent.
#[test]
fn depth_costs_only_the_announcing_of_a_transaction_a_read_for_each_level() {
    let deeper = |&(request, cost): &(&'static str, &str)| {
        let folders = match request {
            "move newer sub/new" | "delete fresh" => 1,
            "move sub fresh/sub" => 2,
            _ => 0,
        };
        let calls = cost.split(", ").map(|calls| match calls.strip_suffix(" read") {
            Some(reads) => format!("{} read", reads.parse::<u32>().unwrap() + 27 * folders),
            None => calls.to_owned(),
        });
        (request, Vec::from_iter(calls).join(", "))
    };
    assert_eq!(costs(30, 1, true), Vec::from_iter(COSTS.iter().map(deeper)));
}

#[test]
fn serial_reads_cost_a_listing_one_call_and_nothing_else_any() {
    let without = |&(request, cost): &(&'static str, &str)| match request {
        "list sub" => (request, cost.strip_suffix(", 1 serial").unwrap().to_owned()),
        _ => (request, cost.to_owned()),
    };
    assert_eq!(costs(3, 1, false), Vec::from_iter(COSTS.iter().map(without)));
}
