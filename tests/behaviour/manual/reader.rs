//! Runs a page's steps, with addresses and folders of its own in place of those that it shows.

use std::{collections::BTreeSet, fs, net::TcpListener};

use super::{
    REPOSITORY,
    page::{self, Action, Step},
    read,
};
use crate::harness::{Backend, Classic, Store, cassdav, scratch};

pub async fn follow(path: &str) {
    let folder = scratch("manual");
    fs::create_dir(&folder).unwrap();
    let mut steps = page::steps(path, &read(path));
    let (replacements, address) = replacements(&steps).await;
    for step in &mut steps {
        for (shown, ours) in &replacements {
            step.text = step.text.replace(shown, ours);
        }
        let stays_here =
            matches!(step.action, Action::CheckSyntax) || !step.text.contains(".example");
        assert!(stays_here, "{path}:{}: nothing stands in for this host", step.line);
    }
    fs::write(folder.join("script"), steps.iter().map(script).collect::<String>()).unwrap();

    // Both the time limit and this process's death end the shell gently, so that it unmounts.
    let shell = format!("{REPOSITORY}/tests/behaviour/manual/shell.sh");
    let wrapper = ["setpriv", "--pdeathsig", "TERM", "timeout", "240", "bash", &shell];
    let mut command = cassdav(&wrapper, &[REPOSITORY]);
    command.current_dir(&folder).env("CASSDAV_LISTEN", address);
    let ending = command.output().await.unwrap();
    assert!(ending.status.success(), "{path}:\n{}", String::from_utf8_lossy(&ending.stderr));

    for (before, step) in steps.iter().zip(steps.iter().skip(1)) {
        if let Action::Output = step.action {
            let printed = read(folder.join(format!("output-{}", before.line)));
            let fits = fits(printed.trim(), step.text.trim());
            assert!(fits, "{path}:{}: the commands printed:\n{printed}", step.line);
        }
    }
}

/// Pairs of what a page shows and what stands in for it, and the server's default address.
async fn replacements(steps: &[Step]) -> (Vec<(String, String)>, String) {
    let mut pairs = Vec::new();
    let words = steps.iter().flat_map(|step| step.text.split([' ', '\n', '=']));
    for shown in words.filter(|word| word.starts_with("cassandra://")).collect::<BTreeSet<_>>() {
        let url = Store::new(Backend::Cassandra).url;
        if shown.ends_with("/classic") {
            Classic::create(&url).await.file("/hello", b"hello").await;
        }
        pairs.push((shown.to_owned(), url));
    }

    // No other test listens on this address, so a port that is free now stays free.
    let ip = format!("127.{}.{}.{}", fastrand::u8(1..), fastrand::u8(..), fastrand::u8(50..250));
    let ports = [8080, 8081, 8443, 9090, 9870, 9000];
    let listeners = ports.map(|_| TcpListener::bind((&*ip, 0)).unwrap());
    let addresses = listeners.each_ref().map(|it| it.local_addr().unwrap().to_string());
    for (port, address) in ports.iter().zip(&addresses) {
        pairs.extend(["127.0.0.1", "0.0.0.0"].map(|ip| (format!("{ip}:{port}"), address.clone())));
    }
    let [address, _, provider, ..] = addresses;
    let others = [
        ("https://files.example", format!("http://{address}")),
        ("https://id.example", format!("http://{provider}")),
        ("https://minio.example", format!("http://{provider}")),
        ("davs://files.example", format!("dav://{address}")),
        ("/var/lib/cassdav", "store".into()),
        ("/mnt/files", "$mount_point".into()),
    ];
    pairs.extend(others.map(|(shown, ours)| (shown.to_owned(), ours)));
    (pairs, address)
}

fn script(Step { line, action, text }: &Step) -> String {
    let text = text.trim();
    let commands = match action {
        Action::Run => format!("{{\n{text}\n}} >\"$state/output-{line}\""),
        Action::Background => {
            let wait = if text.contains("cassdav serve") { "await_ready" } else { "" };
            format!("new_log\n{text} &>\"$log\" &\n{wait}")
        }
        Action::Output => String::new(),
        Action::Save(name) => format!("cat >{name} <<'END_OF_FILE'\n{text}\nEND_OF_FILE"),
        Action::CheckSyntax => format!("if false; then\n{text}\nfi"),
    };
    format!("page_line={line}\n{commands}\n")
}

/// In `shown`, `...` stands for any text.
fn fits(printed: &str, shown: &str) -> bool {
    let Some((start, rest)) = shown.split_once("...") else { return printed == shown };
    printed.strip_prefix(start).is_some_and(|tail| {
        (0..=tail.len()).filter_map(|at| tail.get(at..)).any(|tail| fits(tail, rest))
    })
}
