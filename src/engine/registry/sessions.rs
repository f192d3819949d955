//! Browsers' sessions: a row for each user who has any, with a job that drops the expired ones.

use std::sync::Arc;

use bytes::Bytes;
use parking_lot::Mutex;
use quick_cache::sync::Cache;
use tokio::time::{Instant, sleep};
use uuid::Uuid;

use crate::{
    Result,
    api::{
        Session, SessionKey,
        limits::{MAX_SESSIONS_PER_USER, SESSION_LEASE},
    },
    engine::commit::{Committer, Draft},
    env::Millis,
    format::{Header, SHARDS, Task, UserSessions, decode},
    store::Section,
};

const CACHED: usize = 32_768;

pub(crate) struct Sessions {
    committer: Arc<Committer>,
    known: Cache<SessionKey, Known>,
    /// For each shard, its count of sign-outs and the time at which that read began.
    leases: [Mutex<Option<(u64, Instant)>>; SHARDS as usize],
}

/// It holds for as long as its shard counts no further sign-out.
#[derive(Clone, Copy)]
struct Known {
    credential: Uuid,
    expires: Millis,
    sign_outs: u64,
}

impl Sessions {
    pub fn new(committer: Arc<Committer>) -> Self {
        Self { committer, known: Cache::new(CACHED), leases: <_>::default() }
    }

    pub async fn open(&self, user: Uuid, session: Session) -> Result<()> {
        let opened = change(&self.committer, user, move |_, sessions| {
            sessions.retain(|other| other.id != session.id);
            if sessions.len() >= MAX_SESSIONS_PER_USER {
                // Or a token could end all of its user's other sessions.
                let alike = sessions.iter().position(|it| it.credential == session.credential);
                sessions.remove(alike.unwrap_or(0));
            }
            sessions.push(session.clone());
        });
        opened.await
    }

    pub async fn credential(&self, key: SessionKey) -> Result<Option<Uuid>> {
        let lease =
            (*self.lease(key.user).lock()).filter(|(_, read)| read.elapsed() < SESSION_LEASE);
        let known = self.known.get(&key).filter(|it| it.expires > self.committer.now());
        match (known, lease) {
            (Some(known), Some((count, _))) if known.sign_outs == count => {
                Ok(Some(known.credential))
            }
            _ => Box::pin(self.read_one(key)).await,
        }
    }

    async fn read_one(&self, key: SessionKey) -> Result<Option<Uuid>> {
        let (sessions, sign_outs) = self.read(key.user).await?;
        let found = sessions.into_iter().find(|it| it.id == key.id);
        Ok(found.map(|Session { credential, expires, .. }| {
            self.known.insert(key, Known { credential, expires, sign_outs });
            credential
        }))
    }

    /// A user's sessions, and their shard's count of sign-outs.
    pub async fn read(&self, user: Uuid) -> Result<(Vec<Session>, u64)> {
        let (began, keys) = (Instant::now(), [UserSessions::key(user)]);
        let found = self.committer.reader.read(UserSessions::shard(user), &keys).await?;
        let Some(found) = found else { return Ok(<_>::default()) };
        let sign_outs = decode::<Header>(&found.header)?.sign_outs;
        *self.lease(user).lock() = Some((sign_outs, began));
        let mut sessions = intact(found.into_row().as_ref()).sessions;
        sessions.retain(|it| it.expires > self.committer.now());
        Ok((sessions, sign_outs))
    }

    fn lease(&self, user: Uuid) -> &Mutex<Option<(u64, Instant)>> {
        &self.leases[usize::from(UserSessions::shard(user).as_bytes()[15] % SHARDS)]
    }

    pub async fn end(&self, SessionKey { user, id }: SessionKey) -> Result<()> {
        change(&self.committer, user, move |_, sessions| sessions.retain(|it| it.id != id)).await?;
        // Once for the leases, and once for requests that were let in by one.
        sleep(2 * SESSION_LEASE).await;
        Ok(())
    }
}

/// The sweeper's job. If it comes early, it leaves another.
pub(crate) async fn expire(committer: &Arc<Committer>, user: Uuid) -> Result<()> {
    // The read may have missed the commit that wrote both row and job.
    change(committer, user, |draft, _| draft.bump_version()).await
}

async fn change(
    committer: &Arc<Committer>,
    user: Uuid,
    change: impl Fn(&mut Draft, &mut Vec<Session>) + Send + 'static,
) -> Result<()> {
    let (key, job) = (UserSessions::key(user), committer.new_job(Task::ExpireSessions(user)));
    let changed = committer.commit(UserSessions::shard(user), vec![key.clone()], move |draft| {
        draft.idempotent();
        let UserSessions { mut sessions, job: old } = intact(draft.bytes(&key)?);
        sessions.retain(|session| session.expires > draft.now);
        let before: Vec<_> = sessions.iter().map(|session| session.id).collect();
        change(draft, &mut sessions);
        let is_gone = |id: &Uuid| sessions.iter().all(|session| session.id != *id);
        draft.header.sign_outs += u64::from(before.iter().any(is_gone));
        if let Some(old) = old {
            draft.remove_if_present(Section::Work.key(old))?;
        }
        match sessions.iter().map(|session| job.key(session.expires)).min() {
            Some(due) => {
                draft.put(key.clone(), &UserSessions { sessions, job: Some(due.name.clone()) });
                draft.upsert(due, &job)?;
            }
            None => draft.remove(key.clone()),
        }
        Ok(())
    });
    Ok(changed.await?)
}

/// A damaged row only signs its user out.
fn intact(row: Option<&Bytes>) -> UserSessions {
    row.and_then(|row| decode(row).ok()).unwrap_or_default()
}
