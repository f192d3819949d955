//! The checksums that S3's clients choose among.

use axum::http::HeaderMap;
use base64::{Engine, engine::general_purpose::STANDARD};
use crc_fast::CrcAlgorithm;
use md5::Md5;
use sha1::Sha1;
use sha2::{Digest, Sha256, Sha512};
use twox_hash::{XxHash3_64, XxHash3_128, XxHash64};

use super::{
    errors::{bad_request, invalid_request},
    request::set_header,
    xml::Xml,
};
use crate::{
    api::{Algorithm, Checksum},
    http::common::Problem,
};

const HEADER_PREFIX: &str = "x-amz-checksum-";
pub(super) const TYPE_HEADER: &str = "x-amz-checksum-type";
pub(super) const ALGORITHM_HEADER: &str = "x-amz-checksum-algorithm";
const ALL: [(Algorithm, &str); 10] = [
    (Algorithm::Crc32, "CRC32"),
    (Algorithm::Crc32c, "CRC32C"),
    (Algorithm::Crc64Nvme, "CRC64NVME"),
    (Algorithm::Sha1, "SHA1"),
    (Algorithm::Sha256, "SHA256"),
    (Algorithm::Sha512, "SHA512"),
    (Algorithm::Md5, "MD5"),
    (Algorithm::XxHash64, "XXHASH64"),
    (Algorithm::XxHash3, "XXHASH3"),
    (Algorithm::XxHash128, "XXHASH128"),
];

pub(super) struct Hasher {
    algorithm: Algorithm,
    state: Box<State>,
}

enum State {
    Crc(crc_fast::Digest, usize),
    Sha1(Sha1),
    Sha256(Sha256),
    Sha512(Sha512),
    Md5(Md5),
    XxHash64(XxHash64),
    XxHash3(XxHash3_64),
    XxHash128(XxHash3_128),
}

impl Hasher {
    pub fn new(algorithm: Algorithm) -> Self {
        let state = match (crc_of(algorithm), algorithm) {
            (Some((crc, bytes)), _) => State::Crc(crc_fast::Digest::new(crc), bytes),
            (_, Algorithm::Sha1) => State::Sha1(Sha1::new()),
            (_, Algorithm::Sha256) => State::Sha256(Sha256::new()),
            (_, Algorithm::Sha512) => State::Sha512(Sha512::new()),
            (_, Algorithm::XxHash64) => State::XxHash64(XxHash64::with_seed(0)),
            (_, Algorithm::XxHash3) => State::XxHash3(XxHash3_64::new()),
            (_, Algorithm::XxHash128) => State::XxHash128(XxHash3_128::new()),
            _ => State::Md5(Md5::new()),
        };
        Self { algorithm, state: Box::new(state) }
    }

    pub fn update(&mut self, data: &[u8]) {
        match &mut *self.state {
            State::Crc(it, _) => it.update(data),
            State::Sha1(it) => it.update(data),
            State::Sha256(it) => it.update(data),
            State::Sha512(it) => it.update(data),
            State::Md5(it) => it.update(data),
            State::XxHash64(it) => std::hash::Hasher::write(it, data),
            State::XxHash3(it) => std::hash::Hasher::write(it, data),
            State::XxHash128(it) => it.write(data),
        }
    }

    pub fn finish(self) -> Checksum {
        let value = match *self.state {
            State::Crc(it, bytes) => it.finalize().to_be_bytes()[8 - bytes..].to_vec(),
            State::Sha1(it) => it.finalize().to_vec(),
            State::Sha256(it) => it.finalize().to_vec(),
            State::Sha512(it) => it.finalize().to_vec(),
            State::Md5(it) => it.finalize().to_vec(),
            State::XxHash64(it) => std::hash::Hasher::finish(&it).to_be_bytes().to_vec(),
            State::XxHash3(it) => std::hash::Hasher::finish(&it).to_be_bytes().to_vec(),
            State::XxHash128(it) => it.finish_128().to_be_bytes().to_vec(),
        };
        Checksum { algorithm: self.algorithm, value, is_composite: false }
    }
}

/// With its length in bytes.
fn crc_of(algorithm: Algorithm) -> Option<(CrcAlgorithm, usize)> {
    match algorithm {
        Algorithm::Crc32 => Some((CrcAlgorithm::Crc32IsoHdlc, 4)),
        Algorithm::Crc32c => Some((CrcAlgorithm::Crc32Iscsi, 4)),
        Algorithm::Crc64Nvme => Some((CrcAlgorithm::Crc64Nvme, 8)),
        _ => None,
    }
}

/// That of an object, from the size and the checksum of each part. Only a CRC can be of all its bytes.
pub(super) fn of_parts(
    algorithm: Algorithm,
    is_composite: bool,
    parts: &[(u64, Checksum)],
) -> Option<Checksum> {
    if is_composite {
        let mut hasher = Hasher::new(algorithm);
        parts.iter().for_each(|(_, part)| hasher.update(&part.value));
        return Some(Checksum { is_composite, ..hasher.finish() });
    }
    let (crc, bytes) = crc_of(algorithm)?;
    let whole = parts.iter().filter(|(size, _)| *size > 0).fold(0, |whole, (size, part)| {
        let part = part.value.iter().fold(0, |number, &byte| number << 8 | u64::from(byte));
        crc_fast::checksum_combine(crc, whole, part, *size)
    });
    Some(Checksum { algorithm, value: whole.to_be_bytes()[8 - bytes..].to_vec(), is_composite })
}

pub(super) fn name(algorithm: Algorithm) -> &'static str {
    ALL.iter().find(|it| it.0 == algorithm).map_or("", |it| it.1)
}

pub(super) fn named(text: &str) -> Result<Algorithm, Problem> {
    let found = ALL.iter().find(|it| it.1.eq_ignore_ascii_case(text));
    found
        .map(|it| it.0)
        .ok_or_else(|| invalid_request(format!("{text:.40?} is no checksum that is known here")))
}

pub(super) fn named_by_header(header: &str) -> Option<Algorithm> {
    named(header.strip_prefix(HEADER_PREFIX)?).ok()
}

pub(super) fn type_name(is_composite: bool) -> &'static str {
    if is_composite { "COMPOSITE" } else { "FULL_OBJECT" }
}

pub(super) fn encode(checksum: &Checksum) -> String {
    STANDARD.encode(&checksum.value)
}

/// A composite one ends in the number of its parts.
fn encode_whole(checksum: &Checksum, parts: u32) -> String {
    if checksum.is_composite { format!("{}-{parts}", encode(checksum)) } else { encode(checksum) }
}

/// The one among a request's headers. One that is not known is refused, since it could not be checked.
pub(super) fn stated(headers: &HeaderMap) -> Result<Option<(Algorithm, String)>, Problem> {
    let mut all = headers.iter().filter_map(|(header, value)| {
        let name = header.as_str().strip_prefix(HEADER_PREFIX)?;
        let value = String::from_utf8_lossy(value.as_bytes()).into_owned();
        (!matches!(name, "type" | "algorithm" | "mode")).then(|| Ok((named(name)?, value)))
    });
    match (all.next(), all.next()) {
        (stated, None) => stated.transpose(),
        _ => Err(invalid_request("send one x-amz-checksum- header at most")),
    }
}

/// The number of parts may be left out.
pub(super) fn require_equal(actual: &Checksum, parts: u32, stated: &str) -> Result<(), Problem> {
    if stated == encode(actual) || stated == encode_whole(actual, parts) {
        return Ok(());
    }
    let (name, actual) = (name(actual.algorithm), encode_whole(actual, parts));
    let detail =
        format!("the {name} is {actual}, not {stated:.100} as stated; nothing was changed");
    Err(bad_request("BadDigest", detail))
}

pub(super) fn add_header(headers: &mut HeaderMap, checksum: &Checksum, parts: u32) {
    let header = format!("{HEADER_PREFIX}{}", name(checksum.algorithm));
    set_header(headers, &header, &encode_whole(checksum, parts));
}

pub(super) fn add_element(xml: &mut Xml, checksum: &Checksum, parts: u32) {
    xml.text(&format!("Checksum{}", name(checksum.algorithm)), &encode_whole(checksum, parts));
}

#[cfg(test)]
mod tests {
    use super::*;

    fn of(algorithm: Algorithm, data: &[u8]) -> Checksum {
        let mut hasher = Hasher::new(algorithm);
        hasher.update(data);
        hasher.finish()
    }

    #[test]
    fn each_has_its_published_check_value() {
        let crcs = [Algorithm::Crc32, Algorithm::Crc32c, Algorithm::Crc64Nvme];
        let values = crcs.map(|algorithm| hex::encode(of(algorithm, b"123456789").value));
        assert_eq!(values, ["cbf43926", "e3069283", "ae8b14860a799888"]);
        let hashes = [Algorithm::XxHash64, Algorithm::XxHash3, Algorithm::XxHash128];
        let values = hashes.map(|algorithm| hex::encode(of(algorithm, b"").value));
        assert_eq!(
            values,
            ["ef46db3751d8e999", "2d06800538d394c2", "99aa06d3014798d86001c324468d497f"]
        );
    }

    #[test]
    fn the_crcs_of_parts_make_that_of_the_whole() {
        for algorithm in [Algorithm::Crc32, Algorithm::Crc32c, Algorithm::Crc64Nvme] {
            let parts =
                [&b"1234"[..], b"56789", b""].map(|it| (it.len() as u64, of(algorithm, it)));
            assert_eq!(of_parts(algorithm, false, &parts), Some(of(algorithm, b"123456789")));
        }
    }
}
