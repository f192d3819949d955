//! Makes, reads and deletes folders of numbered files on one server.

use std::{net::SocketAddr, ops::Range};

use crate::{
    client::Connection,
    content::file_name,
    timing::{Sample, Until, timed_requests},
    work::{REQUESTS_PER_WRITE, Result, check},
};

/// Enough that a store which commits in batches fills a huge folder quickly.
pub const FILLING_CONNECTIONS: usize = 256;

#[derive(Clone, Copy)]
pub struct Site {
    pub address: SocketAddr,
    /// Another replica, which takes every second connection.
    pub twin: Option<SocketAddr>,
    /// The port that content goes through instead.
    pub webhdfs: Option<SocketAddr>,
    /// Sent with each GET of a file.
    pub get_headers: &'static str,
    pub connections: usize,
    pub file_bytes: usize,
}

impl Site {
    pub fn new(address: SocketAddr, connections: usize, file_bytes: usize) -> Self {
        Self { address, twin: None, webhdfs: None, get_headers: "", connections, file_bytes }
    }

    pub async fn connect(self) -> Result<Connection> {
        let mut connection = Connection::open(self.webhdfs.unwrap_or(self.address)).await?;
        connection.webhdfs = self.webhdfs.is_some();
        connection.get_headers = self.get_headers;
        Ok(connection)
    }

    /// One after another, so as not to overflow the server's backlog.
    pub async fn connect_all(self) -> Result<Vec<Connection>> {
        let mut connections = Vec::new();
        for number in 0..self.connections {
            let address = self.twin.filter(|_| number % 2 == 1).unwrap_or(self.address);
            connections.push(Self { address, ..self }.connect().await?);
        }
        Ok(connections)
    }

    /// A request without a body, on the main port.
    pub async fn call(self, method: &str, path: &str, headers: &str) -> Result<Vec<u8>> {
        Connection::open(self.address).await?.call(method, path, headers, "").await
    }

    pub async fn new_folder(self, parent: &str) -> Result<String> {
        let folder = format!("{parent}{:010x}/", fastrand::u64(..1 << 40));
        self.call("MKCOL", &folder, "").await.and(Ok(folder))
    }

    pub async fn put_file(
        self,
        connection: &mut Connection,
        folder: &str,
        number: usize,
    ) -> Result {
        connection.put(&format!("{folder}{}", file_name(number)), number, self.file_bytes).await
    }

    pub async fn get_file(
        self,
        connection: &mut Connection,
        folder: &str,
        number: usize,
    ) -> Result {
        connection.get(&format!("{folder}{}", file_name(number)), number, self.file_bytes).await
    }

    pub async fn fill(self, folder: &str, numbers: Range<usize>) -> Result<Sample> {
        let put = async |connection: &mut _, request| {
            self.put_file(connection, folder, numbers.start + request).await
        };
        timed_requests(self.connect_all().await?, Until::Count(numbers.len()), put).await
    }

    /// A new folder, in a parent of its own.
    pub async fn filled_folder(self, files: usize) -> Result<String> {
        let folder = self.new_folder(&self.new_folder("/").await?).await?;
        self.fill(&folder, 0..files).await.and(Ok(folder))
    }

    /// Times PUTs into each of the folders in turn, and then reads them back.
    pub async fn put_files(self, folders: &[String], until: Until) -> Result<Sample> {
        self.put_files_from(0, folders, until).await
    }

    pub async fn put_files_from(
        self,
        first: usize,
        folders: &[String],
        until: Until,
    ) -> Result<Sample> {
        let folder = |number: usize| &folders[number % folders.len()];
        let put = async |connection: &mut _, number| {
            self.put_file(connection, folder(number), first + number).await
        };
        let get = async |connection: &mut _, number| {
            self.get_file(connection, folder(number), first + number).await
        };
        let sample = timed_requests(self.connect_all().await?, until, put).await?;
        timed_requests(self.connect_all().await?, Until::Count(sample.count), get)
            .await
            .and(Ok(sample))
    }

    /// Picks at random from folders that have `files` each.
    pub async fn get_files(self, folders: &[String], files: usize, until: Until) -> Result<Sample> {
        let get = async |connection: &mut _, _| {
            let folder = &folders[fastrand::usize(..folders.len())];
            self.get_file(connection, folder, fastrand::usize(..files)).await
        };
        timed_requests(self.connect_all().await?, until, get).await
    }

    /// The same, but some requests replace their file.
    pub async fn mix(self, folders: &[String], files: usize, until: Until) -> Result<Sample> {
        let get_or_put = async |connection: &mut _, request: usize| {
            let (folder, number) =
                (&folders[fastrand::usize(..folders.len())], fastrand::usize(..files));
            if request.is_multiple_of(REQUESTS_PER_WRITE) {
                self.put_file(connection, folder, number).await
            } else {
                self.get_file(connection, folder, number).await
            }
        };
        timed_requests(self.connect_all().await?, until, get_or_put).await
    }

    pub async fn check_gone(self, path: &str) -> Result {
        let answer = self.call("PROPFIND", path, "Depth: 0\r\n").await;
        let gone = answer.is_err_and(|error| error.to_string().ends_with("answered 404"));
        check(gone, || format!("{path} is still there"))
    }

    /// Brings a deleted [`Self::filled_folder`] back from cassdav's history.
    pub async fn restore(self, folder: &str) -> Result {
        let (parent, _) = folder.trim_end_matches('/').rsplit_once('/').ok_or("no parent")?;
        let deleted = self.call("GET", &format!("{parent}/?deleted"), "").await?;
        let deleted: serde_json::Value = serde_json::from_slice(&deleted)?;
        let version = deleted["entries"][0]["version"].as_str().ok_or("no deleted version")?;
        self.call("POST", &format!("{folder}?restore={version}"), "").await.map(drop)
    }
}
