//! What one source file declares, imports and names.

use proc_macro2::{TokenStream, TokenTree};
use syn::visit::{self, Visit};
use syn::{Attribute, UseTree, Visibility};

/// A path's segments, such as `crate`, `store` and `Ledger`.
pub type Segments = Vec<String>;

pub struct Import {
    /// What the file calls it.
    pub name: String,
    pub path: Segments,
    pub is_reexport: bool,
}

#[derive(Default)]
pub struct Source {
    /// Those that have a file of their own.
    pub modules: Vec<String>,
    pub imports: Vec<Import>,
    /// Every path outside of a `use`.
    pub mentions: Vec<Segments>,
    /// The type of each `impl` that is for no trait.
    pub inherent_impls: Vec<Segments>,
    /// How many inline modules are around the item that is being visited.
    depth: usize,
}

impl Source {
    pub fn parse(text: &str) -> syn::Result<Self> {
        let mut source = Self::default();
        source.visit_file(&syn::parse_file(text)?);
        Ok(source)
    }

    /// In an inline module, the first `super` does not leave the file.
    fn relative_to_file(&self, mut path: Segments) -> Segments {
        let inside = path.iter().take(self.depth).take_while(|name| *name == "super").count();
        if inside > 0 {
            path.splice(..inside, ["self".to_owned()]);
        }
        path
    }

    fn mention(&mut self, path: Segments) {
        if !path.is_empty() {
            self.mentions.push(self.relative_to_file(path));
        }
    }

    fn import(&mut self, mut path: Segments, tree: &UseTree, is_reexport: bool) {
        let (last, name) = match tree {
            UseTree::Path(step) => {
                path.push(step.ident.to_string());
                return self.import(path, &step.tree, is_reexport);
            }
            UseTree::Group(group) => {
                for tree in &group.items {
                    self.import(path.clone(), tree, is_reexport);
                }
                return;
            }
            // A glob's names cannot be followed, so the file counts as using them.
            UseTree::Glob(_) => return self.mention([path, vec!["*".into()]].concat()),
            UseTree::Name(plain) => (&plain.ident, None),
            UseTree::Rename(renamed) => (&renamed.ident, Some(renamed.rename.to_string())),
        };

        if last != "self" {
            path.push(last.to_string());
        }
        let name = name.unwrap_or_else(|| path.last().unwrap().clone());
        self.imports.push(Import { name, path: self.relative_to_file(path), is_reexport });
    }

    /// A macro's arguments have no syntax tree, so this looks for names joined by `::`.
    fn mention_tokens(&mut self, tokens: TokenStream) {
        let mut path = Segments::new();
        let mut colons = 0;

        for token in tokens {
            if matches!(&token, TokenTree::Punct(mark) if mark.as_char() == ':') {
                colons += 1;
                continue;
            }
            if colons != 2 {
                self.mention(std::mem::take(&mut path));
            }
            colons = 0;

            match token {
                TokenTree::Ident(name) => path.push(name.to_string()),
                TokenTree::Group(group) => self.mention_tokens(group.stream()),
                TokenTree::Punct(_) | TokenTree::Literal(_) => {}
            }
        }
        self.mention(path);
    }
}

impl Visit<'_> for Source {
    fn visit_item_mod(&mut self, item: &syn::ItemMod) {
        if is_for_tests(&item.attrs) {
            return;
        }
        if item.content.is_none() {
            return self.modules.push(item.ident.to_string());
        }

        self.depth += 1;
        visit::visit_item_mod(self, item);
        self.depth -= 1;
    }

    fn visit_item_use(&mut self, item: &syn::ItemUse) {
        if !is_for_tests(&item.attrs) {
            let is_reexport = !matches!(item.vis, Visibility::Inherited);
            self.import(Segments::new(), &item.tree, is_reexport);
        }
    }

    fn visit_item_fn(&mut self, item: &syn::ItemFn) {
        if !is_for_tests(&item.attrs) {
            visit::visit_item_fn(self, item);
        }
    }

    fn visit_item_impl(&mut self, item: &syn::ItemImpl) {
        if is_for_tests(&item.attrs) {
            return;
        }
        if let (None, syn::Type::Path(type_)) = (&item.trait_, &*item.self_ty) {
            self.inherent_impls.push(self.relative_to_file(segments(&type_.path)));
        }
        visit::visit_item_impl(self, item);
    }

    /// The path in `pub(super)` or `pub(in …)` is no dependency.
    fn visit_visibility(&mut self, _: &Visibility) {}

    fn visit_path(&mut self, path: &syn::Path) {
        self.mention(segments(path));
        visit::visit_path(self, path);
    }

    fn visit_macro(&mut self, call: &syn::Macro) {
        self.visit_path(&call.path);
        self.mention_tokens(call.tokens.clone());
    }

    fn visit_meta_list(&mut self, list: &syn::MetaList) {
        self.mention_tokens(list.tokens.clone());
    }
}

fn segments(path: &syn::Path) -> Segments {
    path.segments.iter().map(|segment| segment.ident.to_string()).collect()
}

fn is_for_tests(attributes: &[Attribute]) -> bool {
    let mut lists = attributes.iter().filter_map(|attribute| attribute.meta.require_list().ok());
    lists.any(|list| list.path.is_ident("cfg") && list.tokens.to_string() == "test")
}
