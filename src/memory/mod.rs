//! The server's one memory budget, and who holds how much of it.
//!
//! The [`Pools`] are the server's totals. Each connection draws on them through its
//! [`ConnectionBudget`], and each of its requests through a [`RequestBudget`], which the functions
//! here find by the running task. Outside a request they always succeed.
//!
//! A request waits for memory only while it holds none, so waiting cannot go round in a circle.
//! What it needs later it gets at once, does without, or is refused.

mod connection;
mod eviction;
mod plan;
mod pools;
mod request;
mod rss;
#[cfg(test)]
pub(crate) mod tests;
mod usage;

pub(crate) use self::{
    connection::{ClientWait, ConnectionBudget, Reservation},
    plan::{MEMORY_RANGE, MemoryPlan},
    pools::{Capacity, Pools},
    request::{
        RequestBudget, admit, ensure, grow_to, in_current_request, lock_per_caller, reserve,
        reserve_urgently, try_reserve,
    },
    rss::purge_allocator,
};

/// What a listing needs to go on at all: a lean page, and the pieces of its reply.
pub(crate) const LISTING_BYTES: usize = 384 << 10;
