//! Each part of a request is honoured, harmless, or refused with nothing changed.

mod clients;
mod digests;
mod framing;
mod headers;
mod options;

use crate::harness::Case;

pub fn cases() -> Vec<Case> {
    let groups =
        [clients::cases(), digests::cases(), framing::cases(), headers::cases(), options::cases()];
    groups.into_iter().flatten().collect()
}
