//! The REST routes.

mod uploads;

use crate::harness::Case;

pub fn cases() -> Vec<Case> {
    [uploads::cases()].into_iter().flatten().collect()
}
