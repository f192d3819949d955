//! WebDAV's requests, and a strict reading of its answers.

use roxmltree::{Document, Node};

use crate::harness::{Reply, Request, Site};

/// The prefixes that the cases write, in requests and in names such as `D:getetag`.
const PREFIXES: [(&str, &str); 4] = [
    ("D", "DAV:"),
    ("T", "urn:test"),
    ("W", "urn:schemas-microsoft-com:"),
    ("O", "http://owncloud.org/ns"),
];

pub fn document(root: &str, content: &str) -> String {
    let bindings = PREFIXES.map(|(prefix, uri)| format!(" xmlns:{prefix}='{uri}'")).concat();
    format!("<D:{root}{bindings}>{content}</D:{root}>")
}

pub fn set(properties: &str) -> String {
    format!("<D:set><D:prop>{properties}</D:prop></D:set>")
}

pub fn remove(properties: &str) -> String {
    format!("<D:remove><D:prop>{properties}</D:prop></D:remove>")
}

pub fn lockinfo(scope: &str, more: &str) -> String {
    let kind =
        format!("<D:lockscope><D:{scope}/></D:lockscope><D:locktype><D:write/></D:locktype>");
    document("lockinfo", &(kind + more))
}

impl Site {
    pub fn propfind(&self, path: &str, depth: &str) -> Request {
        self.request("PROPFIND", path).header("Depth", depth)
    }

    /// The named properties of one entry.
    pub async fn properties(&self, path: &str, names: &[&str]) -> Resource {
        let names: String = names.iter().map(|name| format!("<{name}/>")).collect();
        let body = document("propfind", &format!("<D:prop>{names}</D:prop>"));
        self.propfind(path, "0").body(body).await.resource()
    }

    /// The text of a property; `None` if it is reported missing.
    pub async fn property(&self, path: &str, name: &str) -> Option<String> {
        let resource = self.properties(path, &[name]).await;
        (resource.status(name) != 404).then(|| resource.text(name).to_owned())
    }

    pub fn proppatch(&self, path: &str, instructions: &str) -> Request {
        self.request("PROPPATCH", path).body(document("propertyupdate", instructions))
    }

    pub fn lock(&self, path: &str) -> Request {
        self.request("LOCK", path).body(lockinfo("exclusive", ""))
    }

    pub fn lock_shared(&self, path: &str) -> Request {
        self.request("LOCK", path).body(lockinfo("shared", ""))
    }

    pub fn unlock(&self, path: &str, token: &str) -> Request {
        self.request("UNLOCK", path).header("Lock-Token", format!("<{token}>"))
    }

    /// An `If` list that submits a token for `path`.
    pub fn tagged(&self, path: &str, token: &str) -> String {
        format!("<{}> (<{token}>)", self.href(path))
    }
}

impl Request {
    pub fn token(self, token: &str) -> Self {
        self.header("If", format!("(<{token}>)"))
    }
}

impl Reply {
    #[track_caller]
    pub fn token(&self) -> String {
        let header = self.header("lock-token");
        header.strip_prefix('<').unwrap().strip_suffix('>').unwrap().to_owned()
    }

    #[track_caller]
    fn xml(&self) -> Document<'_> {
        assert_eq!(self.header("content-type"), "application/xml; charset=utf-8");
        Document::parse(str::from_utf8(&self.body).unwrap()).unwrap()
    }

    /// The text within each element of this name.
    #[track_caller]
    pub fn texts(&self, name: &str) -> Vec<String> {
        named(self.xml().root(), name).map(text_within).collect()
    }

    /// Checks for an XML error with this status and condition, and gives the href in it, if any.
    #[track_caller]
    pub fn violates(self, status: u16, condition: &str) -> String {
        let reply = self.expect(status);
        assert_eq!(name_of(reply.xml().root_element()), "D:error");
        reply.texts(condition).pop().unwrap_or_else(|| panic!("{}", reply.text()))
    }

    #[track_caller]
    pub fn resources(self) -> Vec<Resource> {
        let reply = self.expect(207);
        let document = reply.xml();
        assert_eq!(name_of(document.root_element()), "D:multistatus");
        elements(document.root_element()).map(Resource::read).collect()
    }

    #[track_caller]
    pub fn resource(self) -> Resource {
        let [resource] = self.resources().try_into().unwrap();
        resource
    }

    #[track_caller]
    pub fn hrefs(self) -> Vec<String> {
        self.resources().into_iter().map(|resource| resource.href).collect()
    }

    /// Checks that a PROPPATCH was carried out.
    #[track_caller]
    pub fn applied(self) {
        let Resource { properties, .. } = self.resource();
        assert!(!properties.is_empty());
        assert!(properties.iter().all(|property| property.status == 200), "{properties:?}");
    }
}

#[derive(Debug)]
pub struct Resource {
    pub href: String,
    pub properties: Vec<Property>,
}

#[derive(Debug)]
pub struct Property {
    pub name: String,
    pub status: u16,
    pub text: String,
    /// The element as the server wrote it.
    pub xml: String,
}

impl Resource {
    fn read(response: Node) -> Self {
        let mut properties = Vec::new();
        for propstat in elements(response).filter(|node| name_of(*node) == "D:propstat") {
            let [prop, status] = elements(propstat).take(2).collect::<Vec<_>>().try_into().unwrap();
            let status = text_within(status).split(' ').nth(1).unwrap().parse().unwrap();
            properties.extend(elements(prop).map(|node| Property {
                name: name_of(node),
                status,
                text: text_within(node),
                xml: node.document().input_text()[node.range()].to_owned(),
            }));
        }
        Self { href: text_within(named(response, "D:href").next().unwrap()), properties }
    }

    #[track_caller]
    pub fn get(&self, name: &str) -> &Property {
        let found: Vec<_> = self.properties.iter().filter(|each| each.name == name).collect();
        assert_eq!(found.len(), 1, "{name} in {self:?}");
        found[0]
    }

    #[track_caller]
    pub fn status(&self, name: &str) -> u16 {
        self.get(name).status
    }

    #[track_caller]
    pub fn text(&self, name: &str) -> &str {
        assert_eq!(self.status(name), 200, "{name}");
        &self.get(name).text
    }

    pub fn names(&self) -> Vec<&str> {
        self.properties.iter().map(|property| &*property.name).collect()
    }
}

fn name_of(node: Node) -> String {
    let (namespace, local) = (node.tag_name().namespace(), node.tag_name().name());
    match PREFIXES.iter().find(|(_, uri)| Some(*uri) == namespace) {
        Some((prefix, _)) => format!("{prefix}:{local}"),
        None => format!("{{{}}}{local}", namespace.unwrap_or_default()),
    }
}

fn elements<'a>(node: Node<'a, 'a>) -> impl Iterator<Item = Node<'a, 'a>> {
    node.children().filter(Node::is_element)
}

fn named<'a>(node: Node<'a, 'a>, name: &str) -> impl Iterator<Item = Node<'a, 'a>> {
    node.descendants().filter(move |node| name_of(*node) == name)
}

fn text_within(node: Node) -> String {
    node.descendants().filter(Node::is_text).filter_map(|node| node.text()).collect()
}
