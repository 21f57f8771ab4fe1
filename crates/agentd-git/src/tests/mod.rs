//! A pull request's branch, on real git.

mod follow_ups;
mod pushes;
mod world;
