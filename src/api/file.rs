//! A file that is open for reading.

use std::{fmt, ops::Range, sync::Arc};

use super::{ByteStream, Entry};

/// One version of a file. Later writes to its path do not change what it reads.
#[derive(Clone)]
pub struct File {
    /// The version that was opened.
    pub entry: Entry,
    pub(crate) content: Arc<dyn Fn(Range<u64>) -> ByteStream + Send + Sync>,
}

impl File {
    /// Streams the whole content.
    pub fn read_all(&self) -> ByteStream {
        self.read(0..self.entry.size)
    }

    /// Streams the part of `range` that lies within the file, without reading what comes before it.
    pub fn read(&self, range: Range<u64>) -> ByteStream {
        let end = range.end.min(self.entry.size);
        (self.content)(range.start.min(end)..end)
    }
}

impl fmt::Debug for File {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.debug_struct("File").field("entry", &self.entry).finish_non_exhaustive()
    }
}
