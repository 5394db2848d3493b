//! Each layer uses only the layers below it, and only a type's own layer gives it methods.
//!
//! The layers are those that the comments in `src/lib.rs` name.

use std::collections::HashMap;
use std::path::{Path, PathBuf};

/// These share a layer and must not use each other.
const APART: [&str; 3] = ["agreement", "collective", "rma"];

fn source_files(path: &Path) -> Vec<PathBuf> {
    match std::fs::read_dir(path) {
        Ok(entries) => entries.flat_map(|entry| source_files(&entry.unwrap().path())).collect(),
        Err(_) => vec![path.with_extension("rs")],
    }
}

fn words(text: &str) -> impl Iterator<Item = &str> {
    text.split(|letter: char| !letter.is_alphanumeric() && letter != '_').filter(|word| !word.is_empty())
}

/// The first name of each path that starts at the crate's root: `a` and `b` in `crate::{a::c, b}`.
fn names_from_root<'a>(code: &'a str, root: &str) -> Vec<&'a str> {
    let names = |rest: &'a str| match rest.strip_prefix('{') {
        Some(list) => Vec::from_iter(list[..list.find("};").unwrap()].split(',').filter_map(|path| words(path).next())),
        None => Vec::from_iter(words(rest).next()),
    };
    code.split(root).skip(1).flat_map(names).collect()
}

struct Crate {
    /// Each module's layer, from 1.
    layers: HashMap<String, usize>,
    /// The module of each name at the root.
    modules: HashMap<String, String>,
    /// Each file's module, its path, and its code without comments.
    files: Vec<(String, PathBuf, String)>,
}

impl Crate {
    fn read() -> Self {
        let source = Path::new(env!("CARGO_MANIFEST_DIR")).join("src");
        let (mut layers, mut modules, mut files, mut layer) = (HashMap::new(), HashMap::new(), Vec::new(), 0);
        let root = std::fs::read_to_string(source.join("lib.rs")).unwrap();
        for line in root.lines() {
            layer += usize::from(line.starts_with("// Layer:"));
            if let Some((_, module)) = line.strip_suffix(';').and_then(|line| line.split_once("mod ")) {
                layers.insert(module.to_owned(), layer);
                modules.insert(module.to_owned(), module.to_owned());
                for path in source_files(&source.join(module)) {
                    let text = std::fs::read_to_string(&path).unwrap();
                    let code = Vec::from_iter(text.lines().filter(|line| !line.trim_start().starts_with("//")));
                    files.push((module.to_owned(), path, code.join("\n")));
                }
            }
        }
        for export in root.split(" use ").skip(1).filter_map(|rest| rest.split_once(';')?.0.split_once("::")) {
            modules.extend(
                words(export.1)
                    .filter(|_| layers.contains_key(export.0))
                    .map(|name| (name.to_owned(), export.0.to_owned())),
            );
        }
        assert!(layer > 5 && files.len() > 50, "the layers were not found");
        Self { layers, modules, files }
    }
}

#[test]
fn no_layer_uses_a_higher_one() {
    let engine = Crate::read();
    for (module, path, code) in &engine.files {
        let is_at_top = path.ends_with(format!("src/{module}.rs")) || path.ends_with(format!("src/{module}/mod.rs"));
        let mut names = names_from_root(code, "crate::");
        names.extend(names_from_root(code, if is_at_top { "super::" } else { "super::super::" }));
        for used in names.into_iter().filter_map(|name| engine.modules.get(name)).filter(|&used| used != module) {
            let are_apart = APART.contains(&&**module) && APART.contains(&&**used);
            let is_test = path.to_string_lossy().ends_with("tests.rs");
            assert!(
                is_test || (engine.layers[used] <= engine.layers[module] && !are_apart),
                "{} uses `{used}`",
                path.display()
            );
        }
    }
}

#[test]
fn each_layer_owns_its_state() {
    let engine = Crate::read();
    let owners = [
        ("Requests", "request"),
        ("Communicators", "membership"),
        ("Peers", "membership"),
        ("Messages", "message"),
        ("Agreements", "agreement"),
        ("Collectives", "collective"),
        ("Windows", "rma"),
        ("State", "progress"),
        ("Shared", "progress"),
    ];
    for (state, owner) in owners {
        let implements = |line: &str| line.starts_with("impl") && words(line).any(|word| word == state);
        let modules =
            Vec::from_iter(engine.files.iter().filter(|file| file.2.lines().any(implements)).map(|file| &file.0));
        assert!(
            !modules.is_empty() && modules.iter().all(|&module| module == owner),
            "`{state}` has methods in {modules:?}"
        );
    }
}
