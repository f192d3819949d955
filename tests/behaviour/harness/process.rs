//! One run of the binary.

use std::{
    fs::{self, File},
    net::SocketAddr,
    path::PathBuf,
    process::{ExitStatus, Stdio},
};

use parking_lot::Mutex;
use rustix::process::{Pid, Signal, kill_process};
use serde_json::Value;
use tokio::process::{Child, Command};

use super::{eventually, scratch};

static LOGS: Mutex<Vec<PathBuf>> = Mutex::new(Vec::new());

/// The binary with these arguments, run through `wrapper` if that is not empty. It logs JSON,
/// takes no setting from this process, and does not outlive it.
pub fn cassdav(wrapper: &[&str], arguments: &[&str]) -> Command {
    let other = std::env::var("CASSDAV_TEST_BINARY");
    let binary = other.as_deref().unwrap_or(env!("CARGO_BIN_EXE_cassdav"));
    let words = [wrapper, &[binary], arguments].concat();
    let mut command = Command::new(words[0]);
    command.args(&words[1..]).stdin(Stdio::null()).kill_on_drop(true);
    for (name, _) in std::env::vars_os() {
        if name.as_encoded_bytes().starts_with(b"CASSDAV_") {
            command.env_remove(name);
        }
    }
    command.env("CASSDAV_LOG_FORMAT", "json").env("CASSDAV_LISTEN", "127.0.0.1:0");
    #[cfg(target_os = "linux")]
    // SAFETY: the closure makes one system call, and neither allocates nor locks.
    unsafe {
        use rustix::process::set_parent_process_death_signal as at_parent_death;
        command.pre_exec(|| Ok(at_parent_death(Some(Signal::KILL))?));
    }
    command
}

/// Killed when dropped.
pub struct Process {
    child: Mutex<Child>,
    pub id: u32,
    log: PathBuf,
}

impl Process {
    pub fn spawn(mut command: Command) -> Self {
        let log = scratch("log");
        let child = command.stderr(File::create(&log).unwrap()).spawn().unwrap();
        LOGS.lock().push(log.clone());
        Self { id: child.id().unwrap(), child: Mutex::new(child), log }
    }

    pub fn log(&self) -> String {
        fs::read_to_string(&self.log).unwrap()
    }

    /// Waits for a line of the log whose message holds `text`.
    pub async fn logged(&self, text: &str) -> Value {
        eventually(text, || async {
            let ended = self.status();
            let log = self.log();
            let mut lines = log.lines().filter_map(|line| serde_json::from_str::<Value>(line).ok());
            let line =
                lines.find(|line| line["message"].as_str().is_some_and(|m| m.contains(text)));
            assert!(line.is_some() || ended.is_none(), "{ended:?} before {text:?}:\n{log}");
            line
        })
        .await
    }

    /// Waits until the server listens.
    pub async fn address(&self) -> SocketAddr {
        self.logged("listening").await["address"].as_str().unwrap().parse().unwrap()
    }

    pub async fn webhdfs_address(&self) -> SocketAddr {
        self.logged("serving WebHDFS").await["address"].as_str().unwrap().parse().unwrap()
    }

    pub async fn s3_address(&self) -> SocketAddr {
        self.logged("serving S3").await["address"].as_str().unwrap().parse().unwrap()
    }

    /// Waits until the server has opened its store.
    pub async fn ready(&self) -> SocketAddr {
        let opened = || async {
            assert!(self.status().is_none(), "the server ended:\n{}", self.log());
            self.log().contains(r#""message":"ready""#).then_some(())
        };
        eventually("the server to open its store", opened).await;
        self.address().await
    }

    /// The most resident memory that it has had.
    pub fn peak_mib(&self) -> u64 {
        self.status_field("VmHWM:").div_ceil(1024)
    }

    pub fn threads(&self) -> u64 {
        self.status_field("Threads:")
    }

    fn status_field(&self, name: &str) -> u64 {
        let status = fs::read_to_string(format!("/proc/{}/status", self.id)).unwrap();
        status.split_once(name).unwrap().1.split_whitespace().next().unwrap().parse().unwrap()
    }

    pub fn signal(&self, signal: Signal) {
        // Only asking for its status frees a process's id for another.
        if let Some(id) = self.child.lock().id() {
            kill_process(Pid::from_raw(id.cast_signed()).unwrap(), signal).unwrap();
        }
    }

    /// `None` while it runs.
    pub fn status(&self) -> Option<ExitStatus> {
        self.child.lock().try_wait().unwrap()
    }

    pub async fn exit(&self) -> ExitStatus {
        eventually("the process to end", || async { self.status() }).await
    }
}

pub(super) fn all_logs() -> String {
    LOGS.lock().iter().filter_map(|log| fs::read_to_string(log).ok()).collect()
}
