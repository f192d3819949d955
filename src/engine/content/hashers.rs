//! The digests of an upload, computed in one pass.

use std::sync::{Arc, OnceLock};

use md5::Md5;
use sha1::Sha1;
use sha2::{Digest as _, Sha256, Sha512, digest::common::hazmat::SerializableState};

use crate::{
    Digest, Error, ErrorKind, Expected, Result,
    api::{LegacyChecksums, ObjectChecksums},
    format::{Content, Layout},
};

#[derive(Clone, Default)]
pub(crate) struct Hashers {
    /// Of the whole file, so in an append it starts from the old content's.
    pub whole: Sha256,
    // These are of the body alone.
    sha256: Option<Sha256>,
    sha512: Option<Sha512>,
    legacy: Option<(Sha1, Md5)>,
    expected: Vec<Digest>,
    /// It may have a SHA-256 by the time that the body has ended.
    late: Option<Arc<OnceLock<Digest>>>,
    object: Option<Arc<OnceLock<ObjectChecksums>>>,
}

impl Hashers {
    pub fn for_body(expected: &Expected, legacy: bool) -> Self {
        let (late, object) = (expected.late_digest.clone(), expected.object_checksums.clone());
        Self { late, object, ..Self::for_new_file(&expected.digests, legacy) }
    }

    pub fn for_new_file(expected: &[Digest], legacy: bool) -> Self {
        let wants = |kind: fn(&Digest) -> bool| expected.iter().any(kind);
        Self {
            sha512: wants(|digest| matches!(digest, Digest::Sha512(_))).then(Sha512::new),
            legacy: (legacy || wants(|digest| matches!(digest, Digest::Sha1(_) | Digest::Md5(_))))
                .then(Default::default),
            expected: expected.to_vec(),
            ..Self::default()
        }
    }

    pub fn for_append(expected: &[Digest], before: Sha256) -> Self {
        let sha256 =
            expected.iter().any(|digest| matches!(digest, Digest::Sha256(_))).then(Sha256::new);
        Self { whole: before, sha256, ..Self::for_new_file(expected, false) }
    }

    pub fn update(&mut self, data: &[u8]) {
        self.whole.update(data);
        self.sha256.iter_mut().for_each(|hasher| hasher.update(data));
        self.sha512.iter_mut().for_each(|hasher| hasher.update(data));
        if let Some((sha1, md5)) = &mut self.legacy {
            sha1.update(data);
            md5.update(data);
        }
    }

    /// Hashes a whole body that is already in memory.
    pub fn over(mut self, data: &[u8]) -> Result<Self> {
        self.update(data);
        self.verify().map(|()| self)
    }

    pub fn verify(&self) -> Result<()> {
        let sha256 = self.sha256.as_ref().unwrap_or(&self.whole);
        let (sha1, md5) = self.legacy.as_ref().map(|(sha1, md5)| (sha1, md5)).unzip();
        for digest in self.expected.iter().chain(self.late.as_deref().and_then(OnceLock::get)) {
            let (name, stated, actual): (_, &[u8], _) = match digest {
                Digest::Sha256(stated) => ("SHA-256", stated, Some(so_far(sha256))),
                Digest::Sha512(stated) => ("SHA-512", stated, self.sha512.as_ref().map(so_far)),
                Digest::Sha1(stated) => ("SHA-1", stated, sha1.map(so_far)),
                Digest::Md5(stated) => ("MD5", stated, md5.map(so_far)),
            };
            if actual.as_deref() != Some(stated) {
                let (stated, actual) =
                    (hex::encode(stated), hex::encode(actual.unwrap_or_default()));
                let message = format!(
                    "the content's {name} is {actual}, not {stated} as stated; nothing was changed"
                );
                return Err(Error::new(ErrorKind::DigestMismatch, message));
            }
        }
        Ok(())
    }

    pub fn content(&self, size: u64, layout: Layout) -> Content {
        Content {
            size,
            sha256: self.whole.clone().finalize().into(),
            legacy: self.legacy_checksums(),
            object: self.object.as_deref().and_then(OnceLock::get).cloned().map(Box::new),
            layout,
        }
    }

    pub fn state(&self) -> Vec<u8> {
        self.whole.serialize().to_vec()
    }

    /// For content that continues `whole`, and so has no checksums of the other kinds.
    pub fn continuing(whole: Sha256) -> Self {
        Self { whole, ..Self::default() }
    }

    fn legacy_checksums(&self) -> Option<LegacyChecksums> {
        let (sha1, md5) = self.legacy.clone()?;
        Some(LegacyChecksums { sha1: sha1.finalize().into(), md5: md5.finalize().into() })
    }
}

fn so_far(hasher: &(impl sha2::Digest + Clone)) -> Vec<u8> {
    hasher.clone().finalize().to_vec()
}

pub(crate) fn empty_content() -> Content {
    Hashers::default().content(0, Layout::Empty)
}

pub(crate) fn resume_sha256(state: &[u8]) -> Result<Sha256> {
    let hasher = state.try_into().ok().and_then(|state| Sha256::deserialize(state).ok());
    hasher.ok_or_else(|| Error::corrupt("the stored state of the file's hash is damaged"))
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The state is stored, and its layout is the `sha2` crate's: an upgrade must not change it.
    #[test]
    fn a_stored_hash_state_still_resumes() {
        let state = format!(
            "67e6096a85ae67bb72f36e3c3af54fa57f520e518c68059babd9831f19cde05b{}026162{}",
            "00".repeat(8),
            "00".repeat(61),
        );
        let resumed = resume_sha256(&hex::decode(state).unwrap()).unwrap();
        assert_eq!(resumed.chain_update("c").finalize(), Sha256::digest("abc"));
    }
}
