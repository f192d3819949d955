//! A file's page. The browser's own players show media; text is copied in, and so stays text.

use askama::Template;
use axum::response::{IntoResponse, Redirect};

use super::{
    actions::Actions,
    display::{Author, FileKind, Icon, TimeTag, UserText, media_type, size},
    layout::Layout,
    markdown, past,
    text::{self, ENCODINGS, Text},
    thumbnails,
};
use crate::{
    Entry, File,
    http::{
        common::{FileRequest, HttpResult, Problem, percent_encode, tags},
        rest::allow_only,
    },
};

#[derive(Template)]
#[template(path = "preview.html")]
struct PreviewPage {
    layout: Layout,
    entry: Entry,
    href: String,
    actions: Actions,
    kind: FileKind,
    preview: Preview,
    /// The option that asks for its state, unless that is the present one.
    past: Option<(&'static str, String)>,
}

enum Preview {
    Image,
    /// Few browsers show one. The others get its thumbnail.
    Tiff,
    Video,
    Audio,
    Pdf,
    Text(TextPreview),
    Nothing,
}

struct TextPreview {
    text: Text,
    /// The reader chose the encoding.
    is_chosen: bool,
    is_binary: bool,
    is_markdown: bool,
    /// Markdown's HTML, unless its source is shown.
    rendered: Option<String>,
}

pub(super) async fn page(req: &FileRequest) -> HttpResult {
    let state = req.state()?;
    let (past, file) = (past::option_for(&state), req.files.open(&req.path, state).await?);
    if past.is_some() && file.entry.directory {
        return Ok(past::page(req).await?.unwrap_or_default());
    }
    allow_only(req, "a preview", &["preview", "charset", "source", "version", "at"])?;
    let href = req.base.href(&req.path, file.entry.directory);
    let (kind, (_, subtype)) = (FileKind::of(&file.entry), media_type(&file.entry));
    let is_media = matches!(kind, FileKind::Image | FileKind::Video | FileKind::Audio);
    let preview = match kind {
        FileKind::Folder => return Ok(Redirect::to(&href).into_response()),
        FileKind::Archive => Preview::Nothing,
        _ if file.entry.size == 0 && (is_media || kind == FileKind::Pdf) => Preview::Nothing,
        FileKind::Image if subtype == "svg+xml" => Preview::Image,
        _ if is_media && text::begins_as_text(&file).await? => text(req, &file).await?,
        FileKind::Image
            if subtype == "tiff" && past.is_none() && thumbnails::is_offered(&file.entry) =>
        {
            Preview::Tiff
        }
        FileKind::Image => Preview::Image,
        FileKind::Video => Preview::Video,
        FileKind::Audio => Preview::Audio,
        FileKind::Pdf => Preview::Pdf,
        _ => text(req, &file).await?,
    };
    let layout = Layout::below(req, req.path.depth(), "", file.entry.path.name());
    let actions = Actions::on(req, &req.path, false);
    let actions = if past.is_some() { actions.for_past() } else { actions };
    let page = PreviewPage { layout, entry: file.entry, href, actions, kind, preview, past };
    page.layout.respond(&page)
}

async fn text(req: &FileRequest, file: &File) -> Result<Preview, Problem> {
    let chosen = req.query.value("charset")?.map(text::parse_encoding).transpose()?;
    let (text, (top, subtype)) = (Text::read(file, chosen).await?, media_type(&file.entry));
    let is_binary = text.is_binary();
    // What is named as a text may be UTF-16 without its mark, and so keeps the choice of encodings.
    if is_binary && top != "text" && chosen.is_none() {
        return Ok(Preview::Nothing);
    }
    // By its name too, since many clients state that any text is plain.
    let named = mime_guess::from_path(file.entry.path.name()).first_raw().unwrap_or_default();
    let is_markdown = !is_binary && [subtype, named].iter().any(|it| it.ends_with("markdown"));
    let rendered = match is_markdown && !req.query.flag("source")? {
        true => markdown::render(&text.content, &req.base, &req.path).await?,
        false => None,
    };
    let is_chosen = chosen.is_some();
    Ok(Preview::Text(TextPreview { text, is_chosen, is_binary, is_markdown, rendered }))
}

impl PreviewPage {
    /// A page never loads one URL twice, so each content of a file needs its own.
    fn url_with_etag(&self, option: &str) -> String {
        format!(
            "{}?{option}={}{}",
            self.href,
            percent_encode(&self.entry.etag),
            self.past_option('&')
        )
    }

    fn past_option(&self, separator: char) -> String {
        let option =
            |(name, value): &(&str, String)| format!("{separator}{name}={}", percent_encode(value));
        self.past.as_ref().map(option).unwrap_or_default()
    }

    /// The type to state again when it is saved. One that is fixed stays by itself.
    fn stated_type(&self) -> &str {
        self.entry.content_type.as_deref().filter(|_| !self.entry.type_is_fixed).unwrap_or_default()
    }

    fn if_match(&self) -> String {
        tags::quoted(&self.entry)
    }
}

impl TextPreview {
    fn is_doubtful(&self) -> bool {
        self.text.is_malformed || self.is_binary
    }

    fn is_editable(&self) -> bool {
        !self.is_doubtful() && !self.text.is_cut
    }

    /// Each name and label, and whether it is the present one.
    fn encodings(&self) -> impl Iterator<Item = (&str, String, bool)> {
        let present = self.text.encoding.name();
        let other =
            ENCODINGS.iter().all(|(name, _)| *name != present).then_some((present, "Other"));
        let all = ENCODINGS.into_iter().chain(other);
        all.map(move |(name, script)| (name, format!("{script} ({name})"), name == present))
    }
}
