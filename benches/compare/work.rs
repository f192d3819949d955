//! The kinds of work, and what anything that is timed at them must offer.

use std::time::Duration;

use async_trait::async_trait;

use crate::{content::SMALL_BYTES, timing::Sample};

pub type Result<T = ()> = std::result::Result<T, Box<dyn std::error::Error>>;

pub const PAGE_ENTRIES: usize = 200;
pub const TUS_PART_MIB: usize = 16;
/// Both as in the aws CLI.
pub const S3_PART_MIB: usize = 8;
pub const S3_PARTS_AT_ONCE: usize = 10;
pub const ZIPPED_FILES: usize = 4;
/// For the wide case's PUTs: enough that two seldom meet in one folder.
pub const FOLDERS_PER_CONNECTION: usize = 4;
/// Of the requests in the mix, one in so many writes.
pub const REQUESTS_PER_WRITE: usize = 10;
pub const MOVING_CLIENTS: usize = 256;
/// Larger files are read over fewer of them.
const MOST_WORKING_SET_BYTES: usize = 64 << 20;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Work {
    PutLarge,
    GetLarge,
    /// The large file, in parts.
    TusLarge,
    /// As many bytes, in a few files.
    ZipLarge,
    PutSmall(Case),
    GetSmall(Case),
    /// The driver's alone: entries without content.
    PutEntries(Case),
    GetEntries(Case),
    /// GETs of the wide case's files, among PUTs that replace them.
    Mix,
    /// Small PUTs into a folder that has so many files already.
    PutAmong(usize),
    /// The hot case, with a password.
    GetSmallSignedIn,
    /// The same, with a session's cookie.
    GetSmallInSession,
    List(Case),
    /// After a write, so that no cache can answer.
    ListChanged,
    /// Of the huge folder, or of one that fills just one page.
    FirstPage {
        huge: bool,
    },
    CopyLarge,
    MoveFolder,
    /// Many at once, each in a tree of its own.
    MoveFolders,
    DeleteFolder,
    /// An upload of this repository's sources, by rclone.
    CopyTree,
    /// With nothing else running: a small PUT, or the driver's conditional write.
    OneWrite,
    /// The large file, in parts that S3 takes at once.
    Multipart,
    /// By S3, page by page.
    ListKeys,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Case {
    /// One folder.
    Hot,
    /// Several folders, with more in them than cassdav caches.
    Wide,
    /// One folder, with files of so many bytes.
    OfSize(usize),
}

impl Case {
    pub fn file_bytes(self) -> usize {
        if let Self::OfSize(bytes) = self { bytes } else { SMALL_BYTES }
    }
}

#[derive(Clone, Copy, clap::Args)]
#[command(next_help_heading = "Sizes")]
pub struct Sizes {
    /// How long a round goes on making small requests, or repeating a quick one
    #[arg(long, default_value = "500ms", value_parser = humantime::parse_duration)]
    pub round_time: Duration,
    /// Size of the large file
    #[arg(long, default_value_t = 512, value_parser = positive)]
    pub large_mib: usize,
    /// Files in a folder that is listed, moved or deleted
    #[arg(long, default_value_t = 10_000, value_parser = positive)]
    pub files: usize,
    /// How many such folders the wide case reads and lists
    #[arg(long, default_value_t = 4, value_parser = positive)]
    pub wide_folders: usize,
    /// Files in the huge folder whose first page is timed
    #[arg(long, default_value_t = 20_000, value_parser = positive)]
    pub huge_folder: usize,
    /// Files in the large folder that is written to
    #[arg(long, default_value_t = 30_000, value_parser = positive)]
    pub large_folder: usize,
    /// Files that the hot case's small GETs are spread over
    #[arg(long, default_value_t = 1000, value_parser = positive)]
    pub working_set: usize,
    /// Keys that S3 lists
    #[arg(long, default_value_t = 100_000, value_parser = positive)]
    pub keys: usize,
    /// Connections for small requests
    #[arg(long, default_value_t = 32, value_parser = positive)]
    pub connections: usize,
}

pub fn positive(text: &str) -> std::result::Result<usize, std::num::ParseIntError> {
    text.parse().map(std::num::NonZeroUsize::get)
}

impl Sizes {
    pub fn large_bytes(self) -> usize {
        self.large_mib << 20
    }

    pub fn folders_written(self, case: Case) -> usize {
        if case == Case::Wide { self.connections * FOLDERS_PER_CONNECTION } else { 1 }
    }

    pub fn folders_read(self, case: Case) -> usize {
        if case == Case::Wide { self.wide_folders } else { 1 }
    }

    /// In each of those folders.
    pub fn files_read(self, case: Case) -> usize {
        if case == Case::Wide {
            return self.files;
        }
        // By whole KiB, so that a byte more leaves the number as it is.
        self.working_set.min(MOST_WORKING_SET_BYTES / (case.file_bytes() & !1023))
    }
}

#[async_trait(?Send)]
pub trait Contender {
    /// Does one round of the work. Setting it up and checking what it wrote are not timed.
    async fn run(&self, work: Work) -> Result<Sample>;
}

pub fn check(holds: bool, otherwise: impl FnOnce() -> String) -> Result {
    if holds { Ok(()) } else { Err(otherwise().into()) }
}
