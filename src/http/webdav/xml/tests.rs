use proptest::prelude::*;
use roxmltree::{Document, NS_XML_URI, Node};

use super::*;

use crate::http::common::xml::{MAX_NESTING, decode};

fn in_prop(attributes: &str, content: &str) -> String {
    format!("<D:prop xmlns:D='DAV:' {attributes}>{content}</D:prop>")
}

fn first_fragment(text: &str) -> crate::Result<String> {
    fragment(parse(text, "prop")?.root_element().first_element_child().unwrap())
}

/// All that must be preserved of a node, as text that can be compared.
fn meaning(node: Node) -> String {
    if !node.is_element() {
        return node.text().filter(|_| node.is_text()).unwrap_or_default().escape_debug().collect();
    }
    let language = node.ancestors().find_map(|node| node.attribute((NS_XML_URI, "lang")));
    let attributes =
        node.attributes().filter(|attribute| attribute.namespace() != Some(NS_XML_URI));
    let attributes: Vec<_> = attributes.map(|a| (a.namespace(), a.name(), a.value())).collect();
    let content: String = node.children().map(meaning).collect();
    format!("[{:?} {language:?} {attributes:?} {content}]", name_of(node))
}

fn element() -> impl Strategy<Value = String> {
    let text = "([a é🚀\"'>\t\n]|&amp;|&lt;|&#13;|&#x10000;|<!--c-->|<!\\[CDATA\\[<&\\]\\]>){0,4}";
    let attributes = "( xmlns='(urn:d)?')?( xmlns:(a|D)='urn:e&amp;')?( xml:lang='fr')?\
                      ( (b:)?k='([v\"é ]|&#9;|&#10;|&lt;){0,3}')?";
    let wrap = move |content: BoxedStrategy<String>| {
        ("(a:|b:|D:)?[xé名]", attributes, content).prop_map(|(name, attributes, content)| {
            format!("<{name}{attributes}>{content}</{name}>")
        })
    };
    let content = text.prop_recursive(3, 12, 3, move |inner| {
        prop::collection::vec(prop_oneof![text, wrap(inner)], 0..3).prop_map(|parts| parts.concat())
    });
    wrap(content.boxed())
}

proptest! {
    #![proptest_config(crate::http::common::seeded())]

    #[test]
    fn a_fragment_means_the_same_in_another_document(
        element in element(),
        inherited in "( xmlns='urn:default')?( xml:lang='de')?",
    ) {
        let request = in_prop(&format!("xmlns:a='urn:a' xmlns:b='urn:b'{inherited}"), &element);
        let answer = in_prop("", &first_fragment(&request).unwrap());
        let read = |text| {
            meaning(Document::parse(text).unwrap().root_element().first_element_child().unwrap())
        };
        prop_assert_eq!(read(&answer), read(&request));
    }

    #[test]
    fn damaged_xml_is_refused_or_stored_well_formed(
        element in element(),
        at: prop::sample::Index,
        damage in prop::sample::select(&b"<>&:'\"/= \0\xff!?"[..]),
    ) {
        let mut bytes = in_prop("xmlns:a='urn:a' xmlns:b='urn:b'", &format!("<w>{element}</w>")).into_bytes();
        *at.get_mut(&mut bytes) = damage;
        let Ok(text) = decode(&bytes) else { return Ok(()) };
        let Ok(document) = parse(&text, "prop") else { return Ok(()) };
        for stored in children(document.root_element()).flat_map(fragment) {
            prop_assert!(parse(&in_prop("", &stored), "prop").is_ok(), "{}", stored);
        }
    }

    #[test]
    fn any_text_can_be_written(text in "(?s).{0,8}[\0-\x20<&\\]>\u{fffe}]{0,8}") {
        let mut written = String::new();
        push_text(&mut written, &text);
        let document = in_prop("", &written);
        let document = Document::parse(&document).unwrap();
        let read = document.root_element().text().unwrap_or_default();
        prop_assert_eq!(read.chars().count(), text.chars().count());
        prop_assert!(read.chars().zip(text.chars()).all(|(a, b)| a == b || a == char::REPLACEMENT_CHARACTER));
    }
}

#[test]
fn prefixes_survive_also_where_only_text_uses_them() {
    let request =
        in_prop("xmlns:t='urn:t' xmlns:xs='urn:xs' xmlns:u='urn:u'", "<t:p>xs:date</t:p>");
    assert_eq!(
        first_fragment(&request).unwrap(),
        r#"<t:p xmlns:t="urn:t" xmlns:xs="urn:xs">xs:date</t:p>"#
    );
}

#[test]
fn stores_nothing_that_older_parsers_refuse() {
    for element in ["<p🚀/>", "<p a🚀='1'/>", "<p><q xmlns='urn:}'/></p>", "<p xmlns='a b'/>"] {
        assert!(first_fragment(&in_prop("", element)).is_err(), "{element}");
    }
}

#[test]
fn nesting_is_bounded_inclusively() {
    let nested =
        |levels: usize| in_prop("", &("<a>".repeat(levels - 1) + &"</a>".repeat(levels - 1)));
    assert!(first_fragment(&nested(MAX_NESTING)).is_ok());
    assert!(parse(&nested(MAX_NESTING + 1), "prop").is_err());
}

#[test]
fn the_declared_encoding_counts_unless_the_bytes_contradict_it() {
    let declared = |name: &str, rest: &[u8]| {
        decode(&[format!("<?xml version='1.0' encoding='{name}'?>").as_bytes(), rest].concat())
    };
    assert!(declared("ISO-8859-1", b"<a>\xe9</a>").unwrap().ends_with("<a>é</a>"));
    assert!(declared("utf-16", "<a>é</a>".as_bytes()).unwrap().ends_with("<a>é</a>"));
    assert!(declared("utf-8", b"<a>\xe9</a>").is_err());
}
