//! Small crates, which show that the rules find what they should and nothing else.

use crate::tree::Tree;

fn tree(files: &[(&str, &str)]) -> Tree {
    let read = |wanted: &str| {
        let (_, text) = files.iter().find(|(file, _)| *file == wanted)?;
        Some(text.to_string())
    };
    Tree::load("lib.rs", &read)
}

/// `a.rs` uses `b/inner.rs`, whose text is `inner`.
fn tree_with(inner: &str) -> Tree {
    tree(&[
        ("lib.rs", "mod a; mod b; pub use a::A;"),
        ("a.rs", "use crate::b; pub struct A(b::Inner);"),
        ("b/mod.rs", "mod inner; pub use inner::Inner;"),
        ("b/inner.rs", inner),
    ])
}

#[test]
fn a_circle_is_found_however_the_way_back_is_written() {
    for inner in [
        "use crate::a::A;",
        "use crate::A;",
        "use crate::{a::{self as other}};",
        "use super::super::a::*;",
        "pub struct Inner(Vec<crate::A>);",
        "fn show() { println!(\"{}\", (crate::a::NAME)); }",
        "mod inline { use super::super::super::A; }",
    ] {
        assert_eq!(tree_with(inner).circles(), [vec!["a.rs", "b/inner.rs"]].into(), "{inner}");
    }
}

#[test]
fn a_long_circle_is_named_once_without_the_files_beside_it() {
    let tree = tree(&[
        ("lib.rs", "mod a; mod b; mod c; mod user; pub struct Root(a::A);"),
        ("a.rs", "use crate::b::B;"),
        ("b.rs", "use crate::c::C;"),
        ("c.rs", "use crate::Root;"),
        ("user.rs", "use crate::a::A;"),
    ]);

    assert_eq!(tree.circles(), [vec!["a.rs", "b.rs", "c.rs", "lib.rs"]].into());
}

#[test]
fn gathering_tests_comments_and_other_crates_make_no_circle() {
    for inner in [
        "pub(super) struct Inner;",
        "#[cfg(test)] mod tests { use crate::A; }",
        "/// See [`crate::A`].\npub struct Inner;",
        "use other::a::A;",
        "mod inline { use super::Inner; }",
    ] {
        assert!(tree_with(inner).circles().is_empty(), "{inner}");
    }
}

#[test]
fn only_an_inherent_impl_of_another_files_type_is_stray() {
    let inner = "
        use crate::A;
        pub struct Inner;
        impl Inner {}
        impl From<Inner> for A {}
        impl A {}";

    assert_eq!(tree_with(inner).stray_impls(), ["impl A in b/inner.rs"]);
}
