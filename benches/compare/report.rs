//! Prints the results as a Markdown table.

use crate::{
    rows::{Baseline, PEAK_MEMORY_TARGET_MIB, Row, Store},
    work::{Sample, Sizes, Work},
};

pub fn heading(store: Store, rounds: usize) {
    let name = if store == Store::Embedded { "Embedded store" } else { "Cassandra, one node" };
    println!("\n{name}: median (least to most) of {rounds} rounds\n");
    println!("| Work | cassdav | Baseline | Speed ratio | Target |\n|---|---|---|---|---|");
}

pub fn row(row: Row, sizes: Sizes, ours: &[Sample], baseline: &Baseline, theirs: &[Sample]) {
    let ratios =
        ours.iter().zip(theirs).map(|(ours, theirs)| theirs.time.div_duration_f64(ours.time));
    let [least, ratio, most] = spread(ratios);
    println!(
        "| {} | {} | {}: {} | {ratio:.2}x ({least:.2} to {most:.2}) | {}x, {} |",
        row.title(sizes),
        figures(row.work(), sizes, ours),
        baseline.title(),
        figures(baseline.work, sizes, theirs),
        baseline.target,
        verdict(ratio >= baseline.target),
    );
}

pub fn memory(peak_mib: u64) {
    let verdict = verdict(peak_mib < PEAK_MEMORY_TARGET_MIB);
    println!(
        "| Peak memory | {peak_mib} MiB | | | under {PEAK_MEMORY_TARGET_MIB} MiB, {verdict} |"
    );
}

fn verdict(met: bool) -> &'static str {
    if met { "met" } else { "MISSED" }
}

fn figures(work: Work, sizes: Sizes, samples: &[Sample]) -> String {
    let rate = match work {
        Work::PutLarge | Work::GetLarge | Work::TusLarge | Work::ZipLarge => {
            Some((sizes.large_mib, " MiB/s"))
        }
        Work::PutSmall => Some((sizes.files, "/s")),
        Work::GetSmall | Work::GetSmallSignedIn => Some((sizes.gets, "/s")),
        _ => None,
    };
    let seconds = samples.iter().map(|sample| sample.time.as_secs_f64());
    let ([least, median, most], unit, digits) = match rate {
        Some((amount, unit)) => (spread(seconds.map(|time| amount as f64 / time)), unit, 0),
        None => (spread(seconds.map(|time| time * 1e3)), " ms", 1),
    };
    let tails: Option<Vec<_>> = samples.iter().map(|sample| sample.p99).collect();
    let tail = tails.map_or(String::new(), |tails| {
        format!(", p99 {:.1} ms", spread(tails.iter().map(|tail| tail.as_secs_f64() * 1e3))[1])
    });
    format!("{median:.digits$}{unit} ({least:.digits$} to {most:.digits$}){tail}")
}

/// The least, the median and the most.
fn spread(values: impl Iterator<Item = f64>) -> [f64; 3] {
    let mut values: Vec<_> = values.collect();
    values.sort_by(f64::total_cmp);
    let last = values.len() - 1;
    [values[0], values[last / 2].midpoint(values[last.div_ceil(2)]), values[last]]
}
