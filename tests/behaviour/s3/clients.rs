//! S3's real clients, each driven by its script in `tests/clients`.

use crate::harness::Case;

pub fn cases() -> Vec<Case> {
    Vec::new()
}
