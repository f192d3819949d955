//! The checks that end every schedule, on a store that has healed.

use std::{collections::BTreeSet, time::Duration};

use tokio::time::sleep;

use super::{reports, world::World};
use crate::{
    Entry, ErrorKind, FileService, FileSystem, OpenOptions, Path, Result, Rules, RulesPatch,
    Summary,
    format::{
        ACCOUNTS, Dentry, Header, History, NAMESPACE, ROOT, SHARDS, decode, is_of_feed,
        is_upload_directory, shard, system_time,
    },
    sim::history::{NAMES, Observation, View},
    store::Section,
    testing::{self, download, list, purge, walk},
    tools::fsck,
};

/// One run of gc may leave jobs that are not due yet, which the next one finds to be spent.
const MAX_ROUNDS: usize = 4;

pub async fn collect_garbage(fs: &FileSystem) -> Result<u64, String> {
    fs.collect_garbage().await.map_err(|error| format!("gc failed: {error}"))
}

/// Work that was cut short is no damage, so this holds before any sweep too.
pub async fn fsck(world: &World) -> Result<(), String> {
    let options = fsck::Options { content: true, repair: false };
    match testing::fsck(world.store.connect(), options)
        .await
        .map_err(|error| format!("fsck failed: {error}"))?
    {
        report if report.clean => Ok(()),
        report => Err(format!("fsck found {report:?}")),
    }
}

/// Reads back every file and every version.
pub async fn final_read(fs: &FileSystem) -> Result<Vec<Observation>, String> {
    let mut observations = Vec::new();
    let mut folders = vec![Path::root()];
    while let Some(folder) = folders.pop() {
        let trash_before = trash(fs, &folder).await?;
        for name in NAMES {
            let path = folder.join(name).map_err(|error| format!("a cycle: {error}"))?;
            let observation =
                inspect(fs, path).await.map_err(|error| format!("final read: {error}"))?;
            let is_folder =
                observation.present.as_ref().is_some_and(|(it, _)| it.content.is_none());
            folders.extend(is_folder.then(|| observation.path.clone()));
            observations.push(observation);
        }
        if let Some(late) = trash(fs, &folder).await?.difference(&trash_before).next() {
            return Err(format!("the trash of {folder} showed {late} only at the second look"));
        }
    }
    Ok(observations)
}

async fn trash(fs: &FileSystem, folder: &Path) -> Result<BTreeSet<String>, String> {
    let deleted = testing::trash(fs, folder).await.map_err(|error| format!("trash: {error}"))?;
    Ok(deleted.iter().map(|version| version.entry.path.name().to_owned()).collect())
}

async fn inspect(fs: &FileSystem, path: Path) -> Result<Observation> {
    let read = async |version| {
        let file = fs.open(&path, OpenOptions { version, at: None }).await?;
        download(&file).await.map(|_| (View::from(&file.entry), file.entry.locks.len()))
    };
    let mut past = Vec::new();
    for version in unless_absent(testing::in_trash(fs, &path).await)?.unwrap_or_default() {
        past.push(read(Some(version.id)).await?.0);
    }
    Ok(Observation { present: unless_absent(read(None).await)?, path, past })
}

fn unless_absent<T>(outcome: Result<T>) -> Result<Option<T>> {
    match outcome {
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(None),
        outcome => outcome.map(Some),
    }
}

/// Every count that a header keeps is exact, and no two entries have one id.
pub async fn totals(world: &World, fs: &FileSystem) -> Result<(), String> {
    for (id, partition) in world.store.contents() {
        let header: Header = decode(&partition.header).map_err(|error| error.to_string())?;
        let rows = |section| partition.rows.iter().filter(move |(key, _)| key.section == section);
        for section in Section::ALL.into_iter().filter(|section| *section != Section::Journal) {
            if header.rows(section) != rows(section).count() as u64 {
                return Err(format!("{id} miscounts its {section:?}: {partition:?}"));
            }
        }
        let dentries = rows(Section::Entries).filter_map(|(_, row)| decode::<Dentry>(row).ok());
        let uploads = dentries.filter_map(|dentry| dentry.inode?.upload).filter(|it| !it.published);
        if header.directory.unfinished.values().sum::<u64>() != uploads.count() as u64 {
            return Err(format!("{id} miscounts its unfinished uploads: {partition:?}"));
        }
        let inline: usize = rows(Section::Inline).map(|(_, data)| data.len()).sum();
        if header.directory.inline_bytes != inline as u64 {
            return Err(format!("{id} miscounts its inline bytes: {partition:?}"));
        }
    }
    // What the clean-up has just dropped is on its way up.
    fs.0.ops.pusher.wait_for_flush().await;
    reports::are_exact(world)?;
    let entries = walk(fs, &Path::root()).await.map_err(|error| format!("walk: {error}"))?;
    let summary = fs.summary(&Path::root()).await.map_err(|error| format!("summary: {error}"))?;
    let directories = entries.iter().filter(|entry| entry.directory).count() as u64;
    let bytes = entries.iter().map(|entry| entry.size).sum();
    let counted = Summary { files: entries.len() as u64 - directories, directories, bytes };
    if summary != counted {
        return Err(format!("the summary is {summary:?}, and the listing adds up to {counted:?}"));
    }
    let twin = |entry: &&Entry| entries.iter().filter(|other| other.id == entry.id).count() > 1;
    match entries.iter().find(twin) {
        Some(entry) => Err(format!("{} has another entry's id", entry.path)),
        None => Ok(()),
    }
}

/// At no time was an entry in two places, and in the end the past is the present.
pub async fn past_is_consistent(world: &World, fs: &FileSystem) -> Result<(), String> {
    let rows = world.store.contents().into_iter().flat_map(|(_, partition)| partition.rows.clone());
    let histories = rows.filter(|(key, _)| key.section == Section::History);
    let versions = histories.flat_map(|(_, row)| decode::<History>(&row).unwrap().versions);
    let times: BTreeSet<_> = versions.flat_map(|it| [it.retired - 1, it.retired]).collect();
    // Past every clock's lead.
    sleep(Duration::from_secs(200)).await;
    for time in times {
        let entries = match testing::walk_at(fs, "/", system_time(time)).await {
            Err(error) if error.kind() == ErrorKind::HistoryExpired => continue,
            entries => entries.map_err(|error| format!("the past at {time}: {error}"))?,
        };
        let mut ids = BTreeSet::new();
        if let Some(twin) = entries.iter().find(|entry| entry.exact && !ids.insert(entry.id)) {
            return Err(format!("at {time}, {} was in two places", twin.path));
        }
    }
    let now = testing::walk_at(fs, "/", system_time(fs.0.ops.committer.now())).await;
    let states = |entries: Result<Vec<Entry>>| {
        let state = |it: Entry| (it.path, it.id, it.sha256, it.attributes);
        entries
            .map(|all| all.into_iter().map(state).collect::<Vec<_>>())
            .map_err(|it| it.to_string())
    };
    let (past, present) = (states(now)?, states(walk(fs, &Path::root()).await)?);
    if past == present {
        Ok(())
    } else {
        Err(format!("the past ends in {past:?}, and not in {present:?}"))
    }
}

/// Purges everything, after which only the feed, and the root's entry in the fixed partitions, may remain.
pub async fn nothing_leaks(world: &World, fs: &FileSystem) -> Result<(), String> {
    world.store.settle();
    // Expiry alone has to clear the names that have only a past.
    for entry in list(fs, &Path::root()).await.map_err(|error| format!("list: {error}"))? {
        let at = entry.path.to_string();
        purge(fs, &at).await.map_err(|error| format!("purging {at}: {error}"))?;
    }
    if fs.stat(&Path::root()).await.is_ok_and(|root| root.rules != Rules::default()) {
        let cleared = testing::set_rules(fs, "/", RulesPatch::CLEAR).await;
        cleared.map_err(|error| format!("clearing the rules: {error}"))?;
    }
    fs.close().await;
    let mut rounds = 0;
    while collect_garbage(fs).await? > 0 {
        world.store.forget_erasures();
        rounds += 1;
        if rounds > MAX_ROUNDS {
            return Err("gc finds work without end".into());
        }
    }
    let stays = |id| is_of_feed(id) || id == ACCOUNTS;
    for (id, partition) in world.store.contents().into_iter().filter(|(id, _)| !stays(*id)) {
        let fixed = [NAMESPACE, ROOT].contains(&id) || (0..SHARDS).any(|it| shard(it) == id);
        let rows = partition.rows.keys().filter(|key| key.section != Section::Names);
        if !(fixed || is_upload_directory(id)) || rows.count() != usize::from(id == NAMESPACE) {
            return Err(format!("a leak in {id}: {partition:?}"));
        }
    }
    match world.store.chunks() {
        0 => Ok(()),
        chunks => Err(format!("a leak of {chunks} chunks")),
    }
}
