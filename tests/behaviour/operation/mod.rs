//! The server as a process: its commands, its signals, and faults around it.

mod commands;
mod faults;
mod relay;
mod stopping;

use crate::harness::Case;

pub fn cases() -> Vec<Case> {
    [commands::cases(), faults::cases(), stopping::cases()].into_iter().flatten().collect()
}
