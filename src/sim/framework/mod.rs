//! A `schedule` starts replicas in a `world`, has each `client` run its `command`s while a
//! `follower` reads the feed, and then checks the history, the `events` and the `invariants`. Schedules come from
//! the random `generator`, or from a `scenario`.

mod client;
pub mod command;
pub mod events;
pub mod follower;
pub mod generator;
pub mod invariants;
pub mod reports;
pub mod scenario;
pub mod schedule;
pub mod world;
