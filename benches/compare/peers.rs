//! Starts the other servers. Each has its defaults, but no access log and no limit to a body
//! or to a connection's requests.

use std::{fs, net::SocketAddr, os::unix::fs::chown, path::Path, process::Command};

use clap::ValueEnum;

use crate::{
    bucket::BUCKET,
    client::Connection,
    process::{Server, free_addresses, output, script},
    s3,
    signature::{Keys, REGION},
    work::Result,
};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, ValueEnum)]
pub enum Peer {
    Nginx,
    Apache,
    Dufs,
    Rclone,
    Seaweedfs,
    Minio,
    SeaweedfsS3,
    Garage,
}

impl Peer {
    pub fn name(self) -> &'static str {
        match self {
            Self::Nginx => "nginx",
            Self::Apache => "Apache",
            Self::Dufs => "dufs",
            Self::Rclone => "rclone",
            Self::Seaweedfs | Self::SeaweedfsS3 => "SeaweedFS",
            Self::Minio => "MinIO",
            Self::Garage => "Garage",
        }
    }

    /// Instead of WebDAV.
    pub fn speaks_s3(self) -> bool {
        matches!(self, Self::Minio | Self::SeaweedfsS3 | Self::Garage)
    }

    pub async fn start(self, parent: &Path) -> Result<Server> {
        let value = self.to_possible_value().ok_or("a peer has no name")?;
        let (name, keys) = (value.get_name(), s3_keys());
        let program = output(script("benches/compare/install").arg(name))?;
        let mut command = Command::new(&program);
        let (folder, [address, rpc, others @ ..]) = (parent.join(name), free_addresses::<8>()?);
        let (ip, port) = (address.ip().to_string(), address.port().to_string());
        fs::create_dir_all(folder.join("files"))?;
        let mut leftovers = Vec::new();
        match self {
            Self::Nginx => {
                fs::write(folder.join("nginx.conf"), nginx_settings(address))?;
                command.arg("-p").arg(&folder).args(["-c", "nginx.conf", "-e", "stderr"]);
            }
            Self::Apache => {
                fs::write(folder.join("apache.conf"), apache_settings(&folder, address)?)?;
                command.arg("-d").arg(&folder).args(["-f", "apache.conf", "-DFOREGROUND"]);
            }
            Self::Dufs => {
                command.args([
                    "files",
                    "--allow-all",
                    "--log-format=",
                    "--bind",
                    &ip,
                    "--port",
                    &port,
                ]);
            }
            Self::Rclone => {
                command.args(["serve", "webdav", "files", "--config=", "--cache-dir=cache"]);
                command.arg(format!("--addr={address}"));
            }
            Self::Minio => {
                command.args(["server", "files", "--address", &address.to_string()]);
                command.env("HOME", &folder).env("MINIO_ROOT_USER", &keys.access_key_id);
                command.env("MINIO_ROOT_PASSWORD", &keys.secret_access_key);
                // Its console would listen on every interface.
                let unwanted = ["MINIO_BROWSER", "MINIO_UPDATE", "MINIO_CALLHOME_ENABLE"];
                command.envs(unwanted.map(|name| (name, "off")));
            }
            Self::Garage => {
                fs::write(folder.join("garage.toml"), garage_settings(address, rpc))?;
                command.args(["-c", "garage.toml", "server"]).env("RUST_LOG", "warn");
            }
            Self::Seaweedfs | Self::SeaweedfsS3 => {
                command.args(["server", "-dir=files", "-filer"]);
                if self.speaks_s3() {
                    let grpc = rpc.port();
                    command.args(["-s3", "-s3.localSocket=s3-socket", "-s3.port.iceberg=0"]);
                    command.args([format!("-s3.port={port}"), format!("-s3.port.grpc={grpc}")]);
                    command.env("AWS_ACCESS_KEY_ID", &keys.access_key_id);
                    command.env("AWS_SECRET_ACCESS_KEY", &keys.secret_access_key);
                    leftovers.push(format!("/tmp/seaweedfs-s3-grpc-{grpc}.sock").into());
                } else {
                    command.args([
                        "-webdav",
                        "-webdav.cacheDir=.",
                        &format!("-webdav.port={port}"),
                    ]);
                }
                command.args([
                    "-master.telemetry=false",
                    "-master.peers=none",
                    "-filer.localSocket=socket",
                ]);
                command.args([format!("-ip={ip}"), format!("-ip.bind={ip}")]);
                for (part, ports) in ["master", "volume", "filer"].iter().zip(others.chunks(2)) {
                    let (http, grpc) = (ports[0].port(), ports[1].port());
                    command.args([
                        format!("-{part}.port={http}"),
                        format!("-{part}.port.grpc={grpc}"),
                    ]);
                    leftovers.push(format!("/tmp/seaweedfs-{part}-grpc-{grpc}.sock").into());
                }
            }
        }
        let mut server = Server::spawn(command, &folder, address)?;
        server.leftovers = leftovers;
        if self == Self::Garage {
            server.wait_for(async || Connection::open(rpc).await).await?;
            set_up_garage(&program, &folder, &keys)?;
        }
        if self.speaks_s3() {
            server.wait_for(async || s3::prepare(address, &keys).await).await?;
        } else {
            server.wait_for_webdav().await?;
        }
        if matches!(self, Self::Seaweedfs | Self::SeaweedfsS3) {
            // It pauses for 15 s after making its first volume, and fails PUTs until it has all seven.
            let prefix = if self.speaks_s3() { format!("{BUCKET}_") } else { "/".into() };
            let last_volume = folder.join(format!("files{prefix}7.dat"));
            server.wait_for(async || Ok(fs::metadata(&last_volume)?)).await?;
        }
        Ok(server)
    }
}

/// In the form that Garage demands.
pub fn s3_keys() -> Keys {
    Keys { access_key_id: format!("GK{}", "1".repeat(24)), secret_access_key: "2".repeat(64) }
}

fn garage_settings(address: SocketAddr, rpc: SocketAddr) -> String {
    let secret = "3".repeat(64);
    format!(
        "metadata_dir = 'meta'
        data_dir = 'files'
        replication_factor = 1
        rpc_bind_addr = '{rpc}'
        rpc_public_addr = '{rpc}'
        rpc_secret = '{secret}'
        [s3_api]
        s3_region = '{REGION}'
        api_bind_addr = '{address}'"
    )
}

/// Even a single node stores nothing until it has a role.
fn set_up_garage(program: &str, folder: &Path, keys: &Keys) -> Result {
    let garage = |words: &str| {
        let mut command = Command::new(program);
        command.current_dir(folder).env_clear().env("RUST_LOG", "warn");
        output(command.args(["-c", "garage.toml"]).args(words.split(' ')))
    };
    let Keys { access_key_id, secret_access_key } = keys;
    let node = garage("node id --quiet")?;
    let (node, _) = node.split_once('@').ok_or("Garage's node has no address")?;
    garage(&format!("layout assign --zone one --capacity 1T {node}"))?;
    garage("layout apply --version 1")?;
    garage(&format!("key import --yes {access_key_id} {secret_access_key}"))?;
    garage(&format!("key allow --create-bucket {access_key_id}")).map(drop)
}

/// rclone as a client, to which `:webdav:` is the server at `address`.
pub fn rclone_for(address: SocketAddr) -> Result<Command> {
    let mut command = Command::new(output(script("benches/compare/install").arg("rclone"))?);
    // It would otherwise rest for 10 ms after each request.
    command.args(["--config=", "--webdav-pacer-min-sleep=0"]);
    command.arg(format!("--webdav-url=http://{address}/"));
    Ok(command)
}

fn nginx_settings(address: SocketAddr) -> String {
    format!(
        "load_module /usr/lib/nginx/modules/ngx_http_dav_ext_module.so;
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
    )
}

/// It has more threads than by default, as it closes connections when a process has none free.
fn apache_settings(folder: &Path, address: SocketAddr) -> Result<String> {
    // Apache will not serve as root.
    const NOBODY: u32 = 65534;
    if rustix::process::geteuid().is_root() {
        for own in [folder, &folder.join("files")] {
            chown(own, Some(NOBODY), Some(NOBODY))?;
        }
    }
    let load = |name| format!("LoadModule {name}_module /usr/lib/apache2/modules/mod_{name}.so\n");
    let modules = ["mpm_event", "authz_core", "dav", "dav_fs"].map(load).concat();
    Ok(format!(
        "{modules}
        Listen {address}
        ServerName localhost
        User #{NOBODY}
        Group #{NOBODY}
        DefaultRuntimeDir .
        PidFile pid
        ErrorLog log
        StartServers 2
        ThreadsPerChild 64
        MaxRequestWorkers 128
        MaxKeepAliveRequests 0
        LimitRequestBody 0
        EnableSendfile On
        DavLockDB locks
        DocumentRoot files
        <Directory \"{}\">
            Dav On
        </Directory>\n",
        folder.join("files").display()
    ))
}
