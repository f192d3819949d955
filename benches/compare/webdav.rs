//! The work as WebDAV requests, the same for every server.

use std::{
    cell::{Cell, RefCell},
    collections::HashMap,
};

use async_trait::async_trait;
use tokio::sync::OnceCell;

use crate::{
    content::file_name,
    listing::{Listing, first_page},
    loads::Loads,
    site::{FILLING_CONNECTIONS, Site},
    stores::PASSWORD,
    timing::{Sample, Until, repeated, timed},
    work::{Case, Contender, PAGE_ENTRIES, Result, Sizes, Work, ZIPPED_FILES},
};

/// `admin:benchmark`.
const SIGNED_IN: &str = "Authorization: Basic YWRtaW46YmVuY2htYXJr\r\n";

pub struct WebDav {
    site: Site,
    sizes: Sizes,
    /// Whether a deleted folder can be restored, which is quicker than filling another.
    keeps_history: bool,
    made: Made,
    loads: Loads,
    listing: Cell<Listing>,
    listings_fetched: Cell<usize>,
}

/// What is made when first needed, and shared by later rounds and rows.
#[derive(Default)]
struct Made {
    large_file: OnceCell<String>,
    zipped: OnceCell<String>,
    cookie: OnceCell<&'static str>,
    working_sets: RefCell<HashMap<Case, String>>,
    /// A folder of one page, and the huge one.
    paged: [OnceCell<String>; 2],
    /// Each has [`Sizes::files`].
    full_folders: RefCell<Vec<String>>,
}

impl WebDav {
    pub fn new(site: Site, sizes: Sizes, keeps_history: bool) -> Self {
        let (made, listing, listings_fetched) = Default::default();
        let loads = Loads::new(site, sizes);
        Self { site, sizes, keeps_history, made, loads, listing, listings_fetched }
    }

    async fn full_folders(&self, count: usize) -> Result<Vec<String>> {
        while self.made.full_folders.borrow().len() < count {
            let folder = self.site.filled_folder(self.sizes.files).await?;
            self.made.full_folders.borrow_mut().push(folder);
        }
        Ok(self.made.full_folders.borrow()[..count].to_vec())
    }

    /// For work that changes the folder, and may fail halfway.
    async fn take_full_folder(&self) -> Result<String> {
        self.full_folders(1).await?;
        Ok(self.made.full_folders.borrow_mut().remove(0))
    }

    fn give_back(&self, folder: String) {
        self.made.full_folders.borrow_mut().insert(0, folder);
    }

    async fn large_file(&self) -> Result<&String> {
        let upload = async || {
            let path = self.site.new_folder("/").await? + "file";
            self.site.connect().await?.put(&path, 0, self.sizes.large_bytes()).await.and(Ok(path))
        };
        self.made.large_file.get_or_try_init(upload).await
    }

    async fn get_large(&self, path: &str) -> Result<Sample> {
        timed(self.site.connect().await?.get(path, 0, self.sizes.large_bytes())).await
    }

    async fn put_large(&self, in_parts: bool) -> Result<Sample> {
        let (path, length) = (self.site.new_folder("/").await? + "file", self.sizes.large_bytes());
        let mut connection = self.site.connect().await?;
        let sample = if in_parts {
            timed(connection.put_in_parts(&path, length)).await?
        } else {
            timed(connection.put(&path, 0, length)).await?
        };
        self.get_large(&path).await?;
        self.site.call("DELETE", &path, "").await.and(Ok(sample))
    }

    async fn zip(&self) -> Result<Sample> {
        let length = self.sizes.large_bytes() / ZIPPED_FILES;
        let fill = async || -> Result<_> {
            let folder = self.site.new_folder("/").await?;
            for name in (0..ZIPPED_FILES).map(file_name) {
                self.site.connect().await?.put(&format!("{folder}{name}"), 0, length).await?;
            }
            Ok(folder)
        };
        let folder = self.made.zipped.get_or_try_init(fill).await?;
        timed(self.site.connect().await?.get_zip(folder, ZIPPED_FILES, length)).await
    }

    async fn get_in_session(&self, site: Site) -> Result<Sample> {
        let sign_in = async || -> Result<&'static str> {
            Ok(&*site
                .connect()
                .await?
                .sign_in(&format!("name=admin&password={PASSWORD}"))
                .await?
                .leak())
        };
        let get_headers = *self.made.cookie.get_or_try_init(sign_in).await?;
        // A cookie that did not count would be served all the same, as an anonymous caller.
        site.call("GET", "/-/shares", get_headers).await?;
        self.get_small(Site { get_headers, ..site }, Case::Hot).await
    }

    async fn put_small(&self, site: Site, case: Case) -> Result<Sample> {
        let (site, mut folders) = (Site { file_bytes: case.file_bytes(), ..site }, Vec::new());
        for _ in 0..self.sizes.folders_written(case) {
            folders.push(site.new_folder("/").await?);
        }
        let sample = site.put_files(&folders, Until::Elapsed(self.sizes.round_time)).await?;
        // A peer writes up to a gigabyte in a round.
        if matches!(case, Case::OfSize(_)) && !self.keeps_history {
            site.call("DELETE", &folders[0], "").await?;
        }
        Ok(sample)
    }

    async fn get_small(&self, site: Site, case: Case) -> Result<Sample> {
        let (site, files) =
            (Site { file_bytes: case.file_bytes(), ..site }, self.sizes.files_read(case));
        let folders = if case == Case::Wide {
            self.full_folders(self.sizes.wide_folders).await?
        } else {
            if !self.made.working_sets.borrow().contains_key(&case) {
                let folder = site.filled_folder(files).await?;
                self.made.working_sets.borrow_mut().insert(case, folder);
            }
            vec![self.made.working_sets.borrow()[&case].clone()]
        };
        site.get_files(&folders, files, Until::Elapsed(self.sizes.round_time)).await
    }

    async fn mix(&self) -> Result<Sample> {
        let folders = self.full_folders(self.sizes.wide_folders).await?;
        self.site.mix(&folders, self.sizes.files, Until::Elapsed(self.sizes.round_time)).await
    }

    async fn list(&self, case: Case, after_a_write: bool) -> Result<Sample> {
        let folders = self.full_folders(self.sizes.folders_read(case)).await?;
        let (mut connection, mut listing) = (self.site.connect().await?, self.listing.take());
        let sample = repeated(self.sizes.round_time, async |_| {
            let turn = self.listings_fetched.replace(self.listings_fetched.get() + 1);
            let folder = &folders[turn % folders.len()];
            if after_a_write {
                self.site.put_file(&mut connection, folder, turn % self.sizes.files).await?;
            }
            listing.fetch(&mut connection, folder, self.sizes.files).await
        })
        .await?;
        listing.verify(self.sizes.files)?;
        self.listing.set(listing);
        Ok(sample)
    }

    async fn verify_folder(&self, folder: &str) -> Result {
        let mut listing = Listing::default();
        listing.fetch(&mut self.site.connect().await?, folder, self.sizes.files).await?;
        listing.verify(self.sizes.files)
    }

    async fn first_page(&self, huge: bool) -> Result<Sample> {
        let files = if huge { self.sizes.huge_folder } else { PAGE_ENTRIES };
        let fill = || Site { connections: FILLING_CONNECTIONS, ..self.site }.filled_folder(files);
        let folder = self.made.paged[usize::from(huge)].get_or_try_init(fill).await?;
        let mut connection = self.site.connect().await?;
        repeated(self.sizes.round_time, async |_| first_page(&mut connection, folder, files).await)
            .await
    }

    async fn copy_large(&self) -> Result<Sample> {
        let (source, folder) = (self.large_file().await?, self.site.new_folder("/").await?);
        let (mut connection, target) =
            (self.site.connect().await?, |number| format!("{folder}{number}"));
        let copy = async |number| timed(connection.transfer("COPY", source, &target(number))).await;
        let sample = repeated(self.sizes.round_time, copy).await?;
        self.get_large(&target(sample.count - 1)).await?;
        // One by one, as SeaweedFS deletes no folder that has files.
        for number in 0..sample.count {
            connection.call("DELETE", &target(number), "", "").await?;
        }
        Ok(sample)
    }

    /// To and fro between two parents.
    async fn move_folder(&self) -> Result<Sample> {
        let places = [self.take_full_folder().await?, self.site.new_folder("/").await? + "moved/"];
        let (mut connection, place) =
            (self.site.connect().await?, |moves: usize| &places[moves % 2]);
        let next =
            async |moves| timed(connection.transfer("MOVE", place(moves), place(moves + 1))).await;
        let sample = repeated(self.sizes.round_time, next).await?;
        self.site.check_gone(place(sample.count + 1)).await?;
        self.verify_folder(place(sample.count)).await?;
        self.give_back(place(sample.count).clone());
        Ok(sample)
    }

    async fn delete_folder(&self) -> Result<Sample> {
        let sample = repeated(self.sizes.round_time, async |_| {
            let folder = self.take_full_folder().await?;
            let mut connection = self.site.connect().await?;
            // So that accepting the connection is not timed.
            connection.call("PROPFIND", &folder, "Depth: 0\r\n", "").await?;
            let sample = timed(connection.call("DELETE", &folder, "", "")).await?;
            self.site.check_gone(&folder).await?;
            if self.keeps_history {
                self.site.restore(&folder).await?;
                self.give_back(folder);
            }
            Ok(sample)
        })
        .await?;
        if self.keeps_history {
            self.verify_folder(&self.full_folders(1).await?[0]).await?;
        }
        Ok(sample)
    }
}

#[async_trait(?Send)]
impl Contender for WebDav {
    async fn run(&self, work: Work) -> Result<Sample> {
        let site = self.site;
        match work {
            Work::PutLarge | Work::TusLarge => self.put_large(work == Work::TusLarge).await,
            Work::GetLarge => self.get_large(self.large_file().await?).await,
            Work::ZipLarge => self.zip().await,
            Work::PutSmall(case) => self.put_small(site, case).await,
            Work::OneWrite => self.put_small(Site { connections: 1, ..site }, Case::Hot).await,
            Work::GetSmall(case) => self.get_small(site, case).await,
            Work::GetSmallSignedIn => {
                self.get_small(Site { get_headers: SIGNED_IN, ..site }, Case::Hot).await
            }
            Work::GetSmallInSession => self.get_in_session(site).await,
            Work::List(case) => self.list(case, false).await,
            Work::ListChanged => self.list(Case::Hot, true).await,
            Work::FirstPage { huge } => self.first_page(huge).await,
            Work::CopyLarge => self.copy_large().await,
            Work::MoveFolder => self.move_folder().await,
            Work::DeleteFolder => self.delete_folder().await,
            Work::Mix => self.mix().await,
            Work::PutAmong(files) => self.loads.put_among(files).await,
            Work::MoveFolders => self.loads.move_folders().await,
            Work::CopyTree => self.loads.copy_tree().await,
            Work::Multipart | Work::ListKeys | Work::PutEntries(_) | Work::GetEntries(_) => {
                Err(format!("WebDAV has no {work:?}").into())
            }
        }
    }
}
