//! Runs a server on loopback, watches what it uses, and stops it when dropped.

use std::{
    fs::{self, File},
    net::{SocketAddr, TcpListener},
    os::unix::process::CommandExt,
    path::{Path, PathBuf},
    process::{Child, Command, Stdio},
    time::Duration,
};

use rustix::process::{Pid, Signal, kill_process_group};
use tokio::time::sleep;

use crate::{
    client::Connection,
    work::{Result, check},
};

pub struct Server {
    child: Child,
    log_path: PathBuf,
    pub address: SocketAddr,
    /// What it makes outside its folder.
    pub leftovers: Vec<PathBuf>,
}

impl Server {
    /// It may not be ready yet.
    pub fn spawn(mut command: Command, folder: &Path, address: SocketAddr) -> Result<Self> {
        let log_path = folder.join("log");
        let log = File::create(&log_path)?;
        let given = command
            .get_envs()
            .filter_map(|(name, value)| Some((name.to_owned(), value?.to_owned())));
        let given = Vec::from_iter(given);
        command.env_clear().envs(given).current_dir(folder).process_group(0);
        let child = command.stdin(Stdio::null()).stdout(log.try_clone()?).stderr(log).spawn()?;
        Ok(Self { child, log_path, address, leftovers: Vec::new() })
    }

    /// A server may listen, and even list, before it can store.
    pub async fn wait_for_webdav(&mut self) -> Result {
        let address = self.address;
        self.wait_for(async || Connection::open(address).await?.put("/ready", 0, 1).await).await
    }

    pub async fn wait_for<T>(&mut self, success: impl AsyncFn() -> Result<T>) -> Result {
        for _ in 0..1200 {
            if self.child.try_wait()?.is_some() {
                break;
            }
            if success().await.is_ok() {
                return Ok(());
            }
            sleep(Duration::from_millis(50)).await;
        }
        eprintln!("{} says: {}", self.log_path.display(), fs::read_to_string(&self.log_path)?);
        Err("the server did not start".into())
    }

    /// Its own, and its workers'.
    pub fn pids(&self) -> Vec<u32> {
        let pid = self.child.id();
        let workers =
            fs::read_to_string(format!("/proc/{pid}/task/{pid}/children")).unwrap_or_default();
        workers.split_whitespace().flat_map(str::parse).chain([pid]).collect()
    }

    pub fn peak_memory_mib(&self) -> Result<u64> {
        let kib = |pid| -> Result<u64> {
            let status = fs::read_to_string(format!("/proc/{pid}/status"))?;
            let mut words = status.split_whitespace().skip_while(|word| *word != "VmHWM:");
            Ok(words.nth(1).ok_or("the server has ended")?.parse()?)
        };
        Ok(self.pids().into_iter().map(kib).sum::<Result<u64>>()?.div_ceil(1024))
    }

    /// Lowers the peak to what it uses now.
    pub fn reset_peak_memory(&self) -> Result {
        Ok(fs::write(format!("/proc/{}/clear_refs", self.child.id()), "5")?)
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        // Its data is not wanted, and SeaweedFS is slow to stop by itself.
        if let Ok(None) = self.child.try_wait() {
            let _ = kill_process_group(Pid::from_child(&self.child), Signal::KILL);
            let _ = self.child.wait();
        }
        for file in &self.leftovers {
            let _ = fs::remove_file(file);
        }
    }
}

/// Waits up to 3 s for what a run left behind, so that the next one does not pay for it.
pub async fn settle(folder: &Path, pids: &[u32]) -> Result {
    // User and system time, in hundredths of a second.
    let ticks_of = |pid| -> u64 {
        let stat = fs::read_to_string(format!("/proc/{pid}/stat")).unwrap_or_default();
        stat.split(' ').skip(13).take(2).flat_map(str::parse::<u64>).sum()
    };
    let ticks = || pids.iter().map(ticks_of).sum::<u64>();
    rustix::fs::syncfs(File::open(folder)?)?;
    for _ in 0..50 {
        let before = ticks();
        sleep(Duration::from_millis(60)).await;
        if ticks() <= before + 1 {
            break;
        }
    }
    Ok(())
}

/// One of this repository's scripts.
pub fn script(path: &str) -> Command {
    Command::new(Path::new(env!("CARGO_MANIFEST_DIR")).join(path))
}

pub fn output(command: &mut Command) -> Result<String> {
    let output = command.stderr(Stdio::inherit()).output()?;
    check(output.status.success(), || format!("{command:?} failed"))?;
    Ok(String::from_utf8(output.stdout)?.trim().into())
}

pub fn free_addresses<const N: usize>() -> Result<[SocketAddr; N]> {
    // All are held at once, so that they differ.
    let listeners = [(); N].map(|()| TcpListener::bind("127.0.0.1:0"));
    let mut addresses = [SocketAddr::from(([0; 4], 0)); N];
    for (address, listener) in addresses.iter_mut().zip(&listeners) {
        *address = listener.as_ref().map_err(ToString::to_string)?.local_addr()?;
    }
    Ok(addresses)
}
