//! S3: its operations through boto3, what lies between it and the rest, and the real clients.

mod clients;

use crate::harness::Case;

pub fn cases() -> Vec<Case> {
    [clients::cases()].into_iter().flatten().collect()
}
