//! The table's rows for the WebHDFS port: every operation against every kind of caller.

use std::collections::BTreeSet;

use super::{
    office::Office,
    table::{
        FILES,
        Need::{Add, Admin, Entry, Token, View, Write},
        Row, callers, play_all,
    },
};
use crate::harness::{Case, Site};

pub fn cases() -> Vec<Case> {
    let everywhere = cases![every_operation_against_every_caller];
    everywhere.into_iter().chain(cases![Embedded: every_operation_has_a_row]).collect()
}

const ROWS: &[Row] = &[
    (Entry, 200, "GET /f?op=GETHOMEDIRECTORY"),
    (Entry, 200, "GET /f?op=GETTRASHROOT"),
    (Entry, 200, "GET /f?op=GETSERVERDEFAULTS"),
    (Token, 200, "GET /f?op=GETDELEGATIONTOKEN"),
    (View, 200, "GET /f?op=GETFILESTATUS"),
    (View, 200, "GET /f?op=GETFILELINKSTATUS"),
    (View, 200, "GET /?op=LISTSTATUS"),
    (View, 200, "GET /?op=LISTSTATUS_BATCH&startAfter=d"),
    (View, 200, "GET /?op=GETCONTENTSUMMARY"),
    (View, 200, "GET /?op=GETQUOTAUSAGE"),
    (View, 200, "GET /f?op=OPEN&user.name=root"),
    (View, 200, "GET /f?op=OPEN&noredirect=true"),
    (View, 200, "GET /f?op=OPEN&offset=1&data=true"),
    (View, 200, "GET /f?op=GETFILEBLOCKLOCATIONS"),
    (View, 200, "GET /f?op=GETFILECHECKSUM"),
    (View, 200, "GET /f?op=CHECKACCESS&fsaction=r--"),
    (Add, 307, "PUT /new?op=CREATE"),
    (Add, 201, "PUT /n/e/w?op=CREATE&permission=664&data=true | body: x"),
    (Add, 200, "PUT /n/e/w?op=MKDIRS&permission=775"),
    (Write, 200, "GET /f?op=CHECKACCESS&fsaction=-w-"),
    (Write, 201, "PUT /f?op=CREATE&overwrite=true&data=true&user.name=root | body: x"),
    (Write, 307, "POST /f?op=APPEND"),
    (Write, 200, "POST /f?op=APPEND&data=true | body: x"),
    (Write, 200, "PUT /f?op=RENAME&destination={path of here}/d"),
    (Write, 200, "PUT /f?op=RENAME&destination={path of here}/new&renameoptions=OVERWRITE"),
    (Write, 200, "DELETE /f?op=DELETE"),
    (Write, 200, "PUT /f?op=SETTIMES&modificationtime=1"),
    (Write, 200, "PUT /f?op=SETPERMISSION&permission=664"),
    (Write, 200, "PUT /f?op=SETREPLICATION&replication=2"),
    (Write, 200, "PUT /f?op=SETOWNER&owner=root"),
    (Admin, 200, "PUT /f?op=SETOWNER&owner=someone"),
];

/// The server names its operations when it is asked for one that does not exist.
async fn every_operation_has_a_row(site: Site) {
    let refusal = site.webhdfs().get("/?op=NONE").await.expect(400).json();
    let message = refusal["RemoteException"]["message"].as_str().unwrap();
    let served: BTreeSet<_> = message.split_once("one of ").unwrap().1.split(", ").collect();
    let name = |(_, _, request): &Row| request.split_once("?op=")?.1.split(['&', ' ']).next();
    assert_eq!(served, ROWS.iter().filter_map(name).collect());
}

async fn every_operation_against_every_caller(site: Site) {
    let office = Office::open(&site).await;
    let mut callers = callers(&office).await;
    callers.retain(|caller| caller.route == FILES);
    for caller in &mut callers {
        caller.site = caller.site.webhdfs();
        caller.has.extend(
            ["token ", "narrowed token "]
                .iter()
                .any(|it| caller.name.starts_with(it))
                .then_some(Token),
        );
        // A cookie counts for nothing on this port.
        if caller.name.starts_with("session ") || caller.name.starts_with("provider's session") {
            (caller.has, caller.refusal) = (Vec::new(), 401);
        }
    }
    let requests = ROWS.iter().map(|&(need, status, request)| (need, status, request.to_owned()));
    play_all(&office.root, &callers, requests.collect()).await;
}
