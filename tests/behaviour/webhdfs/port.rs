//! The port itself: bad input, redirects, credentials and the log.

use crate::{
    access::{Office, PASSWORD, basic},
    harness::{Case, Process, Site, Store, cassdav, eventually},
};

pub fn cases() -> Vec<Case> {
    cases![Embedded:
        bad_input_is_refused_in_hadoops_form,
        redirects_lead_back_through_a_proxy,
        only_credentials_name_a_user,
        without_users_it_stays_on_loopback,
    ]
}

async fn bad_input_is_refused_in_hadoops_form(site: Site) {
    let hdfs = site.webhdfs();
    site.create("/f", "old").await;
    let before = site.snapshot().await;
    for (method, url, cause) in [
        ("GET", "/f", r#""op""#),
        ("GET", "/f?op=DELETE", "takes DELETE"),
        ("GET", "/f?op=OPEN&op=LISTSTATUS", "several values"),
        ("GET", "/f?op=OPEN&offset=-1", "offset"),
        ("GET", "/f?op=OPEN&length=1e3", "length"),
        ("GET", "/f?op=OPEN&delegation=%0A", "delegation"),
        ("GET", "/f?op=CHECKACCESS&fsaction=all", "fsaction"),
        ("GET", "/?op=LISTSTATUS_BATCH&startafter=a/b", "startafter"),
        ("GET", "/a%2Fb?op=OPEN", "no name may"),
        ("PUT", "/f?op=CREATE&data=true&overwrite=yes", "overwrite"),
        ("PUT", "/f?op=CREATE&data=true&createflag=OVERWRITE,APPEND", "createflag"),
        ("PUT", "/new?op=MKDIRS&permission=888", "permission"),
        ("PUT", "/f?op=SETOWNER", "an owner"),
        ("PUT", "/f?op=SETOWNER&owner=a%0Ab", "control character"),
        ("PUT", "/f?op=SETTIMES&modificationtime=9223372036854775807", "modificationtime"),
        ("PUT", "/f?op=RENAME&destination=g", "starts with /"),
        ("PUT", "/f?op=RENAME&destination=/a/../g", "not a valid name"),
        ("PUT", "/f?op=RENAME&destination=/%FF", "UTF-8"),
        ("PUT", "/f?op=RENAME&destination=/-", "reserved"),
        ("DELETE", "/?op=DELETE&recursive=1", "recursive"),
    ] {
        hdfs.request(method, url).await.thrown(400, "IllegalArgumentException", cause);
    }
    let truncate = hdfs.request("POST", "/f?op=TRUNCATE&newlength=0");
    truncate.await.thrown(400, "UnsupportedOperationException", "TRUNCATE");
    let top = hdfs.at("");
    top.put("/webhdfs/v1/-?op=MKDIRS", "").await.thrown(
        400,
        "IllegalArgumentException",
        "reserved",
    );
    top.get("/webhdfs/v1x?op=LISTSTATUS").await.thrown(
        404,
        "FileNotFoundException",
        "/webhdfs/v1/",
    );

    let mut careless = hdfs.begin("DELETE", "/?op=DELETE&recursive=true#f", &[]).await;
    careless.reply().await.thrown(400, "IllegalArgumentException", "fragment");
    let by_a_page = hdfs.request("POST", "/f?op=APPEND&data=true").body("new");
    let by_a_page = by_a_page.header("Sec-Fetch-Site", "cross-site");
    by_a_page.await.thrown(403, "AccessControlException", "another origin");
    assert_eq!(site.snapshot().await, before);
}

async fn redirects_lead_back_through_a_proxy(site: Site) {
    let hdfs = site.webhdfs();
    let second_step = "/f?op=CREATE&user.name=a%26b&data=true";
    let first_step = || hdfs.put("/f?op=CREATE&user.name=a%26b", "");
    assert_eq!(first_step().await.expect(307).header("location"), hdfs.url(second_step));
    let proxied = first_step().header("X-Forwarded-Proto", "https");
    let proxied = proxied.header("X-Forwarded-Host", "files.example:8443, inner").await.expect(307);
    let outside = format!("https://files.example:8443{}", hdfs.href(second_step));
    assert_eq!(proxied.header("location"), outside);
    let malformed = first_step().header("X-Forwarded-Host", "a/b");
    malformed.await.thrown(400, "IllegalArgumentException", "X-Forwarded-Host");
}

async fn only_credentials_name_a_user(site: Site) {
    let office = Office::open(&site).await;
    let (hdfs, token) = (office.servers.webhdfs(), &office.token);
    let bearer = hdfs.signed(&format!("Bearer {token}"));
    let issued = bearer.json("/?op=GETDELEGATIONTOKEN").await;
    let wrapped = issued["Token"]["urlString"].as_str().unwrap();
    for (name, given) in [("bare", &**token), ("wrapped", wrapped)] {
        let url = format!("/a/{name}?op=CREATE&user.name=root&delegation={given}");
        hdfs.send("PUT", &url, "x").await.expect(201);
        assert_eq!(bearer.status(&format!("/a/{name}")).await["owner"], "writer");
    }
    let open = |query: &str| hdfs.get(&format!("/a/bare?op=OPEN&{query}"));
    open("user.name=writer").await.thrown(401, "SecurityException", "sign in");
    open("delegation=wrong").await.thrown(401, "SecurityException", "wrong");
    let root = hdfs.signed(&basic("root", PASSWORD));
    root.get("/a/bare?op=OPEN&doas=reader").await.thrown(403, "AccessControlException", "doas");
    office.root.mkcol("/a/x").await;
    let way_down = office.user("deep").webhdfs().json("/a?op=LISTSTATUS").await;
    let [only] = &way_down["FileStatuses"]["FileStatus"].as_array().unwrap()[..] else {
        panic!("{way_down}")
    };
    assert_eq!([&only["pathSuffix"], &only["owner"]], ["x", "nobody"]);

    office.rewrite(|users| users.replace("tokens = ", "# ")).await;
    open(&format!("delegation={wrapped}")).await.thrown(401, "SecurityException", "wrong");
    let logged = || async { office.logs().contains(r#""op":"CREATE""#).then_some(()) };
    eventually("the operation in the log", logged).await;
    assert!(!office.logs().contains(token) && !office.logs().contains(wrapped));
}

async fn without_users_it_stays_on_loopback(site: Site) {
    let rebound = site.webhdfs().get("/?op=LISTSTATUS").header("Host", "other.example");
    rebound.await.thrown(403, "AccessControlException", "--allow-host");

    let store = Store::new(site.store.backend);
    let flags = ["serve", "--store", &store.url, "--webhdfs-listen", "0.0.0.0:0"];
    let server = Process::spawn(cassdav(&[], &flags));
    assert_eq!(server.exit().await.code(), Some(1));
    assert!(server.log().contains("--allow-anonymous"), "{}", server.log());
}
