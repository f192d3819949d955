//! What a client is told to do, and the scripts that say so.

use std::time::Duration;

use super::world::HOUR;
use crate::{Path, sim::history::Call};

/// One line of a client's script. What depends on earlier answers is filled in when it runs.
#[derive(Clone, Debug)]
pub struct Command {
    pub action: Action,
    pub path: Path,
    /// Submit the token of every lock that any client was granted.
    pub with_tokens: bool,
    /// Between the halves of a body, or between opening and reading.
    pub pause: Duration,
    /// Hang up after this long.
    pub timeout: Duration,
}

#[derive(Clone, Debug)]
pub enum Action {
    Put(usize),
    PutNew(usize),
    /// If the ETag is the last that a client was given for the path.
    PutIfUnchanged(usize),
    PutBroken(usize),
    Append(usize),
    AppendIfUnchanged(usize),
    /// The version at this index in the list, counted round.
    Restore(usize),
    /// The lock at this index among those granted, counted round.
    Refresh(usize),
    Unlock(usize),
    /// Reads the file at this path, and then copies just that content.
    CopyObject(Path),
    Upload(UploadAction),
    Plain(Call),
    CollectGarbage,
}

#[derive(Clone, Copy, Debug)]
pub enum UploadAction {
    Begin {
        len: usize,
        only_new: bool,
        way: Way,
        until: Until,
    },
    /// The upload at this index among those begun, counted round.
    Resume(usize),
    End(usize),
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Way {
    Sequential,
    Multipart,
    Concatenated,
}

/// How far the client that begins an upload takes it.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Until {
    /// One of its bodies breaks off.
    Broken,
    Sent,
    Published,
}

/// Commands have semicolons between them.
pub fn parse(script: &str) -> Vec<Command> {
    script.split(';').map(str::trim).filter(|text| !text.is_empty()).map(command).collect()
}

/// A verb, a path, and a length or a second path. A verb that ends in `!` submits all lock tokens.
fn command(text: &str) -> Command {
    let words: Vec<_> = text.split(' ').collect();
    let path = |index: usize| words.get(index).unwrap_or(&"/").parse().expect(text);
    let len = || words[2].parse().expect(text);
    let delete = |only_if_empty, purge| Action::Plain(Call::Delete { only_if_empty, purge });
    let begin = |only_new, way, until| {
        Action::Upload(UploadAction::Begin { len: len(), only_new, way, until })
    };
    let action = match words[0].trim_end_matches('!') {
        "put" => Action::Put(len()),
        "put-new" => Action::PutNew(len()),
        "put-if-unchanged" => Action::PutIfUnchanged(len()),
        "append" => Action::Append(len()),
        "upload" => begin(false, Way::Sequential, Until::Published),
        "begin" => begin(false, Way::Sequential, Until::Broken),
        "begin-new" => begin(true, Way::Sequential, Until::Broken),
        "multipart" => begin(false, Way::Multipart, Until::Published),
        "begin-parts" => begin(false, Way::Multipart, Until::Broken),
        "send-parts" => begin(false, Way::Multipart, Until::Sent),
        "concatenate" => begin(false, Way::Concatenated, Until::Published),
        "send-partials" => begin(false, Way::Concatenated, Until::Sent),
        "resume" => Action::Upload(UploadAction::Resume(0)),
        "end" => Action::Upload(UploadAction::End(0)),
        "mkdir" => Action::Plain(Call::Mkdir),
        "move" => Action::Plain(Call::Rename { to: path(2), overwrite: true }),
        "move-new" => Action::Plain(Call::Rename { to: path(2), overwrite: false }),
        "copy" => Action::Plain(Call::Copy { to: path(2), overwrite: true }),
        "copy-object-to" => Action::CopyObject(path(2)),
        "delete" => delete(false, false),
        "rmdir" => delete(true, false),
        "purge" => delete(false, true),
        "restore" => Action::Restore(0),
        "lock" => Action::Plain(Call::Lock { shared: false, deep: true }),
        "refresh" => Action::Refresh(0),
        "unlock" => Action::Unlock(0),
        "read" => Action::Plain(Call::Read),
        "list" => Action::Plain(Call::List),
        "gc" => Action::CollectGarbage,
        _ => panic!("no such command: {text}"),
    };
    let with_tokens = words[0].ends_with('!');
    Command { action, path: path(1), with_tokens, pause: Duration::ZERO, timeout: HOUR }
}
