//! Drives the real binary over HTTP. Each case runs on the embedded store, and on Cassandra with
//! its requests alternating between two replicas.
//!
//! The Cassandra cases are ignored unless asked for, and need `CASSDAV_TEST_CASSANDRA`.

#[macro_use]
mod harness;

mod access;
mod accounts;
mod browser;
mod changes;
mod deployment;
mod durability;
mod events;
mod folders;
mod history;
mod manual;
mod migration;
mod requests;
mod rest;
mod running;
mod s3;
mod tus;
mod webdav;
mod webhdfs;

fn main() -> std::process::ExitCode {
    let suites = [
        access::cases(),
        accounts::cases(),
        browser::cases(),
        changes::cases(),
        deployment::cases(),
        durability::cases(),
        events::cases(),
        folders::cases(),
        history::cases(),
        manual::cases(),
        migration::cases(),
        running::cases(),
        requests::cases(),
        rest::cases(),
        s3::cases(),
        tus::cases(),
        webdav::cases(),
        webhdfs::cases(),
    ];
    harness::run(suites.into_iter().flatten())
}
