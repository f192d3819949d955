//! Starts the programs under test, on loopback, and stops them when dropped.

use std::{
    fs::{self, File},
    net::{SocketAddr, TcpListener},
    path::{Path, PathBuf},
    process::{Child, Command, Stdio},
    time::Duration,
};

use rustix::process::{Pid, Signal, kill_process};
use tokio::time::sleep;

use crate::{
    client::Connection,
    work::{Result, check},
};

pub struct Server {
    child: Child,
    pub address: SocketAddr,
}

impl Server {
    /// Comes with the address of its WebHDFS port.
    pub async fn cassdav(folder: &Path, store: &str) -> Result<(Self, SocketAddr)> {
        let [address, webhdfs] = free_addresses()?;
        let mut command = Command::new(env!("CARGO_BIN_EXE_cassdav"));
        command.args(["serve", "--listen", &address.to_string(), "--store", store]).env_clear();
        fs::create_dir_all(folder)?;
        fs::write(folder.join("users.toml"), r#"anonymous.grants = { "/" = "write" }"#)?;
        command.args(["--users", "users.toml", "--admin-password", "benchmark"]);
        // As for nginx.
        command.args(["--access-log", "false"]);
        command.args(["--webhdfs-listen", &webhdfs.to_string()]);
        Ok((Self::start(command, folder, address).await?, webhdfs))
    }

    /// Set up as Debian ships it, but with no access log and no limit to a connection's requests.
    pub async fn nginx(folder: &Path) -> Result<Self> {
        const PROGRAM: &str = "/usr/sbin/nginx";
        const MODULE: &str = "/usr/lib/nginx/modules/ngx_http_dav_ext_module.so";
        let needs =
            [format!("{PROGRAM}=nginx-light"), format!("{MODULE}=libnginx-mod-http-dav-ext")];
        output(script("need").args(needs))?;
        let [address, _] = free_addresses()?;
        let settings = format!(
            "load_module {MODULE};
            daemon off; user root; worker_processes auto; pid pid;
            events {{ worker_connections 4096; }}
            http {{
                sendfile on; tcp_nopush on; access_log off;
                keepalive_requests 100000000; client_max_body_size 0;
                client_body_temp_path temp; proxy_temp_path temp; fastcgi_temp_path temp;
                uwsgi_temp_path temp; scgi_temp_path temp;
                server {{
                    listen {address} reuseport;
                    root files;
                    dav_methods PUT DELETE MKCOL COPY MOVE;
                    dav_ext_methods PROPFIND OPTIONS;
                }}
            }}"
        );
        fs::create_dir_all(folder.join("files"))?;
        fs::write(folder.join("nginx.conf"), settings)?;
        let mut command = Command::new(PROGRAM);
        command.arg("-p").arg(folder).args(["-c", "nginx.conf", "-e", "stderr"]);
        Self::start(command, folder, address).await
    }

    async fn start(mut command: Command, folder: &Path, address: SocketAddr) -> Result<Self> {
        fs::create_dir_all(folder)?;
        let log = File::create(folder.join("log"))?;
        let child = command.current_dir(folder).stdout(log.try_clone()?).stderr(log).spawn()?;
        let mut server = Self { child, address };
        for _ in 0..1200 {
            if server.child.try_wait()?.is_some() {
                break;
            }
            // A server may listen before it can serve.
            if let Ok(mut connection) = Connection::open(address).await
                && connection.call("PROPFIND", "/", "Depth: 0\r\n", "").await.is_ok()
            {
                return Ok(server);
            }
            sleep(Duration::from_millis(50)).await;
        }
        Err(format!("{command:?} did not start: {}", fs::read_to_string(folder.join("log"))?)
            .into())
    }

    pub fn pid(&self) -> u32 {
        self.child.id()
    }

    pub fn peak_memory_mib(&self) -> Result<u64> {
        let status = fs::read_to_string(format!("/proc/{}/status", self.pid()))?;
        let mut words = status.split_whitespace().skip_while(|word| *word != "VmHWM:");
        Ok(words.nth(1).ok_or("no peak memory in /proc")?.parse::<u64>()?.div_ceil(1024))
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        // Not a kill, which would leave nginx's workers behind.
        if let Ok(None) = self.child.try_wait() {
            let _ = kill_process(Pid::from_child(&self.child), Signal::TERM);
            let _ = self.child.wait();
        }
    }
}

pub struct Cassandra {
    folder: PathBuf,
    pub address: String,
}

impl Cassandra {
    pub fn start(folder: PathBuf) -> Result<Self> {
        let prefix = format!("127.{}.{}", fastrand::u8(1..), fastrand::u8(1..));
        let options = ["start", "--jvm", "benchmark", "--prefix", &prefix, "--dir"];
        let address = output(script("cassandra").args(options).arg(&folder))?;
        Ok(Self { folder, address })
    }

    pub fn pid(&self) -> Result<u32> {
        Ok(fs::read_to_string(self.folder.join("node1/pid"))?.trim().parse()?)
    }
}

impl Drop for Cassandra {
    fn drop(&mut self) {
        if let Err(error) = output(script("cassandra").args(["remove", "--dir"]).arg(&self.folder))
        {
            eprintln!("{error}");
        }
    }
}

/// Waits up to 5 s for what a run left behind, so that the next one does not pay for it.
pub async fn settle(folder: &Path, pids: &[u32]) -> Result {
    let ticks = || -> Result<u64> {
        let mut total = 0;
        for pid in pids {
            let stat = fs::read_to_string(format!("/proc/{pid}/stat"))?;
            // User and system time, in hundredths of a second.
            for field in stat.split(' ').skip(13).take(2) {
                total += field.parse::<u64>()?;
            }
        }
        Ok(total)
    };
    rustix::fs::syncfs(File::open(folder)?)?;
    for _ in 0..25 {
        let before = ticks()?;
        sleep(Duration::from_millis(200)).await;
        if ticks()? - before <= 2 {
            break;
        }
    }
    Ok(())
}

fn script(name: &str) -> Command {
    Command::new(Path::new(env!("CARGO_MANIFEST_DIR")).join("tests").join(name))
}

fn output(command: &mut Command) -> Result<String> {
    let output = command.stderr(Stdio::inherit()).output()?;
    check(output.status.success(), || format!("{command:?} failed"))?;
    Ok(String::from_utf8(output.stdout)?.trim().into())
}

fn free_addresses() -> Result<[SocketAddr; 2]> {
    let (one, other) = (TcpListener::bind("127.0.0.1:0")?, TcpListener::bind("127.0.0.1:0")?);
    Ok([one.local_addr()?, other.local_addr()?])
}
