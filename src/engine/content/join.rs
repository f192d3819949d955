//! Making one content of several, whose chunks stay where they are.
//!
//! A join is a chain of records, as appends are. Each holds references to a run of the parts.

use std::sync::Arc;

use futures_util::{StreamExt, TryStreamExt, stream};
use uuid::Uuid;

use super::{Contents, Hashers, empty_content, resume_sha256};
use crate::{
    Digest, Error, Path, Result,
    api::ObjectPart,
    engine::{
        commit::Abort,
        references,
        tree::ResolvedDir,
        txn::claims::{self, ClaimGuard},
    },
    format::{
        Content, ContentRecord, Header, JoinedPart, Layout, Piece, Purpose, Reference, encode,
        length,
    },
};

const AT_ONCE: usize = 16;

/// Content that is to be joined. It is not inline.
pub(crate) struct Source {
    pub content: Content,
    /// What errors call it.
    pub path: Path,
}

/// Content that is in no file yet. One commit must redeem all of its claims.
pub(crate) struct Joined {
    pub content: Content,
    pub claims: Vec<ClaimGuard>,
}

impl Contents {
    /// The hash of the whole after each of `sources`, for which it reads all but the first.
    /// It holds the whole to `digests`.
    pub async fn hash_in_turn(
        self: &Arc<Self>,
        sources: &[Source],
        digests: &[Digest],
    ) -> Result<Vec<Vec<u8>>> {
        let (mut hashers, mut states) = (Hashers::for_new_file(digests, false), Vec::new());
        for Source { content, path } in sources {
            let known = match content.layout.reference() {
                Some(first) if states.is_empty() && digests.is_empty() => {
                    self.read_record(first.content).await?
                }
                _ => None,
            };
            if let Some(record) = known {
                hashers.whole = resume_sha256(&record.hash_state)?;
            } else {
                let mut chunks = self.read(content, 0..content.size, path.clone());
                while let Some(chunk) = chunks.try_next().await? {
                    hashers.update(&chunk);
                }
            }
            states.push(hashers.state());
        }
        hashers.verify().map(|()| states)
    }

    /// Aborts with `Outdated` if a source has died. `states` are from `hash_in_turn`.
    pub async fn join(
        &self,
        dir: &Arc<ResolvedDir>,
        sources: &[Source],
        states: &[Vec<u8>],
    ) -> Result<Joined, Abort> {
        let mut joined = Joined { content: empty_content(), claims: Vec::new() };
        let (mut base, mut parts, mut pieces) = (None, Vec::new(), 0);
        let last = sources.iter().rposition(|source| source.content.size > 0);
        for (index, (Source { content, .. }, state)) in sources.iter().zip(states).enumerate() {
            let Some(part) = self.as_part(content).await? else { continue };
            pieces += part.pieces.len();
            parts.push(part);
            if pieces < self.tuning.pieces_per_join && Some(index) != last {
                continue;
            }
            let claim = self.claim_parts(dir, &parts).await?;
            let id = claim.claim_ref.id;
            joined.claims.push(claim);
            for claim in &mut joined.claims {
                claim.keep_alive().await?;
            }
            let mut record =
                ContentRecord::new(base.as_ref(), Piece::join(id, &parts), state.clone());
            (record.parts, pieces) = (std::mem::take(&mut parts), 0);
            let header = Header { record: Some(record.clone()), ..Header::default() };
            self.committer.store.seed(id, encode(&header)).await?;
            let reference = Reference::first(id);
            joined.content = Hashers::continuing(resume_sha256(state)?)
                .content(length(&record.pieces), Layout::Appended { reference });
            base = Some((reference, record));
        }
        Ok(joined)
    }

    /// Those that `content` was joined from, without any that were empty.
    pub async fn parts_of(&self, content: &Content) -> Result<Vec<ObjectPart>> {
        let gone =
            || Error::unavailable("the file was replaced while it was being read; try again");
        let (mut parts, mut rest) = (Vec::new(), content.size);
        let mut next: Option<Uuid> = content.layout.reference().map(|it| it.content);
        while let Some(id) = next.filter(|_| rest > 0) {
            let record = self.read_record(id).await?.ok_or_else(gone)?;
            if record.parts.is_empty() {
                return Ok(Vec::new());
            }
            for JoinedPart { pieces, checksum, .. } in record.parts.into_iter().rev() {
                rest = rest.saturating_sub(length(&pieces).max(1));
                parts.push(ObjectPart { size: length(&pieces), checksum });
            }
            next = record.base.map(|base| base.content);
        }
        parts.reverse();
        Ok(parts)
    }

    /// With a reference that is yet to be taken. `None` if it is empty.
    async fn as_part(&self, content: &Content) -> Result<Option<JoinedPart>, Abort> {
        let Some(Reference { content: id, .. }) = content.layout.reference() else {
            return Ok(None);
        };
        let pieces = match content.layout {
            Layout::Extent { chunk_bytes, .. } => {
                vec![Piece::extent(id, content.size, chunk_bytes)]
            }
            _ => self.read_record(id).await?.ok_or(Abort::Outdated)?.pieces,
        };
        let checksum = content.object.as_ref().and_then(|object| object.chosen.clone());
        let reference = Reference { content: id, id: self.committer.env.id() };
        Ok(Some(JoinedPart { reference, pieces, checksum }))
    }

    async fn claim_parts(
        &self,
        dir: &Arc<ResolvedDir>,
        parts: &[JoinedPart],
    ) -> Result<ClaimGuard, Abort> {
        let taken: Vec<_> = parts.iter().map(|part| part.reference).collect();
        let claim = claims::open(&self.committer, dir, Purpose::Join(taken.clone())).await?;
        let acquire = |reference| references::acquire(&self.committer, reference);
        stream::iter(taken).map(Ok).try_for_each_concurrent(AT_ONCE, acquire).await?;
        Ok(claim)
    }
}
