//! What a check says, for people and as JSON.

use std::{fmt, ops::AddAssign};

use serde::Serialize;

#[derive(Debug, Serialize)]
pub(crate) struct Report {
    pub clean: bool,
    #[serde(flatten)]
    pub counts: Counts,
    pub problems: Vec<Problem>,
    pub unlisted_problems: u64,
    /// Looked wrong at every look, but writes never paused for long enough to be sure.
    pub doubts: Vec<Problem>,
    pub repaired: Vec<Problem>,
}

/// Exact if nothing was written during the check.
#[derive(Clone, Copy, Debug, Default, Serialize)]
pub(crate) struct Counts {
    /// Those in deleted folders included.
    pub files: u64,
    /// Without the root.
    pub directories: u64,
    /// Replaced and deleted entries that can be restored.
    pub versions: u64,
    pub extents: u64,
    pub chunks: u64,
    /// Share links, expired ones too until they are swept.
    pub links: u64,
    /// Resumable uploads, published and expired ones too until they are swept.
    pub uploads: u64,
    /// Browsers' sessions, expired ones too until they are swept.
    pub sessions: u64,
    /// Those that the store keeps, and not those of a users file.
    pub users: u64,
    /// As they are stored, so some twice, and expired ones until they are dropped.
    pub events: u64,
    /// Waiting for a sweeper.
    pub jobs: u64,
    /// Partitions that changed during every reading, so that their rows could not be added up.
    pub busy: u64,
}

impl AddAssign for Counts {
    fn add_assign(&mut self, other: Self) {
        self.files += other.files;
        self.directories += other.directories;
        self.versions += other.versions;
        self.extents += other.extents;
        self.chunks += other.chunks;
        self.links += other.links;
        self.uploads += other.uploads;
        self.sessions += other.sessions;
        self.users += other.users;
        self.events += other.events;
        self.jobs += other.jobs;
        self.busy += other.busy;
    }
}

#[derive(Debug, Serialize)]
pub(crate) struct Problem {
    pub kind: Kind,
    /// Begins with a folder's id if no path leads there. `None` if no file or folder is affected.
    pub path: Option<String>,
    pub detail: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Kind {
    DamagedJournal,
    DamagedRow,
    WrongTotals,
    DanglingEntry,
    MissingContent,
    CorruptContent,
    WrongDigest,
    MissingReference,
    SharedReference,
    DuplicateDirectory,
    DuplicateId,
    Cycle,
    OrphanedDirectory,
    StrandedWork,
    Leak,
}

impl fmt::Display for Problem {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let kind = serde_json::to_value(self.kind).map_err(|_| fmt::Error)?;
        write!(out, "{}: ", kind.as_str().unwrap_or_default())?;
        if let Some(path) = &self.path {
            // A damaged name may hold anything, and this goes to a terminal.
            write!(out, "{}: ", path.replace(char::is_control, "\u{fffd}"))?;
        }
        out.write_str(&self.detail)
    }
}

impl fmt::Display for Report {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        for (label, list) in
            [("repaired ", &self.repaired), ("", &self.problems), ("perhaps ", &self.doubts)]
        {
            list.iter().try_for_each(|problem| writeln!(out, "{label}{problem}"))?;
        }
        let Counts { files, directories, versions, extents, chunks, .. } = self.counts;
        let Counts { links, uploads, jobs, busy, .. } = self.counts;
        writeln!(
            out,
            "files: {files}, directories: {directories}, versions: {versions}, \
             extents: {extents}, chunks: {chunks}, links: {links}, uploads: {uploads}, jobs: {jobs}"
        )?;
        if busy > 0 {
            writeln!(out, "partitions too busy to add up: {busy}")?;
        }
        if !self.doubts.is_empty() {
            let doubts = self.doubts.len();
            writeln!(out, "doubts: {doubts}; check again while nothing is being written")?;
        }
        match self.problems.len() as u64 + self.unlisted_problems {
            _ if self.clean => write!(out, "clean"),
            problems => write!(out, "problems: {problems}"),
        }
    }
}
