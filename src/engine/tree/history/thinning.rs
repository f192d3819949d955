//! Which of a name's versions go when there are too many.
//!
//! Versions compete by how long they stood, so a burst of writes displaces only its own.

use std::{cmp::Reverse, collections::HashMap};

use uuid::Uuid;

use crate::{
    Settings,
    api::limits::MAX_KEPT_VERSIONS,
    env::Millis,
    format::{History, LivesOn, VersionRef},
};

const NEWEST: usize = 10;
const HOUR: Millis = 3_600_000;
const DAY: Millis = 24 * HOUR;
const PER_HOUR: usize = 3;

/// Those in the trash and the others each have the limit to themselves.
pub(super) fn surplus(history: &History, in_trash: bool, limit: usize, now: Millis) -> Vec<Uuid> {
    let newest = if limit == Settings::THINNED { NEWEST } else { limit };
    let competes = |it: &&VersionRef| it.is_in_trash() == in_trash && it.expires > now;
    let mut older: Vec<_> = history.versions.iter().rev().filter(competes).skip(newest).collect();
    if limit == Settings::THINNED {
        older.sort_by_cached_key(|version| (Reverse(stood(history, version)), version.retired));
        let (mut taken, mut room) = (HashMap::new(), MAX_KEPT_VERSIONS - NEWEST);
        older.retain(|version| {
            let is_recent = now.saturating_sub(version.retired) < DAY;
            let (period, most) = if is_recent { (HOUR, PER_HOUR) } else { (DAY, 1) };
            let count = taken.entry((period, version.retired / period)).or_insert(0);
            let stays = *count < most && room > 0;
            (*count, room) = (*count + 1, room - usize::from(stays));
            !stays
        });
    }
    older.into_iter().map(|version| version.id).collect()
}

/// A folder's amendments all count from its arrival, though each began where the last one ended.
fn stood(history: &History, version: &VersionRef) -> Millis {
    let mut since = version.since.time;
    if version.lives_on == Some(LivesOn::Amended) {
        let before = history.versions.iter().take_while(|it| it.id != version.id);
        let gaps = history.gaps.iter().map(|gap| gap.until).filter(|&end| end <= version.retired);
        since = before.map(|it| it.retired).chain(gaps).fold(since, Millis::max);
    }
    version.retired.saturating_sub(since)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::format::Stamp;

    fn overwrite(history: &mut History, since: Millis, now: Millis) -> Uuid {
        let (id, since) = (Uuid::from_u128(now.into()), Stamp { time: since, era: 0 });
        let version =
            VersionRef { id, since, retired: now, expires: now + 7 * DAY, ..<_>::default() };
        history.versions.push(version);
        let surplus = surplus(history, true, Settings::THINNED, now);
        history.versions.retain(|it| !surplus.contains(&it.id) && it.expires > now);
        id
    }

    #[test]
    fn a_week_of_overwrites_leaves_under_a_hundred_and_the_one_that_stood() {
        let mut history = History::default();
        let stood = overwrite(&mut history, 0, HOUR + 1);
        let step = 4 * 60_000;
        for now in (HOUR + 1 + step..7 * DAY).step_by(step as usize) {
            overwrite(&mut history, now - step, now);
            assert!(history.versions.len() < 100);
        }
        assert_eq!(history.versions[0].id, stood);
        let days = history.versions.iter().map(|version| version.retired / DAY);
        assert_eq!(days.collect::<std::collections::BTreeSet<_>>().len(), 7);
    }
}
