//! A pull request's branch, on real git.

mod pushes;
mod world;
