//! What folders' totals cost, how quickly they answer, and how closely a quota holds.

use std::{fs, path::Path, process::Command, time::Instant};

use futures_util::future::{join_all, try_join_all};
use serde_json::Value;

use crate::{
    content::{SMALL_BYTES, file_name},
    figures::{self, line, number, verdict},
    process::output,
    site::Site,
    stores::{Store, as_administrator, new_store, start_cassdav, start_replica},
    timing::{Sample, Until, repeated, timed},
    turns::{Turns, time_ratio},
    work::{Case, Result, check},
};

const QUOTA_BYTES: usize = 1 << 30;
const TINY_BYTES: usize = 16;
/// A thousand folders of a thousand files, in three levels.
const LEVELS: usize = 3;
const FAN_OUT: usize = 10;
const FILES_PER_FOLDER: usize = 1000;

#[derive(Clone, Copy, clap::ValueEnum)]
pub enum Part {
    /// Small requests, beside `--previous`
    Rates,
    Size,
    Quota,
}

impl Turns<'_> {
    pub async fn totals(&self, store: Store, parts: &[Part]) -> Result {
        self.begin_table(store, "totals");
        for part in parts {
            let home = tempfile::tempdir_in(self.disk)?;
            match part {
                Part::Rates => self.rates(home.path()).await?,
                Part::Size => self.size(home.path()).await?,
                Part::Quota => self.quota(home.path()).await?,
            }
        }
        Ok(())
    }

    async fn rates(&self, home: &Path) -> Result {
        let sizes = self.options.sizes;
        let servers = self.ours_and_previous(home).await?;
        let sites =
            servers.each_ref().map(|it| Site::new(it.address, sizes.connections, SMALL_BYTES));
        let round = Until::Elapsed(sizes.round_time);
        let print = |title: String, [ours, theirs]: [Vec<Sample>; 2]| {
            let ratio = time_ratio(&theirs, &ours);
            let [ours, theirs] = [ours, theirs].map(|it| figures::rate(&it, 1, "/s"));
            let judged = format!("at least 0.9x, {}", verdict(ratio.median >= 0.9));
            line(&[title, ours, format!("previous: {theirs}"), ratio.show("x"), judged]);
        };
        for count in [Case::Hot, Case::Wide].map(|case| sizes.folders_written(case)) {
            let put = async |side: usize| {
                let parent = sites[side].new_folder(&sites[side].new_folder("/").await?).await?;
                let mut folders = Vec::new();
                for _ in 0..count {
                    folders.push(sites[side].new_folder(&parent).await?);
                }
                sites[side].put_files(&folders, round).await
            };
            let folders = if count == 1 { "one folder".into() } else { format!("{count} folders") };
            print(format!("4 KiB PUTs into {folders}"), self.in_turns(&servers, put).await?);
        }
        let read = try_join_all(sites.map(|site| site.filled_folder(sizes.working_set))).await?;
        let get = async |side: usize| {
            sites[side].get_files(&read[side..=side], sizes.working_set, round).await
        };
        print(
            format!("4 KiB GETs over {} files", sizes.working_set),
            self.in_turns(&servers, get).await?,
        );
        Ok(())
    }

    async fn size(&self, home: &Path) -> Result {
        let servers =
            [start_cassdav(&self.options.program, &home.join("ours"), self.cassandra).await?.0];
        let site = Site::new(servers[0].address, self.options.sizes.connections, TINY_BYTES);
        let per_folder = FILES_PER_FOLDER.div_ceil(self.options.shrink);
        let files = per_folder * FAN_OUT.pow(LEVELS as u32);
        let (top, first) = (site.new_folder("/").await?, "0/".repeat(LEVELS));
        site.call("MKCOL", &format!("{top}{first}?parents"), "").await?;
        site.fill(&format!("{top}{first}"), 0..per_folder).await?;
        for level in (0..LEVELS).rev() {
            let parent = format!("{top}{}", "0/".repeat(level));
            let copy = async |number| {
                site.call(
                    "COPY",
                    &format!("{parent}0/"),
                    &format!("Destination: {parent}{number}/\r\n"),
                )
                .await
            };
            try_join_all((1..FAN_OUT).map(copy)).await?;
        }
        let local = home.join("tree");
        for number in 0..FAN_OUT.pow(LEVELS as u32) {
            let digits = format!("{number:0LEVELS$}");
            let folder = digits.chars().fold(local.clone(), |path, it| path.join(it.to_string()));
            fs::create_dir_all(&folder)?;
            for file in 0..per_folder {
                fs::File::create(folder.join(file_name(file)))?.set_len(TINY_BYTES as u64)?;
            }
        }

        let size_by = async |url: &str, pointer: &str, bytes: usize| {
            let mut connection = site.connect().await?;
            let ask = async |_| {
                let mut answer = Vec::new();
                let sample =
                    timed(connection.stream("GET", url, "", "", |it| answer.extend(it))).await?;
                let told = serde_json::from_slice::<Value>(&answer)?.pointer(pointer).cloned();
                check(told == Some(bytes.into()), || format!("{url} gave {told:?}")).and(Ok(sample))
            };
            repeated(self.options.sizes.round_time, ask).await
        };
        let ask = async |side: usize| match side {
            0 => size_by(&format!("{top}?stat"), "/tree/bytes", files * TINY_BYTES).await,
            1 => size_by(&format!("{top}{first}{}?stat", file_name(0)), "/size", TINY_BYTES).await,
            _ => timed(async { output(Command::new("du").arg("-sb").arg(&local)) }).await,
        };
        let [tree, stat, du] = self.in_turns(&servers, ask).await?;
        let (title, ratio) = (format!("Size of a tree of {files} files"), time_ratio(&tree, &stat));
        let judged = format!("under 2x, {}", verdict(ratio.median < 2.0));
        let [ours, of_file, of_du] = [&tree, &stat, &du].map(|samples| figures::time(samples));
        line(&[
            title.clone(),
            ours.clone(),
            format!("a file's `?stat`: {of_file}"),
            ratio.show("x its time"),
            judged,
        ]);
        line(&[
            title,
            ours,
            format!("`du`, cached: {of_du}"),
            time_ratio(&du, &tree).show("x"),
            String::new(),
        ]);
        Ok(())
    }

    async fn quota(&self, home: &Path) -> Result {
        let (store, mut servers) = (new_store(self.cassandra), Vec::new());
        for number in 0..if self.cassandra.is_some() { 3 } else { 1 } {
            servers.push(
                start_replica(&self.options.program, &home.join(number.to_string()), &store)
                    .await?
                    .0,
            );
        }
        let (writers, quota) = (self.options.sizes.connections, QUOTA_BYTES / self.options.shrink);
        // Neither divides the quota, so that it cannot be met by luck.
        for file_bytes in [100_000, 10_000_000] {
            let site =
                |writer: usize| Site::new(servers[writer % servers.len()].address, 1, file_bytes);
            let top = site(0).new_folder("/").await?;
            let rules = format!(r#"{{"rules": {{"quota_bytes": {quota}}}}}"#);
            site(0).connect().await?.call("PATCH", &top, &as_administrator(), &rules).await?;
            let write = async |writer| -> Result {
                let site = site(writer);
                let (folder, mut connection) =
                    (site.new_folder(&top).await?, site.connect().await?);
                for number in 0..2 * quota / file_bytes {
                    site.put_file(&mut connection, &folder, number).await?;
                }
                Ok(())
            };
            // Each ends at its first refusal, which may break its connection.
            let started = Instant::now();
            join_all((0..writers).map(write)).await;
            let seconds = started.elapsed().as_secs_f64();
            let summary: Value =
                serde_json::from_slice(&site(0).call("GET", &format!("{top}?summary"), "").await?)?;
            let stored = summary["bytes"].as_f64().ok_or("a summary without bytes")?;
            check(stored + file_bytes as f64 > quota as f64, || {
                "a write was refused that had room".into()
            })?;
            line(&[
                format!(
                    "{writers} writers on {} replicas fill a quota, {} kB a file",
                    servers.len(),
                    file_bytes / 1000
                ),
                format!(
                    "{stored} bytes, at {} MiB/s",
                    number(stored / seconds / f64::from(1 << 20))
                ),
                format!("the quota: {quota} bytes"),
                format!("{:.4}x", stored / quota as f64),
                format!("under 1.05x, {}", verdict(stored < 1.05 * quota as f64)),
            ]);
        }
        Ok(())
    }
}
