//! Timing a few sides of one piece of work in turn, for the tables that have no peers.

use std::{path::Path, time::Instant};

use crate::{
    Options,
    figures::{Spread, header},
    process::{Server, settle},
    stores::{Cassandra, Store, start_cassdav},
    timing::Sample,
    work::Result,
};

pub struct Turns<'a> {
    pub options: &'a Options,
    pub disk: &'a Path,
    pub cassandra: Option<&'a Cassandra>,
}

impl Turns<'_> {
    pub fn begin_table(&self, store: Store, subject: &str) {
        println!("\n{store}, {subject}: median (least to most) of {} rounds", self.options.rounds);
        header(&["Work", "cassdav", "Baseline", "Ratio", "Target"]);
    }

    pub async fn ours_and_previous(&self, home: &Path) -> Result<[Server; 2]> {
        let previous = self.options.previous.as_ref().ok_or("this part needs --previous")?;
        Ok([
            start_cassdav(&self.options.program, &home.join("ours"), self.cassandra).await?.0,
            start_cassdav(previous, &home.join("previous"), self.cassandra).await?.0,
        ])
    }

    /// Each side's samples. They take turns at going first.
    pub async fn in_turns<const SIDES: usize>(
        &self,
        servers: &[Server],
        run: impl AsyncFn(usize) -> Result<Sample>,
    ) -> Result<[Vec<Sample>; SIDES]> {
        let pids = servers
            .iter()
            .flat_map(Server::pids)
            .chain(self.cassandra.map(Cassandra::pid).transpose()?);
        let (pids, started) = (Vec::from_iter(pids), Instant::now());
        for side in (0..SIDES).cycle() {
            run(side).await?;
            if side + 1 == SIDES
                && (self.cassandra.is_none() || started.elapsed() > self.options.warm_up)
            {
                break;
            }
        }
        let mut samples = [const { Vec::new() }; SIDES];
        for round in 0..self.options.rounds {
            for side in (0..SIDES).map(|side| (side + round) % SIDES) {
                settle(self.disk, &pids).await?;
                samples[side].push(run(side).await?);
            }
        }
        Ok(samples)
    }
}

/// How many times as long `one` takes as `other`, round by round.
pub fn time_ratio(one: &[Sample], other: &[Sample]) -> Spread {
    Spread::of(one.iter().zip(other).map(|(one, other)| one.seconds_each() / other.seconds_each()))
}
