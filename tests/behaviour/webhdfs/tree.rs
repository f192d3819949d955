//! Renames, listings and metadata.

use futures_util::{StreamExt, stream};
use serde_json::{Value, json};

use crate::harness::{Case, Request, Site};

pub fn cases() -> Vec<Case> {
    cases![
        a_plain_rename_replaces_nothing,
        a_rename_with_options_replaces_only_its_like,
        long_listings_are_whole,
        labels_are_shared_with_rest,
    ]
}

/// The files `/f`, `/g` and `/full/f`, each holding its path, and the folder `/empty`.
async fn furnish(site: &Site) {
    site.mkcol("/empty").await;
    site.mkcol("/full").await;
    for path in ["/f", "/g", "/full/f"] {
        site.create(path, path).await;
    }
}

fn rename(site: &Site, from: &str, to: &str, options: &str) -> Request {
    let query = format!("op=RENAME&destination={}&renameoptions={options}", site.href(to));
    site.webhdfs().put(&format!("{from}?{query}"), "")
}

async fn a_plain_rename_replaces_nothing(site: Site) {
    furnish(&site).await;
    let before = site.snapshot().await;
    for (from, to, succeeds) in [
        ("/f", "/f", true),
        ("/f", "/", true),
        ("/f", "/g", false),
        ("/f", "/full", false),
        ("/f", "/none/f", false),
        ("/none", "/new", false),
        ("/none", "/none", false),
        ("/full", "/f", false),
        ("/full", "/full", false),
        ("/full", "/full/below", false),
    ] {
        assert_eq!(rename(&site, from, to, "").await.boolean(), succeeds, "{from} to {to}");
    }
    assert_eq!(site.snapshot().await, before);

    assert!(rename(&site, "/full", "/empty", "").await.boolean());
    assert_eq!(site.read("/empty/full/f").await, "/full/f");
    assert!(rename(&site, "/f", "/a+b%2B%2525", "").await.boolean());
    assert_eq!(site.names("/").await, ["a b+%25", "empty", "g"]);
}

async fn a_rename_with_options_replaces_only_its_like(site: Site) {
    furnish(&site).await;
    let before = site.snapshot().await;
    for (from, to, options, status, exception) in [
        ("/f", "/g", "NONE", 403, "FileAlreadyExistsException"),
        ("/f", "/f", "OVERWRITE", 403, "FileAlreadyExistsException"),
        ("/f", "/empty", "OVERWRITE", 403, "IOException"),
        ("/empty", "/f", "OVERWRITE", 403, "IOException"),
        ("/empty", "/full", "OVERWRITE", 403, "PathIsNotEmptyDirectoryException"),
        ("/", "/empty", "OVERWRITE", 403, "IOException"),
        ("/none", "/empty", "OVERWRITE", 404, "FileNotFoundException"),
        ("/f", "/none/f", "NONE", 404, "FileNotFoundException"),
        ("/f", "/g/f", "NONE", 403, "ParentNotDirectoryException"),
    ] {
        rename(&site, from, to, options).await.thrown(status, exception, &site.href(""));
    }
    assert_eq!(site.snapshot().await, before);

    assert!(rename(&site, "/f", "/g", "overwrite").await.boolean());
    assert!(rename(&site, "/g", "/full/f", "OVERWRITE").await.boolean());
    assert!(rename(&site, "/full", "/empty", "OVERWRITE").await.boolean());
    assert_eq!(site.names("/").await, ["empty"]);
    assert_eq!(site.read("/empty/f").await, "/f");
}

async fn long_listings_are_whole(site: Site) {
    let hdfs = site.webhdfs();
    let names: Vec<_> = (0..1001).map(|number| format!("{number:04}")).collect();
    let create = |name: &String| site.put(&format!("/{name}"), "").into_future();
    let uploads = stream::iter(names.iter().map(create).collect::<Vec<_>>()).buffer_unordered(64);
    uploads.for_each(async |reply| drop(reply.expect(201))).await;
    let suffixes = |listing: &Value| -> Vec<Value> {
        let statuses = listing["FileStatuses"]["FileStatus"].as_array().unwrap();
        statuses.iter().map(|status| status["pathSuffix"].clone()).collect()
    };
    assert_eq!(suffixes(&hdfs.json("/?op=LISTSTATUS").await), names);
    assert_eq!(suffixes(&hdfs.json("/0000?op=LISTSTATUS").await), [""]);

    for (after, part, remaining) in [("", 0..1000, 1), ("0000", 1..1001, 0), ("1000", 0..0, 0)] {
        let batch = hdfs.json(&format!("/?op=LISTSTATUS_BATCH&startAfter={after}")).await;
        assert_eq!(suffixes(&batch["DirectoryListing"]["partialListing"]), names[part]);
        assert_eq!(batch["DirectoryListing"]["remainingEntries"], remaining);
    }
}

async fn labels_are_shared_with_rest(site: Site) {
    let hdfs = site.webhdfs();
    assert!(hdfs.put("/d?op=MKDIRS&permission=1777", "").await.boolean());
    assert_eq!(hdfs.status("/d").await["permission"], "1777");
    hdfs.send("PUT", "/f?op=CREATE&permission=664", "four").await.expect(201);
    for change in [
        "SETOWNER&owner=ada&group=staff",
        "SETOWNER&owner=&group=choir",
        "SETTIMES&modificationtime=1600000000123&accesstime=7",
        "SETTIMES&modificationtime=-1&accesstime=-1",
    ] {
        hdfs.put(&format!("/f?op={change}"), "").await.expect(200);
    }
    let mut status = hdfs.status("/f").await;
    assert!(status.as_object_mut().unwrap().remove("fileId").unwrap().is_i64());
    let expected = json!({
        "pathSuffix": "", "type": "FILE", "length": 4, "owner": "ada", "group": "choir",
        "permission": "664", "modificationTime": 1_600_000_000_123_u64, "accessTime": 7,
        "replication": 1, "blockSize": 128 << 20,
    });
    assert_eq!(status, expected);
    let stat = site.json("/f?stat").await;
    assert_eq!([&stat["owner"], &stat["modified"]], ["ada", "2020-09-13T12:26:40.123000000Z"]);

    let nonsense = json!({ "attributes": { "hadoop.permission": "rw", "hadoop.access_time": "" } });
    site.request("PATCH", "/f").body(nonsense.to_string()).await.expect(200);
    let status = hdfs.status("/f").await;
    assert_eq!(status["permission"], "644");
    assert_eq!(status["accessTime"], status["modificationTime"]);
}
