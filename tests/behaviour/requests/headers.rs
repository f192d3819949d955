//! Headers, bodies and metadata that change what a write means.

use crate::{
    harness::{Case, Request, Site, random_bytes},
    tus::Tus,
};

pub fn cases() -> Vec<Case> {
    cases![
        a_header_that_is_not_honoured_stops_every_upload,
        headers_that_change_nothing_are_let_pass,
        a_request_is_not_widened,
        a_destination_on_another_host_is_refused,
        depth_one_takes_the_whole_folder,
        overwrite_f_and_conditions_protect_in_every_write,
        a_refused_write_makes_no_parents,
        files_of_a_dropped_folder_keep_their_paths,
        a_form_heeds_its_fields,
    ]
}

const TAIL: &str = "tail";

fn form(site: &Site, parts: &[(&str, &str)]) -> Request {
    let part = |(head, content): &(&str, &str)| {
        format!("--x\r\nContent-Disposition: form-data; {head}\r\n\r\n{content}\r\n")
    };
    let body = parts.iter().map(part).collect::<String>() + "--x--\r\n";
    let request = site.request("POST", "/?upload").body(body);
    request.header("Content-Type", "multipart/form-data; boundary=x")
}

const REPLACE: (&str, &str) = ("name=replace", "on");
const FILE: (&str, &str) = ("name=file; filename=f", TAIL);

async fn a_header_that_is_not_honoured_stops_every_upload(site: Site) {
    site.create("/f", "kept").await;
    let (before, hdfs, tus) = (site.snapshot().await, site.webhdfs(), Tus::of(&site));
    let url = tus.begin("/f", TAIL.len()).await;
    for (name, value) in [
        ("Content-Encoding", "gzip"),
        ("Content-Encoding", "aws-chunked"),
        ("Content-Transfer-Encoding", "base64"),
        ("Content-Range", "bytes 4-7/8"),
        ("Range", "bytes=4-7"),
        ("X-Update-Range", "append"),
        ("OC-Chunked", "1"),
        ("Upload-Offset", "4"),
        ("Upload-Complete", "?0"),
        ("Upload-Incomplete", "?1"),
        ("Upload-Concat", "final;/-/uploads/a /-/uploads/b"),
        ("X-HTTP-Method-Override", "DELETE"),
        ("X-HTTP-Method", "MOVE"),
        ("X-Method-Override", "GET"),
        ("X-Amz-Copy-Source", "/bucket/key"),
        ("Destination", "/g"),
        ("Expect", "200-ok"),
    ] {
        let first_part = tus.create("/f", TAIL.len()).body(TAIL);
        for request in [
            site.put("/f", TAIL),
            site.request("POST", "/f?append").body(TAIL),
            form(&site, &[REPLACE, FILE]),
            first_part.header("Content-Type", "application/offset+octet-stream"),
            tus.patch(&url, 0, TAIL),
            hdfs.put("/f?op=CREATE&overwrite=true&data=true", TAIL),
            hdfs.request("POST", "/f?op=APPEND&data=true").body(TAIL),
        ] {
            let reply = request.header(name, value).await;
            let names_it = reply.text().to_lowercase().contains(&name.to_lowercase());
            assert!((400..500).contains(&reply.status) && names_it, "{name}: {}", reply.text());
        }
    }
    for (name, value, status) in [
        ("Content-Type", "application/x-sabredav-partialupdate", 415),
        ("Content-Type", "multipart/form-data; boundary=x", 415),
        ("OC-Total-Length", "8", 400),
        ("Upload-Length", "8", 400),
        ("X-Expected-Entity-Length", "8", 400),
    ] {
        site.put("/f", TAIL).header(name, value).await.expect(status);
        let create = hdfs.put("/f?op=CREATE&overwrite=true&data=true", TAIL);
        assert!(matches!(create.header(name, value).await.status, 400 | 403), "{name}");
    }
    assert_eq!(tus.offset(&url).await, 0);
    assert_eq!(site.snapshot().await, before);
}

async fn headers_that_change_nothing_are_let_pass(site: Site) {
    site.create("/f", "").await;
    for (name, value) in [
        ("Content-Encoding", "identity"),
        ("Content-Transfer-Encoding", "binary"),
        ("X-HTTP-Method-Override", "PUT"),
        ("Upload-Complete", "?1"),
        ("Upload-Incomplete", "?0"),
        ("OC-Total-Length", "4"),
        ("X-Amz-Content-Sha256", "UNSIGNED-PAYLOAD"),
        ("Overwrite", "T"),
        ("Depth", "0"),
        ("Translate", "f"),
        ("Prefer", "return=minimal"),
    ] {
        site.put("/f", TAIL).header(name, value).await.expect(204);
    }
    let old = "<propertybehavior xmlns='DAV:'><keepalive>*</keepalive></propertybehavior>";
    site.transfer("COPY", "/f", "/g").body(old).await.expect(201);
}

async fn a_request_is_not_widened(site: Site) {
    site.create("/d/a?parents", "kept").await;
    let (before, hdfs) = (site.snapshot().await, site.webhdfs());
    site.delete("/d").body(r#"{"names": ["b"]}"#).await.refused(415, "no body");
    site.transfer("MOVE", "/d", "/e").body("name=b").await.refused(415, "no body");
    site.transfer("MOVE", "/d", "/e").header("Depth", 0).await.refused(400, "Depth");
    site.delete("/d/a").header("Range", "bytes=2-").await.refused(400, "Range");
    site.get("/d/a").header("X-HTTP-Method-Override", "DELETE").await.refused(400, "method");
    site.request("POST", "/d/a?append").header("Destination", "/b").await.refused(400, "MOVE");
    let two = site.delete("/d").header("Authorization", "Bearer a");
    two.header("Authorization", "Bearer b").await.refused(400, "several values");
    for (method, url) in [
        ("POST", "/d/a?op=APPEND&data=true&offset=1"),
        ("PUT", "/d/a?op=CREATE&data=true&overwrite=true&offset=1"),
        ("PUT", "/d/b?op=CREATE&data=true&owner=ada"),
        ("PUT", "/d?op=SETOWNER&owner=ada&recursive=true"),
        ("DELETE", "/d?op=DELETE&recursive=true&snapshotname=s"),
        ("GET", "/?op=LISTSTATUS&recursive=true"),
    ] {
        assert!(hdfs.request(method, url).await.expect(400).text().contains("does not apply"));
    }
    hdfs.put("/d/b?op=CREATE&data=true&createflag=OVERWRITE", "x").await.expect(404);
    assert_eq!(site.snapshot().await, before);
}

async fn a_destination_on_another_host_is_refused(site: Site) {
    let site = site.private(&["--allow-anonymous"]).await;
    site.create("/a", "new").await;
    site.create("/b", "kept").await;
    let send = |method, host: &str, more: (&str, &str), origin: &str| {
        let request = site.request(method, "/a").header("Host", host).header(more.0, more.1);
        request.header("Destination", format!("{origin}{}", site.href("/b")))
    };
    let none = ("Accept", "*/*");
    for (host, more) in [
        ("files.example", none),
        ("svc:8080", ("X-Forwarded-Host", "files.example")),
        ("10.0.0.1", ("Forwarded", "for=192.0.2.1;host=\"files.example:443\"")),
    ] {
        for method in ["MOVE", "COPY"] {
            for origin in ["https://other.example", "http://files.example@other.example:80"] {
                send(method, host, more, origin)
                    .await
                    .refused(502, "other.example")
                    .refused(502, "files.example");
            }
        }
    }
    send("MOVE", "files.example", none, "//other.example").await.refused(400, "Destination");
    assert_eq!(site.read("/b").await, "kept");
    for (host, more, origin) in [
        ("files.example:8080", none, "https://ada@FILES.example.:443"),
        ("xn--bcher-kva.example", none, "https://b%C3%BCcher.example"),
        ("files.example", none, ""),
        ("svc:8080", none, "https://files.example"),
        ("svc", ("X-Forwarded-Host", "svc"), "https://files.example"),
        ("[::1]:8080", none, "https://files.example"),
        ("svc.internal", ("X-Forwarded-Host", "files.example"), "https://files.example"),
    ] {
        send("COPY", host, more, origin).await.expect(204);
    }
}

async fn depth_one_takes_the_whole_folder(site: Site) {
    site.create("/a/s/f?parents", "x").await;
    site.transfer("COPY", "/a", "/b").header("Depth", 1).await.expect(201);
    site.transfer("MOVE", "/b", "/c").header("Depth", 1).await.expect(201);
    site.transfer("MOVE", "/c/s/f", "/c/s/g").header("Depth", 0).await.expect(201);
    assert_eq!(site.read("/c/s/g").await, "x");
}

async fn overwrite_f_and_conditions_protect_in_every_write(site: Site) {
    site.create("/f", "old").await;
    site.put("/f", "kept").await.expect(204);
    let (before, hdfs, tus) = (site.snapshot().await, site.webhdfs(), Tus::of(&site));
    let version = site.json("/f?versions").await["entries"][0]["version"].take();
    let restore = format!("/f?restore={}", version.as_str().unwrap());
    let url = tus.begin("/f", TAIL.len()).await;
    for (name, value) in [("Overwrite", "F"), ("If-None-Match", "*"), ("If-Match", "\"stale\"")] {
        for (status, request) in [
            (412, site.put("/f", TAIL)),
            (412, site.request("POST", &restore)),
            (412, tus.create("/f", 0)),
            (400, tus.patch(&url, 0, TAIL)),
            (if name == "Overwrite" { 409 } else { 412 }, form(&site, &[REPLACE, FILE])),
            (400, hdfs.put("/f?op=CREATE&overwrite=true&data=true", TAIL)),
            (400, hdfs.delete("/f?op=DELETE")),
        ] {
            request.header(name, value).await.expect(status);
        }
    }
    assert_eq!(site.snapshot().await, before);
    let url = tus.create("/g", TAIL.len()).header("Overwrite", "F").location().await;
    tus.patch(&url, 0, TAIL).header("Overwrite", "F").await.expect(204);
}

async fn a_refused_write_makes_no_parents(site: Site) {
    let (large, hdfs, tus) = (random_bytes(1, 3 << 20), site.webhdfs(), Tus::of(&site));
    let wrong = ("Content-MD5", "AAAAAAAAAAAAAAAAAAAAAA==");
    for content in [large.clone(), TAIL.into()] {
        let put = || site.put("/new/d/f?parents", content.clone());
        put().header(wrong.0, wrong.1).await.refused(400, "MD5");
        hdfs.put("/new/f?op=CREATE&data=true", content).header(wrong.0, wrong.1).await.expect(400);
    }
    for request in [site.put("/new/f?parents", TAIL), site.request("MKCOL", "/new/d?parents")] {
        request.header("If", "([\"stale\"])").await.expect(412);
    }
    let mut cut = site.begin_upload("PUT", "/new/f?parents", &["Content-Length: 9000000"]).await;
    cut.send(&large).await;
    let url = tus.post("/new/f", &[("parents", "")]).header("Upload-Length", 9).location().await;
    tus.patch(&url, 0, TAIL).await.expect(204);
    assert!(site.names("/").await.is_empty());

    site.create("/new/d/f?parents", large.clone()).await;
    site.request("POST", "/new/d/f?append").body(TAIL).await.expect(204);
    assert!(site.read("/new/d/f").await == [&large, TAIL.as_bytes()].concat());
}

async fn files_of_a_dropped_folder_keep_their_paths(site: Site) {
    let tus = Tus::of(&site);
    let post = |folder, relative: &str| {
        let metadata = [("name", "a.jpg"), ("filename", "a.jpg"), ("relativePath", relative)];
        tus.post(folder, &metadata).header("Upload-Length", relative.len())
    };
    for (relative, path) in [
        ("/trip/1/a.jpg", "/trip/1/a.jpg"),
        ("trip/2/a.jpg", "/trip/2/a.jpg"),
        ("trip/3/", "/trip/3/a.jpg"),
        ("null", "/a.jpg"),
    ] {
        tus.patch(&post("/", relative).location().await, 0, relative).await.expect(204);
        assert_eq!(site.read(path).await, relative);
    }
    post("/", "../a.jpg").await.refused(400, "..");
    post("/", "trip/4").await.refused(400, "relativePath");
    post("/photos", "/trip/1/a.jpg").await.refused(400, "ends in /");
    assert_eq!(site.names("/").await, ["a.jpg", "trip"]);
}

async fn a_form_heeds_its_fields(site: Site) {
    site.create("/f", "kept").await;
    form(&site, &[("name=replace", "false"), FILE]).await.refused(409, "taken");
    form(&site, &[REPLACE, ("name=dzchunkindex", "1"), FILE]).await.refused(400, "whole files");
    for (header, status) in
        [("Content-Transfer-Encoding: base64", 415), ("Content-MD5: AAAAAAAAAAAAAAAAAAAAAA==", 400)]
    {
        form(&site, &[REPLACE, (&format!("{}\r\n{header}", FILE.0), TAIL)]).await.expect(status);
    }
    assert_eq!(site.read("/f").await, "kept");
    let token = site.lock("/").await.token();
    form(&site, &[REPLACE, FILE]).await.expect(423);
    form(&site, &[REPLACE, FILE]).token(&token).await.expect(303);
}
