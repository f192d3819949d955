//! A folder, or some of its entries, as a streamed zip.

mod names;
mod notes;
mod records;
mod selection;
mod writer;

use axum::{
    body::Body,
    http::{StatusCode, header},
    response::IntoResponse,
};
use bytes::Bytes;
use futures_util::{
    StreamExt, TryStreamExt,
    stream::{self, BoxStream, Fuse},
};

use self::{
    notes::Notes,
    selection::{Item, Member, Selection},
    writer::Writer,
};
use crate::{
    ByteStream, OpenOptions, Result,
    api::Name,
    http::common::{
        FileRequest, HttpResult, Problem, media, read_body, require_utf8, streamed_body,
    },
};

const FORM_TYPE: &str = "application/x-www-form-urlencoded";
const MAX_FORM_BYTES: usize = 8 << 20;

pub(super) async fn get(req: &FileRequest, state: OpenOptions) -> HttpResult {
    let names = Selection::names(req.query.values("name")?)?;
    respond(req, names, state).await
}

/// For a selection that is too long for a URL. A page's form may have other fields too.
pub(super) async fn post(req: &FileRequest, body: Body) -> HttpResult {
    let stated = req.header(header::CONTENT_TYPE)?.unwrap_or(FORM_TYPE);
    if !media::essence(stated).eq_ignore_ascii_case(FORM_TYPE) {
        let detail = format!("?zip takes its name fields as {FORM_TYPE}");
        return Err(Problem::new(StatusCode::UNSUPPORTED_MEDIA_TYPE, detail));
    }
    let form = read_body(&req.parts.headers, body, MAX_FORM_BYTES).await?;
    require_utf8(&form)?;
    let names = url::form_urlencoded::parse(&form).filter(|(field, _)| field == "name");
    let names = Selection::names(names.map(|(_, name)| name))?;
    drop(form);
    respond(req, names, OpenOptions { version: None, at: req.time("at")? }).await
}

/// Waits for the first buffer, so that an early fault gets its status. A later one breaks the
/// connection, and the archive never gets its index.
async fn respond(req: &FileRequest, names: Vec<Name>, state: OpenOptions) -> HttpResult {
    let selection = Selection::new(req, names, state).await?;
    let writer = Writer::with_room_for(selection.count().await?, selection.weight()).await?;
    let name = media::disposition("attachment", &format!("{}.zip", selection.title));
    let path = req.path.clone();
    let mut archive = Archive {
        items: selection.items().fuse(),
        depth: path.depth(),
        notes: Notes::default(),
        writer,
        content: None,
    };
    let first = archive.next().await?.unwrap_or_default();
    let rest = stream::try_unfold(archive, |mut archive| async {
        Ok(archive.next().await?.map(|buffer| (buffer, archive)))
    });
    let body =
        streamed_body(first, rest, move |error| tracing::error!(?path, %error, "zip broke off"));
    let headers = [
        (header::CONTENT_TYPE, "application/zip"),
        (header::CACHE_CONTROL, "no-store, no-transform"),
    ];
    Ok((headers, [(header::CONTENT_DISPOSITION, name)], body).into_response())
}

struct Archive {
    items: Fuse<BoxStream<'static, Result<Item>>>,
    /// Of its folder.
    depth: usize,
    notes: Notes,
    writer: Writer,
    /// The rest of the present file.
    content: Option<ByteStream>,
}

impl Archive {
    async fn next(&mut self) -> Result<Option<Bytes>> {
        while self.writer.needs_input() {
            match &mut self.content {
                Some(content) => match content.try_next().await? {
                    Some(data) => self.writer.write(data)?,
                    None => self.content = None,
                },
                None => match self.next_member().await? {
                    Some(member) => {
                        self.writer.begin(&member)?;
                        self.content = member.content;
                    }
                    None => self.writer.finish()?,
                },
            }
        }
        Ok(self.writer.take())
    }

    /// The notes come last, if there are any.
    async fn next_member(&mut self) -> Result<Option<Member>> {
        while let Some(item) = self.items.try_next().await? {
            self.writer.make_room_beside(self.notes.weight())?;
            match item {
                Item::Gone(path) => self.notes.leave_out(&path.below(self.depth)),
                Item::Present(entry, content) => {
                    if !entry.exact {
                        self.notes.note_inexact(&entry.path.below(self.depth));
                    }
                    let name = self.notes.include(&entry.path.below(self.depth));
                    let (modified, size) = (entry.modified, entry.size);
                    return Ok(Some(Member { name, modified, size, content }));
                }
            }
        }
        Ok(std::mem::take(&mut self.notes).into_member())
    }
}
