//! What is compared with what, and the targets.

use crate::{
    peers::Peer,
    stores::Store,
    work::{
        Case::{self, Hot, OfSize, Wide},
        MOVING_CLIENTS, PAGE_ENTRIES, S3_PART_MIB, Sizes, TUS_PART_MIB, Work, ZIPPED_FILES,
    },
};

pub const PEAK_MEMORY_TARGET_MIB: u64 = 128;
const KIB: usize = 1024;

#[derive(Clone, Copy, PartialEq, Eq, clap::ValueEnum)]
pub enum Table {
    Main,
    Wide,
    Features,
    Sizes,
    Loads,
    S3,
}

/// In the order of the tables. Neighbours with the same baselines share their rounds.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, clap::ValueEnum)]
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
    Mix,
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
    PutKib1,
    PutKib16,
    PutKib64,
    PutKib1024,
    PutPastKib4,
    PutPastKib64,
    PutPastKib256,
    PutPastKib512,
    GetKib1,
    GetKib16,
    GetKib64,
    GetKib1024,
    GetPastKib4,
    GetPastKib64,
    GetPastKib256,
    GetPastKib512,
    LargeFolder,
    TwoReplicas,
    MoveFolders,
    CopyTree,
    S3PutSmall,
    S3GetSmall,
    S3GetLarge,
    S3Multipart,
    S3List,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Who {
    Cassdav,
    /// cassdav and a second replica, with half of the connections each.
    TwoReplicas,
    /// Another build of cassdav.
    Previous,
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
            row if row < Self::PutWide => Table::Main,
            row if row < Self::ListChanged => Table::Wide,
            row if row < Self::PutKib1 => Table::Features,
            row if row < Self::LargeFolder => Table::Sizes,
            row if row < Self::S3PutSmall => Table::Loads,
            _ => Table::S3,
        }
    }

    pub fn ours(self, sizes: Sizes) -> Run {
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
            Self::Mix => (Who::Cassdav, Work::Mix),
            Self::PutKib1 => (Who::Cassdav, Work::PutSmall(OfSize(KIB))),
            Self::PutKib16 => (Who::Cassdav, Work::PutSmall(OfSize(16 * KIB))),
            Self::PutKib64 => (Who::Cassdav, Work::PutSmall(OfSize(64 * KIB))),
            Self::PutKib1024 => (Who::Cassdav, Work::PutSmall(OfSize(1024 * KIB))),
            Self::PutPastKib4 => (Who::Cassdav, Work::PutSmall(OfSize(4 * KIB + 1))),
            Self::PutPastKib64 => (Who::Cassdav, Work::PutSmall(OfSize(64 * KIB + 1))),
            Self::PutPastKib256 => (Who::Cassdav, Work::PutSmall(OfSize(256 * KIB + 1))),
            Self::PutPastKib512 => (Who::Cassdav, Work::PutSmall(OfSize(512 * KIB + 1))),
            Self::GetKib1 => (Who::Cassdav, Work::GetSmall(OfSize(KIB))),
            Self::GetKib16 => (Who::Cassdav, Work::GetSmall(OfSize(16 * KIB))),
            Self::GetKib64 => (Who::Cassdav, Work::GetSmall(OfSize(64 * KIB))),
            Self::GetKib1024 => (Who::Cassdav, Work::GetSmall(OfSize(1024 * KIB))),
            Self::GetPastKib4 => (Who::Cassdav, Work::GetSmall(OfSize(4 * KIB + 1))),
            Self::GetPastKib64 => (Who::Cassdav, Work::GetSmall(OfSize(64 * KIB + 1))),
            Self::GetPastKib256 => (Who::Cassdav, Work::GetSmall(OfSize(256 * KIB + 1))),
            Self::GetPastKib512 => (Who::Cassdav, Work::GetSmall(OfSize(512 * KIB + 1))),
            Self::LargeFolder => (Who::Cassdav, Work::PutAmong(sizes.large_folder)),
            Self::TwoReplicas => (Who::TwoReplicas, Work::PutSmall(Hot)),
            Self::MoveFolders => (Who::Cassdav, Work::MoveFolders),
            Self::CopyTree => (Who::Cassdav, Work::CopyTree),
            Self::S3PutSmall => (Who::S3, Work::PutSmall(Hot)),
            Self::S3GetSmall => (Who::S3, Work::GetSmall(Hot)),
            Self::S3GetLarge => (Who::S3, Work::GetLarge),
            Self::S3Multipart => (Who::S3, Work::Multipart),
            Self::S3List => (Who::S3, Work::ListKeys),
        }
    }

    /// Whether every peer does the work too, be it a baseline or not.
    pub fn has_all_peers(self, store: Store) -> bool {
        match self.table() {
            Table::Main | Table::Wide => store == Store::Embedded,
            table => table == Table::S3,
        }
    }

    pub fn applies_to(self, store: Store) -> bool {
        self != Self::TwoReplicas || store == Store::Cassandra
    }

    pub fn baselines(self, store: Store, sizes: Sizes) -> Vec<Baseline> {
        use {
            Store::{Cassandra, Embedded},
            Target::{Speed, Time, Unset},
            Work::{GetEntries, GetSmall, PutEntries, PutSmall},
        };
        let (who, work) = self.ours(sizes);
        let of = |name: &str, who, work, target| Baseline {
            name: name.into(),
            run: Some((who, work)),
            target,
        };
        let own = |name: &str, work, speed| of(name, Who::Cassdav, work, Speed(speed));
        let driver = |work, target| of("bare driver", Who::Driver, work, target);
        let peer = |peer: Peer, target| of(peer.name(), Who::Peer(peer), work, target);
        let best_peer = |target| Baseline { name: "best peer".into(), run: None, target };
        // nginx on the embedded store, and the driver on Cassandra.
        let usual = |embedded, cassandra| match store {
            Embedded => peer(Peer::Nginx, embedded),
            Cassandra => driver(work, cassandra),
        };
        let first = match (work, store) {
            _ if who == Who::Webhdfs => own("REST", work, 0.9),
            _ if who == Who::TwoReplicas => own("one replica", work, 0.8),
            (_, Embedded) if who == Who::S3 => best_peer(Speed(1.0)),
            (_, Cassandra) if who == Who::S3 => best_peer(Unset),
            (Work::Multipart | Work::ListKeys | PutEntries(_) | GetEntries(_), _) => {
                unreachable!("no row by WebDAV does {work:?}")
            }
            (Work::PutLarge, Embedded) => of("the disk or SHA-256", Who::Disk, work, Speed(0.9)),
            (Work::PutLarge | Work::GetLarge, _) => usual(Speed(0.9), Speed(0.9)),
            (PutSmall(Hot), _) => usual(Speed(0.8), Speed(0.8)),
            (GetSmall(Hot), _) => usual(Speed(1.0), Speed(1.5)),
            (PutSmall(Wide), _) => usual(Speed(0.5), Speed(0.6)),
            (GetSmall(Wide), _) => usual(Speed(0.6), Speed(0.5)),
            (Work::Mix, _) => usual(Speed(0.7), Speed(0.7)),
            (PutSmall(OfSize(bytes)), _) if bytes % KIB == 1 => {
                own("a byte less", PutSmall(OfSize(bytes - 1)), 0.6)
            }
            (GetSmall(OfSize(bytes)), _) if bytes % KIB == 1 => {
                own("a byte less", GetSmall(OfSize(bytes - 1)), 0.6)
            }
            (PutSmall(OfSize(_)) | GetSmall(OfSize(_)), _) => usual(Unset, Unset),
            (Work::PutAmong(files), _) => own("a tenth as full", Work::PutAmong(files / 10), 0.6),
            (Work::MoveFolders, _) => of("previous", Who::Previous, work, Speed(5.0)),
            (Work::CopyTree, _) => peer(Peer::Nginx, Unset),
            (Work::List(_), Embedded) => best_peer(Speed(2.0)),
            (Work::List(_), Cassandra) => driver(work, Speed(1.0)),
            (Work::CopyLarge | Work::DeleteFolder, Embedded) => best_peer(Speed(100.0)),
            (Work::MoveFolder | Work::OneWrite, Embedded) => {
                of("one small PUT", Who::Cassdav, Work::OneWrite, Time(5.0))
            }
            (
                Work::CopyLarge | Work::MoveFolder | Work::DeleteFolder | Work::OneWrite,
                Cassandra,
            ) => of("one conditional write", Who::Driver, Work::OneWrite, Time(10.0)),
            (Work::ListChanged, Embedded) => peer(Peer::Nginx, Speed(1.5)),
            (Work::ListChanged, Cassandra) => driver(Work::List(Hot), Speed(0.7)),
            (Work::FirstPage { .. }, _) => {
                let small = Work::FirstPage { huge: false };
                of(&format!("{PAGE_ENTRIES} entries"), Who::Cassdav, small, Time(10.0))
            }
            (Work::GetSmallSignedIn | Work::GetSmallInSession, _) => {
                own("anonymous", GetSmall(Hot), 0.9)
            }
            (Work::ZipLarge, _) => own("plain GET", Work::GetLarge, 0.8),
            (Work::TusLarge, _) => own("plain PUT", Work::PutLarge, 0.8),
        };
        let entries = |work| Some(of("its bare entries", Who::Driver, work, Unset));
        let second = match (who, work, store) {
            (Who::Cassdav, PutSmall(case @ (Hot | Wide)), Cassandra) => entries(PutEntries(case)),
            (Who::Cassdav, GetSmall(case @ (Hot | Wide)), Cassandra) => entries(GetEntries(case)),
            (_, Work::List(_), Cassandra) => Some(peer(Peer::Seaweedfs, Speed(10.0))),
            _ => None,
        };
        [first].into_iter().chain(second).collect()
    }

    pub fn title(self, sizes: Sizes) -> String {
        let (who, work) = self.ours(sizes);
        title(work, sizes)
            + match who {
                Who::Webhdfs => ", by WebHDFS",
                Who::TwoReplicas => ", on two replicas",
                _ => "",
            }
    }
}

fn title(work: Work, sizes: Sizes) -> String {
    let Sizes { large_mib, files, wide_folders, connections, .. } = sizes;
    let small = |case: Case, what: String| {
        let (kib, more) = (case.file_bytes() / KIB, case.file_bytes() % KIB == 1);
        format!("{kib} KiB {}{what}, {connections} connections", if more { "+ 1 B " } else { "" })
    };
    match work {
        Work::PutLarge => format!("PUT of {large_mib} MiB"),
        Work::GetLarge => format!("GET of {large_mib} MiB"),
        Work::TusLarge => format!("tus upload of {large_mib} MiB in {TUS_PART_MIB} MiB parts"),
        Work::ZipLarge => format!("Zip of {large_mib} MiB in {ZIPPED_FILES} files"),
        Work::PutSmall(Wide) => {
            small(Wide, format!("PUTs into {} folders", sizes.folders_written(Wide)))
        }
        Work::PutSmall(case) | Work::PutEntries(case) => small(case, "PUTs into one folder".into()),
        Work::GetSmall(Wide) => small(
            Wide,
            format!("GETs over {} files in {wide_folders} folders", wide_folders * files),
        ),
        Work::GetSmall(case) | Work::GetEntries(case) => {
            small(case, format!("GETs over {} files", sizes.files_read(case)))
        }
        Work::Mix => small(Wide, format!("GETs and 10% PUTs in {wide_folders} folders")),
        Work::PutAmong(files) => small(Hot, format!("PUTs into a folder of {files} files")),
        Work::MoveFolders => format!("MOVEs of folders in {MOVING_CLIENTS} trees at once"),
        Work::CopyTree => "`rclone copy` of a source tree".into(),
        Work::GetSmallSignedIn => title(Work::GetSmall(Hot), sizes) + ", with a password",
        Work::GetSmallInSession => title(Work::GetSmall(Hot), sizes) + ", with a session's cookie",
        Work::List(Hot | OfSize(_)) => format!("PROPFIND of {files} entries"),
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
