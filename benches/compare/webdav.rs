//! The work as WebDAV requests, the same for every server.

use std::{cell::Cell, net::SocketAddr};

use async_trait::async_trait;
use futures_util::future::try_join_all;
use tokio::sync::OnceCell;

use crate::{
    client::Connection,
    work::{
        Contender, PAGE_ENTRIES, Result, SMALL_BYTES, Sample, Sizes, Subject, Work, ZIPPED_FILES,
        check, file_name, timed, timed_requests,
    },
};

/// Properties that every server has, so that all answer alike.
const PROPFIND: &str = r#"<?xml version="1.0"?><propfind xmlns="DAV:"><prop><displayname/><getcontentlength/><getlastmodified/><resourcetype/></prop></propfind>"#;

/// `admin:benchmark`.
const SIGNED_IN: &str = "Authorization: Basic YWRtaW46YmVuY2htYXJr\r\n";

/// Copies and moves are too quick to be timed singly.
const REPEATS: u32 = 10;
const PAGE_REPEATS: u32 = 100;

pub struct WebDav {
    address: SocketAddr,
    /// The port that content goes through instead.
    webhdfs: Option<SocketAddr>,
    sizes: Sizes,
    folders_made: Cell<usize>,
    large_file: OnceCell<String>,
    working_set: OnceCell<String>,
    listed: OnceCell<String>,
    /// A folder of one page, and the huge one.
    paged: [OnceCell<String>; 2],
    zipped: OnceCell<String>,
}

impl WebDav {
    pub fn new(address: SocketAddr, sizes: Sizes) -> Self {
        let [large_file, working_set, listed, zipped] = [(); 4].map(|()| OnceCell::new());
        let (folders_made, paged) = Default::default();
        Self {
            address,
            webhdfs: None,
            sizes,
            folders_made,
            large_file,
            working_set,
            listed,
            paged,
            zipped,
        }
    }

    pub fn with_content_by_webhdfs(self, address: SocketAddr) -> Self {
        Self { webhdfs: Some(address), ..self }
    }

    async fn connect(&self) -> Result<Connection> {
        let mut connection = Connection::open(self.webhdfs.unwrap_or(self.address)).await?;
        connection.webhdfs = self.webhdfs.is_some();
        Ok(connection)
    }

    async fn connections(&self) -> Result<Vec<Connection>> {
        try_join_all((0..self.sizes.connections).map(|_| self.connect())).await
    }

    async fn new_folder(&self, parent: &str) -> Result<String> {
        let number = self.folders_made.replace(self.folders_made.get() + 1);
        // Two contenders share one server.
        let folder = format!("{parent}{}{number}/", if self.webhdfs.is_some() { "h" } else { "" });
        Connection::open(self.address).await?.call("MKCOL", &folder, "", "").await?;
        Ok(folder)
    }

    async fn put_small(&self, folder: &str, count: usize) -> Result<Sample> {
        let put = async |connection: &mut Connection, number| {
            connection.put(&format!("{folder}{}", file_name(number)), number, SMALL_BYTES).await
        };
        timed_requests(self.connections().await?, count, put).await
    }

    async fn get_small(
        &self,
        folder: &str,
        count: usize,
        headers: &'static str,
        pick: impl Fn(usize) -> usize,
    ) -> Result<Sample> {
        let get = async |connection: &mut Connection, request| {
            let number = pick(request);
            connection.get(&format!("{folder}{}", file_name(number)), number, SMALL_BYTES).await
        };
        let mut connections = self.connections().await?;
        connections.iter_mut().for_each(|connection| connection.get_headers = headers);
        timed_requests(connections, count, get).await
    }

    async fn filled_folder(&self, parent: &str, files: usize) -> Result<String> {
        let folder = self.new_folder(parent).await?;
        self.put_small(&folder, files).await?;
        Ok(folder)
    }

    async fn list(&self, folder: &str, files: usize) -> Result<Sample> {
        let (mut connection, mut answer) = (self.connect().await?, Vec::new());
        let headers = "Depth: 1\r\nContent-Type: application/xml\r\n";
        let sample = timed(async {
            answer = connection.call("PROPFIND", folder, headers, PROPFIND).await?;
            Ok(())
        })
        .await?;
        let answer = roxmltree::Document::parse(str::from_utf8(&answer)?)?;
        let texts = |tag| {
            let tagged = answer.descendants().filter(move |node| node.has_tag_name(("DAV:", tag)));
            tagged.filter_map(|node| node.text())
        };
        let names = texts("href").filter_map(|href| href.strip_prefix(folder));
        let mut names: Vec<_> = names.filter(|name| !name.is_empty()).collect();
        let mut expected: Vec<_> = (0..files).map(file_name).collect();
        names.sort();
        expected.sort();
        let sized = texts("getcontentlength").filter(|size| size.parse() == Ok(SMALL_BYTES));
        check(names == expected && sized.count() >= files, || {
            format!("{folder} is listed wrongly")
        })?;
        Ok(sample)
    }

    async fn first_page(&self, huge: bool) -> Result<Sample> {
        let files = if huge { self.sizes.huge_folder } else { PAGE_ENTRIES };
        let fill = || self.filled_folder("/", files);
        let folder = self.paged[usize::from(huge)].get_or_try_init(fill).await?;
        let (mut connection, mut page) = (self.connect().await?, Vec::new());
        let all = timed(async {
            for _ in 0..PAGE_REPEATS {
                page = connection.call("GET", folder, "Accept: text/html\r\n", "").await?;
            }
            Ok(())
        })
        .await?;
        let rows = str::from_utf8(&page)?.matches("<tr data-path=").count();
        check(rows == files.min(PAGE_ENTRIES), || format!("{folder}'s page has {rows} rows"))?;
        Ok(Sample { time: all.time / PAGE_REPEATS, p99: None })
    }

    fn file_bytes(&self, subject: Subject) -> usize {
        if subject == Subject::LargeFile { self.sizes.large_bytes() } else { SMALL_BYTES }
    }

    /// Makes the subject in a new folder, and gives its path.
    async fn make(&self, subject: Subject) -> Result<String> {
        let parent = self.new_folder("/").await?;
        match subject {
            Subject::Folder => return self.filled_folder(&parent, self.sizes.files).await,
            Subject::SmallFolder => return self.filled_folder(&parent, 1).await,
            Subject::SmallFile | Subject::LargeFile => {}
        }
        let path = parent + "file";
        self.connect().await?.put(&path, 0, self.file_bytes(subject)).await?;
        Ok(path)
    }

    async fn shared_large_file(&self) -> Result<&String> {
        self.large_file.get_or_try_init(|| self.make(Subject::LargeFile)).await
    }

    async fn zip(&self) -> Result<Sample> {
        let length = self.sizes.large_bytes() / ZIPPED_FILES;
        let fill = async || -> Result<_> {
            let folder = self.new_folder("/").await?;
            for name in (0..ZIPPED_FILES).map(file_name) {
                self.connect().await?.put(&format!("{folder}{name}"), 0, length).await?;
            }
            Ok(folder)
        };
        let folder = self.zipped.get_or_try_init(fill).await?;
        timed(self.connect().await?.get_zip(folder, ZIPPED_FILES, length)).await
    }

    async fn verify(&self, subject: Subject, path: &str) -> Result<Sample> {
        if subject == Subject::Folder {
            return self.list(path, self.sizes.files).await;
        }
        let mut connection = self.connect().await?;
        timed(connection.get(path, 0, self.file_bytes(subject))).await
    }

    /// Copies or moves the subject from folder to folder.
    async fn transfer(&self, method: &str, subject: Subject) -> Result<Sample> {
        let mut path = match (method, subject) {
            ("COPY", Subject::LargeFile) => self.shared_large_file().await?.clone(),
            _ => self.make(subject).await?,
        };
        let (mut connection, mut total) = (self.connect().await?, std::time::Duration::ZERO);
        for _ in 0..REPEATS {
            let name = if subject == Subject::Folder { "folder/" } else { "file" };
            let target = self.new_folder("/").await? + name;
            let headers = format!("Destination: http://localhost{target}\r\n");
            let call = async { connection.call(method, &path, &headers, "").await.map(drop) };
            total += timed(call).await?.time;
            path = target;
        }
        self.verify(subject, &path).await?;
        Ok(Sample { time: total / REPEATS, p99: None })
    }

    async fn delete(&self, subject: Subject) -> Result<Sample> {
        let path = self.make(subject).await?;
        let mut connection = self.connect().await?;
        let sample =
            timed(async { connection.call("DELETE", &path, "", "").await.map(drop) }).await?;
        let after = connection.call("PROPFIND", &path, "Depth: 0\r\n", "").await;
        let gone = after.is_err_and(|error| error.to_string().ends_with("answered 404"));
        check(gone, || format!("{path} outlived its DELETE"))?;
        Ok(sample)
    }
}

#[async_trait(?Send)]
impl Contender for WebDav {
    async fn run(&self, work: Work) -> Result<Sample> {
        let sizes = self.sizes;
        match work {
            Work::PutLarge | Work::TusLarge => {
                let (path, mut connection) =
                    (self.new_folder("/").await? + "file", self.connect().await?);
                let sample = match work {
                    Work::PutLarge => timed(connection.put(&path, 0, sizes.large_bytes())).await?,
                    _ => timed(connection.put_in_parts(&path, sizes.large_bytes())).await?,
                };
                self.verify(Subject::LargeFile, &path).await.and(Ok(sample))
            }
            Work::GetLarge => {
                self.verify(Subject::LargeFile, self.shared_large_file().await?).await
            }
            Work::ZipLarge => self.zip().await,
            Work::PutSmall => {
                let folder = self.new_folder("/").await?;
                let sample = self.put_small(&folder, sizes.files).await?;
                self.get_small(&folder, sizes.files, "", |number| number).await.and(Ok(sample))
            }
            Work::GetSmall | Work::GetSmallSignedIn => {
                let headers = if work == Work::GetSmall { "" } else { SIGNED_IN };
                let fill = || self.filled_folder("/", sizes.working_set);
                let folder = self.working_set.get_or_try_init(fill).await?;
                self.get_small(folder, sizes.gets, headers, |request| sizes.pick(request)).await
            }
            Work::List | Work::ListChanged => {
                let folder = self.listed.get_or_try_init(|| self.make(Subject::Folder)).await?;
                if work == Work::ListChanged {
                    self.put_small(folder, 1).await?;
                }
                self.list(folder, sizes.files).await
            }
            Work::FirstPage { huge } => self.first_page(huge).await,
            Work::Copy(subject) => self.transfer("COPY", subject).await,
            Work::Move(subject) => self.transfer("MOVE", subject).await,
            Work::Delete(subject) => self.delete(subject).await,
        }
    }
}
