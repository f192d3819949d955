//! DELETE, MOVE and COPY.

use crate::harness::{Case, Site, random_bytes};

pub fn cases() -> Vec<Case> {
    cases![
        delete_takes_a_subtree_unless_told_not_to,
        the_root_cannot_be_deleted_or_moved,
        a_write_refuses_an_option_that_it_does_not_know,
        a_folder_moves_with_all_below_it,
        a_copy_is_independent_of_its_source,
        a_shallow_copy_leaves_the_children,
        only_overwrite_f_protects_the_destination,
        a_folder_replaces_a_folder_without_merging,
        an_impossible_transfer_changes_nothing,
        only_the_path_of_a_destination_counts,
    ]
}

const TRANSFERS: [&str; 2] = ["MOVE", "COPY"];

async fn delete_takes_a_subtree_unless_told_not_to(site: Site) {
    let etag = site.create("/d/s/f?parents", "x").await;
    let reply = site.delete("/d?recursive=false").await.refused(409, "");
    assert_eq!(reply.json()["code"], "not_empty");
    site.delete("/d").header("Depth", 0).await.expect(409);
    site.delete("/d").header("Depth", 1).await.refused(400, "Depth");
    site.delete("/d/s/f").header("If-Match", "\"stale\"").await.expect(412);
    site.delete("/d/s/f").header("If-Match", etag).header("Depth", 0).await.expect(204);
    site.delete("/d/s?recursive=false").await.expect(204);
    site.create("/d/s/g?parents", "x").await;
    site.delete("/d/").await.expect(204);
    site.get("/d/s/g").await.expect(404);
    site.delete("/d").await.expect(404);
    site.mkcol("/d").await;
    assert!(site.names("/d").await.is_empty());
}

async fn the_root_cannot_be_deleted_or_moved(site: Site) {
    let servers = site.private(&[]).await;
    servers.create("/f", "kept").await;
    let top = servers.at("");
    top.delete("/").await.refused(403, "");
    top.transfer("MOVE", "/", "/elsewhere").await.refused(403, "");
    top.transfer("COPY", &servers.href("/f"), "/").await.refused(403, "");
    assert_eq!(servers.read("/f").await, "kept");
}

async fn a_write_refuses_an_option_that_it_does_not_know(site: Site) {
    site.create("/d/f?parents", "v1").await;
    for (method, path, cause) in [
        ("DELETE", "/d?recursve=false", "?recursive"),
        ("DELETE", "/d?recursive=no", "true or false"),
        ("DELETE", "/d/f?version=1", "can only be purged"),
        ("PUT", "/d/f?append", "unknown option"),
        ("POST", "/d/f?apend", "?append"),
        ("POST", "/d/f?append&restore=1", "one of"),
        ("POST", "/d/f", "use PUT"),
        ("PATCH", "/d/f?recursive", "?dry_run"),
        ("MOVE", "/d/f?overwrite=false", "no options"),
    ] {
        let request = match method {
            "MOVE" => site.transfer(method, path, "/g"),
            _ => site.request(method, path),
        };
        request.body("{}").await.refused(400, cause);
    }
    assert_eq!(site.read("/d/f").await, "v1");
}

async fn a_folder_moves_with_all_below_it(site: Site) {
    let etag = site.create("/a/s/f?parents", "x").await;
    site.mkcol("/b").await;
    let reply = site.transfer("MOVE", "/a/", "/b/c%20d").await.expect(201);
    assert_eq!(reply.header("location"), site.href("/b/c%20d/"));
    for _each_replica in 0..2 {
        site.get("/a/s/f").await.expect(404);
    }
    assert_eq!(site.get("/b/c%20d/s/f").await.expect(200).header("etag"), etag);
    site.transfer("MOVE", "/b/c%20d/s/f", "/f").await.expect(201);
    assert_eq!(site.names("/?recursive").await, ["b", "c d", "s", "f"]);
}

async fn a_copy_is_independent_of_its_source(site: Site) {
    let content = random_bytes(1, 2_500_000);
    site.create("/a/s/f?parents", content.clone()).await;
    site.transfer("COPY", "/a", "/b").await.expect(201);
    for path in ["/a/s/f", "/b/s/f"] {
        site.request("POST", &format!("{path}?append")).body(path).await.expect(204);
    }
    assert!(site.read("/a/s/f").await == [&content[..], b"/a/s/f"].concat());
    site.delete("/a?purge").await.expect(204);
    assert!(site.read("/b/s/f").await == [&content[..], b"/b/s/f"].concat());
}

async fn a_shallow_copy_leaves_the_children(site: Site) {
    site.create("/a/f?parents", "x").await;
    site.transfer("COPY", "/a", "/b").header("Depth", 0).await.expect(201);
    assert_eq!(site.names("/?recursive").await, ["a", "f", "b"]);
}

async fn only_overwrite_f_protects_the_destination(site: Site) {
    site.create("/to", "old").await;
    for method in TRANSFERS {
        site.create("/from", method).await;
        let before = site.read("/to").await;
        let transfer = || site.transfer(method, "/from", "/to");
        transfer().header("Overwrite", "F").await.refused(412, "Overwrite");
        transfer().header("Overwrite", "false").await.refused(400, "T or F");
        transfer().header("Overwrite", "T").header("Overwrite", "F").await.expect(400);
        transfer().header("If-Match", "\"stale\"").await.expect(412);
        assert_eq!(site.read("/to").await, before);
        transfer().await.expect(204);
        assert_eq!(site.read("/to").await, method);
    }
}

async fn a_folder_replaces_a_folder_without_merging(site: Site) {
    site.create("/to/old?parents", "x").await;
    for method in TRANSFERS {
        site.create(&format!("/from/{method}?parents"), "x").await;
        site.transfer(method, "/from", "/to").header("Overwrite", "T").await.expect(204);
        assert_eq!(site.names("/to").await, [method]);
    }
}

async fn an_impossible_transfer_changes_nothing(site: Site) {
    site.create("/d/s/caf%C3%A9?parents", "x").await;
    let before = site.snapshot().await;
    for method in TRANSFERS {
        for (from, to, status) in [
            ("/d/s/caf%C3%A9", "/d/s/caf%C3%A9", 403),
            ("/d/s/caf%C3%A9", "/d//s/cafe%CC%81", 403),
            ("/d/", "/d/s/inside/", 403),
            ("/d/s/", "/d/", 403),
            ("/missing", "/d/s/caf%C3%A9", 404),
            ("/d", "/missing/d", 409),
            ("/d", "/a%2Fb", 400),
            ("/d", "/../d", 400),
            ("/d/s", "/e#f", 400),
            ("/d/s", "/e?f", 400),
        ] {
            site.transfer(method, from, to).await.refused(status, "");
        }
        let to = |destination| site.request(method, "/d").header("Destination", destination);
        to("relative").await.refused(400, "Destination");
        to("/-/d").await.refused(403, "Destination");
        site.request(method, "/d").await.refused(400, "Destination");
        site.transfer(method, "/d", "/e").header("Depth", 2).await.refused(400, "Depth");
    }
    assert_eq!(site.snapshot().await, before);
}

async fn only_the_path_of_a_destination_counts(site: Site) {
    site.create("/f", "x").await;
    for (name, origin) in
        [("a", "https://files.example"), ("b", "https://user@files.example:443"), ("c", "")]
    {
        let destination = format!("{origin}{}/{name}", site.href(""));
        site.request("COPY", "/f").header("Destination", destination).await.expect(201);
    }
    assert_eq!(site.names("/").await, ["a", "b", "c", "f"]);
}
