//! The store's accounts, across replicas and under faults.

use std::collections::BTreeMap;

use crate::{
    api::{AccountRow, Grant, Registry, StoredGroup},
    sim::tests::*,
};

/// What a replica knows, kept up as `auth` does it.
#[derive(Default)]
struct Mirror {
    generation: Option<u64>,
    rows: BTreeMap<String, AccountRow>,
}

impl Mirror {
    async fn refresh(&mut self, fs: &FileSystem) -> Result<()> {
        let Some(changes) = fs.accounts(self.generation).await? else { return Ok(()) };
        if changes.is_whole {
            self.rows.clear();
        }
        for (key, row) in changes.updates {
            self.rows.remove(&key);
            self.rows.extend(row.map(|row| (key, row)));
        }
        self.generation = Some(changes.generation);
        Ok(())
    }

    /// Each change adds one grant to each of two groups.
    fn counts(&self) -> [usize; 2] {
        ["group/a", "group/b"].map(|key| match self.rows.get(key) {
            Some(AccountRow::Group(group)) => group.grants.len(),
            _ => 0,
        })
    }

    async fn count_up(&mut self, fs: &FileSystem) -> Result<()> {
        loop {
            self.refresh(fs).await?;
            let grants = vec![(Path::root(), Grant::Read); self.counts()[0] + 1];
            let row = |name: &str| {
                AccountRow::Group(StoredGroup { name: name.into(), grants: grants.clone() })
            };
            let updates = ["a", "b"].map(row).map(|row| (row.key(), Some(row)));
            if fs.change_accounts(self.generation.unwrap(), updates.into(), Vec::new()).await? {
                return Ok(());
            }
        }
    }
}

#[test]
fn a_change_of_the_accounts_counts_once_and_whole_whatever_call_fails() {
    in_world(async |world| {
        let other = world.start(MINUTE).await;
        let (mut theirs, mut behind) = (Mirror::default(), Mirror::default());
        behind.refresh(&other).await?;
        let faults = [TIMEOUT, STALL, Crash];
        for (fault, call) in faults.into_iter().flat_map(|it| (0..12).map(move |n| (it, n))) {
            let (ours, before) = (world.start(MINUTE).await, theirs.counts()[0]);
            ours.inject(call, fault);
            let mut own = Mirror::default();
            let attempt = ours.connection.dead.run_until_cancelled(own.count_up(&ours));
            let (outcome, rival) = join(attempt, theirs.count_up(&other)).await;
            rival?;
            theirs.refresh(&other).await?;
            let least = before + 1 + usize::from(matches!(outcome, Some(Ok(()))));
            assert!(theirs.counts()[0] >= least && theirs.counts()[0] == theirs.counts()[1]);
            sleep(5 * MINUTE).await;
            theirs.refresh(&other).await?;
            assert!(theirs.counts()[0] <= before + 2);
        }
        // It is further behind than the header remembers.
        behind.refresh(&other).await?;
        assert_eq!(behind.rows, theirs.rows);
        invariants::fsck(world).await.unwrap();
        Ok(())
    });
}
