//! Folders as zips. `tests/long zip` tries the very large ones.

use std::{
    fs,
    io::{self, Cursor, Read},
    os::unix::fs::MetadataExt,
    path::Path,
};

use bytes::Bytes;
use futures_util::{StreamExt, future::join_all, stream};
use serde_json::json;
use tokio::process::Command;
use zip::ZipArchive;

use crate::{
    access::Office,
    harness::{Case, Site, files_below, random_bytes, scratch},
};

const NOTES: &str = "About this zip.txt";

pub fn cases() -> Vec<Case> {
    let unpacked = cases![unzip_python_and_java_unpack_a_tree, no_name_leads_out_of_the_folder];
    let mut cases = cases![
        a_selection_holds_what_it_names,
        bad_selections_are_refused,
        a_zip_holds_only_what_its_caller_may_read,
        a_zip_says_what_it_renamed,
        a_zip_goes_on_without_what_is_deleted_meanwhile_and_says_so,
        a_zip_names_a_folder_that_is_purged_before_its_turn,
        a_zip_whose_folder_goes_breaks_off_without_an_index,
    ];
    cases.extend(cases![Embedded: a_selection_may_have_many_names]);
    cases.extend(unpacked.into_iter().map(|case| Case { needs_tools: true, ..case }));
    cases
}

/// Each as `name=content`. Reading them checks their CRCs.
pub fn members(zip: Bytes) -> Vec<String> {
    let mut zip = ZipArchive::new(Cursor::new(zip)).unwrap();
    let indices = 0..zip.len();
    let describe = |index| {
        let mut member = zip.by_index(index).unwrap();
        let mut text = format!("{}=", str::from_utf8(member.name_raw()).unwrap());
        member.read_to_string(&mut text).unwrap();
        text
    };
    indices.map(describe).collect()
}

/// Gives the folders into which `unzip`, Python and Java have unpacked it.
async fn unpack(zip: Bytes) -> [String; 3] {
    let [file, first, second, third] =
        ["zip", "unzip", "python", "java"].map(|name| scratch(name).to_str().unwrap().to_owned());
    fs::write(&file, zip).unwrap();
    let unzip = ["unzip", "-q", &file, "-d", &first];
    let python = ["python3", "-m", "zipfile", "--extract", &file, &second];
    let source = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/clients/Unzip.java");
    let java = ["java", "-XX:TieredStopAtLevel=1", "-Duser.timezone=UTC", source, &file, &third];
    for words in [&unzip[..], &python, &java] {
        let mut command = Command::new(words[0]);
        let output = command.args(&words[1..]).env("LC_ALL", "C.UTF-8").output().await.unwrap();
        assert!(output.status.success() && output.stderr.is_empty(), "{output:?}");
    }
    [first, second, third]
}

async fn unzip_python_and_java_unpack_a_tree(site: Site) {
    // Each with its length, its time, and the time that a zip can give it.
    let files = [
        ("a/b/large", 3_000_000, 4_417_977_600_i64, 4_354_819_198),
        ("a/b/two blocks", 2 * 65_535, 2_208_988_800, 2_208_988_800),
        ("a/empty", 0, -3600, -3600),
        ("a/é 🚀.txt", 5, 1, 1),
        ("z", 20_000, 1_600_000_001, 1_600_000_001),
    ];
    for (name, length, time, _) in files {
        let put = site.put(&format!("/é t/{name}?parents"), random_bytes(1, length));
        put.header("X-OC-Mtime", time).await.expect(201);
    }
    site.mkcol("/é t/a/hollow").await;
    let reply = site.get("/é t/?zip").await.expect(200);
    assert_eq!(reply.header("content-type"), "application/zip");
    let saved = "attachment; filename=\"e t.zip\"; filename*=UTF-8''%C3%A9%20t.zip";
    assert_eq!(reply.header("content-disposition"), saved);

    let folders = unpack(reply.body).await;
    for folder in folders.iter().map(Path::new) {
        assert_eq!(files_below(folder).len(), files.len());
        for (name, length, ..) in files {
            assert!(fs::read(folder.join(name)).unwrap() == random_bytes(1, length), "{name}");
        }
        assert!(folder.join("a/hollow").is_dir());
    }
    assert_eq!(fs::metadata(Path::new(&folders[0]).join("z")).unwrap().mtime(), 1_600_000_001);
    for (name, .., time) in files {
        assert_eq!(
            fs::metadata(Path::new(&folders[2]).join(name)).unwrap().mtime(),
            time,
            "{name}"
        );
    }
}

async fn no_name_leads_out_of_the_folder(site: Site) {
    for path in ["/..%5C..%5Cx", "/%5Cx", "/..%20/x", "/C:x", "/C%253Ax", "/d%5C/x", "/nul.txt"] {
        site.create(&format!("{path}?parents"), "x").await;
    }
    let safe = ["%2E. /x", "%5Cx", "%6Eul.txt", "..%5C..%5Cx", NOTES, "C%253Ax", "C%3Ax", "d%5C/x"];
    for folder in unpack(site.read("/?zip").await).await {
        let mut files = files_below(folder.as_ref());
        files.sort();
        assert_eq!(files, safe.map(|name| Path::new(&folder).join(name)));
    }
}

async fn a_selection_holds_what_it_names(site: Site) {
    for name in ["a", "b+ &c", "d/e/f", "é"] {
        site.create(&format!("/{name}?parents"), name).await;
    }
    let (names, expected) = (
        "name=d&name=e%CC%81&name=b%2B+%26c&name=d",
        ["b+ &c=b+ &c", "d/=", "d/e/=", "d/e/f=d/e/f", "é=é"],
    );
    assert_eq!(members(site.read(&format!("/?zip&{names}")).await), expected);
    let form = site.request("POST", "/?zip").body(format!("other=field&{names}"));
    assert_eq!(members(form.await.expect(200).body), expected);

    let one = site.get("/?zip&name=a").await.expect(200);
    assert!(one.header("content-disposition").ends_with("''a.zip"));
    assert_eq!(members(one.body), ["a=a"]);
    site.mkcol("/empty").await;
    assert!(members(site.read("/empty/?zip").await).is_empty());
}

async fn bad_selections_are_refused(site: Site) {
    site.create("/a/f?parents", "x").await;
    let form = |body: String| site.request("POST", "/?zip").body(body);
    for (request, status, cause) in [
        (site.get("/missing/?zip"), 404, "missing"),
        (site.get("/?zip&name=a&name=missing"), 404, "missing"),
        (site.get("/a/f?zip"), 409, "takes a folder"),
        (site.get("/a/?zip&name=.."), 400, ".."),
        (site.get("/?zip&name=a/f"), 400, "/"),
        (site.get("/?zip&name="), 400, "name"),
        (site.get("/?zip&stat"), 400, "not both"),
        (form("name=a&".repeat(100_001)), 413, "100000 names"),
        (form("{}".into()).header("Content-Type", "application/json"), 415, "urlencoded"),
    ] {
        request.await.refused(status, cause);
    }
}

async fn a_zip_holds_only_what_its_caller_may_read(site: Site) {
    let office = Office::open(&site).await;
    for name in ["a/f", "a/g", "a/x/h", "a/x/y/i", "ab/j"] {
        office.root.create(&format!("/{name}?parents"), name).await;
    }
    let deep = office.user("deep");
    let seen = ["a/=", "a/f=a/f", "a/x/=", "a/x/y/=", "a/x/y/i=a/x/y/i", "ab/=", "public/="];
    assert_eq!(members(deep.read("/?zip").await), seen);
    for path in ["/a/?zip&name=f&name=g", "/?zip&name=ab"] {
        deep.get(path).await.refused(403, "grant");
    }
    let link = office.root.link("/a/x", json!({})).await.site;
    let shared = link.get("/?zip").await.expect(200);
    assert!(shared.header("content-disposition").ends_with("''x.zip"));
    assert_eq!(members(shared.body), ["h=a/x/h", "y/=", "y/i=a/x/y/i"]);
}

async fn a_selection_may_have_many_names(site: Site) {
    let names: Vec<_> = (0..1002).map(|number| format!("{number:04}")).collect();
    let make = async |name| _ = site.create(&format!("/{name}"), "").await;
    stream::iter(names.clone()).for_each_concurrent(64, make).await;
    site.create("/d/f?parents", "x").await;
    let form = |last: &str| {
        site.request("POST", "/?zip")
            .body(format!("name={}&name={last}", names[1..].join("&name=")))
    };
    let zip = members(form("d").await.expect(200).body);
    assert_eq!((zip.len(), &*zip[0], &*zip[1002]), (1003, "0001=", "d/f=x"));
    form("missing").await.refused(404, "missing");
}

async fn a_zip_says_what_it_renamed(site: Site) {
    for name in ["会議：議事録.txt", "Meeting 10:30/notes", "aux.c", "about this ZIP.txt"] {
        site.create(&format!("/{name}?parents"), "").await;
    }
    let notes = "About this zip (2).txt=Renamed, so that the zip is safe to unpack on Windows too.\n  \
                 Meeting 10:30 -> Meeting 10%3A30\n  aux.c -> %61ux.c\n";
    let expected = [
        "Meeting 10%3A30/=",
        "Meeting 10%3A30/notes=",
        "about this ZIP.txt=",
        "%61ux.c=",
        "会議：議事録.txt=",
        notes,
    ];
    assert_eq!(members(site.read("/?zip").await), expected);
}

/// Begins to download a zip of `/top`, and stalls before its last files are opened.
async fn stalled_zip(site: &Site, query: &str) -> reqwest::Response {
    // More than the server reads ahead and the sockets hold, and more files than it opens ahead.
    site.create("/top/a/0?parents", random_bytes(1, 30_000_000)).await;
    let paths = (10..30).map(|number| format!("/top/a/{number}"));
    let paths: Vec<_> = paths.chain(["/top/b".into(), "/top/c".into()]).collect();
    join_all(paths.iter().map(|path| site.create(path, "x"))).await;
    let client = reqwest::Client::builder().no_proxy().build().unwrap();
    let download = client.get(site.url(&format!("/top/?zip{query}"))).send().await.unwrap();
    assert_eq!(download.status(), 200);
    download
}

async fn a_zip_goes_on_without_what_is_deleted_meanwhile_and_says_so(site: Site) {
    for (query, deleted, noted, kept) in [
        ("", &["a/0", "a/29", "b"][..], &["a/29", "b"][..], ["a/0", "a/28", "c"]),
        ("&name=a&name=b&name=c", &["a", "b"], &["a/29", "a", "b"], ["a/0", "a/10", "c"]),
    ] {
        let download = stalled_zip(&site, query).await;
        for name in deleted {
            site.delete(&format!("/top/{name}")).await.expect(204);
        }
        let mut zip = ZipArchive::new(Cursor::new(download.bytes().await.unwrap())).unwrap();
        let notes = io::read_to_string(zip.by_name(NOTES).unwrap()).unwrap();
        let (title, lines) = notes.split_once('\n').unwrap();
        let lines: Vec<_> = lines.lines().map(str::trim).collect();
        assert!(title.starts_with("Left out") && lines.ends_with(noted), "{notes}");
        assert!(lines.iter().all(|name| zip.index_for_name(name).is_none()));
        assert!(kept.iter().all(|name| zip.index_for_name(name).is_some()));
        assert_eq!(zip.by_name("a/0").unwrap().size(), 30_000_000);
        site.delete("/top").await.expect(204);
    }
}

async fn a_zip_names_a_folder_that_is_purged_before_its_turn(site: Site) {
    site.create("/top/z/lost?parents", "x").await;
    let download = stalled_zip(&site, "").await;
    site.delete("/top/z?purge").await.expect(204);
    let mut zip = ZipArchive::new(Cursor::new(download.bytes().await.unwrap())).unwrap();
    let notes = io::read_to_string(zip.by_name(NOTES).unwrap()).unwrap();
    assert_eq!(notes.lines().last().map(str::trim), Some("z"), "{notes}");
}

async fn a_zip_whose_folder_goes_breaks_off_without_an_index(site: Site) {
    let mut download = stalled_zip(&site, "").await;
    site.transfer("MOVE", "/top", "/elsewhere").await.expect(201);
    let mut received = Vec::new();
    while let Ok(piece) = download.chunk().await {
        received.extend(piece.expect("the body must not end as if it were whole"));
    }
    assert!(received.len() > 20_000_000 && ZipArchive::new(Cursor::new(received)).is_err());
}
