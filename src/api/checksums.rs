//! What some clients know content by, beside its SHA-256.

use serde::{Deserialize, Serialize};

pub(crate) const EMPTY_MD5: &str = "d41d8cd98f00b204e9800998ecf8427e";

/// Kept only for uploads that ask for them, since they cost more than the upload itself.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct LegacyChecksums {
    #[serde(with = "hex")]
    pub sha1: [u8; 20],
    #[serde(with = "hex")]
    pub md5: [u8; 16],
}

/// Kept with content that came by S3. Its JSON, and that of its parts, is part of the store's format.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct ObjectChecksums {
    /// Of the bytes, or of the parts' MD5s if it has parts.
    #[serde(with = "hex")]
    pub md5: [u8; 16],
    #[serde(default, skip_serializing_if = "is_zero")]
    pub parts: u32,
    /// The one that its sender chose.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub chosen: Option<Checksum>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Checksum {
    pub algorithm: Algorithm,
    #[serde(with = "hex")]
    pub value: Vec<u8>,
    /// It is of the parts' checksums, and not of the bytes.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub is_composite: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub(crate) enum Algorithm {
    Crc32,
    Crc32c,
    Crc64Nvme,
    Sha1,
    Sha256,
    Sha512,
    Md5,
    XxHash64,
    XxHash3,
    XxHash128,
}

fn is_zero(number: &u32) -> bool {
    *number == 0
}

/// S3's ETag, unquoted. Clients take one without a dash for the content's MD5.
pub(crate) fn object_etag(
    sha256: &[u8; 32],
    legacy: Option<&LegacyChecksums>,
    object: Option<&ObjectChecksums>,
) -> String {
    match (object, legacy) {
        (Some(ObjectChecksums { md5, parts: 0, .. }), _)
        | (None, Some(LegacyChecksums { md5, .. })) => hex::encode(md5),
        (Some(ObjectChecksums { md5, parts, .. }), _) => format!("{}-{parts}", hex::encode(md5)),
        (None, None) => hex::encode(&sha256[..16]) + "-1",
    }
}
