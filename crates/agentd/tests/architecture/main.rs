//! Rules for how the source files of a crate depend on each other. Test code is exempt.

mod examples;
mod source;
mod tree;

use std::fs;
use std::path::Path;

use tree::Tree;

/// Each crate's name and files.
fn crates() -> Vec<(String, Tree)> {
    let folder = Path::new(env!("CARGO_MANIFEST_DIR")).parent().unwrap();
    let mut crates = Vec::new();

    for entry in fs::read_dir(folder).unwrap().map(Result::unwrap) {
        let src = entry.path().join("src");
        let read = |file: &str| fs::read_to_string(src.join(file)).ok();
        for root in ["lib.rs", "main.rs"] {
            if src.join(root).exists() {
                crates.push((entry.file_name().display().to_string(), Tree::load(root, &read)));
            }
        }
    }

    assert!(crates.len() > 1, "no sources in {}", folder.display());
    crates
}

#[test]
fn no_files_import_each_other_in_a_circle() {
    let mut found = String::new();
    for (name, tree) in crates() {
        for circle in tree.circles() {
            found += &format!("{name}: {} → {}\n", circle.join(" → "), circle[0]);
        }
    }

    assert!(found.is_empty(), "move what these files share into a file below them:\n{found}");
}

#[test]
fn a_types_methods_stand_in_its_own_file() {
    let mut found = String::new();
    for (name, tree) in crates() {
        for stray in tree.stray_impls() {
            found += &format!("{name}: {stray}\n");
        }
    }

    assert!(
        found.is_empty(),
        "move these to their type, or make them a type of their own:\n{found}"
    );
}
