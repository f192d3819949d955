//! Names, sizes, times and kinds of file, as pages show them.

use std::{
    fmt::{self, Display, Formatter},
    time::SystemTime,
};

use askama::filters::{Escaper, Html, HtmlSafe};
use bytesize::ByteSize;

use crate::{
    Entry,
    http::common::{content_type, media},
};

/// One of those in `icons.html`.
pub(super) struct Icon(pub &'static str);

impl Display for Icon {
    fn fmt(&self, out: &mut Formatter) -> fmt::Result {
        write!(
            out,
            r##"<svg class="icon {0}" aria-hidden="true"><use href="#i-{0}"/></svg>"##,
            self.0
        )
    }
}

/// Users' text. It cannot turn what stands beside it, nor pass `exe.txt` off by turning itself.
pub(super) struct UserText<T>(pub T);

impl<T: Display> Display for UserText<T> {
    fn fmt(&self, out: &mut Formatter) -> fmt::Result {
        let turns = |c| matches!(c, '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}');
        let text = self.0.to_string();
        let is_blank = !text.is_empty() && text.trim().is_empty();
        out.write_str(if is_blank { r#"<bdi class="spaces">"# } else { "<bdi>" })?;
        for slice in text.split_inclusive(turns) {
            let plain = slice.trim_end_matches(turns);
            Html.write_escaped_str(&mut *out, plain)?;
            if plain.len() < slice.len() {
                write!(out, r#"<span class="turn">{}</span>"#, &slice[plain.len()..])?;
            }
        }
        out.write_str("</bdi>")
    }
}

/// In UTC. The script rewrites it for the reader's zone.
pub(super) struct TimeTag(pub SystemTime);

impl Display for TimeTag {
    fn fmt(&self, out: &mut Formatter) -> fmt::Result {
        let time = jiff::Timestamp::try_from(self.0).unwrap_or(jiff::Timestamp::MAX);
        let text = time.strftime("%-d %b %Y, %H:%M UTC");
        write!(out, r#"<time datetime="{time:.0}">{text}</time>"#)
    }
}

/// " by ada", or nothing for a change that no user made.
pub(super) struct Author<'a>(pub Option<&'a str>);

impl Display for Author<'_> {
    fn fmt(&self, out: &mut Formatter) -> fmt::Result {
        match self.0 {
            Some(name) if name.starts_with("link:") => out.write_str(" by a link’s visitor"),
            Some(name) => write!(out, " by {}", UserText(name)),
            None => Ok(()),
        }
    }
}

impl HtmlSafe for Author<'_> {}
impl HtmlSafe for Icon {}
impl<T: Display> HtmlSafe for UserText<T> {}
impl HtmlSafe for TimeTag {}

pub(super) fn size(entry: &Entry) -> String {
    match entry {
        Entry { damaged: true, exact: false, .. } => "Not kept".to_owned(),
        Entry { damaged: true, .. } => "Damaged".to_owned(),
        Entry { directory: true, tree: None, .. } => String::new(),
        _ => bytes(entry.total_size()),
    }
}

pub(super) fn bytes(count: u64) -> String {
    ByteSize(count).display().si().to_string()
}

/// "20,000".
pub(super) fn grouped(number: impl ToString) -> String {
    let digits = number.to_string().into_bytes();
    Vec::from_iter(digits.rchunks(3).rev().map(String::from_utf8_lossy)).join(",")
}

/// "1 file", "2 files".
pub(super) fn counted(count: usize, noun: &str) -> String {
    format!("{count} {noun}{}", if count == 1 { "" } else { "s" })
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum FileKind {
    Folder,
    Image,
    Video,
    Audio,
    Pdf,
    Archive,
    Sheet,
    Code,
    Document,
    Other,
}

impl FileKind {
    pub fn of(entry: &Entry) -> Self {
        if entry.directory {
            return Self::Folder;
        }
        let (top, sub) = media_type(entry);
        let has = |words: &[&str]| words.iter().any(|word| sub.contains(word));
        match top {
            "image" => Self::Image,
            // `.ts` is far more often TypeScript than a transport stream.
            "video" if has(&["mpeg-tts"]) => Self::Code,
            "video" => Self::Video,
            "audio" => Self::Audio,
            _ if sub == "pdf" => Self::Pdf,
            _ if has(&["spreadsheet", "excel", "csv", "tab-separated"]) => Self::Sheet,
            _ if has(&["document", "msword", "powerpoint", "plain", "markdown", "rtf", "epub"]) => {
                Self::Document
            }
            _ if has(&["zip", "x-tar", "compressed", "x-xz", "zstd", "rar"]) => Self::Archive,
            _ if top == "text" || has(&["json", "xml", "script", "x-sh", "yaml"]) => Self::Code,
            _ => Self::Other,
        }
    }

    pub fn icon(self) -> Icon {
        Icon(match self {
            Self::Folder => "folder",
            Self::Image => "image",
            Self::Video => "video",
            Self::Audio => "audio",
            Self::Pdf => "pdf",
            Self::Archive => "archive",
            Self::Sheet => "sheet",
            Self::Code => "code",
            Self::Document => "document",
            Self::Other => "file",
        })
    }
}

/// The two halves of a file's media type, without its parameters.
pub(super) fn media_type(file: &Entry) -> (&str, &str) {
    media::essence(content_type(file)).split_once('/').unwrap_or_default()
}
