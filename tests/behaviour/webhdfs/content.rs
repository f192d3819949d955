//! CREATE, APPEND and OPEN.

use futures_util::future::join_all;

use crate::harness::{Case, Site, random_bytes};

pub fn cases() -> Vec<Case> {
    cases![
        both_ports_hold_the_same_bytes,
        only_a_whole_second_step_writes,
        one_of_many_creators_wins,
        a_reader_stays_with_its_version,
        a_reader_never_gets_another_file,
        a_lock_keeps_writers_out,
    ]
}

async fn both_ports_hold_the_same_bytes(site: Site) {
    let (hdfs, content) = (site.webhdfs(), random_bytes(1, 1_500_000));
    let name = "/new/a+b;%20%25%23%3F%C3%A9.html";
    hdfs.send("PUT", &format!("{name}?op=create"), content.slice(..700_000)).await.expect(201);
    hdfs.send("POST", &format!("{name}?op=APPEND"), content.slice(700_000..)).await.expect(200);
    assert_eq!(site.names("/new").await, ["a+b; %#?é.html"]);
    assert_eq!(site.read(name).await, content);

    let open = |range: &str| hdfs.get(&format!("{name}?op=OPEN&{range}"));
    for (range, part) in [
        ("", 0..1_500_000),
        ("offset=699999&length=2", 699_999..700_001),
        ("offset=1499990&length=18446744073709551615", 1_499_990..1_500_000),
        ("offset=1500000", 0..0),
        ("length=0", 0..0),
    ] {
        let reply = open(range).await.expect(200);
        assert_eq!(reply.header("content-type"), "application/octet-stream");
        assert!(reply.body == content[part], "{range}");
    }
    open("offset=1500001").await.thrown(403, "EOFException", "1500000 bytes");
    hdfs.get("/new?op=OPEN").await.thrown(404, "FileNotFoundException", "not a file");
    hdfs.get("/none?op=OPEN").await.thrown(404, "FileNotFoundException", "does not exist");
}

async fn only_a_whole_second_step_writes(site: Site) {
    let hdfs = site.webhdfs();
    site.create("/f", "old").await;
    for (method, url) in [("PUT", "/f?op=CREATE&overwrite=True"), ("POST", "/f?op=APPEND")] {
        hdfs.request(method, url).body("new").await.expect(307);
        let url = format!("{url}&data=true");
        let mut wire = hdfs.begin_upload(method, &url, &["Transfer-Encoding: chunked"]).await;
        wire.send("3\r\nnew\r\nnot a chunk\r\n").await;
        wire.reply().await.thrown(400, "IllegalArgumentException", "broke off");

        let second_step = || hdfs.request(method, &url).body("new");
        let compressed = second_step().header("Content-Encoding", "gzip");
        compressed.await.thrown(403, "IOException", "gzip");
        let part = second_step().header("Content-Range", "bytes 3-5/6");
        part.await.thrown(400, "IllegalArgumentException", "Content-Range");
    }
    hdfs.put("/f?op=CREATE", "").await.thrown(403, "FileAlreadyExistsException", "/f");
    let below_a_file = hdfs.send("PUT", "/f/a/b?op=CREATE", "new").await;
    below_a_file.thrown(403, "ParentNotDirectoryException", "/f is not a directory");
    let orphan = hdfs.send("PUT", "/a/b?op=CREATE&createparent=false", "new").await;
    orphan.thrown(404, "FileNotFoundException", "/a does not exist");
    assert_eq!(site.names("/").await, ["f"]);
    assert_eq!(site.read("/f").await, "old");
}

/// Table formats commit this way.
async fn one_of_many_creators_wins(site: Site) {
    let hdfs = site.webhdfs();
    let first = hdfs.put("/f?op=CREATE", "").await.expect(307);
    let create = |n: usize| hdfs.follow("PUT", first.header("location")).body(n.to_string());
    let mut replies = join_all((0..8).map(|n| create(n).into_future())).await;
    let winner = replies.iter().position(|reply| reply.status == 201).unwrap();
    replies.remove(winner);
    for loser in replies {
        loser.thrown(403, "FileAlreadyExistsException", "already exists");
    }
    assert_eq!(site.read("/f").await, winner.to_string());
}

async fn a_reader_stays_with_its_version(site: Site) {
    let hdfs = site.webhdfs();
    let open = async || hdfs.json("/f?op=OPEN&noredirect=true").await["Location"].take();
    let seek = async |location: &serde_json::Value| {
        let location = format!("{}&offset=1", location.as_str().unwrap());
        hdfs.follow("GET", &location).await.expect(200).text()
    };
    site.create("/f", "first").await;
    let first = open().await;
    site.put("/f", "second").await.expect(204);
    assert_eq!(seek(&first).await, "irst");
    let past_the_end = format!("{}&offset={}", first.as_str().unwrap(), u64::MAX);
    assert_eq!(hdfs.follow("GET", &past_the_end).await.expect(200).body, "");

    let second = open().await;
    site.request("POST", "/f?append").body("!").await.expect(204);
    assert_eq!(seek(&second).await, "econd!");
    site.delete("/f").await.expect(204);
    assert_eq!(seek(&first).await, "irst");
}

async fn a_reader_never_gets_another_file(site: Site) {
    let hdfs = site.webhdfs();
    let java =
        |query: &str| hdfs.get(&format!("/f?op=OPEN{query}")).header("X-Hadoop-Accept-EZ", true);
    site.create("/f", "first").await;
    java("&offset=1").await.expect(307);
    let seek = format!("{}&offset=1", java("").await.expect(307).header("location"));
    site.transfer("MOVE", "/f", "/moved").await.expect(201);
    assert_eq!(hdfs.follow("GET", &seek).await.expect(200).body, "irst");
    site.create("/f", "other").await;
    hdfs.follow("GET", &seek).await.thrown(403, "IOException", "open it again");
    java("&offset=1").await.thrown(403, "IOException", "open it again");
    site.transfer("MOVE", "/moved", "/f").await.expect(204);
    assert_eq!(hdfs.follow("GET", &seek).await.expect(200).body, "irst");

    site.delete("/f?purge").await.expect(204);
    hdfs.follow("GET", &seek).await.thrown(404, "FileNotFoundException", "does not exist");
    site.create("/f", "again").await;
    hdfs.follow("GET", &seek).await.thrown(403, "IOException", "open it again");
}

async fn a_lock_keeps_writers_out(site: Site) {
    let hdfs = site.webhdfs();
    site.create("/f", "old").await;
    site.lock("/f").await.expect(200);
    let rename = format!("/f?op=RENAME&destination={}", site.href("/g"));
    for reply in [
        hdfs.send("PUT", "/f?op=CREATE&overwrite=true", "new").await,
        hdfs.send("POST", "/f?op=APPEND", "new").await,
        hdfs.put(&rename, "").await,
        hdfs.delete("/f?op=DELETE").await,
    ] {
        reply.thrown(403, "IOException", "is locked");
    }
    assert_eq!(hdfs.read("/f?op=OPEN").await, "old");
}
