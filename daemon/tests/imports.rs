//! The daemon's modules import one way.

#![allow(clippy::unwrap_used)]

use std::{
    collections::{BTreeMap, BTreeSet},
    fs,
    path::Path,
};

use syn::{ItemUse, UseTree, visit::Visit};

/// The names directly under `crate::` that some source files use.
#[derive(Default)]
struct Imports(BTreeSet<String>);

impl Imports {
    /// Adds those of a file, or of every file in a folder.
    fn read(&mut self, path: &Path) {
        if path.is_dir() {
            for entry in fs::read_dir(path).unwrap() {
                self.read(&entry.unwrap().path());
            }
        } else {
            let source = fs::read_to_string(path).unwrap();
            self.visit_file(&syn::parse_file(&source).unwrap());
        }
    }

    fn add_first_names(&mut self, tree: &UseTree) {
        let name = match tree {
            UseTree::Path(path) => &path.ident,
            UseTree::Name(name) => &name.ident,
            UseTree::Rename(rename) => &rename.ident,
            UseTree::Glob(_) => panic!("`crate::*` hides what is imported"),
            UseTree::Group(group) => {
                return group
                    .items
                    .iter()
                    .for_each(|item| self.add_first_names(item));
            }
        };
        self.0.insert(name.to_string());
    }
}

impl Visit<'_> for Imports {
    fn visit_item_use(&mut self, item: &ItemUse) {
        if let UseTree::Path(path) = &item.tree
            && path.ident == "crate"
        {
            self.add_first_names(&path.tree);
        }
    }

    fn visit_path(&mut self, path: &syn::Path) {
        if path.segments.len() > 1 && path.segments[0].ident == "crate" {
            self.0.insert(path.segments[1].ident.to_string());
        }
        syn::visit::visit_path(self, path);
    }
}

#[test]
fn no_module_imports_one_that_imports_it() {
    let mut modules: BTreeMap<String, Imports> = BTreeMap::new();
    for entry in fs::read_dir(Path::new(env!("CARGO_MANIFEST_DIR")).join("src")).unwrap() {
        let path = entry.unwrap().path();
        let name = path.file_stem().unwrap().to_str().unwrap();
        modules.entry(name.into()).or_default().read(&path);
    }
    assert!(modules["tasks"].0.contains("state"));

    // A name that is no module is the crate root's, which imports them all, so it is never settled.
    let mut settled = BTreeSet::new();
    loop {
        let is_ready = |name: &String, imports: &mut Imports| {
            imports
                .0
                .iter()
                .all(|other| other == name || settled.contains(other))
        };
        let ready: Vec<String> = modules
            .extract_if(.., is_ready)
            .map(|(name, _)| name)
            .collect();
        if ready.is_empty() {
            break;
        }
        settled.extend(ready);
    }
    let left: Vec<&String> = modules.keys().collect();
    assert!(left.is_empty(), "a cycle of imports holds up {left:?}");
}
