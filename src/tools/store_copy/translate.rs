//! What must differ in the copy, because stores differ in the chunks and inline content they take.

use bytes::Bytes;
use twox_hash::XxHash3_128;
use uuid::{Builder, Uuid};

use crate::{
    Result,
    format::{
        Claim, Dentry, Disposal, History, Inline, Inode, Layout, Purpose, Reference, Resource,
        Retention, decode, encode,
    },
    store::{Row, Section, Tuning},
};

/// For the rows of one partition. Inline content that the target would not keep so is *spilled*:
/// it becomes an extent.
pub(super) struct Translator {
    pub partition: Uuid,
    pub source: Tuning,
    pub target: Tuning,
    pub spills_all: bool,
    /// A purge may have passed a row already, and would never release an extent given to it.
    pub is_purging: bool,
}

pub(super) struct Translated {
    pub row: Row,
    /// What has to be spilled before the row is written, each with its file's name.
    pub spills: Vec<(Inline, String)>,
}

/// Into how many equal chunks one must be cut to fit the target.
pub(super) fn parts(chunk_bytes: u32, target: Tuning) -> u32 {
    let fewest = chunk_bytes.div_ceil(target.chunk_bytes).max(1);
    (fewest..=chunk_bytes).find(|&parts| chunk_bytes.is_multiple_of(parts)).unwrap_or(1)
}

/// The same in every run.
pub(super) fn spilled_id(directory: Uuid, inline: Uuid) -> Uuid {
    let hash = XxHash3_128::oneshot([directory.into_bytes(), inline.into_bytes()].as_flattened());
    Builder::from_random_bytes(hash.to_be_bytes()).into_uuid()
}

impl Translator {
    /// `None` for a row that the copy does not have.
    pub fn row(&self, section: Section, value: Bytes) -> Result<Option<Translated>> {
        let mut spills = Vec::new();
        let value = match section {
            Section::Entries => {
                let row = self.dentry(decode(&value)?, &mut spills).into_row();
                return Ok(Some(Translated { row, spills }));
            }
            Section::Past => {
                let mut inode = decode(&value)?;
                self.inode(&mut inode, &mut spills);
                encode(&inode)
            }
            Section::History => {
                let mut history: History = decode(&value)?;
                for version in &mut history.versions {
                    version.resource = self.resource(version.resource);
                }
                encode(&history)
            }
            Section::Claims => {
                let mut claim: Claim = decode(&value)?;
                if let Purpose::Extent { chunks } = &mut claim.purpose {
                    *chunks = chunks.saturating_mul(parts(self.source.chunk_bytes, self.target));
                }
                encode(&claim)
            }
            Section::Inline if !self.stays_inline(value.len()) => return Ok(None),
            _ => value,
        };
        Ok(Some(Translated { row: Row::plain(value), spills }))
    }

    fn dentry(&self, mut dentry: Dentry, spills: &mut Vec<(Inline, String)>) -> Dentry {
        let spilled = dentry.inode.as_mut().is_some_and(|inode| self.inode(inode, spills));
        // A file that moves gets new inline content, and its intent expects the old to go with a
        // row. An extent has to be released instead, on whichever side the move does not keep.
        if let Some(intent) = &mut dentry.intent {
            intent.copied |= intent.then.as_mut().is_some_and(|inode| self.inode(inode, spills));
            if spilled && intent.disposal == Disposal::Leaves {
                intent.disposal = Disposal::Replaced(Retention::default());
            }
        }
        dentry
    }

    /// Whether its content has left its row.
    fn inode(&self, inode: &mut Inode, spills: &mut Vec<(Inline, String)>) -> bool {
        let Some(content) = &mut inode.content else { return false };
        let inline = match &mut content.layout {
            Layout::Inline(inline) => *inline,
            Layout::Extent { chunk_bytes, .. } => {
                *chunk_bytes /= parts(*chunk_bytes, self.target);
                return false;
            }
            Layout::Empty | Layout::Appended { .. } => return false,
        };
        content.layout = match self.resource(Resource::Inline(inline)) {
            Resource::Inline(_) => return false,
            Resource::Content(reference) => {
                spills.push((inline, inode.name.clone()));
                Layout::Extent { reference, chunk_bytes: self.target.chunk_bytes }
            }
            _ => Layout::Empty,
        };
        true
    }

    fn resource(&self, resource: Resource) -> Resource {
        match resource {
            Resource::Inline(inline) if self.stays_inline(inline.len as usize) => resource,
            Resource::Inline(_) if self.is_purging => Resource::Nothing,
            Resource::Inline(inline) => {
                Resource::Content(Reference::first(spilled_id(self.partition, inline.id)))
            }
            _ => resource,
        }
    }

    fn stays_inline(&self, len: usize) -> bool {
        !self.spills_all && len <= self.target.inline_bytes
    }
}
