//! The parts of this crate import one way, and keep their types to themselves.

use std::collections::BTreeSet;
use std::fs;
use std::path::{Path, PathBuf};

use syn::visit::{self, Visit};

/// Each may name only those before it. docs/architecture.md has the same order.
const PARTS: &str = "text abi sys error terminal whole_file verdict event kernel net files nic syscalls \
                     cpu checks journal debugger engine subject experiment explain campaign report \
                     cluster replayed testing fuzz cli";

#[derive(Default)]
struct Scan {
    /// How many modules lie between the crate's root and the code that is being visited.
    depth: usize,
    named_parts: BTreeSet<String>,
    defined_types: BTreeSet<String>,
    implemented_types: BTreeSet<String>,
}

impl Scan {
    fn note_path(&mut self, segments: &[String]) {
        let supers = segments.iter().take_while(|segment| *segment == "super").count();
        let from_root = match segments.first() {
            Some(first) if first == "crate" => 1,
            _ if supers == self.depth => supers,
            _ => return,
        };
        self.named_parts.extend(segments.get(from_root).cloned());
    }

    fn note_use(&mut self, mut segments: Vec<String>, tree: &syn::UseTree) {
        match tree {
            syn::UseTree::Path(path) => {
                segments.push(path.ident.to_string());
                self.note_use(segments, &path.tree);
            }
            syn::UseTree::Name(syn::UseName { ident })
            | syn::UseTree::Rename(syn::UseRename { ident, .. }) => {
                segments.push(ident.to_string());
                self.note_path(&segments);
            }
            syn::UseTree::Glob(_) => self.note_path(&segments),
            syn::UseTree::Group(group) => {
                group.items.iter().for_each(|item| self.note_use(segments.clone(), item))
            }
        }
    }
}

impl Visit<'_> for Scan {
    fn visit_item(&mut self, item: &syn::Item) {
        match item {
            syn::Item::Use(item) => self.note_use(Vec::new(), &item.tree),

            syn::Item::Impl(syn::ItemImpl { trait_: None, self_ty, .. }) => {
                let syn::Type::Path(type_path) = &**self_ty else {
                    panic!("an inherent impl names its type")
                };
                self.implemented_types
                    .extend(type_path.path.segments.last().map(|it| it.ident.to_string()));
            }
            _ => {}
        }
        let nesting = usize::from(matches!(item, syn::Item::Mod(_)));
        self.depth += nesting;
        visit::visit_item(self, item);
        self.depth -= nesting;
    }

    fn visit_path(&mut self, path: &syn::Path) {
        self.note_path(&Vec::from_iter(path.segments.iter().map(|it| it.ident.to_string())));
        visit::visit_path(self, path);
    }
}

fn source_folder() -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("src")
}

/// `depth` is that of the module which `path` holds, be it a file or a folder.
fn scan_into(scan: &mut Scan, path: &Path, depth: usize) {
    if path.is_dir() {
        for entry in fs::read_dir(path).unwrap().map(Result::unwrap) {
            scan_into(scan, &entry.path(), depth + usize::from(entry.file_name() != "mod.rs"));
        }
    } else if path.exists() && path.extension().is_some_and(|extension| extension == "rs") {
        let source = fs::read_to_string(path).unwrap();
        scan.depth = depth;
        scan.visit_file(&syn::parse_file(&source).unwrap());
        // By their words, since macros define types too.
        let words = Vec::from_iter(source.split(|c: char| !c.is_alphanumeric()));
        let definitions = words.windows(2).filter(|pair| ["struct", "enum"].contains(&pair[0]));
        scan.defined_types.extend(definitions.map(|pair| pair[1].to_owned()));
    }
}

fn scan_part(part: &str) -> Scan {
    let mut scan = Scan::default();
    scan_into(&mut scan, &source_folder().join(part), 1);
    scan_into(&mut scan, &source_folder().join(format!("{part}.rs")), 1);
    scan
}

#[test]
fn every_part_has_its_place_in_the_order() {
    let entries = fs::read_dir(source_folder()).unwrap();
    let stems =
        entries.map(|entry| entry.unwrap().path().file_stem().unwrap().display().to_string());
    let found =
        BTreeSet::from_iter(stems.filter(|stem| !["lib", "main", "bin"].contains(&&**stem)));
    assert_eq!(found, PARTS.split_whitespace().map(String::from).collect());
}

#[test]
fn parts_import_one_way() {
    let parts = Vec::from_iter(PARTS.split_whitespace());
    for (index, part) in parts.iter().enumerate() {
        let named = scan_part(part).named_parts;
        let later =
            Vec::from_iter(parts[index + 1..].iter().filter(|later| named.contains(**later)));
        assert!(later.is_empty(), "{part} imports {later:?}, which come after it");
    }
}

#[test]
fn inherent_impls_stay_in_the_part_of_their_type() {
    for part in PARTS.split_whitespace() {
        let Scan { defined_types, implemented_types, .. } = scan_part(part);
        let foreign = Vec::from_iter(implemented_types.difference(&defined_types));
        assert!(foreign.is_empty(), "{part} has impl blocks for {foreign:?}");
    }
}

#[test]
fn the_scan_sees_every_way_to_name_a_part() {
    let source = "use crate::{a::X, b}; use super::super::c::*; use super::sibling; \
                  fn f() { crate::d::g() } mod tests { use super::super::sibling; }";
    let mut scan = Scan { depth: 2, ..Scan::default() };
    scan.visit_file(&syn::parse_file(source).unwrap());
    assert_eq!(Vec::from_iter(scan.named_parts), ["a", "b", "c", "d"]);
}
