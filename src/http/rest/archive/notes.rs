//! The text with which an archive owns up to what it left out or renamed.

use std::{fmt::Write, time::SystemTime};

use bytes::Bytes;
use futures_util::{StreamExt, stream};

use super::{names, selection::Member};
use crate::{Path, api::limits::MAX_NAME_BYTES};

const TITLE: &str = "About this zip";
const LEFT_OUT: &str = "Left out, because they were deleted or moved while the zip was made. \
                        A folder may be here in part.";
const INEXACT: &str = "Not exactly as they were, since their history is not kept whole.";
const RENAMED: &str = "Renamed, so that the zip is safe to unpack on Windows too.";

#[derive(Default)]
pub(super) struct Notes {
    left_out: String,
    inexact: String,
    renamed: String,
    /// The names at the archive's top that the text's own could meet, in small letters.
    taken: Vec<String>,
}

impl Notes {
    /// Paths are relative to the archive's folder.
    pub fn leave_out(&mut self, path: &Path) {
        _ = writeln!(self.left_out, "  {}", &path.to_string()[1..]);
    }

    pub fn note_inexact(&mut self, path: &Path) {
        _ = writeln!(self.inexact, "  {}", &path.to_string()[1..]);
    }

    /// Gives the entry's name in the archive.
    pub fn include(&mut self, path: &Path) -> String {
        let name = names::in_archive(path.names());
        // What a renamed folder holds needs no line of its own.
        if name.rsplit('/').next() != Some(path.name()) {
            _ = writeln!(self.renamed, "  {} -> {name}", &path.to_string()[1..]);
        }
        let is_like_ours = name.get(..TITLE.len()).is_some_and(|it| it.eq_ignore_ascii_case(TITLE));
        if path.depth() == 1 && is_like_ours {
            self.taken.push(name.to_ascii_lowercase());
        }
        name
    }

    /// About the bytes of memory that it takes, with the copy that is sent.
    pub fn weight(&self) -> usize {
        let taken = self.taken.len() * 2 * MAX_NAME_BYTES;
        2 * (self.left_out.capacity() + self.inexact.capacity() + self.renamed.capacity()) + taken
    }

    /// `None` if there is nothing to say.
    pub fn into_member(mut self) -> Option<Member> {
        let sections =
            [(LEFT_OUT, &self.left_out), (INEXACT, &self.inexact), (RENAMED, &self.renamed)];
        let sections = sections.iter().filter(|(_, lines)| !lines.is_empty());
        let sections: Vec<_> = sections.map(|(title, lines)| format!("{title}\n{lines}")).collect();
        let text = Some(Bytes::from(sections.join("\n"))).filter(|text| !text.is_empty())?;

        self.taken.sort();
        let numbered = (2..).map(|number| format!("{TITLE} ({number}).txt"));
        let is_free = |name: &String| self.taken.binary_search(&name.to_ascii_lowercase()).is_err();
        let name = [format!("{TITLE}.txt")].into_iter().chain(numbered).find(is_free)?;
        let (modified, size) = (SystemTime::now(), text.len() as u64);
        Some(Member { name, modified, size, content: Some(stream::iter([Ok(text)]).boxed()) })
    }
}
