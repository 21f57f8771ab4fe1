//! Makes the session's tools trust the gateway. Most read a bundle that a variable names. Java and
//! Chromium have stores of their own.

mod chromium;
mod install;
mod java;

pub use install::install;
