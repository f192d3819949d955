//! Search by name. There is no index, so it walks the tree, a bounded stretch at a time.

use std::time::{Duration, Instant};

use caseless::Caseless;
use futures_util::{TryStreamExt, stream::BoxStream};
use unicode_normalization::UnicodeNormalization;

use crate::{
    Entry, Error, FileService, ListOptions, OpenOptions, Path, Result, Version,
    api::limits::MAX_NAME_BYTES,
    memory::{self, LISTING_BYTES},
};

// A page ends at any of these.
const MAX_MATCHES: usize = 1000;
const MAX_BYTES: usize = 8 << 20;
const MAX_EXAMINED: usize = 10_000;
/// Each folder costs a read, so a count alone would not do.
const MAX_TIME: Duration = Duration::from_secs(1);

/// One page of a search. It can be empty, and yet not be the last.
pub(crate) struct Found<T = Entry, Last = Path> {
    /// In the order of a recursive listing.
    pub entries: Vec<T>,
    /// The `after` of the next page, unless this is the last.
    pub next: Option<Last>,
}

/// Up to `limit` entries below `folder` whose names hold `text`, whatever their case and spelling.
pub(crate) async fn search(
    files: &dyn FileService,
    folder: &Path,
    (text, accents): (&str, Accents),
    after: Option<Path>,
    limit: usize,
) -> Result<Found> {
    // A listing alone would pass off a file, or a folder that is only for uploads, as empty.
    files.open(folder, OpenOptions::default()).await?.entry.require_directory()?;
    let options = ListOptions { after, recursive: true, ..ListOptions::default() };
    let entries = files.list(folder, options).await?.entries;
    let found = matching(entries, |entry| entry, (text, accents), limit).await?;
    Ok(Found { entries: found.entries, next: found.next.map(|last| last.path) })
}

/// The same of the trash, with all that deleted folders hold.
pub(crate) async fn search_trash(
    files: &dyn FileService,
    folder: &Path,
    wanted: (&str, Accents),
    cursor: ListOptions,
    limit: usize,
) -> Result<Found<Version, Version>> {
    let options = ListOptions { recursive: true, opens_folders: true, ..cursor };
    matching(files.deleted(folder, options).await?, |version| &version.entry, wanted, limit).await
}

async fn matching<T: Clone>(
    mut items: BoxStream<'static, Result<T>>,
    entry_of: fn(&T) -> &Entry,
    (text, accents): (&str, Accents),
    limit: usize,
) -> Result<Found<T, T>> {
    if text.is_empty() || text.len() > MAX_NAME_BYTES {
        return Err(Error::invalid(format!(
            "a search takes a part of a name, of 1 to {MAX_NAME_BYTES} bytes"
        )));
    }
    let (wanted, limit, started) =
        (accents.fold(text), limit.clamp(1, MAX_MATCHES), Instant::now());
    let (mut found, mut examined, mut bytes) = (Found { entries: Vec::new(), next: None }, 0, 0);
    while let Some(item) = items.try_next().await? {
        let entry = entry_of(&item);
        // It may be a folder with matches in it.
        let matches = entry.damaged || accents.fold(entry.path.name()).contains(&wanted);
        let spent = examined == MAX_EXAMINED || examined > 0 && started.elapsed() > MAX_TIME;
        let is_full = || bytes > MAX_BYTES || memory::grow_to(LISTING_BYTES + bytes).is_err();
        if spent || matches && (found.entries.len() == limit || bytes > 0 && is_full()) {
            return Ok(found);
        }
        examined += 1;
        bytes += if matches { entry.weight() } else { 0 };
        found.entries.extend(matches.then(|| item.clone()));
        found.next = Some(item);
    }
    Ok(Found { next: None, ..found })
}

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Accents {
    Kept,
    Ignored,
}

impl Accents {
    /// Unicode's compatibility caseless form, but composed, so that no match ends within a letter.
    pub(crate) fn fold(self, text: &str) -> String {
        if text.is_ascii() {
            return text.to_ascii_lowercase();
        }
        let letters = text.nfd().default_case_fold().nfkd().default_case_fold();
        match self {
            Self::Kept => letters.nfkc().collect(),
            Self::Ignored => letters.filter_map(unaccented).nfkc().collect(),
        }
    }
}

/// Takes a decomposed small letter. The marks of Japanese, Thai and India's scripts are no accents.
fn unaccented(letter: char) -> Option<char> {
    match letter {
        // Those of Latin, Greek and Cyrillic, and the vowel points of Hebrew and Arabic.
        '\u{300}'..='\u{36f}' | '\u{5b0}'..='\u{5bc}' | '\u{64b}'..='\u{652}' => None,
        // Unicode does not take these apart.
        'đ' => Some('d'),
        'ħ' => Some('h'),
        'ı' => Some('i'),
        'ł' => Some('l'),
        'ø' => Some('o'),
        _ => Some(letter),
    }
}
