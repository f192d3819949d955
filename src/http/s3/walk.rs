//! A bucket's keys in the order of their bytes, from folders that are in the order of their names.
//!
//! The two differ only in that `a.txt` comes before `a/x`. So a folder is held back until a name
//! passes its own name and a slash. Keys are compared in their composed spelling, as names are.

use std::collections::VecDeque;

use futures_util::{
    FutureExt,
    future::{BoxFuture, try_join_all},
};

use crate::{
    Path, Result,
    api::{FolderRole, KeyName, KeyPage, KeyQuery, Name, ObjectVersion},
};

/// Of a folder that is read ahead, and after a jump, when the next may follow at once.
const SHORT_PAGE: usize = 16;
/// How far reading ahead follows folders that begin with another.
const AHEAD_DEPTH: usize = 6;
/// No name is longer, even composed.
const MAX_CURSOR_BYTES: usize = 4096;

pub(super) type ReadKeys<'a> =
    &'a (dyn Fn(Path, KeyQuery) -> BoxFuture<'a, Result<KeyPage>> + Sync);

pub(super) struct Walk<'a> {
    pub read: ReadKeys<'a>,
    pub with_history: bool,
    /// A folder that is sure to have a key in it is given as its own key, and not entered.
    pub stops_at_folders: bool,
    /// How many more keys the caller means to take.
    pub wanted: usize,
    /// How many folders are read at once.
    pub width: usize,
    /// What the pages at hand may weigh. Past that, those of outer folders are read again later.
    pub max_weight: usize,
    /// No key before this is given. The caller may raise it at any time.
    pub floor: String,
    pub levels: Vec<Level>,
}

pub(super) struct Listed {
    pub key: String,
    pub composed: String,
    pub versions: Vec<ObjectVersion>,
}

#[derive(Default)]
pub(super) struct Level {
    path: Path,
    /// What its keys begin with, as spelled and composed.
    key: String,
    composed: String,
    /// What its names must begin with.
    stem: String,
    /// Its own key, until that is given or another is.
    own: Option<(FolderRole, ObjectVersion)>,
    names: VecDeque<Fetched>,
    held: Vec<Fetched>,
    /// The last of `names` that was taken.
    taken: Option<String>,
    /// Where the next page begins. `None` once all is fetched.
    resume: Option<Option<String>>,
}

struct Fetched {
    name: KeyName,
    /// Its folder's first page, if that was read ahead.
    inside: Option<(VecDeque<Fetched>, Option<String>)>,
}

impl Level {
    /// The folder at `path`, whose keys begin with `key`.
    pub fn top(
        path: Path,
        key: &str,
        composed: &str,
        own: Option<(FolderRole, ObjectVersion)>,
    ) -> Self {
        let (folder, stem) = composed.split_at(composed.rfind('/').map_or(0, |slash| slash + 1));
        let key = key[..key.rfind('/').map_or(0, |slash| slash + 1)].to_owned();
        let own = own.filter(|(role, _)| *role != FolderRole::Implied);
        Self {
            path,
            key,
            composed: folder.into(),
            stem: stem.into(),
            own,
            resume: Some(None),
            ..Self::default()
        }
    }

    fn weight(&self) -> usize {
        self.names.iter().chain(&self.held).map(Fetched::weight).sum()
    }
}

impl Fetched {
    fn weight(&self) -> usize {
        self.name.weight()
            + self.inside.iter().flat_map(|it| &it.0).map(Self::weight).sum::<usize>()
    }

    /// Whether the keys in this folder come before `name`.
    fn precedes(&self, name: &str) -> bool {
        self.name.name.key().bytes().chain(*b"/").lt(name.bytes())
    }
}

impl Walk<'_> {
    pub async fn next(&mut self) -> Result<Option<Listed>> {
        while let Some(level) = self.levels.last_mut() {
            let is_drained = level.names.is_empty() && level.resume.is_none();
            let is_due = |(role, _): &mut (FolderRole, _)| {
                *role == FolderRole::Marked || is_drained && level.held.is_empty()
            };
            let next_name = level.names.front().map(|it| it.name.name.key());
            let found = if lies_below(&level.composed, &self.floor) {
                self.levels.pop();
                None
            } else if let Some((_, own)) = level.own.take_if(is_due) {
                let (key, composed) = (level.key.clone(), level.composed.clone());
                Some(Listed { key, composed, versions: vec![own] })
            } else if level.names.is_empty() && !is_drained {
                Box::pin(self.fetch()).await?;
                None
            } else if let Some(folder) =
                level.held.pop_if(|it| next_name.is_none_or(|name| it.precedes(name)))
            {
                Box::pin(self.descend(folder)).await?;
                None
            } else if let Some(mut fetched) = level.names.pop_front() {
                let KeyName { name, versions, folder } = &mut fetched.name;
                name.key().clone_into(level.taken.get_or_insert_default());
                let (key, composed) =
                    ([&level.key, name.as_str()].concat(), [&level.composed, name.key()].concat());
                let listed = Listed { key, composed, versions: std::mem::take(versions) };
                level.held.extend(folder.is_some().then_some(fetched));
                Some(listed)
            } else {
                self.levels.pop();
                None
            };
            if let Some(listed) =
                found.filter(|it| !it.versions.is_empty() && it.composed >= self.floor)
            {
                self.levels.iter_mut().for_each(|level| level.own = None);
                self.wanted = self.wanted.saturating_sub(1);
                return Ok(Some(listed));
            }
        }
        Ok(None)
    }

    /// The innermost folder's next page, from the floor on if that lies further.
    async fn fetch(&mut self) -> Result<()> {
        self.make_room();
        let Some(level) = self.levels.last_mut() else { return Ok(()) };
        let (after, with_history) = (level.resume.take().flatten(), self.with_history);
        let mut query =
            KeyQuery { after, limit: self.wanted.max(SHORT_PAGE), also: Vec::new(), with_history };
        let rest = self.floor.strip_prefix(&level.composed).unwrap_or_default();
        let rest = &rest[..rest.floor_char_boundary(MAX_CURSOR_BYTES)];
        let done = query.after.as_deref().unwrap_or_default();
        if rest > done {
            query.also = names_around(rest).filter(|name| name.key() > done).collect();
            query.limit = if query.after.is_some() { SHORT_PAGE } else { query.limit };
            query.after = Some(rest.to_owned());
        }
        let KeyPage { mut names, more_after } = (self.read)(level.path.clone(), query).await?;
        let is_within = |name: &str| name.starts_with(&level.stem);
        level.resume = more_after.filter(|last| is_within(last) || *last < level.stem).map(Some);
        names.retain(|it| is_within(it.name.key()));
        level.names = names.into_iter().map(|name| Fetched { name, inside: None }).collect();
        Ok(())
    }

    async fn descend(&mut self, mut folder: Fetched) -> Result<()> {
        let Some(outer) = self.levels.last() else { return Ok(()) };
        let name = &folder.name.name;
        let (path, key) =
            (outer.path.child(name.clone()), format!("{}{}/", outer.key, name.as_str()));
        let composed = format!("{}{}/", outer.composed, name.key());
        if lies_below(&composed, &self.floor) {
            return Ok(());
        }
        if self.is_worth_reading(&folder) && composed >= self.floor {
            self.read_ahead(&mut folder).await?;
        }
        let own = folder.name.folder.filter(|(role, _)| *role != FolderRole::Implied);
        let own = own
            .map(|(role, it)| (if self.stops_at_folders { FolderRole::Marked } else { role }, it));
        let (names, resume) = match folder.inside {
            Some((names, more_after)) => (names, more_after.map(Some)),
            None => (VecDeque::new(), Some(None)),
        };
        self.levels.push(Level { path, key, composed, own, names, resume, ..Level::default() });
        Ok(())
    }

    fn is_worth_reading(&self, fetched: &Fetched) -> bool {
        let must_enter =
            |(role, _): &(FolderRole, _)| !self.stops_at_folders || *role == FolderRole::Implied;
        fetched.inside.is_none() && fetched.name.folder.as_ref().is_some_and(must_enter)
    }

    /// Reads `folder` together with those that follow it, or many small ones would be read in turn.
    async fn read_ahead(&mut self, folder: &mut Fetched) -> Result<()> {
        self.make_room();
        let Some(mut outer) = self.levels.pop() else { return Ok(()) };
        let siblings =
            outer.names.iter_mut().take(self.wanted).filter(|it| self.is_worth_reading(it));
        let folders = [folder].into_iter().chain(siblings).take(self.width);
        try_join_all(folders.map(|it| self.read_inside(&outer.path, it, AHEAD_DEPTH))).await?;
        self.levels.push(outer);
        Ok(())
    }

    fn read_inside<'b>(
        &'b self,
        outer: &'b Path,
        folder: &'b mut Fetched,
        depth: usize,
    ) -> BoxFuture<'b, Result<()>> {
        async move {
            let path = outer.child(folder.name.name.clone());
            let limit = if self.stops_at_folders { 2 } else { SHORT_PAGE };
            let query = KeyQuery { limit, with_history: self.with_history, ..KeyQuery::default() };
            let KeyPage { names, more_after } = (self.read)(path.clone(), query).await?;
            let mut names: VecDeque<_> =
                names.into_iter().map(|name| Fetched { name, inside: None }).collect();
            if let Some(first) =
                names.front_mut().filter(|it| depth > 0 && self.is_worth_reading(it))
            {
                self.read_inside(&path, first, depth - 1).await?;
            }
            folder.inside = Some((names, more_after));
            Ok(())
        }
        .boxed()
    }

    fn make_room(&mut self) {
        let mut weight: usize = self.levels.iter().map(Level::weight).sum();
        let outer = self.levels.len().saturating_sub(1);
        for level in &mut self.levels[..outer] {
            if weight > self.max_weight && !level.names.is_empty() {
                weight -= level.names.drain(..).map(|it| it.weight()).sum::<usize>();
                level.resume = Some(level.taken.clone());
            }
        }
    }
}

/// Whether every key that begins with `prefix` comes before `floor`.
fn lies_below(prefix: &str, floor: &str) -> bool {
    prefix < floor && !floor.starts_with(prefix)
}

/// The names up to `rest` that may yet have keys from `rest` on: its own first name, and each start
/// of that which is followed by a byte below the slash.
fn names_around(rest: &str) -> impl Iterator<Item = Name> {
    let first = rest.split('/').next().unwrap_or_default();
    let starts =
        first.char_indices().filter(|&(_, next)| next < '/').map(move |(end, _)| &first[..end]);
    starts
        .chain([first])
        .filter_map(|text| Name::stored(text).ok().filter(|name| name.key() == text))
}

/// The first text after all that begin with `prefix`; `None` if there is none.
pub(super) fn successor(prefix: &str) -> Option<String> {
    let mut text = prefix.trim_end_matches(char::MAX).to_owned();
    let last = text.pop()?;
    text.extend((last..=char::MAX).nth(1));
    Some(text)
}

#[cfg(test)]
mod tests {
    use std::{collections::BTreeMap, time::UNIX_EPOCH};

    use fastrand::Rng;

    use super::*;

    /// Each path, with the role of a folder.
    type Tree = BTreeMap<Vec<String>, Option<FolderRole>>;

    fn text(rng: &mut Rng, alphabet: &str, most: usize) -> String {
        let letters: Vec<_> = alphabet.chars().collect();
        (0..rng.usize(..=most)).map(|_| letters[rng.usize(..letters.len())]).collect()
    }

    fn tree(rng: &mut Rng) -> Tree {
        let (mut tree, mut folders) = (Tree::new(), vec![Vec::new()]);
        for _ in 0..rng.usize(..120) {
            let name = format!("a{}", text(rng, "a.-0é", 2));
            let parent = rng.usize(..folders.len()).min(rng.usize(..folders.len()));
            let path = [&folders[parent][..], &[name]].concat();
            let roles = [FolderRole::Ordinary, FolderRole::Implied, FolderRole::Marked];
            if tree.entry(path.clone()).or_insert(roles.get(rng.usize(..6)).copied()).is_some() {
                folders.push(path);
            }
        }
        tree
    }

    fn keys_of(tree: &Tree) -> Vec<String> {
        let mut keys: Vec<String> = Vec::new();
        for (path, role) in tree.iter().rev() {
            let key = path.join("/") + role.map_or("", |_| "/");
            let is_empty = !keys.iter().any(|other| other.starts_with(&key));
            if matches!(role, None | Some(FolderRole::Marked))
                || *role == Some(FolderRole::Ordinary) && is_empty
            {
                keys.push(key);
            }
        }
        keys.sort();
        keys
    }

    fn page(tree: &Tree, folder: &Path, query: &KeyQuery, most: usize) -> KeyPage {
        let (folder, object) =
            (Vec::from_iter(folder.names()), || ObjectVersion::of_folder(UNIX_EPOCH, None));
        let children =
            tree.iter().filter(|(path, _)| path[..path.len() - 1] == folder).map(|(path, role)| {
                KeyName {
                    name: Name::new(&path[path.len() - 1]).unwrap(),
                    folder: role.map(|role| (role, object())),
                    versions: role.is_none().then(object).into_iter().collect(),
                }
            });
        let is_after =
            |it: &KeyName| query.after.as_deref().is_none_or(|after| it.name.key() > after);
        let (mut later, mut names): (Vec<_>, Vec<_>) = children.partition(is_after);
        names.retain(|it| query.also.contains(&it.name));
        let limit = query.limit.min(most);
        let more_after = later.get(limit - 1).map(|last| last.name.key().to_owned());
        later.truncate(limit);
        KeyPage { names: [names, later].concat(), more_after }
    }

    #[tokio::test]
    async fn it_gives_what_a_sorted_map_of_the_keys_would() {
        for seed in 0..1500 {
            let rng = &mut Rng::with_seed(seed);
            let (tree, most) = (tree(rng), rng.usize(1..20));
            let keys = keys_of(&tree);
            let near_a_key = |rng: &mut Rng, tail| {
                let key = rng
                    .choice(&keys)
                    .map_or("", |key| &key[..key.floor_char_boundary(rng.usize(..8))]);
                format!("{key}{}", text(rng, "a./0\0", tail))
            };
            let prefix = if rng.bool() { String::new() } else { near_a_key(rng, 0) };
            let floor = prefix.clone().max(near_a_key(rng, 2));
            let (folder, stem) = prefix.rsplit_once('/').unwrap_or(("", &prefix));
            let path: Path = folder.parse().unwrap();
            let role =
                tree.get(&Vec::from_iter(path.names().map(str::to_owned))).copied().flatten();
            let own = role
                .filter(|_| stem.is_empty())
                .map(|it| (it, ObjectVersion::of_folder(UNIX_EPOCH, None)));
            let read =
                |folder, query| std::future::ready(Ok(page(&tree, &folder, &query, most))).boxed();
            let mut walk = Walk {
                read: &read,
                with_history: false,
                stops_at_folders: false,
                wanted: rng.usize(..50),
                width: rng.usize(1..5),
                max_weight: [0, usize::MAX][rng.usize(..2)],
                floor,
                levels: vec![Level::top(path, &prefix, &prefix, own)],
            };
            loop {
                let expected =
                    keys.iter().find(|key| **key >= walk.floor && key.starts_with(&prefix));
                let given = walk.next().await.unwrap().map(|listed| listed.key);
                assert_eq!(given.as_ref(), expected, "seed {seed}");
                let Some(key) = given else { break };
                let start = &key[..key.ceil_char_boundary(rng.usize(1..=key.len()))];
                walk.floor =
                    if rng.u8(..8) == 0 { successor(start).unwrap() } else { format!("{key}\0") };
            }
        }
    }

    /// The calls and the names that a page of 1,000 takes from the middle of so many numbered names.
    async fn cost(count: usize, in_folders: bool, skips_hundreds: bool) -> (usize, usize) {
        let spent = parking_lot::Mutex::new((0, 0));
        let read = |folder: Path, query: KeyQuery| {
            let (count, is_folder) =
                if folder.is_root() { (count, in_folders) } else { (1, false) };
            let number = |after: &str| format!("{after:0<7.7}").parse::<usize>().unwrap_or(0) + 1;
            let first = query.after.as_deref().map_or(0, number);
            let object = || ObjectVersion::of_folder(UNIX_EPOCH, None);
            let names = Vec::from_iter((first..count).take(query.limit).map(|number| KeyName {
                name: Name::new(&format!("{number:07}")).unwrap(),
                folder: is_folder.then(|| (FolderRole::Implied, object())),
                versions: (!is_folder).then(object).into_iter().collect(),
            }));
            let more_after = names.get(query.limit - 1).map(|last| last.name.key().to_owned());
            let mut spent = spent.lock();
            *spent = (spent.0 + 1, spent.1 + names.len());
            std::future::ready(Ok(KeyPage { names, more_after })).boxed()
        };
        let mut walk = Walk {
            read: &read,
            with_history: false,
            stops_at_folders: false,
            wanted: 1000,
            width: 32,
            max_weight: 1 << 20,
            floor: format!("{:07}", count / 2),
            levels: vec![Level::top(Path::root(), "", "", None)],
        };
        for _ in 0..1000 {
            let key = walk.next().await.unwrap().unwrap().key;
            if skips_hundreds {
                walk.floor = format!("{}99", &key[..5]) + "\0";
            }
        }
        *spent.lock()
    }

    #[tokio::test]
    async fn a_page_costs_the_same_among_any_number_of_keys() {
        for count in [4000, 1_000_000] {
            assert_eq!(cost(count, false, false).await, (1, 1000));
            // Only a further page tells that no name comes before the last folder's keys.
            assert_eq!(cost(count, true, false).await, (1002, 2000 + SHORT_PAGE));
        }
        let (_, names) = cost(1_000_000, false, true).await;
        assert!(names < 1000 * (SHORT_PAGE + 1), "{names}");
    }
}
