//! What takes a minute, on a clock that jumps.

use std::fs;

use clap::{Args, Command, FromArgMatches};
use tempfile::NamedTempFile;
use uuid::Uuid;

use super::*;
use crate::{
    FileSystem, Settings,
    store::simulated::{Simulated, TUNING},
};

const MINUTE: Duration = Duration::from_secs(60);
const MOMENT: Duration = Duration::from_secs(2);
const ADA: &str = "[users.ada]\n[anonymous]\ngrants = { \"/\" = \"read\" }\n";

struct Replica {
    access: Arc<Access>,
    file: NamedTempFile,
    _watching: AbortOnDropHandle<()>,
}

fn store() -> Simulated {
    Simulated::new(0, TUNING)
}

impl Replica {
    async fn start(store: &Simulated, users: &str) -> Self {
        let file = NamedTempFile::new().unwrap();
        fs::write(&file, users).unwrap();
        let command = UserArgs::augment_args(Command::new("serve")).mut_args(|flag| flag.env(None));
        let flags =
            ["serve", "--admin-password", "secret", "--users", file.path().to_str().unwrap()];
        let args = UserArgs::from_arg_matches(&command.get_matches_from(flags)).unwrap();
        let (access, watcher) = args.load().await.unwrap();
        let files = FileSystem::on_store(store.connect(), Settings::default()).await.unwrap();
        Self { access, file, _watching: watcher.start(Arc::new(files)).await.unwrap() }
    }

    async fn edit(&self, users: &str) {
        fs::write(&self.file, users).unwrap();
        sleep(MOMENT).await;
    }

    fn incarnation(&self, name: &str) -> Option<Uuid> {
        self.access.rules().users.get(name).map(|user| user.caller.incarnation)
    }
}

#[tokio::test(start_paused = true)]
async fn a_broken_file_lets_nobody_in_after_a_minute_and_removes_nobody() {
    let replica = Replica::start(&store(), ADA).await;
    let ada = replica.incarnation("ada");
    // A second attempt to mend it buys no time.
    for text in ["[users.ada", "[users.admin]"] {
        assert!(replica.incarnation("ada").is_some());
        replica.edit(text).await;
        sleep(MINUTE / 2 - MOMENT).await;
    }
    assert_eq!(replica.incarnation("ada"), None);
    assert!(replica.access.rules().anonymous.grants.0.is_empty());
    assert!(replica.incarnation("admin").is_some());

    sleep(10 * MINUTE).await;
    replica.edit(ADA).await;
    assert_eq!(replica.incarnation("ada"), ada);
}

#[tokio::test(start_paused = true)]
async fn a_replica_with_an_outdated_file_ends_nobody() {
    let store = store();
    let ahead = Replica::start(&store, ADA).await;
    let (ada, behind) = (ahead.incarnation("ada"), Replica::start(&store, "").await);
    sleep(3 * MINUTE).await;
    assert_eq!([ahead.incarnation("ada"), behind.incarnation("ada")], [ada, None]);
    behind.edit(ADA).await;
    assert_eq!([ahead.incarnation("ada"), behind.incarnation("ada")], [ada; 2]);
}

#[tokio::test(start_paused = true)]
async fn a_removal_by_rolling_restart_is_final() {
    let store = store();
    let old = Replica::start(&store, ADA).await;
    let (ada, new) = (old.incarnation("ada"), Replica::start(&store, "").await);
    sleep(MOMENT).await;
    drop(old);
    sleep(MINUTE).await;
    new.edit(ADA).await;
    assert!(new.incarnation("ada").is_some() && new.incarnation("ada") != ada);
}

#[tokio::test(start_paused = true)]
async fn many_users_all_found_the_roster() {
    let users: String = (0..600).map(|number| format!("[users.u{number}]\n")).collect();
    let replica = Replica::start(&store(), &users).await;
    assert!((0..600).all(|number| replica.incarnation(&format!("u{number}")) == Some(Uuid::nil())));
}
