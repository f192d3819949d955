//! What is compared with what, and the targets.

use crate::{
    peers::Peer,
    stores::Store,
    work::{
        Case::{Hot, Wide},
        PAGE_ENTRIES, S3_PART_MIB, Sizes, TUS_PART_MIB, Work, ZIPPED_FILES,
    },
};

pub const PEAK_MEMORY_TARGET_MIB: u64 = 128;

#[derive(Clone, Copy, PartialEq, Eq, clap::ValueEnum)]
pub enum Table {
    Main,
    Wide,
    Features,
    S3,
}

/// Neighbours with the same baselines share their rounds.
#[derive(Clone, Copy, PartialEq, Eq, clap::ValueEnum)]
pub enum Row {
    PutLarge,
    GetLarge,
    PutSmall,
    GetSmall,
    List,
    CopyLarge,
    MoveFolder,
    DeleteFolder,
    PutWide,
    GetWide,
    ListWide,
    ListChanged,
    FirstPage,
    GetSmallSignedIn,
    GetSmallInSession,
    WebhdfsGetSmall,
    WebhdfsPutSmall,
    ZipLarge,
    WebhdfsGetLarge,
    TusLarge,
    WebhdfsPutLarge,
    S3PutSmall,
    S3GetSmall,
    S3GetLarge,
    S3Multipart,
    S3List,
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub enum Who {
    Cassdav,
    /// cassdav, on its WebHDFS port.
    Webhdfs,
    /// cassdav, on its S3 port.
    S3,
    Disk,
    Driver,
    Peer(Peer),
}

/// What is timed once in each round.
pub type Run = (Who, Work);

pub struct Baseline {
    pub name: String,
    /// With none, the fastest peer at the row's own work.
    pub run: Option<Run>,
    pub target: Target,
}

#[derive(Clone, Copy)]
pub enum Target {
    /// At least this multiple of the baseline's speed.
    Speed(f64),
    /// At most this multiple of its time.
    Time(f64),
    /// The ratio of speeds is only shown.
    Unset,
}

impl Row {
    pub fn table(self) -> Table {
        match self {
            Self::PutLarge
            | Self::GetLarge
            | Self::PutSmall
            | Self::GetSmall
            | Self::List
            | Self::CopyLarge
            | Self::MoveFolder
            | Self::DeleteFolder => Table::Main,
            Self::PutWide | Self::GetWide | Self::ListWide => Table::Wide,
            _ if self.ours().0 == Who::S3 => Table::S3,
            _ => Table::Features,
        }
    }

    pub fn ours(self) -> Run {
        match self {
            Self::PutLarge => (Who::Cassdav, Work::PutLarge),
            Self::GetLarge => (Who::Cassdav, Work::GetLarge),
            Self::PutSmall => (Who::Cassdav, Work::PutSmall(Hot)),
            Self::GetSmall => (Who::Cassdav, Work::GetSmall(Hot)),
            Self::List => (Who::Cassdav, Work::List(Hot)),
            Self::CopyLarge => (Who::Cassdav, Work::CopyLarge),
            Self::MoveFolder => (Who::Cassdav, Work::MoveFolder),
            Self::DeleteFolder => (Who::Cassdav, Work::DeleteFolder),
            Self::PutWide => (Who::Cassdav, Work::PutSmall(Wide)),
            Self::GetWide => (Who::Cassdav, Work::GetSmall(Wide)),
            Self::ListWide => (Who::Cassdav, Work::List(Wide)),
            Self::ListChanged => (Who::Cassdav, Work::ListChanged),
            Self::FirstPage => (Who::Cassdav, Work::FirstPage { huge: true }),
            Self::GetSmallSignedIn => (Who::Cassdav, Work::GetSmallSignedIn),
            Self::GetSmallInSession => (Who::Cassdav, Work::GetSmallInSession),
            Self::ZipLarge => (Who::Cassdav, Work::ZipLarge),
            Self::TusLarge => (Who::Cassdav, Work::TusLarge),
            Self::WebhdfsGetSmall => (Who::Webhdfs, Work::GetSmall(Hot)),
            Self::WebhdfsPutSmall => (Who::Webhdfs, Work::PutSmall(Hot)),
            Self::WebhdfsGetLarge => (Who::Webhdfs, Work::GetLarge),
            Self::WebhdfsPutLarge => (Who::Webhdfs, Work::PutLarge),
            Self::S3PutSmall => (Who::S3, Work::PutSmall(Hot)),
            Self::S3GetSmall => (Who::S3, Work::GetSmall(Hot)),
            Self::S3GetLarge => (Who::S3, Work::GetLarge),
            Self::S3Multipart => (Who::S3, Work::Multipart),
            Self::S3List => (Who::S3, Work::ListKeys),
        }
    }

    /// Whether every peer does the work too, be it a baseline or not.
    pub fn has_all_peers(self, store: Store) -> bool {
        self.table() == Table::S3 || store == Store::Embedded && self.table() != Table::Features
    }

    /// The wide case is held to the targets of the hot one.
    pub fn baselines(self, store: Store) -> Vec<Baseline> {
        use {
            Store::{Cassandra, Embedded},
            Target::{Speed, Time, Unset},
        };
        let (who, work) = self.ours();
        let of = |name: &str, who, work, target| Baseline {
            name: name.into(),
            run: Some((who, work)),
            target,
        };
        let own = |name: &str, work, speed| of(name, Who::Cassdav, work, Speed(speed));
        let driver = |work, speed| of("bare driver", Who::Driver, work, Speed(speed));
        let peer = |peer: Peer, speed| of(peer.name(), Who::Peer(peer), work, Speed(speed));
        let best_peer =
            |speed| Baseline { name: "best peer".into(), run: None, target: Speed(speed) };
        vec![match (work, store) {
            _ if who == Who::Webhdfs => own("REST", work, 0.9),
            (_, Embedded) if who == Who::S3 => best_peer(1.0),
            (_, Cassandra) if who == Who::S3 => Baseline { target: Unset, ..best_peer(1.0) },
            (Work::Multipart | Work::ListKeys, _) => unreachable!("only S3 does {work:?}"),
            (Work::PutLarge, Embedded) => of("write and fsync", Who::Disk, work, Speed(0.9)),
            (Work::GetLarge, Embedded) => peer(Peer::Nginx, 1.0),
            (Work::PutLarge | Work::GetLarge, Cassandra) => driver(work, 0.9),
            (Work::PutSmall(_), Embedded) => best_peer(1.5),
            (Work::PutSmall(_), Cassandra) => driver(work, 0.5),
            (Work::GetSmall(_) | Work::List(_), Embedded) => best_peer(2.0),
            (Work::GetSmall(_), Cassandra) => driver(work, 1.5),
            (Work::List(_), Cassandra) => {
                return vec![driver(work, 1.0), peer(Peer::Seaweedfs, 10.0)];
            }
            (Work::CopyLarge | Work::DeleteFolder, Embedded) => best_peer(100.0),
            (Work::MoveFolder | Work::OneWrite, Embedded) => {
                of("one small PUT", Who::Cassdav, Work::OneWrite, Time(5.0))
            }
            (
                Work::CopyLarge | Work::MoveFolder | Work::DeleteFolder | Work::OneWrite,
                Cassandra,
            ) => of("one conditional write", Who::Driver, Work::OneWrite, Time(10.0)),
            (Work::ListChanged, Embedded) => peer(Peer::Nginx, 0.5),
            (Work::ListChanged, Cassandra) => driver(Work::List(Hot), 0.5),
            (Work::FirstPage { .. }, _) => {
                let small = Work::FirstPage { huge: false };
                of(&format!("{PAGE_ENTRIES} entries"), Who::Cassdav, small, Time(10.0))
            }
            (Work::GetSmallSignedIn | Work::GetSmallInSession, _) => {
                own("anonymous", Work::GetSmall(Hot), 0.9)
            }
            (Work::ZipLarge, _) => own("plain GET", Work::GetLarge, 0.8),
            (Work::TusLarge, _) => own("plain PUT", Work::PutLarge, 0.8),
        }]
    }

    pub fn title(self, sizes: Sizes) -> String {
        let (who, work) = self.ours();
        title(work, sizes) + if who == Who::Webhdfs { ", by WebHDFS" } else { "" }
    }
}

fn title(work: Work, sizes: Sizes) -> String {
    let Sizes { large_mib, files, wide_folders, working_set, connections, .. } = sizes;
    let small = |what: String| format!("4 KiB {what}, {connections} connections");
    match work {
        Work::PutLarge => format!("PUT of {large_mib} MiB"),
        Work::GetLarge => format!("GET of {large_mib} MiB"),
        Work::TusLarge => format!("tus upload of {large_mib} MiB in {TUS_PART_MIB} MiB parts"),
        Work::ZipLarge => format!("Zip of {large_mib} MiB in {ZIPPED_FILES} files"),
        Work::PutSmall(Hot) => small("PUTs into one folder".into()),
        Work::PutSmall(Wide) => small(format!("PUTs into {} folders", sizes.folders_written(Wide))),
        Work::GetSmall(Hot) => small(format!("GETs over {working_set} files")),
        Work::GetSmall(Wide) => {
            small(format!("GETs over {} files in {wide_folders} folders", wide_folders * files))
        }
        Work::GetSmallSignedIn => title(Work::GetSmall(Hot), sizes) + ", with a password",
        Work::GetSmallInSession => title(Work::GetSmall(Hot), sizes) + ", with a session's cookie",
        Work::List(Hot) => format!("PROPFIND of {files} entries"),
        Work::List(Wide) => format!("PROPFIND of {files} entries, {wide_folders} folders in turn"),
        Work::ListChanged => format!("PROPFIND of {files} entries, after a write"),
        Work::FirstPage { .. } => format!("First page of {} entries, sorted", sizes.huge_folder),
        Work::CopyLarge => format!("COPY of {large_mib} MiB"),
        Work::MoveFolder => format!("MOVE of a folder of {files} files"),
        Work::DeleteFolder => format!("DELETE of a folder of {files} files"),
        Work::OneWrite => "One small write".into(),
        Work::Multipart => {
            format!("Multipart upload of {large_mib} MiB in {S3_PART_MIB} MiB parts")
        }
        Work::ListKeys => format!("Listing of {} keys", sizes.keys),
    }
}
