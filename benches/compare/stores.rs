//! Starts cassdav, and the store under it.

use std::{
    fmt, fs,
    net::SocketAddr,
    path::{Path, PathBuf},
    process::Command,
};

use base64::{Engine, engine::general_purpose::STANDARD};

use crate::{
    client::Connection,
    process::{Server, free_addresses, output, script},
    signature::Keys,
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

pub struct OtherPorts {
    pub webhdfs: SocketAddr,
    pub s3: SocketAddr,
}

/// Those of a new token of the administrator's.
pub async fn new_s3_keys(cassdav: &Server) -> Result<Keys> {
    let (mut connection, headers) = (
        Connection::open(cassdav.address).await?,
        as_administrator() + "Content-Type: application/json\r\n",
    );
    let token = connection.call("POST", "/-/me/tokens", &headers, r#"{"name": "S3"}"#).await?;
    let mut token: serde_json::Value = serde_json::from_slice(&token)?;
    Ok(serde_json::from_value(token["s3"].take())?)
}

/// On a new, empty store.
pub async fn start_cassdav(
    program: &Path,
    folder: &Path,
    cassandra: Option<&Cassandra>,
) -> Result<(Server, OtherPorts)> {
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
) -> Result<(Server, OtherPorts)> {
    let [address, webhdfs, s3] = free_addresses()?;
    let mut command = Command::new(program.canonicalize()?);
    command.args(["serve", "--listen", &address.to_string(), "--store", store]);
    fs::create_dir_all(folder)?;
    fs::write(folder.join("users.toml"), r#"anonymous.grants = { "/" = "write" }"#)?;
    command.args(["--users", "users.toml", "--admin-password", PASSWORD]);
    // As variables, since an earlier build lacks the flags.
    command.env("CASSDAV_HOOK_ALLOW", "127.0.0.1").env("CASSDAV_S3_LISTEN", s3.to_string());
    // As for the peers.
    command.args(["--access-log", "false"]);
    command.args(["--webhdfs-listen", &webhdfs.to_string()]);
    let mut server = Server::spawn(command, folder, address)?;
    server.wait_for_webdav().await?;
    Ok((server, OtherPorts { webhdfs, s3 }))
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
