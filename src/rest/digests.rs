//! The headers that carry a digest of a body.

use axum::http::{HeaderMap, header};
use base64::{Engine, engine::general_purpose::STANDARD};
use sfv::{Dictionary, ListEntry, Parser};

use crate::{Digest, http::Problem};

/// Pairs of an algorithm's name and a digest; `None` if the text is malformed.
type Stated = Option<Vec<(String, Vec<u8>)>>;

/// More different digests than this cannot all be right.
const ALGORITHMS: usize = 4;

struct Field {
    name: &'static str,
    form: &'static str,
    parse: fn(&str) -> Stated,
}

const FIELDS: [Field; 5] = [
    Field { name: "content-digest", form: "sha-256=:BASE64:", parse: structured },
    Field { name: "repr-digest", form: "sha-256=:BASE64:", parse: structured },
    Field { name: "digest", form: "sha-256=BASE64", parse: rfc_3230 },
    Field { name: "content-md5", form: "BASE64", parse: content_md5 },
    Field { name: "oc-checksum", form: "SHA1:HEX", parse: own_cloud },
];

/// A SHA-256 as `Repr-Digest` has it.
pub(super) fn field(sha256: &[u8; 32]) -> String {
    let mut field = String::with_capacity(54);
    field.push_str("sha-256=:");
    STANDARD.encode_string(sha256, &mut field);
    field.push(':');
    field
}

/// The digests that a request states. One that would go unchecked is refused, not ignored.
pub(super) fn stated(headers: &HeaderMap) -> Result<Vec<Digest>, Problem> {
    let mut digests = Vec::new();
    for (name, value) in headers {
        let text = || String::from_utf8_lossy(value.as_bytes());
        if name == header::TRAILER && text().to_ascii_lowercase().contains("digest") {
            return Err(Problem::bad_request("send a digest as a header, not as a trailer"));
        }
        if let Some(field) = FIELDS.iter().find(|field| field.name == name.as_str()) {
            for digest in field.digests(&text())? {
                if !digests.contains(&digest) {
                    digests.push(digest);
                }
            }
        }
        if digests.len() > ALGORITHMS {
            return Err(Problem::bad_request("the request's digests contradict each other"));
        }
    }
    Ok(digests)
}

impl Field {
    fn digests(&self, text: &str) -> Result<Vec<Digest>, Problem> {
        let Self { name, form, parse } = self;
        let malformed = || Problem::bad_request(format!("{name} is malformed; write {form}"));
        let mut digests = Vec::new();
        for (algorithm, bytes) in parse(text).ok_or_else(malformed)? {
            let digest = match &*algorithm.to_ascii_lowercase() {
                "sha-256" | "sha256" => bytes.try_into().map(Digest::Sha256),
                "sha-512" | "sha512" => bytes.try_into().map(Digest::Sha512),
                "sha" | "sha-1" | "sha1" => bytes.try_into().map(Digest::Sha1),
                "md5" => bytes.try_into().map(Digest::Md5),
                _ => continue,
            };
            digests.push(digest.map_err(|_| {
                Problem::bad_request(format!("the {algorithm} in {name} has the wrong length"))
                    .with_hint(&format!("write {form}"))
            })?);
        }
        if digests.is_empty() {
            return Err(Problem::bad_request(format!(
                "{name} has no algorithm that is checked here; use SHA-256, SHA-512, SHA-1 or MD5"
            )));
        }
        Ok(digests)
    }
}

fn structured(text: &str) -> Stated {
    let members: Dictionary = Parser::new(text).parse().ok()?;
    let pair = |(algorithm, member): (&sfv::Key, &ListEntry)| {
        let ListEntry::Item(item) = member else { return None };
        Some((algorithm.as_str().to_owned(), item.bare_item.as_byte_sequence()?.to_vec()))
    };
    members.iter().map(pair).collect()
}

fn rfc_3230(text: &str) -> Stated {
    let pair = |member: &str| {
        let (algorithm, digest) = member.trim_ascii().split_once('=')?;
        // Some algorithms that are not checked here have other encodings.
        Some((algorithm.to_owned(), STANDARD.decode(digest).unwrap_or_default()))
    };
    text.split(',').map(pair).collect()
}

fn content_md5(text: &str) -> Stated {
    Some(vec![("md5".to_owned(), STANDARD.decode(text).ok()?)])
}

fn own_cloud(text: &str) -> Stated {
    let pair = |member: &str| {
        let (algorithm, digest) = member.split_once(':')?;
        Some((algorithm.to_owned(), hex::decode(digest).unwrap_or_default()))
    };
    text.split_ascii_whitespace().map(pair).collect()
}

#[cfg(test)]
mod tests {
    use axum::http::HeaderName;
    use proptest::prelude::*;

    use super::*;

    fn read(name: &'static str, value: &str) -> Result<Vec<Digest>, Problem> {
        stated(&HeaderMap::from_iter([(HeaderName::from_static(name), value.parse().unwrap())]))
    }

    proptest! {
        #![proptest_config(crate::http::seeded())]

        #[test]
        fn every_form_gives_the_same_digest(sha256: [u8; 32]) {
            for (name, value) in [
                ("repr-digest", field(&sha256)),
                ("content-digest", format!("crc32c=:AAAAAA==:, {}", field(&sha256))),
                ("digest", format!("UNIXsum=30637, SHA-256={}", STANDARD.encode(sha256))),
                ("oc-checksum", format!("ADLER32:1 SHA256:{}", hex::encode_upper(sha256))),
            ] {
                prop_assert_eq!(read(name, &value).unwrap(), [Digest::Sha256(sha256)]);
            }
        }

        #[test]
        fn a_stated_digest_is_never_ignored(value in "(sha-256|md5|SHA1|[=:, (A0]|A{22}==){0,6}") {
            for field in FIELDS {
                prop_assert!(!read(field.name, &value).is_ok_and(|digests| digests.is_empty()));
            }
        }
    }
}
