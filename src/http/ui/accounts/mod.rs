//! The pages about accounts. They need no script.

mod forms;
mod pages;

pub(super) use self::pages::Filter;
pub(crate) use self::{
    forms::submit,
    pages::{groups, locks, me, mount, user, users},
};
