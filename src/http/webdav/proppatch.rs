//! PROPPATCH: all of its instructions become one `Patch`, or none is applied.

use std::time::SystemTime;

use axum::{body::Body, http::StatusCode, response::Response};
use roxmltree::{Document, Node};

use super::{
    live::{self, LiveProperty, WIN32_HIDDEN},
    multistatus::{self, push_propstat, push_response},
    quota,
    sync_token::SYNC_PROPERTIES,
    xml::{self, DAV},
};
use crate::{
    Entry, Error, ErrorKind, Patch, Result,
    api::{
        PropertyName,
        limits::MIN_UNIX_SECONDS,
        time::{from_unix_millis, is_in_range, unix_seconds},
    },
    http::common::{FileRequest, HttpResult, Problem, dates},
};

/// We keep no quotas, and a client must not be able to fake one.
const QUOTA: [&str; 4] = [quota::AVAILABLE, quota::USED, "quota", "quotaused"];

/// Sets a property to an element, or removes it.
struct Instruction<'a> {
    name: PropertyName,
    element: Option<Node<'a, 'a>>,
    error: Option<PropertyError>,
}

/// Why an instruction cannot be carried out.
enum PropertyError {
    Protected,
    BadValue(String),
    NoRoom(String),
}

pub(crate) async fn proppatch(req: FileRequest, body: Body) -> HttpResult {
    req.query.refuse_unknown()?;
    let text = xml::receive(&req, body).await?;
    let text = text.ok_or_else(|| Problem::bad_request("PROPPATCH needs a propertyupdate body"))?;
    let document = xml::parse(&text, "propertyupdate")?;
    let mut instructions = read_instructions(&document)?;

    let names_checksums = instructions
        .iter()
        .any(|instruction| LiveProperty::named(&instruction.name) == Some(LiveProperty::Checksums));
    let before = if names_checksums { Some(req.files.stat(&req.path).await?) } else { None };
    let mut patch = Patch {
        conditions: req.conditions()?,
        // Office leaves the token out when it sets these on a file that it has locked.
        token_optional: instructions.iter().all(|instruction| live::is_win32(&instruction.name)),
        ..Patch::default()
    };
    for instruction in &mut instructions {
        instruction.error = instruction.add_to(&mut patch, before.as_ref()).err();
    }

    if instructions.iter().all(|instruction| instruction.error.is_none()) {
        let sets_any = instructions.iter().any(|instruction| instruction.element.is_some());
        match req.files.update(&req.path, patch).await {
            Ok(entry) => return Ok(report(&req, &entry, &instructions)),
            Err(error) if error.kind() == ErrorKind::TooLarge && sets_any => {
                let no_room = |_| PropertyError::NoRoom(error.to_string());
                instructions.iter_mut().for_each(|each| each.error = each.element.map(no_room));
            }
            Err(error) => return Err(error.into()),
        }
    }
    Ok(report(&req, &req.files.stat(&req.path).await?, &instructions))
}

/// In document order. Elements that WebDAV does not define are ignored, as it requires.
fn read_instructions<'a>(document: &'a Document<'a>) -> Result<Vec<Instruction<'a>>> {
    let mut instructions = Vec::new();
    for action in xml::children(document.root_element()) {
        let sets = xml::is_dav(action, "set");
        if !sets && !xml::is_dav(action, "remove") {
            continue;
        }
        let props = xml::children(action).filter(|child| xml::is_dav(*child, "prop"));
        for element in props.flat_map(xml::children) {
            let name = xml::name_of(element);
            instructions.push(Instruction { name, element: sets.then_some(element), error: None });
            xml::check_property_count(instructions.len())?;
        }
    }
    if instructions.is_empty() {
        return Err(Error::invalid("a propertyupdate must set or remove a property"));
    }
    Ok(instructions)
}

impl Instruction<'_> {
    fn add_to(&self, patch: &mut Patch, before: Option<&Entry>) -> Result<(), PropertyError> {
        let is_dav = |local| self.name.namespace == DAV && self.name.local == local;
        let text = || self.element.map(xml::text_of);
        let time = |parse: fn(&str) -> _| text().as_deref().map(parse).transpose();
        let stored = match LiveProperty::named(&self.name) {
            None if QUOTA.into_iter().chain(SYNC_PROPERTIES).any(is_dav) => {
                return Err(PropertyError::Protected);
            }
            None if is_dav("lastmodified") => {
                patch.modified = time(unix_time)?.or(patch.modified);
                return Ok(());
            }
            None | Some(LiveProperty::DisplayName) => self.fragment()?,
            Some(LiveProperty::Win32Created) => {
                patch.created = time(win32_time)?.or(patch.created);
                self.fragment()?
            }
            Some(LiveProperty::Win32Modified) => {
                patch.modified = time(win32_time)?.or(patch.modified);
                self.fragment()?
            }
            Some(live @ LiveProperty::Win32Attributes) => {
                let flags = text().map(|text| win32_flags(&text)).transpose()?;
                patch.hidden = Some(flags.is_some_and(|flags| flags & WIN32_HIDDEN != 0));
                flags.map(|flags| {
                    let mut element = String::new();
                    live.push_element(&mut element, |out| *out += &format!("{flags:08X}"));
                    element
                })
            }
            // rclone repeats the checksum beside each new time, since ownCloud would drop it.
            Some(LiveProperty::Checksums)
                if text().is_some_and(|text| has_checksums(before, &text)) =>
            {
                return Ok(());
            }
            Some(_) => return Err(PropertyError::Protected),
        };
        patch.properties.push((self.name.clone(), stored));
        Ok(())
    }

    fn fragment(&self) -> Result<Option<String>, PropertyError> {
        let fragment = self.element.map(xml::fragment).transpose();
        fragment.map_err(|error| PropertyError::BadValue(error.to_string()))
    }
}

fn has_checksums(entry: Option<&Entry>, stated: &str) -> bool {
    let known = entry.and_then(|entry| entry.legacy_checksums.as_ref()).map(live::checksums);
    let is_known = |sum: &str| known.iter().flatten().any(|known| known.eq_ignore_ascii_case(sum));
    stated.split_whitespace().all(is_known)
}

fn unix_time(text: &str) -> Result<SystemTime, PropertyError> {
    let (whole, fraction) = text.split_once('.').unwrap_or((text, ""));
    let seconds = whole.parse().ok().filter(|_| fraction.bytes().all(|byte| byte.is_ascii_digit()));
    let time = seconds.and_then(from_unix_seconds);
    time.ok_or_else(|| {
        PropertyError::BadValue(format!("{text:?} is not a time in seconds since 1970"))
    })
}

fn win32_time(text: &str) -> Result<SystemTime, PropertyError> {
    let time = dates::parse(text).map(unix_seconds).and_then(from_unix_seconds);
    time.ok_or_else(|| PropertyError::BadValue(format!("{text:?} is not an HTTP date")))
}

/// The start of 1601 is Windows' "unknown". It must not fail a copy, so it becomes 1970.
fn from_unix_seconds(seconds: i64) -> Option<SystemTime> {
    let seconds = if seconds > MIN_UNIX_SECONDS { seconds } else { 0 };
    Some(from_unix_millis(seconds.checked_mul(1000)?)).filter(|&time| is_in_range(time))
}

fn win32_flags(text: &str) -> Result<u32, PropertyError> {
    u32::from_str_radix(text, 16)
        .map_err(|_| PropertyError::BadValue(format!("{text:?} is not eight hexadecimal digits")))
}

/// Names each property once, with the refusal that it met, if any.
fn report(req: &FileRequest, entry: &Entry, instructions: &[Instruction]) -> Response {
    let mut outcomes: Vec<(&PropertyName, Option<&PropertyError>)> = Vec::new();
    for instruction in instructions {
        match outcomes.iter_mut().find(|(name, _)| **name == instruction.name) {
            Some((_, earlier)) => *earlier = earlier.or(instruction.error.as_ref()),
            None => outcomes.push((&instruction.name, instruction.error.as_ref())),
        }
    }
    let applied = outcomes.iter().all(|(_, failure)| failure.is_none());
    let mut out = multistatus::start();
    push_response(&mut out, &req.base.href(&entry.path, entry.directory), |out| {
        for (name, failure) in &outcomes {
            if let Some((status, remarks)) = failure.map(PropertyError::explain) {
                push_propstat(out, status, &remarks, |out| *out += &xml::empty_element(name));
            }
        }
        let others = outcomes.iter().filter(|(_, failure)| failure.is_none());
        let others: String = others.map(|(name, _)| xml::empty_element(name)).collect();
        if !others.is_empty() {
            let status = if applied { StatusCode::OK } else { StatusCode::FAILED_DEPENDENCY };
            push_propstat(out, status, "", |out| *out += &others);
        }
    });
    multistatus::respond(out + multistatus::END)
}

impl PropertyError {
    fn explain(&self) -> (StatusCode, String) {
        let (status, message) = match self {
            Self::Protected => {
                let condition = "<D:error><D:cannot-modify-protected-property/></D:error>";
                return (StatusCode::FORBIDDEN, condition.to_owned());
            }
            Self::BadValue(message) => (StatusCode::CONFLICT, message),
            Self::NoRoom(message) => (StatusCode::INSUFFICIENT_STORAGE, message),
        };
        let mut remarks = "<D:responsedescription>".to_owned();
        xml::push_text(&mut remarks, message);
        (status, remarks + "</D:responsedescription>")
    }
}
