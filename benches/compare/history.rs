//! What the history costs moves, and how quickly a folder is rewound or backed up.

use std::{
    path::Path,
    process::Command,
    time::{Duration, SystemTime},
};

use serde_json::Value;
use tokio::time::sleep;

use crate::{
    client::Connection,
    content::{SMALL_BYTES, file_name},
    figures::{self, line, verdict},
    peers::rclone_for,
    process::output,
    site::Site,
    stores::{PASSWORD, Store, start_cassdav},
    timing::{Sample, Until, timed, timed_requests},
    turns::{Turns, time_ratio},
    work::{Result, check},
};

const MOVED: usize = 2000;
const REWOUND: usize = 5000;
const BACKED_UP: usize = 10_000;
/// Too large to be kept inline on either store.
const LARGER_BYTES: usize = 70_000;

#[derive(Clone, Copy, clap::ValueEnum)]
pub enum Part {
    /// Beside `--previous`
    Moves,
    Rewind,
    Backup,
}

/// Moves each of a folder's numbered files to what `to` and its name make.
async fn move_all(site: Site, from: &str, to: &str, files: usize) -> Result<Sample> {
    let one = async |connection: &mut Connection, number| {
        let name = file_name(number);
        connection.transfer("MOVE", &format!("{from}{name}"), &format!("{to}{name}")).await
    };
    timed_requests(site.connect_all().await?, Until::Count(files), one).await
}

fn print(title: &str, baseline: &str, [ours, theirs]: [&[Sample]; 2], target: f64) {
    let ratio = time_ratio(theirs, ours);
    let judged = format!("at least {target}x, {}", verdict(ratio.median >= target));
    let [ours, theirs] = [ours, theirs].map(|samples| figures::rate(samples, 1, "/s"));
    line(&[title.to_owned(), ours, format!("{baseline}: {theirs}"), ratio.show("x"), judged]);
}

impl Turns<'_> {
    pub async fn history(&self, store: Store, parts: &[Part]) -> Result {
        self.begin_table(store, "history");
        for part in parts {
            let home = tempfile::tempdir_in(self.disk)?;
            match part {
                Part::Moves => self.moves(home.path()).await?,
                Part::Rewind => self.rewind(home.path()).await?,
                Part::Backup => self.backup(home.path()).await?,
            }
        }
        Ok(())
    }

    async fn moves(&self, home: &Path) -> Result {
        let options = self.options;
        let servers = self.ours_and_previous(home).await?;
        for (title, file_bytes, across) in [
            ("Renames of 4 KiB files", SMALL_BYTES, false),
            ("Moves of 4 KiB files to another folder", SMALL_BYTES, true),
            ("Renames of 70 kB files", LARGER_BYTES, false),
            ("Moves of 70 kB files to another folder", LARGER_BYTES, true),
        ] {
            let files = MOVED / options.shrink / if file_bytes == SMALL_BYTES { 1 } else { 4 };
            let run = async |side: usize| {
                let site = Site::new(servers[side].address, options.sizes.connections, file_bytes);
                let from = site.filled_folder(files).await?;
                let to = if across { site.new_folder("/").await? } else { format!("{from}x") };
                move_all(site, &from, &to, files).await
            };
            let [ours, theirs] = self.in_turns(&servers, run).await?;
            print(title, "previous", [&ours, &theirs], 0.7);
        }
        Ok(())
    }

    async fn rewind(&self, home: &Path) -> Result {
        let servers =
            [start_cassdav(&self.options.program, &home.join("ours"), self.cassandra).await?.0];
        let site = Site::new(servers[0].address, self.options.sizes.connections, SMALL_BYTES);
        let files = REWOUND / self.options.shrink;
        let run = async |side: usize| {
            let folder = site.new_folder("/").await?;
            let filling = site.fill(&folder, 0..files).await?;
            if side == 0 {
                return Ok(filling);
            }
            sleep(Duration::from_millis(3)).await;
            let time = humantime::format_rfc3339_millis(SystemTime::now());
            sleep(Duration::from_millis(3)).await;
            Site { file_bytes: SMALL_BYTES - 1, ..site }.fill(&folder, 0..files).await?;
            if side == 2 {
                move_all(site, &folder, &format!("{folder}x"), files).await?;
            }
            let rewinding = timed(async {
                let mut job: Value = serde_json::from_slice(
                    &site.call("POST", &format!("{folder}?rewind={time}"), "").await?,
                )?;
                let url = format!("/-/jobs/{}", job["id"].as_str().ok_or("a job without an id")?);
                while job["state"] == "running" {
                    sleep(Duration::from_millis(10)).await;
                    job = serde_json::from_slice(&site.call("GET", &url, "").await?)?;
                }
                check(job["restored"] == files, || format!("the rewind ended as {job}"))
            });
            let sample = Sample { count: files, ..rewinding.await? };
            let get =
                async |connection: &mut _, number| site.get_file(connection, &folder, number).await;
            timed_requests(site.connect_all().await?, Until::Count(files), get)
                .await
                .and(Ok(sample))
        };
        let [puts, overwritten, renamed] = self.in_turns(&servers, run).await?;
        print(
            &format!("Rewind of {files} overwritten files"),
            "4 KiB PUTs",
            [&overwritten, &puts],
            0.5,
        );
        print("The same, also renamed", "4 KiB PUTs", [&renamed, &puts], 0.5);
        Ok(())
    }

    async fn backup(&self, home: &Path) -> Result {
        let servers =
            [start_cassdav(&self.options.program, &home.join("ours"), self.cassandra).await?.0];
        let site = Site::new(servers[0].address, self.options.sizes.connections, SMALL_BYTES);
        let (files, url) = (BACKED_UP / self.options.shrink, format!("http://{}/", site.address));
        for part in 0..10 {
            site.fill(&site.new_folder("/").await?, part * files / 10..(part + 1) * files / 10)
                .await?;
        }
        let back_up = |folder: &Path| {
            let mut command = Command::new(&self.options.program);
            output(
                command
                    .args(["backup", &url])
                    .arg(folder)
                    .env("CASSDAV_CREDENTIALS", format!("admin:{PASSWORD}")),
            )
        };
        back_up(&home.join("earlier"))?;
        let run = async |side: usize| {
            let (target, mut rclone) = (tempfile::tempdir_in(home)?, rclone_for(site.address)?);
            let sample = timed(async {
                let fetched = |count: usize, said: String| {
                    check(said.contains(&format!("files fetched: {count},")), || said.clone())
                };
                match side {
                    // Starting the server has stored one more.
                    0 => fetched(files + 1, back_up(target.path())?),
                    1 => fetched(0, back_up(&home.join("earlier"))?),
                    _ => output(rclone.args(["sync", ":webdav:"]).arg(target.path())).map(drop),
                }
            });
            Ok(Sample { count: files, ..sample.await? })
        };
        let [first, later, rclone] = self.in_turns(&servers, run).await?;
        print(
            &format!("First backup of {files} files of 4 KiB"),
            "`rclone sync`",
            [&first, &rclone],
            1.0,
        );
        print("A backup with nothing new", "that `rclone sync`", [&later, &rclone], 100.0);
        Ok(())
    }
}
