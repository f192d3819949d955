//! The options in a URL, and the fields of a form.

use crate::{
    harness::{Case, Site},
    webdav::dav::set,
};

pub fn cases() -> Vec<Case> {
    cases![
        a_read_refuses_an_option_of_ours_that_does_not_apply,
        a_read_ignores_what_says_nothing,
        webdavs_writes_refuse_options,
        text_that_is_not_utf_8_names_nothing,
    ]
}

async fn a_read_refuses_an_option_of_ours_that_does_not_apply(site: Site) {
    site.create("/f", "x").await;
    let everywhere = [
        "/?deleted&sort=size",
        "/?stat&limit=1",
        "/?summary&after=ZA",
        "/?zip&limit=1",
        "/?zip&recursive=false",
        "/?find=f&recursive=false",
        "/?find=f&sort=size",
        "/?name=f",
        "/?since=1",
        "/f?versions&limit=1",
        "/f?versions&version=1",
        "/f?recursive",
        "/f?sort=name",
        "/f?restore=1",
        "/f?purge",
        "/f?thumbnail&version=1",
    ];
    for url in everywhere {
        site.get(url)
            .await
            .refused(400, url.rsplit(['?', '&']).next().unwrap().split('=').next().unwrap());
        site.get(url).header("Accept", "text/html").await.expect(400);
        site.request("HEAD", url).await.expect(400);
    }
    site.get("/?sort=size").await.refused(400, "?sort does not apply");
    site.propfind("/?deleted", "1").await.refused(400, "?deleted");
    site.at("").get("/-/changes?limit=1").await.refused(400, "?limit");
}

async fn a_read_ignores_what_says_nothing(site: Site) {
    site.create("/f", "x").await;
    for url in [
        "/f?_=1700000000&v=%FF",
        "/f?stat=false&recursive=0",
        "/?deleted&recursive=false&t",
        "/?zip&recursive",
        "/?find=f&recursive",
    ] {
        site.get(url).await.expect(200);
    }
    site.propfind("/?_=1", "1").await.expect(207);
}

async fn webdavs_writes_refuse_options(site: Site) {
    site.create("/f", "x").await;
    site.proppatch("/f?version=1", &set("<T:p/>")).await.refused(400, "no options");
    site.lock("/f?draft").await.refused(400, "no options");
    site.put("/f", "unlocked").await.expect(204);
}

async fn text_that_is_not_utf_8_names_nothing(site: Site) {
    site.create("/a%EF%BF%BDb", "another name").await;
    let before = site.snapshot().await;
    for (url, form) in
        [("/?mkdir", &b"name=c%FFd"[..]), ("/?mkdir", b"name=c\xffd"), ("/?zip", b"name=a%FFb")]
    {
        site.request("POST", url).body(form).await.refused(400, "UTF-8");
    }
    for url in ["/?zip&name=a%FFb", "/?find=%FF"] {
        site.get(url).await.refused(400, "UTF-8");
    }
    let part = |name: &[u8]| {
        [b"--x\r\nContent-Disposition: form-data; filename=", name, b"\r\n\r\nx\r\n"].concat()
    };
    let form = site
        .request("POST", "/?upload")
        .body([&part(b"c\xffd")[..], &part(b"e"), b"--x--"].concat());
    form.header("Content-Type", "multipart/form-data; boundary=x").await.refused(400, "name");
    assert_eq!(site.snapshot().await, before);
    site.get("/?zip&name=a%EF%BF%BDb").await.expect(200);
}
