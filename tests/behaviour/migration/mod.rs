//! Moving data in: `copy` and `import-classic`.

mod copy;
mod import;

use std::{fs, time::Duration};

use rustix::process::Signal;

use crate::harness::{Backend, Case, Process, Store, cassandra, cassdav, files_below, scratch};

pub fn cases() -> Vec<Case> {
    [copy::cases(), import::cases()].into_iter().flatten().collect()
}

/// How a command ended.
pub struct Ended {
    status: Option<i32>,
    /// Its output, and then its log.
    pub said: String,
}

impl Ended {
    #[track_caller]
    pub fn expect(self, status: i32, text: &str) -> Self {
        assert!(self.status == Some(status) && self.said.contains(text), "{}", self.said);
        self
    }

    /// A number in the summary.
    #[track_caller]
    pub fn count(&self, what: &str) -> u64 {
        let label = format!("{what}: ");
        let count = self.said.split([',', '\n']).find_map(|it| it.trim().strip_prefix(&label));
        count.expect(&self.said).parse().unwrap()
    }
}

pub async fn run(arguments: &[&str]) -> Ended {
    let output = cassdav(&[], arguments).output().await.unwrap();
    let said = String::from_utf8([output.stdout, output.stderr].concat()).unwrap();
    Ended { status: output.status.code(), said }
}

/// All that a command that succeeds draws and prints there.
pub async fn run_on_a_terminal(arguments: &[&str]) -> String {
    let terminal = ["sh", "-c", r#"exec script -qec "'$0' $*" /dev/null"#];
    let mut command = cassdav(&terminal, arguments);
    let output = command.env("TERM", "xterm").env_remove("NO_COLOR").output().await.unwrap();
    let said = String::from_utf8_lossy(&output.stdout).into_owned();
    assert!(output.status.success(), "{said}");
    said
}

/// Runs a command in short steps until `target` has some extents, and calls `meanwhile` while it
/// stands still there.
pub async fn run_with_pause(
    arguments: &[&str],
    target: &Store,
    extents: usize,
    meanwhile: impl AsyncFnOnce(&Process),
) -> Ended {
    let session = match target.backend {
        Backend::Cassandra => Some(cassandra().await),
        Backend::Embedded => None,
    };
    let count = async || match &session {
        Some(session) => {
            let cql = format!("SELECT DISTINCT extent_id, run FROM {}.chunks", keyspace(target));
            let found = session.query_unpaged(cql, ()).await;
            found.map_or(0, |found| found.into_rows_result().unwrap().rows_num())
        }
        None => {
            let folder = std::path::Path::new(&target.url).join("cassdav.extents");
            if folder.exists() { files_below(&folder).len() } else { 0 }
        }
    };
    let (mut command, printed) = (cassdav(&[], arguments), scratch("printed"));
    command.stdout(fs::File::create(&printed).unwrap());
    let process = Process::spawn(command);
    while count().await < extents {
        process.signal(Signal::CONT);
        tokio::time::sleep(Duration::from_millis(10)).await;
        process.signal(Signal::STOP);
        assert!(process.status().is_none(), "it ended too soon:\n{}", process.log());
    }
    meanwhile(&process).await;
    process.signal(Signal::CONT);
    let status = process.exit().await.code();
    Ended { status, said: fs::read_to_string(printed).unwrap() + &process.log() }
}

fn keyspace(store: &Store) -> &str {
    store.url.rsplit_once('/').unwrap().1
}
