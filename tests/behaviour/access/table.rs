//! Every route, verb and query option against every kind of caller.

use futures_util::{StreamExt, stream};
use serde_json::json;

use self::Need::{
    Add, Admin, Entry, History, Nothing, Person, Root, See, Share, User, View, Write,
};
use super::office::{Office, PASSWORD, basic};
use crate::{
    harness::{Case, Reply, Site, moment},
    tus::{Tus, metadata},
    webdav::dav::{document, lockinfo, set},
};

pub fn cases() -> Vec<Case> {
    let everywhere = cases![every_request_against_every_caller];
    everywhere.into_iter().chain(cases![Embedded: every_route_and_option_has_a_row]).collect()
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Need {
    Nothing,
    /// To be let in.
    Entry,
    /// To be let in as a user.
    User,
    /// The same, and not by a token.
    Person,
    /// To be let in by a token.
    Token,
    View,
    /// To view or to add: a folder for uploads has a page too.
    See,
    History,
    /// To be a user who may read.
    Share,
    Add,
    Write,
    Admin,
    /// To be the administrator of `/`.
    Root,
}

/// What it takes, the status if that is met, and the request: its line, its headers and its body,
/// parted by ` | `.
///
/// A URL below `/-/` is absolute. Any other is in a folder of the row's own, `{here}`, which holds
/// the file `f`, an earlier `{version}` of it, and the folder `d`. `{lock}` is a lock of the caller's
/// on `f`, and `{other's lock}` and `{other's link}` are the administrator's.
///
/// `{tus}` stands for the headers of that protocol, whose URLs follow the caller's prefix. `{to f}` is
/// metadata with that path, and `{upload}` and `{other's upload}` each lack their last byte.
pub(super) type Row = (Need, u16, &'static str);

const ROWS: &[Row] = &[
    (Entry, 200, "OPTIONS /f"),
    (View, 200, "GET /f"),
    (View, 304, "GET /f | If-None-Match: *"),
    (View, 412, "GET /f | If: ([\"other\"])"),
    (View, 404, "GET /missing"),
    (View, 200, "GET /"),
    (View, 200, "GET /?recursive&limit=1&after=ZA"),
    (View, 200, "GET /f?stat"),
    (View, 200, "GET /?summary"),
    (History, 200, "GET /?rules"),
    (View, 200, "GET /?find=f"),
    (View, 200, "GET /?zip"),
    (View, 200, "GET /?zip&name=f"),
    (View, 200, "POST /?zip | body: name=f"),
    (History, 200, "GET /f?versions"),
    (History, 200, "GET /f?versions&predecessors"),
    (History, 200, "GET /f?version={version}"),
    (History, 200, "GET /f?stat&version={version}"),
    (History, 200, "GET /?deleted"),
    (History, 200, "GET /?deleted&recursive&find=f"),
    (History, 200, "GET /f?at={now}"),
    (History, 200, "GET /?recursive&at={now}"),
    (History, 200, "POST /?zip&at={now} | body: name=f"),
    (History, 200, "GET /-/jobs/{job}"),
    (View, 207, "PROPFIND /f | Depth: 0"),
    (View, 207, "PROPFIND /f | Depth: infinity"),
    (History, 207, "REPORT / | body: {sync-collection}"),
    (History, 200, "GET /-/changes?path={here}&since=&wait=0"),
    (Add, 201, "PUT /new | body: x"),
    (Add, 201, "PUT /n/e/w?parents | body: x"),
    (Add, 201, "PUT /new?Content-Type=text/csv | body: x"),
    (Add, 201, "MKCOL /new"),
    (Add, 201, "MKCOL /n/e/w?parents"),
    (Add, 201, "LOCK /new | body: {lockinfo}"),
    (Write, 204, "PUT /f | body: x"),
    (Write, 412, "PUT /f | If-Match: \"other\" | body: x"),
    (Write, 204, "POST /f?append | body: x"),
    (Write, 204, "POST /f?restore={version}"),
    (Write, 200, "PATCH /f | body: {\"hidden\": true}"),
    (Write, 207, "PROPPATCH /f | body: {propertyupdate}"),
    (Write, 200, "LOCK /f | body: {lockinfo}"),
    (Write, 200, "LOCK /d | body: {lockinfo}"),
    (Write, 200, "LOCK /f | If: (<{lock}>)"),
    (Write, 204, "UNLOCK /f | Lock-Token: <{lock}>"),
    (Write, 204, "DELETE /f"),
    (Write, 204, "DELETE /d?recursive=false"),
    (Write, 201, "MOVE /f | Destination: {here}/new"),
    (Write, 201, "COPY /f | Destination: {here}/new"),
    (Write, 204, "COPY /f | Destination: {here}/d"),
    (Write, 201, "COPY /f?at={now} | Destination: {here}/new"),
    (Write, 201, "POST /f?restore={version} | Destination: {here}/new"),
    (Write, 202, "POST /?rewind={now}&dry_run"),
    (Admin, 204, "DELETE /f?purge"),
    (Admin, 204, "DELETE /f?purge&version={version}"),
    (Admin, 204, "DELETE /?deleted"),
    (
        Admin,
        200,
        "GET /-/audit?path={here}&user=a&op=move&since={now}&until={now}&order=newest&after=&limit=1",
    ),
    (Admin, 200, "GET /-/audit?path={here}&since={now}&format=csv"),
    (Admin, 200, "GET /-/audit?path={here}&since={now} | Accept: text/html"),
    (Root, 200, "GET /-/audit?since={now}"),
    (Root, 200, "GET /-/hooks"),
    (Root, 200, "GET /-/hooks | Accept: text/html"),
    (Root, 400, "POST /-/hooks | body: {\"path\": \"{here}\", \"url\": \"none\"}"),
    (Root, 404, "DELETE /-/hooks/{a new name}"),
    (Root, 404, "POST /-/hooks/{a new name}/test"),
    (Root, 201, "POST /-/backups"),
    (Root, 410, "GET /-/backups/{no backup}?after=root"),
    (Root, 410, "GET /-/backups/{no backup}?directory={root's id}&name=f"),
    (Root, 410, "POST /-/backups/{no backup}"),
    (Root, 204, "DELETE /-/backups/{no backup}"),
    (Admin, 200, "PATCH /f | body: {\"owner\": \"someone\"}"),
    (Admin, 200, "PATCH /d | body: {\"rules\": {\"quota_files\": 9}}"),
    (Admin, 200, "PATCH /d?dry_run | body: {\"rules\": {\"keep\": \"1d\"}}"),
    (Admin, 204, "UNLOCK /f | Lock-Token: <{other's lock}>"),
    (Nothing, 200, "GET /-/health"),
    (Nothing, 200, "GET /-/ready"),
    (Nothing, 200, "GET /-/version"),
    (Nothing, 200, "GET /-/openapi.yaml"),
    (Nothing, 204, "OPTIONS /-/uploads"),
    (Add, 201, "POST /-/uploads | {tus} | Upload-Length: 1 | {to new} | body: x"),
    (Write, 201, "POST /-/uploads | {tus} | Upload-Length: 1 | {to f} | body: x"),
    (Add, 204, "PATCH /-/uploads/{upload} | {tus} | body: x"),
    (Root, 200, "HEAD /-/uploads/{other's upload} | {tus}"),
    (Root, 204, "PATCH /-/uploads/{other's upload} | {tus} | body: x"),
    (Root, 204, "DELETE /-/uploads/{other's upload} | {tus}"),
    (Root, 204, "POST /-/uploads/{other's upload} | {tus} | X-HTTP-Method-Override: DELETE"),
    (Root, 200, "GET /-/metrics"),
    // The pages.
    (See, 200, "GET /?sort=-size&view=grid&hidden&added=1&page=1&show=f | Accept: text/html"),
    (See, 200, "GET /?page=all | Accept: text/html"),
    (View, 200, "GET /?find=f | Accept: text/html"),
    (See, 200, "GET /?space"),
    (View, 200, "GET /f?preview"),
    (View, 200, "GET /f?preview&charset=utf-8&source"),
    (View, 422, "GET /f?thumbnail"),
    (History, 200, "GET /f?versions | Accept: text/html"),
    (History, 200, "GET /?deleted | Accept: text/html"),
    (History, 200, "GET /?timeline"),
    (History, 200, "GET /?activity"),
    (History, 200, "GET /?at={now} | Accept: text/html"),
    (History, 200, "GET /f?preview&version={version}"),
    (Add, 303, "POST /?mkdir | body: name=new"),
    (Add, 303, "POST /?upload | Content-Type: multipart/form-data; boundary=x | body: {form}"),
    (Entry, 409, "POST /?mkdir&seen-user=nobody | body: name=new"),
    (Write, 412, "POST /f?restore={version}&seen-etag=other"),
    (Write, 303, "POST /f?restore={version} | Accept: text/html"),
    (User, 200, "GET /-/shares | Accept: text/html"),
    (Nothing, 200, "GET /-/assets/{release}/main.js"),
    (Nothing, 200, "GET /-/sign-in?next=/"),
    (Nothing, 303, "POST /-/sign-in | body: name=reader&password={password}"),
    (Nothing, 303, "POST /-/sign-out"),
    (User, 200, "GET /-/shares"),
    (User, 200, "GET /-/shares?path=/a"),
    (Share, 201, "POST /-/shares | body: {\"path\": \"{here}/f\"}"),
    (Share, 201, "POST /-/shares | body: {\"path\": \"{here}/f\", \"user\": \"deep\"}"),
    (Admin, 204, "DELETE /-/shares/{other's link}"),
    (User, 200, "GET /-/shares?user=root&received"),
    (User, 200, "GET /-/locks?path=/a&user=root"),
    (User, 200, "GET /-/locks | Accept: text/html"),
    // The accounts. Those of the file cannot be changed, which only an administrator learns.
    (Root, 200, "GET /-/users?find=r&after=a"),
    (Root, 200, "GET /-/users | Accept: text/html"),
    (Root, 200, "POST /-/users"),
    (Root, 200, "GET /-/users/{a user}"),
    (Root, 200, "GET /-/users/{a user} | Accept: text/html"),
    (Root, 201, "PUT /-/users/{a new name}"),
    (Root, 409, "PATCH /-/users/{a user}"),
    (Root, 409, "DELETE /-/users/{a user}"),
    (Root, 200, "GET /-/groups"),
    (Root, 200, "GET /-/groups | Accept: text/html"),
    (Root, 200, "GET /-/groups/{a group}"),
    (Root, 201, "PUT /-/groups/{a new name}"),
    (Root, 404, "PATCH /-/groups/{a new name}"),
    (Root, 409, "DELETE /-/groups/{a group}"),
    (Root, 303, "POST /-/forms/{add-user} | body: name={a new name}"),
    (User, 409, "POST /-/forms/{add-user}?seen-user=nobody"),
    (User, 200, "GET /-/me"),
    (User, 200, "GET /-/me | Accept: text/html"),
    (User, 200, "GET /-/mount"),
    (User, 400, "PUT /-/me/password"),
    (User, 200, "GET /-/me/tokens"),
    (User, 201, "POST /-/me/tokens | body: {\"name\": \"t\"}"),
    (User, 404, "DELETE /-/me/tokens/{a new name}"),
    (Person, 200, "GET /-/me/sessions"),
    (Person, 404, "DELETE /-/me/sessions/{a new name}"),
    (Nothing, 303, "GET /-/oidc/start?next=/"),
    (Nothing, 401, "GET /-/oidc/callback?code=c&state=s&error=e&iss=i"),
];

pub(super) const FILES: &str = "/{path}";
const LINK: &str = "/-/s/{secret}/{path}";
const PRIVATE: &str = "/-/private/{path}";
/// In `f`. No refusal may hold it.
const CONTENT: &str = "classified";
const FORM: &str = "--x\r\nContent-Disposition: form-data; filename=new\r\n\r\nx\r\n--x--";
const TUS: &str =
    "Tus-Resumable: 1.0.0 | Upload-Offset: 0 | Content-Type: application/offset+octet-stream";

pub(super) struct Caller {
    pub name: String,
    /// The template of the route by which it comes.
    pub route: &'static str,
    pub site: Site,
    /// The folder that `site` aims at.
    folder: &'static str,
    pub has: Vec<Need>,
    pub refusal: u16,
}

impl Caller {
    fn is_let_in(&self) -> bool {
        self.has.contains(&Entry) || self.name.starts_with("anonymous")
    }

    /// What its URLs have before a path.
    fn prefix(&self) -> String {
        let names = self.route.matches('/').count();
        self.site.href("").split('/').take(names).collect::<Vec<_>>().join("/")
    }
}

const READER: &[Need] = &[Entry, User, View, History, Share];
const WRITER: &[Need] = &[Entry, User, View, History, Share, Add, Write];

/// The callers whom no users file lists, each with what it may do in `/a` and how it is refused.
async fn of_the_store(office: &Office) -> Vec<(&'static str, Site, &'static [Need], u16)> {
    let Office { root, provider, servers, .. } = office;
    // Offices take turns at a store.
    let [member, guest, leaver, group] = [(); 4].map(|()| fastrand::u64(..).to_string());
    for (name, groups) in [(&member, ["staff"]), (&guest, [&group]), (&leaver, ["staff"])] {
        let members = json!({"password": PASSWORD, "groups": groups});
        root.submit("PUT", &format!("/-/users/{name}"), members).await.expect(201);
    }
    let [member, guest, left] = [&member, &guest, &leaver].map(|name| office.user(name));
    let narrowed = member.app_token(json!({"grants": {root.href("/a"): "read"}})).await.1;
    let of_leaver = left.app_token(json!({})).await.1;
    root.submit("PATCH", &format!("/-/users/{leaver}"), json!({"disabled": true}))
        .await
        .expect(204);
    member.share("/a", json!({"group": group, "access": "write"})).await;
    guest.comes_to(200, "/a/").await;
    of_leaver.comes_to(401, "/a/").await;
    provider.set("1", "outsider", &["staff"]);
    vec![
        ("member", member, WRITER, 403),
        ("narrowed token", narrowed, READER, 403),
        ("provider's token", provider.bearer(servers, "1"), WRITER, 403),
        ("provider's session", provider.sign_in(servers, "1").await, WRITER, 403),
        ("recipient", guest, &[Entry, User, View, History, Add, Write], 403),
        ("leaver's token", of_leaver, &[], 401),
    ]
}

pub(super) async fn callers(office: &Office) -> Vec<Caller> {
    const KEEPER: &[Need] = &[Entry, User, View, History, Share, Add, Write, Admin];
    let (anonymous, writer) = (&*office.servers, office.user("writer"));
    let mut callers = Vec::new();
    let mut add = |name: &str, route, site: Site, folder, has: &[Need], refusal| {
        let (name, mut has) = (format!("{name} at {}", site.href("")), has.to_vec());
        has.extend((has.contains(&View) || has.contains(&Add)).then_some(See));
        has.extend((has.contains(&User) && !name.contains("token")).then_some(Person));
        callers.push(Caller { name, route, site, folder, has, refusal });
    };
    let below = |site: &Site, path: &str| site.at(&site.href(path));

    for (name, site, has) in [
        ("keeper", office.user("keeper"), KEEPER),
        ("writer", writer.clone(), WRITER),
        ("token", anonymous.signed(&format!("Bearer {}", office.token)), WRITER),
        ("session", anonymous.with_cookie(&anonymous.session("writer", PASSWORD).await), WRITER),
        ("reader", office.user("reader"), READER),
        ("uploader", office.user("uploader"), &[Entry, User, Add]),
        ("stranger", office.user("stranger"), &[Entry, User]),
    ] {
        add(name, FILES, below(&site, "/a"), "/a", has, 403);
        add(name, FILES, below(&site, "/ab"), "/ab", &[Entry, User], 403);
    }
    for (name, site, has, refusal) in of_the_store(office).await {
        add(name, FILES, below(&site, "/a"), "/a", has, refusal);
    }
    add("root", FILES, below(&office.root, "/ab"), "/ab", &[KEEPER, &[Root]].concat(), 403);
    add("stranger", FILES, below(&office.user("stranger"), "/public"), "/public", READER, 403);
    add("anonymous", FILES, below(anonymous, "/a"), "/a", &[], 401);
    add("anonymous", FILES, below(anonymous, "/public"), "/public", &[Entry, View, History], 401);
    add("bad token", FILES, below(&anonymous.signed("Bearer x"), "/public"), "/public", &[], 401);

    let private = |site: &Site, path| site.at(&format!("/-/private{}", site.href(path)));
    add("writer", PRIVATE, private(&writer, "/a"), "/a", WRITER, 403);
    add("writer", PRIVATE, private(&writer, "/ab"), "/ab", &[Entry], 403);
    add("anonymous", PRIVATE, private(anonymous, "/public"), "/public", &[], 401);

    let read = writer.link("/a", json!({})).await.site;
    let upload = writer.link("/a", json!({ "access": "upload" })).await.site;
    let locked = writer.link("/a", json!({ "password": PASSWORD })).await.site;
    let revoked = writer.link("/a", json!({})).await;
    writer.revoke(&revoked).await.expect(204);
    add("read link", LINK, read.clone(), "/a", &[Entry, View], 403);
    add("root by a link", LINK, read.signed(&basic("root", PASSWORD)), "/a", &[Entry, View], 403);
    add("upload link", LINK, upload.clone(), "/a", &[Entry, Add], 403);
    add("its password", LINK, locked.signed(&basic("", PASSWORD)), "/a", &[Entry, View], 403);
    let unlocked = locked.with_cookie(&locked.session("", PASSWORD).await);
    add("its session", LINK, unlocked, "/a", &[Entry, View], 403);
    add("no password", LINK, locked, "/a", &[], 401);
    add("revoked link", LINK, revoked.site, "/a", &[], 404);

    let own = below(&writer, "/a");
    for (route, site, up) in [
        (FILES, &own, "/../ab"),
        (FILES, &own, "/%2e%2E/ab"),
        (FILES, &own, "/..%2Fab"),
        (LINK, &read, "/.%2e/ab"),
        (LINK, &upload, "//./../ab"),
    ] {
        add("climber", route, below(site, up), "/ab", &[], 400);
    }
    callers
}

/// Each row, and HEAD for each GET that the server also answers so.
fn requests() -> impl Iterator<Item = (Need, u16, String)> {
    ROWS.iter().flat_map(|&(need, status, request)| {
        let head = request.strip_prefix("GET").map(|rest| format!("HEAD{rest}"));
        let head = head.filter(|head| route_of(head).is_some());
        [Some(request.to_owned()), head].into_iter().flatten().map(move |it| (need, status, it))
    })
}

/// The route's place in `cassdav::ROUTES`, and the options that the request gives.
fn route_of(request: &str) -> Option<(usize, Vec<&str>)> {
    let (method, url) = request.split(" | ").next()?.split_once(' ')?;
    let (path, query) = url.split_once('?').unwrap_or((url, ""));
    let fits = |template: &str| match path.starts_with("/-/") {
        true => template.split('{').next() == path.split('{').next(),
        false => template == FILES,
    };
    let index = cassdav::ROUTES.iter().position(|it| it.method == method && fits(it.path))?;
    Some((index, query.split('&').filter_map(|option| option.split('=').next()).collect()))
}

async fn every_route_and_option_has_a_row(site: Site) {
    let callers = callers(&Office::open(&site).await).await;
    let requests: Vec<_> = requests().map(|(_, _, request)| request).collect();
    let used: Vec<_> = requests.iter().map(|it| route_of(it).expect(it)).collect();
    for (index, route) in cassdav::ROUTES.iter().enumerate() {
        let name = format!("{} {}", route.method, route.path);
        if route.method == "*" {
            assert!(callers.iter().any(|it| it.route == route.path), "no caller comes by {name}");
            continue;
        }
        let rows: Vec<_> = used.iter().filter(|(used, _)| *used == index).collect();
        assert!(!rows.is_empty(), "{name} has no row");
        for option in route.options {
            let given = rows.iter().any(|(_, options)| options.contains(option));
            assert!(given, "{name}?{option} has no row");
        }
    }
}

async fn every_request_against_every_caller(site: Site) {
    let office = Office::open(&site).await;
    play_all(&office.root, &callers(&office).await, requests().collect()).await;
}

pub(super) async fn play_all(root: &Site, callers: &[Caller], requests: Vec<(Need, u16, String)>) {
    let requests = requests.into_iter();
    let rows = requests.enumerate().map(|(number, (need, status, request))| async move {
        let own_route = request.contains(" /-/");
        // Those who change nothing can share a scene.
        let mut shared = Vec::new();
        for folder in ["/a", "/ab", "/public"] {
            let scene = Scene::set(root, folder, format!("/{number}"), &request).await;
            shared.push((scene.state().await, scene));
        }
        for (index, caller) in callers.iter().enumerate() {
            let served = caller.route == FILES || request.contains(" /-/uploads");
            if own_route && (!served || caller.refusal == 400) {
                continue;
            }
            let allowed = need == Nothing || caller.has.contains(&need);
            let reply = if allowed && matches!(need, Add | Write | Admin | Root) {
                let name = format!("/{number}-{index}");
                Scene::set(root, caller.folder, name, &request).await.play(caller, &request).await
            } else {
                let (_, scene) = shared.iter().find(|(_, it)| it.folder == caller.folder).unwrap();
                scene.play(caller, &request).await
            };
            let expected = match caller.refusal {
                _ if allowed => status,
                // Nobody is told of a link that they cannot revoke.
                403 if request.contains("{other's link}") => 404,
                // Nor of a job in a folder that they cannot read.
                _ if request.contains("{job}") && caller.is_let_in() => 404,
                // Nor of an upload that is not theirs.
                403 if request.contains("upload}") => 404,
                refusal => refusal,
            };
            let told = format!("{request} by {}: {}", caller.name, reply.text());
            assert_eq!(reply.status, expected, "{told}");
            assert_eq!(reply.headers.contains_key("www-authenticate"), expected == 401, "{told}");
            assert!(allowed || !reply.text().contains(CONTENT), "{told}");
            assert!(caller.route != LINK || !reply.text().contains(&root.href("")), "{told}");
        }
        for (before, scene) in shared {
            assert_eq!(scene.state().await, before, "a refused {request} changed something");
        }
    });
    stream::iter(rows.collect::<Vec<_>>()).buffer_unordered(16).collect::<()>().await;
}

async fn upload_id(tus: Tus) -> String {
    tus.begin("/new", 1).await.split_off(tus.endpoint.len() + 1)
}

/// A row's folder.
struct Scene {
    folder: &'static str,
    name: String,
    /// There, as the administrator.
    root: Site,
    values: Vec<(&'static str, String)>,
}

impl Scene {
    async fn set(root: &Site, folder: &'static str, name: String, request: &str) -> Self {
        let root = root.at(&root.href(&format!("{folder}{name}")));
        root.request("MKCOL", "/d?parents").await.expect(201);
        root.create("/f", CONTENT).await;
        let sync = "<D:sync-token/><D:sync-level>1</D:sync-level><D:prop/>";
        let mut values = vec![
            ("{sync-collection}", document("sync-collection", sync)),
            ("{tus}", TUS.to_owned()),
            ("{form}", FORM.into()),
            ("{password}", PASSWORD.into()),
            ("{release}", "any".into()),
            ("{a user}", "reader".into()),
            ("{a group}", "choir".into()),
            ("{a new name}", fastrand::u64(..).to_string()),
            ("{add-user}", "add-user".into()),
            ("{no backup}", "0".into()),
            ("{root's id}", uuid::Uuid::from_u128(2).to_string()),
            ("{lockinfo}", lockinfo("exclusive", "")),
            ("{propertyupdate}", document("propertyupdate", &set("<mark xmlns='urn:x'/>"))),
        ];
        values.push(("{path of here}", root.href("")));
        if request.contains("{version}") {
            root.put("/f", CONTENT).await.expect(204);
            let versions = root.json("/f?versions").await;
            values.push(("{version}", versions["entries"][0]["version"].as_str().unwrap().into()));
        }
        if request.contains("{now}") {
            values.push(("{now}", moment().await));
        }
        if request.contains("{job}") {
            let job = root.rewind("/", &format!("{}&dry_run", moment().await)).await;
            values.push(("{job}", job["id"].as_str().unwrap().into()));
        }
        if request.contains("{other's lock}") {
            values.push(("{other's lock}", root.lock("/f").await.token()));
        }
        if request.contains("{other's link}") {
            values.push(("{other's link}", root.link("/f", json!({})).await.id));
        }
        if request.contains("upload}") {
            let id = upload_id(Tus::of(&root)).await;
            values.extend([("{other's upload}", id.clone()), ("{upload}", id)]);
        }
        Self { folder, name, root, values }
    }

    /// The entries, and how many locks and properties they have.
    async fn state(&self) -> (String, usize) {
        let properties = self.root.propfind("/", "infinity").await.expect(207).text();
        (self.root.snapshot().await.to_string(), properties.matches('<').count())
    }

    /// Over a bare connection, since a client would tidy the URL.
    async fn play(&self, caller: &Caller, request: &str) -> Reply {
        let mut site = caller.site.at(&caller.site.href(&self.name));
        let mut request = request.replace("{here}", &site.href(""));
        if request.starts_with("POST /-/sign-") && caller.name.contains("session ") {
            // It ends the session that it comes with, and the other rows need theirs.
            site = site.with_cookie(&site.with_cookie("").session("writer", PASSWORD).await);
        }
        if request.contains("{lock}") {
            let token = match caller.has.contains(&Write) {
                true => site.lock("/f").await.token(),
                false => format!("urn:uuid:{}", uuid::Uuid::max()),
            };
            request = request.replace("{lock}", &token);
        }
        let prefix = caller.prefix();
        if request.contains("{upload}") && caller.has.contains(&Add) {
            request = request.replace("{upload}", &upload_id(Tus::below(&prefix, &site)).await);
        }
        for name in ["f", "new"] {
            let path = site.href(&format!("/{name}")).split_off(prefix.len());
            let header = format!("Upload-Metadata: {}", metadata(&[("path", &path)]));
            request = request.replace(&format!("{{to {name}}}"), &header);
        }
        let request = self.values.iter().fold(request, |text, (key, it)| text.replace(key, it));
        let (head, body) = request.split_once(" | body: ").unwrap_or((&request, ""));
        let mut lines = head.split(" | ");
        let (method, url) = lines.next().unwrap().split_once(' ').unwrap();
        if url.starts_with("/-/") {
            site = site.at(&prefix);
        }
        let length = format!("Content-Length: {}", body.len());
        let headers: Vec<_> = lines.chain([&*length, "Connection: close"]).collect();
        let mut wire = site.begin(method, url, &headers).await;
        wire.send(body).await;
        let mut reply = wire.reply_head().await;
        reply.body = wire.rest().await.into();
        reply
    }
}
