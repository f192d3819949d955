//! Runs a decoder on a thread, and serves it the file's bytes and its memory as it asks for them.
//!
//! So no file need be held whole, and a decoder stops at its next read once its request has ended.

use std::{
    collections::VecDeque,
    io::{self, BufReader, Read, Seek, SeekFrom},
    sync::Arc,
    time::Duration,
};

use futures_util::TryStreamExt;
use tokio::{
    sync::{mpsc, oneshot},
    task::spawn_blocking,
    time::{Instant, timeout},
};

use crate::{
    Error, File, Result,
    memory::{self, RequestBudget, Reservation},
};

const BLOCK_BYTES: u64 = 1 << 20;
/// Decoders step back a little, and hop between a file's directory and its data.
const KEPT_BLOCKS: usize = 4;
/// For the blocks, a colour profile, and the small picture in its several forms.
const BASE_BYTES: usize = 16 << 20;
/// With the base, this is what one large request may take of the default budget.
const MAX_MEMORY_BYTES: u64 = 160 << 20;
/// It leaves out the waits for the store and for memory, which are not the image's fault.
const MAX_DECODING_TIME: Duration = Duration::from_secs(20);

/// Why a file has no thumbnail.
#[derive(Clone, Copy)]
pub(super) struct Refusal(pub &'static str);

pub(super) const TOO_LARGE: Refusal = Refusal("the image is too large");
pub(super) const DAMAGED: Refusal =
    Refusal("it is damaged, or no JPEG, PNG, GIF, WebP, TIFF or BMP of a usual kind");

impl<E: std::error::Error> From<E> for Refusal {
    fn from(_: E) -> Self {
        DAMAGED
    }
}

enum Need {
    Block(u64, oneshot::Sender<Vec<u8>>),
    Memory(usize, oneshot::Sender<Reservation>),
    Abort(Error),
}

/// A thread cannot be stopped, so the `turn` and the memory stay with it until it ends.
pub(super) async fn run<T: Send + 'static>(
    file: &File,
    turn: impl Send + 'static,
    decode: fn(&mut Job) -> Result<T, Refusal>,
) -> Result<Result<T, Refusal>> {
    let (sender, mut needs) = mpsc::channel(1);
    let link = Link { sender, budget: RequestBudget::current() };
    let memory = memory::reserve(BASE_BYTES).await?;
    let job = Job { link, size: file.entry.size, memory, afforded: 0 };
    let thread = spawn_blocking(move || (decode(&mut { job }), turn).0);
    let mut time_left = MAX_DECODING_TIME;
    loop {
        let began = Instant::now();
        let Ok(need) = timeout(time_left, needs.recv()).await else {
            return Ok(Err(Refusal("the image takes too long to decode")));
        };
        time_left = time_left.saturating_sub(began.elapsed());
        match need {
            Some(Need::Block(number, reply)) => {
                let start = number * BLOCK_BYTES;
                let chunks: Vec<_> = file.read(start..start + BLOCK_BYTES).try_collect().await?;
                _ = reply.send(chunks.concat());
            }
            // Only one thumbnail at a time waits like this, so none waits for another's memory.
            Some(Need::Memory(bytes, reply)) => _ = reply.send(memory::reserve(bytes).await?),
            Some(Need::Abort(error)) => return Err(error),
            None => return Ok(thread.await.unwrap_or(Err(DAMAGED))),
        }
    }
}

/// What a decoder has of its request.
pub(super) struct Job {
    link: Link,
    pub size: u64,
    memory: Reservation,
    afforded: u64,
}

impl Job {
    /// Waits for `bytes` more of memory.
    pub fn afford(&mut self, bytes: u64) -> Result<(), Refusal> {
        self.afforded = self.afforded.saturating_add(bytes);
        if self.afforded > MAX_MEMORY_BYTES {
            return Err(TOO_LARGE);
        }
        self.memory.add(self.link.ask(|reply| Need::Memory(bytes as usize, reply))?);
        Ok(())
    }

    /// The file, from its start.
    pub fn reader(&self) -> BufReader<Watched<Blocks>> {
        let (link, size) = (self.link.clone(), self.size);
        self.watch(Blocks { link, size, position: 0, kept: VecDeque::new() })
    }

    /// Makes `reader` fail once the decoder should stop.
    pub fn watch<R: Read>(&self, reader: R) -> BufReader<Watched<R>> {
        BufReader::new(Watched(reader, self.link.clone()))
    }

    /// For a decoder that can go on for long without reading.
    pub fn should_stop(&self) -> impl Fn() -> bool + use<> {
        let link = self.link.clone();
        move || link.check().is_err()
    }
}

/// The allocator would keep what the decoder has freed, though its reservation ends here.
impl Drop for Job {
    fn drop(&mut self) {
        memory::purge_allocator();
    }
}

#[derive(Clone)]
struct Link {
    sender: mpsc::Sender<Need>,
    budget: Option<Arc<RequestBudget>>,
}

impl Link {
    fn ask<T>(&self, need: impl FnOnce(oneshot::Sender<T>) -> Need) -> io::Result<T> {
        let (reply, answer) = oneshot::channel();
        _ = self.sender.blocking_send(need(reply));
        answer.blocking_recv().map_err(io::Error::other)
    }

    /// A header does not tell all that a file can make its decoder take, such as tables.
    fn check(&self) -> io::Result<()> {
        if let Some(Err(error)) = self.budget.as_deref().map(RequestBudget::require_room) {
            _ = self.sender.blocking_send(Need::Abort(error));
        } else if !self.sender.is_closed() {
            return Ok(());
        }
        Err(io::Error::other("the request has ended"))
    }
}

pub(super) struct Watched<R>(R, Link);

impl<R: Read> Read for Watched<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        self.1.check()?;
        self.0.read(buffer)
    }
}

impl<R: Seek> Seek for Watched<R> {
    fn seek(&mut self, to: SeekFrom) -> io::Result<u64> {
        self.0.seek(to)
    }
}

pub(super) struct Blocks {
    link: Link,
    size: u64,
    position: u64,
    /// With their numbers, the latest first.
    kept: VecDeque<(u64, Vec<u8>)>,
}

impl Read for Blocks {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        if self.position >= self.size {
            return Ok(0);
        }
        let (number, offset) = (self.position / BLOCK_BYTES, self.position % BLOCK_BYTES);
        let known = self.kept.iter().position(|(kept, _)| *kept == number);
        if known.is_none() {
            self.kept.truncate(KEPT_BLOCKS - 1);
            self.kept.push_front((number, self.link.ask(|reply| Need::Block(number, reply))?));
        }
        let (_, block) = &self.kept[known.unwrap_or(0)];
        let length = block.get(offset as usize..).unwrap_or_default().read(buffer)?;
        self.position += length as u64;
        Ok(length)
    }
}

impl Seek for Blocks {
    fn seek(&mut self, to: SeekFrom) -> io::Result<u64> {
        let position = match to {
            SeekFrom::Start(position) => Some(position),
            SeekFrom::Current(by) => self.position.checked_add_signed(by),
            SeekFrom::End(by) => self.size.checked_add_signed(by),
        };
        self.position = position.ok_or(io::ErrorKind::InvalidInput)?;
        Ok(self.position)
    }
}
