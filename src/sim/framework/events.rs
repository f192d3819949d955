//! Checks the events against what the clients did. A call's id is the token that its event names.

use std::collections::BTreeMap;

use crate::{
    FileSystem, Path,
    api::{Audit, Event, EventQuery, Op},
    sim::history::{Call, Operation, Outcome},
};

pub async fn all(fs: &FileSystem, mut query: EventQuery) -> crate::Result<Vec<Event>> {
    let mut events = Vec::new();
    loop {
        let page = fs.events(query.clone()).await?;
        events.extend(page.events);
        let Some(next) = page.next else { return Ok(events) };
        query.after = Some(next);
    }
}

/// The history with each change of unknown outcome settled by the events, and those of them that
/// happened. The model must explain that too, or an event is missing or untrue.
pub async fn settle(
    fs: &FileSystem,
    history: &[Operation],
) -> Result<(Vec<Operation>, Vec<u64>), String> {
    let query = EventQuery { limit: 50, is_of_files_only: true, ..EventQuery::default() };
    let mut by_call = BTreeMap::<Option<u64>, Vec<Event>>::new();
    for event in all(fs, query).await.map_err(|error| format!("the audit failed: {error}"))? {
        by_call.entry(event.token.map(|id| id.as_u128() as u64)).or_default().push(event);
    }
    // Those of a stored upload go by whoever finishes it, which may be any of several calls.
    let mut uploads = BTreeMap::new();
    let (mut settled, mut happened) = (Vec::new(), Vec::new());
    for op in history {
        let mut events = by_call.remove(&Some(op.id)).unwrap_or_default();
        let is_of_parent = |event: &mut Event| {
            let is_above = |it: &Path| op.path.starts_with(it) && *it != op.path;
            matches!((&op.call, event.op), (Call::Restore(_), Op::Create))
                && event.path.as_ref().is_some_and(is_above)
        };
        let parents = events.extract_if(.., is_of_parent).count();
        let count = match (&op.call, &op.outcome) {
            (Call::Publish { upload, .. }, outcome) => {
                let (is_done, all) = uploads.entry(*upload).or_insert((false, Vec::new()));
                *is_done |= matches!(outcome, Outcome::Done | Outcome::Wrote(..));
                all.extend(events.iter().map(|event| event.id));
                0..=1
            }
            (Call::Refresh(_) | Call::Unlock(_), _)
            | (Call::Lock { .. }, Outcome::Wrote(_, false)) => 0..=0,
            (Call::Append { data, .. }, _) if data.is_empty() => 0..=0,
            (call, _) if call.only_reads() => 0..=0,
            // A lock that steps back leaves the file that it made.
            (Call::Lock { .. }, Outcome::Unknown | Outcome::Refused(_)) => 0..=1,
            (_, Outcome::Refused(_)) => 0..=0,
            (_, Outcome::Unknown) if events.is_empty() && parents > 0 => 0..=0,
            (_, Outcome::Unknown) if events.is_empty() => continue,
            (_, outcome) => {
                happened.extend((*outcome == Outcome::Unknown).then_some(op.id));
                1..=1
            }
        };
        if !count.contains(&events.len()) || !events.iter().all(|event| describes(event, op)) {
            return Err(format!("the events of {op} are {events:?}"));
        }
        settled.push(op.clone());
    }
    if let Some(wrong) =
        uploads.iter().find(|(_, (is_done, all))| all.len() > 1 || *is_done && all.is_empty())
    {
        return Err(format!("the events of an upload are {wrong:?}"));
    }
    match by_call.is_empty() {
        true => Ok((settled, happened)),
        false => Err(format!("the events {by_call:?} are of no call")),
    }
}

fn describes(event: &Event, op: &Operation) -> bool {
    let (kinds, to): (&[Op], _) = match (&op.call, &op.outcome) {
        (Call::Create { .. }, Outcome::Wrote(_, true)) | (Call::Mkdir | Call::Lock { .. }, _) => {
            (&[Op::Create], None)
        }
        (Call::Create { .. }, Outcome::Wrote(..)) | (Call::Append { .. } | Call::Update, _) => {
            (&[Op::Update], None)
        }
        (Call::Create { .. } | Call::Publish { .. }, _) => (&[Op::Create, Op::Update], None),
        (Call::Rename { to, .. }, _) => (&[Op::Move], Some(to)),
        (Call::Copy { to, .. }, _) => (&[Op::Copy], Some(to)),
        (Call::CopyObject { .. }, _) => (&[Op::Copy], Some(&op.path)),
        (Call::Delete { purge: false, .. }, _) => (&[Op::Delete], None),
        (Call::Delete { .. }, _) => (&[Op::Purge], None),
        (Call::Restore(_), _) => (&[Op::Restore], None),
        _ => return false,
    };
    let file_fits = match &op.outcome {
        Outcome::Wrote(view, _) => event.file == view.content.map(|it| (it.0, view.etag.clone())),
        _ => true,
    };
    let path = if let Call::CopyObject { from, .. } = &op.call { from } else { &op.path };
    kinds.contains(&event.op)
        && event.path.as_ref() == Some(path)
        && event.to.as_ref() == to
        && file_fits
}
