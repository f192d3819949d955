//! Measures the rows on one store, and prints them as Markdown tables.

use std::collections::HashMap;

use clap::ValueEnum;

use crate::{
    Options,
    chart::Bar,
    field::{Field, Outcome},
    figures::{self, Spread, header, line, number, verdict},
    peers::Peer,
    rows::{Baseline, PEAK_MEMORY_TARGET_MIB, Row, Run, Table, Target, Who},
    stores::Store,
    timing::Sample,
    work::{Result, Work},
};

pub struct Comparison<'a> {
    pub options: &'a Options,
    pub store: Store,
    pub field: Field<'a>,
    /// From beside the embedded store. Filling the peers again would take minutes.
    pub s3_peers: &'a mut Outcomes,
}

pub type Outcomes = HashMap<Run, Outcome>;

impl Comparison<'_> {
    /// Gives the main table's bars.
    pub async fn run(mut self) -> Result<Vec<Bar>> {
        let mut main = Vec::new();
        for &table in
            Table::value_variants().iter().filter(|table| self.options.tables.contains(table))
        {
            let wanted =
                |row: &Row| self.options.rows.as_ref().is_none_or(|rows| rows.contains(row));
            let rows: Vec<_> = Row::value_variants()
                .iter()
                .copied()
                .filter(|row| row.table() == table && row.applies_to(self.store) && wanted(row))
                .collect();
            if !rows.is_empty() {
                let bars = self.table(table, &rows).await?;
                main.extend(bars.into_iter().filter(|_| table == Table::Main));
            }
        }
        Ok(main)
    }

    async fn table(&mut self, table: Table, rows: &[Row]) -> Result<Vec<Bar>> {
        let name = match table {
            Table::Main => "",
            Table::Wide => ", the wide case",
            Table::Features => ", other features",
            Table::Sizes => ", other sizes",
            Table::Loads => ", other loads",
            Table::S3 => ", by S3",
        };
        println!(
            "\n{}{name}: median (least to most) of {} rounds",
            self.store, self.options.rounds
        );
        header(&["Work", "cassdav", "Baseline", "Ratio", "Target"]);
        let groups: Vec<_> =
            rows.chunk_by(|one, next| self.rivals(*one) == self.rivals(*next)).collect();
        let sizes = self.options.sizes;
        let (mut outcomes, mut bars) = (self.s3_peers.clone(), Vec::new());
        for group in groups {
            let mut runs: Vec<_> =
                group.iter().map(|row| row.ours(sizes)).chain(self.rivals(group[0])).collect();
            runs.retain(|run| !self.s3_peers.contains_key(run));
            outcomes.extend(self.field.measure(&runs).await?);
            for &row in group {
                for baseline in row.baselines(self.store, sizes) {
                    bars.extend(self.print_row(row, &baseline, &outcomes));
                }
            }
        }
        bars.push(self.print_memory(table)?);
        let any_ran = self.peers(rows[0]).any(|peer| self.field.peers.contains_key(&peer));
        if rows[0].has_all_peers(self.store) && any_ran {
            self.print_peers(rows, &outcomes);
        }
        if table == Table::S3 && self.store == Store::Embedded {
            outcomes.retain(|run, _| matches!(run.0, Who::Peer(_)));
            *self.s3_peers = outcomes;
        }
        Ok(bars)
    }

    /// All that is timed beside cassdav for the row.
    fn rivals(&self, row: Row) -> Vec<Run> {
        let baselines = row.baselines(self.store, self.options.sizes);
        let mut runs: Vec<_> = baselines.iter().filter_map(|baseline| baseline.run).collect();
        runs.retain(|run| run.0 != Who::Previous || self.options.previous.is_some());
        let peers = self.peer_runs(row);
        let all = row.has_all_peers(self.store);
        runs.retain(|run| !matches!(run.0, Who::Peer(_)) || !all && peers.contains(run));
        runs.extend(peers.into_iter().filter(|_| all));
        runs
    }

    /// Those that speak the row's protocol.
    fn peers(&self, row: Row) -> impl Iterator<Item = Peer> {
        let by_s3 = row.table() == Table::S3;
        self.options.peers.iter().copied().filter(move |peer| peer.speaks_s3() == by_s3)
    }

    fn peer_runs(&self, row: Row) -> Vec<Run> {
        self.peers(row).map(|peer| (Who::Peer(peer), row.ours(self.options.sizes).1)).collect()
    }

    fn print_row(&self, row: Row, baseline: &Baseline, outcomes: &Outcomes) -> Option<Bar> {
        let samples = |run: Run| outcomes.get(&run)?.as_deref().ok();
        let median =
            |run| Some((run, Spread::of(samples(run)?.iter().map(Sample::seconds_each)).median));
        let timed_peers = self.peer_runs(row).into_iter().filter_map(median);
        let fastest = timed_peers.min_by(|one, other| one.1.total_cmp(&other.1));
        let rival = baseline.run.or(fastest.map(|(run, _)| run));
        let name = match rival {
            Some((Who::Peer(peer), _)) => peer.name(),
            _ => &baseline.name,
        };
        let (title, ours) =
            (row.title(self.options.sizes), self.cell(row.ours(self.options.sizes), outcomes));
        let theirs =
            format!("{name}: {}", rival.map_or("not run".into(), |run| self.cell(run, outcomes)));
        let Some(their_samples) = rival.and_then(samples) else {
            line(&[&title, &ours, &theirs, "", ""]);
            return None;
        };
        let rounds = samples(row.ours(self.options.sizes))?.iter().zip(their_samples);
        let speeds = rounds.map(|(ours, theirs)| theirs.seconds_each() / ours.seconds_each());
        let (ratio, of) = match baseline.target {
            Target::Speed(_) | Target::Unset => (Spread::of(speeds), "speed"),
            Target::Time(_) => (Spread::of(speeds.map(f64::recip)), "time"),
        };
        let shown = ratio.show(&format!("x its {of}"));
        let (bound, target, margin) = match baseline.target {
            Target::Speed(target) => ("at least", target, ratio.median / target),
            Target::Time(target) => ("at most", target, target / ratio.median),
            Target::Unset => {
                line(&[&title, &ours, &theirs, &shown, ""]);
                return None;
            }
        };
        let goal = format!("{bound} {target}x");
        let judged = format!("{goal}, {}", verdict(margin >= 1.0));
        line(&[title.clone(), ours, theirs, shown, judged]);
        let label = format!("{}x the {of} of {name} ({goal})", number(ratio.median));
        Some(Bar { title, label, margin })
    }

    fn print_memory(&self, table: Table) -> Result<Bar> {
        let title = if table == Table::Main { "Peak memory" } else { "Peak memory so far" };
        let peak = self.field.cassdav.peak_memory_mib()?;
        let (goal, margin) = (
            format!("at most {PEAK_MEMORY_TARGET_MIB} MiB"),
            PEAK_MEMORY_TARGET_MIB as f64 / peak as f64,
        );
        line(&[
            title,
            &format!("{peak} MiB"),
            "",
            "",
            &format!("{goal}, {}", verdict(margin >= 1.0)),
        ]);
        Ok(Bar { title: title.into(), label: format!("{peak} MiB ({goal})"), margin })
    }

    fn print_peers(&self, rows: &[Row], outcomes: &Outcomes) {
        let across = |first: String, cell: &dyn Fn(Peer) -> String| -> Vec<String> {
            [first].into_iter().chain(self.peers(rows[0]).map(cell)).collect()
        };
        header(&across("Work".into(), &|peer| peer.name().into()));
        for row in rows {
            let cell =
                |peer| self.cell((Who::Peer(peer), row.ours(self.options.sizes).1), outcomes);
            line(&across(row.title(self.options.sizes), &cell));
        }
        let memory = |peer| {
            let peak = self.field.peers[&peer]
                .as_ref()
                .ok()
                .and_then(|server| server.peak_memory_mib().ok());
            peak.map_or("not running".into(), |peak| format!("{peak} MiB"))
        };
        line(&across("Peak memory so far".into(), &memory));
    }

    fn cell(&self, run: Run, outcomes: &Outcomes) -> String {
        let samples = match outcomes.get(&run) {
            Some(Ok(samples)) => samples,
            Some(Err(cause)) => return format!("failed: {cause}"),
            None => return "not run".into(),
        };
        let figures = match run.1 {
            Work::PutLarge | Work::GetLarge | Work::TusLarge | Work::ZipLarge | Work::Multipart => {
                figures::rate(samples, self.options.sizes.large_mib, " MiB/s")
            }
            Work::PutSmall(_)
            | Work::GetSmall(_)
            | Work::PutEntries(_)
            | Work::GetEntries(_)
            | Work::Mix
            | Work::PutAmong(_)
            | Work::MoveFolders
            | Work::GetSmallSignedIn
            | Work::GetSmallInSession => figures::rate(samples, 1, "/s"),
            Work::ListKeys => {
                let rate = figures::rate(samples, 1, " keys/s");
                match samples[0].count {
                    all if all == self.options.sizes.keys => rate,
                    fewer => format!(
                        "{rate}, of only the {fewer} keys that it stored in {:?}",
                        self.options.fill_time
                    ),
                }
            }
            _ => figures::time(samples),
        };
        match samples.len() {
            all if all == self.options.rounds => figures,
            1 => format!("{figures}, one round"),
            fewer => format!("{figures}, {fewer} rounds"),
        }
    }
}
