//! What pages post when they have no script.

use crate::{
    access::Office,
    harness::{Case, Request, Site, random_bytes},
};

pub fn cases() -> Vec<Case> {
    cases![
        a_form_stores_its_files_and_skips_taken_names,
        a_broken_form_keeps_only_whole_files,
        a_form_replaces_nothing_for_who_may_only_add,
        forms_make_folders_and_restore,
    ]
}

const REPLACE: &[u8] = b"--x\r\nContent-Disposition: form-data; name=\"replace\"\r\n\r\non\r\n";
const END: &[u8] = b"--x--\r\n";

fn file(name: &str, content: &[u8]) -> Vec<u8> {
    let head = format!("--x\r\nContent-Disposition: form-data; name=\"file\"; filename=\"{name}\"");
    [head.as_bytes(), b"\r\n\r\n", content, b"\r\n"].concat()
}

fn upload(site: &Site, folder: &str, parts: &[&[u8]]) -> Request {
    let request = site.request("POST", &format!("{folder}?upload")).body(parts.concat());
    request.header("Content-Type", "multipart/form-data; boundary=x")
}

async fn a_form_stores_its_files_and_skips_taken_names(site: Site) {
    let (first, second) = (random_bytes(1, 3 << 20), random_bytes(2, 3 << 20));
    let sent = upload(&site, "/", &[&file("a", &first), &file("%22b%22", b""), END]).await;
    assert_eq!(sent.expect(303).header("location"), site.href("/?added=2"));
    let again = upload(&site, "/", &[&file("a", &second), &file("c", b"c"), END]).await;
    again.refused(409, "1 file uploaded, and 1 left out because the name is taken: a");
    assert_eq!(site.names("/").await, ["\"b\"", "a", "c"]);
    assert!(site.read("/a").await == first);
    upload(&site, "/", &[REPLACE, &file("a", &second), END]).await.expect(303);
    assert!(site.read("/a").await == second);
}

async fn a_broken_form_keeps_only_whole_files(site: Site) {
    let cut = upload(&site, "/", &[&file("whole", b"1"), &file("cut", &random_bytes(1, 1 << 20))]);
    cut.await.refused(400, "before that, 1 file uploaded");
    upload(&site, "/", &[&file("../up", b"x"), END]).await.refused(400, "name");
    upload(&site, "/", &[&file("", b""), END]).await.refused(400, "no file");
    upload(&site, "/", &[&file(&"n".repeat(2 << 20), b""), END]).await.refused(400, "head");
    site.request("POST", "/?upload").body("x").await.refused(415, "multipart/form-data");
    assert_eq!(site.names("/").await, ["whole"]);
}

async fn a_form_replaces_nothing_for_who_may_only_add(site: Site) {
    let office = Office::open(&site).await;
    office.root.create("/a/f", "theirs").await;
    let parts = [REPLACE, &file("f", b"mine"), &file("g", b"mine"), END];
    upload(&office.user("uploader"), "/a/", &parts).await.refused(409, "1 file uploaded");
    assert_eq!(office.root.read("/a/f").await, "theirs");
}

async fn forms_make_folders_and_restore(site: Site) {
    let mkdir = |site: &Site, form: &'static str| site.request("POST", "/?mkdir").body(form);
    assert_eq!(mkdir(&site, "name=a+%26+b").await.expect(303).header("location"), site.href("/"));
    mkdir(&site, "name=a+%26+b").await.refused(405, "exists");
    mkdir(&site, "name=a/b").await.refused(400, "name");
    mkdir(&site.at(""), "name=-").await.refused(403, "reserved");
    site.request("POST", "/?mkdir&upload").await.refused(400, "alone");

    site.delete("/a%20&%20b").await.expect(204);
    let restore = &site.page("/?deleted").await.values("method=\"post\" action=\"")[0];
    site.at("").navigate("POST", restore).await.expect(303);
    assert_eq!(site.names("/").await, ["a & b"]);
}
