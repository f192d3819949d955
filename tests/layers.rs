//! Imports point down, as the code map in `docs/design/architecture.md` has it.

use std::{
    collections::{BTreeMap, BTreeSet},
    fs,
    path::Path,
};

use syn::{Item, UseTree, Visibility, visit::Visit};

/// What every module may use.
const GROUND: &str = "api cache env memory metrics networks outbound pem";

/// What else each may use, beside what lies inside it. The longest name that fits a module counts.
const LAYERS: &[(&str, &str)] = &[
    ("cli", "auth engine http store tools"),
    ("tools::fsck", "tools::common format store"),
    ("tools::store_copy", "tools::common format store"),
    ("tools::common", "format store"),
    ("tools::import", "engine store"),
    ("tools::mirror", "tools::client"),
    ("tools::rewind", "tools::client"),
    ("tools::backup", "tools::client engine format store"),
    ("tools::client", ""),
    ("http::server", "http auth"),
    ("http::ui", "http::rest http::common auth"),
    ("http::rest", "http::common auth"),
    ("http::s3", "http::common auth"),
    ("http::tus", "http::common auth"),
    ("http::webdav", "http::common auth"),
    ("http::webhdfs", "http::common auth"),
    ("http::common", "auth"),
    ("auth", "webhooks"),
    ("webhooks", ""),
    ("engine", "format store"),
    ("format", "store"),
    ("store", ""),
];

/// From the lowest up. Each may use only those before it.
const ENGINE: &str =
    "settings commit tree references txn content totals feed past registry ops sweep file_system";

/// A module's path, or an item's, without `crate`.
type Name = Vec<String>;

#[derive(Default)]
struct Module {
    /// What each `use` brings into scope. A glob is listed as `*`.
    uses: Vec<(String, Name)>,
    items: BTreeSet<String>,
    /// Every path that its code names, but not those that it only exports.
    mentions: Vec<Name>,
    /// The types that it gives methods.
    extends: Vec<Name>,
}

struct Crate(BTreeMap<Name, Module>);

#[test]
fn imports_point_down() {
    let mut strays = Vec::new();
    for (from, to) in Crate::read().imports() {
        let inside = |module: &Name, layer: &str| module.starts_with(&split(layer, "::"));
        let layer = LAYERS.iter().filter(|it| inside(&from, it.0)).max_by_key(|it| it.0.len());
        let allowed = layer.map_or(String::new(), |(own, below)| format!("{own} {below}"));
        let allowed = format!("{GROUND} {allowed}");
        let height = |module: &Name| {
            let part = module.get(1).filter(|_| module[0] == "engine")?;
            Some(ENGINE.split(' ').position(|layer| layer == part).expect(part))
        };
        if !allowed.split_whitespace().any(|layer| inside(&to, layer))
            || height(&from).zip(height(&to)).is_some_and(|(from, to)| from < to)
        {
            strays.push(format!("{} uses {}", from.join("::"), to.join("::")));
        }
    }
    assert!(strays.is_empty(), "{strays:#?}");
}

/// A module counts with all that lies inside it, so this holds at every depth.
#[test]
fn no_modules_import_each_other() {
    let mut edges = BTreeSet::new();
    for (from, to) in Crate::read().imports() {
        if let Some(fork) = from.iter().zip(&to).position(|(from, to)| from != to) {
            edges.insert((from[..=fork].join("::"), to[..=fork].join("::")));
        }
    }
    // What nothing leads to, or what leads nowhere, is in no cycle.
    loop {
        let (sources, targets): (BTreeSet<_>, BTreeSet<_>) = edges.iter().cloned().unzip();
        if edges
            .extract_if(.., |(from, to)| !targets.contains(from) || !sources.contains(to))
            .count()
            == 0
        {
            break;
        }
    }
    assert!(edges.is_empty(), "these imports form cycles: {edges:?}");
}

/// A method needs no import, so one that another module added would escape the tests above.
#[test]
fn a_type_gets_its_methods_in_its_own_module() {
    let (source, mut strays) = (Crate::read(), Vec::new());
    for (name, module) in &source.0 {
        for extended in &module.extends {
            if source.home(name, extended).is_some_and(|home| !name.starts_with(&home)) {
                strays.push(format!("{} extends {}", name.join("::"), extended.join("::")));
            }
        }
    }
    assert!(strays.is_empty(), "{strays:#?}");
}

impl Crate {
    fn read() -> Self {
        let mut source = Self(BTreeMap::new());
        source.add(Vec::new(), parse(Path::new("src/lib.rs")));
        source
    }

    /// Leaves out what is compiled only for tests, which may use anything.
    fn add(&mut self, name: Name, items: Vec<Item>) {
        let mut module = Module::default();
        for item in items {
            let (attributes, ident) = match &item {
                Item::Const(it) => (&it.attrs, Some(&it.ident)),
                Item::Enum(it) => (&it.attrs, Some(&it.ident)),
                Item::Fn(it) => (&it.attrs, Some(&it.sig.ident)),
                Item::Impl(it) => (&it.attrs, None),
                Item::Mod(it) => (&it.attrs, None),
                Item::Static(it) => (&it.attrs, Some(&it.ident)),
                Item::Struct(it) => (&it.attrs, Some(&it.ident)),
                Item::Trait(it) => (&it.attrs, Some(&it.ident)),
                Item::Type(it) => (&it.attrs, Some(&it.ident)),
                Item::Use(it) => (&it.attrs, None),
                _ => continue,
            };
            let mut lists = attributes.iter().flat_map(|it| it.meta.require_list());
            if lists.any(|it| it.path.is_ident("cfg") && it.tokens.to_string() == "test") {
                continue;
            }
            module.items.extend(ident.map(ToString::to_string));
            let Item::Mod(child) = item else {
                module.visit_item(&item);
                continue;
            };
            let name = [&name[..], &[child.ident.to_string()]].concat();
            let path = Path::new("src").join(name.join("/"));
            let file = Some(path.join("mod.rs")).filter(|it| it.exists());
            let file = file.unwrap_or(path.with_extension("rs"));
            self.add(name, child.content.map_or_else(|| parse(&file), |(_, inline)| inline));
        }
        self.0.insert(name, module);
    }

    fn imports(&self) -> BTreeSet<(Name, Name)> {
        let mut imports = BTreeSet::new();
        for (name, module) in &self.0 {
            let homes = module.mentions.iter().filter_map(|path| self.home(name, path));
            imports.extend(homes.filter(|home| !home.is_empty()).map(|home| (name.clone(), home)));
        }
        assert!(!imports.is_empty());
        imports
    }

    /// The module that defines what `path` means in `scope`, seeing through exports. `None` if
    /// that is not of this crate.
    fn home(&self, scope: &[String], path: &[String]) -> Option<Name> {
        let Some((first, rest)) = path.split_first() else { return Some(scope.to_vec()) };
        let (module, child) = (&self.0[scope], [scope, &path[..1]].concat());
        let is_ours = |full: &Name| ["crate", "self", "super"].contains(&&*full[0]);
        let used = |name| module.uses.iter().filter(move |it| it.0 == name && is_ours(&it.1));
        match first.as_str() {
            "crate" => self.home(&[], rest),
            "self" => self.home(scope, rest),
            "super" => self.home(&scope[..scope.len() - 1], rest),
            _ if self.0.contains_key(&child) => self.home(&child, rest),
            _ if module.items.contains(first) => Some(scope.to_vec()),
            _ => match used(first.as_str()).next() {
                Some((_, full)) => self.home(scope, &[full, rest].concat()),
                None => used("*").find_map(|(_, all)| {
                    self.home(scope, all).filter(|home| self.0[home].items.contains(first))
                }),
            },
        }
    }
}

impl Visit<'_> for Module {
    fn visit_item_use(&mut self, item: &syn::ItemUse) {
        let mut open = vec![(Name::new(), &item.tree)];
        while let Some((prefix, tree)) = open.pop() {
            let with = |last: &syn::Ident| match last == "self" && !prefix.is_empty() {
                true => prefix.clone(),
                false => [&prefix[..], &[last.to_string()]].concat(),
            };
            let (name, path) = match tree {
                UseTree::Path(it) => {
                    open.push((with(&it.ident), &it.tree));
                    continue;
                }
                UseTree::Group(group) => {
                    open.extend(group.items.iter().map(|tree| (prefix.clone(), tree)));
                    continue;
                }
                UseTree::Name(it) => (with(&it.ident).pop().unwrap(), with(&it.ident)),
                UseTree::Rename(it) => (it.rename.to_string(), with(&it.ident)),
                UseTree::Glob(_) => ("*".to_owned(), prefix),
            };
            self.mentions.extend(matches!(item.vis, Visibility::Inherited).then(|| path.clone()));
            self.uses.push((name, path));
        }
    }

    fn visit_item_impl(&mut self, item: &syn::ItemImpl) {
        if let (None, syn::Type::Path(extended)) = (&item.trait_, &*item.self_ty) {
            self.extends.push(segments(&extended.path));
        }
        syn::visit::visit_item_impl(self, item);
    }

    /// `pub(crate)` and the like name a module without using it.
    fn visit_visibility(&mut self, _: &Visibility) {}

    fn visit_path(&mut self, path: &syn::Path) {
        // A single word is imported, or else a variable.
        self.mentions.extend(Some(segments(path)).filter(|path| path.len() > 1));
        syn::visit::visit_path(self, path);
    }
}

fn parse(file: &Path) -> Vec<Item> {
    syn::parse_file(&fs::read_to_string(file).unwrap()).unwrap().items
}

fn segments(path: &syn::Path) -> Name {
    path.segments.iter().map(|segment| segment.ident.to_string()).collect()
}

fn split(text: &str, separator: &str) -> Name {
    text.split(separator).map(str::to_owned).collect()
}
