//! Starts cassdav, and the store under it.

use std::{
    fmt, fs,
    net::SocketAddr,
    path::{Path, PathBuf},
    process::Command,
};

use base64::{Engine, engine::general_purpose::STANDARD};

use crate::{
    process::{Server, free_addresses, output, script},
    work::Result,
};

/// The administrator's.
pub const PASSWORD: &str = "benchmark";

/// The header by which the administrator signs in.
pub fn as_administrator() -> String {
    format!("Authorization: Basic {}\r\n", STANDARD.encode(format!("admin:{PASSWORD}")))
}

#[derive(Clone, Copy, PartialEq, Eq, clap::ValueEnum)]
pub enum Store {
    Embedded,
    Cassandra,
}

impl fmt::Display for Store {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        out.write_str(if *self == Self::Embedded {
            "Embedded store"
        } else {
            "Cassandra, one node"
        })
    }
}

/// On a new, empty store. Comes with the address of its WebHDFS port.
pub async fn start_cassdav(
    program: &Path,
    folder: &Path,
    cassandra: Option<&Cassandra>,
) -> Result<(Server, SocketAddr)> {
    start_replica(program, folder, &new_store(cassandra)).await
}

pub fn new_store(cassandra: Option<&Cassandra>) -> String {
    cassandra.map_or("data".into(), |node| {
        format!("cassandra://{}/cassdav{}", node.address, fastrand::u32(..))
    })
}

pub async fn start_replica(
    program: &Path,
    folder: &Path,
    store: &str,
) -> Result<(Server, SocketAddr)> {
    let [address, webhdfs] = free_addresses()?;
    let mut command = Command::new(program.canonicalize()?);
    command.args(["serve", "--listen", &address.to_string(), "--store", store]);
    fs::create_dir_all(folder)?;
    fs::write(folder.join("users.toml"), r#"anonymous.grants = { "/" = "write" }"#)?;
    command.args(["--users", "users.toml", "--admin-password", PASSWORD]);
    // As a variable, since an earlier build lacks the flag.
    command.env("CASSDAV_HOOK_ALLOW", "127.0.0.1");
    // As for the peers.
    command.args(["--access-log", "false"]);
    command.args(["--webhdfs-listen", &webhdfs.to_string()]);
    Ok((Server::start(command, folder, address).await?, webhdfs))
}

pub struct Cassandra {
    folder: PathBuf,
    pub address: String,
}

impl Cassandra {
    pub fn start(folder: PathBuf) -> Result<Self> {
        let prefix = format!("127.{}.{}", fastrand::u8(1..), fastrand::u8(1..));
        let options = ["start", "--jvm", "benchmark", "--prefix", &prefix, "--dir"];
        let address = output(script("tests/cassandra").args(options).arg(&folder))?;
        Ok(Self { folder, address })
    }

    pub fn pid(&self) -> Result<u32> {
        Ok(fs::read_to_string(self.folder.join("node1/pid"))?.trim().parse()?)
    }
}

impl Drop for Cassandra {
    fn drop(&mut self) {
        if let Err(error) =
            output(script("tests/cassandra").args(["remove", "--dir"]).arg(&self.folder))
        {
            eprintln!("{error}");
        }
    }
}
