//! Users, grants and links.

mod grants;
mod links;
pub mod office;
mod sign_in;
mod table;

pub use self::office::{Office, PASSWORD, password_hash};
use crate::harness::Case;

pub fn cases() -> Vec<Case> {
    [grants::cases(), links::cases(), sign_in::cases(), table::cases()]
        .into_iter()
        .flatten()
        .collect()
}
