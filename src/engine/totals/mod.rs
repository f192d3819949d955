//! Folders' totals, and the quotas that limit them.
//!
//! A write changes only its own directory's report. Pushes then carry that up, one level at a time.
//! Each is absolute and has a serial, so any process may repeat any push, in any order.

mod meter;
mod push;
mod quotas;
mod survey;

pub(super) use self::{
    meter::Meter,
    push::Pusher,
    quotas::Quotas,
    survey::{Reach, Survey},
};
