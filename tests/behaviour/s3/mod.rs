//! S3: its operations through boto3, what lies between it and the rest, and the real clients.

mod clients;
mod operations;
mod upkeep;

use crate::harness::Case;

pub fn cases() -> Vec<Case> {
    [clients::cases(), operations::cases(), upkeep::cases()].into_iter().flatten().collect()
}
