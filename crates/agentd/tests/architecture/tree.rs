//! A crate's files, and which of them uses which.
//!
//! A file uses the file that defines what it imports or names. `mod` and `pub use` only gather:
//! they are no use, and a name is followed through them to its definition.

use std::collections::{BTreeMap, BTreeSet, VecDeque};

use crate::source::{Segments, Source};

type Uses<'a> = BTreeMap<&'a str, BTreeSet<&'a str>>;

struct Module {
    /// From the crate's root.
    path: Segments,
    /// From `src`.
    file: String,
    source: Source,
}

pub struct Tree(BTreeMap<Segments, Module>);

impl Tree {
    /// Follows the `mod` declarations from the file `root`. `read` gives a file's text, if it
    /// exists.
    pub fn load(root: &str, read: &dyn Fn(&str) -> Option<String>) -> Self {
        let mut modules = BTreeMap::new();
        let mut pending = vec![(Segments::new(), vec![root.to_owned()])];

        while let Some((path, candidates)) = pending.pop() {
            let found = candidates.iter().find_map(|file| Some((file.clone(), read(file)?)));
            let (file, text) = found.unwrap_or_else(|| panic!("cannot read any of {candidates:?}"));
            let source = Source::parse(&text).unwrap_or_else(|error| panic!("{file}: {error}"));

            for name in &source.modules {
                let child = [&path[..], std::slice::from_ref(name)].concat();
                let stem = child.join("/");
                pending.push((child, vec![format!("{stem}.rs"), format!("{stem}/mod.rs")]));
            }
            modules.insert(path.clone(), Module { path, file, source });
        }
        Self(modules)
    }

    /// The shortest circle through each file that is in one. Each starts at its least name.
    pub fn circles(&self) -> BTreeSet<Vec<&str>> {
        let uses: Uses = self.0.values().map(|it| (&*it.file, self.files_used_by(it))).collect();

        let mut circles = BTreeSet::new();
        for mut circle in uses.keys().filter_map(|file| shortest_circle(&uses, file)) {
            let least = (0..circle.len()).min_by_key(|index| circle[*index]).unwrap();
            circle.rotate_left(least);
            circles.insert(circle);
        }
        circles
    }

    /// The inherent `impl` blocks of types that another file defines.
    pub fn stray_impls(&self) -> Vec<String> {
        let mut strays = Vec::new();
        for module in self.0.values() {
            for type_ in &module.source.inherent_impls {
                if self.file_of_mention(module, type_).is_some_and(|file| file != module.file) {
                    strays.push(format!("impl {} in {}", type_.join("::"), module.file));
                }
            }
        }
        strays
    }

    fn files_used_by(&self, module: &Module) -> BTreeSet<&str> {
        let Source { imports, mentions, .. } = &module.source;
        let imported = imports.iter().filter(|import| !import.is_reexport);
        let imported = imported.filter_map(|import| self.file_of(module, &import.path));
        let mentioned = mentions.iter().filter_map(|path| self.file_of_mention(module, path));

        imported.chain(mentioned).filter(|file| *file != module.file).collect()
    }

    /// Like [`Self::file_of`], but the path may start with an imported name.
    fn file_of_mention(&self, module: &Module, path: &[String]) -> Option<&str> {
        let (first, rest) = path.split_first()?;
        match module.source.imports.iter().find(|import| import.name == *first) {
            Some(import) => self.file_of(module, &[&import.path, rest].concat()),
            // A lone name is never a module, though a variable may be called like one.
            None if rest.is_empty() => None,
            None => self.file_of(module, path),
        }
    }

    /// The file that defines what `module` calls `path`, unless that is in another crate.
    fn file_of(&self, module: &Module, path: &[String]) -> Option<&str> {
        let first = path.first()?;
        let is_in_crate = ["crate", "self", "super"].contains(&first.as_str())
            || module.source.modules.contains(first);
        if !is_in_crate {
            return None;
        }

        let mut here = module.path.clone();
        for (index, name) in path.iter().enumerate() {
            let source = &self.0[&here].source;
            match name.as_str() {
                "crate" => here.clear(),
                "self" => {}
                "super" => here.truncate(here.len().checked_sub(1)?),
                _ if source.modules.contains(name) => here.push(name.clone()),
                _ => {
                    let mut reexports = source.imports.iter().filter(|import| import.is_reexport);
                    let Some(reexport) = reexports.find(|import| import.name == *name) else {
                        break;
                    };
                    let onward = [&reexport.path, &path[index + 1..]].concat();
                    return self.file_of(&self.0[&here], &onward);
                }
            }
        }
        Some(&self.0[&here].file)
    }
}

/// A breadth-first search from `start` back to itself.
fn shortest_circle<'a>(uses: &Uses<'a>, start: &'a str) -> Option<Vec<&'a str>> {
    let mut seen = BTreeSet::new();
    let mut routes = VecDeque::from([vec![start]]);

    while let Some(route) = routes.pop_front() {
        for &next in &uses[route.last()?] {
            if next == start {
                return Some(route);
            }
            if seen.insert(next) {
                routes.push_back([&route[..], &[next]].concat());
            }
        }
    }
    None
}
