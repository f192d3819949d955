//! Making inodes, and turning them into the entries that callers see.

use std::time::SystemTime;

use uuid::Uuid;

use crate::{
    Conditions, Entry, Error, ErrorKind, Path, Result,
    api::{
        Actor, Lock,
        limits::MAX_METADATA_BYTES,
        time::{from_unix_millis, is_in_range, unix_millis},
    },
    env::{Env, Millis},
    format::{Content, Inode, Layout, Timestamp, system_time},
};

/// A file with `content`, or else a folder, made now by whoever sent `conditions`.
pub(crate) fn new(
    env: &dyn Env,
    path: &Path,
    content: Option<Content>,
    conditions: &Conditions,
) -> Inode {
    let now = env.now().cast_signed();
    Inode {
        id: env.id(),
        name: path.name().to_owned(),
        etag: env.number(),
        created: now,
        modified: now,
        added_by: content.as_ref().and(conditions.added_by()),
        changed: now.cast_unsigned(),
        report: content.is_none().then(Box::default),
        content,
        modified_by: conditions.actor.name.clone(),
        owner: conditions.actor.owner.clone(),
        group: conditions.actor.group.clone(),
        ..Inode::default()
    }
}

/// `original` with an identity of its own. It still names the original's content.
pub(crate) fn duplicate(env: &dyn Env, original: Inode, conditions: &Conditions) -> Inode {
    let (owner, group) = match &conditions.actor {
        Actor { owner: None, .. } => (original.owner, original.group),
        Actor { owner, group, .. } => (owner.clone(), group.clone()),
    };
    let now = env.now();
    Inode {
        id: env.id(),
        etag: env.number(),
        stem: None,
        created: now.cast_signed(),
        changed: now,
        moved_within: None,
        report: original.content.is_none().then(Box::default),
        // Copying takes no right to set them.
        rules: None,
        owner,
        group,
        succeeds: None,
        added_by: None,
        locks: Vec::new(),
        prebuilt: false,
        previous: None,
        is_linked: false,
        modified_by: conditions.actor.name.clone().or(original.modified_by),
        ..original
    }
}

/// No two inodes have the same row of inline content, so each can drop its own.
pub(crate) fn renew_inline_id(inode: &mut Inode, id: Uuid) {
    if let Some(Content { layout: Layout::Inline(inline), .. }) = &mut inode.content {
        inline.id = id;
    }
}

/// What a listing shows for a damaged row. It has a byte, so that a client which copies it has to
/// read it, and meets the error.
pub(crate) fn damaged(name: &str) -> Inode {
    let content = Content::bare(1, [0; 32], Layout::Empty);
    Inode { name: name.to_owned(), content: Some(content), ..Inode::default() }
}

pub(crate) fn is_damaged(inode: &Inode) -> bool {
    inode.id.is_nil()
}

pub(crate) fn to_entry(path: Path, mut inode: Inode, locks: Vec<Lock>) -> Entry {
    let checksums = inode.content.as_mut().map(|it| (it.legacy.take(), it.object.take()));
    let (legacy_checksums, object_checksums) = checksums.unwrap_or_default();
    let damaged = is_damaged(&inode);
    Entry {
        damaged,
        id: inode.id,
        path,
        directory: inode.is_directory(),
        size: inode.size(),
        modified: from_unix_millis(inode.modified),
        created: from_unix_millis(inode.created),
        etag: inode.etag(),
        stem: inode.stem(),
        tree: inode.tree(),
        rules: inode.rules().into(),
        is_first: false,
        is_past: false,
        exact: true,
        place: None,
        since: inode.since.time,
        until: None,
        lineage: inode.lineage(),
        added_by: inode.added_by,
        modified_by: inode.modified_by,
        read_only: false,
        owner: inode.owner,
        group: inode.group,
        hidden: inode.hidden,
        content_type: inode.content_type,
        type_is_fixed: inode.type_is_fixed,
        sha256: inode.content.as_ref().filter(|_| !damaged).map(|content| content.sha256),
        legacy_checksums,
        object_checksums,
        role: inode.role,
        attributes: inode.attributes,
        properties: inode.properties,
        locks,
    }
}

/// The locks that cover `path`, given those that cover its parent.
pub(crate) fn locks_in_force(
    above: &[Lock],
    path: &Path,
    inode: Option<&Inode>,
    now: Millis,
) -> Vec<Lock> {
    let inherited =
        above.iter().filter(|lock| lock.deep && lock.expires > system_time(now)).cloned();
    let own = inode.into_iter().flat_map(|inode| {
        inode.locks.iter().filter(|lock| lock.expires > now && lock.root == *path).map(|lock| {
            Lock {
                token: lock.token,
                root: lock.root.clone(),
                root_is_directory: inode.is_directory(),
                shared: lock.shared,
                deep: lock.deep,
                owner_xml: lock.owner_xml.clone(),
                user: lock.user.clone(),
                expires: system_time(lock.expires),
            }
        })
    });
    inherited.chain(own).collect()
}

/// A time that a caller gave, if every protocol can show it.
pub(crate) fn stated_time(time: Option<SystemTime>) -> Result<Option<Timestamp>> {
    time.map(|time| match is_in_range(time) {
        true => Ok(unix_millis(time)),
        false => Err(Error::invalid("a time must lie in the years 1601 to 9999")),
    })
    .transpose()
}

pub(crate) fn check_metadata(inode: &Inode) -> Result<()> {
    let labels =
        [("owner", &inode.owner), ("group", &inode.group), ("content type", &inode.content_type)];
    let mut bytes = 0;
    for (field, text) in labels.iter().filter_map(|(field, text)| Some((field, text.as_ref()?))) {
        if text.contains(char::is_control) {
            return Err(Error::invalid(format!("the {field} holds a control character")));
        }
        bytes += text.len();
    }
    // Each item is charged for its framing too, or many empty ones would be free.
    bytes +=
        inode.attributes.iter().map(|(name, value)| name.len() + value.len() + 8).sum::<usize>();
    bytes += inode.properties.iter().map(|property| property.xml.len() + 32).sum::<usize>();
    if bytes > MAX_METADATA_BYTES {
        return Err(Error::new(
            ErrorKind::TooLarge,
            format!(
                "an entry's attributes and properties may take {MAX_METADATA_BYTES} bytes; these would take {bytes}"
            ),
        ));
    }
    Ok(())
}
