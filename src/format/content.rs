//! How a file's bytes are found.

use serde::{Deserialize, Serialize};
use twox_hash::XxHash3_64;
use uuid::Uuid;

use super::is_default;
use crate::{
    api::{Checksum, LegacyChecksums, ObjectChecksums, object_etag},
    store::{Key, Section},
};

/// What an inode knows of its file's bytes.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Content {
    pub size: u64,
    #[serde(with = "hex")]
    pub sha256: [u8; 32],
    #[serde(default, skip_serializing_if = "is_default")]
    pub legacy: Option<LegacyChecksums>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub object: Option<Box<ObjectChecksums>>,
    #[serde(rename = "data")]
    pub layout: Layout,
}

impl Content {
    pub fn bare(size: u64, sha256: [u8; 32], layout: Layout) -> Self {
        Self { size, sha256, legacy: None, object: None, layout }
    }

    pub fn object_etag(&self) -> String {
        object_etag(&self.sha256, self.legacy.as_ref(), self.object.as_deref())
    }
}

/// Where the bytes lie.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Layout {
    Empty,
    Inline(Inline),
    /// One extent, whose id is the content's. It can be read without its record.
    Extent {
        reference: Reference,
        chunk_bytes: u32,
    },
    /// Appended or joined extents, which the content's record lists.
    Appended {
        reference: Reference,
    },
}

impl Layout {
    pub fn reference(&self) -> Option<Reference> {
        match *self {
            Self::Extent { reference, .. } | Self::Appended { reference } => Some(reference),
            Self::Empty | Self::Inline(_) => None,
        }
    }
}

/// Content in a row of the file's own directory.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Inline {
    pub id: Uuid,
    pub len: u32,
    pub checksum: u64,
}

impl Inline {
    pub fn new(id: Uuid, data: &[u8]) -> Self {
        Self { id, len: data.len() as u32, checksum: XxHash3_64::oneshot(data) }
    }

    pub fn key(&self) -> Key {
        Section::Inline.key(self.id.to_string())
    }
}

/// Keeps content alive. The first has the content's own id; each other is a row of its record.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Reference {
    pub content: Uuid,
    pub id: Uuid,
}

impl Reference {
    pub fn first(content: Uuid) -> Self {
        Self { content, id: content }
    }

    pub fn key(&self) -> Key {
        Section::References.key(self.id.to_string())
    }
}

/// A row of `References`.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum ReferenceState {
    Held,
    /// Its copy was given up. The row stays, so that a copier who wakes cannot take it after all.
    Revoked,
}

/// The header of a content's record, a partition with the id of the extent or the join that it adds to `base`.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct ContentRecord {
    /// At zero the content is dead, and stays so.
    pub holders: u64,
    pub first_held: bool,
    /// For an append: the reference that the file had until then.
    pub base: Option<Reference>,
    /// All of the content, in order. The last is this record's own.
    pub pieces: Vec<Piece>,
    /// SHA-256, not yet finalised, for the next append to go on from.
    #[serde(with = "hex")]
    pub hash_state: Vec<u8>,
    /// What its own piece stands for, if that is a join.
    #[serde(default, skip_serializing_if = "is_default")]
    pub parts: Vec<JoinedPart>,
}

/// Other content, which a join keeps alive and reads in place.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct JoinedPart {
    pub reference: Reference,
    /// As its own record lists them. None is a join.
    pub pieces: Vec<Piece>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub checksum: Option<Checksum>,
}

/// At level 0, an extent or a join. Above, `FAN_OUT` pieces of the level below, found in the record `id`.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Piece {
    pub id: Uuid,
    pub len: u64,
    #[serde(default, skip_serializing_if = "is_default")]
    pub level: u8,
    #[serde(default, skip_serializing_if = "is_default")]
    pub chunk_bytes: u32,
    /// It has no chunks, and stands for the parts of the record `id`.
    #[serde(default, skip_serializing_if = "is_default")]
    pub is_join: bool,
}

pub(crate) fn length(pieces: &[Piece]) -> u64 {
    pieces.iter().fold(0, |sum, piece| sum.saturating_add(piece.len))
}

impl Piece {
    pub fn extent(id: Uuid, len: u64, chunk_bytes: u32) -> Self {
        Self { id, len, level: 0, chunk_bytes, is_join: false }
    }

    pub fn join(id: Uuid, parts: &[JoinedPart]) -> Self {
        let len = parts.iter().map(|part| length(&part.pieces)).fold(0, u64::saturating_add);
        Self { is_join: true, ..Self::extent(id, len, 0) }
    }

    pub fn chunks(&self) -> u32 {
        self.len.div_ceil(self.chunk_bytes.max(1).into()) as u32
    }
}

impl ContentRecord {
    const FAN_OUT: usize = 16;

    /// With only its first reference.
    pub fn new(base: Option<&(Reference, Self)>, own: Piece, hash_state: Vec<u8>) -> Self {
        let mut pieces = base.map(|(_, record)| record.folded()).unwrap_or_default();
        pieces.push(own);
        let base = base.map(|(reference, _)| *reference);
        Self { holders: 1, first_held: true, base, pieces, hash_state, parts: Vec::new() }
    }

    /// The one with the record's id. A join has none.
    pub fn own_extent(&self) -> Option<Piece> {
        self.pieces.last().copied().filter(|own| !own.is_join)
    }

    /// The references that it holds to other content.
    pub fn held(&mut self) -> impl Iterator<Item = &mut Reference> {
        self.base.iter_mut().chain(self.parts.iter_mut().map(|part| &mut part.reference))
    }

    /// The pieces that an append starts from. Full runs are folded, as digits carry in counting,
    /// so a record stays small however many appends came before it.
    pub fn folded(&self) -> Vec<Piece> {
        let mut pieces = self.pieces.clone();
        while self.fold(&mut pieces).is_some() {}
        pieces
    }

    /// What this record's piece of `level` stands for.
    pub fn unfold(&self, level: u8) -> Option<Vec<Piece>> {
        let mut pieces = self.pieces.clone();
        std::iter::from_fn(|| self.fold(&mut pieces)).nth(usize::from(level).checked_sub(1)?)
    }

    fn fold(&self, pieces: &mut Vec<Piece>) -> Option<Vec<Piece>> {
        let start = pieces.len().checked_sub(Self::FAN_OUT)?;
        let level = pieces[start].level;
        if pieces[start..].iter().any(|piece| piece.level != level) {
            return None;
        }
        let run = pieces.split_off(start);
        pieces.push(Piece {
            level: level + 1,
            ..Piece::extent(self.pieces.last()?.id, length(&run), 0)
        });
        Some(run)
    }
}

/// Covers the chunk's place too, so that a chunk in the wrong place fails its check.
pub(crate) fn chunk_checksum(extent: Uuid, index: u32, data: &[u8]) -> u64 {
    XxHash3_64::oneshot_with_seed(extent.as_u64_pair().1.wrapping_add(index.into()), data)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn thousands_of_appends_keep_records_small_and_unfold_in_order() {
        let mut records: Vec<ContentRecord> = Vec::new();
        for number in 0..5000 {
            let mut pieces = records.last().map(ContentRecord::folded).unwrap_or_default();
            pieces.push(Piece::extent(Uuid::from_u128(number), 3, 8));
            assert!(pieces.len() <= 47);
            records.push(ContentRecord {
                holders: 1,
                first_held: true,
                base: None,
                pieces,
                hash_state: vec![],
                parts: vec![],
            });
        }
        let mut pending = records[4999].pieces.clone();
        let mut backwards = Vec::new();
        while let Some(piece) = pending.pop() {
            assert_eq!(piece.len, 3 * 16u64.pow(piece.level.into()));
            match piece.level {
                0 => backwards.push(piece.id.as_u128()),
                level => {
                    pending.extend(records[piece.id.as_u128() as usize].unfold(level).unwrap())
                }
            }
        }
        assert!(backwards.into_iter().eq((0..5000).rev()));
    }
}

/// What an inode keeps alive. Exactly one inode, intent or claim owns each of these.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Resource {
    #[default]
    Nothing,
    Inline(Inline),
    Content(Reference),
    Directory(Uuid),
}
