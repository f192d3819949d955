//! What is compared with what, and the targets.

use crate::work::{
    Sizes,
    Subject::{Folder, LargeFile, SmallFile, SmallFolder},
    TUS_PART_MIB, Work, ZIPPED_FILES,
};

pub const PEAK_MEMORY_TARGET_MIB: u64 = 256;

#[derive(Clone, Copy, PartialEq, Eq, clap::ValueEnum)]
pub enum Store {
    Embedded,
    Cassandra,
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub enum Who {
    Cassdav,
    /// cassdav, on its WebHDFS port.
    Webhdfs,
    Disk,
    Nginx,
    Driver,
}

#[derive(Clone, Copy, PartialEq, Eq, clap::ValueEnum)]
pub enum Row {
    PutLarge,
    GetLarge,
    TusLarge,
    ZipLarge,
    PutSmall,
    GetSmall,
    GetSmallSignedIn,
    List,
    ListChanged,
    FirstPage,
    CopyLarge,
    MoveFolder,
    DeleteFolder,
    WebhdfsPutLarge,
    WebhdfsGetLarge,
    WebhdfsPutSmall,
    WebhdfsGetSmall,
}

pub struct Baseline {
    pub who: Who,
    pub work: Work,
    /// The least that our speed may be, as a multiple of the baseline's.
    pub target: f64,
}

impl Row {
    pub fn who(self) -> Who {
        if self.in_rest() == self { Who::Cassdav } else { Who::Webhdfs }
    }

    /// The row that does the same work on the main port.
    fn in_rest(self) -> Self {
        match self {
            Self::WebhdfsPutLarge => Self::PutLarge,
            Self::WebhdfsGetLarge => Self::GetLarge,
            Self::WebhdfsPutSmall => Self::PutSmall,
            Self::WebhdfsGetSmall => Self::GetSmall,
            _ => self,
        }
    }

    pub fn work(self) -> Work {
        match self {
            Self::PutLarge => Work::PutLarge,
            Self::GetLarge => Work::GetLarge,
            Self::TusLarge => Work::TusLarge,
            Self::ZipLarge => Work::ZipLarge,
            Self::PutSmall => Work::PutSmall,
            Self::GetSmall => Work::GetSmall,
            Self::GetSmallSignedIn => Work::GetSmallSignedIn,
            Self::List => Work::List,
            Self::ListChanged => Work::ListChanged,
            Self::FirstPage => Work::FirstPage { huge: true },
            Self::CopyLarge => Work::Copy(LargeFile),
            Self::MoveFolder => Work::Move(Folder),
            Self::DeleteFolder => Work::Delete(Folder),
            Self::WebhdfsPutLarge
            | Self::WebhdfsGetLarge
            | Self::WebhdfsPutSmall
            | Self::WebhdfsGetSmall => self.in_rest().work(),
        }
    }

    pub fn baselines(self, store: Store) -> Vec<Baseline> {
        let peer = |who, on_embedded, on_cassandra| match store {
            Store::Embedded => Baseline { who, work: self.work(), target: on_embedded },
            Store::Cassandra => {
                Baseline { who: Who::Driver, work: self.work(), target: on_cassandra }
            }
        };
        let one_small_file = |work| Baseline { who: Who::Cassdav, work, target: 0.5 };
        let plain = |work| Baseline { who: Who::Cassdav, work, target: 0.8 };
        match self {
            Self::PutLarge => vec![peer(Who::Disk, 0.5, 0.6)],
            Self::GetLarge => vec![peer(Who::Nginx, 0.5, 0.6)],
            Self::TusLarge => vec![plain(Work::PutLarge)],
            Self::ZipLarge => vec![plain(Work::GetLarge)],
            Self::PutSmall => vec![peer(Who::Nginx, 0.3, 0.15)],
            Self::GetSmall => vec![peer(Who::Nginx, 0.5, 0.3)],
            Self::GetSmallSignedIn => {
                vec![Baseline { who: Who::Cassdav, work: Work::GetSmall, target: 0.9 }]
            }
            Self::List | Self::ListChanged => vec![peer(Who::Nginx, 0.5, 0.5)],
            Self::FirstPage => {
                let work = Work::FirstPage { huge: false };
                vec![Baseline { who: Who::Cassdav, work, target: 0.5 }]
            }
            Self::CopyLarge => vec![one_small_file(Work::Copy(SmallFile))],
            Self::MoveFolder => vec![one_small_file(Work::Move(SmallFile))],
            Self::DeleteFolder => {
                [SmallFile, SmallFolder].map(Work::Delete).map(one_small_file).into()
            }
            Self::WebhdfsPutLarge
            | Self::WebhdfsGetLarge
            | Self::WebhdfsPutSmall
            | Self::WebhdfsGetSmall => {
                vec![Baseline { who: Who::Cassdav, work: self.work(), target: 0.9 }]
            }
        }
    }

    pub fn title(self, sizes: Sizes) -> String {
        let Sizes { large_mib, files, working_set, connections, .. } = sizes;
        match self {
            Self::PutLarge => format!("PUT of {large_mib} MiB"),
            Self::GetLarge => format!("GET of {large_mib} MiB"),
            Self::TusLarge => format!("tus upload of {large_mib} MiB in {TUS_PART_MIB} MiB parts"),
            Self::ZipLarge => format!("Zip of {large_mib} MiB in {ZIPPED_FILES} files"),
            Self::PutSmall => format!("4 KiB PUTs into one folder, {connections} connections"),
            Self::GetSmall => {
                format!("4 KiB GETs over {working_set} files, {connections} connections")
            }
            Self::GetSmallSignedIn => format!("{}, with a password", Self::GetSmall.title(sizes)),
            Self::List => format!("PROPFIND of {files} entries"),
            Self::ListChanged => format!("PROPFIND of {files} entries, after a write"),
            Self::FirstPage => format!("First page of {} entries", sizes.huge_folder),
            Self::CopyLarge => format!("COPY of {large_mib} MiB"),
            Self::MoveFolder => format!("MOVE of a folder of {files} files"),
            Self::DeleteFolder => format!("DELETE of a folder of {files} files"),
            Self::WebhdfsPutLarge
            | Self::WebhdfsGetLarge
            | Self::WebhdfsPutSmall
            | Self::WebhdfsGetSmall => {
                format!("{}, by WebHDFS", self.in_rest().title(sizes))
            }
        }
    }
}

impl Baseline {
    pub fn title(&self, row: Row) -> &'static str {
        match self.who {
            Who::Cassdav if row.who() == Who::Webhdfs => "REST",
            Who::Cassdav if self.work == Work::GetSmall => "anonymous",
            Who::Cassdav if self.work == Work::PutLarge => "plain PUT",
            Who::Cassdav if self.work == Work::GetLarge => "plain GET",
            Who::Cassdav if self.work == Work::FirstPage { huge: false } => "200 entries",
            Who::Cassdav if self.work == Work::Delete(SmallFolder) => "a folder of one file",
            Who::Cassdav => "one small file",
            Who::Webhdfs => "WebHDFS",
            Who::Disk => "write and fsync",
            Who::Nginx => "nginx",
            Who::Driver => "bare driver",
        }
    }
}
