//! `cassdav users` and `cassdav groups`.

use std::{fs, process::Stdio};

use serde_json::{Value, json};
use tokio::io::AsyncWriteExt;

use super::Company;
use crate::{
    access::{PASSWORD, basic},
    harness::{Case, Site, cassdav, scratch},
};

pub fn cases() -> Vec<Case> {
    cases![Embedded: the_commands_manage_a_server]
}

async fn the_commands_manage_a_server(site: Site) {
    let company = Company::found(&site, &["--base-path", "/dav"]).await;
    let run = async |line: &str, input: &str| {
        let line = line.replace("URL", &company.url("/"));
        let mut command = cassdav(&[], &line.split(' ').collect::<Vec<_>>());
        command.env("CASSDAV_CREDENTIALS", format!("admin:{PASSWORD}"));
        command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
        let mut child = command.spawn().unwrap();
        _ = child.stdin.take().unwrap().write_all(input.as_bytes()).await;
        let output = child.wait_with_output().await.unwrap();
        let text = |bytes| String::from_utf8(bytes).unwrap();
        if output.status.success() { Ok(text(output.stdout)) } else { Err(text(output.stderr)) }
    };
    run("groups set URL staff --grant /a=b=write --grant /c=read", "").await.unwrap();
    run("users add URL zoë --password --group staff --grant /z=write", "\u{feff}a secret\r\n")
        .await
        .unwrap();
    let zoe = company.signed(&basic("zoë", "a secret"));
    let grants = json!({"/a=b": "write", "/c": "read", "/z": "write", "/home/zoë": "write"});
    assert_eq!(zoe.json("/-/me").await["grants"], grants);
    assert!(run("users add URL zoë", "").await.unwrap_err().contains("exists already"));
    assert!(
        run("users set URL zoë --grant /z=own", "").await.unwrap_err().contains("read, upload")
    );
    run("users set URL zoë --grant=", "").await.unwrap();
    let shown: Value = serde_json::from_str(&run("users show URL zoë", "").await.unwrap()).unwrap();
    assert_eq!((&shown["grants"], &shown["groups"]), (&json!({}), &json!(["staff"])));

    let file = scratch("users");
    fs::write(&file, (0..1100).map(|it| format!("[users.u{it}]\r\n")).collect::<String>()).unwrap();
    assert!(
        run(&format!("users import URL {}", file.display()), "").await.unwrap().contains("1100")
    );
    assert_eq!(run("users list URL", "").await.unwrap().lines().count(), 1102);
    run("users disable URL zoë --hand-over-to u1", "").await.unwrap();
    zoe.get("/-/me").await.expect(401);
    assert_eq!(company.names("/home/u1/").await, ["zoë"]);
    run("users enable URL zoë", "").await.unwrap();
    run("groups delete URL staff", "").await.unwrap();
    assert_eq!(zoe.json("/-/me").await["groups"], json!([]));
    assert_eq!(run("groups list URL", "").await.unwrap(), "");
    run("users delete URL zoë", "").await.unwrap();
    assert!(run("users show URL zoë", "").await.unwrap_err().contains("no user"));
}
