//! Sending events to other systems.

mod delivery;
mod guard;
mod receiver;

pub(crate) use self::{
    delivery::{deliver_forever, send_test},
    guard::Guard,
    receiver::{parse_url, secret},
};
