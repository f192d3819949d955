//! The kinds of work, and what anything that is timed at them must offer.

use std::{
    cell::Cell,
    sync::LazyLock,
    time::{Duration, Instant},
};

use async_trait::async_trait;
use futures_util::future::try_join_all;

pub type Result<T = ()> = std::result::Result<T, Box<dyn std::error::Error>>;

pub const SMALL_BYTES: usize = 4096;
pub const PAGE_ENTRIES: usize = 200;
pub const TUS_PART_MIB: usize = 16;
pub const ZIPPED_FILES: usize = 4;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Work {
    PutLarge,
    GetLarge,
    /// The large file, in parts.
    TusLarge,
    /// As many bytes, in a few files.
    ZipLarge,
    PutSmall,
    GetSmall,
    /// The same, with a password.
    GetSmallSignedIn,
    List,
    /// After a write, so that no cache can answer.
    ListChanged,
    /// Of the huge folder, or of one that fills just one page.
    FirstPage {
        huge: bool,
    },
    Copy(Subject),
    Move(Subject),
    Delete(Subject),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Subject {
    SmallFile,
    LargeFile,
    SmallFolder,
    Folder,
}

#[derive(Clone, Copy, clap::Args)]
pub struct Sizes {
    /// Size of the large file
    #[arg(long, default_value_t = 512, value_parser = positive)]
    pub large_mib: usize,
    /// Small PUTs in a round, and files in the folder that is listed, moved or deleted
    #[arg(long, default_value_t = 10_000, value_parser = positive)]
    pub files: usize,
    /// Files in the huge folder whose first page is timed
    #[arg(long, default_value_t = 100_000, value_parser = positive)]
    pub huge_folder: usize,
    /// Small GETs in a round
    #[arg(long, default_value_t = 50_000, value_parser = positive)]
    pub gets: usize,
    /// Files that the small GETs are spread over
    #[arg(long, default_value_t = 1000, value_parser = positive)]
    pub working_set: usize,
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

    /// The file that a GET asks for: all in turn, in no order that a store could exploit.
    pub fn pick(self, request: usize) -> usize {
        request * 1_000_003 % self.working_set
    }
}

#[derive(Clone, Copy)]
pub struct Sample {
    pub time: Duration,
    /// Of single requests, where there are many.
    pub p99: Option<Duration>,
}

#[async_trait(?Send)]
pub trait Contender {
    /// Does the work once. Setting it up and checking what it wrote are not timed.
    async fn run(&self, work: Work) -> Result<Sample>;
}

pub async fn timed(work: impl Future<Output = Result>) -> Result<Sample> {
    let started = Instant::now();
    work.await?;
    Ok(Sample { time: started.elapsed(), p99: None })
}

/// Makes `count` numbered requests, each worker starting its next when its last has ended.
pub async fn timed_requests<W>(
    workers: impl IntoIterator<Item = W>,
    count: usize,
    request: impl AsyncFn(&mut W, usize) -> Result,
) -> Result<Sample> {
    let (next, started) = (Cell::new(0), Instant::now());
    let work = async |mut worker| -> Result<_> {
        let mut times = Vec::new();
        while next.get() < count {
            times.push(timed(request(&mut worker, next.replace(next.get() + 1))).await?.time);
        }
        Ok(times)
    };
    let times = try_join_all(workers.into_iter().map(work)).await?;
    let (time, mut times) = (started.elapsed(), times.concat());
    times.sort();
    Ok(Sample { time, p99: times.get(count * 99 / 100).copied().filter(|_| count >= 100) })
}

/// The longest piece that [`content`] gives.
pub const PIECE_BYTES: usize = 512 << 10;

/// Part of an endless, incompressible file. It repeats, so as to stay in the processor's cache,
/// but with a prime period, so that a misplaced chunk shows.
pub fn content(offset: usize, length: usize) -> &'static [u8] {
    const PERIOD: usize = 524_309;
    static BYTES: LazyLock<Vec<u8>> = LazyLock::new(|| {
        let mut period = vec![0; PERIOD];
        fastrand::Rng::with_seed(1).fill(&mut period);
        period.repeat(2)
    });
    &BYTES[offset % PERIOD..][..length]
}

/// All of `length` bytes of [`content`] from `offset` on.
pub fn pieces(offset: usize, length: usize) -> impl Iterator<Item = &'static [u8]> {
    let piece = move |at| content(offset + at, PIECE_BYTES.min(length - at));
    (0..length).step_by(PIECE_BYTES).map(piece)
}

/// Names that do not arrive in their sort order, which would flatter a store.
pub fn file_name(number: usize) -> String {
    format!("{:08x}.bin", (number as u32).wrapping_mul(0x9e37_79b9))
}

pub fn check(holds: bool, otherwise: impl FnOnce() -> String) -> Result {
    if holds { Ok(()) } else { Err(otherwise().into()) }
}
