//! XML in and out: reading within fixed bounds, and text that any parser reads back.

use std::fmt::Display;

use quick_xml::{
    Reader,
    encoding::{self, DetectedEncoding},
    events::{BytesStart, Event},
};
use roxmltree::{Document, Node};

use crate::{Error, Result};

pub(crate) const MAX_NESTING: usize = 64;
const MAX_ATTRIBUTES: usize = 128;
const MAX_NAMESPACES_IN_SCOPE: usize = 64;
/// A namespace or a language is copied into each property below it.
const MAX_INHERITED_BYTES: usize = 1024;

/// Goes by the byte-order mark, then by the declaration. Leading blank lines are dropped.
pub(crate) fn decode(bytes: &[u8]) -> Result<String> {
    let detected = encoding::detect_encoding(bytes).unwrap_or(DetectedEncoding::AsciiCompatible);
    let bytes = &bytes[detected.bom_len()..];
    let declared = match (&detected, Reader::from_reader(bytes.trim_ascii_start()).read_event()) {
        // .NET declares UTF-16 for any XML that it writes to a string, however that is then sent.
        (DetectedEncoding::AsciiCompatible, Ok(Event::Decl(declaration))) => {
            declaration.encoder().filter(|encoding| encoding.is_ascii_compatible())
        }
        _ => None,
    };
    let encoding = declared.unwrap_or(detected.encoding());
    let text = encoding::decode(bytes, encoding)
        .map_err(|_| Error::invalid(format!("the XML body is not valid {}", encoding.name())))?;
    Ok(text.trim_ascii_start().to_owned())
}

pub(crate) fn parse(text: &str, max_elements: usize) -> Result<Document<'_>> {
    check_bounds(text, max_elements)?;
    Document::parse(text).map_err(malformed)
}

/// A streaming pass, so that no tree is built of a body that would cost too much time or stack.
fn check_bounds(text: &str, max_elements: usize) -> Result<()> {
    let mut reader = Reader::from_str(text);
    reader.config_mut().expand_empty_elements = true;
    // For each open element, the number of namespaces in scope.
    let mut open: Vec<usize> = Vec::new();
    let mut elements = 0;
    loop {
        match reader.read_event().map_err(malformed)? {
            Event::Start(start) => {
                let in_scope = open.last().unwrap_or(&0) + count_namespaces(&start)?;
                open.push(in_scope);
                elements += 1;
                at_most(elements, max_elements, "elements")?;
                at_most(in_scope, MAX_NAMESPACES_IN_SCOPE, "namespaces in scope")?;
                at_most(open.len(), MAX_NESTING, "levels of nesting")?;
            }
            Event::End(_) => drop(open.pop()),
            Event::DocType(_) => return Err(Error::invalid("an XML body may not have a DOCTYPE")),
            Event::Eof => return Ok(()),
            _ => {}
        }
    }
}

fn count_namespaces(start: &BytesStart) -> Result<usize> {
    let mut namespaces = 0;
    for (index, attribute) in start.attributes().enumerate() {
        at_most(index + 1, MAX_ATTRIBUTES, "attributes on an element")?;
        let attribute = attribute.map_err(malformed)?;
        let name = attribute.key.into_inner();
        // roxmltree lets the first pass, and takes the second for a default namespace.
        if (name.starts_with("xmlns:") && attribute.value.is_empty()) || name.ends_with(":xmlns") {
            return Err(malformed(format!("{name} is not a valid namespace declaration")));
        }
        let binds = attribute.key.as_namespace_binding().is_some();
        if binds || name == "xml:lang" {
            let length = attribute.value.len();
            at_most(length, MAX_INHERITED_BYTES, "bytes in a namespace or xml:lang")?;
        }
        namespaces += usize::from(binds);
    }
    Ok(namespaces)
}

pub(crate) fn at_most(count: usize, limit: usize, what: &str) -> Result<()> {
    if count > limit {
        return Err(Error::invalid(format!("an XML body may have {limit} {what} at most")));
    }
    Ok(())
}

fn malformed(cause: impl Display) -> Error {
    Error::invalid(format!("the XML body is malformed: {cause}"))
}

pub(crate) fn children<'a, 'i>(node: Node<'a, 'i>) -> impl Iterator<Item = Node<'a, 'i>> {
    node.children().filter(Node::is_element)
}

/// All text within an element, trimmed.
pub(crate) fn text_of(element: Node) -> String {
    let texts = element.descendants().filter(Node::is_text).filter_map(|node| node.text());
    texts.collect::<String>().trim().to_owned()
}

/// Appends character data. What XML cannot hold becomes U+FFFD.
pub(crate) fn push_text(out: &mut String, text: &str) {
    push_escaped(out, text, false);
}

/// Appends ` name="value"`.
pub(crate) fn push_attribute(out: &mut String, name: &str, value: &str) {
    out.extend([" ", name, "=\""]);
    push_escaped(out, value, true);
    out.push('"');
}

fn push_escaped(out: &mut String, text: &str, in_attribute: bool) {
    let mut written = 0;
    for (at, character) in text.char_indices() {
        let escaped = match character {
            '<' => "&lt;",
            '>' => "&gt;",
            '&' => "&amp;",
            // A parser would normalise these away.
            '\r' => "&#13;",
            '\n' if in_attribute => "&#10;",
            '\t' if in_attribute => "&#9;",
            '"' if in_attribute => "&quot;",
            '\n' | '\t' => continue,
            ..' ' | '\u{fffe}' | '\u{ffff}' => "\u{fffd}",
            _ => continue,
        };
        out.extend([&text[written..at], escaped]);
        written = at + character.len_utf8();
    }
    out.push_str(&text[written..]);
}
