//! The accounts: rows of one partition, whose header tells readers which of them have changed.

use std::sync::Arc;

use bytes::Bytes;
use futures_util::TryStreamExt;
use uuid::Uuid;

use crate::{
    Error, ErrorKind, Result,
    api::{
        AccountChanges, AccountRow, AccountUpdate, Event, Hook, HookState,
        limits::{MAX_ACCOUNT_ROW_BYTES, MAX_ACCOUNT_ROWS},
    },
    engine::commit::{Abort, Committer, Draft},
    env::Millis,
    format::{ACCOUNTS, AccountsHeader, Header, decode, encode},
    store::{Key, ReadLevel, Row, Scan, Section},
};

/// A reader who is further behind reads all rows.
const REMEMBERED: usize = 64;

pub(crate) async fn read(
    committer: &Committer,
    known: Option<u64>,
) -> Result<Option<AccountChanges>> {
    let store = &committer.store;
    let Some(header) = Header::read(store, ACCOUNTS, ReadLevel::Quorum).await? else {
        committer.seed(ACCOUNTS).await?;
        return Ok((known != Some(0)).then(|| AccountChanges { is_whole: true, ..<_>::default() }));
    };
    if known == Some(header.accounts.generation) {
        return Ok(None);
    }
    // The serial read may show a later generation, and so call for other rows.
    let mut keys = changed_since(&header.accounts, known).unwrap_or_default();
    loop {
        let found = store.read(ACCOUNTS, &keys, ReadLevel::Serial).await?;
        let found = found.ok_or(Abort::PartitionMissing)?;
        let header = decode::<Header>(&found.header)?;
        let AccountsHeader { generation, has_users, .. } = header.accounts;
        let (is_whole, updates) = match changed_since(&header.accounts, known) {
            Some(changed) if changed == keys => {
                let rows = found.rows.iter().map(|row| row.as_ref().and_then(intact));
                (false, keys.into_iter().map(|key| key.name).zip(rows).collect())
            }
            Some(changed) => {
                keys = changed;
                continue;
            }
            None if header.rows(Section::Accounts) == 0 => (true, Vec::new()),
            None => (true, all_rows(committer).await?),
        };
        return Ok(Some(AccountChanges { generation, has_users, is_whole, updates }));
    }
}

fn changed_since(header: &AccountsHeader, known: Option<u64>) -> Option<Vec<Key>> {
    let behind = header.generation.checked_sub(known?)? as usize;
    let mut keys: Vec<_> = header.recent.iter().take(behind).map(key).collect();
    keys.sort();
    keys.dedup();
    (behind <= header.recent.len()).then_some(keys)
}

/// A scan is no snapshot. But the generation was read first, so what it misses brings another.
async fn all_rows(committer: &Committer) -> Result<Vec<AccountUpdate>> {
    let rows = committer.store.rows(Scan::new(ACCOUNTS, Section::Accounts, 512).of_all_copies());
    let rows = rows.map_ok(|(name, row)| (name, intact(&row))).try_collect().await?;
    committer.reader.settle_scan(ACCOUNTS).await.map(|()| rows)
}

/// With no `generation`, it applies whatever that is.
pub(crate) async fn change(
    committer: &Arc<Committer>,
    generation: Option<u64>,
    updates: Vec<AccountUpdate>,
    events: Vec<Event>,
) -> Result<bool> {
    let keys = updates.iter().map(|(name, _)| key(name)).collect();
    let changed = committer.commit(ACCOUNTS, keys, move |draft| {
        if generation.is_some_and(|it| it != draft.header.accounts.generation) {
            return Ok(false);
        }
        events.iter().for_each(|event| draft.record(event.clone()));
        updates.iter().try_for_each(|update| apply(draft, update)).map(|()| true)
    });
    Ok(changed.await?)
}

fn apply(draft: &mut Draft, (name, row): &AccountUpdate) -> Result<(), Abort> {
    let is_new = draft.bytes(&key(name))?.is_none();
    // Ending access must work in a full store too.
    let adds = is_new
        && row
            .as_ref()
            .is_some_and(|it| !matches!(it, AccountRow::Departure(_) | AccountRow::Former { .. }));
    if adds && draft.header.rows(Section::Accounts) >= MAX_ACCOUNT_ROWS as u64 {
        let limit = format!(
            "the store holds {MAX_ACCOUNT_ROWS} users, groups, tokens, homes and shares at most"
        );
        return Err(Error::new(ErrorKind::Conflict, limit).into());
    }
    match row.as_ref().map(encode) {
        Some(value) if value.len() > MAX_ACCOUNT_ROW_BYTES => {
            let limit =
                format!("{name} may have {MAX_ACCOUNT_ROW_BYTES} bytes of groups and grants");
            return Err(Error::new(ErrorKind::TooLarge, limit).into());
        }
        Some(value) => draft.put_row(key(name), Row::plain(value)),
        None => {
            if let Some(AccountRow::Hook(_)) = draft.bytes(&key(name))?.and_then(intact) {
                draft.remove_if_present(Section::Hooks.key(name))?;
            }
            draft.remove(key(name));
        }
    }
    let header = &mut draft.header.accounts;
    header.has_users |= matches!(row, Some(AccountRow::User(_)));
    header.generation += 1;
    header.recent.push_front(name.clone());
    header.recent.truncate(REMEMBERED);
    Ok(())
}

/// For a restore.
pub(crate) async fn close_to_anonymous(committer: &Arc<Committer>) -> Result<()> {
    let closed = committer.commit(ACCOUNTS, Vec::new(), |draft| {
        draft.idempotent();
        draft.header.accounts.has_users = true;
        Ok(())
    });
    Ok(closed.await?)
}

pub(crate) async fn note_use(committer: &Arc<Committer>, tokens: Vec<Uuid>) -> Result<()> {
    let keys = token_keys(&tokens);
    let noted = committer.commit(ACCOUNTS, keys.clone(), move |draft| {
        draft.idempotent();
        draft.skip_fsync();
        for key in &keys {
            if let Some(AccountRow::Token(mut token)) = draft.bytes(key)?.and_then(intact) {
                token.last_used = Some(draft.now);
                draft.put(key.clone(), &AccountRow::Token(token));
            }
        }
        Ok(())
    });
    Ok(noted.await?)
}

pub(crate) async fn last_use(
    committer: &Committer,
    tokens: &[Uuid],
) -> Result<Vec<Option<Millis>>> {
    let found = committer.reader.read(ACCOUNTS, &token_keys(tokens)).await?;
    let last_used = |row: &Option<Bytes>| match intact(row.as_ref()?)? {
        AccountRow::Token(token) => token.last_used,
        _ => None,
    };
    Ok(found.ok_or(Abort::PartitionMissing)?.rows.iter().map(last_used).collect())
}

pub(crate) async fn hook_state(committer: &Committer, hook: Uuid) -> Result<HookState> {
    let key = Section::Hooks.key(Hook::key(hook));
    Ok(state_in(committer.store.row(ACCOUNTS, key, ReadLevel::Quorum).await?.as_ref()))
}

pub(crate) async fn swap_hook_state(
    committer: &Arc<Committer>,
    hook: Uuid,
    from: HookState,
    to: HookState,
) -> Result<bool> {
    let keys = [Section::Accounts, Section::Hooks].map(|section| section.key(Hook::key(hook)));
    let swapped = committer.commit(ACCOUNTS, keys.to_vec(), move |draft| {
        draft.idempotent();
        // Losing it costs a repeat.
        draft.skip_fsync();
        let state = state_in(draft.bytes(&keys[1])?);
        let holds = draft.bytes(&keys[0])?.is_some() && (state == from || state == to);
        if holds {
            draft.put(keys[1].clone(), &to);
        }
        Ok(holds)
    });
    Ok(swapped.await?)
}

/// With a damaged one, the hook's deliveries begin anew.
fn state_in(row: Option<&Bytes>) -> HookState {
    row.and_then(|row| decode(row).ok()).unwrap_or_default()
}

fn token_keys(tokens: &[Uuid]) -> Vec<Key> {
    tokens.iter().map(|&id| key(AccountRow::token_key(id))).collect()
}

fn key(name: impl Into<String>) -> Key {
    Section::Accounts.key(name)
}

/// A damaged row counts as none, and so gives nobody any access.
fn intact(row: &Bytes) -> Option<AccountRow> {
    decode(row).ok()
}
