//! Browsers' sessions, across replicas and under faults.

use crate::{
    api::{Registry, Session, SessionKey, limits::MAX_SESSIONS_PER_USER},
    env::millis,
    sim::tests::*,
};

const CREDENTIAL: Uuid = Uuid::max();

fn name(user: u64, id: usize) -> SessionKey {
    SessionKey { user: Uuid::from_u64_pair(0, user), id: Uuid::from_u128(id as u128) }
}

async fn open(fs: &FileSystem, SessionKey { user, id }: SessionKey) -> Result<()> {
    let expires = fs.now() + millis(HOUR);
    fs.open_session(user, Session { id, credential: CREDENTIAL, expires, ..<_>::default() }).await
}

#[test]
fn a_session_that_was_ended_is_known_to_no_replica_whatever_call_fails() {
    in_world(async |world| {
        let other = world.start(MINUTE).await;
        let faults = [TIMEOUT, STALL, Crash];
        for (fault, call) in faults.into_iter().flat_map(|it| (0..10).map(move |n| (it, n))) {
            let (ours, session) = (world.start(MINUTE).await, name(call, 1));
            ours.inject(call, fault);
            let life = async {
                open(&ours, session).await.ok()?;
                assert_eq!(other.session(session).await.unwrap(), Some(CREDENTIAL));
                ours.end_session(session).await.ok()?;
                assert_eq!(other.session(session).await.unwrap(), None);
                Some(())
            };
            ours.connection.dead.run_until_cancelled(life).await;
        }
        invariants::fsck(world).await.unwrap();
        Ok(())
    });
}

#[test]
fn sessions_are_bounded_and_each_is_swept_in_its_time() {
    in_world(async |world| {
        let fs = world.start(Duration::ZERO).await;
        for id in 0..=MAX_SESSIONS_PER_USER {
            open(&fs, name(1, id)).await?;
        }
        assert_eq!(fs.session(name(1, 0)).await?, None);
        assert_eq!(fs.session(name(1, 1)).await?, Some(CREDENTIAL));
        assert_eq!(fs.session(name(2, 1)).await?, None);

        sleep(HOUR / 2).await;
        open(&fs, name(1, 0)).await?;
        sleep(HOUR / 2 + MINUTE).await;
        assert_eq!(fs.session(name(1, 2)).await?, None);
        fs.collect_garbage().await?;
        assert_eq!(fs.session(name(1, 0)).await?, Some(CREDENTIAL));
        let rows =
            world.store.contents().into_iter().flat_map(|(_, partition)| partition.rows.clone());
        let rows: Vec<_> = rows.filter(|(key, _)| key.section == Section::Sessions).collect();
        assert!(matches!(&rows[..], [(_, row)] if row.len() < 300), "{rows:?}");
        invariants::fsck(world).await.unwrap();
        Ok(())
    });
}

#[test]
fn one_credentials_sessions_push_out_no_others() {
    in_world(async |world| {
        let (fs, own) = (world.start(Duration::ZERO).await, name(1, 1000));
        let session = Session { id: own.id, expires: fs.now() + millis(HOUR), ..<_>::default() };
        fs.open_session(own.user, session).await?;
        for id in 0..=MAX_SESSIONS_PER_USER {
            open(&fs, name(1, id)).await?;
        }
        assert_eq!(fs.session(own).await?, Some(Uuid::nil()));
        Ok(())
    });
}
