//! The zip format, and the memory that an archive's index takes until its end.

use std::{
    io::{self, Write},
    sync::Arc,
    time::SystemTime,
};

use bytes::Bytes;
use jiff::{Timestamp, tz::Offset};
use parking_lot::Mutex;
use tokio::sync::{Semaphore, SemaphorePermit};
use zip::{
    CompressionMethod, DateTime, ZIP64_BYTES_THR, ZipWriter,
    write::{FullFileOptions, StreamWriter},
};

use super::selection::Member;
use crate::{Error, ErrorKind, Result};

const MAX_MEMBERS: u64 = 200_000;
/// The bytes that all archives of this process share.
static MEMORY: Semaphore = Semaphore::const_new(128 << 20);
/// For the entries and small files that an archive reads ahead.
const BYTES_PER_ARCHIVE: usize = 512 << 10;
const USUAL_NAME_BYTES: usize = 64;

/// The library keeps a record of each member, and in the end copies that into the index.
const fn member_bytes(name_bytes: usize) -> usize {
    400 + 2 * name_bytes
}

pub(super) struct Writer {
    /// `None` once it is finished. Dropping it writes an index too, which nobody then takes.
    zip: Option<ZipWriter<StreamWriter<Output>>>,
    output: Output,
    room: SemaphorePermit<'static>,
    used: usize,
}

#[derive(Clone, Default)]
struct Output(Arc<Mutex<Pending>>);

#[derive(Default)]
struct Pending {
    bytes: Vec<u8>,
    discarding: bool,
}

impl Writer {
    pub fn with_room_for(members: u64) -> Result<Self> {
        if members > MAX_MEMBERS {
            let message = format!(
                "a zip may have {MAX_MEMBERS} entries, and this would have {members}; \
                 take the folder in parts"
            );
            return Err(Error::new(ErrorKind::TooLarge, message));
        }
        let room = reserve(BYTES_PER_ARCHIVE + members as usize * member_bytes(USUAL_NAME_BYTES))?;
        let output = Output::default();
        let zip = Some(ZipWriter::new_stream(output.clone()));
        Ok(Self { zip, output, room, used: BYTES_PER_ARCHIVE })
    }

    pub fn is_open(&self) -> bool {
        self.zip.is_some()
    }

    pub fn begin(&mut self, member: &Member) -> Result<()> {
        self.used += member_bytes(member.name.len());
        if self.used > self.room.num_permits() {
            self.room.merge(reserve(self.used - self.room.num_permits())?);
        }
        let mut options = FullFileOptions::default()
            .compression_method(CompressionMethod::Stored)
            .last_modified_time(dos_time(member.modified))
            .large_file(member.size >= ZIP64_BYTES_THR);
        if let Some(seconds) = unix_time(member.modified) {
            options = options.with_extended_timestamp(Some(seconds), None, None).map_err(unfit)?;
        }
        match member.content {
            Some(_) => self.zip()?.start_file(&member.name, options),
            None => self.zip()?.add_directory(&*member.name, options),
        }
        .map_err(unfit)
    }

    pub fn copy(&mut self, content: &[u8]) -> Result<()> {
        self.zip()?.write_all(content).map_err(unfit)
    }

    /// For content that the caller sends itself, after what is pending.
    pub fn account_for(&mut self, content: &[u8]) -> Result<()> {
        self.output.0.lock().discarding = true;
        let outcome = self.copy(content);
        self.output.0.lock().discarding = false;
        outcome
    }

    pub fn finish(&mut self) -> Result<()> {
        self.zip.take().map(ZipWriter::finish).transpose().map(drop).map_err(unfit)
    }

    pub fn pending(&self) -> usize {
        self.output.0.lock().bytes.len()
    }

    pub fn take(&mut self) -> Option<Bytes> {
        let bytes = std::mem::take(&mut self.output.0.lock().bytes);
        (!bytes.is_empty()).then(|| bytes.into())
    }

    fn zip(&mut self) -> Result<&mut ZipWriter<StreamWriter<Output>>> {
        self.zip.as_mut().ok_or_else(|| unfit("it is finished"))
    }
}

impl Write for Output {
    fn write(&mut self, data: &[u8]) -> io::Result<usize> {
        let mut pending = self.0.lock();
        if !pending.discarding {
            pending.bytes.extend_from_slice(data);
        }
        Ok(data.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

fn reserve(bytes: usize) -> Result<SemaphorePermit<'static>> {
    let room = u32::try_from(bytes).ok().and_then(|bytes| MEMORY.try_acquire_many(bytes).ok());
    room.ok_or_else(|| {
        Error::unavailable("the memory for zips is used up; try again, or take fewer entries")
    })
}

fn unfit(cause: impl std::fmt::Display) -> Error {
    Error::new(ErrorKind::Conflict, format!("an entry does not fit into the zip: {cause}"))
}

/// In UTC, since the format names no zone. It has only the years 1980 to 2107.
fn dos_time(time: SystemTime) -> DateTime {
    let convert = || {
        let time = Offset::UTC.to_datetime(Timestamp::try_from(time).ok()?);
        let [month, day, hour, minute, second] =
            [time.month(), time.day(), time.hour(), time.minute(), time.second()]
                .map(i8::cast_unsigned);
        DateTime::from_date_and_time(time.year().cast_unsigned(), month, day, hour, minute, second)
            .ok()
    };
    convert().unwrap_or(DateTime::DEFAULT)
}

fn unix_time(time: SystemTime) -> Option<u32> {
    time.duration_since(SystemTime::UNIX_EPOCH).ok()?.as_secs().try_into().ok()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn archives_share_a_bounded_memory() {
        let refusal = |members| Writer::with_room_for(members).err().map(|error| error.kind());
        assert_eq!(refusal(MAX_MEMBERS + 1), Some(ErrorKind::TooLarge));
        let largest = Writer::with_room_for(MAX_MEMBERS).unwrap();
        assert_eq!(refusal(MAX_MEMBERS), Some(ErrorKind::Unavailable));

        let mut growing = Writer::with_room_for(0).unwrap();
        let outcome = (0..1000).try_for_each(|number| {
            let name = format!("{number:016000}");
            growing.begin(&Member { name, modified: SystemTime::now(), size: 0, content: None })
        });
        assert_eq!(outcome.unwrap_err().kind(), ErrorKind::Unavailable);
        drop((largest, growing));
        assert_eq!(refusal(MAX_MEMBERS), None);
    }
}
